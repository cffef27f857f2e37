"""Calibration finds the temperature, tails, rejection rates and priors of simulated rows."""

import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from calibration_support import log_densities, student_rows
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from scipy.stats import chi2
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import gaussbayes
import gaussbayes.dask
from gaussbayes import BadRowError, GaussianBayesClassifier
from gaussbayes._engine.backend import Sample
from gaussbayes._stats.calibration import calibration_of
from gaussbayes._stats.evidence import Evidence, Scores
from oracle import Oracle
from support import STRUCTURES, blobs

TRUTH = Oracle(*blobs(d=6))
COVARIANCES = TRUTH.covs * np.array([0.5, 1, 2])[:, None, None]
EVEN = np.full(3, 1 / 3)


def draw(n, df=None, seed=0, priors=EVEN):
    return student_rows(np.random.default_rng(seed), n, TRUTH.means, COVARIANCES, priors, df)


def true_model():
    return GaussianBayesClassifier.from_parameters(TRUTH.means, COVARIANCES)


def calibrated(df=None, **arguments):
    model = GaussianBayesClassifier(**arguments).fit(*draw(3000, df, seed=1))
    return model.calibrate(*draw(10_000, df, seed=2))


@pytest.mark.parametrize("temperature", [0.4, 1, 6])
def test_it_finds_the_temperature(temperature, engine):
    X, model = draw(20_000)[0], true_model()
    proba = softmax(model.predict_joint_log_proba(X) / temperature, axis=1)
    y = (proba.cumsum(axis=1) < np.random.default_rng(3).random((len(X), 1))).sum(axis=1)
    assert (model.temperature_, model.df_) == (1, None)
    assert model.calibrate(X, y) is model
    assert model.temperature_ == pytest.approx(temperature, rel=0.05)
    assert model.df_ is None


@pytest.mark.parametrize("exaggeration", [0.01, 1, 1e4, 1e9])
def test_the_temperature_is_the_least_of_its_penalised_loss(exaggeration):
    X, y = draw(500)
    joint = exaggeration * true_model().predict_joint_log_proba(X)

    def loss(log_temperature):
        logs = log_softmax(joint / np.exp(log_temperature), axis=1)
        return (
            log_temperature**2 / (8 if log_temperature > 0 else 0.2)
            - logs[np.arange(len(y)), y].sum()
        )

    scores = Scores.of_log_joint(y, np.ones(len(y)), joint.T)
    best = minimize_scalar(loss, bounds=(-6, 27), options={"xatol": 1e-7}).x
    found = calibration_of([Evidence(scores, EVEN)])
    assert found.temperature == pytest.approx(np.exp(best), rel=1e-3)


def test_tails_that_a_sample_of_the_rows_chose_suit_them_all():
    (X, y), model = draw(150_000, 3), true_model()
    truth = softmax(log_densities(X, TRUTH.means, COVARIANCES, 3), axis=1)
    found = model.calibrate(X, y).predict_proba(X)
    assert np.log(truth / found)[np.arange(len(y)), y].mean() < 1e-4


def test_features_that_repeat_heat_naive_bayes_by_their_number():
    X, y = blobs(rows=5000, d=1, classes=2, seed=4)
    X = np.tile(X, 5)
    model = GaussianBayesClassifier(diagonal=True).fit(X[::2], y[::2]).calibrate(X[1::2], y[1::2])
    assert model.temperature_ == pytest.approx(5, rel=0.1)


@pytest.mark.parametrize("df", [2, 5])
def test_it_finds_the_tails(df):
    model = true_model().calibrate(*draw(30_000, df))
    assert model.df_ == pytest.approx(df, rel=0.25)
    assert model.temperature_ == pytest.approx(1, rel=0.12)
    assert model.calibrate(*draw(3000, df), heavy_tails=False).df_ is None


def test_rows_that_are_all_easy_leave_the_temperature_alone():
    X, y = blobs()
    X += 100 * y[:, None]
    model = GaussianBayesClassifier().fit(X, y).calibrate(X, y)
    assert (model.temperature_, model.df_) == (pytest.approx(1), None)
    alone = GaussianBayesClassifier().fit(X, 0 * y).calibrate(X[:1], [0])
    assert (alone.temperature_, alone.df_) == (pytest.approx(1), None)


