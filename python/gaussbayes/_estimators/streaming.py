"""The estimators that can go on learning. Their updates take turns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

from numpy.typing import ArrayLike

from .._support import turn_of
from .._trained.model import TrainedModel
from .._trained.training import Training
from .base import JointClassifier
from .sklearn_private import check_arguments


class StreamingClassifier(JointClassifier):
    """A classifier whose recipe is a `StreamingRecipe`."""

    def _update(self, step: Callable[..., TrainedModel], *arguments: Any) -> Self:
        """Apply a step of `Training` to the model so far, if any."""
        with turn_of(self):
            before = self._current() if self.__sklearn_is_fitted__() else None
            if before is None:
                check_arguments(self)
            return self._commit(step(self._training(), before, *arguments))

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add a batch of rows. The result equals one `fit` on all the rows so far.

        The model is solved on first use, not here.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The batch.
        y : array-like of shape (n_rows,)
            Its labels.
        classes : array-like, optional
            Classes to declare before their rows arrive. The first call has to declare them all for
            a twin of scikit-learn's, and with ``costs`` or a sequence of ``priors``. Otherwise new
            classes may appear in any batch.
        sample_weight : array-like of shape (n_rows,), optional
            How many times each row counts.

        Returns
        -------
        self
        """
        return self._update(Training.update, X, y, classes, sample_weight)

    def _merge(self, other: Self) -> Self:
        return self._update(Training.merge, other._current())


class RefittingClassifier(JointClassifier):
    """One whose recipe can solve a fit again."""

    def refit(self, **params: Any) -> Self:
        """Solve again from the stored statistics, with other arguments. It needs no data.

        Parameters
        ----------
        **params
            Any arguments of the constructor. A full model's statistics support every structure, a
            shared full model's the shared ones, and the others' the diagonal and spherical ones.
            The columns of `MixedNB` keep their kinds.

        Returns
        -------
        self
        """
        with turn_of(self):
            before, valid = self._current(), self.get_params()
            if unknown := sorted(set(params) - set(valid)):
                raise ValueError(
                    f"Invalid parameters {unknown}. The valid ones are {sorted(valid)}."
                )
            trained = self._training(**params).refit(before)
            self.set_params(**params)
            return self._commit(trained)


class MergingClassifier(StreamingClassifier, RefittingClassifier):
    """One that offers its statistics' other uses, which scikit-learn's classes do not."""

    def merge(self, other: Self) -> Self:
        """Add the statistics of another estimator, as if its rows had been seen here.

        Parameters
        ----------
        other : estimator of the same class
            Fitted on the same features, with statistics that suffice: columns of the same kinds,
            and the same covariance structure or a full one. Its classes may differ. It is not
            changed, and its other arguments play no part.

        Returns
        -------
        self
        """
        if getattr(other, "_model_type", None) is not self._model_type:
            raise TypeError(f"Only another {type(self).__name__} can be merged, not {other!r}.")
        return self._merge(other)
