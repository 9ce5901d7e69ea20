"""What Pillow gets wrong for good once it has loaded an image."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag

from ._formats import jpeg2000_bits
from ._picture import RefusedError


def check_loaded(image: Any) -> None:
    loss = _lost_transparency(image)
    # The image has forgotten what its file was like. If that has gone or changed, there is no telling.
    if not loss and os.path.isfile(getattr(image, "filename", "")):
        with suppress(OSError, ValueError, EOFError):
            loss = {"JPEG2000": _lost_levels, "TIFF": _lost_orientation}.get(image.format, lambda _: None)(image)
    if loss:
        raise RefusedError(f"has been loaded, and Pillow {loss}. Pass the file's path to read_image")


def _lost_transparency(image: Image.Image) -> str | None:
    """Pillow scales the samples of a PNG to 8 bits, but not the value that is transparent. Pillow 13 does for grey."""
    key = image.info.get("transparency")
    lost = image.mode == "RGB" and isinstance(key, tuple) and max(key) > 255
    if image.mode == "L" and isinstance(key, int) and 0 < key < 16:
        used = np.flatnonzero(image.histogram())
        # These are the steps between levels of 4 bits, and of 2.
        lost = any(key * step in used and not (used % step).any() for step in (17, 85))
    return "has lost which pixels are transparent" if lost else None


def _lost_levels(image: Any) -> str | None:
    bits = jpeg2000_bits(Path(os.fsdecode(image.filename)).read_bytes())
    # It shifts them, and rounds the white of deep colour over to black.
    right = bits == (16 if image.mode == "I;16" else 8) or bits > 16
    return None if right else f"misreads its {bits}-bit levels"


def _lost_orientation(image: Any) -> str | None:
    fresh: Any
    with Image.open(image.filename, formats=["TIFF"]) as fresh:
        fresh.seek(image.tell())
        tags = fresh.tag_v2
        if Tag.Orientation not in tags:
            turned = "xmp" in fresh.info and re.search(rb'tiff:Orientation(="|>)[2-8]', fresh.info["xmp"])
            return "has turned it by its XMP" if turned else None
        # It maps an uncompressed file with the sides already swapped.
        unturned = image.size == (tags[Tag.ImageWidth], tags[Tag.ImageLength]) and image.width != image.height
        return "has scrambled it in turning it" if unturned and tags[Tag.Orientation] in (5, 6, 7, 8) else None
