"""`fit` and `predict` on GeoTIFFs, as people have them."""

import os
import sys

import numpy as np
import pandas as pd
import pytest
import rasterio
from cli_support import refusal, succeed
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp
from rasterio.transform import from_origin

import gaussbayes
from gaussbayes import GaussianBayesClassifier, _batches
from gaussbayes._cli import scenes
from support import blobs, run_python

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

GRID = {"crs": "EPSG:32633", "transform": from_origin(400_000, 5_000_000, 10, 10)}
NAMES, SHAPE = ("red", "green", "blue"), (270, 300)
X, Y = blobs(27_000, 3)
X, Y = (120 + 10 * X).round().astype(np.uint8), (Y + 1).astype(np.uint8)
IMAGE, RNG = X.T.reshape(3, *SHAPE), np.random.default_rng(0)
LABELS = np.where(RNG.random(SHAPE) < 0.02, Y.reshape(SHAPE), 0)
BLANK = RNG.random(SHAPE) < 0.05
BLANK[:256, 256:] = True
USED = ((LABELS > 0) & ~BLANK).ravel()
MODEL = GaussianBayesClassifier().fit(X[USED], Y[USED])
EXPECTED = np.where(BLANK, 0, MODEL.predict(X).reshape(SHAPE))
FIT = "fit", "scene.tif", "--labels", "labels.tif", "-o", "fitted"
PREDICT = "predict", "model", "scene.tif", "-o", "out.tif"


def write(path, cells, names=None, mask=None, roles=None, **options):
    cells = cells.reshape(-1, *cells.shape[-2:])
    size = dict(zip(("count", "height", "width"), cells.shape, strict=True))
    options = {**GRID, **size, "driver": "GTiff", "dtype": cells.dtype, **options}
    with rasterio.open(path, "w", **options) as file:
        if roles:
            file.colorinterp = roles
        file.write(cells)
        if names:
            file.descriptions = names
        if mask is not None:
            file.write_mask(mask)


def with_gaps(value, dtype):
    cells = IMAGE.astype(dtype)
    cells[1, BLANK] = value
    return cells


def read(path="out.tif"):
    with rasterio.open(path) as file:
        return file.read()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(scenes, "_WINDOW_BYTES", 1 << 18)
    write("scene.tif", with_gaps(0, "u2"), nodata=0)
    write("labels.tif", LABELS)
    MODEL.save("model")


def with_mask_file(path):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
        write(path, IMAGE, mask=~BLANK)
    assert os.path.exists(f"{path}.msk")


ALPHA = np.where(BLANK, 0, 255).astype(np.uint8)[None]
ROLES = [ColorInterp.gray, *[ColorInterp.undefined] * 2, ColorInterp.alpha]
FORMS = {
    "strips.tif": lambda p: write(p, with_gaps(-9999, "i2"), nodata=-9999, interleave="band"),
    "one strip.tiff": lambda p: write(p, with_gaps(0, "u2"), nodata=0, blockysize=270),
    "TILES.TIF": lambda p: write(p, with_gaps(0, "u1"), nodata=0, tiled=True, compress="lzw"),
    "odd #1 & é!.tif": lambda p: write(
        p, with_gaps(-3.4e38, "f4"), nodata=-3.4e38, tiled=True, blockxsize=48, blockysize=80
    ),
    "nan": lambda p: write(p, with_gaps(np.nan, "f4"), bigtiff="yes", endianness="big"),
    "alpha.tif": lambda p: write(p, np.r_[IMAGE, ALPHA]),
    "float alpha.tif": lambda p: write(p, np.r_[IMAGE, ALPHA].astype("f4"), roles=ROLES),
    "mask.tif": lambda p: write(p, IMAGE, mask=~BLANK),
    "sidecar.tif": with_mask_file,
    "plain.tif": lambda p: write(p, with_gaps(np.nan, "f8"), crs=None, transform=None),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_a_scene_gives_the_same_map(name):
    FORMS[name](name)
    outcome = succeed("fit", name, *FIT[2:])
    assert f"to {USED.sum():,} pixels" in outcome.err
    assert ("marked as alpha" in outcome.err) == ("alpha" in name)
    assert_allclose(gaussbayes.load("fitted").covs_, MODEL.covs_, rtol=1e-10)
    assert succeed("predict", "fitted", name, "-o", "OUT.TIF").warnings == []
    with rasterio.open("OUT.TIF") as file, rasterio.open(name) as scene:
        assert_array_equal(file.read(), EXPECTED[None], strict=True)
        assert (file.crs, file.transform, file.nodata) == (scene.crs, scene.transform, 0)
        assert (file.profile["tiled"], file.profile["compress"]) == (True, "deflate")
        assert file.tags()["CLASS_2"] == "2"


def test_every_form_of_labels_gives_the_same_model():
    for cells, options in [
        (np.where(LABELS, LABELS, 255), {"nodata": 255, "tiled": True}),
        (np.where(LABELS, LABELS, np.nan), {"crs": None, "transform": None}),
        (np.where(LABELS, LABELS, 9), {"mask": LABELS > 0}),
        (LABELS, {"transform": from_origin(400_000.001, 5_000_000, 10 + 1e-9, 10)}),
        (LABELS, {"crs": "+proj=utm +zone=33 +datum=WGS84 +units=m"}),
    ]:
        write("labels.tif", cells, **options)
        assert "zeros" not in succeed(*FIT).err
        model = gaussbayes.load("fitted")
        assert list(map(repr, model.classes_.tolist())) == ["1", "2", "3"]
        assert_allclose(model.means_, MODEL.means_)


def test_zero_as_a_class():
    write("labels.tif", LABELS - 1, nodata=255)
    assert "pass --unlabelled=255" in succeed(*FIT).err
    assert "zeros" not in succeed(*FIT, "--unlabelled=255").err
    succeed("predict", "fitted", *PREDICT[2:])
    with rasterio.open("out.tif") as file:
        assert file.nodata == 255
        assert_array_equal(file.read(1), EXPECTED - 1)


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (LABELS[1:], {}, "size is 300 x 269 pixels, not 300 x 270"),
        (LABELS, {"crs": "EPSG:32634"}, "CRS is EPSG:32634, not EPSG:32633"),
        (LABELS, {"transform": from_origin(400_005, 5e6, 10, 10)}, "origin is (400005.0, "),
        (LABELS, {"transform": from_origin(4e5, 5e6, 20, 20)}, "pixel size is (20.0, -20.0)"),
        (IMAGE, {}, "has 3 bands"),
        (LABELS / 2, {}, "whole number"),
        (0 * LABELS, {}, "No pixel has a label"),
        (np.arange(81_000, dtype="i4").reshape(SHAPE), {}, "over 10,000 values"),
    ],
)
def test_labels_that_do_not_suit(cells, options, message):
    write("labels.tif", cells, **options)
    assert message in refusal(*FIT)
    assert not os.path.exists("fitted")


