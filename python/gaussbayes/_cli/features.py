"""Which of a file's columns are the features, and the labelled rows of several files."""

from __future__ import annotations

import itertools
from argparse import Namespace
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from typing import Any, BinaryIO, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._batches import Batch
from .._inputs.suspects import (
    MANY_NUMBERS,
    advice_for_vectors,
    identifier_reason,
    is_missing_mark,
    numerals_among,
)
from .._support import Array, element_names
from .columns import (
    BOOLEANS,
    Cells,
    Feature,
    FeatureReader,
    KnownCategories,
    LabelReader,
    LabelsAreTextError,
    NewCategories,
)
from .console import UserError, are_numbered, counted, fold, listed, numbered, quoted, warn
from .models import MIXED, check_feature_count, kinds_of
from .tables import (
    NpyFile,
    TableFile,
    as_list_column,
    check_inputs,
    is_pipe,
    is_text,
    open_table,
    usual_length,
)
from .text import FIRST_ROWS, looks_like_number

_Result = TypeVar("_Result")

_CELLS_FOR_KIND = 100
_LEAST_SUMMED_ROWS = 5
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
    features, unsuited, picked = [], [], {}
    for name in names:
        cells, entries = Cells.of(table, name, first[table.origin(name)]), table.entries([name])
        is_named, is_list = (
            not named.isdisjoint(entries),
            name not in table.types or entries != [name],
        )
        kind = _kind_of_lists(cells, is_named) if is_list else _kind(cells)
        if not is_named and (kind is None or (kind == "categorical" and not with_text)):
            unsuited.append(name)
            continue
        if not is_named and not is_list:
            picked[name] = cells.values if kind == "categorical" else _plain_numbers(cells.values)
        for entry in (entry for entry in entries if entry not in left_out):
            if entry in categorical or (kind == "categorical" and with_text):
                reader = NewCategories(entry, is_named=entry in named)
                features.append(Feature(entry, "categorical", reader))
            else:  # If it was asked for, its first cell that is no number will be reported.
                features.append(Feature(entry, "bernoulli" if kind == "bernoulli" else "gaussian"))

    for name, cells in picked.items() if len(features) > 1 else ():
        if reason := identifier_reason(name, cells):
            features = [feature for feature in features if feature.name != name]
            option = "--categorical" if is_text(cells.type) else "--features"
            warn(f"{table.name}: leaving out {quoted(name)}, which {reason}. {option} keeps it.")
    advice = "" if with_text else " --model mixed can learn from text."
    if not features:
        raise UserError(f"{table.name} has no columns to learn from.{advice}")
    if unsuited:
        warn(f"{table.name}: leaving out {listed(unsuited)}, not being numbers.{advice}")
    return features


def _kind(first: Cells) -> str | None:
    """Judge a column by most of its first cells, so that a bad one is reported as such."""
    values = first.values
    if (
        pa.types.is_struct(values.type)
        and len(values)
        and (advice := advice_for_vectors(values[0].as_py()))
    ):
        raise UserError(
            f"{first.table.name}: cannot use the cells of {quoted(first.name)}. {advice}"
        )
    if not is_text(values.type):
        return _kind_of_type(values.type)
    if not first.table.is_delimited:  # Its type is believed, unless it holds measurements.
        numerals = numerals_among(values[:FIRST_ROWS].unique().to_pylist())
        are_measured = len(numerals) > MANY_NUMBERS and any("." in text for text in numerals)
        return "gaussian" if are_measured else "categorical"
    with suppress(pa.ArrowInvalid):  # Quick, for wide tables.
        values[:_CELLS_FOR_KIND].cast(pa.float64())
        return "gaussian"
    texts, gaps = (text.strip() for text in values.to_pylist()), first.table.options.gaps
    filled = (text.lower() for text in texts if text not in gaps and not is_missing_mark(text))
    cells = list(itertools.islice(filled, _CELLS_FOR_KIND))
    if cells and all(cell in BOOLEANS for cell in cells):
        return "bernoulli"
    return "gaussian" if 2 * sum(map(looks_like_number, cells)) >= len(cells) else "categorical"


def _kind_of_lists(first: Cells, is_named: bool) -> str | None:
    lists = as_list_column(first.values)
    kind = "gaussian" if is_text(first.values.type) else _kind_of_type(lists.type.value_type)
    are_tags = kind == "categorical" or usual_length(lists)[1] < _SHARE_OF_EQUAL_LISTS
    return None if are_tags and not is_named else kind


def _kind_of_type(stored: pa.DataType) -> str | None:
    numeric = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null
    if any(test(stored) for test in numeric):
        return "gaussian"
    return "bernoulli" if stored == pa.bool_() else "categorical" if is_text(stored) else None


