"""A seeded generator of awkward regressions, for `lad` and the searches, and a judge of their answers.

A problem is a kind of matrix, a kind of response and a blemish. `problem(seed)` is the same on every run, and
`generalised` gives it a quantile and weights.
"""

from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
from l1query import Fit, Index, SolverError, lad

EPSILON = np.finfo(float).eps
# The stated tolerances of the proof, and as much again for the judge's own rounding.
ROW_TOLERANCE, COLUMN_TOLERANCE = 2e-13, 2e-11


def _line(rng, m, p):
    return np.column_stack([np.ones(m), rng.normal(size=(m, p - 1))])


def _categories(rng, m, p):
    """An intercept and dummies, most of them rare. One that never occurs is a column of zeros."""
    shares = 0.25 ** np.minimum(np.arange(p), np.log2(m) / 2)
    A = np.eye(p)[rng.choice(p, m, p=shares / shares.sum())]
    A[:, 0] = 1
    return A


def _two_way(rng, m, p):
    """Dummies for two factors, which depend on each other."""
    first = max(p // 2, 1)
    return np.eye(p)[rng.integers(first, size=m)] + np.eye(p)[rng.integers(min(first, p - 1), p, size=m)]


def _near_singular(rng, m, p):
    A = rng.normal(size=(m, p))
    A[:, -1] = A[:, :-1] @ rng.normal(size=p - 1) + 10 ** rng.uniform(-11.5, -3) * A[:, -1]
    return A


def _waves(rng, m, p):
    angles = (
        2 * np.pi * np.arange(m)[:, None] * ((np.arange(p) + 1) // 2) / rng.choice([m, min(m, 2 * p + 2), min(m, 256)])
    )
    return np.cos(angles - np.pi / 2 * (np.arange(p) % 2))


MATRICES = {
    "gaussian": lambda rng, m, p: rng.normal(size=(m, p)),
    "line": _line,
    "heavy tails": lambda rng, m, p: rng.standard_cauchy((m, p)),
    "integers": lambda rng, m, p: rng.integers(-2, 3, (m, p)).astype(float),
    "sparse": lambda rng, m, p: (rng.random((m, p)) < 0.15) * rng.integers(1, 4, (m, p)).astype(float),
    "repeated rows": lambda rng, m, p: rng.normal(size=(3 * p, p))[rng.integers(3 * p, size=m)],
    "rare categories": _categories,
    "two-way": _two_way,
    "steps": lambda rng, m, p: (np.arange(m)[:, None] >= np.arange(p) * m // p).astype(float),
    "chebyshev": lambda rng, m, p: np.polynomial.chebyshev.chebvander(np.linspace(-1, 1, m), p - 1),
    "powers": lambda rng, m, p: np.vander(np.linspace(0, 10, m), min(p, 10)),
    "waves": _waves,
    "near singular": _near_singular,
    "offset": lambda rng, m, p: _line(rng, m, p) + 10 ** rng.uniform(2, 9) * (np.arange(p) == p - 1),
}


def _plane(rng, A):
    return A @ rng.integers(-3, 4, A.shape[1])


def _some(rng, A, low, high):
    """A share of the rows, from `low` to `high`."""
    return rng.random(len(A)) < rng.uniform(low, high)


RESPONSES = {
    "gaussian": lambda rng, A: _plane(rng, A) + rng.normal(size=len(A)),
    "heavy tails": lambda rng, A: _plane(rng, A) + rng.standard_cauchy(len(A)),
    "zero-inflated": lambda rng, A: _some(rng, A, 0.02, 0.9) * rng.exponential(size=len(A)),
    "0/1": lambda rng, A: _some(rng, A, 0.1, 0.9).astype(float),
    "counts": lambda rng, A: rng.poisson(rng.uniform(0.2, 5), len(A)).astype(float),
    "periodic": lambda rng, A: (np.arange(len(A)) % rng.choice([2, 2, 3, 4, 7, 8, 16, 256])).astype(float),
    "tied": lambda rng, A: _plane(rng, A) + rng.integers(-1, 2, len(A)),
    "exact but for outliers": lambda rng, A: (
        A @ rng.normal(size=A.shape[1]) + _some(rng, A, 0, 0.4) * rng.normal(size=len(A))
    ),
    "exact": _plane,
}


def _huge(rng):
    return rng.choice([-1, 1]) * 10 ** rng.uniform(6, 37)


def _sorted(rng, A, b):
    order = np.argsort(b if rng.random() < 0.5 else A[:, -1], kind="stable")
    A[:], b[:] = A[order], b[order]


def _huge_entry(rng, A, b):
    row, value = rng.integers(len(A)), _huge(rng)
    A[row, rng.integers(A.shape[1])] = value
    b[row] += rng.integers(4) * value


def _huge_rows(rng, A, b):
    for row in rng.integers(len(A), size=rng.integers(1, 4)):
        weight = abs(_huge(rng))
        A[row], b[row] = weight * A[row], weight * b[row]


def _constraint(rng, A, b):
    """A row that holds two coefficients equal."""
    row, weight, columns = rng.integers(len(A)), _huge(rng), rng.permutation(A.shape[1])[:2]
    A[row], b[row] = 0, 0
    A[row, columns] = [weight, -weight][: len(columns)]


def _missing_records(rng, A, b):
    rows = rng.integers(len(A), size=rng.integers(1, 5))
    A[rows] = b[rows] = rng.choice([-9999, 1e20, 9.97e36])


def _sentinels(rng, A, b):
    b[_some(rng, A, 0, 0.45)] = rng.choice([-9999, 1e15, 3.4e38, 1e300, -1e300])


def _units(rng, A, b):
    A *= 10 ** rng.uniform(-100, 100, A.shape[1])
    b *= 10 ** rng.uniform(-100, 100)


def _weights(rng, A, b):
    weights = 10 ** rng.normal(0, rng.uniform(0.5, 3), len(A))
    A *= weights[:, None]
    b *= weights


def _kernel(rng, A, b):
    """The weights of a local fit, which fall to nothing."""
    weights = np.exp(-(((np.linspace(0, 1, len(A)) - rng.random()) / rng.uniform(0.04, 0.3)) ** 2))
    A *= weights[:, None]
    b *= weights


BLEMISHES = {
    "none": lambda rng, A, b: None,
    "sorted": _sorted,
    "units": _units,
    "weights": _weights,
    "kernel weights": _kernel,
    "huge entry": _huge_entry,
    "huge rows": _huge_rows,
    "constraint": _constraint,
    "missing records": _missing_records,
    "sentinels": _sentinels,
}
# With these, and any matrix but the ill-conditioned ones, the first solve has to succeed.
MILD_BLEMISHES = ("none", "sorted", "units")
ILL_CONDITIONED = ("powers", "near singular", "offset")


def _shape(rng):
    """Mostly small, and often on either side of a size at which the solver changes its way."""
    # 12 columns are read side by side, and 24 go to other products.
    p = int(rng.choice([1, 2, 3, 4, 5, 8, 9, 12, 13, 15, 17, 23, 24, 25, 40, 140], p=_COLUMN_SHARES))
    sample = 80 * -(-(8 * p + 100) // 8)
    block = -(-(2**15 // p) // 256) * 256
    # Padding, a short line search, the row-major copy, plain pivoting, a chunk; then a product's chunk, the first
    # sample and a block of reading; then the sample of a sample.
    edges = [
        [p, 16, 64, 6 * p, max(200, p * 3 // 2), 256],
        [768, sample, 2 * sample, block],
        [10 * sample, 100_000 // p],
    ]
    edge = rng.choice(edges[rng.choice(3, p=[0.86, 0.135, 0.005])])
    return max(1, int(edge + rng.integers(-2, 3) if rng.random() < 0.6 else edge * rng.uniform(0.5, 2))), p


_COLUMN_SHARES = np.array([8, 10, 10, 10, 10, 8, 10, 6, 6, 6, 4, 3, 3, 3, 2.8, 0.2]) / 100


@dataclass
class Problem:
    A: np.ndarray
    b: np.ndarray
    matrix: str
    response: str
    blemish: str
    quantile: float = 0.5
    weights: np.ndarray | None = None
    weighting: str = "none"

    def __repr__(self):
        kinds = f"{self.matrix}, {self.response}, {self.blemish}"
        return f"{self.A.shape[0]}×{self.A.shape[1]} {kinds}, τ = {self.quantile:g}, weights {self.weighting}"

    def weighted(self):
        """A and b on the rows that count, times their weights."""
        if self.weights is None:
            return self.A, self.b
        kept = self.weights > 0
        return self.weights[kept, None] * self.A[kept], self.weights[kept] * self.b[kept]

    @property
    def is_mild(self):
        is_usual = self.weighting != "steep" and 1e-3 < self.quantile < 1 - 1e-3
        return self.blemish in MILD_BLEMISHES and self.matrix not in ILL_CONDITIONED and is_usual

    def condition_number(self):
        """That of the columns that are not exactly dependent, after scaling rows and columns."""
        A = self.weighted()[0]
        A = A[:, A.any(axis=0)]
        A = A / [np.median(np.abs(column[column != 0])) for column in A.T]
        A = A / np.maximum(np.abs(A).max(axis=1, initial=0), 1e-300)[:, None]
        values = np.linalg.svd(A / np.linalg.norm(A, axis=0), compute_uv=False)
        return values[0] / values[values > 10 * EPSILON * values[0]][-1] if len(values) else 1


def problem(seed, shape=None, matrix=None, response=None, blemish=None):
    """Problem number `seed`, but for whatever is given."""
    rng = np.random.default_rng(seed)
    m, p = shape or _shape(rng)
    matrix = matrix or list(MATRICES)[rng.integers(len(MATRICES))]
    response = response or list(RESPONSES)[rng.integers(len(RESPONSES))]
    blemish = blemish or list(BLEMISHES)[max(0, rng.integers(-4, len(BLEMISHES)))]
    A = np.array(MATRICES[matrix](rng, m, p))
    b = RESPONSES[response](rng, A)
    BLEMISHES[blemish](rng, A, b)
    return Problem(A, b, matrix, response, blemish)


QUANTILES = [
    lambda rng: 0.5,
    lambda rng: rng.choice([0.01, 0.1, 0.25, 0.75, 0.9, 0.99]),
    lambda rng: rng.choice([0.01, 0.1, 0.25, 0.75, 0.9, 0.99]),
    lambda rng: rng.uniform(0.002, 0.998),
    lambda rng: abs(rng.integers(2) - 10 ** rng.uniform(-15, -3)),
]
WEIGHTS = {
    "smooth": lambda rng, m: rng.uniform(0.1, 3, m),
    "bootstrap": lambda rng, m: rng.poisson(1, m).astype(float),
    "missing": lambda rng, m: (rng.random(m) < rng.uniform(0.1, 0.95)).astype(float),
    "steep": lambda rng, m: 10 ** rng.normal(-3, 2, m).clip(max=0),
}


def generalised(problem, seed):
    """The problem at some quantile, and half of the time with weights. Rows that those leave out hold NaN."""
    rng = np.random.default_rng([seed, 1])
    problem = replace(problem, quantile=float(QUANTILES[rng.integers(len(QUANTILES))](rng)))
    if rng.random() < 0.5 and problem.quantile != 0.5:
        return problem
    weighting = list(WEIGHTS)[rng.integers(len(WEIGHTS))]
    weights = WEIGHTS[weighting](rng, len(problem.b))
    weights[rng.integers(len(weights))] = 1
    A, b = np.where(weights[:, None] > 0, problem.A, np.nan), np.where(weights > 0, problem.b, np.nan)
    return replace(problem, A=A, b=b, weights=weights, weighting=weighting)


def _usual_rows(sizes):
    """All but the huge ones, which are far above the median and are not reached from it by degrees."""
    ranked = np.sort(sizes[sizes > 0])
    if not len(ranked):
        return sizes == 0
    middle = (len(ranked) - 1) // 2
    upper, step = ranked[middle:], max(16, ranked[middle] / ranked[max(middle - 2, 0)])
    return sizes <= max(2**20 * upper[0], upper[np.argmax(np.r_[upper[1:] / upper[:-1] > step, True])])


def flaw(A, b, fit, quantile=0.5, *, normwise=False, deferred=False):
    """What is wrong with a fit by the documented proof, or None. It uses nothing of the solver.

    `normwise` is the proof of the last resort, which holds equations to the size of whole vectors.
    `deferred` residuals are computed from the coefficients when they are read, and so are rounded afresh.
    """
    if max(np.abs(A).max(), np.abs(b).max()) > 1e200:
        # A sentinel's terms can overflow.
        A, b = A.astype(np.longdouble), b.astype(np.longdouble)
    x, y, r, size = fit.coef, fit.dual, fit.residuals, np.abs(A)
    below, above = 2 * (quantile - 1), 2 * quantile
    if not (np.isfinite(x).all() and (y >= below).all() and (y <= above).all()):
        return "a coefficient or a dual value is out of range"
    terms = np.abs(b) + size @ np.abs(x) + np.abs(b[b != 0]).min(initial=np.abs(b).max())
    terms += 1e-280 + normwise * np.abs(r).mean()
    reached = b - A @ x
    if not (np.abs(reached - r) <= ROW_TOLERANCE * terms).all():
        return "the residuals are not those of the coefficients"
    if not (
        (np.abs(reached) <= 2 * ROW_TOLERANCE * terms) | np.isclose(y, np.where(reached < 0, below, above), 1e-13, 0)
    ).all():
        return "the dual does not have the residuals' signs"
    usual = _usual_rows(size.max(axis=1, initial=0))
    column_terms = np.abs(y) @ size - above * below * np.where(A == 0, np.inf, size).min(axis=0)
    if normwise:
        column_terms -= 2 * above * below * size[usual].sum(axis=0)
    if not (np.abs(y @ A) <= COLUMN_TOLERANCE * column_terms).all():
        return "the dual is not orthogonal to the columns"
    afresh = (
        deferred
        * ROW_TOLERANCE
        * terms[(r != 0) | np.isclose(y, below, 1e-13, 0) | np.isclose(y, above, 1e-13, 0)].sum()
    )
    if not abs(np.maximum(above * r, below * r).sum() - fit.objective) <= 1e-13 * fit.objective + afresh:
        return "the objective is not the sum of the residuals"
    # Huge rows are only met to their own rounding. The others leave no such room.
    drift = abs((np.abs(reached) - np.abs(r))[usual].sum())
    if not drift <= 1e-7 * np.abs(r).sum() + 2e-13 * np.abs(b).sum() + 8 * EPSILON * terms[usual].sum():
        return "the coefficients do not reach the objective"
    return None


def flaw_in(problem, fit, **options):
    """`flaw` for a problem that may have weights: it is then that of the weighted rows."""
    if problem.weights is not None:
        kept, weights = problem.weights > 0, problem.weights[problem.weights > 0]
        if fit.dual[~kept].any():
            return "a row that is left out has a dual value"
        # The division rounds.
        dual, slopes = fit.dual[kept] / weights, (2 * (problem.quantile - 1), 2 * problem.quantile)
        dual = np.where(np.isclose(dual, dual.clip(*slopes), 4 * EPSILON, 0), dual.clip(*slopes), dual)
        fit = SimpleNamespace(
            coef=fit.coef, objective=fit.objective, dual=dual, residuals=weights * fit.residuals[kept]
        )
    return flaw(*problem.weighted(), fit, problem.quantile, deferred=problem.weights is not None, **options)


def is_quick(problem, fit):
    """Whether a mild problem took no more work than its shape explains."""
    p = problem.A.shape[1]
    return fit.passes <= 80 + 14 * p and fit.iterations <= 600 + 150 * p


def search_flaw(problem, rng):
    """What is wrong with the searches on a gallery made from a problem, or None."""
    A, b = problem.A, problem.b
    index = Index([A.T, A.T[::2], A[::-1].T, np.roll(A, 1, axis=0).T, A.T + rng.normal(size=A.T.shape)])
    mask = rng.permutation(len(b)) >= (len(b) - A.shape[1]) // 3 if rng.random() < 0.3 else None
    scan, hits = index.distances(b, mask=mask), index.search(b, 3, mask=mask)
    if (hits.distances != np.sort(scan)[:3]).any() or (hits.distances != scan[hits.labels]).any():
        return "search differs from the scan"
    if index.nearest(b, mask=mask) != hits.labels[0]:
        return "nearest differs from search"
    basis = index.basis(0).T
    if mask is None and abs(scan[0] - lad(basis, b).objective) > 1e-12 * np.abs(b).sum():
        return "a distance differs from the regression on its basis"
    return None


@dataclass
class Outcome:
    fit: Fit | None = None
    flaw: str | None = None
    error: str | None = None
    normwise: bool = False
    """Whether it needed the proof of the last resort."""
    beyond_range: bool = False
    """Whether it was rightly refused, because a coefficient does not fit in float64."""


def solve(problem, seed):
    """Put a problem to `lad`, and for one plain one in five also to the searches."""
    A, b, options = problem.A, problem.b, (problem.quantile, problem.weights)
    try:
        fit = lad(A, b, *options)
        found = flaw_in(problem, fit)
        if normwise := fit.fallbacks > 1 and found is not None:
            found = flaw_in(problem, fit, normwise=True)
        if not found and seed % 5 == 0 and len(A) > A.shape[1] and problem.quantile == 0.5 and problem.weights is None:
            found = search_flaw(problem, np.random.default_rng(seed))
    except SolverError as error:
        return Outcome(error=str(error))
    except ValueError as error:
        overflows = np.abs(lad(A, b * 1e-100, *options).coef).max() > 1e207
        return Outcome(beyond_range=True) if overflows else Outcome(error=str(error))
    return Outcome(fit, found, normwise=normwise)
