"""Shards on disk bound their memory, and keep no more files than they need."""

import errno
import os
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from djcore._kernels.threads import current_pool
from djcore._shards import spill
from djcore._shards.disk import Disk


def used(disk):
    disk.delete_unused(retry=True)
    return sum(path.stat().st_size for path in Path(disk.folder).iterdir())


def same(item):
    return item


def test_views_and_arguments_are_not_written_again(tmp_path):
    n, model = 100_000, {"weights": np.ones(100_000)}
    with Disk(1 << 30, 1, tmp_path) as disk:
        first = disk.shards(
            (np.arange(n) + k, np.zeros(n), [f"{k:99}" for k in range(999)]) for k in range(4)
        )
        before = used(disk)
        second = first.map(
            lambda x, m: (x[0][::-2], np.array(x[2], object), m, m["weights"][1:]),
            model,
        )
        third = second.zip(first).map(lambda pair, k: (*pair[0], k), per_shard="abcd")
        assert used(disk) < before + 5000
        del first, second
        assert 4 * 8 * n < used(disk) < 0.55 * before
        for k, item in enumerate(third.select([3, 0]).collect(same)):
            assert_array_equal(item[0], np.arange(n)[::-2] + [3, 0][k])
            assert item[2] is model and np.shares_memory(item[3], model["weights"])
            assert item[4] == "da"[k]
        del third
        assert used(disk) == 0


@pytest.mark.parametrize(("memory", "n_threads"), [(1, 1), (7_000_000, 2), (1 << 30, 4)])
def test_memory_bounds_the_shards_at_work(memory, n_threads, tmp_path):
    together, threads = threading.Barrier(n_threads, timeout=20), set()

    def meet(item):
        threads.add(threading.get_ident())
        together.wait()
        return current_pool().size

    with Disk(memory, 4, tmp_path) as disk:
        sizes = disk.shards(np.zeros(100_000) for _ in range(8)).collect(meet)
    assert len(threads) == n_threads
    assert set(sizes) == {4 if n_threads == 1 else 1}


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt, SystemExit])
def test_an_error_stops_the_work_and_removes_the_folder(error, tmp_path):
    called = []

    def fail(k):
        called.append(k)
        time.sleep(0.02 * (k == 3))
        if k == 3 or (k > 3 and error is ValueError):
            raise error(k)
        return np.zeros(100_000)

    with pytest.raises(error, match="3"), Disk(1 << 30, 3, tmp_path) as disk:
        disk.shards(range(50)).map(fail)
    assert max(called) < 6
    assert not os.listdir(tmp_path)


def test_a_full_disk_is_named(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left")

    monkeypatch.setattr(spill, "open", full, raising=False)
    refused = pytest.raises(OSError, match=r"No space left.*--temp-dir")
    with refused as caught, Disk(1, 1, tmp_path) as disk:
        disk.shards([1])
    assert caught.value.filename == str(tmp_path)
    assert not os.listdir(tmp_path)


def test_a_file_that_cannot_be_deleted_is_tried_again_and_at_last_named(tmp_path, monkeypatch):
    def in_use(*_, **__):
        raise PermissionError(errno.EACCES, "In use")

    with Disk(1, 1, tmp_path) as disk:
        kept = disk.shards([1])
        before = os.listdir(disk.folder)
        with monkeypatch.context() as patch:
            patch.setattr(os, "unlink", in_use)
            kept.map(same)
            assert kept.collect(same) == [1] and len(os.listdir(disk.folder)) == 2
        assert kept.collect(same) == [1] and os.listdir(disk.folder) == before
    warned = pytest.warns(UserWarning, match="djcore-.* could not be deleted")
    with warned, monkeypatch.context() as patch, Disk(1, 1, tmp_path) as disk:
        patch.setattr(os, "unlink", in_use)
        disk.shards([1])
