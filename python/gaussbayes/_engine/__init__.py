"""The arithmetic: rows, plans, and the back ends that sum the one and run the other."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
import warnings
from types import ModuleType
from typing import Any

from .backend import Backend, NativeBackend
from .numpy import NumpyBackend
from .threads import check_n_jobs, thread_count

_BACKENDS = ("auto", "native", "numpy")


def load_target(target: str) -> ModuleType:
    """Import one target's extension module. The CPU has to be able to run it."""
    return importlib.import_module(f"{__name__}._core_{target}")


@functools.cache
def _probe() -> tuple[tuple[str, ...], str]:
    """Return the targets that are built and can run, or none and the reason."""
    try:
        runnable = load_target("baseline").runnable_targets()
    except ImportError as error:
        return (), str(error)
    return tuple(t for t in runnable if importlib.util.find_spec(f"{__name__}._core_{t}")), ""


def runnable_targets() -> tuple[str, ...]:
    """Return the targets that this CPU can run, from the narrowest to the widest."""
    return _probe()[0]


def _choose_target() -> str:
    targets = runnable_targets()
    asked = os.environ.get("GAUSSBAYES_TARGET", "auto") or "auto"
    if asked == "auto":
        return targets[-1]
    if asked not in targets:
        raise ValueError(
            f"GAUSSBAYES_TARGET is {asked!r}, but the targets that this CPU can run are "
            f"{', '.join(targets)}."
        )
    return asked


@functools.cache
def _warn_once(reason: str) -> None:
    warnings.warn(
        f"The gaussbayes extension cannot be imported ({reason}), so the slower NumPy back end is "
        "in use. Reinstall with a C++17 compiler to build it, or pass backend='numpy'.",
        RuntimeWarning,
        stacklevel=2,
    )


def _choose(name: str) -> tuple[str, ModuleType] | None:
    """Return the target to use and its module, or None for NumPy."""
    source = "backend"
    if name == "auto":
        source, name = "GAUSSBAYES_BACKEND", os.environ.get("GAUSSBAYES_BACKEND") or "auto"
    if not isinstance(name, str) or name not in _BACKENDS:
        raise ValueError(f"{source} must be 'auto', 'native' or 'numpy', not {name!r}.")
    if name == "numpy":
        return None
    targets, reason = _probe()
    if targets:
        target = _choose_target()
        try:
            return target, load_target(target)
        except ImportError as error:
            reason = str(error)
    if name == "native":
        raise ImportError(f"{source} is 'native', but the extension cannot be imported: {reason}")
    _warn_once(reason)
    return None


def get_backend(name: str = "auto", n_jobs: int | None = None) -> Backend:
    """Return the back end for an estimator's ``backend`` and ``n_jobs``."""
    check_n_jobs(n_jobs)
    chosen = _choose(name)
    return NumpyBackend() if chosen is None else NativeBackend(chosen[1], n_jobs)


def describe() -> dict[str, Any]:
    """Return what `gaussbayes.info` says of the back end."""
    chosen = _choose("auto")
    return {
        "backend": "numpy" if chosen is None else "native",
        "target": None if chosen is None else chosen[0],
        "targets": list(runnable_targets()),
        "threads": thread_count(None),
    }
