"""From a path or a Pillow image to levels, or to an error that names it."""

import io
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard, TypeVar

import numpy as np

from .. import _core
from .._errors import ImageError
from ._formats import HEAD, format_in
from ._picture import MAX_PIXELS, Enough, Levels, Picture, RefusedError, Size, checked_size, show_size

if TYPE_CHECKING:
    from PIL.Image import Image

Source: TypeAlias = "str | os.PathLike[str] | Image"
_S = TypeVar("_S")
_T = TypeVar("_T")


def read_image(path: Source, color: bool = False, *, shape: Size | None = None) -> Levels:
    """The levels of a picture as a viewer shows it: upright, and on white where it is transparent.

    `path` may also be a Pillow image. The result is (H, W) grey, or (H, W, 3) RGB with `color`. Levels run from
    0 to 255: as uint8 for up to 8 bits, and as float32 with their fractions for more. `shape` is an (H, W) to scale
    to, which is much quicker for a large JPEG than scaling afterwards.

    Raises `ImageError`, with the format and the remedy, for what cannot be read.
    """
    if color not in (True, False):
        raise TypeError(f"color must be True or False, not {color!r}")
    size = None if shape is None else checked_size(shape)
    if isinstance(path, str | os.PathLike):
        return _from_file(Path(os.fsdecode(path)), color, size).levels(color, size)
    if is_pillow(path):
        return _from_image(path, color).levels(color, size)
    raise TypeError(f"path must be a path or a Pillow image, not {type(path).__name__}")


def read_fitted(path: Path, size: Size | None, *, stretch: bool) -> Levels:
    """Grey levels for a gallery of `size`. Without `stretch`, other proportions are an error."""
    picture = _from_file(path, False, size)
    if size is not None and not stretch and not _same_proportions(picture.size, size):
        raise ImageError(
            f"{path}: the image is {show_size(picture.size)}, but the gallery is {show_size(size)}. "
            "Crop it to those proportions, or build the gallery with --size"
        )
    return picture.levels(False, size)


def read_reduced(path: Path, color: bool | None, enough: Size | None) -> tuple[Levels, Size]:
    """Levels, which the decoder may have reduced as far as still covers `enough`, and the full size.

    If `color` is None, they have colour if the file has.
    """
    picture = _from_file(path, color is not False, enough and Enough(enough))
    return picture.levels(np.atleast_3d(picture.samples).shape[2] > 2 if color is None else color, None), picture.size


def read_pictures(value: Any, shape: Sequence[int] | None = None) -> Any:
    """`value` with its Pillow images as levels, for an index of `shape`. Anything else is returned as it is.

    Unless `shape` is that of a grey or an RGB picture, they are in colour if any of them has colour channels.
    """
    if not (images := pillow_images(value)):
        return value
    from ._pillow import has_levels, is_colored

    if shape is not None and len(shape) > 1 and tuple(shape[2:]) in ((), (3,)):
        color = len(shape) == 3
    else:
        color = any(map(is_colored, images))

    def read(part: Any) -> Any:
        if is_pillow(part):
            return read_image(part, color) if has_levels(part) else np.asarray(part)
        return list(map(read, part)) if isinstance(part, list | tuple) else part

    return read(value)


def pillow_images(value: object) -> list[Any]:
    if is_pillow(value):
        return [value]
    # A list of numbers is not gone through.
    if isinstance(value, list | tuple) and value and not np.isscalar(value[0]):
        return [image for part in value for image in pillow_images(part)]
    return []


def is_pillow(value: object) -> "TypeGuard[Image]":
    # There can be none before Pillow is imported.
    return isinstance(value, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def _from_file(path: Path, color: bool, size: Size | None) -> Picture:
    from ._decoders import decode

    with _named(path, "file"), path.open("rb") as opened:
        file = opened if opened.seekable() else io.BytesIO(opened.read())
        kind = format_in(head := file.read(HEAD), path.suffix)
        if not head:
            raise ValueError("it is empty")
        if kind is None:
            raise RefusedError("is in no picture format that l1query knows. If a viewer shows it, save it as PNG")
        file.seek(0)
        with _named(path, f"{kind} file"):
            return decode(file, kind, color, size)


def _from_image(image: "Image", color: bool) -> Picture:
    from ._decoders import decode_pillow

    with _named(getattr(image, "filename", None) or f"mode {image.mode}", "Pillow image"):
        if 0 in image.size:
            raise RefusedError("has no pixels")
        return decode_pillow(image, color)


@contextmanager
def _named(name: object, what: str) -> Iterator[None]:
    """Turn whatever goes wrong into an `ImageError`."""
    from PIL import UnidentifiedImageError
    from PIL.Image import DecompressionBombError, DecompressionBombWarning

    try:
        yield
    except (ImageError, MemoryError, ImportError):
        raise
    except RefusedError as error:
        raise ImageError(f"{name}: the {what} {error}") from None
    except (DecompressionBombError, DecompressionBombWarning):
        raise ImageError(f"{name}: the {what} claims more than {MAX_PIXELS:,} pixels, which is the limit") from None
    except UnidentifiedImageError:
        raise ImageError(
            f"{name}: the {what} has a header that l1query cannot read. If a viewer shows it, save it as PNG"
        ) from None
    except Exception as error:  # Decoders report damage by many types, and a gap in their own support by the same.
        cause = str(error).strip()
        if isinstance(error, NotImplementedError) or re.search("unsupported|not supported", cause, re.IGNORECASE):
            message = f"the {what} is of a kind that l1query does not read ({cause}). Save it as PNG"
        else:
            message = f"the {what} is damaged ({cause}). Replace it, or exclude it"
        raise ImageError(f"{name}: {getattr(error, 'strerror', None) or message}") from None


def _same_proportions(size: Size, other: Size) -> bool:
    """Whether one size is the other times a factor, but for rounding to whole pixels."""
    (height, width), (large_height, large_width) = sorted((size, other))
    return 2 * abs(height * large_width - width * large_height) <= large_height + large_width


def in_parallel(task: Callable[[_S], _T], paths: Sequence[_S], threads: int | None) -> Iterator[_T]:
    """`task` on each path, in order. The libraries decode without the GIL."""
    from concurrent.futures import ThreadPoolExecutor

    workers = min(_core.thread_count(threads), 32)
    if workers == 1 or len(paths) < 2:
        yield from map(task, paths)
        return
    with ThreadPoolExecutor(workers) as pool:
        # A few at a time, so that an error or Ctrl-C does not wait for the rest.
        for start in range(0, len(paths), 32 * workers):
            yield from pool.map(task, paths[start : start + 32 * workers])