@pytest.mark.parametrize(("n", "wild"), [(100, 1), (1000, 1), (1000, 10)])
@pytest.mark.parametrize("kind", [GaussianBayesClassifier, gaussbayes.MixedNB])
def test_wild_rows_do_not_set_the_temperature(kind, n, wild):
    (X, y), model = draw(n), kind().fit(*draw(3000, seed=1))
    X[np.flatnonzero(y == 0)[:wild], 0] = -9999
    is_sound = X[:, 0] > -9999
    expected = model.calibrate(X[is_sound], y[is_sound]).temperature_
    assert model.calibrate(X, y).temperature_ == pytest.approx(expected, rel=0.01)
    assert model.df_ is None


def test_rows_without_a_mistake_do_not_make_a_sound_model_overconfident():
    rng = np.random.default_rng(0)
    model = GaussianBayesClassifier.from_parameters([[0], [3.8]], [[1]])
    y = np.arange(80) % 2
    X = rng.normal(3.8 * y)[:, None]
    is_right = model.predict(X) == y
    for weight in 1, 1e5:
        model.calibrate(X[is_right], y[is_right], np.full(is_right.sum(), weight))
        assert (0.7 if weight == 1 else 0.4) < model.temperature_ < 1


def test_weights_count_as_repetitions_and_small_ones_as_rows():
    (X, y), rows = draw(600, 3), draw(2000, 3, seed=5)[0]
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    for one, other in [
        ((X, y, weights), (X.repeat(weights, axis=0), y.repeat(weights))),
        ((X, y, np.full(len(y), 1e-9)), (X, y)),
    ]:
        a, b = true_model().calibrate(*one), true_model().calibrate(*other)
        assert (a.temperature_, a.df_) == pytest.approx((b.temperature_, b.df_), rel=1e-5)
        np.testing.assert_array_equal(*(m.classify(rows, 0.1).accepted for m in (a, b)))


def test_the_evidence_of_folds_adds_up():
    (X, y), fit = draw(900, 3), true_model()._current()
    parts = [slice(0, 100), slice(100, 100), slice(100, None)]
    folds = [fit.evidence(Sample(X[p], y[p].astype(np.int32), None, 3)) for p in parts]
    found, whole = calibration_of(folds), true_model().calibrate(X, y)._current().calibration
    assert (found.temperature, found.df) == pytest.approx((whole.temperature, whole.df))
    np.testing.assert_allclose(found.rejection.relative, whole.rejection.relative)


