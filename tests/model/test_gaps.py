"""Rows with scattered gaps, in every scoring method, against arithmetic of 60 digits."""

import decimal
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gaussbayes import GaussianBayesClassifier
from gaussbayes._engine.running import Runner
from support import STRUCTURES, blobs

pytestmark = pytest.mark.filterwarnings("ignore:(The covariance|Column)")


def fitted(X, y, **arguments):
    return GaussianBayesClassifier(missing="marginalize", **arguments).fit(X, y)


def with_gaps(X, share, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def precise_terms(covariance, mean, row):
    """The squared distance and log |2 pi S| on the row's features, by Gaussian elimination."""
    seen = np.flatnonzero(~np.isnan(row) & (covariance.diagonal() > 0))
    exact = np.frompyfunc(decimal.Decimal, 1, 1)
    with decimal.localcontext() as context:
        context.prec = 60
        S, r = exact(covariance[np.ix_(seen, seen)]), exact(row[seen]) - exact(mean[seen])
        distance = constant = 0
        for j in range(len(seen)):
            distance += r[j] ** 2 / S[j, j]
            constant += S[j, j].ln()
            shares = S[:, j] / S[j, j]
            S, r = S - np.outer(shares, S[j]), r - shares * r[j]
    return float(distance), float(constant) + len(seen) * math.log(2 * math.pi)


def precise_scores(model, rows):
    """The distances and the log joint, each (n, K)."""
    classes = list(zip(model.covs_, model.means_, strict=True))
    terms = np.array([[precise_terms(*each, row) for each in classes] for row in rows])
    return terms[..., 0], np.log(model.priors_) - terms.sum(axis=2) / 2


def by_marginals(method, rows):
    """What the marginal models give: a call whose rows all share their gaps uses one."""
    return np.array([method(np.tile(row, (4, 1)))[0] for row in rows])


@pytest.fixture
def no_marginals(monkeypatch):
    monkeypatch.delattr(Runner, "_cached_marginal")


@settings(max_examples=15)
@given(
    structure=st.sampled_from(list(STRUCTURES.values())),
    d=st.integers(6, 21),
    K=st.sampled_from([1, 3, 5, 9]),
    seed=st.integers(0, 99),
)
def test_every_method_needs_no_marginal_model(engine, no_marginals, structure, d, K, seed):
    X, y = blobs(4 * d, d, K, seed)
    X[:, 2] = 5  # A feature that is left out.
    model, rng = fitted(X + 3, y, **structure), np.random.default_rng(seed)
    rows = with_gaps(X[:13] + 3, np.linspace(0.1, 1, 13)[:, None], seed)
    rows[np.arange(13), rng.permutation(13) % d] = np.nan
    rows[-4:-1, :3] = np.where(np.eye(3), 1.0, rows[-4:-1, :3])  # Keeps the patterns apart.
    distances, joint = precise_scores(model, rows)
    density = np.logaddexp.reduce(joint, axis=1)
    assert_allclose(model.mahalanobis(rows), distances, 1e-11, 1e-13)
    assert_allclose(model.predict_joint_log_proba(rows), joint, 1e-11, 1e-13)
    assert_allclose(model.predict_log_proba(rows), joint - density[:, None], 1e-11, 1e-11)
    result = model.classify(rows)
    assert_allclose(joint[np.arange(13), result.label], joint.max(axis=1), 1e-11, 1e-13)
    assert_allclose(result.mahalanobis, distances[np.arange(13), result.label], 1e-11, 1e-13)
    assert_allclose(result.log_density, density, 1e-11, 1e-13)
    assert not model.mahalanobis(rows[-1:]).any()
    if not structure.get("shared_cov"):
        return
    S, varies = model.covs_[0], np.arange(d) != 2
    for row, scores in zip(rows, model.decision_function(rows), strict=True):
        seen = varies & ~np.isnan(row)
        centre = model.priors_ @ model.means_
        means, cells = (model.means_ - centre)[:, seen], (row - centre)[seen]
        slopes = np.linalg.solve(S[np.ix_(seen, seen)], means.T).T
        expected = (slopes * (cells - means / 2)).sum(axis=1) + np.log(model.priors_)
        assert_allclose(scores, expected, 1e-10, 1e-10)
        if hasattr(model, "transform") and K > 1:
            pull = np.linalg.solve(S[np.ix_(seen, seen)], (row - centre)[seen])
            filled = centre + S[:, seen] @ pull
            assert_allclose(model.transform([row]), model.transform([filled]), 1e-10, 1e-10)


def copied(noise):
    return lambda X, y, rng: np.hstack([X[:, :10], X[:, :4] + noise * rng.normal(size=(len(X), 4))])


HARD = {
    "copies": (copied(0), {}),
    "copies, no ridge": (copied(0), {"ridge": 0}),
    **{f"copies within {noise}": (copied(noise), {"ridge": 0}) for noise in (1e-2, 2e-4, 1e-6)},
    "smooth": (lambda X, y, rng: X.cumsum(axis=1).cumsum(axis=1).cumsum(axis=1), {"ridge": 0}),
    "low rank": (lambda X, y, rng: X[:, :5] @ rng.normal(size=(5, 14)), {}),
    "units": (lambda X, y, rng: X * 10.0 ** rng.integers(-140, 140, 14), {}),
    "offset": (lambda X, y, rng: X + 1e9, {}),
    "a telling column": (lambda X, y, rng: X + 3e3 * np.outer(y, np.arange(14) < 2), {}),
    "remote classes": (lambda X, y, rng: X + 1e8 * (y[:, None] == 0), {}),
}


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("case", HARD)
def test_hard_models_lose_nothing_against_their_marginals(backend, case, shared):
    (change, arguments), (X, y) = HARD[case], blobs(60, 14, 3)
    X = change(X, y, np.random.default_rng(1))
    model = fitted(X, y, shared_cov=shared, backend=backend, **arguments)
    rows = with_gaps(X[:24], np.linspace(0.1, 0.7, 24)[:, None])
    rows[:4] = X[:4]  # Gaps that leave a well-conditioned marginal of the copies.
    rows[:4, 10:] = rows[[1, 2, 3], [0, 1, 5]] = np.nan
    distances, joint = precise_scores(model, rows)
    posteriors = joint - np.logaddexp.reduce(joint, axis=1, keepdims=True)
    for method, truth in (
        (model.mahalanobis, distances),
        (model.predict_joint_log_proba, joint),
        (model.predict_log_proba, posteriors),
    ):
        ours, theirs = (
            (np.abs(result - truth) / (1 + np.abs(truth))).max(axis=1)
            for result in (method(rows), by_marginals(method, rows))
        )
        assert ours.max() <= 1e-11 + 10 * theirs.max()
        assert ours[:4].max() <= 1e-11 + 10 * theirs[:4].max()


@pytest.mark.parametrize("name", STRUCTURES)
def test_common_and_rare_patterns_mix_in_one_call(backend, name):
    X, y = blobs(200, 70, 3)
    model = fitted(X, np.array(["b", "a", "c"], object)[y], backend=backend, **STRUCTURES[name])
    rows = with_gaps(X, 0.05 * (np.arange(600) % 10 == 0)[:, None])
    rows[1::10, 66] = rows[2::5, 3] = rows[3::5, 3] = rows[3::5, 69] = np.nan
    whole = model.classify(rows)
    for i in range(20):
        label, *numbers, _ = model.classify(rows[i : i + 1])
        assert label == whole.label[i]
        assert_allclose(np.ravel(numbers), [field[i] for field in whole[1:4]], 1e-10)


@pytest.mark.parametrize("name", STRUCTURES)
@pytest.mark.parametrize("share", [0.1, 0.8])
def test_infinity_is_named_even_in_a_feature_that_is_left_out(backend, name, share):
    X, y = blobs(50, 12, 3)
    X[:, 2] = 1
    model, rows = fitted(X, y, backend=backend, **STRUCTURES[name]), with_gaps(X[:9], share)
    rows[7, :3] = np.nan, 0, -np.inf
    for method in (model.predict, model.classify, model.mahalanobis, model.decision_function):
        with pytest.raises(ValueError, match="infinity at row 7, column 2"):
            method(rows)


@pytest.mark.parametrize("shared", [False, True])
def test_no_thread_count_or_neighbour_changes_a_scattered_row(shared):
    X, y = blobs(700, 30, 5)
    rows = with_gaps(X, 0.3)
    one, two = (fitted(X, y, shared_cov=shared, backend="native", n_jobs=n) for n in (1, 2))
    expected = one.predict_proba(rows)
    assert_array_equal(two.predict_proba(rows), expected)
    assert_array_equal(one.predict_proba(rows[17:18]), expected[17:18])
