"""Screening in NumPy: the tests of docs/mathematics.md, and a second scoring of doubtful rows."""

from __future__ import annotations

import numpy as np

from .._support import Array, chunks
from .backend import Scorer
from .forms import Epilogue, Plan
from .rows import Rows
from .screens import DEVIANCE_ERROR, PROBABILITY_ERROR, ROUNDOFF

_LARGEST_ERROR = 2.0**40
# A class this far behind the best has a probability below one roundoff.
_NEGLIGIBLE = 40
# exp(e) - 1 < _GROWTH e, and exp(e) < _GROWTH, for e up to DEVIANCE_ERROR.
_GROWTH = 1.14
_FEWEST_FEATURES = 64


def beyond_doubt(
    plan: Plan, rows: Array, deviances: Array, epilogue: Epilogue, places: int
) -> Array:
    """Return which centred rows (n, d) keep their answer whatever the error of the scores."""
    assert plan.bound is not None
    K, relative, best = len(deviances), plan.bound.relative, deviances.min(axis=0)
    scaled = rows[:, : len(plan.bound.scales)] * plan.bound.scales.astype(rows.dtype)
    error = np.einsum("ij,ij->i", scaled, scaled) + plan.bound.constant + relative * np.abs(best)
    sure: Array = error < _LARGEST_ERROR
    chooses = epilogue in (Epilogue.LABELS, Epilogue.CLASSIFY)
    if chooses and plan.costs is None:
        sure &= (deviances <= best + 2 * error).sum(axis=0, dtype=np.int32) == 1
        if epilogue == Epilogue.LABELS:
            return sure
    if epilogue == Epilogue.TOP_K:
        top = np.sort(deviances, axis=0)[: places + 1]
        sure &= (np.diff(top, axis=0) > 2 * (error + relative * (top[:-1] - best))).all(axis=0)
    error += _NEGLIGIBLE * relative
    sure &= error < DEVIANCE_ERROR
    allowed = PROBABILITY_ERROR - (2 * K + 64) * ROUNDOFF
    costs = plan.costs if chooses and K > 1 else None
    if costs is None and (error < 4 * allowed).all():
        return sure
    odds = np.exp((best - deviances) / 2)
    total = odds.sum(axis=0)
    if costs is not None:
        least, second = np.partition(costs.T @ odds, 1, axis=0)[:2]
        sure &= second - least > total * (_GROWTH * error + (6 * K + 128) * ROUNDOFF)
    if epilogue != Epilogue.LABELS:
        sure &= error * np.minimum(0.25, _GROWTH * (total - 1)) < allowed
    return sure


class NumpyScreen:
    """Implements `Scorer`: ``precise`` answers the rows that ``quick`` fails."""

    def __init__(self, quick: Scorer, precise: Scorer) -> None:
        self._quick, self._precise = quick, precise

    def __call__(
        self,
        epilogue: int,
        X: Rows,
        values: Array | None,
        labels: Array | None,
        names: Array | None,
        n_jobs: int | None,
    ) -> Array | None:
        outputs = values, labels
        # For labels, converting other rows or testing narrow ones costs more than float32 saves.
        if values is None and (X.dtype != np.float32 or X.shape[1] < _FEWEST_FEATURES):
            return self._precise(epilogue, X, *outputs, names, n_jobs)
        doubtful = self._quick(epilogue, X, *outputs, names, n_jobs)
        if doubtful is None:
            return None
        failed = []
        for span in chunks(
            len(doubtful), X.shape[1] + sum(a[:1].size for a in outputs if a is not None)
        ):
            rows = doubtful[span]
            parts = [None if a is None else a[rows] for a in outputs]
            again = self._precise(epilogue, X[rows], parts[0], parts[1], names, n_jobs)
            for whole, part in zip(outputs, parts, strict=True):
                if whole is not None:
                    whole[rows] = part
            if again is not None:
                failed.append(rows[again])
        return np.concatenate(failed) if failed else None
