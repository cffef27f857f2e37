"""The twins that count: multinomial, complement and Bernoulli naive Bayes.

Programs match on scikit-learn's messages, so their key words are kept.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from .._engine.backend import Backend, Sample
from .._engine.forms import Binarized, Form, Linear, Plan, SparseLinear
from .._engine.rows import BadRowError, Rows, as_dense, is_sparse, require_finite
from .._engine.running import LinearScores, PlanRunner, Runner
from .._stats.arguments import as_numbers, by_label, log_of
from .._stats.counts import (
    LOG_NEARLY_ZERO,
    Counts,
    finite_deviances,
    require_room_for_table,
    ruling_out,
)
from .._stats.moments import class_weights
from .._support import Array, Floats, cached, chunks, warn
from .twins import Field, Stated, TwinModel

_LEAST_UNFORCED_ALPHA = 1e-10
_OVERFLOW = "X holds values so large that their sum overflows."


def refuse_cells(X: Rows, is_bad: Callable[[Array], Array], advice: str) -> None:
    """Raise a `BadRowError` for the first such cell. Slow: it explains a failure."""
    if is_sparse(X):
        for at in np.flatnonzero(is_bad(X.data))[:1]:
            row = int(np.searchsorted(X.indptr, at, side="right")) - 1
            raise BadRowError(f"{X.data[at]:.15g}", row, int(X.indices[at]), advice)
        return
    for span in chunks(*X.shape):
        cells = as_dense(X[span])
        for row, column in np.argwhere(is_bad(cells))[:1].tolist():
            raise BadRowError(f"{cells[row, column]:.15g}", span.start + row, column, advice)


def refuse_negative(X: Rows, estimator: str) -> None:
    advice = f"Negative values in data passed to {estimator} (input X) have no meaning."
    refuse_cells(X, lambda cells: cells < 0, advice)


class ByLayout(Runner):
    """Has a plan for dense rows and for sparse ones, and for each threshold that they need."""

    def __init__(
        self,
        backend: Backend,
        lower: Callable[[bool, float], Plan],
        threshold_for: Callable[[Rows], float] = lambda X: math.nan,
    ) -> None:
        super().__init__(backend)
        self._lower, self._threshold_for = lower, threshold_for
        self._runners: dict[tuple[bool, float], Runner] = {}

    def for_rows(self, X: Rows) -> Runner:
        key = is_sparse(X), self._threshold_for(X)  # math.nan is one object, so it finds itself.
        if key not in self._runners:
            self._runners[key] = PlanRunner(self.backend, self._lower(*key))
        return self._runners[key]


class DiscreteModel(TwinModel):
    """`Counts`, their smoothing, and the priors. The logarithms wait, since batches need none."""

    methods = frozenset({"predict_joint_log_proba"})
    accepts_sparse = True
    fields: ClassVar[Mapping[str, Field]] = {
        "class_count_": Field("K", least=0),
        "class_log_prior_": Field("K", finite=False),
        "feature_count_": Field("Kd", least=0),
        "feature_log_prob_": Field("Kd", finite=False),
        "alpha": Field("d", least=0),
        "unseen": Field("K"),
    }
    dependants: ClassVar[Mapping[str, tuple[str, ...]]] = {"class_count_": ("unseen",)}
    scored: ClassVar[tuple[str, ...]] = ("feature_log_prob_", "class_log_prior_")
    sources = ("class_count_", "feature_count_", "category_count_")

    def _count_values(self, counts: Counts, alpha: Floats) -> dict[str, Floats]:
        """Return the values that hold the counts of the features."""
        return {"feature_count_": counts.cells.T}

    @classmethod
    def _statistics_of(cls, stated: Stated) -> Counts | None:
        if not {"class_count_", "feature_count_"} <= stated.values.keys():
            return None
        cells = stated.values["feature_count_"].T
        return Counts(stated.values["class_count_"], np.ones(len(cells), np.int64), cells)

    @classmethod
    def _deferrable(cls, values: Mapping[str, Floats]) -> tuple[str, ...]:
        return ("feature_log_prob_",) if "alpha" in values else ()

    def _derived(self) -> Stated:
        weights, alpha = self.class_weights, self._given_alpha()
        if (priors := self._given_priors("class_prior")) is None:
            shares = weights if self.arguments["fit_prior"] else np.ones_like(weights)
            priors = shares / shares.sum()
        values = {"class_count_": weights, "class_log_prior_": log_of(priors), "alpha": alpha}
        values |= self._count_values(self.statistics, alpha)
        names = [name for name in (*values, "feature_log_prob_") if name.endswith("_")]
        return Stated(values, {n: "int64" if n == "n_categories_" else "float64" for n in names})

    def _given_alpha(self) -> Floats:
        alpha, d = (
            as_numbers(
                by_label(self.arguments["alpha"], "alpha", self.schema.feature_names), "alpha"
            ),
            self.schema.n_features,
        )
        if alpha.shape not in ((), (d,)):
            raise ValueError(
                "When alpha is an array, it should contains `n_features`. "
                f"Got {alpha.size} elements instead of {d}."
            )
        if alpha.min() < 0:
            raise ValueError("All values in alpha must be greater than 0, or equal to it.")
        if not self.arguments["force_alpha"] and alpha.min() < _LEAST_UNFORCED_ALPHA:
            warn(
                "alpha too small will result in numeric errors, setting alpha = "
                f"{_LEAST_UNFORCED_ALPHA:.1e}. With force_alpha=True it is used as it is."
            )
            alpha = np.maximum(alpha, _LEAST_UNFORCED_ALPHA)
        return np.full(d, alpha)

    @property
    def log_priors(self) -> Floats:
        """The log joint of a row that says nothing."""
        if not np.isfinite((logs := self["class_log_prior_"]).max()):
            raise ValueError("class_log_prior_ must hold logarithms of priors, not all of them 0.")
        return self._possible(logs, "class_prior")


# Linear forms on counts, such as those of words.


def _log_shares(smoothed: Floats) -> Floats:
    """Return the logarithm of each cell's share of its row. A row of zeros has equal shares."""
    smoothed[~smoothed.any(axis=1)] = 1.0
    logs = log_of(smoothed)
    logs -= np.log(smoothed.sum(axis=1, keepdims=True))
    return logs


