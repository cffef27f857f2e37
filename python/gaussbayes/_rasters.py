"""Images as slabs of rows: their gaps, the maps that a model draws, and the pixels that teach it.

`gaussbayes.raster` and the command line both come through here.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ._batches import Batch, Reservoir, fit_batches
from ._engine.rows import BadRowError
from ._engine.threads import thread_count
from ._inputs.rows import Named
from ._inputs.schema import Schema
from ._models.base import Model
from ._scoring import TrainedModel, model_of
from ._support import Array, class_names, listed, new_result, spans, warn

# A slab is searched for gaps and then scored while it is still in the cache.
_SLAB_CELLS = 1 << 20
_GLANCE = 251  # At every so many pixels: a prime, which no image's width is likely to share.
_FEW_BANDS = 32  # NumPy is slow to reduce along so short an axis.
_DONORS = 256  # Of each slab.
# Where CF, rioxarray, the Open Data Cube and older xarrays declare no data.
_NODATA = ("_FillValue", "missing_value", "fill_value", "nodata", "nodatavals")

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
    conversion: Array | None = None  # A factor and a term for each band in use, from `conversion`.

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
        if self.conversion is not None:
            rows = rows * self.conversion[0]
            rows += self.conversion[1]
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


def declared_nodata(attrs: Mapping[str, Any]) -> list[Any]:
    """Return the values that the attributes of one band of a DataArray mark as no data."""
    return [value for key in _NODATA for value in np.ravel(attrs.get(key, ()))]


def gap_values(by_band: Sequence[Iterable[Any]], dtype: np.dtype[Any]) -> dict[Any, Array]:
    """Return the bands' values for no data as cells hold them, each with its mask of bands."""
    found: dict[Any, Array] = {}
    for band, values in enumerate(by_band):
        for value in values:
            for cell in _as_cells(value, dtype):
                found.setdefault(cell, np.zeros(len(by_band), bool))[band] = True
    return found


def _as_cells(value: Any, dtype: np.dtype[Any]) -> list[Any]:
    if value is None or value != value:
        return []
    with np.errstate(all="ignore"):
        cell = np.asarray(value).astype(dtype)[()]
    if dtype.kind != "f":
        return [cell] if cell.item() == value else []
    extreme = np.copysign(np.finfo(dtype).max, cell)  # Files round it, as to -3.40282e38.
    return [cell, extreme] if math.isclose(value, extreme, rel_tol=1e-5) else [cell]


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


# What a model remembers of its scene.


class Band(NamedTuple):
    """What a source declares of a band. A plain array declares nothing."""

    name: str | None = None
    key: Any = None  # Its coordinate or its file, which tell only of another order.
    scale: float | None = None
    offset: float = 0.0
    is_whole: bool = False


def remember(estimator: Any, bands: Sequence[Band], legend: Mapping[str, Any]) -> None:
    """Have a fitted estimator keep its bands, and the name and colour of each label's text."""
    scene = {"bands": [list(band) for band in bands], "legend": dict(legend)}
    estimator._adopt(model_of(estimator).with_schema(scene=scene))


def fitted_legend(schema: Schema) -> dict[str, Any]:
    """Return the legend that a model was told to `remember`."""
    return dict(schema.scene["legend"]) if schema.scene else {}


def fitted_bands(schema: Schema) -> list[Band]:
    """Return the bands that a model was fitted on, as far as it knows them."""
    stored = schema.scene["bands"] if schema.scene else [()] * schema.n_features
    bands = [Band(*fields) for fields in stored]
    if schema.feature_names is None:
        return bands
    pairs = zip(bands, schema.feature_names.tolist(), strict=True)
    return [band._replace(name=name) for band, name in pairs]


def in_order(bands: Sequence[Band], fitted: Sequence[Band]) -> list[int]:
    """Return the positions of a model's bands among as many that cannot go by name."""
    keys, wanted = [band.key for band in bands], [band.key for band in fitted]
    is_keyed = len(set(keys)) == len(keys) and set(keys) == set(wanted)
    order = list(map(keys.index, wanted)) if is_keyed else list(range(len(bands)))
    places = {band.name.casefold(): j for j, band in enumerate(fitted) if band.name}
    for j, position in enumerate(order):
        name = bands[position].name
        if name and (place := places.get(name.casefold(), j)) != j:
            raise ValueError(
                f"The band {name!r} is number {j + 1} here, and {place + 1} in the model. Put the "
                "bands in the model's order, or give them all names."
            )
    return order


