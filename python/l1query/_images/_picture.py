"""A decoded picture, and the levels that a viewer shows for it."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Levels: TypeAlias = NDArray[Any]
"""From 0 to 255: uint8, or float32 for a picture of more than 8 bits."""
Size: TypeAlias = tuple[int, int]
"""(height, width)"""

MAX_PIXELS = 80_000_000
# ITU-R 601, as Pillow has it for 8 bits. These add up to exactly 1, so grey stays as it is.
_LUMA = np.array([19595, 38470, 7471]) / 65536


class Enough(tuple[int, int]):
    """A size that a reduced picture has to cover. The picture keeps its own proportions."""


class RefusedError(Exception):
    """Why a picture that may well be sound is not read, and what to do."""


class Picture(NamedTuple):
    samples: NDArray[Any]
    """(H, W), or (H, W, C) with grey or RGB, and then perhaps alpha."""
    white: int = 255
    orientation: int = 1
    """As in EXIF."""
    premultiplied: bool = False
    reduced_from: Size | None = None
    """The stored size, if the decoder has scaled it."""

    @property
    def size(self) -> Size:
        """The full size, upright."""
        height, width = self.reduced_from or self.samples.shape[:2]
        return turned((height, width), self.orientation)

    def levels(self, color: bool, size: Size | None) -> Levels:
        """Upright and on a white ground: (H, W), or (H, W, 3) with `color`."""
        samples = np.atleast_3d(self.samples)
        shades = self._to_255(samples[..., : 3 if samples.shape[2] > 2 else 1])
        if shades.shape[2] == 3 and not color:
            shades = _grey(shades)[..., np.newaxis]
        if samples.shape[2] in (2, 4):
            cover = samples[..., -1:] / np.float32(self.white)
            shades = _rounded((shades if self.premultiplied else shades * cover) + 255 * (1 - cover), shades.dtype)
        planes = [_scaled(_upright(shades[..., at], self.orientation), size) for at in range(shades.shape[2])]
        return np.stack(planes * (3 // len(planes)), axis=-1) if color else np.array(planes[0], order="C")

    def _to_255(self, samples: NDArray[Any]) -> Levels:
        if self.white == 255 and samples.dtype == np.uint8:
            return samples
        # The product is exact, so a level that is a whole number comes out as one.
        levels = samples.astype(np.float32) * np.float32(255) / np.float32(self.white)
        return _rounded(levels, np.dtype(np.float32 if self.white > 255 else np.uint8))


def as_levels(array: NDArray[Any], color: bool) -> Levels:
    """A picture from the caller as (H, W), or as (H, W, 3) with `color`. Transparency is only read in uint8."""
    if array.ndim == 2 or array.shape[2] == 1:
        grey = array.reshape(array.shape[:2])
        return np.broadcast_to(grey[..., np.newaxis], (*grey.shape, 3)) if color else grey
    if array.shape[2] == 4:
        return Picture(array).levels(color, None)
    return array if color else _grey(array)


def _rounded(values: NDArray[Any], dtype: np.dtype[Any]) -> Levels:
    levels: Levels = np.clip(np.rint(values) if dtype == np.uint8 else values, 0, 255)
    return levels.astype(dtype, copy=False)


def _grey(rgb: Levels) -> Levels:
    from PIL import Image

    if rgb.dtype == np.uint8:
        return np.asarray(Image.fromarray(rgb).convert("L"))
    grey: Levels = np.einsum("hwc,c->hw", rgb, _LUMA)
    return grey.astype(np.float32)


def _upright(plane: Levels, orientation: int) -> Levels:
    plane = plane.T if orientation > 4 else plane
    return plane[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def _scaled(plane: Levels, size: Size | None) -> Levels:
    from PIL import Image

    if size is None or size == plane.shape:
        return plane
    scaled = np.asarray(Image.fromarray(plane).resize(size[::-1], Image.Resampling.BICUBIC))
    return scaled if scaled.dtype == np.uint8 else _rounded(scaled, scaled.dtype)


def turned(size: Size, orientation: int) -> Size:
    """An upright size as it is stored, or the reverse."""
    return size[::-1] if orientation > 4 else size


def as_orientation(tag: object) -> int:
    """Viewers ignore a value that means nothing."""
    return next((known for known in range(1, 9) if tag == known), 1)


def check_extent(sides: tuple[int, int], count: int = 1, parts: str = "frames") -> None:
    """Refuse, before it is decoded, a file that is too large or is not one picture."""
    if sides[0] * sides[1] > MAX_PIXELS:
        raise RefusedError(f"claims more than {MAX_PIXELS:,} pixels, which is the limit. Scale it down")
    if count > 1:
        raise RefusedError(f"has {count:,} {parts}, and none is the main one. Save each one you want as a file")


def checked_size(size: Size, name: str = "shape") -> Size:
    """A size that a caller asks for."""
    try:
        height, width = map(operator.index, size)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be (height, width), not {size!r}") from None
    if min(height, width) < 1 or height * width > MAX_PIXELS:
        raise ValueError(f"cannot scale to {width}x{height}: a size must have from 1 to {MAX_PIXELS:,} pixels")
    return height, width


def show_size(size: Sequence[int]) -> str:
    """A (height, width) as people write it."""
    return f"{size[1]}x{size[0]}"
