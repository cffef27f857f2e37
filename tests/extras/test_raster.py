"""`gaussbayes.raster` gives what the estimators give for the same pixels as rows."""

import copy
import gc
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import rioxarray  # noqa: F401
import spectral
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gaussbayes
from gaussbayes import GaussianBayesClassifier, _rasters, raster
from support import blobs, run_python

NAMES, SHAPE = ["blue", "green", "red", "nir"], (15, 20)
X, Y = blobs()
X, Y = (100 + 10 * X).round().astype(np.int16), (Y + 1).astype(np.uint8)
IMAGE, LABELS = np.ascontiguousarray(X.T).reshape(4, *SHAPE), Y.reshape(SHAPE)
MODEL = GaussianBayesClassifier(priors="uniform").fit(X, Y)
GAPS = np.random.default_rng(0).random(IMAGE.shape) < 0.05
GAPS[:, 5:10] = True
BLANK = GAPS.any(axis=0)
EXPECTED = np.where(BLANK, 0, MODEL.predict(X).reshape(SHAPE))
ARGUMENTS = {
    "CategoricalNB": {"min_categories": 200},
    "GaussianBayesClassifierCV": {"cv": 2, "n_components": 1},
}
ESTIMATORS = [name for name in gaussbayes.__all__ if hasattr(getattr(gaussbayes, name), "fit")]


@pytest.fixture(autouse=True)
def small_slabs(monkeypatch):
    monkeypatch.setattr(_rasters, "_SLAB_CELLS", 4 * 50)


def scene(cells=IMAGE, bands=NAMES):
    coords = {"band": bands, "y": 500 - 10.0 * np.arange(15), "x": 10.0 * np.arange(20)}
    return xr.DataArray(cells, coords, ("band", "y", "x")).rio.write_crs(32633)


@given(
    st.lists(st.integers(0, 70), min_size=1, max_size=2) | st.just([3, 4, 30]),
    st.sampled_from(["u1", ">i2", "i8", "f2", "f4", "f8"]),
    st.sampled_from(["nodata", "mask", "nan"]),
    st.sampled_from(["raise", "marginalize"]),
    st.integers(0, 1000),
)
def test_any_layout_type_and_kind_of_gap(shape, dtype, kind, missing, seed):
    rng, model = np.random.default_rng(seed), GaussianBayesClassifier(missing=missing).fit(X, Y)
    cells = X[rng.integers(len(X), size=shape)].astype("f4" if kind == "nan" else dtype)
    gaps = rng.random(cells.shape) < rng.choice([0, 0.1, 0.8])
    blank = gaps.any(axis=-1) if missing == "raise" else gaps.all(axis=-1)
    rows = np.where(gaps, np.nan, cells.astype(float))[~blank]
    labels, shares = np.zeros(shape, np.uint8), np.full((*shape, 3), np.nan)
    labels[~blank], shares[~blank] = model.predict(rows), model.predict_proba(rows)

    cells[gaps] = np.nan if kind == "nan" else 7
    order, axis = rng.permutation(cells.ndim), int(rng.integers(cells.ndim))
    cells = np.flip(np.flip(cells, 0).transpose(order).copy().transpose(order.argsort()), 0)
    image = np.moveaxis(np.ma.masked_array(cells, gaps) if kind == "mask" else cells, -1, axis)
    options = {"band_axis": axis, "nodata": 7 if kind == "nodata" else None}
    found = raster.predict(model, image, **options)
    assert_array_equal(found, labels, strict=True)
    found = raster.predict_proba(model, image, **options)
    assert_allclose(found, np.moveaxis(shares, -1, axis), atol=1e-4)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_and_its_file(name, backend, tmp_path):
    new = getattr(gaussbayes, name)
    gaps = GAPS if name != "MixedNB" else np.broadcast_to(BLANK, GAPS.shape)
    image, labels = np.where(gaps, -9999, IMAGE), np.where(np.arange(20) < 3, 0, LABELS)
    extra = ARGUMENTS.get(name, {})
    model = raster.fit(new(backend=backend, **extra), image, labels, nodata=-9999)
    used = (~BLANK & (labels > 0)).ravel()
    if not name.endswith(("NB", "Analysis")) or name == "MixedNB":
        extra = {**extra, "priors": "uniform"}
    expected = new(backend=backend, **extra).fit(X[used], Y[used]).predict_proba(X)
    expected[BLANK.ravel()] = np.nan
    model.save(tmp_path / "model")
    for each in model, gaussbayes.load_model(tmp_path / "model"):
        found = raster.predict_proba(each, image, nodata=-9999)
        assert_allclose(found.reshape(3, -1).T, expected, atol=1e-9)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", sorted(set(ESTIMATORS) - {"MixedNB"}))
