"""A warp and a projection in front of a plan, against SciPy's interpolation and plain products."""

import itertools
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import make_interp_spline

from gaussbayes import GaussianBayesClassifier, GaussianMixtureClassifier
from gaussbayes._engine.forms import Epilogue, Front, Linear, Need, Plan, Pruned, Warp
from gaussbayes._engine.plans import behind, log_jacobian
from gaussbayes._engine.rows import BadRowError, Columns
from gaussbayes._engine.running import Job, PlanRunner
from support import STRUCTURES

RANKS = np.linspace(0, 1, 17)


def skewed_rows(n, d, classes=3):
    rng, y = np.random.default_rng(d), np.arange(n) % classes
    return np.exp(rng.normal(size=(n, d)) / 2 + rng.normal(size=(classes, d))[y] / 3), y


def rank_warp(X):
    """Return a warp through 17 quantiles of each column, and the same as SciPy's splines."""
    quantiles = np.quantile(X, 0.05 + 0.9 * RANKS, axis=0).T
    levels = np.tile(RANKS[:-1], (len(quantiles), 1))
    warp = Warp(quantiles[:, :-1], levels, np.diff(RANKS) / np.diff(quantiles))
    return warp, [make_interp_spline(knots, RANKS, k=1) for knots in quantiles]


def some_front(X, q):
    warp, splines = rank_warp(X)
    projection = np.random.default_rng(q).normal(size=(q, X.shape[1]))
    front = Front(np.full(X.shape[1], 0.5), warp, projection)
    return front, lambda rows: (by_column(splines, rows) - 0.5) @ projection.T


def by_column(functions, X):
    return np.column_stack([f(column) for f, column in zip(functions, X.T, strict=True)])


def identity(q):
    return Plan(Linear(np.eye(q)), np.zeros(q), np.zeros(q))


def values(backend, plan, X, epilogue=Epilogue.RAW, n_jobs=1):
    out = np.empty((X.shape[0], len(plan.bias)))
    PlanRunner(backend, plan).run(Job(epilogue, out, None, None, n_jobs), X)
    return out


def labels(backend, plan, X, n_jobs=1):
    out, names = np.empty(X.shape[0], int), np.arange(len(plan.bias))
    PlanRunner(backend, plan).run(Job(Epilogue.LABELS, None, out, names, n_jobs), X)
    return out


@pytest.mark.parametrize(("d", "q"), [(1, 1), (7, 3), (26, 30), (450, 9)])
def test_features_of_any_rows(engine, d, q):
    X = skewed_rows(420, d)[0].astype(np.float32)
    front, features = some_front(X, q)
    plan, expected = behind(front, identity(q)), features(X)
    for rows in (X, X.astype(float), np.asfortranarray(X), Columns(list(X.T))):
        for n in (1, 3, 4, 23, 25, 49, 420):
            assert_allclose(values(engine, plan, rows[:n]), expected[:n], atol=1e-12)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", ">i2", "f2", "i4", "i8", "?"])
def test_features_of_every_dtype(engine, dtype):
    X = skewed_rows(130, 19)[0] * 10
    front, features = some_front(X, 4)
    X = X.astype(dtype)
    assert_allclose(values(engine, behind(front, identity(4)), X), features(X * 1.0), atol=1e-12)


def test_either_step_alone(engine):
    X = skewed_rows(100, 5)[0]
    (warp, splines), projection = rank_warp(X), np.arange(10.0).reshape(2, 5)
    warped = values(engine, behind(Front(X[0], warp), identity(5)), X)
    assert_allclose(warped, by_column(splines, X) - X[0], atol=1e-14)
    far = X + 1e9  # The centre goes first, so nothing cancels in the product.
    projected = values(engine, behind(Front(far[0], None, projection), identity(2)), far)
    assert_allclose(projected, (far - far[0]) @ projection.T, atol=1e-13)


def test_a_cell_on_a_repeated_knot_takes_the_last_of_its_pieces(engine):
    warp = Warp(np.array([[0.0, 1, 1, 2]]), np.array([[0.0, 10, 20, 30]]), np.ones((1, 4)))
    X = np.array([[-1], [0], [0.5], [1], [1.5], [2], [9]])
    found = values(engine, behind(Front(np.zeros(1), warp), identity(1)), X)
    assert found[:, 0].tolist() == [-1, 0, 0.5, 20, 20.5, 30, 37]


