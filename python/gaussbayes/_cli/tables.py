"""Any input as a stream of Arrow record batches. Its content tells its format, not its name."""

from __future__ import annotations

import bz2
import gzip
import importlib
import io
import itertools
import lzma
import math
import os
import re
import shutil
import stat
import sys
import tempfile
import zlib
from argparse import Namespace
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, BinaryIO
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.lib import format as npy

from .._inputs.lists import is_arrow_list
from .._inputs.suspects import MISSING_MARKS, identifier_reason
from .._support import cached, column_of, element_names, spans, writing_to
from ..arrow import to_array
from .console import (
    UserError,
    are_numbered,
    batch_bytes,
    find_columns,
    map_ahead,
    numbered,
    quoted,
    with_progress,
)
from .text import DelimitedText, Place, refuse_other_formats

_BATCH_BYTES = 16 << 20
_MOST_BATCH_ROWS = 1 << 17
_BUFFER_BYTES = 64 << 10
_PROBED_ROWS = 256
_MOST_NPY_HEADER_BYTES = 16 << 20
_NO_TYPE = pa.struct([])  # Of a NumPy field that Arrow cannot hold, and that nobody may ask for.
_LIST_AS_TEXT = re.compile(r"\s*\[\s*[-+]?(\.?\d|nan)[-+.,\deEnaif\s]*\]\s*")

_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}

_Batches = Iterator[tuple[pa.RecordBatch, Place]]


@contextmanager
def open_table(
    path: str, options: Namespace, expected: Collection[str] = (), copy: BinaryIO | None = None
) -> Iterator[TableFile]:
    """Open a file, a Parquet folder, or for '-' standard input; or else a ``copy`` of it.

    The ``expected`` names of columns help to find a text file's header.
    """
    if path != "-" and os.path.isdir(path):
        yield _ParquetFiles(path, options, dict(_partitions(path, {})))
        return
    with ExitStack() as resources:
        source = ByteSource(path, resources, copy)
        if source.head.startswith(b"PAR1\x15"):
            yield _ParquetFiles(source.name, options, {source.name: {}}, source.on_disk())
        elif source.head.startswith(b"\x93NUMPY"):
            yield NpyFile(source, options)
        elif re.match(rb"ARROW1\0\0|FEA1|\xff{4}(?s:..)\0\0", source.head):
            yield _FeatherFile(source, options)
        else:
            yield _TextFile(source, options, expected)


class ByteSource:
    """The bytes of a file or a pipe, decompressed, whose `head` can be seen before they are read.

    Whatever it opens is closed with ``resources``.
    """

    def __init__(self, path: str, resources: ExitStack, copy: BinaryIO | None = None) -> None:
        self.name, self._resources = "standard input" if path == "-" else path, resources
        if copy is not None:
            copy.seek(0)
        stdin = sys.stdin.buffer if path == "-" else None
        self._file: Any = copy or stdin or resources.enter_context(open(path, "rb"))  # noqa: SIM115
        status = os.fstat(self._file.fileno())
        self._size = status.st_size if stat.S_ISREG(status.st_mode) else None
        self._stream = _Replaying(self._file, self.name)
        self._is_plain = self._size is not None and self._file is not stdin
        for signature, decompress in _DECOMPRESSORS.items():
            if re.match(signature, self._stream.head):
                unpacked = resources.enter_context(decompress(self._stream))
                self._stream, self._is_plain = _Replaying(unpacked, self.name), False
        self.head, self.read = self._stream.head, self._stream.read

    def on_disk(self) -> BinaryIO:
        """Return all the bytes as a file that can seek, which may be a copy without a name."""
        file = self._file
        if not self._is_plain:
            with writing_to(tempfile.gettempdir()):
                file = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
                shutil.copyfileobj(self._stream, file, 1 << 20)
                file.flush()
        file.seek(0)
        return file

    def progress(self) -> float | None:
        """Return the share read so far, or None for a pipe."""
        return self._file.tell() / self._size if self._size else None


class _Replaying:
    """A stream that gives its `head` again."""

    def __init__(self, file: Any, name: str) -> None:
        self._file, self._name, self._unread = file, name, io.BytesIO()
        self.head = self.read()
        self._unread = io.BytesIO(self.head)

    def read(self, size: int = _BUFFER_BYTES, /) -> bytes:
        # One long read would miss a signal that came between two pieces, and go on waiting.
        pieces = [self._unread.read(size)]
        try:
            while (size := size - len(pieces[-1])) and (piece := self._file.read1(size)):
                pieces.append(piece)
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            raise UserError(f"{self._name} is damaged or cut short: {error}") from error
        return b"".join(filter(None, pieces))


