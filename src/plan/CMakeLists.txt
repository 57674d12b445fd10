hpclaunch_module(plan USES hpclaunch::base hpclaunch::allocation hpclaunch::topology
  PRIVATE_USES nlohmann_json::nlohmann_json)

# The shipped profiles become string literals, so that a copied binary still has them.
file(GLOB profiles CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/deploy/profiles/*.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${profiles})
set(entries "")
foreach(profile ${profiles})
  get_filename_component(name ${profile} NAME_WE)
  file(READ ${profile} text)
  string(APPEND entries "{\"${name}\", R\"json(${text})json\"},\n")
endforeach()
file(CONFIGURE OUTPUT built_in_profiles.inc CONTENT "@entries@" @ONLY)
target_include_directories(hpclaunch_plan PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
