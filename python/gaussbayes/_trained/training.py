"""The one life cycle of training. Each step gives a whole new model, and changes nothing."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

from .._engine import get_backend
from .._engine.backend import Backend, Sample
from .._engine.rows import naming_columns
from .._inputs.labels import (
    as_weights,
    encode_labels,
    fixed_classes,
    positions_among,
    unite_classes,
    with_declared,
    with_text_dtype,
)
from .._inputs.schema import Schema, column_labels
from .._model.protocols import Fit, StreamingRecipe
from .._stats.moments import Statistics
from .._support import Array, cached
from .model import TrainedModel


@dataclass(frozen=True)
class Training:
    """Makes models of one type, for the arguments that an estimator has now."""

    model_type: type[TrainedModel]
    estimator: str
    arguments: Mapping[str, Any]

    @cached
    def backend(self) -> Backend:
        """The back end that the arguments ask for."""
        return get_backend(self.arguments["backend"], self.arguments["n_jobs"])

    def recipe(self, schema: Schema, before: TrainedModel | None = None) -> Any:
        """Return the family's recipe."""
        fit = None if before is None else before._fit
        return self.model_type._recipe_type(self.arguments, self.backend, schema, fit)

    def model(self, schema: Schema, fit: Fit) -> TrainedModel:
        """Return the model of a fit."""
        return self.model_type(self.estimator, self.arguments, schema, fit)

    def start(self, X: Any, y: Any, sample_weight: Any) -> TrainedModel:
        """Learn from these rows alone."""
        sample, schema = self._read(None, X, y, sample_weight)
        if self.model_type._recipe_type.has_text_dtype:
            schema = schema._replace(classes=with_text_dtype(schema.classes))
        with naming_columns(schema.feature_names):
            return self.model(schema, self.recipe(schema).fit(sample))

    def update(
        self, before: TrainedModel | None, X: Any, y: Any, declared: Any, sample_weight: Any
    ) -> TrainedModel:
        """Add a batch of rows, and the classes that are ``declared`` with it."""
        sample, batch = self._read(before, X, y, sample_weight)
        if cast(StreamingRecipe, self.model_type._recipe_type).fixes_classes:
            so_far = None if before is None else before._schema.classes
            classes = fixed_classes(self.backend, declared, so_far)
        else:
            classes = with_declared(self.backend, _united(before, batch).classes, declared)
        schema = (batch if before is None else before._schema)._replace(classes=classes)
        positions, recipe = positions_among(classes, batch.classes), self.recipe(schema, before)
        recipe.sample_classes = batch.classes
        with naming_columns(schema.feature_names):
            return self._add(recipe, before, recipe.accumulate(sample), positions)

    def merge(self, before: TrainedModel | None, other: TrainedModel) -> TrainedModel:
        """Add the statistics of another model. Its classes may differ."""
        statistics = _statistics(other)
        if before is not None:
            before._check_features(*other._schema[1:])
        schema = _united(before, other._schema)
        positions = positions_among(schema.classes, other._schema.classes)
        return self._add(self.recipe(schema, before), before, statistics, positions)

    def refit(self, before: TrainedModel) -> TrainedModel:
        """Solve a model's statistics again."""
        fit = self.recipe(before._schema, before).refit().calibrated(before._fit.calibration)
        return self.model(before._schema, fit.solved())

    def _read(
        self, before: TrainedModel | None, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Sample, Schema]:
        sparse, n_jobs = self.model_type._recipe_type.accepts_sparse, self.arguments["n_jobs"]
        rows, names = self.model_type._read(X, self.backend, n_jobs, sparse)
        features = rows.shape[1], names, column_labels(X)
        if before is not None:
            before._check_features(*features)
        classes, codes = encode_labels(self.backend, y, rows.shape[0])
        weights = as_weights(sample_weight, len(codes), allow_all_zero=before is not None)
        return Sample(rows, codes, weights, len(classes)), Schema(classes, *features)

    def _add(
        self, recipe: StreamingRecipe, before: TrainedModel | None, new: Statistics, at: Array
    ) -> TrainedModel:
        classes = recipe.schema.classes
        old, new = recipe.aligned(None if before is None else _statistics(before), new)
        if before is None:
            return self.model(recipe.schema, recipe.solve(new.expanded(at, len(classes))))
        if len(classes) > len(before._schema.classes):
            old = old.expanded(positions_among(classes, before._schema.classes), len(classes))
        fit = recipe.solve(old.merged(new, at, self.backend))
        return self.model(recipe.schema, fit.calibrated(before._fit.calibration))


def _united(before: TrainedModel | None, new: Schema) -> Schema:
    """Return the schema so far, with the classes of ``new`` too."""
    if before is None:
        return new
    return before._schema._replace(classes=unite_classes(before._schema.classes, new.classes)[0])


def _statistics(model: TrainedModel) -> Statistics:
    return cast(Any, model._fit).statistics
