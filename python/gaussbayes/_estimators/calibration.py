"""The estimators that can be calibrated."""

from __future__ import annotations

from typing import Self

from numpy.typing import ArrayLike

from .._support import turn_of
from .._trained.calibration import CalibratableModel
from .base import JointClassifier, forwarded


class CalibratableClassifier(JointClassifier):
    """A classifier around a `CalibratableModel`."""

    def calibrate(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        heavy_tails: bool = True,
    ) -> Self:
        """Set ``temperature_``, ``df_`` and the quantiles for rejection, in place of earlier ones.

        `fit` clears them, and the other ways to learn keep them.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            Ordinary rows that the fit has not seen. Of very many, a seeded sample is used.
        y : array-like of shape (n_rows,)
            Their labels.
        sample_weight : array-like of shape (n_rows,), optional
            How many times each row counts.
        heavy_tails : bool, default=True
            Let Student-t densities replace the Gaussians, if they clearly lower the log loss.
            `MixedNB` has only a temperature.

        Returns
        -------
        self
        """
        with turn_of(self):
            return self._commit(self._current()._calibrated(X, y, sample_weight, heavy_tails))

    @property
    def temperature_(self) -> float:
        """The posteriors are softmax(log joint / ``temperature_``). It is 1 before calibration."""
        return float(self._current().temperature_)

    @property
    def df_(self) -> float | None:
        """The degrees of freedom of the Student-t densities, or None for Gaussian ones."""
        return self._current().df_

    estimate_priors = forwarded(CalibratableModel.estimate_priors)
