"""`fit`, `evaluate` and `predict` on rasters, which are read and written a window at a time."""

from __future__ import annotations

import re
import unicodedata
from argparse import Namespace
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from rasterio.windows import Window

from .._batches import result_columns
from .._inputs.suspects import look_alikes
from .._rasters import (
    Band,
    Image,
    Layer,
    Part,
    Survey,
    conversion,
    draw,
    fitted_bands,
    fitted_legend,
    in_order,
    remember,
)
from .._scoring import load_model, model_of
from .._support import Array, spans
from .arguments import has_tiff_name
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
from .gdal import Scene, Shapes, is_raster, new_map, open_scene, read_shapes
from .models import (
    MIXED,
    check_feature_count,
    result_options,
    save_fitted,
    starting_model,
    with_policy,
)
from .reports import Evaluation

_BYTES_PER_LABEL = 16  # With its masks and copies.
_MOST_CLASSES = 10_000  # More are measurements, such as heights.
_ZEROS = "Pass --unlabelled none if they are, and --unlabelled 0 if not."
# For the classes that have no colour of their own. Each further round is darker.
_PALETTE = "e8c840 d9493f 2e8b4f 9fd67a 9a6b43 b07cd1 3a7fd0 f2993a 7fd6db f2a3c6 8f8f8f 3b3f8f"

#: Reads the bands that a model takes, in its order and its units.
Reader = Callable[[Window], Image]


def fit(arguments: Namespace) -> None:
    """Fit on the labelled pixels of each scene, and save."""
    estimator, known, legend = starting_model(arguments), [], {}
    if arguments.update:
        schema = model_of(estimator).schema
        known, legend = schema.classes.tolist(), fitted_legend(schema)
        fitted, names = fitted_bands(schema), _names_of(estimator)
        shown = names or [f"band_{number}" for number in range(1, len(fitted) + 1)]
    else:
        with open_scene(_pairs(arguments)[0][0]) as scene:
            bands = _chosen_bands(scene, arguments, estimator)
            fitted, shown = [scene.bands[j] for j in bands], [scene.names[j] for j in bands]
            # Numbers are worth recording only if they tell which bands to take.
            names = shown if scene.is_named or bands != scene.data_bands else None

    labels, survey = Labels(arguments, known), Survey(_unlabelled(arguments), _ZEROS, known)
    given = arguments.features if arguments.update else []
    with closing(labels.parts(survey, partial(_reader, fitted, names, given))) as parts:
        survey.fit(estimator, parts, names, sample=True, resume=bool(arguments.update))
    classes = estimator.classes_.tolist()
    legend |= {str(label): labels.legend[label] for label in classes if label in labels.legend}
    remember(estimator, fitted, legend)
    _report_left_out(survey)
    save_fitted(estimator, arguments, survey.used, "pixel", shown)


def evaluate(arguments: Namespace) -> None:
    """Report how well a model classifies the labelled pixels of each scene."""
    model, takes_gaps = with_policy(load_model(arguments.model), arguments.missing)
    known, report = model.classes_.tolist(), Evaluation()
    labels, survey = Labels(arguments, known), Survey(_unlabelled(arguments), _ZEROS, known)
    with closing(labels.parts(survey, partial(_reader_for, model, arguments))) as parts:
        for batch in survey.pixels(parts, takes_gaps):
            report.add(model, batch.X, batch.y)
    _report_left_out(survey)
    report.show(arguments.json, "pixel")


