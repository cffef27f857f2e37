"""Few rows, gaps, weights and rare classes: the search keeps up with naive Bayes and LDA."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.datasets import load_wine, make_moons
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.metrics import balanced_accuracy_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from gaussbayes import GaussianBayesClassifierCV as Search
from gaussbayes._search.folds import thinned


def task(rng, sizes, d):
    """Return training rows of these class sizes, and even test rows, in columns of any unit."""
    mixing = np.eye(d) + rng.choice([0, 1]) * rng.normal(size=(d, d)) / np.sqrt(d)
    centres, units = rng.normal(0, 3 / np.sqrt(d), (len(sizes), d)), 10 ** rng.uniform(-2, 2, d)
    widths = rng.lognormal(0, rng.choice([0, 0.3]), (len(sizes), 1))

    def draw(counts):
        y = np.repeat(np.arange(len(sizes)), counts)
        return (centres[y] + widths[y] * rng.normal(size=(len(y), d))) @ mixing * units, y

    return draw(sizes), draw(300)


def best_of_the_simple(X, y, X_test, y_test):
    priors = np.full(y.max() + 1, 1 / (y.max() + 1))
    peers = GaussianNB(priors=priors), LinearDiscriminantAnalysis(priors=priors)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return max(make_pipeline(SimpleImputer(), p).fit(X, y).score(X_test, y_test) for p in peers)


SIZES = {"2": [2] * 12, "3": [3] * 8, "8": [8] * 5, "30": [30] * 3, "rare": [150, 20, 6, 2]}
SIZES["rarer"] = [200, 20, 6, 2]


@pytest.mark.parametrize("trouble", ["none", "gaps", "weights"])
@pytest.mark.parametrize("sizes", SIZES.values(), ids=SIZES)
def test_it_is_never_far_below_naive_bayes_and_lda(sizes, trouble):
    rng = np.random.default_rng([sum(sizes), len(trouble), ord(trouble[0])])
    (X, y), test = task(rng, sizes, d=rng.choice([4, 12]))
    weights = rng.uniform(500, 1500, len(y)) if trouble == "weights" else None
    if trouble == "gaps":
        X[rng.random(X.shape) < 0.1] = np.nan
    search = Search(cv=3, priors="uniform", missing="em" if trouble == "gaps" else "raise")
    assert search.fit(X, y, weights).score(*test) > best_of_the_simple(X, y, *test) - 0.1


@pytest.mark.parametrize("noise", [0, 0.5])
@pytest.mark.parametrize("seed", range(3))
def test_it_still_chooses_where_every_model_is_mostly_wrong(seed, noise):
    """Many classes overlap, or half of the labels are random. The best rule is SciPy's."""
    rng, K, d = np.random.default_rng(seed), 6 if noise else 30, 3
    centres, mixings = rng.normal(0, 0.3, (K, d)), rng.normal(size=(K, d, d))
    y, y_test = np.arange(3000) % K, np.arange(6000) % K
    X, X_test = (
        centres[k] + np.einsum("nij,nj->ni", mixings[k], rng.normal(size=(len(k), d)))
        for k in (y, y_test)
    )
    truths = map(multivariate_normal, centres, mixings @ mixings.swapaxes(1, 2))
    best = np.mean(np.argmax([each.logpdf(X_test) for each in truths], axis=0) == y_test)
    y = np.where(rng.random(len(y)) < noise, rng.permutation(y), y)
    search = Search(n_components=1).fit(X, y)
    assert np.nanmax(search.cv_results_["mean_test_score"]) < 0.5
    assert search.score(X_test, y_test) > (0.6 if noise else 0.9) * best


def test_with_two_rows_a_class_it_neither_fails_nor_boasts(backend):
    rng = np.random.default_rng(1)
    centres, y, y_test = rng.normal(0, 0.8, (20, 50)), np.arange(40) % 20, np.arange(600) % 20
    X, X_test = (rng.normal(centres[labels]) for labels in (y, y_test))
    means = (X[:20] + X[20:]) / 2
    nearest = np.mean(np.square(X_test[:, None] - means).sum(axis=2).argmin(axis=1) == y_test)
    search = Search(backend=backend).fit(X, y)
    assert search.score(X_test, y_test) > nearest - 0.05
    assert np.nanmax(search.cv_results_["mean_test_score"]) < nearest


@pytest.mark.parametrize("by", ["priors", "weights"])
def test_a_rare_class_that_counts_is_tested_in_full(by):
    def draw(rng, sizes):
        y = np.repeat([0, 1], sizes)
        X = rng.normal(size=(len(y), 1)) + rng.normal(0, 0.2, (len(y), 4))
        return X + np.outer(y, [0.8, 0, 0, 0]), y

    rng = np.random.default_rng(0)
    (X, y), (X_test, y_test) = draw(rng, [60_000, 30]), draw(rng, 2000)
    search = Search(n_components=1, priors="uniform" if by == "priors" else None)
    search.fit(X, y, 1 + 1999 * y if by == "weights" else None)
    assert balanced_accuracy_score(y_test, search.predict(X_test)) > 0.94  # At best 0.959.


@pytest.mark.parametrize("seed", range(5))
def test_thinned_rows_stand_for_every_class(seed):
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.repeat([0, 1, 3], [9000, 900, 7]))
    picked, stand_for = thinned(codes, np.ones(len(codes)), 300)
    assert len(picked) <= 300
    assert_allclose(np.bincount(codes[picked], stand_for), np.bincount(codes), rtol=0.02)


@pytest.mark.parametrize("unit", [1e-9, 3, 1e5])
@pytest.mark.parametrize("are_even", [True, False])
def test_the_unit_of_the_weights_changes_nothing(unit, are_even):
    X, y = make_moons(120, noise=0.15, random_state=0)
    weights = np.ones(120) if are_even else np.random.default_rng(0).lognormal(0, 0.5, 120)
    plain, scaled = (Search(cv=2).fit(X, y, weights * factor) for factor in (1, unit))
    assert scaled.best_params_ == plain.best_params_
    assert_allclose(scaled.predict_proba(X), plain.predict_proba(X), atol=1e-6)


def test_rows_that_all_have_gaps_are_learnt_from(backend):
    X, y = load_wine(return_X_y=True)
    X = X[:, [0, 6, 9, 12]]
    holed = X[1::2].copy()
    holed[np.arange(89), np.arange(89) % 4] = np.nan
    search = Search(cv=2, missing="em", backend=backend).fit(holed, y[1::2])
    assert search.score(X[::2], y[::2]) > 0.88


def test_a_gap_does_not_rule_out_mixtures():
    X, y = make_moons(400, noise=0.1, random_state=1)
    X[7, 1] = np.nan
    search = Search(cv=2, missing="em").fit(X, y)
    assert search.score(*make_moons(1000, noise=0.1, random_state=2)) > 0.98


def test_where_nothing_can_be_tested_no_unit_sways_the_model():
    X, y = load_wine(return_X_y=True)
    with pytest.warns(UserWarning, match="nothing can be cross-validated"):
        search = Search().fit(X[1::2], y[1::2], groups=y[1::2])
    assert search.score(X[::2], y[::2]) > 0.93
