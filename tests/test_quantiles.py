"""`lad` with quantiles and weights."""

import json
import pickle
import re
from pathlib import Path
from types import SimpleNamespace

import awkward
import numpy as np
import pandas as pd
import pytest
from helpers import highs
from l1query import lad

QUANTREG = json.loads((Path(__file__).parent / "data" / "quantreg.json").read_text())


def generated(seed, shape, matrix, response):
    return awkward.generalised(awkward.problem(seed, shape, matrix, response, "none"), seed)


@pytest.mark.usefixtures("every_simd_level")
@pytest.mark.parametrize("response", awkward.RESPONSES)
def test_objectives_agree_with_highs(response):
    for seed, matrix in enumerate(sorted(set(awkward.MATRICES) - set(awkward.ILL_CONDITIONED))):
        problem = generated(
            seed + 11 * len(response), [(60, 15), (199, 9), (420, 5), (330, 40)][seed % 4], matrix, response
        )
        fit = lad(problem.A, problem.b, problem.quantile, problem.weights)
        weights = np.ones(len(problem.b)) if problem.weights is None else problem.weights
        least = highs(problem.A[weights > 0], problem.b[weights > 0], problem.quantile, weights[weights > 0])
        assert fit.objective == pytest.approx(least, rel=1e-8, abs=1e-7), problem


@pytest.mark.parametrize("case", QUANTREG["cases"], ids=lambda case: str(case["quantile"]))
def test_coefficients_agree_with_quantreg(case):
    table = np.array(QUANTREG["table"])
    A, b, weights = np.column_stack([np.ones(len(table)), table[:, :3]]), table[:, 3], table[:, 4]
    np.testing.assert_allclose(lad(A, b, case["quantile"]).coef, case["plain"], rtol=1e-9)
    np.testing.assert_allclose(lad(A, b, case["quantile"], weights).coef, case["weighted"], rtol=1e-9)


@pytest.mark.parametrize("rows", [7, 101, 30_001])
@pytest.mark.parametrize("quantile", [1e-100, 1e-12, 0.013, 0.37, 0.9, 1 - 1e-16])
def test_a_constant_gives_the_sample_quantile(rng, rows, quantile):
    b = rng.normal(size=rows)
    assert lad(np.ones((rows, 1)), b, quantile).coef[0] == pytest.approx(np.sort(b)[int(quantile * rows)], rel=1e-12)


def test_whole_weights_count_as_copies(rng):
    A, b, counts = rng.normal(size=(900, 4)), rng.normal(size=900), rng.poisson(1, 900)
    weighted, repeated = lad(A, b, 0.3, counts), lad(A.repeat(counts, axis=0), b.repeat(counts), 0.3)
    np.testing.assert_allclose(weighted.coef, repeated.coef, rtol=1e-10)
    np.testing.assert_allclose(weighted.residuals, b - A @ weighted.coef, atol=1e-13)
    assert [weighted.objective, b @ weighted.dual] == pytest.approx([repeated.objective] * 2, rel=1e-11)
    assert (type(weighted.objective), type(weighted.rank), type(weighted.iterations)) == (float, int, int)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_the_scale_of_the_weights_only_scales_the_objective(rng, scale):
    A, b, weights = 1e20 * rng.normal(size=(50, 3)), rng.normal(size=50), rng.random(50)
    scaled, plain = lad(A, b, weights=scale * weights), lad(A, b, weights=weights)
    np.testing.assert_allclose(scaled.coef, plain.coef, rtol=1e-11)
    assert scaled.objective / scale == pytest.approx(plain.objective)


@pytest.mark.parametrize("columns", [0, 3])
@pytest.mark.parametrize(("b_shape", "weights_shape"), [((), None), ((), ()), ((), (4,)), ((4,), ()), ((4,), (4,))])
def test_problems_and_quantiles_are_last_axes(rng, columns, b_shape, weights_shape):
    A, b, quantiles = rng.normal(size=(700, columns)), rng.normal(size=(700, *b_shape)), [0.9, 0.1, 0.5]
    weights = None if weights_shape is None else rng.poisson(1, (700, *weights_shape))
    fit, axes = pickle.loads(pickle.dumps(lad(A, b, quantiles, weights))), (*(b_shape or weights_shape or ()), 3)
    assert (fit.coef.shape, fit.objective.shape, fit.dual.shape) == ((columns, *axes), axes, (700, *axes))
    assert np.shape(fit.rank) == (weights_shape or ())
    for at in np.ndindex(axes):
        own_b, own_weights = (table[:, at[0]] if np.ndim(table) == 2 else table for table in (b, weights))
        alone = lad(A, own_b, quantiles[at[-1]], own_weights)
        for field in ("coef", "objective", "dual", "residuals"):
            np.testing.assert_allclose(getattr(fit, field)[..., *at], getattr(alone, field), atol=1e-10)


def test_threads_do_not_change_a_fit_that_is_not_unique(rng):
    A, b = np.eye(8)[rng.integers(8, size=20_000)], rng.normal(size=20_000)
    one, two = (lad(A, b, np.arange(1, 20) / 20, threads=threads) for threads in (1, 2))
    np.testing.assert_array_equal(one.coef, two.coef)


