"""Input as users hold it: frames, images and files. Some are timed as whole processes."""

import math
import subprocess
import sys
from functools import cache, partial

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import rasterio
from numpy.testing import assert_array_equal
from rasterio.transform import from_origin
from sklearn.datasets import load_iris

import gaussbayes
from datasets import blobs
from reference import Gaussians, estimator

# Start-up.

VIRGINICA = [[7.7, 3.0, 6.9, 2.3]]  # Class 2 of the iris data, by a wide margin.
SCORE = f"import gaussbayes; print(gaussbayes.%s('iris.model').predict({VIRGINICA})[0])"
STARTS = {
    "load_model": ["-c", SCORE % "load_model"],
    "gaussbayes predict": ["-m", "gaussbayes", "predict", "iris.model", "iris.npy"],
    "load": ["-c", SCORE % "load"],
}


@pytest.mark.parametrize("column", ["`import numpy`", "gaussbayes"], ids=["floor", "ours"])
@pytest.mark.parametrize("name", STARTS)
def test_start_up(measure, tmp_path, name, column):
    estimator("full").fit(*load_iris(return_X_y=True)).save(tmp_path / "iris.model")
    np.save(tmp_path / "iris.npy", VIRGINICA)
    arguments = STARTS[name] if column == "gaussbayes" else ["-c", "import numpy; print(2)"]
    run = partial(subprocess.check_output, [sys.executable, *arguments], cwd=tmp_path, text=True)
    output = measure("A new process", f"`{name}`", column, run, 2 if name == "load" else 7)
    assert output.split()[-1] == "2"


# Frames.

#: Each from a dict of columns, which stay in arrays of their own, as a file reader leaves them.
FRAMES = {
    "array": lambda columns: np.array([*columns.values()]).T,
    "pandas": partial(pd.DataFrame, copy=False),
    "polars": pl.DataFrame,
    "Arrow": pa.table,
}


@pytest.mark.parametrize("library", FRAMES)
@pytest.mark.parametrize(("model", "n", "d"), [("full", 1_000_000, 8), ("shared", 48_000, 200)])
def test_frame(measure, scaled, model, n, d, library):
    X, y = blobs(scaled(n), d, 8)[:2]
    frame = FRAMES[library]({f"x{j}": column.copy() for j, column in enumerate(X.T)})
    fitted = estimator(model).fit(frame, y)
    labels = measure("Frames", f"{d} columns, {model}", library, lambda: fitted.predict(frame))
    Gaussians.textbook(model, X, y, fitted.ridge_).check(labels, X)


# Parquet.

# In batches, which is the script at its best: read whole, it takes up to six times the file's size.
PANDAS_AND_SKLEARN = """
import sys, joblib, sklearn, pyarrow as pa, pyarrow.parquet as pq
model, source, output = joblib.load(sys.argv[1]), *sys.argv[2:]
sklearn.set_config(assume_finite=True)
file = pq.ParquetFile(source, pre_buffer=False, buffer_size=1 << 16)
schema = pa.schema({"id": pa.int64(), "prediction": pa.int64()})
with pq.ParquetWriter(output, schema, dictionary_pagesize_limit=1 << 16) as writer:
    for batch in file.iter_batches(1 << 16):
        labels = model.predict(batch.to_pandas()[model.feature_names_in_])
        writer.write_table(pa.table([batch["id"], labels], schema=schema))
"""


def save_full_model(contender, X, y, path):
    """Save the contender's model, and return scikit-learn's to check with."""
    peer = estimator("full", "sklearn").fit(X, y)
    if contender == "gaussbayes":
        estimator("full").fit(X, y).save(path)
    else:
        joblib.dump(peer, path)
    return peer


def assert_same_but_for_ties(found, expected):
    assert found.shape == expected.shape
    assert np.mean(found != expected) < 1e-4


@pytest.mark.parametrize("contender", ["gaussbayes", "script"])
def test_parquet(measure_process, scaled, tmp_path, contender):
    model, source, output = (tmp_path / name for name in ("model", "in.parquet", "out.parquet"))
    (X, y, _, _), copies = blobs(scaled(1_000_000), 20, 5), 6
    frame = pd.DataFrame(X).add_prefix("x")
    peer = save_full_model(contender, frame, y, model)
    block = pa.table(frame.assign(id=np.arange(len(X))))
    pq.write_table(pa.concat_tables([block] * copies), source, len(X), use_dictionary=False)
    arguments = {
        "gaussbayes": ["-m", "gaussbayes", "predict", model, source, "--keep", "id", "-o", output],
        "script": ["-c", PANDAS_AND_SKLEARN, model, source, output],
    }
    measure_process("Files", "Parquet, `predict`", contender, arguments[contender])
    found = pq.read_table(output)["prediction"].to_numpy()
    assert_same_but_for_ties(found, np.tile(peer.predict(frame), copies))


# Rasters.

BANDS, CLASSES, NO_DATA, BLOCK = 10, 8, 0, 512

