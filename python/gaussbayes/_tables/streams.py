"""The tables and queries of other libraries, as streams of Arrow's record batches."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from .._inputs.lists import arrow_lengths, common_length, is_arrow_list
from .._support import element_names, listed
from .results import counting_from

_SCANNED_ROWS = 1 << 16


class Stream(NamedTuple):
    """A source whose columns are known, and whose rows have not been read."""

    names: list[str]
    #: Returns a reader of at least these columns. A source that can do so decodes no others.
    open: Callable[[list[str]], pa.RecordBatchReader]
    metadata: dict[str, Any] | None = None  # What pandas stored with the table.

    def data_columns(self, but: Sequence[str] = ()) -> list[str]:
        """Return the columns that are features without being asked for: all but an index."""
        left_out = [*but, *(self.metadata or {}).get("index_columns", [])]
        return [name for name in self.names if name not in left_out]

    def read(self, names: Iterable[str]) -> pa.RecordBatchReader:
        """Return a reader of at least these columns, each of which the source must have once."""
        wanted, uses = list(dict.fromkeys(names)), Counter(self.names)
        if missing := [name for name in wanted if not uses[name]]:
            raise ValueError(
                f"The source has no column {_quoted(missing)}. It has {_quoted(self.names)}."
            )
        if repeated := [name for name in wanted if uses[name] > 1]:
            raise ValueError(f"The source has several columns called {_quoted(repeated)}.")
        return self.open(wanted)


def _quoted(names: Iterable[Any]) -> str:
    return listed(list(map(repr, names)), 30)


def as_stream(source: Any) -> Stream:
    """Return the stream of a dataset, a lazy frame, or anything that exports Arrow's C stream."""
    library = type(source).__module__.partition(".")[0]
    if library == "polars" and hasattr(source, "collect_schema"):
        return Stream(source.collect_schema().names(), lambda names: _collect(source, names))
    if library == "pandas" and source.ndim == 2:
        frame = source.rename(columns=str)
        return Stream(list(frame.columns), lambda names: _convert(frame[names]))
    if library == "pyarrow" and hasattr(source, "scanner"):
        schema = source.schema
        return Stream(schema.names, lambda names: _scan(source, names), schema.pandas_metadata)
    if library == "pyarrow" and hasattr(source, "scan_batches"):  # A dataset's scanner.
        source = source.to_reader()
    if not hasattr(source, "__arrow_c_stream__"):
        raise TypeError(
            "The source must be a table or query that exports an Arrow stream, a pyarrow dataset "
            f"or a polars LazyFrame, not {type(source).__name__}. For Parquet files, pass "
            "pyarrow.dataset.dataset(path)."
        )
    is_reader = isinstance(source, pa.RecordBatchReader)  # Its errors then keep their types.
    reader = source if is_reader else pa.RecordBatchReader.from_stream(source)
    return Stream(reader.schema.names, lambda _: reader, reader.schema.pandas_metadata)


def _collect(frame: Any, names: list[str]) -> pa.RecordBatchReader:
    import polars as pl

    # polars would take a name such as "*" or "^a$" for a pattern.
    positions = list(map(frame.collect_schema().names().index, names))
    selected = frame.select(pl.nth(positions))
    is_lazy = isinstance(selected, pl.LazyFrame)
    schema = pl.DataFrame(schema=selected.collect_schema()).to_arrow().schema

    def batches() -> Iterator[pa.RecordBatch]:
        for part in selected.collect_batches() if is_lazy else selected.iter_slices(_SCANNED_ROWS):
            yield from part.to_arrow().to_batches()

    return pa.RecordBatchReader.from_batches(schema, batches())


def _convert(frame: Any) -> pa.RecordBatchReader:
    return pa.Table.from_pandas(frame, preserve_index=False).to_reader()


def _scan(dataset: Any, names: list[str]) -> pa.RecordBatchReader:
    import pyarrow.dataset as ds

    # By default, Arrow would hold whole row groups of several files.
    options: dict[str, Any] = {"batch_readahead": 1, "fragment_readahead": 1}
    if isinstance(getattr(dataset, "format", None), ds.ParquetFileFormat):
        options["fragment_scan_options"] = ds.ParquetFragmentScanOptions(
            pre_buffer=False, use_buffered_stream=True, buffer_size=64 << 10
        )
    return dataset.scanner(columns=names, batch_size=_SCANNED_ROWS, **options).to_reader()


def numbered_batches(
    reader: pa.RecordBatchReader, features: Sequence[str], widths: Mapping[str, int]
) -> Iterator[tuple[int, pa.Table]]:
    """Yield each batch that has rows, after the number of its first.

    The lists among the ``features`` have to be of these ``widths``, or else of the first row's.
    """
    schema, start = reader.schema, 0
    lists = {name: widths.get(name) for name in features if is_arrow_list(schema.field(name).type)}
    for batch in filter(len, reader):
        with counting_from(start):
            for name, width in lists.items():
                lists[name] = common_length([arrow_lengths(batch[name])], name, width)
        yield start, pa.Table.from_batches([batch])
        start += len(batch)


def feature_names(rows: pa.Table) -> list[str]:
    """Name the features of some rows, whose lists are of equal length."""
    return [
        feature
        for name, column in zip(rows.column_names, rows.columns, strict=True)
        for feature in (
            element_names(name, len(column[0])) if is_arrow_list(column.type) else [name]
        )
    ]
