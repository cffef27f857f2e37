"""Fitting and predicting on images: arrays, masked arrays, memory maps and xarray's DataArrays."""

from __future__ import annotations

import numbers
import operator
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise, product
from typing import Any, TypeVar

import numpy as np

from ._models.base import Model
from ._models.density import Classification
from ._rasters import (
    Band,
    Image,
    Index,
    Layer,
    Part,
    Survey,
    Task,
    by_position,
    conversion,
    declared_nodata,
    draw,
    fitted_bands,
    gap_values,
    in_order,
    remember,
)
from ._scoring import model_of
from ._support import Array

__all__ = ["classify", "fit", "predict", "predict_proba"]

_Estimator = TypeVar("_Estimator")

_BAND_DIMENSIONS = ("band", "bands", "channel", "variable", "wavelength")
_OF_EACH_BAND = {"long_name", "nodatavals", "scales", "offsets"}
_GEOGRAPHY = ("crs", "grid_mapping", "transform", "res", "resolution", "AREA_OR_POINT")


def fit(
    estimator: _Estimator,
    image: Any,
    labels: Any,
    *,
    band_axis: int | str | None = None,
    nodata: Any = None,
    unlabelled: Any = "auto",
    groups: Any = None,
) -> _Estimator:
    """Fit an estimator on the pixels that have a label and data.

    The result equals ``estimator.fit`` on those pixels, to rounding. A call that fails leaves the
    estimator as it was.

    Parameters
    ----------
    estimator : estimator
        Any classifier of this package. One that fits from every cell (`MixedNB`, or
        ``missing="em"``) also takes the pixels that lack some bands. ``priors=None`` is set to
        ``"uniform"``, except in the twins of scikit-learn's classes.
    image, band_axis, nodata
        As in `predict`. Text band names become ``feature_names_in_``.
    labels : array, masked array or DataArray
        The class of each pixel, on the image's grid.
    unlabelled : scalar, None or "auto", default="auto"
        The label that stands for no class, as NaN, masked and no-data labels always do. "auto" is
        0, but refuses labels that have zeros beside any of those.
    groups : array or DataArray, optional
        The training area of each pixel. `GaussianBayesClassifierCV` keeps each in one fold.

    Returns
    -------
    estimator
        The one that was passed, now fitted.
    """
    grid = _Grid(image, band_axis, nodata)
    classes, blanks = grid.aligned(labels, "labels"), declared_nodata(getattr(labels, "attrs", {}))
    areas = None if groups is None else grid.aligned(groups, "groups")
    survey = Survey(unlabelled, "Pass unlabelled=None if they are, and unlabelled=0 if not.")

    def parts() -> Iterator[Part]:
        for index in _chunks(grid.image.cells):
            y = _computed(classes[index])
            if (where := survey.where_labelled(y, blanks)).any():
                part = grid.image.part(index)
                ids = None if areas is None else np.asarray(areas[index])
                yield Part(replace(part, cells=_computed(part.cells)), np.asarray(y), where, ids)

    survey.fit(estimator, parts(), grid.image.names)
    if any(map(any, grid.bands)):
        remember(estimator, grid.bands, {})
    return estimator


def predict(
    model: Any, image: Any, *, band_axis: int | str | None = None, nodata: Any = None, fill: Any = 0
) -> Any:
    """Return the class of each pixel.

    Parameters
    ----------
    model : estimator or TrainedModel
        Any fitted classifier of this package.
    image : array, masked array, memory map, DataArray or Dataset
        Of any real dtype and layout. It is read in place, but a Dataset's variables are stacked.
    band_axis : int or str, optional
        The axis of the bands, or that dimension's name. By default, a dimension such as ``"band"``,
        and otherwise the first. Bands with text names go by name.
    nodata : number or sequence of numbers, optional
        The value of a cell without data, or one for each band. NaN and masked cells never have
        any. By default, what a DataArray declares, as by ``_FillValue``.
    fill : scalar, default=0
        The label of a pixel that lacks a band, or all bands if the model marginalises. If there
        is such a pixel, it must not be a class.

    Returns
    -------
    ndarray or DataArray
        The image's shape without the bands. A DataArray keeps its coordinates and CRS, and is
        lazy if the image is.
    """
    model = model_of(model)
    layers = {"prediction": _class_layer(model.schema.classes, fill)}
    return _maps(model, _Grid(image, band_axis, nodata), _predict, layers)[0]


