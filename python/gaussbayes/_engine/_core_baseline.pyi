# The extension module of each target. backend.py describes the functions.

from collections.abc import Callable
from typing import TypeAlias

from .._support import Array, Floats
from .backend import Group, ScatterKind, Scorer
from .forms import Plan
from .rows import Rows

# A 2-D array, a list of columns, or sparse rows as (offsets, indices, values, number of columns).
_Matrix: TypeAlias = Array | list[Array] | tuple[Array, Array, Floats, int]

SINGLE_SPAN: int
MULTIPLIES_INTEGERS: bool

def pack(
    plan: Plan,
    unwrap: Callable[[Rows], _Matrix],
    count_threads: Callable[[int | None], int],
    /,
) -> Scorer: ...
def screen(quick: Scorer, precise: Scorer, /) -> Scorer: ...
def moments(
    X: _Matrix, codes: Array, weights: Floats | None, K: int, kind: ScatterKind, threads: int, /
) -> tuple[Floats, Floats, Floats]: ...
def column_moments(
    X: _Matrix, codes: Array, weights: Floats | None, K: int, threads: int, /
) -> Floats: ...
def sum_shares(
    X: _Matrix,
    weights: Floats | None,
    groups: list[Group],
    least: float,
    kind: ScatterKind,
    threads: int,
    /,
) -> tuple[Floats, Floats, Floats, float]: ...
def sum_fourth_powers(
    X: _Matrix, codes: Array, weights: Floats | None, means: Floats, scales: Floats, threads: int, /
) -> Floats: ...
def complete_rows(
    X: _Matrix,
    codes: Array,
    weights: Floats | None,
    means: Floats,
    precisions: Floats,
    threads: int,
    /,
) -> tuple[Floats, Floats]: ...
def sum_by_class(
    X: _Matrix, codes: Array, weights: Floats | None, K: int, threshold: float, threads: int, /
) -> Floats: ...
def count_categories(
    X: _Matrix, codes: Array, weights: Floats | None, K: int, sizes: Array, threads: int, /
) -> Floats: ...
def survey_columns(X: _Matrix, threads: int, /) -> Floats: ...
def find_gaps(X: _Matrix, threads: int, /) -> Array: ...
def factorize(items: Array, /) -> tuple[Array, Array]: ...
def recode(codes: Array, table: Array, /) -> Array: ...
def invert_cholesky(matrices: Floats, threads: int, /) -> Floats: ...
def multiply(left: Floats, right: Floats, threads: int, /) -> Floats: ...

# For tests and benchmarks, on what is packed or fitted from now on. Returns whether VNNI is used.
def allow_vnni(is_allowed: bool, /) -> bool: ...
def runnable_targets() -> list[str]: ...
