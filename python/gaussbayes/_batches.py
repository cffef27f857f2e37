"""Any source as a stream of batches: learning from them, and the columns of results for them.

Arrow, Dask, rasters and the command line all come through here. Importing it needs neither
pyarrow nor scikit-learn.
"""

from __future__ import annotations

import copy
import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from ._engine import get_backend
from ._engine.rows import BadRowError
from ._inputs.labels import as_weights, encode_labels
from ._inputs.rows import Named, as_rows
from ._scoring import TrainedModel, model_of
from ._support import Array, Floats, spans, warn

_Estimator = TypeVar("_Estimator")

#: A sample holds this many rows, or this many cells if that is fewer.
SAMPLE_ROWS, SAMPLE_CELLS = 200_000, 1 << 24

_RESULT_CELLS = 1 << 19
_LEAST_ROWS = 256  # A piece costs calls for each column, which fewer rows would not repay.


class Batch(NamedTuple):
    """Some labelled rows. X is a matrix, `Named`, a pandas frame, or an Arrow table or batch."""

    X: Any
    y: Any
    sample_weight: Any = None
    groups: Any = None  # Only the search looks at them.


@contextmanager
def counting_from(start: int) -> Iterator[None]:
    """Give the row of a `BadRowError` its number in the whole, of which this part starts here."""
    try:
        yield
    except BadRowError as error:
        error.row += start
        raise


# Learning.


def fit_batches(
    estimator: _Estimator,
    batches: Iterable[Sequence[Any]],
    *,
    sample: bool = False,
    resume: bool = False,
    noun: str = "row",
) -> _Estimator:
    """Fit an estimator on batches, each a `Batch` or its first fields. A failure changes nothing.

    An estimator that cannot stream gets all the rows at once, or with ``sample`` a bounded sample
    of them. With ``resume`` it goes on from its model. Messages call a row by this ``noun``.
    """
    learner = Learner(estimator, sample=sample, resume=resume)
    for batch in batches:
        with counting_from(learner.n_rows):
            learner.add(Batch(*batch))
    return learner.teach(estimator, noun)


class Learner:
    """What an estimator needs of the batches so far: their statistics, or else their rows.

    The learners of the parts of a source can be `merged`. Each then needs a ``seed`` of its own,
    and may keep to a ``share`` of the sample.
    """

    def __init__(
        self,
        estimator: Any,
        *,
        sample: bool = False,
        resume: bool = False,
        seed: int = 0,
        share: float = 1.0,
    ) -> None:
        if isinstance(estimator, type) or not hasattr(estimator, "_adopt"):
            raise TypeError(f"estimator must be a classifier of gaussbayes, not {estimator!r}.")
        name = type(estimator).__name__
        self.n_rows = 0
        self._estimator = estimator
        self._model: Any = model_of(estimator) if resume else None
        self._streams = is_sure = estimator._can_stream()
        if (sample or resume) and getattr(estimator, "missing", "raise") != "raise":
            # Whether it needs its rows may hang on their gaps. It then streams beside the sample.
            self._streams, is_sure = (
                copy.copy(estimator).set_params(missing=policy)._can_stream()
                for policy in ("raise", "em")
            )
        self._reservoir = None if is_sure or resume else Reservoir(sample, seed, share)
        if resume and not self._streams:
            raise ValueError(
                f"This {name} needs all its rows at once, so it cannot go on from a fitted model. "
                "Fit it again, on the old rows and the new."
            )
        if sample and not (self._streams or _takes(estimator, "sample_weight")):
            raise TypeError(
                f"{name} has no statistics that can be merged, and takes no weights for a sample. "
                "Use gaussbayes.GaussianBayesClassifier, which is QDA, or LDA with shared_cov=True."
            )

    def add(self, batch: Batch) -> None:
        """Learn from more rows."""
        if not len(batch.y):
            return
        if self._reservoir is not None:
            self._reservoir.add(batch)
        if self._streams:
            learn = self._estimator._model_of_batch if self._model is None else self._model.update
            with self._or_rows():
                self._model = learn(batch.X, batch.y, batch.sample_weight)
        self.n_rows += len(batch.y)

    def merged(self, *others: Self) -> Self:
        """Return the learner of all these learners' rows. None of them changes."""
        parts = [part for part in (self, *others) if part.n_rows] or [self]
        whole = copy.copy(parts[0])
        whole.n_rows = sum(part.n_rows for part in parts)
        whole._streams = all(part._streams for part in parts)
        for part in parts[1:]:
            if whole._streams:
                whole._model = whole._model.merge(part._model)
            if whole._reservoir is not None and part._reservoir is not None:
                whole._reservoir = whole._reservoir.merged(part._reservoir)
        return whole

    def teach(self, estimator: Any, noun: str = "row") -> Any:
        """Make this, or an estimator with the same arguments, the model of the rows so far."""
        if not self.n_rows:
            raise ValueError(f"There are no {noun}s to learn from.")
        if self._streams:
            with self._or_rows():
                return estimator._adopt(self._model)
        assert self._reservoir is not None
        X, y, weights, groups = self._reservoir.batch()
        if len(y) < self.n_rows:
            warn(
                f"This model needs its rows in memory, so it is fitted on a seeded sample of "
                f"{len(y):,} of the {self.n_rows:,} {noun}s."
            )
        given = {
            "sample_weight": weights,
            "groups": groups if _takes(estimator, "groups") else None,
        }
        return estimator.fit(X, y, **{k: v for k, v in given.items() if v is not None})

    @contextmanager
    def _or_rows(self) -> Iterator[None]:
        """Give up streaming if the statistics will not do, and rows are at hand."""
        try:
            yield
        except ValueError as error:
            if self._reservoir is None or isinstance(error, BadRowError):
                raise
            self._streams = False


