"""scikit-learn's ways to estimate a class's covariance, and to pool those of all classes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..._engine.backend import Backend, Sample
from ..._engine.rows import as_dense
from ..._stats.estimate import as_one_class, automatic_intensities, shrink
from ..._stats.moments import Moments, diagonals
from ..._support import Floats, spans

# A pooled model holds the scatter of only so many classes at a time: this many cells in all.
_BATCH_CELLS = 1 << 22
# Up to this many cells, a scatter for each class is cheaper than a weight for each row.
_CACHED_CELLS = 1 << 17


class Pooled(NamedTuple):
    """The classes' counts and means, and one covariance for them all."""

    counts: Floats
    means: Floats
    covariance: Floats
    moments: Moments | None  # Of the rows as they are, if their correlations were gathered.

    @classmethod
    def of(cls, moments: Moments, covariance: Floats) -> Pooled:
        """Take all but the covariance from statistics of any kind."""
        kept = None if moments.kind == "diagonal" else moments
        return cls(moments.weights, moments.means, covariance, kept)


@dataclass(frozen=True)
class CovarianceRule:
    """The arguments ``shrinkage`` and ``covariance_estimator``."""

    shrinkage: float | str | None = None
    estimator: Any = None

    @classmethod
    def checked(cls, arguments: Mapping[str, Any], refusal: str) -> CovarianceRule:
        """Return the rule, unless arguments conflict. ``refusal`` is for an estimator with svd."""
        solver, shrinkage = arguments["solver"], arguments["shrinkage"]
        estimator = arguments["covariance_estimator"]
        if solver == "svd" and shrinkage is not None:
            raise NotImplementedError("shrinkage not supported with 'svd' solver. Use 'eigen'.")
        if solver == "svd" and estimator is not None:
            raise ValueError(f"{refusal}. Use solver='eigen'.")
        if estimator is not None and shrinkage:
            raise ValueError(
                "covariance_estimator and shrinkage parameters are not None. Only one of the two "
                "can be set."
            )
        return cls(shrinkage, estimator)

    @property
    def is_linear(self) -> bool:
        """Whether it is the same to pool first and apply the rule after."""
        return self.estimator is None and self.shrinkage != "auto"

    def shrunk(self, covariances: Floats) -> Floats:
        """Apply a linear rule to a stack (m, d, d), in place."""
        if self.shrinkage:
            intensities = np.full(len(covariances), float(self.shrinkage))
            shrink(covariances, intensities, "spherical", np.ones(covariances.shape[1], bool))
        return covariances

    def each_class(self, backend: Backend, sample: Sample) -> tuple[Moments, Floats]:
        """Return the classes' statistics, and their covariances (K, d, d)."""
        if self.estimator is not None:
            moments = Moments.of(backend, sample, "diagonal")
            return moments, np.array([self._delegated(sample, k) for k in range(sample.n_classes)])
        moments = Moments.of(backend, sample, "full")
        if self.shrinkage == "auto":
            return moments, _ledoit_wolf(backend, sample, moments)
        return moments, self.shrunk(moments.stacked_scatter() / moments.weights[:, None, None])

    def pooled(self, backend: Backend, sample: Sample, priors: Floats | None) -> Pooled:
        """Average the classes' covariances by ``priors``, or by default their frequencies."""
        (n, d), K = sample.X.shape, sample.n_classes
        if self.is_linear and priors is None:
            moments = Moments.of(backend, sample, "pooled")
            return Pooled.of(moments, self.shrunk(moments.stacked_scatter() / n)[0])
        if K * d * d <= (_CACHED_CELLS if self.is_linear else _BATCH_CELLS):
            moments, covariances = self.each_class(backend, sample)
            shares = moments.weights / n if priors is None else priors
            return Pooled.of(moments, np.einsum("k,kij->ij", shares, covariances))
        if self.is_linear and priors is not None:
            return self._weighted(backend, sample, priors)
        moments, total = Moments.of(backend, sample, "diagonal"), np.zeros((d, d))
        shares = moments.weights / n if priors is None else priors
        for span, batch in _class_batches(sample):
            total += np.einsum("k,kij->ij", shares[span], self.each_class(backend, batch)[1])
        return Pooled.of(moments, total)

    def total(self, backend: Backend, sample: Sample, moments: Moments | None) -> Floats:
        """Return the covariance of all rows together, from `Pooled.moments` if they suffice."""
        if moments is None or not self.is_linear:
            as_one = Sample(sample.X, np.zeros_like(sample.codes), None, 1)
            return np.asarray(self.each_class(backend, as_one)[1][0])
        scatter = as_one_class(backend, moments.reduced("pooled")).stacked_scatter()
        return np.asarray(self.shrunk(scatter / len(sample.codes))[0])

    def _weighted(self, backend: Backend, sample: Sample, priors: Floats) -> Pooled:
        """Pool in one matrix, by giving each row its share of its class's prior."""
        counts = np.bincount(sample.codes).astype(np.float64)
        weighted = sample._replace(weights=(priors / counts)[sample.codes])
        moments = Moments.of(backend, weighted, "pooled")
        covariance = self.shrunk(moments.stacked_scatter())[0]
        if not priors.all():  # A class without weight has been given no mean.
            moments = Moments.of(backend, sample, "diagonal")
        return Pooled(counts, moments.means, covariance, None)

    def _delegated(self, sample: Sample, k: int) -> Floats:
        """Fit the user's own estimator on one class, in place as scikit-learn does."""
        dtype = np.float32 if sample.X.dtype == np.float32 else np.float64
        self.estimator.fit(as_dense(sample.X[np.flatnonzero(sample.codes == k)], dtype))
        name, d = type(self.estimator).__name__, sample.X.shape[1]
        if not hasattr(self.estimator, "covariance_"):
            raise ValueError(f"{name} does not have a covariance_ attribute after fit.")
        covariance = np.array(self.estimator.covariance_, dtype=np.float64, ndmin=2)
        if covariance.shape != (d, d) or not np.isfinite(covariance).all():
            raise ValueError(f"The covariance_ of {name} is not a finite {d} x {d} matrix.")
        return covariance


