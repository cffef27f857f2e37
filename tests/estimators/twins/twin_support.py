"""Pairs each twin with its original, and compares everything that a program can see of them."""

import copy

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import discriminant_analysis, naive_bayes

import gaussbayes

NB, LDA, QDA = "GaussianNB", "LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"
NAMES = [NB, LDA, QDA]
METHODS = [
    "decision_function",
    "predict_joint_log_proba",
    "predict_log_proba",
    "predict_proba",
    "transform",
]


def original(name, **arguments):
    module = naive_bayes if name.endswith("NB") else discriminant_analysis
    return getattr(module, name)(**copy.deepcopy(arguments))


def twin(name, **arguments):
    return getattr(gaussbayes, name)(**copy.deepcopy(arguments))


def fitted_pair(name, X, y, backend="auto", **arguments):
    return twin(name, backend=backend, **arguments).fit(X, y), original(name, **arguments).fit(X, y)


def uneven_blobs(seed, d=5, classes=3, rows=60):
    """Correlated classes of unequal size, off the origin, with features of unequal scale."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(classes), rng.integers(rows, 2 * rows, classes)))
    X = rng.standard_normal((len(y), d))
    for k in range(classes):
        mixing = np.eye(d) + rng.normal(0, 0.3 / np.sqrt(d), (d, d))
        X[y == k] = X[y == k] @ mixing + rng.normal(0, 2 / np.sqrt(d), d)
    return X * rng.uniform(0.5, 4, d) + rng.normal(0, 3, d), y


def assert_close(ours, theirs, tolerance=1e-8, what=""):
    assert isinstance(ours, list) == isinstance(theirs, list), what
    assert np.isscalar(ours) == np.isscalar(theirs), what
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), what
    assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, err_msg=what)


def signed_like(ours, theirs):
    """Flip the columns of `ours` that point against those of `theirs`."""
    return ours * np.where((ours * theirs).sum(axis=-2, keepdims=True) < 0, -1, 1).astype(np.int8)


def assert_same_results(ours, theirs, X, tolerance=1e-8, any_sign=False):
    for method in METHODS:
        assert hasattr(ours, method) == hasattr(theirs, method), method
        if not hasattr(theirs, method) or (method == "transform" and theirs.solver == "lsqr"):
            continue
        got, expected = getattr(ours, method)(X), getattr(theirs, method)(X)
        if method == "transform" and any_sign:
            got = signed_like(got, expected)
        if method == "predict_log_proba" and hasattr(theirs, "coef_"):
            # The original takes the log of a rounded probability.
            got, expected = np.exp(got), np.exp(expected)
        assert_close(got, expected, tolerance, method)
    decided = np.sort(theirs.predict_proba(X), axis=1)
    decided = decided[:, -1] - decided[:, -2] > 10 * tolerance
    assert ours.predict(X).dtype == theirs.predict(X).dtype
    assert_array_equal(ours.predict(X)[decided], theirs.predict(X)[decided])


def public_attributes(estimator):
    names = (name for name in dir(estimator) if name.endswith("_") and not name.startswith("_"))
    return {name for name in names if hasattr(estimator, name)}


def assert_same_attributes(ours, theirs, tolerance=1e-8, any_sign=False):
    names = public_attributes(theirs)
    assert public_attributes(ours) == names | {"backend_"}
    for name in names:
        got, expected = getattr(ours, name), getattr(theirs, name)
        if name in ("classes_", "feature_names_in_"):
            assert_array_equal(got, expected, strict=True)
            continue
        if name == "rotations_":
            got = list(signed_like(np.array(got), np.array(expected)))
        elif name == "scalings_" and hasattr(theirs, "coef_"):
            assert got.shape == expected.shape
            # Past the last component the eigenvalues are equal, and any basis is as good.
            width = len(theirs.explained_variance_ratio_)
            got, expected = got[:, :width], expected[:, :width]
            got = signed_like(got, expected) if any_sign else got
        assert_close(got, expected, tolerance, name)


def assert_same(ours, theirs, X, tolerance=1e-8, any_sign=False):
    assert_same_results(ours, theirs, X, tolerance, any_sign)
    assert_same_attributes(ours, theirs, tolerance, any_sign)
