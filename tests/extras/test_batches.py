"""The one stream of batches: streaming, gathering, the sample, and the columns of results."""

import itertools

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GroupKFold

import gaussbayes
from gaussbayes import GaussianBayesClassifier, _batches
from gaussbayes._batches import Batch, Reservoir, fit_batches, result_columns
from gaussbayes._inputs.rows import Named
from support import blobs, run_python

X, y = blobs()
NAMES = list("abcd")
FORMS = {
    "matrix": lambda rows: rows,
    "named": lambda rows: Named(rows, NAMES),
    "pandas": lambda rows: pd.DataFrame(rows, columns=NAMES),
    "arrow": lambda rows: pa.record_batch(list(rows.T), names=NAMES),
}


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(_batches, "SAMPLE_ROWS", 90)


def cut(edges, rows=X, *vectors, form=FORMS["matrix"]):
    for a, b in itertools.pairwise([0, *sorted(edges), len(rows)]):
        yield Batch(form(rows[a:b]), *(v if v is None else v[a:b] for v in vectors or [y]))


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize(
    "arguments", [{}, {"shrinkage": "ledoit_wolf"}, {"missing": "em"}], ids=str
)
def test_the_batches_give_the_model_of_all_rows(backend, arguments, form):
    estimator, weights = GaussianBayesClassifier(**arguments, backend=backend), np.arange(300) % 4
    weights[:7] = 0
    model = fit_batches(clone(estimator), cut([7, 7, 100], X, y, weights, form=form))
    assert_allclose(model.covs_, estimator.fit(X, y, weights).covs_, rtol=1e-10)
    assert hasattr(model, "feature_names_in_") == (form is not FORMS["matrix"])


@given(st.lists(st.integers(0, 300), max_size=6), st.sampled_from(list(FORMS)))
def test_the_sample_keeps_small_classes_and_totals_however_the_stream_is_cut(edges, form):
    rows, labels = X.copy(), np.repeat(["common", "rare", "usual"], [200, 10, 90])
    rows[:, 0], weights = np.arange(300), 1.0 + np.arange(300) % 3
    pieces, whole = Reservoir(), Reservoir()
    whole.add(Batch(rows, labels))
    for batch in cut(edges, rows, labels, weights, np.arange(300), form=FORMS[form]):
        if len(batch.y):
            pieces.add(batch)
    sample = pieces.batch()
    assert_array_equal(np.asarray(getattr(sample.X, "matrix", sample.X)), whole.batch().X)
    assert_array_equal(sample.groups, whole.batch().X[:, 0])
    assert_array_equal(sample.y, labels[sample.groups])
    assert np.unique(sample.y, return_counts=True)[1].tolist() == [40, 10, 40]
    for label in set(labels):
        assert_allclose(
            sample.sample_weight[sample.y == label].sum(), weights[labels == label].sum()
        )


def test_merged_samples_stand_for_all_their_streams():
    parts = [Reservoir(seed=seed) for seed in range(3)]
    for part, batch in zip(parts, cut([20, 200]), strict=True):
        part.add(batch)
    sample = parts[0].merged(parts[1]).merged(parts[2]).batch()
    assert len(sample.y) == 90 and len(parts[0].batch().y) == 20
    assert_allclose(np.bincount(sample.y, sample.sample_weight), np.bincount(y))


def test_em_takes_a_sample_only_once_it_meets_a_gap():
    model = fit_batches(GaussianBayesClassifier(missing="em"), cut([100]), sample=True)
    assert_allclose(model.means_, [X[y == k].mean(axis=0) for k in range(3)])
    holed = X.copy()
    holed[250, 0] = np.nan
    with pytest.warns(UserWarning, match="sample of 90 of the 300 pixels"):
        fit_batches(model, cut([100], holed), sample=True, noun="pixel")
    assert_allclose(model.class_count_, np.bincount(y))


@pytest.mark.filterwarnings("ignore:.*rows have missing values")
@pytest.mark.parametrize("step", [2, 50])
def test_marginalize_equals_fit_with_many_gaps_or_few(monkeypatch, step):
    monkeypatch.setattr(_batches, "SAMPLE_ROWS", 300 if step == 2 else 90)
    holed, estimator = X.copy(), GaussianBayesClassifier(missing="marginalize")
    holed[::step, 0] = np.nan
    model = fit_batches(clone(estimator), cut([100], holed), sample=True)
    assert_allclose(model.covs_, clone(estimator).fit(holed, y).covs_)
    holed[251, 1] = np.inf
    with pytest.raises(ValueError, match="infinity at row 251"):
        fit_batches(estimator, cut([100], holed), sample=True)


def test_shares_of_the_sample_add_up():
    parts = [Reservoir(seed=seed, share=0.5) for seed in range(2)]
    for part, batch in zip(parts, cut([150]), strict=True):
        part.add(batch)
    assert [len(each.batch().y) for each in (parts[0], parts[0].merged(parts[1]))] == [45, 90]


def test_groups_reach_the_search_and_no_other():
    batches = list(cut([100], X, y, None, np.arange(300) // 100))
    search = gaussbayes.GaussianBayesClassifierCV(cv=GroupKFold(3), n_components=1)
    assert fit_batches(search, batches).score(X, y) > 0.6
    with pytest.raises(ValueError, match="groups"):
        fit_batches(search, cut([100]))
    fit_batches(GaussianBayesClassifier(shrinkage="ledoit_wolf"), batches)


def test_going_on_from_a_model():
    model = GaussianBayesClassifier().fit(X[y < 2], y[y < 2])
    fit_batches(model, cut([30], X[y == 2], y[y == 2]), resume=True)
    assert_allclose(model.covs_, GaussianBayesClassifier().fit(X, y).covs_)
    with pytest.raises(ValueError, match="cannot go on"):
        fit_batches(gaussbayes.GaussianMixtureClassifier(1).fit(X, y), cut([]), resume=True)


@pytest.mark.parametrize("reject", [None, 0.1])
@pytest.mark.parametrize("proba", [False, True])
def test_the_columns_are_those_of_the_methods(proba, reject):
    labels, costs = np.array(["x", "y", "z"])[y], [[0, 1, 1], [9, 0, 1], [1, 1, 0]]
    model = GaussianBayesClassifier(costs=costs).fit(X, labels).calibrate(X, labels)
    names, _, compute = result_columns(model, proba=proba, confidence=True, top_k=2, reject=reject)
    found, shares = dict(zip(names, compute(X), strict=True)), model.predict_proba(X)
    assert_array_equal(model.classes_[found["prediction"]], model.predict(X))
    assert_allclose(found["confidence"], shares[np.arange(300), found["prediction"]])
    assert_array_equal(found["top_2"], shares.argsort(axis=1)[:, 1])
    assert_allclose(found["top_1_proba"], shares.max(axis=1))
    assert ("proba_z" in found, "accepted" in found) == (proba, bool(reject))
    if reject:
        assert_array_equal(found["accepted"], model.classify(X, reject).accepted)


def test_importing_it_needs_no_other_library():
    code = (
        "import sys, gaussbayes._batches; print({'pyarrow', 'sklearn', 'pandas'} & {*sys.modules})"
    )
    assert run_python(code).stdout.strip() == "set()"