def predict_proba(
    model: Any, image: Any, *, band_axis: int | str | None = None, nodata: Any = None
) -> Any:
    """Return the posterior probability of each class at each pixel.

    Parameters
    ----------
    model, image, band_axis, nodata
        As in `predict`.

    Returns
    -------
    ndarray or DataArray
        With ``classes_`` in place of the bands, as the dimension ``"class"`` of a DataArray. A
        pixel without data has NaN.
    """
    model, grid = model_of(model), _Grid(image, band_axis, nodata)
    dtype = model.result_type(grid.image.cells)
    layers = {"probability": Layer(dtype, np.nan, len(model.schema.classes))}
    return _maps(model, grid, _predict_proba, layers)[0]


def classify(
    model: Any,
    image: Any,
    reject: float | None = None,
    *,
    by: str = "distance",
    band_axis: int | str | None = None,
    nodata: Any = None,
    fill: Any = 0,
) -> Classification:
    """Return each pixel's class with the evidence for it.

    Parameters
    ----------
    model : estimator or TrainedModel
        A fitted classifier that has the method ``classify``.
    image, band_axis, nodata, fill
        As in `predict`.
    reject, by
        The share of ordinary pixels to refuse, and by which distance, as in that method.

    Returns
    -------
    named tuple of maps
        ``label``, ``probability``, ``mahalanobis``, ``log_density`` and ``accepted``. A pixel
        without data has ``fill``, NaN and False. A refused one keeps its label.
    """
    model, grid = model_of(model), _Grid(image, band_axis, nodata)
    if not hasattr(scorer := by_position(model), "classify"):
        raise TypeError(f"classify needs distances, which a {model.estimator} lacks.")
    scorer.classify(np.empty((0, model.schema.n_features)), reject, by=by)  # Checks it now.
    evidence = Layer(model.result_type(grid.image.cells), np.nan)
    fields = [_class_layer(model.schema.classes, fill), *[evidence] * 3, Layer(bool, False)]
    layers = dict(zip(Classification._fields, fields, strict=True))
    return Classification(*_maps(model, grid, partial(_classify, reject, by), layers))


# Maps.


def _maps(model: Model, grid: _Grid, task: Task, layers: dict[str, Layer]) -> list[Any]:
    image, kinds = _matched(model, grid), list(layers.values())
    model = model.solved()  # Its errors and warnings reach the caller, and not a worker.
    maps = (_draw_lazily if _is_lazy(image.cells) else draw)(model, image, task, kinds)
    return list(map(partial(grid.map, classes=model.schema.classes), maps, layers, kinds))


def _predict(model: Any) -> Callable[..., None]:
    def compute(rows: Array, out: Array) -> None:
        if out.dtype == model.classes_.dtype:
            model.predict(rows, out=out)
        else:
            out[:] = model.predict(rows)

    return compute


def _predict_proba(model: Any) -> Callable[..., None]:
    return lambda rows, out: model.predict_proba(rows, out=out)


def _classify(reject: float | None, by: str, model: Any) -> Callable[..., None]:
    def compute(rows: Array, *outs: Array) -> None:
        for out, field in zip(outs, model.classify(rows, reject, by=by), strict=True):
            out[:] = field

    return compute


