"""From an image and a map of labels to a fitted estimator."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .._estimators.batches import add_batch, adopt, blank_of, can_stream
from .._estimators.mixed import MixedNB
from .._support import Array, class_names, listed, warn
from .pixels import Image, Pixels, unusable, with_nan


class Survey:
    """Gathers the labelled pixels that an estimator can use, and counts the others."""

    def __init__(self, estimator: Any) -> None:
        self._takes_gaps = isinstance(estimator, MixedNB)
        self._takes_gaps |= getattr(estimator, "missing", None) == "em"
        self.used, self.left_out = 0, 0
        self._classes_left_out: set[Any] = set()

    def batches(self, image: Image, labels: Any, where: Array) -> Iterator[tuple[Array, Array]]:
        """Yield the rows and labels of the pixels ``where`` of an image, or of a window."""
        pixels = Pixels(image)
        labels, where = np.asarray(labels).transpose(pixels.axes), where.transpose(pixels.axes)
        for span, index in pixels.slabs():
            if not (chosen := where[index]).any():
                continue
            (X, gaps), y = pixels.read(index, chosen), labels[index][chosen]
            is_kept = np.ones(len(y), bool) if gaps is None else ~unusable(gaps, self._takes_gaps)
            X = X if gaps is None or not self._takes_gaps else with_nan(X, gaps)
            if X.dtype.kind == "f" and len(bad := np.argwhere(np.isinf(X) & is_kept[:, None])):
                place = pixels.place(span.start + np.flatnonzero(chosen)[bad[0, 0]], int(bad[0, 1]))
                raise ValueError(f"The image has infinity at {place}.")
            if gaps is not None:
                self.left_out += int((~is_kept).sum())
                self._classes_left_out.update(y[~is_kept].tolist())
                X, y = X[is_kept], y[is_kept]
            if len(y):
                self.used += len(y)
                yield X, y

    def require_pixels(self) -> None:
        """Raise unless some pixel could be used."""
        if self.left_out and not self.used:
            raise ValueError(f"All {self.left_out:,} labelled pixels have no data in some band.")
        if not self.used:
            raise ValueError("No pixel has a label.")

    def fit(
        self, estimator: Any, batches: Iterable[tuple[Array, Array]], names: list[str] | None
    ) -> Any:
        """Fit on these batches alone: one at a time, if the estimator can."""
        if can_stream(estimator):
            total = blank_of(estimator)
            for X, y in batches:
                add_batch(total, named(X, names), y)
            self.require_pixels()
            adopt(estimator, total)
        else:
            parts = list(batches)
            self.require_pixels()
            X, y = map(np.concatenate, zip(*parts, strict=True))
            estimator.fit(named(X, names), y)
        self.warn_of_lost_classes(estimator.classes_)
        return estimator

    def warn_of_lost_classes(self, classes: Array) -> None:
        """Warn of the classes that have labels, but no pixel with data."""
        if lost := self._classes_left_out - set(classes.tolist()):
            which = listed(class_names(np.array(sorted(lost), object)))
            warn(f"The model lacks {which}: every such pixel has no data in some band.")


def named(X: Array, names: list[str] | None) -> Any:
    """Return rows in the form that gives an estimator their bands' names, if they have any."""
    if names is None:
        return X
    import pandas  # xarray needs it too.

    return pandas.DataFrame(X, columns=names, copy=False)