@dataclass(frozen=True)
class _Step:
    batch: pa.RecordBatch
    progress: float | None

    def __len__(self) -> int:
        return len(self.batch)


class TableFile:
    """An open table. A column ``v`` of lists also offers its entries, as ``v[0]`` and so on."""

    #: Whether the format stores no types, so that a column of text may well hold numbers.
    is_delimited = False
    #: Whether the format makes a decimal comma unlikely.
    expects_point = True
    #: The number of rows, if the format tells it.
    n_rows: int | None = None
    #: Whether a row of text with every cell empty is a row, as when others are matched to it.
    keeps_empty_rows = True
    #: Places the rows of the batch that was yielded last.
    place: Place

    def __init__(
        self, name: str, options: Namespace, schema: pa.Schema, index: Collection[str] = ()
    ) -> None:
        self.name, self.options, self.header = name, options, schema.names
        self.types: dict[str, pa.DataType] = dict(zip(schema.names, schema.types, strict=True))
        #: The columns that may be features without being asked for: all but an index.
        self.data_columns = [
            name
            for name in self.header
            if name and name not in index and not identifier_reason(name, np.zeros(0))
        ]

    def _read(self, names: list[str]) -> _Batches:
        raise NotImplementedError

    def _progress(self, rows_read: int) -> float | None:
        return rows_read / self.n_rows if self.n_rows else None

    def first_rows(self, names: Sequence[str]) -> pa.RecordBatch:
        """Return the start of some stored columns, by which to judge them."""
        for batch, _ in self._read(list(names)) if names else ():
            if len(batch):
                return batch
        return pa.record_batch([pa.array([], self.types[name]) for name in names], names=names)

    def batches(
        self, names: Iterable[str], *, show_progress: bool = True
    ) -> Generator[pa.RecordBatch, None, None]:
        """Yield the stored columns that hold these, a few megabytes at a time and never empty."""

        def steps() -> Generator[_Step, None, None]:
            done = 0
            read = self._read(list(dict.fromkeys(map(self.origin, names))))
            for batch, place in read if self.is_delimited else _read_ahead(read):
                if len(batch):
                    self.place, done = place, done + len(batch)
                    yield _Step(batch, self._progress(done))

        with closing(with_progress(steps(), self.name) if show_progress else steps()) as shown:
            yield from (step.batch for step in shown)

    def error(self, row: int, name: str, problem: str) -> UserError:
        """Describe a bad cell of the latest batch."""
        number = self.header.index(self.origin(name)) + 1
        return UserError(f"{self.place(row)}, column {number} ({quoted(name)}): {problem}")

    def find(self, names: Sequence[str]) -> list[str]:
        """Return the file's own spelling of some columns, or of entries of its lists."""
        offered, advice = self.header, ""
        if any(name not in self.types and column_of(name) != name for name in names):
            offered = [*offered, *itertools.chain(*self._lists.values())]
        if self.is_delimited:
            option = "--no-header" if are_numbered(names) else "--header-line"
            advice = f" If they were misread, use --delimiter or {option}."
        if "__index_level_0__" in self.types and "" not in self.types:
            names = [name or "__index_level_0__" for name in names]
        return [offered[k] for k in find_columns(names, offered, self.name, advice)]

    def origin(self, name: str) -> str:
        """Return the stored column that holds this one, which may be an entry of its lists."""
        return name if name in self.types else column_of(name)

    def entries(self, names: Iterable[str]) -> list[str]:
        """Replace each column of lists by its entries."""
        return [entry for name in names for entry in self._lists.get(name, [name])]

    @cached
    def _lists(self) -> dict[str, list[str]]:
        """The entries of each column of lists. Their length is the commonest in the first rows."""
        names = [name for name, stored in self.types.items() if _is_list(stored) or is_text(stored)]
        lists = {}
        for name, column in zip(names, self.first_rows(names).columns, strict=True):
            if is_text(column.type):
                filled = (text for cell in column[:_PROBED_ROWS] if (text := cell.as_py()))
                if not _LIST_AS_TEXT.fullmatch(next(filled, "")):
                    continue
            column = as_list_column(column)
            entries = element_names(
                name, getattr(column.type, "list_size", usual_length(column)[0])
            )
            if entries and self.types.keys().isdisjoint(entries):
                lists[name] = entries
        return lists


