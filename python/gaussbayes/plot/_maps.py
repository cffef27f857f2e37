"""The picture of a class map."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from .._rasters.grids import own_nodata
from .._rasters.pixels import is_labelled
from .._support import Array, Floats
from ._drawing import add_legend, class_colours, name_axes, new_axes, plt

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PIXELS = 2000  # Along a side. No figure shows more.
_GREY = 0.92


def class_map(labels: Any, ax: Axes | None = None) -> Axes:
    """Show a map of classes, with a legend beside it.

    Parameters
    ----------
    labels : array, masked array or DataArray of shape (height, width)
        Numbers or text. NaN, masked pixels and a DataArray's ``_FillValue`` stay blank, and 0 is
        light grey. A DataArray's coordinates give the axes.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib Axes
    """
    labels = labels if hasattr(labels, "shape") else np.asarray(labels)
    labels = labels[0] if labels.ndim == 3 and len(labels) == 1 else labels  # As a file is read.
    if labels.ndim != 2 or not labels.size:
        raise ValueError(f"labels must have a height and a width, not the shape {labels.shape}.")
    step = math.ceil(max(labels.shape) / _MOST_PIXELS)
    cells = np.asanyarray(labels[::step, ::step])
    shown = is_labelled(cells, [own_nodata(labels)])
    values = np.asarray(cells)[shown]
    # Objects may be text with a fill of 0, which do not sort together.
    classes, codes = np.unique(values.astype(str) if values.dtype == "O" else values, False, True)
    if classes.dtype.kind == "f":
        if (classes != np.round(classes)).any() or np.isinf(classes).any():
            raise ValueError("labels holds numbers that are not whole, and so are no classes.")
        classes = classes.astype(np.int64)
    colours, picture = _colours_of(classes), np.zeros((*cells.shape, 4), np.uint8)
    picture[shown] = (255 * np.c_[colours, np.ones(len(colours))]).round().astype(np.uint8)[codes]

    ax = new_axes() if ax is None else ax
    (top, bottom), (left, right) = _edges(labels, 0), _edges(labels, 1)
    ax.imshow(picture, interpolation="nearest", extent=(left, right, bottom, top))
    ax.ticklabel_format(style="plain", useOffset=False)
    ax.locator_params(nbins=5)
    name_axes(ax, [str(dim) for dim in getattr(labels, "dims", ["", ""])][::-1])
    if len(classes):
        placing = {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": 1, "frameon": False}
        add_legend(ax, classes, colours, **placing)
    return ax


def _colours_of(classes: Array) -> Floats:
    """Give small numbers their own colours, so that maps agree even if one lacks a class."""
    is_zero = classes.astype(str) == "0"
    if classes.dtype.kind in "iu" and np.isin(classes, range(21)).all():
        pairs = np.array(plt.colormaps["tab20"].colors)
        colours = np.r_[pairs[::2], pairs[1::2]][classes.astype(int) - 1]
    else:
        colours = np.empty((len(classes), 3))
        colours[~is_zero] = class_colours(int((~is_zero).sum()))
    colours[is_zero] = _GREY
    return np.asarray(colours)


def _edges(labels: Any, axis: int) -> tuple[float, float]:
    """Return where the first pixel begins along an axis, and where the last one ends."""
    count = labels.shape[axis]
    centres = labels[labels.dims[axis]].values if hasattr(labels, "dims") else np.arange(count)
    first, last = map(float, centres[[0, -1]]) if centres.dtype.kind in "iuf" else (0, count - 1)
    half = (last - first) / (count - 1) / 2 if count > 1 else 0.5
    return first - half, last + half
