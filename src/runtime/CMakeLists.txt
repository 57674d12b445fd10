hpclaunch_module(runtime
  USES hpclaunch::allocation hpclaunch::bootstrap hpclaunch::plan hpclaunch::services hpclaunch::workers
  PRIVATE_USES hpclaunch::control hpclaunch::net hpclaunch::preload hpclaunch::protocol hpclaunch::topology asio)
