"""`BernoulliNB` and `CategoricalNB` beside scikit-learn's."""

import functools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import naive_bayes

import gaussbayes
from gaussbayes import BernoulliNB, CategoricalNB

NAMES = ["BernoulliNB", "CategoricalNB"]
ATTRIBUTES = ["class_count_", "class_log_prior_", "feature_log_prob_"]
OWN_ATTRIBUTES = {
    BernoulliNB: ["feature_count_"],
    CategoricalNB: ["category_count_", "n_categories_"],
}
LABELS = [np.arange(40), np.arange(40.0) - 3, np.array([f"c{k}" for k in range(40)], object)]


def pair(name, **arguments):
    return getattr(gaussbayes, name)(**arguments), getattr(naive_bayes, name)(**arguments)


def codes(n=120, d=5, K=3, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % K)
    return rng.binomial(rng.integers(1, 7, d), rng.uniform(0.1, 0.6, (K, d))[y]), y


def assert_same(ours, theirs, X):
    assert ours.classes_.dtype == theirs.classes_.dtype
    assert_array_equal(ours.classes_, theirs.classes_)
    results = [
        (getattr(ours, a), getattr(theirs, a)) for a in ATTRIBUTES + OWN_ATTRIBUTES[type(ours)]
    ]
    for method in ("predict_joint_log_proba", "predict_log_proba", "predict_proba"):
        results.append((getattr(ours, method)(X), getattr(theirs, method)(X)))
    for found, expected in results:
        assert type(found) is type(expected)
        for a, b in (
            zip(found, expected, strict=True) if type(found) is list else [(found, expected)]
        ):
            assert (a.shape, a.dtype) == (b.shape, b.dtype)
            assert_allclose(a, b, rtol=1e-10, atol=1e-10)
    ranked = np.sort(theirs.predict_proba(X), axis=1)
    clear = ranked[:, -1] - ranked[:, :-1].max(axis=1, initial=0) > 1e-9
    assert_array_equal(ours.predict(X)[clear], theirs.predict(X)[clear])


@st.composite
def problems(draw):
    """Codes, labels, weights and the arguments that both estimators have."""
    K, d = draw(st.sampled_from([1, 2, 3, 5, 9, 16, 23, 33])), draw(st.integers(1, 40))
    X, y = codes(K + draw(st.integers(0, 150)), d, K, draw(st.integers(0, 1000)))
    rng = np.random.default_rng(len(y))
    weights = rng.uniform(0.1, 3, len(y)) if draw(st.booleans()) else None
    arguments = {
        "alpha": draw(st.sampled_from([1.0, 0.01, 7])),
        "fit_prior": draw(st.booleans()),
        "class_prior": rng.uniform(0.1, 1, K) if draw(st.booleans()) else None,
    }
    return X, draw(st.sampled_from(LABELS))[y], weights, arguments


DENSE = [np.asarray, np.asfortranarray, pd.DataFrame, pl.DataFrame, np.ndarray.tolist]
DTYPES = [np.int64, np.uint8, np.float32, np.float64, bool]


@given(
    problem=problems(),
    binarize=st.sampled_from([0.0, 1, 1.5, None]),
    layout=st.sampled_from([*DENSE, sparse.csr_matrix, sparse.csc_array, sparse.coo_array]),
    dtype=st.sampled_from(DTYPES),
)
def test_bernoulli_agrees(engine, problem, binarize, layout, dtype):
    X, y, weights, arguments = problem
    X = layout((X > 1 if binarize is None else X).astype(dtype))
    ours, theirs = pair("BernoulliNB", binarize=binarize, **arguments)
    assert_same(ours.fit(X, y, weights), theirs.fit(X, y, weights), X)


@given(
    problem=problems(),
    least=st.sampled_from([None, 1, 4, "each"]),
    layout=st.sampled_from(DENSE),
    dtype=st.sampled_from(DTYPES),
)
def test_categorical_agrees(engine, problem, least, layout, dtype):
    X, y, weights, arguments = problem
    least = np.arange(X.shape[1]) % 9 if least == "each" else least
    X = layout(X.astype(dtype))
    ours, theirs = pair("CategoricalNB", min_categories=least, **arguments)
    assert_same(ours.fit(X, y, weights), theirs.fit(X, y, weights), X)


@pytest.mark.parametrize("name", NAMES)
@given(problem=problems(), pieces=st.integers(1, 6))
def test_batches_and_merges_equal_one_fit(backend, name, problem, pieces):
    X, y, weights, arguments = problem
    (streamed, theirs), merged, parts = pair(name, **arguments), pair(name, **arguments)[0], []
    for rows in np.array_split(np.argsort(X.sum(axis=1)), min(pieces, len(y))):
        each = None if weights is None else weights[rows]
        streamed.set_params(backend=backend).partial_fit(X[rows], y[rows], np.unique(y), each)
        parts.append(merged._model_of_batch(X[rows], y[rows], each))  # Their classes differ.
    theirs.fit(X, y, weights)
    assert_same(streamed, theirs, X)
    assert_same(merged._adopt(functools.reduce(type(parts[0]).merge, parts)), theirs, X)


@pytest.mark.parametrize("name", NAMES)
def test_a_converted_estimator_goes_on_learning(name):
    X, y = codes()
    X = pd.DataFrame(X, columns=list("abcde"))
    theirs = pair(name, alpha=0.3)[1].fit(X, y)
    ours = gaussbayes.from_sklearn(theirs)
    assert_same(ours, theirs, X)
    theirs.partial_fit(X + 1, y)
    assert ours.class_count_.sum() == len(y)
    assert_same(ours.partial_fit(X + 1, y), theirs, X)


