"""Holds JSON documents to the schemas in proto/."""

import functools
import json

from support.paths import ROOT


@functools.cache
def _validator(name):
    import jsonschema  # Slow to import, and most tests do without it.

    schemas = {path: json.loads(path.read_text()) for path in (ROOT / "proto").rglob("*.schema.json")}
    matches = [schema for path, schema in schemas.items() if path.name in (name, f"{name}.schema.json")]
    assert len(matches) == 1, f"proto/ has {len(matches)} schemas named {name}"
    validator = jsonschema.validators.validator_for(matches[0])
    validator.check_schema(matches[0])
    return validator(matches[0])


def validate(document, schema):
    """Returns the document if proto/**/SCHEMA.schema.json, which must stand alone, accepts it."""
    _validator(schema).validate(document)
    return document
