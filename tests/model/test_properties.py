"""What has to hold for any data, tried on seeded random cases."""

import pickle

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg
from sklearn.covariance import ledoit_wolf, oas

from gaussbayes import GaussianBayesClassifier
from oracle import Oracle
from support import STRUCTURES, UNIT_FREE, blobs

seeds = st.integers(0, 2**32 - 1)
datasets = st.builds(blobs, st.integers(12, 30), st.integers(1, 7), st.integers(2, 5), seeds)
structures = st.sampled_from(list(STRUCTURES.values()))
fractions = st.sampled_from([0.0, 0.05, 0.6, 1.0])
closed_form_settings = {
    "unbiased": st.booleans(),
    "pooling": fractions,
    "ridge": st.sampled_from(["auto", 0.0, 1e-6, 0.9]),
}
regularisations = st.fixed_dictionaries(
    {
        **closed_form_settings,
        "shrinkage": fractions,
        "shrinkage_target": st.sampled_from(["diagonal", "spherical"]),
    }
)


@pytest.fixture
def new(backend):
    return lambda **arguments: GaussianBayesClassifier(backend=backend, **arguments)


def assert_same_model(model, expected, X, rtol=1e-9):
    assert_array_equal(model.classes_, expected.classes_)
    assert_allclose(model.predict_joint_log_proba(X), expected.predict_joint_log_proba(X), rtol)


@given(datasets, structures, regularisations, seeds)
def test_any_settings_match_the_oracle(new, data, structure, settings, seed):
    (X, y), rng = data, np.random.default_rng(seed)
    weights, priors = rng.uniform(0.5, 2, len(y)), rng.dirichlet(np.ones(y.max() + 1))
    arguments = {**structure, **settings, "priors": priors}
    model, oracle = new(**arguments).fit(X, y, weights), Oracle(X, y, weights, **arguments)
    assert_allclose(model.covs_, oracle.covs, rtol=1e-9, atol=1e-14)
    assert_allclose(model.predict_joint_log_proba(X), oracle.log_joint(X), rtol=1e-9)
    assert_allclose(model.predict_proba(X), oracle.proba(X), rtol=1e-9, atol=1e-300)


@given(datasets, structures, regularisations, seeds, st.booleans())
def test_any_order_and_any_batches(new, data, structure, settings, seed, by_merging):
    (X, y), rng = data, np.random.default_rng(seed)
    weights = rng.uniform(1, 2, len(y))
    cuts = np.unique(rng.integers(1, len(y), rng.integers(0, 12)))
    model = new(**structure, **settings)
    for rows in np.split(rng.permutation(len(y)), cuts):
        part = new(**structure) if by_merging else model
        part.partial_fit(X[rows], y[rows], sample_weight=weights[rows])
        if by_merging:
            model.merge(part)
    assert_same_model(model, new(**structure, **settings).fit(X, y, weights), X)


@given(
    datasets, st.sampled_from(UNIT_FREE), st.sampled_from([None, 0.3, "oas", "ledoit_wolf"]), seeds
)
def test_any_units(new, data, name, shrinkage, seed):
    (X, y), rng = data, np.random.default_rng(seed)
    if isinstance(shrinkage, str) and name not in ("full", "shared"):
        shrinkage = None
    d = X.shape[1]
    moved = (X + rng.normal(0, 100, d)) * rng.choice([-1, 1], d) * 10 ** rng.uniform(-12, 12, d)
    model = new(shrinkage=shrinkage, **STRUCTURES[name])
    expected = model.fit(X, y).predict_proba(X)
    assert_allclose(model.fit(moved, y).predict_proba(moved), expected, rtol=0, atol=1e-9)


@given(datasets, st.booleans(), st.booleans(), st.sampled_from([None, "oas", "ledoit_wolf"]), seeds)
def test_weights_are_repetitions(new, data, shared, unbiased, shrinkage, seed):
    X, y = data
    counts = np.random.default_rng(seed).integers(1, 4, len(y))
    arguments = {"shared_cov": shared, "unbiased": unbiased, "shrinkage": shrinkage}
    repeated = new(**arguments).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_same_model(new(**arguments).fit(X, y, counts), repeated, X)


@given(datasets, structures, regularisations)
def test_refit_equals_a_fresh_fit(new, data, structure, settings):
    X, y = data
    expected = new(**structure, **settings).fit(X, y)
    starts = [{}, structure] + [{"shared_cov": True}] * ("shared_cov" in structure)
    for start in starts:
        model = new(**start).fit(X, y).refit(**structure, **settings)
        assert model.get_params() == expected.get_params()
        assert_same_model(model, expected, X)


@given(datasets, structures, st.fixed_dictionaries(closed_form_settings))
def test_leave_one_out_equals_brute_force(new, data, structure, settings):
    X, y = data
    model = new(**structure, **settings).fit(X, y)
    posteriors = model.leave_one_out(X, y)
    held = {**structure, **settings, "priors": model.priors_, "ridge": model.ridge_}
    for i in range(0, len(y), 5):
        oracle = Oracle(np.delete(X, i, axis=0), np.delete(y, i), **held)
        assert_allclose(posteriors[i], oracle.proba(X[i : i + 1])[0], rtol=1e-8, atol=1e-300)


@given(datasets, structures, regularisations)
def test_discriminants_are_the_log_joint(new, data, structure, settings):
    X, y = data
    W, w, w0 = new(**structure, **settings).fit(X, y).discriminants()
    values = np.einsum("ij,kjl,il->ik", X, W, X) + X @ w.T + w0 - X.shape[1] * np.log(2 * np.pi) / 2
    assert_allclose(values, Oracle(X, y, **structure, **settings).log_joint(X), rtol=1e-9)