def test_a_lone_nan_is_no_data_even_in_a_band_that_tells_nothing(name, backend):
    constant = name != "QuadraticDiscriminantAnalysis"  # It refuses such a band.
    rows = np.where([False, False, False, constant], 100, X).astype(np.float32)
    model = getattr(gaussbayes, name)(backend=backend, **ARGUMENTS.get(name, {})).fit(rows, Y)
    expected = model.predict(rows)
    rows[123, 3], expected[123] = np.nan, 0
    assert_array_equal(raster.predict(model, rows.T), expected)


def test_a_fit_from_every_cell_takes_pixels_with_gaps():
    rows, used = np.where(GAPS, np.nan, IMAGE).reshape(4, -1).T, ~GAPS.all(axis=0).ravel()
    for diagonal in True, False:
        new = GaussianBayesClassifier(missing="em", diagonal=diagonal)
        expected = new.fit(rows[used], Y[used]).means_
        assert_allclose(raster.fit(new, np.ma.array(IMAGE, mask=GAPS), LABELS).means_, expected)


def test_what_is_unlabelled():
    def classes(labels, **options):
        return raster.fit(GaussianBayesClassifier(), IMAGE, labels, **options).classes_.tolist()

    assert classes(LABELS - 1) == classes(np.where(LABELS == 3, np.nan, LABELS)) == [1, 2]
    assert classes(np.ma.masked_equal(LABELS, 3)[None]) == classes(LABELS, unlabelled=3) == [1, 2]
    assert classes(LABELS - 1, unlabelled=None) == [0, 1, 2]
    assert classes(np.array(["", "", "a", "b"])[LABELS], unlabelled="") == ["a", "b"]
    assert classes(np.array([None, None, "a", "b"])[LABELS]) == ["a", "b"]
    assert classes(xr.DataArray(LABELS, attrs={"_FillValue": 1})) == [2, 3]

    # Beside another mark for no data, zeros could be a class or the background.
    marked = np.where(BLANK, 255, LABELS - 1)
    for labels in (
        np.ma.masked_equal(marked, 255),
        np.where(BLANK, np.nan, marked),
        xr.DataArray(marked, attrs={"missing_value": 255}),
    ):
        with pytest.raises(ValueError, match="zeros may or may not be a class"):
            classes(labels)
        assert classes(labels, unlabelled=None) == [0, 1, 2]
        assert classes(labels, unlabelled=0) == [1, 2]
    assert classes(np.ma.masked_equal(LABELS - 1, 0)) == [1, 2]


def test_priors_are_equal_unless_told():
    labels = np.where((LABELS == 1) & (np.arange(20) > 4), 0, LABELS)
    shares = np.bincount(labels.ravel())[1:] / np.count_nonzero(labels)
    for new in GaussianBayesClassifier, gaussbayes.MixedNB, gaussbayes.GaussianMixtureClassifier:
        assert_allclose(raster.fit(new(), IMAGE, labels).priors_, 1 / 3)
        assert_allclose(raster.fit(new(priors="empirical"), IMAGE, labels).priors_, shares)
    assert_allclose(raster.fit(gaussbayes.GaussianNB(), IMAGE, labels).class_prior_, shares)


def test_groups_reach_the_search():
    class Splitter:
        def split(self, X, y, groups):
            self.groups = groups
            yield np.flatnonzero(groups % 2), np.flatnonzero(groups % 2 == 0)

    areas, splitter = np.arange(300).reshape(SHAPE), Splitter()
    search = gaussbayes.GaussianBayesClassifierCV(cv=splitter, n_components=1)
    raster.fit(search, scene(np.where(GAPS, np.nan, IMAGE)), LABELS, groups=areas)
    assert_array_equal(splitter.groups, areas[~BLANK])
    assert search.best_estimator_.feature_names_in_.tolist() == NAMES and search.cv_results_
    with pytest.raises(ValueError, match="groups has shape"):
        raster.fit(search, IMAGE, LABELS, groups=areas.T)


