pkg_check_modules(web_server REQUIRED IMPORTED_TARGET GLOBAL libmicrohttpd)

list_sources(sources boards control monitor push storage supervision web)
add_library(daemon STATIC ${sources} daemon.c)
target_link_libraries(daemon PUBLIC campaign PRIVATE PkgConfig::web_server)

add_executable(beamrigd main.c)
target_link_libraries(beamrigd daemon)
install(TARGETS beamrigd)
