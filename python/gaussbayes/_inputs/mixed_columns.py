"""One column of any type, read as numbers or as categories."""

from __future__ import annotations

import abc
import numbers
import reprlib
from itertools import compress
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .._engine.backend import Backend
from .._engine.rows import BadRowError, Columns
from .._stats.mixed import BERNOULLI, CATEGORICAL, FLAGS, GAUSSIAN, Coded
from .._support import Array, cached
from .frames import numeric_column

# By name, so that pandas need not be imported.
_BLANK_TYPES = ("NoneType", "NAType", "NaTType")
# Up to this many rows, Python is quicker than a call into a data frame library.
_FEW_ROWS = 1024


class Place(NamedTuple):
    """Where a column stands in X, and the back end that reads it."""

    position: int
    label: Any
    backend: Backend


class Column(abc.ABC):
    """A column of X."""

    #: Whether its type says that it holds categories.
    is_declared = False

    def __init__(self, place: Place) -> None:
        self.place = place

    @abc.abstractmethod
    def natural_kind(self) -> str:
        """Return the kind that the column's type suggests."""

    @abc.abstractmethod
    def numbers(self) -> Any:
        """Return the cells for `Columns`, with NaN for the missing ones."""

    @abc.abstractmethod
    def categories(self) -> Coded:
        """Return the cells as categories."""

    def flags(self) -> Coded:
        """Return the cells as the categories False and True."""
        cells = Columns([self.numbers()]).arrays()[0]
        if cells.dtype == bool:
            return Coded(FLAGS, cells.astype(np.int8))
        gaps, ones = np.isnan(cells), cells == 1
        valid = gaps | ones | (cells == 0)
        if not valid.all():
            row = int(valid.argmin())
            advice = "A bernoulli column holds booleans, or 0 and 1. Give it another kind."
            raise BadRowError(f"{cells[row]:g}", row, self.place.position, advice)
        return Coded(FLAGS, ones.view(np.int8) - gaps.view(np.int8))

    def _unknown_type(self, name: object) -> TypeError:
        return TypeError(
            f"Column {self.place.label!r} of X holds {name} values, but a cell must be a string, a "
            "boolean or a number. Convert the column, or name it as 'categorical' in `kinds`."
        )


class ArrayColumn(Column):
    """A NumPy vector that does not hold objects."""

    def __init__(self, place: Place, cells: Array) -> None:
        super().__init__(place)
        self._cells = cells

    def natural_kind(self) -> str:
        if self._cells.dtype.kind not in "biufSU":
            raise self._unknown_type(self._cells.dtype)
        return {"b": BERNOULLI, "S": CATEGORICAL, "U": CATEGORICAL}.get(
            self._cells.dtype.kind, GAUSSIAN
        )

    def numbers(self) -> Array:
        if self.natural_kind() == CATEGORICAL:
            return ObjectColumn(self.place, self._cells.astype(object)).numbers()
        return self._cells

    def categories(self) -> Coded:
        distinct, codes = self.place.backend.encode(self._cells)
        return _coded(_as_python(distinct), codes)


class ObjectColumn(Column):
    """A vector of Python objects. Row i holds ``_objects[_picks[i]]``."""

    def __init__(self, place: Place, cells: Array) -> None:
        super().__init__(place)
        self._picks = np.arange(len(cells))
        # Parsers hand out one object for equal cells. Telling objects apart by their addresses
        # then leaves Python only a few to look at.
        if len(cells) > _FEW_ROWS and len(set(map(id, cells[:_FEW_ROWS]))) < _FEW_ROWS // 2:
            addresses, picks = place.backend.encode(np.frombuffer(cells.tobytes(), np.uintp))
            examples = np.empty(len(addresses), np.intp)
            examples[picks] = self._picks
            cells, self._picks = cells[examples], picks
        self._objects: list[Any] = cells.tolist()

    @cached
    def _types(self) -> set[type]:
        return set(map(type, self._objects))

    def natural_kind(self) -> str:
        if any(issubclass(each, str | bytes) for each in self._types):
            return CATEGORICAL
        if odd := sorted(each.__name__ for each in self._types if not _reads_as_number(each)):
            raise self._unknown_type(odd[0])
        present = ~np.isnan(self._as_numbers)
        is_flag = (isinstance(cell, bool | np.bool_) for cell in compress(self._objects, present))
        return BERNOULLI if present.any() and all(is_flag) else GAUSSIAN

    def numbers(self) -> Array:
        return self._as_numbers[self._picks]

    @cached
    def _as_numbers(self) -> Array:
        objects = self._objects
        if odd := {each for each in self._types if not _reads_as_number(each)}:
            row = int(np.array([type(cell) in odd for cell in objects])[self._picks].argmax())
            advice = "This column takes numbers: name it as 'categorical' in `kinds` if it is not."
            cell = reprlib.repr(objects[self._picks[row]])
            raise BadRowError(cell, row, self.place.position, advice)
        if blank := {each for each in self._types if each.__name__ in _BLANK_TYPES}:
            objects = [np.nan if type(cell) in blank else cell for cell in objects]
        return np.array(objects, np.float64)

    def categories(self) -> Coded:
        try:
            position = {cell: code for code, cell in enumerate(dict.fromkeys(self._objects))}
        except TypeError as error:
            label = self.place.label
            raise TypeError(f"Column {label!r} of X cannot be categories: {error}.") from None
        codes = np.fromiter(map(position.__getitem__, self._objects), np.int32, len(self._objects))
        return _coded(list(position), codes[self._picks])


