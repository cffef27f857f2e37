"""Images whose cells are Dask arrays."""

from __future__ import annotations

import copy
import operator
from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import Any

import numpy as np

from .._support import Array
from .._trained.model import TrainedModel, trained_model
from .maps import Layer, Task, draw, for_pixels
from .pixels import Image


def is_lazy(cells: Any) -> bool:
    """Return whether these cells are a Dask array."""
    return hasattr(cells, "map_blocks")


def windows(cells: Any) -> Iterator[tuple[slice, ...]]:
    """Yield the index of each chunk of pixels. An array in memory is one chunk."""
    chunks = cells.chunks[:-1] if is_lazy(cells) else [(size,) for size in cells.shape[:-1]]
    edges = (pairwise(np.cumsum([0, *sizes]).tolist()) for sizes in chunks)
    return product(*([slice(*pair) for pair in pairs] for pairs in edges))


def computed(cells: Any) -> Any:
    """Return cells in memory, with their mask."""
    return cells.compute() if is_lazy(cells) else cells


def draw_lazily(model: Any, image: Image, task: Task, layers: Sequence[Layer]) -> list[Any]:
    """Do `draw` for each chunk, on demand. Later changes to an estimator have no effect."""
    import dask
    import dask.array as da

    # An estimator pickles, and the model inside it does not.
    snapshot = model if isinstance(model, TrainedModel) else copy.copy(model)
    template = image.window(np.empty((0, image.cells.shape[-1]), image.cells.dtype))
    job = dask.delayed((snapshot, template, task, layers), traverse=False)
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
    model, template, task, layers = job
    trained = trained_model(model)
    n_jobs = max(trained._arguments["n_jobs"] or 1, 1)  # Dask already runs a task on every core.
    image = template.window(cells[0], tuple(int(each[:1].sum()) for each in positions))
    return draw(for_pixels(trained, n_jobs=n_jobs), image, task, layers)
