"""The twin of ``CategoricalNB``: one table look-up for each cell."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, cast

import numpy as np

from .._engine.backend import Backend, Sample, Scorer
from .._engine.forms import Epilogue, Need, Plan
from .._engine.rows import Rows, as_dense, require_finite
from .._engine.running import Job, PlanRunner, Runner
from .._stats.counts import (
    Counts,
    require_room_for_table,
    table_form,
)
from .._stats.moments import add_weights, class_weights
from .._support import Array, Floats, cached
from .discrete import DiscreteModel, refuse_cells, refuse_negative
from .twins import Field, Stated

#: A feature has an entry for every code up to its largest, so beyond this it holds identifiers.
_MOST_CATEGORIES = 100_000_000
# A feature with more fractional values than this holds measurements, and no codes.
_MOST_FRACTIONS = 32
# Keeping a batch costs about as much as so many more cells.
_CELLS_A_BATCH = 1000
_NO_ENTRY = 2.0**31
_TABLES = ("category_count_", "feature_log_prob_")
_USE_CODES = (
    "Number the categories with whole numbers from 0, as OrdinalEncoder and KBinsDiscretizer do, "
    "or use MixedNB, which takes any values."
)


def _require_codes(X: Rows, is_bad: Callable[[Array], Array], why: str) -> None:
    require_finite(X, nan_advice="MixedNB skips missing cells.")
    refuse_negative(X, "CategoricalNB")
    refuse_cells(X, is_bad, f"{why}. {_USE_CODES}")


# scikit-learn truncates the codes 0.25 and 0.75 to one. Here each is a category. An entry's key is
# then the complex number (feature, code), since NumPy sorts and searches those as pairs.


def _keys(sizes: Array, codes: Floats | None = None) -> Array:
    """Return the key of each entry. By default each feature's codes count from 0."""
    features = np.repeat(np.arange(len(sizes)), sizes)
    counted = np.arange(len(features)) - features.searchsorted(features)
    return features + 1j * (counted if codes is None else codes)


def _sizes(keys: Array) -> Array:
    """Return how many entries each feature has."""
    features = keys.real.astype(np.intp)
    if (fractions := np.bincount(features, keys.imag % 1 != 0)).max() > _MOST_FRACTIONS:
        raise ValueError(f"Column {fractions.argmax()} of X holds many fractions. {_USE_CODES}")
    return np.bincount(features).astype(np.int64)


def _as_entries(X: Rows, keys: Array) -> Floats:
    """Return each code as the number of its entry in its feature. Cells that are no codes stay."""
    entries = np.array(as_dense(X))
    for j, cells in enumerate(entries.T):
        codes = keys.imag[slice(*keys.searchsorted([j, j + 1]))]
        found = codes.searchsorted(cells).clip(max=len(codes) - 1)
        is_code = (cells >= 0) & (cells < np.inf)
        np.copyto(cells, np.where(codes[found] == cells, found, _NO_ENTRY), where=is_code)
    return entries


