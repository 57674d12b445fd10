hpclaunch_module(workers USES hpclaunch::base PRIVATE_USES nlohmann_json::nlohmann_json Threads::Threads)
