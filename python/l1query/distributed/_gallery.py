"""The client's picture of a set of shards at one moment."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import UnknownLabelError
from ._tasks import Shard, Summary


class Gallery:
    """Shards that are known to fit together."""

    def __init__(self, summaries: Sequence[Summary]) -> None:
        self.summaries = summaries
        filled = [summary for summary in summaries if len(summary.labels)]
        shaped = filled or [summary for summary in summaries if summary.shape]
        self.shape = shaped[0].shape if shaped else None
        self.scaled = any(summary.scaled for summary in summaries)
        self.places: dict[Any, tuple[int, int]] = {}
        """Each label's shard, and its rank."""
        for number, summary in enumerate(summaries):
            if len(summary.labels):
                _check_match(summary, filled[0])
            for label, rank in zip(summary.labels.tolist(), summary.ranks.tolist(), strict=True):
                if label in self.places:
                    other = summaries[self.places[label][0]].shard.path
                    raise ValueError(f"label {label!r} is in two shards: {other} and {summary.shard.path}")
                self.places[label] = number, rank
        self.labels = _joined([summary.labels for summary in filled])

    def place(self, label: Any) -> tuple[int, int]:
        if isinstance(label, bool | float) or label not in self.places:
            raise UnknownLabelError(f"label {label!r} is not in any shard")
        return self.places[label]

    def scope(self, among: list[Any] | None) -> tuple[list[Shard], int, int]:
        """The shards that hold any of `among`, and the number and highest rank of those subspaces."""
        if among is None:
            filled = [summary for summary in self.summaries if len(summary.labels)]
            rank = max((int(summary.ranks.max()) for summary in filled), default=0)
            return [summary.shard for summary in filled], len(self.labels), rank
        by_shard: dict[int, list[Any]] = {}
        labels = dict.fromkeys(among)
        for label in labels:
            by_shard.setdefault(self.place(label)[0], []).append(label)
        shards = [self.summaries[number].shard._replace(among=by_shard[number]) for number in sorted(by_shard)]
        return shards, len(labels), max((self.places[label][1] for label in labels), default=0)


def _joined(parts: list[NDArray[Any]]) -> NDArray[Any]:
    """The labels of all the shards. One shard's long labels do not widen those of the rest."""
    if not parts:
        return np.empty(0, np.int64)
    padded = max(part.itemsize for part in parts) * sum(map(len, parts))
    wasteful = padded > max(4 * sum(part.nbytes for part in parts), 1 << 20)
    return np.concatenate(parts, dtype=object if wasteful else None)


def _check_match(summary: Summary, first: Summary) -> None:
    path, other = summary.shard.path, first.shard.path
    if summary.shape != first.shape:
        raise ValueError(f"shard {path} has shape {summary.shape}, but {other} has shape {first.shape}")
    if (summary.labels.dtype.kind == "i") != (first.labels.dtype.kind == "i"):
        raise ValueError(f"shards {path} and {other} do not match: one has int labels and the other strings")
