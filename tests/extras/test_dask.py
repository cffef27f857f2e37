import os
import time

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_worker
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import gaussbayes
import gaussbayes.dask as gd
from gaussbayes import GaussianBayesClassifier
from gaussbayes._engine import threads
from support import STRUCTURES, blobs, run_python

PRIORS = [0.5, 0.3, 0.2]
COSTS = [[0, 1, 4], [1, 0, 1], [2, 1, 0]]
MERGEABLE = [
    *(("GaussianBayesClassifier", flags) for flags in STRUCTURES.values()),
    ("GaussianBayesClassifier", {"priors": PRIORS, "costs": COSTS, "unbiased": True}),
    ("GaussianBayesClassifier", {"priors": dict(enumerate(PRIORS)), "shrinkage": "oas"}),
    ("GaussianBayesClassifier", {"shared_cov": True, "rank": 1, "backend": "numpy"}),
    ("GaussianNB", {"priors": PRIORS, "var_smoothing": 0.1}),
    ("BernoulliNB", {"class_prior": PRIORS, "binarize": 1.5}),
    ("CategoricalNB", {"class_prior": PRIORS}),
    ("MultinomialNB", {"class_prior": PRIORS}),
    ("ComplementNB", {"norm": True}),
    ("MixedNB", {"priors": PRIORS, "kinds": ["gaussian", "categorical", "gaussian", "gaussian"]}),
]


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def sorted_counts(seed=0):
    """Small whole numbers, which suit every estimator, sorted so that partitions lack classes."""
    X, y = blobs(rows=40, seed=seed)
    order = np.argsort(y, kind="stable")
    return np.abs(2 * X[order]).round(), y[order]


def cut(values, lengths):
    return da.from_array(values, chunks=(tuple(lengths), *values.shape[1:]))


def cut_frame(frame, lengths):
    bounds = np.cumsum([0, *lengths])
    return dd.from_map(lambda i: frame.iloc[bounds[i] : bounds[i + 1]], range(len(lengths)))


def assert_same_model(model, expected, X):
    np.testing.assert_array_equal(model.classes_, expected.classes_)
    np.testing.assert_allclose(model.class_count_, expected.class_count_, rtol=1e-12)
    np.testing.assert_allclose(
        model.predict_joint_log_proba(X), expected.predict_joint_log_proba(X), rtol=1e-9
    )
    np.testing.assert_array_equal(model.predict(X), expected.predict(X))


def lengths_of(total):
    cuts = st.lists(st.integers(0, total), max_size=8)
    return cuts.map(lambda places: np.diff([0, *sorted(places), total]).tolist())


@pytest.mark.parametrize(("name", "arguments"), MERGEABLE, ids=str)
def test_fit_equals_a_single_fit(name, arguments):
    X, y = sorted_counts()
    lengths = [0, 1, 9, 0, 30, 25, 5, 50, 0]
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    weights[:10] = weights[65:70] = 0
    X[66, 1] = 25  # A category that only a row without weight has.
    estimator = getattr(gaussbayes, name)(**arguments)
    for w in (None, weights):
        expected = clone(estimator).fit(X, y, sample_weight=w)
        parts = [None if values is None else cut(values, lengths) for values in (X, y, w)]
        assert gd.fit(estimator, *parts) is estimator
        assert_same_model(estimator, expected, X)
        assert estimator.get_params() == expected.get_params()


@given(lengths_of(120), lengths_of(120), st.sampled_from(["array", "frame", "memory"]), st.data())
def test_any_partitions_give_the_same_model(lengths, other_lengths, kind, data):
    X, y = sorted_counts(data.draw(st.integers(0, 9)))
    y = np.array(["a", "bb", "ccc"])[y]
    if kind == "frame" and len(lengths) == len(other_lengths):
        other_lengths = lengths
    labels = {"array": cut(y, other_lengths), "memory": y.tolist()}.get(kind)
    labels = cut_frame(pd.Series(y), other_lengths) if labels is None else labels
    model = gd.fit(GaussianBayesClassifier(), cut(X, lengths), labels)
    expected = GaussianBayesClassifier().fit(X, y)
    assert_same_model(model, expected, X)
    np.testing.assert_array_equal(gd.predict(model, cut(X, lengths)), expected.predict(X))


