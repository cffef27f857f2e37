"""Parquet folders and columns of lists."""

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from cli_support import refusal, small_batches, succeed
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.naive_bayes import GaussianNB

import gaussbayes

N = 240
CODES = np.arange(N) % 3
Y = np.array(["a/b", "007", "é f"])[CODES]
X = (np.random.default_rng(0).normal(size=(N, 5)) + CODES[:, None]).astype("f4").astype("f8")
NAMES = ["a", "v[0]", "v[1]", "v[2]", "z"]
PEER = GaussianNB(var_smoothing=0).fit(X, Y)
TRAINING = ["--target", "kind", "--ignore", "id", "--model", "naive", "--set", "ridge=0"]
LISTS = [pa.list_(pa.float64()), pa.large_list(pa.float32()), pa.list_(pa.float32(), 3)]


def table_of(lists=None, kind=LISTS[0]):
    v = pa.array(X[:, 1:4].tolist() if lists is None else lists, kind)
    return pa.table({"id": np.arange(N), "a": X[:, 0], "v": v, "z": X[:, 4], "kind": Y})


def written(table, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path)
    return path


def check_predictions(model, source, *options):
    out = model.with_name("out.parquet")
    succeed("predict", model, source, "--proba", "--keep", "id", *options, "-o", out)
    found = pq.read_table(out)
    found = found.take(found["id"].cast("int64").to_numpy().argsort())
    assert_array_equal(found["prediction"], PEER.predict(X))
    proba = np.column_stack([found[f"proba_{name}"] for name in PEER.classes_])
    assert_allclose(proba, PEER.predict_proba(X), rtol=1e-5)
    return found


@pytest.fixture
def model(tmp_path):
    succeed("fit", written(table_of(), tmp_path / "train"), *TRAINING, "-o", tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("kind", LISTS, ids=str)
def test_a_list_is_that_many_features(tmp_path, kind):
    path, model = written(table_of(kind=kind), tmp_path / "rows.parquet"), tmp_path / "model"
    with small_batches():
        succeed("fit", path, *TRAINING, "-o", model)
        found = check_predictions(model, path, "v")
        check_predictions(model, path, "--na", "-9999")
    assert found["v"].to_pylist() == X[:, 1:4].tolist()
    estimator = gaussbayes.load(model)
    assert estimator.feature_names_in_.tolist() == NAMES
    assert_array_equal(estimator.predict(table_of().select(["a", "v", "z"])), PEER.predict(X))


def test_other_files_and_models_match_the_entries(tmp_path, model):
    flat = pl.DataFrame(X, schema=NAMES).with_row_index("id")
    flat.write_csv(tmp_path / "flat.csv")
    check_predictions(model, tmp_path / "flat.csv")
    records = np.empty(N, [("id", "i8"), ("z", "f8"), ("v", "f8", 3), ("a", "f8")])
    records["id"], records["a"], records["v"], records["z"] = range(N), X[:, 0], X[:, 1:4], X[:, 4]
    np.save(tmp_path / "records.npy", records)
    check_predictions(model, tmp_path / "records.npy")
    assert (
        succeed("predict", model, written(table_of()[:0], tmp_path / "none")).out == "prediction\n"
    )

    gaussbayes.GaussianNB(var_smoothing=0).fit(X, Y).save(model)  # It has no names.
    check_predictions(model, tmp_path / "train", "kind")
    check_predictions(model, tmp_path / "train", "--features", "a", "v", "z")
    gaussbayes.GaussianNB(var_smoothing=0).fit(X[:, [0, 3, 2, 1, 4]], Y).save(model)
    check_predictions(model, tmp_path / "train", "--features", *["a", "v[2]", "v[1]", "v[0]", "z"])


def test_options_name_a_list_or_an_entry(tmp_path, model):
    def features(*options):
        succeed("fit", tmp_path / "train", *TRAINING, *options, "-o", model)
        return gaussbayes.load_model(model).feature_names_in_.tolist()

    assert features("--ignore", "v") == ["a", "z"]
    assert features("--ignore", "v[1]") == ["a", "v[0]", "v[2]", "z"]
    assert features("--features", "z", "v") == ["z", *NAMES[1:4]]
    assert features("--model", "mixed") == NAMES
    check_predictions(model, tmp_path / "train")
    assert "naive" in succeed("compare", tmp_path / "train", *TRAINING).out


@pytest.mark.parametrize("row", [0, 200])
@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (None, "column 3 ('v[0]'): the value is missing"),
        ([1.0, 2.0], "column 3 ('v'): expected a list of 3 values, but found a list of 2."),
        ([1.0, None, 2.0], "column 3 ('v[1]'): the value is missing"),
        ([1.0, 2.0, np.inf], "column 3 ('v[2]'): 'inf' is not a finite number."),
    ],
)
def test_a_bad_list_names_its_row(tmp_path, model, row, cell, message):
    lists = X[:, 1:4].tolist()
    lists[row] = cell
    path = written(table_of(lists), tmp_path / "bad.parquet")
    with small_batches():
        for command in (["predict", model, path], ["fit", path, *TRAINING, "-o", model]):
            assert f"bad.parquet, row {row + 1}, {message}" in refusal(*command)


@pytest.mark.parametrize("gap", [None, [np.nan]])
def test_a_missing_list_is_a_row_of_gaps(tmp_path, model, gap):
    path = written(table_of([gap, *X[1:, 1:4].tolist()]), tmp_path / "gap.parquet")
    outcome = succeed("fit", path, *TRAINING, "--missing", "marginalize", "-o", model)
    assert "1 of the 240 rows" in outcome.err
    assert len(succeed("predict", model, path).rows) == N + 1


