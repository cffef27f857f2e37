"""The extension's own entry points, past the checks of the Python layer.

A sound call gives what NumPy gives. A spoilt one gives a result or an exception, and `make asan`
sees any access that is out of bounds.
"""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from gaussbayes._engine import NativeBackend, forms, load_target, runnable_targets
from gaussbayes._engine.backend import Backend, Group, Sample
from gaussbayes._engine.forms import Epilogue, LinearWithGaps, Plan, Terms
from gaussbayes._engine.rows import Columns
from gaussbayes._stats.covariance import FullCovariance

REFUSALS = (ValueError, TypeError, AttributeError, RuntimeError, MemoryError)
DTYPES = ["f8", "f4", "f2", "g", "i1", "u1", "i2", "u4", "i8", ">f8", ">i2", "?"]
ODD_DTYPES = [*DTYPES, "c16", "O", "U3", "S1", "M8[s]", "V5", "i4"]
ODD_OBJECTS = [None, "full", "", 0, -1, 1, 3, 2**24 + 1, 2**63, -(2**62), 0.5, np.nan, [], (), {}]

pytestmark = pytest.mark.parametrize("seed", range(4))


@pytest.fixture(params=runnable_targets())
def core(request):
    return load_target(request.param)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def laid_out(rng, array):
    """The same values with any strides, at any alignment, in a buffer that ends where they do."""
    order, steps = rng.permutation(array.ndim), rng.choice([1, 1, -1, 2, -3], array.ndim)
    shape = np.maximum((np.array(array.shape) - 1) * abs(steps) + 1, 0)[order]
    offset = 0 if array.dtype.hasobject else pick(rng, [0, 0, 1])
    if offset:
        buffer = np.zeros(int(shape.prod()) * array.itemsize + offset, "u1")
        whole = np.ndarray(shape, array.dtype, buffer, offset)
    else:
        whole = np.zeros(shape, array.dtype)
    view = whole.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]
    view[...] = array
    return view


def some_rows(rng, n, d):
    """Small whole numbers, which every dtype holds and every form takes."""
    values = rng.integers(0, 4, (n, d))
    if rng.random() < 0.25:
        return Columns([laid_out(rng, c.astype(pick(rng, DTYPES))) for c in values.T])
    return laid_out(rng, values.astype(pick(rng, DTYPES)))


