"""A model of src/recognize/describe/, and of a label's subspaces, whose constants can be varied.

It needs only NumPy. tests/test_description.py holds the description to that of the core.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Parts = tuple[Array, Array]
"""The fine channels (N, 8, H/2, W/2) and the coarse ones (N, 8, H/4, W/4)."""

AREA, AREA_SLACK, SHORTEST_SIDE = 2304, 0.15, 16
STEPS = FINE_STEP, COARSE_STEP = 2, 4
DETAIL_BLUR, SOFT_BLUR = 4.0, 1.5
BATCH = 32
"""The images that are described at a time, so that their channels stay in the cache."""


@dataclass(frozen=True)
class Description:
    """Each field is the Rust constant of that name, but for the last three, whose values are part of the code there."""

    offset: float = 0.1
    smoothing: float = 0.5
    window: float = 0.7
    curve_floor: float = 0.01
    slope_floor: float = 0.02
    fine_pool: float = 0.8
    coarse_pool: float = 2.5
    slope_weight: float = 4.0
    sharpening: float = 0.7
    rank: int = 9
    curve_power: float = 0.5
    line_weight: float = 1.0
    motions: int = 4

    def parts(self, crops: Array) -> Parts:
        fine, coarse = zip(*(self._parts(crops[at : at + BATCH]) for at in range(0, len(crops), BATCH)), strict=True)
        return np.concatenate(fine), np.concatenate(coarse)

    def queries(self, crops: Array) -> Array:
        return as_queries(*self.parts(crops))

    def subspace(self, parts: Parts) -> Array:
        """Orthonormal rows that span the main directions of one label's descriptions, and their small motions."""
        motions = flat(*(_motions(part, step) for part, step in zip(parts, STEPS, strict=True)))
        return _main_directions_and(flat(*parts), self.rank, motions[: self.motions])

    def _parts(self, crops: Array) -> Parts:
        log = blur(np.log(crops + self.offset), self.smoothing)
        wide = np.pad(log, ((0, 0), (1, 1), (1, 1)), "edge")
        up, down, left, right = wide[:, :-2, 1:-1], wide[:, 2:, 1:-1], wide[:, 1:-1, :-2], wide[:, 1:-1, 2:]
        xy = (wide[:, 2:, 2:] + wide[:, :-2, :-2] - wide[:, 2:, :-2] - wide[:, :-2, 2:]) / 4
        fine = self._fine(up + down - 2 * log, left + right - 2 * log, xy)
        return fine, self._coarse((down - up) / 2, (right - left) / 2)

    def _fine(self, yy: Array, xx: Array, xy: Array) -> Array:
        size = np.sqrt(blur((yy * yy + xx * xx + 2 * xy * xy) / 3, self.window) + self.curve_floor**2)
        yy, xx, xy = yy / size, xx / size, xy / size
        curves, middle = np.stack([yy, xx, math.sqrt(2) * xy], 1), (yy + xx) / 2
        signed = pooled(np.maximum(np.concatenate([curves, -curves], 1), 0), self.fine_pool, FINE_STEP)
        lines = np.abs(np.stack([yy, middle + xy], 1)) - np.abs(np.stack([xx, middle - xy], 1))
        lines = self.line_weight * pooled(lines, self.fine_pool, FINE_STEP)
        return np.concatenate([signed**self.curve_power, lines], 1)

    def _coarse(self, y: Array, x: Array) -> Array:
        size = np.sqrt(blur((y * y + x * x) / 2, self.window) + self.slope_floor**2)
        slopes = np.stack([y, x, (y + x) / math.sqrt(2), (y - x) / math.sqrt(2)], 1) / size[:, None]
        least = self.sharpening * np.abs(slopes).max(1, keepdims=True)
        sharp = np.maximum(np.concatenate([slopes, -slopes], 1) - least, 0)
        return self.slope_weight * pooled(sharp, self.coarse_pool, COARSE_STEP)


CURRENT = Description()


@dataclass(frozen=True)
class Outline:
    """The weight of the grey levels has no constant in Rust."""

    outline_pool: float = 6.0
    outline_rank: int = 12
    grey_weight: float = 1.0

    def channels(self, crops: Array) -> Array:
        """(N, 9, H/8, W/8)."""
        further = math.sqrt(self.outline_pool**2 - CURRENT.coarse_pool**2) / COARSE_STEP
        grey = blur(crops, self.outline_pool / 2, COARSE_STEP)[:, None, ::2, ::2]
        return np.concatenate([blur(CURRENT.parts(crops)[1], further, 2), self.grey_weight * grey], 1)

    def subspace(self, crops: Array) -> Array:
        """Orthonormal rows, from one label's crops and their mirror images."""
        outlines = self.channels(np.concatenate([crops, crops[:, :, ::-1]]))
        shifts = np.stack(np.gradient(outlines.mean(0), axis=(1, 2)))
        return _main_directions_and(flat(outlines), self.outline_rank, flat(shifts))


