"""Building and calibrating from samples that are read a few at a time."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

from numpy.typing import NDArray

from ._index import Index
from ._progress import Reporter
from ._queries import Searchable

# Enough to place a 5% threshold to about one point.
_CALIBRATION_SAMPLES = 600


class Source(Protocol):
    """Labelled samples that stay on disk until they are read."""

    @property
    def groups(self) -> Mapping[Any, Sequence[Any]]:
        """What to pass to `read` for each label's samples."""

    def read(self, items: Sequence[Any], threads: int | None = None, /) -> NDArray[Any]:
        """The samples, along a leading axis."""


def enrol(
    index: Index,
    source: Source,
    groups: Mapping[Any, Sequence[Any]],
    rank: int,
    threads: int | None,
    report: Reporter | None,
) -> None:
    """Add a subspace for each label of `groups`, holding one label's samples at a time."""
    for done, (label, items) in enumerate(groups.items(), 1):
        index.add_samples(source.read(items, threads), [label] * len(items), rank, threads=threads)
        if report:
            report(done, len(groups))


def calibrate(
    index: Searchable, source: Source, false_accept: float, threads: int | None, report: Reporter | None
) -> int:
    """Calibrate on an even spread of the samples, and return how many that was."""
    samples = [(label, item) for label, items in source.groups.items() for item in items]
    count = min(len(samples), _CALIBRATION_SAMPLES)
    chosen = [samples[pick * len(samples) // count] for pick in range(count)]
    size = max(8, *map(len, source.groups.values()))

    def batches() -> Iterator[tuple[NDArray[Any], Sequence[Any]]]:
        for start in range(0, count, size):
            labels, items = zip(*chosen[start : start + size], strict=True)
            yield source.read(items, threads), labels
            if report:
                report(start + len(items), count)

    index.calibrate_batches(batches(), false_accept, threads=threads)
    return count
