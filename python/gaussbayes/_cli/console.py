"""What every command needs, for tables and rasters alike: messages, names, outputs and threads."""

from __future__ import annotations

import os
import re
import sys
import unicodedata
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Protocol, TypeVar

from .._engine.threads import thread_count
from .._support import warn as warn

_TITLE_WIDTH = 20  # tqdm cuts a line at the terminal's edge, so a long title would hide the bar.
_MOST_WORKERS = 4  # Each holds a batch.
_BYTES_PER_COLUMN = 2048

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# Messages.


class UserError(Exception):
    """A mistake in a file or an argument: shown as a message, with no traceback."""


def quoted(value: object, limit: int = 40) -> str:
    """Show a value from a file, shortened, and with control characters made visible."""
    text = str(value)
    return repr(text if len(text) <= limit else text[:limit] + "...")


def listed(values: Iterable[object], limit: int = 12) -> str:
    """Show the first of some values, and count the others."""
    items = list(values)
    shown = ", ".join(map(quoted, items[:limit]))
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def counted(count: int, noun: str) -> str:
    """Write '1 row' or '2,000 rows'."""
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def printable(value: object) -> str:
    """Show text from a file in a way that any terminal can print, and that cannot control it."""
    text = "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(value))
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print rows with the first column aligned to the left and the others to the right."""
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        pads = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        print("  ".join([row[0] + pads[0], *map(str.__add__, pads[1:], row[1:])]).rstrip())


def _width(text: str) -> int:
    """Count a terminal's cells, of which a Chinese character takes two."""
    return len(text) + sum(unicodedata.east_asian_width(char) in "WF" for char in text)


class _Progressing(Protocol):
    @property
    def progress(self) -> float | None: ...

    def __len__(self) -> int: ...


_Batch = TypeVar("_Batch", bound=_Progressing)


def with_progress(
    batches: Generator[_Batch, None, None], path: str, unit: str = "rows"
) -> Generator[_Batch, None, None]:
    """Show on standard error, if it is a terminal, how far a stream has come."""
    if not sys.stderr.isatty():
        yield from batches
        return

    from tqdm import tqdm

    title = printable(os.path.basename(path))[-_TITLE_WIDTH:]
    size = {"ncols": 80, "nrows": 24}  # For a size of zero, or none, as of Windows' NUL.
    with suppress(OSError):
        size = {} if all(os.get_terminal_size(sys.stderr.fileno())) else size
    # The total number of rows is an estimate, renewed from the share of the file read so far.
    with tqdm(desc=title, unit=f" {unit}", unit_scale=True, leave=False, **size) as bar:
        for batch in batches:
            yield batch
            bar.total = round((bar.n + len(batch)) / batch.progress) if batch.progress else None
            bar.update(len(batch))


# Names of columns and bands.


def fold(name: str) -> str:
    """Reduce a name to what survives retyping: 'Sepal Length ' and 'sepal_length' agree."""
    return re.sub(r"[\s_\ufeff]+", "", unicodedata.normalize("NFKC", name).casefold())


def numbered(count: int) -> list[str]:
    """Name the columns of a file that does not name them."""
    return [f"column_{number}" for number in range(1, count + 1)]


def are_numbered(names: Sequence[str]) -> bool:
    """Tell whether names come from `numbered`, and so say only where a column was."""
    return all(re.fullmatch(r"column_\d+", name) for name in names)


