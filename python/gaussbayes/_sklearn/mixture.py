"""The classifier with several Gaussians for each class."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from .._models.mixture import MixtureModel
from .._support import Array, Floats, public, read_only
from .base import BayesClassifier


@public
class GaussianMixtureClassifier(BayesClassifier):
    """Classify rows with a mixture of Gaussians for each class, fitted by EM from a k-means start.

    It needs all the rows at once, so it has no ``partial_fit`` and no ``merge``.

    Parameters
    ----------
    n_components : int or mapping, default=4
        The most Gaussians that a class has, or a mapping from label to that. A class gets no more
        than one for every 10 rows, nor more than it has distinct rows.
    shared_cov : bool, default=False
        All components of all classes use the pooled covariance.
    diagonal : bool, default=False
        The features are independent within a component.
    pooling : "auto" or float, default="auto"
        The share of the covariance pooled over all components that is mixed into each one's.
        ``"auto"`` is as in `GaussianBayesClassifier`, and at least 0.1 in a class of several.
    shrinkage : "auto", None, float, "oas" or "ledoit_wolf", default="auto"
        The share of the target that is mixed in after that, or a way to estimate it.
    shrinkage_target : {"diagonal", "spherical"}, default="diagonal"
        The covariance's own diagonal, which is unit-free, or its mean variance.
    ridge : "auto", float or array-like of shape (n_features,), default="auto"
        Added to the diagonal of a full covariance, and the floor of other variances. ``"auto"`` is
        1e-6 of each feature's variance within the classes, and leaves out constant features.
    subspace : int, optional
        Fit the mixtures along only so many directions: those whose total variance is largest
        against that within the classes. The other directions get one Gaussian for all classes.
        It needs whole rows, so ``missing`` has to be ``"raise"``.
    subspace_shrinkage : float, default=0.1
        How far the covariance within the classes is first shrunk toward ``shrinkage_target``.
        0 leads with Fisher's directions, and 1 with principal components. The components in a
        subspace always shrink toward the sphere.
    warp : bool, default=False
        First map each column to its rank, which suits skewed ones. It implies a subspace.
    tune : bool, default=False
        After EM, move the directions and the components to lower the labels' log loss. Distances,
        ``score_samples`` and ``sample`` keep to the components of EM, with Student's tails. It
        implies a subspace, by default of all directions.
    priors : None, "empirical", "uniform", sequence or mapping, default=None
        The priors of the classes, as in `GaussianBayesClassifier`.
    costs : array-like of shape (n_classes, n_classes), optional
        ``costs[true, predicted]``. Labels then minimise the expected cost.
    missing : {"raise", "marginalize", "em"}, default="raise"
        ``"marginalize"`` scores a row with NaN by its observed features, and fits without it
        where other rows suffice. Otherwise it fills the gaps from one Gaussian for each class,
        as ``"em"`` always does.
    max_iter : int, default=20
        The most iterations of EM.
    tol : float, default=0.03
        EM stops once an iteration changes the mean log likelihood of a row by less than this.
    random_state : int, Generator, RandomState or None, default=0
        Seeds k-means and the tuning.
    dtype : {"auto", "float32", "float64"}, default="auto"
        The dtype of results. ``"auto"`` is float32 for float32 and float16 input.
    backend : {"auto", "native", "numpy"}, default="auto"
        What does the arithmetic. ``"auto"`` is the C++ core, or NumPy if that cannot be imported.
    n_jobs : int, optional
        Threads, counted as in joblib. By default, all that the process may use.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X was a frame with names.

    Examples
    --------
    >>> import numpy as np
    >>> from gaussbayes import GaussianMixtureClassifier
    >>> X = np.random.default_rng(0).uniform(-1, 1, (400, 2))
    >>> y = np.where(X[:, 0] * X[:, 1] > 0, "same", "opposite")
    >>> model = GaussianMixtureClassifier(2).fit(X, y)
    >>> model.predict([[0.5, 0.5], [-0.5, 0.5]]).tolist()
    ['same', 'opposite']
    >>> model.component_class_.tolist()
    ['opposite', 'opposite', 'same', 'same']
    """

    _family = MixtureModel

    def __init__(
        self,
        n_components: int | Mapping[Any, int] = 4,
        *,
        shared_cov: bool = False,
        diagonal: bool = False,
        pooling: float | str = "auto",
        shrinkage: float | str | None = "auto",
        shrinkage_target: str = "diagonal",
        ridge: str | ArrayLike = "auto",
        subspace: int | None = None,
        subspace_shrinkage: float = 0.1,
        warp: bool = False,
        tune: bool = False,
        priors: Any = None,
        costs: ArrayLike | None = None,
        missing: str = "raise",
        max_iter: int = 20,
        tol: float = 0.03,
        random_state: Any = 0,
        dtype: str = "auto",
        backend: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.shared_cov = shared_cov
        self.diagonal = diagonal
        self.pooling = pooling
        self.shrinkage = shrinkage
        self.shrinkage_target = shrinkage_target
        self.ridge = ridge
        self.subspace = subspace
        self.subspace_shrinkage = subspace_shrinkage
        self.warp = warp
        self.tune = tune
        self.priors = priors
        self.costs = costs
        self.missing = missing
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.dtype = dtype
        self.backend = backend
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = isinstance(self.missing, str) and self.missing != "raise"
        return tags

    @property
    def priors_(self) -> Floats:
        """The priors in use, of shape (K,)."""
        return read_only(self._current().priors)

    @property
    def weights_(self) -> Floats:
        """The components' weights, of shape (C,). Those of a class sum to 1."""
        return read_only(self._current().weights)

    @property
    def means_(self) -> Floats:
        """The components' means, of shape (C, d)."""
        return read_only(self._current().means)

    @property
    def component_class_(self) -> Array:
        """The label of each of the C components, in the order of ``classes_``."""
        owners = self._current().owners
        return read_only(self.classes_[owners])

    @property
    def covs_(self) -> Floats:
        """The regularised covariances that score the rows, of shape (C, d, d)."""
        matrices = self._current().covariances()
        return np.broadcast_to(matrices, (len(self._current().owners), *matrices.shape[1:]))

    @property
    def pooling_(self) -> Floats:
        """The share of the pooled covariance in each covariance: (C,), or (1,) if shared."""
        return read_only(self._current().solution.estimate.pooling)

    @property
    def shrinkage_(self) -> Floats:
        """The shrinkage of each covariance: (C,), or (1,) if shared."""
        return read_only(self._current().solution.estimate.shrinkage)

    @property
    def n_iter_(self) -> int:
        """The number of iterations of EM."""
        return self._current().n_iter

    @property
    def converged_(self) -> bool:
        """Whether EM stopped because of ``tol``."""
        return self._current().converged
