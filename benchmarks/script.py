"""The hardest peer: the NumPy script that an expert would write for one fitted model."""

import timeit
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import linalg

from reference import Gaussians

Scorer = Callable[[np.ndarray], np.ndarray]


def _widened(g: Gaussians, values: np.ndarray) -> np.ndarray:
    """Return the values with a zero in the last axis for each feature that does not count."""
    wide = np.zeros((*values.shape[:-1], len(g.counted)), np.float32)
    wide[..., g.counted] = values
    return wide


def _naive_scorers(g: Gaussians) -> Iterator[Scorer]:
    precisions = g.roots**-2
    A, B = (_widened(g, weights).T for weights in (precisions / -2, precisions * g.means))
    both = np.vstack([A, B])
    bias = (g.constants - (precisions * g.means**2).sum(axis=1) / 2).astype(np.float32)
    yield lambda X: np.hstack([X * X, X]) @ both + bias
    yield lambda X: (X * X) @ A + X @ B + bias


def _shared_scorers(g: Gaussians) -> Iterator[Scorer]:
    centre = g.means.mean(axis=0)  # Small weights lose fewer digits, at no cost.
    weights = linalg.cho_solve((g.roots[0], True), (g.means - centre).T).T
    bias = g.constants - (weights * (g.means + centre)).sum(axis=1) / 2
    weights, bias = _widened(g, weights).T.copy(), bias.astype(np.float32)
    yield lambda X: X @ weights + bias


def _full_scorers(g: Gaussians) -> Iterator[Scorer]:
    inverses = np.array([linalg.lapack.dtrtri(root, lower=1)[0] for root in g.roots]) / np.sqrt(2)
    uppers = _widened(g, _widened(g, inverses).transpose(0, 2, 1))
    means, bias = _widened(g, g.means), g.constants.astype(np.float32)
    trmm = partial(linalg.get_blas_funcs("trmm", dtype=np.float32), 1, lower=1, overwrite_b=1)

    def triangular(X: np.ndarray, order: str) -> np.ndarray:
        X = np.asarray(X, order=order)
        centred, squares = np.empty_like(X), np.empty((len(bias), len(X)), np.float32)
        for mean, upper, total in zip(means, uppers, squares, strict=True):
            np.subtract(X, mean, out=centred)
            if order == "C":
                white = trmm(upper.T, centred.T).T
            else:
                white = trmm(upper.T, centred, side=1, trans_a=1)
            np.einsum("ij,ij->i", white, white, out=total)
        return bias - squares.T

    yield partial(triangular, order="C")
    yield partial(triangular, order="F")
    if len(g.counted) <= 64:  # One product for all classes has twice the flops, but fewer calls.
        weights, shifts = np.hstack(uppers), np.einsum("kj,kji->ki", means, uppers)

        def stacked(X: np.ndarray) -> np.ndarray:
            white = (X @ weights).reshape(len(X), *shifts.shape)
            white -= shifts
            return bias - np.einsum("ikj,ikj->ik", white, white)

        yield stacked


class Script:
    """What an expert writes with BLAS: in float32, in chunks and with no checks.

    It keeps the formula and the chunk size that are fastest on X.
    """

    def __init__(self, gaussians: Gaussians, X: np.ndarray) -> None:
        self._n_classes = len(gaussians.means)
        scorers = {"naive": _naive_scorers, "shared": _shared_scorers, "full": _full_scorers}
        work = gaussians.roots.size if gaussians.model == "full" else gaussians.means.size

        def seconds_a_row(choice: tuple[Scorer, int]) -> float:
            self._score, self._chunk = choice
            rows = X[: max(self._chunk, min(2**16, 2**28 // work))]
            repeats = 3 if work * len(rows) < 2**33 else 1
            times = timeit.repeat(lambda: self.predict(rows), number=1, repeat=repeats)
            return min(times) / len(rows)

        sizes = (128, 512, 1024, 2048, 8192)
        choices = [(score, 1024) for score in scorers[gaussians.model](gaussians)]
        score, _ = min(choices, key=seconds_a_row)
        self._score, self._chunk = min(((score, size) for size in sizes), key=seconds_a_row)

    def _scores(self, X: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        for start in range(0, len(X), self._chunk):
            rows = slice(start, start + self._chunk)
            yield rows, self._score(X[rows].astype(np.float32, copy=False))

    def predict(self, X: np.ndarray) -> np.ndarray:
        labels = np.empty(len(X), np.intp)
        for rows, scores in self._scores(X):
            labels[rows] = scores.argmax(axis=1)
        return labels

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        probabilities = np.empty((len(X), self._n_classes), np.float32)
        for rows, scores in self._scores(X):
            scores -= scores.max(axis=1, keepdims=True)
            np.exp(np.maximum(scores, -60, out=scores), out=scores)  # Subnormal numbers are slow.
            np.divide(scores, scores.sum(axis=1, keepdims=True), out=probabilities[rows])
        return probabilities
