"""What programs do with these estimators besides fit and predict."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import naive_bayes
from sklearn.calibration import CalibratedClassifierCV
from sklearn.covariance import OAS
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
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

import gaussbayes

X, y = uneven_blobs(0)
FRAME = pd.DataFrame(X, columns=list("abcde"))
CASES = [
    (NB, {}),
    (LDA, {"n_components": 1}),
    (LDA, {"solver": "lsqr"}),
    (LDA, {"solver": "eigen", "shrinkage": "auto"}),
    (QDA, {"store_covariance": True}),
]
each_case = pytest.mark.parametrize(("name", "arguments"), CASES, ids=str)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        (NB, {}),
        (LDA, {}),
        (QDA, {}),
        *[(name, {"solver": "eigen", "shrinkage": 0.5}) for name in (LDA, QDA)],
    ],
    ids=str,
)
def test_scikit_learn_checks(name, arguments, backend):
    estimator_checks.check_estimator(twin(name, backend=backend, **arguments), on_skip=None)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    ("name", "check"),
    [
        *[(name, "check_dataframe_column_names_consistency") for name in NAMES],
        (LDA, "check_get_feature_names_out_error"),
        (LDA, "check_transformer_get_feature_names_out"),
        (LDA, "check_transformer_get_feature_names_out_pandas"),
        (LDA, "check_set_output_transform"),
        (LDA, "check_set_output_transform_pandas"),
        (LDA, "check_global_output_transform_pandas"),
        (LDA, "check_set_output_transform_polars"),
    ],
)
def test_scikit_learn_check_of_frames(name, check):
    getattr(estimator_checks, check)(name, twin(name))


@pytest.mark.parametrize("name", NAMES)
def test_frames(name):
    for frame in FRAME, pl.DataFrame(X, schema=list("abcde")):
        assert_same(*fitted_pair(name, frame, pd.Series(y).map("class {}".format)), frame)


def test_in_other_estimators():
    def results(make):
        pipeline = make_pipeline(make(LDA), make(QDA)).set_output(transform="pandas")
        grid = {"lineardiscriminantanalysis__n_components": [1, 2]}
        search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=3).fit(FRAME, y)
        yield search.cv_results_["mean_test_score"]
        yield search.best_estimator_[:-1].transform(FRAME)
        yield RFE(make(LDA), n_features_to_select=2).fit(X, y).ranking_
        yield CalibratedClassifierCV(make(NB), cv=3).fit(X, y).predict_proba(X)

    for ours, theirs in zip(results(twin), results(original), strict=True):
        assert_allclose(ours, theirs, atol=1e-7)


@pytest.mark.parametrize("K", [2, 3])
@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.coo_array])
def test_sparse_rows_are_scored(K, form, backend):
    ours, theirs = fitted_pair(LDA, *uneven_blobs(0, classes=K), backend, solver="lsqr")
    assert_same_results(ours, theirs, form(X * (X > 0)))
    with pytest.raises(ValueError, match="NaN at row 0, column 1"):
        ours.predict(form([[0, np.nan, 0, 0, 0]]))


def test_the_covariance_estimator_is_fitted_in_place():
    ours, theirs = fitted_pair(LDA, X, y, solver="lsqr", covariance_estimator=OAS())
    assert ours.covariance_estimator.shrinkage_ == theirs.covariance_estimator.shrinkage_


# Changing fitted attributes.


def assign(model, name):
    value = getattr(model, name)
    changed = np.array(value) * np.linspace(1, 2, np.shape(value)[-1])
    setattr(model, name, list(changed) if isinstance(value, list) else changed)


def change_in_place(model, name):
    value = getattr(model, name)
    value[0] *= 1.5


@pytest.mark.parametrize("edit", [assign, change_in_place])
@pytest.mark.parametrize("K", [2, 3])
@pytest.mark.parametrize(
    ("name", "attribute"),
    [
        *[(NB, a) for a in ("theta_", "var_", "class_prior_", "class_count_")],
        *[(LDA, a) for a in ("coef_", "intercept_", "scalings_", "xbar_", "means_", "priors_")],
        *[(QDA, a) for a in ("means_", "priors_", "scalings_", "rotations_")],
    ],
)
def test_results_follow_changed_attributes(name, attribute, K, edit):
    rows, labels = uneven_blobs(1, classes=K)
    ours, theirs = fitted_pair(name, rows, labels)
    for _ in range(2):
        ours.predict(rows)
        edit(ours, attribute), edit(theirs, attribute)
        assert_same_results(ours, theirs, rows)
    assert_same(pickle.loads(pickle.dumps(ours)), theirs, rows)


@pytest.mark.parametrize("name", NAMES)
def test_the_attributes_are_plain(name):
    ours, theirs = fitted_pair(name, X, y)
    costly = {"scalings_", "rotations_", "explained_variance_ratio_"}
    assert {key for key in vars(theirs).keys() - costly if key[0] != "_"} <= vars(ours).keys()
    assert_allclose(type(theirs).predict_proba(ours, X), theirs.predict_proba(X), atol=1e-9)
    other = original(name).fit(X[::2] * 2, y[::2])
    vars(ours).update(vars(other))
    assert_same_results(ours, other, X)


def test_an_array_that_is_kept_stays_the_attribute():
    model = twin(NB).fit(X, y)
    priors = model.class_prior_
    for winner in range(3):
        priors[:] = np.arange(3) == winner
        assert set(model.predict(X)) == {winner}
        assert model.class_prior_ is priors


def test_partial_fit_goes_on_from_changed_attributes():
    pair = fitted_pair(NB, X, y, var_smoothing=0)
    for model in pair:
        model.class_count_ *= 0.1  # A way to forget.
        model.partial_fit(X[:50] + 1, y[:50])
    assert_same(*pair, X)


@pytest.mark.parametrize("name", NAMES)
def test_classes_can_be_renamed(name):
    model, names = twin(name).fit(X, y), np.array(["z", "y", "x"])
    expected = names[model.predict(X)]
    model.classes_ = names.tolist()
    assert_array_equal(model.predict(X), expected)
    model.classes_ = names[:2]
    with pytest.raises(ValueError, match="a model of 2 classes"):
        model.predict(X)


def test_a_class_can_be_removed():
    model = twin(NB).fit(X, y)
    expected = model.predict_joint_log_proba(X)[:, :2]
    for name in "classes_", "theta_", "var_", "class_prior_", "class_count_":
        setattr(model, name, getattr(model, name)[:2])
    assert_allclose(model.predict_joint_log_proba(X), expected)


@pytest.mark.parametrize(
    ("name", "attribute", "value", "phrase"),
    [
        (NB, "class_prior_", [0.5, 0.5], r"class_prior_ has shape \(2,\)"),
        (NB, "class_prior_", [0, 0, 0], "class_prior_ is zero for every class"),
        (NB, "var_", -np.ones((3, 5)), "var_ must not be below 0"),
        (LDA, "coef_", np.full((3, 5), np.nan), "coef_ holds NaN"),
        (LDA, "coef_", "text", "coef_ must be a rectangular array"),
        (QDA, "scalings_", np.zeros((3, 5)), "scalings_ must not be below"),
    ],
)
def test_a_bad_attribute_is_named_and_can_be_put_right(name, attribute, value, phrase):
    model = twin(name).fit(X, y)
    expected, before = model.predict_proba(X), getattr(model, attribute)
    setattr(model, attribute, value)
    with pytest.raises(ValueError, match=phrase):
        model.predict(X)
    setattr(model, attribute, before)
    assert_allclose(model.predict_proba(X), expected, atol=1e-10)


@pytest.mark.parametrize("make", [twin, original])
def test_a_model_built_from_attributes(make):
    built = make(NB)
    built.classes_, built.class_prior_ = np.array([0, 1]), np.array([0.5, 0.5])
    built.theta_, built.var_ = np.array([[0.0], [2.0]]), np.ones((2, 1))
    model = built if make is twin else gaussbayes.from_sklearn(built)
    assert model.predict([[0.9], [1.1]]).tolist() == [0, 1]


# Storage and conversion.


@each_case
@pytest.mark.parametrize("K", [2, 3])
def test_stored_models_give_the_same_bits(name, arguments, K, tmp_path):
    rows, labels = uneven_blobs(2, classes=K)
    model = twin(name, **arguments).fit(rows, labels)
    model.save(tmp_path / "model")
    stored = pickle.dumps(model)
    for restored in gaussbayes.load(tmp_path / "model"), pickle.loads(stored), copy.copy(model):
        assert_same_results(restored, model, rows, tolerance=0)


@each_case
def test_stored_values_are_checked(name, arguments):
    state = twin(name, **arguments).fit(X, y).__getstate__()
    values = state["_fit"]["values"]
    first = {NB: "var_", LDA: "coef_", QDA: "means_"}[name]
    for broken in (
        {**values, first: values[first][:, :2]},
        {**values, first: values[first] * np.nan},
        {**values, first: values[first].tolist()},
        {key: value for key, value in values.items() if key != first},
    ):
        with pytest.raises(ValueError, match=f"{first}|not arrays of numbers"):
            twin(name).__setstate__({**state, "_fit": {**state["_fit"], "values": broken}})


@each_case
@pytest.mark.parametrize("K", [2, 3])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_from_sklearn(name, arguments, K, dtype, engine):
    rows, labels = uneven_blobs(3, classes=K)
    frame = pd.DataFrame(rows.astype(dtype), columns=list("abcde"))
    theirs = original(name, **arguments).fit(frame, np.array(list("xyz"))[labels])
    ours = gaussbayes.from_sklearn(theirs)
    assert type(ours) is getattr(gaussbayes, name)
    assert ours.get_params().items() >= theirs.get_params().items()
    tolerance = 1e-8 if dtype == np.float64 else 1e-3
    assert_same(pickle.loads(pickle.dumps(ours)), theirs, frame, tolerance)


@pytest.mark.parametrize("kind", [naive_bayes.BernoulliNB, naive_bayes.CategoricalNB])
def test_from_sklearn_of_discrete_models(kind):
    codes = (X.mean(axis=0) < X).astype(int)
    theirs = kind().fit(codes, y)
    assert_allclose(
        gaussbayes.from_sklearn(theirs).predict_proba(codes), theirs.predict_proba(codes)
    )


def test_a_converted_model_learns_on_and_shares_nothing():
    theirs = original(NB, var_smoothing=0.01).fit(X[:100], y[:100])
    before = theirs.theta_.copy()
    ours = gaussbayes.from_sklearn(theirs)
    assert not np.shares_memory(ours.theta_, theirs.theta_)
    assert_same(ours.partial_fit(X[100:], y[100:]), original(NB, var_smoothing=0.01).fit(X, y), X)
    assert_array_equal(theirs.theta_, before)


def test_conversion_keeps_output_and_routing_settings():
    theirs = original(LDA).set_output(transform="pandas").fit(X, y)
    assert isinstance(gaussbayes.from_sklearn(theirs).transform(X), pd.DataFrame)
    with sklearn.config_context(enable_metadata_routing=True):
        theirs = original(NB).set_fit_request(sample_weight="w").fit(X, y)
        routing = gaussbayes.from_sklearn(theirs).get_metadata_routing()
    assert routing.fit.requests == {"sample_weight": "w"}


def test_what_from_sklearn_refuses():
    class Changed(naive_bayes.GaussianNB):
        pass

    with pytest.raises(NotFittedError):
        gaussbayes.from_sklearn(original(QDA))
    for other in Changed().fit(X, y), make_pipeline(original(NB)).fit(X, y), None:
        with pytest.raises(TypeError, match="from_sklearn converts"):
            gaussbayes.from_sklearn(other)


def test_a_plain_batch_keeps_the_column_names():
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        merged = twin(NB).fit(FRAME, y).partial_fit(X, y)
    assert merged.feature_names_in_.tolist() == list("abcde")
