"""Features that are tested apart elsewhere, where they meet."""

import pickle
import warnings

import numpy as np
import pytest

import gaussbayes
from gaussbayes import GaussianBayesClassifier, GaussianMixtureClassifier, MixedNB


def heavy_tailed(seed, n=600, d=4):
    y = np.arange(n) % 3
    generator = np.random.default_rng(seed)
    noise = generator.normal(size=(n, d)) * np.sqrt(2 / generator.chisquare(2, (n, 1)))
    return noise + 2 * y[:, None], y


@pytest.mark.parametrize("structure", [{}, {"shared_cov": True}, {"diagonal": True}])
def test_student_mixture_measures_distances_over_the_observed_features(backend, structure):
    model = GaussianMixtureClassifier(2, missing="marginalize", backend=backend, **structure)
    model.fit(*heavy_tailed(0)).calibrate(*heavy_tailed(1))
    assert model.df_ is not None
    X, _ = heavy_tailed(2, n=200)
    X[::2, 0] = np.nan  # A common pattern, and then rare ones.
    X[1, 1] = X[3, 2] = X[5, 1:3] = np.nan
    expected = np.full((len(X), 3), np.inf)
    for i, row in enumerate(X):
        seen = ~np.isnan(row)
        for k, mean, cov in zip(model.component_class_, model.means_, model.covs_, strict=True):
            offset = (row - mean)[seen]
            distance = offset @ np.linalg.solve(cov[np.ix_(seen, seen)], offset)
            expected[i, k] = min(expected[i, k], distance)
    for rows in slice(None), slice(1, 2):
        np.testing.assert_allclose(model.mahalanobis(X[rows]), expected[rows], rtol=1e-8)
    result = model.classify(X)
    np.testing.assert_allclose(result.mahalanobis, expected[range(200), result.label], rtol=1e-8)


@pytest.mark.parametrize("diagonal", [False, True])
def test_remote_rows_get_the_nearest_class_under_shared_student_densities(backend, diagonal):
    model = GaussianBayesClassifier(True, diagonal, backend=backend)
    model.fit(*heavy_tailed(0)).calibrate(*heavy_tailed(1))
    assert model.df_ is not None
    X = np.random.default_rng(2).normal(size=(50, 4)) * 1e17
    expected = (X @ np.linalg.solve(model.covs_[0], model.means_.T)).argmax(axis=1)
    np.testing.assert_array_equal(model.predict(X), expected)
    np.testing.assert_array_equal(model.classify(X).label, expected)


@pytest.mark.parametrize("kind", [GaussianBayesClassifier, GaussianMixtureClassifier])
@pytest.mark.parametrize("shared_cov", [False, True])
def test_a_sample_may_have_no_rows(backend, kind, shared_cov):
    X, y = kind(shared_cov=shared_cov, backend=backend).fit(*heavy_tailed(0)).sample(0)
    assert (X.shape, y.shape) == ((0, 4), (0,))


def test_arguments_that_wait_for_a_fit_are_stored_beside_the_model(tmp_path):
    X, y = heavy_tailed(0)
    model = GaussianMixtureClassifier(2).fit(X, y)
    expected = model.predict_proba(X)
    model.set_params(n_components=3).save(tmp_path / "model")
    for loaded in gaussbayes.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        with pytest.raises(ValueError, match="call fit again"):
            loaded.predict(X)
        assert loaded.n_components == 3
        assert (loaded.set_params(n_components=2).predict_proba(X) == expected).all()
    with pytest.raises(ValueError, match="call fit again"):
        gaussbayes.load_model(tmp_path / "model")


@pytest.mark.parametrize("kind", [GaussianBayesClassifier, MixedNB])
def test_the_warnings_of_a_fit_are_not_repeated(kind, tmp_path):
    X, y = heavy_tailed(0)
    X[:, 0] = (np.arange(len(y)) % 20 == 0) & (y > 0)
    with pytest.warns(UserWarning, match="constant in class 0"):
        model = kind(pooling=0).fit(X, y)
    model.save(tmp_path / "model")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        gaussbayes.load_model(tmp_path / "model").predict(X)
        pickle.loads(pickle.dumps(model)).predict(X)
        model.refit(priors="uniform").predict(X)
    assert not caught
    with pytest.warns(UserWarning, match="constant in class 0"):
        model.refit(ridge=1e-9)
    unsolved = pickle.loads(pickle.dumps(kind(pooling=0).partial_fit(X, y)))
    with pytest.warns(UserWarning, match="constant in class 0"):
        unsolved.predict(X)
