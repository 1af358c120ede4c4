import os
import signal
import sys
import threading

import joblib
import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

from djcore._kernels import threads
from djcore._kernels.threads import ThreadPool, current_pool, parallel_map

from ..helpers import corpus, long_rows, python

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")


def blas_threads():
    return {lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"}


@pytest.fixture(
    scope="module", params=["wide", pytest.param("tall", marks=pytest.mark.slow), "dense"]
)
def large(request):
    if request.param == "wide":
        X, y = corpus(n_rows=4000, n_words=40_000, n_classes=11, length=150)
        return X.astype(np.float32), y
    X, y = long_rows(30_000 if request.param == "tall" else 9000)
    X = X.astype(np.float32)
    return (sparse.csr_matrix(X) if request.param == "tall" else X), y


def test_same_bits_on_any_number_of_threads_and_no_more_threads(make, large):
    X, y = large
    one, *others = (watched_fit(make(n_jobs=n, max_iter=5), X, y) for n in (1, 2, 5))
    expected = one.predict_proba(X)
    for other in others:
        assert_array_equal(other.history_, one.history_)
        assert_array_equal(other.predict_proba(X), expected)


def watched_fit(model, X, y):
    """Checks that `n_jobs` bounds the threads, that they end, and that BLAS has one."""
    workers, blas, plain_map = set(), set(), ThreadPool.map

    def spying_map(self, function, chunks):
        def spy(chunk):
            workers.add(threading.get_ident())
            return function(chunk)

        if not blas:
            blas.update(blas_threads())
        return plain_map(self, spy, chunks)

    running = threading.active_count()
    with pytest.MonkeyPatch.context() as patch, threadpool_limits(2, "blas"):
        patch.setattr(ThreadPool, "map", spying_map)
        before = blas_threads()
        model.fit(X, y)
        assert blas_threads() == before
    assert blas <= {1}
    assert min(model.n_jobs, 2) <= len(workers) <= model.n_jobs
    assert threading.active_count() == running
    return model


def test_overlapping_pools_restore_blas():
    with threadpool_limits(2, "blas"):
        before, first, second = blas_threads(), ThreadPool().__enter__(), ThreadPool().__enter__()
        first.__exit__()
        assert blas_threads() <= {1}
        second.__exit__()
        assert blas_threads() == before


def test_the_lower_folders_import_no_large_library():
    result = python("""
        import sys
        import djcore._kernels, djcore._linalg, djcore._shards
        print(*sys.modules)
    """)
    modules = set(result.stdout.split())
    assert "djcore._shards" in modules, result.stderr
    assert not modules & {"scipy", "pandas", "sklearn", "dask", "joblib", "threadpoolctl"}


@pytest.mark.parametrize("first_pool", ["closed", "open"])
def test_a_blas_that_is_loaded_after_the_first_pool_is_limited_too(first_pool):
    code = f"""
        import sys
        from djcore._kernels import ThreadPool
        first = ThreadPool().__enter__()
        if {first_pool == "closed"}:
            first.__exit__()
        assert "scipy" not in sys.modules
        import scipy.linalg
        from threadpoolctl import threadpool_info
        def counts():
            return {{lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"}}
        before = counts()
        with ThreadPool():
            assert counts() <= {{1}}
        assert {first_pool == "open"} or counts() == before
    """
    result = python(code, env=os.environ | {"OPENBLAS_NUM_THREADS": "2"})
    assert result.returncode == 0, result.stderr


def test_blas_is_not_searched_for_again_without_an_import(monkeypatch):
    searches, search = [], threadpoolctl.ThreadpoolController
    monkeypatch.setattr(
        threadpoolctl, "ThreadpoolController", lambda: searches.append(1) or search()
    )
    for _ in range(10):
        with ThreadPool():
            pass
    assert len(searches) <= 2


def test_the_innermost_pool_is_used_and_a_chunk_is_serial():
    with ThreadPool(3):
        with ThreadPool(2):
            assert parallel_map(lambda _: current_pool().size, range(4)) == [1] * 4
            assert parallel_map(lambda _: current_pool().size, range(1)) == [2]
        with pytest.raises(ZeroDivisionError):
            parallel_map(lambda k: 1 / 0, range(4))
        assert current_pool().size == 3
    assert current_pool().size == 1


def test_another_threads_error_reaches_the_caller(pool):
    other_ran = threading.Event()

    def work(_):
        if threading.current_thread() is not threading.main_thread():
            other_ran.set()
            raise MemoryError
        other_ran.wait(10)

    with pytest.raises(MemoryError):
        parallel_map(work, range(4))


def test_all_cores_respects_the_limit_that_joblib_sets(monkeypatch):
    monkeypatch.setattr(threads, "_cores", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert [threads.thread_count(n) for n in (-1, -2, -99, 3, None)] == [8, 7, 1, 3, 1]
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert [threads.thread_count(n) for n in (-1, 3)] == [2, 3]


def test_none_takes_joblibs_setting():
    with joblib.parallel_config(n_jobs=3):
        assert [ThreadPool(n).size for n in (None, 1, 2)] == [3, 1, 2]
    with joblib.parallel_config("threading", n_jobs=2):
        assert ThreadPool(None).size == 2
        inner = joblib.Parallel()(joblib.delayed(threads.thread_count)(None) for _ in range(2))
    assert inner == [1, 1] and ThreadPool(None).size == 1


@pytest.mark.slow
@posix
def test_fit_in_a_forked_child():
    result = python("""
        import os, signal, warnings
        from djcore import JointDensityClassifier
        from scipy import sparse
        from tests.helpers import long_rows
        warnings.simplefilter("ignore")
        X, y = long_rows(9000)
        def fit():
            model = JointDensityClassifier(n_components=2, random_state=0, n_jobs=2, max_iter=3)
            return [model.fit(Z, y).history_[-1] for Z in (sparse.csr_array(X), X)]
        expected = fit()
        if not os.fork():
            signal.alarm(60)
            os._exit(0 if fit() == expected else 1)
        print(os.wait()[1])
    """)
    assert result.stdout.strip() == "0", result.stderr


@posix
@pytest.mark.parametrize("solver", ["scipy", "native"])
def test_ctrl_c_stops_the_fit_and_keeps_the_model(make, solver, monkeypatch):
    X, y = corpus(n_rows=4000, n_words=5000, n_classes=11, length=150)
    model = make(solver=solver, n_jobs=2, max_iter=2).fit(X[:50], y[:50])
    before, running, calls, plain_map = (
        model.predict_proba(X),
        threading.active_count(),
        [],
        ThreadPool.map,
    )

    def interrupting_map(self, function, chunks):
        calls.append(len(chunks))
        if len(calls) == 80:
            os.kill(os.getpid(), signal.SIGINT)
        return plain_map(self, function, chunks)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(ThreadPool, "map", interrupting_map)
            model.set_params(tol=0, max_iter=10**6).fit(X, y)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert len(calls) <= 81 and threading.active_count() == running
    assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize("seconds", [0.1, 10, 1000])
def test_long_work_is_cut_short_enough_for_ctrl_c(seconds):
    assert seconds / threads.n_chunks(seconds * 1e9) < 0.05
