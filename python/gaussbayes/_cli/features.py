"""Which of a file's columns are the features, and the labelled rows of several files."""

from __future__ import annotations

import functools
import itertools
from argparse import Namespace
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from typing import Any, BinaryIO, TypeVar

import numpy as np
import pyarrow as pa

from .._batches import Batch
from .._support import Array, element_names
from .columns import (
    BOOLEANS,
    MISSING,
    Cells,
    Feature,
    FeatureReader,
    KnownCategories,
    LabelReader,
    LabelsAreTextError,
    NewCategories,
)
from .console import UserError, are_numbered, counted, fold, listed, numbered, quoted, warn
from .models import MIXED, kinds_of
from .tables import NpyFile, TableFile, is_list, is_pipe, list_lengths, open_table
from .text import looks_like_number

_Result = TypeVar("_Result")

_CELLS_FOR_KIND = 100
_ROWS_TO_TELL_IDENTIFIERS = 100
_DISTINCT_SHARE_OF_IDENTIFIERS = 0.95
_SHARE_OF_EQUAL_LISTS = 0.9  # Lists that vary more, such as tags, are no features unless named.
_MOST_SMALL_CLASSES = 50_000  # More, with under two rows each, are identifiers.
_MOST_SMALL_CLASSES_SO_FAR = 1_000_000  # More would fill the memory, so the rest is not awaited.

# Choosing the features of a new model.


def choose_features(table: TableFile, arguments: Namespace, *, with_text: bool) -> list[Feature]:
    """Return the columns that were asked for, or else all that suit, and name the others."""
    target = table.find([] if arguments.target is None else [arguments.target])
    asked = table.entries(table.find(arguments.features))
    categorical = table.entries(table.find(arguments.categorical))
    if set(target) & set(asked):
        raise UserError("the --target column cannot also be one of --features.")
    unwanted = [*target, *table.find(arguments.ignore)]
    left_out, named = {*unwanted, *table.entries(unwanted)}, {*asked, *categorical}
    offered = {*table.data_columns, *map(table.origin, categorical)}
    names = asked or [name for name in table.header if name in offered]
    names = table.find([name for name in dict.fromkeys(names) if name and name not in left_out])

    stored = list(dict.fromkeys(map(table.origin, names)))
    first = dict(zip(stored, table.first_rows(stored).columns, strict=True))
    features, unsuited, identifiers = [], [], []
    for name in names:
        cells = Cells.of(table, name, first[table.origin(name)])
        kind, entries = _kind(cells), table.entries([name])
        if named.isdisjoint(entries):
            is_list_of_numbers = kind in ("gaussian", "bernoulli") and _are_even(cells.values)
            is_unsuited = kind is None or (kind == "categorical" and not with_text)
            if is_unsuited or (is_list(cells.values.type) and not is_list_of_numbers):
                unsuited.append(name)
                continue
            if kind == "categorical" and _are_identifiers(cells):
                identifiers.append(name)
                continue
        for entry in (entry for entry in entries if entry not in left_out):
            if entry in categorical or (kind == "categorical" and with_text):
                reader = NewCategories(entry, is_named=entry in named)
                features.append(Feature(entry, "categorical", reader))
            else:  # If it was asked for, its first cell that is no number will be reported.
                features.append(Feature(entry, "bernoulli" if kind == "bernoulli" else "gaussian"))

    advice = "" if with_text else " --model mixed can learn from text."
    if unsuited:
        warn(f"{table.name}: leaving out {listed(unsuited)}, not being numbers.{advice}")
    if identifiers:
        warn(
            f"{table.name}: leaving out {listed(identifiers)}, with another text in nearly every "
            "row. To keep such a column, name it in --categorical."
        )
    if not features:
        raise UserError(f"{table.name} has no columns to learn from.")
    return features


