"""The commands, checked against the library on the same rows held in memory."""

import gzip
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cli_support import FEATURES, flowers, piped, refusal, saved, small_batches, succeed
from sklearn import naive_bayes
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import gaussbayes
from gaussbayes import GaussianBayesClassifier, _batches
from gaussbayes._cli import models

FRAME = flowers()
X, Y = FRAME[FEATURES], FRAME["kind"]
TARGET = ["--target", "kind", "--ignore", "id"]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with small_batches():
        yield


@pytest.fixture
def data(tmp_path):
    return saved(FRAME, tmp_path / "data.csv")


@pytest.fixture
def expected():
    """A model fitted in Python, also saved as 'model'."""
    model = GaussianBayesClassifier().fit(X, Y)
    model.save("model")
    return model


def fit(*arguments):
    succeed("fit", *arguments, "-o", "fitted")
    return gaussbayes.load("fitted")


def assert_same_posteriors(model, other, rows=X):
    assert list(model.classes_) == list(other.classes_)
    np.testing.assert_allclose(model.predict_proba(rows), other.predict_proba(rows), atol=1e-9)


@pytest.mark.parametrize(
    ("options", "parameters"),
    [
        ("", {}),
        ("--model naive --set priors=uniform", {"diagonal": True, "priors": "uniform"}),
        ("--model shared --set shrinkage=0.3", {"shared_cov": True, "shrinkage": 0.3}),
        ("--model shared-diagonal", {"shared_cov": True, "diagonal": True}),
        ("--model spherical --set unbiased=true", {"spherical": True, "unbiased": True}),
        ("--model shared-spherical", {"shared_cov": True, "spherical": True}),
    ],
)
def test_fit_equals_one_fit_in_memory(data, options, parameters):
    reference = GaussianBayesClassifier(**parameters).fit(X, Y)
    assert_same_posteriors(fit(data, *TARGET, *options.split()), reference)


def test_fit_on_files_of_different_forms(tmp_path, expected):
    frame = FRAME.sort_values("kind")
    first = saved(frame[:90], tmp_path / "a.csv", sep=";", decimal=",", encoding="utf-16")
    second = saved(frame[90:200].iloc[:, ::-1].rename(columns=str.upper), tmp_path / "b.parquet")
    with piped(gzip.compress(frame[200:].to_csv(index=False).encode())):
        assert_same_posteriors(fit(first, second, "-", *TARGET), expected)


@pytest.mark.parametrize("name", ["full", "mixed"])
def test_lists_by_class_suit_a_file_sorted_by_class(tmp_path, name):
    path = saved(FRAME.sort_values("kind"), tmp_path / "sorted.csv")
    settings = {"priors": [0.6, 0.3, 0.1]}
    if name == "full":
        settings["costs"] = [[0, 1, 9], [1, 0, 1], [1, 1, 0]]
    options = [path, *TARGET, "--model", name, *(f"--set={k}={v}" for k, v in settings.items())]
    reference = models.new_model(name, settings).fit(X, Y)
    assert_same_posteriors(model := fit(*options), reference)
    assert list(model.predict(X)) == list(reference.predict(X))
    assert succeed("compare", *options).out != succeed("compare", *options[:7]).out


