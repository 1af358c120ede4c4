"""A corpus whose files are read, and whose rows are kept, by the workers of a Dask cluster."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._kernels import ThreadPool
from .._shards import Batch, Shards, add
from ..io import Data, InputFile, ReadPlan
from ._budget import MemoryBudget
from ._corpus import BATCH_ROWS, Corpus, Preparation
from ._survey import ReservoirSample, key_stream


@contextlib.contextmanager
def on_cluster(
    address: str, paths: Sequence[str], options: dict[str, Any], *, all_splits: bool, seed: int
) -> Iterator[Corpus]:
    """`options` are those of `read`. The workers must find the files at the same paths."""
    if "-" in paths:
        raise ValueError("With --scheduler the workers read the files, so DATA cannot be '-'.")
    if options.get("labels") is not None:
        raise ValueError("With --scheduler each file must hold its own labels; omit --labels.")
    try:
        from distributed import Client

        from .._shards import ClusterShards, Session
    except ImportError:
        raise ImportError("--scheduler needs Dask: pip install 'djcore[dask]'.") from None
    budget, files = (
        MemoryBudget(options.get("max_memory")),
        [InputFile(p, os.path.abspath(p)) for p in paths],
    )
    with Client(address, set_as_default=False) as client, Session(client) as session:
        [plan] = ClusterShards.of(session, [files]).collect(_plan, options | {"temp_dir": None})
        runs: Shards[Any] = ClusterShards.of(session, plan.partitions)
        if plan.is_svmlight:
            runs = runs.map(_chunks, plan)
            plan = plan.with_index_ranges(runs.collect(_index_range, plan))
        runs = runs.map(_read, plan, budget.batch)
        numbers = ClusterShards.of(session, range(len(runs)))
        survey = runs.zip(numbers).total(_survey, seed, budget.sample, all_splits)
        plan.check_labels(survey.labels)
        corpus = _OnCluster(runs, survey, f"on the workers of {address}")
        del runs
        yield corpus


class _OnCluster(Corpus):
    def __init__(self, runs: Shards[list[Data]], survey: ReservoirSample, place: str) -> None:
        self._runs, self.survey, self.place = runs, survey, place

    def shards(self, preparation: Preparation) -> Shards[Batch]:
        runs = self._runs.map(_recut, preparation)
        del self._runs
        sizes = runs.collect(_sizes)
        self._ends = np.cumsum([n for run in sizes for n in run])
        owners = [k for k, run in enumerate(sizes) for _ in run]
        parts = runs.select(owners).map(
            _part, per_shard=[j for run in sizes for j in range(len(run))]
        )
        self._places = parts.map(_places)
        return parts.map(_batch, preparation)

    def where(self, row: int) -> str:
        k = int(np.searchsorted(self._ends, row, "right"))
        return self._places.select([k]).collect(_where, int(row - self._ends[k]))[0]


def _plan(files: list[InputFile], pool: ThreadPool, options: dict[str, Any]) -> ReadPlan:
    return ReadPlan.of(files, options)


def _chunks(run: list[InputFile], pool: ThreadPool, plan: ReadPlan) -> list[Any]:
    return list(plan.chunks(run))


def _index_range(chunks: list[Any], pool: ThreadPool, plan: ReadPlan) -> tuple[int, int]:
    return plan.index_range(chunks)


def _read(run: list[Any], pool: ThreadPool, plan: ReadPlan, n_bytes: int) -> list[Data]:
    chunks = run if plan.is_svmlight else plan.chunks(run)
    return [replace(d, ids=None) for d in plan.batches(chunks, BATCH_ROWS, n_bytes)]


def _survey(item: tuple[list[Data], int], pool: ThreadPool, seed: int, *args: Any) -> Any:
    batches, rng = item[0], key_stream(seed, item[1])
    return add(None, *(ReservoirSample.of(data, rng, *args) for data in batches))


def _recut(batches: list[Data], pool: ThreadPool, preparation: Preparation) -> list[Data]:
    return list(preparation.shards(batches))


def _sizes(parts: list[Data], pool: ThreadPool) -> list[int]:
    return list(map(len, parts))


def _part(parts: list[Data], pool: ThreadPool, position: int) -> Data:
    return parts[position]


def _places(data: Data, pool: ThreadPool) -> Data:
    return replace(data, X=None, y=None)


def _batch(data: Data, pool: ThreadPool, preparation: Preparation) -> Batch:
    return preparation.batch(data)


def _where(data: Data, pool: ThreadPool, row: int) -> str:
    return data.where(row)
