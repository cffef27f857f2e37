"""Threads in real programs."""

import os
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from threadpoolctl import ThreadpoolController, threadpool_limits

import gaussbayes
from gaussbayes import GaussianBayesClassifier
from gaussbayes._engine.threads import BlasMap, thread_count
from support import STRUCTURES, blobs, run_python

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


@pytest.mark.parametrize("structure", STRUCTURES.values(), ids=STRUCTURES)
@pytest.mark.parametrize(("rows", "d"), [(20_000, 5), (2000, 130)])
def test_the_same_bits_for_any_number_of_threads(structure, rows, d):
    X, y = blobs(rows, d, classes=5)
    weights = np.linspace(0.5, 2, len(y))
    results = []
    for n_jobs in (1, 2, 3, 7, None):
        model = GaussianBayesClassifier(backend="native", n_jobs=n_jobs, **structure)
        model.fit(X, y, weights)
        single = model.predict_proba(X.astype(np.float32))
        results.append([model.means_, model.covs_, model.predict_proba(X), single])
    for result in results[1:]:
        for array, first in zip(result, results[0], strict=True):
            assert_array_equal(array, first)


@pytest.mark.parametrize("structure", STRUCTURES.values(), ids=STRUCTURES)
def test_a_row_gets_the_same_bits_in_any_batch(structure):
    X, y = blobs(100, 23, classes=7)
    model = GaussianBayesClassifier(backend="native", **structure).fit(X, y)
    for method in (model.predict_proba, model.mahalanobis):
        for size in (1, 3, 5):
            parts = [method(X[i : i + size]) for i in range(0, 30, size)]
            assert_array_equal(np.vstack(parts), method(X)[:30])


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize(("d", "classes"), [(16, 2), (23, 2), (37, 2), (131, 5), (1101, 2)])
def test_rows_read_in_place_get_the_bits_of_any_other_layout(engine, d, classes, dtype):
    rng = np.random.default_rng(d)
    means, X = rng.normal(3, d**-0.5, (classes, d)), rng.normal(3, 1, (53, d)).astype(dtype)
    model = GaussianBayesClassifier.from_parameters(means, np.eye(d))
    found = model.predict_proba(X)
    distances = ((X[:, None] - means) ** 2).sum(axis=2)
    assert_allclose(found, softmax(-distances / 2, axis=1), atol=1e-3 if dtype == "f4" else 1e-11)
    if model.backend_ == "native":
        assert_array_equal(model.predict_proba(np.asfortranarray(X)), found)
        assert_array_equal(model.predict_proba(X[7:8]), found[7:8])


def test_concurrent_callers_of_one_model(backend):
    X, y = blobs(10_000, 8)
    arguments = {"backend": backend, "missing": "marginalize"}
    model, twin = (GaussianBayesClassifier(**arguments).partial_fit(X, y) for _ in range(2))
    X[np.random.default_rng(0).random(X.shape) < 0.01] = np.nan
    with ThreadPoolExecutor(6) as pool:
        for result in pool.map(model.predict, [X] * 12):
            assert_array_equal(result, twin.predict(X))


@pytest.mark.parametrize("name", ["GaussianBayesClassifier", "GaussianNB", "MixedNB"])
def test_brief_first_calls_that_race(name, backend):
    """They keep the GIL, so only a free-threaded Python overlaps them and what they prepare."""
    X, y = blobs(50, 6)
    rows, start = [X[:1], X[:9].astype(np.float32), X], threading.Barrier(4, timeout=60)

    def new():
        return getattr(gaussbayes, name)(backend=backend).fit(X, y)

    def score(model):
        return [method(part) for part in rows for method in (model.predict, model.predict_proba)]

    def race(model):
        start.wait()
        return score(model)

    expected = score(new())
    with ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            for found in pool.map(race, [new()] * 4):
                for array, first in zip(found, expected, strict=True):
                    assert_array_equal(array, first)


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="always has the GIL")
def test_the_gil_stays_off():
    run_python(
        """
        import sys
        from gaussbayes import GaussianBayesClassifier

        GaussianBayesClassifier(backend="native").fit([[0], [1], [5], [7]], [0, 0, 1, 1])
        assert not sys._is_gil_enabled()
        """
    )


