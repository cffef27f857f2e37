"""The X of `MixedNB`: a table whose columns are read as numbers, flags or categories."""

from __future__ import annotations

import copy
import reprlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import compress
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._engine.backend import Backend
from .._engine.rows import BadRowError, Columns, Converted, Rows
from .._engine.threads import thread_count
from .._support import Array, Floats, cached, spans
from .lists import Lists, as_lists, widened
from .rows import FEW_ROWS, Coded, Frame, Named, checked_by_sklearn, factorized, with_nan
from .suspects import BLANK_TYPES, advice_for_vectors, as_number, is_blank, is_number

KINDS = ("gaussian", "bernoulli", "categorical", "ignored")
GAUSSIAN, BERNOULLI, CATEGORICAL, IGNORED = KINDS
FLAGS = [False, True]

# A long table is scored in slabs of about so many cells. Each column of each slab takes a few calls
# into its library, which its rows have to outweigh.
_SLAB_CELLS, _LEAST_SLAB_ROWS, _MOST_SLAB_ROWS = 1 << 22, 1 << 14, 1 << 18
# From this many cells on, long columns are read side by side. The frame libraries release the GIL.
_THREADED_CELLS = 200_000

_KIND_OF_DTYPE = (
    {"b": BERNOULLI} | dict.fromkeys("iuf", GAUSSIAN) | dict.fromkeys("SU", CATEGORICAL)
)


