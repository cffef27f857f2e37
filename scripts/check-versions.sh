#!/usr/bin/env bash
# Runs the tests on the oldest Python and libraries that pyproject.toml allows, and on the newest.
set -euo pipefail
cd "$(dirname "$0")/.."
export GAUSSBAYES_REQUIRE_EXTENSION=1

mkdir -p build
# Each "name>=version" of the dependencies and the extras becomes "name==version".
sed -n '/^dependencies/,/^bench/p' pyproject.toml | grep -oE '"[^" ]+>=[0-9.]+"' |
  sed -E 's/"|\[.*\]//g; s/>=/==/' | sort -u >build/oldest.txt
PIP_CONSTRAINT=$PWD/build/oldest.txt make test-all VENV=.venv-oldest PYTHON="${OLDEST_PYTHON:-python3.11}"
make test-all VENV=.venv-newest PYTHON="${NEWEST_PYTHON:-python3}"