@pytest.mark.parametrize("form", ["tensor", "python", "numpy"])
@pytest.mark.parametrize("alone", [False, True])
def test_embeddings_in_other_forms(tmp_path, form, alone):
    vectors, path, model = X if alone else X[:, 1:4], tmp_path / "rows", tmp_path / "model"
    texts = [str(v.tolist()) if form == "python" else np.array2string(v, 30, 12) for v in vectors]
    column = (
        pa.FixedShapeTensorArray.from_numpy_ndarray(vectors.copy()) if form == "tensor" else [texts]
    )
    table = table_of().set_column(2, "v", column).drop_columns(["a", "z"] * alone)
    (pq.write_table if form == "tensor" else pyarrow.csv.write_csv)(table, path)
    with small_batches():
        succeed("fit", path, *TRAINING, "-o", model)
        check_predictions(model, path)


def test_vectors_that_cannot_be_read_are_named(tmp_path):
    spark = [{"type": 1, "size": 0, "indices": [0], "values": [0.5]}] * N
    for cells, message in (
        (spark, "vector_to_array"),
        (["[1. ... 2.]"] * N, "'...' is not a number"),
    ):
        path = written(table_of().set_column(2, "v", [cells]), tmp_path / "rows")
        assert message in refusal("fit", path, *TRAINING, "-o", tmp_path / "model")


def test_lists_of_another_length_are_refused(tmp_path, model):
    longer = written(table_of(X[:, 1:].tolist()), tmp_path / "longer")
    shorter = written(table_of(X[:, 1:3].tolist()), tmp_path / "shorter")
    for path, message in (
        (longer, "4 values, but the model takes 3"),
        (shorter, "no column 'v[2]'"),
    ):
        assert message in refusal("predict", model, path)
        assert message in refusal("fit", tmp_path / "train", path, *TRAINING, "-o", model)
    succeed("fit", longer, *TRAINING, "--ignore", "v[3]", "-o", model)
    check_predictions(model, longer, "--features", *NAMES)


def test_tags_are_left_out_unless_named(tmp_path, model):
    table = table_of().append_column("tags", pa.array([[1] * (k % 4) for k in range(N)]))
    path = written(table.append_column("words", pa.array([["x"]] * N)), tmp_path / "tags")
    assert "leaving out 'tags', 'words'" in succeed("fit", path, *TRAINING, "-o", model).err
    check_predictions(model, path, "tags")
    message = refusal("fit", path, *TRAINING, "--features", "tags", "-o", model)
    assert "row 2, column 6 ('tags'): expected a list of 2 values, but found a list" in message


WRITERS = {
    "pyarrow": lambda table, path: pq.write_to_dataset(table, path, ["kind", "year"]),
    "polars": lambda t, path: pl.from_arrow(t).write_parquet(path, partition_by=["kind", "year"]),
    "duckdb": lambda table, path: (
        duckdb.connect().from_arrow(table).write_parquet(str(path), partition_by=["kind", "year"])
    ),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_hive_partitions_are_columns(tmp_path, writer):
    years = [[2024, 2025, None, -1][k % 4] for k in range(N)]
    folder, model = tmp_path / "data", tmp_path / "model"
    WRITERS[writer](table_of().append_column("year", pa.array(years)), folder)
    (folder / "_SUCCESS").touch()
    (folder / ".part.crc").write_text("x")
    succeed("fit", folder, *TRAINING, "--ignore", "year", "-o", model)
    found = check_predictions(model, folder, "kind", "year")
    assert found["kind"].to_pylist() == Y.tolist()
    assert found["year"].to_pylist() == years
    assert "naive" in succeed("compare", folder, *TRAINING, "--ignore", "year").out


def test_parts_go_by_number_and_may_differ_in_order_and_type(tmp_path, model):
    for part in range(12):
        rows = table_of(kind=LISTS[0])[20 * part : 20 * part + 20]
        if part % 2:
            rows = rows.set_column(0, "id", rows["id"].cast("int16")).select([4, 3, 2, 1, 0])
        written(rows, tmp_path / "data" / "zip=007" / f"part.{part}.parquet")
    written(table_of()[:0], tmp_path / "data" / "zip=1" / "empty.parquet")
    outcome = succeed("predict", model, tmp_path / "data", "--keep", "id", "zip")
    assert outcome.column("id") == list(map(str, range(N)))
    assert outcome.column("prediction") == PEER.predict(X).tolist()
    assert set(outcome.column("zip")) == {"007"}


def test_a_folder_that_is_not_one_table(tmp_path, model):
    (folder := tmp_path / "data").mkdir()
    assert "no Parquet files" in refusal("predict", model, folder)
    first = written(table_of(), folder / "1.parquet")
    assert "would become part of the input" in refusal("predict", model, folder, "-o", first)
    written(table_of().drop_columns("z"), folder / "2.parquet")
    assert "2.parquet has no column 'z'" in refusal("predict", model, folder)
    written(table_of().set_column(1, "a", pa.array([None, *X[1:, 0]])), folder / "2.parquet")
    assert "2.parquet, row 1, column 2 ('a')" in refusal("predict", model, folder)
    written(table_of().set_column(1, "a", pa.array(Y)), folder / "2.parquet")
    assert "Field a has incompatible types" in refusal("predict", model, folder)
    (folder / "2.parquet").write_text("a,z\n1,2\n")
    assert "2.parquet cannot be read as Parquet" in refusal("predict", model, folder)
    (folder / "_delta_log").mkdir()
    assert "Delta table" in refusal("predict", model, folder)
