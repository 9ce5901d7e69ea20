"""Cubes, masked arrays, queries with too little left, and batches of explanations."""

import dask.array
import numpy as np
import pytest
from l1query import Index, lad


@pytest.fixture(params=[[-1, 0, 5], ["", "a", "b"]], ids=["ints", "texts"])
def index(request, rng):
    return Index([rng.normal(size=(rank, 6, 5)) for rank in (2, 3, 1)], request.param)


@pytest.fixture
def cube(rng):
    return rng.normal(size=(3, 4, 6, 5))


@pytest.mark.parametrize("flat", [False, True])
def test_a_cube_gives_maps(index, cube, rng, flat):
    mask, rows = rng.random(cube.shape) < 0.8, cube.reshape(12, 6, 5)
    given = cube.reshape(3, 4, 30) if flat else cube
    for one, each in [(None, None), (mask[0, 0], mask[0, 0]), (mask, mask.reshape(12, 30))]:
        np.testing.assert_array_equal(index.nearest(given, mask=one), index.nearest(rows, mask=each).reshape(3, 4))
        np.testing.assert_array_equal(index.distances(given, mask=one)[2, 1], index.distances(rows, mask=each)[9])
        assert index.search(given, 2, mask=one).labels.shape == (3, 4, 2)
    who = index.recognize(given)
    assert (who.masks.shape, who[2][1].gaps) == (given.shape, index.recognize(cube[2, 1]).gaps)
    assert index.nearest(cube[:0]).shape == (0, 4)


def test_errors_give_the_place_in_the_cube(index, cube):
    cube[2, 1, 3, 4] = np.nan
    with pytest.raises(ValueError, match=r"queries\[2, 1, 3, 4\] is NaN"):
        index.nearest(cube)
    with pytest.raises(ValueError, match=r"mask has shape \(4, 3, 6, 5\)"):
        index.nearest(cube, mask=np.ones((4, 3, 6, 5), bool))


def test_a_masked_array_is_its_own_mask(index, cube, rng):
    own, more = rng.random(cube.shape) < 0.8, rng.random(30) < 0.9
    masked = np.ma.masked_invalid(np.where(own, cube, np.nan))
    np.testing.assert_array_equal(index.distances(masked), index.distances(cube, mask=own))
    np.testing.assert_array_equal(index.distances(list(masked[0])), index.distances(cube[0], mask=own[0]))
    np.testing.assert_array_equal(
        index.distances(masked, mask=more), index.distances(cube, mask=own & more.reshape(6, 5))
    )
    np.testing.assert_array_equal(
        index.distances(dask.array.from_array(masked, asarray=False)), index.distances(masked)
    )
    assert index.within(masked[0, 0], 99).distances.tolist() == sorted(index.distances(masked[0, 0]))


def test_a_query_with_too_little_left_is_no_answer(index, cube):
    mask = np.ones(cube.shape, bool)
    mask[1, 2], mask[0, 3].flat[3:] = False, False
    gaps = mask.sum((2, 3)) < 30
    labels, hits, who = (
        index.nearest(cube, mask=mask),
        index.search(cube, 2, mask=mask),
        index.recognize(cube, mask=mask),
    )
    for found in labels, hits.labels[..., 0], who.labels:
        np.testing.assert_array_equal(found.mask, gaps)
        assert not np.isin(np.asarray(found)[gaps], index.labels).any()
    np.testing.assert_array_equal(labels[~gaps], index.nearest(cube[~gaps]))
    for values in hits.distances[..., 1], index.distances(cube, mask=mask)[..., 0], who.misfits:
        np.testing.assert_array_equal(np.isnan(values), gaps)
    np.testing.assert_array_equal(np.isnan(index.explain(cube, labels, mask=mask).distance), gaps)
    assert "--" in repr(index.search(cube[1, 2:], mask=mask[1, 2:]))
    assert (who[1][2].labels, who.known[gaps].any()) == (None, False)
    assert index.nearest(cube[1, 2:3], mask=mask[1, 2:3]).mask.all()
    assert not np.ma.is_masked(index.nearest(cube[0], mask=mask[0], among=index.labels[2]))
    with pytest.raises(ValueError, match="too few"):
        index.nearest(cube[1, 2], mask=mask[1, 2])


def test_explain_takes_a_batch(index, cube, rng):
    mask = rng.random(cube.shape) < 0.8
    for labels in index.labels[1], rng.choice(index.labels, (3, 4)):
        fits = index.explain(cube, labels, mask=mask)
        for at in np.ndindex(3, 4):
            one = index.explain(cube[at], np.broadcast_to(labels, (3, 4))[at], mask=mask[at])
            assert (fits.distance[at], np.trim_zeros(fits.coef[at]).tolist()) == (one.distance, one.coef.tolist())
            np.testing.assert_array_equal(fits.residual[at], one.residual)
    assert index.explain(cube[0], index.labels[[0, 1, 2, 0]].tolist()).reconstruction.shape == (4, 6, 5)
    with pytest.raises(ValueError, match="one label, or one each"):
        index.explain(cube[0], index.labels)


def test_whole_floats_are_labels(rng):
    index = Index.from_samples(rng.normal(size=(6, 9)), np.float32([1, 1, 2, 2, -3, -3]), 1)
    index.add([rng.normal(size=(1, 9))], [7.0])
    index.remove(np.float64(2))
    assert (index.labels.tolist(), index.labels.dtype, 7.0 in index, 7.5 in index) == (
        [-3, 1, 7],
        np.int64,
        True,
        False,
    )
    for label in 1.5, np.nan, 1e300:
        with pytest.raises(TypeError, match="ints or strings"):
            Index.from_samples(np.ones((2, 9)), [1.0, label])


def test_many_fits_make_their_long_arrays_when_asked(rng):
    A, b = rng.normal(size=(130, 4)), rng.integers(3, size=(130, 50)).astype(float)
    singles, fit, other = [lad(A, column) for column in b.T], lad(A, b), lad(A, b)
    np.testing.assert_allclose(fit.residuals, np.transpose([one.residuals for one in singles]), atol=1e-13)
    A[:], b[7, 9] = 0, 5
    np.testing.assert_array_equal(other.dual, np.transpose([one.dual for one in singles]))
    with pytest.raises(ValueError, match="b has been changed"):
        _ = other.residuals
