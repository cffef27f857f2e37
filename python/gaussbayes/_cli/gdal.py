"""What is asked of GDAL: scenes a window at a time, shapes burnt onto them, and finished maps."""

from __future__ import annotations

import io
import itertools
import json
import math
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.features
import rasterio.shutil
import rasterio.warp
from rasterio._err import CPLE_BaseError
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NodataShadowWarning, NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from .._engine.threads import thread_count
from .._rasters import Band, Image, Layer, gap_values
from .._support import Array, atomic_write, require
from .console import UserError, find_columns, fold, listed

_TILE, _LEAST_TILE = 256, 16  # TIFF asks for a multiple of 16.
_WINDOW_BYTES, _CACHE_BYTES = 32 << 20, 16 << 20
_MOST_THREADS = 4  # Each holds a block.
_SLACK = 0.1  # Grids that differ by this share of a pixel are the same.
_SAMPLED_BLOCKS = 31
# GDAL would take these for the statistics, overviews and mask of a new file.
_SIDECARS = (".aux.xml", ".ovr", ".msk")
# A file can name sources on the network. No such request gets past a proxy that is no address.
_OFFLINE = {
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
    "GDAL_SKIP": "HTTP WMS WMTS WCS",
    "GDAL_HTTP_PROXY": "offline://",
    "GDAL_HTTPS_PROXY": "offline://",
}

#: The name and the colour, (red, green, blue), of each pixel value. Either may be None.
Legend = Mapping[int, Sequence[Any]]


@contextmanager
def _errors(message: str) -> Iterator[None]:
    """Report a failure of GDAL's, by its first cause."""
    try:
        yield
    except (RasterioError, CPLE_BaseError) as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        if "://" in str(cause):
            raise UserError("a raster names a remote source: only local files are read.") from None
        raise UserError(f"{message}: {cause}") from error


@contextmanager
def _session() -> Iterator[None]:
    threads = min(thread_count(None), _MOST_THREADS)
    with rasterio.Env(**_OFFLINE, GDAL_NUM_THREADS=threads), warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        warnings.simplefilter("ignore", NodataShadowWarning)  # Both of them count here.
        yield


def _local(path: str) -> Path:
    """Return a path that GDAL can take only for a file, or a folder, that exists."""
    if not (os.path.isfile(path) or os.path.isdir(path)):
        os.stat(path)
        raise UserError(f"{path} is not a regular file, which a raster has to be.")
    return Path(path).absolute()


def is_raster(path: str) -> bool:
    """Return whether GDAL opens a file as a raster, and not as a table of x, y and z."""
    with _session(), suppress(RasterioError), rasterio.open(_local(path)) as file:
        return bool(file.driver != "XYZ")
    return False


# Scenes.


@contextmanager
def open_scene(paths: Sequence[str], gaps: Sequence[float] = ()) -> Iterator[Scene]:
    """Open files as the bands of one scene, in which the values ``gaps`` are no data too."""
    with _session(), ExitStack() as stack:
        files: dict[Any, str] = {}
        for path in paths:
            with _errors(f"{path} is damaged or cut short, or no raster"):
                files |= dict.fromkeys(_rasters_in(path, stack), path)
        scene = Scene(files, gaps)
        # By default GDAL would keep blocks up to a twentieth of the machine's memory.
        room = _CACHE_BYTES + 2 * math.prod(scene.block) * scene.pixel_bytes
        room += rasterio.env.getenv().get("GDAL_CACHEMAX", 0)  # That of another open scene.
        with rasterio.Env(GDAL_CACHEMAX=room + _WINDOW_BYTES * scene.reads_twice):
            yield scene


def _rasters_in(path: str, stack: ExitStack) -> list[Any]:
    """Open a file, or else its pages or variables, without those of a preview's size."""
    file = stack.enter_context(rasterio.open(_local(path)))
    inner = [name for key, name in file.tags(ns="SUBDATASETS").items() if key.endswith("_NAME")]
    parts = [stack.enter_context(rasterio.open(name)) for name in inner] or [file]
    if not parts[0].count:
        raise UserError(f"{path} has no bands.")
    if any("complex" in dtype for part in parts for dtype in part.dtypes):
        raise UserError(f"{path} holds complex numbers. Give their amplitudes, for one.")
    largest = max((part.shape for part in parts), key=math.prod)
    return [part for part in parts if part.shape == largest]


