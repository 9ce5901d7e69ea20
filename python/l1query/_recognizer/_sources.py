"""The many ways to give photographs, as one list."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._arrays import as_array
from .._errors import ImageError
from .._folders import Globs, Listing
from .._images import Levels, Size, as_levels, is_pillow, read_reduced

_CHANNELS = (1, 3, 4)


class Source(NamedTuple):
    """One photograph that has yet to be read."""

    name: str
    value: Any
    """A path, a Pillow image or an array."""

    def read(self, color: bool | None, enough: Size | None) -> tuple[Levels, Size]:
        """Its levels, perhaps reduced as far as still covers `enough`, and its full size. None keeps any colour."""
        if isinstance(self.value, Path):
            return read_reduced(self.value, color, enough)
        levels = as_array(self.value, self.name)
        if not (levels.size and (levels.ndim == 2 or _is_colored(levels))):
            raise ImageError(f"{self.name} must be a picture, (H, W) or (H, W, 3), but it has shape {levels.shape}")
        if levels.shape[2:] == (4,) and levels.dtype != np.uint8:
            raise ImageError(f"{self.name} has transparency, which is only read as uint8: give it as (H, W, 3)")
        return as_levels(levels, levels.shape[2:] > (1,) if color is None else color), levels.shape[:2]


def as_sources(images: Any, name: str, exclude: Globs = None) -> tuple[list[Source], bool]:
    """The photographs in the argument `name`, and whether it is a single one and not a batch."""
    if isinstance(images, str | os.PathLike) and os.path.isdir(images):
        listing = Listing(Path(os.fsdecode(images)), exclude)
        if not listing.paths:
            raise ValueError(f"{images}: no images found")
        listing.warn()
        return [source_of(path, name) for path in listing.paths], False
    if exclude:
        raise ValueError(f"exclude is for a folder, and {name} is not one")
    if isinstance(images, Source | str | os.PathLike) or is_pillow(images):
        return [source_of(images, name)], True
    if isinstance(images, bytes) or not (isinstance(images, Iterable) or hasattr(images, "__array__")):
        raise TypeError(f"{name} must be paths, Pillow images or arrays, not {type(images).__name__}")
    if hasattr(images, "__array__"):
        images = np.asanyarray(images)
        if images.ndim == 2 or _is_colored(images):
            return [source_of(images, name)], True
        if images.ndim < 2 and (images.ndim == 0 or (images.size and images.dtype.kind not in "OUT")):
            raise ImageError(f"{name} must be pictures, (H, W) or (N, H, W), but it has shape {images.shape}")
    items = list(images)
    if items and isinstance(items[0], list) and np.ndim(items[0]) == 1:
        return [source_of(items, name)], True
    return [source_of(item, f"{name}[{at}]") for at, item in enumerate(items)], False


def source_of(value: Any, name: str = "") -> Source:
    """One photograph. A file is called by its path, and anything else `name`."""
    if isinstance(value, str | os.PathLike):
        path = Path(os.fsdecode(value))
        # A name has to be text, which a file's need not be.
        return Source(str(path).encode(errors="backslashreplace").decode(), path)
    return value if isinstance(value, Source) else Source(name, value)


def _is_colored(array: Any) -> bool:
    return bool(array.ndim == 3 and array.shape[2] in _CHANNELS)
