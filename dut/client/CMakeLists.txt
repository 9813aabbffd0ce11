# libbeamrig needs only the C library, so this directory can also be built by itself: cmake -S dut/client
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  cmake_minimum_required(VERSION 4.4)
  file(STRINGS ../../CMakeLists.txt version REGEX "^project")
  string(REGEX MATCH "[0-9.]+" version "${version}")
  project(libbeamrig VERSION ${version} LANGUAGES C)
  include(../../cmake/compiler.cmake)
  include_directories(../..)
  add_compile_definitions(_GNU_SOURCE)
else()
  add_library(client STATIC client.c iteration_timer.c)
  target_link_libraries(client PUBLIC common)
endif()

add_library(libbeamrig SHARED beamrig.c iteration_timer.c ../../common/base/clock.c)
set_target_properties(libbeamrig PROPERTIES
  OUTPUT_NAME beamrig EXPORT_NAME beamrig VERSION ${PROJECT_VERSION} SOVERSION 0
  C_VISIBILITY_PRESET hidden PUBLIC_HEADER beamrig.h LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
target_include_directories(libbeamrig INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}> $<INSTALL_INTERFACE:include>)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(beamrig-config-version.cmake COMPATIBILITY SameMajorVersion)
set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "The directory of libbeamrig, relative to the prefix")
file(RELATIVE_PATH pc_to_headers /${CMAKE_INSTALL_LIBDIR}/pkgconfig /include)
configure_file(beamrig.pc.in beamrig.pc @ONLY)
install(TARGETS libbeamrig EXPORT beamrig LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} PUBLIC_HEADER DESTINATION include)
install(EXPORT beamrig NAMESPACE beamrig:: FILE beamrig-config.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/beamrig)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/beamrig-config-version.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/beamrig)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/beamrig.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