def test_confidence_acceptance_and_probabilities():
    found = MODEL.classify(X, 0.1)
    rows = np.vstack([found.label, found.probability, found.accepted, MODEL.predict_proba(X).T])
    expected = np.where(BLANK, np.nan, rows.reshape(-1, *SHAPE))
    names = np.array(["prediction", "confidence", "accepted", "proba_1", "proba_2", "proba_3"])
    for flags, bands in {
        "--confidence --proba --reject 0.1": [0, 1, 2, 3, 4, 5],
        "--confidence --proba": [0, 1, 3, 4, 5],
        "--confidence": [0, 1],
        "--reject 0.1": [0, 2],
    }.items():
        succeed(*PREDICT, *flags.split())
        with rasterio.open("out.tif") as file:
            assert file.descriptions == tuple(names[bands])
            cells = file.read(masked=True).astype(float).filled(np.nan)
            assert_allclose(cells, expected[bands], atol=1e-5)


@pytest.mark.parametrize(
    ("classes", "values", "dtype"),
    [
        (["<a> & b", "forêt", "水"], [1, 2, 3], "uint8"),
        ([0, 7, 255], [0, 7, 255], "uint16"),
        ([-1.0, 2.0, 3.0], [-1, 2, 3], "int16"),
        ([1, 2, 2**40], [1, 2, 3], "uint8"),
    ],
)
def test_classes_of_any_kind(classes, values, dtype):
    GaussianBayesClassifier().fit(X[USED], np.array(classes)[Y[USED] - 1]).save("model")
    succeed(*PREDICT)
    with rasterio.open("out.tif") as file:
        assert file.dtypes == (dtype,)
        assert_array_equal(file.read(1), np.array([file.nodata, *values])[EXPECTED])
        assert [file.tags()[f"CLASS_{value}"] for value in values] == list(map(str, classes))


def test_choosing_bands():
    cells = with_gaps(0, "u2")
    write("named.tif", cells, NAMES, nodata=0)
    write("more.tif", np.r_[0 * cells[:1], cells[::-1]], ("qa", "Blue", "Green", "Red"), nodata=0)
    succeed("fit", "named.tif", "more.tif", "--labels", "labels.tif", *FIT[3:])
    assert gaussbayes.load("fitted").class_count_.sum() == 2 * USED.sum()
    for arguments in [
        ("fitted", "more.tif"),
        ("fitted", "scene.tif"),
        ("model", "more.tif", "--features", "4", "green", "band_2"),
    ]:
        succeed("predict", *arguments, "-o", "out.tif")
        assert_array_equal(read()[0], EXPECTED)
    assert "has 4 bands, and the model has 3" in refusal(*PREDICT[:2], "more.tif", *PREDICT[3:])
    assert "has no band 'nir'. Its bands are" in refusal(*FIT, "--features", "nir")
    assert "from 1 on" in refusal(*FIT, "--features", "0")
    succeed(*FIT, "--ignore", "1")
    assert gaussbayes.load("fitted").feature_names_in_.tolist() == ["band_2", "band_3"]
    succeed("predict", "fitted", *PREDICT[2:])


