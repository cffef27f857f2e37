"""`fit`, `evaluate` and `predict` on rasters, as people have them."""

import http.server
import json
import os
import sys
import threading
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyogrio.raw
import pytest
import rasterio
import rasterio.shutil
from cli_support import refusal, succeed
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp
from rasterio.transform import from_origin
from rasterio.warp import transform_geom
from sklearn.metrics import confusion_matrix

import gaussbayes
from gaussbayes import GaussianBayesClassifier, _batches
from gaussbayes._cli import gdal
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
MODEL = GaussianBayesClassifier(priors="uniform").fit(X[USED], Y[USED])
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
    monkeypatch.setattr(gdal, "_WINDOW_BYTES", 1 << 18)
    write("scene.tif", with_gaps(0, "u2"), nodata=0)
    write("labels.tif", LABELS)
    MODEL.save("model")


def converted(path, driver, **options):
    rasterio.shutil.copy("scene.tif", path, driver=driver, **options)


def with_pages(path):
    for page in *with_gaps(0, "u2"), IMAGE[0, ::9, ::9]:  # The last is a preview.
        write(path, page, nodata=0, **{"APPEND_SUBDATASET": "YES"} if os.path.exists(path) else {})


def with_nodata_triple(path):
    write(path, np.where(BLANK, 0, IMAGE))
    with rasterio.open(path, "r+") as file:
        file.update_tags(NODATA_VALUES="0 0 0")


def with_latin_1_names(path):
    write(path, with_gaps(0, "u2"), ("1 Xm", "2 Xm", "3 Xm"), nodata=0)
    Path(path).write_bytes(Path(path).read_bytes().replace(b" Xm<", b" \xb5m<"))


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
    "rounded.tif": lambda p: write(p, with_gaps(np.finfo("f4").min, "f4"), nodata=-3.40282e38),
    "triple.tif": with_nodata_triple,
    "latin.tif": with_latin_1_names,
    "pages.tif": with_pages,
    "heights.tif": lambda p: write(p, with_gaps(0, "u2"), nodata=0, crs="EPSG:32633+5773"),
    "virtual.vrt": lambda p: converted(p, "VRT"),
    "envi.dat": lambda p: converted(p, "ENVI"),
    "erdas.img": lambda p: converted(p, "HFA"),
    "wavelets.jp2": lambda p: converted(p, "JP2OpenJPEG", reversible="yes", quality=100),
    "variables.nc": lambda p: converted(p, "netCDF"),
    "plain.tif": lambda p: write(p, with_gaps(np.nan, "f8"), crs=None, transform=None),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_a_scene_gives_the_same_map(name):
    FORMS[name](name)
    outcome = succeed("fit", name, *FIT[2:])
    assert f"to {USED.sum():,} pixels" in outcome.err
    assert_allclose(gaussbayes.load("fitted").covs_, MODEL.covs_, rtol=1e-10)
    assert "warning" not in succeed("predict", "fitted", name, "-o", "OUT.TIF").err
    source = "scene.tif" if name.endswith(".nc") else name
    with rasterio.open("OUT.TIF") as file, rasterio.open(source) as scene:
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
        (LABELS, {"crs": "EPSG:25833"}),  # Another datum, under a metre away.
    ]:
        write("labels.tif", cells, **options)
        succeed(*FIT)
        model = gaussbayes.load("fitted")
        assert list(map(repr, model.classes_.tolist())) == ["1", "2", "3"]
        assert_allclose(model.means_, MODEL.means_)


def test_zero_as_a_class():
    write("labels.tif", LABELS - 1, nodata=255)
    assert "--unlabelled none" in refusal(*FIT)
    for value, classes in ("0", [1, 2]), ("255", [0, 1, 2]), ("none", [0, 1, 2]):
        succeed(*FIT, "--unlabelled", value)
        assert gaussbayes.load("fitted").classes_.tolist() == classes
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
    model = gaussbayes.load("model").calibrate(X[::20], Y[::20])
    model.save("model")
    found = model.classify(X, 0.1)
    rows = np.vstack([found.label, found.probability, found.accepted, model.predict_proba(X).T])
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
    GaussianBayesClassifier(priors="uniform").fit(X[USED], np.array(classes)[Y[USED] - 1]).save(
        "model"
    )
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
    model = GaussianBayesClassifier(priors="uniform").fit(
        rows[LABELS.ravel() > 0], LABELS[LABELS > 0]
    )
    model.save("model")
    succeed(*FIT)
    for name in "model", "fitted":
        succeed("predict", name, *PREDICT[2:])
        assert_array_equal(read().ravel(), model.predict(rows))
    MODEL.save("model")
    succeed(*PREDICT)
    assert_array_equal(read().ravel(), MODEL.predict(X))


