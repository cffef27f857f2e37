"""Data frames and series of any library. Importing narwhals is slow, so arrays never come here."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._engine.rows import Columns, Converted, Rows
from .._support import CHUNK_CELLS, Array, Floats, columns_for, element_names
from .lists import Lists, as_lists, joined
from .schema import missing_label

#: NumPy has no dtype for these.
WIDE_INTEGERS = (nw.Int128, nw.UInt128)


def as_frame(X: Any) -> nw.DataFrame[Any] | None:
    """Return X as a data frame of any library, or None if it is something else."""
    if type(X).__name__ == "LazyFrame":
        raise TypeError("X is a lazy frame. Call its collect() first, or pass batches in turn.")
    if type(X).__name__ == "RecordBatch":
        import pyarrow

        X = pyarrow.Table.from_batches([X])
    try:
        frame = nw.from_native(X, eager_only=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"X has columns of the same name. {error}") from None
    return frame if isinstance(frame, nw.DataFrame) else None


def _labels(frame: nw.DataFrame[Any]) -> list[Any]:
    # An Arrow table takes many times as long as its schema to list them.
    is_arrow = frame.implementation.is_pyarrow()
    return list(frame.to_native().schema.names) if is_arrow else frame.columns


def feature_labels(frame: nw.DataFrame[Any], widths: list[int | None]) -> list[Any]:
    """Return a label for each feature, given the width of each column that holds lists."""
    if not any(widths):
        return _labels(frame)
    labels = [
        label
        for name, width in zip(frame.columns, widths, strict=True)
        for label in (element_names(name, width) if width else [name])
    ]
    if repeated := [label for label, uses in Counter(labels).items() if uses > 1]:
        raise ValueError(f"{repeated[0]!r} is both a column of X and an entry of its lists.")
    return labels


def column_names(frame: nw.DataFrame[Any], labels: list[Any] | None = None) -> Array | None:
    """Return the `feature_labels` if a frame's column names are all text, as scikit-learn does."""
    names = _labels(frame)
    textual = [issubclass(kind, str) for kind in set(map(type, names))]
    if any(textual) and not all(textual):
        raise TypeError(
            "Feature names are only supported if all columns of X have string names, but some "
            "have other types. Convert them all to strings, or none."
        )
    return np.array(labels or names, dtype=object) if names and all(textual) else None


def is_all_sparse(frame: nw.DataFrame[Any]) -> bool:
    """Return whether every column of a pandas frame is sparse, with 0 in the cells it omits."""
    if not (frame.implementation.is_pandas() and all(frame.shape)):
        return False
    return all((getattr(t, "fill_value", None) == 0) is True for t in set(frame.to_native().dtypes))


def lists_in(series: Any) -> Lists | None:
    """Return the lists of a frame's column, if it holds any."""
    lists = as_lists(series.to_native(), series.name)
    return lists if lists is not None and lists.width else None


def frame_rows(frame: nw.DataFrame[Any]) -> tuple[Rows, Array | None]:
    """Return the numbers, as an array unless that takes a large copy, and the features' names."""
    if not frame.shape[1]:
        return np.empty(frame.shape), None
    native = frame.to_native()
    is_small = frame.shape[0] * frame.shape[1] <= CHUNK_CELLS
    if frame.implementation.is_pandas():
        plain = all(isinstance(t, np.dtype) and t.kind in "iuf" for t in set(native.dtypes))
        if plain and (is_small or _is_one_block(native)):
            return native.to_numpy(), column_names(frame)
    columns = _plain_columns(frame) or [None] * frame.shape[1]
    widths: list[int | None] = [None] * len(columns)
    if unread := [j for j, column in enumerate(columns) if column is None]:
        labels = frame.columns
        for j in unread:
            if (lists := lists_in(series := frame.get_column(labels[j]))) is None:
                columns[j] = numeric_column(series)
            else:
                columns[j], widths[j] = lists.numbers(labels[j]), lists.width
    rows = joined(columns) if any(widths) else Columns(columns)
    names = column_names(frame, feature_labels(frame, widths))
    return rows if len(frame) else np.empty(rows.shape, rows.dtype), names


def _plain_columns(frame: nw.DataFrame[Any]) -> list[Any] | None:
    """Return the columns for `Columns`, with None for those that need more care.

    Asking narwhals about each column of a wide frame takes longer than scoring many rows.
    """
    native, library = frame.to_native(), frame.implementation
    if library.is_pandas():
        return list(_pandas_vectors(native))
    if library.is_polars():
        columns, kinds = native.get_columns(), [type(t).__name__ for t in native.dtypes]
        is_whole = [c.n_chunks() == 1 and not c.null_count() for c in columns]
    elif library.is_pyarrow():
        columns, kinds = native.columns, [t.id for t in native.schema.types]
        is_whole = [c.num_chunks == 1 and not c.null_count for c in columns]
    else:
        return None
    samples = dict(zip(kinds, columns, strict=True))
    dtypes = {kind: nw.from_native(c, series_only=True).dtype for kind, c in samples.items()}
    viewed = {kind for kind, dtype in dtypes.items() if _has_numpy_dtype(dtype)}
    # The libraries themselves fill the gaps of these with NaN.
    floats = {kind for kind, dtype in dtypes.items() if dtype in (nw.Float32, nw.Float64)}

    def plain(column: Any, kind: object, whole: bool) -> Any:
        if whole and kind in viewed:
            return column.to_numpy()
        return Converted(column, type(column).to_numpy) if kind in floats else None

    return list(map(plain, columns, kinds, is_whole))


