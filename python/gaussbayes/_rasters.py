"""Images as slabs of rows: their gaps, the maps that a model draws, and the pixels that teach it.

`gaussbayes.raster` and the command line both come through here.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ._batches import Batch
from ._engine.rows import BadRowError
from ._engine.threads import thread_count
from ._inputs.rows import Named
from ._models.base import Model
from ._scoring import TrainedModel
from ._support import Array, class_names, listed, new_result, spans, warn

# A slab is searched for gaps and then scored while it is still in the cache.
_SLAB_CELLS = 1 << 20
_GLANCE = 251  # At every so many pixels: a prime, which no image's width is likely to share.
_FEW_BANDS = 32  # NumPy is slow to reduce along so short an axis.

#: A slice along each axis of the pixels.
Index = tuple[slice, ...]


@dataclass(frozen=True)
class Image:
    """Cells with the bands along the last axis: an array, a masked array or a Dask array."""

    cells: Any
    nodata: dict[Any, Array]  # From `gap_values`.
    names: Sequence[str] | None = None
    bands: list[int] | None = None  # Those in use, unless they are all, in order.
    origin: Any = 0  # The index of its first pixel, if it is part of a scene.

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of a map."""
        return tuple(self.cells.shape[:-1])

    @property
    def axes(self) -> list[int]:
        """The axes of the pixels in the order of their storage, which is that of the rows."""
        return sorted(range(len(self.shape)), key=lambda axis: -abs(self.cells.strides[axis]))

    def part(self, index: Index) -> Image:
        """Return a view of some pixels."""
        origin = np.add(self.origin, [span.start for span in index])
        return replace(self, cells=self.cells[index], origin=origin)

    def slabs(self) -> Iterator[Index]:
        """Cut the pixels into small runs of consecutive rows."""
        room, sizes = _SLAB_CELLS // self.cells.shape[-1], [1] * len(self.shape)
        for axis in reversed(self.axes):
            sizes[axis] = max(room, 1)
            room //= max(self.shape[axis], 1)
        return itertools.product(*map(spans, self.shape, sizes))

    def flat(self, values: Array) -> Array:
        """Return an array on this grid with one axis for the pixels: a view, if it can be."""
        others = range(len(self.shape), values.ndim)
        return values.transpose(*self.axes, *others).reshape(-1, *values.shape[len(self.shape) :])

    def rows(self, chosen: Any = ..., *, thorough: bool = True) -> tuple[Array, Array | None]:
        """Return the chosen rows, and their gaps if any. Unless ``thorough``, NaN may be missed."""

        def in_use(cells: Array) -> Array:
            return self.flat(cells)[chosen].T[self.bands or ...].T

        rows, mask = in_use(np.asarray(self.cells)), np.ma.getmask(self.cells)
        found = [] if mask is np.ma.nomask else [in_use(np.asarray(mask))]
        if rows.dtype.kind == "f" and np.isnan(rows[:: 1 if thorough else _GLANCE].min()):
            found.append(np.isnan(rows))
        for value, bands in self.nodata.items():
            # That a value is beyond the cells' range is quicker to see than a match.
            if not (value < rows.min() if value <= rows[0, 0] else value > rows.max()):
                matches = rows == value
                found.append(matches if bands.all() else matches & bands[self.bands or ...])
        found = [gaps for gaps in found if gaps.any()]
        return rows, reduce(operator.or_, found) if found else None

    def place(self, row: int, column: int | None) -> str:
        """Say where a cell of the rows is, as an index into the scene."""
        stored = np.unravel_index(row, [self.shape[axis] for axis in self.axes])
        index = np.array(stored)[np.argsort(self.axes)] + self.origin
        where = f"pixel {tuple(index.tolist())}"
        if column is None:
            return where
        band = self.bands[column] if self.bands else column
        return f"{where}, band {self.names[band] if self.names else band!r}"


def own_nodata(array: Any) -> Any:
    """Return the no-data value that a DataArray declares, or None."""
    attrs = getattr(array, "attrs", {})
    return attrs.get("_FillValue", attrs.get("nodata"))


def gap_values(by_band: Sequence[Iterable[Any]], dtype: np.dtype[Any]) -> dict[Any, Array]:
    """Return the bands' values for no data as cells hold them, each with its mask of bands."""
    found: dict[Any, Array] = {}
    for band, values in enumerate(by_band):
        for value in values:
            if value is None or value != value:
                continue
            with np.errstate(all="ignore"):
                cell = np.asarray(value).astype(dtype)[()]
            if dtype.kind == "f" or cell.item() == value:
                found.setdefault(cell, np.zeros(len(by_band), bool))[band] = True
    return found


def _unusable(gaps: Array, takes_gaps: bool) -> Array:
    """Return which pixels lack a band, or for a model that can do without some, all bands."""
    combine = np.logical_and if takes_gaps else np.logical_or
    if gaps.shape[1] > _FEW_BANDS:
        return np.asarray(combine.reduce(gaps, axis=1))
    return np.asarray(reduce(combine, gaps.T))


def _with_nan(rows: Array, gaps: Array) -> Array:
    copy = rows.astype(rows.dtype if rows.dtype.kind == "f" else np.float64)
    np.copyto(copy, np.nan, where=gaps)
    return copy


# Maps.

#: Given a model, returns the function that takes rows, and fills an array for each layer.
Task = Callable[[TrainedModel], Callable[..., None]]


class Layer(NamedTuple):
    """One map, with a value or ``width`` values for each pixel, and ``fill`` for no data."""

    dtype: Any
    fill: Any
    width: int | None = None
    refusal: str = ""  # Why the fill cannot be used, if it cannot.


