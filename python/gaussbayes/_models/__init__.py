"""What has been learnt: a `Model` for each family of estimators. None imports scikit-learn."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .base import Model

# The module and the class of each estimator's model. A file imports only its own.
_FAMILIES = {
    "BernoulliNB": ("discrete", "BernoulliModel"),
    "CategoricalNB": ("categorical", "CategoricalModel"),
    "ComplementNB": ("discrete", "ComplementModel"),
    "GaussianBayesClassifier": ("gaussian", "GaussianModel"),
    "GaussianMixtureClassifier": ("mixture", "MixtureModel"),
    "GaussianNB": ("twins", "NaiveModel"),
    "LinearDiscriminantAnalysis": ("linear", "LinearModel"),
    "MixedNB": ("mixed", "MixedModel"),
    "MultinomialNB": ("discrete", "MultinomialModel"),
    "QuadraticDiscriminantAnalysis": ("discriminant", "QuadraticModel"),
}


def family_of(estimator: str) -> type[Model]:
    """Return the model of the estimator that a file names."""
    if estimator not in _FAMILIES:
        raise ValueError(f"This release of gaussbayes has no estimator {estimator!r}.")
    module, name = _FAMILIES[estimator]
    return getattr(importlib.import_module(f".{module}", __name__), name)
