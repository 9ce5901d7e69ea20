"""From distances to the probability of each class.

A class's probability falls as a power of 1 + its *margin*: its distance less the least, over the size of the winner's
usual residual. Gross errors add about the same to every distance and leave that size alone, so they change little.
With two classes the size is fixed, since scikit-learn wants the probability to follow the decision function.
"""

import zlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._arrays import Floats
from ._index import Index, weighted_index

# The samples that are held out: this share of each class, and at most so many, or so many values.
_HELD_OUT, _MOST_HELD, _MOST_VALUES = 1 / 4, 1000, 3_000_000
# The nearest classes that each of them is compared with: this many, or more while the values fitted stay so few.
_NEAREST, _MOST_FITTED = 4, 10_000_000
# With nothing to hold out, and the bounds of the search.
_DEFAULT_SHARPNESS, _SHARPNESS_RANGE = 2.0, (1e-3, 1e4)
# The values that are explained at a time.
_TOGETHER = 1 << 22


class Samples(NamedTuple):
    values: NDArray[Any]
    classes: NDArray[Any]
    weights: Floats | None

    def part(self, chosen: NDArray[Any]) -> "Samples":
        return Samples(
            self.values[chosen], self.classes[chosen], None if self.weights is None else self.weights[chosen]
        )

    def distinct(self) -> "Samples":
        """Copies merged into weights, in an order that does not depend on the given one, and is as good as random."""
        rows = np.ascontiguousarray(self.values).reshape(len(self.values), -1)
        keys = [
            (own, zlib.crc32(row.data), zlib.adler32(row.data)) for own, row in zip(self.classes, rows, strict=True)
        ]
        _, firsts, copies = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        weights = np.bincount(copies.ravel(), self.weights).astype(np.float64)
        return self.part(firsts)._replace(weights=None if (weights == 1).all() else weights)

    def subspaces(self, rank: int, robust: bool, threads: int) -> Index:
        return weighted_index(self.values, self.classes, self.weights, rank, robust, threads)


class Calibration(NamedTuple):
    sharpness: float = _DEFAULT_SHARPNESS
    size: float | None = None
    """That of the residuals, where it is fixed."""

    def probabilities(self, index: Index, queries: Any, distances: Floats, threads: int) -> Floats:
        """From the `distances` of `queries` to every class. Where those are NaN, so are these."""
        if self.size:
            return _shares(_log_margins(distances, self.size), self.sharpness)
        sizes, counts = _residual_sizes(index, queries, distances.argmin(1), threads)
        # Even independent residuals give no more certainty than their number. With none, the fit is exact.
        sharpness = np.where(counts > 0, np.minimum(self.sharpness, counts), self.sharpness)
        return _shares(_log_margins(distances, sizes), sharpness[:, np.newaxis])


def _residual_sizes(index: Index, queries: Any, winners: NDArray[Any], threads: int) -> tuple[Floats, Floats]:
    """For each query, its median residual times their number, and that number."""
    rows, (sizes, counts) = queries.reshape(len(queries), -1), np.empty((2, len(queries)))
    step = max(1, _TOGETHER // rows.shape[1])
    for part in (slice(start, start + step) for start in range(0, len(rows), step)):
        errors = np.abs(index.explain(rows[part], winners[part], threads=threads).residual)
        # Values that are hidden, or that the fit passes through, say nothing of the noise. They sort last.
        counted = (errors > 1e-9 * np.abs(np.ma.getdata(rows[part]))) & ~np.ma.getmaskarray(rows[part])
        ordered, count = np.sort(np.where(counted, errors, np.inf)), counted.sum(1)
        usual = np.take_along_axis(ordered, count[:, np.newaxis] // 2, 1)[:, 0]
        sizes[part], counts[part] = np.where(count > 0, usual, 0) * count, count
    return sizes, counts


def _log_margins(distances: Floats, sizes: Floats | float) -> Floats:
    """The logarithm keeps far classes in order, and never quite rules one out."""
    leads = distances - distances.min(1, keepdims=True)
    return np.asarray(np.log1p(leads / np.maximum(sizes, 1e-9 * distances.max(1) + 1e-300)[:, np.newaxis]))


def _shares(log_margins: Floats, sharpness: Floats | float, counts: Floats | float = 1) -> Floats:
    odds = counts * np.exp(-sharpness * log_margins)
    return np.asarray(odds / odds.sum(1, keepdims=True))


def calibrated(samples: Samples, rank: int, robust: bool, threads: int) -> Calibration:
    """The one with the least log loss on some of the `distinct` samples, against subspaces of the others."""
    size, sizes = samples.values[0].size, np.bincount(samples.classes)
    share = min(_HELD_OUT, min(_MOST_HELD, max(_MOST_VALUES // size, 50)) / len(samples.classes))
    places = np.arange(len(samples.classes))
    is_held = (np.floor((places + 1) * share) > np.floor(places * share)) & (sizes[samples.classes] > 1)
    index, held = samples.part(~is_held).subspaces(rank, robust, threads), samples.part(is_held)
    queries = np.ma.masked_invalid(held.values.reshape(-1, size))
    held = held.part(usable := queries.count(axis=1) > rank)
    if len(index) < 2 or not usable.any():
        return Calibration(
            size=float(np.nansum(np.abs(samples.values[0], dtype=float))) / 10 or 1 if len(sizes) == 2 else None
        )
    k = min(len(index), max(_NEAREST, _MOST_FITTED // held.values.size))
    hits = index.search(queries[usable], k, threads=threads)
    # The last of them also stands for the others, which are further off.
    counts = np.append(np.ones(k - 1), 1 + (len(index) - k) / 2)
    residuals = _residual_sizes(index, queries[usable], hits.labels[:, 0], threads)[0]
    fixed = float(max(np.median(residuals), 1e-3 * np.median(hits.distances[:, 1]))) or 1 if len(sizes) == 2 else None
    logs = _log_margins(hits.distances, fixed or residuals)
    # A true class that is not among the nearest counts as the last of them. And as in Platt's method, a little of each
    # sample is the runner-up's, or samples that are all named rightly would ask for certainty.
    is_true = hits.labels == held.classes[:, np.newaxis]
    own = np.where(is_true.any(1), (logs * is_true).sum(1), logs[:, -1])
    aim = np.average(own + (logs[:, 1] - own) / (len(own) + 2), weights=held.weights)
    low, high = _SHARPNESS_RANGE
    for _ in range(50):
        # The loss is convex, and is least where the expected log margin is the observed one.
        middle = float(np.sqrt(low * high))
        expected = np.average((_shares(logs, middle, counts) * logs).sum(1), weights=held.weights)
        low, high = (middle, high) if expected > aim else (low, middle)
    return Calibration(middle, fixed)
