"""What one fit says of labelled rows that it has not seen.

Arrays have the rows along their last axis, which is 1 where all rows share a value.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._engine.backend import Sample
from .._engine.forms import Epilogue
from .._engine.rows import BadRowError, Rows, as_dense
from .._engine.running import Job, Runner
from .._support import CHUNK_CELLS, Array, Floats, spans
from .density import Density, Nearness, student_constants

# Rows beyond these limits add less than the noise of a fit, so a sample of them is used.
_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 200_000, 1_000, 1 << 22


def sampled(count: int, most: int) -> Array:
    """Return at most ``most`` positions below ``count``, in order, and the same ones each time."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False, shuffle=False))


class Picked(NamedTuple):
    """Some ``rows`` of X, few enough to hold all their scores."""

    X: Rows
    rows: Array
    n_jobs: int | None

    @classmethod
    def of(cls, X: Rows, width: int, n_jobs: int | None, among: Array | None = None) -> Picked:
        """Pick rows that get ``width`` scores each, from those where ``among`` is true."""
        most = min(max(_MOST_CELLS // width, _FEWEST_ROWS), _MOST_ROWS)
        if among is None:
            return cls(X, sampled(X.shape[0], most), n_jobs)
        return cls(X, np.flatnonzero(among)[sampled(int(among.sum()), most)], n_jobs)

    @classmethod
    def labelled(
        cls, sample: Sample, width: int, n_jobs: int | None
    ) -> tuple[Picked, Array, Floats]:
        """Pick among the rows of a sample that count, and return their codes and weights too."""
        X, codes, weights, _ = sample
        counts = codes >= 0 if weights is None else (codes >= 0) & (weights > 0)
        picked = cls.of(X, width, n_jobs, counts)
        rows = picked.rows
        return picked, codes[rows], np.ones(len(rows)) if weights is None else weights[rows]

    def parts(self) -> Iterator[tuple[slice, Floats]]:
        """Yield spans of the picked rows, with their cells."""
        size = max(8 * CHUNK_CELLS // self.X.shape[1], 1)
        for span in spans(len(self.rows), size):
            # A frame converts every row that it is asked to pick from, so it is sliced first.
            rows = self.rows[span]
            groups = np.split(rows, np.flatnonzero(np.diff(rows // size)) + 1)
            cells = [self.X[int(g[0]) : int(g[-1]) + 1][g - g[0]] for g in groups]
            yield span, np.vstack([as_dense(each) for each in cells])

    def values(self, model: Runner, epilogue: Epilogue, width: int) -> Floats:
        """Return the values (width, n) of an epilogue."""
        values = np.empty((width, len(self.rows)))
        for span, cells in self.parts():
            job = Job(epilogue, values[:, span].T, None, None, self.n_jobs)
            try:
                model.run(job, cells)
            except BadRowError as error:
                error.row = int(self.rows[span][error.row])
                raise
        return values


@dataclass(frozen=True)
class Scores:
    """The log joint of each Gaussian is ``constants - distances / 2``, in ``freedom`` dimensions.

    Without ``freedom`` they are no Gaussians, and cannot be given heavy tails. Where a class has
    several, ``owners`` holds the class of each.
    """

    codes: Array
    weights: Floats
    distances: Floats
    constants: Floats
    freedom: Array | None = None
    owners: Array | None = None
    n_classes: int = 0  # Needed with owners.

    @classmethod
    def of_log_joint(cls, codes: Array, weights: Floats, log_joint: Floats) -> Scores:
        """Return scores (K, n) that can only be tempered."""
        return cls(codes, weights, np.zeros((1, 1)), log_joint)

    def thinned(self, most: int) -> Scores:
        """Return the scores of at most so many of the rows."""
        if len(self.codes) <= most:
            return self
        rows, names = sampled(len(self.codes), most), ("distances", "constants", "freedom")
        arrays = {name: a for name in names if (a := getattr(self, name)) is not None}
        parts = {name: a.take(rows, axis=1) for name, a in arrays.items() if a.shape[1] > 1}
        return replace(self, codes=self.codes[rows], weights=self.weights[rows], **parts)

    def log_joint(self, df: float | None = None) -> Floats:
        """Return each class's log joint (K, n), with Gaussian tails or with Student's."""
        if df is None:
            joint = self.constants - self.distances * 0.5
        else:
            assert self.freedom is not None
            joint = self.distances * (1 / df)
            np.log1p(joint, out=joint)
            joint *= (df + self.freedom) / -2
            joint += self.constants + student_constants(df, self.freedom)
        if self.owners is None:
            return joint
        folded = np.full((self.n_classes, len(self.codes)), -np.inf)
        for k in np.unique(self.owners):
            own = joint[self.owners == k]
            top = np.nan_to_num(own.max(axis=0))
            with np.errstate(divide="ignore"):
                folded[k] = top + np.log(np.exp(own - top).sum(axis=0))
        return folded


class Distances(NamedTuple):
    """What rejection goes by: the squared distances to each class and to all rows together."""

    to_classes: Floats  # (K, n)
    to_all: Floats  # (n,)
    freedom: Array  # Of each distance to a class.
    costs: Floats | None  # They choose the label.


class Evidence(NamedTuple):
    """The scores of some rows, the priors in them, and their distances if the model can reject."""

    scores: Scores
    priors: Floats
    distances: Distances | None = None


def scores_of(density: Density, picked: Picked, codes: Array, weights: Floats) -> Scores:
    """Return the scores of the picked rows under each Gaussian of an uncalibrated density."""
    gaussians, each = density.gaussians, replace(density, sizes=None, costs=None)
    count, covariance = len(gaussians.means), gaussians.covariance
    distances = picked.values(Nearness.of(each), Epilogue.RAW, count)
    freedom = covariance.ranks[:, None]
    if density.marginalizes and len(codes):
        owners = np.arange(len(freedom))[:, None]
        ranks = [each.observed_ranks(cells, owners) for _, cells in picked.parts()]
        freedom = np.atleast_2d(np.hstack(ranks))
    if covariance.has_support or (freedom != covariance.ranks[:, None]).any():
        constants = picked.values(each, Epilogue.LOG_JOINT, count) + distances / 2
    else:
        bias, offset = gaussians.constants
        constants = offset - bias[:, None] / 2
    scores = Scores(codes, weights, distances, constants, freedom)
    if density.sizes is None:
        return scores
    return replace(scores, owners=density.owners, n_classes=len(density.sizes))
