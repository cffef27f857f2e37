"""A tiled, compressed GeoTIFF on a scene's grid, which appears only when it is complete."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import rasterio

from ..._rasters.maps import Layer
from ..._support import atomic_write
from ..errors import UserError, writing_to
from .reading import TILE, Scene, gdal_errors

# GDAL would take these for the statistics, overviews and mask of the new file.
_SIDECARS = (".aux.xml", ".ovr", ".msk")


@contextmanager
def new_map(
    path: str, scene: Scene, layer: Layer, bands: Sequence[str], tags: Mapping[str, str], rows: int
) -> Iterator[Any]:
    """Yield the file, open for windows of so many ``rows``."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise UserError(f"{path} is not a regular file, which a raster has to be.")
    source = scene.file
    points, points_crs = source.gcps
    profile = {
        "driver": "GTiff",
        "width": source.width,
        "height": source.height,
        "count": len(bands),
        "dtype": layer.dtype,
        "nodata": layer.fill,
        "crs": source.crs or points_crs,
        "transform": None if source.transform.is_identity else source.transform,
        "gcps": points,
        "rpcs": source.rpcs,
        "tiled": True,
        "blockxsize": TILE,
        "blockysize": min(rows, TILE),  # A tile that two windows share would be written twice.
        "interleave": "band",
        "photometric": "minisblack",
        "compress": "deflate",
        "zlevel": 1,
        "bigtiff": "if_safer",
    }
    with writing_to(path), atomic_write(path) as draft, gdal_errors(f"cannot write {path}"):
        with rasterio.open(Path(draft.name), "w", **profile) as file:
            file.descriptions = tuple(bands)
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
