"""The one life cycle of a model: it is fitted, updated, merged, run and stored.

Every step returns a new model, so a step that fails has changed nothing.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from .._engine import get_backend
from .._engine.backend import Backend, Sample
from .._engine.forms import Epilogue
from .._engine.rows import Rows, naming_columns
from .._engine.running import Job, Runner
from .._inputs.labels import (
    as_weights,
    encode_labels,
    positions_among,
    unite_classes,
    with_declared,
)
from .._inputs.rows import as_rows, picked_by_name
from .._inputs.schema import Schema, check_out, column_labels, may_be_lists
from .._stats.arguments import effective_priors, given_costs, given_priors, near_one
from .._stats.calibration import UNCALIBRATED, Calibration, calibration_of
from .._stats.evidence import Evidence, Scores
from .._support import Array, Floats, cached, class_names, listed, new_result

_BRIEF_ROWS = 4096
_LABELS = Epilogue.LABELS  # Looking a member up takes a twentieth of a call on one row.
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
# A model of under so many rows a class and feature becomes another once they grow by this factor.
_AMPLE_ROWS_A_FEATURE, _MOST_GROWTH = 20, 3.5
# The arguments that are read anew by each call, and so need no new solution.
_OF_EACH_CALL = {"n_jobs", "dtype"}


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """An estimator's arguments, its classes and features, their statistics, and a calibration.

    It is solved on first use. A subclass is a *family*: it says which statistics it takes from
    rows, and which runners follow from them.
    """

    #: The name of the public class.
    estimator: ClassVar[str]
    #: The methods of `Scoring` that it has, beyond those that every model has.
    methods: ClassVar[frozenset[str]] = frozenset()
    accepts_sparse: ClassVar[bool] = False

    arguments: Mapping[str, Any]
    backend: Backend
    schema: Schema
    statistics: Any
    calibration: Calibration = UNCALIBRATED
    #: Arguments that went by label, as arrays in order. They need neither the labels nor pandas.
    ordered: Mapping[str, Any] = field(default_factory=dict)
    #: Whether solving gives its warnings, which it should only once for the same estimate.
    warns: bool = False

    @classmethod
    def offers(cls, method: str, arguments: Mapping[str, Any]) -> bool:
        """Return whether a model with these arguments has one of the optional methods."""
        return method in cls.methods

    def argument(self, name: str) -> Any:
        """Return an argument, in order if it has been put in order."""
        return self.ordered.get(name, self.arguments[name])

    # What a family supplies.

    @classmethod
    def _read(cls, X: Any, backend: Backend, n_jobs: int | None) -> tuple[Rows, Array | None]:
        """Return X as this family takes it, and its column names."""
        return as_rows(X, accept_sparse=cls.accepts_sparse)

    def _gather(self, sample: Sample, classes: Array) -> Any:
        """Return the statistics of a batch with these classes, fit to be added to any so far."""
        raise NotImplementedError

    def require_mergeable(self) -> None:
        """Raise if nothing can be added to the statistics."""

    def _aligned(self, other: Self) -> tuple[Any, Any]:
        """Return the statistics of both models as they can be merged, or raise."""
        self.require_mergeable()
        other.require_mergeable()
        return self.statistics, other.statistics

    def _in_order(self) -> dict[str, Any]:
        """Check the arguments, and return those that may go by label as plain arrays."""
        return {}

    def _estimates_like(self, other: Self) -> bool:
        """Return whether both make the same densities of given statistics."""
        return True

    @property
    def posterior(self) -> Runner:
        """What gives labels and probabilities."""
        raise NotImplementedError

    @property
    def density(self) -> Runner:
        """What gives the log joint, without a temperature."""
        return self.posterior

    def _to_plain(self) -> dict[str, Any]:
        """Return the statistics as arrays, numbers, text and None, in lists and dicts."""
        raise NotImplementedError

    @classmethod
    def _from_plain(cls, plain: dict[str, Any], schema: Schema) -> dict[str, Any]:
        """Return ``statistics`` and any further fields, and check that they fit together."""
        raise NotImplementedError

    # Learning.

    @classmethod
    def blank(
        cls, arguments: Mapping[str, Any], X: Any, y: Any, sample_weight: Any, whole: bool = True
    ) -> tuple[Self, Sample]:
        """Read rows, and return a model of them that has no statistics yet.

        Unless they are the ``whole`` sample, all their weights may be zero.
        """
        backend = get_backend(arguments["backend"], arguments["n_jobs"])
        rows, names = cls._read(X, backend, arguments["n_jobs"])
        classes, codes = encode_labels(backend, y, rows.shape[0])
        weights = as_weights(sample_weight, len(codes), allow_all_zero=not whole)
        schema = Schema(classes, rows.shape[1], names, column_labels(X))
        model = cls(arguments, backend, schema, None, warns=True)
        return model, Sample(rows, codes, weights, len(classes))

    def fitted(self, sample: Sample) -> Self:
        """Return the blank model with all that these rows tell, which are all that it will see."""
        return replace(self, statistics=self._gather(sample, self.schema.classes))

    @classmethod
    def fit(cls, arguments: Mapping[str, Any], X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from all the rows at once, and solve."""
        model, sample = cls.blank(arguments, X, y, sample_weight)
        with naming_columns(model.schema.feature_names):
            return model.checked().fitted(sample).solved()

    @classmethod
    def of_batch(
        cls,
        arguments: Mapping[str, Any],
        X: Any,
        y: Any,
        sample_weight: Any = None,
        whole: bool = False,
    ) -> Self:
        """Start a stream. Priors and costs are not looked at, since classes may be yet to come."""
        model, sample = cls.blank(arguments, X, y, sample_weight, whole)
        with naming_columns(model.schema.feature_names):
            return replace(model, statistics=model._gather(sample, model.schema.classes))

    def update(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add a batch, which may bring new classes."""
        batch, sample = self.blank(self.arguments, X, y, sample_weight, whole=False)
        self._require_features_of(batch.schema)
        with naming_columns(self.schema.feature_names):
            statistics = self._gather(sample, batch.schema.classes)
        return self._plus(replace(batch, statistics=statistics))

    def merge(self, other: Self) -> Self:
        """Add the statistics of another model. Its classes may differ."""
        self._require_features_of(other.schema)
        return self._plus(other)

    def _require_features_of(self, other: Schema) -> None:
        names, labels = other.feature_names, other.column_labels
        self.schema.check(self.estimator, other.n_features, names, labels)

    def _plus(self, other: Self) -> Self:
        ours, theirs = self._aligned(other)
        classes, old, new = unite_classes(self.schema.classes, other.schema.classes)
        if len(classes) > len(old):
            ours = ours.expanded(old, len(classes))
        return self._with_statistics(ours.merged(theirs, new, self.backend), classes)

    def with_classes(self, declared: Any) -> Self:
        """Return the model with the ``declared`` classes too, which need have no rows yet."""
        classes = with_declared(self.backend, self.schema.classes, declared)
        if len(classes) == len(self.schema.classes):
            return self
        positions = positions_among(classes, self.schema.classes)
        return self._with_statistics(self.statistics.expanded(positions, len(classes)), classes)

    def _with_statistics(self, statistics: Any, classes: Array) -> Self:
        schema = self.schema._replace(classes=classes)
        return self._handing_on(
            type(self)(self.arguments, self.backend, schema, statistics, warns=True)
        )

    # Other arguments, other names, another calibration.

    def with_params(self, **changes: Any) -> Self:
        """Return the model of the same statistics under other arguments."""
        arguments = {**self.arguments, **changes}
        if changes.keys() <= _OF_EACH_CALL:
            return self._sharing(arguments=arguments)
        backend = get_backend(arguments["backend"], arguments["n_jobs"])
        ordered = {name: value for name, value in self.ordered.items() if name not in changes}
        model = replace(self, arguments=arguments, backend=backend, ordered=ordered)
        if not model._estimates_like(self):
            return replace(model, calibration=UNCALIBRATED, warns=True)
        return self._handing_on(replace(model, warns=self._has_yet_to_warn))

    @property
    def _has_yet_to_warn(self) -> bool:
        return self.warns and "posterior" not in vars(self)

    def with_schema(self, **changes: Any) -> Self:
        """Return the same model, with other names for its classes or its features."""
        schema = self.schema._replace(**changes)
        K, d = len(self.schema.classes), self.schema.n_features
        if (len(schema.classes), schema.n_features) != (K, d):
            raise ValueError(
                f"This {self.estimator} has statistics of {K} classes and {d} features, which "
                "classes_ and n_features_in_ have to match."
            )
        return self._sharing(schema=schema, ordered=self._in_order())

    def with_calibration(self, calibration: Calibration) -> Self:
        """Return the model with another calibration."""
        warns = self._has_yet_to_warn
        return self._sharing(
            "posterior", "density", "untempered", calibration=calibration, warns=warns
        )

    def _sharing(self, *stale: str, **fields: Any) -> Self:
        """Return a copy with other fields, which keeps all that is solved but the ``stale``."""
        model = object.__new__(type(self))
        vars(model).update(vars(self), **fields)
        for name in (*stale, "_plain_width"):
            vars(model).pop(name, None)
        return model

    def checked(self) -> Self:
        """Raise now for any argument that is wrong, or that the statistics cannot serve."""
        self._in_order()
        return self

    def solved(self) -> Self:
        """Solve now, so that errors and warnings reach the caller."""
        _ = self.checked().posterior
        return self

    # Priors, costs and calibration.

    @property
    def class_weights(self) -> Floats:
        """The weighted number of rows of each class."""
        return np.asarray(self.statistics.weights)

    @cached
    def given(self) -> dict[str, Floats | None]:
        """The arguments ``priors`` and ``costs``, in the order of the classes."""
        return {
            "priors": given_priors(self.argument("priors"), self.schema.classes),
            "costs": given_costs(self.argument("costs"), self.schema.classes),
        }

    @cached
    def priors(self) -> Floats:
        """The priors in use."""
        return effective_priors(self.given["priors"], self.class_weights)

    @property
    def costs(self) -> Floats | None:
        """The costs in use."""
        return None if self.given["costs"] is None else near_one(self.given["costs"])

    @property
    def rows_a_class(self) -> float:
        """The mean weight of the classes that have any."""
        return float(self.class_weights.sum() / max(np.count_nonzero(self.class_weights), 1))

    def _noted_calibration(self) -> Calibration:
        """Return the calibration with what it has to remember of this model, which is to change."""
        if self.calibration.priors is not None:
            return self.calibration
        return replace(self.calibration, priors=self.priors, rows_a_class=self.rows_a_class)

    def _handing_on(self, successor: Self) -> Self:
        """Return the successor with this calibration, unless it has outgrown the model of that."""
        if self.calibration is UNCALIBRATED:
            return successor
        noted = self._noted_calibration()
        before, ample = noted.rows_a_class or 0, _AMPLE_ROWS_A_FEATURE * self.schema.n_features
        if before < ample and successor.rows_a_class > _MOST_GROWTH * before:
            return replace(successor, calibration=UNCALIBRATED)
        union, new, old = unite_classes(successor.schema.classes, self.schema.classes)
        priors = np.zeros(len(union))
        priors[old] = noted.priors
        return replace(successor, calibration=replace(noted, priors=priors[new]))

    def scores(self, held_out: Sample) -> Scores:
        """Return the scores of some labelled rows, as they are without calibration."""
        raise NotImplementedError

    def evidence(self, held_out: Sample) -> Evidence:
        """Return all that calibration needs of these rows."""
        return Evidence(self.scores(held_out), self.priors)

    def calibrated(self, sample: Sample, heavy_tails: bool) -> Self:
        """Return the model as rows that it has not seen calibrate it."""
        with naming_columns(self.schema.feature_names):
            return self.with_calibration(calibration_of([self.evidence(sample)], heavy_tails))

    def labelled(self, rows: Rows, y: Any, sample_weight: Any, demand: str) -> Sample:
        """Return rows whose labels have to be among the classes, for the reason ``demand``."""
        known = self.schema.classes
        present, codes = encode_labels(self.backend, y, rows.shape[0])
        _, ours, positions = unite_classes(known, present)
        if len(others := present[~np.isin(positions, ours)]):
            raise ValueError(f"{demand}, but y holds other classes: {listed(class_names(others))}.")
        weights = as_weights(sample_weight, len(codes))
        return Sample(rows, positions.astype(np.int32)[codes], weights, len(known))

    # Rows in, results out.

    @cached
    def _plain_width(self) -> int | None:
        """The width of the arrays that need no further check."""
        return self.schema.n_features if self.schema.feature_names is None else None

    def rows(self, X: Any, picks_columns: bool = False) -> Rows:
        """Return X as rows of the fitted features. It may pick them from a frame, by name."""
        is_plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "fiub"
        if is_plain and X.shape[1] == self._plain_width and X.dtype.isbuiltin != 2:
            return X
        return self._matched(X, picks_columns)

    def _matched(self, X: Any, picks_columns: bool) -> Rows:
        schema = self.schema
        if picks_columns and (keys := schema.picks_by(X)):
            X = picked_by_name(X, keys)
        rows, names = self._read(X, self.backend, self.arguments["n_jobs"])
        if not rows.shape[0] and may_be_lists(schema, rows.shape[1], names):
            return np.empty((0, schema.n_features))
        schema.check(self.estimator, rows.shape[1], names, column_labels(X))
        return rows

    def result_type(self, rows: Rows) -> type:
        """Return the dtype of the results for these rows. float32 welcomes float32 arithmetic."""
        return np.float64

    def run(
        self,
        runner: Runner,
        epilogue: Epilogue,
        rows: Rows,
        values: Array | None,
        labels: Array | None,
    ) -> None:
        """Fill the outputs of an epilogue.

        ``single`` means that single precision is welcome, so the plan may be a screen.
        """
        runner, single = runner.for_rows(rows), self.result_type(rows) is np.float32
        names, n_jobs = None if labels is None else self.schema.classes, self.arguments["n_jobs"]
        if (n := rows.shape[0]) > 1 and epilogue is _LABELS:  # Screens change no label.
            single = single or runner.repays_screens(rows)
        # A short cut for a few rows. If any fails, the runner does them all again, with its care.
        if 0 < n <= _BRIEF_ROWS and (names is None or not names.dtype.hasobject):
            scorer = runner.scorer(epilogue, single)
            if scorer(epilogue, rows, values, labels, names, n_jobs) is None:
                return
        with naming_columns(self.schema.feature_names):
            runner.run(Job(epilogue, values, labels, names, n_jobs), rows, single)

    def values(
        self,
        runner: Runner,
        epilogue: Epilogue,
        rows: Rows,
        width: int | None = None,
        out: Array | None = None,
    ) -> Array:
        """Return an epilogue's values: (n, width), or (n,) without a width."""
        shape = (rows.shape[0],) if width is None else (rows.shape[0], width)
        if out is None:
            out = new_result(shape, self.result_type(rows))
        else:
            check_out(out, shape, _FLOATS, rows)
        self.run(runner, epilogue, rows, out, None)
        return out

    # The report.

    def described(self) -> Any:
        """Return the model's `Summary`."""
        from .._stats.summary import summarize

        return summarize(self.schema, **self._description())

    def _description(self) -> dict[str, Any]:
        """Return the arguments of `summarize` that the family can give."""
        return {"model": self.estimator, "counts": self.class_weights, "priors": self.priors}

    # Storage.

    def to_plain(self) -> dict[str, Any]:
        """Return all but the arguments and the schema, as plain values."""
        return {
            **self._to_plain(),
            "ordered": self._in_order(),
            "calibration": self.calibration.to_plain(),
            "warns": self._has_yet_to_warn,
        }

    @classmethod
    def from_plain(
        cls, plain: dict[str, Any], arguments: Mapping[str, Any], schema: Schema
    ) -> Self:
        """Rebuild a stored model. It opens also without the extension that it asked for."""
        try:
            backend = get_backend(arguments["backend"], arguments["n_jobs"])
        except ImportError:
            backend = get_backend("auto", arguments["n_jobs"])
        return cls(
            arguments,
            backend,
            schema,
            calibration=Calibration.from_plain(plain["calibration"], len(schema.classes)),
            ordered=dict(plain["ordered"]),
            warns=plain["warns"],
            **cls._from_plain(plain, schema),
        ).checked()

    def __reduce__(self) -> tuple[Any, tuple[Any, ...]]:
        """Travel to a worker without the solution, and unchecked. This is not for keeping."""
        fields = {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}
        return _arrived, (type(self), {**fields, "backend": None})


def _arrived(family: type[Model], fields: dict[str, Any]) -> Model:
    arguments = fields["arguments"]
    return family(**{**fields, "backend": get_backend(arguments["backend"], arguments["n_jobs"])})
