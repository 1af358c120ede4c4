"""Rows that are too many for memory, and the one pass that reads them onto the disk."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from .._shards import Batch, Disk, Shards
from ..io import Data, concat_batches, drained, sized_batches
from ..text import Vectorizer
from ._budget import (
    MemoryBudget,
    default_vectorizer,
    fit_bytes,
    is_slow_to_tune,
    score_bytes,
    scores_in_memory,
    tuning_bytes,
)
from ._fitting import targets
from ._model import Model
from ._sampling import ReservoirSample, sampling_rng
from ._splits import label_counts, labelled_mask, split_mask

BATCH_ROWS = 50_000


class ShardBuilder(NamedTuple):
    """Turns batches that were read into shards for an estimator. It can be pickled."""

    model: Model
    #: Whether to keep only the rows marked "train", and only those with a label.
    has_train_split: bool
    labelled: bool
    vectorizers: list[Vectorizer]
    scores_per_row: int
    #: The memory that one shard may take while it is worked on.
    shard_bytes: int

    def shards(self, batches: Iterable[Data]) -> Iterator[Data]:
        """The training rows, regrouped to about `shard_bytes` each. None is empty."""
        buffered: list[Data] = []
        n_bytes = 0
        for part, cost in chain.from_iterable(map(self._parts, batches)):
            if buffered and n_bytes + cost > self.shard_bytes:
                yield concat_batches(buffered)
                buffered, n_bytes = [], 0
            buffered.append(part)
            n_bytes += cost
        if buffered:
            yield concat_batches(buffered)

    def batch(self, data: Data) -> Batch:
        """X and y for one result of `shards`."""
        return Batch(self.model.rows(data), targets(self.model.estimator, data))

    def _parts(self, data: Data) -> Iterator[tuple[Data, int]]:
        kept = split_mask(data, "train") if self.has_train_split else np.ones(len(data), bool)
        if self.labelled:
            kept &= labelled_mask(data)
        data = replace(data.subset(kept), ids=None, splits=None)
        if data.y is None:
            data.y = np.full(len(data), None)
        cost, rows = fit_bytes(data, self.vectorizers, self.scores_per_row), np.arange(len(data))
        n = min(1 + 4 * cost // self.shard_bytes, len(data))
        for start, stop in pairwise(len(data) * k // max(n, 1) for k in range(n + 1)):
            yield data.subset((start <= rows) & (rows < stop)), cost // n


class Corpus(ABC):
    """Rows that are on disk or on a cluster, with a sample of them in memory."""

    #: The sum of `ReservoirSample.of` over the batches.
    reservoir: ReservoirSample
    #: For the user, after "The rows are kept".
    location: str

    @abstractmethod
    def shards(self, builder: ShardBuilder) -> Shards[Batch]:
        """`builder.batch(data)` for each `data` in `builder.shards(batches)`. Call it once."""

    @abstractmethod
    def where(self, row: int) -> str:
        """The file and line of a row, numbered through all the shards."""


class _DiskCorpus(Corpus):
    def __init__(self, disk: Disk, spilled: list[Any], reservoir: ReservoirSample) -> None:
        self._disk, self._spilled, self.reservoir = disk, spilled, reservoir
        self.location = f"in {disk.folder}, since a fit to them would pass --memory"
        #: For each shard, its number of rows and their spilled line numbers.
        self._locations: list[tuple[int, Any]] = []

    def shards(self, builder: ShardBuilder) -> Shards[Batch]:
        def batch(data: Data) -> Batch:
            self._locations.append((len(data), self._disk.put(replace(data, X=None, y=None))))
            return builder.batch(data)

        # Each batch's files are deleted as soon as its shard is written.
        batches = map(self._disk.get, drained(self._spilled))
        return self._disk.shards(map(batch, builder.shards(batches)))

    def where(self, row: int) -> str:
        for n_samples, spilled in self._locations:
            if row < n_samples:
                return str(self._disk.get(spilled).where(row))
            row -= n_samples
        raise IndexError(row)


@contextlib.contextmanager
def read_or_spill(
    paths: Any,
    options: dict[str, Any],
    *,
    vectorizer: dict[str, Any],
    model: str | None,
    fast: bool,
    time_budget: float | None,
    all_splits: bool,
    seed: int,
    threads: int,
    memory_only_reason: str | None = None,
) -> Iterator[Data | Corpus]:
    """Read the files once: into memory if a fit to them would have room, and else onto the disk.

    `options` are those of `read`, and the next four those of `choose`. With `memory_only_reason`,
    rows that do not fit in memory are an error that gives that reason.
    """
    budget = MemoryBudget(options.get("max_memory"))
    batches = sized_batches(paths, options, BATCH_ROWS, budget.batch_bytes)
    buffered: list[Data] = []
    classes, vectorizers = set[str | None](), [Vectorizer(**vectorizer)]
    n_samples = row_bytes = 0
    is_joint = model in (None, "joint") and not memory_only_reason
    for batch in batches:
        buffered.append(batch)
        classes.update(label_counts(batch))
        n_samples, row_bytes = n_samples + len(batch), row_bytes + fit_bytes(batch, vectorizers, 0)
        needed = row_bytes + score_bytes(n_samples, scores_in_memory(len(classes), is_joint))
        too_slow = is_joint and not time_budget and is_slow_to_tune(n_samples, len(classes))
        tuned = not (fast or memory_only_reason or batch.multilabel or too_slow)
        if tuned:
            needed = tuning_bytes(needed)
        elif is_joint and not vectorizer:
            # The default for short texts has n-grams, which `tuning_bytes` allows for.
            default = default_vectorizer(batch, n_samples, len(classes))
            extra = fit_bytes(batch, [default], 0) - fit_bytes(batch, vectorizers, 0)
            needed += extra * n_samples // len(batch)
        if needed > budget.available:
            break
    else:
        del batch
        yield concat_batches(list(drained(buffered)))
        return
    if memory_only_reason:
        raise budget.error(batch, f"the rows need more. {memory_only_reason}")

    rng, reservoir, spilled = sampling_rng(seed), None, []
    with Disk(budget.cache_bytes, threads, options.get("temp_dir")) as disk:
        for batch in chain(drained(buffered), batches):
            part = ReservoirSample.of(batch, rng, budget.sample_bytes, all_splits)
            reservoir = part if reservoir is None else reservoir + part
            spilled.append(disk.put(replace(batch, ids=None)))
        assert reservoir is not None
        del batch, part  # The generator's locals would stay in memory throughout the fit.
        yield _DiskCorpus(disk, spilled, reservoir)
