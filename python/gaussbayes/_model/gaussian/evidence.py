"""What Gaussians say of rows that they were not fitted on."""

from __future__ import annotations

import numpy as np

from ..._engine.forms import Epilogue
from ..._stats.density import DistanceModel, GaussianModel
from ..._stats.evidence import Picked, Scores
from ..._support import Array, Floats


def scores_of(model: GaussianModel, picked: Picked, codes: Array, weights: Floats) -> Scores:
    """Return the scores of the picked rows under each Gaussian of an uncalibrated model."""
    count, covariance = len(model.means), model.covariance
    distances = picked.values(DistanceModel(model), Epilogue.RAW, count)
    freedom = covariance.ranks[:, None]
    if model.marginalizes and len(codes):
        owners = np.arange(len(freedom))[:, None]
        ranks = [model.observed_ranks(cells, owners) for _, cells in picked.parts()]
        freedom = np.atleast_2d(np.hstack(ranks))
    if covariance.has_support or (freedom != covariance.ranks[:, None]).any():
        constants = picked.values(model, Epilogue.LOG_JOINT, count) + distances / 2
    else:
        plan = model.distance_plan
        constants = plan.offset - plan.bias[:, None] / 2
    return Scores(codes, weights, distances, constants, freedom)
