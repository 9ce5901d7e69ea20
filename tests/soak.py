"""Solve many awkward problems on every core, and count what goes wrong: `make soak [PROBLEMS=1500000]`."""

import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import awkward

SHARE = 2000
# The seeds from here on have a quantile and weights.
PLAIN = 1_000_000


def run(seeds):
    counts, failures = Counter(), []
    for seed in seeds:
        problem = awkward.problem(seed)
        if seed >= PLAIN:
            problem = awkward.generalised(problem, seed)
        outcome = awkward.solve(problem, seed)
        counts["refused as beyond float64"] += outcome.beyond_range
        counts["proved only by the last resort"] += outcome.normwise
        if outcome.fit and outcome.fit.fallbacks:
            counts[f"fallbacks, {'mild' if problem.is_mild else 'extreme'} problems"] += 1
        if outcome.fit and problem.is_mild:
            counts["over the bound on work"] += not awkward.is_quick(problem, outcome.fit)
        if outcome.error or outcome.flaw:
            condition = problem.condition_number()
            kind, side = "errors" if outcome.error else "wrong answers", "below" if condition < 1e12 else "above"
            counts[f"{kind}, condition {side} 1e12"] += 1
            failures.append(f"{seed}: {problem}, condition {condition:.0e}: {outcome.error or outcome.flaw}")
    return counts, failures


def main(count=1_500_000, first=0):
    must_be_zero = ["wrong answers, condition below 1e12", "errors, condition below 1e12"]
    total = Counter(dict.fromkeys(must_be_zero, 0))
    shares = [range(start, min(start + SHARE, first + count)) for start in range(first, first + count, SHARE)]
    with ProcessPoolExecutor() as pool:
        for counts, failures in pool.map(run, shares):
            total.update(counts)
            for failure in failures:
                print(failure, flush=True)
    print(f"{count:,} problems", *(f"{number:>9,} {kind}" for kind, number in sorted(total.items())), sep="\n")
    return any(total[kind] for kind in must_be_zero)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
