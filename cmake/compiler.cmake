# The C compiler's version, language standard and options, for every target of the project.

# Clang is accepted because libFuzzer requires it.
set(minimum_version_GNU 16)
set(minimum_version_Clang 22)
if(CMAKE_CROSSCOMPILING)
  # Cross compilers are released later. GCC 15 is the first with #embed.
  set(minimum_version_GNU 15)
endif()
set(minimum_version ${minimum_version_${CMAKE_C_COMPILER_ID}})
if(NOT minimum_version OR CMAKE_C_COMPILER_VERSION VERSION_LESS minimum_version)
  message(FATAL_ERROR "beamrig requires GCC 16, but ${CMAKE_C_COMPILER} is ${CMAKE_C_COMPILER_ID} "
    "${CMAKE_C_COMPILER_VERSION}. Set CC to GCC 16 and delete ${PROJECT_BINARY_DIR}, or use the prebuilt programs "
    "that docs/installing.md describes.")
endif()

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 23)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${BEAMRIG_WERROR})

set(options
  -Wall -Wextra -Wshadow -Wno-format-truncation
  # Results must not depend on whether the compiler chooses to fuse a multiply and an add.
  -ffp-contract=off
  # Assertions stay enabled in release builds: a violated invariant must not become a published number.
  -UNDEBUG)
if(CMAKE_C_COMPILER_ID STREQUAL Clang)
  list(APPEND options -Wno-missing-field-initializers)
endif()
if(BEAMRIG_FUZZ)
  list(APPEND options -fsanitize=fuzzer-no-link)
endif()
if(BEAMRIG_SANITIZE)
  list(APPEND options
    -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${options}>")
add_link_options(LINKER:--as-needed)

if(BEAMRIG_STATIC_RUNTIME)
  add_link_options(-static-libgcc)
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libgomp.a
    OUTPUT_VARIABLE static_libgomp OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(OpenMP_gomp_LIBRARY ${static_libgomp} CACHE FILEPATH "The OpenMP runtime" FORCE)
endif()
