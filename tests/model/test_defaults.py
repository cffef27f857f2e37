"""With no tuning, a covariance holds up on few rows, constant columns, gaps and rare classes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits, load_wine, make_moons
from sklearn.feature_selection import RFE
from sklearn.model_selection import train_test_split

from gaussbayes import GaussianBayesClassifier, GaussianMixtureClassifier, MixedNB
from oracle import Oracle
from support import STRUCTURES, UNIT_FREE, blobs

seeds = st.integers(0, 999)


def awkward(rows, seed):
    """Classes that are constant in a column, at one value or at two, or in a sum of columns."""
    X, y = blobs(rows, 6, 4, seed)
    X[y == 0, 0] = 0.3
    X[y < 3, 1] = np.array([-1, 0.5, 0.5])[y[y < 3]]
    X[y == 3, 2] = 1 - X[y == 3, 3]
    return X, y


@pytest.mark.parametrize("name", STRUCTURES)
@settings(max_examples=8)
@given(rows=st.sampled_from([2, 5, 9, 20, 60]), seed=seeds)
def test_it_is_the_documented_rule(backend, name, rows, seed):
    (X, y), structure = awkward(rows, seed), STRUCTURES[name]
    model = GaussianBayesClassifier(backend=backend, **structure).fit(X, y)
    oracle = Oracle(X, y, **structure)
    assert_allclose(model.covs_, oracle.covs, rtol=1e-8, atol=1e-8)
    assert_allclose(model.shrinkage_, oracle.shrinkage)
    assert_allclose(model.pooling_, 1 if "shared" in name else oracle.poolings)


@pytest.mark.parametrize("name", UNIT_FREE)
@settings(max_examples=5)
@given(rows=st.sampled_from([3, 9, 30]), seed=seeds)
def test_streams_merges_units_and_offsets_change_nothing(backend, name, rows, seed):
    def new():
        return GaussianBayesClassifier(backend=backend, **STRUCTURES[name])

    (X, y), rng = awkward(rows, seed), np.random.default_rng(seed)
    moved = (X + rng.normal(0, 100, 6)) * 10 ** rng.uniform(-6, 6, 6)
    model = new().partial_fit(moved[:3], y[:3]).partial_fit(moved[3:7], y[3:7])
    model.merge(new().fit(moved[7:], y[7:]))
    assert_allclose(model.predict_proba(moved), new().fit(X, y).predict_proba(X), atol=1e-6)


@pytest.mark.parametrize(
    "given", [{"pooling": 0}, {"shrinkage": None}, {"ridge": 1e-3}, {"singular": "raise"}]
)
def test_regularising_by_hand_turns_it_off(given):
    X, y = blobs(8)
    model = GaussianBayesClassifier(**given).fit(X, y)
    textbook = Oracle(X, y, pooling=0, ridge=given.get("ridge", "auto"))
    assert_allclose(model.covs_, textbook.covs)
    assert not model.pooling_.any() and not model.shrinkage_.any()


@settings(max_examples=30)
@given(
    rows=st.sampled_from([2, 3, 5, 10, 30, 100]),
    d=st.sampled_from([3, 10, 25]),
    gaps=st.sampled_from([0, 0.1, 0.25]),
    unit=st.sampled_from([None, 1e-3, 1, 500]),
    rare=st.booleans(),
    seed=seeds,
)
def test_it_is_never_far_below_naive_bayes_or_lda(backend, rows, d, gaps, unit, rare, seed):
    rng, scores = np.random.default_rng(seed), []
    for _ in range(3):
        means, mixing = rng.normal(0, 2.5 / d**0.5, (4, d)), np.eye(d) + rng.normal(0, 0.1, (d, d))
        y, y_test = np.repeat(range(4), [2 if rare else rows, *[rows] * 3]), np.arange(600) % 4
        X, X_test = (
            (means[each] + rng.normal(size=(len(each), d))) @ mixing for each in (y, y_test)
        )
        X[rng.random(X.shape) < gaps] = np.nan
        weights = unit and unit * rng.uniform(0.2, 1.8, len(y))
        common = {"missing": "em", "priors": "uniform", "backend": backend}
        models = [GaussianBayesClassifier(**common, **STRUCTURES[n]) for n in UNIT_FREE[:3]]
        scores.append([model.fit(X, y, weights).score(X_test, y_test) for model in models])
    naive, shared, full = np.mean(scores, axis=0)
    assert full > max(naive, shared) - 0.08


@pytest.mark.parametrize(
    "kind",
    [
        GaussianBayesClassifier,
        lambda **more: GaussianBayesClassifier(diagonal=True, **more),
        GaussianMixtureClassifier,
        MixedNB,
    ],
)
def test_a_rare_flag_does_no_harm_and_a_perfect_column_decides(backend, kind):
    X, y = blobs(1000)
    flag = (np.arange(len(y)) % 60 == 0) & (y > 0)

    def accuracy(rows):
        return kind(backend=backend).fit(rows[:400], y[:400]).score(rows[400:], y[400:])

    assert accuracy(np.c_[X, flag]) > accuracy(X) - 0.03
    assert accuracy(np.c_[X, y]) == 1


def test_digits_and_wine_with_gaps(backend):
    for load, least in (load_digits, 0.95), (load_wine, 0.92):
        X, X_test, y, y_test = train_test_split(
            *load(return_X_y=True), train_size=0.5, random_state=0
        )
        model = GaussianBayesClassifier(missing="em", backend=backend)
        assert model.fit(X, y).score(X_test, y_test) > least
        if load is load_wine:
            X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
            assert model.fit(X, y).score(X_test, y_test) > least


@pytest.mark.parametrize("diagonal", [False, True])
def test_a_mixture_fills_the_gaps_of_rows_that_it_cannot_do_without(backend, diagonal):
    X, y = blobs(600, 12)
    model = GaussianMixtureClassifier(2, diagonal=diagonal, missing="marginalize", backend=backend)
    whole = model.fit(X[:900], y[:900]).score(X[900:], y[900:])
    gappy = np.where(np.random.default_rng(0).random((900, 12)) < 0.15, np.nan, X[:900])
    gappy[y[:900] == 2, 0] = np.nan
    assert model.fit(gappy, y[:900]).score(X[900:], y[900:]) > whole - 0.06


def test_a_mixture_keeps_its_shape_where_complete_rows_are_ample():
    X, y = make_moons(3000, noise=0.1, random_state=0)
    gappy = np.where(np.random.default_rng(0).random((1000, 2)) < 0.25, np.nan, X[:1000])
    with pytest.warns(UserWarning, match="left out"):
        model = GaussianMixtureClassifier(missing="marginalize").fit(gappy, y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.99


def test_selectors_are_not_misled_by_offsets():
    X, y = blobs(200, 3)
    noise = 1000 + np.random.default_rng(0).normal(size=X.shape)
    selector = RFE(GaussianBayesClassifier(shared_cov=True), n_features_to_select=2)
    assert not selector.fit(np.c_[X, noise], y).support_[3:].any()


@pytest.mark.parametrize(
    ("file", "share", "expected"),
    [("indian_pines", 0.1, 0.751), ("indian_pines", 0.5, 0.775), ("salinas_a", 0.1, 0.987)],
)
def test_hyperspectral_scenes(data_dir, file, share, expected):
    scene = np.load(data_dir / f"{file}.npz")
    X, y = scene["cube"][scene["gt"] > 0], scene["gt"][scene["gt"] > 0]
    X, X_test, y, y_test = train_test_split(X, y, train_size=share, stratify=y, random_state=0)
    assert GaussianBayesClassifier().fit(X, y).score(X_test, y_test) > expected - 0.01


@pytest.mark.parametrize("structure", ["full", "shared", "naive"])
def test_a_few_are_repetitions_and_the_weights_of_a_survey_are_not(structure):
    X, y = blobs(8, 12)

    def covariances(X, y, weight=None):
        model = GaussianBayesClassifier(**STRUCTURES[structure])
        return model.fit(X, y, weight and np.full(len(y), weight)).covs_

    assert_allclose(covariances(X, y, 5), covariances(np.tile(X, (5, 1)), np.tile(y, 5)))
    assert_allclose(covariances(X, y, 800), covariances(X, y))
