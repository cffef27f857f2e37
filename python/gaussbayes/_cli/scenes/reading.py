"""A local GeoTIFF, read a window at a time."""

from __future__ import annotations

import glob
import math
import os
import re
import warnings
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from ..._engine.threads import thread_count
from ..._rasters.pixels import Image
from ..._support import spans
from ..errors import UserError, counted, quoted
from ..files.names import find_columns
from . import is_tiff

TILE = 256
_LEAST_TILE = 16  # TIFF asks for a multiple of this.
_WINDOW_BYTES = 32 << 20
_CACHE_BYTES = 16 << 20
_MOST_THREADS = 4  # Each holds a block.


@dataclass(frozen=True)
class Part:
    """A window, and the share of the scene that is done with it."""

    window: Window
    progress: float

    def __len__(self) -> int:
        return int(self.window.width * self.window.height)


@contextmanager
def gdal_errors(message: str) -> Iterator[None]:
    """Report a failure of GDAL's, by its first cause."""
    try:
        yield
    except RasterioError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise UserError(f"{message}: {cause}") from error


@contextmanager
def open_scene(path: str, gaps: Sequence[str] = ()) -> Iterator[Scene]:
    """Open a TIFF on disk. Other formats can name other sources, and so GDAL never sees one."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise UserError(f"{path} is not a regular file, which a raster has to be.")
    for name in [path, *glob.glob(glob.escape(path) + ".[mMoO][sSvV][kKrR]")]:  # Mask, overviews.
        if not is_tiff(name):
            raise UserError(f"{name} is not a TIFF. Convert it, as with gdal_translate.")
    options = {
        "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
        "GDAL_NUM_THREADS": min(thread_count(None), _MOST_THREADS),
    }
    with rasterio.Env(**options), warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        with gdal_errors(f"{path} is damaged or cut short"):
            file = rasterio.open(Path(path).absolute(), driver="GTiff")
        with file:
            scene = Scene(file, path, gaps)
            # By default GDAL would keep blocks up to a twentieth of the machine's memory.
            block_bytes = math.prod(file.block_shapes[0]) * scene.pixel_bytes
            with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES + 2 * block_bytes):
                yield scene


class Scene:
    """An open raster. Its bands count from 0 here, and from 1 for users."""

    def __init__(self, file: Any, path: str, gaps: Sequence[str]) -> None:
        if "complex" in file.dtypes[0]:
            raise UserError(f"{path} holds complex numbers. Give their amplitudes, for one.")
        self.file, self.path, self._gaps = file, path, list(map(_number, gaps))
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
            return min(max(height, _LEAST_TILE), TILE), self.file.width
        height, width = (math.ceil(size / TILE) * TILE for size in (height, width))
        if height * width * other_bytes > _WINDOW_BYTES:
            return TILE, TILE
        return height, max(most // (height * width), 1) * width

    def parts(self, shape: tuple[int, int]) -> Generator[Part, None, None]:
        """Cut the scene into windows."""
        (height, width), done = self.file.shape, 0
        for rows in spans(height, shape[0]):
            for columns in spans(width, shape[1]):
                window = Window.from_slices(rows, columns)
                done += window.width * window.height
                yield Part(window, done / (height * width))

    def read(self, window: Window, bands: Sequence[int]) -> Image:
        """Return some bands of a window. An alpha band that is not among them is their mask."""
        file, alphas = self.file, [j for j in self.alphas if j not in bands]
        with gdal_errors(f"{self.path} is damaged or cut short"):
            layers = file.read([j + 1 for j in (*bands, *alphas)], window=window)
            cells, masks = layers[: len(bands)], [alpha == 0 for alpha in layers[len(bands) :]]
            flags = set(file.mask_flag_enums[bands[0]])
            if flags == {MaskFlags.per_dataset}:
                masks.append(file.read_masks(bands[0] + 1, window=window) == 0)
            elif not flags:  # Each band has its own.
                masks.append(file.read_masks([j + 1 for j in bands], window=window) == 0)
        masks += [cells == gap for gap in self._gaps]
        if masks := [mask for mask in masks if mask.any()]:
            mask = np.logical_or.reduce(np.broadcast_arrays(*masks))
            cells = np.ma.masked_array(cells, np.broadcast_to(mask, cells.shape))
        nodata, names = [file.nodatavals[j] for j in bands], [self.names[j] for j in bands]
        return Image(
            cells.transpose(1, 2, 0), nodata, names, None, (window.row_off, window.col_off)
        )

    def require_grid_of(self, scene: Scene) -> None:
        """Raise unless this raster's pixels are those of a scene, to a hundredth of one."""
        ours, theirs, differences = self.file, scene.file, []

        def differ(what: str, one: object, other: object) -> None:
            differences.append(f"its {what} is {one}, not {other}")

        if ours.shape != theirs.shape:
            differ("size", *(f"{each.width} x {each.height} pixels" for each in (ours, theirs)))
        if ours.crs and theirs.crs and not _is_same_crs(ours.crs, theirs.crs):
            differ("CRS", ours.crs, theirs.crs)
        a, b = ours.transform, theirs.transform
        if not (a.is_identity or b.is_identity):  # A plain picture has only its size.
            slack, length = 0.01 * min(theirs.res), max(theirs.shape)
            for what, terms, reach in (
                ("origin", "cf", 1),
                ("pixel size", "ae", length),
                ("rotation", "bd", length),
            ):
                pairs = [tuple(getattr(each, term) for term in terms) for each in (a, b)]
                if math.dist(*pairs) * reach > slack:
                    differ(what, *pairs)
        if differences:
            raise UserError(
                f"{self.path} is not on the grid of {scene.path}: {'; '.join(differences)}. "
                "Resample it to the nearest pixel, as with rio warp --like."
            )


def _is_same_crs(one: Any, other: Any) -> bool:
    """Programs spell one CRS in different ways."""
    return bool(one == other or (one.to_authority() or 0) == other.to_authority())


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        raise UserError(f"--na takes numbers for a raster, not {quoted(cell)}.") from None
