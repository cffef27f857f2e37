"""What users pass as an image, and maps of the same kind: plain arrays, or xarray's."""

from __future__ import annotations

import numbers
import os
import sys
from typing import Any

import numpy as np

from .._support import Array
from .lazy import is_lazy
from .maps import Layer
from .pixels import Image

_NODATA = ("_FillValue", "nodata")  # The attributes of rioxarray and of the Open Data Cube.
_GEOGRAPHY = ("crs", "grid_mapping", "transform", "res", "resolution", "AREA_OR_POINT")


class Grid:
    """An array of pixels with an axis of bands."""

    def __init__(self, cells: Any, band_axis: Any, nodata: Any, names: list[str] | None) -> None:
        if cells.ndim < 2:
            raise ValueError(f"image needs axes of bands and pixels, not the shape {cells.shape}.")
        if not isinstance(band_axis, numbers.Integral) or not -cells.ndim <= band_axis < cells.ndim:
            raise ValueError(
                f"band_axis must be one of the image's {cells.ndim} axes, not {band_axis!r}. Only "
                "those of a DataArray have names."
            )
        self._axis = int(band_axis)
        self.image = Image(np.moveaxis(cells, self._axis, -1), nodata, names)

    def labels(self, labels: Any) -> tuple[Any, Any]:
        """Return a map of labels on this grid, and its own no-data value."""
        cells, shape = _cells(labels, "labels"), self.image.shape
        if cells.ndim == len(shape) + 1 and cells.shape[self._axis] == 1:  # As a file is read.
            cells = cells.squeeze(self._axis)
        if cells.shape != shape:
            raise ValueError(
                f"labels has shape {cells.shape}, but the image has {shape} pixels, and "
                f"{self.image.n_bands} bands along band_axis."
            )
        return cells, own_nodata(labels)

    def map(self, values: Any, name: str, layer: Layer, classes: Array) -> Any:
        """Return a map as the user gets it, with any classes in place of the bands."""
        return values if layer.width is None else np.moveaxis(values, -1, self._axis)


class NamedGrid(Grid):
    """A DataArray."""

    def __init__(self, array: Any, band_axis: Any, nodata: Any) -> None:
        if isinstance(band_axis, str) and band_axis not in array.dims:
            raise ValueError(f"The image has no dimension {band_axis!r}, only {array.dims}.")
        axis = array.dims.index(band_axis) if band_axis in array.dims else band_axis
        nodata = own_nodata(array) if nodata is None else nodata
        super().__init__(array.data, axis, nodata, None)
        self._array, self._band = array, array.dims[axis]
        self._dims = [dim for dim in array.dims if dim != self._band]
        self.image = Image(self.image.cells, nodata, _band_names(array, self._band))

    def labels(self, labels: Any) -> tuple[Any, Any]:
        if _is(labels, "DataArray"):
            extra = [dim for dim, n in labels.sizes.items() if n == 1 and dim not in self._dims]
            labels = labels.squeeze(extra)
            if set(labels.dims) == set(self._dims):
                labels = labels.transpose(*self._dims)
        found = super().labels(labels)
        for dim in self._dims:
            if dim in self._array.indexes and dim in getattr(labels, "indexes", ()):
                _require_same(dim, self._array[dim].values, labels[dim].values)
        return found

    def map(self, values: Any, name: str, layer: Layer, classes: Array) -> Any:
        array, dims = self._array, self._dims
        coords = {key: each for key, each in array.coords.items() if self._band not in each.dims}
        if layer.width is not None:
            dims = ["class" if dim == self._band else dim for dim in array.dims]
            coords["class"] = np.array(classes)
        attrs = {key: array.attrs[key] for key in _GEOGRAPHY if key in array.attrs}
        if np.dtype(layer.dtype).kind in "iuf" and not layer.refusal:
            attrs["_FillValue"] = np.dtype(layer.dtype).type(layer.fill)
        values = super().map(values, name, layer, classes)
        result = sys.modules["xarray"].DataArray(values, coords, dims, name, attrs)
        result.encoding = {k: v for k, v in array.encoding.items() if k in _GEOGRAPHY}
        return result


def as_grid(image: Any, band_axis: Any, nodata: Any) -> Grid:
    """Return the grid of anything that is an image."""
    if _is(image, "DataArray"):
        return NamedGrid(image, band_axis, nodata)
    return Grid(_cells(image, "image"), band_axis, nodata, None)


def _is(value: Any, name: str) -> bool:
    """Return whether a value is of one of xarray's classes, without importing it."""
    return isinstance(value, getattr(sys.modules.get("xarray"), name, ()))


def _cells(value: Any, name: str) -> Any:
    if _is(value, "Dataset"):
        raise TypeError(f"{name} is a Dataset. Choose a variable, or stack them: to_dataarray().")
    if isinstance(value, str | os.PathLike) or hasattr(value, "read_masks"):
        raise TypeError(
            f"{name} must be an array, not a file. Pass rasterio's read(masked=True), or use the "
            "command line."
        )
    cells = value.data if _is(value, "DataArray") else value
    return cells if is_lazy(cells) or np.ma.isMaskedArray(cells) else np.asarray(cells)


def own_nodata(array: Any) -> Any:
    """Return the no-data value that a DataArray declares, or None."""
    attrs = array.attrs if _is(array, "DataArray") else {}
    return next((attrs[key] for key in _NODATA if key in attrs), None)


def _band_names(array: Any, band: str) -> list[str] | None:
    names = array[band].values.tolist()
    # rioxarray numbers the bands, and keeps their descriptions apart, where no selection reaches.
    described = array.attrs.get("long_name")
    if isinstance(described, tuple) and names == list(range(1, len(described) + 1)):
        names = list(described) if len(set(described)) == len(described) else names
    return names if all(isinstance(name, str) and name for name in names) else None


def _require_same(dim: str, ours: Array, theirs: Array) -> None:
    """Raise unless two coordinates agree, to a hundredth of a pixel."""
    if ours.dtype.kind == "f" and len(ours) > 1:
        differs = abs(ours - theirs) > 0.01 * abs(np.diff(ours)).min()
    else:
        differs = ours != theirs
    if differs.any():
        at = differs.argmax()
        raise ValueError(
            f"labels is on another grid: its {dim}[{at}] is {theirs[at]}, and the image's is "
            f"{ours[at]}."
        )
