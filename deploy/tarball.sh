#!/usr/bin/env bash
# Builds build-tarball/hpclaunch-VERSION-linux-x86_64.tar.gz, which runs from any folder on glibc 2.28 or later.
set -euo pipefail
cd "$(dirname "$0")/.."
source deploy/setup/install.sh

[[ $(uname -m) == x86_64 ]] || fail "the tarball is built on x86-64; here, build with deploy/environment.yml"
has_micromamba || fail "this needs micromamba on PATH, to install conda-forge's compilers"
install_conda "$setup/conda/x86_64/tarball.txt"
tools=$cache/tarball
triple=x86_64-conda-linux-gnu
tree=build-tarball

# What a module or another environment has set would bring in the host's libraries.
unset CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH CPLUS_INCLUDE_PATH LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH
export PATH=$tools/bin:$PATH CMAKE_PREFIX_PATH=$tools PKG_CONFIG_PATH=$PWD/$tree/pkgconfig
export PKG_CONFIG_LIBDIR=$tools/lib/pkgconfig

# hwloc.pc asks for libxml2's development files, which only a static link would use. pkg-config would
# take a copy's prefix from its new place.
mkdir -p $tree/pkgconfig
sed -E -e '/^(Requires.private|prefix=)/d' -e "s|.\{prefix\}|$tools|" \
  "$tools/lib/pkgconfig/hwloc.pc" >$tree/pkgconfig/hwloc.pc

cmake -S . -B $tree -G Ninja --log-level=WARNING -DBUILD_TESTING=OFF \
  -DCMAKE_C_COMPILER="$tools/bin/$triple-gcc" -DCMAKE_CXX_COMPILER="$tools/bin/$triple-g++" \
  -DCMAKE_CXX_FLAGS_RELEASE="-O2 -DNDEBUG" -DCMAKE_EXE_LINKER_FLAGS="-Wl,-z,relro,-z,now" \
  -DHPCLAUNCH_STATIC_RUNTIME=ON -DHPCLAUNCH_WITH_PMIX=OFF -DHPCLAUNCH_WITH_MPI=OFF
build $tree

version=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' $tree/CMakeCache.txt)
name=hpclaunch-$version-linux-x86_64
prefix=$tree/$name
licences=$prefix/share/doc/hpclaunch/licenses

# record PACKAGE: the file in which conda describes it.
record() { grep -lF "\"name\": \"$1\"," "$tools/conda-meta/$1"-*.json; }

# field RECORD NAME
field() { sed -n "s/^    \"$2\": \"\(.*\)\",\?$/\1/p" "$1"; }

# credit RECORD NAME HOW: copies a package's licence, and adds it to the list.
credit() {
  local package texts
  package=$(field "$1" extracted_package_dir)
  texts=$package/info/licenses
  [[ -d $texts ]] || texts=$package/share/licenses/gcc
  [[ -d $texts ]] || fail "$package has no licence; if conda's cache was cleaned, remove $tools and run this again"
  cp -r "$texts" "$licences/$2"
  echo "| $2 | $(field "$1" version) | $(field "$1" license) | $3 |" >>"$licences/README.md"
}

# bundle FILE: copies the environment's libraries that it needs, and those that they need.
bundle() {
  local library owner
  for library in $(patchelf --print-needed "$1"); do
    [[ -f $tools/lib/$library && ! -f $prefix/lib/hpclaunch/$library ]] || continue
    install -m 644 "$tools/lib/$library" "$prefix/lib/hpclaunch"
    owner=$(grep -lF "\"lib/$library\"" "$tools"/conda-meta/*.json)
    credit "$owner" "$(field "$owner" name)" "lib/hpclaunch/$library"
    bundle "$tools/lib/$library"
  done
}

say "Packing $name"
umask 022
rm -rf "$prefix" $tree/hpclaunch-*.tar.gz
cmake --install $tree --prefix "$prefix" --strip >/dev/null
mkdir -p "$prefix/lib/hpclaunch" "$licences"
cat >"$licences/README.md" <<'END'
# What this build of hpclaunch links

Each has its licence in a folder here. The libraries are conda-forge's builds, unchanged; the recipe of each at
https://github.com/conda-forge names its source. Any in lib/hpclaunch may be replaced by a build of your own.

| Package | Version | Licence | Where |
|---|---|---|---|
END
for package in fmt spdlog nlohmann_json libboost-headers; do
  credit "$(record $package)" $package "compiled in"
done
credit "$(record gcc_impl_linux-64)" gcc "libstdc++ and libgcc, linked statically"

for program in "$prefix"/bin/* "$prefix"/libexec/hpclaunch/*; do
  bundle "$program"
  # RPATH, unlike RUNPATH, comes before LD_LIBRARY_PATH, where a module may have put another hwloc.
  libraries=$(realpath --relative-to "$(dirname "$program")" "$prefix/lib/hpclaunch")
  patchelf --force-rpath --set-rpath "\$ORIGIN/$libraries" "$program"
done

deploy/check-portable.sh "$prefix"
tar -C $tree --sort=name --owner=0 --group=0 --numeric-owner --mode=go=rX -czf "$prefix.tar.gz" "$name"
say "Made $prefix.tar.gz"
