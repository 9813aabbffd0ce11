pkg_check_modules(host_libraries REQUIRED IMPORTED_TARGET GLOBAL sqlite3>=3.35 yaml-0.1)
# Debian's libRmath.pc names a directory that exists only in a full installation of R.
find_library(rmath Rmath REQUIRED)

list_sources(library_sources accounting analysis beam config control import power push report statistics store yaml)
add_library(campaign STATIC ${library_sources})
target_compile_definitions(campaign PRIVATE BEAMRIG_ZONEINFO="${BEAMRIG_ZONEINFO}")
target_link_libraries(campaign PUBLIC common PkgConfig::host_libraries PRIVATE ${rmath})

list_sources(program_sources commands demo)
add_executable(beamrig ${program_sources})
target_link_libraries(beamrig campaign)
install(TARGETS beamrig)
