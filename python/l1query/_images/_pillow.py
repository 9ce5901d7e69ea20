"""The pixels of a Pillow image."""

import struct
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag

from ._picture import Picture, RefusedError, as_orientation

NO_RANGE = "pixels, which have no fixed black and white. Save it with 8 or 16 bits, unsigned"
_XMP = frozenset({"xmp", "XML:com.adobe.xmp"})


def orientation_of(image: Image.Image) -> int:
    """The one entry of EXIF that matters. As in a viewer, the others may be as odd as they like."""
    source = image
    if _XMP & image.info.keys():
        # Pillow falls back on XMP, which viewers do not.
        source = Image.Image()
        source.info = {key: value for key, value in image.info.items() if key not in _XMP}
    with suppress(Exception):
        if Tag.Orientation in (exif := source.getexif()):
            return as_orientation(exif[Tag.Orientation])
    with suppress(Exception):
        return as_orientation(_listed_orientation(image.info["exif"].removeprefix(b"Exif\0\0")))
    return 1


def _listed_orientation(exif: bytes) -> int | None:
    """Pillow 13 drops every entry of a list that is cut short. Older ones stop at an entry that points nowhere."""
    order = {b"II": "<", b"MM": ">"}[exif[:2]]
    (start,) = struct.unpack_from(order + "I", exif, 4)
    (count,) = struct.unpack_from(order + "H", exif, start)
    for at in range(start + 2, start + 2 + 12 * count, 12):
        tag, kind = struct.unpack_from(order + "HH", exif, at)
        if tag == Tag.Orientation:
            return int(struct.unpack_from(order + {1: "B", 3: "H", 4: "I"}[kind], exif, at + 8)[0])
    return None


def has_levels(image: Image.Image) -> bool:
    """False for plain numbers, with no white. Pillow also keeps 16-bit PGM files as 32-bit integers."""
    return image.mode not in ("I", "F") or (image.mode, image.format) == ("I", "PPM")


def is_colored(image: Image.Image) -> bool:
    return Image.getmodebase(image.mode) == "RGB" and image.mode not in ("P", "PA")


def from_pillow(image: Image.Image, color: bool) -> Picture:
    """The current frame, which is left as it is."""
    tags: Mapping[int, Any] = getattr(image, "tag_v2", {})
    bits = max(tags.get(Tag.BitsPerSample, [0]))
    if not has_levels(image) or 2 in tags.get(Tag.SampleFormat, ()):
        raise RefusedError(f"has {'floating-point' if image.mode == 'F' else 'signed or 32-bit'} {NO_RANGE}")
    if bits > 8 and tags.get(Tag.PlanarConfiguration) == 2 and len(image.getbands()) > 1:
        raise RefusedError(f"has {bits}-bit planes, which Pillow scrambles. Pass the file's path to read_image")
    image.load()  # This turns a TIFF upright, and drops its tag.
    orientation = orientation_of(image)
    if image.mode.startswith("I"):
        # Pillow hands over deep samples as they are stored.
        samples, white = np.asarray(image), 2 ** (bits or 16) - 1
        if "transparency" in image.info:
            samples = np.dstack([samples, white * (samples != image.info["transparency"])])
        return Picture(white - samples if tags.get(Tag.PhotometricInterpretation) == 0 else samples, white, orientation)
    if image.has_transparency_data:
        mode = "LA" if image.mode == "La" else "RGBA"
    else:
        mode = "RGB" if color or image.mode in ("LAB", "HSV") else "L"
    return Picture(np.asarray(image if image.mode == mode else image.convert(mode)), 255, orientation)
