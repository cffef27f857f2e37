"""What programs do around the estimators: labelled arguments, frames out, and warnings."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gaussbayes import GaussianBayesClassifier, GaussianNB, MixedNB
from oracle import Oracle
from support import STRUCTURES, blobs

X, y = blobs()
NAMES = np.array(["a", "b", "c"])[y]
FRAME = pd.DataFrame(X, columns=list("pqrs"))


@pytest.mark.parametrize("cls", [GaussianBayesClassifier, MixedNB])
class TestPriorsInASeries:
    @pytest.mark.parametrize("classes", [["a", "b", "c"], [0, 1, 2], [1, 2, 3]])
    def test_labels_count_and_not_positions(self, cls, classes):
        priors = pd.Series(np.repeat(classes, [2, 1, 7])).value_counts(normalize=True)
        assert_allclose(cls(priors=priors).fit(X, np.array(classes)[y]).priors_, [0.2, 0.1, 0.7])

    def test_an_index_that_counts_is_a_sequence_and_one_that_names_no_class_is_refused(self, cls):
        priors = pd.Series([0.2, 0.1, 0.7])
        assert_allclose(cls(priors=priors).fit(X, y + 1).priors_, priors)
        with pytest.raises(ValueError, match="An array goes by position"):
            cls(priors=priors.set_axis(list("zyx"))).fit(X, y + 1)

    def test_a_ridge_goes_by_the_names_of_the_columns(self, cls):
        ridge = pd.Series([9.0, 0, 0, 0], list("sqrp"))
        expected = cls(ridge=[0, 0, 0, 9.0]).fit(FRAME, y).predict_proba(FRAME)
        assert_allclose(cls(ridge=ridge).fit(FRAME, y).predict_proba(FRAME), expected)
        with pytest.raises(ValueError, match="ridge is labelled"):
            cls(ridge=ridge.rename({"s": "t"})).fit(FRAME, y)

    @pytest.mark.parametrize("change", [{"priors": [0.1, 0.1, 0.8]}, {"costs": 9 - np.tri(3) * 9}])
    def test_an_argument_that_is_set_takes_effect(self, cls, change):
        model, expected = cls().fit(X, y), cls(**change).fit(X, y).predict(X)
        assert (model.predict(X) != expected).any()
        assert_array_equal(model.set_params(**change).predict(X), expected)

    def test_other_labels(self, cls):
        with pytest.raises(ValueError, match=r"no entry for the classes \['c'\]"):
            cls(priors=pd.Series([0.2, 0.1, 0.7], list("abC"))).fit(X, NAMES)


def test_costs_in_a_frame_are_read_by_label():
    costs = pd.DataFrame([[0, 1, 1], [9, 0, 9], [3, 1, 0]], list("abc"), list("abc"))
    expected = np.array(list("abc"))[(Oracle(X, y).proba(X) @ costs.to_numpy()).argmin(axis=1)]
    model = GaussianBayesClassifier(costs=costs.loc[list("cab"), list("bac")])
    assert_array_equal(model.fit(X, NAMES).predict(X), expected)
    with pytest.raises(ValueError, match="has to name each of"):
        model.fit(X, np.array(list("abC"))[y])


def test_known_parameters_ignore_the_priors_of_other_classes():
    priors = {0: 0.1, 1: 0.3, 2: 0.6}
    model = GaussianBayesClassifier.from_parameters([[0], [1]], [[1]], priors)
    assert_allclose(model.priors_, [0.25, 0.75])


@pytest.mark.parametrize("structure", STRUCTURES.values(), ids=STRUCTURES)
def test_a_pipeline_of_frames(structure):
    pipeline = make_pipeline(StandardScaler(), GaussianBayesClassifier(**structure))
    expected = clone(pipeline).fit(X, y).predict_proba(X)
    pipeline.set_output(transform="pandas")
    assert_allclose(pipeline.fit(FRAME, y).predict_proba(FRAME), expected)


def test_fisher_scores_as_a_frame():
    frame = FRAME.set_axis(np.arange(300) + 7)
    model = clone(GaussianBayesClassifier(shared_cov=True).set_output(transform="pandas"))
    scores = model.fit_transform(frame, y)
    assert scores.index.equals(frame.index)
    assert list(scores) == ["gaussianbayesclassifier0", "gaussianbayesclassifier1"]
    assert_allclose(scores, GaussianBayesClassifier(shared_cov=True).fit_transform(X, y))


@pytest.mark.parametrize("cls", [GaussianBayesClassifier, GaussianNB])
@pytest.mark.parametrize(
    "convert",
    [
        lambda cells: pd.DataFrame(cells).astype(str),
        lambda cells: pl.DataFrame(cells).cast(pl.String),
        lambda cells: pl.DataFrame(cells).cast(pl.Int128),
    ],
)
def test_numbers_in_columns_that_numpy_cannot_view(cls, convert):
    cells = np.round(100 * X).astype(int)
    expected = cls().fit(cells, y).predict_proba(cells)
    model = cls().fit(convert(cells), pl.Series(y).cast(pl.Int128))
    assert_allclose(model.predict_proba(convert(cells)), expected)


@pytest.mark.parametrize("cls", [GaussianBayesClassifier, MixedNB])
def test_the_wrong_container_is_named(cls):
    with pytest.raises(TypeError, match=r"lazy frame.*collect"):
        cls().fit(pl.DataFrame(X).lazy(), y)
    with pytest.raises(ValueError, match="classes should be a 1d array, got a set"):
        cls().partial_fit(X, y, classes={0, 1, 2})


@pytest.mark.parametrize(
    "call",
    [
        lambda: GaussianBayesClassifier(pooling=0).fit(X[:9], y[:9]),
        lambda: GaussianBayesClassifier(pooling=0).partial_fit(X[:9], y[:9]).predict(X),
        lambda: GaussianBayesClassifier(pooling=0).partial_fit(X[:9], y[:9]).covs_,
        lambda: GaussianNB().fit(FRAME, y).predict(X),
        lambda: MixedNB(ridge=0).partial_fit(y[:, None], y).predict(y[:, None]),
    ],
)
def test_a_warning_points_at_the_caller(call):
    with pytest.warns(UserWarning) as caught:
        call()
    assert [warning.filename for warning in caught] == [__file__]