def find_columns(
    wanted: Sequence[str], header: Sequence[str], file: str, advice: str = ""
) -> list[int]:
    """Return each wanted column's position. An exact name wins over one spelled differently.

    `advice` is given if the header has none of the names.
    """
    exact, folded = defaultdict(list), defaultdict(list)
    for position, name in enumerate(header):
        exact[name].append(position)
    if not all(name in exact for name in wanted):
        for position, name in enumerate(header):
            folded[fold(name)].append(position)

    found: dict[str, int] = {}
    taken = set(wanted)
    for name in wanted:
        if len(positions := exact.get(name) or folded.get(fold(name), [])) > 1:
            numbers = " and ".join(str(position + 1) for position in positions)
            raise UserError(
                f"{file}: {quoted(name)} could be any of columns {numbers}. Rename all but one."
            )
        # With 'x' and 'X' both wanted, a file that has one of them lacks the other.
        if positions and (header[positions[0]] == name or header[positions[0]] not in taken):
            found[name] = positions[0]

    if missing := [name for name in wanted if name not in found]:
        if all(fold(part) in folded for part in missing[0].split(",")) and "," in missing[0]:
            advice = " Separate names with spaces, not commas."
        elif found:
            advice = ""
        raise UserError(
            f"{file} has no column {listed(missing)}. Its columns are {listed(header, 30)}.{advice}"
        )
    return [found[name] for name in wanted]


# Inputs and outputs.


def is_pipe(path: str) -> bool:
    """Tell whether an input can be read only once."""
    return path == "-" or not (os.path.isfile(path) or os.path.isdir(path))


def check_inputs(paths: Sequence[str]) -> None:
    """Refuse now an input that is not there, and not after those before it have been read."""
    if paths.count("-") > 1:
        raise UserError("standard input (-) can be read only once.")
    for path in set(paths) - {"-"}:
        os.stat(path)


def check_output(path: str, inputs: Iterable[str]) -> None:
    """Refuse, before any work is done, an output that cannot be written or that is an input."""
    if path in ("", "-"):
        raise UserError(f"name a file for this output, not {path!r}.")
    if os.path.isdir(path) or not os.path.basename(path):
        raise UserError(f"{path} is a folder. Name a file in it.")
    if os.path.exists(path) and not os.path.isfile(path):
        return
    folder = os.path.dirname(os.path.realpath(path))
    if not os.path.isdir(folder) or not os.access(folder, os.W_OK):
        raise UserError(f"cannot write {path}: the folder {folder} is missing or read-only.")
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise UserError(f"cannot write {path}: it is read-only.")
    for source in inputs:
        if os.path.isdir(source) and Path(folder).is_relative_to(os.path.realpath(source)):
            raise UserError(f"{path} would become part of the input {source}. Write it elsewhere.")
        with suppress(OSError):  # A missing input is reported when it is read.
            status = os.stat(sys.stdin.fileno() if source == "-" else source)
            if os.path.samestat(os.stat(path), status):
                raise UserError(f"{path} is also an input. Choose another name for the output.")


def check_replaced(path: str, signature: bytes, kind: str) -> None:
    """Refuse to replace a file of another ``kind``, as a slip such as ``-o *.csv`` would."""
    if os.path.isfile(path):
        with open(path, "rb") as file:
            if file.read(len(signature)) not in (b"", signature):
                raise UserError(f"{path} is not {kind}. Delete it, or choose another output.")


# Streams, with a bounded number of batches in memory.


def batch_bytes(usual: int, columns: int) -> int:
    """Enlarge a wide batch. It costs calls for each column, which a few rows would not repay."""
    return max(usual, _BYTES_PER_COLUMN * columns)


def map_ahead(
    function: Callable[[_Item], _Result], items: Iterable[_Item], *, parallel: bool = False
) -> Generator[_Result, None, None]:
    """Like `map`, with one call, or a few if `parallel`, in threads ahead of the consumer.

    `items` is pulled on the caller's thread, where Ctrl-C can interrupt a wait for input.
    """
    workers = min(thread_count(None), _MOST_WORKERS) if parallel else 1
    pool = ThreadPoolExecutor(workers)
    running: deque[Future[_Result]] = deque()
    try:
        for item in items:
            try:
                running.append(pool.submit(function, item))
            except RuntimeError as error:  # No room for another stack, as under `ulimit -v`.
                raise MemoryError(f"out of memory or threads: {error}") from error
            if len(running) > workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
