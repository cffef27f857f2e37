"""The discrete estimators as scikit-learn sees them, and as pickles and model files."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

import gaussbayes
from gaussbayes import BernoulliNB, CategoricalNB, ComplementNB, MixedNB, MultinomialNB

CLASSES = [BernoulliNB, CategoricalNB, ComplementNB, MixedNB, MultinomialNB]


def codes(n=200, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n)
    return rng.binomial(3, 0.1 + 0.2 * y[:, None], (n, 4)), y


@parametrize_with_checks([cls(backend=name) for cls in CLASSES for name in ("native", "numpy")])
def test_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("cls", CLASSES)
def test_column_names_are_checked_as_scikit_learn_prescribes(cls):
    estimator_checks.check_dataframe_column_names_consistency(cls.__name__, cls())


ESTIMATORS = [
    BernoulliNB(alpha=0, binarize=0.5),
    BernoulliNB(binarize=np.float64(1)),
    CategoricalNB(alpha=0.5, min_categories=6),
    MultinomialNB(alpha=0),
    ComplementNB(norm=True),
    MixedNB({0: "categorical", 2: "categorical"}, priors="uniform", unbiased=True),
]


@pytest.mark.parametrize("model", ESTIMATORS, ids=repr)
def test_a_stored_model_predicts_and_learns_as_before(model, tmp_path):
    (X, y), more = codes(), codes(seed=1)
    model.fit(X, y).save(tmp_path / "model")
    copies = [gaussbayes.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))]
    before, after = model.predict_proba(X), model.partial_fit(*more).predict_proba(X)
    for copy in copies:
        assert_array_equal(copy.predict_proba(X), before)
        assert_array_equal(copy.partial_fit(*more).predict_proba(X), after)


@pytest.mark.parametrize("model", ESTIMATORS, ids=repr)
def test_stored_statistics_that_do_not_fit_are_refused(model):
    state = model.fit(*codes()).__getstate__()
    for change in ({"classes_": np.arange(2)}, {"n_features_in_": 5}):
        with pytest.raises(ValueError, match="stored"):
            type(model)().__setstate__({**state, **change})


@pytest.mark.parametrize("model", ESTIMATORS, ids=repr)
def test_a_batch_that_fails_changes_nothing(model):
    X, y = codes()
    before = model.fit(X, y).predict_joint_log_proba(X)
    bad = X.astype(float)
    bad[150, 1] = np.inf
    for learn in (model.fit, model.partial_fit):
        with pytest.raises(ValueError, match="infinity at row 150, column 1"):
            learn(bad, y)
    assert_array_equal(model.predict_joint_log_proba(X), before)


@pytest.mark.parametrize("model", ESTIMATORS, ids=repr)
def test_threads_do_not_change_a_bit(model):
    X, y = codes(200_000)
    weights = np.random.default_rng(0).random(len(y))
    one, three = (
        type(model)(**{**model.get_params(), "n_jobs": n}).fit(X, y, weights).predict_log_proba(X)
        for n in (1, 3)
    )
    assert_array_equal(one, three)