def is_text(stored: pa.DataType) -> bool:
    """Tell whether this is any of Arrow's types of text."""
    return stored in (pa.string(), pa.large_string(), pa.string_view())


def _is_list(stored: pa.DataType) -> bool:
    stored = getattr(stored, "storage_type", stored)
    return is_arrow_list(stored) and not pa.types.is_nested(stored.value_type)


def as_list_column(column: pa.Array) -> pa.Array:
    """Return tensors, and texts such as ``[0.1, 0.2]`` or ``[0.1 0.2]``, as plain lists."""
    if not is_text(column.type):
        return getattr(column, "storage", column)
    text = pc.replace_substring(column.cast(pa.large_string()), ",", " ")
    text = pc.ascii_lower(pc.ascii_trim(text, "[] \t\r\n"))
    is_gap = pc.is_in(text, pa.array(MISSING_MARKS, text.type))
    lists = pc.ascii_split_whitespace(pc.if_else(is_gap, None, text))
    with suppress(pa.ArrowInvalid):  # Otherwise the reader of numbers will name the bad entry.
        return lists.cast(pa.list_(pa.float64()))
    return lists


def usual_length(lists: pa.Array) -> tuple[int, float]:
    """Return the commonest length of some lists, and its share. ``[nan]`` may stand for a gap."""
    counts = np.bincount(lists.value_lengths().fill_null(0).to_numpy(), minlength=2)
    counts[: 2 if counts[2:].any() else 1] = 0
    return int(counts.argmax()), counts.max() / max(counts.sum(), 1)


def _stored_index(schema: pa.Schema) -> list[Any]:
    return list((schema.pandas_metadata or {}).get("index_columns", []))