def test_memory_does_not_follow_rows_times_classes():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 400, 300_000)
    X = rng.normal(y)[:, None]
    model = GaussianBayesClassifier(diagonal=True).fit(X, y)
    tracemalloc.start()
    model.calibrate(X, y, heavy_tails=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 400 * len(y) / 5
    assert model.temperature_ == pytest.approx(1, rel=0.1)


def test_bad_input_is_named_and_changes_nothing():
    model, (X, y) = calibrated(), draw(50)
    before, gap = model.temperature_, X.copy()
    gap[7, 1] = np.nan
    with pytest.raises(BadRowError, match="NaN at row 7, column 1"):
        model.calibrate(gap, y, np.arange(50) > 3)
    with pytest.raises(ValueError, match="other classes: class 3"):
        model.calibrate(X, y + 1)
    with pytest.raises(ValueError, match="heavy_tails"):
        model.calibrate(X, y, heavy_tails="no")
    with pytest.raises(ValueError, match="zero for every row"):
        model.calibrate(X, y, np.zeros(50))
    with pytest.raises(ValueError, match="impossible"):
        model.refit(priors=[1, 0, 0]).calibrate(X[y > 0], y[y > 0])
    with pytest.raises(ValueError, match="by must be"):
        model.classify(X, 0.1, by="density")
    assert model.temperature_ == before
    with pytest.raises(ValueError, match="calibrate"):
        true_model().classify(X, 0.1, by="relative")
    with pytest.raises(NotFittedError):
        GaussianBayesClassifier().calibrate(X, y)


# Rejection.


@pytest.mark.parametrize("by", ["distance", "relative"])
@pytest.mark.parametrize("df", [None, 4])
@pytest.mark.parametrize(
    "arguments", [{}, {"diagonal": True, "costs": 1 - np.eye(3) * [1, 5, 1]}, {"shared_cov": True}]
)
def test_the_stated_share_is_rejected(arguments, df, by):
    model, X = calibrated(df, **arguments), draw(40_000, df, seed=3)[0]
    for share in (0, 0.01, 0.2, 0.9, 1):
        rejected = 1 - model.classify(X, share, by=by).accepted.mean()
        assert rejected == pytest.approx(share, abs=3.5 * np.sqrt(share * (1 - share) / 8000))
    assert not model.classify(X[:9] * 1000, 0.01).accepted.any()


@pytest.mark.parametrize("df", [None, 4])
@pytest.mark.parametrize("calibrates_with_gaps", [False, True])
def test_rows_with_gaps_are_rejected_as_often(df, calibrates_with_gaps):
    def far_apart(n, seed, gaps):
        X, y = draw(n, df, seed)
        X[: int(gaps * n), :4] = np.nan
        return X + 1000 * y[:, None], y

    model = GaussianBayesClassifier(missing="marginalize").fit(*far_apart(30_000, 1, 0))
    model.calibrate(*far_apart(20_000, 2, calibrates_with_gaps / 2))
    for gaps in (0, 1):
        accepted = model.classify(far_apart(20_000, 3, gaps)[0], 0.05).accepted
        assert 1 - accepted.mean() == pytest.approx(0.05, abs=0.012)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_that_tie_with_the_limit_are_accepted(dtype):
    X = np.random.default_rng(0).integers(0, 2, (2000, 2)).astype(dtype)
    y = (X[:, 0] + np.random.default_rng(1).random(2000) > 0.8).astype(int)
    model = GaussianBayesClassifier(shared_cov=True).fit(X, y).calibrate(X, y)
    assert model.classify(X, 0.05).accepted.all()
    assert model.classify(X, 0.05, by="relative").accepted.all()


def test_a_share_that_the_rows_cannot_resolve_is_refused():
    X, y = draw(200)
    model = true_model().calibrate(X, y)
    with pytest.raises(ValueError, match=r"reject=0\.001 is finer than 200 calibration rows"):
        model.classify(X, 0.001)
    assert (~model.classify(X, 0.01).accepted).sum() == 1


def test_only_known_parameters_reject_without_a_calibration():
    (X, y), known = draw(3000), true_model()
    model = GaussianBayesClassifier().fit(X, y)
    with pytest.raises(ValueError, match="is not calibrated"):
        model.classify(X, 0.05)
    for found in model.classify(X, 0.05, by="chi2"), known.classify(X, 0.05):
        np.testing.assert_array_equal(found.accepted, found.mahalanobis <= chi2.isf(0.05, 6))


def wide(counts, rng, d=100):
    y = np.repeat(np.arange(len(counts)), counts)
    return rng.normal(size=(len(y), d)) + 8 * np.eye(d)[y], y


@pytest.mark.parametrize("structure", ["shared", "shared-diagonal"])
def test_a_class_of_five_rows_is_rejected_as_often_as_the_others(structure):
    rng = np.random.default_rng(0)
    model = GaussianBayesClassifier(**STRUCTURES[structure]).fit(*wide([500] * 4, rng))
    model.calibrate(*wide([500] * 4, rng)).partial_fit(*wide([0] * 4 + [5] * 8, rng))
    accepted = model.classify(wide([0] * 4 + [200] * 8, rng)[0], 0.05).accepted
    assert 1 - accepted.mean() == pytest.approx(0.05, abs=0.025)


@pytest.mark.parametrize("arguments", [{}, {"pooling": 0}, {"shared_cov": True}])
@pytest.mark.parametrize("rows", [40, 400])
def test_after_more_rows_the_share_holds_or_is_refused(arguments, rows):
    rng, shares = np.random.default_rng(0), []
    model = GaussianBayesClassifier(**arguments).fit(*wide([rows] * 2, rng, 20))
    model.calibrate(*wide([2000] * 2, rng, 20))
    for more in rows // 20, rows, 10 * rows:
        model.partial_fit(*wide([more] * 2, rng, 20))
        try:
            shares.append(1 - model.classify(wide([3000] * 2, rng, 20)[0], 0.05).accepted.mean())
        except ValueError as error:
            assert "calibrate" in str(error)
    assert min(shares) > 0.015 and max(shares) < 0.1


@pytest.mark.parametrize("is_calibrated", [False, True])
def test_a_row_with_no_features_is_never_accepted(is_calibrated, backend):
    model = GaussianBayesClassifier(missing="marginalize", backend=backend).fit(*draw(300))
    X, y = draw(300, 3)
    X[0], X[1] = np.nan, np.r_[np.nan, model.means_[0, 1:]]
    by = "distance" if is_calibrated else "chi2"
    if is_calibrated:
        model.calibrate(X, y)
    assert model.classify(X[:2]).accepted.all()
    for share in (0, 0.1):
        assert model.classify(X[:2], share, by=by).accepted.tolist() == [False, True]


@pytest.mark.parametrize("more", [{}, {"shrinkage": 0.3, "unbiased": True, "ridge": 0.1}])
@pytest.mark.parametrize("structure", STRUCTURES)
def test_relative_distances_subtract_one_gaussian_of_all_rows(structure, more, backend):
    (X, y), arguments = blobs(), {**STRUCTURES[structure], **more}
    weights, rows = 1.0 + y + (X[:, 0] > 0), X[:50].copy()
    rows[::3, 1] = np.nan
    expected = Oracle(X, y, weights, **arguments).mahalanobis(rows)
    expected -= Oracle(X, 0 * y, weights, **arguments).mahalanobis(rows)
    model = GaussianBayesClassifier(missing="marginalize", backend=backend, **arguments)
    np.testing.assert_allclose(model.fit(X, y, weights).mahalanobis(rows, relative=True), expected)
    model = GaussianBayesClassifier(missing="marginalize").fit(X, y, weights).refit(**arguments)
    np.testing.assert_allclose(model.mahalanobis(rows, relative=True), expected)


def test_given_parameters_are_mixed_by_their_priors():
    model = GaussianBayesClassifier.from_parameters([[0], [4]], [[[1]], [[2]]], [0.75, 0.25])
    # The mixture has the mean 1, and the variance 1.25 + 3.
    np.testing.assert_allclose(
        model.mahalanobis([[2]], relative=True), [[4 - 1 / 4.25, 2 - 1 / 4.25]]
    )


# Priors.


@pytest.mark.parametrize("priors", [[0.7, 0.25, 0.05], [0, 0.1, 0.9], EVEN])
@pytest.mark.parametrize("df", [None, 4])
def test_it_finds_shifted_priors(df, priors, backend):
    model, X = calibrated(df, backend=backend), draw(20_000, df, 3, priors)[0]
    found = model.estimate_priors(X)
    np.testing.assert_allclose(found, priors, atol=0.03)
    again = model.refit(priors=0.9 * found + 0.1 * EVEN).estimate_priors(X)
    np.testing.assert_allclose(again, found, atol=1e-5)


def test_the_priors_are_a_fixed_point_and_an_impossible_class_stays_so():
    model, X = true_model().refit(priors=[0.5, 0, 0.5]), draw(500)[0]
    found = model.estimate_priors(X)
    assert found[1] == 0
    np.testing.assert_allclose(model.refit(priors=found).predict_proba(X).mean(0), found, atol=1e-7)


# The life cycle.


def test_a_calibration_lasts_while_it_describes_the_model():
    model, (X, y) = calibrated(3), draw(300)
    kept = model.temperature_, model.df_
    assert model.df_ is not None
    model.partial_fit(X, y + 1).merge(calibrated()).refit(priors="uniform").set_params(n_jobs=1)
    assert (model.temperature_, model.df_) == kept
    assert not hasattr(clone(model), "temperature_")
    assert (model.refit(shared_cov=True).temperature_, model.df_) == (1, None)
    assert (calibrated(3).fit(X, y).temperature_, model.df_) == (1, None)
    small = GaussianBayesClassifier().fit(X[:60], y[:60]).calibrate(X[60:], y[60:])
    assert small.partial_fit(*draw(60, seed=5)).temperature_ != 1
    assert small.partial_fit(*draw(600, seed=6)).temperature_ == 1


@pytest.mark.parametrize(
    "model",
    [
        GaussianBayesClassifier(diagonal=True),
        gaussbayes.GaussianMixtureClassifier(2, diagonal=True),
        gaussbayes.MixedNB(),
    ],
    ids=repr,
)
def test_new_priors_multiply_the_calibrated_odds(model, backend):
    X, y = blobs(2000, d=2)
    X, priors = np.tile(X, 4), np.array([0.9, 0.08, 0.02])
    model = clone(model).set_params(backend=backend).fit(X[::2], y[::2]).calibrate(X[1::2], y[1::2])
    assert model.temperature_ > 2
    expected = model.predict_proba(X) * priors / model.priors_
    expected /= expected.sum(axis=1, keepdims=True)
    model = pickle.loads(pickle.dumps(model.refit(priors=[0, 0.5, 0.5]))).refit(priors=priors)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-12)
    np.testing.assert_array_equal(model.predict(X), expected.argmax(axis=1))
    if hasattr(model, "classify"):
        found = model.classify(X)
        np.testing.assert_allclose(found.probability, expected.max(axis=1))
        np.testing.assert_allclose(found.log_density, model.score_samples(X))


