"""The Cauchy method, its theory and its tuning."""

import math
import warnings

import numpy as np
import pytest
import scipy.stats
from helpers import assert_same_hits, distance_by_highs
from l1query import Index, theory
from safetensors.numpy import load_file


def cauchy_matrix(index, folder):
    index.save(folder / "index")
    return load_file(folder / "index")["sketch.matrix"][:, : math.prod(index.shape)].astype(float)


def projected_norms(w, dim, trials, seed=0):
    """‖Pw‖₁ for each trial: the projected distance to the subspace that holds only zero."""
    index = Index([np.zeros((1, len(w)))])
    index.build_sketch(dim, trials, seed)
    return index.sketch_distances(w)[:, 0]


@pytest.mark.usefixtures("every_simd_level")
def test_sketch_distances_are_the_posters(index, probes, tmp_path):
    index.build_sketch(25, trials=2, seed=3)
    query, matrices = probes[0][0].ravel(), cauchy_matrix(index, tmp_path).reshape(2, 25, -1)
    bases = [index.basis(label).reshape(5, -1) for label in index.labels]
    expected = [[distance_by_highs(basis @ P.T, P @ query) for basis in bases] for P in matrices]
    np.testing.assert_allclose(index.sketch_distances(query), expected, rtol=1e-8)
    batch = index.sketch_distances(probes[0], threads=2)
    np.testing.assert_array_equal(batch, [index.sketch_distances(query, threads=1) for query in probes[0]])


@pytest.mark.parametrize(("k", "candidates"), [(1, 1), (1, None), (4, 2)])
def test_nominees_are_ranked_by_true_distance(index, rng, k, candidates):
    index.build_sketch(8, trials=2)
    for query in rng.random((20, 40, 40)):
        nominees = np.argsort(index.sketch_distances(query), axis=1)[:, : max(k, candidates or 5)]
        expected = index.search(query, k, among=nominees.ravel())
        assert_same_hits(index.search(query, k, method="cauchy", candidates=candidates), expected)


def test_the_seed_decides(index, probes):
    def distances(seed, threads):
        index.build_sketch(20, seed=seed, threads=threads)
        return index.sketch_distances(probes[0][0]).tolist()

    assert distances(1, 1) == distances(1, 2) != distances(2, 1)


def test_a_single_projection_names_its_winner(index, probes):
    index.build_sketch(20)
    winners = index.sketch_distances(probes[0])[:, 0].argmin(axis=1)
    np.testing.assert_array_equal(index.nearest(probes[0], method="cauchy", candidates=1), winners)
    assert not index.sketch_distances(index.basis(3).sum(axis=0))[0, 3]


def test_refusals(index, probes):
    with pytest.raises(ValueError, match="build_sketch"):
        index.search(probes[0], method="cauchy")
    index.build_sketch()
    with pytest.raises(ValueError, match="cannot take a mask"):
        index.search(probes[0], method="cauchy", mask=np.tri(40))
    with pytest.raises(ValueError, match="seed"):
        index.build_sketch(seed=-1)


def test_entries_are_independent_standard_cauchy(tmp_path):
    index = Index([np.ones((1, 1000))])
    index.build_sketch(100, trials=2)
    matrix = cauchy_matrix(index, tmp_path)
    assert scipy.stats.kstest(matrix.ravel(), "cauchy").pvalue > 0.01
    for first, second in [(matrix[:100], matrix[100:]), (matrix[:-1], matrix[1:]), (matrix[:, :-1], matrix[:, 1:])]:
        assert abs(scipy.stats.spearmanr(first.ravel(), second.ravel()).statistic) < 0.01


def test_projection_is_l1_stable(rng):
    w = rng.normal(size=300)
    assert scipy.stats.kstest(projected_norms(w, 1, 20_000) / np.abs(w).sum(), "halfcauchy").pvalue > 0.01


