"""What runs on the workers. A task needs only its arguments and the shard's file, so Dask can repeat it anywhere."""

from typing import Any, NamedTuple

from .. import _core
from .._arrays import Label
from .._executor import Request
from ._cache import Stamp, open_shard, stamp_of


class Shard(NamedTuple):
    """One version of a shard's file."""

    path: str
    stamp: Stamp


class Summary(NamedTuple):
    """What the client has to know of a shard."""

    shard: Shard
    message: bytes
    scaled: bool
    size: int


def summarise(path: str, known: Stamp | None) -> Summary | None:
    """The shard at `path`, or None if it is still the `known` version."""
    shard = Shard(path, stamp_of(path))
    if shard.stamp == known:
        return None
    opened = open_shard(*shard)
    return Summary(shard, opened.gallery.summary(path), opened.notes["scaled"], len(opened.catalog()))


def make_part(queries: Any, mask: Any, first: int) -> Request:
    # Dask runs one task per thread already.
    return Request(queries, mask, threads=1, first=first)


def advance(shard: Shard, assignment: bytes, part: Request, round: int, merged: bytes | None, last: Any) -> Any:
    return _core.advance(open_shard(*shard).gallery, assignment, part, round, merged, last and last["memos"])


def basis(shard: Shard, label: Label) -> Any:
    return open_shard(*shard).basis(label)
