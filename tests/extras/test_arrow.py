"""Tables, queries and datasets of DuckDB, polars, pyarrow and pandas, in and out."""

import itertools

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import discriminant_analysis, naive_bayes
from sklearn.base import clone

import gaussbayes
from gaussbayes import GaussianBayesClassifier, arrow
from support import run_python

N = 600
CODES = np.sort(np.arange(N) % 3)  # So that most batches lack a class.
Y = np.array(["ash", "elm", "oak"])[CODES]
X = np.random.default_rng(0).integers(0, 6, (N, 4)) + CODES[:, None] * [1.0, 0, 2, 1]
TABLE = pa.table({"id": np.arange(N), "a": X[:, 0], "v": X[:, 1:].tolist(), "tree": Y})
FEATURES = ["a", "v"]


@pytest.fixture(autouse=True)
def small_batches_stay_apart(monkeypatch):
    """Else a table of this size would be learnt in one piece."""
    monkeypatch.setattr(arrow, "_LEARNT_ROWS", 100)


def in_batches(table, size=70):
    return pa.RecordBatchReader.from_batches(table.schema, table.to_batches(size))


def as_dataset(table, folder):
    ds.write_dataset(table, folder, format="parquet", existing_data_behavior="overwrite_or_ignore")
    return ds.dataset(folder, schema=table.schema)


SOURCES = {
    "table": lambda table, _: table,
    "reader": lambda table, _: in_batches(table),
    "dataset": as_dataset,
    "scanner": lambda table, folder: as_dataset(table, folder).scanner(),
    "pandas": lambda table, _: table.to_pandas().set_axis(np.arange(len(table))[::-1] ** 2),
    "polars": lambda table, _: pl.from_arrow(table),
    "lazy polars": lambda table, _: pl.from_arrow(table).lazy().filter(pl.col("id") >= 0),
    "duckdb": lambda table, _: duckdb.connect().from_arrow(table).order("id"),
}
each_source = pytest.mark.parametrize("kind", SOURCES)


def proba_of(table):
    return np.column_stack([table[f"proba_{name}"] for name in ("ash", "elm", "oak")])


@each_source
def test_fit_and_predict_equal_scikit_learn(backend, kind, tmp_path):
    model, peer = gaussbayes.GaussianNB(backend=backend), naive_bayes.GaussianNB().fit(X, Y)
    assert arrow.fit(model, SOURCES[kind](TABLE, tmp_path), "tree", FEATURES) is model
    assert model.feature_names_in_.tolist() == ["a", "v[0]", "v[1]", "v[2]"]
    source = SOURCES[kind](TABLE.select(["v", "tree", "id", "a"]), tmp_path)
    found = arrow.predict(model, source, keep=["id", "v"], proba=True).read_all()
    assert found.column_names == ["id", "v", "prediction", "proba_ash", "proba_elm", "proba_oak"]
    assert_array_equal(found["id"], np.arange(N))
    assert found["v"].to_pylist() == X[:, 1:].tolist()
    assert_array_equal(found["prediction"], peer.predict(X))
    assert_allclose(proba_of(found), peer.predict_proba(X), rtol=1e-8)


@each_source
def test_text_booleans_and_gaps(kind, tmp_path):
    words = pa.array(np.array(list("uvwxyzab"))[X[:, 1].astype(int)], mask=np.arange(N) % 7 == 0)
    columns = {"word": words, "coded": words.dictionary_encode(), "flag": X[:, 2] > 3}
    table = pa.table({"id": np.arange(N), **columns, "tree": pa.array(Y).dictionary_encode()})
    table = pa.concat_tables([table] * 2)  # Longer than the columns that Python reads itself.
    table = table.set_column(0, "id", pa.array(np.arange(2 * N))).combine_chunks()
    frame = table.select(list(columns)).to_pandas()
    expected = gaussbayes.MixedNB().fit(frame, [*Y, *Y]).predict_proba(frame)
    model = arrow.fit(gaussbayes.MixedNB(), SOURCES[kind](table, tmp_path), "tree", list(columns))
    found = arrow.predict(model, SOURCES[kind](table, tmp_path), proba=True).read_all()
    assert_allclose(proba_of(found), expected, rtol=1e-9)


