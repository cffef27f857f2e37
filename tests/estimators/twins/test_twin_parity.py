"""The twins against scikit-learn itself: every result and attribute, with shapes and dtypes."""

import inspect
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets
from sklearn.covariance import OAS, ShrunkCovariance
from twin_support import (
    LDA,
    NAMES,
    NB,
    QDA,
    assert_same,
    assert_same_results,
    fitted_pair,
    original,
    twin,
    uneven_blobs,
)

from gaussbayes._models import linear

RULES = [
    {},
    {"shrinkage": 0.3},
    {"shrinkage": "auto"},
    {"covariance_estimator": OAS()},
    {"covariance_estimator": ShrunkCovariance(shrinkage=0.2), "shrinkage": 0},
]
CASES = [
    (NB, {}),
    (NB, {"var_smoothing": 0}),
    (NB, {"var_smoothing": 0.1}),
    (LDA, {}),
    (LDA, {"store_covariance": True, "n_components": 1}),
    (LDA, {"tol": 0.7}),
    *[(LDA, {"solver": solver, **rule}) for solver in ("lsqr", "eigen") for rule in RULES],
    (LDA, {"solver": "lsqr", "shrinkage": 1}),
    (QDA, {}),
    (QDA, {"reg_param": 0.2, "store_covariance": True}),
    *[(QDA, {"solver": "eigen", "store_covariance": True, **rule}) for rule in RULES],
    (QDA, {"solver": "eigen", "reg_param": 0.5}),
]
each_case = pytest.mark.parametrize(("name", "arguments"), CASES, ids=str)


@each_case
@pytest.mark.parametrize("with_priors", [False, True])
def test_sweep(name, arguments, with_priors, backend):
    for seed, (d, K) in enumerate([(1, 2), (2, 5), (5, 2), (5, 3), (12, 4)]):
        X, y = uneven_blobs(seed, d, K)
        priors = np.random.default_rng(seed).dirichlet(np.full(K, 3)) if with_priors else None
        ours, theirs = fitted_pair(name, X, y, backend, priors=priors, **arguments)
        assert_same(ours, theirs, X[:50] * 1.2, any_sign=True)
        assert ours.backend_ == backend


@given(st.sampled_from(CASES), st.integers(0, 10**6), st.integers(1, 9), st.integers(2, 6))
def test_any_shape(case, seed, d, K):
    X, y = uneven_blobs(seed, d, K, rows=30)
    assert_same(*fitted_pair(case[0], X, y, **case[1]), X, any_sign=True)


@each_case
@pytest.mark.parametrize("K", [2, 3])
def test_dtypes(name, arguments, K):
    X, y = uneven_blobs(1, 4, K)
    X = (X * 10).round()
    for trained in (np.float32, np.int16, np.float64):
        ours, theirs = fitted_pair(name, X.astype(trained), y, **arguments)
        tolerance = 2e-3 if trained == np.float32 else 1e-8  # The original's own rounding.
        assert_same(ours, theirs, X, tolerance, any_sign=True)
        for asked in (np.float32, np.int16, np.int64):
            assert_same_results(ours, theirs, X.astype(asked), tolerance, any_sign=True)


@pytest.mark.parametrize("data", ["iris", "wine", "breast_cancer", "digits"])
@pytest.mark.filterwarnings("ignore:Column .* is constant in class")
def test_bundled_data_with_the_signs_of_transform(data, backend):
    X, y = getattr(datasets, f"load_{data}")(return_X_y=True)
    assert_same(*fitted_pair(LDA, X, y, backend), X)
    assert_same(*fitted_pair(NB, X, y, backend), X)
    shrunk = fitted_pair(LDA, X, y, backend, solver="eigen", shrinkage="auto")
    assert_same_results(*shrunk, X, any_sign=True)
    regularised = {"reg_param": 0.05} if data == "digits" else {"tol": 1e-12}
    assert_same_results(*fitted_pair(QDA, X, y, backend, **regularised), X)


@pytest.mark.parametrize("data", ["iris", "wine"])
def test_the_signs_of_the_eigen_solver(data):
    X, y = getattr(datasets, f"load_{data}")(return_X_y=True)
    assert_same(*fitted_pair(LDA, X, y, solver="eigen"), X)