def test_a_class_that_lacks_a_band_is_learnt_from_the_others(backend):
    image = IMAGE.copy()
    image[3, LABELS == 2] = -1
    with pytest.warns(UserWarning, match="No pixel of class 2 has data in every band"):
        model = raster.fit(GaussianBayesClassifier(backend=backend), image, LABELS, nodata=-1)
    assert_array_equal(model.class_count_, MODEL.class_count_)
    assert_allclose(model.means_[:, :3], MODEL.means_[:, :3])
    others = X[Y != 2, 3]
    assert abs(model.means_[1, 3] - others.mean()) < 0.3 * others.std()
    assert 0.6 < model.covs_[1][3, 3] / others.var() < 1.6


def test_a_failed_fit_says_why_and_changes_nothing():
    model, infinite = GaussianBayesClassifier().fit(X, Y), IMAGE.astype(float)
    infinite[2, 13, 4] = np.inf
    for image, labels, message in [
        (infinite, LABELS, r"infinity at pixel \(13, 4\), band 2"),
        (IMAGE, LABELS.T, r"labels has shape \(20, 15\)"),
        (IMAGE, 0 * LABELS, "No pixel has a label"),
        (np.where(LABELS == 2, np.nan, IMAGE), LABELS, "No pixel of class 2 has data"),
        (IMAGE * np.nan, LABELS, "All 300 labelled pixels have no data"),
        (scene(), scene()[0].assign_coords(x=5.0 + scene().x), r"another grid: its x\[0\] is 5.0"),
    ]:
        with pytest.raises(ValueError, match=message):
            raster.fit(model, image, labels)
    assert_array_equal(model.means_, MODEL.means_)
    assert model.priors is None


def test_classify():
    found = raster.classify(MODEL, np.where(GAPS, 0, IMAGE), 0.2, by="chi2", nodata=0, fill=9)
    fills = 9, np.nan, np.nan, np.nan, False
    for ours, rows, fill in zip(found, MODEL.classify(X, 0.2, by="chi2"), fills, strict=True):
        assert_array_equal(ours, np.where(BLANK, fill, rows.reshape(SHAPE)), strict=True)
    with pytest.raises(TypeError, match="GaussianNB lacks"):
        raster.classify(gaussbayes.GaussianNB().fit(X, Y), IMAGE)
    with pytest.raises(ValueError, match="reject"):
        raster.classify(MODEL, IMAGE * np.nan, 2)
    with pytest.raises(ValueError, match="calibrat"):
        raster.classify(MODEL, IMAGE * np.nan, 0.1)


def test_a_tile_of_nothing_but_no_data():
    tile = np.full((4, 3, 3), -1)
    assert_array_equal(raster.predict(MODEL, tile, nodata=-1), np.zeros((3, 3)))
    assert np.isnan(raster.predict_proba(MODEL, np.ma.masked_all((4, 3, 3)))).all()
    assert not raster.classify(MODEL, tile, 0.1, by="chi2", nodata=-1).accepted.any()


def test_fill():
    image = np.ma.array(IMAGE, mask=GAPS)
    for fill, dtype in (255, np.uint8), (-1, np.int16), (np.nan, np.float64), ("none", object):
        expected = EXPECTED.astype(dtype)
        expected[BLANK] = fill
        assert_array_equal(raster.predict(MODEL, image, fill=fill), expected, strict=True)
    words = np.array(["no data", "a", "b", "c"])
    model = GaussianBayesClassifier().fit(X, words[Y].astype("U1"))
    assert_array_equal(raster.predict(model, image, fill="no data"), words[EXPECTED])
    assert_array_equal(raster.predict(model, image) == 0, BLANK)
    assert_array_equal(raster.predict(MODEL, IMAGE, fill=1).ravel(), MODEL.predict(X))
    with pytest.raises(ValueError, match="fill, 1, is also a class"):
        raster.predict(MODEL, image, fill=1)


def test_no_data_is_compared_as_the_cells_hold_it():
    for value in -9999.9, -3.4028235e38, -np.inf, 100.5, 65535.0:
        image = np.where(GAPS, value, IMAGE).astype(np.float32)
        assert_array_equal(raster.predict(MODEL, image, nodata=np.float64(value)), EXPECTED)
    for value in np.int64(-(2**63)), np.uint8(0), np.uint16(65535):
        image = np.where(GAPS, value, IMAGE.astype(value.dtype))
        assert_array_equal(
            raster.classify(MODEL, image, 0.01, by="chi2", nodata=value).label, EXPECTED
        )
    lowest = np.where(GAPS, np.finfo("f4").min, IMAGE).astype("f4")
    assert_array_equal(raster.predict(MODEL, lowest, nodata=-3.40282e38), EXPECTED)
    for value in 100 - 256, 100.5, np.nan:
        assert raster.predict(MODEL, IMAGE.astype(np.uint8), nodata=value).all()
    found = raster.predict(MODEL, IMAGE, nodata=[100, None, None, 101])
    assert_array_equal(found == 0, (IMAGE[0] == 100) | (IMAGE[3] == 101))


