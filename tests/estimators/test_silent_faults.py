"""Input that could give a wrong answer in silence gives the right one, a warning or an error."""

import datetime as dt
import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import VotingClassifier
from sklearn.feature_selection import RFE

import gaussbayes
from gaussbayes import GaussianBayesClassifier, GaussianNB, LinearDiscriminantAnalysis, MixedNB
from support import blobs

X, y = blobs(60, d=3)
X = np.abs(np.round(3 * X))
LETTERS = np.array(["a", "b", "c"])
STREAMING = ["GaussianBayesClassifier", "GaussianNB", "BernoulliNB", "CategoricalNB", "MixedNB"]
ALL = [*STREAMING, "LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"]


def new(name, **arguments):
    return getattr(gaussbayes, name)(**arguments)


# Labels that are ignored.


def test_labelled_priors_and_costs_in_a_wrapper_that_renumbers():
    priors = pd.Series([0.5, 0.3, 0.2], ["c", "a", "b"])
    costs = pd.DataFrame(1 - np.eye(3), priors.index, priors.index)
    for name, value in ("priors", priors), ("costs", costs):
        model = GaussianBayesClassifier(**{name: value})
        model.fit(X, LETTERS[y])
        with pytest.raises(ValueError, match=f"{name} .* VotingClassifier"):
            VotingClassifier([("one", model)]).fit(X, LETTERS[y])


@pytest.mark.parametrize("name", ALL)
def test_labelled_priors_go_by_label_or_are_refused(name):
    def fitted(priors):
        argument = "class_prior" if name in ("BernoulliNB", "CategoricalNB") else "priors"
        return new(name, **{argument: priors}).fit(X, LETTERS[y])

    expected = fitted([0.5, 0.3, 0.2]).predict_proba(X)
    for priors in pd.Series([0.2, 0.5, 0.3], list("cab")), pd.Series([0.5, 0.3, 0.2]):
        assert_array_equal(fitted(priors).predict_proba(X), expected)
    with pytest.raises(ValueError, match="An array goes by position"):
        fitted(pd.Series([0.5, 0.3, 0.2], list("xyz")))


@pytest.mark.parametrize(
    ("name", "argument"),
    [("GaussianBayesClassifier", "ridge"), ("MixedNB", "alpha"), ("BernoulliNB", "alpha")],
)
def test_a_series_for_each_feature_in_another_order(name, argument):
    frame, values = pd.DataFrame(X, columns=LETTERS), pd.Series([0.1, 0.2, 0.3], LETTERS)
    one, other = (new(name, **{argument: v}).fit(frame, y) for v in (values.values, values[::-1]))
    assert_array_equal(one.predict_proba(frame), other.predict_proba(frame))


@pytest.mark.parametrize("labels", [[0, 1, 2], [450.5, 550.5, 650.5], [2019, 2020, 2021]])
@pytest.mark.parametrize("name", ALL)
def test_columns_whose_labels_are_not_text_in_another_order(name, labels, tmp_path):
    frame = pd.DataFrame(X, columns=labels)
    new(name).fit(frame, y).save(path := tmp_path / "model")
    estimator, model = gaussbayes.load(path), gaussbayes.load_model(path)
    assert_array_equal(estimator.predict(frame), estimator.predict(X))
    assert_array_equal(model.predict(frame[labels[::-1]]), estimator.predict(X))
    with pytest.raises(ValueError, match="but the model was fitted on"):
        estimator.predict(frame[labels[::-1]])


def test_reordered_columns_in_a_batch_in_dask_and_after_an_array():
    frame, model = pd.DataFrame(X), GaussianBayesClassifier().fit(X, y)
    with pytest.raises(ValueError, match="the columns 2, 0, 1, but"):
        model.partial_fit(frame[[2, 0, 1]], y)
    with pytest.raises(ValueError, match="the columns 2, 0, 1, but"):
        gaussbayes.dask.predict(model, dd.from_pandas(frame[[2, 0, 1]], 2))