def _class_batches(sample: Sample) -> Iterator[tuple[slice, Sample]]:
    """Yield some classes at a time, and the sample that leaves the others' rows out."""
    for span in spans(sample.n_classes, max(1, _BATCH_CELLS // sample.X.shape[1] ** 2)):
        codes = np.where(sample.codes < span.stop, sample.codes - span.start, -1).astype(np.int32)
        yield span, Sample(sample.X, codes, None, span.stop - span.start)


def _ledoit_wolf(backend: Backend, sample: Sample, moments: Moments) -> Floats:
    """Shrink each class on standardised features. A constant feature keeps its unit, and counts."""
    variances = diagonals(moments.stacked_scatter()) / moments.weights[:, None]
    varying = variances > 0
    units = np.where(varying, variances, 1.0)
    scales = units**-0.5
    standard = moments.stacked_scatter() * scales[:, :, None]
    standard *= scales[:, None, :]
    # The spherical target measures in units of the trace, which is the count of varying features.
    traces = varying.sum(axis=1, keepdims=True)
    fourth = backend.sum_fourth_powers(sample, moments.means, scales / np.maximum(traces, 1) ** 0.5)
    everything = np.ones(moments.n_features, dtype=bool)
    intensities = automatic_intensities(
        replace(moments, scatter=standard), False, "spherical", everything, fourth
    )
    kept = (1 - intensities) / moments.weights
    covariances = np.multiply(moments.stacked_scatter(), kept[:, None, None], out=standard)
    diagonals(covariances)[:] += intensities[:, None] * traces / moments.n_features * units
    return covariances
