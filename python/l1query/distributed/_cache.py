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
# The last recogniser, by the stamps of its files.
_joined: list[tuple[dict[str, Stamp], _core.Recognizer]] = []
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


def open_recognizer(files: dict[str, Stamp]) -> _core.Recognizer:
    """The one in these versions of a roster and its shards, if they are still those on disk."""
    with _lock:
        core = next((core for stamps, core in _joined if stamps == files), None)
        _joined.clear()
    roster, *shards = files
    if core is None:
        core = _core.Recognizer.join(roster, shards, True)["recognizer"]
    if replaced := [path for path, stamp in files.items() if stamp_of(path) != stamp]:
        raise ShardReplacedError.at(replaced[0])
    # On a share it would gather every part that was ever read, and on Windows it would block the next change.
    if _storage.can_replace_while_mapped() and not _core.is_remote(roster):
        with _lock:
            _joined[:] = [(files, core)]
    return core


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
