hpclaunch_module(net USES hpclaunch::base PRIVATE_USES Threads::Threads)
