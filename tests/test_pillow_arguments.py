"""Pillow images as queries, samples, bases and masks."""

import numpy as np
import pytest
from l1query import Index, lad
from l1query._arrays import read_pictures
from numpy.testing import assert_array_equal
from PIL import Image


def with_palette(levels):
    """The same greys, at other positions."""
    image = Image.fromarray(255 - levels).convert("P")
    image.putpalette(np.repeat(np.arange(255, -1, -1), 3).tolist())
    return image


def test_a_palette_gives_its_greys(index, gallery, probes):
    queries, images = probes[0][:3], [with_palette(query) for query in probes[0][:3]]
    expected = index.distances(queries)
    assert_array_equal(index.distances(images[0]), expected[0])
    assert_array_equal(index.distances(images), expected)
    assert_array_equal(index.distances((queries[0], *images[1:])), expected)
    assert_array_equal(index.explain(images[0], 0).residual, index.explain(queries[0], 0).residual)
    assert_array_equal(index.recognize(images).gaps, index.recognize(queries).gaps)
    samples = [with_palette(sample) for sample in gallery[0]]
    assert_array_equal(Index.from_samples(samples, gallery[1], 5).distances(queries), expected)
    assert_array_equal(Index([samples[:3]]).basis(0), Index([gallery[0][:3]]).basis(0))


def test_one_bit(index, probes):
    bits = probes[0][0] > 99
    image = Image.fromarray(bits)
    assert_array_equal(index.distances(image), index.distances(255.0 * bits))
    assert_array_equal(index.distances(np.asarray(image)), index.distances(1.0 * bits))
    assert lad(np.asarray(image)[20:22].T, np.asarray(image)[20]).coef.sum() == pytest.approx(1)


def test_masks(index, probes):
    query, kept = probes[0][0], np.arange(1600).reshape(40, 40) > 700
    white = np.uint8(255) * kept
    masks = [*map(Image.fromarray, (kept, white, white // 255)), with_palette(white), np.asarray(Image.fromarray(kept))]
    for mask in masks:
        assert_array_equal(index.distances(query, mask=mask), index.distances(query, mask=kept))
    with pytest.raises(ValueError, match="mask must hold"):
        index.distances(query, mask=Image.fromarray(white // 2))


def test_colour_is_kept(views):
    rgb = np.stack([views[0], views[1], views[2]], axis=-1)
    index, images = Index.from_samples(rgb, np.arange(20) // 5, 2), list(map(Image.fromarray, rgb))
    for query in (images[0], images[0].convert("RGBA"), images[0].convert("CMYK")):
        assert_array_equal(index.distances(query), index.distances(rgb[0]))
    assert Index.from_samples([images[0].convert("L"), *images[1:]], np.arange(20) // 5, 2).shape == (40, 40, 3)


def test_the_shape_of_the_index_decides_between_grey_and_colour():
    red = Image.new("RGB", (5, 4), (255, 0, 0))
    assert_array_equal(read_pictures(red, (4, 5)), np.full((4, 5), 76))
    assert_array_equal(read_pictures([red.convert("P")], (4, 5, 3)), [np.asarray(red)])


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_plain_numbers_stay_as_they_are(index, probes, dtype):
    values = probes[0][0].astype(dtype) - 1000
    assert_array_equal(index.distances(Image.fromarray(values)), index.distances(values))


def test_a_colour_image_is_grey_to_a_grey_index(index, probes):
    grey = probes[0][0]
    colour = Image.fromarray(grey).convert("RGB")
    assert_array_equal(index.distances(colour), index.distances(grey))
    assert index.explain(colour, 0).distance == index.explain(grey, 0).distance
    assert index.recognize([colour]).labels.tolist() == [0]