@dataclass(frozen=True)
class CodeCounts(Counts):
    """The counts of categories, with the code of each entry if any is fractional.

    Batches that are small beside the table wait to be counted together, so that none has to copy
    it. They have whole codes and weights, and only ``weights`` includes them.
    """

    codes: Floats | None = None
    waiting: tuple[Sample, ...] = ()

    def has_room_for(self, *batches: Sample) -> bool:
        """Return whether these batches are less work than the table is."""
        return sum(math.prod(batch.X.shape) + _CELLS_A_BATCH for batch in batches) < self.cells.size

    def settled(self, backend: Backend) -> CodeCounts:
        """Return the counts with the rows that were waiting."""
        if not self.waiting:
            return self
        X, codes, weights = (np.concatenate([batch[i] for batch in self.waiting]) for i in range(3))
        sizes, K = X.max(axis=0).astype(np.int64) + 1, len(self.weights)
        cells = backend.count_categories(Sample(X, codes, weights, K), sizes)
        return self._plus(CodeCounts(np.zeros(K), sizes, cells), backend)

    def expanded(self, positions: Array, n_classes: int) -> CodeCounts:
        moved = (b._replace(codes=positions[b.codes].astype(np.int32)) for b in self.waiting)
        counts = super().expanded(positions, n_classes)
        return CodeCounts(**vars(counts), codes=self.codes, waiting=tuple(moved))

    def merged(self, other: Any, positions: Array, backend: Backend) -> CodeCounts:
        other = other.expanded(positions, len(self.weights))
        both = replace(self._plus(other, backend), waiting=self.waiting + other.waiting)
        return both if both.has_room_for(*both.waiting) else both.settled(backend)

    def _plus(self, other: CodeCounts, backend: Backend) -> CodeCounts:
        """Add counts of the same classes, and leave out the rows that wait."""
        if not len(other.cells):
            return replace(self, weights=add_weights(self.weights, other.weights), waiting=())
        if self.codes is None and other.codes is None:
            return CodeCounts(**vars(super().merged(other, np.arange(len(self.weights)), backend)))
        both = np.concatenate([_keys(side.sizes, side.codes) for side in (self, other)])
        keys, entries = np.unique(both, return_inverse=True)
        cells = np.zeros((len(keys), len(self.weights)))
        np.add.at(cells, entries, np.concatenate([self.cells, other.cells]))
        return CodeCounts(add_weights(self.weights, other.weights), _sizes(keys), cells, keys.imag)


class CodeRunner(PlanRunner):
    """Skips the codes that it has no entry for."""

    def recover(self, job: Job, X: Rows, rows: Array) -> Array | None:
        def score_capped(epilogue: int, X: Rows, *outputs: Any) -> Array | None:
            # The kernel cannot tell whether a huge number is whole, but none has an entry.
            cells = as_dense(X)
            capped = np.where(np.isfinite(cells), np.minimum(cells, _NO_ENTRY), cells)
            return self.scorer(job.epilogue, False)(epilogue, capped, *outputs)

        return self.rescore(job, X, rows, score_capped)

    def explain(self, row: Rows) -> None:
        _require_codes(row, lambda cells: cells % 1 != 0, "The codes of training were whole")
        super().explain(row)


class FractionRunner(CodeRunner):
    """Looks each cell up among the keys first."""

    def __init__(self, backend: Backend, plan: Plan, keys: Array) -> None:
        super().__init__(backend, plan)
        self._keys = keys

    def plan(self, need: Need, single: bool) -> Plan:
        raise ValueError(f"A model of fractional codes cannot be exported. {_USE_CODES}")

    def scorer(self, epilogue: Epilogue, single: bool = False) -> Scorer:
        scorer, keys = self.packed(self._plan), self._keys
        return lambda epilogue, X, *outputs: scorer(epilogue, _as_entries(X, keys), *outputs)


