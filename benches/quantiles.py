"""Quantile regression against the fastest exact peer, and `QuantileRegressor` against scikit-learn's."""

import sys
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from l1query import lad
from l1query.sklearn import QuantileRegressor
from sklearn import linear_model

from . import regression
from .measure import at_least, at_most, duration, number, once, peak_growth, row, table
from .peers import Problem, peer_repeats, peer_time, peer_time_apart
from .tables import TABLES

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import awkward

QUANTILES = (0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99)
NINETEEN = np.arange(1, 20) / 20
# With how many of the generator's pairs of a matrix and a response each shape meets.
SHAPES = {(30, 1): 126, (30, 5): 126, (30, 20): 126, (100, 9): 126, (120, 100): 126, (300, 30): 126, (300, 100): 126}
SHAPES |= {(1000, 9): 126, (1000, 100): 63, (3000, 100): 42, (750, 500): 21, (5000, 50): 42, (10_000, 500): 14}
SHAPES |= {(30_000, 10): 42, (100_000, 30): 14, (1_000_000, 1): 14, (1_000_000, 10): 14}


def our_time(A: np.ndarray, b: np.ndarray, quantile: object) -> float:
    return float(np.median([once(lad, A, b, quantile, threads=1) for _ in range(3 if A.size < 3e6 else 1)]))


def tables() -> None:
    table(
        "Real tables, as a multiple of the fastest exact peer; the target is 8×",
        "table",
        "ours at τ = 0.5",
        *map(str, QUANTILES),
        "19 at once; 30×",
    )
    ratios = []
    for name, load in TABLES.items():
        A, b = load()
        # The preprocessing solver draws a sample, so its time varies.
        problems = [(A, b)] * (3 if A.size < 3e6 else 1)
        peers = {tau: peer_time(problems, tau) for tau in {*QUANTILES, *NINETEEN}}
        ours = {tau: our_time(A, b, tau) for tau in QUANTILES}
        own = [peers[tau] / ours[tau] for tau in QUANTILES]
        ratios += [value for value in own if np.isfinite(value)]
        # Where no peer is exact, it counts as its quickest on any other quantile.
        together = sum(min(peers.values()) if np.isinf(peers[tau]) else peers[tau] for tau in NINETEEN)
        cells = [at_least(value, 8)[0] if np.isfinite(value) else "no peer" for value in own]
        row(
            f"{name}, {len(A):,}×{A.shape[1]}",
            duration(ours[0.5]),
            *cells,
            at_least(together / our_time(A, b, NINETEEN), 30)[0],
        )
    print("\nThe geometric mean is {} (target {}).".format(*at_least(float(np.exp(np.log(ratios).mean())), 20)))