def _class_layer(classes: Array, fill: Any) -> Layer:
    """Return the layer of labels. It has their dtype if that holds the fill too."""
    value = np.asarray(fill)
    if value.ndim:
        raise ValueError(f"fill must be one value, not {fill!r}.")
    kinds, dtype = {classes.dtype.kind, value.dtype.kind}, np.dtype(object)
    if kinds <= set("biuf"):
        with np.errstate(all="ignore"):
            fits = np.array_equal(value.astype(classes.dtype), value, equal_nan=True)
        least = value.dtype if value.dtype.kind == "f" else np.min_scalar_type(value)
        dtype = classes.dtype if fits else np.promote_types(classes.dtype, least)
    elif len(kinds) == 1:
        dtype = np.promote_types(classes.dtype, value.dtype)
    refusal = (
        f"The image has pixels without data, and their fill, {fill!r}, is also a class. "
        "Pass another fill."
    )
    return Layer(dtype, fill, refusal=refusal if fill in classes.tolist() else "")


def _matched(model: Model, grid: _Grid) -> Image:
    """Return the image with the model's bands in use and in its units, or raise if it cannot."""
    schema, image, fitted = model.schema, grid.image, fitted_bands(model.schema)
    if schema.feature_names is not None and (names := image.names) is not None:
        if missing := [name for name in schema.columns if names.count(name) != 1]:
            how_many = "several bands" if missing[0] in names else "no band"
            raise ValueError(f"The image has {how_many} {missing[0]!r}. Its bands are {names}.")
        order = list(map(names.index, schema.columns))
    elif len(grid.bands) == len(fitted):
        order = in_order(grid.bands, fitted)
        given = None if image.names is None else np.array(image.names, object)
        schema.check(model.estimator, len(order), given, None)
    else:
        raise ValueError(
            f"The model takes {len(fitted)} bands, but the image has {len(grid.bands)} along "
            f"band_axis, in a grid of {image.shape}."
        )
    return replace(
        image,
        bands=None if order == list(range(len(grid.bands))) else order,
        conversion=conversion([grid.bands[j] for j in order], fitted),
    )


# Arrays and DataArrays.