def test_lsqr_on_badly_scaled_features_agrees_with_the_originals_other_solver():
    # The original's lsqr is itself off by 2e-7 here.
    X, y = datasets.load_breast_cancer(return_X_y=True)
    ours = twin(LDA, solver="lsqr", shrinkage="auto").fit(X, y)
    theirs = original(LDA, solver="eigen", shrinkage="auto").fit(X, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-10, rtol=0)


def test_small_variances_of_badly_scaled_features_are_precise():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    ours, theirs = fitted_pair(QDA, X, y, tol=1e-12)
    assert_allclose(ours.scalings_, theirs.scalings_, rtol=1e-8)


@pytest.mark.parametrize("arguments", [{}, {"tol": 1e-10}, {"store_covariance": True}], ids=str)
def test_svd_drops_null_directions(arguments, backend):
    X, y = uneven_blobs(2)
    X = np.c_[X[:, 0] + X[:, 1], X, X[:, 2], np.zeros(len(y))]
    query = X[:40] + np.random.default_rng(0).normal(size=X[:40].shape)  # Off the rows' subspace.
    assert_same(*fitted_pair(LDA, X, y, backend, **arguments), query, any_sign=True)


@pytest.mark.parametrize(("noise", "tol"), [(1e-3, 1e-4), (1e-5, 1e-4), (1e-5, 1e-7)])
def test_nearly_dependent_features(noise, tol, backend):
    X, y = uneven_blobs(3)
    X = np.c_[X, X[:, 0] + noise * np.random.default_rng(0).normal(size=len(y))]
    assert_same_results(*fitted_pair(LDA, X, y, backend, tol=tol), X, any_sign=True)
    assert_same_results(*fitted_pair(QDA, X, y, backend, tol=1e-14), X)


def test_svd_drops_directions_that_do_not_part_the_classes():
    X, y = uneven_blobs(4, classes=4)
    X -= np.array([X[y == k].mean(axis=0) for k in range(4)])[y] - y[:, None]  # Means on a line.
    ours, theirs = fitted_pair(LDA, X, y)
    assert ours.scalings_.shape == (5, 1)
    assert_same_results(ours, theirs, X, any_sign=True)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        (NB, {}),
        (LDA, {}),
        (LDA, {"store_covariance": True}),
        (LDA, {"solver": "lsqr", "shrinkage": "auto"}),
        (LDA, {"solver": "eigen", "shrinkage": 0.2}),
        (QDA, {"solver": "eigen", "shrinkage": 0.2}),
    ],
    ids=str,
)
@pytest.mark.parametrize("d", [20, 23, 60])
def test_about_as_many_features_as_rows_or_more(name, arguments, d, backend):
    rng = np.random.default_rng(d)
    X, y = rng.normal(size=(44, d)), np.arange(24) % 3
    assert_same_results(*fitted_pair(name, X[:24], y, backend, **arguments), X, any_sign=True)


def test_svd_makes_no_square_matrix_of_many_features():
    X, y = np.random.default_rng(0).normal(size=(12, 100_000)), np.arange(12) % 2
    assert_same(*fitted_pair(LDA, X, y), X)


@pytest.mark.parametrize("shrinkage", [None, 0.1, "auto"])
def test_features_that_are_constant_in_some_classes_or_all(shrinkage, backend):
    X, y = uneven_blobs(5)
    X = np.c_[X, np.zeros(len(y)), X[:, 0] ** 2 * (y > 0)]
    assert_same(*fitted_pair(LDA, X, y, backend, solver="lsqr", shrinkage=shrinkage), X)
    if shrinkage:
        assert_same_results(
            *fitted_pair(QDA, X, y, backend, solver="eigen", shrinkage=shrinkage), X
        )


def test_lsqr_ignores_a_feature_whose_unit_is_negligible():
    X, y = uneven_blobs(6)
    X[:, -1] *= 1e-11
    assert_same_results(*fitted_pair(LDA, X, y, solver="lsqr"), X)


@pytest.mark.filterwarnings("ignore:divide by zero encountered in log")
@pytest.mark.parametrize("solver", ["lsqr", "eigen"])
@pytest.mark.parametrize("priors", [None, [0.2, 0.1, 0.3, 0.4], [0.5, 0, 0.25, 0.25]], ids=str)
@pytest.mark.parametrize("rule", RULES[:4], ids=str)
def test_pooling_without_room_for_every_class(solver, priors, rule, backend, monkeypatch):
    monkeypatch.setattr(linear, "_BATCH_CELLS", 3 * 25)
    X, y = uneven_blobs(7, classes=4)
    pair = fitted_pair(LDA, X, y, backend, solver=solver, priors=priors, **rule)
    assert_same(*pair, X, any_sign=True)


