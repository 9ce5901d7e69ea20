"""The solver on awkward problems: the quick part of `make soak`, and each input that once gave a wrong answer."""

from dataclasses import replace
from fractions import Fraction
from itertools import combinations, product

import awkward
import numpy as np
import pytest
from helpers import highs
from l1query import Index, lad


def line(rng, rows, columns):
    A = np.column_stack([np.ones(rows), rng.normal(size=(rows, columns - 1))])
    return A, A @ np.arange(1, columns + 1) + rng.normal(size=rows)


def proven(A, b, **options):
    fit = lad(A, b)
    assert awkward.flaw(A, b, fit, **options) is None
    return fit


@pytest.mark.usefixtures("every_simd_level")
@pytest.mark.parametrize("generalised", [False, True])
def test_generated_problems(generalised):
    for seed in range(2500):
        problem = awkward.generalised(awkward.problem(seed), seed) if generalised else awkward.problem(seed)
        outcome = awkward.solve(problem, seed)
        assert (outcome.flaw, outcome.error) == (None, None), (seed, problem)
        # A quantile such as 1e-12 leaves some duals too small for the strict proof.
        assert generalised or not outcome.normwise, (seed, problem)
        if problem.is_mild:
            assert (outcome.fit.fallbacks, awkward.is_quick(problem, outcome.fit)) == (0, True), (seed, problem)


@pytest.mark.parametrize(
    ("seed", "blemish"),
    [
        pytest.param(244925, None, id="huge rows that agree up to rounding"),
        pytest.param(2269385, "huge rows", id="huge rows beside a dual at its bound"),
        pytest.param(2503643, "huge rows", id="most rows huge"),
        pytest.param(733560, None, id="huge rows and dependent columns"),
        pytest.param(2022881, "huge rows", id="huge rows above rows that rise by degrees"),
        pytest.param(24500, None, id="a huge row and an ill-conditioned vertex among ties"),
        pytest.param(568317, None, id="huge rows beside which all others seem to tie"),
        pytest.param(177705, None, id="weak directions that are too strong to leave out"),
        *(pytest.param(seed, None, id=f"kernel weights {seed}") for seed in (51286, 171823, 219935, 695744)),
    ],
)
def test_the_rarest_problems_of_the_generator(seed, blemish):
    outcome = awkward.solve(awkward.problem(seed, blemish=blemish), seed)
    assert (outcome.flaw, outcome.error) == (None, None)


@pytest.mark.usefixtures("every_simd_level")
def test_huge_coefficients_that_cancel_reach_the_objective():
    problem = awkward.problem(695744)
    fit = lad(problem.A, problem.b)
    # They are near 1e13, so a sum in floats would be uncertain by a hundredth.
    A, b, x = (np.vectorize(Fraction, otypes=[object])(values) for values in (problem.A, problem.b, fit.coef))
    assert float(np.abs(b - A @ x).sum()) == pytest.approx(fit.objective, rel=1e-7)


@pytest.mark.parametrize("response", awkward.RESPONSES)
def test_objectives_agree_with_highs(response):
    for seed, matrix in enumerate(sorted(set(awkward.MATRICES) - set(awkward.ILL_CONDITIONED))):
        problem = awkward.problem(seed, [(60, 15), (199, 9), (420, 5)][seed % 3], matrix, response, "none")
        least = pytest.approx(highs(problem.A, problem.b), rel=1e-8, abs=1e-7)
        assert lad(problem.A, problem.b).objective == least
        assert Index([problem.A.T]).distances(problem.b)[0] == least


def exact_optimum(A, b):
    """The coefficients of the best vertex of a three-column problem, and its residuals, in rational arithmetic."""
    A, b = (np.vectorize(Fraction, otypes=[object])(values) for values in (A, b))
    vertices = []
    for rows in map(list, combinations(range(len(b)), 3)):
        adjugate = np.array([np.cross(*A[np.roll(rows, -at)[1:]]) for at in range(3)])
        if determinant := adjugate[0] @ A[rows[0]]:
            vertices.append(b[rows] @ adjugate / determinant)
    best = min(vertices, key=lambda x: np.abs(b - A @ x).sum())
    return best.astype(float), (b - A @ best).astype(float)


@pytest.mark.parametrize(
    "blemish", ["weights", "huge entry", "huge rows", "constraint", "missing records", "sentinels"]
)
def test_coefficients_agree_with_rational_arithmetic(blemish):
    for seed in range(25):
        problem = awkward.problem(seed, (10, 3), "gaussian", "gaussian", blemish)
        fit, (coef, residuals) = lad(problem.A, problem.b), exact_optimum(problem.A, problem.b)
        np.testing.assert_allclose(fit.coef, coef, rtol=1e-9)
        assert fit.objective == pytest.approx(np.abs(residuals).sum(), rel=1e-7)


