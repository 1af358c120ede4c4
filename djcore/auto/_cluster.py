"""A corpus whose files are read, and whose rows are kept, by the workers of a Dask cluster."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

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
    budget = MemoryBudget(options.get("max_memory"))
    files = [InputFile(path, os.path.abspath(path)) for path in paths]
    options = options | {"temp_dir": None}
    with Client(address, set_as_default=False) as client, Session(client) as session:
        [plan] = ClusterShards.of(session, [files]).collect(lambda f: ReadPlan.of(f, options))
        partitions: Shards[Any] = ClusterShards.of(session, plan.partitions)
        if plan.is_svmlight:
            partitions = partitions.map(lambda files, plan: list(plan.chunks(files)), plan)
            ranges = partitions.collect(lambda chunks, plan: plan.index_range(chunks), plan)
            plan = plan.with_index_ranges(ranges)
        partitions = partitions.map(_read, plan, budget.batch_bytes)
        numbered = partitions.zip(ClusterShards.of(session, range(len(partitions))))
        reservoir = numbered.total(_sample, seed, budget.sample_bytes, all_splits)
        plan.check_labels(reservoir.labels)
        corpus = _ClusterCorpus(partitions, reservoir, address)
        del partitions, numbered
        yield corpus


class _ClusterCorpus(Corpus):
    def __init__(self, partitions: Shards[list[Data]], reservoir: ReservoirSample, address: str):
        self._partitions, self.reservoir = partitions, reservoir
        self.location = f"on the workers of {address}"

    def shards(self, builder: ShardBuilder) -> Shards[Batch]:
        # Each partition becomes a list of shards, which are then flattened.
        nested = self._partitions.map(lambda batches: list(builder.shards(batches)))
        del self._partitions
        sizes = nested.collect(lambda parts: list(map(len, parts)))
        self._ends = np.cumsum([n for partition in sizes for n in partition])
        outer = [k for k, partition in enumerate(sizes) for _ in partition]
        inner = [j for partition in sizes for j in range(len(partition))]
        shards = nested.select(outer).map(lambda parts, j: parts[j], per_shard=inner)
        self._locations = shards.map(lambda data: replace(data, X=None, y=None))
        return shards.map(lambda data: builder.batch(data))

    def where(self, row: int) -> str:
        k = int(np.searchsorted(self._ends, row, "right"))
        from_end = int(row - self._ends[k])
        return str(self._locations.select([k]).collect(lambda data: data.where(from_end))[0])


def _read(partition: list[Any], plan: ReadPlan, n_bytes: int) -> list[Data]:
    chunks = partition if plan.is_svmlight else plan.chunks(partition)
    return [replace(d, ids=None) for d in plan.batches(chunks, BATCH_ROWS, n_bytes)]


def _sample(item: tuple[list[Data], int], seed: int, *args: Any) -> Any:
    batches, rng = item[0], sampling_rng(seed, item[1])
    return add(None, *(ReservoirSample.of(data, rng, *args) for data in batches))
