#!/usr/bin/env bash
# Cross-compiles a wheel for `arm` or `windows`, installs it for that platform's Python, and tries it
# under qemu or Wine. The Makefile runs this with its own environment first on the PATH.
set -euo pipefail
cd "$(dirname "$0")/.."
project=$PWD work=$PWD/build/$1
# The same release of Python on both sides, so that this one can configure and compile for the other.
version=$(python -c 'import sys; print("%d.%d" % sys.version_info[:2])')
abi=${version/./} prefix=$work/python
libraries=(hypothesis pandas pytest) chosen='not numpy'
unset PYTHONPATH

# Each platform says how to build for it, and has a `prepare` that leaves a launcher at $launcher.
case $1 in
  arm)
    subdir=linux-aarch64 tag=linux_aarch64 suffix=.cpython-$abi-aarch64-linux-gnu.so
    accepted=("$tag" manylinux2014_aarch64 manylinux_2_28_aarch64)
    site=$prefix/lib/python$version/site-packages launcher=$prefix/bin/emulated
    defines=(CMAKE_SYSTEM_NAME=Linux CMAKE_SYSTEM_PROCESSOR=aarch64
      CMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ "Python_INCLUDE_DIR=$prefix/include/python$version")
    # qemu aborts in a child that was forked beside running threads, and the wide fits take minutes.
    chosen+=' and not after_a_fork and not 2000-130'
    prepare() {
      # With -0 the launcher is sys.executable, so the tests can start interpreters too.
      launch "qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu -0 '$launcher' '$prefix/bin/python'"
    }
    ;;
  windows)
    subdir=win-64 tag=win_amd64 suffix=.cp$abi-win_amd64.pyd
    accepted=("$tag")
    site=$prefix/Lib/site-packages launcher=$prefix/emulated
    libraries+=(colorama pyarrow tqdm tzdata)  # pip reads markers as on Linux, so it misses two.
    # Clang, with the libraries of MinGW's GCC and their kind of thread-local storage.
    defines=(CMAKE_SYSTEM_NAME=Windows CMAKE_SYSTEM_PROCESSOR=AMD64 'GAUSSBAYES_TARGETS=baseline;avx2'
      "CMAKE_CXX_COMPILER=${CLANG:-clang++}" CMAKE_CXX_COMPILER_TARGET=x86_64-w64-mingw32
      CMAKE_CXX_FLAGS=-femulated-tls 'CMAKE_MODULE_LINKER_FLAGS=-static -pthread'
      "Python_INCLUDE_DIR=$prefix/include" "Python_LIBRARY=$prefix/libs/python$abi.lib")
    exec > >(cat) 2>&1  # Under Wine, Python does not start if its output goes straight to a file.
    # Wine's folder links to /, which the build of an sdist would walk, so it is kept elsewhere.
    WINEPREFIX=$(mktemp -d)
    trap 'wineserver --kill || true; rm -rf "$WINEPREFIX"' EXIT
    export LC_ALL=C.UTF-8 WINEPREFIX WINEDEBUG=-all
    # Microsoft's runtimes, as they come with Python and scikit-learn. Wine's C library lacks
    # functions that NumPy calls, and its OpenMP does not report a limit on threads.
    export WINEDLLOVERRIDES='ucrtbase,vcomp140=n,b;mscoree,mshtml='
    winecfg -v win10
    prepare() {
      rm -f "$prefix/DLLs/_wmi.pyd"  # It hangs under Wine, and Python does without.
      launch "wine '$prefix/python.exe'"
    }
    ;;
esac

launch() {
  printf '#!/bin/sh\nexec %s "$@"\n' "$1" >"$launcher"
  chmod +x "$launcher"
}

install() {
  python -m pip install --quiet --upgrade --no-compile --only-binary :all: --target "$site" \
    "${accepted[@]/#/--platform=}" "$@"
}

echo "== the wheel"
[[ -d $prefix ]] || micromamba create --quiet --yes --prefix "$prefix" --platform "$subdir" \
  --override-channels --channel conda-forge "python=$version"
rm -rf "$work/dist"
GAUSSBAYES_REQUIRE_EXTENSION=1 python -m pip wheel --quiet --no-build-isolation --no-deps . \
  --wheel-dir "$work/dist" -Cbuild-dir="$work/cmake" -Cwheel.tags="cp$abi-cp$abi-$tag" \
  "${defines[@]/#/-Ccmake.define.}" -Ccmake.define.PYTHON_MODULE_EXTENSION="$suffix"

if [[ ! -x $launcher ]]; then
  install "$work"/dist/*.whl "${libraries[@]}"
  # Emulated, this would take minutes.
  python -m compileall -qq -x '/tests?/' "$prefix" || true
  prepare
fi
install --no-deps "$work"/dist/*.whl

mkdir -p "$work/run"
cd "$work/run"
export OPENBLAS_NUM_THREADS=1
echo "== the demo"
"$launcher" -m gaussbayes compare | tee output
grep -qi "back end: native" output

if [[ $1 == windows ]]; then
  echo "== the command line, on names that no one code page holds"
  printf 'größe,вид\n1.0,猫\n1.2,猫\n0.9,猫\n5.1,犬\n4.8,犬\n5.3,犬\n' >données-数据.csv
  rm -f modèle-模型.model résultat-结果.csv
  "$launcher" -m gaussbayes fit données-数据.csv --target вид -o modèle-模型.model
  "$launcher" -m gaussbayes predict modèle-模型.model données-数据.csv -o résultat-结果.csv
  diff <(tail -n +2 résultat-结果.csv | tr -d '"\r') <(tail -n +2 données-数据.csv | cut -d, -f2)
fi

echo "== the tests"
"$launcher" -m pytest --quiet --durations 5 -m 'not slow' -k "$chosen" \
  "$project"/tests/{backends/test_contract,storage/test_storage_fixtures,backends/test_threads}.py
echo "== passed in $SECONDS s"