@pytest.mark.parametrize("matrix", ["gaussian", "line", "integers"])
@pytest.mark.parametrize("shape", [(5000, 9), (40_000, 4), (20_000, 30)])
def test_the_descent_does_the_work_on_smooth_problems(matrix, shape):
    """Pivots alone take from 25 to 180 passes on these."""
    problems = [awkward.problem(seed, shape, matrix, "gaussian", "none") for seed in range(5)]
    assert np.mean([lad(problem.A, problem.b).passes for problem in problems]) < 13


@pytest.mark.usefixtures("every_simd_level")
@pytest.mark.parametrize("shape", [(300, 100), (420, 150), (1500, 40)])
def test_many_columns_take_few_steps_whatever_the_ties(shape):
    """Pivots alone take from 3 to 10 for each column on the tied ones."""
    for seed, (matrix, response) in enumerate(product(["line", "two-way", "steps"], awkward.RESPONSES)):
        problem = replace(awkward.problem(seed, shape, matrix, response, "none"), quantile=(0.5, 0.9)[seed % 2])
        fit = lad(problem.A, problem.b, problem.quantile)
        assert (awkward.flaw_in(problem, fit), fit.fallbacks) == (None, 0), problem
        assert fit.iterations <= (1 if response == "exact" else 40 if shape[0] < 1000 else 400), problem


@pytest.mark.parametrize("matrix", ["gaussian", "sparse", "rare categories", "steps"])
def test_a_tall_exact_fit_takes_one_step(matrix):
    problem = awkward.problem(0, (20_000, 9), matrix, "exact", "none")
    fit = proven(problem.A, problem.b)
    assert (fit.objective, fit.iterations) == (0, 1)


@pytest.mark.parametrize("quantile", [0.02, 0.5, 0.95])
def test_rare_categories_do_not_defeat_the_screening(rng, quantile):
    shares = 1 / np.arange(1, 61) ** 2.2
    category = np.sort(rng.choice(60, 60_000, p=shares / shares.sum()))
    A = np.column_stack([np.eye(60)[category], rng.exponential(size=60_000)])
    b = A[:, -1] + rng.normal(size=60)[category] + rng.uniform(1, 4, 60)[category] * rng.lognormal(size=60_000)
    fit = lad(A, b, quantile)
    assert (awkward.flaw(A, b, fit, quantile), fit.fallbacks, fit.passes < 40) == (None, 0, True)


def test_exact_zeros(rng):
    A, b = rng.normal(size=(100, 15)), (rng.random(100) < 0.35) * rng.exponential(size=100)
    fit = proven(A, b)
    assert [fit.objective, Index([A.T]).distances(b)[0]] == pytest.approx([42.812685] * 2, abs=1e-6)
    assert (fit.fallbacks, fit.iterations < 100) == (0, True)


@pytest.mark.parametrize("entry", [1e12, 1e20, 1e37])
@pytest.mark.parametrize("in_the_response", [False, True])
def test_a_huge_entry(rng, entry, in_the_response):
    for _ in range(15):
        (A, b), row, column = line(rng, 20_000, 4), rng.integers(20_000), rng.integers(1, 4)
        A[row, column] = entry
        b[row] += in_the_response * (column + 1) * entry
        fit = proven(A, b)
        assert np.abs(b - A @ fit.coef).sum() == pytest.approx(fit.objective, rel=1e-7)


@pytest.mark.parametrize("rows", [10_000, 160_000])
def test_periodic_data_takes_linear_work(rows):
    fit = proven(np.polynomial.chebyshev.chebvander(np.linspace(-1, 1, rows), 9), np.arange(rows) % 2)
    assert (fit.fallbacks, fit.passes < 300) == (0, True)


@pytest.mark.parametrize("weight", [1e17, 9.97e36, 1e300])
@pytest.mark.parametrize("rows", [[[0, 1, -1, 0, 0, 0]], [[1] * 6], [[1] * 6] * 2])
def test_a_huge_row_is_a_constraint(rng, weight, rows):
    A, b = line(rng, 1000, 5)
    tables = (np.vstack([np.column_stack([A, b]), np.multiply(rows, each)]) for each in (weight, 1e6))
    huge, modest = (proven(table[:, :5], table[:, 5]) for table in tables)
    np.testing.assert_allclose(huge.coef, modest.coef, rtol=1e-10)
    assert (huge.rank, huge.objective) == (5, pytest.approx(modest.objective, rel=1e-10))


@pytest.mark.parametrize("share", [0.4, 0.8])
def test_many_sentinels(rng, share):
    for _ in range(30):
        (A, b), missing = line(rng, 1000, 4), rng.random(1000) < share
        signs = rng.choice([-1, 1], 1000) if share > 0.5 else 1
        huge, modest = (proven(A, np.where(missing, signs * value, b)) for value in (1e300, 1e6))
        np.testing.assert_allclose(huge.coef, modest.coef, rtol=1e-9)


