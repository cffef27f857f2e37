"""Inputs on which scikit-learn's discrete models fail, or give NaN."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from discrete_oracle import log_joint
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import naive_bayes

from gaussbayes import BernoulliNB, CategoricalNB, MixedNB, to_onnx

#: Each takes rows of 0 and 1, in its layout, and should give the same model.
BINARY = {
    "dense": (BernoulliNB, {}, np.asarray),
    "as-is": (BernoulliNB, {"binarize": None}, np.asarray),
    "sparse": (BernoulliNB, {}, sparse.csr_array),
    "categorical": (CategoricalNB, {"min_categories": 2}, np.asarray),
    "mixed": (MixedNB, {"kinds": "bernoulli"}, np.asarray),
}


@pytest.fixture(params=BINARY)
def binary(request, engine):
    cls, fixed, layout = BINARY[request.param]
    return lambda **arguments: cls(**fixed, **arguments), layout


def bits(n, d, K, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % K
    return (rng.random((n, d)) < rng.choice([0, 0.3, 0.6, 1], (K, d))[y]).astype(int), y


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@given(seed=st.integers(0, 1000), K=st.integers(2, 6), weighted=st.booleans())
def test_without_smoothing_the_zeros_are_exact(binary, seed, K, weighted):
    (make, layout), (X, y) = binary, bits(60, 5, K, seed)
    weights = np.random.default_rng(seed).random(60) if weighted else None
    expected = log_joint(X.tolist(), y, X.tolist(), ["bernoulli"] * 5, weights, alpha=0)
    model = make(alpha=0).fit(layout(X), y, weights)
    assert_allclose(model.predict_joint_log_proba(layout(X)), expected, rtol=1e-9)
    assert_array_equal(model.predict_proba(layout(X)) == 0, np.isinf(expected))


def test_zeros_stay_exact_over_many_weighted_rows_and_batches(binary):
    (make, layout), n = binary, 100_000
    y = np.arange(n) % 2
    X = np.c_[np.where(y == 0, 1, np.arange(n) % 3 == 0), np.arange(n) % 5 == 0]
    model = make(alpha=0)
    for seed in range(3):
        model.partial_fit(layout(X), y, [0, 1], np.random.default_rng(seed).random(n))
        assert_array_equal(model.predict_proba(layout(np.array([[0, 1]]))), [[0, 1]])


def test_a_row_that_no_class_can_produce_goes_to_the_nearest(binary):
    make, layout = binary
    model = make(alpha=0).fit(layout(np.array([[1, 1, 1, 1], [0, 0, 0, 0]])), [0, 1])
    found = model.predict_proba(layout(np.array([[1, 1, 1, 0], [0, 0, 1, 0], [1, 0, 1, 0]])))
    assert_allclose(found, [[1, 0], [0, 1], [0.5, 0.5]], atol=1e-12)


def test_a_value_that_no_class_has_had_does_not_hide_the_other_zeros(binary):
    make, layout = binary
    model = make(alpha=0).fit(layout(np.array([[1, 0, 1], [0, 0, 1]])), [0, 1])
    assert_array_equal(model.predict_proba(layout(np.array([[1, 1, 0]]))), [[1, 0]])


def test_a_class_without_rows_does_not_claim_the_impossible_rows(binary):
    make, layout = binary
    model = make(alpha=0).partial_fit(layout(np.array([[1, 1], [0, 0]])), [0, 2], [0, 1, 2])
    assert_allclose(model.predict_proba(layout(np.array([[1, 0]]))), [[0.5, 0, 0.5]])


@pytest.mark.parametrize("d", [3, 5])
def test_one_alpha_for_each_feature(binary, d):
    (make, layout), (X, y), alpha = binary, bits(40, d, 3), np.arange(d) * 2 + 0.5
    expected = log_joint(X.tolist(), y, X.tolist(), ["bernoulli"] * d, alpha=alpha)
    found = make(alpha=alpha).fit(layout(X), y).predict_joint_log_proba(layout(X))
    assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.parametrize("unseen", [2, 1000, 2e9, 2.0**52 + 1, 2.0**53 - 1, 1e300])
def test_a_new_category_is_skipped(engine, unseen):
    X, y = bits(40, 4, 3)
    X[:2, 0] = 0, 1
    expected = CategoricalNB().fit(X[:, 1:], y).predict_joint_log_proba(X[:, 1:])
    found = CategoricalNB().fit(X, y).predict_joint_log_proba(np.c_[np.full(40, unseen), X[:, 1:]])
    assert_allclose(found, expected, rtol=1e-12)


def test_a_later_batch_forgets_no_category(backend):
    model = CategoricalNB(backend=backend).partial_fit([[4, 0]], ["a"], ["a", "b"])
    model.partial_fit([[0, 2]], ["b"])
    assert_array_equal(model.n_categories_, [5, 3])
    assert_array_equal(model.category_count_[0], [[0, 0, 0, 0, 1], [1, 0, 0, 0, 0]])
    assert_array_equal(model.category_count_[1], [[1, 0, 0], [0, 0, 1]])


@pytest.mark.parametrize("cls", [BernoulliNB, CategoricalNB])
def test_a_label_outside_the_classes_is_an_error(cls):
    model = cls().partial_fit([[1], [0]], [0, 1], [0, 1])
    with pytest.raises(ValueError, match=r"\[2\] in y do not exist in .* classes \[0 1\]"):
        model.partial_fit([[1], [0]], [0, 2])
    assert_array_equal(model.class_count_, [1, 1])


@pytest.mark.parametrize(
    ("cell", "words"),
    [(-1, "-1"), (-0.5, "-0.5"), (np.nan, "NaN"), (np.inf, "infinity")],
)
def test_a_cell_that_is_no_code_is_named(engine, cell, words):
    X, y = bits(5000, 3, 2)
    model, bad = CategoricalNB(alpha=0).fit(X, y), X.astype(float)
    bad[4500, 2] = cell
    for call in (lambda: model.predict(bad), lambda: model.fit(bad, y)):
        with pytest.raises(ValueError, match=f"{words} at row 4500, column 2"):
            call()


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("cell", "words"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_cell_that_is_not_finite_does_not_pass_for_a_bit(engine, layout, cell, words):
    X, y = bits(50, 3, 2)
    model, bad = BernoulliNB(alpha=0).fit(X, y), X.astype(float)
    bad[45, 2] = cell
    for call in (lambda: model.predict(layout(bad)), lambda: model.fit(layout(bad), y)):
        with pytest.raises(ValueError, match=f"{words} at row 45, column 2"):
            call()


def test_a_huge_code_is_refused_before_anything_is_allocated(backend):
    def fit():
        with pytest.raises(ValueError, match=r"2000000000 at row 1, column 0.*OrdinalEncoder"):
            CategoricalNB(backend=backend).fit([[0], [2_000_000_000]], [0, 1])

    assert peak_bytes(fit) < 1e7


def test_a_table_beyond_memory_is_refused():
    with pytest.raises(ValueError, match="GB of memory"):
        CategoricalNB().fit(np.full((1000, 100), 9e7), np.arange(1000))


@given(seed=st.integers(0, 1000), pieces=st.integers(1, 9))
def test_fractional_codes_are_categories_of_their_own(backend, seed, pieces):
    rng, stars = np.random.default_rng(seed), np.array([0, 0.25, 0.75, 1, 1.5, 2])
    ranks = np.r_[np.tile(np.arange(6), (3, 1)).T, rng.integers(6, size=(40, 3))]
    X, y = np.c_[stars[ranks[:, :2]], ranks[:, 2]], np.arange(46) % 3
    model = CategoricalNB(backend=backend)
    for rows in np.array_split(np.argsort((X % 1).sum(axis=1)), pieces):  # Whole codes come first.
        model.partial_fit(X[rows], y[rows], [0, 1, 2])
    expected = naive_bayes.CategoricalNB().fit(ranks, y).predict_proba(ranks)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(X), expected)
    assert_allclose(*model.predict_proba([[0.5, 1, 1], [3, 1, 1]]))  # Both are new, and skipped.
    with pytest.raises(ValueError, match="-1 at row 0, column 1"):
        model.predict([[0.25, -1, 0]])


def test_fractions_that_are_no_codes_are_refused(engine):
    X, y = bits(40, 4, 3)
    with pytest.raises(ValueError, match=r"Column 4 of X holds many fractions.*KBinsDiscretizer"):
        CategoricalNB().fit(np.c_[X, np.linspace(0, 1, 40)], y)
    with pytest.raises(ValueError, match=r"0\.5 at row 0, column 3.* were whole"):
        CategoricalNB().fit(X, y).predict([[0, 1, 0, 0.5]])
    pytest.importorskip("onnx")
    with pytest.raises(ValueError, match="fractional codes cannot be exported"):
        to_onnx(CategoricalNB().fit(X / 2, y))


@pytest.mark.parametrize("alpha", [1, 0])
def test_a_wide_sparse_matrix_is_never_made_dense(backend, alpha):
    n, d = 2000, 100_000
    y = np.arange(n) % 2
    columns = np.random.default_rng(0).integers(d // 2, size=(n, 5)) * 2 + y[:, None]
    X = sparse.csr_array((np.ones(5 * n), columns.ravel(), np.arange(n + 1) * 5), (n, d))
    model = BernoulliNB(alpha=alpha, backend=backend)
    assert peak_bytes(lambda: assert_array_equal(model.fit(X, y).predict(X), y)) < n * d / 4


def test_counts_that_give_no_probability_are_refused():
    with pytest.raises(ValueError, match=r"binarize=None.* column 1"):
        BernoulliNB(binarize=None).fit([[1, 5], [0, 7]], [0, 1])


@pytest.mark.parametrize("cls", [BernoulliNB, CategoricalNB])
def test_priors_may_be_zero_but_not_negative(cls):
    X, y = bits(40, 4, 2)
    assert_array_equal(cls(class_prior=[0, 1]).fit(X, y).predict_proba(X), [[0, 1]] * 40)
    for priors in ([-1, 2], [0, 0], [np.nan, 1]):
        with pytest.raises(ValueError, match="class_prior"):
            cls(class_prior=priors).fit(X, y)


def test_a_frame_of_sparse_columns_is_not_made_dense(backend):
    y = np.arange(20_000) % 500
    X = pd.get_dummies(y, prefix="word", sparse=True)
    model = BernoulliNB(backend=backend)
    assert peak_bytes(lambda: model.fit(X, y % 2)) < X.size / 2
    assert_array_equal(model.feature_names_in_, X.columns)
    assert_array_equal(model.predict(X), y % 2)


def test_weights_that_overflow_only_together_are_refused(binary):
    make, layout = binary
    batch = layout(np.array([[1]])), [0], [0], [1e308]
    with pytest.raises(ValueError, match="sample_weight is so large"):
        make().partial_fit(*batch).partial_fit(*batch)
