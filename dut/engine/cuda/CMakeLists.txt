# The CUDA plugin. It links no other code of the project and needs no C compiler, so a board can build it alone:
#
#     cmake -S dut/engine/cuda -B build/cuda && cmake --build build/cuda
#     cmake --install build/cuda --prefix DIRECTORY_THAT_CONTAINS_BIN
cmake_path(SET source_root NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../../..)
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  cmake_minimum_required(VERSION 4.4)
  project(beamrig_cuda LANGUAGES NONE)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  endif()
  include(${source_root}/cmake/cuda_compiler.cmake)
  find_cuda_compiler()
  if(NOT CMAKE_CUDA_COMPILER)
    message(FATAL_ERROR "nvcc was not found. Install CUDA 12 or later, or set CUDACXX to the path of its nvcc.")
  endif()
endif()

# By default, build machine code for the first GPU of each generation that nvcc supports, which also runs on the rest of
# that generation, and for the Jetsons, which need their own. PTX for the newest one covers future GPUs.
if(NOT CMAKE_CUDA_ARCHITECTURES)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE supported_architectures)
  set(candidates 60 70 75 80 90 100 120)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
    set(candidates 72 80 87 90 100 110 120)
  endif()
  foreach(architecture IN LISTS candidates)
    if(supported_architectures MATCHES "sm_${architecture}\n")
      list(APPEND CMAKE_CUDA_ARCHITECTURES ${architecture}-real)
      set(newest_architecture ${architecture})
    endif()
  endforeach()
  list(APPEND CMAKE_CUDA_ARCHITECTURES ${newest_architecture}-virtual)
endif()
enable_language(CUDA)
find_package(CUDAToolkit 12 REQUIRED)

file(GLOB cuda_sources CONFIGURE_DEPENDS *.cu)
add_library(cuda_backend MODULE ${cuda_sources})
set_target_properties(cuda_backend PROPERTIES
  PREFIX ""
  OUTPUT_NAME cuda
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/beamrig
  CUDA_STANDARD 20
  CUDA_STANDARD_REQUIRED ON
  CUDA_VISIBILITY_PRESET hidden
  INSTALL_RPATH "${CUDAToolkit_LIBRARY_DIR};/usr/local/cuda/lib64")
target_include_directories(cuda_backend PRIVATE ${source_root})
# A fused kernel must give the same bits as its separate operations, so only an explicit fmaf may fuse a multiply and
# an add. Assertions stay enabled, as in the rest of the project.
target_compile_options(cuda_backend PRIVATE -fmad=false -UNDEBUG)
target_link_libraries(cuda_backend PRIVATE CUDA::cublas)
target_link_options(cuda_backend PRIVATE -static-libstdc++ -static-libgcc LINKER:--no-undefined)
install(TARGETS cuda_backend DESTINATION lib/beamrig)
