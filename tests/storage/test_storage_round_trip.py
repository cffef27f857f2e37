import datetime as dt
import enum
import os
import sys
import uuid
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from sklearn import discriminant_analysis, naive_bayes
from sklearn.covariance import OAS, ShrunkCovariance
from storage_support import ESTIMATORS, data_for, fitted, reloaded, unpack

import gaussbayes
from gaussbayes import GaussianBayesClassifier
from support import STRUCTURES, blobs, run_python


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.model"


def objects(*items):
    return np.fromiter(items, object)


def assert_identical(actual, expected):
    """Equal, and of the same types all the way down."""
    assert type(actual) is type(expected)
    if isinstance(expected, np.ndarray):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        assert_identical(list(actual.ravel()), list(expected.ravel()))
    elif isinstance(expected, dict):
        assert_identical(list(actual.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_identical(*pair)
    else:
        assert repr(actual) == repr(expected)  # Tells -0.0 from 0.0, and takes NaN for NaN.
        assert actual == expected or expected != expected


def test_every_estimator_is_covered():
    public = [getattr(gaussbayes, name) for name in gaussbayes.__all__]
    public.remove(gaussbayes.GaussianBayesClassifierCV)  # Its file is that of the chosen model.
    assert {kind.__name__ for kind in public if hasattr(kind, "fit")} == set(ESTIMATORS)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_predictions_and_attributes_are_identical(name, backend, path):
    X, y = data_for(name)
    model = getattr(gaussbayes, name)(backend=backend).fit(X, y)
    loaded = reloaded(model, path)
    assert type(loaded) is type(model)
    assert_identical(loaded.get_params(), model.get_params())
    for method in ("predict", "predict_proba", "predict_log_proba"):
        assert_identical(getattr(loaded, method)(X), getattr(model, method)(X))
    for attribute in dir(model):
        if attribute.endswith("_") and attribute[0] != "_" and hasattr(model, attribute):
            assert_identical(getattr(loaded, attribute), getattr(model, attribute))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_learning_goes_on_after_loading(name, path):
    X, y = data_for(name)
    model = getattr(gaussbayes, name)()
    if not hasattr(model, "partial_fit"):
        loaded = reloaded(model.fit(X[:50], y[:50]), path).fit(X, y)
        return assert_identical(loaded.predict_proba(X), model.fit(X, y).predict_proba(X))
    loaded = reloaded(model.partial_fit(X[:50], y[:50], np.unique(y)), path)
    assert_identical(
        loaded.partial_fit(X[50:], y[50:]).predict_proba(X),
        model.partial_fit(X[50:], y[50:]).predict_proba(X),
    )
    assert loaded.class_count_.tolist() == [30, 30, 30]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimator_that_is_not_fitted(name, path):
    model = getattr(gaussbayes, name)(n_jobs=3)
    assert_identical(vars(reloaded(model, path)), vars(model))


@pytest.mark.parametrize(
    "arguments",
    [
        *STRUCTURES.values(),
        {"shrinkage": "ledoit_wolf", "unbiased": True},
        {"shared_cov": np.True_, "rank": np.int8(1), "pooling": np.float32(0.5)},
        {"priors": {0: 0.2, 1: 0.3, 2: 0.4, 7: 0.1}, "costs": 1 - np.eye(3, dtype=int)},
        {"priors": (0.5, 0.5, 0), "ridge": [1, 2, 3, 4], "singular": "pinv", "dtype": "float32"},
    ],
    ids=str,
)
def test_gaussian_settings(arguments, path):
    X, y = blobs()
    model = GaussianBayesClassifier(**arguments).fit(X, y)
    loaded = reloaded(model, path)
    assert_identical(loaded.get_params(), model.get_params())
    assert_identical(list(loaded.classify(X)), list(model.classify(X)))
    assert_identical(loaded.refit(ridge=0.1).covs_, model.refit(ridge=0.1).covs_)


def test_a_model_from_parameters(path):
    model = GaussianBayesClassifier.from_parameters([[0, 0], [1, 2]], np.eye(2), [0.3, 0.7])
    assert_identical(reloaded(model, path).sample(9, 0), model.sample(9, 0))


def test_statistics_that_cannot_be_solved_yet_are_kept(path):
    X, y = blobs()
    model = GaussianBayesClassifier(ridge=0, singular="raise").partial_fit(X[:5], y[:5])
    loaded = reloaded(model, path).partial_fit(X[5:], y[5:])
    assert_identical(loaded.covs_, model.partial_fit(X[5:], y[5:]).covs_)


PARIS = ZoneInfo("Europe/Paris")
LABELS = {
    "text": np.array(["", 'a"\\\n', "é😀\ud800"]),
    "text objects": objects("a\0", "\ud83d\ude00", "😀"),
    "bytes": np.array([b"\xff", b"a\0b", b""]),
    "bytes objects": objects(b"\xff", b"a\0", b"a"),
    "booleans": np.array([True, False]),
    "int8": np.array([-128, 0, 127], np.int8),
    "uint64": np.array([0, 2**64 - 2, 2**64 - 1], np.uint64),
    "huge": objects(-(2**53) - 1, 2**64, 10**400),
    "floats": np.array([-1e300, 0, 3]),
    "float16": np.array([1, 2], np.float16),
    "longdouble": np.array([1, 2**62, 2**62 + 1024], np.longdouble),
    "mixed numbers": objects(False, 1, 2.0, np.int16(3), np.float32(4)),
    "datetime64": np.array(["1066-10-14", "2024-02-29"], "M8[D]"),
    "nanoseconds": np.array([1, 2**62], "M8[ns]"),
    "timedelta64": np.array([-1, 3], "m8[15m]"),
    "dates": objects(dt.date.min, dt.date(2024, 2, 29)),
    "datetimes": objects(*(dt.datetime(2024, m, 1, microsecond=7, tzinfo=PARIS) for m in (1, 7))),
    "times": objects(dt.time(1), dt.time(2, 3, 4, 5)),
    "timedeltas": objects(dt.timedelta(-1, 2, 3), dt.timedelta.max),
    "decimals": objects(Decimal("1.0"), Decimal("2E+30")),
    "fractions": objects(Fraction(1, 3), Fraction(2**70)),
    "uuids": objects(uuid.UUID(int=1), uuid.UUID(int=2**127)),
    "tuples": objects(("a", 1), ("a", 2)),
    "timestamps": objects(pd.Timestamp("2024-01-01 00:00:00.000000001"), pd.Timestamp("2025")),
    "pandas spans": objects(pd.Timedelta(1), pd.Timedelta(days=2)),
    "periods": objects(pd.Period("2024Q1"), pd.Period("2024Q2")),
    "intervals": objects(pd.Interval(0.0, 1.5), pd.Interval(1.5, np.inf)),
    "variable width": np.array(["a", "b" * 100], "T"),
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels_come_back_as_they_went_in(kind, path):
    labels = LABELS[kind]
    X, codes = blobs(classes=len(labels))
    priors = dict.fromkeys(labels, 1 / len(labels))
    model = GaussianBayesClassifier(priors=priors).fit(X, labels[codes])
    loaded = reloaded(model, path)
    assert_identical(loaded.classes_, np.sort(labels))
    assert_identical(loaded.predict(X), model.predict(X))
    assert loaded.priors == priors
    assert len(loaded.partial_fit(X, labels[codes]).classes_) == len(labels)


@pytest.mark.parametrize("name", ESTIMATORS[1:])
def test_every_estimator_keeps_every_kind_of_label(name, path):
    X, _ = data_for(name)
    for labels in LABELS.values():
        model = getattr(gaussbayes, name)().fit(X, labels[np.arange(len(X)) % len(labels)])
        assert_identical(reloaded(model, path).predict(X), model.predict(X))


def test_categories_of_every_kind(path):
    y = np.arange(12) % 2
    X = np.column_stack(
        [objects(*labels)[np.arange(12) % len(labels)] for labels in LABELS.values()]
    )
    model = gaussbayes.MixedNB(["categorical"] * len(LABELS)).fit(X, y)
    loaded = reloaded(model, path)
    assert_identical(loaded.predict_proba(X), model.predict_proba(X))
    assert_identical(
        loaded.partial_fit(X, y).predict_proba(X), model.partial_fit(X, y).predict_proba(X)
    )


@pytest.mark.parametrize("name", ESTIMATORS[1:-2])
def test_a_model_from_scikit_learn_with_renamed_classes(name, path):
    X, y = data_for(name)
    theirs = (getattr(naive_bayes, name, None) or getattr(discriminant_analysis, name))().fit(X, y)
    model = gaussbayes.from_sklearn(theirs)
    model.classes_ = theirs.classes_ = np.array(["z", "a", "m"])
    loaded = reloaded(model, path)
    assert_identical(loaded.predict_proba(X), model.predict_proba(X))
    assert_identical(loaded.predict(X), theirs.predict(X))


def test_what_would_not_load_is_not_saved(path):
    model = fitted("GaussianNB")[0]
    model.feature_names_in_ = np.array(["a"], object)
    with pytest.raises(ValueError, match="feature_names_in_"):
        model.save(path)
    assert not path.exists()


def test_members_of_an_enumeration_come_back_as_their_values(path):
    X, codes = blobs(classes=2)
    for base, values in ((int, [1, 2]), (str, ["x", "y"])):
        members = enum.Enum("Members", dict(zip("AB", values, strict=True)), type=base)
        model = GaussianBayesClassifier().fit(X, objects(*members)[codes])
        assert_identical(reloaded(model, path).classes_, objects(*values))


PLAIN = st.one_of(
    st.none(), st.booleans(), st.integers(), st.floats(), st.text(st.characters()), st.binary()
)
TYPES = st.one_of(
    npst.boolean_dtypes(),
    *(
        dtypes(endianness="=")
        for dtypes in (
            npst.integer_dtypes,
            npst.unsigned_integer_dtypes,
            npst.floating_dtypes,
            npst.unicode_string_dtypes,
            npst.datetime64_dtypes,
        )
    ),
)
VALUES = st.recursive(
    PLAIN | npst.arrays(TYPES, npst.array_shapes(min_dims=0, min_side=0, max_side=3)),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.tuples(inner, inner),
        st.dictionaries(st.sampled_from(["array", "dict", "", 1, (2, "a"), None]), inner),
    ),
    max_leaves=8,
)


@given(VALUES)
def test_any_plain_value_survives(tmp_path, value):
    model = GaussianBayesClassifier(priors=value)
    assert_identical(reloaded(model, tmp_path / "a.model").priors, value)


def test_array_likes_as_arguments(path):
    X, y = blobs()
    priors = pd.Series([0.2, 0.3, 0.5], [2, 0, 1])
    costs = pd.DataFrame(1 - np.eye(3), [1, 2, 0], [1, 2, 0])
    model = GaussianBayesClassifier(priors=priors, costs=costs, ridge=pl.Series([0.0, 1, 2, 3]))
    loaded = reloaded(model.fit(X, y), path)
    pd.testing.assert_series_equal(loaded.priors, priors)
    pd.testing.assert_frame_equal(loaded.costs, costs)
    assert_identical(loaded.ridge, np.arange(4.0))
    assert_identical(loaded.fit(X, y).predict(X), model.predict(X))


def test_pandas_arguments_load_without_pandas(path, monkeypatch):
    GaussianBayesClassifier(priors=pd.Series([0.25, 0.75])).save(path)
    monkeypatch.setitem(sys.modules, "pandas", None)
    assert_identical(gaussbayes.load(path).priors, np.array([0.25, 0.75]))


def test_byte_order_and_layout_leave_no_trace(path):
    costs = np.arange(9.0).reshape(3, 3)
    files = []
    for variant in (costs.astype("<f8"), costs.astype(">f8"), np.asfortranarray(costs)):
        assert_identical(reloaded(GaussianBayesClassifier(costs=variant), path).costs, costs)
        files.append(path.read_bytes())
    assert len(set(files)) == 1


def test_the_file_is_as_documented(path):
    model, X, y = fitted("GaussianBayesClassifier")
    model.save(path)
    header, data = unpack(path.read_bytes())
    assert header["estimator"] == "GaussianBayesClassifier"
    assert header["written_by"] == gaussbayes.__version__
    means = header["state"]["_fit"]["dict"]["moments"]["dict"]["means"]["array"]
    assert (means["dtype"], means["shape"]) == ("<f8", [3, 3])
    stored = np.frombuffer(data, "<f8", 9, means["offset"]).reshape(3, 3)
    np.testing.assert_allclose(stored, X.groupby(y).mean())


@pytest.mark.parametrize("name", ESTIMATORS)
def test_saving_again_gives_the_same_bytes(name, path):
    loaded = reloaded(fitted(name)[0], path)
    first = path.read_bytes()
    loaded.save(path)
    assert path.read_bytes() == first


def test_output_configuration_is_kept(path):
    model, X, _ = fitted("LinearDiscriminantAnalysis")
    model.set_output(transform="pandas")
    pd.testing.assert_frame_equal(reloaded(model, path).transform(X), model.transform(X))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_metadata_requests_are_kept(name, path):
    with sklearn.config_context(enable_metadata_routing=True):
        model = fitted(name)[0].set_score_request(sample_weight="importance")
    routing = reloaded(model, path).get_metadata_routing()
    assert routing.score.requests == {"sample_weight": "importance"}
    assert str(routing) == str(model.get_metadata_routing())


@pytest.mark.parametrize("inner", [OAS(store_precision=False), ShrunkCovariance(shrinkage=0.3)])
def test_a_covariance_estimator_of_scikit_learn(inner, path):
    X, y = blobs()
    model = gaussbayes.LinearDiscriminantAnalysis("lsqr", covariance_estimator=inner).fit(X, y)
    loaded = reloaded(model, path)
    assert repr(loaded.covariance_estimator) == repr(inner)
    assert_identical(loaded.predict_proba(X), model.predict_proba(X))
    np.testing.assert_allclose(loaded.fit(X, y).covariance_, model.covariance_, rtol=1e-13)


def test_what_cannot_be_stored_is_named_and_the_old_file_stays(path):
    class Custom(OAS):
        pass

    class Derived(GaussianBayesClassifier):
        pass

    path.write_bytes(b"old")
    for model, words in [
        (
            gaussbayes.LinearDiscriminantAnalysis(covariance_estimator=Custom()),
            "covariance_estimator holds an object of type .*Custom",
        ),
        (GaussianBayesClassifier(priors={print: 1}), "priors holds an object"),
        (GaussianBayesClassifier(costs=np.zeros(2, "i4,i4")), "costs holds an array"),
        (Derived(), "not a Derived"),
    ]:
        with pytest.raises(TypeError, match=words):
            model.save(path)
    assert path.read_bytes() == b"old"
    assert os.listdir(path.parent) == [path.name]


@pytest.mark.parametrize("error", [OSError("disk full"), KeyboardInterrupt()])
def test_an_interrupted_save_leaves_the_old_file(path, monkeypatch, error):
    def fail(descriptor):
        raise error

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(error)):
        GaussianBayesClassifier().save(path)
    assert path.read_bytes() == b"old"
    assert os.listdir(path.parent) == [path.name]


def test_a_native_model_opens_without_the_extension(path):
    X, y = blobs()
    model = GaussianBayesClassifier(backend="native").fit(X, y)
    model.save(path)
    code = """
        import sys
        sys.modules["gaussbayes._engine._core_baseline"] = None
        import gaussbayes
        model = gaussbayes.load(sys.argv[1])
        print(model.backend_, model.predict_proba([[0, 0, 0, 0]])[0, 0])
    """
    backend, probability = run_python(code, path).stdout.split()
    assert backend == "numpy"
    assert float(probability) == pytest.approx(model.predict_proba([[0, 0, 0, 0]])[0, 0], 1e-10)
