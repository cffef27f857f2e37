"""How a mixed model learns."""

from __future__ import annotations

from typing import Any, cast

import numpy as np

from ..._engine.backend import Sample
from ..._stats.arguments import (
    Settings,
    as_numbers,
    check_choice,
    check_flag,
    check_ridge,
    given_costs,
    given_priors,
    warn_of_ignored_labels,
)
from ..._stats.mixed import GAUSSIAN, KINDS, MixedStatistics
from ..._support import column_of
from ..protocols import Fit, StreamingRecipe
from .fit import MixedFit


def _asked_kinds(kinds: Any, labels: list[Any]) -> list[str]:
    """Check the ``kinds`` argument, and return a kind or ``"auto"`` for each column."""
    if isinstance(kinds, str):
        kinds = [kinds] * len(labels)
    elif hasattr(kinds, "keys"):  # A mapping, or a pandas Series.
        if unknown := set(kinds.keys()) - {*labels, *map(column_of, labels)}:
            raise ValueError(
                f"kinds names {sorted(unknown, key=str)}, but the columns of X are {labels[:50]}."
            )
        kinds = [kinds.get(label, kinds.get(column_of(label), "auto")) for label in labels]
    elif np.ndim(kinds) != 1 or len(kinds) != len(labels):
        raise ValueError(
            f"kinds must be 'auto', a mapping from column name, or a sequence with a kind for each "
            f"of the {len(labels)} columns, not {kinds!r}."
        )
    return [str(check_choice("Each of kinds", kind, "auto", *KINDS)) for kind in kinds]


class MixedRecipe(StreamingRecipe):
    """The recipe of `MixedNB`. A sample's X is a table that reads its columns on request."""

    before: MixedFit | None

    def accumulate(self, sample: Sample) -> MixedStatistics:
        table, names = sample.X, self.schema.feature_names
        so_far = None if self.before is None else self.before.statistics
        labels = table.labels if names is None else names.tolist()
        asked = _asked_kinds(self.arguments["kinds"], labels)
        kinds = table.kinds(asked, so_far)
        discrete = {j: kind for j, kind in enumerate(kinds) if kind != GAUSSIAN}
        numbers = table.numbers([j for j in range(len(kinds)) if j not in discrete])
        coded = table.coded(discrete)
        table.warn_of_suspect_values(asked, coded, so_far)
        return MixedStatistics.of(self.backend, sample._replace(X=numbers), kinds, coded)

    def aligned(self, ours: MixedStatistics | None, theirs: MixedStatistics) -> tuple[Any, Any]:
        for j, kind in enumerate(theirs.kinds):
            if ours and ours.kinds[j] != kind and ours.observed[j] and theirs.observed[j]:
                raise ValueError(
                    f"Column {self.schema.columns[j]!r} has been {ours.kinds[j]} so far, "
                    f"and cannot be merged with a {kind} one. Give its kind in `kinds` from the "
                    "start."
                )
        return ours, theirs

    def solve(self, statistics: MixedStatistics) -> MixedFit:
        arguments, classes, d = self.arguments, self.schema.classes, self.schema.n_features
        alpha = as_numbers(arguments["alpha"], "alpha")
        if alpha.shape not in ((), (d,)) or (alpha < 0).any():
            raise ValueError(
                "alpha must be a number that is not negative, or one such number for each of the "
                f"{d} columns, not {arguments['alpha']!r}."
            )
        warn_of_ignored_labels(arguments["alpha"], "alpha", self.schema.feature_names)
        settings = Settings(
            diagonal=True,
            priors=given_priors(arguments["priors"], classes),
            costs=given_costs(arguments["costs"], classes),
            ridge=check_ridge(arguments["ridge"], self.schema),
            unbiased=check_flag("unbiased", arguments["unbiased"]),
        )
        return MixedFit(self.backend, self.schema, statistics, settings, np.full(d, alpha))

    def fit(self, sample: Sample) -> Fit:
        return super().fit(sample).solved()

    def refit(self) -> Fit:
        before = cast(MixedFit, self.before)
        kinds, labels = before.statistics.kinds, self.schema.columns
        for j, asked in enumerate(_asked_kinds(self.arguments["kinds"], labels)):
            if asked not in ("auto", kinds[j]):
                raise ValueError(
                    f"Column {labels[j]!r} was fitted as {kinds[j]}, and its statistics cannot "
                    f"make it {asked}. Call fit again."
                )
        fit = self.solve(before.statistics)
        fit.warned = before.warned and fit.settings.estimates_like(before.settings)
        return fit
