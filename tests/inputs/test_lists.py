"""A column of equal-length lists is that many features, however a library holds it."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.naive_bayes import GaussianNB

import gaussbayes
import gaussbayes.dask
from gaussbayes._engine.rows import as_dense
from gaussbayes._inputs.rows import as_rows

Y = np.arange(120) % 3
X = np.random.default_rng(0).integers(0, 5, (120, 6)) + Y[:, None] % 2.0
NAMES = ["a", "v[0]", "v[1]", "v[2]", "v[3]", "z"]


def arrow(cells, kind=pa.list_):
    return pa.array(cells, kind(pa.float64()))


def fixed(cells):
    return arrow(cells, lambda inner: pa.list_(inner, 4))


def halved(array):
    return pa.chunked_array([array[: len(array) // 2], array[:0], array[len(array) // 2 :]])


FORMS = {
    "list": arrow,
    "large list": lambda cells: arrow(cells, pa.large_list),
    "list view": lambda cells: arrow(cells, pa.list_view),
    "fixed": fixed,
    "sliced fixed": lambda cells: fixed([[9.0] * 4, *cells, None])[1:-1],
    "sliced list": lambda cells: arrow([[9.0], *cells, None])[1:-1],
    "chunked": lambda cells: halved(arrow(cells)),
    "polars List": lambda cells: pl.Series("v", arrow([[9.0], *cells]))[1:],
    "polars Array": lambda cells: pl.Series("v", fixed(cells)),
    "polars chunked": lambda cells: pl.from_arrow(halved(arrow(cells)), rechunk=False),
    "pandas lists": lambda cells: pd.Series(cells, dtype=object),
    "pandas arrays": lambda cells: arrow(cells).to_pandas(),
    "pandas on arrow": lambda cells: arrow(cells).to_pandas(types_mapper=pd.ArrowDtype),
}
COPIED = {"chunked", "polars chunked", "pandas lists", "pandas arrays"}
each_form = pytest.mark.parametrize("form", FORMS)


def frame_of(**columns):
    library = type(columns["v"]).__module__.partition(".")[0]
    return {"pyarrow": pa.table, "polars": pl.DataFrame, "pandas": pd.DataFrame}[library](columns)


def beside_others(form, cells=X):
    return frame_of(a=cells[:, 0], v=FORMS[form](cells[:, 1:5].tolist()), z=cells[:, 5])


@each_form
def test_results_are_scikit_learns_for_the_matrix(backend, form, tmp_path):
    series, frame = FORMS[form](X[:, 1:5].tolist()), beside_others(form)
    for given_rows, cells in ((series, X[:, 1:5]), (frame_of(v=series), X[:, 1:5]), (frame, X)):
        model = gaussbayes.GaussianNB(backend=backend).fit(given_rows, Y)
        expected = GaussianNB().fit(cells, Y).predict_proba(cells)
        assert_allclose(model.predict_proba(given_rows), expected, rtol=1e-9)
        assert hasattr(model, "feature_names_in_") == (given_rows is not series)
        assert model.predict_proba(given_rows[:0]).shape == (0, 3)
    assert model.feature_names_in_.tolist() == NAMES
    assert_allclose(model.predict_proba(pd.DataFrame(X, columns=NAMES)), expected, rtol=1e-9)
    model.save(tmp_path / "model")
    shuffled = frame_of(z=X[:, 5], other=Y, v=series, a=X[:, 0])
    found = gaussbayes.load_model(tmp_path / "model").predict_proba(shuffled)
    assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize("form", ["fixed", "polars chunked", "pandas arrays"])
@pytest.mark.parametrize("name", [n for n in gaussbayes.__all__ if n.endswith(("NB", "is", "er"))])
def test_every_estimator(backend, form, name):
    series = FORMS[form](X[:, 1:5].tolist())
    for rows, cells in ((series, X[:, 1:5]), (beside_others(form), X)):
        model, plain = (getattr(gaussbayes, name)(backend=backend).fit(r, Y) for r in (rows, cells))
        assert_allclose(model.predict_proba(rows), plain.predict_proba(cells), atol=1e-9)
        assert model.predict(rows[:0]).shape == (0,)
        with pytest.raises(ValueError, match="0 sample"):
            model.fit(rows[:0], Y[:0])


@pytest.mark.parametrize("form", [form for form in FORMS if form not in COPIED])
def test_one_chunk_is_read_in_place(form):
    series = FORMS[form](X[:, 1:5].tolist())
    first, second = as_rows(series)[0], as_rows(frame_of(v=series))[0]
    assert first.flags.c_contiguous and np.shares_memory(first, second)
    assert np.shares_memory(first, as_rows(frame_of(a=Y, v=series))[0].arrays()[2])


@given(st.lists(st.integers(0, 120), max_size=4), st.slices(120), st.booleans())
def test_any_rows_of_any_chunks(cuts, rows, in_polars):
    whole, edges = fixed(X[:, 1:5].tolist()), [0, *sorted(cuts), 120]
    series = pa.chunked_array([whole[a:b] for a, b in zip(edges, edges[1:], strict=False)])  # noqa: RUF007
    series = pl.from_arrow(series, rechunk=False) if in_polars else series
    found, rows = as_rows(frame_of(a=X[:, 0], v=series, z=X[:, 5]))[0], slice(rows.start, rows.stop)
    assert_array_equal(as_dense(found[rows]), X[rows])
    assert_array_equal(as_dense(found[np.array([119, 3])]), X[[119, 3]])


@pytest.mark.parametrize("form", [f for f in FORMS if "fixed" not in f and "Array" not in f])
@pytest.mark.parametrize(("row", "length"), [(0, 3), (77, 3), (0, 1), (77, 1)])
def test_a_ragged_list_names_its_row(form, row, length):
    cells = X[:, 1:5].tolist()
    cells[row] = [1.0] * length
    message = f"a list of {length} at row {row}. Every row of column 'v'"
    if (row, length) == (0, 3):
        message = "a list of 4 at row 1. .* needs a list of 3"
    for model in (gaussbayes.GaussianBayesClassifier(), gaussbayes.MixedNB()):
        with pytest.raises(ValueError, match=message):
            model.fit(frame_of(a=Y, v=FORMS[form](cells)), Y)


@each_form
def test_a_null_list_is_a_row_of_missing_cells(form):
    is_fixed = "fixed" in form or "Array" in form
    cells, matrix = X[:, 1:5].tolist(), X[:, 1:5].copy()
    gaps = [None] * 4 if is_fixed else [None, [], [np.nan], [None]]
    for row, gap in zip((0, 59, 77, 119), gaps, strict=True):
        cells[row], matrix[row] = gap, np.nan
    frame = frame_of(v=FORMS[form](cells))
    for rows in (slice(None), slice(77, 78), slice(50, 70)):
        assert_array_equal(as_dense(as_rows(frame)[0][rows]), matrix[rows])
    with pytest.raises(ValueError, match=r"NaN at row 0, column 0 \('v\[0\]'\)"):
        gaussbayes.GaussianBayesClassifier().fit(frame, Y)
    expected = gaussbayes.MixedNB().fit(matrix, Y).predict_proba(matrix)
    assert_allclose(gaussbayes.MixedNB().fit(frame, Y).predict_proba(frame), expected)


def test_lists_that_cannot_be_read_are_named():
    model = gaussbayes.GaussianBayesClassifier()
    with pytest.raises(ValueError, match="No row of column 'v'"):
        model.fit(pa.table({"v": arrow([None, None])}), [0, 1])
    with pytest.raises(ValueError, match=r"2\.5 at row 1\. Every row of column 'v'"):
        model.fit(pd.DataFrame({"v": [[1.0, 2.0], 2.5]}), [0, 1])


CONVERSIONS = [pa.table, pl.DataFrame, pa.Table.to_pandas]


@pytest.mark.parametrize("convert", CONVERSIONS)
@pytest.mark.parametrize("shape", [(6,), (2, 3)])
def test_a_tensor_is_its_entries(convert, shape):
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(X.reshape(120, *shape))
    rows, names = as_rows(convert(pa.table({"v": tensors})))
    assert_array_equal(as_dense(rows), X)
    assert names.tolist() == [f"v[{j}]" for j in range(6)]


@pytest.mark.parametrize("convert", CONVERSIONS)
@pytest.mark.parametrize("write", [str, lambda row: str(np.array(row))], ids=["list", "array"])
def test_lists_as_text(convert, write):
    cells = np.random.default_rng(0).normal(size=(120, 30)).round(3)
    frame = convert(pa.table({"a": Y, "v": [None, *map(write, cells[1:].tolist())]}))
    cells[0] = np.nan
    assert_array_equal(as_dense(as_rows(frame)[0]), np.column_stack([Y, cells]))
    with pytest.raises(ValueError, match=r"column 'v' .*json.loads"):
        gaussbayes.MixedNB().fit(frame, Y)


@pytest.mark.parametrize("convert", CONVERSIONS)
def test_sparks_vectors_are_refused_by_name(convert):
    records = [{"type": 1, "size": 6, "indices": [0], "values": row} for row in X.tolist()]
    for model in (gaussbayes.GaussianBayesClassifier(), gaussbayes.MixedNB()):
        with pytest.raises((TypeError, ValueError), match=r"'v'.*vector_to_array"):
            model.fit(convert(pa.table({"v": records})), Y)


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
@pytest.mark.parametrize("name", ["GaussianBayesClassifier", "GaussianNB", "MixedNB"])
def test_narrow_floats_are_their_float32_values(backend, dtype, name):
    narrow = (X / 3).astype(getattr(pytest.importorskip("ml_dtypes"), dtype))
    wide, new = narrow.astype(np.float32), getattr(gaussbayes, name)
    expected = new(backend=backend).fit(wide, Y).predict_proba(wide)
    for rows in (narrow, pd.Series(list(narrow)), pd.DataFrame(narrow)):
        assert_allclose(new(backend=backend).fit(rows, Y).predict_proba(rows), expected, atol=1e-4)


@each_form
def test_a_null_entry_is_a_missing_cell(form):
    cells, matrix = X[:, 1:5].tolist(), X[:, 1:5].copy()
    cells[70][2], matrix[70, 2] = None, np.nan
    frame = frame_of(v=FORMS[form](cells))
    with pytest.raises(ValueError, match=r"NaN at row 70, column 2 \('v\[2\]'\)"):
        gaussbayes.GaussianNB().fit(frame, Y)
    em = {"diagonal": True, "missing": "em"}
    for new in (gaussbayes.MixedNB, lambda: gaussbayes.GaussianBayesClassifier(**em)):
        expected = new().fit(matrix, Y).predict_proba(matrix)
        assert_allclose(new().fit(frame, Y).predict_proba(frame), expected, rtol=1e-9)


@pytest.mark.parametrize("convert", [pa.table, pl.DataFrame, pa.Table.to_pandas])
def test_other_entries(convert):
    def frame(cells, inner=None):
        return convert(pa.table({"v": pa.array(cells, inner and pa.list_(inner))}))

    assert as_rows(frame(X.tolist(), pa.float32()))[0].dtype == np.float32
    for cells in (X > 2, X.astype(np.int8)):
        assert_array_equal(as_dense(as_rows(frame(cells.tolist()))[0]), cells)
    words = np.array(list("abcdef"))[X.astype(int)]
    with pytest.raises(ValueError, match="lists in column 'v' do not hold numbers"):
        gaussbayes.GaussianNB().fit(frame(words.tolist()), Y)
    with pytest.raises(ValueError, match="hold lists or records"):
        gaussbayes.GaussianNB().fit(frame(X.reshape(120, 2, 3).tolist()), Y)
    expected = gaussbayes.CategoricalNB().fit(X, Y).predict_proba(X)
    for cells, kinds in ((words, "auto"), (X, {"v": "categorical"})):
        model = gaussbayes.MixedNB(kinds=kinds).fit(frame(cells.tolist()), Y)
        assert_allclose(model.predict_proba(frame(cells.tolist())), expected, rtol=1e-9)


def test_names_that_do_not_match():
    model = gaussbayes.GaussianNB().fit(beside_others("list"), Y)
    with pytest.raises(ValueError, match=r"now missing:\n- v\[3\]"):
        model.predict(frame_of(a=Y, v=arrow(X[:, :3].tolist()), z=Y))
    with pytest.raises(ValueError, match=r"'v\[0\]' is both a column"):
        model.fit(pa.table({"v": arrow(X.tolist()), "v[0]": Y}), Y)


def test_tuples_stay_categories():
    frame = pd.DataFrame({"pair": [(k, k) for k in Y.tolist()]})
    assert gaussbayes.MixedNB(kinds="categorical").fit(frame, Y).n_features_in_ == 1


@pytest.mark.parametrize("options", [{}, {"dtype_backend": "pyarrow"}])
def test_dask(tmp_path, options):
    table = beside_others("list").append_column("y", pa.array(Y))
    for part, rows in enumerate([table[:50], table[:0], table[50:]]):
        pq.write_table(rows, tmp_path / f"{part}.parquet")
    frame = dd.read_parquet(tmp_path, **options)
    with dask.config.set(scheduler="synchronous"):
        for rows, cells in ((frame[["a", "v", "z"]], X), (frame["v"], X[:, 1:5])):
            model = gaussbayes.dask.fit(gaussbayes.GaussianNB(), rows, frame["y"])
            found = gaussbayes.dask.predict_proba(model, rows).compute()
            assert_allclose(found, GaussianNB().fit(cells, Y).predict_proba(cells), rtol=1e-9)
        unnamed = gaussbayes.GaussianNB().fit(X, Y)
        with pytest.warns(UserWarning, match="fitted without feature names"):
            found = gaussbayes.dask.predict(unnamed, frame[["a", "v", "z"]]).compute()
    assert_array_equal(found, GaussianNB().fit(X, Y).predict(X))


def test_long_chunked_lists_are_scored_in_slabs(backend):
    cells = np.tile(X[:, 1:5], (2300, 1))
    series = halved(pa.FixedSizeListArray.from_arrays(cells.ravel(), 4))
    model = gaussbayes.GaussianNB(backend=backend).fit(X[:, 1:5], Y)
    expected = GaussianNB().fit(X[:, 1:5], Y).predict(X[:, 1:5])
    assert_array_equal(model.predict(series), np.tile(expected, 2300))
    cells[-1, 2] = np.inf  # The series is a view of it.
    with pytest.raises(ValueError, match="infinity at row 275999, column 2"):
        model.predict(series)