class Scene:
    """The bands of some open files, on the finest one's grid. They count from 0 here."""

    def __init__(self, files: Mapping[Any, str], gaps: Sequence[float]) -> None:
        self._paths, self._gaps = files, gaps
        self.grid = max(files, key=lambda file: math.prod(file.shape))
        self.path, paths = files[self.grid], list(dict.fromkeys(files.values()))
        self.all_paths = [path for file in files for path in file.files]  # As a VRT's sources.
        self.title = paths[0] if len(paths) == 1 else f"the stack of {len(paths)} files"
        for file, path in files.items():
            if differences := _differences(file, self.grid, may_be_coarser=True):
                raise UserError(
                    f"{path} is not on the grid of {self.path}, so they are not the bands of one "
                    f"scene: {differences}. Resample it, as with rio warp --like. To learn from "
                    "several scenes, give --labels for each."
                )
        self._sources = [(file, index) for file in files for index in file.indexes]
        self._dtypes = [np.dtype(file.dtypes[index - 1]) for file, index in self._sources]
        self.pixel_bytes = len(self._sources) * np.result_type(*set(self._dtypes)).itemsize
        self.block = _block_shape(self.grid)

        roles = [role for file in files for role in file.colorinterp]
        marked = [j for j, role in enumerate(roles) if role == ColorInterp.alpha]
        with _errors(f"{self.title} is damaged or cut short"):
            self._alphas = [j for j in marked if _is_transparency(*self._sources[j])]
        everything = range(len(roles))
        self.data_bands = [j for j in everything if j not in self._alphas]
        self.unmarked_bands = [j for j in everything if j not in marked]

        # What the files' names do not share tells the bands apart in the next scene too.
        stems = {file: Path(path).stem for file, path in files.items()}
        shared = len(os.path.commonprefix([*stems.values()]))  # noqa: RUF071
        names = [name for file in files for name in _descriptions(file)]
        counts = Counter(names)
        self.bands = [
            Band(
                name if counts[name] == 1 else None,
                f"{stems[file][shared:]}:{index}" if len(paths) > 1 else None,
                file.scales[index - 1],
                file.offsets[index - 1],
                dtype.kind != "f",
            )
            for name, (file, index), dtype in zip(names, self._sources, self._dtypes, strict=True)
        ]
        self.is_named = all(self.bands[j].name for j in self.data_bands)
        self.names = [
            band.name if self.is_named and band.name else f"band_{number}"
            for number, band in enumerate(self.bands, 1)
        ]
        self._asks_for_mask = [
            _needs_mask(*band)
            for file in files
            for band in zip(file.mask_flag_enums, file.nodatavals, file.dtypes, strict=True)
        ]
        self.reads_twice = any(self._asks_for_mask)

    def window_shape(self, other_bytes: int) -> tuple[int, int]:
        """Return windows of whole blocks, where those leave room for ``other_bytes`` a pixel."""
        most, (height, width) = _WINDOW_BYTES // (self.pixel_bytes + other_bytes), self.block
        if width >= self.grid.width:  # Strips.
            height = 1 << max(most // self.grid.width, 1).bit_length() - 1
            return min(max(height, _LEAST_TILE), _TILE), self.grid.width
        height, width = (math.ceil(size / _TILE) * _TILE for size in (height, width))
        if height * width * other_bytes > _WINDOW_BYTES:
            return _TILE, _TILE
        return height, max(most // (height * width), 1) * width

    def read(self, window: Window, bands: Sequence[int]) -> Image:
        """Return some bands of a window, as they are stored, with what marks their gaps."""
        dtype = np.result_type(*{self._dtypes[j] for j in bands})
        cells = np.empty((len(bands), window.height, window.width), dtype)
        mask: Any = np.ma.nomask
        start, nodata = 0, []
        for (file, _), run in itertools.groupby(
            bands, lambda j: (self._sources[j][0], self._dtypes[j])
        ):
            own = list(run)
            span, start = slice(start, start + len(own)), start + len(own)
            with _errors(f"{self._paths[file]} is damaged or cut short"):
                for gaps in self._read_file(file, own, window, cells[span], bands):
                    if gaps.any():
                        mask = np.zeros(cells.shape, bool) if mask is np.ma.nomask else mask
                        mask[span] |= gaps
            declared = file.nodatavals
            nodata += [
                [None if self._asks_for_mask[j] else declared[self._sources[j][1] - 1], *self._gaps]
                for j in own
            ]
        return Image(
            np.ma.masked_array(cells, mask).transpose(1, 2, 0),
            gap_values(nodata, dtype),
            [self.names[j] for j in bands],
            origin=(window.row_off, window.col_off),
        )

    def _read_file(
        self, file: Any, bands: list[int], window: Window, out: Array, in_use: Sequence[int]
    ) -> Iterator[Array]:
        """Read bands of one file into ``out``, and yield its masks of their gaps."""
        indexes, size = [self._sources[j][1] for j in bands], out.shape[1:]
        shrink = np.divide(file.shape, self.grid.shape)[::-1]
        window = Window(*np.multiply(window.flatten(), [*shrink, *shrink]))
        file.read(indexes, out=out, window=window)
        for j in self._alphas:
            if self._sources[j][0] is file and j not in in_use:
                yield file.read(self._sources[j][1], out_shape=size, window=window) == 0
        if any(self._asks_for_mask[j] for j in bands):
            is_shared = MaskFlags.per_dataset in file.mask_flag_enums[indexes[0] - 1]
            indexes = indexes[:1] if is_shared else indexes
            yield file.read_masks(indexes, out_shape=(len(indexes), *size), window=window) == 0

    def require_grid_of(self, scene: Scene) -> None:
        """Raise unless this raster's pixels are those of a scene."""
        if differences := _differences(self.grid, scene.grid, may_be_coarser=False):
            raise UserError(
                f"{self.path} is not on the grid of {scene.path}: {differences}. Resample it to "
                "the nearest pixel, as with rio warp --like."
            )

    def legend(self) -> Legend:
        """Return the names and colours of the first band's values, which rasterio has in a VRT."""
        with _errors(f"{self.path} is damaged"), rasterio.MemoryFile(ext=".vrt") as copy:
            rasterio.shutil.copy(self.grid, copy.name, driver="VRT")
            tree = ElementTree.fromstring(copy.read().decode(errors="replace"))
        names = {value: each.text for value, each in enumerate(tree.iter("Category"))}
        for item in tree.iter("MDI"):
            if own := re.fullmatch(r"CLASS_(-?\d+)", item.get("key", "")):
                names.setdefault(int(own[1]), item.text)
        types = [each.findtext("Type") for each in tree.iter("FieldDefn")]  # An attribute table.
        fields = [fold(each.findtext("Name", "")) for each in tree.iter("FieldDefn")]
        for value, row in enumerate(tree.iter("Row") if "2" in types else ()):
            number = row[fields.index("value")].text if "value" in fields else value
            names.setdefault(int(float(number or 0)), row[types.index("2")].text)
        colours = {
            value: [int(each.get(f"c{k}", 0)) for k in (1, 2, 3)]
            for value, each in enumerate(tree.iter("Entry"))
        }
        return {value: [names.get(value), colours.get(value)] for value in names | colours}


def _descriptions(file: Any) -> list[str | None]:
    """Return the bands' names, without those such as 'Band 1' that a format makes up."""
    try:
        names = list(file.descriptions)
        names[0] = names[0] or file.tags(1).get("NETCDF_VARNAME") if file.count == 1 else names[0]
    except UnicodeDecodeError:
        return [None] * file.count
    return [
        None if not name or fold(name) in (f"band{number}", f"layer{number}") else name
        for number, name in enumerate(names, 1)
    ]


def _block_shape(file: Any) -> tuple[int, int]:
    """Return the shape of what is decoded at once, which for a VRT is up to its sources."""
    if file.driver == "VRT":
        with suppress(RasterioError, IndexError), rasterio.open(file.files[1]) as source:
            file = source if source.shape == file.shape else file
            return tuple(file.block_shapes[0])
    return tuple(file.block_shapes[0])


def _is_transparency(file: Any, index: int) -> bool:
    """Return whether a band that is marked as alpha is mostly opaque where it is not clear.

    GDAL gives that role to the last of any four bands of bytes, such as near infrared.
    """
    blocks = [window for _, window in file.block_windows(index)]
    sampled = blocks[:: math.ceil(len(blocks) / _SAMPLED_BLOCKS)]
    shown = np.concatenate([file.read(index, window=window).ravel() for window in sampled])
    shown = shown[shown > 0]
    return not len(shown) or bool(np.mean(shown == shown.max()) > 0.5)


def _needs_mask(flags: list[MaskFlags], nodata: float | None, dtype: str) -> bool:
    """Return whether GDAL's mask can say more than alpha, NaN and equal whole numbers do."""
    if flags == [MaskFlags.nodata]:
        return dtype.startswith("float") and nodata == nodata
    return not {MaskFlags.all_valid, MaskFlags.alpha} & set(flags)


def _corners(grid: Any, window: Window) -> Array:
    """Return the x, and the y, of a window's corners."""
    rows, columns = zip(*itertools.product(*window.toranges()), strict=True)
    return np.array(rasterio.transform.xy(grid.transform, rows, columns, offset="ul"))


def _differences(file: Any, grid: Any, *, may_be_coarser: bool) -> str:
    """Say how a file's pixels differ from those of a grid. A plain picture has only its size."""
    found: list[tuple[Any, ...]] = []
    ours, theirs = file.transform, grid.transform
    is_placed = not (ours.is_identity or theirs.is_identity)
    slack, whole = _SLACK * min(grid.res), Window(0, 0, grid.width, grid.height)
    corners = _corners(grid, whole)
    has_extent = abs(_corners(file, Window(0, 0, file.width, file.height)) - corners).max() <= slack
    if file.shape != grid.shape and not (may_be_coarser and is_placed and has_extent):
        found.append(("size", *(f"{each.width} x {each.height} pixels" for each in (file, grid))))
    if file.crs and grid.crs and file.crs != grid.crs:
        moved = math.inf  # Two names, or a vertical datum, move no pixel.
        with suppress(RasterioError, CPLE_BaseError):
            moved = abs(rasterio.warp.transform(grid.crs, file.crs, *corners) - corners).max()
        found += [] if moved <= slack else [("CRS", file.crs, grid.crs)]
    if is_placed and not has_extent:
        for what, terms in {"origin": "cf", "pixel size": "ae", "rotation": "bd"}.items():
            pairs = [tuple(getattr(each, term) for term in terms) for each in (ours, theirs)]
            found += [] if pairs[0] == pairs[1] else [(what, *pairs)]
    return "; ".join(f"its {what} is {one}, not {other}" for what, one, other in found)


# Polygons and points.


def read_shapes(path: str, field: str | None, scene: Scene) -> tuple[list[Any], Array]:
    """Return a file's shapes in the scene's CRS, and their values in a field, or the only one."""
    pyogrio, grid = require("pyogrio", extra="raster"), scene.grid
    pyogrio.set_gdal_config_options(_OFFLINE)
    if grid.transform.is_identity and (grid.gcps[0] or grid.rpcs):
        raise UserError(f"{scene.path} has only control points. Warp it, to place {path} on it.")
    source, text = _local(path), io.BytesIO()
    try:
        layers = [name for name, geometry in pyogrio.list_layers(source) if geometry]
        fields = {name: pyogrio.read_info(source, layer=name)["fields"].tolist() for name in layers}
        layer, field = _layer_and_field(path, fields, field)
        about, _, shapes, (values,) = pyogrio.raw.read(
            source, layer, columns=[field], force_2d=True
        )
        form = {"driver": "GeoJSON", "layer": "shapes", "geometry_type": "Unknown"}
        with warnings.catch_warnings(action="ignore"):  # That this copy has no CRS.
            pyogrio.raw.write(text, shapes, [], [], **form)
    except RuntimeError as error:
        raise UserError(f"{path} is no raster, and has no polygons or points: {error}") from None
    shapes = [feature["geometry"] for feature in json.loads(text.getvalue())["features"]]
    drawn = [j for j, shape in enumerate(shapes) if rasterio.features.is_valid_geom(shape)]
    shapes = [shapes[j] for j in drawn]
    if shapes and about["crs"] and grid.crs:
        with _errors(f"{path} cannot be taken from its CRS, {about['crs']}, to the scene's"):
            shapes = rasterio.warp.transform_geom(about["crs"], grid.crs, shapes)
    return shapes, values[drawn]


def _layer_and_field(path: str, fields: dict[str, list[str]], field: str | None) -> tuple[str, str]:
    names = list(dict.fromkeys(itertools.chain(*fields.values())))
    if not names:
        raise UserError(f"{path} has no polygons or points with a field for their class.")
    if field is None and len(names) > 1:
        raise UserError(f"name the classes' field with --target. {path} has {listed(names)}.")
    field = names[0 if field is None else find_columns([field], names, path)[0]]
    if len(layers := [layer for layer in fields if field in fields[layer]]) > 1:
        raise UserError(f"{path} has the layers {listed(layers)}. Copy one out, as with ogr2ogr.")
    return layers[0], field


class Shapes:
    """Shapes on a scene's grid. A polygon covers the pixels whose centres it holds."""

    def __init__(self, shapes: list[Any], scene: Scene) -> None:
        self._shapes, self._grid = shapes, scene.grid
        self._bounds = np.reshape([rasterio.features.bounds(shape) for shape in shapes], (-1, 2, 2))

    def near(self, window: Window) -> Array:
        """Return the positions of the shapes whose bounds meet a window."""
        corners, (low, high) = _corners(self._grid, window), self._bounds.transpose(1, 0, 2)
        return np.flatnonzero(((low <= corners.max(axis=1)) & (high >= corners.min(axis=1))).all(1))

    def burn(self, positions: Array, window: Window) -> Array:
        """Return for each pixel the last of some shapes that covers it, or -1."""
        return np.asarray(
            rasterio.features.rasterize(
                [(self._shapes[j], j) for j in positions.tolist()],
                (window.height, window.width),
                fill=-1,
                transform=self._grid.window_transform(window),
                dtype="int32",
            )
        )


# Maps.


@contextmanager
def new_map(
    path: str, scene: Scene, layer: Layer, bands: Sequence[str], legend: Legend, rows: int
) -> Iterator[Any]:
    """Yield a GeoTIFF on a scene's grid, for windows of so many ``rows``. It appears when whole."""
    if os.path.exists(path):
        _local(path)
    grid, (points, points_crs) = scene.grid, scene.grid.gcps
    is_placed = not grid.transform.is_identity
    has_palette = len(bands) == 1 and layer.dtype.kind == "u"
    profile = {
        "driver": "GTiff",
        "width": grid.width,
        "height": grid.height,
        "count": len(bands),
        "dtype": layer.dtype,
        "nodata": layer.fill,
        "crs": (points_crs if points and not is_placed else grid.crs) or rasterio.CRS(),
        "transform": grid.transform if is_placed else None,
        "gcps": None if is_placed else points,
        "rpcs": grid.rpcs,
        "tiled": True,
        "blockxsize": _TILE,
        "blockysize": min(rows, _TILE),  # A tile that two windows share would be written twice.
        "interleave": "band",
        "photometric": "palette" if has_palette else "minisblack",
        "compress": "deflate",
        "zlevel": 1,
        "bigtiff": "if_safer",
    }
    with ExitStack() as stack:
        with (
            atomic_write(path, named=True) as draft,
            _errors(f"cannot write {path}"),
        ):
            sidecar = Path(draft.name + _SIDECARS[0])
            stack.callback(sidecar.unlink, missing_ok=True)
            with rasterio.open(Path(draft.name), "w", **profile) as file:
                file.descriptions = tuple(bands)
                file.update_tags(**{f"CLASS_{value}": name for value, (name, _) in legend.items()})
                if has_palette:
                    file.write_colormap(1, {value: rgb for value, (_, rgb) in legend.items()})
                yield file
            if not _is_whole(draft.name, has_crs=bool(profile["crs"])):
                raise UserError(f"cannot write {path}: it was cut short. Is the disk full?")
            _name_categories(sidecar, legend)
        for suffix in _SIDECARS:
            Path(path + suffix).unlink(missing_ok=True)
        if sidecar.exists():
            sidecar.replace(path + _SIDECARS[0])


def _is_whole(path: str, has_crs: bool) -> bool:
    """Return whether everything has arrived. rasterio does not report what fails as it closes."""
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
        return not has_crs or bool(file.crs or file.gcps[1])  # An odd CRS goes to the sidecar.


def _name_categories(sidecar: Path, legend: Legend) -> None:
    """Put the first band's names where GDAL keeps those of a GeoTIFF. rasterio cannot set them."""
    names = {value: name for value, (name, _) in legend.items() if name != str(value)}
    if not names or min(legend) < 0 or max(legend) >= 2**16:
        return
    root = ElementTree.fromstring(sidecar.read_bytes() if sidecar.exists() else "<PAMDataset/>")
    band = ElementTree.SubElement(root, "PAMRasterBand", band="1")
    categories = ElementTree.SubElement(band, "CategoryNames")
    for value in range(max(legend) + 1):
        name = legend[value][0] if value in legend else ""
        ElementTree.SubElement(categories, "Category").text = re.sub(r"[\x00-\x1f]", " ", name)
    sidecar.write_bytes(ElementTree.tostring(root, encoding="utf-8"))