class CategoricalModel(DiscreteModel):
    """scikit-learn has a table for each feature. Here they lie side by side, in one matrix."""

    estimator = "CategoricalNB"
    accepts_sparse = False
    fields: ClassVar[Mapping[str, Field]] = {
        **DiscreteModel.fields,
        "n_categories_": Field("d", least=1),
        "category_count_": Field("Kc", least=0),
        "feature_log_prob_": Field("Kc", finite=False),
        "codes": Field("c", least=0),
    }
    scored = ("n_categories_", *DiscreteModel.scored)

    def _gather(self, sample: Sample, classes: Array) -> Counts:
        least, greatest, gaps, fractions = self.backend.survey_columns(sample.X)
        if gaps.any() or least.min() < 0 or greatest.max() >= _MOST_CATEGORIES:
            why = "That is too large for a category code"
            _require_codes(sample.X, lambda cells: cells >= _MOST_CATEGORIES, why)
        sizes, codes = np.maximum(greatest.astype(np.int64) + 1, self._least_sizes()), None
        require_room_for_table(sizes.sum(dtype=np.float64), sample.n_classes)
        if not fractions.any() and self._can_wait(sample):
            X, y, weights, K = sample
            weights = np.ones(len(y)) if weights is None else weights.copy()
            rows = Sample(np.array(as_dense(X)), y.copy(), weights, K)
            return CodeCounts(class_weights(sample), 0 * sizes, np.zeros((0, K)), None, (rows,))
        if fractions.any():
            used = as_dense(sample.X)[slice(None) if sample.weights is None else sample.weights > 0]
            seen = [j + 1j * np.unique(used[:, j]) for j in np.flatnonzero(fractions)]
            keys = np.unique(np.concatenate([_keys(sizes), *seen]))
            sizes, codes, sample = (
                _sizes(keys),
                keys.imag,
                sample._replace(X=_as_entries(sample.X, keys)),
            )
        cells = self.backend.count_categories(sample, sizes)
        return CodeCounts(class_weights(sample), sizes, cells, codes)

    def _can_wait(self, batch: Sample) -> bool:
        if (counts := self.statistics) is None or counts.codes is not None:
            return False
        return bool(counts.has_room_for(batch) and (self._least_sizes() <= counts.sizes).all())

    def _least_sizes(self) -> Array:
        given, d = self.arguments["min_categories"], self.schema.n_features
        least = np.asarray(0 if given is None else given)
        if least.dtype.kind != "i":
            raise ValueError(f"'min_categories' should have integral type, not {least.dtype}.")
        if least.shape not in ((), (1,), (d,)):
            raise ValueError(f"'min_categories' should have shape ({d},), not {least.shape}.")
        if least.max() > _MOST_CATEGORIES:
            raise ValueError(f"'min_categories' should be at most {_MOST_CATEGORIES:,}.")
        return least

    def _count_values(self, counts: Any, alpha: Floats) -> dict[str, Floats]:
        values = {"category_count_": counts.cells.T, "n_categories_": 1.0 * counts.sizes}
        return values if counts.codes is None else values | {"codes": counts.codes}

    def _derived(self) -> Stated:
        stated = super()._derived()
        if self.statistics.waiting:
            del stated.values["category_count_"], stated.values["n_categories_"]
            stated.values.pop("codes", None)
        return stated

    @cached
    def _settled(self) -> CodeCounts:
        return cast(CodeCounts, self.statistics.settled(self.backend))

    @property
    def _values(self) -> dict[str, Floats]:
        if not ((values := self.stated.values) and self.statistics and self.statistics.waiting):
            return values
        return values | self._count_values(self._settled, values["alpha"])

    @classmethod
    def _statistics_of(cls, stated: Stated) -> Counts | None:
        values, sizes = stated.values, stated.values["n_categories_"].astype(np.int64)
        if any(values[name].shape[1] != sizes.sum() for name in values.keys() & _TABLES):
            raise ValueError("The stored tables do not have the widths of n_categories_.")
        if not {"class_count_", "category_count_"} <= values.keys():
            return None
        cells = values["category_count_"].T
        return CodeCounts(values["class_count_"], sizes, cells, values.get("codes"))

    def attribute(self, name: str) -> Any:
        array = super().attribute(name)
        if name not in _TABLES:
            return array
        ends = np.cumsum(self["n_categories_"], dtype=np.intp).tolist()
        return [array[:, start:end] for start, end in zip([0, *ends], ends, strict=False)]

    @classmethod
    def _as_arrays(cls, attributes: Mapping[str, Any]) -> dict[str, Array]:
        joined = dict(attributes)
        for name in attributes.keys() & _TABLES:  # scikit-learn's sizes are of its last batch.
            joined[name] = np.concatenate(attributes[name], axis=1)
            joined["n_categories_"] = [np.shape(table)[1] for table in attributes[name]]
        return super()._as_arrays(joined)

    @cached
    def _deferred(self) -> dict[str, Floats]:
        return {"feature_log_prob_": self._settled.log_probabilities(self["alpha"]).T}

    @cached
    def posterior(self) -> Runner:
        sizes = self["n_categories_"].astype(np.int64)
        form = table_form(sizes, np.ascontiguousarray(self["feature_log_prob_"].T), self.log_priors)
        plan = Plan(form, np.zeros(len(sizes)), -2 * self.log_priors)
        if "codes" in self._values:
            return FractionRunner(self.backend, plan, _keys(sizes, self["codes"]))
        return CodeRunner(self.backend, plan)