def test_norms_grow_as_d_log_d(rng):
    w, dims = rng.normal(size=16), [30, 1000]
    medians = [np.mean([np.median(projected_norms(w, d, 60, seed)) for seed in range(30)]) / d for d in dims]
    assert np.diff(medians)[0] / np.abs(w).sum() / np.diff(np.log(dims))[0] == pytest.approx(2 / np.pi, rel=0.1)


def test_the_contraction_lemma(rng):
    w, d, alpha, delta = rng.normal(size=16), 1000, 0.7, 0.5
    norms = np.concatenate([projected_norms(w, d, 60, seed) for seed in range(10)]) / np.abs(w).sum()
    bound = theory.contraction_bound(d, alpha, delta)
    assert bound == pytest.approx(0.0530, abs=1e-4)
    assert np.mean(norms < (1 - alpha) * (1 - delta) * 2 / np.pi * d * np.log(d)) <= bound


def test_theory():
    assert theory.suggested_dim(9, 38, gap=2, constant=0.5) == math.ceil(0.5 * (9 * math.log(38)) ** 2)
    with pytest.warns(UserWarning, match="exceeds D"):
        theory.suggested_dim(9, 38, gap=1.29, D=32_256)
    assert [theory.trials_needed(*pair) for pair in [(0.5, 0.75), (0.5, 0.76), (1, 0.99)]] == [2, 3, 1]
    assert theory.contraction_bound(10, 0.5, 0.5) == 1
    for bad in (lambda: theory.suggested_dim(9, 38, 1), lambda: theory.trials_needed(0, 0.9)):
        with pytest.raises(ValueError, match="needs"):
            bad()


@pytest.mark.parametrize("recall", [0.8, 0.99])
def test_tuning_holds_on_fresh_queries(rng, recall):
    bases = rng.normal(size=(60, 3, 2000))
    index, points = (
        Index(bases),
        np.einsum("qr,qrd->qd", rng.normal(size=(1300, 3)), bases[rng.integers(60, size=1300)]),
    )
    corrupted = rng.random(points.shape) < rng.uniform(0.05, 0.3, (1300, 1))
    queries = points + corrupted * rng.uniform(-1, 1, points.shape) * np.abs(points).max(axis=1, keepdims=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "^.*too few")
        warnings.filterwarnings("ignore", "the exact method is faster")
        tuned = index.tune(queries[:300], recall)
    assert (index.sketch.dim, index.sketch.trials, index.sketch.candidates) == (
        tuned.dim,
        tuned.trials,
        tuned.candidates,
    )
    assert recall > 0.9 or tuned.candidates < 40
    assert np.mean(index.nearest(queries[300:], method="cauchy") == index.nearest(queries[300:])) >= recall - 0.02


@pytest.mark.filterwarnings("ignore:the exact method is faster", "ignore:.*too few")
def test_the_held_back_queries_choose_nothing(rng):
    bases = rng.normal(size=(60, 3, 2000))
    index, recalls = Index(bases), []
    for noisy in range(1, 4):
        queries = bases[rng.integers(60, size=40)].sum(axis=1)
        # Noise has no clear winner. One of these three places is held back, and there the sketch takes no notice.
        queries[noisy] = rng.normal(size=2000)
        tuned = index.tune(queries, 1)
        missed = index.nearest(queries[noisy], method="cauchy") != index.nearest(queries[noisy])
        recalls.append((tuned.recall, missed))
    assert sorted(recalls) == [(12 / 13, True), (1, False), (1, False)]


@pytest.mark.filterwarnings("ignore:the exact method is faster")
@pytest.mark.parametrize("count", [1, 10])
def test_tuning_on_few_queries_warns_and_still_builds(index, probes, count):
    with pytest.warns(UserWarning, match="too few"):
        tuned = index.tune(probes[0][:count])
    assert (index.sketch.dim, math.isnan(tuned.recall)) == (tuned.dim, count == 1)
    with pytest.raises(ValueError, match="recall"):
        index.tune(probes[0], recall=99)
