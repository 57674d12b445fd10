hpclaunch_module(base USES fmt::fmt PRIVATE_USES spdlog::spdlog)
set_source_files_properties(install.cpp PROPERTIES COMPILE_DEFINITIONS
  "HPCLAUNCH_VERSION=\"${PROJECT_VERSION}\";HPCLAUNCH_HELPER_DIR=\"${HPCLAUNCH_HELPER_DIR}\"")