def some_form(rng, K, d, depth=0):
    def normal(*shape):
        return rng.standard_normal(shape)

    def inner(K=K, d=d):
        return some_form(rng, K, d, depth + 1)

    sizes = rng.integers(1, 5, d)
    makers = [
        lambda: forms.Linear(normal(K, d)),
        lambda: forms.Diagonal(normal(K, d), abs(normal(K, d))),
        lambda: forms.DiagonalWithGaps(normal(K, d), normal(K, d), normal(K, d)),
        lambda: forms.Triangular(np.tril(normal(K, d, d)), normal(K, d), rng.random() < 0.5),
        lambda: forms.Triangular(np.tril(normal(1, d, d)), normal(K, d), True),
        lambda: forms.Whitened(np.tril(normal(d, d)), normal(K, d)),
        lambda: forms.Table(sizes, normal(sizes.sum(), K)),
    ]
    if depth < 2:

        def squares():
            return forms.Diagonal(normal(K, d), normal(K, d))

        def mixture():
            own = rng.integers(1, 4, K)
            return forms.Mixture(inner(K=own.sum()), own, normal(own.sum()), rng.random() < 0.3)

        makers += [
            mixture,
            lambda: forms.Binarized(inner(), 1.5),
            lambda: forms.Scaled(inner(), 0.3),
            lambda: forms.Student(squares(), 3.0, normal(K)),
            lambda: forms.StudentWithGaps(
                squares(),
                pick(rng, [None, inner()]),
                3.0,
                1.0 * (normal(d) > 0),
                normal(d + 1),
                1e6,
            ),
            lambda: forms.Supported(inner(), forms.Linear(normal(K, d)), normal(K)),
            lambda: forms.Relative(inner(K=K - 1)) if K > 1 else inner(),
            lambda: forms.Sum(inner(d=d // 2), inner(d=d - d // 2)) if d > 1 else inner(),
        ]
    return pick(rng, makers)()


def form_for_gaps(rng, K, d):
    m, means = pick(rng, [1, K]), rng.standard_normal((K, d))
    if rng.random() < 0.2:
        return LinearWithGaps(means, means**2)
    roots, backend, active = rng.standard_normal((m, d, 3 * d)), Backend(), np.ones(d, bool)
    matrices = roots @ roots.transpose(0, 2, 1) / d
    covariance = FullCovariance(backend, matrices, backend.invert_cholesky(matrices), active)
    return covariance.gap_form(means, pick(rng, list(Terms)[2 if m > 1 else 0 :]))


def some_front(rng, q):
    """Return a front of q features, and its number of columns."""
    d, m = pick(rng, [q, int(rng.integers(1, 30))]), rng.integers(1, 17)
    warp = forms.Warp(np.sort(rng.integers(0, 7, (d, m))) / 2, *rng.standard_normal((2, d, m)))
    projection = None if d == q else rng.standard_normal((q, d))
    return forms.Front(rng.standard_normal(d), pick(rng, [None, warp]), projection), d


def scoring_call(rng):
    """Return a plan, and the arguments of a call of its scorer."""
    n, d, K = (int(rng.integers(1, most)) for most in (pick(rng, [4, 150]), 30, 12))
    form, X, front = some_form(rng, K, d), some_rows(rng, n, d), None
    if rng.random() < 0.1:
        form = forms.SparseLinear(rng.standard_normal((d, K)), pick(rng, [np.nan, 0.5]))
        X = sparse.csr_array(rng.integers(0, 3, (n, d)))
    elif rng.random() < 0.15:
        cells = np.where(rng.random((n, d)) < rng.random((n, 1)), np.nan, rng.random((n, d)))
        form, X = form_for_gaps(rng, K, d), laid_out(rng, cells)
    elif rng.random() < 0.3:
        front, columns = some_front(rng, d)
        X = some_rows(rng, n, columns)
    plan = Plan(form, np.zeros(d), rng.standard_normal(K), front=front)
    epilogue, k = pick(rng, [e for e in Epilogue if e != Epilogue.MARGIN or K == 2]), -(-K // 2)
    value_shape, label_shape = {
        Epilogue.LABELS: (None, n),
        Epilogue.MARGIN: (n, None),
        Epilogue.LOG_DENSITY: (n, None),
        Epilogue.CLASSIFY: ((n, 3), n),
        Epilogue.TOP_K: ((n, k), (n, k)),
    }.get(epilogue, ((n, K), None))
    names = np.arange(K).astype(pick(rng, ["i8", "u1", "i2", "U2", "S3", "U5", "U20"]))
    values = value_shape and laid_out(rng, np.zeros(value_shape))
    labels = label_shape and laid_out(rng, np.zeros(label_shape, names.dtype))
    return plan, [epilogue, X, values, labels, label_shape and names, 2]


def some_sample(rng):
    n, d, K = (int(rng.integers(1, most)) for most in (300, 30, 6))
    codes = laid_out(rng, rng.integers(-1, K, n).astype(np.int32))
    return Sample(some_rows(rng, n, d), codes, pick(rng, [None, laid_out(rng, rng.random(n))]), K)


def some_groups(rng, n, d):
    groups = []
    for size in rng.integers(1, 5, rng.integers(1, 4)):
        means, scales = rng.standard_normal((2, size, d))
        plan = Plan(forms.Diagonal(means, scales / d), rng.random(d), rng.random(size))
        groups.append(Group(laid_out(rng, rng.integers(0, n, rng.integers(500))), plan, means))
    return groups


def spoil(rng, value):
    """Return something a little or very different from what an entry point expects."""
    if isinstance(value, Columns):
        value.columns = spoil_one(rng, value.columns, spoil_array)
        return value
    if dataclasses.is_dataclass(value) and rng.random() < 0.95:
        name = pick(rng, list(vars(value)))
        return dataclasses.replace(value, **{name: spoil(rng, getattr(value, name))})
    if isinstance(value, list | tuple) and rng.random() < 0.9:
        return getattr(value, "_make", type(value))(spoil_one(rng, value, spoil))
    if isinstance(value, np.ndarray) and rng.random() < 0.9:
        return spoil_array(rng, value)
    return pick(rng, ODD_OBJECTS)


def spoil_one(rng, values, how):
    at = rng.integers(len(values))
    return [how(rng, value) if i == at else value for i, value in enumerate(values)]


def spoil_array(rng, array):
    match rng.integers(5):
        case 0:
            shape = np.maximum(array.shape + rng.integers(-2, 3, array.ndim), 0)
            return laid_out(rng, np.resize(array, shape))
        case 1:
            return np.zeros(rng.integers(0, 4, rng.integers(4)), array.dtype)
        case 2:
            return laid_out(rng, np.ones(array.shape, pick(rng, ODD_DTYPES)))
        case 3:
            return np.broadcast_to(array[:1], array.shape)
    array, is_float = array.copy(), array.dtype.kind == "f"
    odd = [np.nan, np.inf, -np.inf, 1e300, -1.5] if is_float else [-1, 99, 2**31 - 1, -(2**31)]
    with np.errstate(all="ignore"):
        array[rng.random(array.shape) < 0.2] = np.array(pick(rng, odd)).astype(array.dtype)
    return array


def is_refused(call, *arguments):
    try:
        call(*arguments)
    except REFUSALS:
        return True
    return False


def test_sound_scoring_calls(core, seed):
    rng = np.random.default_rng(seed)
    for _ in range(250):
        plan, arguments = scoring_call(rng)
        results = []
        for backend in (NativeBackend(core, 2), Backend()):
            failed = backend.pack(plan)(*arguments)
            failed = [] if failed is None else failed.tolist()
            outputs = [0 if a is None else np.delete(a, failed, axis=0) for a in arguments[2:4]]
            results.append([failed, *outputs])
        (failed, values, labels), expected = results
        assert failed == expected[0]
        assert_allclose(values, expected[1], rtol=1e-9, atol=1e-9)
        assert_array_equal(labels, expected[2])


def test_spoilt_scoring_calls(core, seed):
    rng, backend = np.random.default_rng(seed), NativeBackend(core, 2)

    def score(plan, arguments):
        backend.pack(plan)(*arguments)

    refused = 0
    for _ in range(1000):
        plan, arguments = scoring_call(rng)
        plan = dataclasses.replace(plan, single=rng.random() < 0.5)
        refused += is_refused(score, *spoil_one(rng, [plan, arguments], spoil))
    assert 300 < refused < 950


def test_sound_fitting_calls(core, seed):
    rng = np.random.default_rng(seed)
    for _ in range(100):
        sample = some_sample(rng)
        d, kind = sample.X.shape[1], pick(rng, ["diagonal", "pooled", "full"])
        means, scales = rng.standard_normal((2, sample.n_classes, d))
        for name, *arguments in [
            ("moments", sample, kind),
            ("column_moments", sample),
            ("sum_shares", sample.X, sample.weights, some_groups(rng, *sample.X.shape), 0.01, kind),
            ("sum_fourth_powers", sample, means, scales),
            ("sum_by_class", sample, pick(rng, [np.nan, 1.0])),
            ("count_categories", sample, rng.integers(1, 5, d)),
            ("survey_columns", sample.X),
        ]:
            found = getattr(NativeBackend(core, 2), name)(*arguments)
            for part, expected in zip(found, getattr(Backend(), name)(*arguments), strict=True):
                assert_allclose(part, expected, rtol=1e-9, atol=1e-9, err_msg=name)


@pytest.mark.slow
def test_spoilt_fitting_calls(core, seed):
    rng, refused = np.random.default_rng(seed), 0
    for _ in range(1000):
        rows, codes, weights, K = some_sample(rng)
        X, (n, d) = getattr(rows, "columns", rows), rows.shape
        csr = sparse.csr_array(rng.integers(0, 2, (n, d)).astype(float))
        parts, table = (csr.indptr, csr.indices, csr.data, d), rng.standard_normal((K, d))
        gappy = np.where(csr.toarray(), np.nan, 1.0)
        name, *arguments = pick(
            rng,
            [
                ("moments", X, codes, weights, K, pick(rng, ["diagonal", "pooled", "full"]), 2),
                ("column_moments", pick(rng, [X, gappy]), codes, weights, K, 2),
                ("sum_shares", X, weights, some_groups(rng, n, d), 0.01, "full", 2),
                ("sum_fourth_powers", X, codes, weights, table, table, 2),
                ("complete_rows", gappy, codes, weights, table, np.eye(d)[None], 2),
                ("sum_by_class", pick(rng, [X, parts, parts]), codes, weights, K, 0.5, 2),
                ("count_categories", X, codes, weights, K, rng.integers(0, 5, d), 2),
                ("survey_columns", X, 2),
                ("find_gaps", X, 2),
                ("factorize", codes),
                ("recode", abs(codes), np.arange(K + 1, dtype=np.int32)),
                ("invert_cholesky", np.eye(d) + np.zeros((K, 1, 1)), 2),
                ("multiply", table, table.T, 2),
            ],
        )
        refused += is_refused(getattr(core, name), *spoil_one(rng, arguments, spoil))
    assert 300 < refused < 950
