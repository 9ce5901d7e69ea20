"""The shards that a worker has open, and how it tells that one has been replaced."""

import errno
import os
import threading
from typing import NamedTuple, TypeAlias

import psutil  # type: ignore[import-untyped]
from dask.system import CPU_COUNT
from distributed.system import MEMORY_LIMIT

from .. import _core, _storage
from .._executor import Local

Stamp: TypeAlias = tuple[int, int, bytes]

_MOST_SHARDS = 1024
# A shard on a share keeps a descriptor, of which a process may have as few as 256.
_MOST_REMOTE = 128
# What searches need of such shards is read into a worker's own memory: at one a core, half the machine's.
_MOST_BYTES = MEMORY_LIMIT // (2 * CPU_COUNT)


class ShardReplacedError(OSError):
    """A shard changed on disk while a call was using it."""

    @classmethod
    def at(cls, path: str) -> "ShardReplacedError":
        return cls(f"{path}: the shard keeps changing while it is being searched")


class _Opened(NamedTuple):
    stamp: Stamp
    shard: Local
    remote: bool


# By path, with the most recently used last.
_opened: dict[str, _Opened] = {}
_lock = threading.Lock()


def stamp_of(path: str) -> Stamp:
    """What tells one version of a file from another. Its last bytes are a checksum of all the rest."""
    _storage.refresh(os.path.dirname(path))
    try:
        with open(path, "rb") as file:
            status = os.fstat(file.fileno())
            file.seek(max(0, status.st_size - 4))
            return status.st_size, status.st_mtime_ns, file.read()
    except OSError as error:
        raise ShardReplacedError.at(path) if error.errno == errno.ESTALE else error from None


def open_shard(path: str, stamp: Stamp) -> Local:
    """The version `stamp` of a shard, if that is still the one on disk."""
    with _lock:
        opened = _opened.get(path)
    try:
        if opened is None or opened.stamp != stamp:
            forget([path])
            opened = _Opened(stamp, Local.load(path, True, None, as_shard=True), _core.is_remote(path))
        current = stamp_of(path) == stamp
    except FileNotFoundError:
        current = False
    with _lock:
        _opened.pop(path, None)
        if not current or opened is None:
            raise ShardReplacedError.at(path)
        _make_room(opened.remote)
        _opened[path] = opened
    return opened.shard


def _make_room(for_remote: bool) -> None:
    if len(_opened) >= _MOST_SHARDS:
        del _opened[next(iter(_opened))]
    remote = [path for path in _opened if _opened[path].remote] if for_remote else []
    for dropped, path in enumerate(remote):
        memory = psutil.Process().memory_info()
        if memory.rss - getattr(memory, "shared", 0) <= _MOST_BYTES and len(remote) - dropped < _MOST_REMOTE:
            return
        del _opened[path]


def forget(paths: list[str]) -> None:
    """Close shards, so that deleting them frees their disk space."""
    with _lock:
        for path in paths:
            _opened.pop(path, None)
