hpclaunch_module(services USES hpclaunch::base PRIVATE_USES Threads::Threads)
