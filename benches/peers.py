"""The other ℓ¹ solvers. The peer for a problem is whichever is fastest on it."""

import multiprocessing
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from l1query import Index, lad
from numpy.typing import NDArray
from pinball.linear.solvers.br import BRSolver
from pinball.linear.solvers.pfn import PreprocessingSolver
from pyqreg.c.fit_coefs import fit_coefs

Problem = tuple[NDArray[Any], NDArray[Any]]


Solver = Callable[[NDArray[Any], NDArray[Any], float], NDArray[Any]]


def _solvers(rows: int, columns: int) -> list[Solver]:
    """Those that can be fastest at this shape. Barrodale-Roberts crashes on one column."""
    solvers: list[Solver] = [lambda A, b, quantile: fit_coefs(A, b, quantile, 1e-6)]
    if rows >= 1000:
        solvers.append(lambda A, b, quantile: PreprocessingSolver().solve(A, b, quantile).coefficients)
    if rows <= 1000 and columns > 1:
        solvers.append(lambda A, b, quantile: BRSolver().solve(A, b, quantile).coefficients)
    return solvers


def _is_exact(coef: NDArray[Any], problem: Problem, quantile: float, dual: NDArray[Any]) -> bool:
    """Whether the loss is the least to six digits, or within 1e-6 or the rounding of b, sentinels aside."""
    A, b = problem
    residuals = b - A @ coef
    slopes, usual = np.where(residuals > 0, 2 * quantile, 2 * quantile - 2), np.median(np.abs(b[b != 0]))
    loss = np.minimum(slopes * residuals, 100 * usual).sum()
    return bool((slopes - dual) @ residuals <= 1e-6 * (loss + min(usual, 1)) + 1e-12 * len(b) * usual)


def _seconds(solver: Solver, problem: Problem, quantile: float, dual: NDArray[Any]) -> float:
    """Infinite if the answer is wrong, or there is none."""
    A, b = np.array(problem[0], order="F"), problem[1].copy()
    started = time.perf_counter()
    try:
        coef = solver(A, b, quantile)
    except (np.linalg.LinAlgError, ValueError, RuntimeError):
        return np.inf
    elapsed = time.perf_counter() - started
    return elapsed if _is_exact(np.asarray(coef), problem, quantile, dual) else np.inf


def peer_time(problems: Sequence[Problem], quantile: float = 0.5) -> float:
    """The fastest exact peer's median seconds, with its input already in the layout that it wants."""
    duals = [lad(A, b, quantile).dual for A, b in problems]
    return min(
        float(
            np.median(
                [_seconds(solver, problem, quantile, dual) for problem, dual in zip(problems, duals, strict=True)]
            )
        )
        for solver in _solvers(*problems[0][0].shape)
    )


def peer_repeats(problem: Problem) -> int:
    """The runs that `peer_time_apart` takes the least of."""
    return 3 if problem[0].size < 300_000 else 2 if problem[0].size < 3_000_000 else 1


def peer_time_apart(problem: Problem, quantile: float, limit: float) -> float:
    """`peer_time` in processes of their own, since awkward data can crash a peer or keep it going for minutes.

    It is infinite if none is exact within about `limit` seconds.
    """
    context, dual, least = multiprocessing.get_context("fork"), lad(*problem, quantile).dual, np.inf
    repeats = peer_repeats(problem)
    for solver in _solvers(*problem[0].shape):
        seconds = context.Value("d", np.inf, lock=False)

        def run(solver: Solver = solver, seconds: Any = seconds) -> None:
            seconds.value = min(_seconds(solver, problem, quantile, dual) for _ in range(repeats))

        process = context.Process(target=run)
        process.start()
        # The process has to start, copy the matrix and check the answer too.
        process.join(0.05 + repeats * (min(limit, least) + 3e-8 * problem[0].size))
        process.kill()
        process.join()
        least = min(least, seconds.value)
    return float(least)


def peer_scan(index: Index, queries: NDArray[Any], mask: NDArray[Any] | None = None) -> float:
    """The seconds that the fastest peer would take on every subspace, scaled from a sample."""
    rng, kept = np.random.default_rng(0), slice(None) if mask is None else mask.ravel()
    problems = []
    for label in rng.choice(index.labels, 15):
        basis, query = index.basis(label), queries[rng.integers(len(queries))]
        problems.append((basis.reshape(len(basis), -1).T[kept].astype(float), query.ravel()[kept].astype(float)))
    return len(index) * peer_time(problems)
