"""`fit` and `predict` on GeoTIFF scenes, which are read and written a window at a time."""

from __future__ import annotations

import glob
import math
import os
import re
import warnings
from argparse import Namespace
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from .._batches import fit_batches, result_columns
from .._engine.threads import thread_count
from .._rasters import Image, Layer, Survey, draw, gap_values, is_labelled
from .._scoring import load_model, model_of
from .._support import Array, atomic_write, spans
from .arguments import has_tiff_name, is_tiff
from .console import (
    UserError,
    check_output,
    counted,
    find_columns,
    listed,
    map_ahead,
    quoted,
    warn,
    with_progress,
)
from .models import (
    MIXED,
    check_feature_count,
    new_model,
    save_fitted,
    settings_for,
    with_policy,
)

_TILE, _LEAST_TILE = 256, 16  # TIFF asks for a multiple of 16.
_WINDOW_BYTES, _CACHE_BYTES = 32 << 20, 16 << 20
_BYTES_PER_LABEL = 16  # With its masks and copies.
_MOST_THREADS = 4  # Each holds a block.
_MOST_CLASSES = 10_000  # More are measurements, such as heights.
# GDAL would take these for the statistics, overviews and mask of a new file.
_SIDECARS = (".aux.xml", ".ovr", ".msk")


def fit(arguments: Namespace) -> None:
    """Fit on the labelled pixels of each scene, and save."""
    if len(arguments.labels) != len(arguments.files):
        raise UserError(f"--labels needs a raster for each of the {len(arguments.files)} scenes.")
    check_output(arguments.output, inputs=[*arguments.files, *arguments.labels])
    model = new_model(arguments.model, settings_for([arguments.model], arguments)[arguments.model])
    with _open(arguments.files[0]) as first:
        bands = _chosen_bands(first, arguments)
        shown, codes = [first.names[j] for j in bands], first.find(arguments.categorical)
        # Numbers are worth recording only if they tell which bands to take.
        names = shown if first.is_named or bands != first.data_bands else None
    if codes and arguments.model != MIXED:
        raise UserError("--categorical needs --model mixed.")
    if codes:
        model.set_params(kinds=["categorical" if j in codes else "gaussian" for j in bands])

    survey = Survey(model, names)
    with closing(_labelled(arguments, names, len(bands))) as parts:
        fit_batches(model, survey.batches(parts), sample=True, noun="pixel")
    if survey.left_out:
        warn(f"left out {counted(survey.left_out, 'labelled pixel')} without data.")
    save_fitted(model, arguments, survey.used, "pixel", shown)


def _chosen_bands(scene: Scene, arguments: Namespace) -> list[int]:
    ignored = scene.find(arguments.ignore)
    wanted = dict.fromkeys(scene.find(arguments.features) or scene.data_bands)
    if not (bands := [j for j in wanted if j not in ignored]):
        raise UserError(f"no band of {scene.path} is left to learn from.")
    if scene.alphas and not arguments.features:
        # GDAL gives that role to the last of any four bands of bytes, such as near infrared.
        warn(
            f"band {scene.alphas[0] + 1} of {scene.path} is marked as alpha, so it serves as the "
            "mask. If it holds measurements, list it among --features."
        )
    return bands


def _labelled(
    arguments: Namespace, names: list[str] | None, count: int
) -> Generator[tuple[Image, Array, Array], None, None]:
    """Yield the windows that have labels, as a `Survey` takes them. No others are read."""
    classes: set[Any] = set()
    for path, labels_path in zip(arguments.files, arguments.labels, strict=True):
        with _open(labels_path) as labels, _open(path, arguments.gaps) as scene:
            if (width := len(labels.data_bands)) != 1:
                raise UserError(f"{labels.path} has {width} bands, and labels need one.")
            labels.require_grid_of(scene)
            bands, own = scene.match(names, count, arguments.files[0]), labels.file.nodata
            for window in scene.windows(scene.window_shape(_BYTES_PER_LABEL)):
                y = labels.read(window, labels.data_bands).cells[..., 0]
                if arguments.unlabelled is None and own not in (None, 0) and (y == 0).any():
                    warn(
                        f"{labels.path} has the no-data value {own:g}, and its zeros count as "
                        f"unlabelled too. If 0 is a class, pass --unlabelled={own:g}."
                    )
                if (where := is_labelled(y, [own, arguments.unlabelled or 0])).any():
                    classes.update(np.unique(np.asarray(y)[where]).tolist())
                    _require_classes(classes, labels.path)
                    yield scene.read(window, bands), np.where(where, y, 0).astype(np.int64), where