def crop(images: Array) -> Array:
    """Grey images (N, H, W) at the size of a crop, with levels that are at least 0 and whose mean is 1."""
    height, width = images.shape[1:]
    factor = 1 if abs(height * width / AREA - 1) <= AREA_SLACK else math.sqrt(AREA / (height * width))
    sides = (min(max(int(factor * side + 0.5), SHORTEST_SIDE), AREA // SHORTEST_SIDE) for side in (height, width))
    small = resized(images, *sides)
    small -= small.min((1, 2), keepdims=True, initial=0)
    return _divided(small, small.mean((1, 2), keepdims=True))


def resized(images: Array, height: int, width: int) -> Array:
    down, across = _resizing(images.shape[1], height), _resizing(images.shape[2], width)
    return np.asarray(down @ images.astype(np.float32) @ across.T)


def detail_and_contrast(crops: Array) -> tuple[Array, Array]:
    """What `LEAST_DETAIL` and `LEAST_CONTRAST` are limits on."""
    parts, soft = CURRENT.parts(crops), blur(crops, SOFT_BLUR)
    lost = flat(*(part - blur(part, DETAIL_BLUR / step) for part, step in zip(parts, STEPS, strict=True)))
    detail = _divided(np.abs(lost).sum(1), np.abs(flat(*parts)).sum(1))
    return detail, np.abs(soft - blur(soft, 2 * SOFT_BLUR)).mean((1, 2))


def flat(*parts: Array) -> Array:
    return np.hstack([part.reshape(len(part), -1) for part in parts])


def as_queries(*parts: Array) -> Array:
    """Vectors with an ℓ¹ norm of 1, so that a distance from one is a misfit."""
    vectors = flat(*parts)
    return _divided(vectors, np.abs(vectors).sum(1, keepdims=True))


def blur(pictures: Array, sigma: float, step: int = 1) -> Array:
    """A Gaussian blur of the last two axes with the edge repeated, taken at every `step`-th place."""
    height, width = pictures.shape[-2:]
    across = pictures.reshape(-1, width) @ _gaussian(width, sigma, step).T
    return np.asarray(_gaussian(height, sigma, step) @ across.reshape(*pictures.shape[:-1], -1))


def pooled(pictures: Array, sigma: float, step: int) -> Array:
    """About that blur, as the core makes it: a layer at half the `step`, which a quadratic B-spline then reads."""
    down, across = (_pooling(length, sigma, step) for length in pictures.shape[-2:])
    return np.asarray(down @ (pictures @ across.T))


@cache
def _pooling(length: int, sigma: float, step: int) -> Array:
    half = step // 2
    layer = _gaussian(length, math.sqrt(sigma**2 - (half / 2) ** 2), half)
    places = np.clip(
        (np.arange((length - 1) % step // 2, length, step) - (length - 1) % half // 2) / half, 0, len(layer) - 1
    )
    nearest = np.rint(places).astype(int)
    past = (places - nearest)[:, None]
    weights = (0.5 - past) ** 2 / 2, 0.75 - past**2, (0.5 + past) ** 2 / 2
    rows = (weight * layer[np.clip(nearest + tap, 0, len(layer) - 1)] for tap, weight in enumerate(weights, -1))
    return np.asarray(sum(rows), np.float32)


@cache
def _gaussian(length: int, sigma: float, step: int) -> Array:
    taps, places = np.arange(-math.ceil(3 * sigma), math.ceil(3 * sigma) + 1), np.arange(length)
    weights = np.exp(-0.5 * (taps / sigma) ** 2) if sigma else np.ones(1)
    matrix = np.zeros((length, length), np.float32)
    for tap, weight in zip(taps, weights / weights.sum(), strict=True):
        matrix[places, np.clip(places + tap, 0, length - 1)] += weight
    return matrix[(length - 1) % step // 2 :: step].copy()


def _resizing(old: int, new: int) -> Array:
    """Linear interpolation, widened where it shrinks."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new
    weights = np.maximum(1 - np.abs(np.arange(old) + 0.5 - centres) / max(old / new, 1), 0)
    return np.asarray(weights / weights.sum(1, keepdims=True), np.float32)


def _divided(values: Array, sizes: Array) -> Array:
    return np.asarray(values / np.maximum(sizes, 1e-30))


def _motions(part: Array, step: int) -> Array:
    """How the mean changes as it is shifted down, shifted across, scaled and turned."""
    down, across = np.gradient(part.mean(0), step, axis=(1, 2))
    y, x = (step * (np.arange(side, dtype=np.float32) - (side - 1) / 2) for side in part.shape[2:])
    return np.stack([down, across, y[:, None] * down + x * across, x * down - y[:, None] * across])


def _main_directions_and(samples: Array, rank: int, more: Array) -> Array:
    vectors = np.vstack([_main_directions(samples, rank), more / np.linalg.norm(more, axis=1, keepdims=True)])
    return _main_directions(vectors, len(vectors))


def _main_directions(samples: Array, rank: int) -> Array:
    exact = samples.astype(float)
    squares, vectors = np.linalg.eigh(exact @ exact.T)
    kept = min(rank, int(np.count_nonzero(squares > 1e-8 * squares[-1])))
    return np.asarray((vectors[:, -kept:] / np.sqrt(squares[-kept:])).T @ exact, np.float32)
