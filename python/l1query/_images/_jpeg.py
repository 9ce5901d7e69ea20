"""JPEG files, by libjpeg."""

import io
from math import ceil
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, JpegImagePlugin

from ._jpeg_stream import END, decode_strictly, tidied
from ._picture import Enough, Picture, RefusedError, Size, check_extent, turned
from ._pillow import from_pillow, orientation_of

# The decoder's own reduction is coarse, so it stops at this many times the size that is wanted.
_MARGIN = 1.5


class _File(JpegImagePlugin.JpegImageFile):
    def _open(self) -> None:
        # Without a resolution Pillow looks for one in EXIF, and an odd entry there makes it give up the file.
        self.info["dpi"] = (72, 72)
        super()._open()


def read_jpeg(file: BinaryIO, color: bool, size: Size | None) -> Picture:
    data, ended = tidied(file.read())
    with _open(data) as image:
        check_extent(image.size)
        # Some cameras leave out the end marker. The picture is whole if no pixel depends on what follows.
        if not ended and _open(data).tobytes() != _open(data[:-2] + b"\x55" * 64 + END).tobytes():
            raise ValueError("it is cut short")
        orientation, stored = orientation_of(image), (image.height, image.width)
        height, width = turned(size, orientation) if size else stored
        room = min(image.height / height, image.width / width) / _MARGIN
        if room < 2:
            decode_strictly(data)
            return from_pillow(image, color)
        small, box = _reduced(image, data, color, next(factor for factor in (8, 4, 2) if factor <= room))
        if isinstance(size, Enough):
            height, width = small.height, small.width
        samples = np.asarray(small.resize((width, height), Image.Resampling.BICUBIC, box))
        return Picture(samples, 255, orientation, reduced_from=stored)


def _open(data: bytes) -> _File:
    try:
        return _File(io.BytesIO(data))
    except SyntaxError as error:
        if "cannot handle" in str(error):
            raise RefusedError(f"is of a rare kind ({error}). Save it as PNG or TIFF") from None
        raise


def _reduced(image: _File, data: bytes, color: bool, factor: int) -> tuple[Image.Image, Any]:
    """A `factor` smaller each way, and the box that leaves out what the last pixels have beyond the picture."""
    size = ceil(image.height / factor), ceil(image.width / factor)
    samples = decode_strictly(data, color, size)
    if samples is not None and samples.shape[:2] == size and image.mode != "CMYK":
        return Image.fromarray(samples if color else samples[..., 0]), (
            0,
            0,
            image.width / factor,
            image.height / factor,
        )
    mode = "RGB" if color else "L"
    _, box = image.draft(mode, (image.width // factor, image.height // factor)) or (mode, None)
    return image.convert(mode), box