class Column:
    """A column of X. Its ``cells`` are a NumPy vector, `Converted` floats or a narwhals series."""

    def __init__(self, cells: Any, position: int, label: Any, backend: Backend) -> None:
        self.position, self.label, self._backend = position, label, backend
        if isinstance(cells, np.ma.MaskedArray):
            blank = np.array(np.nan if cells.dtype.kind == "f" else None)
            cells = np.where(cells.mask, blank, cells.data)
        self._cells: Any = cells

    @property
    def is_declared(self) -> bool:
        """Whether its type says that it holds categories."""
        return isinstance(self._cells, nw.Series) and self._cells.dtype in (nw.Categorical, nw.Enum)

    def _kind_of_type(self) -> str | None:
        cells = self._cells
        if isinstance(cells, np.ndarray):
            return _KIND_OF_DTYPE.get(cells.dtype.kind)
        if isinstance(cells, Converted) or cells.dtype.is_numeric():
            return GAUSSIAN
        if cells.dtype in (nw.String, nw.Categorical, nw.Enum):
            return CATEGORICAL
        return BERNOULLI if cells.dtype == nw.Boolean else None

    def natural_kind(self) -> str:
        """Return the kind that the column's type suggests, or else the types of its cells."""
        if kind := self._kind_of_type():
            return kind
        if any(issubclass(each, str | bytes) for each in self._types):
            return CATEGORICAL
        if odd := sorted({t.__name__ for t in self._types if not is_number(t)} - {*BLANK_TYPES}):
            cell = next(value for value in self._listed.values if type(value).__name__ == odd[0])
            advice = "Convert the column, or name it as 'categorical' or 'ignored' in `kinds`."
            raise TypeError(
                f"Column {self.label!r} of X holds {odd[0]} values, but a cell must be a string, a "
                f"boolean or a number. {advice_for_vectors(cell) or advice}"
            )
        present = ~np.isnan(self._values_as_numbers)
        values = compress(self._listed.values, present)
        are_flags = present.any() and all(isinstance(v, bool | np.bool_) for v in values)
        return BERNOULLI if are_flags else GAUSSIAN

    def numbers(self) -> Any:
        """Return the cells for `Columns`, with NaN for the missing ones."""
        if self._kind_of_type() not in (GAUSSIAN, BERNOULLI):
            return np.append(self._values_as_numbers, np.nan)[self._listed.codes]
        is_series = isinstance(self._cells, nw.Series)
        return Converted(self._cells, with_nan) if is_series else self._cells

    def flags(self) -> Coded:
        """Return the cells as the categories False and True."""
        cells = Columns([self.numbers()]).vector(0)
        if cells.dtype == bool:
            return Coded(FLAGS, cells.astype(np.int8))
        gaps, ones = np.isnan(cells), cells == 1
        valid = gaps | ones | (cells == 0)
        if not valid.all():
            row = int(valid.argmin())
            advice = "A bernoulli column holds booleans, or 0 and 1. Give it another kind."
            raise BadRowError(f"{cells[row]:g}", row, self.position, advice)
        return Coded(FLAGS, ones.view(np.int8) - gaps.view(np.int8))

    def categories(self) -> Coded:
        """Return the cells as categories: plain Python values, with None for a missing one."""
        values, codes = self._listed
        if any(issubclass(each, np.generic) for each in self._types):
            values = [_as_python(v) if isinstance(v, np.generic) else v for v in values]
        try:
            distinct = list(dict.fromkeys(values))
        except TypeError as error:
            raise TypeError(f"Column {self.label!r} of X cannot be categories: {error}.") from None
        if len(distinct) < len(values):
            code_of = dict(zip(distinct, range(len(distinct)), strict=True))
            narrow = np.min_scalar_type(-1 - len(distinct))
            codes = np.array([*map(code_of.__getitem__, values), -1], narrow)[codes]
        if self._types != {str}:
            distinct = [None if is_blank(value) else value for value in distinct]
        return Coded(distinct, codes)

    @cached
    def _listed(self) -> Coded:
        values, codes = self._as_objects()
        return Coded(values, codes.astype(np.min_scalar_type(-1 - len(values)), copy=False))

    def _as_objects(self) -> Coded:
        """Return the cells as Python's objects, of which there are as few as can be had quickly."""
        cells = self._cells.to_numpy() if isinstance(self._cells, Converted) else self._cells
        if isinstance(cells, nw.Series):
            if getattr(cells.to_native(), "dtype", None) is not np.dtype(object):
                return factorized(cells)
            cells = cells.to_native().to_numpy()
        if cells.dtype.kind not in "OT":
            distinct, codes = self._backend.encode(cells)
            return Coded(_as_python(distinct), codes)
        cells, rows = cells.astype(object, copy=False), np.arange(len(cells))
        if len(cells) <= FEW_ROWS or len(set(map(id, cells[:FEW_ROWS]))) >= FEW_ROWS // 2:
            return Coded(cells.tolist(), rows)
        # Parsers hand out one object for equal cells. Telling objects apart by their addresses
        # then leaves Python only a few to look at.
        addresses, codes = self._backend.encode(np.frombuffer(cells.tobytes(), np.uintp))
        examples = np.empty(len(addresses), np.intp)
        examples[codes] = rows
        return Coded(cells[examples].tolist(), codes)

    @cached
    def _types(self) -> set[type]:
        return set(map(type, self._listed.values))

    @cached
    def _values_as_numbers(self) -> Floats:
        values, codes = self._listed
        if all(map(is_number, self._types - {type(None)})):
            return np.array(values, np.float64)
        read = list(map(as_number, values))
        if None in read and (is_odd := np.array([*(n is None for n in read), False])[codes]).any():
            row = int(is_odd.argmax())
            advice = "This column takes numbers: name it as 'categorical' in `kinds` if it is not."
            raise BadRowError(reprlib.repr(values[codes[row]]), row, self.position, advice)
        return np.array(read, np.float64)


def _as_python(cells: Any) -> Any:
    """Return the Python values of a NumPy array or scalar."""
    if cells.dtype.kind in "mM" and np.datetime_data(cells.dtype)[0] == "ns":
        cells = cells.astype(f"{cells.dtype.kind}8[us]")  # Or it would list integers.
    return cells.tolist()


def _as_array(X: Any) -> Array:
    """Return X as a 2-D array in which each cell has kept its type."""
    if (lists := as_lists(X)) is not None:
        return lists.to_numpy()
    if hasattr(type(X), "tocsr"):
        checked_by_sklearn(X)
    if isinstance(X, list | tuple):
        X = np.array(X, object)
    array = X if isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X) else widened(np.asarray(X))
    is_table = array.ndim == 2 and array.shape[1] and array.dtype.kind != "c"
    return array if is_table else np.asarray(checked_by_sklearn(array, dtype=None))


