"""A column of equal-length lists, which is that many features."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .._engine.rows import BadRowError, Columns, Rows
from .._support import Array, cached

# A tuple is no list here: it can be a category.
_LIST_TYPES = (list, np.ndarray)
_ARROW_LISTS = ("list<", "large_list<", "fixed_size_list<", "list_view<", "large_list_view<")
_NO_LIST = -1


class Lists:
    """The lists of a column, in chunks. ``convert`` gives a matrix for any slice of a chunk."""

    def __init__(
        self, chunks: Sequence[Any], width: int, convert: Callable[[Any], Array], is_view: bool
    ) -> None:
        self._chunks, self.width, self._convert = chunks, width, convert
        self._is_view = is_view and len(chunks) == 1

    def __len__(self) -> int:
        return sum(map(len, self._chunks))

    def __getitem__(self, rows: slice) -> Lists:
        start, stop, _ = rows.indices(len(self))
        chunks = []
        for chunk in self._chunks:
            if max(start, 0) < min(stop, len(chunk)):
                chunks.append(chunk[max(start, 0) : stop])
            start, stop = start - len(chunk), stop - len(chunk)
        return Lists(chunks or [self._chunks[0][:0]], self.width, self._convert, False)

    def to_numpy(self) -> Array:
        """Return a matrix of the cells, which is a view of a single chunk without gaps."""
        parts = [self._convert(chunk).reshape(len(chunk), self.width) for chunk in self._chunks]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def numbers(self, label: Any) -> Array | Lists:
        """Return a matrix of numbers if it takes no copy, and else lists that convert in parts."""
        if self._is_view:
            return self.to_numpy()
        if not self.width:
            return np.empty((0, 0))

        def convert(chunk: Any) -> Array:
            cells = self._convert(chunk)
            try:
                if cells.dtype.kind not in "biufOU":
                    raise ValueError
                return cells if cells.dtype.kind == "f" else cells.astype(np.float64)
            except (TypeError, ValueError):
                raise ValueError(f"The lists in {_place(label)} do not hold numbers.") from None

        return Lists(self._chunks, self.width, convert, False)


class Blocks(Columns):
    """A table in which some of the columns are matrices, or `Lists` that become them when used."""

    def __init__(self, columns: Sequence[Any]) -> None:
        super().__init__(columns)
        self.shape = self.shape[0], sum(width_of(column) or 1 for column in columns)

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


def width_of(column: Any) -> int | None:
    """Return the number of features in `Lists` or a matrix, and None for any other column."""
    if isinstance(column, Lists):
        return column.width
    return column.shape[1] if isinstance(column, np.ndarray) and column.ndim == 2 else None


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
    chunks = [chunk for chunk in getattr(column, "chunks", [column]) if len(chunk)]
    width = common_length(map(arrow_lengths, chunks), label, width)
    if not chunks:
        whole = column.combine_chunks() if hasattr(column, "chunks") else column
        chunks, width = [whole], getattr(column.type, "list_size", width)
    is_number = pa.types.is_integer(inner) or pa.types.is_floating(inner)
    is_view = is_number and not chunks[0].flatten().null_count
    return Lists(
        chunks, width, lambda chunk: chunk.flatten().to_numpy(zero_copy_only=False), is_view
    )


def _from_polars(column: Any, label: Any, width: int | None) -> Lists:
    import polars as pl

    inner, size = column.dtype.inner, getattr(column.dtype, "size", None)
    _refuse_nesting(inner.is_nested(), label)
    lengths = (column.list if size is None else column.arr).len().cast(pl.Int64)
    width = common_length([lengths.fill_null(_NO_LIST).to_numpy()], label, width) or size or 0
    lacks_dtype = str(inner).endswith("Int128")  # In NumPy.

    def cells(chunk: Any) -> Any:
        flat = chunk.reshape((-1,)) if len(chunk) else pl.Series(dtype=inner)
        return flat.cast(pl.Float64) if lacks_dtype else flat

    chunks = [chunk for chunk in column.get_chunks() if len(chunk)] or [column]
    is_number = (inner.is_integer() or inner.is_float()) and not lacks_dtype
    is_view = is_number and not cells(chunks[0]).null_count()
    return Lists(chunks, width, lambda chunk: cells(chunk).to_numpy(), is_view)


def _from_objects(column: Any, label: Any, width: int | None) -> Lists | None:
    cells = column.to_numpy()
    if len(cells) and not _is_list(cells[0]):
        # Most columns of objects hold text, and are not worth a search for their gaps.
        is_gap = column.iloc[:1].isna().item()
        if not (is_gap and _is_list(cells[column.notna().to_numpy().argmax()])):
            return None
    lengths = np.fromiter((len(c) if _is_list(c) else _NO_LIST for c in cells), int, len(cells))
    width = common_length([lengths], label, width)

    def convert(chunk: Array) -> Array:
        try:
            matrix = np.array(chunk.tolist())
        except ValueError:  # Some entries are lists themselves.
            matrix = np.empty((0, 0, 0))
        _refuse_nesting(matrix.ndim > 2 or any(map(_is_list, matrix.flat[:1])), label)
        # NumPy would turn numbers among text into text.
        return np.array(chunk.tolist(), object) if matrix.dtype.kind in "SU" else matrix

    return Lists([cells], width, convert, False)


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
