"""Labelled rows from one or more files, for `fit` and `compare`."""

from __future__ import annotations

import math
from argparse import Namespace
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import Any, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from .._support import cached
from .columns.features import Feature, FeatureReader, as_matrix
from .columns.labels import (
    MOST_SMALL_CLASSES,
    MOST_SMALL_CLASSES_SO_FAR,
    IdentifiersError,
    Labels,
    LabelsAreTextError,
)
from .columns.selection import choose_features, choose_kinds, refuse_longer_lists
from .console import with_progress
from .errors import UserError, counted
from .files.inputs import Input
from .files.names import fold
from .files.npy import NpyTable
from .files.table import Table
from .models import MIXED


@dataclass(frozen=True)
class Rows:
    """A batch of features, with each row's class as an index into `classes`."""

    X: pa.Table
    codes: np.ndarray
    classes: np.ndarray

    def __len__(self) -> int:
        return len(self.codes)

    @cached
    def y(self) -> np.ndarray:
        """Each row's label."""
        return self.classes[self.codes]

    @cached
    def numbers(self) -> np.ndarray:
        """The features that are not categories, as a matrix."""
        return as_matrix(self.X.select([f.name for f in self.X.schema if f.type != pa.string()]))

    def where(self, mask: np.ndarray) -> Rows:
        """Select some of the rows."""
        return self if mask.all() else Rows(self.X.filter(mask), self.codes[mask], self.classes)

    @cached
    def has_no_gap(self) -> np.ndarray:
        """Whether each row has all its numbers."""
        mask = np.ones(len(self), dtype=bool)
        for column in self.X.columns:
            if pa.types.is_floating(column.type):
                mask &= ~np.isnan(column.to_numpy())
        return mask


class BatchConsumer(Protocol):
    """Anything that takes rows a batch at a time."""

    def learn(self, rows: Rows) -> None:
        """Add rows."""


ConsumerT = TypeVar("ConsumerT", bound=BatchConsumer)


class TrainingData:
    """The rows for some `models`. The first file decides the features for all the files.

    `features`, `labels` and `first_row` are known once a batch has been read.
    """

    first_row: Rows
    labels: Labels

    def __init__(
        self, inputs: Sequence[Input], arguments: Namespace, models: Sequence[str]
    ) -> None:
        if arguments.target is None and arguments.labels is None:
            raise UserError("name the column of class labels with --target.")
        if arguments.labels and len(arguments.labels) != len(inputs):
            raise UserError("--labels needs one file for each FILE.")
        if arguments.files.count("-") > 1:
            raise UserError("standard input (-) can be read only once.")
        self.features: list[Feature] = []
        self._inputs = inputs
        self._arguments = arguments
        self._models = set(models)
        self._target = [] if arguments.target is None else [arguments.target]
        self._policy = arguments.missing or dict(arguments.settings).get("missing")
        self._new_labels = partial(Labels, allow_missing=self._policy in ("marginalize", "em"))
        if arguments.categorical and MIXED not in models:
            raise UserError("--categorical needs --model mixed.")

    def learn(self, new_consumer: Callable[[], ConsumerT]) -> ConsumerT:
        """Make a consumer, once the features are known, and give it every row.

        Files are read again, with a new consumer, if their first labels turn out to mislead.
        """
        can_reread = all(source.is_file for source in self._inputs)
        as_text = self._arguments.text_labels
        limit: float = MOST_SMALL_CLASSES if can_reread else MOST_SMALL_CLASSES_SO_FAR
        while True:
            self.labels = self._new_labels(as_text=as_text, limit=limit)
            try:
                consumer = self._feed(new_consumer)
                break
            except LabelsAreTextError:
                if not can_reread:
                    raise
                as_text = True
            except IdentifiersError:
                if not can_reread:
                    raise
                # Count all the classes, without a model that identifiers would swell.
                self.labels = self._new_labels(as_text=True, limit=MOST_SMALL_CLASSES_SO_FAR)
                deque(self.batches(), maxlen=0)
                limit = math.inf
        self.labels.warn_of_suspect_values()
        for feature in self.features:
            feature.warn_of_suspect_values()
        return consumer

    def _feed(self, new_consumer: Callable[[], ConsumerT]) -> ConsumerT:
        with closing(self.batches()) as batches:
            first = next(batches)
            self.first_row = Rows(first.X[:1], first.codes[:1], first.classes)
            consumer = new_consumer()
            consumer.learn(first)
            for rows in batches:
                consumer.learn(rows)
        return consumer

    def batches(self) -> Generator[Rows, None, None]:
        """Yield the rows of every file."""
        arguments = self._arguments
        for source, label_path in zip_longest(self._inputs, arguments.labels or ()):
            names = [*arguments.features, *arguments.ignore, *(each.name for each in self.features)]
            with source.open([*names, *self._target]) as table, ExitStack() as resources:
                labels: Any = None
                if label_path is not None:
                    labels = resources.enter_context(Input.at(label_path, arguments).open())
                if labels and not (isinstance(labels, NpyTable) and len(labels.header) == 1):
                    raise UserError(f"--labels: {labels.name} is not a .npy file of one column.")
                yield from self._read(table, labels)
        self.labels.refuse_identifiers()
        if not self.labels.counts.any():
            raise UserError(
                f"no rows with a label in {', '.join(source.name for source in self._inputs)}."
            )

    def _read(self, table: Table, label_file: NpyTable | None) -> Iterator[Rows]:
        target, kinds = table.find(self._target), {}
        if not self.features:
            kinds = choose_kinds(table, self._arguments, target, with_text=MIXED in self._models)
        positions = sorted({*kinds, *self._positions(table), *target})

        reader, done = None, 0
        with closing(with_progress(table.batches(positions), table.name)) as batches:
            for batch in batches:
                self.features = self.features or choose_features(batch, self._arguments, kinds)
                reader = reader or self._reader(table)
                X = reader.read(batch)
                reader.check(batch, X)
                if label_file is None:
                    codes = self.labels.read(batch, target[0])
                elif done + len(batch) <= label_file.rows:
                    codes = self.labels.read(label_file.batch(done, len(batch), [0]), 0)
                else:
                    raise _mismatch(label_file, table, "more")
                done += len(batch)
                if rows := Rows(X, codes, self.labels.classes).where(codes >= 0):
                    yield rows
        if label_file and done < label_file.rows:
            raise _mismatch(label_file, table, "fewer")

    def _positions(self, table: Table) -> list[int]:
        positions = table.find([feature.name for feature in self.features])
        if self._arguments.features:
            return positions
        unwanted = set(map(fold, [*self._arguments.ignore, *self._target]))
        ignored = {k for k, name in enumerate(table.header) if fold(name) in unwanted}
        return refuse_longer_lists(table, positions, ignored)

    def _reader(self, table: Table) -> FeatureReader:
        only_text = all(feature.kind == "categorical" for feature in self.features)
        by_default = "marginalize" if only_text or self._models == {MIXED} else "raise"
        allow_missing = (self._policy or by_default) in ("marginalize", "em")
        option = "--categorical" if MIXED in self._models else "--model mixed --categorical"
        advice = f"To leave the column out, use --ignore; to take it as categories, {option}."
        positions = self._positions(table)
        return FeatureReader(
            table, self.features, positions, allow_missing=allow_missing, advice=advice
        )


def _mismatch(labels: NpyTable, table: Table, comparison: str) -> UserError:
    count = counted(labels.rows, "label")
    return UserError(f"{labels.name} has {count}, but {table.name} has {comparison} rows.")