def conversion(bands: Sequence[Band], fitted: Sequence[Band]) -> Array | None:
    """Return the factors and terms that store cells as the model's were, unless they are so.

    A model stays in the stored units of its first scene, so that most cells are scored in place.
    """
    found = np.tile([[1.0], [0.0]], len(bands))
    for j, pair in enumerate(zip(bands, fitted, strict=True)):
        (scale, offset), (to_scale, to_offset) = [(band.scale, band.offset) for band in pair]
        if not scale or not to_scale:
            continue
        if math.isclose(scale, to_scale, rel_tol=1e-7) and math.isclose(
            offset, to_offset, rel_tol=1e-7
        ):
            continue
        # Whole numbers without a scale may be measurements, or may have lost theirs.
        if any(band.is_whole and (band.scale, band.offset) == (1, 0) for band in pair):
            raise ValueError(
                f"Band {j + 1} has the scale {scale:g} and the offset {offset:g}, but the model's "
                f"had {to_scale:g} and {to_offset:g}. Declare them for the scene that lacks them, "
                "as with gdal_edit -scale -offset, or the attributes scale_factor and add_offset."
            )
        found[:, j] = scale / to_scale, (offset - to_offset) / to_scale
    return None if (found.T == [1, 0]).all() else found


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

    def attempt(index: Index, thorough: bool) -> bool:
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
                    return False
                place = slab.place(stand_in if error.row in blank else error.row, error.column)
                message = f"The image has {error.problem} at {place}. {error.advice}"
                raise ValueError(message.rstrip()) from None
        for out, layer in zip(outs, layers, strict=True):
            out[blank] = layer.fill
        return True

    # Unless a model marginalises, a first attempt takes the cells as they are: it fails on NaN, and
    # so finds that at no cost, and an integer that stands for no data hardly ever troubles it.
    def score(index: Index) -> bool:
        return attempt(index, marginalizes) or attempt(index, True)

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


class Part(NamedTuple):
    """Some of a scene, and maps of its labels, of where it has any, and of their groups."""

    image: Image
    labels: Array
    where: Array
    groups: Array | None = None
    decode: Callable[[Array], Array] = np.asarray  # Turns some of the labels into classes.