@pytest.mark.parametrize(("name", "arguments"), MERGEABLE[-5:], ids=str)
def test_a_class_that_has_no_weight_is_kept(name, arguments):
    X, y = sorted_counts()
    estimator, weights = getattr(gaussbayes, name)(**arguments), (y > 0).astype(float)
    model = gd.fit(clone(estimator), cut(X, [40, 40, 40]), y, weights)
    assert_same_model(model, estimator.fit(X, y, weights), X)
    assert model.class_count_.tolist() == [0, 40, 40]


@pytest.mark.filterwarnings("ignore:.*rows have missing values")
def test_a_partition_of_nothing_but_gaps():
    X, y = sorted_counts()
    X[:5, 0] = np.nan
    estimator = GaussianBayesClassifier(missing="marginalize")
    model = gd.fit(clone(estimator), cut(X, [5, 55, 60]), y)
    assert_same_model(model, estimator.fit(X, y), X)
    X[:20, 0] = np.nan
    with pytest.raises(ValueError, match="missing='em'"):
        gd.fit(estimator, cut(X, [5, 55, 60]), y)


def test_each_partition_is_read_once_and_no_other():
    X, y = blobs()
    reads = []
    table = cut(np.column_stack([X, y]), [100, 100, 100])
    table = table.map_blocks(lambda b, block_id: reads.append(block_id[0]) or b, meta=X[:0])
    gd.fit(GaussianBayesClassifier(), table[:200, :4], table[:200, 4])
    assert sorted(reads) == [0, 1]


def test_arrays_cut_by_column_or_of_unknown_length():
    X, y = blobs()
    rows, labels = da.from_array(X, chunks=(70, 3)), da.from_array(y, chunks=70)
    keep = X[:, 0] > 0
    rows, labels = (values[da.from_array(keep, chunks=70)] for values in (rows, labels))
    expected = GaussianBayesClassifier().fit(X[keep], y[keep])
    for given_labels in (labels, y[keep]):
        assert_same_model(gd.fit(GaussianBayesClassifier(), rows, given_labels), expected, X)
    np.testing.assert_allclose(
        gd.predict_proba(expected, rows).compute(), expected.predict_proba(X[keep])
    )


@pytest.mark.parametrize("label_type", ["str", "category"])
def test_frames_keep_names_index_and_types(label_type):
    X, y = sorted_counts()
    table = pd.DataFrame(X, columns=list("abcd"), index=np.arange(120) * 3)
    table["label"] = pd.Series(np.array(["x", "y", "z"])[y], table.index).astype(label_type)
    table["kept"] = np.arange(120) // 20 != 1  # Empties the second partition.
    frame = dd.from_pandas(table, npartitions=6)
    frame, table = (t[t["kept"]] for t in (frame, table))
    features = list("abcd")
    model = gd.fit(GaussianBayesClassifier(), frame[features], frame["label"])
    expected = GaussianBayesClassifier().fit(table[features], table["label"])
    assert model.feature_names_in_.tolist() == features
    assert_same_model(model, expected, table[features])

    labels, proba = gd.predict(model, frame[features]), gd.predict_proba(model, frame[features])
    assert labels.divisions == proba.divisions == frame.divisions
    assert labels.dtype == labels.compute().dtype
    pd.testing.assert_series_equal(
        labels.compute(),
        pd.Series(expected.predict(table[features]), table.index, name="prediction"),
    )
    pd.testing.assert_frame_equal(
        proba.compute(),
        pd.DataFrame(expected.predict_proba(table[features]), table.index, ["x", "y", "z"]),
    )


