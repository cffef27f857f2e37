"""Input that makes other libraries refuse or lie. Default settings, on both back ends."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from gaussbayes import GaussianBayesClassifier
from oracle import Oracle
from support import STRUCTURES, UNIT_FREE, blobs

X, y = blobs()


@pytest.fixture(params=STRUCTURES)
def structure(request):
    return request.param


@pytest.fixture
def new(backend, structure):
    return lambda **more: GaussianBayesClassifier(backend=backend, **STRUCTURES[structure], **more)


def with_column(column, rows=X):
    return np.column_stack([rows, np.broadcast_to(column, len(rows))])


@pytest.mark.parametrize("structure", UNIT_FREE)
@pytest.mark.parametrize("moved", [X * [1e-9, 1e-3, 1e4, 1e9], X + 1e8, X * [1e-120, 1, 1, 1e120]])
def test_units_and_offsets(new, moved):
    expected = new().fit(X, y).predict_proba(X)
    assert_allclose(new().fit(moved, y).predict_proba(moved), expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize("extra", [X[:, 0], X[:, 1] + X[:, 2]])
def test_a_redundant_column(new, structure, extra):
    wide = with_column(extra)
    proba = new().fit(wide, y).predict_proba(wide)
    assert_allclose(proba.sum(axis=1), 1)
    if structure in ("full", "shared"):
        assert_allclose(proba, new().fit(X, y).predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("structure", ["full", "shared"])
def test_fewer_rows_than_features(new):
    wide, labels = blobs(20, 200)
    with pytest.warns(UserWarning, match="too few rows") as caught:
        model = new(pooling=0).fit(wide, labels)
    assert len(caught) == 1
    assert_allclose(model.predict_proba(wide + 0.1).sum(axis=1), 1)
    new(shrinkage="oas").fit(wide, labels)
    new().fit(wide, labels)


def test_a_constant_column_is_ignored(new):
    model, plain = new().fit(with_column(0.1), y), new().fit(X, y)
    for method in ("predict_proba", "predict_joint_log_proba", "mahalanobis"):
        assert_allclose(getattr(model, method)(with_column(1e5)), getattr(plain, method)(X))
    assert not model.covs_[:, -1].any()
    assert model.n_parameters_ == plain.n_parameters_
    accepted = model.classify(with_column(1e5), reject=0.2, by="chi2").accepted
    assert_array_equal(accepted, plain.classify(X, reject=0.2, by="chi2").accepted)
    with pytest.raises(ValueError, match="NaN at row 0, column 4"):
        model.predict(with_column(np.nan))


def test_every_column_constant(new):
    model = new().fit(np.full((10, 3), 0.1), [0] * 2 + [1] * 5 + [2] * 3)
    assert_allclose(model.predict_proba(X[:5, :3]), np.tile([0.2, 0.5, 0.3], (5, 1)))
    assert model.classify(X[:5, :3], reject=0.5, by="chi2").accepted.all()


@pytest.mark.parametrize("structure", UNIT_FREE)
def test_a_column_that_is_constant_within_classes_decides(new):
    model, other = new().fit(with_column(0.1 * y), y), (y + 1) % 3
    assert_array_equal(model.predict(with_column(0.1 * other)), other)


def test_a_class_of_one_row(new, structure):
    model = new().fit(np.vstack([X, [[9, 9, 9, 9]]]), np.append(y, 3))
    assert model.predict([[9, 9, 9, 8.5]]) == 3
    pooled = Oracle(X, y, **{**STRUCTURES[structure], "shared_cov": True}).covs[0] * 300 / 301
    assert_allclose(model.covs_[3], pooled)


def test_a_single_class(new):
    assert_array_equal(new().fit(X, ["a"] * 300).predict_proba(X), np.ones((300, 1)))
    assert new().fit(X[:1], ["a"]).predict(X[:1]) == "a"


def test_a_declared_class_without_rows(new):
    model = new(priors=[0.1, 0.2, 0.3, 0.4]).partial_fit(X, y, classes=[0, 1, 2, 3])
    expected = new(priors=np.array([1, 2, 3]) / 6).fit(X, y).predict_proba(X)
    assert_allclose(model.predict_proba(X), with_column(0.0, expected))
    assert_array_equal(model.predict_top_k(X, 4)[0][:, 3], 3)


def test_a_remote_query(new, structure):
    far = X[:40] * 1e6
    expected = Oracle(X, y, **STRUCTURES[structure]).log_proba(far)
    assert expected.min() < -1e5
    assert_allclose(new().fit(X, y).predict_log_proba(far), expected, rtol=1e-7, atol=1e-300)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_query_that_overflows(new, structure, dtype):
    model, oracle = new().fit(X, y), Oracle(X, y, **STRUCTURES[structure])
    directions = X[:20] / np.abs(X[:20]).max(axis=1, keepdims=True)
    limit = oracle.proba(directions * 1e9).round()
    for power in (0.4, 0.6, 1):
        size = np.finfo(dtype).max ** power
        # Only a score beyond float64 may be refused, and a shared covariance squares nothing.
        may_refuse = dtype is np.float64 and power > (0.9 if "shared" in structure else 0.5)
        for direction, expected in zip(directions, limit, strict=True):
            query = (direction * size).astype(dtype)[None]
            try:
                proba, label = model.predict_proba(query), model.predict(query)
            except ValueError as error:
                assert may_refuse and "overflow" in str(error)
            else:
                assert_allclose(proba[0], expected)
                assert label == expected.argmax()


@pytest.mark.parametrize("structure", ["shared", "shared-diagonal", "shared-spherical"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_classify_tells_the_classes_apart_at_a_fill_value(new, structure, dtype):
    oracle, rows = Oracle(X, y, **STRUCTURES[structure]), X.astype(dtype)
    rows[::3] *= 1e20
    slopes = np.linalg.solve(oracle.covs[0], oracle.means.T)
    expected = softmax(rows @ slopes - (oracle.means.T * slopes).sum(axis=0) / 2, axis=1)
    result = new().fit(X, y).classify(rows, reject=1e-9, by="chi2")
    assert_array_equal(result.label, expected.argmax(axis=1))
    assert_allclose(result.probability, expected.max(axis=1), atol=1e-3)
    assert_array_equal(result.accepted, np.arange(300) % 3 > 0)


@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_costs_in_any_unit(new, structure, unit):
    costs = np.array([[0, 1, 1], [9, 0, 9], [3, 1, 0]])
    expected = (Oracle(X, y, **STRUCTURES[structure]).proba(X) @ costs).argmin(axis=1)
    assert_array_equal(new(costs=costs * unit).fit(X, y).predict(X.astype(np.float32)), expected)


def test_a_column_whose_variance_underflows(new):
    with pytest.raises(ValueError, match=r"Column 4 .* underflows"):
        new().fit(with_column(1e-200 * (X[:, 0] + y)), y)


@pytest.mark.parametrize("structure", ["full", "shared"])
@pytest.mark.parametrize("shrinkage", ["oas", "ledoit_wolf"])
def test_automatic_shrinkage_in_a_tiny_unit(new, shrinkage):
    model = new(shrinkage=shrinkage)
    assert_allclose(model.fit(X * 1e-155, y).shrinkage_, model.fit(X, y).shrinkage_)


@pytest.mark.parametrize("sentinel", [1e7, 1e12])
def test_a_remote_class_does_not_blur_the_near_ones(new, sentinel):
    two, labels = X[y < 2], y[y < 2]
    remote = np.vstack([X[y == 2] + sentinel + step * sentinel for step in range(3)])
    model = new().fit(np.vstack([two, remote]), np.r_[labels, np.repeat([2, 3, 4], 100)])
    offsets = two[:, None] - model.means_[:2]
    distances = np.einsum("ikj,kjl,ikl->ik", offsets, np.linalg.inv(model.covs_[:2]), offsets)
    joint = -(distances + np.linalg.slogdet(model.covs_[:2])[1]) / 2
    expected = 1 / (1 + np.exp(joint[:, 0] - joint[:, 1]))
    assert_allclose(model.predict_proba(two)[:, 1], expected, atol=1e-6)


@pytest.mark.parametrize("structure", ["naive", "shared"])
@pytest.mark.parametrize("variance", [1e-4, 1e4])
def test_the_determinant_of_many_features(new, variance):
    wide = np.random.default_rng(0).normal(0, np.sqrt(variance), (60, 2000))
    model = new(shrinkage=0.5).fit(wide, np.arange(60) % 2)
    twice = -2 * model.predict_joint_log_proba(wide[:2]) - model.mahalanobis(wide[:2])
    expected = np.linalg.slogdet(2 * np.pi * model.covs_[0])[1] - 2 * np.log(0.5)
    assert_allclose(twice[:, 0], expected)


def test_float32_with_a_large_mean(new):
    rows, labels = blobs(100_000, classes=2)
    single = (rows + 1000).astype(np.float32)
    model, double = new().fit(single, labels), single.astype(np.float64)
    assert_allclose(model.means_[1], double[labels == 1].mean(axis=0), rtol=0, atol=1e-6)
    proba = model.predict_proba(single)
    assert proba.dtype == np.float32
    assert_allclose(proba, model.predict_proba(double), rtol=0, atol=1e-3)


def test_one_row_at_a_time_with_a_late_class(new):
    model = new()
    for i in np.argsort(y == 0, kind="stable"):
        model.partial_fit(X[i : i + 1], y[i : i + 1])
    assert_allclose(model.predict_proba(X), new().fit(X, y).predict_proba(X), rtol=1e-9)


def test_weights(new):
    counts = np.random.default_rng(1).integers(0, 4, len(y))
    expected = new().fit(X.repeat(counts, axis=0), y.repeat(counts)).predict_proba(X)
    wild = np.where(counts[:, None] == 0, 1e250, X)
    for rows, weights in ((X, counts), (wild, counts), (X, counts * 1e-12)):
        assert_allclose(new().fit(rows, y, weights).predict_proba(X), expected, rtol=1e-9)


@pytest.mark.parametrize("structure", ["full"])
class TestErrors:
    @pytest.mark.parametrize(
        "weights", [-y, y * np.nan, y + np.inf, y * 0, y + 1e306, y[1:], ["a"] * 300]
    )
    def test_bad_weights(self, new, weights):
        for method in (new().fit, new().partial_fit):
            with pytest.raises(ValueError, match="sample_weight"):
                method(X, y, sample_weight=weights)

    @pytest.mark.parametrize(
        "priors",
        [[1.2, -0.2, 0], [0.5, 0.5], [0.5, 0.3, 0.3], [np.nan] * 3, "equal", {0: 0.5, 1: 0.5}, 1],
    )
    def test_bad_priors(self, new, priors):
        with pytest.raises(ValueError, match="priors"):
            new(priors=priors).fit(X, y)

    @pytest.mark.parametrize("labels", [X[:, 0], X[:, 0].astype(object), X[:, 0].tolist()])
    def test_a_continuous_target(self, new, labels):
        with pytest.raises(ValueError, match="continuous"):
            new().fit(X, labels)

    @pytest.mark.parametrize(
        "labels",
        [
            [0, 1, np.nan, 1],
            ["a", "b", None, "a"],
            ["a", "b", float("nan"), "a"],
            np.array([0, 1, pd.NA, 1], dtype=object),
            np.array(["2020-01-01", "2020-01-02", "NaT", "2020-01-01"], dtype="M8[D]"),
            np.ma.masked_equal([0, 1, 2, 1], 2),
            pd.Series([0, 1, None, 1], dtype="Int64"),
            pd.Categorical(["a", "b", None, "a"]),
            pl.Series(["a", "b", None, "a"]),
        ],
    )
    def test_missing_labels(self, new, labels):
        with pytest.raises(ValueError, match="missing label at row 2"):
            new().fit(X[:4], labels)

    @pytest.mark.parametrize("library", [pd, pl])
    def test_other_columns(self, new, library):
        frame = library.DataFrame(dict(zip("abcd", X.T, strict=True)))
        model = new().fit(frame, y)
        with pytest.raises(ValueError, match="expected 'b', got 'c'"):
            model.predict(frame[["a", "c", "b", "d"]])
        with pytest.raises(ValueError, match="now missing:\n- c"):
            model.predict(frame[["a", "b", "d"]])

    def test_statistics_too_large_for_memory(self, new):
        rows = np.broadcast_to(np.float32(1), (200_000, 3000))
        for method in (new().fit, new().partial_fit):
            with pytest.raises(MemoryError, match=r"200,000 classes .* [\d,.]+ GB.*shared_cov"):
                method(rows, np.arange(200_000))


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "inf"), (-np.inf, "inf")])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_cells_that_are_not_finite(new, value, word, dtype):
    model = new().fit(X, y)
    methods = "predict predict_proba predict_log_proba predict_joint_log_proba decision_function"
    calls = [
        getattr(model, name) for name in f"{methods} mahalanobis score_samples classify".split()
    ]
    calls += [lambda bad: model.predict_top_k(bad, 2), lambda bad: new().fit(bad, y)]
    for row, column in ((0, 0), (131, 2), (298, 3)):
        bad = X.astype(dtype)
        bad[row, column] = bad[299, 0] = value
        for call in calls:
            with pytest.raises(ValueError, match=f"{word}.* at row {row}, column {column}"):
                call(bad)


@pytest.mark.parametrize("structure", ["shared"])
@pytest.mark.parametrize(
    "names",
    [
        np.array(["=1+1", "naïve", "a rather long label of more than sixteen characters"]),
        np.array(["b", "a", "c"], dtype=object),
        np.array([b"x", b"yy", b"zzz"]),
        np.array([True, False, True]),
        np.array([-7, 0, -1], dtype=np.int8),
        np.array([5, 6, 7]),
        np.array([2**63 - 1, 2**63 - 2, -(2**63)]),
        np.array([2**64 - 1, 2**64 - 2, 0], dtype=np.uint64),
        np.array([2**80 + 1, 2**80, -1], dtype=object),
        np.array([1.0, -3.0, 1e15]),
        np.array([3, 2, 1], dtype=">i4"),
        np.array(["2020-01-01", "1999-12-31", "2026-05-05"], dtype="M8[D]"),
    ],
    ids=lambda names: str(names.dtype),
)
def test_labels_come_back_as_they_went_in(new, names):
    distinct, codes = np.unique(names[y], return_inverse=True)
    predicted = new().fit(X, names[y]).predict(X)
    assert predicted.dtype == names.dtype
    assert_array_equal(predicted, distinct[new().fit(X, codes).predict(X)])


@pytest.mark.parametrize("structure", ["shared"])
@pytest.mark.parametrize(
    "wrap",
    [
        pd.Categorical,
        lambda labels: pd.Series(pd.Categorical(labels, categories=["z", "c", "b", "a"])),
        lambda labels: pd.Series(labels, dtype="string", index=np.arange(300)[::-1]),
        pl.Series,
        lambda labels: pl.Series(labels, dtype=pl.Categorical),
        list,
    ],
)
def test_labels_in_containers(new, wrap):
    names = np.array(["a", "b", "c"])
    predicted = new().fit(X, wrap(names[y].tolist())).predict(X)
    assert predicted.tolist() == names[new().fit(X, y).predict(X)].tolist()


@pytest.mark.parametrize("structure", ["shared"])
def test_a_shared_model_of_many_classes(new):
    K, d = 20_000, 50
    rng = np.random.default_rng(0)
    labels = np.arange(2 * K) % K
    rows = rng.normal(0, 5, (K, d))[labels] + rng.standard_normal((2 * K, d))
    tracemalloc.start()
    model = new().fit(rows, labels)
    assert_array_equal(model.predict(rows[:50]), labels[:50])
    assert model.covs_.shape == (K, d, d)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < K * d * d * 8 / 3


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_failed_call_changes_nothing(new, method):
    model = new().fit(X, y)
    before = dict(vars(model))
    expected = model.predict_proba(X)
    bad = X.copy()
    bad[150, 1] = np.nan
    with pytest.raises(ValueError, match="row 150"):
        getattr(model, method)(bad, y + 5)
    assert all(vars(model)[name] is value for name, value in before.items())
    assert_array_equal(model.refit().predict_proba(X), expected)
