hpclaunch_module(bootstrap
  USES hpclaunch::allocation hpclaunch::net hpclaunch::protocol
  PRIVATE_USES Threads::Threads)
add_subdirectory(helpers)
