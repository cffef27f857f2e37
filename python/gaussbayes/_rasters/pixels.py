"""An image as slabs of rows, and which of their cells hold no data."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from .._support import Array, spans

# A slab is searched for gaps and then scored while it is still in the cache.
_SLAB_CELLS = 1 << 20
_GLANCE = 251  # At every so many pixels: a prime, which no image's width is likely to share.
_FEW_BANDS = 32  # NumPy is slow to reduce along so short an axis.


@dataclass(frozen=True)
class Image:
    """Cells with the bands along the last axis: an array, a masked array or a Dask array."""

    cells: Any
    nodata: Any = None  # None, a number, or one of either for each band.
    names: list[str] | None = None
    bands: list[int] | None = None  # Those in use, unless they are all, in order.
    origin: tuple[int, ...] | None = None  # Where a window lies in its scene.

    def __post_init__(self) -> None:
        if self.cells.dtype.kind not in "biuf":
            raise ValueError(f"image must hold real numbers, but its dtype is {self.cells.dtype}.")
        count, values = self.cells.shape[-1], np.array(self.nodata, object)
        is_number = [v is None or np.asarray(v).dtype.kind in "biuf" for v in values.flat]
        if values.shape not in ((), (count,)) or not all(is_number):
            raise ValueError(
                f"nodata must be a number, or one for each of the {count} bands, not "
                f"{self.nodata!r}."
            )

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of a map."""
        return tuple(self.cells.shape[:-1])

    @property
    def n_bands(self) -> int:
        """The number of bands in use."""
        return len(self.bands) if self.bands else int(self.cells.shape[-1])

    def window(self, cells: Any, origin: tuple[int, ...] | None = None) -> Image:
        """Return a part of this image, given its cells."""
        return replace(self, cells=cells, origin=origin)


class Pixels:
    """The pixels of an image that is not lazy, numbered in the order in which they are stored."""

    def __init__(self, image: Image) -> None:
        cells, self._image = image.cells, image
        self.axes = sorted(range(cells.ndim - 1), key=lambda axis: -abs(cells.strides[axis]))
        self.shape = tuple(cells.shape[axis] for axis in self.axes)
        self._cells = np.asarray(cells).transpose(*self.axes, -1)
        mask: Any = np.ma.getmask(cells)
        self._mask = None if mask is np.ma.nomask else mask.transpose(*self.axes, -1)
        values = np.broadcast_to(np.array(image.nodata, object), cells.shape[-1])
        self._nodata = [_as_cell(value, cells.dtype) for value in values[image.bands or ...]]

    def slabs(self) -> Iterator[tuple[slice, tuple[Any, ...]]]:
        """Yield the numbers of each slab's pixels, and its index."""
        most = max(_SLAB_CELLS // self._cells.shape[-1], 1)
        if not all(self.shape):
            return
        cut = next(k for k in range(len(self.shape)) if math.prod(self.shape[k + 1 :]) <= most)
        start, line = 0, math.prod(self.shape[cut + 1 :])
        for outer in np.ndindex(self.shape[:cut]):
            for span in spans(self.shape[cut], most // line):
                count = len(range(self.shape[cut])[span]) * line
                yield slice(start, start + count), (*outer, span)
                start += count

    def read(
        self, index: tuple[Any, ...], where: Array | None = None, *, thorough: bool = True
    ) -> tuple[Array, Any]:
        """Return a slab's rows, a view if its layout allows, and its gaps, or None if it has none.

        ``where`` chooses among the slab's pixels. Unless ``thorough``, scarce NaN may be missed.
        """

        def as_rows(cells: Array) -> Array:
            slab = cells[index]
            rows = slab.reshape(-1, slab.shape[-1]) if where is None else slab[where]
            return rows.T[self._image.bands].T if self._image.bands else rows

        rows = as_rows(self._cells)
        found = [] if self._mask is None else [as_rows(self._mask)]
        if rows.dtype.kind == "f" and np.isnan(rows[:: 1 if thorough else _GLANCE].min()):
            found.append(np.isnan(rows))
        for value in set(self._nodata) - {None}:
            if not _is_beyond(value, rows):
                applies = np.array([each is not None and each == value for each in self._nodata])
                found.append(rows == value if applies.all() else (rows == value) & applies)
        found = [gaps for gaps in found if gaps.any()]
        return rows, reduce(operator.or_, found) if found else None

    def as_map(self, values: Array) -> Array:
        """Return a view of a value, or a row of them, for each pixel, in the image's shape."""
        stored = values.reshape(self.shape + values.shape[1:])
        return np.moveaxis(stored, range(len(self.axes)), self.axes)

    def place(self, pixel: int, column: int | None) -> str:
        """Say where a cell is, as an index into the scene."""
        index = np.array(np.unravel_index(pixel, self.shape))[np.argsort(self.axes)]
        image = self._image
        where = f"pixel {tuple((index + (image.origin or 0)).tolist())}"
        if column is None:
            return where
        band = image.bands[column] if image.bands else column
        return f"{where}, band {image.names[band] if image.names else band!r}"


def _as_cell(value: Any, dtype: np.dtype[Any]) -> Any:
    """Return a no-data value as the cells hold it, or None if none of them can equal it."""
    if value is None or value != value:
        return None
    with np.errstate(all="ignore"):
        cell = np.asarray(value).astype(dtype)[()]
    return cell if dtype.kind == "f" or cell.item() == value else None


def _is_beyond(value: Any, rows: Array) -> bool:
    """Return whether a value is outside the cells' range, which is quicker to see than a match."""
    return bool(value < rows.min() if value <= rows[0, 0] else value > rows.max())


def unusable(gaps: Array, marginalizes: bool) -> Array:
    """Return which pixels lack a band, or for a model that can do without some, all bands."""
    combine = np.logical_and if marginalizes else np.logical_or
    if gaps.shape[1] > _FEW_BANDS:
        return np.asarray(combine.reduce(gaps, axis=1))
    return np.asarray(reduce(combine, gaps.T))


def with_nan(rows: Array, gaps: Array) -> Array:
    """Return a copy of rows that has NaN in the gaps."""
    copy = rows.astype(rows.dtype if rows.dtype.kind == "f" else np.float64)
    np.copyto(copy, np.nan, where=gaps)
    return copy


def is_labelled(labels: Any, blanks: Iterable[Any]) -> Array:
    """Return which pixels have a label: one that is not masked, NaN, None or among ``blanks``."""
    values = np.asarray(labels)
    found = (values == values) & ~np.ma.getmaskarray(labels)
    for blank in blanks:
        if blank is not None:
            found &= values != blank
    return np.asarray(
        found & np.not_equal(values, np.array(None)) if values.dtype == "O" else found
    )