def _plain_numbers(values: pa.Array) -> pa.Array:
    """Return the cells that are whole numbers, if nearly all are. Only those can count rows."""
    if not is_text(values.type):
        return values.cast(pa.float64()) if pa.types.is_decimal(values.type) else values
    whole = values.filter(pc.match_substring_regex(values, r"^\s*-?\d+(\.0*)?\s*$"))
    return pc.utf8_trim_whitespace(whole if len(whole) > 0.9 * len(values) else whole[:0]).cast(
        "f8"
    )


# Finding the features of a saved model.


def features_of(model: Any, *, grows: bool = False) -> list[Feature]:
    """Return what a fitted model takes. Without names, it takes the entries of a list ``x``."""
    names = getattr(model, "feature_names_in_", element_names("x", model.n_features_in_))
    return [
        Feature(
            name,
            kind,
            None if categories is None else KnownCategories(name, categories, grows=grows),
        )
        for name, (kind, categories) in zip(map(str, names), kinds_of(model, grows), strict=True)
    ]


def expected_names(model: Any, arguments: Namespace) -> list[str]:
    """Return the names that a file should have for a saved model."""
    return arguments.features or list(map(str, getattr(model, "feature_names_in_", ())))


def match_features(
    table: TableFile, model: Any, features: Sequence[Feature], others: Collection[str]
) -> list[str]:
    """Match columns by name. Where the model or the file has none, by order, if that is plain.

    ``others`` are the columns that have another use, and so need not be features.
    """
    if sources := table.entries(table.find(table.options.features)):
        check_feature_count(len(sources), len(features), "feature")
        return sources
    names, is_named = [feature.name for feature in features], hasattr(model, "feature_names_in_")
    if is_named and not are_numbered(names) and not are_numbered(table.header):
        return _whole_lists(table, table.find(names))

    columns = table.entries(table.data_columns)
    choices = [columns, [name for name in columns if table.origin(name) not in others]]
    if is_named and set(names) <= set(table.header):
        choices.append(names)
    matches = {tuple(choice) for choice in choices if len(choice) == len(names)}
    may_lack_header = table.is_delimited and table.options.header_line is None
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
    # A word is no number, but it may be a category that the model has not seen.
    if values or all(feature.kind == "categorical" for feature in features):
        raise UserError(
            f"{table.name}: the first row ({listed(values or names, 3)}) may be data, not names. "
            "Use --no-header if it is data, or --header-line if they are names."
        )


# Labelled rows.


class LabelledFiles:
    """The rows of the command's files that have a label. A subclass says what the features are.

    ``copies`` holds what came through any pipes, which can then be read again.
    """

    #: The positions in ``labels.classes`` of the latest batch's labels.
    codes: Array
    labels: LabelReader

    def __init__(
        self, arguments: Namespace, policy: str | None, copies: Mapping[str, BinaryIO] = {}
    ) -> None:
        if (arguments.target is None) == (arguments.labels is None):
            raise UserError("name the column of class labels with --target, or else use --labels.")
        if arguments.labels and len(arguments.labels) != len(arguments.files):
            raise UserError("--labels needs one file for each FILE.")
        check_inputs(arguments.files)
        self.features: list[Feature] = []
        self._arguments, self._policy, self._copies = arguments, policy, copies
        self._target = [] if arguments.target is None else [arguments.target]
        self._can_reread = not any(map(is_pipe, set(arguments.files) - copies.keys()))
        self._as_text = False

    @property
    def is_named(self) -> bool:
        """Whether the model has names for its features, as that of a bare matrix has not."""
        raise NotImplementedError

    def _expected(self) -> list[str]:
        """Return the names by which to know a file's header."""
        raise NotImplementedError

    def _reader(self, table: TableFile) -> FeatureReader:
        raise NotImplementedError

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
        allow_missing, verbatim = self._policy in ("marginalize", "em"), self._arguments.text_labels
        return LabelReader(as_text=as_text, verbatim=verbatim, allow_missing=allow_missing)

    def _coded(self, labels: LabelReader) -> Iterator[tuple[pa.Table, Array]]:
        arguments = self._arguments
        for path, labels_path in itertools.zip_longest(arguments.files, arguments.labels or ()):
            names = self._expected()
            with ExitStack() as resources:
                opened = open_table(path, arguments, names + self._target, self._copies.get(path))
                table = resources.enter_context(opened)
                apart = labels_path and resources.enter_context(open_table(labels_path, arguments))
                for X, cells in self._read(table, apart, labels):
                    codes = labels.read(cells)
                    _refuse_identifiers(labels, _MOST_SMALL_CLASSES_SO_FAR)
                    yield X, codes
        _refuse_identifiers(labels, _MOST_SMALL_CLASSES)
        labels.refuse_mistakes()
        if not labels.counts.any():
            raise UserError(f"no rows with a label in {', '.join(arguments.files)}.")

    def _read(
        self, table: TableFile, apart: TableFile | None, labels: LabelReader
    ) -> Iterator[tuple[pa.Table, Cells]]:
        """Yield one file's features and labels. These may lie ``apart``."""
        if apart and not (isinstance(apart, NpyFile) and len(apart.header) == 1):
            raise UserError(f"--labels: {apart.name} is not a .npy file of one column.")
        target, done = table.find(self._target), 0
        reader, totals = self._reader(table), _Totals(labels)
        table.keeps_empty_rows = apart is not None
        with closing(table.batches([*reader.sources, *target])) as batches:
            for batch in batches:
                rows, done = slice(done, done + len(batch)), done + len(batch)
                if not isinstance(apart, NpyFile):
                    yield totals.without(
                        reader.read(batch), Cells.of(table, target[0], batch[target[0]])
                    )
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


