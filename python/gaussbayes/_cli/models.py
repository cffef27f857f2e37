"""The models that have a name on the command line."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

import gaussbayes

from .._support import Array, Floats, spans
from .errors import UserError, listed
from .pipeline import batch_bytes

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

_PROBABILITY_BYTES = 4 << 20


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
    if given.get("missing") == "em" and "mixture" in names:
        raise UserError("a mixture cannot fit from rows with gaps. Use --missing marginalize.")
    return {name: {key: given[key] for key in given.keys() & parameters[name]} for name in names}


def model_name(model: Any) -> str:
    """Name an estimator's class, and its structure if it has one."""
    flags = {"shared_cov", "diagonal", "spherical"}
    chosen = {flag: True for flag in flags if getattr(model, flag, False)}
    if isinstance(model, gaussbayes.GaussianBayesClassifier):
        for name, structure in STRUCTURES.items():
            if structure == chosen:
                return f"{type(model).__name__} ({name})"
    return type(model).__name__


def probability_spans(rows: int, classes: int) -> Iterator[slice]:
    """Cut a batch into pieces whose probabilities take a few megabytes each."""
    return spans(rows, max(1, batch_bytes(_PROBABILITY_BYTES, classes) // (8 * classes)))


def probabilities_of(model: Any, X: Any, codes: Array) -> Floats:
    """Return the probability of one class for each row. `predict` has to have passed the rows."""
    shares = np.empty(len(codes))
    for span in probability_spans(len(codes), len(model.classes_)):
        proba = model.predict_proba(X[span])
        shares[span] = proba[np.arange(len(proba)), codes[span]]
    return shares
