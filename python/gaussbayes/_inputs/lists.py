"""A column of equal-length lists, which is that many features."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._engine.rows import BadRowError, Columns, Rows
from .._support import Array, cached

# A tuple is no list here: it can be a category.
_LIST_TYPES = (list, np.ndarray)
_ARROW_LISTS = ("list<", "large_list<", "fixed_size_list<", "list_view<", "large_list_view<")
_NO_LIST = -1


@dataclass(frozen=True)
class Lists:
    """The lists of a column. ``flatten`` gives all the entries of any slice of it, in turn."""

    column: Any
    label: Any
    width: int
    flatten: Callable[[Any], Array]
    is_view: bool = False  # Whether the entries are numbers that `to_numpy` need not copy.

    def __len__(self) -> int:
        return len(self.column)

    def __getitem__(self, rows: slice) -> Lists:
        return replace(self, column=self.column[rows])

    def to_numpy(self) -> Array:
        """Return a matrix of the entries."""
        return self.flatten(self.column).reshape(len(self), self.width)

    def numbers(self) -> Array | Lists:
        """Return a matrix of numbers if it takes no copy, and else lists that convert in parts."""
        if not self.width:
            return np.empty((0, 0))
        return self.to_numpy() if self.is_view else replace(self, flatten=self._flat_numbers)

    def _flat_numbers(self, column: Any) -> Array:
        cells = self.flatten(column)
        if cells.dtype.kind in "biufOU":
            with suppress(TypeError, ValueError):
                return cells if cells.dtype.kind == "f" else cells.astype(np.float64)
        raise ValueError(f"The lists in {_place(self.label)} do not hold numbers.")


class Blocks(Columns):
    """A table in which some of the columns are matrices, or `Lists` that become them when used."""

    def __init__(self, columns: Sequence[Any]) -> None:
        super().__init__(columns)
        self.shape = self.shape[0], sum(map(_width, columns))

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type that holds every column. Lists of objects show theirs only in a row."""
        return np.result_type(*{block.dtype for block in Columns.arrays(self[:1])})

    def arrays(self) -> list[Array]:
        return [vector for block in super().arrays() for vector in np.atleast_2d(block.T)]

    def converted(self) -> Rows:
        return joined(super().arrays())  # A lone matrix is read faster than its columns.

    @cached
    def _vectors(self) -> list[Array]:
        return self.arrays()

    def vector(self, position: int) -> Array:
        return self._vectors[position]  # A list's entries can only be converted together.

    def __getitem__(self, rows: slice | Array) -> Columns:
        if isinstance(rows, slice):
            return Blocks([column[rows] for column in self.columns])
        return super().__getitem__(rows)


def _width(column: Any) -> int:
    if isinstance(column, Lists):
        return column.width
    return math.prod(getattr(column, "shape", ())[1:])


def joined(columns: Sequence[Any]) -> Rows:
    """Return vectors, matrices and `Lists` side by side, as rows."""
    if len(columns) == 1 and isinstance(columns[0], np.ndarray):
        return columns[0]
    blocks = Blocks(columns)
    return blocks if blocks.needs_copy else Columns(blocks.arrays())


def is_arrow_list(arrow_type: Any) -> bool:
    """Return whether this is any of Arrow's types of list."""
    return str(arrow_type).startswith(_ARROW_LISTS)


def as_lists(column: Any, label: Any = None, width: int | None = None) -> Lists | None:
    """Return the lists of a series of Arrow, polars or pandas, or None if it holds none.

    Each has to be of the length ``width``, which by default is the first one's. Without rows, only
    the type can tell that length, and it is 0 if the type does not.
    """
    library = type(column).__module__.partition(".")[0]
    if library == "pandas" and column.ndim == 1:
        if not hasattr(column.dtype, "pyarrow_dtype"):
            return _from_objects(column, label, width) if column.dtype == object else None
        library, column = "pyarrow", column.array.__arrow_array__()
    if library == "pyarrow" and is_arrow_list(getattr(column, "type", None)):
        return _from_arrow(column, label, width)
    if library == "polars" and hasattr(getattr(column, "dtype", None), "inner"):
        return _from_polars(column, label, width)
    return None