@each_source
def test_no_rows(kind, tmp_path):
    model = arrow.fit(GaussianBayesClassifier(), TABLE, "tree", FEATURES)
    found = arrow.predict(model, SOURCES[kind](TABLE[:0], tmp_path), keep="id").read_all()
    assert found.schema == pa.schema({"id": pa.int64(), "prediction": pa.string()})
    assert len(found) == 0
    with pytest.raises(ValueError, match="no rows"):
        arrow.fit(model, SOURCES[kind](TABLE[:0], tmp_path), "tree")


ESTIMATORS = [
    *(getattr(gaussbayes, n)() for n in gaussbayes.__all__ if n.endswith(("NB", "is", "er"))),
    GaussianBayesClassifier(priors=[0.5, 0.3, 0.2], costs=1 - np.eye(3), shrinkage="oas"),
    GaussianBayesClassifier(shrinkage="ledoit_wolf"),
    gaussbayes.MultinomialNB(class_prior=[0.5, 0.3, 0.2]),
]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda each: type(each).__name__)
def test_every_estimator_starts_afresh_and_equals_its_fit(estimator):
    model = clone(estimator).fit(X[:, :2], CODES % 3)
    arrow.fit(model, in_batches(TABLE.drop_columns("id")), "tree")
    found = arrow.predict(model, TABLE, proba=True).read_all()
    assert_allclose(proba_of(found), clone(estimator).fit(X, Y).predict_proba(X), atol=1e-8)


@pytest.mark.parametrize("diagonal", [False, True])
def test_gaps_are_fitted_by_em(diagonal):
    cells = np.where(np.arange(N * 4).reshape(N, 4) % 13 == 0, np.nan, X)
    table = pa.table([*cells.T, Y], names=[*"abcd", "tree"])
    new = GaussianBayesClassifier(diagonal=diagonal, missing="em")
    found = arrow.fit(clone(new), in_batches(table), "tree")
    assert_allclose(found.means_, new.fit(cells, Y).means_, rtol=1e-9)


@given(st.lists(st.integers(0, N), max_size=5))
def test_the_cuts_between_batches_do_not_matter(cuts):
    batch, edges = TABLE.to_batches()[0], itertools.pairwise([0, *sorted(cuts), N])
    source = pa.RecordBatchReader.from_batches(TABLE.schema, [batch[a:b] for a, b in edges])
    model = arrow.fit(GaussianBayesClassifier(shared_cov=True, ridge=0), source, "tree", FEATURES)
    peer = discriminant_analysis.LinearDiscriminantAnalysis("lsqr").fit(X, Y)
    assert_allclose(model.covs_[0], peer.covariance_, rtol=1e-9, atol=1e-12)


def test_the_predictions_can_be_queried_again():
    peer, database = naive_bayes.GaussianNB().fit(X, Y), duckdb.connect()
    expected = sorted(pd.Series(peer.predict(X)[100:]).value_counts().items())
    database.from_arrow(TABLE).create("trees")
    query = "SELECT a::DECIMAL(9, 2) AS a, v::FLOAT[3] AS v, tree FROM trees"
    model = arrow.fit(gaussbayes.GaussianNB(), database.sql(query), "tree")
    scored = arrow.predict(model, database.cursor().sql(f"{query} WHERE id >= 100"))  # noqa: F841
    counts = database.sql("SELECT prediction, count(*) FROM scored GROUP BY 1 ORDER BY 1")
    assert counts.fetchall() == expected
    frame = pl.DataFrame(arrow.predict(model, pl.from_arrow(TABLE).lazy().slice(100)))
    assert frame.group_by("prediction").len().sort("prediction").rows() == expected


def test_it_is_lazy_holds_one_batch_and_keeps_the_model_of_the_call():
    model, made, held = arrow.fit(GaussianBayesClassifier(), TABLE, "tree", FEATURES), [], []
    expected, before = model.predict(TABLE.select(FEATURES)), pa.total_allocated_bytes()

    def source():
        def batches():
            for _ in range(20):
                made.append(1)
                held.append(pa.total_allocated_bytes() - before)
                yield TABLE.to_batches()[0].take(np.arange(N))

        return pa.RecordBatchReader.from_batches(TABLE.schema, batches())

    reader = arrow.predict(model, source())
    assert not made
    arrow.fit(model, source(), "tree", ["a"])
    for count, batch in enumerate(reader, 21):
        assert len(made) == count
        assert_array_equal(batch["prediction"], expected)
    assert len(held) == 40 and max(held) < 3 * TABLE.nbytes


