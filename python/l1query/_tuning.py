"""Choosing the Cauchy sketch's settings from example queries."""

import math
import time
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._progress import Progress, reporter
from ._results import Tuning

if TYPE_CHECKING:
    from ._index import Index

_MAX_TRIALS = 3
_MAX_DIMS = 6
# The recall on new queries should be within this of the target, but for a risk of _RISK.
_SHORTFALL = 0.02
_RISK = 0.05


@dataclass(frozen=True)
class _Costs:
    """A model of a search's time, in matrix entries read. It is not measured, so that tuning is repeatable."""

    count: int
    dimension: int
    rank: int

    def regression(self, rows: int) -> float:
        pivoting = 4 * min(rows, 200) * self.rank**2
        return 4000 + pivoting + 8 * rows * self.rank

    def trial(self, dim: int) -> float:
        return dim * self.dimension / 4 + self.count * self.regression(dim)

    def ranking(self, nominees: float) -> float:
        # Most nominees are dropped by bounds, after reading part of their basis.
        return nominees * (2000 + self.dimension * self.rank / 2)


def tune(
    index: "Index", queries: ArrayLike, recall: float, seed: int, threads: int | None, progress: Progress
) -> Tuning:
    """The body of `Index.tune`."""
    if not 0 < recall <= 1:
        raise ValueError(f"recall must be above 0 and at most 1, not {recall}")
    trial_index, batch, report = index.copy(), index._as_batch(queries, "queries"), reporter(progress)
    if not len(trial_index):
        raise ValueError("there is nothing to tune: the index is empty")
    count, _ = trial_index._request(batch, None, None, threads, None).lengths("queries")
    if count == 0:
        raise ValueError("queries is empty: tune needs examples of what will be searched for")
    batch = batch[np.newaxis] if count is None else batch
    costs = _Costs(len(trial_index), math.prod(batch.shape[1:]), max(1, int(trial_index.ranks.max())))
    steps = _MAX_DIMS + 2

    started = time.perf_counter()
    nearest = trial_index.search(batch, threads=threads).labels
    exact_seconds = time.perf_counter() - started
    labels = trial_index.labels
    by_label = np.argsort(labels)
    truth = by_label[np.searchsorted(labels, nearest, sorter=by_label)]
    # A third of the queries is held back from the choice. At random, since they often come sorted.
    order = np.random.default_rng(0).permutation(len(batch))
    judging, picking = np.split(order, [(len(order) + 1) // 3])

    least_cost, budget = math.inf, 2 * costs.count * costs.regression(costs.dimension)
    for step in range(_MAX_DIMS):
        dim = (2 * costs.rank + 2) << step
        affordable = int(min(_MAX_TRIALS, least_cost / costs.trial(dim), budget / costs.trial(dim)))
        if step and not affordable:
            break
        if report:
            report(1 + step, steps)
        trial_index.build_sketch(dim, max(1, affordable), seed, threads=threads)
        budget -= max(1, affordable) * costs.trial(dim)
        # The first trials of a sketch are the sketch of fewer trials.
        for trials, places in enumerate(_places(trial_index, batch, truth, threads).T, 1):
            candidates = min(_candidates_for(places[picking], recall), costs.count)
            nominees = costs.count * (1 - (1 - candidates / costs.count) ** trials)
            if (cost := trials * costs.trial(dim) + costs.ranking(nominees)) < least_cost:
                least_cost, best = cost, (dim, trials, candidates, places[judging])

    dim, trials, candidates, judged = best
    trial_index.build_sketch(dim, trials, seed, candidates=candidates, threads=threads)
    sample = batch[order[:200]]
    started = time.perf_counter()
    trial_index.search(sample, method="cauchy", threads=threads)
    slowdown = (time.perf_counter() - started) / len(sample) / (exact_seconds / len(batch))
    if report:
        report(steps, steps)
    index.build_sketch(dim, trials, seed, candidates=candidates, threads=threads)
    _warn(len(batch), recall, slowdown)
    return Tuning(dim, trials, candidates, float(np.mean(judged <= candidates)) if len(judged) else math.nan)


def _places(index: "Index", batch: NDArray[Any], truth: NDArray[Any], threads: int | None) -> NDArray[Any]:
    """(Q, trials): the best place, from 1, that the true nearest has in the trials up to each."""
    places, size = [], max(1, 1_000_000 // len(index))
    for start in range(0, len(batch), size):
        distances = index.sketch_distances(batch[start : start + size], threads=threads)
        true_at = truth[start : start + size, :, np.newaxis]
        own = np.take_along_axis(distances, true_at, axis=2)
        ahead = (distances < own) | ((distances == own) & (np.arange(len(index)) < true_at))
        places.append(1 + ahead.sum(axis=2))
    return np.minimum.accumulate(np.concatenate(places), axis=1)


def _candidates_for(places: NDArray[Any], recall: float) -> int:
    """The fewest nominees that reach `recall` on `places`, with a margin for there being only so many."""
    # The most misses that a setting with the least acceptable recall would be unlikely to get away with.
    count, rate = len(places), min(1 - recall + _SHORTFALL / 2, 0.999)
    misses = np.arange(1, count + 1)
    ratios = np.log((count - misses + 1) / misses * rate / (1 - rate))
    chances = np.exp(count * math.log1p(-rate) + np.concatenate([[0], np.cumsum(ratios)]))
    allowed = min(int(np.searchsorted(np.cumsum(chances), _RISK, side="right")) - 1, int((1 - recall) * count))
    return int(np.sort(places)[-1 - allowed]) if allowed >= 0 else math.ceil(1.5 * places.max())


def _warn(count: int, recall: float, slowdown: float) -> None:
    enough = max(30, math.ceil(math.log(_RISK) / math.log(max(recall - _SHORTFALL, 0.01))))
    if count < enough:
        message = f"{count} queries are too few to tell a recall of {recall}: give at least {enough}"
        warnings.warn(message, stacklevel=4)
    if slowdown > 1:
        message = f"the exact method is faster on these queries: the tuned Cauchy search takes {slowdown:.1f}× as long"
        warnings.warn(message, stacklevel=4)