class MultinomialModel(DiscreteModel):
    """Its counts are the weighted sums of the features."""

    estimator = "MultinomialNB"

    def _gather(self, sample: Sample, classes: Array) -> Counts:
        X, d = sample.X, sample.X.shape[1]
        require_room_for_table(d, sample.n_classes)
        weights, sums = class_weights(sample), self.backend.sum_by_class(sample, math.nan)
        if not np.isfinite(sums).all():
            require_finite(X)
        if (X.data if is_sparse(X) else self.backend.survey_columns(X)[0]).min(initial=0) < 0:
            refuse_negative(X, self.estimator)
        return Counts(weights, np.ones(d, np.int64), sums.T)

    def _count_values(self, counts: Counts, alpha: Floats) -> dict[str, Floats]:
        with np.errstate(over="ignore"):
            if not np.isfinite(counts.cells.sum() + alpha.sum()):
                raise ValueError(_OVERFLOW)
        return super()._count_values(counts, alpha)

    @property
    def _sums(self) -> Floats:
        """The counts (K, d), in one layout, so that their totals round alike after loading."""
        return np.ascontiguousarray(self["feature_count_"])

    @cached
    def _deferred(self) -> dict[str, Floats]:
        return {"feature_log_prob_": _log_shares(self._sums + self["alpha"])}

    @cached
    def posterior(self) -> Runner:
        slopes, intercepts = self["feature_log_prob_"], self.log_priors
        origin, spread = np.zeros(self.schema.n_features), None
        if slopes.min() > -np.inf:
            if self.statistics is not None and self.class_weights.any():
                means = self._sums.sum(axis=0) / self.class_weights.sum()
                spread = np.hypot(means, np.sqrt(means))  # The root mean square of a Poisson count.
            return LinearScores(self.backend, slopes, intercepts, origin, spread)

        def lower(sparse: bool, _: float) -> Plan:
            """Rule a class out by any count of a feature that it never had."""
            tables = (1.0 * table for table in finite_deviances(slopes.T, intercepts))
            inner, excess = (SparseLinear(t) if sparse else Linear(t.T) for t in tables)
            form = ruling_out(inner, excess, float(np.finfo(np.float64).tiny), intercepts)
            return Plan(form, origin, -2 * intercepts)

        return ByLayout(self.backend, lower)


class ComplementModel(MultinomialModel):
    """A class scores by how badly a row suits all the others (Rennie and others, 2003)."""

    estimator = "ComplementNB"

    def _count_values(self, counts: Counts, alpha: Floats) -> dict[str, Floats]:
        values, norm = super()._count_values(counts, alpha), np.array(1.0 * self.arguments["norm"])
        return values | {"feature_all_": counts.cells.sum(axis=1), "norm": norm}

    @cached
    def _deferred(self) -> dict[str, Floats]:
        sums = self._sums
        logs = _log_shares(sums.sum(axis=0) + self["alpha"] - sums)
        logs[logs == -np.inf] = LOG_NEARLY_ZERO
        if not self["norm"]:
            return {"feature_log_prob_": -logs}
        totals = logs.sum(axis=1, keepdims=True)  # They are 0 if there is one feature.
        return {"feature_log_prob_": logs / np.where(totals < 0, totals, 1.0)}

    @property
    def log_priors(self) -> Floats:
        """As in scikit-learn, only a lone class has its prior."""
        K = len(self.schema.classes)
        return super().log_priors if K == 1 else np.zeros(K)


