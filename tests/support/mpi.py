"""Real MPI libraries, and what mpi_check.c and examples/mpi_allreduce.py print on them."""

import atexit
import dataclasses
import functools
import itertools
import shutil
import subprocess
import tempfile
from pathlib import Path

from support.paths import ROOT, conda_prefix

EXAMPLE = ROOT / "examples/mpi_allreduce.py"

# Ranks outnumber CPUs here, so they must not spin. The rest keeps the libraries to shared memory and TCP.
ENV = {
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader,tcp",
    "MPIR_CVAR_POLLS_BEFORE_YIELD": "1",
    "FI_PROVIDER": "tcp",
}
# Outside the test cluster, no interface but loopback is ours to use.
LOCAL_ENV = {**ENV, "OMPI_MCA_btl": "self,vader", "UCX_NET_DEVICES": "lo", "FI_TCP_IFACE": "lo"}


@dataclasses.dataclass(frozen=True)
class Library:
    name: str  # of a conda environment, or the suffix of the distribution's mpicc
    mode: str
    conda: bool = True

    @property
    def flag(self):
        return f"--mpi={self.mode}"

    @property
    def python(self):
        return conda_prefix(self.name) / "bin/python"

    @property
    def mpiexec(self):
        return conda_prefix(self.name) / "bin/mpiexec" if self.conda else f"mpiexec.{self.name}"

    @functools.cached_property
    def program(self):
        folder = Path(tempfile.mkdtemp(prefix="hpcl-mpi-", dir="/tmp"))
        folder.chmod(0o755)
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        compiler, libraries = f"mpicc.{self.name}", []
        if self.conda:
            prefix = conda_prefix(self.name)
            compiler = "cc"
            libraries = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lmpi"]
        source = Path(__file__).with_name("mpi_check.c")
        subprocess.run([compiler, source, "-o", folder / "mpi_check", *libraries], check=True)
        return folder / "mpi_check"


MPICH_4 = Library("mpich", "pmi1", conda=False)
MPICH_5 = Library("mpich", "pmi1")
OPEN_MPI_4 = Library("openmpi", "pmix", conda=False)
OPEN_MPI_5 = Library("openmpi", "pmix")
MVAPICH = Library("mvapich", "pmi1")
INTEL_MPI = Library("impi", "pmi1")


def case(library, *values, extra=False):
    """A parameter set that is skipped where the library is missing."""
    import pytest  # The benchmarks use this module without it.

    missing = pytest.mark.skipif(not shutil.which(f"mpicc.{library.name}"), reason=f"needs {library.name}")
    marks = [pytest.mark.conda(library.name) if library.conda else missing, *[pytest.mark.extra] * extra]
    name = library.name if library.conda else f"system-{library.name}"
    return pytest.param(library, *values, marks=marks, id="-".join([name, *map(str, values)]))


def expected_lines(workers_by_node, attempts=1):
    size = sum(workers_by_node)
    return sorted(
        f"attempt {attempt} RANK {rank} is rank {rank} of {size}, sum {size * (size + 1) // 2}, "
        f"on a node of {count} from rank {end - count}"
        for attempt in range(attempts)
        for count, end in zip(workers_by_node, itertools.accumulate(workers_by_node))
        for rank in range(end - count, end)
    )


def reported_lines(*runs):
    return sorted(line for run in runs for line in run.stdout.splitlines() if line.startswith("attempt "))