def test_fit_and_predict_on_bare_arrays():
    labels = Y.to_numpy(dtype=str)
    np.save("X.npy", X.to_numpy())
    np.save("y.npy", labels)
    reference = GaussianBayesClassifier().fit(X.to_numpy(), labels)
    assert_same_posteriors(fit("X.npy", "--labels", "y.npy"), reference, X.to_numpy())

    succeed("predict", "fitted", "X.npy", "-o", "out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), reference.predict(X.to_numpy()))
    succeed("predict", "fitted", "X.npy", "-o", "out.npy", "--proba")
    iris = reference.predict_proba(X.to_numpy())[:, 0]
    np.testing.assert_allclose(np.load("out.npy")["proba_iris"], iris, atol=1e-9)

    for count, comparison in [(299, "more"), (301, "fewer")]:
        np.save("y.npy", np.resize(labels, count))
        assert f"has {comparison} rows" in refusal("fit", "X.npy", "--labels", "y.npy", "-o", "m")


@pytest.mark.parametrize(
    "labels", [["007", "7", "07"], ["1.0", "1.50", "2"], ["a", "A", "True"], [-1, 2, 10]]
)
def test_labels_stay_as_written(tmp_path, labels):
    frame = FRAME.assign(kind=np.array(labels)[Y.factorize()[0]])
    path = saved(frame, tmp_path / "labels.csv")
    assert fit(path, *TARGET).classes_.tolist() == sorted(labels)
    reference = GaussianBayesClassifier().fit(X, frame["kind"]).predict(X)
    assert succeed("predict", "fitted", path).column("prediction") == list(map(str, reference))


@pytest.mark.parametrize("labels", [[False, True], [1.0, 2.0], ["1", "2"], [3, 2**62]])
def test_parquet_labels_keep_their_type(tmp_path, labels):
    path = saved(FRAME.assign(kind=labels * 150), tmp_path / "typed.parquet")
    assert repr(fit(path, *TARGET).classes_.tolist()) == repr(labels)


def test_text_label_after_many_integers(tmp_path):
    frame = FRAME.assign(kind=["2", "10"] * 140 + ["other"] * 20)
    path = saved(frame, tmp_path / "late.csv")
    reference = GaussianBayesClassifier().fit(X, frame["kind"])
    assert_same_posteriors(fit(path, *TARGET), reference)
    with piped(path.read_bytes()):
        assert re.search("line 282.*--text-labels", refusal("fit", "-", *TARGET, "-o", "m"))
    with piped(path.read_bytes()):
        assert_same_posteriors(fit("-", *TARGET, "--text-labels"), reference)


@pytest.mark.parametrize(
    ("label", "other"),
    [
        ("iris", " iris "),
        ("rosé", "rose\u0301"),
        ("red oak", "red\u00a0 oak"),
        (1, "1.0"),
        ("2020-01-01", "2020-01-01 00:00:00"),
    ],
)
def test_equal_labels_are_one_class(tmp_path, label, other):
    labels = [label, 2] * 100 + [other, 2] * 50
    model = fit(saved(FRAME.assign(kind=labels), tmp_path / "a.csv"), *TARGET)
    assert dict(zip(model.classes_, model.class_count_, strict=True))[label] == 150


@pytest.mark.parametrize("other", ["Lily", "lily.", "NA", "?", "Total", "Average"])
def test_a_doubtful_label_is_refused_with_ways_on_that_work(tmp_path, expected, other):
    path = saved(pd.concat([FRAME[:1].assign(kind=other), FRAME]), tmp_path / "a.csv")
    assert re.search(
        f"{re.escape(repr(other))}.*--text-labels", refusal("fit", path, *TARGET, "-o", "m")
    )
    assert other in fit(path, *TARGET, "--text-labels").classes_
    assert_same_posteriors(fit(path, *TARGET, "--na", other, "--missing", "marginalize"), expected)


@pytest.mark.parametrize("label", ["Yhteensä", ""])
def test_a_last_row_that_sums_up_is_left_out(tmp_path, expected, label):
    last = X.agg(["sum"]).round(5).assign(kind=label)
    path = saved(pd.concat([FRAME, last]), tmp_path / "a.csv")
    assert "line 302: leaving out a row" in succeed("fit", path, *TARGET, "-o", "fitted").err
    assert_same_posteriors(gaussbayes.load("fitted"), expected)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_column_that_counts_the_rows_is_a_feature_only_if_named(tmp_path, expected, suffix):
    path = saved(FRAME.sort_values("kind").assign(id=range(1, 301)), tmp_path / f"a{suffix}")
    assert "leaving out 'id'" in succeed("fit", path, "--target", "kind", "-o", "fitted").err
    assert_same_posteriors(gaussbayes.load("fitted"), expected)
    assert fit(path, "--target", "kind", "--features", "id", "width").n_features_in_ == 2


def test_empty_rows_change_no_fit_and_shift_no_prediction(tmp_path, expected):
    holed = FRAME.set_index(FRAME.index * 2).reindex(range(599))
    assert_same_posteriors(fit(path := saved(holed, tmp_path / "a.csv"), *TARGET), expected)
    assert "line 3: the row is empty" in refusal("predict", "model", path)
    outcome = succeed("predict", "model", path, "--missing", "marginalize")
    assert outcome.column("prediction")[::2] == list(expected.predict(X))


def test_measurements_that_a_gap_turned_into_text_are_numbers(tmp_path):
    path = saved(FRAME.assign(width=["?", *map(str, X["width"][1:])]), tmp_path / "a.parquet")
    reference = GaussianBayesClassifier().fit(X[1:], Y[1:])
    assert_same_posteriors(fit(path, *TARGET, "--missing", "marginalize"), reference)


@pytest.mark.parametrize("value", ["-3.4e38", "-inf", "-9999"])
def test_any_negative_number_may_stand_for_a_gap(tmp_path, value):
    path = saved(FRAME.assign(width=[float(value), *X["width"][1:]]), tmp_path / "a.parquet")
    assert fit(path, *TARGET, "--na", value, "--missing", "marginalize").class_count_.sum() == 299


def test_columns_of_text_are_left_out_aloud(tmp_path, expected):
    path = saved(FRAME.assign(note="checked"), tmp_path / "notes.csv")
    assert "leaving out 'note'" in succeed("fit", path, *TARGET, "-o", "fitted").err
    assert_same_posteriors(gaussbayes.load("fitted"), expected)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_predict_matches_columns_by_name_and_keeps_row_order(tmp_path, expected, suffix):
    path = saved(FRAME.iloc[:, ::-1].rename(columns=str.title), tmp_path / f"new{suffix}")
    outcome = succeed("predict", "model", path, "--proba", "--keep", "id")
    assert outcome.rows[0] == ["Id", "prediction", "proba_iris", "proba_lily", "proba_rosé"]
    assert outcome.column("Id") == list(FRAME["id"])
    assert outcome.column("prediction") == list(expected.predict(X))
    probabilities = np.array([row[2:] for row in outcome.rows[1:]], dtype=float)
    np.testing.assert_allclose(probabilities, expected.predict_proba(X), atol=1e-12)
    assert outcome.warnings == []


def test_many_probabilities_are_written_in_pieces(data, expected, monkeypatch):
    whole = succeed("predict", "model", data, "--proba", "--keep", "id").out
    monkeypatch.setattr(_batches, "_RESULT_CELLS", 20)
    monkeypatch.setattr(_batches, "_LEAST_ROWS", 1)
    assert succeed("predict", "model", data, "--proba", "--keep", "id").out == whole


def test_kept_text_changes_only_by_formula_escaping(tmp_path, expected):
    notes = [" 007 ", "1.50", "NA", "", 'a "b",\r\nc', "-1", "=1+1"]
    path = saved(FRAME[:7].assign(note=notes, width="1.500"), tmp_path / "notes.csv")
    command = ["predict", "model", path, "--keep", "note", "width"]
    assert succeed(*command).column("note") == [*notes[:-1], "'=1+1"]
    assert succeed(*command).column("width") == ["1.500"] * 7
    assert succeed(*command, "--no-escape").column("note") == notes


def test_kept_parquet_columns_keep_their_types(expected):
    kept = pa.table(
        {
            "big": pa.array([2**63 + 1, None] * 150, pa.uint64()),
            "when": pa.array(range(300), pa.timestamp("ms", "UTC")),
            "tags": [["a"], []] * 150,
            "group": pa.array(["=a", "b"] * 150).dictionary_encode(),
        }
    )
    pq.write_table(pa.table({**X, **dict(zip(kept.schema.names, kept, strict=True))}), "in.parquet")
    succeed("predict", "model", "in.parquet", "-o", "out.parquet", "--keep", *kept.schema.names)
    result = pq.read_table("out.parquet")
    assert result.drop_columns("prediction").equals(
        pq.read_table("in.parquet", columns=kept.schema.names)
    )
    assert result["prediction"].to_pylist() == list(expected.predict(X))


def test_file_with_no_rows(tmp_path, expected):
    path = saved(FRAME[:0], tmp_path / "none.csv")
    assert succeed("predict", "model", path, "--keep", "id").out == "id,prediction\n"
    assert "no rows" in refusal("fit", path, *TARGET, "-o", "m")


def test_model_without_names_takes_columns_in_order_only_if_that_is_plain(tmp_path, data):
    model = GaussianBayesClassifier().fit(X.to_numpy(), Y)
    model.save("model")
    labels = list(model.predict(X.to_numpy()))
    assert "--features" in refusal("predict", "model", data)
    for options in (["--features", *FEATURES], ["--keep", "id", "kind"]):
        assert succeed("predict", "model", data, *options).column("prediction") == labels


def test_files_without_headers(tmp_path, expected):
    train = saved(FRAME[["kind", *FEATURES]], tmp_path / "train.csv", header=False)
    new = saved(X, tmp_path / "new.csv", header=False)
    assert "--no-header" in refusal("predict", "model", new)
    fit(train, "--no-header", "--target", "column_1")
    for model, path in [("fitted", train), ("fitted", new), ("model", new)]:
        labels = succeed("predict", model, path, "--no-header").column("prediction")
        assert labels == list(expected.predict(X))


@pytest.mark.parametrize("columns", [["a", "b", "c", "width"], ["a", "b"], ["tall", "a", "b"]])
def test_first_row_of_text_is_not_lost_as_a_header(tmp_path, columns):
    frame = FRAME.assign(a=Y.str[0], b=Y.str[1], c=Y.str[2], tall=X["length"] > 1)
    train = saved(frame[[*columns, "kind"]], tmp_path / "train.csv", header=False)
    fit(train, "--no-header", "--target", f"column_{len(columns) + 1}", "--model", "mixed")
    new = saved(frame[columns], tmp_path / "new.csv", header=False)
    assert "--no-header" in refusal("predict", "fitted", new)
    assert succeed("predict", "fitted", new, "--no-header").column("prediction") == list(Y)
    saved(frame[columns].add_prefix("the "), new)
    if columns == ["a", "b"]:  # Any word might be a new category.
        assert "--header-line" in refusal("predict", "fitted", new)
    outcome = succeed("predict", "fitted", new, *["--header-line", 1] * (columns == ["a", "b"]))
    assert (outcome.column("prediction"), outcome.warnings) == (list(Y), [])


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("row", lambda frame: frame.rename_axis("row").to_parquet("data", index=True)),
        ("__index_level_0__", lambda frame: frame.to_parquet("data", index=True)),
        ("__null_dask_index__", lambda f: f.to_csv("data", index_label="__null_dask_index__")),
        ("Unnamed: 0", lambda frame: frame.to_csv("data", index_label="Unnamed: 0")),
        ("column_1", lambda frame: frame.to_csv("data", sep=" ", index_label=False)),
    ],
)
def test_an_index_is_a_feature_only_if_named(name, write):
    write(FRAME.drop(columns="id"))
    assert list(fit("data", "--target", "kind").feature_names_in_) == FEATURES
    assert list(fit("data", "--target", "kind", "--features", name).feature_names_in_) == [name]
    (model := GaussianBayesClassifier().fit(X.to_numpy(), Y)).save("model")
    outcome = succeed("predict", "model", "data", "--keep", "kind")
    assert outcome.column("prediction") == list(model.predict(X.to_numpy()))
    kept = succeed("predict", "model", "data", "--keep", name, "kind").column(name)
    assert kept == list(map(str, FRAME.index))


