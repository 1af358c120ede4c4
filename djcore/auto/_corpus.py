"""Rows that are too many for memory, and the one pass that reads them onto the disk."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from .._shards import Batch, Disk, Shards
from ..io import Data, concat_batches, drained, sized_batches
from ..text import Vectorizer
from ._budget import MemoryBudget, work
from ._fitting import targets
from ._model import Model
from ._splits import marked
from ._survey import ReservoirSample, key_stream

BATCH_ROWS = 50_000


class Preparation(NamedTuple):
    """Turns rows that were read into rows for an estimator. It can be pickled."""

    model: Model
    #: Whether to keep only the rows marked "train", and only those with a label.
    is_split: bool
    labelled: bool
    vectorizers: list[Vectorizer]
    n_components: int
    #: The memory that one shard may take while it is worked on.
    shard_bytes: int

    def shards(self, batches: Iterable[Data]) -> Iterator[Data]:
        """The rows that count, joined or cut into runs of a good size. None is empty."""
        held: list[Data] = []
        n_bytes = 0
        for part, cost in chain.from_iterable(map(self._parts, batches)):
            if held and n_bytes + cost > self.shard_bytes:
                yield concat_batches(held)
                held, n_bytes = [], 0
            held.append(part)
            n_bytes += cost
        if held:
            yield concat_batches(held)

    def batch(self, data: Data) -> Batch:
        """Of one of `shards`."""
        return Batch(self.model.rows(data), targets(self.model.estimator, data))

    def _parts(self, data: Data) -> Iterator[tuple[Data, int]]:
        kept = marked(data, "train") if self.is_split else np.ones(len(data), bool)
        if self.labelled:
            kept &= False if data.y is None else np.not_equal(data.y, None)  # type: ignore[call-overload]
        data = replace(data.subset(kept), ids=None, splits=None)
        if data.y is None:
            data.y = np.full(len(data), None)
        cost, rows = work(data, self.vectorizers, self.n_components), np.arange(len(data))
        n = min(1 + 4 * cost // self.shard_bytes, len(data))
        for start, stop in pairwise(len(data) * k // max(n, 1) for k in range(n + 1)):
            yield data.subset((start <= rows) & (rows < stop)), cost // n


class Corpus(ABC):
    """Rows that are not in this process's memory: all that `fit_corpus` needs of their keeper.

    A keeper reads the files in batches that share one schema. It supplies `survey`, the sum of
    `ReservoirSample.of(batch, rng, budget.sample, all_splits)` over them, and `shards`. The model is
    chosen and tuned here, on the survey's sample.
    """

    survey: ReservoirSample
    #: For the user, after "The rows are kept".
    place: str

    @abstractmethod
    def shards(self, preparation: Preparation) -> Shards[Batch]:
        """`preparation.batch(data)` for each `data` in `preparation.shards(batches)`.

        It is called once. The batches may be passed all together, or in runs.
        """

    @abstractmethod
    def where(self, row: int) -> str:
        """The place in its file of a row of the shards, counted through them all."""


class _OnDisk(Corpus):
    def __init__(
        self, disk: Disk, batches: Iterable[Data], survey: Callable[..., ReservoirSample]
    ) -> None:
        self._disk, self.place = disk, f"in {disk.folder}, since a fit to them would pass --memory"
        self._waiting: list[Any] = []
        self._places: list[tuple[int, Any]] = []
        for k, batch in enumerate(batches):
            self.survey = self.survey + survey(batch) if k else survey(batch)
            self._waiting.append(disk.put(replace(batch, ids=None)))

    def shards(self, preparation: Preparation) -> Shards[Batch]:
        def batch(data: Data) -> Batch:
            self._places.append((len(data), self._disk.put(replace(data, X=None, y=None))))
            return preparation.batch(data)

        # Each batch's files go as soon as its shard is written.
        batches = map(self._disk.get, drained(self._waiting))
        return self._disk.shards(map(batch, preparation.shards(batches)))

    def where(self, row: int) -> str:
        for n_rows, parcel in self._places:
            if row < n_rows:
                return str(self._disk.get(parcel).where(row))
            row -= n_rows
        raise IndexError(row)


@contextlib.contextmanager
def gathered(
    paths: Any,
    options: dict[str, Any],
    *,
    vectorizer: dict[str, Any],
    tuned: bool,
    all_splits: bool,
    seed: int,
    threads: int,
    refusal: str | None = None,
) -> Iterator[Data | Corpus]:
    """Read the files once: into memory if a fit to them would have room, and else onto the disk.

    `options` are those of `read`, and `vectorizer` that of `choose`. `refusal` is why the rows
    may not go onto the disk.
    """
    budget = MemoryBudget(options.get("max_memory"))
    batches = sized_batches(paths, options, BATCH_ROWS, budget.batch)
    held: list[Data] = []
    needed, classes, vectorizers = 0, set[str | None](), [Vectorizer(**vectorizer)]
    for batch in batches:
        held.append(batch)
        classes.update(() if batch.y is None else batch.y.tolist())
        needed += work(batch, vectorizers, len(classes), tuned and not refusal)
        if needed > budget.spare:
            break
    else:
        del batch
        yield concat_batches(list(drained(held)))
        return
    if refusal:
        raise budget.refusal(batch, f"the rows need more. {refusal}")

    rng = key_stream(seed)

    def survey(batch: Data) -> ReservoirSample:
        return ReservoirSample.of(batch, rng, budget.sample, all_splits)

    with Disk(budget.shards, threads, options.get("temp_dir")) as disk:
        yield _OnDisk(disk, chain(drained(held), batches), survey)