def test_a_fourth_band_that_is_only_marked_as_alpha():
    infrared = RNG.integers(0, 9, (1, *SHAPE), np.uint8)
    write("scene.tif", np.r_[IMAGE, infrared])
    rows = np.c_[X, infrared.ravel()]
    model = GaussianBayesClassifier().fit(rows[LABELS.ravel() > 0], LABELS[LABELS > 0])
    model.save("model")
    succeed(*FIT, "--features", 1, 2, 3, 4)
    for name in "model", "fitted":
        succeed("predict", name, *PREDICT[2:])
        assert_array_equal(read().ravel(), model.predict(rows))


def test_gaps_that_are_named_or_marginalised():
    write("scene.tif", with_gaps(-9999, "i2"))
    succeed(*PREDICT, "--na", "-9999")
    assert_array_equal(read()[0], EXPECTED)
    succeed(*PREDICT, "--na", "-9999", "--missing", "marginalize")
    without = GaussianBayesClassifier().fit(X[USED, ::2], Y[USED]).predict(X[:, ::2])
    assert_array_equal(read()[0], np.where(BLANK, without.reshape(SHAPE), EXPECTED))


def test_other_models(monkeypatch):
    succeed(*FIT, "--model", "mixed", "--categorical", "1")
    assert list(gaussbayes.load("fitted").kinds_) == ["categorical", "gaussian", "gaussian"]
    succeed("predict", "fitted", *PREDICT[2:], "--confidence")
    assert "needs distances" in refusal("predict", "fitted", *PREDICT[2:], "--reject", "0.1")
    mixture = "--model", "mixture", "--set", "n_components=1"
    succeed(*FIT, *mixture)
    assert_allclose(gaussbayes.load("fitted").means_, MODEL.means_)
    monkeypatch.setattr(_batches, "SAMPLE_ROWS", 300)
    assert "seeded sample of 300" in succeed(*FIT, *mixture).err
    assert_allclose(gaussbayes.load("fitted").priors_, MODEL.priors_)


def test_control_points_carry_over_and_stale_sidecars_go():
    points = [GroundControlPoint(r, c, c * 10.0, -r * 10.0) for r, c in [(0, 0), (9, 0), (0, 9)]]
    write("scene.tif", IMAGE, transform=None, gcps=points)
    with_mask_file("out.tif")
    succeed(*PREDICT)
    with rasterio.open("out.tif") as file:
        assert ([point.x for point in file.gcps[0]], file.gcps[1]) == ([0, 0, 90], GRID["crs"])
        assert file.read_masks().all()


def test_a_failure_leaves_what_was_there(tmp_path):
    (tmp_path / "out.tif").write_text("earlier")
    before, cells = sorted(os.listdir()), IMAGE.astype("f4")
    os.truncate("scene.tif", 400_000)
    assert "scene.tif is damaged or cut short" in refusal(*PREDICT)
    cells[2, 260, 7] = np.inf
    write("scene.tif", cells, NAMES)
    assert "infinity at pixel (260, 7), band 'blue'" in refusal(*PREDICT)
    assert (sorted(os.listdir()), (tmp_path / "out.tif").read_text()) == (before, "earlier")


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_full_disk_and_the_libraries_that_predict_needs():
    code = """
        import os, resource, sys
        sys.modules.update(dict.fromkeys(["sklearn", "pyarrow", "pandas", "xarray"]))
        from gaussbayes._cli import main
        assert main(sys.argv[1:]) == 0
        size = os.path.getsize("out.tif")
        os.unlink("out.tif")
        for limit in size - 1, size // 2, 100:
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
            assert main(sys.argv[1:]) == 1, limit
    """
    assert run_python(code, *PREDICT).stderr.count("error: cannot write out.tif") == 3
    assert sorted(os.listdir()) == ["labels.tif", "model", "scene.tif"]


def test_refusals(tmp_path, monkeypatch):
    (tmp_path / "virtual.tif").write_text('<VRTDataset rasterXSize="300" rasterYSize="270"/>')
    pd.DataFrame(X).to_csv("table.csv")
    for arguments, message in {
        PREDICT[:3]: "-o classes.tif",
        (*PREDICT[:4], "scene.tif"): "also an input",
        (*PREDICT, "--top-k", "2"): "--top-k is for tables",
        (*FIT[:2], "--target", "class", *FIT[4:]): "with --labels",
        (*FIT[:3], "virtual.tif", *FIT[4:]): "virtual.tif is not a TIFF",
        ("fit", "table.csv", *FIT[2:], "--unlabelled", "1"): "is for rasters",
        ("compare", "scene.tif", "--target", "class"): "is a TIFF",
        # GDAL would take these names for something other than a file.
        (*PREDICT[:2], "GTIFF_DIR:1:scene.tif", *PREDICT[3:]): "No such file",
        (*PREDICT[:2], f"file://{tmp_path}/scene.tif", *PREDICT[3:]): "No such file",
    }.items():
        assert message in refusal(*arguments)
    os.rename("virtual.tif", "scene.tif.msk")
    assert "scene.tif.msk is not a TIFF" in refusal(*PREDICT)
    monkeypatch.setitem(sys.modules, "rasterio", None)
    assert "pip install 'gaussbayes[raster]'" in refusal(*PREDICT)