def test_any_label_is_a_name_unless_the_labels_merely_count():
    model = GaussianBayesClassifier().fit(pd.DataFrame(X, columns=[1, 2, 3]), y)
    for labels in [0, 1, 2], [1.0, 2.0, 3.0]:
        assert_array_equal(model.predict(pd.DataFrame(X, columns=labels)), model.predict(X))
    for labels in [2, 3, 4], [7, 8, 9], ["3", "1", "2"]:
        with pytest.raises(ValueError, match="fitted on 1, 2, 3"):
            model.predict(pd.DataFrame(X, columns=labels))


# A column that is constant in one class.

NARROW = [
    GaussianBayesClassifier(pooling=0),
    GaussianBayesClassifier(diagonal=True, pooling=0),
    GaussianNB(),
    MixedNB(pooling=0),
]


def with_flag(flag):
    rows, codes = blobs(60, d=3)
    return pd.DataFrame(rows, columns=LETTERS).assign(flag=flag(codes).astype(float)), codes


def rare(codes):
    return (codes > 0) & (np.arange(len(codes)) % 20 == 0)


@pytest.mark.parametrize("model", NARROW, ids=repr)
def test_a_rare_flag_is_named_where_the_textbook_estimate_is_asked_for(model, backend):
    frame, codes = with_flag(rare)
    model = type(model)(**{**model.get_params(), "backend": backend})
    with pytest.warns(UserWarning, match="Column 'flag' of X is constant in class 0"):
        model.fit(frame, codes)
    model.predict(frame)
    streamed = type(model)(**model.get_params()).partial_fit(frame, codes, [0, 1, 2])
    with pytest.warns(UserWarning, match="Column 'flag'"):
        streamed.predict(frame)


@pytest.mark.parametrize("model", NARROW, ids=repr)
def test_a_flag_that_separates_a_class_decides_in_silence(model):
    frame, codes = with_flag(lambda codes: codes == 1)
    assert_array_equal(model.fit(frame, codes).predict(frame) == 1, codes == 1)


# Masks.


@pytest.mark.parametrize("name", STREAMING)
def test_masked_weights_and_labels_are_refused(name):
    hidden = np.arange(len(y)) == 70
    weights, labels = np.ma.array(np.ones(len(y)), mask=hidden), np.ma.array(y, mask=hidden)
    with pytest.raises(ValueError, match="missing weight at row 70"):
        new(name).fit(X, y, weights)
    with pytest.raises(ValueError, match="missing weight at row 70"):
        new(name).fit(X, y).score(X, y, weights)
    for cut in np.asanyarray, lambda vector: da.from_array(vector, 50):
        for more, problem in ([cut(labels)], "label"), ([y, cut(weights)], "weight"):
            with pytest.raises(ValueError, match=f"partition 1: .* missing {problem} at row 10"):
                gaussbayes.dask.fit(new(name), da.from_array(X, (60, 3)), *more)


def test_masked_arguments_are_refused():
    with pytest.raises(ValueError, match="masked"):
        GaussianBayesClassifier(priors=np.ma.array([0.5, 0.3, 0.2], mask=[0, 1, 0])).fit(X, y)


@pytest.mark.parametrize("kind", ["masked", "objects"])
def test_converted_rows_take_no_memory_that_grows_with_them(kind):
    model, peaks = GaussianBayesClassifier(diagonal=True, missing="marginalize").fit(X, y), []
    for repeats in 2000, 6000:
        cells = np.tile(X, (repeats, 1)).astype("i2")
        rows = np.ma.masked_equal(cells, 9)
        rows = rows if kind == "masked" else pd.DataFrame(cells).astype({0: object})
        out = np.empty(len(cells), y.dtype)
        tracemalloc.start()
        model.predict(rows, out=out)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
    assert_array_equal(
        out[:180], model.predict(np.where(X == 9, np.nan, X) if kind == "masked" else X)
    )