def test_many_classes_come_in_pieces():
    cells = np.arange(3000.0)
    model = GaussianBayesClassifier(shared_cov=True).fit(cells[:, None], cells // 3)
    batches = list(arrow.predict(model, pa.table({"x": cells}), keep="x", proba=True))
    assert max(batch.nbytes for batch in batches) < 5 << 20
    found = pa.Table.from_batches(batches)
    assert_array_equal(found["prediction"], found["x"].to_numpy() // 3)
    cells[2900] = np.nan
    with pytest.raises(ValueError, match="NaN at row 2900"):
        arrow.predict(model, pa.table({"x": cells}), proba=True).read_all()


def test_a_model_without_names_takes_the_columns_in_order():
    model = gaussbayes.GaussianNB().fit(X, Y)
    found = arrow.predict(model, TABLE, keep=["tree", "id"]).read_all()
    assert_array_equal(found["prediction"], naive_bayes.GaussianNB().fit(X, Y).predict(X))
    with pytest.raises(ValueError, match=r"takes 4 features by position.* hold 5"):
        arrow.predict(model, TABLE, keep=["tree"]).read_all()


def test_a_stored_index_is_no_feature(tmp_path):
    frame = TABLE.to_pandas().set_index("id").sample(frac=1, random_state=0)
    frame.to_parquet(tmp_path / "trees.parquet")
    for source in (frame, ds.dataset(tmp_path)):
        assert arrow.fit(gaussbayes.GaussianNB(), source, "tree").n_features_in_ == 4


@each_source
def test_identifiers_are_learnt_only_if_they_are_asked_for(kind, tmp_path):
    table = TABLE.append_column("mail", pa.array(f"{i}@example.org" for i in range(N)))
    with pytest.warns(UserWarning, match="'id' only numbers the rows, 'mail' has another text"):
        model = arrow.fit(GaussianBayesClassifier(), SOURCES[kind](table, tmp_path), "tree")
    assert_allclose(model.means_, naive_bayes.GaussianNB().fit(X, Y).theta_)
    assert arrow.fit(model, SOURCES[kind](table, tmp_path), "tree", ["id", "a"]).n_features_in_ == 2


def test_a_column_with_a_kind_is_asked_for_and_identifiers_alone_are_refused():
    for kinds in {"id": "gaussian"}, ["gaussian"] * 2:
        model = arrow.fit(gaussbayes.MixedNB(kinds), TABLE.drop_columns("v"), "tree")
        assert model.feature_names_in_.tolist() == ["id", "a"]
    with pytest.raises(ValueError, match="No column is left"):
        arrow.fit(
            gaussbayes.GaussianNB(), TABLE.set_column(1, "row", TABLE["id"]).drop("v"), "tree"
        )


def test_tensors_and_missing_lists():
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(X)
    model = arrow.fit(GaussianBayesClassifier(), in_batches(pa.table({"t": tensors, "y": Y})), "y")
    assert_allclose(model.means_, naive_bayes.GaussianNB().fit(X, Y).theta_)
    model = GaussianBayesClassifier(missing="marginalize", priors=[0.2, 0.5, 0.3]).fit(X, Y)
    source = in_batches(pa.table({"v": [None, None, *X[:3].tolist()]}), 1)
    found = proba_of(arrow.predict(model, source, proba=True).read_all())
    assert_allclose(found, [*[[0.2, 0.5, 0.3]] * 2, *model.predict_proba(X[:3])])


@pytest.mark.parametrize("row", [140, 333])  # The first of a batch, and one within.
@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("a", None, "NaN at row {}, column 0"),
        ("v", None, "NaN at row {}, column 1"),
        ("v", [1.0], "a list of 1 at row {}. .* needs a list of 3"),
        ("tree", None, "'tree' contains NaN or a missing label at row {}"),
    ],
)
def test_a_bad_row_has_its_number_in_the_whole_source(row, column, cell, message):
    cells = TABLE.to_pydict()
    cells[column][row] = cell
    for model in (GaussianBayesClassifier(), gaussbayes.QuadraticDiscriminantAnalysis()):
        expected = arrow.fit(model, TABLE, "tree", FEATURES).means_.copy()
        with pytest.raises(ValueError, match=message.format(row)):
            arrow.fit(model, in_batches(pa.table(cells)), "tree", FEATURES)
        assert_array_equal(model.means_, expected)
        if column != "tree":
            with pytest.raises(ValueError, match=message.format(row)):
                arrow.predict(model, in_batches(pa.table(cells))).read_all()


