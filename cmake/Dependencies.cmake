set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Boost 1.81 REQUIRED CONFIG)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.1)

add_library(asio INTERFACE)
target_link_libraries(asio INTERFACE Boost::headers Threads::Threads)
target_compile_definitions(asio INTERFACE BOOST_ASIO_NO_DEPRECATED)

# Only helper programs link these two, and each helper is left out where its library is missing.
option(HPCLAUNCH_WITH_PMIX "Build the PMIx helpers if PMIx is found" ON)
option(HPCLAUNCH_WITH_MPI "Build the MPI helper if MPI is found; MPI_C_COMPILER chooses which" ON)
if(HPCLAUNCH_WITH_PMIX)
  pkg_check_modules(pmix IMPORTED_TARGET pmix>=3) # PkgConfig::pmix
endif()
if(HPCLAUNCH_WITH_MPI)
  find_package(MPI COMPONENTS C) # MPI::MPI_C
endif()