class MixedTable:
    """The X of `MixedNB`. A column is read when it is asked for, as the kind that it has."""

    def __init__(self, X: Any, backend: Backend, n_jobs: int | None) -> None:
        self.backend, self._n_jobs = backend, n_jobs
        self._columns: dict[int, Column] = {}
        self._cells: Any  # What gives each column by its position.
        self.labels: list[Any]
        if (frame := Frame.of(X)) is not None and frame.labels:
            columns, self.labels = frame.columns()
            self._cells, self.n_rows, self.names = [], frame.n_rows, frame.names(self.labels)
            for column in columns:
                self._cells.extend(column.to_numpy().T if isinstance(column, Lists) else [column])
        else:
            array = _as_array(X.matrix if isinstance(X, Named) else X)
            self._cells, self.n_rows = array.T, len(array)
            self.names = np.array(X.names, object) if isinstance(X, Named) else None
            self.labels = list(range(array.shape[1]) if self.names is None else self.names)
        self.shape = self.n_rows, len(self.labels)

    @property
    def slab_rows(self) -> int:
        """How many rows to read at once for scoring."""
        return min(max(_SLAB_CELLS // len(self.labels), _LEAST_SLAB_ROWS), _MOST_SLAB_ROWS)

    def __getitem__(self, rows: slice) -> MixedTable:
        part, cells = copy.copy(self), self._cells
        part._cells = [each[rows] for each in cells] if isinstance(cells, list) else cells[:, rows]
        part._columns, part.n_rows = {}, len(range(self.n_rows)[rows])
        part.shape = part.n_rows, len(self.labels)
        return part

    def column(self, j: int) -> Column:
        """Return the column at a position."""
        if j not in self._columns:
            self._columns[j] = Column(self._cells[j], j, self.labels[j], self.backend)
        return self._columns[j]

    def numbers(self, numeric: list[int], codes: Sequence[Array] = ()) -> Rows:
        """Return rows of the ``numeric`` columns and then ``codes``; of one 0 if there are none."""
        is_matrix = type(self._cells) is np.ndarray and self._cells.dtype.kind in "biuf"
        if is_matrix and len(numeric) == len(self.labels):
            return self._cells.T
        columns = [*(self.column(j).numbers() for j in numeric), *codes]
        return Columns(columns or [np.broadcast_to(0, self.n_rows)])

    def coded(self, kinds: dict[int, str]) -> dict[int, Coded]:
        """Return the columns that ``kinds`` names, as flags or categories."""

        def read(j: int) -> Coded:
            column = self.column(j)
            return column.flags() if kinds[j] == BERNOULLI else column.categories()

        if self.n_rows < _LEAST_SLAB_ROWS or self.n_rows * len(kinds) < _THREADED_CELLS:
            return {j: read(j) for j in kinds}
        with ThreadPoolExecutor(thread_count(self._n_jobs)) as pool:
            return dict(zip(kinds, pool.map(read, kinds), strict=True))

    def slabs(self) -> Iterator[MixedTable]:
        """Yield the table in parts of `slab_rows`."""
        return (self[span] for span in spans(self.n_rows, self.slab_rows))


class UnreadRows(Columns):
    """The rows of a long table, which are read a slab at a time, as they are scored."""

    def __init__(
        self, table: MixedTable, width: int, read: Callable[[MixedTable], Columns]
    ) -> None:
        self._table, self._read = table, read
        self.shape, self.needs_copy = (table.n_rows, width), True

    @property
    def slab_rows(self) -> int:
        return self._table.slab_rows

    @property
    def columns(self) -> list[Any]:  # type: ignore[override]
        """The table's own vectors, which a result must not overlap."""
        return [cells for cells in self._table._cells if isinstance(cells, np.ndarray)]

    def arrays(self) -> list[Array]:
        return self._read(self._table).arrays()

    def __getitem__(self, rows: slice | Array) -> Columns:
        if isinstance(rows, slice):
            return UnreadRows(self._table[rows], self.shape[1], self._read)
        return self._read(self._table)[rows]