class _Grid:
    """What the user passed as an image. Labels have to match it, and maps are of its kind."""

    def __init__(self, source: Any, band_axis: Any, nodata: Any) -> None:
        variables = {}
        if _is(source, "Dataset"):  # Its variables of fewer dimensions are such as the CRS.
            most = max((each.ndim for each in source.values()), default=0)
            variables = {name: each for name, each in source.items() if each.ndim == most}
            source = source[list(variables)].to_dataarray(band_axis := "variable")
        cells = _cells(source, "image")
        self._array: Any = source if _is(source, "DataArray") else None
        dims = () if self._array is None else source.dims
        if band_axis is None:
            band_axis = next((dim for dim in dims if str(dim).lower() in _BAND_DIMENSIONS), 0)
        if dims and isinstance(band_axis, str) and band_axis not in dims:
            raise ValueError(f"The image has no dimension {band_axis!r}, only {dims}.")
        axis = dims.index(band_axis) if band_axis in dims else band_axis
        if cells.ndim < 2:
            raise ValueError(f"image needs axes of bands and pixels, not the shape {cells.shape}.")
        if not isinstance(axis, numbers.Integral) or not -cells.ndim <= axis < cells.ndim:
            raise ValueError(
                f"band_axis must be one of the image's {cells.ndim} axes, not {band_axis!r}. Only "
                "those of a DataArray have names."
            )
        if cells.dtype.kind not in "biuf":
            raise ValueError(f"image must hold real numbers, but its dtype is {cells.dtype}.")
        self._axis = int(axis) % cells.ndim
        self._dims = [*dims[: self._axis], *dims[self._axis + 1 :]]
        self.bands, blanks = [Band()] * cells.shape[axis], [[None]] * cells.shape[axis]
        if dims:
            self.bands, blanks = _declared(source, dims[axis], list(variables.values()))
        if nodata is not None:
            blanks = [[value] for value in _each_band(nodata, len(self.bands))]
        names = [band.name for band in self.bands if band.name]
        self.image = Image(
            np.moveaxis(cells, self._axis, -1),
            gap_values(blanks, cells.dtype),
            names if len(names) == len(self.bands) else None,
        )

    def aligned(self, labels: Any, name: str) -> Any:
        """Return the cells of a map of labels or groups, which has to be on this grid."""
        if self._dims and _is(labels, "DataArray"):
            extra = [dim for dim, n in labels.sizes.items() if n == 1 and dim not in self._dims]
            labels = labels.squeeze(extra)
            if set(labels.dims) == set(self._dims):
                labels = labels.transpose(*self._dims)
        cells, shape = _cells(labels, name), self.image.shape
        if cells.ndim == len(shape) + 1 and cells.shape[self._axis] == 1:  # As a file is read.
            cells = cells.squeeze(self._axis)
        if cells.shape != shape:
            raise ValueError(
                f"{name} has shape {cells.shape}, but the image has {shape} pixels, and "
                f"{self.image.cells.shape[-1]} bands along band_axis."
            )
        for dim in self._dims:
            if dim in self._array.indexes and dim in getattr(labels, "indexes", ()):
                _require_same(name, dim, self._array[dim].values, labels[dim].values)
        return cells

    def map(self, values: Any, name: str, layer: Layer, classes: Array) -> Any:
        """Return a map as the user gets it, with any classes in place of the bands."""
        array, dims = self._array, self._dims
        values = values if layer.width is None else np.moveaxis(values, -1, self._axis)
        if array is None:
            return values
        coords = {key: each for key, each in array.coords.items() if {*each.dims} <= {*dims}}
        if layer.width is not None:
            dims = [*dims[: self._axis], "class", *dims[self._axis :]]
            coords["class"] = np.array(classes)
        attrs = {key: array.attrs[key] for key in _GEOGRAPHY if key in array.attrs}
        if np.dtype(layer.dtype).kind in "iuf" and not layer.refusal:
            attrs["_FillValue"] = np.dtype(layer.dtype).type(layer.fill)
        result = sys.modules["xarray"].DataArray(values, coords, dims, name, attrs)
        result.encoding = {key: each for key, each in array.encoding.items() if key in _GEOGRAPHY}
        return result


def _is(value: Any, name: str) -> bool:
    """Return whether a value is of one of xarray's classes, without importing it."""
    return isinstance(value, getattr(sys.modules.get("xarray"), name, ()))


def _cells(value: Any, name: str) -> Any:
    if _is(value, "Dataset"):
        raise TypeError(f"{name} is a Dataset. Choose one of its variables.")
    if isinstance(value, str | os.PathLike) or hasattr(value, "read_masks"):
        raise TypeError(
            f"{name} must be an array, not a file. Pass rasterio's read(masked=True), or use the "
            "command line."
        )
    cells = value.data if _is(value, "DataArray") else value
    return cells if _is_lazy(cells) or np.ma.isMaskedArray(cells) else np.asarray(cells)


def _each_band(nodata: Any, count: int) -> Array:
    values = np.array(nodata, object)
    is_number = [each is None or np.asarray(each).dtype.kind in "biuf" for each in values.flat]
    if values.shape not in ((), (count,)) or not all(is_number):
        raise ValueError(
            f"nodata must be a number, or one for each of the {count} bands, not {nodata!r}."
        )
    return np.broadcast_to(values, count)


