"""What runs on the workers. Each task takes `TaskResult`s and returns one."""

from __future__ import annotations

import pickle
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, SupportsIndex

import cloudpickle
import numpy as np
from dask.sizeof import sizeof

from ..._kernels import ThreadPool
from ..base import add, map_leaves
from ..memory import allocations, children

WarningRecord = tuple[type[Warning], str]


@dataclass(repr=False, eq=False)
class TaskResult:
    """A value or an error, with the warnings that were issued on the way to it.

    An error travels as a value, so that the first shard's is raised, not the quickest's.
    """

    value: Any = None
    warned: dict[WarningRecord, None] = field(default_factory=dict)
    #: The exception and its formatted traceback.
    error: tuple[Exception, str] | None = None
    #: The bytes to count, where another result on this worker counts the rest.
    unshared_bytes: int | None = None

    def __sizeof__(self) -> int:
        if self.unshared_bytes is not None:
            return self.unshared_bytes
        return sum(_sizes(self.value).values())

    def sharing(self, source: Any) -> TaskResult:
        """Stop counting the memory of `source`, which must then be kept, if this holds most."""
        sizes, source_sizes = _sizes(self.value), _sizes(source)
        shared = sum(size for key, size in sizes.items() if key in source_sizes)
        if 2 * shared > sum(source_sizes.values()):
            self.unshared_bytes = sum(sizes.values()) - shared
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        buffers: list[pickle.PickleBuffer] = []
        out_of_band = buffers.append if int(protocol) >= 5 else None
        head = cloudpickle.dumps((self.value, self.warned, self.error), 5, out_of_band)
        return _rebuild, (head, *(pickle.PickleBuffer(buffer.raw()) for buffer in buffers))


def _rebuild(head: bytes, *buffers: Any) -> TaskResult:
    # Dask's buffers may be unaligned, and one may hold several results.
    copies = [np.frombuffer(buffer, np.uint8).copy() for buffer in buffers]
    return TaskResult(*pickle.loads(head, buffers=copies))


def _sizes(value: Any) -> dict[int, int]:
    """The bytes of each object that a value keeps alive. Dask does not look inside our classes."""
    objects = allocations(value).items()
    return {key: sys.getsizeof(item) if children(item) else sizeof(item) for key, item in objects}


class _WarningRecorder:
    """Collects each thread's warnings. `catch_warnings` alone is not thread-safe."""

    def __init__(self) -> None:
        self._lock, self._stack = threading.Lock(), ExitStack()
        self._by_thread: dict[int, dict[WarningRecord, None]] = {}

    @contextmanager
    def into(self, records: dict[WarningRecord, None]) -> Iterator[None]:
        with self._lock:
            if not self._by_thread:
                self._stack.enter_context(warnings.catch_warnings())
                warnings.simplefilter("always")
                self._show, warnings.showwarning = warnings.showwarning, self._record
            self._by_thread[threading.get_ident()] = records
        try:
            yield
        finally:
            with self._lock:
                del self._by_thread[threading.get_ident()]
                if not self._by_thread:
                    self._stack.close()

    def _record(self, message: Any, category: type[Warning], *args: Any, **kwargs: Any) -> None:
        if (records := self._by_thread.get(threading.get_ident())) is None:
            self._show(message, category, *args, **kwargs)
        else:
            records[category, str(message)] = None


_recorder = _WarningRecorder()


def _picklable(error: Exception) -> Exception:
    try:
        copy: Exception = pickle.loads(cloudpickle.dumps(error))
        if str(copy) == str(error):
            return copy
    except Exception:
        pass
    return RuntimeError(f"{type(error).__name__}: {error}")


def _capture(work: Callable[[], Any], inputs: Sequence[TaskResult] = ()) -> TaskResult:
    """Run `work`, unless an input failed. The inputs' warnings and first error are passed on."""
    result = TaskResult(warned={record: None for given in inputs for record in given.warned})
    result.error = next((given.error for given in inputs if given.error), None)
    if result.error is None:
        try:
            with _recorder.into(result.warned):
                result.value = work()
        except Exception as error:
            result.error = _picklable(error), traceback.format_exc()
    return result


def _nested(nesting: Any, inputs: Sequence[TaskResult]) -> Any:
    remaining = iter(inputs)
    return map_leaves(lambda _: next(remaining).value, nesting)


def unpickle(data: TaskResult | bytes) -> TaskResult:
    """The pickled value, unless an earlier task has unpickled it already."""
    return _capture(lambda: pickle.loads(data)) if isinstance(data, bytes) else data


def load_block(join: Callable[..., Any], is_persisted: bool, *chunks: Any) -> TaskResult:
    """A block of rows from a collection's chunks. Dask counts persisted chunks already."""
    result = _capture(lambda: join(*chunks))
    return result.sharing(chunks) if is_persisted else result


def map_shard(
    call: TaskResult | bytes, n_threads: int, first_args: bytes, nesting: Any, *inputs: TaskResult
) -> TaskResult:
    """One shard of `Shards.map`. `call` holds the function and the arguments for all shards."""
    unpickled = unpickle(call)

    def work() -> Any:
        function, args = unpickled.value
        args = (*pickle.loads(first_args), *args)
        with ThreadPool(n_threads):
            return function(_nested(nesting, inputs), *args)

    return _capture(work, (*inputs, unpickled)).sharing([given.value for given in inputs])


def apply(
    call: TaskResult | bytes, n_threads: int, is_summed: bool, nesting: Any, *inputs: TaskResult
) -> TaskResult:
    """A list of some neighbouring shards' results; with `is_summed`, of just their sum."""
    unpickled = unpickle(call)

    def work() -> list[Any]:
        function, args = unpickled.value
        results: list[Any] = []
        with ThreadPool(n_threads):
            for item in _nested(nesting, inputs):
                results.append(function(item, *args))
                if is_summed:
                    results = [add(*results)]
        return results

    return _capture(work, (*inputs, unpickled))


def add_results(*inputs: TaskResult) -> TaskResult:
    """A list of just the sum of the inputs' lists."""
    return _capture(lambda: [add(*(term for given in inputs for term in given.value))], inputs)


def measure(*inputs: TaskResult) -> TaskResult:
    """Each input's bytes, and whether it shares memory with its source."""
    return _capture(
        lambda: [(sum(_sizes(x.value).values()), x.unshared_bytes is not None) for x in inputs],
        inputs,
    )