def _require_classes(values: set[Any], path: str) -> None:
    if odd := [value for value in values if value % 1 or abs(value) >= 2**63]:
        raise UserError(f"{path} holds {odd[0]:g}, but a class has to be a whole number.")
    if len(values) > _MOST_CLASSES:
        raise UserError(f"the labels have over {_MOST_CLASSES:,} values: these are no classes.")


def predict(arguments: Namespace) -> int:
    """Classify a scene. One window is scored while the last is written and the next is read."""
    if not has_tiff_name(arguments.output or ""):
        raise UserError("the classes of a raster go to a GeoTIFF. Name one, as in -o classes.tif.")
    check_output(arguments.output, inputs=[arguments.model, *arguments.files])
    model, _ = with_policy(load_model(arguments.model), arguments.missing)
    product, count = _Product(model, arguments), model.n_features_in_
    check_feature_count(len(arguments.features), count, "band")
    names, layer = list(getattr(model, "feature_names_in_", ())), product.layer

    def classified(image: Image) -> tuple[Array, Window]:
        (cells,) = draw(model_of(model), image, product.task, [layer])
        return cells.transpose(2, 0, 1), Window(*image.origin[::-1], *image.shape[::-1])

    with _open(arguments.files[0], arguments.gaps) as scene:
        bands = scene.find(arguments.features) or scene.match(names, count, "the model")
        shape = scene.window_shape(len(product.bands) * layer.dtype.itemsize)
        windows = scene.windows(shape)
        maps = map_ahead(classified, (scene.read(window, bands) for window in windows))
        output = _new_map(arguments.output, scene, product, shape[0])
        with output as file, closing(windows), closing(maps):
            for cells, window in maps:
                file.write(cells, window=window)
        return int(scene.file.width * scene.file.height)


# Reading.


@contextmanager
def _gdal_errors(message: str) -> Iterator[None]:
    """Report a failure of GDAL's, by its first cause."""
    try:
        yield
    except RasterioError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise UserError(f"{message}: {cause}") from error


@contextmanager
def _open(path: str, gaps: Sequence[str] = ()) -> Iterator[Scene]:
    """Open a TIFF on disk. Other formats can name other sources, and so GDAL never sees one."""
    _require_regular(path)
    for name in [path, *glob.glob(glob.escape(path) + ".[mMoO][sSvV][kKrR]")]:  # Mask, overviews.
        if not is_tiff(name):
            raise UserError(f"{name} is not a TIFF. Convert it, as with gdal_translate.")
    threads = min(thread_count(None), _MOST_THREADS)
    settings = rasterio.Env(CPL_VSIL_CURL_ALLOWED_FILENAME="none", GDAL_NUM_THREADS=threads)
    with settings, warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        with _gdal_errors(f"{path} is damaged or cut short"):
            file = rasterio.open(Path(path).absolute(), driver="GTiff")
        with file:
            scene = Scene(file, path, gaps)
            # By default GDAL would keep blocks up to a twentieth of the machine's memory.
            block_bytes = math.prod(file.block_shapes[0]) * scene.pixel_bytes
            with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES + 2 * block_bytes):
                yield scene


def _require_regular(path: str) -> None:
    if os.path.exists(path) and not os.path.isfile(path):
        raise UserError(f"{path} is not a regular file, which a raster has to be.")


@dataclass(frozen=True)
class _Step:
    """A window, and the share of the scene that is done with it."""

    window: Window
    progress: float

    def __len__(self) -> int:
        return int(self.window.width * self.window.height)


