"""Where the subjects are in a photograph."""

import threading
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._errors import ImageError
from .._images import Levels, Size, as_levels, show_size
from . import _faces
from ._sources import Source

Box: TypeAlias = tuple[int, int, int, int]
"""The left, top, width and height, in pixels."""
Find: TypeAlias = Literal["faces"] | Callable[[NDArray[Any]], ArrayLike | None] | None

# A JPEG is decoded at a reduced size that still covers these: for one crop, and for seeking faces.
_FOR_A_CROP, _FOR_FACES = (144, 144), (800, 800)
MOST_BOXES = 10_000
# A caller's detector need not be safe for threads, and OpenCV's is not.
_calling = threading.RLock()


class Found(NamedTuple):
    levels: Levels
    """Perhaps reduced."""
    size: Size
    boxes: list[Box]
    """Largest first."""


def kind_of(find: Find) -> str | None:
    """What a file calls it."""
    if callable(find):
        return "custom"
    if not (find is None or (isinstance(find, str) and find == "faces")):
        raise ValueError(f'find must be None, "faces", or a function from an image to boxes, not {find!r}')
    return find


def check_ready(find: Find) -> None:
    """Fail now if the detector is not installed."""
    if find == "faces":
        with _faces.cascade():
            pass


def locate(source: Source, find: Find, color: bool, every: bool) -> Found:
    """Read `source`, and find its subjects. Without `every`, only the largest is sure to be among them."""
    if find is None:
        levels, size = source.read(color, _FOR_A_CROP)
        return Found(levels, size, [(0, 0, size[1], size[0])])
    if callable(find):
        shown, size = source.read(None, None)
        with _calling:
            # A detector may draw on what it is given.
            boxes = find(shown.copy())
        return Found(as_levels(shown, color), size, checked_boxes(boxes, size, source.name))
    levels, size = source.read(color, _FOR_FACES)
    if levels.dtype.kind == "f" and not np.isfinite(levels).all():
        raise ImageError(f"{source.name}: every level must be finite")
    return Found(levels, size, _largest_first(_faces.find_faces(as_levels(levels, False), size, every)))


def window_in(box: Box, find: Find) -> tuple[float, float, float, float]:
    """The part of `box` that is described."""
    (left, top, width, height), part = box, _faces.WINDOW if find == "faces" else (0, 0, 1, 1)
    return left + part[0] * width, top + part[1] * height, part[2] * width, part[3] * height


def checked_boxes(boxes: ArrayLike | None, size: Size, name: str) -> list[Box]:
    """The boxes that a caller gives for the image `name`, which has `size`."""
    try:
        given = () if boxes is None else boxes
        array = np.array(list(given), np.float64)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        array = np.zeros(1)
    if array.size and not (array.ndim <= 2 and array.shape[-1] == 4 and np.isfinite(array).all()):
        raise ValueError(f"{name}: boxes must be rows of (left, top, width, height), not {boxes!r:.200}")
    array = array.reshape(-1, 4)
    if len(array) > MOST_BOXES:
        raise ValueError(f"{name}: there are {len(array):,} boxes, and the limit is {MOST_BOXES:,}")
    corner, extent, whole = array[:, :2], array[:, 2:], np.array(size[::-1])
    meets = (extent >= 2) & (extent <= 10 * whole) & (corner + extent > 1) & (corner < whole - 1)
    if not meets.all():
        raise ValueError(
            f"{name}: the box {tuple(array[~meets.all(axis=1)][0].tolist())} is not a (left, top, width, height) in "
            f"pixels of this {show_size(size)} image"
        )
    return _largest_first(array)


def _largest_first(boxes: NDArray[np.float64]) -> list[Box]:
    whole = [(left, top, width, height) for left, top, width, height in np.rint(boxes).astype(int).tolist()]
    return sorted(whole, key=lambda box: (-box[2] * box[3], box))
