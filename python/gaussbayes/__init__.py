"""Fast Gaussian Bayes classifiers: naive Bayes, LDA, QDA and what lies between them."""

from __future__ import annotations

import importlib
import sys
from typing import TYPE_CHECKING, Any

from ._support import __version__

if TYPE_CHECKING:
    from ._onnx import register_skl2onnx, to_onnx
    from ._scoring import TrainedModel, load_model
    from ._sklearn.base import load
    from ._sklearn.gaussian import GaussianBayesClassifier
    from ._sklearn.mixed import MixedNB
    from ._sklearn.mixture import GaussianMixtureClassifier
    from ._sklearn.search import GaussianBayesClassifierCV
    from ._sklearn.twins import (
        BernoulliNB,
        CategoricalNB,
        ComplementNB,
        GaussianNB,
        LinearDiscriminantAnalysis,
        MultinomialNB,
        QuadraticDiscriminantAnalysis,
        from_sklearn,
    )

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
    "BernoulliNB": "._sklearn.twins",
    "CategoricalNB": "._sklearn.twins",
    "ComplementNB": "._sklearn.twins",
    "GaussianBayesClassifier": "._sklearn.gaussian",
    "GaussianBayesClassifierCV": "._sklearn.search",
    "GaussianMixtureClassifier": "._sklearn.mixture",
    "GaussianNB": "._sklearn.twins",
    "LinearDiscriminantAnalysis": "._sklearn.twins",
    "MixedNB": "._sklearn.mixed",
    "MultinomialNB": "._sklearn.twins",
    "QuadraticDiscriminantAnalysis": "._sklearn.twins",
    "TrainedModel": "._scoring",
    "from_sklearn": "._sklearn.twins",
    "load": "._sklearn.base",
    "load_model": "._scoring",
    "register_skl2onnx": "._onnx",
    "to_onnx": "._onnx",
    # These are not exported, but pickles name them.
    "BadRowError": "._engine.rows",
    "Classification": "._models.density",
    "Summary": "._stats.summary",
    "TooLargeError": "._support",
}
_SUBMODULES = ("arrow", "dask", "plot", "raster")
# Pickles of format 1 name these modules, and find their classes here. `_storage.upgrade` does the
# rest. The table cannot lie beside that, since pickle looks before anything else is imported.
_STORED_MODULES = (
    *("_estimators", "_estimators.bernoulli", "_estimators.categorical", "_estimators.gaussian"),
    *("_estimators.mixed", "_estimators.twins", "_estimators.twins.linear"),
    *("_estimators.twins.naive", "_estimators.twins.quadratic"),
    *("_model", "_model.decisions", "_model.memory", "_model.rows"),
)
sys.modules.update({f"{__name__}.{name}": sys.modules[__name__] for name in _STORED_MODULES})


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
