hpclaunch_module(base USES fmt::fmt PRIVATE_USES spdlog::spdlog_header_only)
# The shared spdlog and fmt would load the shared libstdc++, which costs a quarter of a launch.
set_source_files_properties(log.cpp PROPERTIES COMPILE_DEFINITIONS FMT_HEADER_ONLY)
set_source_files_properties(install.cpp PROPERTIES COMPILE_DEFINITIONS
  "HPCLAUNCH_VERSION=\"${PROJECT_VERSION}\";HPCLAUNCH_HELPER_DIR=\"${HPCLAUNCH_HELPER_DIR}\"")
