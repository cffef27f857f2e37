"""A temperature and Student-t densities give SciPy's numbers in every method, on every path."""

import numpy as np
import pytest
from calibration_support import assert_scores, log_densities, with_calibration
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import softmax

from gaussbayes import BadRowError, GaussianBayesClassifier
from gaussbayes._engine import forms
from oracle import Oracle
from support import STRUCTURES, blobs

CALIBRATIONS = [(2.5, None), (1.0, 4.0), (0.6, 1.0), (7.0, 300.0)]
PRIORS = [0.6, 0.3, 0.1]
COSTS = np.array([[0, 1, 2], [4, 0, 1], [9, 3, 0.0]])


def reference(oracle, X, df):
    joint = log_densities(X, oracle.means, oracle.covs, df) + np.log(oracle.priors)
    return joint, oracle.mahalanobis(X)


def queries(X, gaps=0.0):
    rng = np.random.default_rng(1)
    rows = X[:70] * rng.choice([1, 1, 3, 30], (70, 1))
    return np.where(rng.random(rows.shape) < gaps, np.nan, rows)


@pytest.mark.parametrize(("temperature", "df"), CALIBRATIONS)
@pytest.mark.parametrize("structure", STRUCTURES)
def test_every_method_agrees_with_scipy(structure, temperature, df, engine):
    X, y = blobs()
    oracle = Oracle(X, y, priors=PRIORS, **STRUCTURES[structure])
    for costs, gaps in [(None, 0.0), (COSTS, 0.0), (None, 0.3), (COSTS, 0.3)]:
        model = GaussianBayesClassifier(
            priors=PRIORS, costs=costs, missing="marginalize", **STRUCTURES[structure]
        )
        with_calibration(model.fit(X, y), temperature, df)
        rows = queries(X, gaps)
        assert_scores(model, rows, *reference(oracle, rows, df), costs)
        assert_scores(model, rows[:1], *reference(oracle, rows[:1], df), costs)


@given(
    st.sampled_from(list(STRUCTURES)),
    st.integers(1, 40),
    st.integers(2, 6),
    st.floats(0.05, 500),
    st.none() | st.floats(1, 1000),
    st.sampled_from([1e-6, 1, 1e6]),
)
def test_any_calibration_agrees_with_scipy(structure, d, classes, temperature, df, unit):
    X, y = blobs(d=d, classes=classes, seed=d)
    X = (X + 50) * unit
    model = GaussianBayesClassifier(**STRUCTURES[structure]).fit(X, y)
    oracle = Oracle(X, y, **STRUCTURES[structure])
    with_calibration(model, temperature, df)
    assert_scores(model, X[:40], *reference(oracle, X[:40], df))