def test_mistakes_are_named_at_the_call():
    model = arrow.fit(GaussianBayesClassifier(), TABLE, "tree", FEATURES)
    clashing = TABLE.rename_columns({"id": "prediction"})
    for error, message, call in [
        (ValueError, "no column 'v'. It has 'a'", lambda: arrow.predict(model, TABLE.select("a"))),
        (ValueError, "no column 'key'", lambda: arrow.predict(model, TABLE, keep="key")),
        (
            ValueError,
            "keep 'prediction'",
            lambda: arrow.predict(model, clashing, keep="prediction"),
        ),
        (ValueError, "several columns", lambda: arrow.predict(model, TABLE.select([1, 1, 2]))),
        (ValueError, "not fitted", lambda: arrow.predict(clone(model), TABLE)),
        (ValueError, "other than 'tree'", lambda: arrow.fit(model, TABLE, "tree", ["tree"])),
        (ValueError, "no column 'kind'", lambda: arrow.fit(model, TABLE, "kind")),
        (TypeError, "pyarrow.dataset", lambda: arrow.predict(model, "trees.parquet")),
        (TypeError, "not ndarray", lambda: arrow.predict(model, X)),
        (TypeError, "of gaussbayes", lambda: arrow.fit(naive_bayes.GaussianNB(), TABLE, "tree")),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_predict_needs_no_scikit_learn_and_a_missing_extra_is_named(tmp_path):
    gaussbayes.GaussianNB().fit(pa.table({"x": [0, 1, 5, 7]}), list("aabb")).save(tmp_path / "m")
    code = """
import sys, gaussbayes
sys.modules.update(sklearn=None, pyarrow=None)
try:
    import gaussbayes.arrow
except ImportError as error:
    print(error)
del sys.modules["pyarrow"]
import gaussbayes.arrow, pyarrow as pa
model = gaussbayes.load_model(sys.argv[1])
print(gaussbayes.arrow.predict(model, pa.table({"x": [6, 0]})).read_all().to_pydict())
"""
    message, result = run_python(code, tmp_path / "m").stdout.splitlines()
    assert message.endswith("pip install 'gaussbayes[arrow]'")
    assert result == "{'prediction': ['b', 'a']}"


def test_tiny_batches_are_learnt_together(monkeypatch):
    sizes = []
    monkeypatch.setattr(
        arrow, "fit_batches", lambda _, parts: sizes.extend(len(p.y) for p in parts)
    )
    arrow.fit(GaussianBayesClassifier(), in_batches(TABLE, 7), "tree", FEATURES)
    assert sizes == [105] * 5 + [75]


def test_a_dataset_keeps_its_own_options(tmp_path):
    path, cells = tmp_path / "rows.parquet", np.sqrt(np.arange(N) + 0.5)
    table = pa.table({"x": cells, "tree": Y})
    pq.write_table(table, path, compression=None, use_dictionary=False, write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(cells[9].tobytes(), bytes(8)))
    dataset = ds.dataset(path, format=ds.ParquetFileFormat(page_checksum_verification=True))
    with pytest.raises(OSError, match="checksum"):
        arrow.fit(GaussianBayesClassifier(), dataset, "tree")
    assert not dataset.format.default_fragment_scan_options.use_buffered_stream


def test_the_integers_of_128_bits_in_polars(tmp_path):
    wide = {"id": pl.Int128, "a": pl.Int128, "v": pl.List(pl.Int128), "tree": pl.Int128}
    frame = pl.from_arrow(TABLE).with_columns(tree=CODES).cast(wide)
    frame = frame.with_columns(pl.col("id") + pl.lit(2**100, pl.Int128))
    arrow.fit(gaussbayes.GaussianNB(), frame.lazy(), "tree", FEATURES).save(tmp_path / "m")
    found = arrow.predict(gaussbayes.load_model(tmp_path / "m"), frame, keep="id").read_all()
    assert found["id"].to_pylist() == [2**100 + i for i in range(N)]
    expected = naive_bayes.GaussianNB().fit(X, CODES).predict(X)
    assert found["prediction"].to_pylist() == expected.tolist()


def test_an_old_duckdb_is_read_before_another_query_can_end_it(monkeypatch):
    monkeypatch.setattr(duckdb, "__version__", "1.5.0")
    model, database = arrow.fit(gaussbayes.GaussianNB(), TABLE, "tree", FEATURES), duckdb.connect()
    database.from_arrow(TABLE).create("trees")
    scored = arrow.predict(model, database.table("trees"))
    database.sql("SELECT 1").fetchall()
    assert len(scored.read_all()) == N
