hpclaunch_module(services USES hpclaunch::base hpclaunch::net PRIVATE_USES Threads::Threads)
