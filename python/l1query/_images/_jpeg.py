"""JPEG files, by Pillow."""

import io
from math import ceil
from typing import BinaryIO

import numpy as np
from PIL import Image, JpegImagePlugin

from ._picture import Picture, RefusedError, Size, check_extent, turned
from ._pillow import from_pillow, orientation_of

END = b"\xff\xd9"
# The decoder's own reduction is coarse, so it stops at this many times the size that is wanted.
_MARGIN = 1.5


class _File(JpegImagePlugin.JpegImageFile):
    def _open(self) -> None:
        # Without a resolution Pillow looks for one in EXIF, and an odd entry there makes it give up the file.
        self.info["dpi"] = (72, 72)
        super()._open()


def read_jpeg(file: BinaryIO, color: bool, size: Size | None) -> Picture:
    try:
        return _decode(file, color, size)
    except SyntaxError as error:
        if "cannot handle" in str(error):
            raise RefusedError(f"is of a rare kind ({error}). Save it as PNG or TIFF") from None
        raise
    except OSError as error:
        if "truncated" not in str(error):
            raise
        # Some cameras leave out the end marker. The picture is whole if no pixel depends on what follows.
        file.seek(0)
        data = file.read()
        one, other = (_decode(io.BytesIO(data + tail + END), True, None) for tail in (b"", b"\x55" * 64))
        if not np.array_equal(one.samples, other.samples):
            raise
        return _decode(io.BytesIO(data + END), color, size)


def _decode(file: BinaryIO, color: bool, size: Size | None) -> Picture:
    with _File(file) as image:
        check_extent(image.size)
        orientation, stored = orientation_of(image), (image.height, image.width)
        height, width = turned(size, orientation) if size else stored
        if min(image.height / height, image.width / width) < 2 * _MARGIN:
            return from_pillow(image, color)
        mode = "RGB" if color else "L"
        _, box = image.draft(mode, (ceil(_MARGIN * width), ceil(_MARGIN * height))) or (mode, None)
        # The box leaves out the part of the last pixels that lies beyond the picture.
        small = image.convert(mode).resize((width, height), Image.Resampling.BICUBIC, box)
        return Picture(np.asarray(small), 255, orientation, reduced_from=stored)
