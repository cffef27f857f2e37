"""Where the search takes a subspace, and where it keeps the columns as they are."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal
from sklearn.svm import SVC

from gaussbayes import GaussianBayesClassifierCV as Search
from gaussbayes import GaussianMixtureClassifier


def hidden_rings(n, seed):
    """Three rings in a plane, which 12 columns show with noise. 28 others show nothing."""
    rng, y = np.random.default_rng(seed), np.arange(n) % 3
    angles, X = rng.uniform(0, 2 * np.pi, n), rng.normal(size=(n, 40))
    plane = (1 + 2 * y[:, None]) * np.c_[np.cos(angles), np.sin(angles)]
    X[:, :12] += plane @ np.random.default_rng(99).normal(size=(2, 12))
    return X, y


@pytest.fixture(scope="module")
def search():
    return Search(n_components=8, n_jobs=1).fit(*hidden_rings(500, 0))


def test_a_few_telling_directions_are_found_among_many(search):
    test = hidden_rings(4000, 1)
    assert search.best_params_["subspace"] <= 8
    assert search.score(*test) > SVC().fit(*hidden_rings(500, 0)).score(*test)
    assert np.mean(~search.classify(test[0], 0.05).accepted) == pytest.approx(0.05, abs=0.025)


def test_the_parameters_rebuild_the_winner_and_threads_change_nothing(search):
    X, y = hidden_rings(500, 0)
    rebuilt = GaussianMixtureClassifier(**search.best_params_).fit(X, y)
    assert_array_equal(rebuilt.mahalanobis(X), search.mahalanobis(X))
    threaded = Search(n_components=8, n_jobs=3).fit(X, y)
    assert_equal(threaded.cv_results_, search.cv_results_)
    assert_array_equal(threaded.predict_proba(X), search.predict_proba(X))


def test_skewed_columns_are_warped():
    def draw(n, seed):
        y = np.arange(n) % 2
        return np.exp(3 * np.random.default_rng(seed).normal(0.7 * y[:, None], 1, (n, 10))), y

    search = Search(cv=3, n_components=2).fit(*draw(400, 0))
    assert search.best_params_["warp"]
    assert search.score(*draw(4000, 1)) > 0.83  # At best 0.866.


@pytest.mark.parametrize("arguments", [{"missing": "marginalize"}, {"n_components": 1}])
def test_none_is_tried_for_a_model_that_has_to_take_gaps_or_to_stream(arguments):
    results = Search(cv=2, **arguments).fit(*hidden_rings(300, 0)).cv_results_
    assert not results["param_subspace"].any()


def test_sharp_and_rare_classes_keep_their_columns():
    def draw(counts, seed):
        y = np.repeat(np.arange(4), counts)
        X = np.random.default_rng(seed).normal(size=(len(y), 8))
        return np.where(np.eye(4, 8, -1)[y], 0.5 + X / 300, X), y

    search = Search(priors="uniform").fit(*draw([1500, 100, 30, 15], 0))
    assert "subspace" not in search.best_params_
    assert search.score(*draw(500, 1)) > 0.97


def test_a_class_of_two_rows_does_not_hold_the_others_to_a_shared_covariance():
    def draw(counts, seed):  # Two clusters a class, on opposite sides of a ring.
        rng, y = np.random.default_rng(seed), np.repeat(np.arange(6), counts)
        angles = np.pi * (y / 6 + rng.integers(0, 2, len(y)) * (y < 5))
        return np.c_[np.cos(angles), np.sin(angles)] + rng.normal(0, 0.12, (len(y), 2)), y

    search = Search(n_components=2, priors="uniform").fit(*draw([40] * 5 + [2], 0))
    assert search.score(*draw(300, 1)) > 0.85
