"""How things are drawn: colours, regions, points and their names."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._support import Array, Floats, require
from ._content import class_codes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

plt = require("matplotlib.pyplot", extra="plot")

_RESOLUTION = 600
_MOST_POINTS = 5000
_MOST_LEGEND_ENTRIES = 20
_MOST_NAMED_CENTRES = 60
# Without this, matplotlib reads what lies between two dollar signs as a formula.
PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def new_axes() -> Axes:
    ax: Axes = plt.subplots(layout="constrained")[1]
    return ax


def class_colours(count: int) -> Floats:
    """Return (count, 3): a colour for each class."""
    if count <= 10:
        return np.array(plt.colormaps["tab10"].colors[:count])
    # Steps of the golden ratio keep neighbouring classes far apart on the colour scale.
    return np.asarray(plt.colormaps["turbo"](np.arange(count) * 0.618034 % 1)[:, :3])


def limits_around(points: Floats) -> Floats:
    """Return (2, 2): for each axis, a range with a margin around the points."""
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = np.where(high > low, 0.05 * (high - low), 1 + 0.05 * np.abs(high))
    return np.column_stack([low - margin, high + margin])


def fill_regions(ax: Axes, model: Any, points: Floats, colours: Floats) -> None:
    """Tint the axes by prediction: around the points, or within limits that are already set."""
    limits = limits_around(points)
    if not ax.get_autoscalex_on():
        limits[0] = ax.get_xlim()
    if not ax.get_autoscaley_on():
        limits[1] = ax.get_ylim()
    centres = (np.arange(_RESOLUTION) + 0.5) / _RESOLUTION
    xs, ys = limits[:, :1] + np.diff(limits) * centres
    grid = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        codes = class_codes(model, grid, None).reshape(_RESOLUTION, _RESOLUTION)
    tints, (left, right, bottom, top) = 0.8 + 0.2 * colours, limits.ravel()
    ax.imshow(tints[codes], origin="lower", extent=(left, right, bottom, top), aspect="auto")
    ax.set(xlim=(left, right), ylim=(bottom, top))


def scatter(ax: Axes, points: Floats, codes: Array, colours: Floats) -> None:
    # In a random order, so that no class lies on top of the others.
    shown = np.random.default_rng(0).permutation(len(points))[:_MOST_POINTS]
    (xs, ys), size = points[shown].T, 14 if len(shown) <= 1000 else 5
    ax.scatter(xs, ys, s=size, color=colours[codes[shown]], alpha=0.7, linewidths=0)


def name_axes(ax: Axes, names: Sequence[str]) -> None:
    ax.set_xlabel(names[0], **PLAIN_TEXT)
    ax.set_ylabel(names[1], **PLAIN_TEXT)


def name_centres(ax: Axes, classes: Array, centres: dict[Any, Floats]) -> None:
    """Write each class's label at its centre, if a legend would have too many colours to match."""
    if _MOST_LEGEND_ENTRIES < len(classes) <= _MOST_NAMED_CENTRES:
        style = {"size": "small", "ha": "center", "va": "center", "clip_on": True, **PLAIN_TEXT}
        backing = {"boxstyle": "round,pad=0.15", "color": "white", "alpha": 0.75}
        for k, (x, y) in centres.items():
            ax.text(x, y, str(classes[k]), bbox=backing, **style)


def add_legend(ax: Axes, classes: Array, colours: Floats, **placing: Any) -> None:
    if len(classes) > _MOST_LEGEND_ENTRIES:
        return
    handles = [plt.Line2D([], [], color=colour, marker="o", linestyle="") for colour in colours]
    # The labels go in afterwards, since a legend drops those that start with an underscore.
    blanks, columns = ["class"] * len(classes), 1 + (len(classes) > 10)
    legend = ax.legend(
        handles, blanks, fontsize="small", **{"loc": "best", "ncols": columns, **placing}
    )
    for text, label in zip(legend.get_texts(), classes, strict=True):
        text.set(text=str(label), **PLAIN_TEXT)