@pytest.mark.parametrize("response", ["heavy tails", "tied", "zero-inflated", "exact"])
def test_quantiles_that_start_from_each_other_are_each_proven(rng, response):
    problem, quantiles = awkward.problem(0, (6000, 20), "line", response, "none"), rng.permutation(23) / 23 + 0.02
    fit = lad(problem.A, problem.b, quantiles)
    for at, quantile in enumerate(quantiles):
        fields = {name: getattr(fit, name)[..., at] for name in ("coef", "objective", "dual", "residuals")}
        assert awkward.flaw(problem.A, problem.b, SimpleNamespace(**fields), quantile, deferred=True) is None


def test_a_weight_of_zero_leaves_out_what_is_missing(rng):
    A, B = rng.normal(size=(400, 3)), rng.normal(size=(400, 2))
    A[:300, 2], A[0, 0], B[rng.random(B.shape) < 0.3], B[300:, 1] = 0, np.nan, np.nan, np.inf
    kept = np.isfinite(B) & np.isfinite(A).all(axis=1, keepdims=True)
    fit = lad(A, B, weights=kept)
    assert fit.rank.tolist() == [3, 2]
    for at, rows in enumerate(kept.T):
        np.testing.assert_allclose(fit.coef[:, at], lad(A[rows], B[rows, at]).coef, rtol=1e-10)
    assert np.isfinite(fit.residuals[kept]).all()
    assert not np.isfinite(fit.residuals[~kept]).any()
    assert not fit.dual[~kept].any()


def test_changing_the_arguments_never_changes_a_fit(rng):
    A, b, weights = rng.normal(size=(50, 2)), rng.normal(size=50), rng.random((50, 3))
    kept, watched = lad(A, b, [0.2, 0.8], weights[:, 0]), lad(A, b, weights=weights)
    expected = b[:, None] - A @ kept.coef
    A[:], b[:], weights[:] = 1, 1, 1
    np.testing.assert_allclose(kept.residuals, expected, atol=1e-13)
    for field in ("dual", "residuals"):
        with pytest.raises(ValueError, match="weights has been changed"):
            getattr(watched, field)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"quantile": bad}, "quantile must be above 0 and below 1") for bad in (0, 1.0, 90, -0.1, np.nan, [0.5, 1])),
        ({"quantile": 1e-300}, "the least quantile is 1e-100"),
        ({"quantile": []}, "quantile is empty"),
        ({"quantile": [[0.5]]}, "has shape (1, 1)"),
        ({"quantile": np.broadcast_to(0.5, 10**9)}, "the limit is"),
        ({"weights": [1, -1, 1]}, "weights[1] is -1"),
        ({"weights": [[1], [1], [np.nan]]}, "weights[2, 0] is NaN"),
        ({"weights": [1, np.inf, 1]}, "weights[1] is inf"),
        ({"weights": [1, 1]}, "it has shape (2,) and b has shape (3,)"),
        ({"weights": [[1, 0], [1, 0], [0, 0]]}, "weights[:, 1] is all 0"),
        ({"weights": [0, 1, 1]}, "b[2] is NaN"),
        ({"weights": pd.Series([1, 1, 0], [2, 1, 0])}, "b and weights have different pandas indexes"),
    ],
)
def test_errors_name_the_cause(options, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        lad(np.ones((3, 1)), pd.Series([1, 2, np.nan]), **options)


def local_fit(seed, rows, groups, bandwidth):
    """An intercept, a trend and a dummy for every group, under a kernel whose weights fall until they underflow."""
    rng, x = np.random.default_rng(seed), np.linspace(0, 1, rows)
    A = np.column_stack([np.ones(rows), x, np.eye(groups)[rng.integers(groups, size=rows)]])
    return A, np.sin(6 * x) + rng.normal(size=rows), np.exp(-0.5 * ((x - 0.5) / bandwidth) ** 2)


@pytest.mark.parametrize(("rows", "groups", "bandwidth"), [(2000, 40, 0.01), (360, 120, 0.015)])
def test_a_narrow_kernel_gives_the_fit_of_the_rows_that_show(rows, groups, bandwidth):
    for seed in range(12):
        A, b, weights = local_fit(seed, rows, groups, bandwidth)
        fit = lad(A, b, 0.3, weights)
        assert weights @ np.maximum(0.6 * (b - A @ fit.coef), 1.4 * (A @ fit.coef - b)) == pytest.approx(fit.objective)
        assert fit.objective == pytest.approx(highs(A, b, 0.3, weights * (weights > 1e-8)), abs=1e-6)
        assert np.abs(fit.coef).max() < 1e4


def test_rows_that_have_underflowed_add_no_rank():
    for seed in range(12):
        A, b, weights = local_fit(seed, 2000, 40, 0.01)
        fit = lad(weights[:, None] * A, weights * b)
        assert (fit.rank, fit.objective) == (41, pytest.approx(lad(A, b, weights=weights).objective, rel=1e-10))


def test_a_tiny_weight_counts_if_its_row_is_as_large(rng):
    A, b, sizes = rng.normal(size=(200, 3)), rng.normal(size=200), 10 ** rng.uniform(-60, 60, 200)
    np.testing.assert_allclose(lad(sizes[:, None] * A, sizes * b, 0.2, 1 / sizes).coef, lad(A, b, 0.2).coef, rtol=1e-10)
    with pytest.raises(ValueError, match=re.escape("b[1] is NaN")):
        lad(np.ones((2, 1)), [1, np.nan], weights=[1, 1e-200])


def test_pandas_missing_values_are_nan():
    B = pd.DataFrame({"u": [1, 2, 4], "v": [None, 7, 7]}).convert_dtypes()
    np.testing.assert_allclose(lad(np.ones((3, 1)), B, weights=B.notna()).coef, [[2, 7]])