def _batch_rows(row_bytes: int, columns: int) -> int:
    return min(_MOST_BATCH_ROWS, max(1, batch_bytes(_BATCH_BYTES, columns) // row_bytes))


def _read_ahead(batches: _Batches) -> _Batches:
    """Decode the next batch in a thread, while the caller works on this one."""
    with closing(map_ahead(lambda _: next(batches, None), itertools.count())) as ahead:
        while item := next(ahead):
            yield item


def _rows_from(start: int, name: str) -> Place:
    return lambda row: f"{name}, row {start + row + 1}"


@contextmanager
def _reporting_damage(name: str, expected: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError) as error:
        raise UserError(f"{name} cannot be read as {expected}: {error}") from error


class _TextFile(TableFile):
    is_delimited = True

    def __init__(self, source: ByteSource, options: Namespace, expected: Collection[str]) -> None:
        refuse_other_formats(source.head, source.name, options)
        self._source = source
        self._text = text = DelimitedText(source.read, source.name, options, expected)
        schema = pa.schema([(name, pa.string()) for name in text.header])
        super().__init__(source.name, options, schema, text.header[: text.has_row_names])
        self.expects_point = text.delimiter in ", "

    def first_rows(self, names: Sequence[str]) -> pa.RecordBatch:
        return self._text.first_rows(names)

    def _read(self, names: list[str]) -> _Batches:
        return self._text.read(names, keep_empty=self.keeps_empty_rows)

    def _progress(self, rows_read: int) -> float | None:
        return self._source.progress()


class _ParquetFiles(TableFile):
    """One file, which may be open already, or those of a folder, each with its partition's keys.

    Arrow's own datasets would take a column that a file lacks for nulls, and place no error.
    """

    def __init__(
        self,
        name: str,
        options: Namespace,
        keys: dict[str, dict[str, str | None]],
        file: BinaryIO | None = None,
    ) -> None:
        if not keys:
            raise UserError(f"{name} is a folder with no Parquet files in it.")
        self._keys, self._file, self.n_rows = keys, file, 0
        schemas: list[pa.Schema] = []
        index: list[Any] = []
        for path in keys:
            with self._open(path) as part:
                self.n_rows += part.metadata.num_rows
                if (schema := part.schema_arrow) not in schemas[-1:]:
                    schemas.append(schema)
                    index += _stored_index(schema)
        if len(schemas) > 1:
            with _reporting_damage(name, "Parquet"):
                schema = pa.unify_schemas(schemas, promote_options="permissive")
        for key in dict.fromkeys(itertools.chain(*keys.values())):
            if key not in schema.names:
                values = filter(None, (each.get(key) for each in keys.values()))
                is_whole = all(map(is_plain_integer, values))
                schema = schema.append(pa.field(key, pa.int64() if is_whole else pa.string()))
        super().__init__(name, options, schema, index)

    @contextmanager
    def _open(self, path: str) -> Iterator[pq.ParquetFile]:
        with _reporting_damage(path, "Parquet"), ExitStack() as resources:
            file = self._file  # Arrow reads a file that has a name without taking Python's lock.
            if file is None or getattr(file, "name", None) == path:
                file = resources.enter_context(pa.OSFile(os.fsencode(path)))
            yield pq.ParquetFile(file, pre_buffer=False, buffer_size=_BUFFER_BYTES)

    def _read(self, names: list[str]) -> _Batches:
        for path in self._keys:
            yield from self._decode(path, names)

    def _decode(self, path: str, names: list[str]) -> _Batches:
        keys, start = self._keys[path], 0
        with self._open(path) as file:
            if not file.metadata.num_rows:
                return
            present = set(file.schema_arrow.names)
            if absent := [name for name in names if name not in present and name not in keys]:
                raise UserError(f"{path} has no column {quoted(absent[0])}, as others have.")
            # Some column has to be read, to count the rows.
            stored = [name for name in names if name in present] or file.schema_arrow.names[:1]
            size = _batch_rows(self._row_bytes(file, stored), len(names))
            for batch in file.iter_batches(size, columns=stored):
                columns = [
                    batch[name] if name in present else pa.repeat(keys[name], len(batch))
                    for name in names
                ]
                typed = [c.cast(self.types[n]) if c.type != self.types[n] else c
                         for n, c in zip(names, columns, strict=True)]  # fmt: skip
                yield pa.record_batch(typed, names=names), _rows_from(start, path)
                start += len(batch)

    def _row_bytes(self, file: pq.ParquetFile, names: list[str]) -> int:
        """Estimate the size of a decoded row, with at least 8 bytes for a cell."""
        if not (varying := [n for n in names if not pa.types.is_primitive(self.types[n])]):
            return 8 * len(names)
        # The stored size misses long cells that repeat, and the first rows miss those further on.
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        largest = max(groups, key=lambda group: group.total_byte_size)
        chunks, wanted = map(largest.column, range(largest.num_columns)), set(varying)
        on_disk = sum(c.total_uncompressed_size for c in chunks if c.path_in_schema in wanted)
        first = next(file.iter_batches(_PROBED_ROWS, columns=varying))
        # A dictionary counts once for all the rows that share it.
        decoded = sum(getattr(column, "indices", column).nbytes for column in first.columns)
        return 8 * len(names) + max(decoded // len(first), on_disk // max(largest.num_rows, 1))


def is_plain_integer(text: str) -> bool:
    """Tell whether text loses nothing as an int64: 7 does not, and 007 does."""
    return bool(re.fullmatch(r"0|-?[1-9][0-9]{0,18}", text)) and abs(int(text)) < 2**63


def _partitions(
    folder: str, keys: dict[str, str | None]
) -> Iterator[tuple[str, dict[str, str | None]]]:
    """Yield each file, with the ``key=value`` of its folders. ``part.2`` precedes ``part.10``."""
    names = sorted(os.listdir(folder), key=lambda n: re.sub(r"\d+", lambda m: m[0].zfill(30), n))
    if "_delta_log" in names:
        raise UserError(
            f"{folder} is a Delta table, whose files may hold deleted rows. Export it to Parquet."
        )
    for name in names:
        path, (key, is_partition, value) = os.path.join(folder, name), name.partition("=")
        if name.startswith(".") or (name.startswith("_") and not is_partition):
            continue
        if not os.path.isdir(path):
            yield path, keys
        else:
            cell = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            yield from _partitions(path, {**keys, unquote(key): cell} if is_partition else keys)


class _FeatherFile(TableFile):
    """Arrow's own file or stream, read in the batches that it was written in."""

    def __init__(self, source: ByteSource, options: Namespace) -> None:
        self._file, self._head, self.name = source.on_disk(), source.head, source.name
        with _reporting_damage(self.name, "Feather"):
            schema = self._open()[0]
        super().__init__(self.name, options, schema, _stored_index(schema))

    def _open(self) -> tuple[pa.Schema, Iterable[pa.RecordBatch]]:
        self._file.seek(0)
        if self._head.startswith(b"ARROW1"):
            file = pa.ipc.open_file(self._file)
            return file.schema, map(file.get_batch, range(file.num_record_batches))
        if self._head.startswith(b"FEA1"):  # The first version has no batches.
            table = importlib.import_module("pyarrow.feather").read_table(self._file)
            return table.schema, table.to_batches()
        stream = pa.ipc.open_stream(self._file)
        return stream.schema, stream

    def _read(self, names: list[str]) -> _Batches:
        done = 0
        with _reporting_damage(self.name, "Feather"):
            for batch in self._open()[1]:
                size = _batch_rows(batch.nbytes // max(len(batch), 1) + 1, len(names))
                for rows in spans(len(batch), size):
                    yield batch.select(names)[rows], _rows_from(done + rows.start, self.name)
                done += len(batch)


class NpyFile(TableFile):
    """A matrix in either order, a single column, or a structured array."""

    n_rows: int

    def __init__(self, source: ByteSource, options: Namespace) -> None:
        name, self._file = source.name, source.on_disk()
        with _reporting_damage(name, ".npy"):
            shape, by_column, dtype = _npy_header(self._file)
        start = self._file.tell()
        if dtype.hasobject:
            raise UserError(f"{name} holds pickled objects. Save numbers or text instead.")
        if len(shape) not in ((1,) if dtype.names else (1, 2)):
            raise UserError(f"{name} has shape {shape}, which is not rows by columns.")
        if self._file.seek(0, os.SEEK_END) < start + math.prod(shape) * dtype.itemsize:
            raise UserError(f"{name} is cut short: it does not hold {shape} values.")

        self.n_rows, width = shape[0], math.prod(shape[1:])
        self._row_bytes = width * dtype.itemsize
        self._layout: Any = dtype, "r", start, (self.n_rows, width), "F" if by_column else "C"
        header = dtype.names or numbered(width)
        dtypes = [dtype[field] if dtype.names else dtype for field in header]
        types = {each: _arrow_type(each) for each in set(dtypes)}
        if not dtype.names and _NO_TYPE in types.values():
            raise UserError(f"{name} cannot be read as .npy: it holds {dtype} values.")
        self._positions = {field: position for position, field in enumerate(header)}
        super().__init__(name, options, pa.schema(zip(header, map(types.get, dtypes), strict=True)))

    def _read(self, names: list[str]) -> _Batches:
        size = _batch_rows(max(self._row_bytes, 8 * len(self.header)), len(names))
        return (self.rows(rows, names) for rows in spans(self.n_rows, size))

    def rows(self, rows: slice, names: list[str]) -> tuple[pa.RecordBatch, Place]:
        """Copy some rows. The file is mapped anew, or its pages would add up as our memory."""
        cells = np.asarray(np.memmap(self._file, *self._layout))[rows]
        if unusable := [name for name in names if self.types[name] == _NO_TYPE]:
            dtype = cells.dtype[unusable[0]]
            raise UserError(f"{self.name}: cannot use {quoted(unusable[0])}, which holds {dtype}.")
        if cells.dtype.names:
            columns = [np.array(cells[name][:, 0]) for name in names]
        else:
            transposed = np.array(cells.T, order="C")
            columns = [transposed[self._positions[name]] for name in names]
        batch = pa.record_batch(list(map(_from_numpy, columns)), names=names)
        return batch, _rows_from(rows.start, self.name)


def _from_numpy(values: np.ndarray) -> pa.Array:
    """Convert a column to one Arrow array, also if Arrow lacks its exact type."""
    dtype = values.dtype.newbyteorder("=")
    if values.ndim > 1:
        width = math.prod(values.shape[1:])
        return pa.FixedSizeListArray.from_arrays(_from_numpy(values.ravel()), width)
    if dtype.type is np.longdouble:
        dtype = np.dtype(np.float64)
    elif dtype.kind in "mM":
        is_date = dtype.kind == "M" and np.can_cast(dtype, "M8[D]")
        dtype = np.promote_types(dtype, "M8[D]" if is_date else f"{dtype.kind}8[s]")
    return to_array(values.astype(dtype, copy=False))


def _arrow_type(dtype: np.dtype) -> pa.DataType:
    try:
        return _from_numpy(np.zeros(1, dtype)).type
    except (pa.ArrowException, TypeError, ValueError):
        return _NO_TYPE


def _npy_header(file: BinaryIO) -> tuple[Any, ...]:
    """Read any version of the header as version 2, since NumPy offers no reader of version 3."""
    version, _ = npy.read_magic(file)
    text = file.read(int.from_bytes(file.read(2 if version == 1 else 4), "little"))
    if version > 2:
        text = text.decode().encode("latin-1", "backslashreplace")
    header = io.BytesIO(len(text).to_bytes(4, "little") + text)
    return npy.read_array_header_2_0(header, max_header_size=_MOST_NPY_HEADER_BYTES)