def _declared(array: Any, dim: str, variables: list[Any]) -> tuple[list[Band], list[list[Any]]]:
    """Return the bands of a DataArray, or of the variables in it, and their values for no data."""
    keys, lists = array[dim].values.tolist(), {}
    for name in array.attrs.keys() & _OF_EACH_BAND:
        if np.ndim(values := array.attrs[name]) == 1:
            lists[name] = _selected(list(values), keys)
    described = lists.get("long_name", [None] * len(keys))
    bands, blanks = [], []
    for j, (key, own) in enumerate(zip(keys, variables or [array] * len(keys), strict=True)):
        attrs = array.attrs | {name: values[j] for name, values in lists.items()}
        attrs |= own.attrs if variables else {}
        name = key if isinstance(key, str) else described[j]
        if name is not key and described.count(name) > 1:
            name = None
        elif variables and re.fullmatch(r"band_\d+", str(key)):  # rioxarray's band_as_variable.
            name = own.attrs.get("long_name", name)
        scale = float(attrs.get("scale_factor", attrs.get("scales")) or 1)
        offset = float(attrs.get("add_offset", attrs.get("offsets")) or 0)
        place = str(key) if dim in array.coords else None
        bands.append(Band(name and str(name), place, scale, offset, own.dtype.kind != "f"))
        blanks.append(list(gap_values([declared_nodata(attrs)], own.dtype)))
    return bands, blanks


def _selected(values: list[Any], keys: list[Any]) -> list[Any]:
    """Return the entries for some bands. rioxarray lists a file's, whichever are selected."""
    if len(set(keys)) == len(keys) and set(keys) <= set(range(1, len(values) + 1)):
        return [values[int(key) - 1] for key in keys]
    if len(values) == len(keys):
        return values
    return [values[0] if len(set(values)) == 1 else None] * len(keys)


def _require_same(name: str, dim: str, ours: Array, theirs: Array) -> None:
    """Raise unless two coordinates agree, to a hundredth of a pixel."""
    if ours.dtype.kind == "f" and len(ours) > 1:
        differs = abs(ours - theirs) > 0.01 * abs(np.diff(ours)).min()
    else:
        differs = ours != theirs
    if differs.any():
        at = differs.argmax()
        raise ValueError(
            f"{name} is on another grid: its {dim}[{at}] is {theirs[at]}, and the image's is "
            f"{ours[at]}."
        )


# Dask arrays.


def _is_lazy(cells: Any) -> bool:
    return hasattr(cells, "map_blocks")


def _computed(cells: Any) -> Any:
    return cells.compute() if _is_lazy(cells) else cells


def _chunks(cells: Any) -> Iterator[Index]:
    """Yield the index of each chunk of pixels. An array in memory is one chunk."""
    chunks = cells.chunks[:-1] if _is_lazy(cells) else [(size,) for size in cells.shape[:-1]]
    edges = (pairwise(np.cumsum([0, *sizes]).tolist()) for sizes in chunks)
    return product(*([slice(*pair) for pair in pairs] for pairs in edges))


def _draw_lazily(model: Model, image: Image, task: Task, layers: Sequence[Layer]) -> list[Any]:
    """Do `draw` for each chunk, on demand."""
    import dask
    import dask.array as da

    job = dask.delayed((model, replace(image, cells=None), task, layers), traverse=False)
    cells, grid = image.cells.rechunk({-1: -1}), tuple(range(len(image.shape)))
    starts = [da.arange(n, chunks=(c,)) for n, c in zip(image.shape, cells.chunks, strict=False)]
    positions = [part for axis in grid for part in (starts[axis], (axis,))]
    last, meta = len(grid), np.empty((0,) * len(grid))
    tuples = da.blockwise(_draw_chunk, grid, job, None, cells, (*grid, last), *positions, meta=meta)

    def layer_of(k: int, layer: Layer) -> Any:
        new = {} if layer.width is None else {last: layer.width}
        meta = np.empty((0,) * (last + len(new)), layer.dtype)
        axes = (*grid, *new)
        return da.blockwise(operator.getitem, axes, tuples, grid, k, None, new_axes=new, meta=meta)

    return [layer_of(k, layer) for k, layer in enumerate(layers)]


def _draw_chunk(job: tuple[Any, ...], cells: list[Array], *positions: Array) -> list[Array]:
    model, image, task, layers = job
    n_jobs = max(model.arguments["n_jobs"] or 1, 1)  # Dask already runs a task on every core.
    chunk = replace(image, cells=cells[0], origin=[int(each[:1].sum()) for each in positions])
    return draw(model.with_params(n_jobs=n_jobs), chunk, task, layers)
