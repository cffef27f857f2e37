"""scikit-learn's ``GaussianNB``: what it learns, and how."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ..._engine.backend import Backend, Sample
from ..._inputs.schema import Schema
from ..._stats.covariance import DiagonalCovariance
from ..._stats.density import GaussianModel
from ..._stats.estimate import overall_mean, total_variances, warn_of_constant_columns
from ..._stats.moments import Moments, Statistics
from ..._support import Array, Floats, cached, class_names
from ..protocols import StreamingRecipe
from .fit import Field, TwinFit
from .priors import checked_priors, log_priors

_ATTRIBUTES = ("theta_", "var_", "class_prior_", "class_count_", "epsilon_")


def _together(moments: Moments) -> Moments:
    """Return the statistics of all rows, as one class."""
    n = moments.weights.sum(keepdims=True)
    return Moments(
        "diagonal", n, n, overall_mean(moments)[None], total_variances(moments)[None] * n
    )


@dataclass(frozen=True)
class NaiveStatistics(Statistics):
    """Diagonal moments, those of all rows without their weights if they had any, and dtypes."""

    moments: Moments
    unweighted: Moments | None
    dtypes: dict[str, str]

    def expanded(self, positions: Array, n_classes: int) -> NaiveStatistics:
        return replace(self, moments=self.moments.expanded(positions, n_classes))

    def merged(self, other: NaiveStatistics, positions: Array, backend: Backend) -> NaiveStatistics:
        moments, unweighted = self.moments.merged(other.moments, positions, backend), None
        if self.unweighted or other.unweighted:
            ours, theirs = (side.unweighted or _together(side.moments) for side in (self, other))
            unweighted = ours.merged(theirs, np.arange(1), backend)
        return NaiveStatistics(moments, unweighted, self.dtypes)


class NaiveFit(TwinFit):
    """Class means and variances.

    ``epsilon_`` ignores weights, so once rows have had any, ``unweighted`` keeps the count, mean
    and scatter of each feature without them.
    """

    fields: ClassVar[Mapping[str, Field]] = {
        "theta_": Field("Kd"),
        "var_": Field("Kd", least=0),
        "class_prior_": Field("K", least=0),
        "class_count_": Field("K", least=0, required=False),
        "epsilon_": Field("", least=0, required=False),
        "unweighted": Field("3d", required=False),
    }
    scored = ("theta_", "var_", "class_prior_")
    #: Set by the recipe, until the fit has given its warning.
    unchecked: Schema | None = None

    @cached
    def statistics(self) -> NaiveStatistics:
        """The statistics that the attributes stand for."""
        if not {"class_count_", "epsilon_"} <= set(self.values):
            raise ValueError("partial_fit needs class_count_ and epsilon_, which the model lacks.")
        counts, unweighted = self["class_count_"], None
        if "unweighted" in self.values:
            n, means, scatter = self["unweighted"][:, None]
            unweighted = Moments("diagonal", n[:, 0], n[:, 0], means, scatter)
        scatter = np.maximum(self["var_"] - self["epsilon_"], 0) * counts[:, None]
        moments = Moments("diagonal", counts, counts, self["theta_"], scatter)
        return NaiveStatistics(moments, unweighted, self.dtypes)

    def checked(self) -> NaiveFit:
        """Warn, once, of columns that have no variance in a class but ``epsilon_``."""
        schema, self.unchecked = self.unchecked, None
        if schema is not None:
            constant = (self["var_"] == self["epsilon_"]) & (self["class_count_"][:, None] > 1)
            names = class_names(schema.classes), schema.columns, "a larger var_smoothing"
            warn_of_constant_columns(self["theta_"], self["var_"], constant, *names)
        return self

    @cached
    def density_model(self) -> GaussianModel:
        return self._model(~self._uninformative | (self["var_"] > 0).all(axis=0))

    @cached
    def posterior_model(self) -> GaussianModel:
        self.checked()
        # A feature that was constant has the tiny variance epsilon_. Any other value of it would
        # add so much to every score that the differences between them were rounded away.
        return (
            self._model(~self._uninformative) if self._uninformative.any() else self.density_model
        )

    @cached
    def _uninformative(self) -> Array:
        """The features that every possible class has the same density for."""
        possible = self["class_prior_"] > 0
        first = possible.argmax()
        same = (self["theta_"] == self["theta_"][first]) & (self["var_"] == self["var_"][first])
        return np.asarray(same[possible].all(axis=0))

    def _model(self, active: Array) -> GaussianModel:
        priors, variances = self["class_prior_"], self["var_"]
        if not variances.all():
            variances = np.where(priors[:, None] > 0, variances, 1.0)
            if (degenerate := (variances == 0) & active).any():
                k, j = np.argwhere(degenerate)[0]
                raise ValueError(
                    f"var_[{k}, {j}] is 0: that feature is constant in that class, so it has no "
                    "density. Fit more rows, or use a var_smoothing above 0."
                )
        covariance = DiagonalCovariance(self.backend, variances * active, active)
        return GaussianModel(self["theta_"], covariance, log_priors(priors, "class_prior_"))


class NaiveRecipe(StreamingRecipe):
    """The recipe of `GaussianNB`."""

    fixes_classes = has_text_dtype = True
    before: NaiveFit | None

    def accumulate(self, sample: Sample) -> NaiveStatistics:
        moments, unweighted = Moments.of(self.backend, sample, "diagonal"), None
        if sample.weights is not None:
            each_once = sample._replace(weights=None)
            unweighted = _together(Moments.of(self.backend, each_once, "diagonal"))
        dtype = "float32" if sample.X.dtype.char in "fe" else "float64"
        return NaiveStatistics(moments, unweighted, dict.fromkeys(_ATTRIBUTES, dtype))

    def solve(self, statistics: NaiveStatistics) -> NaiveFit:
        moments, unweighted = statistics.moments, statistics.unweighted
        counts, smoothing = moments.weights, float(self.arguments["var_smoothing"])
        epsilon = smoothing * total_variances(unweighted or moments).max()
        variances = moments.stacked_scatter() / np.where(counts > 0, counts, 1.0)[:, None]
        values = {
            "theta_": moments.means,
            "var_": variances + epsilon,
            "class_prior_": self._priors(counts),
            "class_count_": counts,
            "epsilon_": np.array(epsilon),
        }
        if unweighted is not None:
            n = np.broadcast_to(unweighted.weights, unweighted.means.shape)
            values["unweighted"] = np.concatenate([n, unweighted.means, unweighted.scatter])
        fit = NaiveFit(self.backend, values, statistics.dtypes)
        fit.unchecked = self.schema
        return fit

    def fit(self, sample: Sample) -> NaiveFit:
        return self.solve(self.accumulate(sample)).checked()

    def _priors(self, counts: Floats) -> Floats:
        if self.arguments["priors"] is None:
            return np.asarray(counts / counts.sum())
        if self.before is not None and self.before["class_prior_"].shape == counts.shape:
            return self.before["class_prior_"]  # The argument is read once, as in scikit-learn.
        priors = checked_priors(self.arguments["priors"], self.schema.classes, "Priors")
        if not np.isclose(priors.sum(), 1):
            raise ValueError(f"The sum of the priors should be 1, not {priors.sum():.8g}.")
        return priors