class Scene:
    """An open raster. Its bands count from 0 here, and from 1 for users."""

    def __init__(self, file: Any, path: str, gaps: Sequence[str]) -> None:
        if "complex" in file.dtypes[0]:
            raise UserError(f"{path} holds complex numbers. Give their amplitudes, for one.")
        try:
            self._gaps = list(map(float, gaps))
        except ValueError:
            raise UserError(f"--na takes numbers for a raster, not {listed(gaps)}.") from None
        self.file, self.path = file, path
        self.pixel_bytes = file.count * np.dtype(file.dtypes[0]).itemsize
        self.alphas = [j for j, role in enumerate(file.colorinterp) if role == ColorInterp.alpha]
        self.data_bands = [j for j in range(file.count) if j not in self.alphas]
        described = [file.descriptions[j] for j in self.data_bands]
        self.is_named = all(described) and len(set(described)) == len(described)
        self.names = [
            name if self.is_named and name else f"band_{number}"
            for number, name in enumerate(file.descriptions, 1)
        ]

    def find(self, wanted: Sequence[str]) -> list[int]:
        """Return the bands that have these names or numbers."""

        def name_of(given: str) -> str:
            number = re.fullmatch(r"(?:band_)?(\d+)", given)
            if given in self.names or not number:
                return given
            if not 1 <= int(number[1]) <= len(self.names):
                has = counted(len(self.names), "band")
                raise UserError(f"{self.path} has {has}, from 1 on, and so no {quoted(given)}.")
            return self.names[int(number[1]) - 1]

        try:
            return find_columns(list(map(name_of, wanted)), self.names, self.path)
        except UserError as error:
            message = re.sub(r"(?<=no |ts |of )column", "band", str(error))
            raise UserError(f"{message} --features also takes their numbers.") from None

    def match(self, names: Sequence[str] | None, count: int, whose: str) -> list[int]:
        """Return the bands of a model: by name if both have names, and otherwise in order."""
        if names and (self.is_named or all(re.fullmatch(r"band_\d+", name) for name in names)):
            return self.find(names)
        for bands in (self.data_bands, list(range(self.file.count))):
            if len(bands) == count:
                return bands
        raise UserError(
            f"{self.path} has {counted(len(self.data_bands), 'band')}, and {whose} has {count}. "
            "Choose bands with --features."
        )

    def window_shape(self, other_bytes: int) -> tuple[int, int]:
        """Return windows of whole blocks, where those leave room for ``other_bytes`` a pixel."""
        most = _WINDOW_BYTES // (self.pixel_bytes + other_bytes)
        height, width = self.file.block_shapes[0]
        if width >= self.file.width:  # Strips.
            height = 1 << max(most // self.file.width, 1).bit_length() - 1
            return min(max(height, _LEAST_TILE), _TILE), self.file.width
        height, width = (math.ceil(size / _TILE) * _TILE for size in (height, width))
        if height * width * other_bytes > _WINDOW_BYTES:
            return _TILE, _TILE
        return height, max(most // (height * width), 1) * width

    def windows(self, shape: tuple[int, int]) -> Generator[Window, None, None]:
        """Cut the scene into windows, and show how far they have come."""
        height, width = self.file.shape
        cuts = [(r, c) for r in spans(height, shape[0]) for c in spans(width, shape[1])]
        steps = (_Step(Window.from_slices(*cut), n / len(cuts)) for n, cut in enumerate(cuts, 1))
        with closing(with_progress(steps, self.path, "pixels")) as shown:
            yield from (step.window for step in shown)

    def read(self, window: Window, bands: Sequence[int]) -> Image:
        """Return some bands of a window. An alpha band that is not among them is their mask."""
        file, alphas = self.file, [j for j in self.alphas if j not in bands]
        with _gdal_errors(f"{self.path} is damaged or cut short"):
            layers = file.read([j + 1 for j in (*bands, *alphas)], window=window)
            cells, masks = layers[: len(bands)], [alpha == 0 for alpha in layers[len(bands) :]]
            flags = set(file.mask_flag_enums[bands[0]])
            if flags == {MaskFlags.per_dataset}:
                masks.append(file.read_masks(bands[0] + 1, window=window) == 0)
            elif not flags:  # Each band has its own.
                masks.append(file.read_masks([j + 1 for j in bands], window=window) == 0)
        if masks := [mask for mask in masks if mask.any()]:
            mask = np.logical_or.reduce(np.broadcast_arrays(*masks))
            cells = np.ma.masked_array(cells, np.broadcast_to(mask, cells.shape))
        nodata = gap_values([[file.nodatavals[j], *self._gaps] for j in bands], cells.dtype)
        names, origin = [self.names[j] for j in bands], (window.row_off, window.col_off)
        return Image(cells.transpose(1, 2, 0), nodata, names, origin=origin)

    def require_grid_of(self, scene: Scene) -> None:
        """Raise unless this raster's pixels are those of a scene, to a hundredth of one."""
        ours, theirs, differences = self.file, scene.file, []

        def differ(what: str, one: object, other: object) -> None:
            differences.append(f"its {what} is {one}, not {other}")

        if ours.shape != theirs.shape:
            differ("size", *(f"{each.width} x {each.height} pixels" for each in (ours, theirs)))
        # Programs spell one CRS in different ways.
        may_differ = ours.crs and theirs.crs and ours.crs != theirs.crs
        if may_differ and (ours.crs.to_authority() or 0) != theirs.crs.to_authority():
            differ("CRS", ours.crs, theirs.crs)
        a, b = ours.transform, theirs.transform
        if not (a.is_identity or b.is_identity):  # A plain picture has only its size.
            slack, length = 0.01 * min(theirs.res), max(theirs.shape)
            for what, terms in {"origin": "cf", "pixel size": "ae", "rotation": "bd"}.items():
                pairs = [tuple(getattr(each, term) for term in terms) for each in (a, b)]
                if math.dist(*pairs) * (1 if what == "origin" else length) > slack:
                    differ(what, *pairs)
        if differences:
            raise UserError(
                f"{self.path} is not on the grid of {scene.path}: {'; '.join(differences)}. "
                "Resample it to the nearest pixel, as with rio warp --like."
            )


# Writing.


class _Product:
    """The bands of the output. A GeoTIFF has one type and one no-data value for all of them."""

    def __init__(self, model: Any, arguments: Namespace) -> None:
        self._options = {name: vars(arguments)[name] for name in ("proba", "confidence", "reject")}
        self.bands, kinds, _ = result_columns(model, **self._options)
        values = _pixel_values(model.classes_)
        self.labels = dict(zip(values.tolist(), map(str, model.classes_), strict=True))
        if "probability" in kinds:
            dtype, nodata = np.dtype(np.float32 if abs(values).max() <= 2**24 else float), np.nan
        else:
            dtype, nodata = _type_with_room([*self.labels, *[0, 1] * ("flag" in kinds)])
        self.layer, self._values = Layer(dtype, nodata, len(self.bands)), values.astype(dtype)

    def task(self, model: Any) -> Callable[[Array, Array], None]:
        """Return the function that fills a row of the bands for each pixel."""
        columns = result_columns(model, **self._options).compute
        n_leading = len(self.bands) - self._options["proba"] * len(self._values)

        def compute(rows: Array, out: Array) -> None:
            codes, *others = columns(rows, out[:, n_leading:])[:n_leading]
            self._values.take(codes, out=out[:, 0], mode="clip")
            for band, values in enumerate(others, 1):
                out[:, band] = values

        return compute


def _pixel_values(classes: Array) -> Array:
    """Return the classes if a pixel can hold them, and otherwise numbers for them from 1 on."""
    labels = np.array(classes.tolist())
    is_held = labels.dtype.kind in "biuf" and classes.dtype.kind not in "mM"
    if is_held and abs(labels.astype(float)).max() < 2**31 - 1:
        return labels.astype(np.int64)
    return np.arange(1, len(classes) + 1)


def _type_with_room(values: list[int]) -> tuple[np.dtype[Any], int]:
    """Return the smallest type for some values and another that means no data, 0 if it is free."""
    for limits in np.iinfo("uint8"), np.iinfo("uint16"), np.iinfo("int16"), np.iinfo("int32"):
        nodata = limits.max if 0 in values else 0
        if limits.min <= min(values) and max(values) <= limits.max and nodata not in values:
            break
    return np.dtype(limits.dtype), nodata


@contextmanager
def _new_map(path: str, scene: Scene, product: _Product, rows: int) -> Iterator[Any]:
    """Yield a GeoTIFF on a scene's grid, for windows of so many ``rows``. It appears when whole."""
    _require_regular(path)
    source = scene.file
    points, points_crs = source.gcps
    profile = {
        "driver": "GTiff",
        "width": source.width,
        "height": source.height,
        "count": len(product.bands),
        "dtype": product.layer.dtype,
        "nodata": product.layer.fill,
        "crs": source.crs or points_crs,
        "transform": None if source.transform.is_identity else source.transform,
        "gcps": points,
        "rpcs": source.rpcs,
        "tiled": True,
        "blockxsize": _TILE,
        "blockysize": min(rows, _TILE),  # A tile that two windows share would be written twice.
        "interleave": "band",
        "photometric": "minisblack",
        "compress": "deflate",
        "zlevel": 1,
        "bigtiff": "if_safer",
    }
    tags = {f"CLASS_{value}": label for value, label in product.labels.items()}
    with atomic_write(path, named=True) as draft, _gdal_errors(f"cannot write {path}"):
        with rasterio.open(Path(draft.name), "w", **profile) as file:
            file.descriptions = tuple(product.bands)
            file.update_tags(**tags, AREA_OR_POINT=source.tags().get("AREA_OR_POINT", "Area"))
            yield file
        if not _is_whole(draft.name):
            raise UserError(f"cannot write {path}: it was cut short. Is the disk full?")
    for suffix in _SIDECARS:
        with suppress(FileNotFoundError):
            os.unlink(path + suffix)
        with suppress(FileNotFoundError):  # It holds a CRS that GeoTIFF's own keys cannot.
            os.replace(draft.name + suffix, path + suffix)


def _is_whole(path: str) -> bool:
    """Return whether every tile has arrived. rasterio does not report what fails as it closes."""
    size = os.path.getsize(path)
    with rasterio.open(Path(path), driver="GTiff") as file:
        for band in file.indexes:
            for (row, column), _ in file.block_windows(band):
                start, length = (
                    int(file.get_tag_item(f"BLOCK_{item}_{column}_{row}", "TIFF", band) or 0)
                    for item in ("OFFSET", "SIZE")
                )
                if not length or start + length > size:
                    return False
    return True