@pytest.mark.parametrize(("temperature", "df"), [*CALIBRATIONS, (0.01, None), (0.01, 2.0)])
@pytest.mark.parametrize("structure", ["naive", "shared", "full"])
def test_float32_keeps_its_promise(structure, temperature, df, engine):
    X, y = blobs(rows=400, d=12, classes=5)
    X = (X + 20).astype(np.float32)
    model = GaussianBayesClassifier(**STRUCTURES[structure]).fit(X, y)
    rows = np.vstack([X, X[:50] * 100, X[:5] * 1e8, model.means_.astype(np.float32)])
    with_calibration(model, temperature, df)
    exact = model.predict_proba(rows.astype(np.float64))
    assert np.abs(model.predict_proba(rows) - exact).max() < 1e-3
    np.testing.assert_array_equal(model.predict(rows), exact.argmax(axis=1))
    found, precise = model.classify(rows), model.classify(rows.astype(np.float64))
    np.testing.assert_array_equal(found.label, exact.argmax(axis=1))
    np.testing.assert_allclose(found[1:4], precise[1:4], rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(("temperature", "df"), [(0.2, None), (1.3, None), (50, None), (2, 5.0)])
@pytest.mark.usefixtures("always_pruned")
def test_wide_models_are_still_pruned_and_right(temperature, df):
    X, y = blobs(rows=200, d=64, classes=12)
    X = X * (1 + y[:, None] / 10) + 5 * np.eye(64)[y] + 5 * np.eye(64)[y + 20]
    model = GaussianBayesClassifier(pooling=0, backend="native").fit(X, y)
    model = with_calibration(model, temperature, df)
    plan = model._current().posterior.plan
    assert all("Pruned(" in repr(plan(need, False).form) for need in forms.Need)
    rows = np.vstack([X[:200], (X[:200] + X[200:400]) / 2])
    assert_scores(model, rows, *reference(Oracle(X, y, pooling=0), rows, df))


@pytest.mark.parametrize("df", [None, 5.0])
@pytest.mark.parametrize("structure", ["naive", "shared", "full"])
def test_screens_are_kept(structure, df):
    X, y = blobs(d=8)
    model = GaussianBayesClassifier(priors=PRIORS, backend="native", **STRUCTURES[structure])
    plan = with_calibration(model.fit(X, y), 2.0, df)._current().posterior.plan
    assert all(plan(need, True).single for need in forms.Need)


def test_a_reduced_rank_moves_the_means_of_the_posteriors_alone(backend):
    X, y = blobs()
    model = GaussianBayesClassifier(shared_cov=True, rank=1, backend=backend).fit(X, y)
    oracle, scores = Oracle(X, y, shared_cov=True), model.transform(X)
    loadings = np.linalg.lstsq(X - X.mean(axis=0), scores, rcond=None)[0].T @ oracle.covs[0]
    moved = X.mean(axis=0) + model.transform(oracle.means) @ loadings
    with_calibration(model, 2.0, 3.0)
    proba = softmax(log_densities(X, moved, oracle.covs, 3.0) / 2, axis=1)
    np.testing.assert_allclose(model.predict_proba(X), proba, rtol=1e-8)
    np.testing.assert_array_equal(model.transform(X), scores)
    joint, distances = reference(oracle, X, 3.0)
    np.testing.assert_allclose(model.predict_joint_log_proba(X), joint)
    found = model.classify(X)
    np.testing.assert_allclose(found.mahalanobis, distances[np.arange(len(X)), proba.argmax(1)])


@pytest.mark.filterwarnings("ignore:Column 2 of X is constant")
def test_a_pseudo_inverse_has_tails_in_the_dimensions_that_it_keeps(backend):
    X, y = blobs(d=3, classes=2)
    X[y == 0, 2] = 0
    model = GaussianBayesClassifier(singular="pinv", ridge=0, backend=backend).fit(X, y)
    oracle = Oracle(X, y, ridge=0)
    flat = log_densities(X[:, :2], oracle.means[:1, :2], oracle.covs[:1, :2, :2], 4.0)
    whole = log_densities(X, oracle.means[1:], oracle.covs[1:], 4.0)
    joint = np.hstack([np.where(y[:, None] == 0, flat, -np.inf), whole]) + np.log(0.5)
    with_calibration(model, 2.0, 4.0)
    np.testing.assert_allclose(model.predict_joint_log_proba(X), joint)
    np.testing.assert_allclose(model.predict_proba(X), softmax(joint / 2, axis=1))
    np.testing.assert_array_equal(model.predict(X), joint.argmax(axis=1))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("structure", ["shared", "full"])
def test_decision_function_is_not_tempered_and_follows_the_tails(structure, classes):
    X, y = blobs(classes=classes)
    model = GaussianBayesClassifier(**STRUCTURES[structure]).fit(X, y)
    before = model.decision_function(X)
    np.testing.assert_array_equal(with_calibration(model, 3.0, None).decision_function(X), before)
    joint = reference(Oracle(X, y, **STRUCTURES[structure]), X, 4.0)[0]
    expected = joint if classes > 2 else joint[:, 1] - joint[:, 0]
    np.testing.assert_allclose(with_calibration(model, 3.0, 4.0).decision_function(X), expected)


@pytest.mark.parametrize("structure", ["naive", "shared", "full"])
def test_leave_one_out_is_tempered_and_needs_gaussians(structure, backend):
    X, y = blobs()
    model = GaussianBayesClassifier(backend=backend, **STRUCTURES[structure]).fit(X, y)
    expected = softmax(np.log(model.leave_one_out(X, y)) / 3, axis=1)
    np.testing.assert_allclose(with_calibration(model, 3.0, None).leave_one_out(X, y), expected)
    with pytest.raises(ValueError, match="Student"):
        with_calibration(model, 3.0, 4.0).leave_one_out(X, y)


def test_samples_have_the_tails():
    model = with_calibration(GaussianBayesClassifier().fit(*blobs()), 3.0, 5.0)
    X, y = model.sample(20_000, random_state=0)
    ratios = model.mahalanobis(X)[np.arange(len(y)), y] / 4
    assert stats.kstest(ratios, stats.f(4, 5).cdf).pvalue > 0.01


@pytest.mark.parametrize(("cell", "problem"), [(np.nan, "NaN"), (np.inf, "inf"), (1e200, "large")])
@pytest.mark.parametrize("method", ["predict", "predict_proba", "score_samples", "classify"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_tails_hide_no_bad_row(dtype, method, cell, problem, engine):
    X, y = blobs()
    model = GaussianBayesClassifier(shared_cov=True, priors=PRIORS, dtype=dtype).fit(X, y)
    X[17, 2] = cell
    with pytest.raises(BadRowError, match=f"{problem}.* row 17"):
        getattr(with_calibration(model, 2.0, 3.0), method)(X)