def test_long_labels_of_many_rows():
    labels = np.array(["a" * 4000, "b" * 4000])
    gaussbayes.GaussianNB().fit([[0], [1], [8], [9]], labels.repeat(2)).save("model")
    np.save("x.npy", np.tile([0.0, 9.0], 2200))  # Arrow converts 16 MB of text at a time.
    with small_batches(1 << 20):
        succeed("predict", "model", "x.npy", "-o", "out.parquet")
    assert pq.read_table("out.parquet")["prediction"].to_pylist() == labels.tolist() * 2200


def test_missing_values(tmp_path, expected):
    frame = FRAME.assign(width=FRAME["width"].where(FRAME.index % 50 != 49))
    path = saved(frame, tmp_path / "gaps.csv")
    assert "gaps.csv, line 51, column 3 ('width')" in refusal("predict", "model", path)

    marginal = GaussianBayesClassifier(missing="marginalize").fit(X, Y).predict(frame[FEATURES])
    outcome = succeed("predict", "model", path, "--missing", "marginalize")
    assert outcome.column("prediction") == list(marginal)

    outcome = succeed("fit", path, *TARGET, "--missing", "marginalize", "-o", "fitted")
    assert "6 of the 300 rows have missing values and are left out" in outcome.err
    complete = frame.dropna()
    reference = GaussianBayesClassifier().fit(complete[FEATURES], complete["kind"])
    assert_same_posteriors(gaussbayes.load("fitted"), reference)
    assert len(succeed("predict", "fitted", path).rows) == 301


