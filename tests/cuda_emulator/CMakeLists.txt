# Compiles the CUDA plugin's sources as standard C++, against the emulator's headers.
file(GLOB cuda_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/dut/engine/cuda/*.cu)
set_source_files_properties(${cuda_sources} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "-xc++")
add_library(cuda_emulator MODULE ${cuda_sources} ${PROJECT_SOURCE_DIR}/dut/engine/dtype.c
  cublas.cpp faults.cpp memory.cpp ptx.cpp stream.cpp threads.cpp)
# Kernels access memory through wider types. Their unrolled loops would take long to optimize further.
target_compile_options(cuda_emulator PRIVATE -fno-strict-aliasing -Wno-unknown-pragmas -O1 -g1)
# This puts -std=c++20 in compile_commands.json, where clang-tidy needs it although it is GCC's default.
set_target_properties(cuda_emulator PROPERTIES CXX_EXTENSIONS OFF)
target_include_directories(cuda_emulator PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(cuda_emulator PkgConfig::blas)

# A second copy of the programs, with the emulator at the path of the CUDA plugin. It is never installed.
set(root ${PROJECT_BINARY_DIR}/cuda-emulator)
set_target_properties(cuda_emulator PROPERTIES PREFIX "" OUTPUT_NAME cuda LIBRARY_OUTPUT_DIRECTORY ${root}/lib/beamrig)
add_custom_target(cuda_emulator_programs ALL
  COMMAND ${CMAKE_COMMAND} -E make_directory ${root}/bin
  COMMAND ${CMAKE_COMMAND} -E copy_if_different
    $<TARGET_FILE:beamrig-dut> $<TARGET_FILE:beamrig> $<TARGET_FILE:beamrigd> ${root}/bin
  DEPENDS beamrig-dut beamrig beamrigd)

# Unit tests of the CUDA backend. They find the plugin relative to their own directory, as the programs do.
pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)
foreach(name pipelining kernels)
  add_executable(test_${name} test_${name}.c)
  target_link_libraries(test_${name} board PkgConfig::cmocka)
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${root}/bin)
  add_dependencies(test_${name} cuda_emulator)
  add_test(NAME cuda_${name} COMMAND test_${name})
endforeach()
