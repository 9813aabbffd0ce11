# shellcheck shell=bash disable=SC2154 # ./dev and dependencies.sh define `root` and `cache_directory`.
# Implements ./dev dist: programs that run on any Linux with glibc 2.31, which is that of Ubuntu 20.04 and JetPack 5.
# The compilers come from conda-forge. The libraries come from Debian 11, which has that glibc and, unlike conda-forge,
# every library for both architectures.

declare -A debian_architectures=([x86_64]=amd64 [aarch64]=arm64)
declare -A conda_platforms=([x86_64]=linux-64 [aarch64]=linux-aarch64)

# extract_sysroot ARCHITECTURE PACKAGE... DIRECTORY: extracts the Debian 11 packages and their dependencies.
extract_sysroot() {
    local sysroot=${*: -1} link
    install_packages mmdebstrap debian-archive-keyring
    mmdebstrap --quiet --mode=chrootless --variant=extract --architectures="${debian_architectures[$1]}" \
        --include="${*:2:$#-2}" bullseye "$sysroot" \
        "deb ${BEAMRIG_DEBIAN_MIRROR:-http://deb.debian.org/debian} bullseye main" >&2
    # An absolute link would lead to this machine's libraries.
    find "$sysroot" -type l -lname '/*' -print0 | while read -rd '' link; do
        ln --symbolic --force --no-dereference --relative "$sysroot$(readlink "$link")" "$link"
    done
}

# create_build_sysroot ARCHITECTURE PACKAGE... DIRECTORY: Debian 11's SQLite is too old, so conda-forge's replaces it.
create_build_sysroot() {
    local sysroot=${*: -1}
    local libraries=$sysroot/usr/lib/$1-linux-gnu
    extract_sysroot "$@"
    # conda-forge numbers its builds without ICU, a 38 MiB dependency, from 100.
    install_conda_packages --platform "${conda_platforms[$1]}" --no-deps 'libsqlite[build_number=">=100"]' "$sysroot/conda"
    rm "$libraries"/libsqlite3.*
    cp -P "$sysroot"/conda/lib/libsqlite3.so* "$libraries/"
    cp "$sysroot"/conda/include/sqlite3*.h "$sysroot/usr/include/"
    sed -i "s/^Version:.*/$(grep '^Version:' "$sysroot/conda/lib/pkgconfig/sqlite3.pc")/" "$libraries/pkgconfig/sqlite3.pc"
}

# copy_needed_libraries FILE DESTINATION SEARCH_DIRECTORY...: copies the shared libraries that FILE needs, directly or
# indirectly, except those of glibc.
copy_needed_libraries() {
    local name
    for name in $(patchelf --print-needed "$1"); do
        [[ ! $name =~ ^(ld-linux|lib(c|m|dl|rt|pthread|resolv)\.so) && ! -e $2/$name ]] || continue
        cp --dereference "$(find "${@:3}" -maxdepth 1 -name "$name" -print -quit)" "$2/$name"
        copy_needed_libraries "$2/$name" "${@:2}"
    done
}

# build_wheel ARCHITECTURE COMPILER OUTPUT_DIRECTORY: the compiler's own sysroot has glibc 2.17, as manylinux2014 requires.
build_wheel() {
    local work_directory=$root/build/dist-$1/wheel
    rm -rf "$work_directory"
    mkdir -p "$work_directory"
    (cd "$root/python" && CC=$2 LDSHARED="$2 -shared -s" /usr/bin/python3 -W ignore setup.py --quiet \
        egg_info --egg-base "$work_directory" build --build-base "$work_directory" \
        bdist_wheel --plat-name "manylinux2014_$1" --dist-dir "$3")
}

# build_dist [ARCHITECTURE]: creates dist/ for this machine's architecture, or dist-ARCHITECTURE/ for the other one.
build_dist() {
    local architecture=${1:-$(uname -m)} output_directory=$root/dist libraries program options=()
    [[ -v conda_platforms[$architecture] ]] || exit_with_usage
    local platform=${conda_platforms[$architecture]} sysroot=$cache_directory/dist/sysroot-$architecture
    local compiler=$cache_directory/dist/gcc-$architecture/bin/$architecture-conda-linux-gnu-gcc

    install_packages ninja-build patchelf pkg-config python3-setuptools python3-wheel tzdata
    mapfile -t libraries < <(list_build_dependencies | grep -E '^lib|^r-mathlib' | cut -d '|' -f 1)
    create_cached "dist/sysroot-$architecture" create_build_sysroot "$architecture" libc6-dev "${libraries[@]}"
    create_cached "dist/gcc-$architecture" install_conda_packages "gcc_impl_$platform>=15" "sysroot_$platform=2.17"
    if [[ $architecture != "$(uname -m)" ]]; then
        output_directory+=-$architecture
        install_packages qemu-user
        options+=(-DBEAMRIG_CUDA=OFF)
    elif command -v "${CUDACXX:-nvcc}" >/dev/null || [[ -x /usr/local/cuda/bin/nvcc ]]; then
        # CUDA 12 and 13 both accept GCC 12, and conda-forge's static libstdc++ works with the old glibc.
        create_cached dist/cuda-host-compiler install_conda_packages "gxx_impl_$platform=12" "sysroot_$platform=2.17"
        options+=(-DCMAKE_CUDA_HOST_COMPILER="$cache_directory/dist/cuda-host-compiler/bin/$architecture-conda-linux-gnu-g++")
    fi
    compile_preset dist "build/dist-$architecture" --toolchain "$root/cmake/dist_toolchain.cmake" "${options[@]}" \
        -DBEAMRIG_ARCHITECTURE="$architecture" -DCMAKE_SYSROOT="$sysroot" -DCMAKE_C_COMPILER="$compiler"

    rm -rf "$output_directory"
    cmake --install "$root/build/dist-$architecture" --prefix "$output_directory" --strip >/dev/null
    # The installed units name the prefix, which a relocatable directory does not keep. Those in share/systemd are for
    # programs that are linked into /usr/local/bin.
    rm -r "$output_directory"/lib/{systemd,sysusers.d} "$output_directory/share/doc"
    for program in "$output_directory"/bin/*; do
        copy_needed_libraries "$program" "$output_directory/lib" "$sysroot"/{usr/lib,lib}{"/$architecture-linux-gnu",}
        # shellcheck disable=SC2016 # The dynamic loader expands $ORIGIN.
        patchelf --force-rpath --set-rpath '$ORIGIN/../lib' "$program"
    done
    cp -r /usr/share/zoneinfo "$root"/{campaigns,docs,examples,grafana,systemd,README.md,LICENSE} "$output_directory/share/"
    rm -rf "$output_directory"/share/zoneinfo/{right,posix,localtime}
    # What a board needs in order to build the CUDA plugin with its own nvcc.
    mkdir "$output_directory/share/cuda-plugin"
    (cd "$root" && cp -r --parents cmake/cuda_compiler.cmake common/base/*.h dut/engine/{*.h,cuda} \
        "$output_directory/share/cuda-plugin")
    build_wheel "$architecture" "$compiler" "$output_directory/share/python"
    log_step "${output_directory#"$root"/}/ is ready: $(du -sm --apparent-size "$output_directory" | cut -f1) MiB"
}
