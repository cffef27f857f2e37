"""Fast Gaussian Bayes classifiers: naive Bayes, LDA, QDA and what lies between them."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from ._support import __version__

if TYPE_CHECKING:
    from ._estimators.bernoulli import BernoulliNB
    from ._estimators.categorical import CategoricalNB
    from ._estimators.files import load
    from ._estimators.gaussian import GaussianBayesClassifier
    from ._estimators.mixed import MixedNB
    from ._estimators.mixture import GaussianMixtureClassifier
    from ._estimators.multinomial import ComplementNB, MultinomialNB
    from ._estimators.search import GaussianBayesClassifierCV
    from ._estimators.twins.convert import from_sklearn
    from ._estimators.twins.linear import LinearDiscriminantAnalysis
    from ._estimators.twins.naive import GaussianNB
    from ._estimators.twins.quadratic import QuadraticDiscriminantAnalysis
    from ._onnx import register_skl2onnx, to_onnx
    from ._trained.loading import load_model
    from ._trained.model import TrainedModel

__all__ = [
    "BernoulliNB",
    "CategoricalNB",
    "ComplementNB",
    "GaussianBayesClassifier",
    "GaussianBayesClassifierCV",
    "GaussianMixtureClassifier",
    "GaussianNB",
    "LinearDiscriminantAnalysis",
    "MixedNB",
    "MultinomialNB",
    "QuadraticDiscriminantAnalysis",
    "TrainedModel",
    "from_sklearn",
    "info",
    "load",
    "load_model",
    "register_skl2onnx",
    "to_onnx",
]

# Importing scikit-learn takes over a second, so each name is loaded when it is first used.
_HOMES = {
    "BernoulliNB": "._estimators.bernoulli",
    "CategoricalNB": "._estimators.categorical",
    "ComplementNB": "._estimators.multinomial",
    "GaussianBayesClassifier": "._estimators.gaussian",
    "GaussianBayesClassifierCV": "._estimators.search",
    "GaussianMixtureClassifier": "._estimators.mixture",
    "GaussianNB": "._estimators.twins.naive",
    "LinearDiscriminantAnalysis": "._estimators.twins.linear",
    "MixedNB": "._estimators.mixed",
    "MultinomialNB": "._estimators.multinomial",
    "QuadraticDiscriminantAnalysis": "._estimators.twins.quadratic",
    "TrainedModel": "._trained.model",
    "from_sklearn": "._estimators.twins.convert",
    "load": "._estimators.files",
    "load_model": "._trained.loading",
    "register_skl2onnx": "._onnx",
    "to_onnx": "._onnx",
    # These are not exported, but pickles name them.
    "BadRowError": "._engine.rows",
    "Classification": "._model.gaussian.classify",
    "TooLargeError": "._support",
}
_SUBMODULES = ("arrow", "dask", "plot", "raster")


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f".{name}", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(_HOMES[name], __name__), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def info() -> dict[str, Any]:
    """Describe the installation.

    The variables ``GAUSSBAYES_BACKEND`` and ``GAUSSBAYES_TARGET`` override the choices.

    Returns
    -------
    dict
        ``version``; ``backend``, which is ``"native"`` or ``"numpy"``; ``target``, the instruction
        set in use, or None; ``targets``, those that this CPU can run; and ``threads``, the number
        that ``n_jobs=None`` stands for.
    """
    from ._engine import describe

    return {"version": __version__, **describe()}
