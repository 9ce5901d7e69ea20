"""Learning from samples with gross errors and gaps."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from l1query import Index
from scipy.linalg import subspace_angles


def low_rank(rng, count, length, rank=3):
    basis = rng.normal(size=(rank, length))
    return basis, rng.normal(size=(count, rank)) @ basis


def angle(samples, basis, rank=3, **options):
    index = Index.from_samples(samples, [0] * len(samples), rank, **options)
    return subspace_angles(index.basis(0).T, basis.T).max()


@pytest.mark.parametrize(("count", "length"), [(60, 60), (2000, 50), (40, 5000)])
@pytest.mark.parametrize("error", [np.nan, 30, -1e30, 1e300])
def test_the_subspace_is_recovered(rng, count, length, error, every_simd_level):
    basis, samples = low_rank(rng, count, length)
    samples[rng.random(samples.shape) < 0.05] = error
    assert angle(samples, basis, robust=True) < 0.03
    assert np.isnan(error) or angle(samples, basis) > 0.2


@given(st.integers(0, 2**32), st.integers(1, 30), st.integers(5, 80), st.sampled_from([1e-200, 1, 1e200]))
def test_any_gaps_give_an_orthonormal_basis_that_follows_no_scale(seed, count, length, scale):
    rng = np.random.default_rng(seed)
    samples = low_rank(rng, count, length)[1] * (rng.random((count, length)) < rng.random())
    samples[:, 1:][rng.random((count, length - 1)) < rng.random()] = np.nan
    bases = [Index.from_samples(factor * samples, [0] * count, 3, robust=True).basis(0) for factor in (1, scale)]
    np.testing.assert_allclose(bases[1] @ bases[1].T, np.eye(len(bases[1])), atol=1e-9)
    assert len(bases[1]) <= min(count, 3)


def spectra(rng, count):
    """Mixes of two spectra with a few tall peaks, whose sizes vary tenfold."""
    pure = 0.01 + np.exp(-(((np.arange(600) - rng.uniform(0, 600, (2, 6, 1))) / 2) ** 2)).sum(1)
    return pure, 10 ** rng.random((count, 1)) * (pure[0] + rng.uniform(0.8, 1.2, (count, 1)) * pure[1])


@pytest.mark.parametrize("count", [1, 2, 3, 5, 30])
def test_peaks_are_no_errors(rng, count):
    samples = spectra(rng, count)[1]
    index = Index.from_samples(samples, [0] * count, 2, robust=True)
    assert np.max(index.distances(samples)[:, 0] / samples.sum(1)) < 0.05


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("error", [np.nan, 1e4])
def test_two_or_three_samples_repair_each_other(rng, count, error):
    clean = (2 + np.sin(np.arange(300) / rng.uniform(10, 30, (1, 1)))) * rng.uniform(1, 2, (count, 1))
    samples = clean + rng.normal(0, 0.003, clean.shape)
    places = rng.permutation(300)[: 20 * count].reshape(count, 20)
    np.put_along_axis(samples, places, error, 1)
    index = Index.from_samples(samples, [0] * count, robust=True)
    assert index.distances(clean[0])[0] < 0.005 * clean[0].sum()


def test_a_coordinate_that_no_sample_has_is_bridged():
    samples = np.outer([1.0, 2, 3], np.arange(1, 21))
    samples[:, 7:10] = np.nan
    assert angle(samples, np.arange(1.0, 21)[np.newaxis], 1, robust=True) < 1e-3


def test_threads_masks_and_order_of_adding_change_nothing(rng):
    samples, labels = rng.normal(size=(90, 700)), np.arange(90) % 6
    hidden = rng.random(samples.shape) < 0.2
    whole = Index.from_samples(np.where(hidden, np.nan, samples), labels, 3, robust=True)
    parts = Index([])
    parts.add_samples(np.ma.array(samples, mask=hidden)[labels == 4], labels[labels == 4], 3, robust=True, threads=1)
    np.testing.assert_array_equal(parts.basis(4), whole.basis(4))


def test_mistakes_are_named():
    samples = np.ones((4, 9))
    samples[2:] = np.nan
    with pytest.raises(ValueError, match=r"X\[2, 0\] is NaN.*robust=True"):
        Index.from_samples(samples, [0, 0, 1, 1])
    with pytest.raises(ValueError, match="every value of label 1 is missing"):
        Index.from_samples(samples, [0, 0, 1, 1], robust=True)
    samples[1, 3] = np.inf
    with pytest.raises(ValueError, match=r"X\[1, 3\] is inf"):
        Index.from_samples(samples, [0, 0, 0, 0], robust=True)


@pytest.mark.parametrize(("share", "value"), [(0.2, 8373), (0.3, np.nan)])
def test_salinas(data, rng, share, value):
    scene = np.load(data / "salinas_a.npz")
    X, y = scene["cube"][scene["labels"] > 0], scene["labels"][scene["labels"] > 0]
    index = Index.from_samples(np.where(rng.random(X[::10].shape) < share, value, X[::10]), y[::10], 3, robust=True)
    assert np.mean(index.nearest(scene["cube"])[scene["labels"] > 0] == y) >= 0.99


@pytest.mark.parametrize("count", [3, 30])
def test_sparse_counts_are_no_errors(rng, count):
    rates, labels = rng.dirichlet(np.full(200, 0.1), 10), np.repeat(np.arange(10), count)
    samples, queries = rng.poisson(15 * rates[labels]), rng.poisson(300 * rates)
    plain, robust = (Index.from_samples(samples, labels, 3, robust=robust) for robust in (False, True))
    np.testing.assert_allclose(robust.distances(queries), plain.distances(queries), rtol=0.1)


@pytest.mark.parametrize("count", [3, 12])
@pytest.mark.parametrize("bad", ["noise", "constant", "scattered"])
def test_a_wholly_bad_sample_or_scattered_sentinels_do_little_harm(rng, count, bad):
    pure, samples = spectra(rng, count)
    samples = pure.sum(0) * rng.uniform(1, 2, (count, 1)) + rng.normal(0, 0.005, samples.shape)
    if bad == "scattered":
        samples[rng.random(samples.shape) < 0.04] = -9999
    else:
        samples[1] = rng.normal(0, 100, 600) if bad == "noise" else -9999
    assert angle(samples, pure.sum(0, keepdims=True), 1, robust=True) < 0.15
