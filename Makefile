# Each target sets up what it needs in a virtual environment of its own.
# docs/contributing.md describes them.

PYTHON ?= python3
VENV ?= .venv
# More arguments for pytest, such as a folder of tests or --benchmark-save=before.
ARGS ?=
CLANG ?= clang++
FREE_THREADED_PYTHON ?= python3.14t
has = $(shell grep -m1 -osw $(1) /proc/cpuinfo)
# The target that `make asan` checks. By default it is the one that this CPU would use.
ASAN_TARGET ?= $(if $(call has,avx512vl),avx512,$(if $(call has,avx2),avx2,baseline))
export PATH := $(abspath $(VENV))/bin:$(PATH)
export PIP_DISABLE_PIP_VERSION_CHECK := 1
# Modules are compiled when first used, and many tests start a process that uses them again.
unexport PYTHONDONTWRITEBYTECODE

PY := $(abspath $(VENV))/bin/python
SOURCES := pyproject.toml CMakeLists.txt $(shell find cmake cpp python -type f ! -name '*.pyc')
CPP_FILES := $(shell find cpp tests -name '*.[ch]pp')
# Without isolation the build folder can be reused, so only what has changed is compiled again.
INSTALL := $(PY) -m pip install --quiet --no-build-isolation --no-compile
# With a worker on every core, BLAS threads would only wait for each other. Ours are not limited.
PYTEST := OPENBLAS_NUM_THREADS=1 $(PY) -m pytest --quiet --numprocesses auto --dist worksteal

.PHONY: demo test test-all lint format bench bench-real bench-all bench-accuracy bench-check \
	wheel check-installs check-versions check-clang check-free-threaded check-arm check-windows \
	asan-build asan tsan neon wide

demo: $(VENV)/.package
	$(PY) -m gaussbayes compare

test: $(VENV)/.with-test
	$(PYTEST) -m 'not slow' $(ARGS)

test-all: $(VENV)/.with-test
	$(PYTEST) --durations 10 $(ARGS)

lint: $(VENV)/.with-dev
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(PY) -m mypy
	PYTHONPATH=python lint-imports --no-cache
	$(VENV)/bin/clang-format --dry-run --Werror $(CPP_FILES)

format: $(VENV)/.with-dev
	$(PY) -m ruff format .
	$(VENV)/bin/clang-format -i $(CPP_FILES)

# Benchmarks. BLAS keeps its threads, as the peers have to run at their best.

bench: $(VENV)/.with-bench
	$(PY) -m pytest benchmarks $(ARGS)

bench-real: $(VENV)/.with-bench
	$(PY) -m pytest benchmarks/speed_real.py $(ARGS)

bench-all: $(VENV)/.with-dev
	$(PY) -m pytest benchmarks/test_*.py benchmarks/speed_*.py $(ARGS)

bench-accuracy: $(VENV)/.with-bench
	$(PY) -m pytest benchmarks/accuracy.py $(ARGS)

# Every benchmark once, with timing off, on few rows and with satimage alone as real data.
bench-check: $(VENV)/.with-dev
	$(PYTEST) benchmarks/test_*.py benchmarks/speed_*.py benchmarks/accuracy.py \
		--benchmark-disable --scale 0.01 \
		-k 'not (CLINC or Pines or zip or letter or pendigits or spambase or grid_search)'

# Releases.

