"""What scikit-learn refuses, the twins refuse with the same type and phrase."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.covariance import OAS
from sklearn.exceptions import NotFittedError
from sklearn.utils._param_validation import InvalidParameterError
from twin_support import LDA, NAMES, NB, QDA, original, twin, uneven_blobs

X, y = uneven_blobs(0)
SINGULAR = np.c_[X, np.ones(len(y))]
LinAlgError = np.linalg.LinAlgError
both = pytest.mark.parametrize("make", [twin, original])


@both
@pytest.mark.parametrize(
    ("name", "arguments", "error", "phrase"),
    [
        (NB, {"var_smoothing": -1}, InvalidParameterError, "'var_smoothing' parameter"),
        (NB, {"priors": "uniform"}, InvalidParameterError, "'priors' parameter"),
        (NB, {"priors": [0.5, 0.5]}, ValueError, "Number of priors must match"),
        (NB, {"priors": [1, 1, 1]}, ValueError, "The sum of the priors should be 1"),
        (NB, {"priors": [-1, 1, 1]}, ValueError, "Priors must be non-negative"),
        (LDA, {"priors": [-1, 1, 1]}, ValueError, "priors must be non-negative"),
        (LDA, {"solver": "qr"}, InvalidParameterError, "'solver' parameter"),
        (LDA, {"tol": -1.0}, InvalidParameterError, "'tol' parameter"),
        (LDA, {"n_components": 0}, InvalidParameterError, "'n_components' parameter"),
        (LDA, {"n_components": 3}, ValueError, "n_components cannot be larger than"),
        (LDA, {"covariance_estimator": OAS()}, ValueError, "estimator is not supported with svd"),
        (QDA, {"covariance_estimator": OAS()}, ValueError, "is not supported with solver='svd'"),
        (QDA, {"solver": "lsqr"}, InvalidParameterError, "'solver' parameter"),
        (QDA, {"reg_param": 2}, InvalidParameterError, "'reg_param' parameter"),
        (QDA, {"tol": 100.0}, LinAlgError, "class 0 is not full rank. Increase .* `reg_param`"),
        (QDA, {"tol": 100.0, "solver": "eigen"}, LinAlgError, "Increase the value of `shrinkage`"),
        *[
            (name, *case)
            for name in (LDA, QDA)
            for case in [
                ({"shrinkage": 0}, NotImplementedError, "shrinkage not supported with 'svd'"),
                ({"shrinkage": 1.5}, InvalidParameterError, "'shrinkage' parameter"),
                ({"store_covariance": "yes"}, InvalidParameterError, "'store_covariance'"),
                (
                    {"solver": "eigen", "shrinkage": "auto", "covariance_estimator": OAS()},
                    ValueError,
                    "covariance_estimator and shrinkage parameters are not None",
                ),
                (
                    {"solver": "eigen", "covariance_estimator": KMeans(2, n_init=1)},
                    ValueError,
                    "KMeans does not have a covariance_ attribute",
                ),
            ]
        ],
    ],
    ids=str,
)
def test_arguments(make, name, arguments, error, phrase):
    with pytest.raises(error, match=phrase):
        make(name, **arguments).fit(X, y)


@both
@pytest.mark.parametrize(
    ("name", "arguments", "data", "error", "phrase"),
    [
        (LDA, {}, (X[:1], [0]), ValueError, "1 sample"),
        (LDA, {}, (X[:2], [0, 1]), ValueError, "must be more than the number of classes"),
        (LDA, {"solver": "eigen"}, (SINGULAR, y), LinAlgError, "not positive definite"),
        (QDA, {}, (X, y * 0), ValueError, "number of classes has to be greater than one"),
        (QDA, {}, (X, np.r_[9, y[1:]]), ValueError, "y has only 1 sample in class 9"),
        (QDA, {}, (SINGULAR, y), LinAlgError, "class 0 is not full rank"),
        (QDA, {"reg_param": 1e-4}, (SINGULAR, y), LinAlgError, "class 0 is not full rank"),
        (QDA, {"reg_param": 0.5}, (X[:8], [0, 1] * 4), LinAlgError, "4 samples and 5 features"),
        *[(name, {}, (sparse.csr_matrix(X), y), TypeError, "dense data is") for name in NAMES],
        *[(name, {}, (X * np.nan, y), ValueError, "contains NaN") for name in NAMES],
        *[(name, {}, (X, X[:, 0]), ValueError, "Unknown label type") for name in NAMES],
    ],
)
def test_data(make, name, arguments, data, error, phrase):
    with pytest.raises(error, match=phrase):
        make(name, **arguments).fit(*data)


@both
def test_partial_fit(make):
    with pytest.raises(ValueError, match="classes must be passed on the first call"):
        make(NB).partial_fit(X, y)
    with pytest.raises(ValueError, match=r"label\(s\) \[2\] in y do not exist in the initial"):
        make(NB).partial_fit(X, y, [0, 1])
    with pytest.raises(ValueError, match="is not the same as on last call to partial_fit"):
        make(NB).fit(X, y).partial_fit(X, y, [0, 1, 2, 3])
    with pytest.raises(ValueError, match=r"label\(s\) \[3\] in y do not exist in the initial"):
        make(NB).fit(X, y).partial_fit(X, y + 1)


@both
def test_transform(make):
    with pytest.raises(NotImplementedError, match="transform not implemented for 'lsqr'"):
        make(LDA, solver="lsqr").fit(X, y).transform(X)
    with pytest.raises(TypeError, match="dense data is required"):
        make(LDA).fit(X, y).transform(sparse.csr_matrix(X))
    with pytest.raises(NotFittedError):
        make(LDA).transform(X)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ({"priors": [1.0]}, "Number of priors"),
        ({"priors": [-0.5, 1, 0.5]}, "must be non-negative"),
        ({"priors": [np.nan, 0.5, 0.5]}, "priors must be finite"),
        ({"priors": [0, 0, 0]}, "priors"),
        ({"backend": "gpu"}, "backend must be"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
    ids=str,
)
def test_a_failed_fit_leaves_the_model(name, arguments, phrase):
    model = twin(name).fit(X, y)
    before, given = model.predict_proba(X), model.get_params()
    with pytest.raises(ValueError, match=phrase):
        model.set_params(**arguments).fit(X[:, :2], y + 1)
    assert_array_equal(model.set_params(**given).predict_proba(X), before)


def test_a_failed_batch_leaves_the_model():
    model = twin(NB).fit(X, y)
    with pytest.raises(ValueError, match="infinity at row 1, column 0"):
        model.partial_fit(np.r_[X[:1], X[:1] * np.inf], [0, 1])
    assert_array_equal(model.var_, twin(NB).fit(X, y).var_)
