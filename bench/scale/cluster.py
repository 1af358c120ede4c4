"""800,000 rows sorted by class on two Dask workers, beside one machine, and with failures."""

from __future__ import annotations

import multiprocessing
import os
import pickle
import signal
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait
from scipy import sparse

from djcore import JointDensityClassifier
from djcore._data.batches import read_training_set
from djcore._fitting.joint import JointSettings
from djcore._kernels.threads import ThreadPool
from djcore.training.shard_objective import ShardObjective

from ..options import options
from ..race import Laps
from ..report import figures, in_fresh_process, ratio, seconds, spread, table
from . import synthetic

_ROWS, _BLOCKS, _TIGHT = 800_000, 2, 1e-9


def _on_workers(folder: Path) -> Any:
    """The workers read the blocks, so they can read them again."""
    meta, shape = sparse.csr_array((0, 0), dtype=np.float32), (_ROWS // _BLOCKS, synthetic.N_WORDS)
    read = (dask.delayed(sparse.load_npz)(str(folder / f"{k}.npz")) for k in range(_BLOCKS))
    return da.concatenate([da.from_delayed(block, shape, meta=meta) for block in read])


def _model(folder: Path) -> Any:
    return JointDensityClassifier(
        loss="log", tol=_TIGHT, checkpoint=folder / "state", checkpoint_every=0
    )


def _kill_in_mid_fit(folder: Path, pid: int) -> None:
    """Once the checkpoint shows five iterations."""
    deadline = time.monotonic() + 300
    while time.monotonic() < deadline:
        time.sleep(0.1)
        if (folder / "state").exists():
            with np.load(folder / "state") as saved:
                if len(saved.get("0.history", ())) > 5:
                    return os.kill(pid, signal.SIGKILL)
    raise TimeoutError("The fit did not reach five iterations.")


def _fit_as_a_client(address: str, folder: Path, y: Any) -> None:
    with Client(address):
        _model(folder).fit(_on_workers(folder).persist(), y)


def _failures(client: Client, folder: Path, blocks: Any, y: Any) -> Iterator[tuple[str, Any]]:
    arguments = client.scheduler.address, folder, y
    process = multiprocessing.get_context("spawn").Process(target=_fit_as_a_client, args=arguments)
    process.start()
    assert process.pid
    _kill_in_mid_fit(folder, process.pid)
    process.join()
    assert (folder / "state").exists()
    yield "The fit killed, and resumed", _model(folder).fit(blocks, y)

    pids = set(client.run(os.getpid).values())
    threading.Thread(target=_kill_in_mid_fit, args=(folder, min(pids)), daemon=True).start()
    model = _model(folder).fit(blocks, y)
    assert min(pids) not in client.run(os.getpid).values()
    yield "A worker killed in mid-fit", model


def _iteration(X: Any, y: Any, n_jobs: int) -> tuple[float, int, int]:
    """The seconds of an evaluation, and the bytes that go out and come back."""
    model = JointDensityClassifier(loss="log")
    with ThreadPool(n_jobs):
        settings = JointSettings.of(model)
        objective = settings.objective(settings.problem(read_training_set(X, y, None)))
        theta = np.random.default_rng(0).normal(0, 0.1, objective.size).astype(objective.dtype)
        at = objective.unpack(theta)
        sums = objective.shards.total(ShardObjective.sums, at)
        whole = seconds(lambda: objective(theta, np.empty_like(theta)), 5)
    return whole, len(pickle.dumps(at)), len(pickle.dumps(sums))


def _one_machine(folder: Path, y: Any, tol: float) -> tuple[float, Any]:
    X = sparse.vstack([sparse.load_npz(folder / f"{k}.npz") for k in range(_BLOCKS)])
    # Starting a LocalCluster sets OMP_NUM_THREADS=1 here, which n_jobs=-1 would obey.
    model = JointDensityClassifier(loss="log", tol=tol, n_jobs=2)
    return seconds(lambda: model.fit(X, y)), model


def _by_turns(folder: Path, blocks: Any, y: Any, tol: float) -> dict[str, Laps]:
    """One machine gets a process of its own, since the scheduler's threads would slow it here."""
    times: tuple[list[float], list[float]] = [], []
    shared = JointDensityClassifier(loss="log", tol=tol)
    for _ in range(options.repeats):
        taken, alone = in_fresh_process(_one_machine, folder, y, tol)[0]
        times[0].append(taken)
        times[1].append(seconds(lambda: shared.fit(blocks, y)))
    return {"One machine": Laps(times[0], alone), "Two workers": Laps(times[1], shared)}


def run() -> None:
    X, y = synthetic.corpus(_ROWS)
    X, y, test = X[np.argsort(y, kind="stable")], np.sort(y), synthetic.corpus(20_000, seed=2)[0]
    workers = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with (
        tempfile.TemporaryDirectory() as name,
        LocalCluster(**workers, dashboard_address=None, silence_logs=50) as cluster,
        Client(cluster) as client,
    ):
        folder, step = Path(name), _ROWS // _BLOCKS
        for k in range(_BLOCKS):
            sparse.save_npz(folder / f"{k}.npz", X[k * step : (k + 1) * step], compressed=False)
        wait(blocks := _on_workers(folder).persist())
        # The workers' imports are no part of a fit.
        JointDensityClassifier(loss="log", tol=1).fit(blocks, y)

        def rows() -> Iterator[list[Any]]:
            for tol in (1e-4, _TIGHT):
                laps = _by_turns(folder, blocks, y, tol)
                alone, shared = laps.values()
                P = alone.result.predict_proba(test)
                for place, (times, model) in laps.items():
                    gap = f"{abs(model.predict_proba(test) - P).max():.1e}"
                    yield [
                        f"{place}, tol={tol:g}",
                        model.n_iter_,
                        spread(times),
                        ratio(times, alone.seconds),
                        gap,
                    ]
            for failure, model in _failures(client, folder, blocks, y):
                same = np.array_equal(model.parameters_, shared.result.parameters_)
                gap = f"{abs(model.predict_proba(test) - P).max():.1e}"
                yield [failure, model.n_iter_, "", "", gap + ", the same bits" * same]

        header = [
            "Fit",
            "Iterations",
            "Seconds",
            "Times one machine",
            "Largest change in a probability",
        ]
        table("Synthetic corpus: two workers", header, rows())
        costs = [(k, *_iteration(given, y, k)) for given, k in ((X, 1), (X, 2), (blocks, 1))]
    places = "One thread", "Two threads", "Two workers of one thread"
    cells = [
        [place, figures(1e3 * whole), *(figures(size / 1e6, 2) if k == 2 else "" for size in sizes)]
        for k, (place, (_, whole, *sizes)) in enumerate(zip(places, costs, strict=True))
    ]
    header = ["An evaluation on", "Milliseconds", "MB to each worker", "MB from each block"]
    table("Synthetic corpus: one iteration", header, cells)
