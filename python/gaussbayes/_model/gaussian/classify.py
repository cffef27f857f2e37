"""Everything about each row's decision, with rejection of rows that no class explains."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._engine.forms import Epilogue
from ..._engine.rows import Rows, as_dense
from ..._engine.running import Job, Runner
from ..._stats.density import TemperedModel
from ..._support import Array, Floats, chunks, new_result, public
from .fit import GaussianFit

# Beyond this squared distance, rounding it costs more than about 1e-10 of a log-probability.
_REMOTE = 1e6


@public
class Classification(NamedTuple):
    """What `GaussianBayesClassifier.classify` returns: arrays with one entry for each row."""

    label: Array
    probability: Array
    mahalanobis: Array
    log_density: Array
    accepted: Array


def classify(
    fit: GaussianFit, X: Rows, reject: float | None, relative: bool, dtype: type, n_jobs: int | None
) -> Classification:
    """Label the rows, and refuse those in the outer ``reject`` of their class's distribution."""
    n, classes, single = X.shape[0], fit.schema.classes, dtype is np.float32
    posterior, density = fit.posterior_model, fit.density_model
    limits = None if reject is None else _limits(fit, reject, relative)
    labels, values = new_result((n,), classes.dtype), new_result((3, n), dtype)
    posterior.run(Job(Epilogue.CLASSIFY, values.T, labels, classes, n_jobs), X, single)
    probability, distance, log_density = values

    # Distances and densities ignore the rank. Below a temperature of 1, a class that was pruned
    # from the posteriors may still count in the density.
    if density is not fit.decision_model or fit.calibration.temperature < 1:
        density.run(Job(Epilogue.LOG_DENSITY, log_density, None, None, n_jobs), X, single)
    if isinstance(posterior, TemperedModel) and posterior.gaussians is density.distances:
        for span, freedom in _freedom(fit, X, labels):
            distance[span] = posterior.to_distances(distance[span], freedom)
    elif density.distances is not posterior:
        for span in chunks(n, len(classes)):
            to_all = _distances(density.distances, X[span], len(classes), dtype, n_jobs)
            distance[span] = to_all[np.arange(len(to_all)), classes.searchsorted(labels[span])]

    remote = _REMOTE * min(fit.calibration.temperature, 1)
    if fit.settings.shared_cov and distance.max(initial=0) > remote:
        for span in chunks(n, X.shape[1] + len(classes)):
            if len(rows := np.flatnonzero(distance[span] > remote)):
                labels[span][rows], probability[span][rows] = _decide(fit, X[span][rows], n_jobs)

    accepted = np.ones(n, dtype=bool)
    if limits is not None:
        # A row that ties with a calibration row must not be refused for its rounding.
        margin = 1 - np.sqrt(np.finfo(dtype).eps) * (fit.calibration.rejection is not None)
        for span, freedom in _freedom(fit, X, labels):
            sizes = distance[span] * margin
            if relative:
                sizes -= _distances(fit.background, X[span], 1, dtype, n_jobs)[:, 0]
            accepted[span] = sizes <= limits[freedom]
            if density.marginalizes and not freedom.all():
                accepted[span] &= ~_has_no_features(as_dense(X[span]), density.covariance.active)
    return Classification(labels, probability, distance, log_density, accepted)


def _distances(model: Runner, X: Rows, count: int, dtype: type, n_jobs: int | None) -> Array:
    distances: Array = np.empty((X.shape[0], count), dtype)
    model.run(Job(Epilogue.RAW, distances, None, None, n_jobs), X, dtype is np.float32)
    return distances


def _decide(fit: GaussianFit, X: Rows, n_jobs: int | None) -> tuple[Array, Array]:
    """Return labels and their probabilities from the linear scores of a shared model.

    Far from every class the distances are nearly equal, and their differences are rounded away.
    """
    n, K, model = X.shape[0], len(fit.schema.classes), fit.posterior_model
    codes, posteriors = np.empty(n, np.intp), np.empty((n, K))
    model.run(Job(Epilogue.LABELS, None, codes, np.arange(K, dtype=np.intp), n_jobs), X)
    model.run(Job(Epilogue.PROBABILITIES, posteriors, None, None, n_jobs), X)
    return fit.schema.classes[codes], posteriors[np.arange(n), codes]


def _limits(fit: GaussianFit, share: float, relative: bool) -> Floats:
    """Return the largest distance that is accepted, for 0 to d degrees of freedom."""
    rejection, freedom = fit.calibration.rejection, np.arange(1, fit.schema.n_features + 1)
    if relative and rejection is None:
        raise ValueError("by='relative' has no limits until calibrate has seen some rows.")
    if share == 0:
        limits = np.full(len(freedom), np.inf)
    elif rejection is None:
        from scipy.special import chdtri

        limits = chdtri(freedom, share)
    else:
        limits = rejection.limits(share, relative, freedom)
    return np.r_[np.inf, limits]  # A class that is one point has nothing to hold against a row.


def _freedom(fit: GaussianFit, X: Rows, labels: Array) -> Iterator[tuple[slice, Array]]:
    """Yield spans of rows, and the degrees of freedom of each distance, or of all of them."""
    model = fit.density_model
    ranks = model.covariance.ranks
    is_own = model.covariance.has_support and len(ranks) > 1  # Only pseudo-inverses differ in rank.
    for span in chunks(len(labels), X.shape[1] if model.marginalizes else 1):
        owners = fit.schema.classes.searchsorted(labels[span]) if is_own else np.zeros(1, np.intp)
        if model.marginalizes:
            yield span, model.observed_ranks(as_dense(X[span]), owners)
        else:
            yield span, ranks[owners]


def _has_no_features(rows: Floats, active: Array) -> Array:
    gaps = np.isnan(rows)
    return np.asarray(gaps.any(axis=1) & (gaps | ~active).all(axis=1))
