"""`gaussbayes fit scene.tif --labels training.tif`."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing

import numpy as np

from ..._estimators.batches import can_stream
from ..._rasters.learning import Survey, named
from ..._rasters.pixels import is_labelled
from ..._support import Array
from ..console import with_progress
from ..errors import UserError, counted, listed, warn, writing_to
from ..files.outputs import check_output
from ..models import MIXED, new_model, settings_for
from ..reservoir import Coded, Reservoir
from .reading import Scene, open_scene

_MOST_CLASSES = 10_000  # More are measurements, such as heights.
_BYTES_PER_LABEL = 16  # With its masks and copies.


def run(arguments: Namespace) -> None:
    """Fit on the labelled pixels of each scene, and save."""
    if len(arguments.labels) != len(arguments.files):
        raise UserError(f"--labels needs a raster for each of the {len(arguments.files)} scenes.")
    check_output(arguments.output, inputs=[*arguments.files, *arguments.labels])
    model = new_model(arguments.model, settings_for([arguments.model], arguments)[arguments.model])
    with open_scene(arguments.files[0]) as first:
        bands = _chosen_bands(first, arguments)
        shown, codes = [first.names[j] for j in bands], first.find(arguments.categorical)
        # Numbers are worth recording only if they tell which bands to take.
        names = shown if first.is_named or bands != first.data_bands else None
    if codes and arguments.model != MIXED:
        raise UserError("--categorical needs --model mixed.")
    if codes:
        model.set_params(kinds=["categorical" if j in codes else "gaussian" for j in bands])
    survey = Survey(model)

    def batches() -> Generator[tuple[Array, Array], None, None]:
        for path, labels_path in zip(arguments.files, arguments.labels, strict=True):
            with open_scene(labels_path) as labels, open_scene(path, arguments.gaps) as scene:
                bands = scene.match(names, len(shown), arguments.files[0])
                yield from _labelled(scene, bands, labels, survey, arguments.unlabelled)

    with closing(batches()) as stream:
        coded = _coded(stream)
        if can_stream(model):
            survey.fit(model, ((rows.numbers, rows.classes[rows.codes]) for rows in coded), names)
        else:
            reservoir = Reservoir(len(shown))
            for rows in coded:
                reservoir.add(rows)
            survey.require_pixels()
            X, y, weights = reservoir.arrays("this model", "pixel")
            survey.warn_of_lost_classes(model.fit(named(X, names), y, weights).classes_)
    if survey.left_out:
        warn(f"left out {counted(survey.left_out, 'labelled pixel')} without data.")
    with writing_to(arguments.output):
        model.save(arguments.output)
    print(
        f"Fitted the {arguments.model} model to {counted(survey.used, 'pixel')}.\n"
        f"{counted(len(shown), 'band')}: {listed(shown)}\n"
        f"{counted(len(model.classes_), 'class')}: {listed(model.classes_)}",
        file=sys.stderr,
    )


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
    scene: Scene, bands: list[int], labels: Scene, survey: Survey, unlabelled: float | None
) -> Iterator[tuple[Array, Array]]:
    """Yield rows and their labels. The scene is read only in the windows that have any."""
    if (count := len(labels.data_bands)) != 1:
        raise UserError(f"{labels.path} has {count} bands, and a raster of labels needs one.")
    labels.require_grid_of(scene)
    own = labels.file.nodata
    is_zero_in_doubt = unlabelled is None and own not in (None, 0)
    parts = scene.parts(scene.window_shape(_BYTES_PER_LABEL))
    for part in with_progress(parts, scene.path, "pixels"):
        y = labels.read(part.window, labels.data_bands).cells[..., 0]
        if is_zero_in_doubt and (y == 0).any():
            is_zero_in_doubt = False
            warn(
                f"{labels.path} has the no-data value {own:g}, and its zeros count as unlabelled "
                f"too. If 0 is a class, pass --unlabelled={own:g}."
            )
        if (where := is_labelled(y, [own, unlabelled or 0])).any():
            for X, found in survey.batches(scene.read(part.window, bands), y, where):
                yield X, _whole_numbers(found, labels.path)


def _whole_numbers(labels: Array, path: str) -> Array:
    with np.errstate(invalid="ignore"):
        whole = labels.astype(np.int64)
    if len(odd := labels[whole != labels]):
        raise UserError(f"{path} holds {odd[0]:g}, but a class has to be a whole number.")
    return whole


def _coded(batches: Iterable[tuple[Array, Array]]) -> Iterator[Coded]:
    classes = np.arange(0, dtype=np.int64)
    for X, y in batches:
        present, codes = np.unique(y, return_inverse=True)
        classes = np.r_[classes, np.setdiff1d(present, classes)]
        if len(classes) > _MOST_CLASSES:
            raise UserError(f"the labels have over {_MOST_CLASSES:,} values: these are no classes.")
        order = classes.argsort()
        yield Coded(X, order[classes.searchsorted(present, sorter=order)][codes], classes)