def _takes(estimator: Any, argument: str) -> bool:
    return argument in inspect.signature(estimator.fit).parameters


class _Drawn(NamedTuple):
    """Rows, each with the number that it drew."""

    X: Any
    y: Array
    weights: Floats
    groups: Array | None
    keys: Floats

    def take(self, rows: Array) -> _Drawn:
        return _Drawn._make(_take(field, rows) for field in self)


class Reservoir:
    """The rows of a stream, or if it is ``bounded`` those of each class that drew lowest.

    Only the largest classes lose rows. The sample does not depend on how the stream is cut.
    """

    def __init__(self, bounded: bool = True, seed: int = 0, share: float = 1.0) -> None:
        self._whole_size, self._share = SAMPLE_ROWS if bounded else math.inf, share
        self._random = np.random.default_rng(seed)
        self._parts: list[_Drawn] = []
        self._n_held = 0
        self._totals: dict[Any, float] = {}  # The weight of each class in the whole stream.
        self._bars: dict[Any, float] = {}  # A key has to be below its class's bar to be kept.

    def add(self, batch: Batch) -> None:
        """Offer rows."""
        X, y, weights, groups = batch
        if not self._parts and self._whole_size < math.inf:
            width = as_rows(_take(X, [0]))[0].shape[1]
            self._whole_size = min(self._whole_size, SAMPLE_CELLS // width)
        classes, codes = _encoded(y, len(X.matrix if isinstance(X, Named) else X))
        weights = as_weights(1.0 if weights is None else weights, len(codes), allow_all_zero=True)
        assert weights is not None
        self._count(zip(classes.tolist(), np.bincount(codes, weights), strict=True))
        groups = None if groups is None else np.asarray(groups)
        drawn = _Drawn(X, classes[codes], weights, groups, self._random.random(len(codes)))
        if self._bars:
            bars = np.array([self._bars.get(label, 1.0) for label in classes.tolist()])
            drawn = drawn.take(np.flatnonzero(drawn.keys < bars[codes]))
        self._hold([drawn])

    def merged(self, other: Reservoir) -> Reservoir:
        """Return the reservoir of both streams."""
        both = copy.copy(self)
        both._parts, both._totals = [*self._parts], {**self._totals}
        both._bars = other._bars | self._bars
        both._share = min(self._share + other._share, 1)
        both._count(other._totals.items())
        both._hold(other._parts)
        return both

    def batch(self) -> Batch:
        """Return the rows that are kept, with weights that restore the total of each class."""
        self._thin()
        X, y, weights, groups, _ = self._parts[0]
        if self._bars:  # Some rows were let go.
            classes, codes = _encoded(y, len(y))
            kept, totals = np.bincount(codes, weights), [self._totals[c] for c in classes.tolist()]
            weights = weights * (totals / np.where(kept > 0, kept, 1))[codes]
        return Batch(X, y, None if (weights == 1).all() else weights, groups)

    @property
    def _size(self) -> float:
        return self._whole_size * self._share

    def _count(self, weights: Iterable[tuple[Any, float]]) -> None:
        for label, weight in weights:
            self._totals[label] = self._totals.get(label, 0.0) + weight

    def _hold(self, parts: list[_Drawn]) -> None:
        self._parts += [part for part in parts if len(part.keys)]
        self._n_held += sum(len(part.keys) for part in parts)
        if self._n_held > 1.5 * self._size:
            self._thin()

    def _thin(self) -> None:
        """Join the parts, and cut the largest classes down to one size, at which all fit."""
        whole = _Drawn._make(map(_concatenate, zip(*self._parts, strict=True)))
        self._parts = [whole]
        if len(whole.keys) > self._size:
            size, (classes, codes) = int(self._size), _encoded(whole.y, len(whole.y))
            order = np.lexsort((whole.keys, codes))
            ranks = np.arange(len(order)) - codes[order].searchsorted(codes[order])
            most = max(np.partition(ranks, size)[size], 1)
            first_out = order[ranks == most]
            labels = classes[codes[first_out]].tolist()
            self._bars.update(zip(labels, whole.keys[first_out], strict=True))
            self._parts = [whole.take(np.sort(order[ranks < most]))]
        self._n_held = len(self._parts[0].keys)


def _encoded(y: Any, n_rows: int) -> tuple[Array, Array]:
    return encode_labels(get_backend("auto", 1), y, n_rows)


def _take(values: Any, rows: Any) -> Any:
    if isinstance(values, Named):
        return Named(values.matrix[rows], values.names)
    if hasattr(values, "iloc") or hasattr(values, "schema"):
        return values.take(rows)
    return None if values is None else values[rows]


def _concatenate(parts: Sequence[Any]) -> Any:
    first = parts[0]
    if first is None or len(parts) == 1:
        return first
    if isinstance(first, Named):
        return Named(_concatenate([part.matrix for part in parts]), first.names)
    if isinstance(first, np.ndarray):
        return (np.ma if any(map(np.ma.isMaskedArray, parts)) else np).concatenate(parts)
    if hasattr(first, "iloc"):
        import pandas

        return pandas.concat(parts, ignore_index=True)
    import pyarrow

    return pyarrow.concat_tables(map(pyarrow.table, parts), promote_options="permissive")


# Results.


class Results(NamedTuple):
    """Named columns with an entry for each row, and the function of X that computes them.

    A column's kind is "class" for positions in ``classes_``, "probability" or "flag".
    """

    names: list[str]
    kinds: list[str]
    #: Also takes ``out``, where to write the (n_rows, n_classes) probabilities of ``proba``.
    compute: Callable[..., list[Array]]


def result_columns(
    model: Any,
    *,
    proba: bool = False,
    confidence: bool = False,
    top_k: int | None = None,
    reject: float | None = None,
    reject_by: str | None = None,
    labels: Sequence[str] | None = None,
) -> Results:
    """Return the prediction, and what else is asked for, of a model as it is now.

    The order is prediction, confidence, accepted, top_1, top_1_proba and so on, and proba_LABEL.
    ``labels`` spells the classes in those names. What the model cannot give is refused now.
    """
    model = model_of(model)
    classes, by = model.schema.classes, {} if reject_by is None else {"by": reject_by}
    model = model.solved().with_schema(classes=np.arange(len(classes), dtype=np.int32))
    coded = TrainedModel(model)
    if top_k and top_k > len(classes):
        raise ValueError(f"The top {top_k} of only {len(classes)} classes were asked for.")
    if reject is not None:
        if not hasattr(coded, "classify"):
            raise ValueError(f"Rejecting rows needs distances, which a {model.estimator} lacks.")
        unnamed = TrainedModel(model.with_schema(feature_names=None))
        unnamed.classify(np.empty((0, coded.n_features_in_)), reject, **by)

    fields = [("prediction", "class")]
    fields += [("confidence", "probability")] if confidence else []
    fields += [("accepted", "flag")] if reject is not None else []
    for place in range(1, (top_k or 0) + 1):
        fields += [(f"top_{place}", "class"), (f"top_{place}_proba", "probability")]
    if proba:
        fields += [(f"proba_{label}", "probability") for label in labels or classes]

    def compute(X: Any, out: Array | None = None) -> list[Array]:
        posteriors = coded.predict_proba(X, out=out) if proba else None
        if reject is not None:
            found = coded.classify(X, reject, **by)
            columns = [found.label, *([found.probability] if confidence else []), found.accepted]
        else:
            columns = [best := coded.predict(X)]
            if confidence and posteriors is not None:
                columns.append(posteriors[np.arange(len(best)), best])
            elif confidence:
                columns.append(probabilities_of(coded, X, best))
        if top_k:
            ranked, shares = _top_k(coded, X, top_k)
            columns += [each[:, place] for place in range(top_k) for each in (ranked, shares)]
        return columns if posteriors is None else [*columns, *posteriors.T]

    return Results([name for name, _ in fields], [kind for _, kind in fields], compute)


def pieces(n_rows: int, width: int) -> Iterator[slice]:
    """Cut rows into pieces whose results, of this width, take a few megabytes each."""
    return spans(n_rows, max(_LEAST_ROWS, _RESULT_CELLS // width))


def probabilities_of(model: Any, X: Any, codes: Array) -> Floats:
    """Return the probability of one class for each row, without holding those of all."""
    shares = np.empty(len(codes))
    for span in pieces(len(codes), len(model.classes_)):
        with counting_from(span.start):
            posteriors = model.predict_proba(X[span])
        shares[span] = posteriors[np.arange(len(posteriors)), codes[span]]
    return shares


def _top_k(coded: Any, X: Any, k: int) -> tuple[Array, Array]:
    if hasattr(coded, "predict_top_k"):
        ranked, shares = coded.predict_top_k(X, k)
        return ranked, shares
    ranked, shares = np.empty((len(X), k), np.int32), np.empty((len(X), k))
    for span in pieces(len(X), len(coded.classes_)):
        logs = coded.predict_log_proba(X[span])
        ranked[span] = np.argsort(-logs, axis=1, kind="stable")[:, :k]
        shares[span] = np.exp(np.take_along_axis(logs, ranked[span], axis=1))
    return ranked, shares
