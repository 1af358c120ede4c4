"""A progress bar for long work that lies far below the estimator and its `verbose`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

# Unasked, a bar appears only on a terminal, and only after this long.
_DELAY_SECONDS = 3.0
_shown: ContextVar[bool | None] = ContextVar("shown", default=None)


@contextmanager
def showing_progress(shown: bool) -> Iterator[None]:
    """Always or never show the bars, in this thread."""
    token = _shown.set(shown)
    try:
        yield
    finally:
        _shown.reset(token)


@contextmanager
def progress_bar(total: int, name: str, unit: str) -> Iterator[Callable[[int], Any]]:
    """A function that advances it."""
    shown = _shown.get()
    if total < 2 or not (sys.stderr and sys.stderr.isatty() if shown is None else shown):
        yield lambda _: None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, desc=name, unit=unit, delay=0 if shown else _DELAY_SECONDS) as bar:
        yield bar.update
