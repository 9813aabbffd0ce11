enable_language(CXX)
pkg_check_modules(blas REQUIRED IMPORTED_TARGET openblas)
add_subdirectory(cuda_emulator)

pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# Builds each test_NAME.c of `directory` against `library`, and registers it with CTest as NAME.
function(add_tests directory library)
  file(GLOB sources CONFIGURE_DEPENDS ${directory}/test_*.c)
  foreach(source IN LISTS sources)
    cmake_path(GET source STEM target)
    string(REGEX REPLACE "^test_" "" name ${target})
    add_executable(${target} ${source})
    target_link_libraries(${target} ${library} PkgConfig::cmocka)
    add_test(NAME ${name} COMMAND ${target})
  endforeach()
endfunction()

add_tests(unit/common common)
add_tests(unit/daemon daemon)
add_tests(unit/dut "board;agent")
add_tests(unit/host campaign)
add_tests(simulation daemon)

# A mock of the driver's NVML library, for the agent's telemetry.
add_library(nvidia-ml SHARED cuda_emulator/nvml.c)
set_target_properties(nvidia-ml PROPERTIES SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/cuda-emulator/nvml)

add_executable(statistics_driver support/statistics_driver.c)
target_link_libraries(statistics_driver common)

# Programs that use libbeamrig. The CUDA example runs on the emulator here.
add_executable(reporter support/reporter.c)
add_executable(example_sort ../examples/sort.c)
set_source_files_properties(../examples/chain.cu PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "-xc++")
add_executable(example_chain ../examples/chain.cu
  cuda_emulator/faults.cpp cuda_emulator/memory.cpp cuda_emulator/stream.cpp cuda_emulator/threads.cpp)
target_include_directories(example_chain PRIVATE cuda_emulator)
foreach(program reporter example_sort example_chain)
  target_link_libraries(${program} libbeamrig)
endforeach()
