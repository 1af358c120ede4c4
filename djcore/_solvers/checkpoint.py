"""Keeps the state of a fit in a file, so that a fit that was killed can go on."""

import contextlib
import json
import os
import time
import zipfile
import zlib
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .._atomic import atomic_write

State: TypeAlias = dict[str, Any]

_FORMAT = "djcore checkpoint 2"


def rng_state(rng: np.random.Generator) -> str:
    return json.dumps(rng.bit_generator.state)


def restore_rng(rng: np.random.Generator, state: Any) -> None:
    rng.bit_generator.state = json.loads(str(state))


def checksum(*arrays: Any) -> int:
    """Of arrays of integers, such as those that give the order of a matrix's rows."""
    total = 0
    for array in arrays:
        total = zlib.crc32(np.ascontiguousarray(array).data, total)
    return total


class Checkpoint:
    """Holds each of a fit's runs in turn: a finished one's result, and the last one's solver."""

    def __init__(self, path: str | os.PathLike[str], every: float) -> None:
        self.path, self._every = os.fspath(path), every
        self._saved: list[State] = self._read()
        self._finished: list[State] = []
        self._due, self.n_saves = time.monotonic() + every, 0
        if not self._saved:
            # A path that cannot be written should fail now, and not an hour from now.
            self._write([])

    def _read(self) -> list[State]:
        try:
            if not os.path.getsize(self.path):
                return []
            with open(self.path, "rb") as file, np.load(file, allow_pickle=False) as arrays:
                if arrays["format"] != _FORMAT:
                    raise ValueError
                runs: list[State] = [{} for _ in range(int(arrays["runs"]))]
                for key in set(arrays) - {"format", "runs"}:
                    run, name = key.split(".")
                    runs[int(run)][name] = arrays[key]
                return runs
        except FileNotFoundError:
            return []
        except (ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile):
            raise self.error("is damaged, or is no checkpoint of this release of djcore") from None

    def _write(self, runs: list[State]) -> None:
        arrays = {f"{k}.{name}": value for k, run in enumerate(runs) for name, value in run.items()}
        with atomic_write(self.path) as file:
            np.savez(file, format=_FORMAT, runs=len(runs), **arrays)

    def error(self, problem: str) -> ValueError:
        return ValueError(f"{self.path} {problem}. Delete it, or give the checkpoint another name.")

    def resumed(self) -> State | None:
        """What was saved of the run that begins now."""
        position = len(self._finished)
        return self._saved[position] if position < len(self._saved) else None

    def forget_resumed(self) -> None:
        """So that a solver that takes over in this run finds nothing saved."""
        del self._saved[len(self._finished) :]

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def save_if_due(self, state: Callable[[], State]) -> None:
        if self.is_due:
            self._write([*self._finished, state()])
            self._due, self.n_saves = time.monotonic() + self._every, self.n_saves + 1

    def finish(self, state: State) -> None:
        self._finished.append(state)

    def close(self, *, done: bool) -> None:
        """After an error the file stays, if it holds anything."""
        with contextlib.suppress(OSError, ValueError):
            if done or not self._read():
                os.remove(self.path)
