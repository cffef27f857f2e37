"""A calibrated mixture: a temperature on each class's sum, and Student's t for each component."""

import mixture_oracle as oracle
import numpy as np
import pytest
from mixture_oracle import STRUCTURES, borders, clumps
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

import gaussbayes
from gaussbayes import GaussianMixtureClassifier as Mixture

each_structure = pytest.mark.parametrize("structure", STRUCTURES.values(), ids=STRUCTURES)


def calibrated(heavy_tails, X, y, **arguments):
    """A model of half of the rows, calibrated on the others, whose noise has heavy tails."""
    rng = np.random.default_rng(1)
    new = X[1::2] + 0.5 * rng.standard_normal(X[1::2].shape) * rng.standard_t(2, (len(X) // 2, 1))
    model = Mixture(3, **arguments).fit(X[::2], y[::2])
    model.calibrate(new, y[1::2], heavy_tails=heavy_tails)
    assert model.temperature_ != 1
    assert (model.df_ is not None) == heavy_tails
    return model, new


@each_structure
@pytest.mark.parametrize("heavy_tails", [False, True])
@pytest.mark.parametrize("costs", [None, np.array([[0, 1, 9], [2, 0, 1], [1, 4, 0.0]])])
def test_scores_follow_the_temperature_and_the_tails(backend, structure, heavy_tails, costs):
    arguments = {"costs": costs, "backend": backend, "missing": "marginalize", **structure}
    model, X = calibrated(heavy_tails, *clumps(800, 4), **arguments)
    X = np.r_[X[:200], borders(model, X, 40)]
    joint, distances = oracle.log_joint(model, X), oracle.distances(model, X)
    posteriors = softmax(joint / model.temperature_, axis=1)
    labels = (posteriors @ (1 - np.eye(3) if costs is None else costs)).argmin(axis=1)
    assert_allclose(model.predict_joint_log_proba(X), joint, 1e-10)
    assert_allclose(model.predict_proba(X), posteriors, atol=1e-10)
    assert_array_equal(model.predict(X), labels)
    result, chosen = model.classify(X), (np.arange(len(X)), labels)
    assert_allclose(result.probability, posteriors[chosen], atol=1e-10)
    assert_allclose(result.mahalanobis, distances[chosen], 1e-9)
    assert_allclose(result.log_density, logsumexp(joint, axis=1), 1e-10)

    for count in (1, 200):  # Row by row, and by a marginal model.
        gappy, seen = X[:count] * [1, np.nan, 1, 1], [0, 2, 3]
        marginal = softmax(oracle.log_joint(model, gappy, seen) / model.temperature_, axis=1)
        assert_allclose(model.predict_proba(gappy), marginal, atol=1e-9)

    assert_array_equal(model.set_params(dtype="float32").predict(X), labels)
    assert_allclose(model.predict_proba(X), posteriors, atol=1e-3)


@pytest.mark.usefixtures("always_pruned")
def test_a_temperature_keeps_the_classes_that_pruning_would_drop():
    X, y = clumps(300, 72, classes=8, apart=5)
    model = Mixture(3, pooling=0.5).fit(X, y)
    model.calibrate(X[:400], np.r_[y[:360], y[:40]], heavy_tails=False)
    assert model.temperature_ > 50
    posteriors = softmax(oracle.log_joint(model, X[:600]) / model.temperature_, axis=1)
    assert_allclose(model.classify(X[:600]).probability, posteriors.max(axis=1), 1e-9)
    assert_array_equal(model.predict(X[:600]), posteriors.argmax(axis=1))


@pytest.mark.parametrize("heavy_tails", [False, True])
def test_calibration_finds_the_least_log_loss_and_the_share_to_reject(heavy_tails):
    X, y = clumps(800, 4)
    model, new = calibrated(heavy_tails, X, y)
    joint = oracle.log_joint(model, new)
    lags = joint.max(axis=1) - joint[np.arange(len(new)), y[1::2]]
    usual = np.quantile(lags, 0.98)
    is_tame = lags <= max(10 * usual, np.minimum(lags, usual).sum() / 4)
    assert is_tame.mean() > 0.995

    def loss(temperature):
        scaled = joint / temperature
        return np.mean(
            logsumexp(scaled, axis=1) - scaled[np.arange(len(new)), y[1::2]], where=is_tame
        )

    best = model.temperature_
    assert loss(best) < min(loss(0.9 * best), loss(1.1 * best))
    for by in ("distance", "relative"):
        assert abs(model.classify(new, 0.05, by=by).accepted.mean() - 0.95) < 0.003


def test_relative_distances_are_less_that_to_all_rows():
    X, y = clumps(200)
    model = Mixture(3, ridge=0).fit(X, y)
    offsets = X - X.mean(axis=0)
    to_all = np.einsum("ni,ij,nj->n", offsets, np.linalg.inv(np.cov(X.T, bias=True)), offsets)
    expected = oracle.distances(model, X) - to_all[:, None]
    assert_allclose(model.mahalanobis(X, relative=True), expected, atol=1e-7)


def test_estimated_priors_go_into_refit_and_files_and_fit_clears_the_calibration(tmp_path):
    X, y = clumps(800, 4)
    model, new = calibrated(True, X, y)
    kept = (y[1::2] == 0) | (np.arange(len(new)) % 4 == 0)
    priors = model.estimate_priors(new[kept])
    assert_allclose(priors, np.bincount(y[1::2][kept]) / kept.sum(), atol=0.03)
    expected = model.predict_joint_log_proba(new) + np.log(priors / model.priors_)
    assert_allclose(model.refit(priors=priors).predict_joint_log_proba(new), expected, 1e-10)
    with pytest.raises(ValueError, match=r"not \['pooling'\].*call fit again"):
        model.refit(pooling=0.5)

    model.save(tmp_path / "model")
    for copy in (gaussbayes.load(tmp_path / "model"), gaussbayes.load_model(tmp_path / "model")):
        assert (copy.temperature_, copy.df_) == (model.temperature_, model.df_)
        assert_array_equal(copy.classify(new, 0.1), model.classify(new, 0.1))
    assert (model.fit(X, y).temperature_, model.df_) == (1, None)
