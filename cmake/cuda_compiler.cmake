# Selects the CUDA compiler and its host compiler, for the whole project and for a build of the CUDA plugin alone.

# Sets `result` to whether nvcc compiles C++20 with `host_compiler`. nvcc rejects a GCC that is newer than it knows,
# and only warns about one that is too old for C++20, so the probe tests the language version.
function(probe_cuda_host_compiler result nvcc host_compiler)
  set(probe ${CMAKE_BINARY_DIR}/CMakeFiles/host_compiler_probe)
  file(WRITE ${probe}.cu "static_assert(__cplusplus > 201703L, \"C++20 is required\");\n")
  execute_process(COMMAND ${nvcc} -ccbin ${host_compiler} -std=c++20 -ptx ${probe}.cu -o ${probe}.ptx
    RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  string(COMPARE EQUAL "${status}" 0 ${result})
  return(PROPAGATE ${result})
endfunction()

# Caches CMAKE_CUDA_COMPILER and CMAKE_CUDA_HOST_COMPILER if there is an nvcc. The environment variables CUDACXX and
# CUDAHOSTCXX take precedence. A missing nvcc is not cached, so a toolkit that is installed later is found.
function(find_cuda_compiler)
  find_program(nvcc NAMES ${CMAKE_CUDA_COMPILER} $ENV{CUDACXX} nvcc PATHS /usr/local/cuda/bin NO_CACHE)
  if(NOT nvcc)
    return()
  endif()
  set(CMAKE_CUDA_COMPILER ${nvcc} CACHE FILEPATH "The CUDA compiler")
  if(DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES $ENV{CUDAARCHS} CACHE STRING "The GPU architectures to compile for, such as 61;87")
  endif()
  if(CMAKE_CUDA_HOST_COMPILER OR DEFINED ENV{CUDAHOSTCXX})
    return()
  endif()

  set(candidates g++ g++-15 g++-14 g++-13 g++-12 g++-11 g++-10)
  foreach(candidate IN LISTS candidates)
    unset(host_compiler)
    find_program(host_compiler ${candidate} NO_CACHE)
    if(host_compiler)
      probe_cuda_host_compiler(is_accepted ${nvcc} ${host_compiler})
      if(is_accepted)
        set(CMAKE_CUDA_HOST_COMPILER ${host_compiler} CACHE FILEPATH "The host compiler of nvcc")
        return()
      endif()
    endif()
  endforeach()
  list(JOIN candidates ", " candidates)
  message(FATAL_ERROR "${nvcc} does not compile C++20 with any of ${candidates}. It must be CUDA 12 or later. Install "
    "a GCC that it supports (g++-12 suits CUDA 12 and 13), or set CUDAHOSTCXX to the path of one. To build without "
    "the CUDA plugin, add -DBEAMRIG_CUDA=OFF.")
endfunction()
