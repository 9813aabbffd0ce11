pkg_check_modules(common_libraries REQUIRED IMPORTED_TARGET GLOBAL jansson>=2.13 libuv libsodium libcurl libsystemd)
find_library(csv csv REQUIRED)

list_sources(sources base cli external format net process protocol statistics)
add_library(common STATIC ${sources})
target_link_libraries(common PUBLIC PkgConfig::common_libraries ${csv} Threads::Threads m)
