"""Where dropping classes or screening in low precision cannot pay.

These should cost little over dense scoring: the model's own float64 plan, with neither of them.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from cells import REAL_GRID, RealCell
from datasets import Split, data_file
from gaussbayes._engine.forms import Epilogue
from table import Row, table
from tables.real import in_batches


def overlapping(data: Split) -> Split:
    return data._replace(y=np.random.default_rng(0).permutation(data.y))


def noise(data: Split) -> Split:
    """Shuffle each column on its own, which leaves rows that are far from every class."""
    return data._replace(X_test=np.random.default_rng(0).permuted(data.X_test, axis=0))


def out_of_scope(data: Split) -> Split:
    rows = np.load(data_file("clinc150_minilm.npz"))["X_out_of_scope"]
    return data._replace(X_test=rows.astype(np.float32))


def varied(name: str, change: Callable[[Split], Split]) -> RealCell:
    cell = REAL_GRID[name]
    n = 2048 if name == "CLINC full" else cell.n
    data = cache(lambda: change(cell.data()))
    return RealCell(name, cell.model, n, data, **cell.settings)


def dense(cell: RealCell) -> Callable[[], np.ndarray]:
    """Return the call that labels the cell's rows by scoring every class in float64."""
    model = cell.ours._current()._fit.posterior_model
    scorer = model.packed(model._posterior_plan or model.distance_plan)

    def predict() -> np.ndarray:
        labels = np.empty(len(cell.X), cell.ours.classes_.dtype)
        scorer(Epilogue.LABELS, cell.X, None, labels, cell.ours.classes_, None)
        return labels

    return predict


WIDE = ["CLINC naive", "CLINC shared", "CLINC full", "zip full", "Pines full"]
CASES = {
    f"{name}, {change.__name__.replace('_', ' ')}": varied(name, change)
    for name in WIDE
    for change in (overlapping, noise, out_of_scope)
    if change is not out_of_scope or name.startswith("CLINC")
}


@table("`predict` on overlapping classes, and on rows from no class", CASES)
def rows(row: Row, cell: RealCell) -> None:
    row.ours("ms", partial(cell.ours.predict, cell.X), cell.check)
    row.peer("dense", dense(cell), cell.check)


@table("`predict` on small batches of real data", [REAL_GRID[n] for n in [*WIDE, "letter full"]])
def batches(row: Row, cell: RealCell) -> None:
    for size in (1, 8, 64, 512):
        in_batches(row, f"n={size} µs", cell, size)


@table("`fit` and the first `predict`, which prepares the model", [REAL_GRID[n] for n in WIDE])
def first_call(row: Row, cell: RealCell) -> None:
    def check(labels: np.ndarray) -> None:
        assert cell.wrong(labels) == 0

    for size in (1, 512):
        X = cell.X[:size]
        row.ours(f"n={size} ms", lambda X=X: cell.fit(cell.new()).predict(X), check)