def test_mixed_columns_whose_categories_differ_between_partitions():
    X, y = sorted_counts()
    towns = [f"town {code}" for code in X[:, 2]]
    table = pd.DataFrame({"size": X[:, 0], "flag": X[:, 1] > 1, "town": towns})
    table.loc[:19, "size"] = np.nan
    frame = dd.from_pandas(table, npartitions=6)
    model = gd.fit(gaussbayes.MixedNB(), frame, y)
    expected = gaussbayes.MixedNB().fit(table, y)
    assert_same_model(model, expected, table)
    np.testing.assert_allclose(
        gd.predict_proba(model, frame).compute(), expected.predict_proba(table)
    )


@pytest.mark.parametrize("lengths", [[7] * 20, [70, 70], [110, 30]], ids=len)
def test_identifiers_are_not_learnt_from_small_partitions(lengths):
    y = np.arange(140) % 2
    table = pd.DataFrame(
        {"mail": [f"{i}@example.org" for i in range(140)], "x": np.sin(range(140))}
    )
    with pytest.raises(ValueError, match="'mail' has another text"):
        gd.fit(gaussbayes.MixedNB(), cut_frame(table, lengths), y)
    for kind in "ignored", "categorical":
        model = gd.fit(gaussbayes.MixedNB({"mail": kind}), cut_frame(table, lengths), y)
        assert model.kinds_[0] == kind


