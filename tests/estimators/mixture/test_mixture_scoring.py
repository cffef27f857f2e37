"""A mixture's scores against the full log-sum-exp, whichever plan gives them, and its storage."""

import pickle

import mixture_oracle as oracle
import numpy as np
import pytest
from mixture_oracle import STRUCTURES, borders, clumps
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax, logsumexp, softmax
from scipy.stats import chi2

import gaussbayes
from gaussbayes import GaussianMixtureClassifier as Mixture
from gaussbayes._engine import forms

each_structure = pytest.mark.parametrize("structure", STRUCTURES.values(), ids=STRUCTURES)
COSTS = np.array([[0, 1, 9], [2, 0, 1], [1, 4, 0.0]])


def first_plan(model, single):
    return model._current().posterior.plan(forms.Need.LABELS, single)


@each_structure
@pytest.mark.parametrize("priors", [None, [0.7, 0.0, 0.3]])
def test_every_method_follows_the_full_sum(engine, structure, priors):
    X, y = clumps(100, 5)
    model = Mixture({0: 4, 1: 2, 2: 1}, priors=priors, **structure).fit(X, y)
    X = np.r_[X, X[:20] * 50]
    joint, distances = oracle.log_joint(model, X), oracle.distances(model, X)
    labels, each = joint.argmax(axis=1), np.arange(len(X))
    assert_array_equal(model.predict(X), labels)
    assert_allclose(model.predict_joint_log_proba(X), joint, 1e-11)
    assert_allclose(model.predict_joint_log_proba(X[:1]), joint[:1], 1e-11)
    assert_allclose(model.predict_proba(X), softmax(joint, axis=1), atol=1e-10)
    assert_allclose(model.predict_log_proba(X), log_softmax(joint, axis=1), 1e-9, 1e-10)
    assert_allclose(model.score_samples(X), logsumexp(joint, axis=1), 1e-11)
    assert_allclose(model.mahalanobis(X), distances, 1e-10)
    assert_array_equal(model.predict_top_k(X, 2)[0], np.argsort(-joint, axis=1)[:, :2])
    result = model.classify(X, reject=0.05, by="chi2")
    assert_array_equal(result.label, labels)
    assert_allclose(result.probability, softmax(joint, axis=1).max(axis=1), 1e-9)
    assert_allclose(result.mahalanobis, distances[each, labels], 1e-10)
    assert_allclose(result.log_density, logsumexp(joint, axis=1), 1e-11)
    assert_array_equal(result.accepted, distances[each, labels] <= chi2.isf(0.05, 5))


@each_structure
@pytest.mark.parametrize("costs", [None, COSTS])
def test_screens_give_the_labels_of_the_full_sum(engine, structure, costs):
    X, y = clumps(200, 6, apart=1)
    model = Mixture(5, costs=costs, **structure).fit(X, y)
    X = np.r_[X, borders(model, X)]
    posteriors = softmax(oracle.log_joint(model, X), axis=1)
    expected = (posteriors @ (1 - np.eye(3) if costs is None else costs)).argmin(axis=1)
    assert (first_plan(model, single=True).bound is None) == (engine.shortcuts is None)
    assert_array_equal(model.set_params(dtype="float32").predict(X), expected)
    assert_allclose(model.predict_proba(X), posteriors, atol=1e-3)


def test_a_shared_mixture_is_screened_to_the_labels_of_the_full_sum(native_engine):
    X, y = clumps(200, 48, classes=4, apart=0.5)
    model = Mixture(6, shared_cov=True).fit(X, y)
    X = np.r_[X, borders(model, X)]
    assert first_plan(model, single=True).bound
    expected = oracle.log_joint(model, X).argmax(axis=1)
    assert_array_equal(model.set_params(dtype="float32").predict(X), expected)


@pytest.mark.parametrize("costs", [None, np.random.default_rng(0).random((8, 8)) + 1 - np.eye(8)])
@pytest.mark.usefixtures("always_pruned")
def test_pruning_gives_the_answers_of_the_full_sum(costs):
    X, y = clumps(300, 72, classes=8, apart=5)
    model = Mixture(5, pooling=0.5, costs=costs).fit(X, y)
    assert isinstance(first_plan(model, single=False).form.inner, forms.Pruned)
    X = np.r_[X[:700], borders(model, X[:300], 30)]
    joint = oracle.log_joint(model, X)
    posteriors = softmax(joint, axis=1)
    expected = (posteriors @ (1 - np.eye(8) if costs is None else costs)).argmin(axis=1)
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(model.classify(X).label, expected)
    assert_allclose(model.score_samples(X), logsumexp(joint, axis=1), 1e-11)
    labels, probabilities = model.predict_top_k(X, 3)
    assert_array_equal(labels, np.argsort(-joint, axis=1)[:, :3])
    assert_allclose(probabilities, np.take_along_axis(posteriors, labels, 1), atol=1e-9)


