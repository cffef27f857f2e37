"""What only a real process shows: imports, signals, pipes and terminals."""

import errno
import io
import os
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from cli_support import FEATURES, flowers, refusal, saved

from gaussbayes import GaussianBayesClassifier, GaussianNB, MixedNB
from gaussbayes._cli import main
from gaussbayes._cli.text import _BLOCK_BYTES

COMMAND = [sys.executable, "-m", "gaussbayes"]
EXTRAS = ["pyarrow", "tqdm", "matplotlib", "pandas", "polars"]
HIDE_AND_RUN = """
import runpy, sys
class Hider:
    def find_spec(name, *_):
        if name in {}:
            raise ModuleNotFoundError(f"No module named {{name!r}}", name=name)
sys.meta_path.insert(0, Hider)
runpy.run_module("gaussbayes", run_name="__main__")
"""
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and terminals")


def run_without(modules, *arguments):
    command = [sys.executable, "-c", HIDE_AND_RUN.format(modules), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A model, and a file whose predictions overfill a pipe."""
    folder, frame = tmp_path_factory.mktemp("process"), flowers(20_000)
    GaussianBayesClassifier().fit(frame[FEATURES], frame["kind"]).save(folder / "model")
    return folder / "model", saved(frame, folder / "data.csv")


@pytest.mark.parametrize("arguments", [["--help"], ["fit", "--help"], ["--version"]])
def test_help_imports_nothing_slow(arguments):
    result = run_without([*EXTRAS, "sklearn", "scipy"], *arguments)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("command", ["info", "compare"])
@pytest.mark.slow
def test_commands_that_need_no_extra(command):
    result = run_without(EXTRAS, command)
    assert result.returncode == 0, result.stderr


def test_missing_extra_is_named():
    result = run_without(EXTRAS, "predict", "model", "data.csv")
    assert result.returncode == 1
    assert "gaussbayes[cli]" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.slow
def test_files_need_only_the_cli_extra(files, tmp_path):
    model, data = files
    others = ["matplotlib", "pandas", "polars"]
    for arguments in (
        ["fit", data, "--target", "kind", "-o", tmp_path / "m"],
        ["predict", model, data],
    ):
        result = run_without(others, *arguments)
        assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("estimator", "policy"),
    [(GaussianBayesClassifier, "marginalize"), (MixedNB, "marginalize"), (GaussianNB, "raise")],
)
def test_predict_imports_neither_scikit_learn_nor_pandas(tmp_path, estimator, policy):
    frame = flowers(50)
    X = frame[[*FEATURES, "kind"] if estimator is MixedNB else FEATURES]
    (model := estimator().fit(X, frame["kind"])).save(tmp_path / "model")
    arguments = [tmp_path / "model", saved(X, tmp_path / "data.parquet"), "--missing", policy]
    report = "import atexit; atexit.register(lambda: print('pandas' in sys.modules))"
    script = report + HIDE_AND_RUN.format(["sklearn"])
    command = [sys.executable, "-c", script, "predict", *arguments]
    lines = subprocess.check_output(command, encoding="utf-8").split()
    assert lines == ["prediction", *model.predict(X), "False"]


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, *[9] * hasattr(os, "O_TMPFILE")])
@pytest.mark.slow
def test_interruption_leaves_no_output(files, tmp_path, number):
    model, data = files
    command = [*COMMAND, "predict", model, "-", "-o", tmp_path / "out.parquet"]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: number == 9 or signal.signal(number, signal.SIG_DFL),
    ) as process:
        header, rows = data.read_bytes().split(b"\n", 1)
        process.stdin.write(header + b"\n")
        # Get it past its first batches: Python can swallow a signal that lands in a lazy import.
        process.stdin.write(rows * (8 * _BLOCK_BYTES // len(rows)))
        process.stdin.flush()
        process.send_signal(number)
        assert process.wait(timeout=60) == (-9 if number == 9 else 128 + number)
        assert b"Traceback" not in process.stderr.read()
    assert not any(tmp_path.iterdir())


@posix_only
@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.slow
def test_closed_pipe_is_quiet(files, monkeypatch, unbuffered):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    command = [*COMMAND, "predict", *files, "--proba"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"prediction,")
        process.stdout.close()
        assert b"pipe" not in process.stderr.read().lower()
        assert process.wait() == 141


@posix_only
@pytest.mark.slow
def test_progress_bar_on_a_terminal(files, tmp_path):
    screen, terminal = os.openpty()
    model, data = files
    (long_name := tmp_path / f"{'measurements-' * 8}of-today.csv").symlink_to(data)
    command = [*COMMAND, "predict", model, long_name, "-o", tmp_path / "out.csv"]
    shown = b""
    with subprocess.Popen(command, stderr=terminal) as process:
        os.close(terminal)
        with open(screen, "rb", buffering=0) as output, suppress(OSError):
            while piece := output.read(4096):
                shown += piece
    assert process.returncode == 0
    assert b"of-today.csv" in shown
    assert b"rows/s" in shown


@posix_only
@pytest.mark.slow
def test_closed_standard_streams(files, tmp_path):
    def run(*arguments):
        command = [*COMMAND, *arguments, "--target", "kind", "-o", tmp_path / "model"]
        return subprocess.run(
            command, stderr=subprocess.PIPE, preexec_fn=lambda: os.closerange(0, 2)
        )

    assert run("fit", files[1]).returncode == 0
    assert run("fit", "-").stderr == b"gaussbayes: error: standard input is empty.\n"


def test_terminal_without_a_size(files, tmp_path, monkeypatch):
    """Windows' NUL says that it is a terminal."""
    with open(os.devnull, "w") as nul:
        nul.isatty = lambda: True
        monkeypatch.setattr(sys, "stderr", nul)
        assert main(["predict", *map(str, files), "-o", str(tmp_path / "out.csv")]) == 0


@pytest.mark.parametrize(("number", "status"), [(errno.EINVAL, 141), (errno.ENOSPC, 1)])
def test_standard_output_that_fails(files, monkeypatch, number, status):
    """A closed pipe is EINVAL on Windows."""

    class Failing(io.BytesIO):
        def writelines(self, _):
            raise OSError(number, "failed")

    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(Failing()))
    monkeypatch.setattr(sys, "stderr", messages := io.StringIO())
    assert main(["predict", *map(str, files)]) == status
    assert ("standard output: failed" in messages.getvalue()) == (status == 1)


