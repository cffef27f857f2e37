"""Streamed writing of tables. The format is chosen by the file's name."""

from __future__ import annotations

import gzip
import io
import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .._support import atomic_write
from .console import UserError, batch_bytes, map_ahead, quoted
from .text import characters, contains

_ROW_GROUP_BYTES = 8 << 20
_TEXT_PIECE_BYTES = 1 << 20  # Each thread holds several copies of its piece, as text.
_DICTIONARY_BYTES = 64 << 10  # Give up early on columns that do not repeat, such as ids.
# CSV under one of these names would not open in the program that the name calls for.
_OTHER_FORMATS = re.compile(
    r"\.(xls[xm]?|ods|jsonl?|ndjson|feather|arrow|orc|avro|npz|h5|hdf5|pkl|zip|bz2|xz|zst|lz4)"
)

_FORMULA_SIGNS = "-+=@\uff0d\uff0b\uff1d\uff20"  # Spreadsheets take the full-width ones too.
_FORMULA = f"^(\\s*[{_FORMULA_SIGNS}](?s:.)|[\t\r])"
_PLAIN_NUMBER = r"^ *[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)? *$"
# A spreadsheet may split at any of the delimiters, whichever one was written.
_NEEDS_QUOTES = '",;\t\r\n'


def write_table(
    path: str | None,
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    classes: pa.Array,
    escape_formulas: bool,
) -> None:
    """Write a file, all or nothing; with no path, CSV to standard output.

    The ``classes`` that a column may hold tell the width of text in a .npy file.
    """
    suffix = os.path.splitext((path or "").lower().removesuffix(".gz"))[1]
    if (path or "").lower().endswith(".npy.gz"):
        raise UserError(f"{path}: a .npy file cannot be compressed as it is written.")
    if _OTHER_FORMATS.fullmatch(suffix):
        raise UserError(
            f"{path}: cannot write {suffix}. Use .csv, .tsv, .csv.gz, .parquet or .npy."
        )
    with _opened(path) as file:
        if suffix in (".parquet", ".pq"):
            _write_parquet(file, schema, batches)
        elif suffix == ".npy":
            _write_npy(file, _numpy_dtype(schema, classes), batches)
        else:
            delimiter = "\t" if suffix in (".tsv", ".tab") else ","
            _write_text(file, schema.names, batches, delimiter, escape_formulas)


def _numpy_dtype(schema: pa.Schema, classes: pa.Array) -> np.dtype[Any]:
    """Describe a row of the output to NumPy."""
    labels = classes.to_numpy(zero_copy_only=False)
    # Objects cannot be stored without pickle, so they become text.
    label = (labels.astype(str) if labels.dtype.hasobject else labels).dtype
    fields = [(f.name, label if f.type == classes.type else str(f.type)) for f in schema]
    return np.dtype(fields) if len(fields) > 1 else label


def _write_npy(file: BinaryIO, dtype: np.dtype[Any], batches: Iterable[pa.RecordBatch]) -> None:
    """Write one array. A structured `dtype` has a field for each column."""
    file.write(_npy_header(dtype, rows := 0))
    for batch in batches:
        array = np.empty(len(batch), dtype)
        fields = [array[name] for name in dtype.names] if dtype.names else [array]
        for field, column in zip(fields, batch.columns, strict=True):
            field[:] = column.to_numpy(zero_copy_only=False)
        file.write(array.tobytes())
        rows += len(batch)
    file.seek(0)
    file.write(_npy_header(dtype, rows))


def _npy_header(dtype: np.dtype, rows: int) -> bytes:
    """Return a header that `np.load` accepts. NumPy pads it to one length for any `rows`."""
    empty = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That NumPy before 1.17 cannot read every header.
        np.save(empty, np.empty(0, dtype))
    try:
        np.load(io.BytesIO(empty.getvalue()))
    except ValueError as error:
        raise UserError(
            "NumPy would not open a .npy file of so many columns. Write .parquet."
        ) from error
    start, _, padding = empty.getvalue().rpartition(b"(0,), }")
    return b"%b(%d,), }%b" % (start, rows, padding[len(str(rows)) - 1 :])


@contextmanager
def _opened(path: str | None) -> Iterator[BinaryIO]:
    with ExitStack() as resources:
        file: Any = sys.stdout.buffer
        if path is not None:
            file = resources.enter_context(atomic_write(path))
        if isinstance(file, io.RawIOBase):  # As under python -u, where a write may stop short.
            file = resources.enter_context(open(file.fileno(), "wb", closefd=False))
        if path is not None and path.lower().endswith(".gz"):
            file = resources.enter_context(gzip.GzipFile("", "wb", 1, file, mtime=0))
        yield file


def _write_text(
    file: BinaryIO,
    names: list[str],
    batches: Iterable[pa.RecordBatch],
    delimiter: str,
    escape: bool,
) -> None:
    """Write UTF-8 with LF line ends, and quotes only where a reader needs them."""

    def lines(batch: pa.RecordBatch) -> pa.Buffer:
        *fields, last = map(partial(_fields, escape=escape), names, batch.columns)
        if not fields:  # An empty line would be read as no row.
            last = pc.if_else(pc.equal(last, ""), '""', last)
        return characters(pc.binary_join_element_wise(*fields, _joined(last, "\n"), delimiter))

    # Writing stays on this thread, where Ctrl-C can interrupt a wait for a full pipe.
    pieces = map_ahead(lines, _small_pieces(batches), parallel=True)
    first = next(pieces, b"")  # A mistake in the first rows leaves standard output empty.
    file.writelines([lines(pa.record_batch([[name] for name in names], names=names)), first])
    file.writelines(pieces)


def _fields(name: str, column: pa.Array, *, escape: bool) -> pa.Array:
    try:
        text = column.cast(pa.string()).fill_null("")
    except pa.ArrowException as error:
        raise UserError(
            f"column {quoted(name)} holds {column.type}, which CSV cannot store. "
            "Write a .parquet file instead."
        ) from error
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return text

    if escape and contains(text, *_FORMULA_SIGNS, "\t", "\r"):
        formulas = pc.and_not(
            pc.match_substring_regex(text, _FORMULA),
            pc.match_substring_regex(text, _PLAIN_NUMBER),
        )
        text = pc.if_else(formulas, _joined("'", text), text)
    if contains(text, *_NEEDS_QUOTES):
        in_quotes = _joined('"', pc.replace_substring(text, '"', '""'), '"')
        text = pc.if_else(pc.match_substring_regex(text, f"[{_NEEDS_QUOTES}]"), in_quotes, text)
    return text


def _joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def _small_pieces(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        size = batch_bytes(_TEXT_PIECE_BYTES, batch.num_columns)
        step = max(1, len(batch) * size // (batch.nbytes + 1))
        yield from (batch.slice(start, step) for start in range(0, len(batch), step))


def _write_parquet(file: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    with (
        pq.ParquetWriter(file, schema, dictionary_pagesize_limit=_DICTIONARY_BYTES) as writer,
        closing(map_ahead(writer.write_table, _row_groups(batches))) as writes,
    ):
        for _ in writes:
            pass


def _row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    group: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        group.append(batch)
        size += batch.nbytes
        if size >= batch_bytes(_ROW_GROUP_BYTES, batch.num_columns):
            yield pa.Table.from_batches(group)
            group, size = [], 0
    if group:
        yield pa.Table.from_batches(group)
