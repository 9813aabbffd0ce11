# What is installed beside the programs: man pages, shell completion, systemd's files and the manual.

function(install_help program)
  install(FILES completion/bash DESTINATION share/bash-completion/completions RENAME ${program})
  install(FILES completion/fish DESTINATION share/fish/vendor_completions.d RENAME ${program}.fish)
  install(FILES completion/zsh DESTINATION share/zsh/site-functions RENAME _${program})
  if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
    message(STATUS "${program} prints its own man page, so without CMAKE_CROSSCOMPILING_EMULATOR there is none")
    return()
  endif()
  add_custom_command(OUTPUT ${program}.1
    COMMAND ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:${program}> --manual > ${program}.1 DEPENDS ${program})
  add_custom_target(${program}-manual ALL DEPENDS ${program}.1)
  install(FILES ${PROJECT_BINARY_DIR}/${program}.1 DESTINATION share/man/man1)
endfunction()

# The units in systemd/ are for /usr/local. `cmake --install --prefix` can change the prefix, so the paths
# are substituted at installation time.
function(install_unit name)
  string(CONFIGURE [[
    get_filename_component(programs "${CMAKE_INSTALL_PREFIX}/bin" ABSOLUTE)
    file(READ "@PROJECT_SOURCE_DIR@/systemd/@name@" unit)
    string(REPLACE /usr/local/bin "${programs}" unit "${unit}")
    file(WRITE "@PROJECT_BINARY_DIR@/@name@" "${unit}")]] code @ONLY)
  install(CODE "${code}")
  install(FILES ${PROJECT_BINARY_DIR}/${name} DESTINATION lib/systemd/system)
endfunction()

if(BEAMRIG_BOARD)
  install_help(beamrig-dut)
  install_unit(beamrig-agent.service)
endif()
if(BEAMRIG_HOST)
  install_help(beamrig)
  install_help(beamrigd)
  install_unit(beamrigd.service)
  install(FILES systemd/beamrig.conf DESTINATION lib/sysusers.d)
  install(FILES README.md LICENSE DESTINATION share/doc/beamrig)
  install(DIRECTORY campaigns docs examples grafana DESTINATION share/doc/beamrig PATTERN __pycache__ EXCLUDE)
endif()