def test_under_joblib():
    X, y = blobs(20_000, 8)
    model = GaussianBayesClassifier().fit(X, y)
    calls = [joblib.delayed(model.predict)(X), joblib.delayed(gaussbayes.info)()]
    labels, info = joblib.Parallel(n_jobs=2)(calls)
    assert_array_equal(labels, model.predict(X))
    assert info["threads"] == max(1, joblib.cpu_count() // 2)


# Leaves a daemon thread in the middle of a call, which has written some of `out` and not all.
MID_CALL = """
    import os, sys, threading, time, numpy as np
    from gaussbayes import GaussianBayesClassifier

    X, y = np.random.default_rng(0).standard_normal((2000, 200)), np.arange(2000) % 2 == 0
    model = GaussianBayesClassifier(backend="native", n_jobs=3).fit(X, y)
    expected, rows = model.predict(X), int(sys.argv[1])
    out = np.zeros(rows, bool)

    def keep_busy():
        global out
        while True:
            out = np.zeros(rows, bool)
            model.predict(np.broadcast_to(X[expected.argmax()], (rows, 200)), out=out)

    def is_mid_call():
        return out[0] and not out[-1]

    thread = threading.Thread(target=keep_busy, daemon=True)
    thread.start()
    while not is_mid_call():
        assert thread.is_alive()
        time.sleep(0.001)
"""
ENDLESS = 200_000_000


@posix_only
def test_after_a_fork_in_the_middle_of_a_call():
    code = """
    for _ in range(5):
        if (child := os.fork()) == 0:
            os._exit(int(not is_mid_call() or (model.fit(X, y).predict(X) != expected).any()))
        assert os.waitpid(child, 0)[1] == 0
    written = out.argmin()
    while out.argmin() == written:  # The parent's call goes on.
        assert thread.is_alive()
    """
    run_python(MID_CALL + code, ENDLESS, timeout=120)


@pytest.mark.parametrize("rows", [20_000, ENDLESS], ids=["call returns", "call goes on"])
def test_the_program_ends_while_a_daemon_thread_scores(rows):
    code = """
    class SlowToGo:
        held = threading.Lock()
        held.acquire()

        def __del__(self, write=os.write, is_finalizing=sys.is_finalizing):
            self.held.acquire(timeout=0.3)  # On Windows, time.sleep fails this late.
            write(1, b"finalizing" if is_finalizing() else b"too early")

    sys.slow_to_go = SlowToGo()
    """
    process = run_python(MID_CALL + code, rows, timeout=120)
    assert (process.stdout, process.stderr) == ("finalizing", "")


def test_limits(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores = joblib.cpu_count()
    assert [thread_count(n) for n in (5, -1, -2, -999)] == [5, cores, max(cores - 1, 1), 1]
    with threadpool_limits(1):
        assert gaussbayes.info()["threads"] == 1
    with threadpool_limits(cores):
        assert gaussbayes.info()["threads"] == cores
        monkeypatch.setenv("OMP_NUM_THREADS", "1")
        assert gaussbayes.info()["threads"] == 1


@pytest.mark.skipif("sys.platform != 'linux'", reason="NumPy has OpenBLAS there")
@pytest.mark.parametrize("pinned", ["", "1"])
def test_a_limit_on_blas_counts_unless_its_own_variable_set_it(pinned):
    code = """
        import numpy, gaussbayes, threadpoolctl
        threadpoolctl.threadpool_limits(1, "blas")
        print(gaussbayes.info()["threads"])
    """
    process = run_python(code, OPENBLAS_NUM_THREADS=pinned, OMP_NUM_THREADS="")
    assert int(process.stdout) == (thread_count(-1) if pinned else 1)


@pytest.mark.skipif("sys.platform != 'linux'")
def test_affinity():
    run_python(
        """
        import os, gaussbayes
        gaussbayes.info()
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        assert gaussbayes.info()["threads"] == 1
        """
    )


@posix_only
@pytest.mark.slow
def test_ctrl_c_stops_a_long_call(backend):
    """Uninterrupted, each call would run for many minutes, far past the timeout."""
    run_python(
        """
        import os, signal, sys, threading, numpy as np
        from gaussbayes import GaussianBayesClassifier

        signal.signal(signal.SIGINT, signal.default_int_handler)
        rng, d = np.random.default_rng(0), 1500
        X, y = rng.standard_normal((4000, d)), np.arange(4000) % 2
        model = GaussianBayesClassifier(backend=sys.argv[1], shrinkage=0.5).fit(X, y)
        expected = model.predict(X[:50])
        endless, labels = np.broadcast_to(X[0], (20_000_000, d)), np.zeros(20_000_000, np.int8)
        for call in (lambda: model.predict(endless), lambda: model.fit(endless, labels)):
            threading.Timer(0.7, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                call()
            except KeyboardInterrupt:
                assert (model.predict(X[:50]) == expected).all()
            else:
                sys.exit("not interrupted")
        """,
        backend,
        timeout=60,
    )


def test_workers_limit_a_blas_that_has_a_limit_for_each_thread(monkeypatch):
    pools, sizes = ThreadpoolController().select(user_api="blas").lib_controllers, threading.local()
    if not pools:
        pytest.skip("threadpoolctl finds no BLAS")
    for kind in set(map(type, pools)):  # As MKL behaves.
        monkeypatch.setattr(kind, "get_num_threads", lambda _: getattr(sizes, "blas", 8))
        monkeypatch.setattr(kind, "set_num_threads", lambda _, n: setattr(sizes, "blas", n))
    assert BlasMap(2)(lambda _: pools[0].get_num_threads(), range(6)) == [1] * 6
    assert pools[0].get_num_threads() == 8
