"""Fitting and predicting on tables, queries and datasets. This needs the ``arrow`` extra."""

from __future__ import annotations

import copy
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from ._batches import Batch, counting_from, fit_batches, pieces, result_columns
from ._inputs.lists import as_lists, is_arrow_list
from ._inputs.schema import missing_label
from ._inputs.suspects import identifier_columns
from ._scoring import TrainedModel, model_of
from ._support import Array, column_of, columns_for, element_names, listed, require, warn

if TYPE_CHECKING:
    import pyarrow as pa
else:
    pa = require("pyarrow", extra="arrow")

__all__ = ["fit", "predict"]

_Estimator = TypeVar("_Estimator")

_SCANNED_ROWS = 1 << 16
# A batch costs a merge of the whole model, so smaller ones are joined before they are learnt.
_LEARNT_ROWS = 1 << 12


def fit(
    estimator: _Estimator, source: Any, target: str, features: Sequence[str] | None = None
) -> _Estimator:
    """Fit an estimator on a table, a query or a dataset, in one pass.

    The result equals ``estimator.fit`` on all the rows, to rounding. Memory does not grow with the
    rows, unless the estimator needs them all at once. A call that fails leaves it as it was.

    Parameters
    ----------
    estimator : estimator
        Any classifier of this package.
    source : table, query or dataset
        Anything with ``__arrow_c_stream__``, a pyarrow dataset, or a polars ``LazyFrame``.
    target : str
        The column of labels.
    features : sequence of str, optional
        The columns to learn from. By default all the others, less a stored pandas index and those
        that only number or identify the rows.

    Returns
    -------
    estimator
        The one that was passed, now fitted.
    """
    stream = _as_stream(source)
    names = stream.data_columns(but=[target]) if features is None else _as_names(features)
    if target in names or not names:
        raise ValueError(f"The features must be one or more columns other than {target!r}.")

    def batches(wanted: list[str]) -> Iterator[Batch]:
        for start, rows, X in _numbered(_joined(stream.read([*names, target])), names, {}):
            if (gaps := rows[target].is_null(nan_is_null=True)).true_count:
                raise missing_label(start + gaps.index(True).as_py(), repr(target))
            if features is None and start == 0:
                wanted = _without_identifiers(estimator, X)
            yield Batch(X.select(wanted), rows[target])

    return fit_batches(estimator, batches(names))


def predict(
    model: Any, source: Any, *, keep: Sequence[str] = (), proba: bool = False
) -> pa.RecordBatchReader:
    """Return a stream of predictions, which reads and scores the source as it is consumed.

    Parameters
    ----------
    model : estimator or TrainedModel
        Any fitted classifier of this package. Later changes to it do not affect the result.
    source : table, query or dataset
        As for `fit`. Columns go by name, and the others are ignored. A model that has no names
        takes the columns that are not kept, in order.
    keep : sequence of str, default=()
        Columns to copy to the output, such as a key.
    proba : bool, default=False
        Whether to add a column ``proba_LABEL`` for each class.

    Returns
    -------
    pyarrow.RecordBatchReader
        A row for each of the source's, in order: the kept columns, then ``prediction``, then any
        probabilities. It can be read once.
    """
    trained, stream = TrainedModel(model_of(model)), _as_stream(source)
    kept, fitted = _as_names(keep), getattr(trained, "feature_names_in_", None)
    if fitted is None:
        names = stream.data_columns(but=kept) or stream.data_columns()
        widths = Counter({names[0]: trained.n_features_in_} if len(names) == 1 else {})
    else:
        names = columns_for(fitted, stream.names)
        widths = Counter(column_of(name) for name in set(fitted) - set(names))
    reader = stream.read([*names, *kept])
    if _ends_silently(source):
        reader = reader.read_all().to_reader()
    fields = list(map(reader.schema.field, kept))

    def batches(output: Output) -> Iterator[pa.RecordBatch]:
        for start, rows, X in _numbered(reader, names, widths):
            if fitted is None and start == 0:
                output = Output(_named(trained, names, widths), fields, proba=proba)
            with counting_from(start):
                yield from output.batches(X, [rows[name] for name in kept])

    # Solving now gives errors and warnings to the caller, and not to a query engine.
    output = Output(trained, fields, proba=proba)
    return pa.RecordBatchReader.from_batches(output.schema, batches(output))


