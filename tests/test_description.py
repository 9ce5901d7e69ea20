"""The core's description against the NumPy model that its constants are set with."""

import importlib
from pathlib import Path

import numpy as np
import pytest
from l1query import Recognizer
from l1query._synthetic import texture


@pytest.fixture
def model(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    return importlib.import_module("benches.constants.description")


def lay_out(fine, coarse):
    """A row for each place of the fine channels, and then of the coarse ones."""
    return np.vstack([part.reshape(8, -1).T for part in (fine, coarse)])


# The first four keep their size. The others are enlarged, shrunk, and held to the shortest side.
@pytest.mark.parametrize("shape", [(48, 48), (48, 42), (55, 40), (47, 49), (32, 32), (113, 92), (20, 301)], ids=str)
@pytest.mark.parametrize("black", [0, -60])
def test_the_description_is_that_of_the_model(model, rng, shape, black):
    images = np.array([black + 255 * texture(shape, rng, smoothness) for smoothness in (1.0, 1.5)])
    recognizer = Recognizer.from_images(images[:1], ["one"], threads=1)
    for image, fine, coarse in zip(images, *model.Description().parts(model.crop(images)), strict=True):
        expected = lay_out(fine, coarse)
        found = recognizer.describe(image) * np.abs(expected).sum()
        # A square root magnifies the rounding of a curve that is nearly zero, so the mean has the tighter bound.
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-2)
        assert np.abs(found - expected).mean() < 2e-5
