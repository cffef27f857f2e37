"""EM for covariances with correlations, from rows with gaps."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._engine.backend import Backend, Sample
from .._engine.rows import as_dense
from .._support import Array, Floats, cached, groups, spans, warn
from .arguments import Settings
from .covariance import Full, invert_factors, precisions_of, structure_of
from .estimate import class_means
from .moments import Moments, diagonals, require_room
from .observed import Completion, ObservedMoments

# A step is measured in standard deviations for a mean, and in their products for a covariance.
_SETTLED_STEP, _WORRYING_STEP = 1e-7, 1e-3
_MOST_STEPS = 300
# This share of each variance is added while gaps are filled, so that any covariance factors.
_LEAST_RIDGE = 1e-10
_SLAB_CELLS = 1 << 21


def expected_moments(
    backend: Backend,
    sample: Sample,
    gaps: Array,
    settings: Settings,
    class_names: list[str],
    warns: bool = False,
) -> Moments:
    """Return the moments that the rows would have without their gaps, as EM expects them.

    ``gaps`` says which rows have any.
    """
    require_room(Full(settings).scatter_kind, sample.n_classes, sample.X.shape[1])
    steps = _Steps(backend, sample, gaps, replace(settings, unbiased=False), class_names)
    moments = steps.start
    for _ in range(_MOST_STEPS):
        before, moments = moments, steps.after(moments)
        if (step := _distance(before, moments)) < _SETTLED_STEP:
            break
    if warns and step > _WORRYING_STEP and not settings.automatic:
        warn(
            f"EM has not settled after {_MOST_STEPS} steps: too few cells are observed for these "
            "covariances. Consider the default regularisation, or a simpler structure."
        )
    return moments


def filled_in(
    backend: Backend, sample: Sample, gaps: Array, settings: Settings, generator: Any
) -> Sample:
    """Return a copy of the rows, with each gap drawn from one Gaussian of its class.

    A draw, unlike an expectation, leaves the class as wide as it is.
    """
    settings = Settings(settings.shared_cov, settings.diagonal, automatic=True)
    X, codes, names = as_dense(sample.X), sample.codes, [""] * sample.n_classes
    if settings.diagonal:
        moments = ObservedMoments.of(backend, sample).completed(settings).moments
    else:
        moments = expected_moments(backend, sample, gaps, settings, names)
    covariance = structure_of(settings).solve(backend, moments, names, None).covariance
    noise, means = generator.standard_normal(X.shape), class_means(moments)
    for k, rows in groups(codes):
        noise[rows] = covariance.colour(0 if settings.shared_cov else k, noise[rows])
    expected = means[codes]
    if not settings.diagonal:  # Taking the noise from the other cells leaves its own part of it.
        precisions = _Steps(backend, sample, gaps, settings, names).precisions(moments)
        expected = backend.complete_rows(sample._replace(X=X - noise), means, precisions)[0]
    return sample._replace(X=np.where(np.isnan(X), expected + noise, X))


def _distance(before: Moments, after: Moments) -> float:
    scatter = after.stacked_scatter()
    roots = np.sqrt(diagonals(scatter))
    scales = np.divide(1, roots, out=np.zeros_like(roots), where=roots > 0)
    weights = after.weights if after.kind == "full" else after.weights.sum(keepdims=True)
    # A mean that is far from 0 cannot settle more finely than it is rounded.
    moved = np.abs(after.means - before.means) - 4 * np.spacing(np.abs(after.means))
    changed = np.abs(scatter - before.stacked_scatter()) * scales[:, :, None] * scales[:, None]
    return float(max((moved * scales * np.sqrt(weights)[:, None]).max(), changed.max()))


@dataclass(frozen=True)
class _Steps:
    """The steps of EM. Only the rows with gaps are read again in each."""

    backend: Backend
    sample: Sample
    gaps: Array
    settings: Settings
    class_names: list[str]

    @cached
    def _structure(self) -> Full:
        return Full(self.settings)

    @cached
    def _independent(self) -> Completion:
        return ObservedMoments.of(self.backend, self.sample).completed(self.settings)

    @cached
    def start(self) -> Moments:
        """The exact answer for features without correlations."""
        moments, kind = self._independent.moments, self._structure.scatter_kind
        spread = moments.stacked_scatter()
        spread = spread if kind == "full" else spread.sum(axis=0, keepdims=True)
        return replace(moments, kind=kind, scatter=spread[:, :, None] * np.eye(spread.shape[1]))

    @cached
    def _of_complete_rows(self) -> Moments:
        codes = np.where(self.gaps, np.int32(-1), self.sample.codes)
        kind = self._structure.scatter_kind
        return Moments.of(self.backend, self.sample._replace(codes=codes), kind)

    def precisions(self, moments: Moments) -> Floats:
        estimate = self._structure.estimate(self.backend, moments, self.class_names)
        variances, active = diagonals(estimate.covariances), estimate.active
        variances += (
            _LEAST_RIDGE * active * np.where(variances, variances, estimate.typical_variances)
        )
        whiteners = invert_factors(self.backend, estimate.covariances, active)
        precisions = precisions_of(self.backend, whiteners)
        diagonals(precisions)[:, ~active] = 1
        return precisions

    def after(self, moments: Moments) -> Moments:
        """Return the moments that are expected under the model of these."""
        backend, (X, codes, weights, K) = self.backend, self.sample
        means, precisions = class_means(moments), self.precisions(moments)
        total, conditional = self._of_complete_rows, np.zeros_like(precisions)
        for span in spans(len(codes), max(1, _SLAB_CELLS // X.shape[1])):
            if not len(rows := np.flatnonzero(self.gaps[span])):
                continue
            given = None if weights is None else weights[span][rows]
            part = Sample(as_dense(X[span][rows]), codes[span][rows], given, K)
            filled, scatter = backend.complete_rows(part, means, precisions)
            more = Moments.of(backend, part._replace(X=filled), total.kind)
            total = total.merged(more, np.arange(K), backend)
            conditional += scatter
        return self._pinned(total.means, total.stacked_scatter() + conditional)

    def _pinned(self, means: Floats, scatter: Floats) -> Moments:
        """Put back what the cells say nothing more of, lest the ridge feed on itself there."""
        start, (_, known_means, known_variances) = self.start, self._independent
        scatter *= ~(known_variances[:, :, None] | known_variances[:, None])
        diagonals(scatter)[known_variances] = diagonals(start.stacked_scatter())[known_variances]
        return replace(start, means=np.where(known_means, start.means, means), scatter=scatter)
