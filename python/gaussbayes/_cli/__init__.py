"""The command line: dispatch, messages and exit statuses."""

from __future__ import annotations

import errno
import gc
import importlib
import os
import re
import signal
import sys
import time
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import gaussbayes

from .._support import require, writing_to
from .arguments import build_parser, reads_scenes
from .console import UserError, counted

# The extra that a module of commands needs, and that extra's libraries.
_NEEDS = {
    "commands": ("cli", "pyarrow", "tqdm"),
    "compare": ("cli", "pyarrow", "tqdm"),
    "scenes": ("raster", "rasterio", "tqdm"),
    "reports": ("",),
}
_NEGATIVE = re.compile(r"^-(inf(inity)?|[\d.]+e[-+]?\d+)$", re.IGNORECASE)
_STDOUT = "standard output"
_BROKEN_PIPE = 141  # What a shell reports for a process that SIGPIPE ended.


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    _reopen_closed_streams()
    parser = build_parser()
    # argparse would take -inf or -3.4e38 for an option, but not behind a space.
    words = sys.argv[1:] if argv is None else argv
    arguments = parser.parse_args([_NEGATIVE.sub(r" \g<0>", word) for word in words])
    if arguments.version:
        print(f"gaussbayes {gaussbayes.__version__}")
        return 0
    if arguments.command is None:
        parser.error("choose a command: fit, predict, evaluate, compare, export or info")

    try:
        with _signals_as_exits(), _plain_warnings(), writing_to(_STDOUT):
            _run(arguments)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except OSError as error:
        if error.filename == _STDOUT:
            # Python flushes standard output once more as it exits, and would complain then.
            with suppress(OSError), open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), sys.stdout.fileno())
        closed_on_windows = (error.errno, error.filename) == (errno.EINVAL, _STDOUT)
        if isinstance(error, BrokenPipeError) or closed_on_windows:
            return _BROKEN_PIPE
        _report("error", f"{error.filename}: {error.strerror}" if error.filename else error)
    except (UserError, ValueError, ImportError, MemoryError) as error:
        _report("error", str(error) or "out of memory")
    else:
        return 0
    return 1


def _reopen_closed_streams() -> None:
    """Stand in for a stream that the caller closed, as a service or `>&-` may."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115


def _run(arguments: Namespace) -> None:
    """Import a command only when it is used, since each needs different libraries."""
    command, start = arguments.command, time.perf_counter()
    if command == "compare":
        name, command = ("compare", command) if arguments.files else ("reports", "demonstrate")
    elif command in ("export", "info"):
        name = "reports"
    else:
        name = "scenes" if reads_scenes(arguments) else "commands"
    # Arrow's allocator would reserve a gigabyte of addresses, leaving too few under `ulimit -v`.
    os.environ.setdefault("MIMALLOC_ARENA_RESERVE", "64MiB")
    with _without_garbage_collection():
        extra, *libraries = _NEEDS[name]
        for library in libraries:
            require(library, extra=extra)
        if arguments.command in ("fit", "compare"):
            importlib.import_module(".._sklearn.gaussian", __name__)
        module = importlib.import_module(f"{__name__}.{name}")
    count = getattr(module, command)(arguments)
    sys.stdout.flush()
    if command == "predict":
        done = counted(count, "pixel" if name == "scenes" else "row")
        print(f"Predicted {done} in {time.perf_counter() - start:.1f} s.", file=sys.stderr)


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Never scan what imports create: scikit-learn's objects would cost half a second a run."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _report(level: str, message: object) -> None:
    # The library's advice names its arguments, and here those are options.
    message = re.sub(r"\bmissing=['\"](\w+)['\"]", r"--missing \1", str(message))
    message = re.sub(r"\bby=['\"]chi2['\"]", "--reject-by chi2", message)
    message = re.sub(r"Call calibrate\b.*ClassifierCV", "Fit it with --model auto", message)
    over_progress_bar = "\r\x1b[K" if sys.stderr.isatty() else ""
    print(f"{over_progress_bar}gaussbayes: {level}: {message}", file=sys.stderr)


@contextmanager
def _plain_warnings() -> Iterator[None]:
    """Show each warning once, as one line with no source code."""
    shown = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            _report("warning", message)

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show
        yield


@contextmanager
def _signals_as_exits() -> Iterator[None]:
    """Unwind the stack when asked to terminate, so that unfinished output is removed."""

    def stop(number: int, _: object) -> None:
        raise SystemExit(128 + number)

    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    numbers = [number for number in numbers if signal.getsignal(number) is signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