def predict(arguments: Namespace) -> int:
    """Classify a scene. One window is scored while the last is written and the next is read."""
    if not has_tiff_name(arguments.output or ""):
        raise UserError("the classes of a raster go to a GeoTIFF. Name one, as in -o classes.tif.")
    check_output(arguments.output, inputs=[arguments.model, *arguments.files])
    model, _ = with_policy(load_model(arguments.model), arguments.missing)
    product = _Product(model, arguments)

    def classified(image: Image) -> tuple[Array, Window]:
        (cells,) = draw(model_of(model), image, product.task, [product.layer])
        return cells.transpose(2, 0, 1), Window(*image.origin[::-1], *image.shape[::-1])

    with open_scene(arguments.files, _gaps(arguments)) as scene:
        check_output(arguments.output, inputs=scene.all_paths)
        read = _reader_for(model, arguments, scene)
        shape = scene.window_shape(len(product.bands) * product.layer.dtype.itemsize)
        windows = _windows(scene, shape)
        maps = map_ahead(classified, map(read, windows))
        output = new_map(
            arguments.output, scene, product.layer, product.bands, product.legend, shape[0]
        )
        with output as file, closing(windows), closing(maps):
            for cells, window in maps:
                file.write(cells, window=window)
        return int(scene.grid.width * scene.grid.height)