class SeriesColumn(Column):
    """A column of a data frame that NumPy cannot view."""

    def __init__(self, place: Place, series: nw.Series[Any]) -> None:
        super().__init__(place)
        self._series, self._dtype = series, series.dtype
        self.is_declared = self._dtype in (nw.Categorical, nw.Enum)

    def _is_blank(self) -> bool:
        return self._series.null_count() == len(self._series)

    def _as_objects(self) -> ObjectColumn:
        return ObjectColumn(self.place, np.fromiter(self._series.to_list(), object))

    def natural_kind(self) -> str:
        if self._dtype == nw.Boolean:
            return BERNOULLI
        if self._dtype in (nw.String, nw.Categorical, nw.Enum, nw.Binary):
            return CATEGORICAL
        if self._dtype.is_numeric() or self._is_blank():
            return GAUSSIAN
        if self._dtype in (nw.Unknown, nw.Object):
            return self._as_objects().natural_kind()
        raise self._unknown_type(self._dtype)

    def numbers(self) -> Any:
        if self._dtype.is_numeric() or self._dtype == nw.Boolean:
            return numeric_column(self._series)
        if self._is_blank():
            return np.broadcast_to(np.nan, len(self._series))
        return self._as_objects().numbers()

    def categories(self) -> Coded:
        series, native, dtype = self._series, self._series.to_native(), self._dtype
        if len(series) <= _FEW_ROWS or dtype.is_nested() or dtype in (nw.Unknown, nw.Object):
            return self._as_objects().categories()
        # narwhals cannot factorize in one pass, as these two libraries do.
        if series.implementation.is_pandas_like():
            is_coded = native.dtype == "category" and len(native.cat.categories) <= len(series)
            cat = native.array
            codes, distinct = (cat.codes, cat.categories) if is_coded else native.factorize()
            return _coded(distinct.tolist(), codes)
        if series.implementation.is_pyarrow():
            if self.is_declared and len(native.chunk(0).dictionary) > len(series):
                native = native.cast(native.type.value_type)  # A slice keeps the whole dictionary.
            encoded = native.dictionary_encode().combine_chunks()
            codes = encoded.indices.cast("int32").fill_null(-1).to_numpy()
            return _coded(encoded.dictionary.to_pylist(), codes)
        # The distinct values stay in polars, since Python's objects would lose their dtype.
        distinct = native.drop_nulls().unique()
        if not len(distinct):
            return _coded([], np.broadcast_to(-1, len(series)))
        positions = np.arange(len(distinct), dtype=np.int32)
        codes = native.replace_strict(distinct, positions, default=-1)
        return _coded(distinct.to_list(), codes.to_numpy())


def as_view(cells: Any) -> Array | None:
    """Return a NumPy vector as it is, and the one that a pandas series holds, if it holds one."""
    if isinstance(cells, np.ndarray):
        return cells
    dtype = getattr(native := cells.to_native(), "dtype", None)
    return native.to_numpy() if isinstance(dtype, np.dtype) and dtype.kind in "Obiuf" else None


def as_column(place: Place, given: Any) -> Column:
    """Return the column for a NumPy vector or a narwhals series."""
    if (cells := as_view(given)) is None:
        return SeriesColumn(place, given)
    if isinstance(cells, np.ma.MaskedArray):
        blank = np.array(np.nan if cells.dtype.kind == "f" else None)
        cells = np.where(cells.mask, blank, cells.data)
    if cells.dtype.kind in "OT":
        return ObjectColumn(place, cells.astype(object, copy=False))
    return ArrayColumn(place, cells)


def _reads_as_number(cell_type: type) -> bool:
    if issubclass(cell_type, complex | np.complexfloating | np.timedelta64):
        return False
    return issubclass(cell_type, numbers.Number | np.bool_) or cell_type.__name__ in _BLANK_TYPES


def _as_python(cells: Any) -> Any:
    """Return the Python values of a NumPy array or scalar."""
    if cells.dtype.kind in "mM" and np.datetime_data(cells.dtype)[0] == "ns":
        cells = cells.astype(f"{cells.dtype.kind}8[us]")  # Or it would list integers.
    return cells.tolist()


def _coded(values: list[Any], codes: Array) -> Coded:
    """Return the column with plain Python values, and None for every kind of missing one."""
    if set(map(type, values)) != {str}:
        plain = (_as_python(value) if isinstance(value, np.generic) else value for value in values)
        values = [None if type(v).__name__ in _BLANK_TYPES or v != v else v for v in plain]
    return Coded(values, codes.astype(np.min_scalar_type(-1 - len(values)), copy=False))