def test_gaps_that_are_named_or_marginalised():
    write("scene.tif", with_gaps(-9999, "i2"))
    succeed(*PREDICT, "--na", "-9999")
    assert_array_equal(read()[0], EXPECTED)
    succeed(*PREDICT, "--na", "-9999", "--missing", "marginalize")
    without = (
        GaussianBayesClassifier(priors="uniform").fit(X[USED, ::2], Y[USED]).predict(X[:, ::2])
    )
    assert_array_equal(read()[0], np.where(BLANK, without.reshape(SHAPE), EXPECTED))


def test_other_models(monkeypatch):
    succeed(*FIT, "--model", "mixed", "--categorical", "1")
    assert list(gaussbayes.load("fitted").kinds_) == ["categorical", "gaussian", "gaussian"]
    succeed("predict", "fitted", *PREDICT[2:], "--confidence")
    assert "needs distances" in refusal("predict", "fitted", *PREDICT[2:], "--reject", "0.1")
    mixture = "--model", "mixture", "--set", "n_components=1"
    succeed(*FIT, *mixture)
    assert_allclose(gaussbayes.load("fitted").means_, MODEL.means_)
    assert_allclose(gaussbayes.load("fitted").priors_, 1 / 3)
    monkeypatch.setattr(_batches, "SAMPLE_ROWS", 300)
    assert "seeded sample of 300" in succeed(*FIT, *mixture, "--set", "priors=empirical").err
    assert_allclose(gaussbayes.load("fitted").priors_, MODEL.class_count_ / USED.sum())


@pytest.mark.parametrize("crs", [GRID["crs"], rasterio.CRS()])
def test_control_points_carry_over_and_stale_sidecars_go(crs):
    points = [GroundControlPoint(r, c, c * 10.0, -r * 10.0) for r, c in [(0, 0), (9, 0), (0, 9)]]
    write("scene.tif", IMAGE, transform=None, gcps=points, crs=crs)
    with rasterio.open("scene.tif", "r+") as file:
        file.update_tags(AREA_OR_POINT="Point")
    with_mask_file("out.tif")
    succeed(*PREDICT)
    with rasterio.open("out.tif") as file, rasterio.open("scene.tif") as scene:
        ours, theirs = ([(p.row, p.col, p.x, p.y) for p in each.gcps[0]] for each in (file, scene))
        assert (len(ours), ours, file.gcps[1]) == (3, theirs, scene.gcps[1])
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
    (tmp_path / "notes.tif").write_text("no picture")
    pd.DataFrame(X).to_csv("table.csv")
    for arguments, message in {
        PREDICT[:3]: "-o classes.tif",
        (*PREDICT[:4], "scene.tif"): "also an input",
        (*PREDICT, "--top-k", "2"): "--top-k is for tables",
        (*FIT, "--target", "class"): "labels.tif is a raster",
        (*FIT[:2], "--target", "class", *FIT[4:]): "with --labels",
        (*FIT[:3], "notes.tif", *FIT[4:]): "notes.tif is no raster",
        (*FIT[:2], "scene.tif", *FIT[1:4], *FIT[3:]): "2 files for 3 rasters",
        ("fit", "table.csv", *FIT[2:], "--unlabelled", "1"): "is for rasters",
        ("compare", "scene.tif", "--target", "class"): "is a TIFF",
        # GDAL would take these names for something other than a file.
        (*PREDICT[:2], "GTIFF_DIR:1:scene.tif", *PREDICT[3:]): "No such file",
        (*PREDICT[:2], f"file://{tmp_path}/scene.tif", *PREDICT[3:]): "No such file",
    }.items():
        assert message in refusal(*arguments)
    converted("virtual.vrt", "VRT")
    assert "also an input" in refusal(*PREDICT[:2], "virtual.vrt", "-o", "scene.tif")
    os.rename("scene.tif", "moved.tif")
    assert "scene.tif: No such file" in refusal(*PREDICT[:2], "virtual.vrt", *PREDICT[3:])
    monkeypatch.setitem(sys.modules, "rasterio", None)
    assert "pip install 'gaussbayes[raster]'" in refusal(*PREDICT)


