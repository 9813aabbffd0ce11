pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET GLOBAL libxxhash>=0.8)
pkg_check_modules(image_libraries REQUIRED IMPORTED_TARGET GLOBAL libjpeg libpng)
find_package(OpenMP REQUIRED COMPONENTS C)

add_subdirectory(client)

list_sources(agent_sources agent)
add_library(agent STATIC ${agent_sources})
target_link_libraries(agent PUBLIC common PkgConfig::xxhash)

# The files with numeric inner loops. These options let GCC vectorize the loops without changing any result.
list_sources(cpu_sources engine/cpu)
set_source_files_properties(${cpu_sources} engine/checksum.c engine/dtype.c far/gradient.c harden/profile.c
  images/resize.c PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math;-fno-math-errno")

list_sources(board_sources engine engine/cpu far harden images inject models workload)
add_library(board STATIC ${board_sources})
target_link_libraries(board
  PUBLIC client PkgConfig::xxhash PkgConfig::image_libraries
  PRIVATE OpenMP::OpenMP_C ${CMAKE_DL_LIBS})

list_sources(command_sources commands)
add_executable(beamrig-dut ${command_sources})
target_link_libraries(beamrig-dut board agent)
install(TARGETS beamrig-dut)

if(BEAMRIG_CUDA)
  include(${PROJECT_SOURCE_DIR}/cmake/cuda_compiler.cmake)
  find_cuda_compiler()
endif()
if(BEAMRIG_CUDA AND CMAKE_CUDA_COMPILER)
  add_subdirectory(engine/cuda)
else()
  message(STATUS "Building without the CUDA plugin, which requires nvcc")
endif()
