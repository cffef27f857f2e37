"""Which target is chosen, and that the choice between the wide ones changes no result."""

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gaussbayes
from gaussbayes._engine import runnable_targets
from support import STRUCTURES, blobs


def test_the_widest_target_is_the_default(monkeypatch):
    monkeypatch.delenv("GAUSSBAYES_TARGET", raising=False)
    by_width = ["baseline", "avx2", "avx512"]
    assert gaussbayes.info()["target"] == max(runnable_targets(), key=by_width.index)


@pytest.mark.skipif("avx512" not in runnable_targets(), reason="needs a CPU with AVX-512")
@pytest.mark.parametrize("structure", STRUCTURES.values(), ids=STRUCTURES)
@pytest.mark.parametrize(("classes", "d"), [(3, 5), (2, 41), (5, 24), (2, 230), (3, 230)])
def test_avx512_gives_the_bits_of_avx2(structure, classes, d, monkeypatch):
    X, y = blobs(2 * d + 50, d, classes)

    def results(target):
        monkeypatch.setenv("GAUSSBAYES_TARGET", target)
        model = gaussbayes.GaussianBayesClassifier(backend="native", **structure).fit(X, y)
        scores = model.predict_proba, model.mahalanobis, model.decision_function
        return [model.covs_, *(score(X) for score in scores)], model.score_samples(X)

    (wide, wide_logs), (narrow, narrow_logs) = results("avx512"), results("avx2")
    for found, expected in zip(wide, narrow, strict=True):
        assert_array_equal(found, expected)
    assert_allclose(wide_logs, narrow_logs, rtol=1e-15)