def generated(shape: tuple[int, int], count: int, blemished: bool) -> Iterator[tuple[awkward.Problem, float]]:
    """Matrices and responses in pairs, spread evenly over both, at τ = 0.5 and 0.9 in turn."""
    matrices, responses, blemishes = list(awkward.MATRICES), list(awkward.RESPONSES), list(awkward.BLEMISHES)[1:]
    for at in range(count):
        kinds = matrices[at % len(matrices)], responses[at % len(responses)]
        blemish = blemishes[(at + at // len(responses)) % len(blemishes)] if blemished else "none"
        yield awkward.problem(1000 + at, shape, *kinds, blemish), (0.5, 0.9)[(at + at // len(matrices)) % 2]


def against_peers(problem: Problem, quantile: float) -> float:
    """The ratio, or infinity if no peer is exact within 30 times our time."""
    # The least of a few runs on both sides, since a fork makes the next run pay for its pages.
    ours = min(once(lad, *problem, quantile, threads=1) for _ in range(peer_repeats(problem)))
    return peer_time_apart(problem, quantile, 30 * ours) / ours


def every_kind() -> None:
    for title, blemished in [("Every kind of matrix and response", False), ("The same with a blemish", True)]:
        table(
            f"{title}, as a multiple of the fastest exact peer; the target is 2×",
            "shape",
            "problems",
            "median",
            "below 2×",
            "below 1×",
            "least",
            "on",
        )
        for shape, count in SHAPES.items():
            if blemished and shape[0] * shape[1] > 300_000:
                continue
            results = [
                (
                    against_peers((each.A, each.b), tau),
                    f"{each.matrix}, {each.response}" + blemished * f", {each.blemish}",
                )
                for each, tau in generated(shape, count, blemished)
            ]
            ratios, (least, kind) = np.array([value for value, _ in results]), min(results)
            median = number(np.median(ratios)) if np.median(ratios) < 30 else "over 30"
            row(f"{shape[0]:,}×{shape[1]}", count, median, (ratios < 2).sum(), (ratios < 1).sum(), number(least), kind)


def many_columns() -> None:
    rng = np.random.default_rng(0)
    effects = np.column_stack(
        [np.eye(250)[rng.integers(250, size=10_000)], np.eye(250)[rng.integers(250, size=10_000), 1:]]
    )
    coin = (rng.random(3000) < 0.5).astype(float)
    problems = {
        "Two-way effects, 90% exact, 10,000×499": (
            effects,
            effects @ rng.normal(size=499) + (rng.random(10_000) < 0.1) * rng.normal(size=10_000),
        ),
        "Steps, 0/1 response, 3,000×100": (awkward.MATRICES["steps"](rng, 3000, 100), coin),
        "One-hot, 0/1 response, 3,000×100": (np.eye(100)[rng.integers(100, size=3000)], coin),
        "Gaussian, 750×500": regression.problem("Gaussian", 750, 500, 0),
        "Gaussian, 100,000×500": regression.problem("Gaussian", 100_000, 500, 0),
    }
    table("Many columns; the target is 2×", "problem", "ours at τ = 0.5", "0.5", "0.9")
    for name, problem in problems.items():
        ratios = [against_peers(problem, tau) for tau in (0.5, 0.9)]
        cells = [at_least(value, 2)[0] if np.isfinite(value) else "over 30×" for value in ratios]
        row(name, duration(our_time(*problem, 0.5)), *cells)


def regressor() -> None:
    alphas = (0, 0.01, 1)
    table(
        "`QuantileRegressor.fit` at τ = 0.9, as a multiple of scikit-learn's fastest solver; the target is 100×",
        "shape",
        *(f"alpha = {alpha}" for alpha in alphas),
    )
    for rows, columns in [(1000, 1), (1000, 10), (1000, 100), (10_000, 10)]:
        (X, y), cells = regression.problem("Gaussian", rows, columns, 0), []
        for alpha in alphas:
            ours = QuantileRegressor(quantile=0.9, alpha=alpha)
            seconds, least = np.median([once(ours.fit, X, y) for _ in range(15)]), np.inf
            # The simplex is ten times slower from there on.
            for solver in ("highs-ipm", "highs-ds")[: 1 + (rows <= 1000)]:
                theirs = linear_model.QuantileRegressor(quantile=0.9, alpha=alpha, solver=solver)
                least = min(least, np.median([once(theirs.fit, X, y) for _ in range(3)]))
                assert np.allclose(ours.coef_, theirs.coef_, atol=1e-5)
            cells.append(f"{at_least(least / seconds, 100)[0]} ({duration(seconds)})")
        row(f"{rows:,}×{columns}", *cells)


def memory() -> None:
    table("Extra memory on one thread, over the size of the arguments", "call", "measured", "target")
    shapes = [("image", 10**6, 10), ("tied", 4 * 10**6, 1), ("heavy-tailed", 60_000, 500)]
    for (kind, rows, columns), weighted in product(shapes, (False, True)):
        A, b = regression.problem(kind, rows, columns, 0)
        weights = np.random.default_rng(0).random(rows) if weighted else None
        growth = peak_growth(partial(lad, A, b, 0.9 if weighted else NINETEEN[::3], weights, threads=1))
        size = A.nbytes + b.nbytes * (1 + weighted)
        row(f"{rows:,}×{columns}, {kind}, {'weights' if weighted else '7 quantiles'}", *at_most(growth / size, 3))


def main() -> None:
    for part in (tables, many_columns, regressor, memory):
        part()
