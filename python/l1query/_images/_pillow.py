"""The pixels of a Pillow image."""

import io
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
    if "exif" in image.info:
        from tifffile import TiffFile

        # Pillow stops at an entry that points nowhere, where tifffile goes on. EXIF is laid out as a TIFF.
        with suppress(Exception), TiffFile(io.BytesIO(image.info["exif"].removeprefix(b"Exif\0\0"))) as notes:
            return as_orientation(notes.pages.first.tags.valueof("Orientation"))
    return 1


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
