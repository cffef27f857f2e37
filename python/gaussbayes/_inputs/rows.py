"""From what users pass as X to rows of numbers, without copying X.

Importing narwhals is slow, and scikit-learn slower. So the first is left until there is a frame,
and the second until there is a mistake.
"""

from __future__ import annotations

import reprlib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._engine.rows import Columns, Converted, Rows
from .._support import CHUNK_CELLS, Array, Floats, chunks, columns_for, element_names
from .lists import Lists, as_lists, is_narrow_float, joined, lists_of_objects, widened
from .suspects import advice_for_vectors, as_number, read_list

if TYPE_CHECKING:
    from narwhals.stable.v2 import DataFrame, Series

#: The containers that are known not to be frames or series.
PLAIN = (np.ndarray, list, tuple)

# pandas takes as long to hand out a column as to copy about so many of its cells.
_SHORT_COLUMN = 8192
#: Up to this many rows, Python is quicker than a call into a data frame library.
FEW_ROWS = 1024


@dataclass(frozen=True)
class Named:
    """A matrix with names for its columns. It serves wherever a frame does."""

    matrix: Array
    names: Sequence[str]


class Coded(NamedTuple):
    """A discrete column: row i holds ``values[codes[i]]``.

    A cell is missing if its code is -1 or its value None. Values may repeat, or go unused.
    """

    values: list[Any]
    codes: Array


def as_rows(X: Any, *, accept_sparse: bool = False) -> tuple[Rows, Array | None]:
    """Return X as rows of real numbers, and its column names. The cells are not looked at."""
    if isinstance(X, PLAIN):
        return _as_matrix(X), None
    if hasattr(type(X), "tocsr"):
        if accept_sparse and X.ndim == 2 and X.shape[1] and X.dtype.kind in "biuf":
            return X.tocsr(), None
        return checked_by_sklearn(X, accept_sparse=accept_sparse and "csr"), None
    if isinstance(X, Named):
        return _as_matrix(X.matrix), np.array(X.names, object)
    if (frame := Frame.of(X)) is not None:
        return frame.rows(accept_sparse)
    if (lists := as_lists(X)) is not None:  # A series of lists is a matrix, without names.
        return joined([lists.numbers()]), None
    return X if isinstance(X, Columns) else _as_matrix(X), None


def picked_by_name(X: Any, names: list[str]) -> Any:
    """Return the columns of a frame that has all these features, and anything else as it is."""
    frame = Frame.of(X)
    return X if frame is None or frame.labels == names else frame.picked(names)


def checked_by_sklearn(X: Any, **options: Any) -> Any:
    """Hand unusual input to scikit-learn, whose messages programs expect of an estimator."""
    from sklearn.utils import check_array

    return check_array(X, ensure_all_finite=False, ensure_min_samples=0, input_name="X", **options)


def _as_matrix(X: Any) -> Rows:
    if isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):  # A masked cell is a missing one.
        if X.ndim == 2 and X.dtype.kind in "biuf":
            return Columns([Converted(column, _filled) for column in X.T])
        X = _filled(X)
    if type(X).__module__ == "torch" and str(X.dtype) == "torch.bfloat16":
        X = X.float()  # PyTorch cannot hand it to NumPy.
    matrix = np.asarray(X)
    if is_narrow_float(matrix.dtype) and matrix.ndim == 2 and matrix.size:
        return joined([Lists(matrix, None, matrix.shape[1], widened)])
    matrix = widened(matrix)
    if matrix.dtype == object:
        with suppress(TypeError, ValueError):
            matrix = matrix.astype(np.float64)
    if matrix.ndim != 2 or not matrix.shape[1] or matrix.dtype.kind not in "biuf":
        checked_by_sklearn(matrix)
        raise ValueError(f"X must hold real numbers, but its dtype is {matrix.dtype}.")
    return matrix


def _filled(cells: np.ma.MaskedArray[Any, Any]) -> Array:
    return np.ma.filled(cells.astype(np.float64), np.nan)