def _as_names(columns: Sequence[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else list(dict.fromkeys(columns))


def _without_identifiers(estimator: Any, X: pa.Table) -> list[str]:
    """Return the columns worth learning from. A column that has been given a kind is wanted."""
    kinds, names = getattr(estimator, "kinds", None), X.column_names
    if kinds is not None and np.ndim(kinds):
        return list(names)
    reasons = identifier_columns(dict(zip(names, X.columns, strict=True)))
    reasons = {k: v for k, v in reasons.items() if not (isinstance(kinds, Mapping) and k in kinds)}
    causes = listed([f"{name!r} {reason}" for name, reason in reasons.items()])
    if len(reasons) == len(names):
        raise ValueError(f"No column is left to learn from: {causes}. Name some in features.")
    if reasons:
        warn(f"Left out of the fit: {causes}. To learn from such a column, name it in features.")
    return [name for name in names if name not in reasons]


def _named(model: TrainedModel, columns: list[str], widths: Mapping[str, int]) -> TrainedModel:
    """Give a model that has no feature names those of some columns, and of their lists."""
    names: list[str] = []
    for column in columns:
        names += element_names(column, widths[column]) if column in widths else [column]
    if len(names) != model.n_features_in_:
        raise ValueError(
            f"The model takes {model.n_features_in_} features by position, as it has no names, but "
            f"the columns that are not kept hold {len(names)}: {listed(columns)}. Select "
            "its columns in order, and name any others in keep."
        )
    named = model_of(model).with_schema(
        feature_names=np.array(names, dtype=object), column_labels=None
    )
    return TrainedModel(named)


# Sources.


class _Stream(NamedTuple):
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


def _as_stream(source: Any) -> _Stream:
    """Return the stream of a dataset, a lazy frame, or anything that exports Arrow's C stream."""
    library = type(source).__module__.partition(".")[0]
    if library == "polars" and hasattr(source, "collect_schema"):
        return _Stream(source.collect_schema().names(), lambda names: _collect(source, names))
    if library == "pandas" and source.ndim == 2:
        frame = source.rename(columns=str)
        convert = partial(pa.Table.from_pandas, preserve_index=False)
        return _Stream(list(frame.columns), lambda names: convert(frame[names]).to_reader())
    if library == "pyarrow" and hasattr(source, "scanner"):
        schema = source.schema
        return _Stream(schema.names, lambda names: _scan(source, names), schema.pandas_metadata)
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
    return _Stream(reader.schema.names, lambda _: reader, reader.schema.pandas_metadata)


def _ends_silently(source: Any) -> bool:
    """Before 2.0, DuckDB cuts a result short, with no error, at the connection's next query."""
    duckdb = sys.modules.get("duckdb")
    if duckdb is None or not isinstance(source, duckdb.DuckDBPyRelation):
        return False
    return int(duckdb.__version__.partition(".")[0]) < 2


def _collect(frame: Any, names: list[str]) -> pa.RecordBatchReader:
    import polars as pl

    def exportable(dtype: Any) -> Any:
        """Arrow has no integers of 128 bits, but decimals of that size."""
        if isinstance(dtype, pl.Array):
            return pl.Array(exportable(dtype.inner), dtype.size)
        if isinstance(dtype, pl.List):
            return pl.List(exportable(dtype.inner))
        return pl.Decimal(38, 0) if str(dtype).endswith("Int128") else dtype

    # polars would take a name such as "*" or "^a$" for a pattern.
    types = frame.collect_schema()
    positions = map(types.names().index, names)
    selected = frame.select(
        pl.nth(j).cast(exportable(types[name])) for j, name in zip(positions, names, strict=True)
    )
    is_lazy = isinstance(selected, pl.LazyFrame)
    schema = pl.DataFrame(schema=selected.collect_schema()).to_arrow().schema

    def batches() -> Iterator[pa.RecordBatch]:
        for part in selected.collect_batches() if is_lazy else selected.iter_slices(_SCANNED_ROWS):
            yield from part.to_arrow().to_batches()

    return pa.RecordBatchReader.from_batches(schema, batches())


def _scan(dataset: Any, names: list[str]) -> pa.RecordBatchReader:
    import pyarrow.dataset as ds

    # By default, Arrow would hold whole row groups of several files.
    options: dict[str, Any] = {"batch_readahead": 1, "fragment_readahead": 1}
    if isinstance(getattr(dataset, "format", None), ds.ParquetFileFormat):
        own = dataset.format.default_fragment_scan_options
        if not _decrypts(own):  # A copy has all the other options, but not the keys.
            options["fragment_scan_options"] = frugal = copy.copy(own)
            frugal.pre_buffer, frugal.use_buffered_stream = False, True
            frugal.buffer_size = 64 << 10
    return dataset.scanner(columns=names, batch_size=_SCANNED_ROWS, **options).to_reader()


def _decrypts(options: Any) -> bool:
    with suppress(NotImplementedError):  # This build of pyarrow has no encryption.
        return bool(options.parquet_decryption_config or options.decryption_properties)
    return False


def _joined(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    """Join batches until they are large enough to learn from."""
    held, n_rows = [], 0
    for batch in reader:
        held.append(batch)
        if (n_rows := n_rows + len(batch)) >= _LEARNT_ROWS:
            yield pa.concat_batches(held) if len(held) > 1 else batch
            held, n_rows = [], 0
    if held:
        yield pa.concat_batches(held)


def _numbered(
    batches: Iterable[pa.RecordBatch], features: list[str], widths: dict[str, int]
) -> Iterator[tuple[int, pa.RecordBatch, pa.Table]]:
    """Yield the number of each batch's first row, the batch, and its ``features``.

    Their lists have to be of these ``widths``, to which it adds those that it finds.
    """
    start = 0
    for batch in filter(len, batches):
        X = pa.Table.from_batches([batch]).select(features)
        for j, field in enumerate(X.schema):
            if not is_arrow_list(field.type):
                widths.pop(field.name, None)
                continue
            with counting_from(start):
                lists: Any = as_lists(X[j], field.name, widths.get(field.name))
            widths[field.name] = lists.width
            if X[j].null_count == len(X):  # Only the type can then tell the model how wide it is.
                X = X.set_column(
                    j, field.name, pa.nulls(len(X), pa.list_(pa.float64(), lists.width))
                )
        yield start, batch, X
        start += len(batch)


# Results. The command line writes them too.


class Output:
    """Some kept fields, and then the `result_columns` of a model with these ``options``.

    ``keep_option`` is how the user named the kept fields.
    """

    def __init__(
        self, model: Any, kept: Iterable[pa.Field], keep_option: str = "keep", **options: Any
    ) -> None:
        self._classes, self._has_proba = class_labels(model), options.get("proba")
        labels = self._classes.cast(pa.string()).to_pylist()
        self._results = names, kinds, _ = result_columns(model, labels=labels, **options)
        types = {"class": self._classes.type, "probability": pa.float64(), "flag": pa.bool_()}
        self.schema = pa.schema([*kept, *zip(names, map(types.get, kinds), strict=True)])
        if repeated := [name for name, uses in Counter(self.schema.names).items() if uses > 1]:
            raise ValueError(
                f"{keep_option} {_quoted(repeated)}: the output has a column of that name."
            )

    def batches(self, X: Any, kept: Sequence[pa.Array]) -> Iterator[pa.RecordBatch]:
        """Yield the output for some rows, in pieces whose results take a few megabytes each."""
        _, kinds, compute = self._results
        for span in pieces(len(X), len(kinds)):
            n = span.stop - span.start
            out = np.empty((len(self._classes), n)).T if self._has_proba else None  # By column.
            with counting_from(span.start):
                values = compute(X if n == len(X) else X[span], out)
            columns = [*(column[span] for column in kept), *map(self._column, kinds, values)]
            yield pa.record_batch(columns, schema=self.schema)

    def _column(self, kind: str, values: Array) -> pa.Array:
        if kind == "class":  # Going by positions makes no Python object for a row.
            return self._classes.take(values)
        return pa.array(np.ascontiguousarray(values, np.float64 if kind != "flag" else bool))


def class_labels(model: Any) -> pa.Array:
    """Return a model's classes; as text if Arrow has no type for them, as for intervals."""
    return as_arrow(model.classes_) or pa.array(map(str, model.classes_))


def as_arrow(values: Array) -> pa.Array | None:
    """Return a model's labels or categories, or None if Arrow has no type that shows them."""
    with suppress(pa.ArrowException, OverflowError):
        array = to_array(values)
        if not (isinstance(array.type, pa.BaseExtensionType) or pa.types.is_nested(array.type)):
            array.cast(pa.string())
            return array
    return None


def to_array(values: Any, arrow_type: pa.DataType | None = None) -> pa.Array:
    """Convert to one Arrow array. `pa.array` alone returns much text in chunks."""
    array = pa.array(values, arrow_type)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