def mixed_frame():
    return FRAME.assign(
        width=FRAME["width"].where(FRAME.index % 7 > 0),
        tall=X["length"] > 1,
        colour=pd.Series(np.where(X["weight"] > 0, "red", "dark blue")).where(FRAME.index % 9 > 0),
        zone=(X["width"] // 2).astype(int),
    )


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_mixed_model(tmp_path, suffix):
    frame = mixed_frame()
    rows = frame.drop(columns=["id", "kind"])
    reference = gaussbayes.MixedNB(kinds={"zone": "categorical"}).fit(rows, Y)
    reference.save("from-python")
    path = saved(frame, tmp_path / f"mixed{suffix}")
    fit(path, *TARGET, "--model", "mixed", "--categorical", "zone")

    rows.loc[:9, "colour"] = "unseen"
    saved(rows, path)
    for model in ("fitted", "from-python"):
        table = succeed("predict", model, path, "--proba").rows
        probabilities = np.array([row[1:] for row in table[1:]], dtype=float)
        np.testing.assert_allclose(probabilities, reference.predict_proba(rows), atol=1e-9)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize(
    "values",
    [
        *(pd.to_datetime(["2020-01-01", "2021-02-03"]).as_unit(unit) for unit in ("s", "ns")),
        pd.to_datetime(["2020-01-01 10:20:30.05", "2020-01-01 10:20:30.50"], utc=True).as_unit(
            "ns"
        ),
        [False, True],
        [0.5, 2.0],
        [" a", "b"],
    ],
)
def test_categories_of_a_python_model_are_recognised(tmp_path, suffix, values):
    frame = pd.DataFrame({"code": values})
    gaussbayes.MixedNB(["categorical"]).fit(frame, ["first", "second"]).save("model")
    path = saved(frame, tmp_path / f"codes{suffix}")
    assert succeed("predict", "model", path).column("prediction") == ["first", "second"]


def test_row_that_the_model_refuses_is_named(tmp_path, expected):
    path = saved(FRAME.assign(width=[*X["width"][:-1], 1e200]), tmp_path / "huge.csv")
    assert "huge.csv, line 301: cannot use" in refusal("predict", "model", path)

    path = saved(mixed_frame(), tmp_path / "mixed.csv")
    fit(path, *TARGET, "--model", "mixed")
    saved(mixed_frame().assign(tall=[1] * 299 + [7]), path)
    assert "line 301, column 6 ('tall'): '7' is neither" in refusal("predict", "fitted", path)


def test_predict_with_a_twin_of_a_scikit_learn_model(data):
    original = LinearDiscriminantAnalysis().fit(X, Y)
    gaussbayes.from_sklearn(original).save("model")
    assert succeed("predict", "model", data).column("prediction") == list(original.predict(X))
    assert "LinearDiscriminantAnalysis" in succeed("info", "model").out


@pytest.mark.parametrize("name", ["MultinomialNB", "ComplementNB"])
def test_predict_with_a_model_of_counts(name, tmp_path):
    counts = X.abs().round()
    getattr(gaussbayes, name)(alpha=0.5).fit(counts, Y).save("model")
    expected = getattr(naive_bayes, name)(alpha=0.5).fit(counts, Y).predict(counts)
    outcome = succeed("predict", "model", saved(counts, tmp_path / "counts.csv"))
    assert outcome.column("prediction") == list(expected)
    assert re.search(rf"(?s){name}\n.*settings: +alpha=0.5", succeed("info", "model").out)


def test_info(data):
    assert re.search(rf"backend: +{gaussbayes.info()['backend']}", succeed("info").out)
    fit(data, *TARGET, "--model", "naive")
    report = succeed("info", "fitted").out
    assert report.startswith(str(gaussbayes.load("fitted").summary()))
    assert "length, width, weight" in report
    assert re.search(rf"iris +{sum(Y == 'iris')} +{np.mean(Y == 'iris'):.4f}", report)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "choose a command"),
        ("fit absent.csv --target kind -o out", "absent.csv: No such file"),
        ("fit data.csv --target knd -o out", "no column 'knd'. Its columns are 'id', 'length'"),
        ("fit data.csv --target width -o out", "measurements, not labels"),
        ("fit data.csv --target kind --set rigde=1 -o out", "no parameter 'rigde'"),
        ("fit data.csv --target kind --set shrinkage=7 -o out", "shrinkage"),
        ("fit data.csv --target kind --categorical id -o out", "needs --model mixed"),
        ("fit data.csv --target kind --features kind -o out", "cannot also be"),
        ("fit data.csv --target id --features kind -o out", "line 2, column 5 ('kind')"),
        ("fit data.csv --target kind -o nowhere/out", "cannot write nowhere/out"),
        ("fit data.csv --target kind -o ./data.csv", "also an input"),
        ("fit data.csv --target kind --encoding hex -o out", "unknown encoding"),
        ("fit unlabelled.csv --target kind -o out", "line 301, column 5 ('kind'): the label is"),
        ("fit --target kind -o late.csv data.csv", "late.csv is not a model file"),
        ("export model -o late.csv", "late.csv is not an ONNX graph"),
        ("predict model -o unlabelled.csv data.csv", "holds data like the input"),
        ("fit data.csv --target kind -o -", "name a file"),
        ("fit data.csv --target kind --model mixed --set kinds=gaussian -o out", "--categorical"),
        ("fit data.csv --target kind --delimiter ; -o out", "use --delimiter"),
        ("predict model data.csv --keep id,kind", "with spaces, not commas"),
        ("predict model data.csv -o new/", "is a folder"),
        ("predict model data.csv -o out.xlsx", "cannot write .xlsx"),
        ("predict model data.csv -o out.csv.bz2", "cannot write .bz2"),
        ("predict unfitted data.csv", "has not been fitted"),
        ("info unfitted", "has not been fitted"),
        ("compare data.csv --target kind --folds 1000000", "at most 100"),
        ("predict model data.csv -o model", "also an input"),
        ("predict model data.csv -o .", "is a folder"),
        ("predict model data.csv --keep id -o out.npy", "--keep needs"),
        ("predict model data.csv --features length", "takes 3 features"),
        ("predict model late.csv --keep prediction", "the output has a column of that name"),
        ("predict model late.csv -o out.csv", "late.csv, line 301, column 3 ('width'): 'wide'"),
        ("predict model late.csv -o out.parquet", "line 301"),
        ("predict data.csv model", "data.csv"),
        ("info data.csv", "data.csv"),
        ("compare data.csv", "--target"),
        ("compare --target kind", "needs a FILE"),
        ("compare data.csv --target kind --plot out.doc", ".png"),
        ("compare data.csv --target id --model naive", "at least two rows"),
    ],
)
def test_mistake_gets_a_message_and_changes_no_file(tmp_path, data, expected, command, message):
    saved(FRAME.assign(width=[*X["width"][:-1], "wide"], prediction=1), tmp_path / "late.csv")
    saved(FRAME.assign(kind=[*Y[:-1], ""]), tmp_path / "unlabelled.csv")
    GaussianBayesClassifier().save("unfitted")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in refusal(*command.split())
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