def _pandas_vectors(frame: Any) -> Iterator[Array | None]:
    """Yield each column that is a NumPy vector of numbers, and None for the others."""
    # pandas has no public way to a column that makes no Series of it.
    for array in getattr(frame, "_iter_column_arrays", tuple)():
        yield array if isinstance(array, np.ndarray) and array.dtype.kind in "biuf" else None


def _is_one_block(frame: Any) -> bool:
    """Return whether a pandas frame's ``to_numpy`` is a view."""
    # The first columns tell of most other frames that it is not, and far sooner.
    if len({id(getattr(vector, "base", None)) for vector in islice(_pandas_vectors(frame), 2)}) > 1:
        return False
    head = frame.iloc[:1]
    return bool(np.may_share_memory(head.to_numpy(), head.iloc[:, 0].to_numpy()))


def numeric_column(series: nw.Series[Any]) -> Any:
    """Return a column for `Columns`: a view if there is one, else something to convert in parts."""
    native, dtype = series.to_native(), series.dtype
    is_numpy = isinstance(getattr(native, "dtype", None), np.dtype)
    if is_numpy and native.dtype.kind in "biuf":
        return native.to_numpy()
    if _has_numpy_dtype(dtype):
        n_chunks = (
            native.n_chunks() if hasattr(native, "n_chunks") else getattr(native, "num_chunks", 0)
        )
        if n_chunks == 1 and series.null_count() == 0:
            return series.to_numpy()
    elif not (dtype.is_numeric() or dtype == nw.Boolean):
        return Converted(series, _objects_as_numbers)
    return Converted(series, _with_nan)


def _has_numpy_dtype(dtype: nw.dtypes.DType) -> bool:
    return (dtype.is_integer() or dtype.is_float()) and dtype not in WIDE_INTEGERS


def _objects_as_numbers(series: nw.Series[Any]) -> Floats:
    """Convert a column of objects or text. Numerals are read, as scikit-learn reads them."""
    gaps, values = series.is_null().to_numpy(), np.full(len(series), np.nan)
    cells = series.to_numpy()[~gaps]
    try:
        if cells.dtype.kind not in "biufOU":
            raise ValueError
        values[~gaps] = cells
    except (TypeError, ValueError):
        raise ValueError(
            f"Column {series.name!r} of X holds {series.dtype} values, not numbers. Encode it, or "
            "use MixedNB, which takes text and categories."
        ) from None
    return values


def _with_nan(series: nw.Series[Any]) -> Array:
    """Convert numbers that have empty cells, or lie in several chunks."""
    dtype = np.float32 if series.dtype == nw.Float32 else np.float64
    if series.implementation.is_pandas_like():
        return np.asarray(series.to_native().to_numpy(dtype, na_value=np.nan))
    if not _has_numpy_dtype(series.dtype):
        series = series.cast(nw.Float64)
    return np.asarray(series.to_numpy(), dtype=dtype)


def picked_by_name(X: Any, names: list[str]) -> Any:
    """Return the columns of a frame that has all these features, and anything else as it is."""
    frame = as_frame(X)
    if frame is None or _labels(frame) == names:
        return X
    wanted = columns_for(names, frame.columns)
    return frame[:, wanted].to_native() if set(wanted) <= set(frame.columns) else X


def without_views(column: Any) -> Any:
    """Return Arrow's views of text, which few of its kernels take, as plain text."""
    if "string_view" not in str(getattr(column, "type", "")):
        return column
    import pyarrow

    def plain(part: Any) -> Any:
        if isinstance(part, pyarrow.DictionaryArray):
            return plain(part.dictionary).take(part.indices)
        return part.cast("large_string")

    return pyarrow.chunked_array(map(plain, getattr(column, "chunks", [column])), "large_string")


def series_labels(y: Any, name: str) -> tuple[Any, Array | None]:
    """Return the labels of a series, and each row's position among them unless each has its own."""
    series = nw.from_native(without_views(y), series_only=True, pass_through=True)
    if not isinstance(series, nw.Series):
        return y, None
    if series.null_count():
        raise missing_label(int(series.is_null().to_numpy().argmax()), name)
    if series.dtype in (nw.String, nw.Categorical, nw.Enum) and len(series):
        return _factorize_text(series)  # Far quicker than making a Python object per row.
    return series.to_list() if series.dtype in WIDE_INTEGERS else series.to_numpy(), None


def _factorize_text(series: nw.Series[Any]) -> tuple[Array, Array]:
    if series.implementation.is_pandas_like():
        rows, distinct = series.to_native().factorize()
        return np.asarray(distinct), rows
    if series.dtype != nw.String:
        series = series.cast(nw.String)
    labels = series.unique().to_list()
    positions = series.replace_strict(labels, list(range(len(labels))), return_dtype=nw.Int32)
    return np.array(labels, dtype=object), positions.to_numpy()
