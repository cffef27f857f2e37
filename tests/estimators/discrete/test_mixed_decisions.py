"""The costs, ranking, refitting and parameters of `MixedNB`."""

import pickle

import discrete_oracle
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import gaussbayes
from gaussbayes import GaussianBayesClassifier, MixedNB

KINDS = ["categorical", "gaussian", "bernoulli", "gaussian"]
COSTS = np.array([[0, 1, 1], [1, 0, 1], [9, 5, 0]])


def table(n=150):
    rng = np.random.default_rng(0)
    y = np.arange(n) % 3
    columns = [np.array(list("wxyz"))[rng.binomial(3, 0.3 + 0.2 * y)], rng.normal(y)]
    columns += [rng.random(n) < 0.3 + 0.2 * y, rng.normal(0, 1 + y)]
    cells = np.array([column.tolist() for column in columns], object).T
    return np.where(rng.random(cells.shape) < 0.1, None, cells).tolist(), y


def posteriors(X, y, **arguments):
    return softmax(discrete_oracle.log_joint(X, y.tolist(), X, KINDS, **arguments), axis=1)


@pytest.mark.parametrize("unit", [1, 1e300])
def test_labels_minimise_the_expected_cost(backend, unit, tmp_path):
    X, y = table()
    expected = posteriors(X, y)
    labels = (expected @ COSTS).argmin(axis=1)
    assert (labels != expected.argmax(axis=1)).sum() > 20
    costs = pd.DataFrame(COSTS * unit).iloc[::-1]
    model = MixedNB(costs=costs, pooling=0, backend=backend).fit(X, y)
    model.save(path := tmp_path / "model")
    stored = gaussbayes.load(path), gaussbayes.load_model(path), pickle.loads(pickle.dumps(model))
    for each in (model, *stored):
        assert_array_equal(each.predict(X), labels)
        assert_allclose(each.predict_proba(X), expected, rtol=1e-10)


def test_costs_of_the_wrong_shape_are_refused():
    with pytest.raises(ValueError, match=r"costs must have shape \(3, 3\)"):
        MixedNB(costs=np.eye(2)).fit(*table())


def test_the_top_classes_are_the_likeliest_whatever_the_costs(backend):
    X, y = table()
    model, expected = MixedNB(costs=COSTS, pooling=0, backend=backend).fit(X, y), posteriors(X, y)
    labels, shares = model.predict_top_k(X, 2)
    assert_allclose(shares, -np.sort(-expected)[:, :2], rtol=1e-10)
    assert_allclose(np.take_along_axis(expected, labels, axis=1), shares, rtol=1e-10)
    with pytest.raises(ValueError, match="only 3 classes"):
        model.predict_top_k(X, 4)


def test_refit_equals_a_fit_with_those_arguments(backend):
    X, y = table()
    model = (
        MixedNB(pooling=0, backend=backend).fit(X, y).refit(alpha=0.1, unbiased=True, costs=COSTS)
    )
    expected = posteriors(X, y, alpha=0.1, unbiased=True)
    assert_allclose(model.predict_proba(X), expected, rtol=1e-10)
    assert_array_equal(model.predict(X), (expected @ COSTS).argmin(axis=1))
    assert model.refit(kinds=KINDS, priors=[0.5, 0.25, 0.25]).priors_.tolist() == [0.5, 0.25, 0.25]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"kinds": {1: "categorical"}}, "Column 1 .* gaussian"), ({"alpha": -1}, "alpha must")],
)
def test_a_refit_that_fails_changes_nothing(arguments, message):
    model = MixedNB().fit(*table())
    with pytest.raises(ValueError, match=message):
        model.refit(**arguments)
    assert model.get_params() == MixedNB().get_params()


def test_the_parameters_are_those_of_each_column(backend):
    X, y = table()
    model = MixedNB(alpha=0.5, unbiased=True, pooling=0, backend=backend).fit(X, y)
    for j, kind in enumerate(KINDS):
        cells = pd.Series([row[j] for row in X])
        found = model.means_[j], model.vars_[j], model.category_probabilities_[j]
        if kind == "gaussian":
            assert_allclose(found[:2], [cells.groupby(y).mean(), cells.groupby(y).var()])
            assert found[2] is None
        else:
            smoothed = pd.crosstab(y, cells) + 0.5
            assert_allclose(found[2], smoothed.div(smoothed.sum(axis=1), axis=0))
            assert found[:2] == (None, None)


def test_the_variances_are_those_of_gaussian_naive_bayes():
    X, y = np.array([[1, 5, 2], [2, 5, 2], [4, 5, 3], [8, 5, 6.0]]), [0, 0, 1, 1]
    expected = GaussianBayesClassifier(diagonal=True, ridge=0.5).fit(X, y).vars_
    assert_allclose(MixedNB(ridge=0.5).fit(X, y).vars_, expected.T)


def test_columns_without_cells_or_spread_have_parameters_of_the_usual_shape():
    X = [[None, None, None, 5.0]] * 2
    model = MixedNB(["gaussian", "categorical", "bernoulli", "gaussian"]).fit(X, [0, 1])
    assert np.isnan([model.means_[0], model.vars_[0]]).all()
    assert model.category_probabilities_[1].shape == (2, 0)
    assert model.category_probabilities_[2].tolist() == [[0.5, 0.5]] * 2
    assert (model.means_[3].tolist(), model.vars_[3].tolist()) == ([5, 5], [0, 0])


@pytest.mark.parametrize("name", ["means_", "vars_", "categories_", "category_probabilities_"])
def test_the_attributes_refuse_writes(name):
    model = MixedNB().fit(*table())
    arrays = [entry for entry in getattr(model, name) if entry is not None]
    for target in (*arrays, getattr(model, name), model.kinds_, model.priors_, model.class_count_):
        with pytest.raises(ValueError, match="read-only"):
            target[0] = target[1]
