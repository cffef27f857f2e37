"""The C++ core, the NumPy fallback and scikit-learn, each checked against the textbook."""

import numpy as np
import pytest

from datasets import SHAPES
from gaussbayes import GaussianBayesClassifier
from reference import CONTENDERS, MODELS, Gaussians, estimator


@pytest.fixture(scope="module", params=SHAPES)
def data(request, scaled):
    make, n = SHAPES[request.param]
    return request.param, make(scaled(n))


@pytest.mark.parametrize("model", MODELS, scope="class")
@pytest.mark.parametrize("contender", CONTENDERS, scope="class")
class TestGaussian:
    @pytest.fixture(scope="class")
    @staticmethod
    def fitted(data, model, contender):
        return estimator(model, contender).fit(*data[1][:2])

    @pytest.fixture(scope="class")
    @staticmethod
    def textbook(data, model, fitted):
        return Gaussians.textbook(model, *data[1][:2], ridge=getattr(fitted, "ridge_", 0))

    def test_fit(self, measure, data, model, contender, textbook):
        name, (X, y, X_test, _) = data
        new = estimator(model, contender)
        measure("`fit`", f"{name} {model}", contender, lambda: new.fit(X, y))
        textbook.check(new.predict_proba(X_test[:500]), X_test[:500])

    @pytest.mark.parametrize("method", ["predict", "predict_proba"])
    def test_batch(self, measure, data, model, contender, fitted, textbook, method):
        name, X, score = data[0], data[1].X_test, getattr(fitted, method)
        textbook.check(measure(f"`{method}`", f"{name} {model}", contender, lambda: score(X)), X)

    def test_one_row(self, measure, data, model, contender, fitted, textbook):
        name, X = data[0], data[1].X_test[:1]
        fitted.predict(X)  # A slow first call would leave few rounds.
        label = measure("One row", f"{name} {model}", contender, lambda: fitted.predict(X))
        textbook.check(label, X)


@pytest.mark.parametrize("arguments", [{"pooling": 0}, {}], ids=["textbook", "default"])
def test_default_fit(measure, data, arguments):
    name, (X, y, X_test, _) = data
    new, column = GaussianBayesClassifier(**arguments), "`pooling=0`" if arguments else "default"
    measure("`fit` with no arguments", name, column, lambda: new.fit(X, y))
    np.testing.assert_allclose(new.means_, [X[y == k].mean(axis=0) for k in new.classes_])
    Gaussians.of(new, "full", X).check(new.predict_proba(X_test[:500]), X_test[:500])
