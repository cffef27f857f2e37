"""Class labels, and the rows of several files that have one."""

from __future__ import annotations

import itertools
import re
from argparse import Namespace
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing
from typing import Any, BinaryIO, TypeVar

import numpy as np
import pyarrow as pa

from .._inputs.suspects import look_alikes
from .._support import Array
from ..arrow import class_labels
from .columns import LIKELY_GAPS, Cells, Lookup, value_of
from .console import UserError, check_inputs, counted, is_pipe, listed, quoted, warn
from .features import NewFeatures, SavedFeatures
from .tables import NpyFile, TableFile, is_plain_integer, open_table

#: A batch's features, and each row's position in the classes so far.
CodedRows = tuple[pa.Table, Array]
_Result = TypeVar("_Result")

_MOST_FRACTIONAL_CLASSES = 20
_MOST_SMALL_CLASSES = 50_000  # More, with under two rows each, are identifiers.
_MOST_SMALL_CLASSES_SO_FAR = 1_000_000  # More would fill the memory, so the rest is not awaited.
_LEAST_SUMMED_ROWS = 5
_FRACTION = re.compile(r"[-+]?[0-9]*[.,][0-9]*[1-9][0-9]*([eE][-+]?[0-9]+)?")
_TOTAL = re.compile(r"(grand |sub.?)?(totals?|sum(me|a|s)?|gesamt|average|mean|合计|总计|итого):?")
_LABEL_TYPES: dict[str, type] = {"i": np.int64, "u": np.int64, "f": np.float64, "b": bool}


class _MisfitError(UserError):
    """Labels that were taken as numbers or booleans are followed by one that is not."""


class LabelReader:
    """Numbers the classes of a stream in order of appearance, after those of any ``model``.

    `classes` holds text unless numbers or booleans lose nothing: 7 is a number, and 007 is not.
    Without ``--text-labels``, equal values are one class, and doubtful ones are refused.
    """

    def __init__(self, arguments: Namespace, model: Any, policy: str, as_text: bool) -> None:
        self._verbatim, self._only_scores = arguments.text_labels, arguments.command == "evaluate"
        # Leaving out a row without a label flatters no model.
        self._allow_missing = policy != "raise" or self._only_scores
        self._type: type | None = object if as_text or self._verbatim else None
        self.classes, known = np.zeros(0), pa.array([], pa.string())
        if model is not None:
            self.classes, known = np.array(model.classes_), class_labels(model)
            self._type = _LABEL_TYPES.get(self.classes.dtype.kind, object)
        self.counts, self._lookup = np.zeros(len(known), np.int64), Lookup(known)
        # The class of every spelling, and of every value.
        self._codes = {text: k for k, text in enumerate(known.cast(pa.string()).to_pylist())}
        self._codes[""], self._n_known = -1, len(known)
        self._n_missing, self._n_fractions = 0, 0

    def has_seen(self, text: str) -> bool:
        """Tell whether a text is the label of an earlier batch."""
        return self._codes.get(text, -1) >= 0

    def read(self, cells: Cells) -> Array:
        """Return the code of each row's class, or -1 if it has none."""
        indices, texts = cells.texts()

        def place(text: str, problem: str) -> str:
            return str(
                cells.error(int((np.array(texts, object) == text)[indices].argmax()), problem)
            )

        if "" in texts and not self._allow_missing:
            problem = "the label is missing. Use --missing marginalize to leave such rows out."
            raise UserError(place("", problem))
        new: list[str] = []
        for text in (text for text in texts if text not in self._codes):
            unused = len(self.classes) + len(new)
            code = unused if self._verbatim else None
            if code is None and self._n_known:
                code = self._lookup.find(text, cells.values.type)
            if code is None and text.lower() in LIKELY_GAPS:
                raise UserError(
                    place(text, "{} may be a class or a missing label. For a class use ")
                    + f"--text-labels; to leave its rows out, --na {text!r} --missing marginalize."
                )
            if code is None:
                code = self._codes.setdefault(value_of(text), unused)
            self._codes[text] = code
            new += [text] * (code == unused)

        self._n_fractions += sum(_FRACTION.fullmatch(text) is not None for text in new)
        if self._n_fractions > max(
            _MOST_FRACTIONAL_CLASSES, (self.counts.sum() + len(indices)) / 100
        ):
            raise cells.error(0, f"these are measurements, not labels: {listed(new, 3)}.")
        if new:
            self._type = self._type or _label_type(new, cells)
            values = [_as_type(text, self._type) for text in new]
            misfits = [v for v in values if isinstance(v, str) and self._type is not object]
            if misfits and not self._n_known:
                problem = "{} is unlike the labels before it. Use --text-labels."
                raise _MisfitError(place(misfits[0], problem))
            if misfits and not self._only_scores:
                problem = f"{{}} is unlike the model's classes, {listed(self.classes, 3)}."
                raise UserError(place(misfits[0], problem))
            dtype = object if misfits or self.classes.dtype.hasobject else self._type
            self.classes = np.append(self.classes.astype(dtype), np.array(values, dtype))

        codes = np.array([self._codes[text] for text in texts])[indices]
        counts = np.bincount(codes + 1, minlength=len(self.classes) + 1)
        self._n_missing += counts[0]
        self.counts = counts[1:] + np.pad(self.counts, (0, len(new)))
        self._refuse_identifiers(_MOST_SMALL_CLASSES_SO_FAR)
        return codes

    def has_small_classes(self, most: int) -> bool:
        """Tell whether there are more than so many classes, with under two rows each."""
        return bool(np.count_nonzero(self.counts) > max(most, self.counts.sum() / 2))

    def _refuse_identifiers(self, most: int) -> None:
        if self.has_small_classes(most):
            rows = counted(self.counts.sum(), "row")
            raise UserError(
                f"these are identifiers, not labels: {listed(self.classes, 3)}, in {rows}."
            )

    def finish(self) -> None:
        """Judge the whole column: refuse what looks like a mistake, and tell what was left out."""
        self._refuse_identifiers(_MOST_SMALL_CLASSES)
        new, counts = self.classes[self._n_known :], self.counts[self._n_known :]
        lone = new[counts == 1]
        if self._type is object and not self._verbatim:
            if groups := look_alikes(new):
                raise UserError(
                    f"the labels {listed(groups[0])} look alike. Spell each class in one way, or "
                    "use --text-labels if they are different classes."
                )
            for total in (quoted(text) for text in lone if _TOTAL.fullmatch(text.lower())):
                raise UserError(
                    f"one row has the label {total}. If it sums up the others, leave it out with "
                    f"--na {total} --missing marginalize. If not, use --text-labels."
                )
        if self._n_missing:
            warn(f"left out {counted(self._n_missing, 'row')} with no label.")
        if len(lone) and not self._only_scores:
            warn(f"{counted(len(lone), 'class')} with only one row: {listed(lone, 5)}.")


