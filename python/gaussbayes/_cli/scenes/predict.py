"""`gaussbayes predict MODEL scene.tif -o classes.tif`."""

from __future__ import annotations

from argparse import Namespace
from contextlib import closing
from typing import Any

import numpy as np

from ..._rasters.maps import Layer, draw
from ..._rasters.pixels import Image
from ..._support import Array
from ..._trained.loading import load_model
from ..._trained.variants import with_class_codes
from ..console import with_progress
from ..errors import UserError
from ..files.outputs import check_output
from ..models import probabilities_of
from ..pipeline import map_ahead
from ..policies import check_feature_count, check_reject, with_policy
from . import has_tiff_name
from .reading import open_scene
from .writing import new_map


def run(arguments: Namespace) -> None:
    """Classify a scene. One window is scored while the last is written and the next is read."""
    if not has_tiff_name(arguments.output or ""):
        raise UserError("the classes of a raster go to a GeoTIFF. Name one, as in -o classes.tif.")
    check_output(arguments.output, inputs=[arguments.model, arguments.file])
    model, _ = with_policy(load_model(arguments.model), arguments.missing)
    check_reject(model, arguments.reject)
    product, count = _Product(model.classes_, arguments), model.n_features_in_
    check_feature_count(len(arguments.features), count, "band")
    names, coded = list(getattr(model, "feature_names_in_", ())), with_class_codes(model)

    def classified(image: Image) -> tuple[Any, Array]:
        window = [(at, at + n) for at, n in zip(image.origin or (), image.shape, strict=True)]
        cells = draw(coded, image, product.compute, [product.layer])[0]
        return tuple(window), cells.transpose(2, 0, 1)

    with open_scene(arguments.file, arguments.gaps) as scene:
        bands = scene.find(arguments.features) or scene.match(names, count, "the model")
        shape = scene.window_shape(len(product.bands) * product.layer.dtype.itemsize)
        parts = with_progress(scene.parts(shape), scene.path, "pixels")
        maps = map_ahead(classified, (scene.read(part.window, bands) for part in parts))
        output = new_map(
            arguments.output, scene, product.layer, product.bands, product.tags, shape[0]
        )
        with output as file, closing(parts), closing(maps):
            for window, cells in maps:
                file.write(cells, window=window)


class _Product:
    """The bands of the output. A GeoTIFF has one type and one no-data value for all of them."""

    def __init__(self, classes: Array, arguments: Namespace) -> None:
        self._confidence, self._proba = arguments.confidence, arguments.proba
        self._reject = arguments.reject
        self.bands = ["prediction"]
        self.bands += ["confidence"] * self._confidence + ["accepted"] * (self._reject is not None)
        self.bands += [f"proba_{label}" for label in classes] * self._proba
        values = _pixel_values(classes)
        self.tags = {f"CLASS_{v}": str(label) for v, label in zip(values, classes, strict=True)}
        if self._confidence or self._proba:
            dtype, nodata = np.dtype(np.float32 if abs(values).max() <= 2**24 else float), np.nan
        else:
            taken = np.r_[values, [0, 1] * (self._reject is not None)].astype(np.int64)
            dtype, nodata = _type_with_room(taken)
        self.layer, self._values = Layer(dtype, nodata, len(self.bands)), values.astype(dtype)

    def compute(self, model: Any, rows: Array, out: Array) -> None:
        """Fill a row of ``out`` for each pixel, given the model that predicts class codes."""
        codes, bands = model.predict(rows), iter(out.T)
        self._values.take(codes, out=next(bands), mode="clip")
        found = None if self._reject is None else model.classify(rows, self._reject)
        if self._proba:
            shares = model.predict_proba(rows, out=out[:, -len(self._values) :])
        if self._confidence and found is not None:
            next(bands)[:] = found.probability
        elif self._confidence and self._proba:
            next(bands)[:] = shares[np.arange(len(codes)), codes]
        elif self._confidence:
            next(bands)[:] = probabilities_of(model, rows, codes)
        if found is not None:
            next(bands)[:] = found.accepted


def _pixel_values(classes: Array) -> Array:
    """Return the classes if a pixel can hold them, and otherwise numbers for them from 1 on."""
    labels = np.array(classes.tolist())
    is_held = labels.dtype.kind in "biuf" and classes.dtype.kind not in "mM"
    if is_held and abs(labels.astype(float)).max() < 2**31 - 1:
        return labels.astype(np.int64)
    return np.arange(1, len(classes) + 1)


def _type_with_room(values: Array) -> tuple[np.dtype[Any], int]:
    """Return the smallest type for some values and another that means no data, 0 if it is free."""
    for limits in np.iinfo("uint8"), np.iinfo("uint16"), np.iinfo("int16"), np.iinfo("int32"):
        nodata = limits.max if 0 in values else 0
        if limits.min <= values.min() and values.max() <= limits.max and nodata not in values:
            break
    return np.dtype(limits.dtype), nodata