def test_a_direction_too_weak_to_use_is_left_out():
    t = np.linspace(0, 100, 100)
    A, b = np.exp(-3 * (t[:, None] - np.arange(100)) ** 2), 2 + np.sin(t / 5)
    fit = proven(A, b, normwise=True)
    assert (fit.rank, fit.objective) == (99, pytest.approx(2.7792746))
    assert np.abs(b - A @ fit.coef).sum() == pytest.approx(fit.objective, rel=1e-12)
    assert Index([np.pad(A.T, [(0, 0), (0, 1)])]).distances(np.r_[b, 0])[0] == pytest.approx(fit.objective)


@pytest.mark.parametrize(("entry", "value"), [(1e-300, 1e300), (1e-100, 1e250), (1e300, 1e-300)])
def test_a_coefficient_beyond_float64(entry, value):
    with pytest.raises(ValueError, match="coefficient of column 0 is beyond the range"):
        lad(np.full((5, 1), entry), np.full(5, value))
    assert lad(np.full((5, 1), 2e-320), np.full(5, 6e-320)).coef == 3


@pytest.mark.parametrize("spike", [1e7, -1e17, 3.4e38, 1e308])
def test_a_spike_counts_as_a_modest_outlier(index, probes, spike):
    huge, modest = probes[0].astype(float), probes[0].astype(float)
    huge[:, 20, 21], modest[:, 20, 21] = spike, np.sign(spike) * 1000
    hits, expected = index.search(huge, 3), index.search(modest, 3)
    np.testing.assert_array_equal(hits.labels, expected.labels)
    np.testing.assert_allclose(hits.distances, expected.distances + abs(spike) - 1000, rtol=1e-13)
    assert hits.stats.regressions <= 1.5 * expected.stats.regressions
    np.testing.assert_array_equal(
        index.nearest(huge, mask=np.tri(40, k=5)), index.nearest(modest, mask=np.tri(40, k=5))
    )
    np.testing.assert_allclose(index.explain(huge[0], 0).coef, index.explain(modest[0], 0).coef, rtol=1e-9)
    who = index.recognize(huge)
    assert (who.labels.tolist(), who.known.all(), who.masks[:, 20, 21].any()) == (probes[1].tolist(), True, False)


def test_a_subspace_that_holds_a_spike_wins(rng):
    bases, query = rng.normal(size=(40, 3, 900)), rng.normal(size=900)
    bases[17, 0], query[5] = np.eye(900)[5], 1e9
    hits = Index(bases).search(query + bases[3, 1], 2)
    assert (hits.labels.tolist(), hits.distances[0] < 2000) == ([17, 3], True)


@pytest.mark.parametrize(("dtype", "entry"), [(np.float32, 1e9), (np.float64, 1e20)])
def test_a_mask_that_hides_a_huge_entry(rng, dtype, entry):
    bases, kept = rng.normal(size=(4, 3, 200)), np.arange(200) > 0
    query = bases[1, 0] + 0.01 * rng.normal(size=200)
    bases[1, 0, 0] = entry
    index = Index(bases, dtype=dtype)
    visible = index.basis(1).T[kept].astype(float)
    hits = index.search(query, mask=kept)
    assert (hits.labels[0], hits.distances[0]) == (
        1,
        pytest.approx(highs(visible / np.abs(visible).max(axis=0), query[kept])),
    )


@pytest.mark.parametrize("bandwidth", [0.02, 0.05])
def test_weights_that_fall_to_nothing(rng, bandwidth):
    t = np.linspace(0, 1, 500)
    for centre in (0, 0.1, 0.5):
        weights = np.exp(-0.5 * ((t - centre) / bandwidth) ** 2)
        A, b = weights[:, None] * np.column_stack([np.ones(500), t]), weights * (np.sin(5 * t) + rng.normal(size=500))
        np.testing.assert_allclose(proven(A, b).coef, lad(A[weights > 1e-15], b[weights > 1e-15]).coef, rtol=1e-9)


@pytest.mark.parametrize("width", [3, 10])
def test_narrow_peaks_without_noise(rng, width):
    for _ in range(6):
        bases = np.exp(-0.5 * ((np.arange(500) - rng.uniform(0, 500, (30, 3, 1))) / width) ** 2)
        index, query = Index(bases), rng.random(3) @ bases[0]
        fits = [proven(basis.T, query, normwise=True).objective for basis in bases]
        np.testing.assert_allclose(index.distances(query), fits, atol=1e-9)
        assert index.nearest(query, mask=np.abs(np.arange(500) - query.argmax()) < 100) == 0


@pytest.mark.parametrize("shape", [(10, 20), (8, 8)])
def test_a_fill_value_that_the_fit_can_follow(rng, shape):
    A, b = rng.normal(size=shape), np.r_[9.97e36, rng.normal(size=shape[0] - 1)]
    assert proven(A, b).objective == 0


def test_filled_rows_keep_their_own_residuals(rng):
    A, b = line(rng, 300, 4)
    fits = [proven(np.where(np.arange(300)[:, None] < 20, fill, A), b).objective for fill in (1e20, 1e9)]
    assert fits[0] == pytest.approx(fits[1], rel=1e-6)