def test_nothing_is_fetched(monkeypatch):
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    converted("virtual.vrt", "VRT")
    virtual = Path("virtual.vrt").read_text().replace('relativeToVRT="1"', "")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        address = f"http://127.0.0.1:{server.server_port}/scene.tif"
        try:
            for source in address, f"/vsicurl/{address}":
                Path("remote.vrt").write_text(virtual.replace("scene.tif", source))
                assert "only local files" in refusal(*PREDICT[:2], "remote.vrt", *PREDICT[3:])
        finally:
            server.shutdown()
    assert not requests


# A file for each band.

FILES = "s_B2.tif", "s_B3.tif", "s_B4.tif"


def write_bands(names=FILES):
    write(names[0], IMAGE[0].astype("f4"), nodata=-99999)
    write(names[1], with_gaps(-32768, "i2")[1], nodata=-32768, tiled=True)
    write(names[2], IMAGE[2])


def test_files_are_the_bands_of_a_scene():
    write_bands()
    write_bands(later := ("later_B2.tif", "later_B3.tif", "later_B4.tif"))
    succeed("fit", *FILES, *FIT[2:])
    assert_allclose(gaussbayes.load("fitted").covs_, MODEL.covs_, rtol=1e-10)
    for files in FILES, later[::-1], ["scene.tif"]:
        succeed("predict", "fitted", *files, *PREDICT[3:])
        assert_array_equal(read()[0], EXPECTED)
    assert "has 2 bands, and the model has 3" in refusal(*PREDICT[:2], *FILES[:2], *PREDICT[3:])
    succeed("fit", *FILES, *later, "--labels", "labels.tif", *FIT[3:])
    assert_array_equal(gaussbayes.load("fitted").class_count_, 2 * MODEL.class_count_)


def test_a_coarser_band_is_spread_and_one_elsewhere_is_refused():
    write_bands()
    coarse = IMAGE[0, ::3, ::3].copy()
    coarse[40] = 0
    write(FILES[0], coarse.astype("f4"), nodata=0, transform=from_origin(4e5, 5e6, 30, 30))
    succeed(*PREDICT[:2], *FILES, *PREDICT[3:])
    spread = coarse.repeat(3, 0).repeat(3, 1)
    expected = MODEL.predict(np.c_[spread.ravel(), X[:, 1:]]).reshape(SHAPE)
    assert_array_equal(read()[0], np.where(BLANK | (spread == 0), 0, expected))
    write(FILES[0], coarse, transform=from_origin(400_030, 5e6, 30, 30))
    assert "s_B2.tif is not on the grid of s_B3.tif" in refusal("fit", *FILES, *FIT[2:])


def test_names_in_another_order_are_not_passed_over():
    write("scene.tif", IMAGE, NAMES)
    succeed(*FIT)
    write("scene.tif", IMAGE[::-1], ("Blue", "", "red"))
    assert "'Blue' is number 1 here, and 3" in refusal("predict", "fitted", *PREDICT[2:])


def test_scales_and_offsets():
    def packed(path, cells, scale, offset):
        write(path, np.where(BLANK, 0, cells), nodata=0)
        with rasterio.open(path, "r+") as file:
            file.scales, file.offsets = [scale] * 3, [offset] * 3

    packed("old.tif", IMAGE, 1e-4, 0)
    packed("new.tif", IMAGE.astype("u2") + 1000, 1e-4, -0.1)
    packed("real.tif", IMAGE * 1e-4, 1, 0)
    succeed("fit", "old.tif", "new.tif", "--labels", "labels.tif", *FIT[3:])
    succeed("fit", "real.tif", *FIT[2:], "--update", "fitted")
    model = gaussbayes.load("fitted")
    assert_array_equal(model.class_count_, 3 * MODEL.class_count_)
    assert_allclose(model.means_, MODEL.means_)
    for name, path in ("fitted", "new.tif"), ("fitted", "real.tif"), ("model", "old.tif"):
        succeed("predict", name, path, *PREDICT[3:])
        assert_array_equal(read()[0], EXPECTED)
    assert "the scale 1 and the offset 0" in refusal("predict", "fitted", *PREDICT[2:])


# Polygons and points.


def box(top, left, height, width):
    x, y = 400_000 + 10 * left, 5_000_000 - 10 * top
    ring = [(x, y), (x + 10 * width, y), (x + 10 * width, y - 10 * height), (x, y - 10 * height)]
    return {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}


