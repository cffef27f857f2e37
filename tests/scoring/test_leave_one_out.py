"""Leave-one-out holds the amounts of regularisation as fitted, against refits in SciPy."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import multivariate_normal

from gaussbayes import GaussianBayesClassifier
from gaussbayes._engine.backend import Sample
from gaussbayes._stats.covariance import DiagonalCovariance, FullCovariance
from gaussbayes._stats.leave_one_out import leave_one_out
from support import STRUCTURES, blobs


@pytest.mark.parametrize("structure", ["full", "shared", "naive", "shared-diagonal"])
def test_pooling_and_additions_stay_as_fitted(engine, structure):
    X, y = blobs(9, 4, classes=3)
    arguments, rng = STRUCTURES[structure], np.random.default_rng(0)
    model = GaussianBayesClassifier(ridge=0, **arguments).fit(X, y)._current()
    mask = np.eye(4) if "diagonal" in arguments else 1
    pooling = np.ones(1) if "shared_cov" in arguments else np.array([0, 0.3, 0.8])
    roots = rng.normal(size=(len(pooling), 4, 2))
    added, priors = roots @ roots.transpose(0, 2, 1) * mask, np.array([0.2, 0.3, 0.5])

    def covariances(X, y):
        own = np.array([np.cov(X[y == k].T, bias=True) * mask for k in range(3)])
        pooled = np.average(own, axis=0, weights=np.bincount(y))
        mixed = [(1 - p) * each + p * pooled for p, each in zip(pooling, own, strict=False)]
        return mixed + added

    fitted, active = covariances(X, y), np.ones(4, bool)
    if "diagonal" in arguments:
        covariance = DiagonalCovariance(engine, fitted.diagonal(0, 1, 2), active)
    else:
        covariance = FullCovariance(engine, fitted, engine.invert_cholesky(fitted), active)
    estimate = replace(model.solution.estimate, pooling=pooling)
    parts = model.moments, model.settings, estimate, covariance, np.log(priors), 2.0
    sample = Sample(X, y.astype(np.int32), None, 3)
    found = leave_one_out(
        *parts, sample, classes=np.arange(3), n_jobs=1, ordinary=None, refitted=None
    )
    for i in range(0, len(y), 2):
        rest, labels = np.delete(X, i, axis=0), np.delete(y, i)
        without = np.broadcast_to(covariances(rest, labels), (3, 4, 4))
        densities = [
            multivariate_normal.logpdf(X[i], rest[labels == k].mean(axis=0), without[k])
            for k in range(3)
        ]
        assert_allclose(found[i], softmax((densities + np.log(priors)) / 2), rtol=1e-9)


@pytest.mark.parametrize("structure", ["full", "shared", "naive"])
def test_whole_chunks_of_rows_that_were_never_in_the_fit(backend, structure):
    X, y = blobs(200, 30)
    gappy = np.tile(X, (2, 1))
    gappy[:, 0] = np.nan
    arguments = {"backend": backend, "missing": "marginalize", **STRUCTURES[structure]}
    model = GaussianBayesClassifier(**arguments).fit(X, y)
    found = model.leave_one_out(np.vstack([gappy, X]), np.tile(y, 3))
    assert_allclose(found, np.vstack([model.predict_proba(gappy), model.leave_one_out(X, y)]))


@pytest.mark.parametrize(
    ("structure", "rows"), [("full", 2), ("full", 6), ("shared", 2), ("naive", 2)]
)
def test_the_default_covariance_does_not_give_a_row_away(backend, structure, rows):
    X, y = np.random.default_rng(0).normal(size=(3 * rows, 20)), np.arange(3 * rows) % 3
    model = GaussianBayesClassifier(priors="uniform", backend=backend, **STRUCTURES[structure])
    found = model.fit(X, y).leave_one_out(X, y)
    for i in range(len(y)):
        model.fit(np.delete(X, i, axis=0), np.delete(y, i))
        assert_allclose(found[i], model.predict_proba(X[[i]])[0], rtol=1e-9)


def test_refits_that_would_take_long_are_refused():
    X, y = blobs(600, 900, classes=2)
    with pytest.raises(ValueError, match="refits would take long"):
        GaussianBayesClassifier().fit(X, y).leave_one_out(X, y)


def test_a_row_that_alone_varies_a_column_of_its_class_is_not_ruled_out():
    X, y = blobs(60, 4)
    X[y == 0, 0] = 0
    X[lone := np.flatnonzero(y == 0)[0], 0] = 0.5
    model = GaussianBayesClassifier(priors="uniform", diagonal=True)
    found = model.fit(X, y).leave_one_out(X, y)[lone]
    model.fit(np.delete(X, lone, axis=0), np.delete(y, lone))
    assert_allclose(found, model.predict_proba(X[[lone]])[0], rtol=1e-9)
    assert found[0] > 0.01