# Importances.


@pytest.mark.parametrize("diagonal", [False, True])
def test_importances_are_free_of_offset_and_unit(diagonal):
    model, rng = GaussianBayesClassifier(True, diagonal), np.random.default_rng(0)
    rows = np.c_[rng.normal(size=(len(y), 2)), rng.normal(size=(len(y), 3)) + 2 * np.eye(3)[y]]
    moved = rows * [1e-3, 1, 1e3, 1, 1] + [50, -900, 0, 7, 0]
    importances = model.fit(rows, y).feature_importances_
    assert_allclose(importances.sum(), 1)
    assert_allclose(model.fit(moved, y).feature_importances_, importances, rtol=1e-6)
    selector = RFE(model, n_features_to_select=3, importance_getter="feature_importances_")
    assert selector.fit(moved, y).support_.tolist() == [False, False, True, True, True]
    assert not hasattr(GaussianBayesClassifier().fit(rows, y), "feature_importances_")


# What fit accepts, every method accepts.

LABELS = {
    "object integers": y.astype(object),
    "object booleans": (y > 0).astype(object),
    "intervals": pd.Series(pd.cut(y, 3)),
    "dates": np.array([dt.date(2020, 1, 1 + code) for code in y.tolist()]),
    "huge integers": [2**70 + code for code in y.tolist()],
    "bytes": LETTERS[y].astype("S"),
    "Arrow views": pa.table(pl.DataFrame({"y": LETTERS[y]}))["y"],
    "a dictionary of views": pa.table(pl.DataFrame({"y": LETTERS[y]}).cast(pl.Categorical))["y"],
}


@pytest.mark.parametrize("kind", LABELS)
@pytest.mark.parametrize(
    "name", ["GaussianBayesClassifier", "LinearDiscriminantAnalysis", "MixedNB"]
)
def test_score_takes_the_labels_that_fit_takes(name, kind):
    codes, weights = y > 0 if "booleans" in kind else y, np.arange(len(y))
    right = new(name).fit(X, codes).predict(X) == codes
    model = new(name).fit(X, LABELS[kind])
    assert model.score(X, LABELS[kind]) == pytest.approx(right.mean())
    assert model.score(X, LABELS[kind], weights) == pytest.approx(right @ weights / weights.sum())


@pytest.mark.parametrize("dtype", [float, np.float32, bool, int])
def test_sparse_columns_in_dask(dtype):
    frame = (
        pd.DataFrame(X > 2, columns=LETTERS).astype(dtype).astype(pd.SparseDtype(dtype, dtype(0)))
    )
    model = gaussbayes.BernoulliNB().fit(frame, y)
    found = gaussbayes.dask.predict_proba(model, dd.from_pandas(frame, 2)).compute()
    assert_allclose(found, model.predict_proba(frame))


# Costs that outgrow the job.


def test_results_that_cannot_fit_are_refused():
    model, rows = GaussianBayesClassifier(True).fit(X, y), np.broadcast_to(X[0], (10**13, 3))
    twin = LinearDiscriminantAnalysis().fit(X, y)
    methods = model.predict, model.classify, model.transform, twin.transform
    for call in *methods, lambda rows: model.predict_top_k(rows, 2):
        with pytest.raises(MemoryError, match="would take") as error:
            call(rows)
        assert isinstance(error.value, ValueError)


def test_a_sample_of_many_classes_gives_each_row_its_own_covariance():
    variances = np.geomspace(1e-6, 1e6, 40)
    model = GaussianBayesClassifier.from_parameters(np.zeros((40, 1)), variances[:, None, None])
    rows, codes = model.sample(40_000, random_state=0)
    assert_allclose(np.bincount(codes, rows[:, 0] ** 2) / np.bincount(codes), variances, rtol=0.2)