def arrow_lengths(column: Any) -> Array:
    """Return the length of each of Arrow's lists, which is negative for a null."""
    lengths = column.value_lengths()
    return (lengths.fill_null(_NO_LIST) if lengths.null_count else lengths).to_numpy()


def _from_arrow(column: Any, label: Any, width: int | None) -> Lists:
    import pyarrow as pa

    inner = column.type.value_type
    _refuse_nesting(pa.types.is_nested(inner), label)

    def chunks(part: Any) -> list[Any]:
        return list(filter(len, getattr(part, "chunks", [part])))

    def entries(part: Any) -> Any:
        return pa.chunked_array([chunk.flatten() for chunk in chunks(part)], inner)

    width = common_length(map(arrow_lengths, chunks(column)), label, width)
    width = width or getattr(column.type, "list_size", 0)
    is_number = pa.types.is_integer(inner) or pa.types.is_floating(inner)
    is_view = is_number and len(chunks(column)) == 1 and not entries(column).null_count
    return Lists(column, label, width, lambda part: entries(part).to_numpy(), is_view)


def _from_polars(column: Any, label: Any, width: int | None) -> Lists:
    """Polars gives Arrow's arrays only where pyarrow is installed."""
    import polars as pl

    inner, size = column.dtype.inner, getattr(column.dtype, "size", None)
    _refuse_nesting(inner.is_nested(), label)
    lacks_dtype = str(inner).endswith("Int128")  # In NumPy.

    def entries(part: Any) -> Any:
        flat = part.reshape((-1,)) if len(part) else pl.Series(dtype=inner)
        return flat.cast(pl.Float64) if lacks_dtype else flat

    lengths = (column.list if size is None else column.arr).len().cast(pl.Int64)
    width = common_length([lengths.fill_null(_NO_LIST).to_numpy()], label, width) or size or 0
    is_number = (inner.is_integer() or inner.is_float()) and not lacks_dtype
    is_view = is_number and column.n_chunks() == 1 and not entries(column).null_count()
    return Lists(column, label, width, lambda part: entries(part).to_numpy(), is_view)


def _from_objects(column: Any, label: Any, width: int | None) -> Lists | None:
    cells = column.to_numpy()
    if len(cells) and not _is_list(cells[0]):
        # Most columns of objects hold text, and are not worth a search for their gaps.
        is_gap = column.iloc[:1].isna().item()
        if not (is_gap and _is_list(cells[column.notna().to_numpy().argmax()])):
            return None
    lengths = np.fromiter((len(c) if _is_list(c) else _NO_LIST for c in cells), int, len(cells))
    width = common_length([lengths], label, width)

    def entries(part: Array) -> Array:
        try:
            matrix = np.array(part.tolist())
        except ValueError:  # Some entries are lists themselves.
            matrix = np.empty((0, 0, 0))
        _refuse_nesting(matrix.ndim > 2 or any(map(_is_list, matrix.flat[:1])), label)
        # NumPy would turn numbers among text into text.
        return np.array(part.tolist(), object) if matrix.dtype.kind in "SU" else matrix

    return Lists(cells, label, width, entries)


def _is_list(cell: Any) -> bool:
    return isinstance(cell, _LIST_TYPES) and getattr(cell, "ndim", 1) > 0


def common_length(chunks: Iterable[Array], label: Any, width: int | None) -> int:
    """Return the length of the lists, or raise for the first row that has another."""
    start = 0
    for lengths in filter(len, chunks):
        width = int(lengths[0]) if width is None else width
        if (is_odd := (lengths != width) | (lengths < 1)).any():
            length = lengths[row := int(is_odd.argmax())]
            problem = {_NO_LIST: "no list", 0: "an empty list"}.get(length)
            wanted = f"a list of {width}" if width > 0 else "a list of the same length"
            advice = f"Every row of {_place(label)} needs {wanted}, an entry for each feature."
            raise BadRowError(problem or f"a list of {length}", start + row, None, advice)
        start += len(lengths)
    return width or 0


def _refuse_nesting(is_nested: bool, label: Any) -> None:
    if is_nested:
        raise ValueError(f"The lists in {_place(label)} hold lists or records. Flatten them.")


def _place(label: Any) -> str:
    return "X" if label is None else f"column {label!r}"
