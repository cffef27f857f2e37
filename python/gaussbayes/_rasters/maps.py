"""From a model and an image to maps."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._engine.rows import BadRowError
from .._engine.threads import thread_count
from .._support import Array, new_result
from .._trained.model import TrainedModel
from .pixels import Image, Pixels, unusable, with_nan

#: Takes a model, rows, and for each layer the array to fill.
Task = Callable[..., None]


class Layer(NamedTuple):
    """One map, with a value or ``width`` values for each pixel, and ``fill`` for no data."""

    dtype: Any
    fill: Any
    width: int | None = None
    refusal: str = ""  # Why the fill cannot be used, if it cannot.


def class_layer(classes: Array, fill: Any) -> Layer:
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


def matched(model: TrainedModel, image: Image) -> Image:
    """Return the image with the model's bands in use, or raise if it lacks them."""
    fitted, names = model._schema.feature_names, image.names
    if fitted is not None and names is not None:
        wanted = fitted.tolist()
        if missing := [name for name in wanted if names.count(name) != 1]:
            how_many = "several bands" if missing[0] in names else "no band"
            raise ValueError(f"The image has {how_many} {missing[0]!r}. Its bands are {names}.")
        return image if wanted == names else replace(image, bands=list(map(names.index, wanted)))
    if image.n_bands != model.n_features_in_:
        raise ValueError(
            f"The model takes {model.n_features_in_} bands, but the image has {image.n_bands} "
            f"along band_axis, in a grid of {image.shape}."
        )
    model._check_features(image.n_bands, None if names is None else np.array(names, object), None)
    return image


def for_pixels(model: TrainedModel, **arguments: Any) -> Any:
    """Return the model that takes bands by position, with other arguments for scoring."""
    schema = model._schema._replace(feature_names=None, column_labels=None)
    return replace(model, _schema=schema, _arguments={**model._arguments, **arguments})


def draw(model: TrainedModel, image: Image, task: Task, layers: Sequence[Layer]) -> list[Array]:
    """Return a map for each layer, with any width along its last axis."""
    pixels, marginalizes = Pixels(image), model._fit.posterior_model.marginalizes
    slabs = list(pixels.slabs())
    # Threads take whole slabs, so that they share the search for gaps too.
    workers = min(thread_count(model._arguments["n_jobs"]), len(slabs))
    model = for_pixels(model, n_jobs=1) if workers > 1 else for_pixels(model)
    outputs = [_new_output(layer, image) for layer in layers]

    # Unless a model marginalises, a first attempt takes the cells as they are: it fails on NaN, and
    # so finds that at no cost, and an integer that stands for no data hardly ever troubles it.
    def score(span: slice, index: tuple[Any, ...], thorough: bool = marginalizes) -> None:
        rows, gaps = pixels.read(index, thorough=thorough)
        parts, blank, stand_in = [output[span] for output in outputs], np.arange(0), 0
        if gaps is not None:
            is_blank = unusable(gaps, marginalizes)
            blank, stand_in = np.flatnonzero(is_blank), int(is_blank.argmin())
        if len(blank) and (refusal := "".join(layer.refusal for layer in layers)):
            raise ValueError(refusal)
        if len(blank) < len(rows):
            if gaps is not None and (thorough or rows.dtype.kind == "f"):
                # Scoring a stand-in costs less than gathering and scattering all the others.
                rows = with_nan(rows, gaps) if marginalizes else rows.copy(order="K")
                rows[blank] = rows[stand_in]
            try:
                task(model, rows, *parts)
            except BadRowError as error:
                if not thorough:
                    return score(span, index, thorough=True)
                row = stand_in if error.row in blank else error.row
                place = pixels.place(span.start + row, error.column)
                message = f"The image has {error.problem} at {place}. {error.advice}"
                raise ValueError(message.rstrip()) from None
        for part, layer in zip(parts, layers, strict=True):
            part[blank] = layer.fill

    if workers > 1:
        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(score, *zip(*slabs, strict=True)))
    else:
        for slab in slabs:
            score(*slab)
    return list(map(pixels.as_map, outputs))


def _new_output(layer: Layer, image: Image) -> Array:
    """Return room for a layer, which is stored band by band if the image is."""
    count = math.prod(image.shape)
    if layer.width is None:
        return new_result((count,), layer.dtype)
    room = new_result((count, layer.width), layer.dtype)
    is_by_pixel = abs(image.cells.strides[-1]) == image.cells.itemsize
    return room if is_by_pixel else room.reshape(layer.width, count).T