class TrainingFiles(LabelledFiles):
    """Rows for new models with these names. The first file decides the features."""

    def __init__(
        self, arguments: Namespace, models: Sequence[str], copies: Mapping[str, BinaryIO] = {}
    ) -> None:
        if arguments.categorical and MIXED not in models:
            raise UserError("--categorical needs --model mixed.")
        super().__init__(
            arguments, arguments.missing or dict(arguments.settings).get("missing"), copies
        )
        self._models = set(models)

    def _expected(self) -> list[str]:
        names = [feature.name for feature in self.features]
        return [*self._arguments.features, *self._arguments.ignore, *names]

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
    def is_named(self) -> bool:
        names = [feature.name for feature in self.features]
        return not self._arguments.labels or MIXED in self._models or names != numbered(len(names))


class FilesForModel(LabelledFiles):
    """Rows for a fitted model, which ``grows`` if it is to learn from them."""

    def __init__(self, arguments: Namespace, model: Any, *, takes_gaps: bool, grows: bool) -> None:
        # Leaving out a row without a label flatters no model.
        policy = arguments.missing or getattr(model, "missing", None) if grows else "marginalize"
        super().__init__(arguments, policy)
        self._model, self._takes_gaps, self._grows = model, takes_gaps, grows
        self.features = features_of(model, grows=grows)

    @property
    def is_named(self) -> bool:
        return hasattr(self._model, "feature_names_in_")

    def _expected(self) -> list[str]:
        return expected_names(self._model, self._arguments)

    def _new_labels(self, as_text: bool) -> LabelReader:
        (labels := super()._new_labels(as_text)).start_from(self._model, grows=self._grows)
        return labels

    def _reader(self, table: TableFile) -> FeatureReader:
        others = table.find([*self._target, *getattr(self._arguments, "ignore", ())])
        sources = match_features(table, self._model, self.features, others)
        return FeatureReader(table, self.features, sources, allow_missing=self._takes_gaps)


class _Totals:
    """Sums a file's columns, to know a last row of totals or of means in any language."""

    def __init__(self, labels: LabelReader) -> None:
        self._labels, self._sums, self._n_rows = labels, np.zeros(1), 0

    def without(self, X: pa.Table, cells: Cells) -> tuple[pa.Table, Cells]:
        """Return a batch and its labels, less a last row that sums up those above it."""
        numbers = [column.to_numpy() for column in X.columns if not is_text(column.type)]
        with np.errstate(all="ignore"):
            sums = np.array([vector.sum(dtype=float) for vector in numbers])
            for j in np.flatnonzero(np.isnan(sums)):
                sums[j] = np.nansum(numbers[j], dtype=float)
            self._sums, self._n_rows = self._sums + sums, self._n_rows + len(X)
            last = np.array([vector[-1] for vector in numbers], float)
            is_filled, above = np.abs(last) > 0, self._sums - last
            agree = np.isclose(last, [above, above / (self._n_rows - 1)], rtol=1e-3, atol=0)
        if (
            self._n_rows > _LEAST_SUMMED_ROWS
            and 2 * (agree & is_filled).sum(1).max() > is_filled.sum()
        ):
            codes, texts = cells.texts()
            if not self._labels.has_seen(texts[codes[-1]]) and codes[-1] not in codes[:-1]:
                warn(f"{cells.table.place(len(X) - 1)}: leaving out a row that sums up the others.")
                return X[:-1], cells._replace(values=cells.values[:-1])
        return X, cells


def as_matrix(X: pa.Table) -> Array:
    """Return features as one array, for a model that has no column names."""
    return np.stack([column.to_numpy() for column in X.columns]).T


def _are_small(labels: LabelReader, most: int) -> bool:
    return np.count_nonzero(labels.counts) > max(most, labels.counts.sum() / 2)


def _refuse_identifiers(labels: LabelReader, most: int) -> None:
    if _are_small(labels, most):
        raise UserError(
            f"these are identifiers, not labels: {listed(labels.classes, 3)}, in "
            f"{counted(labels.counts.sum(), 'row')}."
        )
