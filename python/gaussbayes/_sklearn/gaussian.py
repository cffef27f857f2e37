"""The Gaussian Bayes classifier."""

from __future__ import annotations

import functools
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils import Tags, TransformerTags
from sklearn.utils._set_output import _wrap_data_with_container
from sklearn.utils.metaestimators import available_if

from .._engine import get_backend
from .._inputs.labels import encode_labels, unite_classes
from .._inputs.schema import Schema
from .._models.gaussian import GaussianModel
from .._scoring import Scoring
from .._stats.arguments import as_numbers, effective_priors, given_priors
from .._stats.density import Density
from .._stats.estimate import class_means
from .._stats.moments import Moments, diagonals, standardized
from .._support import Array, Floats, class_names, listed, public, read_only, turn_of
from .base import StreamingClassifier

# On a unit diagonal: room for parameters that were rounded, or computed in float32.
_TOLERANCE = 1e-6


def _has_fisher_directions(estimator: GaussianBayesClassifier) -> bool:
    if not estimator._offers("transform"):
        raise AttributeError("Only shared_cov=True with a full covariance has Fisher directions.")
    return True


@public
class GaussianBayesClassifier(StreamingClassifier):
    """Classify rows with one Gaussian per class: naive Bayes, LDA, QDA and what lies between.

    Parameters
    ----------
    shared_cov : bool, default=False
        All classes use the pooled covariance, so the boundaries are linear.
    diagonal : bool, default=False
        The features are independent within a class.
    spherical : bool, default=False
        The features are independent and have one variance.
    priors : None, "empirical", "uniform", sequence or mapping, default=None
        Class frequencies by default. A sequence is in ``classes_`` order, and a mapping goes from
        label to prior, as does a pandas Series. A mapping may have further labels. Priors sum to 1,
        may be 0, and never change a covariance.
    ridge : "auto", float or array-like of shape (n_features,), default="auto"
        Added to the diagonal of a full covariance, and the floor of other variances. ``"auto"`` is
        1e-6 of each feature's pooled variance, so units do not matter, and it leaves out the
        features that are constant in training.
    backend : {"auto", "native", "numpy"}, default="auto"
        What does the arithmetic. ``"auto"`` is the C++ core, or NumPy if that cannot be imported.
    n_jobs : int, optional
        Threads, counted as in joblib. By default, all that the process may use.
    unbiased : bool, default=False
        Divide by n_k - 1 and n - K, as R does, instead of n_k and n.
    pooling : "auto" or float, default="auto"
        The share of the pooled covariance that is mixed into each class's. ``"auto"`` mends a class
        that has few rows, or is constant in some direction. 0 gives the textbook estimate.
    shrinkage : "auto", None, float, "oas" or "ledoit_wolf", default="auto"
        How far the covariance then moves toward ``shrinkage_target``, from 0 to 1. ``"auto"``
        weakens the correlations where there are under six rows for each feature. Both are off once
        any of ``pooling``, ``shrinkage``, ``ridge`` and ``singular`` is given. ``"oas"`` and
        ``"ledoit_wolf"`` estimate it, for full covariances without pooling.
    shrinkage_target : {"diagonal", "spherical"}, default="diagonal"
        The covariance's own diagonal, which is unit-free, or its mean variance.
    singular : {"regularize", "raise", "pinv"}, default="regularize"
        What becomes of a covariance that is singular after the ridge. ``"regularize"`` adds a
        little to its diagonal, and ``"raise"`` names the class and the features. ``"pinv"`` treats
        every full covariance as ``scipy.stats.multivariate_normal(allow_singular=True)`` does.
    rank : int, optional
        The number of Fisher directions that a shared full model transforms and predicts with.
    costs : array-like of shape (n_classes, n_classes), optional
        ``costs[true, predicted]``. Labels then minimise the expected cost. A pandas frame is read
        by its labels.
    missing : {"raise", "marginalize", "em"}, default="raise"
        Both ``"marginalize"`` and ``"em"`` score a row with NaN by its observed features. ``"em"``
        fits from every cell, and so does ``"marginalize"`` unless it can leave such rows out and
        lose at most a fifth of any class. Only diagonal and spherical models can use every cell in
        `partial_fit`.
    dtype : {"auto", "float32", "float64"}, default="auto"
        The dtype of results. ``"auto"`` is float32 for float32 and float16 input. float32 results
        use float32 arithmetic where probabilities stay within 1e-3 of the float64 ones.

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
    >>> from gaussbayes import GaussianBayesClassifier
    >>> X = [[0.0, 0.1], [0.4, 0.0], [0.1, 0.6], [3.0, 3.2], [3.5, 2.9], [2.8, 3.6]]
    >>> model = GaussianBayesClassifier(shared_cov=True).fit(X, ["a", "a", "a", "b", "b", "b"])
    >>> model.predict([[0.2, 0.3], [3.0, 3.0]]).tolist()
    ['a', 'b']
    """

    _family = GaussianModel
    # scikit-learn's mixin for `set_output` would give every structure a `transform`.
    _sklearn_auto_wrap_output_keys: ClassVar[set[str]] = {"transform"}

    def __init__(
        self,
        shared_cov: bool = False,
        diagonal: bool = False,
        *,
        spherical: bool = False,
        priors: Any = None,
        ridge: str | ArrayLike = "auto",
        backend: str = "auto",
        n_jobs: int | None = None,
        unbiased: bool = False,
        pooling: float | str = "auto",
        shrinkage: float | str | None = "auto",
        shrinkage_target: str = "diagonal",
        singular: str = "regularize",
        rank: int | None = None,
        costs: ArrayLike | None = None,
        missing: str = "raise",
        dtype: str = "auto",
    ) -> None:
        self.shared_cov = shared_cov
        self.diagonal = diagonal
        self.spherical = spherical
        self.priors = priors
        self.ridge = ridge
        self.backend = backend
        self.n_jobs = n_jobs
        self.unbiased = unbiased
        self.pooling = pooling
        self.shrinkage = shrinkage
        self.shrinkage_target = shrinkage_target
        self.singular = singular
        self.rank = rank
        self.costs = costs
        self.missing = missing
        self.dtype = dtype

    def _can_stream(self) -> bool:
        iterates = self.missing == "em" and not (self.diagonal or self.spherical)
        return not iterates and self.shrinkage != "ledoit_wolf"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        takes_gaps = ("marginalize", "em")
        tags.input_tags.allow_nan = isinstance(self.missing, str) and self.missing in takes_gaps
        if self._offers("transform"):
            kept = ["float64", "float32"] if self.dtype == "auto" else [self.dtype]
            tags.transformer_tags = TransformerTags(preserves_dtype=kept)
        return tags

    @classmethod
    def from_parameters(
        cls,
        means: ArrayLike,
        covariances: ArrayLike,
        priors: Any = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """Return a fitted model with exactly these parameters, and no ridge.

        It has no row counts, so it cannot be updated or merged.

        Parameters
        ----------
        means : array-like of shape (K, d)
            The class means.
        covariances : array-like of shape (d, d) or (K, d, d)
            One covariance for all classes, or one for each.
        priors : array-like of shape (K,) or mapping, optional
            In the order of ``means``. Equal by default.
        classes : array-like of shape (K,), optional
            The labels, in the order of ``means``. 0 to K - 1 by default.

        Returns
        -------
        GaussianBayesClassifier
        """
        backend = get_backend()
        centres = as_numbers(means, "means")
        labels = np.arange(len(np.atleast_1d(centres))) if classes is None else classes
        known, codes = encode_labels(backend, labels, None, "classes")
        if len(known) != len(codes):
            raise ValueError("classes must not name a class twice.")
        order = np.argsort(codes)
        moments = _as_moments(centres, covariances, order)
        if priors is not None:
            priors = effective_priors(given_priors(priors, known[codes]), moments.weights)[order]
        estimator = cls(shared_cov=moments.kind == "pooled", priors=priors, ridge=0.0)
        schema = Schema(known, moments.n_features, None)
        return estimator._adopt(
            GaussianModel.from_moments(estimator._arguments(), schema, moments, from_rows=False)
        )

    def drop_classes(self, labels: Any) -> Self:
        """Forget classes. The result is the fit without their rows, under the same calibration.

        A model that stores only a pooled covariance keeps that as it was. ``priors`` and ``costs``
        lose the classes' entries.

        Parameters
        ----------
        labels : label or sequence of labels
            Some of ``classes_``.

        Returns
        -------
        self
        """
        with turn_of(self):
            model = self._current()
            is_many = np.iterable(labels) and not isinstance(labels, str | bytes)
            if not (labels := list(labels) if is_many else [labels]):
                return self
            dropped, classes = (
                encode_labels(model.backend, labels, None, "labels")[0],
                self.classes_,
            )
            _, known, positions = unite_classes(classes, dropped)
            if len(unknown := dropped[~np.isin(positions, known)]):
                raise ValueError(f"The model has no {listed(class_names(unknown))} to drop.")
            if not len(kept := np.flatnonzero(~np.isin(known, positions))):
                raise ValueError("That would drop every class.")
            model = model.keeping(kept).solved()
            self.priors, self.costs = model.arguments["priors"], model.arguments["costs"]
            return self._commit(model)

    # Fisher's scores.

    @available_if(_has_fisher_directions)
    @functools.wraps(Scoring.transform)
    def transform(self, X: ArrayLike) -> Any:
        return _wrap_data_with_container("transform", super().transform(X), X, self)

    @available_if(_has_fisher_directions)
    def set_output(self, *, transform: str | None = None) -> Self:
        """Have `transform` return ``"pandas"`` or ``"polars"`` frames, or the ``"default"``."""
        if transform is not None:
            self._sklearn_output_config = {"transform": transform}
        return self

    @available_if(_has_fisher_directions)
    def fit_transform(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Any:
        """Call `fit`, and return `transform` of the same rows."""
        return self.fit(X, y, sample_weight).transform(X)

    @available_if(_has_fisher_directions)
    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return names for the columns of `transform`."""
        return ClassNamePrefixFeaturesOutMixin.get_feature_names_out(self, input_features)

    @property
    def _n_features_out(self) -> int:
        return len(self.explained_variance_ratio_)

    # The fitted attributes are read-only views, so that a batch need factor nothing.

    @property
    def priors_(self) -> Floats:
        """The priors in use, of shape (K,)."""
        return read_only(self._current().priors)

    @property
    def means_(self) -> Floats:
        """The class means, of shape (K, d). A class without rows has the overall mean."""
        return read_only(class_means(self._current().moments))

    @property
    def ridge_(self) -> Floats:
        """The ridge of each feature, of shape (d,)."""
        return read_only(self._current().solution.estimate.ridge)

    @property
    def explained_variance_ratio_(self) -> Floats:
        """The share of the variance between the classes that each Fisher direction carries."""
        return read_only(self._current().fisher.explained_variance_ratio)

    @property
    def scalings_(self) -> Floats:
        """The coefficients of a shared model's Fisher directions, of shape (d, n_directions)."""
        return read_only(self._current().fisher.directions.T)

    def _for_each_class(self, stack: Floats) -> Floats:
        """Return a read-only view, with a shared first axis repeated for each class."""
        return np.broadcast_to(stack, (len(self.classes_), *stack.shape[1:]))

    @property
    def class_count_(self) -> Floats:
        """The weighted number of rows of each class, of shape (K,)."""
        model = self._current()
        return read_only(model.moments.weights * model.from_rows)

    @property
    def vars_(self) -> Floats:
        """The diagonals of ``covs_``, of shape (K, d)."""
        return self._for_each_class(self._current().solution.covariance.variances)

    @property
    def covs_(self) -> Floats:
        """The regularised covariances that score the rows, of shape (K, d, d)."""
        return self._for_each_class(self._current().covariance_with_room().matrices())

    @property
    def correlations_(self) -> Floats:
        """``covs_`` scaled to a unit diagonal. A feature that is left out correlates with none."""
        correlations = standardized(self._current().covariance_with_room().matrices())
        diagonals(correlations)[:] = 1
        return self._for_each_class(correlations)

    @property
    def pooling_(self) -> Floats:
        """The share of the pooled covariance in each class's, of shape (K,)."""
        return self._for_each_class(self._current().solution.estimate.pooling)

    @property
    def shrinkage_(self) -> float | Floats:
        """The shrinkage in use: a number for a shared covariance, else one for each class."""
        model = self._current()
        intensities = model.solution.estimate.shrinkage
        return float(intensities[0]) if model.settings.shared_cov else read_only(intensities)

    @property
    def n_parameters_(self) -> int:
        """The number of means and free covariance entries."""
        model = self._current()
        K, d = model.n_classes_with_rows, int(model.solution.estimate.active.sum())
        settings = model.settings
        entries = min(d, 1) if settings.spherical else d if settings.diagonal else d * (d + 1) // 2
        return int(K * d + entries * (1 if settings.shared_cov else K))

    def _shared(self, name: str) -> Density:
        model = self._current()
        if not model.settings.shared_cov:
            raise AttributeError(
                f"{name} exists only with shared_cov=True, where the boundaries are linear. "
                "discriminants() gives the quadratic terms too."
            )
        return model.deciding

    def _linear_terms(self, name: str) -> tuple[Floats, Floats]:
        density = self._shared(name)
        if len(self.classes_) == 2:
            slopes, intercepts = (np.diff(t, axis=0) for t in density.gaussians.centred_terms)
        else:
            scores = density.discriminant_scores
            slopes, intercepts = scores.slopes, scores.intercepts
        shift = np.einsum("kj,j->k", slopes, density.gaussians.centre)
        return read_only(slopes), read_only(intercepts - shift)

    @property
    def coef_(self) -> Floats:
        """A shared model's slopes, centred over the classes: (K, d), or (1, d) for two classes."""
        return self._linear_terms("coef_")[0]

    @property
    def intercept_(self) -> Floats:
        """A shared model's intercepts, of shape (K,), or (1,) for two classes."""
        return self._linear_terms("intercept_")[1]

    @property
    def feature_importances_(self) -> Floats:
        """A shared model's share (d,) of each feature in its decisions, free of offset and unit."""
        gaussians = self._shared("feature_importances_").gaussians
        slopes = gaussians.centred_terms[0][np.isfinite(gaussians.log_priors)]
        sizes = slopes.std(axis=0) * gaussians.spread
        return read_only(sizes / (sizes.sum() or 1.0))


def _as_moments(centres: Floats, covariances: Any, order: Array) -> Moments:
    """Check the parameters, and return moments of weight 1 with the classes put in ``order``."""
    matrices = as_numbers(covariances, "covariances")
    if centres.ndim != 2 or not centres.size:
        raise ValueError(
            f"means must have shape (K, d), with a row for each class, not {centres.shape}."
        )
    K, d = centres.shape
    if len(order) != K:
        raise ValueError(f"means has {K} rows, but classes names {len(order)} classes.")
    if matrices.shape not in ((d, d), (K, d, d)):
        raise ValueError(
            f"covariances must have shape {(d, d)} or {(K, d, d)}, not {matrices.shape}."
        )
    shared = matrices.ndim == 2
    matrices = matrices[None] if shared else matrices[order]
    scaled = standardized(matrices)
    if np.abs(scaled - scaled.swapaxes(1, 2)).max() > _TOLERANCE:
        raise ValueError("covariances must be symmetric.")
    if diagonals(matrices).min() < 0 or np.linalg.eigvalsh(scaled).min() < -_TOLERANCE:
        raise ValueError("covariances must be positive semi-definite.")
    scatter = (matrices + matrices.swapaxes(1, 2)) * ((K if shared else 1) / 2)
    return Moments("pooled" if shared else "full", np.ones(K), np.ones(K), centres[order], scatter)
