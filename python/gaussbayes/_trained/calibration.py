"""The trained models that can be calibrated."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._engine.backend import Sample
from .._engine.rows import naming_columns
from .._inputs.labels import as_weights, encode_labels, unite_classes
from .._model.protocols import CalibratableFit
from .._stats.arguments import check_flag
from .._stats.calibration import calibration_of, estimate_priors
from .._support import Floats, class_names, listed
from .model import RankingModel


class CalibratableModel(RankingModel):
    """A model whose posteriors have a temperature."""

    _fit: CalibratableFit

    @property
    def temperature_(self) -> float:
        """The posteriors are softmax(log joint / ``temperature_``). It is 1 before calibration."""
        return self._fit.calibration.temperature

    @property
    def df_(self) -> float | None:
        """The degrees of freedom of the Student-t densities, or None for Gaussian ones."""
        return self._fit.calibration.df

    def _sample(self, X: Any, y: Any, sample_weight: Any, caller: str) -> Sample:
        """Return rows whose labels have to be among the classes."""
        rows, known = self._rows(X), self._schema.classes
        present, codes = encode_labels(self._fit.backend, y, rows.shape[0])
        _, ours, positions = unite_classes(known, present)
        if len(others := present[~np.isin(positions, ours)]):
            raise ValueError(f"{caller}, but y holds other classes: {listed(class_names(others))}.")
        weights = as_weights(sample_weight, len(codes)) if len(codes) else None
        return Sample(rows, positions.astype(np.int32)[codes], weights, len(known))

    def _calibrated(self, X: Any, y: Any, sample_weight: Any, heavy_tails: bool) -> Any:
        heavy_tails = check_flag("heavy_tails", heavy_tails)
        sample = self._sample(X, y, sample_weight, "calibrate needs rows of the fitted classes")
        with naming_columns(self._schema.feature_names):
            evidence = self._fit.evidence(sample, self._arguments["n_jobs"])
        return replace(self, _fit=self._fit.calibrated(calibration_of([evidence], heavy_tails)))

    def estimate_priors(self, X: ArrayLike) -> Floats:
        """Estimate the share of each class among unlabelled rows, for ``refit(priors=...)``.

        The classes have to look as they did in training, and the model should be calibrated.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows. Of very many, a seeded sample is used.

        Returns
        -------
        ndarray of shape (n_classes,)
            In the order of ``classes_``. A class whose prior is 0 keeps it.
        """
        fit, rows, n_jobs = self._fit, self._rows(X), self._arguments["n_jobs"]
        with naming_columns(self._schema.feature_names):
            return estimate_priors(fit.posterior_model, fit.priors, fit.calibration, rows, n_jobs)
