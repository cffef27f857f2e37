"""What is drawn: a model's Gaussians, its classes and its names."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._engine import get_backend
from .._engine.rows import as_dense
from .._estimators.gaussian import GaussianBayesClassifier
from .._estimators.twins.linear import LinearDiscriminantAnalysis
from .._inputs.labels import encode_labels, unite_classes
from .._inputs.rows import as_rows
from .._stats.density import GaussianModel, MixtureModel
from .._support import Array, Floats


class _Gaussians(NamedTuple):
    means: Floats  # (C, d): one for each class, or for each component of a mixture
    covariances: Floats  # (C, d, d), or (1, d, d) if shared
    shares: Floats  # (C,): the priors
    owners: Array  # (C,): the classes


def gaussians_of(model: Any) -> _Gaussians:
    solved = model._fitted().density_model if hasattr(model, "_fitted") else None
    owners = np.arange(len(getattr(model, "classes_", ())))
    if isinstance(solved, MixtureModel):
        owners, solved = owners.repeat(solved.sizes), solved.components
    if isinstance(solved, GaussianModel):
        shares = np.exp(solved.log_priors)
        return _Gaussians(solved.means, solved.covariance.matrices(), shares, owners)
    if not isinstance(model, LinearDiscriminantAnalysis):
        raise TypeError(f"This plot needs a Gaussian classifier of gaussbayes, not {model!r}.")
    if not hasattr(model, "covariance_"):
        raise ValueError("This plot needs the covariance, so fit with store_covariance=True.")
    return _Gaussians(model.means_, model.covariance_[None], model.priors_, owners)


def class_codes(model: Any, X: Any, y: Any) -> Array:
    """Return the position among the model's classes of each row's label, or of its prediction."""
    codes = class_positions(model, model.predict(X) if y is None else y, "y")
    if len(codes) != len(X):
        raise ValueError(f"X has {len(X)} rows, but y has {len(codes)} labels.")
    return codes


def class_positions(model: Any, labels: Any, name: str) -> Array:
    present, codes = encode_labels(get_backend(), labels, None, name)
    _, known, positions = unite_classes(model.classes_, present)
    if (unknown := ~np.isin(positions, known)).any():
        raise ValueError(f"{name}: the model has no class {present[unknown].tolist()[0]!r}.")
    return np.asarray(positions[codes])


def ellipses(gaussians: _Gaussians) -> Floats:
    """Return the points (C, 2, n, 2) at Mahalanobis distances 1 and 2 from each mean."""
    covariances = gaussians.covariances
    # Turned at unit variance, since the two features may be of very different sizes.
    deviations = np.sqrt(np.einsum("mjj->mj", covariances))
    areas = deviations.prod(axis=1)
    correlations = covariances[:, 0, 1] / np.where(areas > 0, areas, 1)
    angles, lags = np.linspace(0, 2 * np.pi, 121), np.arccos(correlations.clip(-1, 1))
    phases = np.column_stack([np.zeros_like(lags), lags])
    ring = deviations[:, None] * np.cos(angles[:, None] - phases[:, None])
    return gaussians.means[:, None, None] + np.stack([ring, 2 * ring], axis=1)


def to_plane(X: Any, y: Any) -> tuple[Floats, list[str]]:
    """Return the rows projected to two dimensions, and the names of those."""
    rows = as_rows(X)[0]
    if rows.shape[1] < 2:
        raise ValueError("X needs at least two features to be drawn in a plane.")
    # Unshrunk directions would squeeze each class of a wide table to a point.
    fisher = GaussianBayesClassifier(shared_cov=True, shrinkage="oas", rank=2, dtype="float64")
    scores, names = np.asarray(fisher.fit(X, y).transform(X)), fisher_names(fisher)
    if len(names) == 2:
        return scores, names
    # Two classes give only one direction. The other is the widest of what that leaves unexplained.
    rest = as_dense(rows)
    rest = rest - rest[0]  # Exactly zero for a constant feature.
    rest = (rest - rest.mean(axis=0)) / np.where(rest.any(axis=0), rest.std(axis=0), 1)
    rest -= scores @ np.linalg.lstsq(scores, rest, rcond=None)[0]
    others = rest @ np.linalg.svd(rest, full_matrices=False)[2][:2].T
    remaining = ["Widest remaining direction", "Next widest direction"]
    return np.hstack([scores, others])[:, :2], [*names, *remaining][:2]


def names_of(columns: Array | None, d: int) -> list[str]:
    return [f"Feature {j}" for j in range(d)] if columns is None else columns.tolist()


def feature_names(model: Any) -> list[str]:
    return names_of(getattr(model, "feature_names_in_", None), model.n_features_in_)


def fisher_names(model: Any) -> list[str]:
    shares = model.explained_variance_ratio_[:2]
    if len(model.classes_) == 2:
        return ["Fisher direction"] * len(shares)
    return [f"Fisher direction {j} ({s:.0%} of the separation)" for j, s in enumerate(shares, 1)]
