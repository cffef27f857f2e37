"""The rows of X as the model layer and the back ends see them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._support import CHUNK_CELLS, Array, chunks, public

#: A 2-D array of real numbers in any layout, `Columns`, or a SciPy CSR matrix. All three have
#: ``shape`` and ``dtype``, and give their rows by ``X[slice]`` or ``X[indices]``.
Rows: TypeAlias = Any


class Converted:
    """A column that NumPy cannot view. ``convert`` gives the vector of any slice of it."""

    def __init__(self, cells: Any, convert: Callable[[Any], Array]) -> None:
        self._cells, self._convert = cells, convert

    def __len__(self) -> int:
        return len(self._cells)

    def __getitem__(self, rows: slice) -> Converted:
        return Converted(self._cells[rows], self._convert)

    def to_numpy(self) -> Array:
        return self._convert(self._cells)


class Columns:
    """A table held as one vector per feature, as data frames do.

    A column is a NumPy vector, or is `Converted` when its rows are used.
    """

    def __init__(self, columns: Sequence[Any]) -> None:
        self.columns = list(columns)
        self.shape = (len(columns[0]), len(columns))
        self.needs_copy = not all(isinstance(column, np.ndarray) for column in columns)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type that holds every column."""
        arrays = self[:0].arrays() if self.needs_copy else self.columns
        return np.result_type(*{column.dtype for column in arrays})

    @property
    def slab_rows(self) -> int:
        """How many rows to convert at once."""
        return max(1, 4 * CHUNK_CELLS // self.shape[1])

    def arrays(self) -> list[Array]:
        """Return the columns as NumPy vectors."""
        return [c if isinstance(c, np.ndarray) else c.to_numpy() for c in self.columns]

    def converted(self) -> Rows:
        """Return the same rows, in a form that needs no further copy."""
        return Columns(self.arrays())

    def vector(self, position: int) -> Array:
        """Return one column as a NumPy vector."""
        return Columns([self.columns[position]]).arrays()[0]

    def __getitem__(self, rows: slice | Array) -> Columns:
        columns = self.columns if isinstance(rows, slice) else self.arrays()
        return Columns([column[rows] for column in columns])


def is_sparse(X: Rows) -> bool:
    """Return whether X is a CSR matrix."""
    return hasattr(X, "indptr")


def as_dense(X: Rows, dtype: Any = np.float64) -> Array:
    """Return a chunk of rows as a 2-D array, which may be X itself."""
    if isinstance(X, Columns):
        return np.array(X.arrays(), dtype=dtype).T
    return np.asarray(X.toarray() if is_sparse(X) else X, dtype=dtype)


@public
class BadRowError(ValueError):
    """A row that cannot be used. The message says why, and where it is."""

    def __init__(self, problem: str, row: int, column: int | None = None, advice: str = "") -> None:
        super().__init__(problem, row, column, advice)
        self.problem, self.row, self.column, self.advice = problem, row, column, advice
        self.column_name: str | None = None

    def __str__(self) -> str:
        place = f"row {self.row}" + ("" if self.column is None else f", column {self.column}")
        name = "" if self.column_name is None else f" ({self.column_name!r})"
        return f"Input X contains {self.problem} at {place}{name}. {self.advice}".rstrip()


@contextlib.contextmanager
def naming_columns(names: Array | None) -> Iterator[None]:
    """Add the column's name to a `BadRowError`, if the columns have names."""
    try:
        yield
    except BadRowError as error:
        if names is not None and error.column is not None:
            error.column_name = str(names[error.column])
        raise


def require_finite(X: Rows, *, allow_nan: bool = False, nan_advice: str = "") -> None:
    """Raise a `BadRowError` for the first cell that is not finite. Slow: it explains a failure."""
    for span in chunks(X.shape[0], 64 if is_sparse(X) else X.shape[1]):
        part = X[span].tocoo() if is_sparse(X) else None
        values = as_dense(X[span]) if part is None else part.data
        bad = np.argwhere(np.isinf(values) if allow_nan else ~np.isfinite(values))
        if len(bad):
            first = tuple(bad[0])
            row, column = first if part is None else (part.row[first], part.col[first])
            problem, advice = ("NaN", nan_advice) if np.isnan(values[first]) else ("infinity", "")
            raise BadRowError(problem, span.start + int(row), int(column), advice)