# It has the threads and the compression that gaussbayes gives GDAL, and windows of whole blocks.
RASTERIO_AND_SKLEARN = """
import sys, joblib, numpy as np, rasterio, sklearn
model, source, output = joblib.load(sys.argv[1]), *sys.argv[2:]
sklearn.set_config(assume_finite=True)
settings = rasterio.Env(GDAL_NUM_THREADS="ALL_CPUS", GDAL_CACHEMAX=64 << 20)
with settings, rasterio.open(source) as scene:
    profile = scene.profile | dict(count=1, dtype="uint8", compress="deflate", zlevel=1)
    with rasterio.open(output, "w", **profile) as out:
        for _, window in scene.block_windows():
            cells = scene.read(window=window)
            valid = (cells != scene.nodata).all(axis=0)
            labels = np.zeros(valid.shape, np.uint8)
            if valid.any():
                labels[valid] = model.predict(cells[:, valid].T.astype(np.float32))
            out.write(labels, 1, window=window)
"""


class Landscape:
    """One block of fields of overlapping classes, with a round cloud over a tenth of it."""

    def __init__(self):
        rng = np.random.default_rng(0)
        fields = rng.integers(1, CLASSES + 1, (BLOCK // 32, BLOCK // 32), np.uint8)
        self.truth = fields.repeat(32, axis=0).repeat(32, axis=1)
        centres = rng.normal(3000, 100, (BANDS, CLASSES + 1))
        self.cells = rng.normal(centres[:, self.truth], 100).astype(np.uint16, order="C")
        self.cloud = np.hypot(*np.indices(self.truth.shape) - 150) < 90
        self.X, self.y = self.cells.reshape(BANDS, -1).T.astype(np.float64), self.truth.ravel()


def tiled(cells, height, width):
    copies = (math.ceil(height / BLOCK), math.ceil(width / BLOCK))
    return np.ascontiguousarray(np.tile(cells, copies)[..., :height, :width])


def write_scene(path, cells, side):
    grid = {"crs": "EPSG:32633", "transform": from_origin(399_960, 5_000_040, 10, 10)}
    size = {"width": side, "height": side, "count": len(cells), "dtype": cells.dtype}
    layout = {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "bigtiff": "yes"}
    stripe = tiled(cells, BLOCK, side)
    with rasterio.open(path, "w", nodata=NO_DATA, **grid, **size, **layout) as file:
        for top in range(0, side, BLOCK):
            part = stripe[:, : side - top]
            file.write(part, window=((top, top + part.shape[1]), (0, side)))


@pytest.fixture(scope="module")
def land():
    return Landscape()


@pytest.mark.parametrize("form", ["rows", "image", "cloudy image"])
@pytest.mark.parametrize("model", ["shared", "full"])
def test_image(measure, scaled, land, model, form):
    fitted, size = estimator(model).fit(land.X, land.y), (scaled(2048), 2048)
    blank = land.cloud & (form == "cloudy image")
    image = tiled(np.where(blank, NO_DATA, land.cells), *size)
    if form == "rows":
        call = partial(fitted.predict, image.reshape(BANDS, -1).T.copy())
    else:
        nodata = NO_DATA if blank.any() else None
        call = partial(gaussbayes.raster.predict, fitted, image, nodata=nodata)
    expected = np.where(blank, 0, fitted.predict(land.X).reshape(blank.shape))
    found = measure("Images in memory", model, form, call)
    assert_array_equal(found.reshape(size), tiled(expected, *size))


@pytest.fixture(scope="module")
def scene(scaled, land, tmp_path_factory):
    """Return a function from the side of a scene to its file, and its side as scaled."""

    @cache
    def scene(side):
        side, path = math.isqrt(scaled(side**2)), tmp_path_factory.mktemp("scene") / "scene.tif"
        write_scene(path, np.where(land.cloud, NO_DATA, land.cells), side)
        return path, side

    return scene


SENTINEL_2 = 10_980  # The side of a whole scene, on which the script would take minutes.


@pytest.mark.parametrize(
    ("side", "contender"),
    [(3072, "gaussbayes"), (3072, "script"), (SENTINEL_2, "gaussbayes")],
)
def test_geotiff_predict(measure_process, land, scene, tmp_path, side, contender):
    (source, side), model, output = scene(side), tmp_path / "model", tmp_path / "classes.tif"
    peer = save_full_model(contender, land.X, land.y, model)
    arguments = {
        "gaussbayes": ["-m", "gaussbayes", "predict", model, source, "-o", output],
        "script": ["-c", RASTERIO_AND_SKLEARN, model, source, output],
    }
    row = f"GeoTIFF of {side:,}², `predict`"
    measure_process("Files", row, contender, arguments[contender], rounds=1)
    expected = np.where(land.cloud, 0, peer.predict(land.X).reshape(land.cloud.shape))
    with rasterio.open(output) as file:
        assert_same_but_for_ties(file.read(1), tiled(expected, side, side))


def test_geotiff_fit(measure_process, land, scene, tmp_path):
    (source, side), model, labels = scene(SENTINEL_2), tmp_path / "model", tmp_path / "labels.tif"
    write_scene(labels, np.where(np.arange(BLOCK) % 100, 0, land.truth)[None], side)
    arguments = ["-m", "gaussbayes", "fit", source, "--labels", labels, "-o", model]
    measure_process("Files", f"GeoTIFF of {side:,}², `fit`", "gaussbayes", arguments, rounds=1)
    best = estimator("full", "sklearn").fit(land.X, land.y).score(land.X, land.y)
    assert gaussbayes.load(model).score(land.X, land.y) > best - 0.02
