"""A column of equal-length lists, which is that many features."""

from __future__ import annotations

import math
import operator
import reprlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._engine.rows import BadRowError, Columns, Rows
from .._support import Array, cached
from .suspects import is_blank, is_missing_mark

# A tuple is no list here: it can be a category.
_LIST_TYPES = (list, np.ndarray)
_ARROW_LISTS = ("list<", "large_list<", "fixed_size_list<", "list_view<", "large_list_view<")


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
    """Return whether this is any of Arrow's types of list, or is stored as one, as tensors are."""
    return str(getattr(arrow_type, "storage_type", arrow_type)).startswith(_ARROW_LISTS)


def as_lists(column: Any, label: Any = None, width: int | None = None) -> Lists | None:
    """Return the lists of a series of Arrow, polars or pandas, or None if it holds none.

    Each has to be of the length ``width``, which by default is the first one's. Without rows, only
    the type can tell that length, and it is 0 if the type does not. A null, ``[]`` or ``[nan]``
    stands for a list of missing entries.
    """
    library = type(column).__module__.partition(".")[0]
    if library == "pandas" and column.ndim == 1:
        if not hasattr(column.dtype, "pyarrow_dtype"):
            holds_lists = column.dtype == object and _starts_with_a_list(column)
            return lists_of_objects(column.to_numpy(), label, width) if holds_lists else None
        library, column = "pyarrow", column.array.__arrow_array__()
    if library == "pyarrow" and is_arrow_list(getattr(column, "type", None)):
        return _from_arrow(column, label, width)
    if library == "polars" and hasattr(column, "dtype"):
        column = column.ext.storage() if hasattr(column.dtype, "ext_storage") else column
        return _from_polars(column, label, width) if hasattr(column.dtype, "inner") else None
    return None


class _Layout(NamedTuple):
    """How a library's lists are read. Each function takes any slice of the column."""

    lengths: Callable[[Any], Array]  # Of each list, and 0 for a null.
    entries: Callable[[Any], Array]
    filter: Callable[[Any, Array], Any]


def _from_arrow(column: Any, label: Any, width: int | None) -> Lists:
    import pyarrow as pa

    stored = getattr(column.type, "storage_type", column.type)
    inner, size = stored.value_type, getattr(stored, "list_size", None)
    _refuse_nesting(pa.types.is_nested(inner), label)

    def chunks(part: Any) -> list[Any]:
        return [getattr(c, "storage", c) for c in getattr(part, "chunks", [part]) if len(c)]

    def lengths(part: Any) -> Array:
        found = pa.chunked_array([c.value_lengths() for c in chunks(part)] or [[]])
        return np.asarray((found.fill_null(0) if found.null_count else found).to_numpy())

    def entries(part: Any) -> Any:
        return pa.chunked_array([chunk.flatten() for chunk in chunks(part)], inner)

    layout = _Layout(lengths, lambda part: entries(part).to_numpy(), type(column).filter)
    is_number = pa.types.is_integer(inner) or pa.types.is_floating(inner)
    is_view = is_number and len(chunks(column)) == 1 and not entries(column).null_count
    return _checked(column, label, size or width, layout, is_view)


def _from_polars(column: Any, label: Any, width: int | None) -> Lists:
    import polars as pl  # It gives Arrow's arrays only where pyarrow is installed.

    inner, size = column.dtype.inner, getattr(column.dtype, "size", None)
    _refuse_nesting(inner.is_nested(), label)
    lacks_dtype = str(inner).endswith("Int128")  # In NumPy.

    def lengths(part: Any) -> Array:
        return np.asarray((part.list if size is None else part.arr).len().fill_null(0).to_numpy())

    def entries(part: Any) -> Any:
        flat = part.reshape((-1,)) if len(part) else pl.Series(dtype=inner)
        return flat.cast(pl.Float64) if lacks_dtype else flat

    layout = _Layout(lengths, lambda part: entries(part).to_numpy(), pl.Series.filter)
    is_number = (inner.is_integer() or inner.is_float()) and not lacks_dtype
    is_view = is_number and column.n_chunks() == 1 and not entries(column).null_count()
    return _checked(column, label, size or width, layout, is_view)


