"""The classifier that chooses its own model."""

from __future__ import annotations

import contextlib
import copy
import numbers
import os
import sys
import time
from collections.abc import Callable
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.model_selection import check_cv
from sklearn.utils import Tags

from .._engine.backend import Backend, Sample
from .._engine.rows import naming_columns
from .._engine.threads import BlasMap
from .._inputs.labels import encode_labels
from .._inputs.schema import Schema
from .._models.density import DensityModel
from .._models.gaussian import GaussianModel
from .._search.candidates import Candidate
from .._search.folds import Folds
from .._search.race import MOST_COMPONENTS, Race
from .._search.trials import Trials
from .._stats.arguments import as_generator, check_count
from .._storage import SCHEMA, schema_attributes
from .._support import public, turn_of
from .base import Classifier, Snapshot
from .gaussian import GaussianBayesClassifier
from .mixture import GaussianMixtureClassifier

# The arguments that the chosen model has too.
_PASSED_ON = ("priors", "costs", "missing", "backend", "n_jobs")


@public
class GaussianBayesClassifierCV(Classifier):
    """Choose the best Gaussian classifier by cross-validation, fit it and calibrate it.

    It searches the covariance structure, the pooling, the shrinkage and its target, and the number
    of Gaussians in a class. Of the models that tie within noise, it takes the quickest to score.

    Parameters
    ----------
    cv : int, splitter or iterable of (train, test) indices, default=5
        As in scikit-learn. A number gives shuffled, stratified folds that keep ``groups`` whole.
    n_components : "auto" or int, default="auto"
        The most Gaussians to try for a class. ``"auto"`` is 32, and 1 keeps to single Gaussians.
    priors : None, "empirical", "uniform", sequence or mapping, default=None
        As in `GaussianBayesClassifier`. The classes count by their priors in the search too.
    costs : array-like of shape (n_classes, n_classes), optional
        ``costs[true, predicted]``. Labels then minimise the expected cost. The search ignores it.
    missing : {"raise", "marginalize", "em"}, default="raise"
        As in `GaussianBayesClassifier`.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the folds and the mixtures.
    verbose : bool, default=False
        Report the progress on standard error.
    backend : {"auto", "native", "numpy"}, default="auto"
        ``"auto"`` is the C++ core, or NumPy if that cannot be imported.
    n_jobs : int, optional
        Threads, counted as in joblib. By default, all that the process may use.

    Attributes
    ----------
    best_estimator_ : GaussianBayesClassifier or GaussianMixtureClassifier
        The chosen model, fitted on all rows and calibrated. It answers the scoring methods.
    best_params_ : dict
        The arguments that were chosen for it. They hold ``n_components`` if it is a mixture.
    cv_results_ : dict of columns
        A row for each candidate: ``params`` and a ``param_`` column for each; the accuracy
        ``mean_test_score`` and the ``mean_test_loss`` on its ``n_test_rows``; ``rank_test_score``;
        and its ``outcome``.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X was a frame with names.

    Examples
    --------
    >>> import numpy as np
    >>> from gaussbayes import GaussianBayesClassifierCV
    >>> X = np.random.default_rng(0).normal(size=(400, 2))
    >>> y = np.where(X[:, 0] * X[:, 1] > 0, "same", "opposite")
    >>> model = GaussianBayesClassifierCV().fit(X, y)
    >>> model.predict([[1, 1], [-1, 1]]).tolist()
    ['same', 'opposite']
    """

    _family = DensityModel

    best_estimator_: Any
    best_params_: dict[str, Any]
    cv_results_: dict[str, Any]

    def __init__(
        self,
        *,
        cv: Any = 5,
        n_components: int | str = "auto",
        priors: Any = None,
        costs: ArrayLike | None = None,
        missing: str = "raise",
        random_state: Any = 0,
        verbose: bool = False,
        backend: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.cv = cv
        self.n_components = n_components
        self.priors = priors
        self.costs = costs
        self.missing = missing
        self.random_state = random_state
        self.verbose = verbose
        self.backend = backend
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = isinstance(self.missing, str) and self.missing != "raise"
        return tags

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Search, fit and calibrate. A call that fails or is interrupted changes nothing.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The training rows.
        y : array-like of shape (n_rows,)
            Their labels.
        sample_weight : array-like of shape (n_rows,), optional
            How much each row counts. Their unit plays no part.
        groups : array-like of shape (n_rows,), optional
            Rows of one group, such as a patient or a field, stay in one fold.

        Returns
        -------
        self
        """
        most, report = self._most_components(), self._reporter()
        generator = as_generator(self.random_state)
        is_seed = isinstance(self.random_state, numbers.Integral)
        seed = self.random_state if is_seed else int(generator.random() * 2**31)
        arguments = self._unfitted(Candidate(), seed)._arguments()
        blank, sample = GaussianModel.blank(arguments, X, y, sample_weight)
        backend, schema = blank.checked().backend, blank.schema

        def blank_for(candidate: Candidate) -> Any:
            estimator = self._unfitted(candidate, seed)
            return estimator._family(estimator._arguments(), backend, schema, None)

        with naming_columns(schema.feature_names):
            folds = self._folds(backend, sample, schema, X, groups, generator)
            trials = Trials(blank_for, sample, folds, BlasMap(self.n_jobs))
            race = Race(trials, most, report)
            winner, calibration = race.run()
            results = race.results()
            del race  # With its records.
            report("Fitting it to all rows")
            model = trials.final(winner, sample)
            best = self._unfitted(winner, seed)._adopt(model.with_calibration(calibration))
        return self._take(best, best_params_=winner.arguments(), cv_results_=results)

    def _most_components(self) -> int:
        if isinstance(self.n_components, str) and self.n_components == "auto":
            return MOST_COMPONENTS
        return check_count("n_components, unless it is 'auto',", self.n_components)

    def _reporter(self) -> Callable[[str], None]:
        start = time.monotonic()

        def report(message: str) -> None:
            if self.verbose:
                print(f"[{time.monotonic() - start:6.1f} s] {message}", file=sys.stderr, flush=True)

        return report

    def _unfitted(self, candidate: Candidate, seed: int) -> Any:
        arguments = {name: getattr(self, name) for name in _PASSED_ON} | candidate.arguments()
        if candidate.is_mixture:
            return GaussianMixtureClassifier(**arguments, random_state=seed)
        return GaussianBayesClassifier(**arguments)

    def _folds(
        self, backend: Backend, sample: Sample, schema: Schema, X: Any, groups: Any, generator: Any
    ) -> Folds:
        n_rows = len(sample.codes)
        if self.cv is not None and not isinstance(self.cv, numbers.Integral):
            splitter, y = check_cv(self.cv), schema.classes[sample.codes]
            return Folds.given(splitter.split(X, y, groups), n_rows)
        count = 5 if self.cv is None else check_count("cv", self.cv, least=2)
        if groups is not None:
            groups = encode_labels(backend, groups, n_rows, "groups")[1]
        folds = Folds.dealt(sample.codes, count, generator, groups)
        if folds.count < 2:
            unit = "sample" if groups is None else "group"
            raise ValueError(f"Cross-validation needs at least 2 {unit}s, and there is 1 {unit}.")
        return folds

    # The chosen model.

    def __sklearn_is_fitted__(self) -> bool:
        return "best_estimator_" in self.__dict__

    def _take(self, best: Any, **results: Any) -> Self:
        with turn_of(self):
            kept = {name: value for name, value in vars(self).items() if name not in SCHEMA}
            found = {"best_estimator_": best, **results} | schema_attributes(best._current().schema)
            self.__dict__ = kept | found | {"_passed": Snapshot(kept, _PASSED_ON)}
        return self

    def _current(self) -> Any:
        if not self.__sklearn_is_fitted__():
            return super()._current()
        if not (passed := self.__dict__["_passed"]).holds(self.__dict__):
            best = copy.copy(self.best_estimator_)  # A copy of this search may hold the same one.
            changes = {name: getattr(self, name) for name in passed.changed(vars(self))}
            self._take(best.set_params(**changes))
        return self.best_estimator_._current()

    def set_params(self, **params: Any) -> Self:
        """Set arguments. ``best_estimator_`` takes those that it has too.

        Parameters
        ----------
        **params
            Arguments of the constructor.

        Returns
        -------
        self
        """
        super().set_params(**params)
        with contextlib.suppress(ValueError):  # Not fitted, or set up for another fit.
            self._current()
        return self

    def _adopt(self, model: Any) -> Self:
        return self._take(copy.copy(self.best_estimator_)._adopt(model))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_passed"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            self._passed = Snapshot(vars(self), _PASSED_ON)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the chosen model to a model file. `gaussbayes.load` gives ``best_estimator_``.

        Parameters
        ----------
        path : str or path-like
            Where to write.
        """
        self._current()
        self.best_estimator_.save(path)
