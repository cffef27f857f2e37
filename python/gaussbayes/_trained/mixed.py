"""A trained `MixedNB`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._engine.backend import Backend
from .._engine.rows import Rows, naming_columns
from .._inputs.table import MixedTable
from .._model.mixed.fit import MixedFit
from .._model.mixed.recipe import MixedRecipe
from .._model.protocols import Fit
from .._support import Array
from .calibration import CalibratableModel


class TrainedMixed(CalibratableModel):
    """Reads each column as the kind that it has."""

    _fit_type, _recipe_type = MixedFit, MixedRecipe
    _fit: MixedFit

    @classmethod
    def _read(
        cls, X: Any, backend: Backend, n_jobs: int | None, sparse: bool
    ) -> tuple[MixedTable, Array | None]:
        table = MixedTable(X, backend, n_jobs)
        return table, table.names

    @classmethod
    def _format(cls, arguments: Mapping[str, Any], fit: Fit | None) -> int:
        # A reader of format 1 would leave the costs out of the next fit.
        return max(super()._format(arguments, fit), 1 if arguments.get("costs") is None else 2)

    def _rows(self, X: Any) -> Rows:
        table, model = self._checked(X), self._fit.posterior_model
        if not table.shape[0]:
            return np.empty((0, len(model.numeric) + len(model.discrete)))
        with naming_columns(self._schema.feature_names):
            return table.scored(self._fit.statistics, model.numeric, model.discrete)
