"""The files of every released format still open, and give the answers that they gave then."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from storage_support import ESTIMATORS

import gaussbayes
from gaussbayes._storage import FORMAT_VERSION

FIXTURES = Path(__file__).parents[1] / "fixtures"
CASES = sorted(FIXTURES.glob("format-*/*.json"))
READERS = {".model": gaussbayes.load, ".pickle": lambda path: pickle.loads(path.read_bytes())}
# One pickle holds an argument of scikit-learn's own, which warns of any other version.
pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator OAS")


def test_every_format_and_every_estimator_has_fixtures():
    cases = list(FIXTURES.glob("format-*/*.json"))
    assert {case.parent.name for case in cases} == {
        f"format-{v + 1}" for v in range(FORMAT_VERSION)
    }
    stored = {json.loads(case.read_text())["estimator"] for case in cases}
    assert stored == {*ESTIMATORS, "GaussianBayesClassifierCV"}


@pytest.mark.parametrize("suffix", READERS)
@pytest.mark.parametrize("case", CASES, ids=lambda p: f"{p.parent.name}-{p.stem}")
def test_a_stored_model_gives_its_old_answers(case, suffix, backend, monkeypatch):
    monkeypatch.setenv("GAUSSBAYES_BACKEND", backend)
    expected, model = json.loads(case.read_text()), READERS[suffix](case.with_suffix(suffix))
    X = pd.DataFrame(expected["X"])
    if case.stem != "search" or suffix == ".pickle":  # Its file holds the model that it chose.
        assert type(model) is getattr(gaussbayes, expected["estimator"])
    for name, value in expected.get("attributes", {}).items():
        found = getattr(model, name)
        if name in ("coef_", "intercept_") and hasattr(model, "refit"):  # They are centred now.
            found, value = np.diff(found, axis=0), np.diff(value, axis=0)
        np.testing.assert_allclose(found, value, 1e-9, 1e-12, err_msg=name)
    assert model.backend_ == backend
    assert model.predict(X).tolist() == expected["predict"]
    np.testing.assert_allclose(model.predict_proba(X), expected["predict_proba"], rtol=1e-9)
    if "transform" in expected:  # The sign of a direction is LAPACK's choice.
        np.testing.assert_allclose(np.abs(model.transform(X)), np.abs(expected["transform"]), 1e-9)
    if "estimate_priors" in expected:
        np.testing.assert_allclose(model.estimate_priors(X), expected["estimate_priors"], atol=1e-6)
    if "accepted" in expected:
        found = [model.classify(X, 0.7, by=by).accepted.tolist() for by in ("distance", "relative")]
        assert found == expected["accepted"]
    if "after_partial_fit" in expected:
        after = model.partial_fit(X, expected["y"]).predict_proba(X)
        np.testing.assert_allclose(after, expected["after_partial_fit"], rtol=1e-9)


@pytest.mark.parametrize("case", CASES, ids=lambda p: f"{p.parent.name}-{p.stem}")
def test_load_model_gives_the_old_answers_too(case):
    expected, model = (
        json.loads(case.read_text()),
        gaussbayes.load_model(case.with_suffix(".model")),
    )
    found = model.predict_proba(pd.DataFrame(expected["X"]))
    np.testing.assert_allclose(found, expected["predict_proba"], rtol=1e-9)


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/others.pickle")), ids=lambda p: p.parent.name
)
def test_unfitted_estimators_and_trained_models_open(path):
    stored = pickle.loads(path.read_bytes())
    for model, case in zip(stored["trained"], ("full", "qda"), strict=True):
        expected = json.loads(path.with_name(f"{case}.json").read_text())
        found = model.predict_proba(pd.DataFrame(expected["X"]))
        np.testing.assert_allclose(found, expected["predict_proba"], rtol=1e-9)
    X, y = np.random.default_rng(0).binomial(6, 0.5, (60, 3)), np.arange(60) % 2
    for model in stored["unfitted"]:
        assert model.fit(X, y).predict(X).shape == (60,)


def test_stored_results_and_errors_open():
    result, bad_row, too_large = pickle.loads((FIXTURES / "format-1/results.pickle").read_bytes())
    model = gaussbayes.GaussianBayesClassifier().fit([[0], [1], [5], [7]], list("aabb"))
    assert type(result) is type(model.classify([[0]]))
    assert result._asdict() == {
        "label": ["a"],
        "probability": [0.75],
        "mahalanobis": [2.0],
        "log_density": [-3.0],
        "accepted": [True],
    }
    with pytest.raises(type(bad_row), match="at row 0, column 0"):
        model.predict([[np.nan]])
    assert str(bad_row) == "Input X contains NaN at row 3, column 1 ('b'). Fill it."
    with pytest.raises(type(too_large), match="would take"):
        model.sample(10**15)
    assert str(too_large) == "It would take 9 GB."


def test_pickles_name_nothing_but_the_root_package():
    models = [READERS[".pickle"](case.with_suffix(".pickle")) for case in CASES]
    results = pickle.loads((FIXTURES / "format-1/results.pickle").read_bytes())
    for value in *models, *results, gaussbayes.load_model(CASES[0].with_suffix(".model")):
        assert b"gaussbayes." not in pickle.dumps(value)
        assert type(pickle.loads(pickle.dumps(value))) is type(value)