class Survey:
    """Gathers the labelled pixels that a model can use, and counts the others.

    ``unlabelled`` is the label for no class, or "auto". ``advice`` says how to set it. The
    ``known`` classes are those that the model already has.
    """

    def __init__(self, unlabelled: Any, advice: str, known: Iterable[Any] = ()) -> None:
        self._unlabelled, self._advice, self._known = unlabelled, advice, set(known)
        self._has_zeros, self._zero_may_be_class = False, 0 in self._known
        self.used, self.left_out = 0, 0

    def where_labelled(self, labels: Any, nodata: Sequence[Any]) -> Array:
        """Return which pixels have a label. Zeros have none, if nothing else marks such pixels."""
        if self._unlabelled != "auto":
            return is_labelled(labels, [*nodata, self._unlabelled])
        found, zeros = is_labelled(labels, nodata), np.asarray(labels) == 0
        self._has_zeros |= bool((found & zeros).any())
        self._zero_may_be_class |= any(nodata) or not (found | zeros).all()
        if self._has_zeros and self._zero_may_be_class:
            why = "0 is a class" if 0 in self._known else "they mark no data in another way"
            raise ValueError(f"The labels' zeros may or may not be a class: {why}. {self._advice}")
        return np.asarray(found & ~zeros)

    def pixels(self, parts: Iterable[Part], takes_gaps: bool) -> Iterator[Batch]:
        """Yield the pixels that a model can score, with NaN in any gaps."""
        for usable, _ in self._sorted(parts, takes_gaps):
            if len(usable.y):
                yield usable

    def fit(
        self,
        estimator: Any,
        parts: Iterable[Part],
        names: Sequence[str] | None,
        **options: Any,
    ) -> Any:
        """Do `fit_batches` on the pixels, with equal priors for a new model that is told none."""
        takes_gaps = hasattr(estimator, "kinds") or getattr(estimator, "missing", "") == "em"
        batches = self._lessons(parts, takes_gaps)
        if names is not None:
            batches = (batch._replace(X=Named(batch.X, names)) for batch in batches)
        # How large the training areas were drawn says nothing of the land cover. The classes of
        # scikit-learn, which have no costs, keep its defaults.
        is_untold = not self._known and hasattr(estimator, "costs") and estimator.priors is None
        if is_untold:
            estimator.priors = "uniform"
        try:
            return fit_batches(estimator, batches, noun="pixel", **options)
        except BaseException:
            if is_untold:
                estimator.priors = None
            raise

    def _sorted(self, parts: Iterable[Part], takes_gaps: bool) -> Iterator[tuple[Batch, Batch]]:
        """Yield each slab's labelled pixels: the usable ones, and the others with their gaps."""
        for image, labels, where, groups, decode in parts:
            for index in image.slabs():
                if not where[index].any():
                    continue
                slab, chosen = image.part(index), np.flatnonzero(image.flat(where[index]))
                X, gaps = slab.rows(chosen)
                if X.dtype.kind == "f":
                    _require_finite(X if gaps is None else _with_nan(X, gaps), slab, chosen)
                y = decode(image.flat(labels[index])[chosen])
                ids = None if groups is None else image.flat(groups[index])[chosen]
                usable = Batch(X, y, None, ids)
                others = _take(usable, slice(0))
                if gaps is not None:
                    is_out = _unusable(gaps, takes_gaps)
                    others = _take(usable, is_out)._replace(X=_with_nan(X[is_out], gaps[is_out]))
                    usable = _take(
                        usable._replace(X=_with_nan(X, gaps)) if takes_gaps else usable, ~is_out
                    )
                self.used, self.left_out = self.used + len(usable.y), self.left_out + len(others.y)
                yield usable, others
        if self.left_out and not self.used:
            raise ValueError(f"All {self.left_out:,} labelled pixels have no data in some band.")
        if not self.used:
            raise ValueError("No pixel has a label.")

    def _lessons(self, parts: Iterable[Part], takes_gaps: bool) -> Iterator[Batch]:
        """Yield the usable pixels, and at last those of the classes that would have none."""
        seen, donors, waiting = set(self._known), [], Reservoir()
        lacking: set[Any] = set()  # The classes of unusable pixels, until they are seen.
        partial: set[Any] = set()  # Those of them whose pixels have some bands.
        for usable, others in self._sorted(parts, takes_gaps):
            if len(usable.y):
                seen.update(np.unique(usable.y).tolist())
                donors.append(usable.X[:: math.ceil(len(usable.y) / _DONORS)].copy())
                yield usable
            if unseen := set(np.unique(others.y).tolist()) - seen:
                has_data = np.isin(others.y, list(unseen)) & ~np.isnan(others.X).all(axis=1)
                lacking |= unseen
                if has_data.any():
                    waiting.add(_take(others, has_data))
                    partial |= set(np.unique(others.y[has_data]).tolist())
        if lost := lacking - seen - partial:
            raise ValueError(
                f"No pixel of {_named_classes(lost)} has data. Remove those labels, or add others."
            )
        if partial := partial - seen:
            batch = waiting.batch()
            batch = _take(batch, np.isin(batch.y, list(partial)))
            self.used, self.left_out = self.used + len(batch.y), self.left_out - len(batch.y)
            yield _completed(batch, np.concatenate(donors))


def _completed(batch: Batch, donors: Array) -> Batch:
    """Fill gaps from random pixels of the other classes, so that those bands tell nothing."""
    warn(
        f"No pixel of {_named_classes(set(batch.y.tolist()))} has data in every band. Such a class "
        "is learnt from the bands that it has, and is spread like all the others in the rest."
    )
    drawn = np.random.default_rng(0).choice(donors, len(batch.y))
    return batch._replace(X=np.where(np.isnan(batch.X), drawn, batch.X).astype(donors.dtype))


def _require_finite(X: Array, slab: Image, chosen: Array) -> None:
    if np.isinf(X).any():
        row, column = np.argwhere(np.isinf(X))[0].tolist()
        raise ValueError(f"The image has infinity at {slab.place(chosen[row], column)}.")


def _take(batch: Batch, rows: Any) -> Batch:
    return Batch._make(None if field is None else field[rows] for field in batch)


def _named_classes(labels: set[Any]) -> str:
    return listed(class_names(np.array(sorted(labels), object)))