# The linear form after a threshold.

# Two sums of the same weights in another order differ by less than this share.
_ROUNDING = 1e-6


def _threshold_rule(binarize: Any) -> Callable[[Rows], float]:
    """Return what gives the value above which a cell of some rows is set, or NaN for none."""
    value = math.nan if binarize is None else float(binarize)
    # NumPy rounds a Python number to the precision of the array that it is compared with, so that
    # float32 0.1 is not above 0.1. From version 2 on, it leaves np.float64 as it is.
    if not binarize or (np.zeros(1, np.float32) + binarize).dtype != np.float32:
        return lambda X: value

    def rounded(X: Rows) -> float:
        with np.errstate(over="ignore"):
            return float(dtype.type(value)) if (dtype := X.dtype).kind == "f" else value

    return rounded


class BernoulliModel(DiscreteModel):
    """Its counts are the weight of the rows in which each feature is set."""

    estimator = "BernoulliNB"
    # Values as they are, with binarize=None, may be negative.
    fields: ClassVar[Mapping[str, Field]] = {**DiscreteModel.fields, "feature_count_": Field("Kd")}

    @classmethod
    def _read(cls, *arguments: Any) -> tuple[Rows, Array | None]:
        X, names = super()._read(*arguments)
        if is_sparse(X) and not X.has_canonical_format:  # A cell is the sum of its entries.
            X = X.copy()
            X.sum_duplicates()
        return X, names

    def _gather(self, sample: Sample, classes: Array) -> Counts:
        d, threshold = sample.X.shape[1], _threshold_rule(self.arguments["binarize"])(sample.X)
        require_room_for_table(2 * d, sample.n_classes)
        weights, sums = class_weights(sample), self.backend.sum_by_class(sample, threshold).T
        if not np.isfinite(sums).all():
            require_finite(sample.X)
            raise ValueError(_OVERFLOW)
        if (
            sample.weights is not None
            and (close := np.abs(sums - weights) < _ROUNDING * weights).any()
        ):
            # A feature that is always set must leave exactly no weight unset. Whole numbers tell.
            rows = sample._replace(weights=(sample.weights > 0).astype(np.float64))
            always = class_weights(rows) == self.backend.sum_by_class(rows, threshold).T
            sums = np.where(close & always, weights, sums)
        return Counts(weights, np.ones(d, np.int64), sums)

    def _count_values(self, counts: Counts, alpha: Floats) -> dict[str, Floats]:
        if self.arguments["binarize"] is None:
            room = alpha[:, None] + _ROUNDING * counts.weights
            outside = ((counts.cells < -room) | (counts.cells > counts.weights + room)).any(axis=1)
            if outside.any():
                raise ValueError(
                    f"With binarize=None, X must hold 0 and 1, but column {outside.argmax()} gives "
                    "a probability outside that range. Give binarize a threshold."
                )
        return super()._count_values(counts, alpha)

    @cached
    def _pairs(self) -> Floats:
        """The log probabilities (d, 2, K) of each feature being unset and set."""
        if (logs := self.stated.values.get("feature_log_prob_")) is not None:
            if logs.max() > 0:
                raise ValueError("feature_log_prob_ must not be above 0.")
            return np.stack([log_of(-np.expm1(logs.T)), logs.T], axis=1)
        counts, alpha = self.statistics, self["alpha"]
        pairs = np.stack([counts.weights - counts.cells, counts.cells], axis=1)
        cells = np.maximum(pairs, -alpha[:, None, None]).reshape(-1, len(counts.weights))
        both = Counts(counts.weights, 2 * counts.sizes, cells)
        return both.log_probabilities(alpha).reshape(pairs.shape)

    @property
    def _deferred(self) -> dict[str, Floats]:
        return {"feature_log_prob_": self._pairs[:, 1].T}

    @cached
    def posterior(self) -> Runner:
        pairs, log_priors = self._pairs, self.log_priors

        def lower(sparse: bool, threshold: float) -> Plan:
            def linear(table: Floats) -> Form:
                """Return what the set cells add to the total of a row that has none."""
                steps = table[:, 1] - table[:, 0]
                return SparseLinear(steps, threshold) if sparse else Linear(steps.T)

            entries = finite_deviances(pairs.reshape(-1, len(log_priors)), log_priors)
            deviances, impossible = (table.reshape(pairs.shape) for table in entries)
            form = linear(deviances)
            if impossible.any():
                limits = _ROUNDING - impossible[:, 0].sum(axis=0)
                form = ruling_out(form, linear(1.0 * impossible), limits, log_priors)
            if not (sparse or math.isnan(threshold)):
                form = Binarized(form, threshold)
            return Plan(form, np.zeros(len(pairs)), deviances[:, 0].sum(axis=0) - 2 * log_priors)

        return ByLayout(self.backend, lower, _threshold_rule(self.arguments["binarize"]))
