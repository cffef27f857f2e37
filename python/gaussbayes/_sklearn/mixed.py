"""Naive Bayes for tables of numbers, booleans, text and empty cells."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from .._inputs.table import GAUSSIAN
from .._models.mixed import MixedModel
from .._support import Array, Floats, public, read_only
from .base import StreamingClassifier


class _ByColumn(list[Any]):
    """An entry for each column. It refuses changes, which would not reach the model."""

    def __init__(self, entries: Iterable[Any] = ()) -> None:
        super().__init__(read_only(e) if isinstance(e, np.ndarray) else e for e in entries)

    def __setitem__(self, position: Any, value: Any) -> None:
        raise ValueError("The fitted attributes of MixedNB are read-only. Use refit to change it.")


@public
class MixedNB(StreamingClassifier):
    """Naive Bayes in which each column is Gaussian, Bernoulli or categorical.

    X is a pandas, polars or Arrow table, or an array, and needs no encoding or imputing. A missing
    cell (NaN, None, ``pd.NA`` or null) is skipped, and so is a category that training never saw.
    With `partial_fit`, new categories may appear in any batch, and a column's automatic kind is
    settled by the first in which it is not empty.

    Parameters
    ----------
    kinds : str, sequence or mapping, default="auto"
        ``"gaussian"``, ``"bernoulli"``, ``"categorical"``, ``"ignored"`` or ``"auto"``: one for
        all columns, one for each, or a mapping from column name for some. ``"auto"`` takes numbers
        as Gaussian, even if they come as text, booleans as Bernoulli, and other text and
        categories as categorical. It leaves out row counters and identifiers.
    alpha : float or array-like of shape (n_features,), default=1.0
        What is added to each count of the Bernoulli and categorical columns. It may be 0.
    priors : "empirical", "uniform", array-like of shape (n_classes,) or mapping, optional
        The class probabilities. By default, the classes' shares of the rows.
    unbiased : bool, default=False
        Divide a Gaussian column's scatter by one less than the class's number of cells, as R does.
    ridge : "auto", float or array-like of shape (n_features,), default="auto"
        The least variance of a Gaussian column. ``"auto"`` is 1e-6 of its pooled variance.
    pooling : "auto" or float, default="auto"
        The share of a Gaussian column's pooled variance in each class's. While ``ridge`` is
        ``"auto"`` too, ``"auto"`` mends a class that has few cells or is constant, and else is 0.
    costs : array-like of shape (n_classes, n_classes), optional
        ``costs[true, predicted]``. Labels then minimise the expected cost. A pandas frame is read
        by its labels.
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
    class_count_, priors_ : ndarray of shape (n_classes,)
        The weighted number of rows of each class, and the priors in use.
    kinds_ : list of str
        The kind of each column.
    categories_ : list
        For each column, an array of the categories seen if it is categorical, and otherwise None.
    means_, vars_ : list
        For each column, an array of shape (n_classes,) if it is Gaussian, and otherwise None.
    category_probabilities_ : list
        For each column, an array of shape (n_classes, n_categories), or None if it is Gaussian. The
        categories of a Bernoulli column are False and True.

    Examples
    --------
    >>> from gaussbayes import MixedNB
    >>> X = [[1.0, "red", True], [1.4, "red", None], [5.2, "blue", False], [4.6, None, False]]
    >>> model = MixedNB().fit(X, ["a", "a", "b", "b"])
    >>> model.kinds_
    ['gaussian', 'categorical', 'bernoulli']
    >>> model.predict([[None, "red", True], [4.9, "green", None]]).tolist()
    ['a', 'b']
    """

    _family = MixedModel

    def __init__(
        self,
        kinds: str | Sequence[str] | Mapping[Any, str] = "auto",
        *,
        alpha: float | ArrayLike = 1.0,
        priors: Any = None,
        unbiased: bool = False,
        ridge: str | ArrayLike = "auto",
        pooling: float | str = "auto",
        costs: ArrayLike | None = None,
        backend: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.kinds = kinds
        self.alpha = alpha
        self.priors = priors
        self.unbiased = unbiased
        self.ridge = ridge
        self.pooling = pooling
        self.costs = costs
        self.backend = backend
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @property
    def class_count_(self) -> Floats:
        """The weighted number of rows of each class (K,)."""
        return read_only(self._current().statistics.weights)

    @property
    def priors_(self) -> Floats:
        """The priors in use (K,)."""
        return read_only(self._current().priors)

    @property
    def kinds_(self) -> list[str]:
        """The kind of each column, which is one of those that ``kinds`` takes but ``"auto"``."""
        return _ByColumn(self._current().statistics.kinds)

    @property
    def categories_(self) -> list[Array | None]:
        """Each categorical column's sorted categories, and None for the other columns."""
        return _ByColumn(categories for _, categories in self._current().statistics.columns())

    @property
    def means_(self) -> list[Floats | None]:
        """Each Gaussian column's class means (K,), and None for the other columns."""
        return self._of_gaussian_columns(0)

    @property
    def vars_(self) -> list[Floats | None]:
        """Each Gaussian column's class variances (K,) in use, and None for the other columns."""
        return self._of_gaussian_columns(1)

    def _of_gaussian_columns(self, moment: int) -> list[Floats | None]:
        model = self._current()
        columns = zip(model.statistics.kinds, model.means_and_variances()[moment], strict=True)
        return _ByColumn(values if kind == GAUSSIAN else None for kind, values in columns)

    @property
    def category_probabilities_(self) -> list[Floats | None]:
        """Each discrete column's smoothed probabilities (K, categories), or else None."""
        model = self._current()
        return _ByColumn(
            np.exp(model.log_probabilities([j])[1].T) if j in model.statistics.tallies else None
            for j in range(model.schema.n_features)
        )