@pytest.mark.parametrize(
    "name",
    [
        "model",
        "out.csv.gz",
        "out.parquet",
        "out.npy",
        pytest.param("out.png", marks=pytest.mark.slow),
    ],
)
def test_failed_write_names_its_file(files, tmp_path, monkeypatch, name):
    def fail(_):
        raise OSError(errno.ENOSPC, "disk full")

    monkeypatch.setattr(os, "fsync", fail)
    data = saved(flowers(60), tmp_path / "data.csv")
    command = {
        "model": ["fit", data, "--target", "kind", "-o"],
        "out.png": ["compare", data, "--target", "kind", "--model", "naive", "--plot"],
    }.get(name, ["predict", files[0], data, "-o"])
    assert f"{name}: disk full" in refusal(*command, tmp_path / name)


@pytest.mark.slow
@pytest.mark.skipif(not os.path.exists("/proc/self/status"), reason="needs Linux's /proc")
def test_reading_reserves_few_addresses(files):
    """What is only reserved counts under `ulimit -v` too. Arrow's default is a gigabyte."""
    script = """
import sys
from gaussbayes._cli import main
assert main(["predict", *sys.argv[1:], "-o", "/dev/null"]) == 0
import pyarrow
address = (held := pyarrow.allocate_buffer(1 << 20)).address
spans = [[int(n, 16) for n in line.split()[0].split("-")] for line in open("/proc/self/maps")]
print(next(end - start for start, end in spans if start <= address < end))
"""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("MIMALLOC")}
    size = subprocess.check_output([sys.executable, "-c", script, *files], env=environment)
    assert int(size) < 1 << 30