def test_bad_images():
    infinite = np.where(GAPS, np.nan, IMAGE)
    infinite[:, 10, 0], infinite[:, 10, 1] = np.nan, [1, np.inf, 1, 1]
    for image, options, message in [
        (infinite, {}, r"infinity at pixel \(10, 1\), band 1"),
        (IMAGE, {"band_axis": -1}, "takes 4 bands, but the image has 20"),
        (IMAGE, {"band_axis": "band"}, "one of the image's 3 axes"),
        (scene(), {"band_axis": "time"}, "no dimension 'time'"),
        (IMAGE, {"nodata": [1, 2]}, "one for each of the 4 bands"),
        (IMAGE, {"nodata": "0"}, "must be a number"),
        (IMAGE * 1j, {}, "real numbers"),
        ("scene.tif", {}, "not a file"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            raster.predict(MODEL, image, **options)


@pytest.mark.parametrize("band_axis", [0, 1, 2])
def test_a_memory_map_is_never_copied_whole(band_axis, tmp_path, monkeypatch):
    monkeypatch.setattr(_rasters, "_SLAB_CELLS", 1 << 14)
    cells = np.tile(np.where(GAPS, np.nan, IMAGE), (1, 40, 20))
    np.save(tmp_path / "image.npy", np.moveaxis(cells, 0, band_axis).copy())
    image = np.load(tmp_path / "image.npy", mmap_mode="r")
    model = GaussianBayesClassifier(priors="uniform", n_jobs=2).fit(X, Y)
    tracemalloc.start()
    found = raster.predict(model, image, band_axis=band_axis)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(found, np.tile(EXPECTED, (40, 20)))
    assert peak < image.nbytes / 4


def test_no_image_waits_for_the_garbage_collector():
    image = IMAGE.copy()
    is_alive = weakref.ref(image)
    gc.disable()
    try:
        raster.predict(MODEL, image)
        del image
        assert is_alive() is None
    finally:
        gc.enable()


def test_coordinates_and_crs_carry_over():
    image = scene(np.where(GAPS, -1, IMAGE), [1, 2, 3, 4]).rio.write_nodata(-1)
    image = image.assign_attrs(scale_factor=1e-4).transpose("y", "band", "x")
    labels = raster.predict(MODEL, image, band_axis="band")
    shares = raster.predict_proba(MODEL, image, band_axis=1)
    assert_array_equal(labels, EXPECTED)
    assert (labels.dims, labels.rio.nodata) == (("y", "x"), 0)
    assert (shares.dims, shares["class"].values.tolist()) == (("y", "class", "x"), [1, 2, 3])
    for found in labels, shares, *raster.classify(MODEL, image, band_axis="band"):
        assert (found.rio.crs, found.rio.transform()) == (image.rio.crs, image.rio.transform())
        assert "scale_factor" not in found.attrs


def test_bands_go_by_name():
    labels = scene(np.stack([LABELS] * 4))[:1].transpose("x", "band", "y")
    model = raster.fit(GaussianBayesClassifier(), scene(), labels)
    assert model.feature_names_in_.tolist() == NAMES
    cells = np.where(GAPS, np.nan, IMAGE)[[3, 0, 0, 2, 1]]
    cells[1] = np.nan
    shuffled = scene(cells, ["nir", "cloud", "blue", "red", "green"])
    assert_array_equal(raster.predict(model, shuffled), EXPECTED)
    described = scene(cells, [1, 2, 3, 4, 5]).assign_attrs(long_name=tuple(shuffled.band.values))
    assert_array_equal(raster.predict(model, described), EXPECTED)
    with pytest.raises(ValueError, match="no band 'nir'"):
        raster.predict(model, shuffled[1:])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        raster.predict(model, IMAGE)


def test_bands_that_are_numbered_or_described_in_another_order():
    numbered = scene(np.where(GAPS, np.nan, IMAGE), [1, 2, 3, 4])
    model = raster.fit(GaussianBayesClassifier(), scene(IMAGE, [1, 2, 3, 4]), LABELS)
    assert_array_equal(raster.predict(model, numbered.sel(band=[3, 1, 4, 2])), EXPECTED)
    assert_array_equal(raster.predict(model, numbered.assign_coords(band=[2, 3, 4, 5])), EXPECTED)

    model = raster.fit(GaussianBayesClassifier(), scene(), LABELS)
    described = numbered.assign_attrs(long_name=NAMES).sel(band=[4, 3, 2, 1])
    assert_array_equal(raster.predict(model, described), EXPECTED)
    with pytest.raises(ValueError, match="'red' is number 1 here, and 3 in the model"):
        raster.predict(model, numbered.assign_attrs(long_name=("red", "", "blue", "nir")))


def test_the_bands_are_the_dimension_of_that_name():
    dates = scene(np.where(GAPS, np.nan, IMAGE), [1, 2, 3, 4]).expand_dims(time=4)
    found = raster.predict(MODEL, dates)
    assert found.dims == ("time", "y", "x")
    assert_array_equal(found, [EXPECTED] * 4)


@pytest.mark.parametrize(
    "attrs",
    [
        {"missing_value": -1},
        {"fill_value": -1},
        {"nodata": -1},
        {"nodatavals": (-1,) * 7},
        {"_FillValue": -2, "missing_value": np.array([-3, -1])},
    ],
)
def test_every_way_to_declare_no_data(attrs):
    image = scene(np.where(GAPS, -1, IMAGE), [1, 2, 3, 4]).assign_attrs(attrs)
    assert_array_equal(raster.predict(MODEL, image), EXPECTED)
    assert_array_equal(raster.predict(MODEL, image.to_dataset("band")), EXPECTED)


def test_a_dataset_has_a_band_in_each_variable():
    bands = scene().to_dataset("band")
    for name, gaps, value in zip(NAMES, GAPS, np.float32([0, -1, -9.9, 7]), strict=True):
        cells = np.where(gaps, value, bands[name]).astype("i4" if name == "blue" else "f4")
        bands[name] = ("y", "x"), cells, {"nodata": float(f"{value:g}")}
    bands["crs"] = 0
    model = raster.fit(GaussianBayesClassifier(), bands, LABELS)
    expected = GaussianBayesClassifier(priors="uniform").fit(X[~BLANK.ravel()], Y[~BLANK.ravel()])
    assert_allclose(model.means_, expected.means_)
    found = raster.predict(model, bands[NAMES[::-1]])
    assert_array_equal(found, np.where(BLANK, 0, expected.predict(X).reshape(SHAPE)))
    assert found.rio.crs == bands.rio.crs


@pytest.mark.parametrize("name", ["GaussianBayesClassifier", "GaussianNB", "MixedNB"])
def test_another_scale_and_offset_give_the_same_map(name, backend, tmp_path):
    def stored(cells, **attrs):
        return scene(np.where(BLANK, 0, cells), [1, 2, 3, 4]).assign_attrs(attrs, _FillValue=0)

    first = stored(IMAGE, scale_factor=0.01, add_offset=1)
    model = raster.fit(getattr(gaussbayes, name)(backend=backend), first, LABELS)
    expected = np.where(BLANK, np.nan, model.predict_proba(X).T.reshape(3, *SHAPE))
    model.save(tmp_path / "model")
    factors = np.array([1, 2, 4, 5])
    for image in (
        first,
        stored(2 * IMAGE + 1000, scale_factor=0.005, add_offset=-4),
        stored(IMAGE * factors[:, None, None], scales=0.01 / factors, add_offset=1)[::-1],
        stored(1 + 0.01 * IMAGE).chunk(x=10),
    ):
        for each in model, copy.deepcopy(model), gaussbayes.load_model(tmp_path / "model"):
            assert_allclose(raster.predict_proba(each, image), expected, atol=1e-9)
    with pytest.raises(ValueError, match="scale 1 and the offset 0, but the model"):
        raster.predict(model, stored(IMAGE))
    # A model of plain rows knows no units, and takes cells as they are stored.
    assert_array_equal(raster.predict(MODEL, first), EXPECTED)


def test_a_failure_ends_the_other_threads_work_and_a_huge_map_is_refused_at_once(monkeypatch):
    model = GaussianBayesClassifier(n_jobs=2).fit(X, Y)
    with pytest.raises(MemoryError, match="GB"):
        raster.predict_proba(model, np.broadcast_to(IMAGE[:, :1, :1], (4, 10**6, 10**6)))

    def interrupted(pool, function, items):
        futures.extend(pool.submit(function, item) for item in items)
        raise KeyboardInterrupt

    futures = []
    monkeypatch.setattr(ThreadPoolExecutor, "map", interrupted)
    with pytest.raises(KeyboardInterrupt):
        raster.predict(model, np.broadcast_to(IMAGE[:, :1, :1], (4, 5000, 50)))
    assert any(future.cancelled() for future in futures)


def test_dask_stays_lazy_and_sees_the_model_of_the_call():
    read = []

    def noted(block):
        read.append(block.shape)
        return block

    cells = da.from_array(np.where(GAPS, np.nan, IMAGE), (3, 5, 8))
    image = scene(cells.map_blocks(noted, meta=cells._meta))
    model = GaussianBayesClassifier(priors="uniform").fit(pd.DataFrame(X, columns=NAMES), Y)
    maps = raster.predict_proba(model, image), *raster.classify(model, image, 0.1, by="chi2")
    model.fit(X, 4 - Y)
    assert not read
    eager = np.ma.array(IMAGE, mask=GAPS)
    expected = raster.predict_proba(MODEL, eager), *raster.classify(MODEL, eager, 0.1, by="chi2")
    for lazy, found, right in zip(maps, dask.compute(*maps), expected, strict=True):
        assert (lazy.dtype, lazy.shape) == (right.dtype, right.shape)
        assert_allclose(found, right, rtol=1e-10)

    read.clear()
    labels = np.where(np.arange(20) < 8, LABELS, 0)
    fitted = raster.fit(GaussianBayesClassifier(), image, da.from_array(labels, 7))
    assert_allclose(fitted.means_, raster.fit(model, eager, labels).means_)
    assert len(read) == 2 * 3  # Only the chunks with labels.

    assert_array_equal(raster.predict(MODEL, da.from_array(eager, 7)).compute(), EXPECTED)
    infinite = IMAGE.astype(float)
    infinite[2, 13, 17] = np.inf
    with pytest.raises(ValueError, match=r"pixel \(13, 17\), band 2"):
        raster.predict(MODEL, da.from_array(infinite, 4)).compute()


@pytest.mark.slow
def test_dask_in_other_processes(tmp_path):
    MODEL.save(tmp_path / "model")
    image = scene(np.where(GAPS, np.nan, IMAGE), [1, 2, 3, 4]).chunk(x=8)
    maps = [raster.predict(m, image) for m in (MODEL, gaussbayes.load_model(tmp_path / "model"))]
    for found in dask.compute(*maps, scheduler="processes", num_workers=1):
        assert_array_equal(found, EXPECTED)


def test_a_trained_model_needs_no_other_library(tmp_path):
    MODEL.save(tmp_path / "model")
    code = """
        import sys
        sys.modules.update(dict.fromkeys(["sklearn", "xarray", "rasterio", "dask", "pandas"]))
        import gaussbayes
        model = gaussbayes.load_model(sys.argv[1])
        print(gaussbayes.raster.predict(model, [[[100, 0]]] * 4, nodata=0).tolist())
    """
    printed = run_python(code, tmp_path / "model").stdout
    assert printed.strip() == str([[MODEL.predict([[100] * 4]).item(), 0]])


@pytest.mark.parametrize("name", ["salinas_a", "indian_pines"])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_map_of_spectral_python(name, data_dir, monkeypatch):
    monkeypatch.setattr(_rasters, "_SLAB_CELLS", 1 << 20)
    monkeypatch.setattr(spectral.settings, "show_progress", False)
    with np.load(data_dir / f"{name}.npz") as file:
        cube, truth = file["cube"][..., 5::20], file["gt"]
    training = spectral.create_training_classes(cube.astype(float), truth)
    theirs = spectral.GaussianClassifier(training).classify_image(cube.astype(float))

    def class_map(**options):
        model = raster.fit(GaussianBayesClassifier(**options), cube, truth, band_axis=-1)
        return raster.predict(model, cube, band_axis=-1)

    assert_array_equal(class_map(unbiased=True, ridge=0), theirs)
    assert np.mean(class_map(pooling=0) != theirs) < 0.001
