hpclaunch_module(plan USES hpclaunch::base PRIVATE_USES nlohmann_json::nlohmann_json)
