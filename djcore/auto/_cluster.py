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
from ._corpus import BATCH_ROWS, Corpus, ShardBuilder
from ._sampling import ReservoirSample, sampling_rng


@contextlib.contextmanager
def read_on_cluster(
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
        partitions: Shards[Any] = ClusterShards.of(session, plan.partitions)
        if plan.is_svmlight:
            partitions = partitions.map(_chunks, plan)
            plan = plan.with_index_ranges(partitions.collect(_index_range, plan))
        partitions = partitions.map(_read, plan, budget.batch_bytes)
        numbers = ClusterShards.of(session, range(len(partitions)))
        reservoir = partitions.zip(numbers).total(_survey, seed, budget.sample_bytes, all_splits)
        plan.check_labels(reservoir.labels)
        corpus = _ClusterCorpus(partitions, reservoir, f"on the workers of {address}")
        del partitions
        yield corpus


class _ClusterCorpus(Corpus):
    def __init__(
        self, partitions: Shards[list[Data]], reservoir: ReservoirSample, location: str
    ) -> None:
        self._runs, self.reservoir, self.location = partitions, reservoir, location

    def shards(self, builder: ShardBuilder) -> Shards[Batch]:
        partitions = self._runs.map(_recut, builder)
        del self._runs
        sizes = partitions.collect(_sizes)
        self._ends = np.cumsum([n for partition in sizes for n in partition])
        partition_of = [k for k, partition in enumerate(sizes) for _ in partition]
        parts = partitions.select(partition_of).map(
            _part, per_shard=[j for partition in sizes for j in range(len(partition))]
        )
        self._places = parts.map(_places)
        return parts.map(_batch, builder)

    def where(self, row: int) -> str:
        k = int(np.searchsorted(self._ends, row, "right"))
        return self._places.select([k]).collect(_where, int(row - self._ends[k]))[0]


def _plan(files: list[InputFile], pool: ThreadPool, options: dict[str, Any]) -> ReadPlan:
    return ReadPlan.of(files, options)


def _chunks(partition: list[InputFile], pool: ThreadPool, plan: ReadPlan) -> list[Any]:
    return list(plan.chunks(partition))


def _index_range(chunks: list[Any], pool: ThreadPool, plan: ReadPlan) -> tuple[int, int]:
    return plan.index_range(chunks)


def _read(partition: list[Any], pool: ThreadPool, plan: ReadPlan, n_bytes: int) -> list[Data]:
    chunks = partition if plan.is_svmlight else plan.chunks(partition)
    return [replace(d, ids=None) for d in plan.batches(chunks, BATCH_ROWS, n_bytes)]


def _survey(item: tuple[list[Data], int], pool: ThreadPool, seed: int, *args: Any) -> Any:
    batches, rng = item[0], sampling_rng(seed, item[1])
    return add(None, *(ReservoirSample.of(data, rng, *args) for data in batches))


def _recut(batches: list[Data], pool: ThreadPool, builder: ShardBuilder) -> list[Data]:
    return list(builder.shards(batches))


def _sizes(parts: list[Data], pool: ThreadPool) -> list[int]:
    return list(map(len, parts))


def _part(parts: list[Data], pool: ThreadPool, position: int) -> Data:
    return parts[position]


def _places(data: Data, pool: ThreadPool) -> Data:
    return replace(data, X=None, y=None)


def _batch(data: Data, pool: ThreadPool, builder: ShardBuilder) -> Batch:
    return builder.batch(data)


def _where(data: Data, pool: ThreadPool, row: int) -> str:
    return data.where(row)
