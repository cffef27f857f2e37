"""The models that have a name on the command line, and what the options ask of a saved one."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import Any

import gaussbayes

from .._scoring import TrainedModel, model_of
from .._storage import SIGNATURE
from .._support import Array
from .console import UserError, check_output, check_replaced, counted, listed

STRUCTURES: dict[str, dict[str, bool]] = {
    "naive": {"diagonal": True},
    "shared": {"shared_cov": True},
    "full": {},
    "shared-diagonal": {"shared_cov": True, "diagonal": True},
    "spherical": {"spherical": True},
    "shared-spherical": {"shared_cov": True, "spherical": True},
}
MIXED = "mixed"
MODELS = [*STRUCTURES, MIXED]
#: The estimators of the models that need their rows in memory, which only `fit` offers.
IN_MEMORY = {"mixture": "GaussianMixtureClassifier", "auto": "GaussianBayesClassifierCV"}


def new_model(name: str, settings: Mapping[str, Any]) -> Any:
    """Make an unfitted estimator."""
    if name in IN_MEMORY:
        shows_progress = {"verbose": True} if name == "auto" else {}
        return getattr(gaussbayes, IN_MEMORY[name])(**{**shows_progress, **settings})
    if name == MIXED:
        return gaussbayes.MixedNB(**settings)
    return gaussbayes.GaussianBayesClassifier(**{**STRUCTURES[name], **settings})


def settings_for(names: Sequence[str], arguments: Namespace) -> dict[str, dict[str, Any]]:
    """Give each named model those of its parameters that `--set` and `--missing` have set."""
    given = dict(arguments.settings)
    if "kinds" in given:
        raise UserError("kinds are read from the columns. To change one, use --categorical.")
    parameters = {name: new_model(name, {}).get_params().keys() - {"kinds"} for name in names}
    known = set().union(*parameters.values())
    if unknown := given.keys() - known:
        raise UserError(
            f"there is no parameter {listed(sorted(unknown))} for {listed(names)}. "
            f"Choose from {listed(sorted(known), 30)}."
        )
    if arguments.missing:
        given["missing"] = arguments.missing
    return {name: {key: given[key] for key in given.keys() & parameters[name]} for name in names}


def starting_model(arguments: Namespace) -> Any:
    """Return the estimator that `fit` is to teach, once it is sure to have a place to be saved."""
    check_output(arguments.output, inputs=[*arguments.files, *(arguments.labels or [])])
    check_replaced(arguments.output, SIGNATURE, "a model file")
    if not arguments.update:
        name = arguments.model
        return new_model(name, settings_for([name], arguments)[name])
    if arguments.settings or arguments.categorical:
        raise UserError(
            "--update keeps the model's settings, so it takes no --set or --categorical."
        )
    model = gaussbayes.load(arguments.update)
    if not model.__sklearn_is_fitted__():
        raise UserError(f"{arguments.update} holds a model that has not been fitted.")
    if arguments.missing and hasattr(model, "missing"):
        model.refit(missing=arguments.missing)
    return model


def save_fitted(
    model: Any, arguments: Namespace, count: int, noun: str, columns: Sequence[str]
) -> None:
    """Save an estimator that has learnt from so many rows or pixels, and describe it."""
    model.save(arguments.output)
    done = (
        f"Updated {arguments.update} with"
        if arguments.update
        else f"Fitted the {arguments.model} model to"
    )
    lines = [
        f"{done} {counted(count, noun)}.",
        f"{counted(len(columns), 'band' if noun == 'pixel' else 'feature')}: {listed(columns)}",
        f"{counted(len(model.classes_), 'class')}: {listed(model.classes_)}",
    ]
    if hasattr(model, "best_estimator_"):
        results = model.cv_results_
        accuracy = results["mean_test_score"][list(results["params"]).index(model.best_params_)]
        lines.append(f"Chose and calibrated {' '.join(repr(model.best_estimator_).split())}.")
        lines.append(f"Cross-validated accuracy: {accuracy:.4f}")
    print(*lines, sep="\n", file=sys.stderr)


# Saved models.


def kinds_of(model: Any, grows: bool) -> list[tuple[str, Array | None]]:
    """Return the kind of each of a model's features, and its categories if it has any.

    A column that has had no cell plays no part, unless the model ``grows``.
    """
    if (core := model_of(model)).estimator != "MixedNB":
        return [("gaussian", None)] * model.n_features_in_
    columns = zip(core.statistics.columns(), core.statistics.observed, strict=True)
    return [
        column if is_observed or grows else ("ignored", None) for column, is_observed in columns
    ]


def with_schema(model: Any, **changes: Any) -> TrainedModel:
    """Return the model with other names for its ``classes``, or other ``feature_names``."""
    return TrainedModel(model_of(model).with_schema(**changes))


def check_feature_count(named: int, count: int, noun: str) -> None:
    """Refuse `--features` unless it names as many as the model takes."""
    if named not in (0, count):
        raise UserError(f"the model takes {counted(count, noun)}, but --features names {named}.")


def with_policy(model: Any, policy: str | None) -> tuple[Any, bool]:
    """Return the model under the user's policy, and whether it then takes missing values."""
    core = model_of(model)
    if core.estimator == "MixedNB":
        return model, policy != "raise"
    own = core.arguments.get("missing")
    if own is None and policy not in (None, "raise"):
        raise UserError(f"a {core.estimator} model cannot marginalize missing values.")
    if own and policy and (policy == "raise") != (own == "raise"):
        model = TrainedModel(core.with_params(missing="marginalize" if own == "raise" else "raise"))
    return model, (policy or own or "raise") != "raise"


def result_options(arguments: Namespace) -> dict[str, Any]:
    """Return what `predict` is to add to its predictions, as `result_columns` takes it."""
    if arguments.reject_by and arguments.reject is None:
        raise UserError("--reject-by needs --reject.")
    names = "proba", "confidence", "top_k", "reject", "reject_by"
    return {name: getattr(arguments, name) for name in names}