class Frame:
    """A data frame of any library, seen through narwhals."""

    def __init__(self, frame: DataFrame[Any]) -> None:
        self._frame, self._native = frame, frame.to_native()
        self._library, self.n_rows = frame.implementation, len(frame)
        # An Arrow table takes many times as long as its schema to list them.
        is_arrow = self._library.is_pyarrow()
        self.labels: list[Any] = self._native.schema.names if is_arrow else frame.columns

    @classmethod
    def of(cls, X: Any) -> Frame | None:
        """Return X as a frame, or None if it is something else."""
        if isinstance(X, (*PLAIN, Named)):
            return None
        import narwhals.stable.v2 as nw

        if type(X).__name__ == "LazyFrame":
            raise TypeError("X is a lazy frame. Call its collect() first, or pass batches in turn.")
        if type(X).__name__ == "RecordBatch":
            import pyarrow

            X = pyarrow.Table.from_batches([X])
        try:
            frame = nw.from_native(X, eager_only=True, pass_through=True)
        except nw.exceptions.DuplicateError as error:
            raise ValueError(f"X has columns of the same name. {error}") from None
        return cls(frame) if isinstance(frame, nw.DataFrame) else None

    def picked(self, features: list[str]) -> Any:
        """Return the library's frame of the columns for these features, or all if it lacks any."""
        position = {str(label): j for j, label in enumerate(self.labels)}
        wanted = columns_for(features, position)
        if not position.keys() >= set(wanted):
            return self._native
        return self._frame[:, [position[key] for key in wanted]].to_native()

    def names(self, feature_labels: list[Any]) -> Array | None:
        """Return the features' labels if the columns' are all text, as scikit-learn does."""
        textual = [issubclass(kind, str) for kind in set(map(type, self.labels))]
        if any(textual) and not all(textual):
            raise TypeError(
                "Feature names are only supported if all columns of X have string names, but some "
                "have other types. Convert them all to strings, or none."
            )
        return np.array(feature_labels, dtype=object) if any(textual) else None

    def rows(self, accept_sparse: bool) -> tuple[Rows, Array | None]:
        """Return the numbers, as an array unless that takes a large copy, and their names."""
        if not self.labels:
            return _as_matrix(np.empty((self.n_rows, 0))), None
        if self._library.is_pandas() and (matrix := self._as_one(accept_sparse)) is not None:
            return matrix, self.names(self.labels)
        columns, feature_labels = self.columns(reads_text=True)
        for j, column in enumerate(columns):
            if isinstance(column, Lists):
                columns[j] = column.numbers()
            elif not isinstance(column, (np.ndarray, Converted)):
                is_numbers = column.dtype.is_numeric() or column.dtype.is_boolean()
                columns[j] = Converted(column, with_nan if is_numbers else _objects_as_numbers)
        rows = Columns(columns) if feature_labels is self.labels else joined(columns)
        return rows if self.n_rows else np.empty(rows.shape, rows.dtype), self.names(feature_labels)

    def _as_one(self, accept_sparse: bool) -> Rows | None:
        """Return a pandas frame as one matrix, if that is a view, a small copy, or sparse."""
        frame, dtypes = self._native, set(self._native.dtypes)
        if all(_is_plain(dtype) for dtype in dtypes):
            n_cells = self.n_rows * len(self.labels)
            is_short = self.n_rows <= _SHORT_COLUMN and n_cells <= 16 * CHUNK_CELLS
            if is_short or n_cells <= CHUNK_CELLS or (len(dtypes) == 1 and _is_one_block(frame)):
                return frame.to_numpy(np.result_type(*dtypes))
        omits_zeros = ((getattr(dtype, "fill_value", None) == 0) is True for dtype in dtypes)
        is_sparse = accept_sparse and self.n_rows and all(omits_zeros)
        return frame.sparse.to_coo().tocsr() if is_sparse else None

    def columns(self, *, reads_text: bool = False) -> tuple[list[Any], list[Any]]:
        """Return the columns, and a label for each feature that they hold.

        A column is a NumPy vector if it can be viewed as one, `Converted` floats, `Lists`, or
        else a narwhals series. ``reads_text`` also finds the lists that are written as text.
        """
        columns, widths = self._plain_columns(), {}
        for j, label in enumerate(self.labels):
            if columns[j] is None:
                columns[j] = series = self._frame.get_column(label)
                lists = as_lists(series.to_native(), label)
                if lists is None and reads_text:
                    lists = _lists_in_text(series)
                if lists is not None and lists.width:
                    columns[j], widths[label] = lists, lists.width
        return columns, _with_entries(self.labels, widths) if widths else self.labels

    def _plain_columns(self) -> list[Any]:
        """Return the columns that hold plain numbers, and None for the others.

        Asking narwhals about each column of a wide frame takes longer than scoring many rows.
        """
        import narwhals.stable.v2 as nw

        native = self._native
        if self._library.is_pandas():
            return [c.to_numpy() if _is_plain(c.dtype) else None for _, c in native.items()]
        if self._library.is_polars():
            columns, kinds = native.get_columns(), [type(t).__name__ for t in native.dtypes]
            is_whole = [c.n_chunks() == 1 and not c.null_count() for c in columns]
        elif self._library.is_pyarrow():
            columns, kinds = native.columns, [t.id for t in native.schema.types]
            is_whole = [c.num_chunks == 1 and not c.null_count for c in columns]
        else:
            return [None] * len(self.labels)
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