@given(datasets, st.booleans(), st.sampled_from([oas, ledoit_wolf]), st.booleans())
def test_automatic_shrinkage_equals_scikit_learn(new, data, shared, method, spherical):
    X, y = data
    X = X * np.arange(1, X.shape[1] + 1)
    target = "spherical" if spherical else "diagonal"
    model = new(shared_cov=shared, shrinkage=method.__name__, shrinkage_target=target, ridge=0)
    model.fit(X, y)
    for k in model.classes_:
        rows = X - model.means_[y] if shared else X[y == k]
        scales = np.ones(X.shape[1]) if spherical else rows.std(axis=0)
        covariance, intensity = method(rows / scales)
        assert_allclose(model.covs_[k], covariance * np.outer(scales, scales), atol=1e-10)
        assert_allclose(model.shrinkage_ if shared else model.shrinkage_[k], intensity, atol=1e-10)


@given(datasets, structures, st.sampled_from([0.1, 0.5, 0.9]), seeds)
def test_missing_features_are_marginalised(new, data, structure, share, seed):
    X, y = data
    model, oracle = new(missing="marginalize", **structure).fit(X, y), Oracle(X, y, **structure)
    gapped = np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)[:25]
    assert_allclose(model.predict_joint_log_proba(gapped), oracle.log_joint(gapped), rtol=1e-9)
    assert_allclose(model.predict_proba(gapped), oracle.proba(gapped), rtol=1e-9)
    assert_allclose(model.predict_proba(gapped.astype("f4")), oracle.proba(gapped), atol=1e-3)
    assert_allclose(model.mahalanobis(gapped), oracle.mahalanobis(gapped), rtol=1e-9)
    assert_allclose(model.classify(gapped).log_density, oracle.log_density(gapped), 1e-9, 1e-14)


@given(datasets, structures, st.sampled_from(["f4", "f8"]), st.booleans(), st.booleans(), seeds)
def test_options_combine(new, data, structure, dtype, pinv, as_frame, seed):
    """Gaps, costs, rank, a constant column, a zero prior and an empty class, stored half way."""
    (X, y), rng = data, np.random.default_rng(seed)
    X, K = X.astype(dtype), y.max() + 1
    priors = np.r_[0, rng.dirichlet(np.ones(K - 1))]
    costs, rank = rng.random((K + 1, K + 1)), 1 if structure == STRUCTURES["shared"] else None
    queries = np.where(rng.random(X.shape) < 0.3, np.nan, X)[:20]

    def table(cells, constant):
        wide = np.column_stack([cells, np.full(len(cells), constant)]).astype(dtype)
        return pl.DataFrame(wide, orient="row").fill_nan(None) if as_frame else wide

    model = new().partial_fit(table(X[:5], 0.1), y[:5], classes=range(K + 1))
    model = pickle.loads(pickle.dumps(model)).merge(new().partial_fit(table(X[5:], 0.1), y[5:]))
    model.refit(
        priors=np.r_[priors, 1] / 2,
        costs=costs,
        rank=rank,
        missing="marginalize",
        singular="pinv" if pinv else "raise",
        **structure,
    )

    oracle = Oracle(X, y, priors=priors, pooling=0, **structure)
    distances, log_density = oracle.mahalanobis(queries), oracle.log_density(queries)
    if rank:  # The means move onto the first Fisher direction.
        centre, S = priors @ oracle.means, oracle.covs[0]
        offsets = oracle.means - centre
        v = linalg.eigh(offsets.T * priors @ offsets, S)[1][:, -1]
        oracle.means = centre + np.outer(offsets @ v, S @ v)
    expected = np.column_stack([oracle.proba(queries), np.zeros(20)])
    close = {"rtol": 1e-3, "atol": 1e-3} if dtype == "f4" else {"rtol": 1e-8, "atol": 1e-9}

    rows = table(queries, 7)
    result, labels = model.classify(rows), (expected @ costs).argmin(axis=1)
    assert_allclose(model.predict_proba(rows), expected, **close)
    assert_allclose(model.predict_top_k(rows, 2)[1], -np.sort(-expected)[:, :2], **close)
    assert_allclose(model.mahalanobis(rows)[:, :K], distances, **close)
    assert_array_equal(model.predict(rows), labels)
    assert_array_equal(result.label, labels)
    assert_allclose(result.probability, expected[range(20), labels], **close)
    assert_allclose(result.log_density, log_density, **close)


@given(structures, st.sampled_from([2, 9, 60]), st.floats(0, 3), st.floats(-2, 3), seeds)
def test_float32_keeps_its_bound_on_the_boundary(new, structure, d, condition, spread, seed):
    """Correlated features, classes far apart, and queries where two classes tie, near and far."""
    rng = np.random.default_rng(seed)
    X, y = blobs(4 * d + 20, d, classes=4, seed=seed)
    rotation = np.linalg.qr(rng.standard_normal((d, d)))[0]
    X = X @ (rotation * np.logspace(0, -condition, d)).T + rng.normal(0, 100, d)
    X += (y[:, None] >= 2) * rng.normal(0, 10**spread / np.sqrt(d), d)
    model = new(**structure).fit(X, y)
    reach = 10 ** rng.uniform(0, 2, (2, 100, 1))
    ends = model.means_[y[:200]][:100] + reach * (X - model.means_[y])[rng.choice(len(y), (2, 100))]
    label = model.predict(ends[0])
    for _ in range(25):
        middle = ends.mean(axis=0)
        ends[(model.predict(middle) != label).astype(int), np.arange(100)] = middle
    queries = np.vstack([ends[0], X]).astype(np.float32)
    exact = model.predict_proba(queries.astype(np.float64))
    assert_allclose(model.predict_proba(queries), exact, rtol=0, atol=1e-3)