wheel: $(VENV)/.tools
	$(PY) -m pip install --quiet build auditwheel patchelf
	rm -rf dist wheelhouse
	GAUSSBAYES_REQUIRE_EXTENSION=1 $(PY) -m build
	$(PY) -m auditwheel repair dist/*.whl

check-installs: wheel
	scripts/check-installs.sh

check-versions:
	scripts/check-versions.sh

check-clang:
	CXX=$(CLANG) GAUSSBAYES_REQUIRE_EXTENSION=1 $(MAKE) test-all VENV=.venv-clang

# Without the extra "test", as polars has no wheel for this Python.
check-free-threaded:
	GAUSSBAYES_REQUIRE_EXTENSION=1 $(MAKE) .venv-free/.package VENV=.venv-free \
		PYTHON=$(FREE_THREADED_PYTHON)
	.venv-free/bin/python -m pip install --quiet hypothesis pandas pytest
	OPENBLAS_NUM_THREADS=1 .venv-free/bin/python -m pytest --quiet tests/backends/test_contract.py \
		tests/backends/test_threads.py tests/estimators/test_concurrent_calls.py $(ARGS)

check-arm check-windows: $(VENV)/.tools
	CLANG=$(CLANG) scripts/check-emulated.sh $(@:check-%=%)

# One target under AddressSanitizer and UBSan, in a folder of its own. Python itself is not built
# with them, so the runtime is preloaded, and leaks are left to tests/scoring/test_limits.py.
ASAN := build/asan-$(ASAN_TARGET)
asan-build: $(ASAN)/.built
$(ASAN)/.built: $(VENV)/.tools $(SOURCES)
	rm -rf $(ASAN)/site
	GAUSSBAYES_REQUIRE_EXTENSION=1 CXX=g++ $(INSTALL) --no-deps --target $(ASAN)/site . \
		-Cbuild-dir=$(ASAN)/cmake -Cinstall.strip=false \
		-Ccmake.define.CMAKE_CXX_FLAGS_RELEASE='-Og -g1' \
		-Ccmake.define.GAUSSBAYES_SANITIZE=address,undefined \
		-Ccmake.define.GAUSSBAYES_TARGETS=$(ASAN_TARGET)
	touch $@

# Other targets are found through the baseline module, so the plain one stands in for it.
asan: $(VENV)/.with-test asan-build
	test $(ASAN_TARGET) = baseline || \
		cp build/$(notdir $(VENV))/_core_baseline.*.so $(ASAN)/site/gaussbayes/_engine
	PYTHONPATH=$(ASAN)/site ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
		LD_PRELOAD="$$(g++ -print-file-name=libasan.so) $$(g++ -print-file-name=libstdc++.so)" \
		$(PYTEST) --capture=sys \
		-k 'not numpy$(if $(filter-out baseline,$(ASAN_TARGET)), and not baseline)' \
		tests/backends/test_contract.py tests/backends/test_extension_fuzz.py \
		tests/backends/test_pruning.py::test_every_target \
		tests/inputs/test_layouts.py::test_dtypes_and_layouts \
		tests/estimators/discrete/test_discrete_protocol.py

# The C++ checks of tests/cpp, built three ways.
tsan: OPTIONS := -DGAUSSBAYES_SANITIZE=thread -DCMAKE_CXX_FLAGS_RELEASE='-O1 -g1'
wide: OPTIONS := -DGAUSSBAYES_VECTOR_BYTES=64 -DCMAKE_CXX_FLAGS_RELEASE=-O1
neon: OPTIONS := -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
	-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ -DCMAKE_EXE_LINKER_FLAGS=-static \
	-DCMAKE_CROSSCOMPILING_EMULATOR=qemu-aarch64
tsan wide neon: $(VENV)/.tools
	cmake -S tests/cpp -B build/$@ -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
		-DPython_EXECUTABLE=$(PY) $(CMAKE_ARGS) $(OPTIONS)
	cmake --build build/$@ --target run

# The environment.

# setuptools builds the dependencies that have no wheel, as they get no isolation either.
$(VENV)/.tools:
	$(PYTHON) -m venv $(VENV)
	$(PY) -m pip install --quiet --upgrade pip setuptools scikit-build-core pybind11 cmeel-eigen \
		cmake ninja
	touch $@

$(VENV)/.package: $(VENV)/.tools $(SOURCES)
	$(INSTALL) -Cbuild-dir=build/$(notdir $(VENV)) .
	touch $@

# An extra brings the package, and dev brings the other two.
$(VENV)/.with-%: $(VENV)/.tools $(SOURCES)
	$(INSTALL) -Cbuild-dir=build/$(notdir $(VENV)) '.[$*]'
	touch $@ $(VENV)/.package $(if $(filter dev,$*),$(VENV)/.with-test $(VENV)/.with-bench)