def _pairs(arguments: Namespace) -> list[tuple[list[str], str]]:
    """Return the files of each scene, with its labels."""
    files, labels = arguments.files, arguments.labels
    if len(files) % len(labels):
        raise UserError(
            f"--labels names {len(labels)} files for {counted(len(files), 'raster')}. Name one if "
            "those are the bands of a scene, and otherwise one for each scene."
        )
    cuts = spans(len(files), len(files) // len(labels))
    return [(files[cut], path) for cut, path in zip(cuts, labels, strict=True)]


def _gaps(arguments: Namespace) -> list[float]:
    try:
        return list(map(float, arguments.gaps))
    except ValueError:
        raise UserError(f"--na takes numbers for a raster, not {listed(arguments.gaps)}.") from None


def _unlabelled(arguments: Namespace) -> Any:
    return "auto" if arguments.unlabelled is None else arguments.unlabelled


def _report_left_out(survey: Survey) -> None:
    if survey.left_out:
        warn(f"left out {counted(survey.left_out, 'labelled pixel')} without data.")


@dataclass(frozen=True)
class _Step:
    """A window, and the share of the scene that is done with it."""

    window: Window
    progress: float

    def __len__(self) -> int:
        return int(self.window.width * self.window.height)


def _windows(scene: Scene, shape: tuple[int, int]) -> Generator[Window, None, None]:
    """Cut a scene into windows, and show how far they have come."""
    height, width = scene.grid.shape
    cuts = [(r, c) for r in spans(height, shape[0]) for c in spans(width, shape[1])]
    steps = (_Step(Window.from_slices(*cut), n / len(cuts)) for n, cut in enumerate(cuts, 1))
    with closing(with_progress(steps, scene.path, "pixels")) as shown:
        yield from (step.window for step in shown)


# Bands. They count from 0 here, and from 1 for users.


def _find(scene: Scene, wanted: Sequence[str]) -> list[int]:
    """Return the bands that have these names or numbers."""

    def name_of(given: str) -> str:
        number = re.fullmatch(r"(?:band_)?(\d+)", given)
        if given in scene.names or not number:
            return given
        if not 1 <= int(number[1]) <= len(scene.names):
            has = counted(len(scene.names), "band")
            raise UserError(f"{scene.title} has {has}, from 1 on, and so no {quoted(given)}.")
        return scene.names[int(number[1]) - 1]

    try:
        return find_columns(list(map(name_of, wanted)), scene.names, scene.title)
    except UserError as error:
        message = re.sub(r"(?<=no |ts |of )column", "band", str(error))
        raise UserError(f"{message} --features also takes their numbers.") from None


def _chosen_bands(scene: Scene, arguments: Namespace, estimator: Any) -> list[int]:
    """Return the bands to learn from, and tell a mixed model their kinds."""
    ignored, codes = _find(scene, arguments.ignore), _find(scene, arguments.categorical)
    wanted = dict.fromkeys(_find(scene, arguments.features) or scene.data_bands)
    if not (bands := [j for j in wanted if j not in ignored]):
        raise UserError(f"no band of {scene.title} is left to learn from.")
    if arguments.model == MIXED:
        estimator.set_params(kinds=["categorical" if j in codes else "gaussian" for j in bands])
    elif codes:
        raise UserError("--categorical needs --model mixed.")
    return bands


def _names_of(model: Any) -> list[str] | None:
    return list(getattr(model, "feature_names_in_", ())) or None


def _reader_for(model: Any, arguments: Namespace, scene: Scene) -> Reader:
    return _reader(
        fitted_bands(model_of(model).schema), _names_of(model), arguments.features, scene
    )


def _reader(fitted: list[Band], names: list[str] | None, given: list[str], scene: Scene) -> Reader:
    """Match a model's bands: as ``given``, by name if both have names, and otherwise in order."""
    check_feature_count(len(given), len(fitted), "band")
    are_numbers = all(re.fullmatch(r"band_\d+", name) for name in names or ())
    if given or (names and (scene.is_named or are_numbers)):
        bands = _find(scene, given or names or ())
    else:
        choices = scene.data_bands, scene.unmarked_bands, list(range(len(scene.bands)))
        if not (bands := next((each for each in choices if len(each) == len(fitted)), [])):
            raise UserError(
                f"{scene.title} has {counted(len(scene.data_bands), 'band')}, and the model has "
                f"{len(fitted)}. Name a file for each, or choose among them with --features."
            )
        bands = [bands[j] for j in in_order([scene.bands[j] for j in bands], fitted)]
    units = conversion([scene.bands[j] for j in bands], fitted)
    return lambda window: replace(scene.read(window, bands), conversion=units)


# Labels.


class Labels:
    """The files of `--labels`: rasters on their scenes' grids, or polygons and points."""

    def __init__(self, arguments: Namespace, known: list[Any]) -> None:
        self._arguments = arguments
        self._known_texts = {label for label in known if isinstance(label, str)}
        self._values: set[int] = set()
        #: The names and colours that the rasters so far give their values.
        self.legend: dict[Any, Sequence[Any]] = {}

    def parts(
        self, survey: Survey, reader_of: Callable[[Scene], Reader]
    ) -> Generator[Part, None, None]:
        """Yield the windows that have labels. No others are read."""
        for files, path in _pairs(self._arguments):
            with open_scene(files, _gaps(self._arguments)) as scene:
                # A GeoPackage can hold both.
                is_drawn = not is_raster(path) or (
                    path.endswith(".gpkg") and self._arguments.target
                )
                source = self._burnt if is_drawn else partial(self._read, survey)
                with closing(_windows(scene, scene.window_shape(_BYTES_PER_LABEL))) as windows:
                    yield from source(path, scene, windows, reader_of(scene))

    def _read(
        self, survey: Survey, path: str, scene: Scene, windows: Iterable[Window], read: Reader
    ) -> Iterator[Part]:
        if self._arguments.target:
            raise UserError(
                f"--target names a field of polygons or points, and {path} is a raster."
            )
        with open_scene([path]) as labels:
            if (count := len(labels.data_bands)) != 1:
                raise UserError(f"{path} has {count} bands, and a raster of labels needs one.")
            labels.require_grid_of(scene)
            self.legend |= labels.legend()
            for window in windows:
                y = labels.read(window, labels.data_bands).cells[..., 0]
                if (where := survey.where_labelled(y, [labels.grid.nodata])).any():
                    yield Part(
                        read(window), np.asarray(y), where, None, partial(self._classes, path)
                    )

    def _classes(self, path: str, values: Array) -> Array:
        """Return a raster's values as whole numbers, or by name if the model's classes are text."""
        with np.errstate(invalid="ignore"):
            whole = values.astype(np.int64)
        if len(odd := values[whole != values]):
            raise UserError(f"{path} holds {odd[0]:g}, but a class has to be a whole number.")
        present = np.unique(whole)
        self._values.update(present.tolist())
        if len(self._values) > _MOST_CLASSES:
            raise UserError(f"the labels have over {_MOST_CLASSES:,} values: these are no classes.")
        if not self._known_texts:
            return whole
        names = [self.legend.get(value, [None])[0] or str(value) for value in present.tolist()]
        if not any(name for name, _ in self.legend.values()) and self._known_texts.isdisjoint(
            names
        ):
            raise UserError(
                f"the model has the classes {listed(sorted(self._known_texts))}, but {path} has "
                "numbers without names. Give polygons or points with those names."
            )
        return np.array(names)[present.searchsorted(whole)]

    def _burnt(
        self, path: str, scene: Scene, windows: Iterable[Window], read: Reader
    ) -> Iterator[Part]:
        drawn, values = read_shapes(path, self._arguments.target, scene)
        as_text = self._arguments.text_labels or bool(self._known_texts)
        labelled, labels = _field_labels(values, path, self._arguments.unlabelled, as_text)
        shapes, (classes, codes) = (
            Shapes([drawn[j] for j in labelled], scene),
            np.unique(labels, return_inverse=True),
        )
        is_near, is_used, n_contested = np.zeros(len(codes), bool), np.zeros(len(codes), bool), 0
        first_group = self._arguments.labels.index(path) << 32
        for window in windows:
            if not len(near := shapes.near(window)):
                continue
            # Burnt in both orders, a pixel shows the least and the greatest class that covers it.
            near = near[np.argsort(codes[near], kind="stable")]
            last, first = shapes.burn(near, window), shapes.burn(near[::-1], window)
            where = last >= 0
            where[where] = agree = codes[last[where]] == codes[first[where]]
            n_contested += int((~agree).sum())
            is_near[near] = is_used[last[where]] = is_used[first[where]] = True
            if where.any():
                groups = last + np.int64(first_group)
                yield Part(read(window), last, where, groups, labels.take)
        if not is_near.any():
            raise UserError(f"no labelled shape of {path} lies on {scene.path}. Is its CRS right?")
        if len(lost := np.setdiff1d(codes[is_near], codes[is_used])):
            raise UserError(
                f"{path}: the shapes of {listed(classes[lost])} hold no pixel's centre that those "
                "of another class do not. Draw them larger or apart, or remove them."
            )
        if n_contested:
            warn(f"left out {counted(n_contested, 'pixel')} where classes of {path} overlap.")
        if len(outside := labels[~is_near]):
            which = listed(np.unique(outside))
            warn(f"{path} has {counted(len(outside), 'shape')} outside {scene.path}, of {which}.")


def _field_labels(values: Array, path: str, blank: Any, as_text: bool) -> tuple[Array, Array]:
    """Return the positions of a field's values that are labels, and those as numbers or text."""
    texts = []
    for value in values.tolist():
        if value is None or value != value or value == blank:
            value = ""
        elif isinstance(value, float) and not value.is_integer():
            raise UserError(f"{path} holds {value:g}, but a class is text or a whole number.")
        text = str(int(value) if isinstance(value, float) else value)
        texts.append(unicodedata.normalize("NFC", text).strip())
    labels = np.array([text for text in texts if text], str)
    if alike := look_alikes(distinct := np.unique(labels).tolist()):
        raise UserError(f"{path} has the labels {listed(alike[0])}. Spell each class in one way.")
    are_numbers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) for text in distinct)
    positions = np.flatnonzero(list(map(bool, texts)))
    return positions, labels.astype(np.int64) if are_numbers and not as_text else labels


# Maps.


class _Product:
    """The bands of the output. A GeoTIFF has one type and one no-data value for all of them."""

    def __init__(self, model: Any, arguments: Namespace) -> None:
        self._options = result_options(arguments)
        self.bands, kinds, _ = result_columns(model, **self._options)
        values, self.legend = _pixel_values(model.classes_), {}
        remembered = fitted_legend(model_of(model).schema)
        for k, (value, label) in enumerate(zip(values.tolist(), model.classes_, strict=True)):
            name, colour = remembered.get(str(label), (None, None))
            self.legend[value] = name or str(label), colour or _colour(k)
        if "probability" in kinds:
            dtype, nodata = np.dtype(np.float32 if abs(values).max() <= 2**24 else float), np.nan
        else:
            dtype, nodata = _type_with_room([*self.legend, *[0, 1] * ("flag" in kinds)])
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


def _colour(k: int) -> list[int]:
    lap, place = divmod(k, len(colours := _PALETTE.split()))
    return [round(part / (1 + lap / 2)) for part in bytes.fromhex(colours[place])]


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
