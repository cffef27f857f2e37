"""Fitting and predicting on images: arrays, masked arrays, memory maps and xarray's DataArrays."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ._model.gaussian.classify import Classification
from ._rasters.grids import Grid, as_grid
from ._rasters.lazy import computed, draw_lazily, is_lazy, windows
from ._rasters.maps import Layer, Task, class_layer, draw, for_pixels, matched
from ._rasters.pixels import is_labelled
from ._support import Array
from ._trained.model import trained_model

__all__ = ["classify", "fit", "predict", "predict_proba"]

_Estimator = TypeVar("_Estimator")


def fit(
    estimator: _Estimator,
    image: Any,
    labels: Any,
    *,
    band_axis: int | str = 0,
    nodata: Any = None,
    unlabelled: Any = 0,
) -> _Estimator:
    """Fit an estimator on the pixels that have a label and data.

    The result equals ``estimator.fit`` on those pixels, to rounding. A call that fails leaves the
    estimator as it was.

    Parameters
    ----------
    estimator : estimator
        Any classifier of this package. One that fits from every cell (`MixedNB`, or
        ``missing="em"``) also takes the pixels that lack some bands.
    image, band_axis, nodata
        As in `predict`. Text band names become ``feature_names_in_``.
    labels : array, masked array or DataArray
        The class of each pixel, on the image's grid.
    unlabelled : scalar or None, default=0
        The label that stands for no class, as NaN and masked labels always do.

    Returns
    -------
    estimator
        The one that was passed, now fitted.
    """
    from ._rasters.learning import Survey

    if isinstance(estimator, type) or not hasattr(estimator, "_current"):
        raise TypeError(f"estimator must be a classifier of gaussbayes, not {estimator!r}.")
    grid, survey = as_grid(image, band_axis, nodata), Survey(estimator)
    scene, (classes, own_nodata) = grid.image, grid.labels(labels)

    def batches() -> Iterator[tuple[Array, Array]]:
        for window in windows(scene.cells):
            y = computed(classes[window])
            if (where := is_labelled(y, [unlabelled, own_nodata])).any():
                origin = tuple(span.start for span in window)
                part = scene.window(computed(scene.cells[window]), origin)
                yield from survey.batches(part, y, where)

    return survey.fit(estimator, batches(), scene.names)


def predict(
    model: Any, image: Any, *, band_axis: int | str = 0, nodata: Any = None, fill: Any = 0
) -> Any:
    """Return the class of each pixel.

    Parameters
    ----------
    model : estimator or TrainedModel
        Any fitted classifier of this package.
    image : array, masked array, memory map or DataArray
        Of any real dtype and layout. It is read in place.
    band_axis : int or str, default=0
        The axis of the bands, or that dimension's name. Bands with text names go by name.
    nodata : number or sequence of numbers, optional
        The value of a cell without data, or one for each band. NaN and masked cells never have
        any. By default, a DataArray's attribute ``_FillValue`` or ``nodata``.
    fill : scalar, default=0
        The label of a pixel that lacks a band, or all bands if the model marginalises. If there
        is such a pixel, it must not be a class.

    Returns
    -------
    ndarray or DataArray
        The image's shape without the bands. A DataArray keeps its coordinates and CRS, and is
        lazy if the image is.
    """
    layers = {"prediction": class_layer(trained_model(model).classes_, fill)}
    return _maps(model, as_grid(image, band_axis, nodata), _predict, layers)[0]


def predict_proba(model: Any, image: Any, *, band_axis: int | str = 0, nodata: Any = None) -> Any:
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
    trained, grid = trained_model(model), as_grid(image, band_axis, nodata)
    dtype = trained._result_type(grid.image.cells)
    layers = {"probability": Layer(dtype, np.nan, len(trained.classes_))}
    return _maps(model, grid, _predict_proba, layers)[0]


def classify(
    model: Any,
    image: Any,
    reject: float | None = None,
    *,
    band_axis: int | str = 0,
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
    reject : float, optional
        The share of ordinary pixels to refuse, as in that method.

    Returns
    -------
    named tuple of maps
        ``label``, ``probability``, ``mahalanobis``, ``log_density`` and ``accepted``. A pixel
        without data has ``fill``, NaN and False. A refused one keeps its label.
    """
    trained, grid = trained_model(model), as_grid(image, band_axis, nodata)
    if not hasattr(trained, "classify"):
        raise TypeError(f"classify needs distances, which a {trained._estimator} lacks.")
    for_pixels(trained).classify(np.empty((0, trained.n_features_in_)), reject)  # Checks it now.
    evidence = Layer(trained._result_type(grid.image.cells), np.nan)
    fields = [class_layer(trained.classes_, fill), *[evidence] * 3, Layer(bool, False)]
    layers = dict(zip(Classification._fields, fields, strict=True))
    return Classification(*_maps(model, grid, partial(_classify, reject), layers))


def _maps(model: Any, grid: Grid, task: Task, layers: dict[str, Layer]) -> list[Any]:
    trained = trained_model(model)
    image, kinds = matched(trained, grid.image), list(layers.values())
    trained._fit.solved()  # Its errors and warnings reach the caller, and not a worker.
    if is_lazy(image.cells):
        maps = draw_lazily(model, image, task, kinds)
    else:
        maps = draw(trained, image, task, kinds)
    return list(map(partial(grid.map, classes=trained.classes_), maps, layers, kinds))


def _predict(model: Any, rows: Array, out: Array) -> None:
    if out.dtype == model.classes_.dtype:
        model.predict(rows, out=out)
    else:
        out[:] = model.predict(rows)


def _predict_proba(model: Any, rows: Array, out: Array) -> None:
    model.predict_proba(rows, out=out)


def _classify(reject: float | None, model: Any, rows: Array, *outs: Array) -> None:
    for out, field in zip(outs, model.classify(rows, reject), strict=True):
        out[:] = field