@pytest.mark.filterwarnings("ignore:divide by zero encountered in log")
@pytest.mark.parametrize("name", NAMES)
def test_a_prior_of_zero(name, backend):
    X, y = uneven_blobs(8)
    assert_same_results(*fitted_pair(name, X, y, backend, priors=[0.5, 0, 0.5]), X, any_sign=True)


def test_priors_that_do_not_sum_to_one():
    X, y = uneven_blobs(9)
    assert_same(*fitted_pair(QDA, X, y, priors=[1, 2, 5]), X)
    assert_same(*fitted_pair(LDA, X, y, priors=[0.333333] * 3), X, any_sign=True)
    with pytest.warns(UserWarning, match="The priors do not sum to 1. Renormalizing") as caught:
        pair = fitted_pair(LDA, X, y, priors=[1, 2, 5])
    assert len(caught) == 2
    assert_same(*pair, X)


@pytest.mark.parametrize("var_smoothing", [1e-9, 0.5])
def test_weights(var_smoothing, backend):
    X, y = uneven_blobs(10)
    weights = np.random.default_rng(0).uniform(0.1, 3, len(y)).round(1)
    ours = twin(NB, var_smoothing=var_smoothing, backend=backend).fit(X, y, weights)
    assert_same(ours, original(NB, var_smoothing=var_smoothing).fit(X, y, weights), X)


@given(st.lists(st.integers(1, 150), max_size=6, unique=True), st.integers(0, 127), st.booleans())
def test_partial_fit_equals_the_originals_fit(cuts, weighted, with_priors):
    X, y = uneven_blobs(11)
    arguments = {"var_smoothing": 0.01, "priors": [0.2, 0.3, 0.5] if with_priors else None}
    weights, ours = np.ones(len(y)), twin(NB, **arguments)
    for batch, (start, stop) in enumerate(itertools.pairwise([0, *sorted(cuts), len(y)])):
        rows, given = slice(start, stop), None
        if weighted >> batch & 1:
            given = weights[rows] = np.random.default_rng(batch).uniform(0.1, 3, stop - start)
        ours.partial_fit(X[rows], y[rows], None if batch else [2, 0, 1], given)
    assert_same(ours, original(NB, **arguments).fit(X, y, weights), X)


@pytest.mark.filterwarnings("ignore:divide by zero encountered in log")
def test_a_declared_class_without_rows():
    X, y = uneven_blobs(12)
    pair = [make(NB).partial_fit(X, y, [0, 1, 2, 7]) for make in (twin, original)]
    assert_same(*pair, X)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "labels",
    [
        np.array(["b", "ccc", "a"], dtype=object),
        np.array(["b", "ccc", "a"], dtype="U9"),
        np.array([5, -1, 3], dtype=np.int8),
        np.array([2.0, 0.0, 1.0], dtype=np.float32),
        np.array([True, False, False]),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels(name, labels):
    X, y = uneven_blobs(13)
    assert_same(*fitted_pair(name, X, labels[y]), X)


@pytest.mark.parametrize("name", NAMES)
def test_arguments_and_their_order(name):
    ours, theirs = (inspect.signature(type(make(name))).parameters for make in (twin, original))
    assert list(ours) == [*theirs, "backend", "n_jobs"]
    assert [(p.kind, p.default) for p in ours.values()][:-2] == [
        (p.kind, p.default) for p in theirs.values()
    ]
    assert isinstance(twin(name), type(original(name)))
    offered = {method for method in dir(original(name)) if not method.startswith("_")}
    assert offered <= set(dir(twin(name)))


def test_one_class():
    X, y = uneven_blobs(14, classes=1)
    for name in NB, LDA:
        ours = twin(name).fit(X, y)
        assert_array_equal(ours.predict(X), y)
        assert_array_equal(ours.predict_proba(X), np.ones((len(y), 1)))
    theirs = original(LDA).fit(X, y)
    assert ours.transform(X).shape == theirs.transform(X).shape
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-12)
    assert ours.explained_variance_ratio_.shape == (0,)
