# The toolchain file of ./dev dist: a current GCC that compiles against the C library and the other libraries of an old
# Debian release. scripts/dist.sh sets these variables:
#   BEAMRIG_ARCHITECTURE  x86_64 or aarch64
#   CMAKE_SYSROOT         the extracted Debian packages of that architecture
#   CMAKE_C_COMPILER      a GCC for that architecture
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES BEAMRIG_ARCHITECTURE)
if(NOT BEAMRIG_ARCHITECTURE STREQUAL CMAKE_HOST_SYSTEM_PROCESSOR)
  set(CMAKE_SYSTEM_NAME Linux)
  set(CMAKE_SYSTEM_PROCESSOR ${BEAMRIG_ARCHITECTURE})
endif()

# Debian keeps each architecture's headers and libraries in subdirectories that these compilers do not search.
set(CMAKE_LIBRARY_ARCHITECTURE ${BEAMRIG_ARCHITECTURE}-linux-gnu)
set(library_directory ${CMAKE_SYSROOT}/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE})
set(include_directory ${CMAKE_SYSROOT}/usr/include/${CMAKE_LIBRARY_ARCHITECTURE})
set(CMAKE_C_FLAGS_INIT "-idirafter ${include_directory} -B${library_directory}")
set(CMAKE_CUDA_FLAGS_INIT "-Xcompiler=--sysroot=${CMAKE_SYSROOT},-idirafter${include_directory},-B${library_directory}")
set(library_path ${library_directory}:${CMAKE_SYSROOT}/lib/${CMAKE_LIBRARY_ARCHITECTURE}:${CMAKE_SYSROOT}/usr/lib)
set(CMAKE_EXE_LINKER_FLAGS_INIT "-Wl,-rpath-link=${library_path}")
set(CMAKE_SKIP_BUILD_RPATH ON)

set(ENV{PKG_CONFIG_SYSROOT_DIR} ${CMAKE_SYSROOT})
set(ENV{PKG_CONFIG_LIBDIR} ${library_directory}/pkgconfig:${CMAKE_SYSROOT}/usr/share/pkgconfig)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)

# The programs print their own man pages during the build, so they must run here, with the sysroot's dynamic loader.
file(GLOB dynamic_loader ${CMAKE_SYSROOT}/lib/${CMAKE_LIBRARY_ARCHITECTURE}/ld-2.*.so)
set(CMAKE_CROSSCOMPILING_EMULATOR ${dynamic_loader} --library-path ${library_path})
if(NOT BEAMRIG_ARCHITECTURE STREQUAL CMAKE_HOST_SYSTEM_PROCESSOR)
  list(PREPEND CMAKE_CROSSCOMPILING_EMULATOR qemu-${BEAMRIG_ARCHITECTURE})
endif()
