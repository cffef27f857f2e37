"""The twin of ``sklearn.discriminant_analysis.LinearDiscriminantAnalysis``."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from ..._support import Floats
from ..._trained.twins import TrainedLinear
from ..base import estimator, forwarded
from ..sklearn_private import COUNT, constrained, most_components, one_of
from .base import DISCRIMINANT_CONSTRAINTS, Attribute, DiscriminantTwin


@estimator
@constrained(
    **DISCRIMINANT_CONSTRAINTS, solver=[one_of("svd", "lsqr", "eigen")], n_components=[None, COUNT]
)
class LinearDiscriminantAnalysis(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, DiscriminantTwin
):
    """Gaussians with one covariance, with the interface and the numbers of scikit-learn 1.9's LDA.

    Parameters
    ----------
    solver : {"svd", "lsqr", "eigen"}, default="svd"
        ``"svd"`` pools the classes by their counts and drops null directions. The others pool by
        the priors, and take ``shrinkage`` or ``covariance_estimator``. ``"lsqr"`` cannot
        `transform`.
    shrinkage : None, "auto" or float, default=None
        The share of its mean variance that is mixed into each class's covariance. ``"auto"`` is
        Ledoit-Wolf on standardised features.
    n_components : int, optional
        The columns of `transform`. At most, and by default, min(n_classes - 1, n_features).
    store_covariance : bool, default=False
        Whether ``"svd"`` offers ``covariance_``. The other solvers always do.
    tol : float, default=1e-4
        ``"svd"`` drops the directions in which standardised rows deviate by at most this, and
        those that part the classes by at most this share of the best.

    Attributes
    ----------
    coef_, intercept_ : ndarrays of shapes (n_classes, n_features) and (n_classes,)
        The terms of `decision_function`. Two classes have one row.
    covariance_ : ndarray of shape (n_features, n_features)
        The classes' covariances, averaged by the priors.
    scalings_ : ndarray of shape (n_features, n_directions)
        What `transform` projects on, best first. Not with ``"lsqr"``.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each direction's share of the variance between the classes. Not with ``"lsqr"``.
    xbar_ : ndarray of shape (n_features,)
        The means, averaged by the priors. Only with ``"svd"``.

    Examples
    --------
    >>> from gaussbayes import LinearDiscriminantAnalysis
    >>> X = [[0.0, 0.1], [0.4, 0.0], [0.1, 0.6], [3.0, 3.2], [3.5, 2.9], [2.8, 3.6]]
    >>> model = LinearDiscriminantAnalysis().fit(X, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[3.0, 3.0]]).tolist(), model.transform(X).shape
    ([1], (6, 1))
    """

    _model_type = TrainedLinear

    coef_ = Attribute()
    covariance_ = Attribute()
    explained_variance_ratio_ = Attribute()
    intercept_ = Attribute()
    means_ = Attribute()
    priors_ = Attribute()
    scalings_ = Attribute()
    xbar_ = Attribute()

    solver: str = "svd"
    shrinkage: float | str | None = None
    priors: ArrayLike | None = None
    n_components: int | None = None
    store_covariance: bool = False
    tol: float = 1e-4
    covariance_estimator: Any = None
    _: KW_ONLY
    backend: str = "auto"
    n_jobs: int | None = None

    decision_function = forwarded(TrainedLinear.decision_function)
    transform = forwarded(TrainedLinear.transform)

    @property
    def _n_features_out(self) -> int:
        return int(self._fitted().n_directions)

    @classmethod
    def _private_values(cls, fitted: Any) -> dict[str, Floats]:
        most = min(len(fitted.classes_) - 1, np.shape(getattr(fitted, "coef_", [0]))[-1])
        values = {"n_components": np.array(float(most_components(fitted, most)))}
        if hasattr(fitted, "means_"):
            means = np.asarray(fitted.means_, dtype=np.float64)
            values.update(centre=means.mean(axis=0), spread=means.std(axis=0))
        return values
