"""POSIX file locks, which cluster file systems honour across nodes and the kernel drops when their holder dies.

`filelock` does not serve here: it uses `flock`, and the tasks of a job array each lock one byte of the same file.
"""

import errno
import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import IO

from .errors import Failure, UserError

# The kernel's lock belongs to the whole process, so threads need a lock of their own for each file.
_thread_locks: dict[Path, Lock] = {}


class Busy(UserError):
    """Another run holds the lock."""


def try_lock(file: IO, byte: int | None = None) -> bool:
    """Lock an open file, or one byte of it, until it is closed. Return False if another process holds the lock.

    Raise `OSError` on a file system without locks.
    """
    length, start = (0, 0) if byte is None else (1, byte)
    try:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, length, start)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EAGAIN):
            raise
        return False
    return True


@contextmanager
def locked(path: Path, part: int | None = None) -> Iterator[None]:
    """Hold a lock file, or raise `Busy`.

    With `part`, lock only that byte. This keeps out a whole run and a second copy of the part, but no other part.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    thread_lock = _thread_locks.setdefault(path.resolve(), Lock())
    if not thread_lock.acquire(blocking=False):
        raise Busy("it is already running in this process. Wait for that run.")
    try:
        with path.open("a+", encoding="utf-8") as file:
            _acquire(file, part)
            file.truncate(0)
            file.write(f"process {os.getpid()} on {socket.gethostname()}")
            file.flush()
            yield
            file.truncate(0)
    finally:
        thread_lock.release()


def _acquire(file: IO[str], byte: int | None) -> None:
    try:
        acquired = try_lock(file, byte)
    except OSError as error:
        raise Failure(
            f"{file.name} cannot be locked: {error.strerror}. Put the store on a file system with locks."
        ) from error
    if not acquired:
        file.seek(0)
        raise Busy(f"it is already running ({file.read() or 'just started'}). Wait for that run, or stop it.")