@pytest.mark.parametrize("binarize", [0.1, np.float64(0.1), np.float32(0.1), 0.3])
@pytest.mark.parametrize("layout", [np.asarray, pd.DataFrame, sparse.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_cell_that_equals_the_threshold(backend, binarize, layout, dtype):
    X, y = codes()
    ours, theirs = pair("BernoulliNB", binarize=binarize)
    rows = layout((X / 10).astype(dtype))
    ours.set_params(backend=backend).fit(rows, y)
    for asked in (np.float32, np.float64):
        assert_same(ours, theirs.fit(rows, y), layout((X / 10).astype(asked)))


def test_shares_between_0_and_1_are_used_as_they_are(backend):
    X, y = codes()
    ours, theirs = pair("BernoulliNB", binarize=None)
    assert_same(ours.set_params(backend=backend).fit(X / 6, y), theirs.fit(X / 6, y), X / 6)


@pytest.mark.parametrize("name", NAMES)
def test_a_tiny_alpha_is_raised_unless_forced(name):
    X, y = codes()
    ours, theirs = pair(name, alpha=0, force_alpha=False)
    for model in (ours, theirs):
        with pytest.warns(UserWarning, match="alpha too small .* setting alpha = 1.0e-10"):
            model.fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-8)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        *[(name, {"alpha": -1}, "The 'alpha' parameter of") for name in NAMES],
        *[(name, {"fit_prior": "yes"}, "The 'fit_prior' parameter of") for name in NAMES],
        *[(name, {"class_prior": [0.5, 0.5]}, "Number of priors must match") for name in NAMES],
        ("BernoulliNB", {"binarize": -0.5}, "The 'binarize' parameter of BernoulliNB"),
        ("BernoulliNB", {"alpha": [1, 2]}, "Got 2 elements instead of 5"),
        ("BernoulliNB", {"alpha": [1, 1, 1, 1, -1]}, "All values in alpha must be greater than 0"),
        ("CategoricalNB", {"min_categories": 0}, "The 'min_categories' parameter of"),
        ("CategoricalNB", {"min_categories": [2.5] * 5}, "should have integral type"),
        ("CategoricalNB", {"min_categories": [[2] * 5] * 2}, r"should have shape \(5,\)"),
    ],
)
def test_invalid_arguments_raise_the_same_error(name, arguments, message):
    errors = []
    for model in pair(name, **arguments):
        with pytest.raises(ValueError, match=message) as caught:
            model.fit(*codes())
        errors.append(caught.type)
    assert errors[0] is errors[1]


@pytest.mark.parametrize("name", NAMES)
def test_the_classes_are_declared_once(name):
    X, y = codes()
    for model in pair(name):
        with pytest.raises(ValueError, match="classes must be passed on the first call"):
            model.partial_fit(X, y)
        model.partial_fit(X, y, [0, 1, 2])
        with pytest.raises(ValueError, match="is not the same as on last call"):
            model.partial_fit(X, y, [0, 1, 2, 3])


@pytest.mark.parametrize("name", NAMES)
def test_results_follow_an_assigned_prior(name):
    X, y = np.eye(3, dtype=int).repeat(2, axis=0), [0, 0, 1, 1, 2, 2]
    ours, theirs = pair(name)
    for model in (ours, theirs):
        model.fit(X, y).predict(X)
        model.class_log_prior_ = np.log([0.1, 0.1, 0.8])
    assert_allclose(ours.predict_joint_log_proba(X), theirs.predict_joint_log_proba(X))
    for bad in ([0, 0], [0, np.nan, 0], [-np.inf] * 3):
        ours.class_log_prior_ = bad
        with pytest.raises(ValueError, match=r"class_log_prior_ (has|holds|must)"):
            ours.predict(X)


@pytest.mark.parametrize("name", [*NAMES, "MultinomialNB", "ComplementNB"])
def test_results_follow_changes_in_place(name, tmp_path):
    X, y = codes()
    ours, theirs = (model.fit(X, y) for model in pair(name))
    for _ in range(2):
        for model in (ours, theirs):
            model.predict(X)
            model.feature_log_prob_[1][0] *= 1.5
            model.class_log_prior_[0] -= 1
        assert_allclose(ours.predict_joint_log_proba(X), theirs.predict_joint_log_proba(X))
    ours.save(tmp_path / "model")
    for stored in gaussbayes.load(tmp_path / "model"), gaussbayes.load_model(tmp_path / "model"):
        assert_allclose(stored.predict_proba(X), theirs.predict_proba(X))


@pytest.mark.parametrize("name", ["BernoulliNB", "MultinomialNB"])
def test_changed_counts_and_arguments_wait_for_the_next_batch(name):
    X, y = codes()
    ours, theirs = (model.fit(X, y) for model in pair(name))
    for model in (ours, theirs):
        model.set_params(alpha=30.0, fit_prior=False)
        model.feature_count_ *= 0.1  # A way to forget.
        model.class_count_ *= 0.1
    assert_allclose(pickle.loads(pickle.dumps(ours)).predict_proba(X), theirs.predict_proba(X))
    for model in (ours, theirs):
        model.partial_fit(X[:9], y[:9])
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))


def test_another_threshold_takes_effect_at_once():
    X, y = codes()
    ours, theirs = (model.fit(X, y) for model in pair("BernoulliNB"))
    ours.predict(X)
    assert_same(ours.set_params(binarize=1.5), theirs.set_params(binarize=1.5), X)


@pytest.mark.parametrize("name", NAMES)
def test_text_labels_have_the_dtype_of_the_original(name):
    X, y = [[0], [1]], np.array(["a", "b"], "U9")
    ours, theirs = pair(name)
    assert ours.fit(X, y).predict(X).dtype == theirs.fit(X, y).predict(X).dtype
