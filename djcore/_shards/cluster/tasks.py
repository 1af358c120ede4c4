"""What runs on the workers. Each task takes parcels and returns one."""

from __future__ import annotations

import pickle
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, SupportsIndex

import cloudpickle
import numpy as np

from ..._kernels import ThreadPool
from ..base import add
from .memory import footprint

WarningRecord = tuple[type[Warning], str]


@dataclass(repr=False, eq=False)
class TaskResult:
    """A value or an error, with the warnings that came on the way to it.

    An error travels as a value, so that the first shard's is raised, not the quickest's.
    """

    value: Any = None
    warned: dict[WarningRecord, None] = field(default_factory=dict)
    error: tuple[Exception, str] | None = None
    #: The bytes to count, where another parcel on this worker counts the rest.
    size: int | None = None

    def __sizeof__(self) -> int:
        return footprint(self.value)[0] if self.size is None else self.size

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        buffers: list[pickle.PickleBuffer] = []
        apart = buffers.append if int(protocol) >= 5 else None
        head = cloudpickle.dumps((self.value, self.warned, self.error), 5, apart)
        return _unpickled, (head, *(pickle.PickleBuffer(buffer.raw()) for buffer in buffers))


def _unpickled(head: bytes, *buffers: Any) -> TaskResult:
    # Dask's own buffers may be unaligned, and one may hold several parcels.
    copies = [np.frombuffer(buffer, np.uint8).copy() for buffer in buffers]
    return TaskResult(*pickle.loads(head, buffers=copies))


def unpickle(data: bytes) -> TaskResult:
    return _attempt(lambda: pickle.loads(data), ())


class _WarningRecorder:
    """Collects each thread's warnings. `catch_warnings` alone is not safe among threads."""

    def __init__(self) -> None:
        self._lock, self._stack = threading.Lock(), ExitStack()
        self._notes: dict[int, dict[WarningRecord, None]] = {}

    @contextmanager
    def into(self, warned: dict[WarningRecord, None]) -> Iterator[None]:
        with self._lock:
            if not self._notes:
                self._stack.enter_context(warnings.catch_warnings())
                warnings.simplefilter("always")
                self._show, warnings.showwarning = warnings.showwarning, self._hear
            self._notes[threading.get_ident()] = warned
        try:
            yield
        finally:
            with self._lock:
                del self._notes[threading.get_ident()]
                if not self._notes:
                    self._stack.close()

    def _hear(self, message: Any, category: type[Warning], *args: Any, **kwargs: Any) -> None:
        if (warned := self._notes.get(threading.get_ident())) is None:
            self._show(message, category, *args, **kwargs)
        else:
            warned[category, str(message)] = None


_recorder = _WarningRecorder()


def _portable(error: Exception) -> Exception:
    try:
        copy: Exception = pickle.loads(cloudpickle.dumps(error))
        if str(copy) == str(error):
            return copy
    except Exception:
        pass
    return RuntimeError(f"{type(error).__name__}: {error}")


def _attempt(work: Callable[[], Any], inputs: Sequence[TaskResult]) -> TaskResult:
    result = TaskResult(
        warned={record: None for task_input in inputs for record in task_input.warned}
    )
    result.error = next((task_input.error for task_input in inputs if task_input.error), None)
    if result.error is None:
        try:
            with _recorder.into(result.warned):
                result.value = work()
        except Exception as error:
            result.error = _portable(error), traceback.format_exc()
    return result


def _item(shape: Any, inputs: Sequence[TaskResult]) -> Any:
    """`shape` is a position among the parcels, or a tuple of shapes."""
    if isinstance(shape, int):
        return inputs[shape].value
    return tuple(_item(part, inputs) for part in shape)


def _call(job: TaskResult | bytes) -> TaskResult:
    return unpickle(job) if isinstance(job, bytes) else job


def load_blocks(function: Callable[..., Any], persisted: bool, *blocks: Any) -> TaskResult:
    """A parcel of a collection's blocks. Dask counts `persisted` ones already."""
    result = _attempt(lambda: function(*blocks), ())
    return _measured(result, blocks if persisted else None)


def _measured(result: TaskResult, source: Any) -> TaskResult:
    size, borrows = footprint(result.value, source)
    result.size = size if borrows else None
    return result


def make(
    job: TaskResult | bytes, threads: int, own: bytes | None, shape: Any, *inputs: TaskResult
) -> TaskResult:
    call = _call(job)

    def work() -> Any:
        function, args = call.value
        first = () if own is None else (pickle.loads(own),)
        with ThreadPool(threads) as pool:
            return function(_item(shape, inputs), pool, *first, *args)

    return _measured(_attempt(work, (*inputs, call)), [task_input.value for task_input in inputs])


def describe(*inputs: TaskResult) -> TaskResult:
    """Each one's bytes, and whether it relies on its source's, without the values."""
    return _attempt(lambda: [(footprint(p.value)[0], p.size is not None) for p in inputs], inputs)


def apply(
    job: TaskResult | bytes, threads: int, fold: bool, shapes: Sequence[Any], *inputs: TaskResult
) -> TaskResult:
    """A list of some neighbouring shards' results; with `fold`, of just their sum."""
    call = _call(job)

    def work() -> list[Any]:
        function, args = call.value
        results: list[Any] = []
        with ThreadPool(threads) as pool:
            for shape in shapes:
                results.append(function(_item(shape, inputs), pool, *args))
                if fold:
                    results = [add(*results)]
        return results

    return _attempt(work, (*inputs, call))


def combine(*inputs: TaskResult) -> TaskResult:
    return _attempt(
        lambda: [add(*(term for task_input in inputs for term in task_input.value))], inputs
    )
