"""Made-up images: rendered objects, and damage to add to pictures."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import Floats


def texture(shape: tuple[int, int], rng: np.random.Generator, smoothness: float = 1.0) -> Floats:
    """A random picture from 0 to 1. At a `smoothness` of 1, its spectrum is that of a photograph."""
    frequency = np.hypot(*np.meshgrid(np.fft.fftfreq(shape[0]), np.fft.rfftfreq(shape[1]), indexing="ij"))
    spectrum = np.fft.rfft2(rng.normal(size=shape)) / np.maximum(frequency, 1 / max(shape)) ** smoothness
    picture = np.fft.irfft2(spectrum, shape)
    return np.asarray((picture - picture.min()) / (np.ptp(picture) or 1))


def render_objects(objects: int, views: int, side: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    """(objects, views, side, side): similar matt pebbles, each under random distant lights."""
    y, x = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    dome = np.sqrt(np.clip(0.95 - x**2 - y**2, 0, None))
    images = []
    for _ in range(objects):
        slope_y, slope_x = np.gradient(dome + 0.22 * texture((side, side), rng, 2.5), 2 / side)
        normals = np.stack([-slope_x, -slope_y, np.ones_like(x)], axis=-1)
        normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
        albedo = (dome > 0) * (0.7 + 0.3 * texture((side, side), rng, 1.5))
        lights = np.column_stack([rng.normal(scale=0.7, size=(views, 2)), np.ones(views)])
        lights /= np.linalg.norm(lights, axis=1, keepdims=True)
        # Lambert's law, with attached shadows.
        images.append(albedo * np.clip(np.einsum("hwc,vc->vhw", normals, lights), 0, None))
    return np.asarray(np.rint(255 * np.array(images)), np.uint8)


def add_noise(images: NDArray[Any], share: float, rng: np.random.Generator) -> NDArray[Any]:
    """A copy with `share` of each image's values replaced by uniform ones over the images' range."""
    low, high = _value_range(images)
    damaged = np.array(images, order="C")
    for values in damaged.reshape(len(damaged), -1):
        chosen = rng.permutation(values.size)[: round(share * values.size)]
        values[chosen] = rng.uniform(low, high, len(chosen))
    return damaged


def add_block(
    images: NDArray[Any],
    share: float,
    rng: np.random.Generator,
    picture: Callable[[tuple[int, int], np.random.Generator], Floats] = texture,
) -> NDArray[Any]:
    """A copy with a square of `share` of each image's area, placed at random, covered by a `picture`."""
    if images.ndim != 3:
        raise ValueError(f"a block needs grey images, but a sample has shape {images.shape[1:]}")
    low, high = _value_range(images)
    damaged, (height, width) = images.copy(), images.shape[1:]
    area = share * height * width
    across = min(width, max(round(area**0.5), round(area / height)))
    down = min(height, round(area / max(across, 1)))
    for image in damaged if down and across else ():
        top, left = rng.integers(height - down + 1), rng.integers(width - across + 1)
        image[top : top + down, left : left + across] = low + (high - low) * picture((down, across), rng)
    return damaged


def misaligned(images: NDArray[Any], share: float, rng: np.random.Generator) -> NDArray[Any]:
    """A copy with each image shifted by up to `share` of its width along each axis, scaled by up to `share`, and turned
    by up to 100 times `share` degrees. The border is reflected."""
    height, width = images.shape[1:3]
    centre = complex(width - 1, height - 1) / 2
    places = np.add.outer(1j * np.arange(height), np.arange(width)) - centre
    moved = np.empty(images.shape, np.float32)
    for image, target in zip(images, moved, strict=True):
        down, across, growth, turn = rng.uniform(-share, share, 4)
        source = (places - width * complex(across, down)) / (1 + growth) * np.exp(-1j * np.radians(100 * turn)) + centre
        taps = product(_neighbours(source.imag, height), _neighbours(source.real, width))
        target[...] = sum((image[rows, columns].T * (one * other).T).T for (rows, one), (columns, other) in taps)
    return np.rint(moved).astype(np.uint8) if images.dtype == np.uint8 else moved


def _neighbours(places: Floats, length: int) -> list[tuple[NDArray[Any], Floats]]:
    """The pixels on each side of `places`, reflected at the border, with their weights."""
    before = np.floor(places).astype(int)
    turned = [(before + side) % (2 * length) for side in (0, 1)]
    return [(np.minimum(at, 2 * length - 1 - at), np.abs(1 - side - places + before)) for side, at in enumerate(turned)]


def _value_range(images: NDArray[Any]) -> tuple[float, float]:
    # Storing in bytes rounds down, so this reaches 255 as often as any other level.
    return (0, 255.999) if images.dtype == np.uint8 else (float(images.min()), float(images.max()))
