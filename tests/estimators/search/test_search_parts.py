"""The work that candidates share gives what each would get alone."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal, multivariate_t

from gaussbayes import GaussianBayesClassifier
from gaussbayes._engine import get_backend
from gaussbayes._engine.backend import Sample
from gaussbayes._engine.threads import BlasMap
from gaussbayes._search.candidates import Record
from gaussbayes._search.folds import Folds, moments_by_fold, without_fold
from gaussbayes._search.trials import path_scores
from gaussbayes._stats.evidence import Scores


def rows(seed, n, d, K=3):
    rng = np.random.default_rng(seed)
    y = rng.permutation(n).astype(np.int32) % K
    X = rng.normal(size=(n, d)) @ rng.normal(size=(d, d)) * (1 + y[:, None]) + y[:, None]
    return X * 10 ** rng.uniform(-1, 1, d) + 1000, y, rng.uniform(0.5, 2, n)


def textbook_log_joint(X, y, w, Z, pooling, shrinkage, target, ridge=1e-6):
    priors = np.bincount(y, w) / w.sum()
    own = [np.cov(X[y == k].T, aweights=w[y == k], bias=True) for k in range(len(priors))]
    pooled, joint = np.tensordot(priors, own, 1), []
    for k, S in enumerate(own):
        S = (1 - pooling) * S + pooling * pooled
        T = np.diag(S) if target == "diagonal" else np.full(len(S), np.diag(S).mean())
        S = (1 - shrinkage) * S + np.diag(shrinkage * T + ridge * np.diag(pooled))
        mean = np.average(X[y == k], axis=0, weights=w[y == k])
        joint.append(np.log(priors[k]) + multivariate_normal(mean, S).logpdf(Z))
    return np.array(joint)


@pytest.mark.parametrize("target", ["diagonal", "spherical"])
@pytest.mark.parametrize("pooling", [0, 0.3, 1])
def test_a_path_gives_the_textbook_scores_of_each_shrinkage(pooling, target):
    X, y, w = rows(1, 120, 6)
    padded = np.c_[X, np.full(len(X), 7.0)]  # A constant feature changes nothing.
    structure = {"shared_cov": True} if pooling == 1 else {"pooling": pooling}
    model = GaussianBayesClassifier(**structure, shrinkage_target=target)
    fit, shrinkages = model.fit(padded[20:], y[20:], w[20:])._current(), np.array([0, 0.01, 0.9])
    path = path_scores(fit, shrinkages, Sample(padded[:20], y[:20], w[:20], 3), BlasMap(2), None)
    for s, scores in zip(shrinkages, path, strict=True):
        expected = textbook_log_joint(X[20:], y[20:], w[20:], X[:20], pooling, s, target)
        assert_allclose(scores.log_joint(), expected, rtol=1e-8)


@pytest.mark.parametrize("target", ["diagonal", "spherical"])
def test_a_path_needs_only_the_rows_when_features_outnumber_them(target):
    X, y, w = rows(2, 30, 50)
    Z, (X, y, w) = Sample(X[:9], y[:9], w[:9], 3), (X[9:], y[9:], w[9:])
    model = GaussianBayesClassifier(True, True, shrinkage_target=target).fit(X, y, w)
    residuals = (X - model.means_[y]) * np.sqrt(w / w.sum())[:, None]
    path = path_scores(model._current(), np.array([0.03, 0.5]), Z, BlasMap(1), residuals)
    for s, scores in zip([0.03, 0.5], path, strict=True):
        expected = textbook_log_joint(X, y, w, Z.X, 1, s, target, ridge=s * 1e-6)
        assert_allclose(scores.log_joint(), expected, rtol=1e-8)


@pytest.mark.parametrize("backend", ["native", "numpy"])
@pytest.mark.parametrize("kind", ["diagonal", "pooled", "full"])
def test_merged_folds_have_the_moments_of_their_rows_despite_a_remote_one(kind, backend):
    X, y, w = rows(3, 90, 4)
    folds, backend = np.arange(90, dtype=np.int32) % 4, get_backend(backend)
    X[0] = 1e12  # Subtracting its fold's scatter would leave only rounding.
    moments = without_fold(backend, moments_by_fold(backend, Sample(X, y, w, 3), folds, 4, kind), 0)
    masks = [(y == k) & (folds != 0) for k in range(3)]
    full = np.array([np.cov(X[m].T, aweights=w[m], bias=True) * w[m].sum() for m in masks])
    expected = {"full": full, "pooled": full.sum(0)[None], "diagonal": full.diagonal(0, 1, 2)}
    assert_allclose(moments.scatter, expected[kind], rtol=1e-9)
    assert_allclose(moments.means, [np.average(X[m], 0, w[m]) for m in masks])


@pytest.mark.parametrize("seed", range(10))
def test_dealt_folds_are_stratified_and_keep_groups_whole(seed):
    rng = np.random.default_rng(seed)
    codes, count = rng.geometric(0.3, 100) - 1, rng.integers(2, 9)
    folds = Folds.dealt(codes, count, rng, None).fold_of_row
    table = np.zeros((codes.max() + 1, count))
    np.add.at(table, (codes, folds), 1)
    assert np.ptp(table, axis=1).max() <= 1
    assert np.ptp(table.sum(axis=0)) <= 1

    groups = rng.permutation(100) % 13
    folds = Folds.dealt(codes, count, rng, groups).fold_of_row
    assert len(set(zip(groups, folds, strict=True))) == 13
    assert set(folds) == set(range(count))


def test_the_loss_is_the_brier_score_of_the_true_probabilities_however_sure_the_model_is():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(0, 2, 20_000)
    truth = 1 / (1 + np.exp(-log_odds))
    codes = (rng.random(len(truth)) < truth).astype(np.int32)
    for exaggeration in 1, 7, 300:
        joint, freedom = np.array([0 * log_odds, exaggeration * log_odds]), np.ones((1, 1))
        record = Record(True).with_rows(
            Scores(codes, np.ones(len(codes)), np.zeros_like(joint), joint, freedom)
        )
        assert record.loss == pytest.approx(np.mean((truth - codes) ** 2), rel=2e-3)
        assert record.accuracy == np.mean((log_odds > 0) == codes)


@pytest.mark.parametrize("has_gaps", [False, True])
def test_the_margins_are_those_of_scipys_densities(has_gaps):
    X, y, w = rows(4, 200, 4, K=5)
    model = GaussianBayesClassifier(missing="marginalize").fit(X[40:], y[40:])
    X, y, w = X[:40], y[:40], w[:40]
    X[: 20 * has_gaps, 1] = np.nan
    record = Record(True).with_rows(model._current().scores(Sample(X, y, w, 5)))
    laws = [multivariate_normal, *(partial(multivariate_t, df=df) for df in (8, 1.5))]
    for margins, law in zip(record.margins, laws, strict=True):
        for row, label, margin in zip(X, y, margins, strict=True):
            seen = ~np.isnan(row)
            marginals = zip(model.means_[:, seen], model.covs_[:, seen][:, :, seen], strict=True)
            joint = np.log(model.priors_) + [law(*each).logpdf(row[seen]) for each in marginals]
            assert margin == pytest.approx(joint[label] - np.delete(joint, label).max(), abs=1e-8)
