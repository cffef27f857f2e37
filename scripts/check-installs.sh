#!/usr/bin/env bash
# Installs the project in each way that users do, into clean environments outside the checkout, and
# runs the reference experiment there. `make wheel` has to have run. The Git URL installs HEAD.
set -euo pipefail
project=$(realpath "$(dirname "$0")/..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset GAUSSBAYES_REQUIRE_EXTENSION

check() {
  local backend=$1 source=$2
  echo "== $source, expecting the $backend back end"
  python3 -m venv --clear env
  env/bin/pip install --quiet --no-cache-dir "$source"
  env/bin/gaussbayes compare 2>&1 | tee output
  grep -qi "back end: $backend" output
}

check native "$project"/wheelhouse/*manylinux*.whl
check native "$project"/dist/*.tar.gz
check native "git+file://$project"

for pair in arrow:parquet_dataset onnx:serve_onnx plot:draw_models raster:raster; do
  echo "== the wheel with the ${pair%:*} extra alone"
  python3 -m venv --clear env
  env/bin/pip install --quiet "$(echo "$project"/wheelhouse/*manylinux*.whl)[${pair%:*}]"
  [[ $pair != onnx:* ]] || env/bin/pip install --quiet onnxruntime
  env/bin/python "$project/examples/${pair#*:}.py"
done

export CC=/bin/false CXX=/bin/false
check numpy "$project"
grep -q "NumPy back end is in use" output
if GAUSSBAYES_REQUIRE_EXTENSION=1 env/bin/pip install --quiet "$project" 2>/dev/null; then
  echo "A build that requires the extension succeeded without a compiler." >&2
  exit 1
fi
echo "== passed"
