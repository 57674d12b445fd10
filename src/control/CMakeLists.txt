hpclaunch_module(control USES hpclaunch::base hpclaunch::protocol)
