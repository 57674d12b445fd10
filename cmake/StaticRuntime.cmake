# Links the C++ runtime and fmt into every program, for systems whose own are too old. It needs only the headers
# of fmt and spdlog, since conda-forge has no static builds of them.
add_link_options(-static-libstdc++ -static-libgcc LINKER:--gc-sections LINKER:--as-needed)
add_compile_options(-ffunction-sections -fdata-sections)
find_path(FMT_HEADERS fmt/format.h REQUIRED)
find_path(SPDLOG_HEADERS spdlog/logger.h REQUIRED)

# FMT_HEADER_ONLY in every file would compile the formatter once for each. One file keeps it for all.
file(CONFIGURE OUTPUT fmt.cpp CONTENT "#include <fmt/format.h>\n")
add_library(static_fmt STATIC ${PROJECT_BINARY_DIR}/fmt.cpp)
target_compile_definitions(static_fmt PRIVATE FMT_HEADER_ONLY)
target_compile_options(static_fmt PRIVATE -fkeep-inline-functions -fno-inline)
target_include_directories(static_fmt SYSTEM PUBLIC ${FMT_HEADERS})
add_library(fmt::fmt ALIAS static_fmt)

add_library(spdlog::spdlog_header_only INTERFACE IMPORTED)
target_include_directories(spdlog::spdlog_header_only INTERFACE ${SPDLOG_HEADERS})
target_compile_definitions(spdlog::spdlog_header_only INTERFACE SPDLOG_FMT_EXTERNAL)
target_link_libraries(spdlog::spdlog_header_only INTERFACE fmt::fmt Threads::Threads)
