hpclaunch_module(cli USES hpclaunch::base PRIVATE_USES $<TARGET_NAME_IF_EXISTS:hpclaunch::allocation> hpclaunch::net hpclaunch::services)

if(EXISTS ${PROJECT_SOURCE_DIR}/src/runtime/run_agent.cpp)
  add_executable(hpclaunch main/main.cpp)
  target_link_libraries(hpclaunch PRIVATE hpclaunch::cli hpclaunch::runtime)
  set_target_properties(hpclaunch PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS hpclaunch DESTINATION bin)
endif()