def _kind(first: Cells) -> str | None:
    """Judge a column, or its lists, by most of the first cells, so that a bad one is reported."""
    stored = first.values.type.value_type if is_list(first.values.type) else first.values.type
    if pa.types.is_boolean(stored):
        return "bernoulli"
    if stored not in (pa.string(), pa.large_string(), pa.string_view()):
        numeric = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null
        return "gaussian" if any(test(stored) for test in numeric) else None
    if not first.table.is_text:
        return "categorical"
    with suppress(pa.ArrowInvalid):  # Quick, for wide tables.
        first.values[:_CELLS_FOR_KIND].cast(pa.float64())
        return "gaussian"
    texts = (text.strip() for text in first.values.to_pylist())
    gaps = first.table.options.gaps
    filled = (text.lower() for text in texts if text not in gaps and text.lower() not in MISSING)
    cells = list(itertools.islice(filled, _CELLS_FOR_KIND))
    if cells and all(cell in BOOLEANS for cell in cells):
        return "bernoulli"
    return "gaussian" if 2 * sum(map(looks_like_number, cells)) >= len(cells) else "categorical"


def _are_even(column: pa.Array) -> bool:
    """Tell whether a column holds lists that nearly all have one length."""
    lengths = list_lengths(column) if is_list(column.type) else np.zeros(1, int)
    commonest = np.bincount(lengths[lengths > 0], minlength=1).max()
    return bool(commonest >= _SHARE_OF_EQUAL_LISTS * len(lengths))


def _are_identifiers(cells: Cells) -> bool:
    """Tell whether nearly every row has a text of its own, from which nothing can be learned."""
    codes, texts = cells.texts()
    filled = int(np.array([bool(text) for text in texts])[codes].sum())
    distinct = len(set(texts) - {""})
    return (
        filled >= _ROWS_TO_TELL_IDENTIFIERS and distinct >= _DISTINCT_SHARE_OF_IDENTIFIERS * filled
    )


# Finding the features of a saved model.


def features_of(model: Any) -> list[Feature]:
    """Return what a fitted model takes. Without names, it takes the entries of a list ``x``."""
    names = getattr(model, "feature_names_in_", element_names("x", model.n_features_in_))
    return [
        Feature(name, kind, None if categories is None else KnownCategories(name, categories))
        for name, (kind, categories) in zip(map(str, names), kinds_of(model), strict=True)
    ]


def match_features(
    table: TableFile, features: Sequence[Feature], others: Collection[str], *, is_named: bool
) -> list[str]:
    """Match columns by name. Where the model or the file has none, by order, if that is plain.

    ``others`` are the columns that have another use, and so need not be features.
    """
    names = [feature.name for feature in features]
    if is_named and not are_numbered(names) and not are_numbered(table.header):
        return _whole_lists(table, table.find(names))

    columns = table.entries(table.data_columns)
    choices = [columns, [name for name in columns if table.origin(name) not in others]]
    if is_named and set(names) <= set(table.header):
        choices.append(names)
    matches = {tuple(choice) for choice in choices if len(choice) == len(names)}
    may_lack_header = table.is_text and table.options.header_line is None
    if len(matches) != 1:
        raise UserError(
            f"{table.name} has {counted(len(columns), 'column')} and the model takes {len(names)}, "
            "with no names to match them by. List the model's columns in order with --features."
            + (" If the first row is data, use --no-header." if may_lack_header else "")
        )
    sources = list(matches.pop())
    if may_lack_header:
        _check_header(table, features, sources)
    return table.find(sources)


def _whole_lists(table: TableFile, sources: list[str], ignored: Collection[str] = ()) -> list[str]:
    """Refuse to take just the start of lists, which are more likely to be other embeddings."""
    taken = set(sources)
    for name in set(map(table.origin, taken - table.types.keys())):
        entries = table.entries([name])
        count = len(taken.intersection(entries))
        is_start = count < len(entries) and taken.issuperset(entries[:count])
        if is_start and fold(entries[count]) not in map(fold, ignored):
            raise UserError(
                f"{table.name}: the lists in {quoted(name)} have {len(entries)} values, but the "
                f"model takes {count}. To use their start, name it in --features."
            )
    return sources


