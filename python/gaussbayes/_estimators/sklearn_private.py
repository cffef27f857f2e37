"""All that touches scikit-learn's private interface, which any release may change."""

from __future__ import annotations

import copy
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, TypeVar

from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils._set_output import _wrap_data_with_container

from .._support import Array

_T = TypeVar("_T", bound=type)

#: Where an estimator keeps what ``set_fit_request`` and its kin say.
REQUESTS = "_metadata_request"
_OUTPUT = "_sklearn_output_config"

# The twins check their arguments as scikit-learn does, and so raise the same errors.

COUNT = Interval(Integral, 1, None, closed="left")
ESTIMATOR = HasMethods("fit")
FRACTION = Interval(Real, 0, 1, closed="both")
NOT_NEGATIVE = Interval(Real, 0, None, closed="left")


def one_of(*options: str) -> Any:
    """Return the constraint of an argument that is one of these words."""
    return StrOptions(set(options))


def constrained(**constraints: list[Any]) -> Callable[[_T], _T]:
    """Give an estimator what each argument may be, for `check_arguments`."""

    def decorate(cls: Any) -> Any:
        engine = dict.fromkeys(("backend", "n_jobs"), "no_validation")  # get_backend checks them.
        cls._parameter_constraints = {**constraints, **engine}
        return cls

    return decorate


def check_arguments(estimator: Any) -> None:
    """Raise unless the arguments keep to their constraints, if the estimator has any."""
    if hasattr(estimator, "_parameter_constraints"):
        estimator._validate_params()


class OutputContainer:
    """``set_output`` alone. scikit-learn's mixin would give every structure a ``transform``."""

    _sklearn_auto_wrap_output_keys: ClassVar[set[str]] = {"transform"}

    def _choose_container(self, transform: str | None) -> None:
        if transform is not None:
            setattr(self, _OUTPUT, {"transform": transform})

    def _in_container(self, scores: Array, X: Any) -> Any:
        return _wrap_data_with_container("transform", scores, X, self)


def copy_settings(source: Any, target: Any) -> None:
    """Copy what ``set_output`` and the ``set_*_request`` methods have said."""
    for name in vars(source).keys() & {REQUESTS, _OUTPUT}:
        setattr(target, name, copy.deepcopy(getattr(source, name)))


def most_components(fitted: Any, default: int) -> int:
    """Return the most columns that scikit-learn's LDA transforms to."""
    return int(getattr(fitted, "_max_components", default))


def _methods(request: Any) -> dict[str, Any]:
    return {name: part for name, part in vars(request).items() if hasattr(part, "requests")}


def plain_requests(request: Any) -> dict[str, dict[str, Any]]:
    """Return a `MetadataRequest` as the aliases of each method's parameters."""
    return {method: part.requests for method, part in _methods(request).items()}


def restore_requests(estimator: Any, requests: dict[str, dict[str, Any]]) -> None:
    """Undo `plain_requests`. The ``set_*_request`` methods run only while routing is on."""
    request = estimator.get_metadata_routing()
    for method, part in _methods(request).items():
        for parameter, alias in requests.get(method, {}).items():
            part.add_request(param=parameter, alias=alias)
    setattr(estimator, REQUESTS, request)