def test_parquet_files_and_shuffled_rows(tmp_path):
    X, y = blobs(d=12)
    table = pd.DataFrame(X).add_prefix("x").assign(label=y)
    dd.from_pandas(table, npartitions=12).to_parquet(tmp_path)
    features = list(table.columns[:-1])
    expected = GaussianBayesClassifier().fit(table[features], y)
    for frame in (dd.read_parquet(tmp_path), dd.read_parquet(tmp_path).shuffle("x0")):
        model = gd.fit(GaussianBayesClassifier(), frame[features], frame["label"])
        assert_same_model(model, expected, table[features])
        scored = frame.assign(prediction=gd.predict(model, frame[features])).compute()
        assert len(scored) == len(table)
        np.testing.assert_array_equal(scored["prediction"], expected.predict(scored[features]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_prediction_is_lazy_and_knows_its_shape(dtype):
    X, y = sorted_counts()
    X, reads = X.astype(dtype), []
    model = GaussianBayesClassifier().fit(X, y)
    expected = model.predict_proba(X)
    rows = cut(X, [50, 0, 70]).map_blocks(lambda block: reads.append(1) or block, meta=X[:0])
    proba, labels = gd.predict_proba(model, rows), gd.predict(model, rows)
    assert not reads
    assert (proba.chunks, proba.dtype) == (((50, 0, 70), (3,)), expected.dtype)
    assert (labels.chunks, labels.dtype) == (((50, 0, 70),), y.dtype)
    model.fit(X, y[::-1])
    np.testing.assert_allclose(proba.compute(), expected, atol=1e-6)
    assert proba.compute().dtype == expected.dtype


@pytest.mark.parametrize(
    "name", ["GaussianNB", "LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"]
)
def test_every_estimator_predicts(name):
    X, y = blobs()
    model = getattr(gaussbayes, name)().fit(X, y)
    rows = da.from_array(X.astype(np.float32), chunks=(70, 4))
    proba, expected = gd.predict_proba(model, rows), model.predict_proba(rows.compute())
    assert proba.dtype == expected.dtype
    np.testing.assert_allclose(proba.compute(), expected, atol=1e-6)


def test_mistakes_are_named_and_change_nothing():
    X, y = sorted_counts()
    model = GaussianBayesClassifier().fit(X, y)
    before, rows, holed = model.predict_proba(X), cut(X, [60, 60]), X.copy()
    holed[65, 2] = np.nan
    holed, other = cut(holed, [60, 60]), cut_frame(pd.Series(y), [50, 70])
    for error, words, arguments in [
        (ValueError, r"partition 1: .*row 5, column 2", (holed, y)),
        (ValueError, r"partition 1: .*row 5, column 2", (holed, y, np.arange(120) < 60)),
        (ValueError, "X has 120 rows, but y has 119", (rows, y[1:])),
        (ValueError, "Partition them alike", (rows, other)),
        (ValueError, "y must be a vector", (rows, None)),
        (ValueError, "No row with weight", (rows, y, np.zeros(120))),
        (ValueError, "sample_weight must be finite", (rows, y, -np.ones(120))),
        (ValueError, "no rows", (rows[:0], y[:0])),
        (ValueError, "2 dimensions", (rows[:, 0], y)),
        (TypeError, "Dask array", (X, y)),
    ]:
        with pytest.raises(error, match=words):
            gd.fit(model, *arguments)
    np.testing.assert_array_equal(model.predict_proba(X), before)

    with pytest.raises(ValueError, match="one number for each of the 3 classes"):
        gd.fit(GaussianBayesClassifier(priors=[0.5, 0.5]), rows, y)
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        gd.fit(GaussianBayesClassifier(ridge=0, singular="raise"), rows[:, [0, 0]], y)
    with pytest.raises(NotFittedError):
        gd.predict(GaussianBayesClassifier(), rows)
    with pytest.raises(ValueError, match="X has 3 features"):
        gd.predict(model, rows[:, :3])
    with pytest.raises(ValueError, match=r"partition 1: .*row 5, column 2"):
        gd.predict(model, holed).compute()


@pytest.mark.parametrize("name", ["GaussianBayesClassifier", "GaussianNB", "MixedNB"])
def test_a_loaded_model_predicts_as_its_estimator_does(tmp_path, name):
    X, y = blobs(rows=40)
    getattr(gaussbayes, name)().fit(X, y).save(tmp_path / "model")
    estimator, model = (
        gaussbayes.load(tmp_path / "model"),
        gaussbayes.load_model(tmp_path / "model"),
    )
    rows = cut(X, [50, 0, 70])
    np.testing.assert_array_equal(gd.predict(model, rows), estimator.predict(X))
    sent = cloudpickle.loads(cloudpickle.dumps(gd.predict_proba(model, rows)))  # As to a worker.
    np.testing.assert_allclose(sent, estimator.predict_proba(X), atol=1e-12)


def test_a_loaded_model_picks_its_columns_by_name(tmp_path):
    X, y = blobs(rows=40)
    table = pd.DataFrame(X.astype(np.float32), columns=list("abcd"))
    estimator = GaussianBayesClassifier().fit(table, y)
    estimator.save(tmp_path / "model")
    model = gaussbayes.load_model(tmp_path / "model")
    frame = dd.from_pandas(table.iloc[:, ::-1].assign(note="text"), npartitions=3)
    np.testing.assert_array_equal(gd.predict(model, frame).compute(), estimator.predict(table))
    proba = gd.predict_proba(model, frame).compute()
    assert set(proba.dtypes) == {np.dtype(np.float32)}
    np.testing.assert_allclose(proba, estimator.predict_proba(table), atol=1e-6)
    with pytest.raises(ValueError, match="now missing:\n- b"):
        gd.predict(model, frame.drop(columns="b"))


@pytest.mark.parametrize(
    "estimator",
    [
        GaussianBayesClassifier(shrinkage="ledoit_wolf", priors=PRIORS),
        GaussianBayesClassifier(missing="em"),
        gaussbayes.GaussianMixtureClassifier(2),
    ],
    ids=["ledoit_wolf", "em", "mixture"],
)
def test_an_estimator_that_needs_its_rows_gets_them(estimator):
    X, y = sorted_counts()
    X[100, 1] = np.nan if estimator.missing == "em" else 3
    table, lengths = pd.DataFrame(X, columns=list("abcd")), [0, 30, 1, 9, 50, 30]
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    model = gd.fit(clone(estimator), cut_frame(table, lengths), y, weights)
    expected = clone(estimator).fit(table, y, weights).predict_joint_log_proba(table)
    np.testing.assert_allclose(model.predict_joint_log_proba(table), expected, rtol=1e-9)


def test_an_estimator_that_cannot_merge_is_refused():
    X, y = sorted_counts()
    with pytest.raises(TypeError, match="no statistics that can be merged"):
        gd.fit(gaussbayes.LinearDiscriminantAnalysis(), cut(X, [120]), y)


@pytest.mark.parametrize(("n_jobs", "expected"), [(None, 1), (-1, 1), (3, 3)])
def test_a_task_takes_one_thread_unless_told_otherwise(monkeypatch, n_jobs, expected):
    counts = []

    def counting(n_jobs):
        counts.append(threads.thread_count(n_jobs))
        return counts[-1]

    X, y = blobs(rows=200_000)  # The core asks only about work that is worth threads.
    rows = da.from_array(X, chunks=(300_000, 4))
    estimator = GaussianBayesClassifier(diagonal=True, backend="native", n_jobs=n_jobs)
    monkeypatch.setattr(gaussbayes._engine, "thread_count", counting)
    gd.fit(estimator, rows, y)
    assert counts[:2] == [expected] * 2
    labels = gd.predict(estimator, rows)
    counts.clear()
    labels.compute()
    assert counts == [expected] * 2
    assert estimator.n_jobs == n_jobs


def test_without_dask_the_extra_is_named():
    code = """
        import sys
        sys.modules["dask"] = None
        try:
            import gaussbayes.dask
        except ImportError as error:
            print(error)
    """
    assert "gaussbayes[dask]" in run_python(code).stdout


@pytest.fixture
def client():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            memory_limit=None,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client
        # Closing the cluster while it replaces a lost worker can time out on a busy machine.
        client.wait_for_workers(2, timeout=300)


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker(client, tmp_path):
    X, y = blobs(rows=400)
    X, y = X[np.argsort(y)], np.sort(y)

    def read(block, folder, block_id=None):
        """Note who reads each block. Once a worker holds several results, it dies, once."""
        get_worker()
        with open(folder / f"{os.getpid()}.log", "a+") as log:
            print(block_id[0], file=log)
            log.seek(0)
            is_midway = len(log.readlines()) == 4
        if is_midway:
            try:
                (folder / "died").touch(exist_ok=False)
            except FileExistsError:
                return block
            os._exit(1)
        time.sleep(0.02)  # So that both workers get a share.
        return block

    def dying(name):
        (tmp_path / name).mkdir()
        return cut(X, [0, *[75] * 16]).map_blocks(read, tmp_path / name, meta=X[:0])

    def assert_work_was_lost(name):
        logs = [log.read_text().split() for log in (tmp_path / name).glob("*.log")]
        assert (tmp_path / name / "died").exists()
        assert len(logs) >= 2
        assert sum(map(len, logs)) > 17

    expected = GaussianBayesClassifier(priors=PRIORS).fit(X, y)
    model = gd.fit(GaussianBayesClassifier(priors=PRIORS), dying("fit"), y)
    assert_work_was_lost("fit")
    assert_same_model(model, expected, X)

    client.wait_for_workers(2, timeout=300)
    np.testing.assert_allclose(
        gd.predict_proba(model, dying("predict")).compute(), expected.predict_proba(X), atol=1e-12
    )
    assert_work_was_lost("predict")

    frame = dd.from_pandas(pd.DataFrame(X).assign(label=y), npartitions=5)
    model = gd.fit(GaussianBayesClassifier(priors=PRIORS), frame[[0, 1, 2, 3]], frame["label"])
    np.testing.assert_array_equal(gd.predict(model, frame[[0, 1, 2, 3]]), expected.predict(X))