def test_the_log_jacobian(engine):
    X = skewed_rows(300, 11)[0]
    warp, splines = rank_warp(X[:150])
    expected = np.log(by_column([spline.derivative() for spline in splines], X)).sum(axis=1)
    assert_allclose(values(engine, log_jacobian(warp), X)[:, 0], expected, atol=1e-12)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_cell_that_is_not_finite_is_named_even_if_it_has_no_weight(engine, bad):
    X = skewed_rows(60, 6)[0]
    front = some_front(X, 2)[0]
    front.projection[:, 4] = 0
    X[31, 4] = bad
    plans = [behind(each, identity(2)) for each in (front, replace(front, warp=None))]
    for plan in (*plans, log_jacobian(front.warp)):
        with pytest.raises(BadRowError, match="row 31, column 4"):
            values(engine, plan, X)


def with_borders(X, label):
    """Add rows that lie within a rounding of where the label changes."""
    near, far = X[:60], X[61:121]
    first = label(near)
    for _ in range(50):
        middle = (near + far) / 2
        same = (label(middle) == first)[:, None]
        near, far = np.where(same, middle, near), np.where(same, far, middle)
    return np.vstack([X, near, far])


@pytest.mark.parametrize(
    ("estimator", "q", "K"),
    [
        (GaussianBayesClassifier(), 9, 2),
        (GaussianBayesClassifier(**STRUCTURES["naive"]), 9, 5),
        (GaussianBayesClassifier(**STRUCTURES["shared"]), 50, 84),
        (GaussianMixtureClassifier(2), 6, 3),
    ],
    ids=["quadratic", "squares", "8 bits", "mixture"],
)
def test_screens_behind_a_front_keep_their_promises(native_engine, estimator, q, K):
    X, y = skewed_rows(1500, 60, K)
    front, features = some_front(X, q)
    model = estimator.fit(features(X), y)._current().posterior
    dense, screened = (behind(front, model.plan(Need.LABELS, single)) for single in (False, True))
    assert screened.single
    assert_array_equal(labels(native_engine, dense, X), estimator.predict(features(X)))
    X = with_borders(X, lambda rows: labels(native_engine, dense, rows))
    for rows in (X, X.astype(np.float32), np.asfortranarray(X)):
        assert_array_equal(
            labels(native_engine, screened, rows, 2), labels(native_engine, dense, rows)
        )
    coarse = behind(front, model.plan(Need.POSTERIORS, True))
    found = values(native_engine, coarse, X, Epilogue.PROBABILITIES)
    assert_allclose(found, estimator.predict_proba(features(X)), atol=1e-3)


@pytest.mark.usefixtures("always_pruned")
def test_pruning_behind_a_front(native_engine):
    rng, y = np.random.default_rng(0), np.arange(2400) % 12
    X = rng.normal(size=(2400, 70)) + rng.normal(0, 3, (12, 70))[y]
    front, features = some_front(X, 48)
    estimator = GaussianBayesClassifier().fit(features(X), y)
    plan = estimator._current().posterior.plan(Need.LABELS, False)
    assert isinstance(plan.form, Pruned)
    dense = behind(front, replace(plan, form=plan.form.inner))
    X = with_borders(X[:2301], lambda rows: labels(native_engine, dense, rows))
    expected = labels(native_engine, dense, X)
    assert_array_equal(labels(native_engine, behind(front, plan), X, 2), expected)


def test_a_row_has_the_same_bits_in_any_batch_and_on_any_threads(native_engine):
    X = skewed_rows(4000, 230)[0].astype(np.float32)
    front = some_front(X[:200], 13)[0]
    for plan in (behind(front, identity(13)), log_jacobian(front.warp)):
        whole = values(native_engine, plan, X)
        assert_array_equal(values(native_engine, plan, X, n_jobs=3), whole)
        layouts = X, X.astype(float), np.asfortranarray(X)
        for rows, n in itertools.product(layouts, (1, 2, 5, 26, 49, 195)):
            assert_array_equal(values(native_engine, plan, rows[7 : 7 + n]), whole[7 : 7 + n])


def test_the_rows_are_not_copied(engine):
    X = np.broadcast_to(skewed_rows(1, 40)[0], (60_000, 40))
    plan = behind(some_front(skewed_rows(100, 40)[0], 8)[0], identity(8))
    tracemalloc.start()
    labels(engine, plan, X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4
