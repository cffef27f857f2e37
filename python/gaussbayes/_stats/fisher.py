"""Fisher's directions for a shared covariance, and the reduced-rank model."""

from __future__ import annotations

import numpy as np

from .._engine.forms import Terms
from .._engine.running import GapPlans
from .._support import Array, Floats, cached
from .covariance import Covariance, FullCovariance
from .density import GaussianModel, linear_gap_plans
from .linear import LinearScores


class Fisher:
    """The directions V (r, d) that best separate the means, with V S V' = I.

    r is the least of ``rank``, K - 1 and the dimension of the covariance.
    """

    def __init__(self, model: GaussianModel, n_classes: int, rank: int | None) -> None:
        covariance = model.covariance
        assert isinstance(covariance, FullCovariance)
        self._model = model
        priors = np.exp(model.log_priors)
        self.centre = model.centre + np.einsum("k,kj->j", priors, model.means - model.centre)
        whitener = covariance.whiteners[0]
        whitener = whitener[whitener.any(axis=1)]
        whitened = (model.means - self.centre) @ whitener.T
        _, lengths, axes = np.linalg.svd(whitened * np.sqrt(priors)[:, None], full_matrices=False)
        r = min(n_classes - 1, len(whitener), rank or n_classes)
        directions = axes[:r] @ whitener
        largest = directions[np.arange(r), np.abs(directions).argmax(axis=1)]
        self.directions: Floats = directions * np.sign(largest)[:, None]
        variances = lengths**2
        self.explained_variance_ratio: Floats = variances[:r] / (variances.sum() or 1.0)

    @cached
    def _loadings(self) -> Floats:
        """V S: the covariances between the scores and the features."""
        return np.asarray(self.directions @ self._model.covariance.matrices()[0])

    @cached
    def scores(self) -> LinearScores:
        """The model whose log joint is the Fisher scores. There has to be a direction."""
        covariance, gap_plans = self._model.covariance, None
        if self._model.marginalizes:
            bias = np.zeros(len(self.directions))
            gap_plans = linear_gap_plans(
                covariance, self._loadings, self.centre, bias, Terms.PRODUCTS
            )
        return self._projection(self.directions, covariance, gap_plans)

    def _projection(
        self, directions: Floats, covariance: Covariance, gap_plans: GapPlans | None = None
    ) -> LinearScores:
        def marginal(observed: Array) -> LinearScores:
            # The scores of the row whose gaps hold their regression on the observed features.
            part = covariance.marginal(observed)
            return self._projection(part.solve(0, self._loadings), part)

        return LinearScores(
            covariance.backend,
            directions,
            np.zeros(len(directions)),
            self.centre,
            marginal=marginal if self._model.marginalizes else None,
            nan_advice=self._model.nan_advice,
            gap_plans=gap_plans,
        )

    def reduced_model(self) -> GaussianModel:
        """Return the model with the means moved into the span of the directions."""
        scores = (self._model.means - self.centre) @ self.directions.T
        return self._model.with_parameters(
            self.centre + scores @ self._loadings, self._model.covariance
        )
