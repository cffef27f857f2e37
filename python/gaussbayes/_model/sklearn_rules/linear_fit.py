"""The fitted state of `LinearDiscriminantAnalysis`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from ..._stats.linear import LinearScores
from ..._support import Floats, cached
from .fit import Field, TwinFit
from .linear_solvers import eigen_directions, sphering_from_covariance, svd_directions

_TERMS = ("coef_", "intercept_")
DIRECTIONS = ("scalings_", "explained_variance_ratio_")


class LinearFit(TwinFit):
    """Linear scores, and the directions that ``transform`` projects on.

    ``coef_`` and ``intercept_`` lose digits where the data lie far from 0. So while they stay as
    fitted, scores come from their equivalents about ``centre``: ``centred_intercept``, and for
    posteriors ``slopes`` and ``levels``, which lack what all classes share. The directions wait
    until they are asked for, and then come from ``within``, and ``total`` or ``tol``.
    """

    fields: ClassVar[Mapping[str, Field]] = {
        "coef_": Field("md"),
        "intercept_": Field("m", finite=False),
        "scalings_": Field("dr", required=False),
        "xbar_": Field("d", required=False),
        "n_components": Field("", least=0),
        "centre": Field("d", required=False),
        "spread": Field("d", least=0, required=False),
        "centred_intercept": Field("m", finite=False, required=False),
        "slopes": Field("Kd", required=False),
        "levels": Field("K", finite=False, required=False),
        "within": Field("dd", required=False),
        "total": Field("dd", required=False),
        "tol": Field("", least=0, required=False),
    }
    scored = _TERMS
    dependants: ClassVar[Mapping[str, tuple[str, ...]]] = dict.fromkeys(
        _TERMS, ("centred_intercept", "slopes", "levels")
    )

    @classmethod
    def deferred_names(cls, values: Mapping[str, Floats]) -> tuple[str, ...]:
        ways = ({"within", "total"}, {"within", "tol", "means_", "xbar_", "priors_"})
        return DIRECTIONS if any(needed <= set(values) for needed in ways) else ()

    def compute_deferred(self) -> dict[str, Floats]:
        if "total" in self.values:
            directions, shares = eigen_directions(self["within"], self["total"])
        else:
            tol = float(self["tol"])
            sphering = sphering_from_covariance(self["within"], tol)
            assert sphering is not None  # Only a covariance that is precise enough is kept.
            offsets = self["means_"] - self["xbar_"]
            directions, shares = svd_directions(sphering, offsets, self["priors_"], tol)
        return dict(zip(DIRECTIONS, (directions, shares[: self.n_components]), strict=True))

    @property
    def n_components(self) -> int:
        """The most columns that ``transform`` returns."""
        return int(self["n_components"])

    @property
    def n_directions(self) -> int:
        """The columns that ``transform`` returns."""
        if "scalings_" not in self.dtypes:
            return self.n_components
        return min(self.n_components, int(self["scalings_"].shape[1]))

    @cached
    def _centre(self) -> Floats:
        return np.asarray(self.values.get("centre", np.zeros(self["coef_"].shape[1])))

    def _linear(self, slopes: Floats, levels: Floats, centre: Floats) -> LinearScores:
        return LinearScores(self.backend, slopes, levels, centre, self.values.get("spread"))

    @cached
    def density_model(self) -> LinearScores:
        """``X @ coef_.T + intercept_``."""
        levels = self.values.get("centred_intercept")
        if levels is None:
            levels = self["intercept_"] + np.einsum("kj,j->k", self["coef_"], self._centre)
        return self._linear(self["coef_"], levels, self._centre)

    @cached
    def posterior_model(self) -> LinearScores:
        if "slopes" in self.values:
            return self._linear(self["slopes"], self["levels"], self._centre)
        scores = self.density_model
        if len(scores.slopes) > 1:
            return scores
        # One row of coef_ is a margin. It is split so that an infinite one rules a class out.
        slopes = np.vstack([np.zeros_like(scores.slopes), scores.slopes])
        return self._linear(slopes, np.minimum(0, scores.intercepts * [-1, 1]), self._centre)

    @cached
    def projection(self) -> LinearScores:
        """The scores of ``transform``."""
        slopes = np.ascontiguousarray(self["scalings_"][:, : self.n_components].T)
        levels = np.einsum("kj,j->k", slopes, self._centre - self.values.get("xbar_", 0))
        spread = self.values.get("spread") if self.dtypes["scalings_"] == "float32" else None
        return LinearScores(self.backend, slopes, levels, self._centre, spread)