@pytest.mark.usefixtures("always_pruned")
def test_many_light_components_outweigh_a_heavy_one_when_pruned():
    """Rows on a border, where one class's components are nearly equal and the other has but one."""
    X, y = clumps(600, 72, classes=8, apart=5)
    X[y < 2] = np.random.default_rng(0).normal(size=(1200, 72))
    model = Mixture({0: 12, 1: 1} | dict.fromkeys(range(2, 8), 3), pooling=1).fit(X, y)
    assert isinstance(first_plan(model, single=False).form.inner, forms.Pruned)
    X = np.r_[X[:1500], borders(model, X[y < 2], 40)]
    expected = oracle.log_joint(model, X).argmax(axis=1)
    each = oracle.log_densities(X, *oracle.parameters(model)[1:])
    assert (model.component_class_[each.argmax(axis=1)] != expected).sum() > 20
    assert_array_equal(model.predict(X), expected)


@each_structure
def test_rows_with_gaps_are_scored_by_the_marginal(backend, structure):
    X, y = clumps(100, 4)
    model = Mixture(3, missing="marginalize", backend=backend, **structure).fit(X, y)
    X = np.where(np.random.default_rng(0).random((40, 4)) < [0, 0.4, 0.4, 0.4], np.nan, X[:40])
    joint = np.vstack([oracle.log_joint(model, row[None], ~np.isnan(row)) for row in X])
    assert_allclose(model.predict_joint_log_proba(X), joint, 1e-10)
    assert_allclose(model.predict_proba(X), softmax(joint, axis=1), atol=1e-10)
    assert_array_equal(model.classify(X, 0.01, by="chi2").label, joint.argmax(axis=1))
    assert_allclose(model.predict_proba([[np.nan] * 4]), [model.priors_])
    assert_allclose(model.mahalanobis([[np.nan] * 4]), 0, atol=1e-10)


@each_structure
@pytest.mark.parametrize(("cell", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_bad_cell_is_named(engine, structure, cell, name, dtype):
    X, y = clumps(50)
    model = Mixture(**structure).fit(X, y)
    X[70, 2] = cell
    for method in (model.predict, model.predict_proba, model.mahalanobis, model.score_samples):
        with pytest.raises(ValueError, match=f"{name} at row 70, column 2"):
            method(X.astype(dtype))


def test_samples_have_the_moments_of_their_class():
    X, y = clumps(200)
    model = Mixture(3, pooling=0, priors=[0.5, 0.3, 0.2]).fit(X, np.array(list("abc"))[y])
    drawn, labels = model.sample(60_000, random_state=0)
    for k, label in enumerate("abc"):  # EM keeps each class's mean and covariance.
        assert abs(np.mean(labels == label) - model.priors_[k]) < 0.01
        assert_allclose(drawn[labels == label].mean(axis=0), X[y == k].mean(axis=0), atol=0.1)
        assert_allclose(np.cov(drawn[labels == label].T), np.cov(X[y == k].T), 0.05, 0.15)


@each_structure
def test_stored_models_give_the_same_bits(tmp_path, structure):
    X, y = clumps(80)
    sizes = {0: 3, 1: 1, 2: 2}
    model = Mixture(sizes, costs=COSTS, priors="uniform", **structure).fit(X, y)
    model.save(tmp_path / "model")
    estimators = [gaussbayes.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))]
    plain = gaussbayes.load_model(tmp_path / "model")
    for copy in (*estimators, plain, pickle.loads(pickle.dumps(plain))):
        for method in ("predict", "predict_proba", "mahalanobis", "classify"):
            assert_array_equal(getattr(copy, method)(X), getattr(model, method)(X))
    for copy in estimators:
        assert (copy.n_components, copy.n_iter_, copy.converged_) == (sizes, model.n_iter_, True)


@pytest.mark.parametrize("sizes", [[4, 8], [4, 4, 5], [12, 0, 0], [10**15, 1, 1]])
def test_components_that_do_not_fit_the_classes_are_refused(sizes):
    state = Mixture().fit(*clumps(80)).__getstate__()
    state["_fit"]["sizes"] = sizes
    with pytest.raises(ValueError, match="components"):
        Mixture().__setstate__(state)