def lists_of_objects(cells: Array, label: Any, width: int | None = None) -> Lists:
    """Return the lists in a vector of objects, whose other cells count as nulls."""

    def lengths(part: Array) -> Array:
        return np.fromiter((len(cell) if _is_list(cell) else 0 for cell in part), int, len(part))

    def entries(part: Array) -> Array:
        try:
            matrix = np.array(part.tolist())
        except ValueError:  # Some entries are lists themselves.
            matrix = np.empty((0, 0, 0))
        _refuse_nesting(matrix.ndim > 2 or any(map(_is_list, matrix.flat[:1])), label)
        # NumPy would turn numbers among text into text.
        return np.array(part.tolist(), object) if matrix.dtype.kind in "SU" else widened(matrix)

    layout = _Layout(lengths, entries, operator.getitem)
    for row in np.flatnonzero(lengths(cells) == 0):
        if not (_is_list(cell := cells[row]) or is_blank(cell) or is_missing_mark(cell)):
            advice = f"Every row of {_place(label)} needs a list, an entry for each feature."
            raise BadRowError(reprlib.repr(cell), int(row), None, advice)
    return _checked(cells, label, width, layout, False)


def _checked(column: Any, label: Any, width: int | None, layout: _Layout, is_view: bool) -> Lists:
    """Return the lists, or raise for the first that is neither of their length nor a gap."""
    if not len(lengths := layout.lengths(column)):
        return Lists(column, label, width or 0, layout.entries)
    width = width or int(lengths[(lengths > 1).argmax()] if lengths.max() > 1 else lengths.max())
    if not width:
        advice = f"No row of {_place(label)} has one, to tell how many features it holds."
        raise BadRowError("no list", 0, None, advice)
    if not (is_odd := lengths != width).any():
        return Lists(column, label, width, layout.entries, is_view)
    is_odd &= lengths > 0
    if (is_single := is_odd & (lengths == 1)).any():
        singles = layout.entries(layout.filter(column, is_single)).ravel().tolist()
        is_odd[is_single] = [not is_blank(entry) for entry in singles]
    if is_odd.any():
        row = int(is_odd.argmax())
        advice = f"Every row of {_place(label)} needs a list of {width}, an entry for each feature."
        raise BadRowError(f"a list of {lengths[row]}", row, None, advice)

    def with_gaps(part: Any) -> Array:
        is_whole = layout.lengths(part) == width
        found = layout.entries(layout.filter(part, is_whole))
        dtype = found.dtype if found.dtype.kind in "fO" else np.dtype(np.float64)
        matrix = np.full((len(part), width), np.nan, dtype)
        matrix[is_whole] = found.reshape(-1, width)
        return matrix

    return Lists(column, label, width, with_gaps)


def _starts_with_a_list(column: Any) -> bool:
    """Return whether the first cell of a pandas series that is no gap is a list."""
    cells = column.to_numpy()
    # Most columns of objects hold text, and are not worth a search for their gaps.
    row = column.notna().to_numpy().argmax() if len(cells) and is_blank(cells[0]) else 0
    return not len(cells) or _is_list(cells[row])


def widened(cells: Array) -> Array:
    """Return bfloat16 and the like as float32, which holds them exactly, and others as they are."""
    return cells.astype(np.float32) if is_narrow_float(cells.dtype) else cells


def is_narrow_float(dtype: np.dtype[Any]) -> bool:
    """Return whether this is a type of small numbers that another library has added to NumPy."""
    return dtype.isbuiltin == 2 and np.can_cast(dtype, np.float32)


def _is_list(cell: Any) -> bool:
    return isinstance(cell, _LIST_TYPES) and getattr(cell, "ndim", 1) > 0


def _refuse_nesting(is_nested: bool, label: Any) -> None:
    if is_nested:
        raise ValueError(f"The lists in {_place(label)} hold lists or records. Flatten them.")


def _place(label: Any) -> str:
    return "X" if label is None else f"column {label!r}"
