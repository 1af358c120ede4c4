"""BLAS's own threads are held to one during a call, and always given back."""

import contextlib
import itertools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

from djcore._kernels import ThreadPool, blas, current_pool, parallel_map, threads

LIBRARIES = ThreadpoolController().select(user_api="blas").lib_controllers


def counts():
    return {library.num_threads for library in LIBRARIES}


@pytest.fixture
def two_threads():
    with threadpool_limits(2, "blas"):
        if counts() != {2} or any(map(blas._is_per_thread, LIBRARIES)):
            pytest.skip("needs a BLAS with one limit for the process")
        yield


def on(executor, function):
    return executor.submit(function).result()


@pytest.mark.parametrize("owner", ["the main thread", "none"])
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_pools_that_overlap_in_two_threads(two_threads, order, owner):
    if owner == "none":
        LIBRARIES[0].clear_controlling_thread()
    pools = ThreadPool(), ThreadPool()
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        executors = first, second
        for k in (0, 1):
            on(executors[k], pools[k].__enter__)
        for k in order:
            assert counts() == {1}
            on(executors[k], pools[k].__exit__)
        assert counts() == {2}
        # Neither thread keeps others from setting the limit.
        with threadpool_limits(1, "blas"):
            assert counts() == {1}


def test_a_limit_that_the_user_sets_during_a_call_stays(two_threads):
    with ThreadPool():
        threadpool_limits(3, "blas")
    assert counts() == {3}


def test_ctrl_c_at_any_call_or_return(two_threads):
    """Python handles a signal as a function starts, or after a call."""
    with ThreadPool():
        pass
    for stop in itertools.count():
        events = itertools.count()

        def interrupt(frame, event, _, stop=stop, events=events):
            is_ours = frame.f_code.co_filename in (threads.__file__, blas.__file__)
            if is_ours and event != "c_call" and next(events) == stop:
                raise KeyboardInterrupt

        with contextlib.suppress(KeyboardInterrupt):
            pool = [ThreadPool(2)]
            sys.setprofile(interrupt)
            try:
                with pool.pop():
                    pass
            finally:
                sys.setprofile(None)
        assert counts() == {2} and current_pool().size == 1
        if next(events) <= stop:
            break
    assert stop > 30
    # The lock is free for other threads.
    other = threading.Thread(target=blas.serial_blas.release, args=[None], daemon=True)
    other.start()
    other.join(30)
    assert not other.is_alive()


class PerThreadLibrary(threading.local):
    internal_api, filepath, num_threads = "mkl", "libmkl_rt.so", 8

    def set_num_threads(self, count):
        self.num_threads = count


def test_a_limit_for_each_thread_is_set_in_workers_and_restored_where_it_was_set(monkeypatch):
    library, both = PerThreadLibrary(), threading.Barrier(2, timeout=30)
    monkeypatch.setattr(blas.serial_blas, "_libraries", [library])
    monkeypatch.setattr(blas.serial_blas, "_find_libraries", lambda: [library])
    other = ThreadPool()
    with ThreadPoolExecutor(1) as executor:
        with ThreadPool(2):
            assert parallel_map(lambda _: [both.wait(), library.num_threads][1], range(2)) == [1, 1]
            on(executor, other.__enter__)
        assert (library.num_threads, on(executor, lambda: library.num_threads)) == (8, 1)
        on(executor, other.__exit__)
        assert on(executor, lambda: library.num_threads) == 8
