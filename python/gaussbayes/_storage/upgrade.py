"""From the state that an earlier release stored to today's. Nothing else knows the old formats.

A stored model keeps the settings that it was fitted with, and so its answers.
"""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from .._stats.arguments import given_costs, given_priors, log_of

#: The version of the stored state, in pickles and model files alike.
FORMAT_VERSION = 3


def upgrade(estimator: str, state: dict[str, Any]) -> dict[str, Any]:
    """Return the state of the estimator of this name in the current format."""
    if state["_format"] > FORMAT_VERSION:
        raise ValueError(
            f"This model was stored in format {state['_format']}, and this release of gaussbayes "
            f"reads formats up to {FORMAT_VERSION}. Upgrade gaussbayes."
        )
    if state["_format"] < 3:
        state = _to_format_3(estimator, dict(state))
    return {**state, "_format": FORMAT_VERSION}


def _to_format_3(estimator: str, state: dict[str, Any]) -> dict[str, Any]:
    if estimator == "MixedNB":
        state.setdefault("costs", None)
        state["pooling"] = 0.0
    if estimator == "GaussianMixtureClassifier":
        state.update(subspace=None, subspace_shrinkage=0.1, warp=False, tune=False)
    if (fit := state.get("_fit")) is None:
        return state
    fit = state["_fit"] = {"calibration": None, **fit}
    fit["warns"] = not fit.pop("warned", estimator != "MixedNB")
    if calibration := fit["calibration"]:
        rejection = calibration["rejection"]
        rejection = rejection and {**rejection, "allows_for_means": False, "error": None}
        fit["calibration"] = {**calibration, "rejection": rejection}
        fit["calibration"].update(priors=None, rows_a_class=None)
    if estimator == "GaussianBayesClassifier":
        fit.update(columns=fit.get("columns"), left_out=None, by_em="by_em" in fit)
    if estimator == "GaussianMixtureClassifier":
        fit.update(subspace=None, tuning=None)
    if "settings" in fit:
        _settings_to_arguments(state, fit.pop("settings"), fit)
    if "counts" in fit:
        _counts_to_attributes(estimator, state, fit)
    fit.setdefault("ordered", {})
    return state


def _counts_to_attributes(estimator: str, state: dict[str, Any], fit: dict[str, Any]) -> None:
    """The discrete twins stored counts and priors, where the others had their attributes."""
    counts = fit.pop("counts")
    values = {"class_count_": counts["weights"], "class_log_prior_": log_of(fit.pop("priors"))}
    if estimator == "CategoricalNB":
        values.update(category_count_=counts["cells"].T, n_categories_=1.0 * counts["sizes"])
    else:
        values.update(feature_count_=counts["cells"].T)
    if estimator == "ComplementNB":
        values.update(
            feature_all_=counts["cells"].sum(axis=1), norm=np.array(1.0 * fit.pop("norm"))
        )
    if estimator == "BernoulliNB" and (threshold := fit.pop("threshold")[0]) != state["binarize"]:
        state["binarize"] = threshold  # A change waited for the next fit then, and would not now.
    attributes = [name for name in (*values, "feature_log_prob_") if name.endswith("_")]
    dtypes = {name: "int64" if name == "n_categories_" else "float64" for name in attributes}
    fit.update(values={**values, "alpha": fit.pop("alpha")}, dtypes=dtypes)


def _settings_to_arguments(
    state: dict[str, Any], settings: dict[str, Any], fit: dict[str, Any]
) -> None:
    """Arguments that were set after a fit had no effect then, and would now. Set them back."""
    priors, ridge = settings["priors"], settings["ridge"]
    fit["ordered"] = {
        "priors": None if priors is None else priors / (priors.sum() or 1.0),
        "costs": settings["costs"],
        "ridge": "auto" if ridge is None else ridge,
        **({"alpha": fit.pop("alpha")} if "alpha" in fit else {}),
    }
    for name, fitted in (settings | fit["ordered"]).items():
        if name in state and not _stands_for(name, state[name], fitted, state["classes_"]):
            state[name] = fitted


def _stands_for(name: str, shown: Any, fitted: Any, classes: Any) -> bool:
    """Return whether an argument comes to what was fitted. One that cannot be read here may."""
    with contextlib.suppress(TypeError, ValueError):
        if name in ("priors", "costs"):
            shown = (given_priors if name == "priors" else given_costs)(shown, classes)
        if name == "shrinkage" and shown is None:
            shown = 0.0
        if any(value is None or isinstance(value, str) for value in (shown, fitted)):
            return type(shown) is type(fitted) and shown == fitted
        return bool(np.allclose(shown, fitted, rtol=1e-5, atol=0))
    return True