def _label_type(texts: list[str], cells: Cells) -> type:
    """Choose the labels' type from the first of them, and from their stored type if any."""
    stored = cells.values[:0].to_numpy(zero_copy_only=False).dtype
    candidate = np.int64 if cells.table.is_delimited else _LABEL_TYPES.get(stored.kind, object)
    return (
        object if any(isinstance(_as_type(text, candidate), str) for text in texts) else candidate
    )


def _as_type(text: str, label_type: type) -> Any:
    """Return a label in the type of the others, or as text if that would lose anything."""
    if label_type is bool:
        return {"false": False, "true": True}.get(text, text)
    return int(text) if label_type is not object and is_plain_integer(text) else text


class LabelledFiles:
    """The rows of the command's files that have a label.

    ``copies`` holds what came through any pipes, which can then be read again.
    """

    labels: LabelReader

    def __init__(
        self,
        arguments: Namespace,
        features: NewFeatures | SavedFeatures,
        copies: Mapping[str, BinaryIO] = {},
    ) -> None:
        if (arguments.target is None) == (arguments.labels is None):
            raise UserError("name the column of class labels with --target, or else use --labels.")
        if arguments.labels and len(arguments.labels) != len(arguments.files):
            raise UserError("--labels needs one file for each FILE.")
        check_inputs(arguments.files)
        self._arguments, self._features, self._copies = arguments, features, copies
        self._target = [] if arguments.target is None else [arguments.target]
        self._can_reread = not any(map(is_pipe, set(arguments.files) - copies.keys()))
        self._as_text = False

    def feed(self, consume: Callable[[Iterator[CodedRows]], _Result]) -> _Result:
        """Call a function of all the batches, once the features are known.

        It is called again if the first labels were numbers, and a later one is not.
        """
        try:
            with closing(self._batches()) as batches:
                return consume(itertools.chain([next(batches)], batches))
        except _MisfitError:
            if not self._can_reread:
                raise
            self._as_text = True
            return self.feed(consume)

    def _batches(self) -> Generator[CodedRows, None, None]:
        self.labels, are_counted = self._new_labels(self._as_text), not self._can_reread
        for X, codes in self._coded(self.labels):
            if not are_counted and self.labels.has_small_classes(_MOST_SMALL_CLASSES):
                # The start of a file cannot tell many small classes from identifiers. All are
                # counted first, without a model that identifiers would swell.
                are_counted = sum(1 for _ in self._coded(self._new_labels(as_text=True))) > 0
            if (has_label := codes >= 0).any():
                yield (X, codes) if has_label.all() else (X.filter(has_label), codes[has_label])
        self._features.finish()

    def _new_labels(self, as_text: bool) -> LabelReader:
        return LabelReader(self._arguments, self._features.model, self._features.policy, as_text)

    def _coded(self, labels: LabelReader) -> Iterator[CodedRows]:
        arguments = self._arguments
        for path, labels_path in itertools.zip_longest(arguments.files, arguments.labels or ()):
            names = [*self._features.expected, *self._target]
            with ExitStack() as stack:
                table = stack.enter_context(
                    open_table(path, arguments, names, self._copies.get(path))
                )
                if labels_path is None:
                    batches = self._with_target(table, labels)
                else:
                    batches = self._beside(
                        table, stack.enter_context(open_table(labels_path, arguments))
                    )
                for X, cells in stack.enter_context(closing(batches)):
                    yield X, labels.read(cells)
        if not labels.counts.any():
            raise UserError(f"no rows with a label in {', '.join(arguments.files)}.")
        labels.finish()

    def _with_target(
        self, table: TableFile, labels: LabelReader
    ) -> Generator[tuple[pa.Table, Cells], None, None]:
        """Yield a file's features and labels, less a last row of totals in any language."""
        (target,), table.keeps_empty_rows = table.find(self._target), False
        reader, sums, n_rows = self._features.reader(table, [target]), np.zeros(1), 0
        for batch in table.batches([*reader.sources, target]):
            X, cells = reader.read(batch), Cells.of(table, target, batch[target])
            numbers = [column.to_numpy() for column in X.columns if _is_number(column.type)]
            with np.errstate(all="ignore"):
                sums, n_rows = sums + [_sum(vector) for vector in numbers], n_rows + len(X)
                last = np.array([vector[-1] for vector in numbers], float)
                agree = np.isclose(last, sums - last, rtol=1e-3, atol=0)[np.abs(last) > 0]
            if n_rows > _LEAST_SUMMED_ROWS and 2 * agree.sum() > len(agree):
                codes, texts = cells.texts()
                if not labels.has_seen(texts[codes[-1]]) and codes[-1] not in codes[:-1]:
                    warn(f"{table.place(len(X) - 1)}: leaving out a row that sums up the others.")
                    X, cells = X[:-1], cells._replace(values=cells.values[:-1])
            if len(X):
                yield X, cells

    def _beside(
        self, table: TableFile, labels: TableFile
    ) -> Generator[tuple[pa.Table, Cells], None, None]:
        """Yield a file's features, with the labels that another file has in the same rows."""
        if not (isinstance(labels, NpyFile) and len(labels.header) == 1):
            raise UserError(f"--labels: {labels.name} is not a .npy file of one column.")
        reader, done = self._features.reader(table, []), 0
        for batch in table.batches(reader.sources):
            if (done := done + len(batch)) > labels.n_rows:
                break
            column, labels.place = labels.rows(slice(done - len(batch), done), labels.header)
            yield reader.read(batch), Cells.of(labels, labels.header[0], column[0])
        if done != labels.n_rows:
            raise UserError(
                f"{labels.name} has {counted(labels.n_rows, 'label')}, but {table.name} has "
                f"{'more' if done > labels.n_rows else 'fewer'} rows."
            )


def _is_number(stored: pa.DataType) -> bool:
    return bool(pa.types.is_floating(stored) or pa.types.is_integer(stored))


def _sum(vector: Array) -> float:
    total = vector.sum(dtype=float)  # Quicker than nansum, which copies.
    return float(np.nansum(vector, dtype=float) if np.isnan(total) else total)