def test_it_is_stored_and_reaches_dask(tmp_path):
    (X, y), path = draw(2000, 3), tmp_path / "calibrated.model"
    frame = pd.DataFrame(X, columns=list("abcdef"))
    model = GaussianBayesClassifier().fit(frame[:1000], y[:1000]).calibrate(frame[1000:], y[1000:])
    model.save(path)
    copies = [model, gaussbayes.load(path), gaussbayes.load_model(path)]
    for other in copies + pickle.loads(pickle.dumps(copies)):
        assert (other.temperature_, other.df_) == (model.temperature_, model.df_)
        for by in ("distance", "relative"):
            np.testing.assert_equal(*(m.classify(frame, 0.1, by=by) for m in (model, other)))
        np.testing.assert_array_equal(other.estimate_priors(frame), model.estimate_priors(frame))
    model = calibrated(3)
    lazy = gaussbayes.dask.predict_proba(model, da.from_array(X, (500, 6)))
    np.testing.assert_array_equal(lazy.compute(scheduler="synchronous"), model.predict_proba(X))


@pytest.mark.parametrize(
    "damage",
    [
        lambda c: c.update(temperature=0.0),
        lambda c: c.update(temperature=np.nan),
        lambda c: c.update(df=-3.0),
        lambda c: c["rejection"].update(freedom=0),
        lambda c: c["rejection"]["law"].update(scale=np.inf),
        lambda c: c["rejection"]["distance"].update(limits=np.zeros(2)),
        lambda c: c["rejection"]["relative"].update(shares=np.r_[0.5, 0.1], limits=np.zeros(2)),
    ],
)
def test_a_damaged_calibration_is_refused(damage):
    state = true_model().calibrate(*draw(50)).__getstate__()
    damage(state["_fit"]["calibration"])
    with pytest.raises(ValueError, match="stored"):
        GaussianBayesClassifier().__setstate__(state)


def test_real_rows_get_honest_probabilities_and_rejection(data_dir):
    X = pd.read_csv(data_dir / "satimage.csv")
    y, is_test = X.pop("classes"), X.pop("split") != "train"
    is_held = ~is_test & (np.random.default_rng(0).random(len(y)) < 0.25)
    model = GaussianBayesClassifier().fit(X[~is_test & ~is_held], y[~is_test & ~is_held])

    def overconfidence_and_rejected(by):
        found = model.classify(X[is_test], 0.01, by=by)
        return np.mean(found.probability - (found.label == y[is_test])), np.mean(~found.accepted)

    assert min(overconfidence_and_rejected("chi2")) > 0.05
    model.calibrate(X[is_held], y[is_held])
    overconfidence, rejected = overconfidence_and_rejected("distance")
    assert abs(overconfidence) < 0.025 and 0.003 < rejected < 0.025
