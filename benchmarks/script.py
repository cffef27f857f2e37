"""The hardest peer: the NumPy script that an expert would write for one fitted model."""

import timeit
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import linalg, sparse

from reference import Gaussians

Scorer = Callable[[np.ndarray], np.ndarray]


def _chunks(X: np.ndarray, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, len(X), size))


def _widened(g: Gaussians, values: np.ndarray) -> np.ndarray:
    """Return the values with a zero in the last axis for each feature that does not count."""
    wide = np.zeros((*values.shape[:-1], len(g.counted)), np.float32)
    wide[..., g.counted] = values
    return wide


def linear_terms(g: Gaussians) -> tuple[list[np.ndarray], np.ndarray]:
    """Return the weights (d, K) of X, then those of its squares if naive, and the bias."""
    if g.model == "naive":
        precisions = g.roots**-2
        weights = [precisions * g.means, precisions / -2]
        bias = g.constants - (precisions * g.means**2).sum(axis=1) / 2
    else:
        centre = g.means.mean(axis=0)  # Small weights lose fewer digits, at no cost.
        weights = [linalg.cho_solve((g.roots[0], True), (g.means - centre).T).T]
        bias = g.constants - (weights[0] * (g.means + centre)).sum(axis=1) / 2
    return [_widened(g, each).T.copy() for each in weights], bias.astype(np.float32)


def _naive_scorers(g: Gaussians) -> Iterator[Scorer]:
    (B, A), bias = linear_terms(g)
    both = np.vstack([A, B])
    yield lambda X: np.hstack([X * X, X]) @ both + bias
    yield lambda X: (X * X) @ A + X @ B + bias


def _shared_scorers(g: Gaussians) -> Iterator[Scorer]:
    (weights,), bias = linear_terms(g)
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

    It keeps the formula and the chunk size that are fastest on X. A `scorer` of log joints takes
    the place of its own formulas.
    """

    def __init__(self, gaussians: Gaussians, X: np.ndarray, scorer: Scorer | None = None) -> None:
        self._n_classes = len(gaussians.means)
        scorers = {"naive": _naive_scorers, "shared": _shared_scorers, "full": _full_scorers}
        work = gaussians.roots.size if gaussians.model == "full" else gaussians.means.size

        def seconds_a_row(choice: tuple[Scorer, int]) -> float:
            self._score, self._chunk = choice
            rows = X[: max(self._chunk, min(2**16, 2**28 // work))]
            repeats = 3 if work * len(rows) < 2**33 else 1
            times = timeit.repeat(lambda: self.predict(rows), number=1, repeat=repeats)
            return min(times) / len(rows)

        sizes = [size for size in (128, 512, 1024, 2048, 8192) if size * self._n_classes < 2**27]
        formulas = [scorer] if scorer else scorers[gaussians.model](gaussians)
        score, _ = min(((score, 1024) for score in formulas), key=seconds_a_row)
        self._score, self._chunk = min(((score, size) for size in sizes), key=seconds_a_row)

    def _scores(self, X: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        for rows in _chunks(X, self._chunk):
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


class SharedScript:
    """The same for the distances and Fisher's scores of a shared model, in chunks of one size."""

    def __init__(self, g: Gaussians, directions: np.ndarray, chunk: int) -> None:
        inverse = linalg.lapack.dtrtri(g.roots[0], lower=1)[0]
        centre = g.means.mean(axis=0)
        means = (g.means - centre) @ inverse.T
        self._lower, self._centre = _widened(g, _widened(g, inverse).T).T, _widened(g, centre)
        self._slopes = _widened(g, -2 * means).T.copy()
        self._squares = np.square(means).sum(axis=1).astype(np.float32)
        self._constants = g.constants.astype(np.float32)
        self._directions, self._chunk = directions.astype(np.float32), chunk

    def _distances(self, X: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        white = linalg.blas.strmm(1, self._lower, (X - self._centre).T, lower=1, overwrite_b=1).T
        distances = np.matmul(white, self._slopes, out=out)
        distances += self._squares
        distances += np.einsum("ij,ij->i", white, white)[:, None]
        return distances

    def mahalanobis(self, X: np.ndarray) -> np.ndarray:
        distances = np.empty((len(X), len(self._squares)), np.float32)
        for rows in _chunks(X, self._chunk):
            self._distances(X[rows], distances[rows])
        return distances

    def classify(self, X: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return each row's label, its probability and distance, and the log density."""
        labels, values = np.empty(len(X), np.intp), np.empty((3, len(X)), np.float32)
        for rows in _chunks(X, self._chunk):
            distances = self._distances(X[rows])
            scores = self._constants - distances / 2
            labels[rows] = scores.argmax(axis=1)
            chosen = np.arange(len(scores)), labels[rows]
            best = scores[chosen]
            scores -= best[:, None]
            total = np.exp(np.maximum(scores, -60, out=scores), out=scores).sum(axis=1)
            values[:, rows] = 1 / total, distances[chosen], best + np.log(total)
        return labels, *values

    def transform(self, X: np.ndarray) -> np.ndarray:
        """Return the scores, up to a constant for each direction."""
        scores = np.empty((len(X), self._directions.shape[1]), np.float32)
        for rows in _chunks(X, self._chunk):
            np.matmul(X[rows] - self._centre, self._directions, out=scores[rows])
        return scores


def pooled_covariance(X: np.ndarray, y: np.ndarray, chunk: int = 2048) -> np.ndarray:
    """Fit a shared model with `dsyrk`. Small integers need no centring."""
    counts, d = np.bincount(y), X.shape[1]
    sums, products = np.zeros((len(counts), d)), np.zeros((d, d))
    for part in _chunks(X, chunk):
        rows, codes = X[part].astype(np.float64), y[part]
        members = (np.ones(len(rows)), codes, np.arange(len(rows) + 1))
        sums += sparse.csc_array(members, (len(counts), len(rows))) @ rows
        products += rows.T @ rows
    covariance = (products - sums.T / counts @ sums) / len(X)
    linalg.cho_solve(linalg.cho_factor(covariance), sums.T)
    return covariance
