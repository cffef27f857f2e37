"""Which of a file's columns are the features: chosen for a new model, or found for a saved one."""

from __future__ import annotations

import itertools
from argparse import Namespace
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._inputs.suspects import (
    MANY_NUMBERS,
    advice_for_vectors,
    identifier_reason,
    is_missing_mark,
    numerals_among,
)
from .._support import element_names
from .columns import (
    BOOLEANS,
    Cells,
    Feature,
    FeatureReader,
    KnownCategories,
    NewCategories,
)
from .console import UserError, are_numbered, counted, fold, listed, numbered, quoted, warn
from .models import MIXED, check_feature_count, kinds_of, with_policy, with_schema
from .tables import (
    TableFile,
    as_list_column,
    is_text,
    usual_length,
)
from .text import FIRST_ROWS, looks_like_number

_CELLS_FOR_KIND = 100
_SHARE_OF_EQUAL_LISTS = 0.9  # Lists that vary more, such as tags, are no features unless named.


class NewFeatures:
    """The features of new models with these names, which the first file decides."""

    model = None

    def __init__(self, arguments: Namespace, models: Collection[str]) -> None:
        if arguments.categorical and MIXED not in models:
            raise UserError("--categorical needs --model mixed.")
        self.features: list[Feature] = []
        self.expected = [*arguments.features, *arguments.ignore]  # In a header.
        self._arguments, self._models = arguments, set(models)
        self._asked_policy = arguments.missing or dict(arguments.settings).get("missing")
        self.policy = self._asked_policy or "raise"

    @property
    def is_named(self) -> bool:
        """Whether the model is to have names for its features. That of a bare matrix has not."""
        names = [feature.name for feature in self.features]
        return not self._arguments.labels or MIXED in self._models or names != numbered(len(names))

    def reader(self, table: TableFile, others: list[str]) -> FeatureReader:
        """Return what reads them from a file, whose ``others`` columns have another use."""
        with_text = MIXED in self._models
        if not self.features:
            self.features = _choose(table, self._arguments, others, with_text=with_text)
            self.expected += [feature.name for feature in self.features]
        sources = table.find([feature.name for feature in self.features])
        if not self._arguments.features:
            _whole_lists(table, sources, [*self._arguments.ignore, *others])
        only_mixed = self._models == {MIXED} or all(each.categories for each in self.features)
        takes_gaps = self.policy != "raise" or (only_mixed and not self._asked_policy)
        option = "--categorical" if with_text else "--model mixed --categorical"
        advice = f"To leave the column out, use --ignore; to take it as categories, {option}."
        return FeatureReader(table, self.features, sources, allow_missing=takes_gaps, advice=advice)

    def finish(self) -> None:
        """Judge the columns of categories, once all their cells have been read."""
        _finish(self.features)


class SavedFeatures:
    """The features of a fitted model. One that is to be updated takes new categories too."""

    def __init__(self, arguments: Namespace, model: Any) -> None:
        self._arguments, grows = arguments, arguments.command == "fit"
        model, self._takes_gaps = with_policy(model, arguments.missing)
        self.policy = arguments.missing or getattr(model, "missing", "raise")
        self.is_named = hasattr(model, "feature_names_in_")
        unnamed = element_names("x", model.n_features_in_)  # So that a list can be passed whole.
        self._names = list(map(str, getattr(model, "feature_names_in_", unnamed)))
        self.expected = arguments.features or (self._names if self.is_named else [])
        self.features = [
            Feature(
                name, kind, None if known is None else KnownCategories(name, known, grows=grows)
            )
            for name, (kind, known) in zip(self._names, kinds_of(model, grows), strict=True)
        ]
        #: The model that scores what a `reader` reads.
        self.model = with_schema(
            model, feature_names=np.array(self._names, object), column_labels=None
        )

    def reader(self, table: TableFile, others: list[str]) -> FeatureReader:
        """Return what reads them from a file, whose ``others`` columns have another use."""
        if sources := table.entries(table.find(self._arguments.features)):
            check_feature_count(len(sources), len(self.features), "feature")
        elif self.is_named and not are_numbered(self._names) and not are_numbered(table.header):
            sources = _whole_lists(table, table.find(self._names))
        else:
            sources = self._in_order(
                table, others + table.find(getattr(self._arguments, "ignore", []))
            )
        return FeatureReader(table, self.features, sources, allow_missing=self._takes_gaps)

    def finish(self) -> None:
        """Judge the columns of categories, once all their cells have been read."""
        _finish(self.features)

    def _in_order(self, table: TableFile, others: list[str]) -> list[str]:
        """Match the columns where the model or the file has no names, if their order is plain."""
        columns, count = table.entries(table.data_columns), len(self.features)
        choices = [columns, [name for name in columns if table.origin(name) not in others]]
        if self.is_named and set(self._names) <= set(table.header):
            choices.append(self._names)
        matches = {tuple(choice) for choice in choices if len(choice) == count}
        may_lack_header = table.is_delimited and self._arguments.header_line is None
        if len(matches) != 1:
            raise UserError(
                f"{table.name} has {counted(len(columns), 'column')} and the model takes {count}, "
                "with no names to match them by. List the model's columns in order with --features."
                + (" If the first row is data, use --no-header." if may_lack_header else "")
            )
        names = matches.pop()
        # Only a word above a column of numbers shows a header. Any might be a new category.
        values = [name for name, each in zip(names, self.features, strict=True) if each.fits(name)]
        if may_lack_header and (values or all(each.categories for each in self.features)):
            raise UserError(
                f"{table.name}: the first row ({listed(values or names, 3)}) may be data, not "
                "names. Use --no-header if it is data, or --header-line if they are names."
            )
        return table.find(names)


def _finish(features: Sequence[Feature]) -> None:
    for categories in filter(None, (feature.categories for feature in features)):
        categories.finish()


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


# Choosing features, by the first rows.


def _choose(
    table: TableFile, arguments: Namespace, target: list[str], *, with_text: bool
) -> list[Feature]:
    """Return the columns that were asked for, or else all that suit, and name the others."""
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
        is_named = not named.isdisjoint(entries)
        is_list = name not in table.types or entries != [name]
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
    fields = dict.fromkeys(values.type.names) if pa.types.is_struct(values.type) else {}
    if advice := advice_for_vectors(fields):
        raise UserError(f"{first.table.name}: cannot use {quoted(first.name)}. {advice}")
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
    whole = whole if len(whole) > 0.9 * len(values) else whole[:0]
    return pc.utf8_trim_whitespace(whole).cast(pa.float64())