def write_shapes(path, labelled, crs="EPSG:4326", **options):
    features = [
        {
            "type": "Feature",
            "properties": {"Cover": label, "fid_": number},
            "geometry": shape and transform_geom(GRID["crs"], crs, shape),
        }
        for number, (shape, label) in enumerate(labelled)
    ]
    Path("shapes.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )
    about, _, shapes, fields = pyogrio.raw.read("shapes.geojson")
    form = {"crs": crs, "geometry_type": about["geometry_type"], **options}
    pyogrio.raw.write(path, shapes, fields, about["fields"], **form)


AREAS = {(10, 20, 30, 40): "forêt", (100, 250, 20, 30): "a & b", (200, 5, 40, 9): " forêt"}
DRAWN = [(box(*area), label) for area, label in AREAS.items()]
BURNT = np.zeros(SHAPE, "U9")
for (top, left, height, width), label in AREAS.items():
    BURNT[top : top + height, left : left + width] = label.strip()


def fit_shapes(path="areas.gpkg"):
    return "fit", "scene.tif", "--labels", path, "--target", "cover", "-o", "fitted"


def assert_learnt(labels):
    used = ((labels != labels.dtype.type()) & ~BLANK).ravel()
    model, expected = gaussbayes.load("fitted"), GaussianBayesClassifier()
    expected.fit(X[used], labels.ravel()[used])
    assert model.classes_.tolist() == expected.classes_.tolist()
    assert_array_equal(model.class_count_, expected.class_count_)
    assert_allclose(model.means_, expected.means_)


@pytest.mark.parametrize("path", ["areas.gpkg", "areas.shp", "areas.geojson"])
def test_polygons_are_reprojected_and_burnt(path):
    write_shapes(path, [*DRAWN, (box(0, 0, 5, 5), None), (None, "a & b")])
    succeed(*fit_shapes(path))
    assert_learnt(BURNT)


def test_points_with_numbers_among_which_zero_is_a_class():
    cells = np.argwhere(LABELS)[::5]
    points = [
        {"type": "Point", "coordinates": (4e5 + 10 * c + 2, 5e6 - 10 * r - 7)} for r, c in cells
    ]
    labels = (LABELS[*cells.T] - 1).tolist()
    write_shapes("areas.gpkg", zip(points, [None, *labels[1:]], strict=True), GRID["crs"])
    succeed(*fit_shapes())
    used = np.ravel_multi_index(cells[1:].T, SHAPE)
    used = used[USED[used]]
    model = gaussbayes.load("fitted")
    assert list(map(repr, model.classes_.tolist())) == ["0", "1", "2"]
    assert_allclose(model.means_, GaussianBayesClassifier().fit(X[used], Y[used]).means_)


def test_overlaps_of_different_classes_are_left_out():
    write_shapes("areas.gpkg", [(box(10, 20, 5, 5), "a & b"), *DRAWN, (box(15, 25, 9, 9), "forêt")])
    assert "left out 25 pixels where classes of areas.gpkg overlap" in succeed(*fit_shapes()).err
    labels = BURNT.copy()
    labels[10:15, 20:25] = ""
    assert_learnt(labels)


def test_shapes_that_do_not_suit():
    for labelled, message in [
        ([(box(900, 0, 5, 5), "far")], "no labelled shape of areas.gpkg lies on scene.tif"),
        ([*DRAWN, (box(12, 22, 5, 5), "pond")], "shapes of 'pond' hold no pixel"),
        ([*DRAWN, (box(0, 0, 0.2, 0.2), "hut")], "shapes of 'hut' hold no pixel"),
        ([*DRAWN, (box(0, 260, 5, 5), "cloud")], "No pixel of class 'cloud' has data"),
        ([*DRAWN, (box(0, 0, 5, 5), "Forêt")], "Spell each class in one way"),
        ([(box(0, 0, 5, 5), 0.5)], "holds 0.5"),
    ]:
        write("scene.tif", np.where(BLANK, 0, IMAGE), nodata=0)
        write_shapes("areas.gpkg", labelled)
        assert message in refusal(*fit_shapes())
    write_shapes("areas.gpkg", [*DRAWN, (box(900, 0, 5, 5), "far")])
    assert "1 shape outside scene.tif, of 'far'" in succeed(*fit_shapes()).err
    assert "--target. areas.gpkg has 'Cover', 'fid_'" in refusal(*FIT[:3], "areas.gpkg", *FIT[4:])
    write_shapes("areas.gpkg", DRAWN, layer="validation")
    assert "the layers 'areas', 'validation'" in refusal(*fit_shapes())


def test_each_polygon_is_a_group_of_the_search(monkeypatch):
    def fit(search, X, y, sample_weight=None, groups=None):
        raise ValueError(f"groups of {sorted(np.unique(groups, return_counts=True)[1].tolist())}")

    monkeypatch.setattr(gaussbayes.GaussianBayesClassifierCV, "fit", fit)
    write("scene.tif", IMAGE)
    write_shapes("areas.gpkg", DRAWN)
    assert "groups of [360, 600, 1200]" in refusal(*fit_shapes(), "--model", "auto")


# Legends and reports.


def legend(path="out.tif"):
    """Return the names and the colours of a map as GDAL reads them."""
    rasterio.shutil.copy(path, "seen.vrt", driver="VRT")
    with rasterio.open(path) as file:
        colours = file.colormap(1)
    return [each.text for each in ElementTree.parse("seen.vrt").iter("Category")], colours


def test_a_map_has_names_and_colours():
    write_shapes("areas.gpkg", DRAWN)
    succeed(*fit_shapes())
    succeed("predict", "fitted", *PREDICT[2:])
    names, colours = legend()
    assert names == [None, "a & b", "forêt"]
    assert len({colours[value] for value in range(3)}) == 3 and colours[0][3] == 0

    # As labels, its values go by those names.
    report = json.loads(
        succeed("evaluate", "fitted", "scene.tif", "--labels", "out.tif", "--json").out
    )
    assert (report["accuracy"], report["classes"]) == (1, ["a & b", "forêt"])
    assert "numbers without names" in refusal("evaluate", "fitted", *FIT[1:4])


@pytest.mark.parametrize(
    "names",
    [
        "<CategoryNames><Category/><Category>sea</Category><Category>水</Category></CategoryNames>",
        '<GDALRasterAttributeTable><FieldDefn index="0"><Name>Value</Name><Type>0</Type>'
        '<Usage>5</Usage></FieldDefn><FieldDefn index="1"><Name>cover</Name><Type>2</Type>'
        '<Usage>2</Usage></FieldDefn><Row index="0"><F>2</F><F>水</F></Row>'
        '<Row index="1"><F>1</F><F>sea</F></Row></GDALRasterAttributeTable>',
    ],
    ids=["categories", "attribute table"],
)
def test_the_legend_of_a_label_raster_carries_over(names):
    painted = {1: (0, 0, 200, 255), 2: (9, 9, 9, 255), 3: (0, 99, 0, 255)}
    with rasterio.open("labels.tif", "r+") as file:
        file.write_colormap(1, painted)
    sidecar = f'<PAMDataset><PAMRasterBand band="1">{names}</PAMRasterBand></PAMDataset>'
    Path("labels.tif.aux.xml").write_bytes(sidecar.encode())
    succeed(*FIT)
    write("labels.tif", LABELS)
    succeed(*FIT, "--update", "fitted")
    succeed("predict", "fitted", *PREDICT[2:])
    found, colours = legend()
    assert (found, {value: colours[value] for value in painted}) == (
        [None, "sea", "水", "3"],
        painted,
    )
    assert_array_equal(read()[0], EXPECTED)


def test_evaluate():
    report = json.loads(succeed("evaluate", "model", *FIT[1:4], "--json").out)
    assert report["confusion"] == confusion_matrix(Y[USED], MODEL.predict(X[USED])).tolist()
    everywhere = succeed("evaluate", "model", *FIT[1:4], "--json", "--missing", "marginalize")
    assert np.sum(json.loads(everywhere.out)["confusion"]) == np.count_nonzero(LABELS)


@pytest.mark.slow
def test_landsat_as_it_ships(data_dir):
    bands = [data_dir / "public" / f"lsat7_2000_{band}0.tif" for band in (1, 7)]
    polygons = "--labels", data_dir / "public/landsat96_polygons.shp", "--target", "label"
    succeed("fit", *bands, *polygons, "--model", "auto", "-o", "fitted")
    succeed("predict", "fitted", *bands, "-o", "out.tif")
    report = json.loads(succeed("evaluate", "fitted", *bands, *polygons, "--json").out)
    assert legend()[0][1:] == report["classes"] and len(report["classes"]) == 7
    assert report["accuracy"] > 0.5
    gaps = [rasterio.open(band).read_masks(1) == 0 for band in bands]
    assert_array_equal(read()[0] == 0, gaps[0] | gaps[1])


def test_points_take_the_values_that_their_authors_extracted(data_dir):
    scene, points = (data_dir / f"public/leipzig_{name}" for name in ("raster.tif", "points.gpkg"))
    succeed("fit", scene, "--labels", points, "--target", "land_cover", "-o", "fitted")
    *bands, labels = pyogrio.raw.read(points)[3]
    expected = pd.DataFrame(np.transpose(bands)).groupby(labels).mean()
    assert_allclose(gaussbayes.load("fitted").means_, expected, rtol=1e-6)
