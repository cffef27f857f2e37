"""Each way in which a frame may hold a column gives the cells that NumPy would."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from gaussbayes._engine.rows import as_dense
from gaussbayes._inputs.rows import as_rows

LIBRARIES = {
    "arrow": lambda table: table,
    "polars": lambda table: pl.from_arrow(table, rechunk=False),
    "pandas": lambda table: table.to_pandas(split_blocks=True),
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_whole_chunked_and_gappy_columns(library):
    rng, n, columns, expected = np.random.default_rng(0), 15_000, {}, []
    for dtype in ("f8", "f4", "i8", "u1", "?"):
        for chunked, gappy in ((0, 0), (0, 1), (1, 0), (1, 1)):
            cells, gaps = rng.uniform(0, 3, n).astype(dtype), rng.random(n) < gappy / 10
            array = pa.array(cells, mask=gaps)
            parts = [array[:7000], array[7000:]] if chunked else [array]
            columns[f"{dtype} {chunked} {gappy}"] = pa.chunked_array(parts)
            expected.append(np.where(gaps, np.nan, cells.astype(float)))
    rows, names = as_rows(LIBRARIES[library](pa.table(columns)))
    expected = np.column_stack(expected)
    assert names.tolist() == list(columns)
    assert rows.dtype == np.float64
    for part in (slice(None), slice(6990, 7010), np.array([3, 14_000])):
        assert_array_equal(as_dense(rows[part]), expected[part])


@pytest.mark.parametrize("library", ["arrow", "polars", "pandas"])
def test_whole_columns_are_not_copied(library):
    frame = LIBRARIES[library](pa.table({name: np.ones(100_000, "f4") for name in "abc"}))
    rows, _ = as_rows(frame)
    assert rows.dtype == np.float32
    assert np.shares_memory(rows.arrays()[1], np.asarray(frame["b"]))
