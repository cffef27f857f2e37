"""Bernoulli naive Bayes: the linear form after a threshold.

Its `Counts` have one entry for each feature, the weight of the rows in which it is set.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._engine.backend import Backend, Sample
from ..._engine.forms import Binarized, Form, Linear, Plan, SparseLinear
from ..._engine.rows import Rows, is_sparse, require_finite
from ..._engine.running import PlanRunner, Runner
from ..._stats.counts import Counts, finite_deviances, require_room_for_table, ruling_out
from ..._stats.moments import class_weights
from ..._support import Floats, cached
from .fit import DiscreteFit, DiscreteRecipe

# Two sums of the same weights in another order differ by less than this share.
_ROUNDING = 1e-6


class Threshold(NamedTuple):
    """The value above which a cell is set, or None if the cells are 0 and 1 already."""

    value: float | None
    # NumPy rounds a Python number to the precision of the array that it is compared with, so that
    # float32 0.1 is not above 0.1. From version 2 on, it leaves np.float64 as it is.
    rounds: bool

    @classmethod
    def of(cls, binarize: Any) -> Threshold:
        """Read the ``binarize`` argument."""
        value = None if binarize is None else float(binarize)
        is_typed = isinstance(binarize, np.generic)
        return cls(value, not is_typed or (np.zeros(1, np.float32) + binarize).dtype == np.float32)

    def for_rows(self, X: Rows) -> float:
        """Return the threshold that a back end has to apply to X."""
        if self.value is None:
            return math.nan
        if self.value and self.rounds and (dtype := X.dtype).kind == "f":
            with np.errstate(over="ignore"):
                return float(dtype.type(self.value))
        return self.value


class _BernoulliModel(Runner):
    """Has a plan for each layout and precision of rows."""

    def __init__(
        self, backend: Backend, log_probabilities: Floats, log_priors: Floats, threshold: Threshold
    ) -> None:
        super().__init__(backend)
        self.log_probabilities, self.log_priors = log_probabilities, log_priors
        self._threshold = threshold
        self._models: dict[tuple[bool, float], Runner] = {}

    def for_rows(self, X: Rows) -> Runner:
        # math.nan is one object, so it finds itself as a key.
        key = is_sparse(X), self._threshold.for_rows(X)
        if key not in self._models:
            self._models[key] = self._lower(*key)
        return self._models[key]

    def _lower(self, sparse: bool, threshold: float) -> PlanRunner:
        def linear(pairs: Floats) -> Form:
            """Return what the set cells add to the total of a row that has none."""
            steps = pairs[:, 1] - pairs[:, 0]
            return SparseLinear(steps, threshold) if sparse else Linear(steps.T)

        d, _, K = shape = self.log_probabilities.shape
        entries = finite_deviances(self.log_probabilities.reshape(-1, K), self.log_priors)
        deviances, impossible = (values.reshape(shape) for values in entries)
        form = linear(deviances)
        if impossible.any():
            limits = _ROUNDING - impossible[:, 0].sum(axis=0)
            form = ruling_out(form, linear(impossible.astype(np.float64)), limits, self.log_priors)
        if not (sparse or math.isnan(threshold)):
            form = Binarized(form, threshold)
        bias = deviances[:, 0].sum(axis=0) - 2 * self.log_priors
        return PlanRunner(self.backend, Plan(form, np.zeros(d), bias))


@dataclass
class BernoulliFit(DiscreteFit):
    """A fitted Bernoulli model."""

    threshold: Threshold

    def __post_init__(self) -> None:
        self.threshold = Threshold(*self.threshold)
        if self.threshold.value is None:
            counts = self.statistics
            room = self.alpha[:, None] + _ROUNDING * counts.weights
            outside = ((counts.cells < -room) | (counts.cells > counts.weights + room)).any(axis=1)
            if outside.any():
                raise ValueError(
                    f"With binarize=None, X must hold 0 and 1, but column {outside.argmax()} gives "
                    "a probability outside that range. Give binarize a threshold."
                )

    @cached
    def log_probabilities(self) -> Floats:
        """The log probabilities (d, 2, K) of each feature being unset and set."""
        weights, cells = self.statistics.weights, self.statistics.cells
        pairs = np.maximum(np.stack([weights - cells, cells], axis=1), -self.alpha[:, None, None])
        both = Counts(weights, 2 * self.statistics.sizes, pairs.reshape(-1, len(weights)))
        return both.log_probabilities(self.alpha).reshape(pairs.shape)

    @cached
    def posterior_model(self) -> Runner:
        return _BernoulliModel(
            self.backend, self.log_probabilities, self.log_priors, self.threshold
        )

    def to_plain(self) -> dict[str, Any]:
        return {**super().to_plain(), "threshold": list(self.threshold)}


class BernoulliRecipe(DiscreteRecipe):
    """The recipe of `BernoulliNB`."""

    accepts_sparse = True

    def accumulate(self, sample: Sample) -> Counts:
        backend, threshold = self.backend, Threshold.of(self.arguments["binarize"])
        d, limit = sample.X.shape[1], threshold.for_rows(sample.X)
        require_room_for_table(2 * d, sample.n_classes)
        weights, sums = class_weights(sample), backend.sum_by_class(sample, limit).T
        if not np.isfinite(sums).all():
            require_finite(sample.X)
            raise ValueError("X holds values so large that their sum overflows.")
        if (
            sample.weights is not None
            and (close := np.abs(sums - weights) < _ROUNDING * weights).any()
        ):
            # A feature that is always set must leave exactly no weight unset. Whole numbers tell.
            rows = sample._replace(weights=(sample.weights > 0).astype(np.float64))
            always = class_weights(rows) == backend.sum_by_class(rows, limit).T
            sums = np.where(close & always, weights, sums)
        return Counts(weights, np.ones(d, np.int64), sums)

    def solve(self, statistics: Counts) -> BernoulliFit:
        return BernoulliFit(*self._fields(statistics), Threshold.of(self.arguments["binarize"]))
