"""The limits on memory and on unpacking, which data files and model files share."""

import contextlib
import os
import re
from collections.abc import Iterator
from contextvars import ContextVar
from numbers import Integral
from pathlib import Path
from typing import Any

from ._errors import TooLargeError, format_size

#: A file may unpack to this size, however small it is.
FREE_EXPANSION = 1 << 30
#: Past that, by default, it may unpack to this many times its size.
MAX_EXPANSION = 200

_allowed_bytes: ContextVar[int | None] = ContextVar("allowed_bytes", default=None)


def parse_size(value: Any) -> Any:
    """The bytes in a string such as "512M" or "1.5GiB". Anything else is returned as it is."""
    text = value.upper() if isinstance(value, str) else ""
    found = re.fullmatch(r"(\d{1,30}(?:\.\d+)?) ?([KMGT]?)I?B?", text)
    return int(float(found[1]) * 1024 ** " KMGT".index(found[2] or " ")) if found else value


def _cgroup_limit_files(process: Path) -> Iterator[Path]:
    """Those of the process's control group, in version 1 or 2, and of each group above it."""
    groups, mounts = (os.fsdecode((process / n).read_bytes()) for n in ("cgroup", "mountinfo"))
    for kind, controllers, name in (
        ("cgroup2 ", "", "memory.max"),
        (r"cgroup .*\bmemory\b", r"[^:]*\bmemory\b[^:]*", "memory.limit_in_bytes"),
    ):
        for group in map(Path, re.findall(rf"(?m)^\d+:{controllers}:(.*)", groups)):
            for root, mount in re.findall(rf"(?m)^\S+ \S+ \S+ (\S+) (\S+) .*- {kind}", mounts):
                # A container's mount shows only its own part of the tree.
                inner = group.relative_to(root) if group.is_relative_to(root) else Path()
                yield from (Path(mount, part, name) for part in (inner, *inner.parents))


def _machine_memory() -> int:
    """The least of the machine's memory, its control groups' and this process's."""
    limits = []
    with contextlib.suppress(AttributeError, ImportError, OSError, ValueError):
        import resource

        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with contextlib.suppress(OSError, ValueError):
        for path in _cgroup_limit_files(Path("/proc/self")):
            with contextlib.suppress(OSError, ValueError):
                limits.append(int(path.read_text()))
    return min((limit for limit in limits if limit > 0), default=16 << 30)


def memory_limit(given: Any) -> int:
    """The bytes that `--memory` allows. None and 0 are the machine's memory."""
    limit = parse_size(given) or _machine_memory()
    if not (isinstance(limit, Integral) and int(limit) >= 1):
        raise ValueError(
            f"--memory must be a whole number, 1 or more, or a size such as 512M; got {limit!r}."
        )
    return int(limit)


def memory_message(what: str, n_bytes: float, limit: int) -> str:
    """The message for something that needs more than the limit."""
    return (
        f"{what} would take at least {format_size(min(n_bytes, 1e300))}, and there is "
        f"{format_size(limit)} of memory. --memory lifts the limit."
    )


@contextlib.contextmanager
def limit_memory(n_bytes: int) -> Iterator[None]:
    """Within it, `check_memory` allows this much in place of the machine's memory."""
    token = _allowed_bytes.set(n_bytes)
    try:
        yield
    finally:
        _allowed_bytes.reset(token)


def check_memory(n_bytes: float, what: str, advice: str) -> None:
    """Refuse what needs at least `n_bytes`, if the machine has less."""
    # Asking the system takes as long as a small prediction.
    if n_bytes > 1 << 26 and n_bytes > (limit := _allowed_bytes.get() or _machine_memory()):
        raise TooLargeError(
            f"{what} would take at least {format_size(n_bytes)}, and there is "
            f"{format_size(limit)} of memory. {advice}."
        )