def by_position(model: Model) -> TrainedModel:
    """Return what scores a model's bands without their names."""
    return TrainedModel(model.with_schema(feature_names=None, column_labels=None))


def draw(model: Model, image: Image, task: Task, layers: Sequence[Layer]) -> list[Array]:
    """Return a map for each layer, with any width along its last axis."""
    maps = [_new_map(layer, image) for layer in layers]
    slabs, marginalizes = list(image.slabs()), model.posterior.marginalizes
    # Threads take whole slabs, so that they share the search for gaps too.
    workers = min(thread_count(model.arguments["n_jobs"]), len(slabs))
    compute = task(by_position(model.with_params(n_jobs=1) if workers > 1 else model))

    # Unless a model marginalises, a first attempt takes the cells as they are: it fails on NaN, and
    # so finds that at no cost, and an integer that stands for no data hardly ever troubles it.
    def score(index: Index, thorough: bool = marginalizes) -> None:
        slab, outs = image.part(index), [image.flat(each[index]) for each in maps]
        (rows, gaps), blank, stand_in = slab.rows(thorough=thorough), np.arange(0), 0
        if gaps is not None:
            is_blank = _unusable(gaps, marginalizes)
            blank, stand_in = np.flatnonzero(is_blank), int(is_blank.argmin())
        if len(blank) and (refusal := "".join(layer.refusal for layer in layers)):
            raise ValueError(refusal)
        if len(blank) < len(rows):
            if gaps is not None and (thorough or rows.dtype.kind == "f"):
                # Scoring a stand-in costs less than gathering and scattering all the others.
                rows = _with_nan(rows, gaps) if marginalizes else rows.copy(order="K")
                rows[blank] = rows[stand_in]
            try:
                compute(rows, *outs)
            except BadRowError as error:
                if not thorough:
                    return score(index, thorough=True)
                place = slab.place(stand_in if error.row in blank else error.row, error.column)
                message = f"The image has {error.problem} at {place}. {error.advice}"
                raise ValueError(message.rstrip()) from None
        for out, layer in zip(outs, layers, strict=True):
            out[blank] = layer.fill

    pool = ThreadPoolExecutor(max(workers, 1))
    try:
        list((pool.map if workers > 1 else map)(score, slabs))
    finally:
        pool.shutdown(cancel_futures=True)
    return maps


def _new_map(layer: Layer, image: Image) -> Array:
    """Return room for a layer that is stored as the image is, so that its slabs are views."""
    count, axes = math.prod(image.shape), image.axes
    room = new_result((count,) if layer.width is None else (count, layer.width), layer.dtype)
    if layer.width is not None and abs(image.cells.strides[-1]) != image.cells.itemsize:
        room = room.reshape(layer.width, count).T
    stored = room.reshape(*(image.shape[axis] for axis in axes), *room.shape[1:])
    return np.moveaxis(stored, range(len(axes)), axes)


# Labelled pixels.


def is_labelled(labels: Any, blanks: Iterable[Any]) -> Array:
    """Return which pixels have a label: one that is not masked, NaN, None or among ``blanks``."""
    values = np.asarray(labels)
    found = (values == values) & ~np.ma.getmaskarray(labels)
    if values.dtype == object:
        found &= np.not_equal(values, np.array(None))
    for blank in blanks:
        if blank is not None:
            found &= values != blank
    return np.asarray(found)


class Survey:
    """Gathers the labelled pixels that an estimator can use, and counts the others."""

    def __init__(self, estimator: Any, names: Sequence[str] | None) -> None:
        self._takes_gaps = hasattr(estimator, "kinds") or getattr(estimator, "missing", "") == "em"
        self._names = names
        self.used, self.left_out = 0, 0

    def batches(self, parts: Iterable[tuple[Image, Array, Array]]) -> Iterator[Batch]:
        """Yield the rows of parts of images, which come with labels and `is_labelled` of those."""
        kept: set[Any] = set()
        lacking: set[Any] = set()
        for image, labels, where in parts:
            for index in image.slabs():
                if not where[index].any():
                    continue
                chosen = np.flatnonzero(image.flat(where[index]))
                X, is_kept = self._rows(image.part(index), chosen)
                y = image.flat(labels[index])[chosen]
                lacking.update(y[~is_kept].tolist())
                kept.update(np.unique(y[is_kept]).tolist())
                self.used, self.left_out = self.used + len(X), self.left_out + len(y) - len(X)
                yield Batch(X if self._names is None else Named(X, self._names), y[is_kept])
        if self.left_out and not self.used:
            raise ValueError(f"All {self.left_out:,} labelled pixels have no data in some band.")
        if not self.used:
            raise ValueError("No pixel has a label.")
        if lost := lacking - kept:
            which = listed(class_names(np.array(sorted(lost), object)))
            warn(f"The model lacks {which}: every such pixel has no data in some band.")

    def _rows(self, slab: Image, chosen: Array) -> tuple[Array, Array]:
        """Return the usable rows among some pixels, and which those are."""
        (X, gaps), is_kept = slab.rows(chosen), np.ones(len(chosen), bool)
        if gaps is not None:
            is_kept = ~_unusable(gaps, self._takes_gaps)
            X = (_with_nan(X, gaps) if self._takes_gaps else X)[is_kept]
        if X.dtype.kind == "f" and len(bad := np.argwhere(np.isinf(X))):
            place = slab.place(chosen[is_kept][bad[0, 0]], int(bad[0, 1]))
            raise ValueError(f"The image has infinity at {place}.")
        return X, is_kept
