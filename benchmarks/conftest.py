"""The harness: pytest-benchmark takes the times, and they end up in the tables of `report`."""

import math
import subprocess
import sys
import time

import pytest
import sklearn
import threadpoolctl

import gaussbayes
import report

PAUSE = 0.1  # BLAS and ONNX Runtime leave their threads spinning after a call.

# A child inherits its parent's peak memory, so a small process stands between. POSIX only.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak * (1 if sys.platform == "darwin" else 1024))
"""


def pytest_addoption(parser):
    parser.addoption("--scale", type=float, default=1.0, help="share of the rows to benchmark on")
    parser.addoption("--no-vnni", action="store_true", help="run as on a CPU without VNNI")


def pytest_configure(config):
    """Leave out pytest-benchmark's own long report, unless runs are saved or compared."""
    option = config.option
    if not (option.benchmark_compare or option.benchmark_save or option.benchmark_autosave):
        option.benchmark_quiet = True
    if option.no_vnni:
        gaussbayes._engine.load_target(gaussbayes.info()["target"]).allow_vnni(False)


@pytest.fixture(scope="session")
def scaled(pytestconfig):
    """Return a number of rows as `--scale` would have it."""
    return lambda n: math.ceil(n * pytestconfig.option.scale)


@pytest.fixture(autouse=True)
def _scikit_learn_at_its_best():
    with sklearn.config_context(assume_finite=True):
        yield


@pytest.fixture
def measure(benchmark, record_property):
    """Time a call for one cell of a table, and return its result for the test to check.

    A call that takes seconds should name its `rounds`, and is then made no more often.
    """

    def measure(table, row, column, call, rounds=None):
        time.sleep(PAUSE if benchmark.enabled else 0)
        result = benchmark.pedantic(call, rounds=rounds) if rounds else benchmark(call)
        if benchmark.enabled:
            report.add_time(table, row, column, benchmark.stats["min"])
            record_property("cell", (table, row, column))
        return result

    return measure


@pytest.fixture
def measure_process(measure):
    """Time Python with these arguments from start to exit, and show its peak memory."""

    def measure_process(table, row, column, arguments, rounds=2):
        command = [sys.executable, "-Sc", LAUNCHER, sys.executable, *map(str, arguments)]
        peak = measure(table, row, column, lambda: subprocess.check_output(command), rounds)
        report.show(table, row, f"{column}, peak MB", report.rounded(int(peak) / 1e6))

    return measure_process


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    write, stats = terminalreporter.write_line, terminalreporter.stats
    for reason in sorted({skipped.longrepr[2] for skipped in stats.get("skipped", [])}):
        write(reason)
    for failed in stats.get("failed", []):
        if cell := dict(failed.user_properties).get("cell"):
            report.withdraw(*cell)
    if not config.option.benchmark_disable and report.TABLES:
        info, pools = gaussbayes.info(), threadpoolctl.threadpool_info()
        blas = max((pool["num_threads"] for pool in pools if pool["user_api"] == "blas"), default=0)
        write(
            f"\ngaussbayes {info['version']} ({info['target']}), scikit-learn {sklearn.__version__}"
            f". Threads: {info['threads']} for the core, {blas or 'unknown'} for BLAS.\n"
            "native is the C++ core, numpy the fallback, and a ÷ b is a's time over b's."
        )
        for table in report.markdown_tables():
            write(f"\n{table}")
