"""A model file scores as its estimator does, without scikit-learn."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_equal
from scipy import sparse
from sklearn.covariance import OAS

import gaussbayes
from support import blobs, run_python

FIXTURES = Path(__file__).parents[1] / "fixtures"
CASES = sorted(FIXTURES.glob("format-*/*.json"))
METHODS = {
    **dict.fromkeys(["predict", "predict_proba", "predict_log_proba", "classify"], ()),
    **dict.fromkeys(["predict_joint_log_proba", "decision_function", "mahalanobis"], ()),
    "score_samples": (),
    "transform": (),
    "predict_top_k": (2,),
}
BLOCKED = "import sys; sys.modules.update(dict.fromkeys(['sklearn', 'pandas', 'joblib']))\n"

each_case = pytest.mark.parametrize("case", CASES, ids=lambda p: f"{p.parent.name}-{p.stem}")


def opened(model, folder):
    model.save(folder / "saved.model")
    return gaussbayes.load_model(folder / "saved.model")


def test_every_fixture_scores_while_scikit_learn_and_pandas_are_blocked(backend):
    code = """
import json, pathlib, numpy as np, polars, gaussbayes
for case in map(pathlib.Path, sys.argv[1:]):
    expected = json.loads(case.read_text())
    model = gaussbayes.load_model(case.with_suffix(".model"))
    X = polars.DataFrame(X) if isinstance(X := expected["X"], dict) else np.array(X)
    assert model.predict(X).tolist() == expected["predict"], case
    np.testing.assert_allclose(model.predict_proba(X), expected["predict_proba"], rtol=1e-9)
    print(model.backend_)
"""
    process = run_python(BLOCKED + code, *CASES, GAUSSBAYES_BACKEND=backend)
    assert process.stdout.split() == [backend] * len(CASES)


@each_case
def test_it_has_the_methods_and_the_results_of_the_estimator(case):
    path, stored = case.with_suffix(".model"), json.loads(case.read_text())
    estimator, model, X = (
        gaussbayes.load(path),
        gaussbayes.load_model(path),
        pd.DataFrame(stored["X"]),
    )
    assert isinstance(model, gaussbayes.TrainedModel)
    for name in "classes_", "n_features_in_", "feature_names_in_":
        assert_equal(getattr(model, name, None), getattr(estimator, name, None))
    for name, more in METHODS.items():
        if hasattr(estimator, name) and (name != "transform" or "transform" in stored):
            assert_equal(getattr(model, name)(X, *more), getattr(estimator, name)(X, *more))
    assert model.score(X, stored["y"]) == np.mean(np.equal(stored["predict"], stored["y"]))


@each_case
def test_it_is_saved_and_pickled_as_the_file_that_it_came_from(case, tmp_path):
    model = pickle.loads(pickle.dumps(gaussbayes.load_model(case.with_suffix(".model"))))
    model.save(tmp_path / "again")
    # An estimator adds the arguments that are newer than the file.
    gaussbayes.load(tmp_path / "again").save(tmp_path / "again")
    gaussbayes.load(case.with_suffix(".model")).save(tmp_path / "by-estimator")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "by-estimator").read_bytes()


def test_arguments_of_other_libraries_are_kept_without_them(tmp_path):
    X, y = blobs()
    priors = pd.Series([0.2, 0.3, 0.5], index=[2, 0, 1])
    gaussbayes.GaussianBayesClassifier(priors=priors).fit(X, y).save(tmp_path / "a")
    twin = gaussbayes.LinearDiscriminantAnalysis(
        "lsqr", covariance_estimator=OAS(assume_centered=True)
    )
    twin.fit(X, y).save(tmp_path / "b")
    code = """
import gaussbayes
for path in sys.argv[1:]:
    gaussbayes.load_model(path).predict([[0, 1, 2, 3]])
    gaussbayes.load_model(path).save(path)
assert not {"narwhals", "scipy"} & set(sys.modules)
"""
    run_python(BLOCKED + code, tmp_path / "a", tmp_path / "b")
    assert gaussbayes.load(tmp_path / "a").priors.equals(priors)
    assert gaussbayes.load(tmp_path / "b").covariance_estimator.assume_centered


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("name", ["GaussianBayesClassifier", "GaussianNB", "MixedNB"])
def test_columns_are_picked_by_name(name, kind, tmp_path):
    X, y = blobs(d=3)
    a, b, c = X.T
    estimator = getattr(gaussbayes, name)().fit(
        training := pd.DataFrame({"a": a, "b": b, "c": c}), y
    )
    model = opened(estimator, tmp_path)
    found = model.predict_proba(kind({"c": c, "note": ["x"] * len(y), "a": a, "b": b}))
    assert_equal(found, estimator.predict_proba(training))
    with pytest.raises(ValueError, match="now missing:\n- b"):
        model.predict(kind({"a": a, "c": c}))


def test_rows_that_do_not_suit(tmp_path):
    X, y = blobs()
    model = opened(gaussbayes.GaussianBayesClassifier().fit(X, y), tmp_path)
    assert not hasattr(model, "feature_names_in_")
    for rows, message in (
        (X[0], "Reshape your data"),
        (X[:, :2], "expecting 4"),
        ([["a"] * 4], "strings"),
    ):
        with pytest.raises(ValueError, match=message):
            model.predict(rows)
    with pytest.raises(TypeError, match="Sparse"):
        model.predict(sparse.csr_array(X))


def test_sparse_rows(tmp_path):
    X, y = blobs()
    estimator = gaussbayes.BernoulliNB().fit(X, y)
    assert_equal(opened(estimator, tmp_path).predict(sparse.coo_array(X)), estimator.predict(X))


def test_it_cannot_be_changed(tmp_path):
    model = opened(gaussbayes.GaussianNB().fit(*blobs()), tmp_path)
    with pytest.raises(AttributeError):
        model.classes_ = np.arange(3)
    with pytest.raises(ValueError, match="read-only"):
        model.classes_[0] = 5


def test_an_estimator_that_was_not_fitted_is_refused(tmp_path):
    with pytest.raises(ValueError, match="GaussianNB that has not been fitted"):
        opened(gaussbayes.GaussianNB(), tmp_path)
