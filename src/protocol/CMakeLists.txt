hpclaunch_module(protocol USES hpclaunch::base PRIVATE_USES nlohmann_json::nlohmann_json PkgConfig::sodium)
