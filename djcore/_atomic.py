"""Replaces a file all at once, or not at all."""

import contextlib
import errno
import os
import secrets
import stat
from collections.abc import Iterator
from typing import IO

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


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
    temporary = os.path.join(folder, f".djcore-{secrets.token_hex(8)}.tmp")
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
