"""What runs on the workers. A task needs only its arguments and the shard's file, so Dask can repeat it anywhere."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._request import Request
from .._results import Explanation
from ._cache import Stamp, open_shard, stamp_of

Work: TypeAlias = tuple[int, int]
"""Bounds computed and regressions solved."""


class Shard(NamedTuple):
    """One version of a shard's file, and the labels to search in it."""

    path: str
    stamp: Stamp
    among: list[Any] | None = None


class Summary(NamedTuple):
    """What the client has to know of a shard."""

    shard: Shard
    labels: NDArray[Any]
    ranks: NDArray[np.int64]
    shape: tuple[int, ...] | None
    scaled: bool


class Part(NamedTuple):
    """Some of a call's queries."""

    queries: NDArray[Any]
    mask: NDArray[Any] | None
    leave_out: list[Any] | None
    first: int

    def request(self, core: _core.Index, among: list[Any] | None = None) -> Request:
        # Dask runs one task per thread already.
        return Request(core, self.queries, self.mask, among, 1, None, self.leave_out, self.first)

    def to(self, shard: Shard) -> Request:
        return self.request(open_shard(shard.path, shard.stamp)._core, shard.among)


def make_part(queries: NDArray[Any], mask: NDArray[Any] | None, leave_out: list[Any] | None, first: int) -> Part:
    return Part(queries, mask, leave_out, first)


def summarise(path: str, known: Stamp | None) -> Summary | None:
    """The shard at `path`, or None if it is still the `known` version."""
    shard = Shard(path, stamp_of(path))
    if shard.stamp == known:
        return None
    index = open_shard(path, shard.stamp)
    return Summary(shard, index.labels, index.ranks, index.shape, index.scaled)


def survey(shard: Shard, part: Part, k: int, radius: float) -> tuple[list[bytes], list[list[float]], Work]:
    (states, uppers), bounds, regressions = _core.survey(part.to(shard), k, radius)
    return states, uppers, (bounds, regressions)


def shared_radii(uppers: list[list[list[float]]], k: int, radius: float) -> list[float]:
    """For each query, a distance that `k` subspaces in all the shards together are known to be within."""
    merged = (sorted(bound for bounds in of_query for bound in bounds) for of_query in zip(*uppers, strict=True))
    return [min(radius, bounds[k - 1]) if len(bounds) >= k else radius for bounds in merged]


def resume(
    shard: Shard, part: Part, k: int, surveyed: tuple[list[bytes], object, Work], radii: list[float]
) -> tuple["_core._Found", Work]:
    states, _, before = surveyed
    found, bounds, regressions = _core.resume(part.to(shard), k, states, radii)
    return found, (before[0] + bounds, before[1] + regressions)


def advance_masks(shard: Shard, part: Part, rank: int, states: list[bytes] | None) -> list[bytes]:
    return _core.advance_masks(part.to(shard), rank, states)


def merge_masks(states: list[list[bytes]]) -> list[bytes]:
    return _core.merge_masks(states)


def choose_masks(shard: Shard, part: Part, rank: int, states: list[bytes]) -> NDArray[np.bool_]:
    return _core.choose_masks(part.to(shard), rank, states)


def explain(shard: Shard, query: NDArray[Any], label: Any, mask: NDArray[Any] | None) -> Explanation:
    return open_shard(shard.path, shard.stamp).explain(query, label, mask=mask)