def _with_entries(labels: list[Any], widths: dict[Any, int]) -> list[Any]:
    """Replace the label of each column of lists by those of its entries."""
    features = [
        feature
        for label in labels
        for feature in (element_names(label, widths[label]) if label in widths else [label])
    ]
    if repeated := [feature for feature, uses in Counter(features).items() if uses > 1]:
        raise ValueError(f"{repeated[0]!r} is both a column of X and an entry of its lists.")
    return features


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype.isbuiltin != 2


def _is_one_block(frame: Any) -> bool:
    """Return whether a pandas frame's ``to_numpy`` is a view."""
    head = frame.iloc[:1]
    return bool(np.may_share_memory(head.to_numpy(), head.iloc[:, 0].to_numpy()))


def _has_numpy_dtype(dtype: Any) -> bool:
    """Return whether a narwhals dtype is one of numbers that NumPy has too."""
    return bool(dtype.is_integer() or dtype.is_float()) and not str(dtype).endswith("128")


def with_nan(series: Series[Any]) -> Array:
    """Convert numbers that have empty cells, or lie in several chunks."""
    import narwhals.stable.v2 as nw

    dtype = np.float32 if series.dtype == nw.Float32 else np.float64
    if series.implementation.is_pandas_like():
        return np.asarray(series.to_native().to_numpy(dtype, na_value=np.nan))
    if not _has_numpy_dtype(series.dtype):
        series = series.cast(nw.Float64)
    return np.asarray(series.to_numpy(), dtype=dtype)


def factorized(series: Series[Any]) -> Coded:
    """Return the values of a series. narwhals cannot find them in one pass, as its library can."""
    import narwhals.stable.v2 as nw

    native, dtype = series.to_native(), series.dtype
    if len(series) <= FEW_ROWS or dtype.is_nested() or dtype in (nw.Unknown, nw.Object):
        return Coded(series.to_list(), np.arange(len(series)))
    if series.implementation.is_pandas_like():
        if native.dtype == "category" and len(native.cat.categories) <= len(series):
            return Coded(native.array.categories.tolist(), native.array.codes)
        codes, distinct = native.factorize()
        return Coded(distinct.tolist(), codes)
    if series.implementation.is_pyarrow():
        if dtype == nw.Categorical:
            import pyarrow as pa

            if "string_view" in str(native.type):  # Few of Arrow's kernels take such text.
                native = native.cast(pa.dictionary(native.type.index_type, pa.large_string()))
            if len(native.chunk(0).dictionary) > len(series):  # A slice keeps all of it.
                native = native.cast(native.type.value_type)
        encoded = native.dictionary_encode().combine_chunks()
        codes = encoded.indices.cast("int32").fill_null(-1).to_numpy()
        return Coded(encoded.dictionary.to_pylist(), codes)
    # The distinct values stay in polars, since Python's objects would lose their dtype.
    distinct = native.drop_nulls().unique()
    if not len(distinct):
        return Coded([], np.broadcast_to(-1, len(series)))
    codes = native.replace_strict(distinct, np.arange(len(distinct), dtype=np.int32), default=-1)
    return Coded(distinct.to_list(), codes.to_numpy())


def _lists_in_text(series: Series[Any]) -> Lists | None:
    """Return the lists of a column such as a CSV file makes of embeddings."""
    if series.dtype.is_numeric() or series.dtype.is_boolean():
        return None
    parts = (series[part].drop_nulls() for part in chunks(len(series), 64))  # Each is a copy.
    if read_list(next((part.head(1).to_list()[0] for part in parts if len(part)), None)) is None:
        return None
    cells = (cell if (read := read_list(cell)) is None else read for cell in series.to_list())
    return lists_of_objects(np.fromiter(cells, object, len(series)), series.name)


def _objects_as_numbers(series: Series[Any]) -> Floats:
    """Convert a column of objects or text, in which numerals and marks of no value are read."""
    gaps, values = series.is_null().to_numpy(), np.full(len(series), np.nan)
    cells = widened(series.to_numpy()[~gaps]) if not series.dtype.is_nested() else np.empty(0, "V")
    if cells.dtype.kind in "biufOU":
        with suppress(TypeError, ValueError):
            values[~gaps] = cells
            return values
    listed = series.drop_nulls().to_list()
    if None in (read := list(map(as_number, listed))):
        cell = listed[read.index(None)]
        advice = advice_for_vectors(cell) or "Encode it, or use MixedNB, which takes categories."
        raise ValueError(
            f"Column {series.name!r} of X holds values such as {reprlib.repr(cell)}, not numbers. "
            + advice
        )
    values[~gaps] = read
    return values