def _check_header(table: TableFile, features: Sequence[Feature], names: Sequence[str]) -> None:
    """Do not lose a first row of data by taking it for names that nothing has confirmed."""
    values = [name for name, feature in zip(names, features, strict=True) if feature.fits(name)]
    problem = (
        f"{table.name}: the first row looks like data, not column names ({listed(values, 3)}). "
        "Use --no-header if it is data, or --header-line if they are names."
    )
    if 2 * len(values) >= len(names):
        raise UserError(problem)
    if values:
        warn(problem)


# Labelled rows.


class TrainingFiles:
    """The rows of the command's files, for some ``models``. The first file decides the features.

    ``copies`` holds what came through any pipes, which can then be read again.
    """

    #: The positions in ``labels.classes`` of the latest batch's labels.
    codes: Array

    def __init__(
        self, arguments: Namespace, models: Sequence[str], copies: Mapping[str, BinaryIO] = {}
    ) -> None:
        if (arguments.target is None) == (arguments.labels is None):
            raise UserError("name the column of class labels with --target, or else use --labels.")
        if arguments.labels and len(arguments.labels) != len(arguments.files):
            raise UserError("--labels needs one file for each FILE.")
        if arguments.files.count("-") > 1:
            raise UserError("standard input (-) can be read only once.")
        if arguments.categorical and MIXED not in models:
            raise UserError("--categorical needs --model mixed.")
        self.features: list[Feature] = []
        self._arguments, self._models, self._copies = arguments, set(models), copies
        self._target = [] if arguments.target is None else [arguments.target]
        self._policy = arguments.missing or dict(arguments.settings).get("missing")
        self._can_reread = not any(map(is_pipe, set(arguments.files) - copies.keys()))
        self._as_text = arguments.text_labels
        self.labels = self._new_labels(self._as_text)

    def feed(self, consume: Callable[[Iterator[Batch]], _Result]) -> _Result:
        """Call a function of all the batches, once `features` is known.

        It is called again if the first labels were numbers, and a later one is not.
        """
        try:
            with closing(self.batches()) as batches:
                result = consume(itertools.chain([next(batches)], batches))
        except LabelsAreTextError:
            if not self._can_reread:
                raise
            self._as_text = True
            return self.feed(consume)
        for reader in filter(None, [self.labels, *(each.categories for each in self.features)]):
            reader.finish()
        return result

    def batches(self) -> Generator[Batch, None, None]:
        """Yield the rows that have a label."""
        self.labels = labels = self._new_labels(self._as_text)
        are_classes = False
        for X, codes in self._coded(labels):
            if not are_classes and _are_small(labels, _MOST_SMALL_CLASSES) and self._can_reread:
                # The start of a file cannot tell many small classes from identifiers. All are
                # counted first, without a model that identifiers would swell.
                are_classes = sum(1 for _ in self._coded(self._new_labels(as_text=True))) > 0
            if not (has_label := codes >= 0).all():
                X, codes = X.filter(has_label), codes[has_label]
            if len(codes):
                self.codes = codes
                yield Batch(X, labels.classes[codes])

    def _new_labels(self, as_text: bool) -> LabelReader:
        return LabelReader(as_text=as_text, allow_missing=self._policy in ("marginalize", "em"))

    def _coded(self, labels: LabelReader) -> Iterator[tuple[pa.Table, Array]]:
        arguments = self._arguments
        for path, labels_path in itertools.zip_longest(arguments.files, arguments.labels or ()):
            names = [*arguments.features, *arguments.ignore, *(each.name for each in self.features)]
            with ExitStack() as resources:
                opened = open_table(path, arguments, names + self._target, self._copies.get(path))
                table = resources.enter_context(opened)
                apart = labels_path and resources.enter_context(open_table(labels_path, arguments))
                for X, cells in self._read(table, apart):
                    codes = labels.read(cells)
                    _refuse_identifiers(labels, _MOST_SMALL_CLASSES_SO_FAR)
                    yield X, codes
        _refuse_identifiers(labels, _MOST_SMALL_CLASSES)
        if not labels.counts.any():
            raise UserError(f"no rows with a label in {', '.join(arguments.files)}.")

    def _read(self, table: TableFile, apart: TableFile | None) -> Iterator[tuple[pa.Table, Cells]]:
        """Yield one file's features and labels. These may lie ``apart``."""
        if apart and not (isinstance(apart, NpyFile) and len(apart.header) == 1):
            raise UserError(f"--labels: {apart.name} is not a .npy file of one column.")
        target, done = table.find(self._target), 0
        reader = self._reader(table)
        with closing(table.batches([*reader.sources, *target])) as batches:
            for batch in batches:
                rows, done = slice(done, done + len(batch)), done + len(batch)
                if not isinstance(apart, NpyFile):
                    yield reader.read(batch), Cells.of(table, target[0], batch[target[0]])
                elif done <= apart.n_rows:
                    column, apart.place = apart.rows(rows, apart.header)
                    yield reader.read(batch), Cells.of(apart, apart.header[0], column[0])
                else:
                    break
        if isinstance(apart, NpyFile) and done != apart.n_rows:
            raise UserError(
                f"{apart.name} has {counted(apart.n_rows, 'label')}, but {table.name} has "
                f"{'more' if done > apart.n_rows else 'fewer'} rows."
            )

    def _reader(self, table: TableFile) -> FeatureReader:
        arguments, with_text = self._arguments, MIXED in self._models
        self.features = self.features or choose_features(table, arguments, with_text=with_text)
        sources = table.find([feature.name for feature in self.features])
        if not arguments.features:
            _whole_lists(table, sources, [*arguments.ignore, *self._target])
        only_text = all(feature.kind == "categorical" for feature in self.features)
        skips_gaps = not self._policy and (only_text or self._models == {MIXED})
        option = "--categorical" if with_text else "--model mixed --categorical"
        return FeatureReader(
            table,
            self.features,
            sources,
            allow_missing=skips_gaps or self._policy in ("marginalize", "em"),
            advice=f"To leave the column out, use --ignore; to take it as categories, {option}.",
        )

    @property
    def is_bare_matrix(self) -> bool:
        """Whether the features are all the columns of a file that does not name them."""
        names = [feature.name for feature in self.features]
        return bool(self._arguments.labels) and names == numbered(len(names))


def usable(estimator: Any, batch: Batch) -> Batch:
    """Return the rows that an estimator learns from. It would warn of the others in each batch."""
    if getattr(estimator, "missing", None) != "marginalize":
        return batch
    is_complete = ~has_gaps(batch.X)
    return batch if is_complete.all() else Batch(batch.X.filter(is_complete), batch.y[is_complete])


def as_matrix(X: pa.Table) -> Array:
    """Return numeric features as one array, for a model that has no column names."""
    return np.stack([column.to_numpy() for column in X.columns]).T


def has_gaps(X: pa.Table) -> Array:
    """Tell which rows of numbers lack one."""
    return functools.reduce(np.logical_or, (np.isnan(column.to_numpy()) for column in X.columns))


def _are_small(labels: LabelReader, most: int) -> bool:
    return len(labels.counts) > max(most, labels.counts.sum() / 2)


def _refuse_identifiers(labels: LabelReader, most: int) -> None:
    if _are_small(labels, most):
        raise UserError(
            f"these are identifiers, not labels: {listed(labels.classes, 3)}, in "
            f"{counted(labels.counts.sum(), 'row')}."
        )
