"""Temporary files: replacing a file all at once, and removing what a killed process left."""

import contextlib
import errno
import os
import platform
import re
import secrets
import stat
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# A draft changes all the time while it is being written.
_MAX_DRAFT_IDLE_SECONDS = 3600


def _pid_scope() -> str:
    """Equal among processes that see each other's ids. Machines and containers may share a disk."""
    scope = platform.node()
    with contextlib.suppress(OSError):
        scope += Path("/proc/sys/kernel/random/boot_id").read_text()
        scope += os.readlink("/proc/self/ns/pid")
    return f"{zlib.crc32(os.fsencode(scope)):08x}"


def temporary_name() -> str:
    """A new name that says which process it belongs to."""
    return f"djcore-{_pid_scope()}-{os.getpid()}-{secrets.token_hex(8)}"


def remove_abandoned(
    folder: str, form: str, max_idle_seconds: float, remove: Callable[[str], None]
) -> None:
    """Remove each entry whose process is gone. Its name is `form` with a `temporary_name` for {}.

    Where the process cannot be looked up, the entry must be unchanged for `max_idle_seconds`.
    """
    prefix, suffix = map(re.escape, form.split("{}"))
    pattern = re.compile(rf"{prefix}djcore-(?:([0-9a-f]{{8}})-(\d{{1,9}})-)?[0-9a-f]{{16}}{suffix}")
    with contextlib.suppress(OSError):
        for found in filter(None, map(pattern.fullmatch, os.listdir(folder))):
            path = os.path.join(folder, found[0])
            with contextlib.suppress(OSError):
                if os.name == "posix" and found[1] == _pid_scope():
                    try:
                        os.kill(int(found[2]), 0)
                    except ProcessLookupError:
                        remove(path)
                elif time.time() - os.lstat(path).st_mtime > max_idle_seconds:
                    remove(path)


@contextlib.contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A binary file that takes the place of `path` if the block ends without an error.

    A link is followed, and a file keeps its permissions. A device or a pipe is written in place.
    """
    name = os.fspath(path)
    try:
        old = os.stat(name)
    except FileNotFoundError:
        old = None
    if not os.path.basename(name) or (old is not None and not stat.S_ISREG(old.st_mode)):
        with open(name, "wb") as file:
            yield file
        return
    if old is not None and not os.access(name, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), name)
    target = os.path.realpath(name)
    folder = os.path.dirname(target)
    remove_abandoned(folder, ".{}.tmp", _MAX_DRAFT_IDLE_SECONDS, os.unlink)
    temporary = os.path.join(folder, f".{temporary_name()}.tmp")
    try:
        with open(temporary, "xb") as file:
            if old is not None:
                _copy_access(old, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.filename == temporary:
            raise OSError(error.errno, error.strerror, name) from None
        if isinstance(error, OSError) and error.errno in _DISK_FULL and error.filename is None:
            error.filename = name
        raise
    # The new name lasts through a power cut only once its folder is on the disk.
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _copy_access(old: os.stat_result, temporary: str) -> None:
    # Some file systems have neither owners nor modes.
    for owner in (old.st_uid, -1):
        with contextlib.suppress(AttributeError, OSError):
            os.chown(temporary, owner, old.st_gid)
            break
    with contextlib.suppress(OSError):
        os.chmod(temporary, stat.S_IMODE(old.st_mode))
