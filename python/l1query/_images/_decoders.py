"""Giving each format to a library that is right about it."""

import io
import logging
import re
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, PngImagePlugin, PpmImagePlugin

from .._errors import needs_extra
from ._formats import CODESTREAM, HEAD, RAW, VIDEO, format_in, jpeg2000_bits
from ._jpeg import read_jpeg
from ._jpeg_stream import decode_strictly, tidied
from ._loaded import check_loaded
from ._picture import Picture, RefusedError, Size, check_extent
from ._pillow import from_pillow, orientation_of

# Pillow knows more, but some of those run other programs or mistake text for an image.
_BY_PILLOW = frozenset({"PPM", "BMP", "GIF", "WebP", "JPEG 2000", "AVIF", "TGA"})
_REMEDIES = {RAW: "Export it as JPEG, PNG or TIFF", VIDEO: "Save the frames that you want as pictures"}
_SPACE, _PLAIN_SAMPLES = re.compile(rb"\s*"), re.compile(rb"(?:[\d\s]++|#[^\r\n]*+)*+")

# What these log either gets an error of its own or does no harm. With no handler, it would be printed.
for _library in ("imagecodecs", "tifffile"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


def decode(file: BinaryIO, kind: str, color: bool, size: Size | None) -> Picture:
    """The picture in a file of that format. `color` and `size` only allow a decoder to do less."""
    if kind == "JPEG":
        return read_jpeg(file, color, size)
    if kind == "PNG":
        return _read_png(file)
    if kind == "HEIC":
        return _read_heic(file)
    if kind == "TIFF":
        from ._tiff import read_tiff

        return read_tiff(file, color)
    if kind not in _BY_PILLOW:
        remedy = _REMEDIES.get(kind, "Save it as PNG or TIFF")
        raise RefusedError(f"is not a kind that l1query reads. {remedy}, or exclude it")
    if kind == "AVIF" and ".avif" not in Image.registered_extensions():
        raise RefusedError("needs Pillow 11.3 or later: run pip install --upgrade pillow")
    with Image.open(file, formats=[kind.upper().replace(" ", "")]) as image:
        check_extent(image.size, getattr(image, "n_frames", 1))
        return _read_opened(image, file, color)


def decode_pillow(image: Image.Image, color: bool) -> Picture:
    """The picture in a Pillow image. While its pixels are still in a file that Pillow would misread, from there."""
    file: Any = getattr(image, "fp", None)
    # From Pillow 13 on, an AVIF has no tiles even before it is loaded.
    unread = getattr(image, "tile", None) or (image.format == "AVIF" and getattr(image, "_im", True) is None)
    if unread and file is None:
        raise RefusedError("was closed before it was read. Pass it while it is open, or pass its path")
    if not unread or (image.tell() > 0 if image.format == "MPO" else getattr(image, "is_animated", False)):
        picture = from_pillow(image, color)
        check_loaded(image)
        return picture
    file.seek(0)
    kind = format_in(head := file.read(HEAD)) or ""
    file.seek(0)
    if kind == "JPEG":
        if not getattr(image, "decoderconfig", None):
            return read_jpeg(file, color, None)._replace(orientation=orientation_of(image))
        # One that the caller has reduced by `draft` stays that way.
        decode_strictly(tidied(file.read()).data)
    if kind == "TIFF" or (kind == "PNG" and (head[24] == 16 or (head[24] < 8 and image.mode != "P"))):
        return decode(file, kind, color, None)
    return _read_opened(image, file, color)


def _read_png(file: BinaryIO) -> Picture:
    """By libpng. Pillow cuts colour to 8 bits, and gives up the file over a large profile or comment."""
    import imagecodecs

    data = file.read()
    source = io.BytesIO(data)
    source.seek(8)
    chunks: Any = PngImagePlugin.PngStream(source)
    while source.tell() + 8 <= len(data):
        name, start, length = chunks.read()
        if name == b"IEND":
            break
        if name in (b"IHDR", b"acTL", b"eXIf", b"tEXt", b"zTXt", b"iTXt"):
            with suppress(Exception):
                chunks.call(name, start, length)
        source.seek(start + length + 4)
    check_extent(chunks.im_size, chunks.im_n_frames or 1)
    samples = imagecodecs.png_decode(data)
    notes = Image.Image()
    notes.info = chunks.im_info
    return Picture(samples, np.iinfo(samples.dtype).max, orientation_of(notes))


def _read_heic(file: BinaryIO) -> Picture:
    """The primary picture, which libheif turns upright."""
    try:
        with needs_extra("heic", "pillow-heif"):
            import pillow_heif
    except ImportError as error:
        raise RefusedError(f"cannot be read yet: {error}") from None
    heif = pillow_heif.open_heif(file, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    check_extent(heif.size)
    # A copy, because older releases free the pixels under a view.
    return Picture(np.array(heif), 2 ** heif.info["bit_depth"] - 1, premultiplied=heif.premultiplied_alpha)


def _read_opened(image: Image.Image, file: BinaryIO, color: bool) -> Picture:
    if image.format == "PPM":
        check_extent(image.size, _count_netpbm(image, file), "pictures")
    if (image.format, image.mode) == ("TGA", "RGBA"):
        # Pillow takes padding for alpha, although the header counts the bits that are alpha.
        file.seek(17)
        if not file.read(1)[0] & 15:
            image = image.convert("RGB")
    return _read_deep(image, file) or from_pillow(image, color)


def _count_netpbm(image: Any, file: BinaryIO) -> int:
    """Pictures may follow one another, each with its header. Pillow sees only the first."""
    file.seek(0)
    data, count = file.read(), 1
    while True:
        codec, _, end, _ = image.tile[0]
        if codec != "ppm_plain":
            end += image.height * _netpbm_row_bytes(image)
        gap = (_PLAIN_SAMPLES if codec == "ppm_plain" else _SPACE).match(data, end)
        if gap is None or format_in(data[gap.end() : gap.end() + HEAD]) != "PPM":
            return count
        file.seek(gap.end())
        image, count = PpmImagePlugin.PpmImageFile(file), count + 1


def _netpbm_row_bytes(image: Any) -> int:
    codec, _, _, settings = image.tile[0]
    deep = image.mode == "I" or (codec == "ppm" and settings[-1] > 255)
    bits = {"1": 1, "F": 32}.get(image.mode, 16 if deep else 8) * len(image.getbands())
    return int(image.width * bits + 7) // 8


def _read_deep(image: Any, file: BinaryIO) -> Picture | None:
    """The picture that Pillow has opened, if it has a depth that Pillow would cut or scale wrongly."""
    if image.format == "PPM" and image.mode == "RGB":
        codec, _, _, settings = image.tile[0]
        if codec != "raw" and settings[-1] > 255:
            import netpbmfile

            file.seek(0)
            return Picture(netpbmfile.imread(file), settings[-1])
    elif image.format in ("JPEG2000", "AVIF"):
        import imagecodecs

        # Neither library tells the depth. It is one byte of the codestream's header.
        file.seek(0)
        data = file.read()
        if image.format == "AVIF":
            flags = data[data.index(b"av1C") + 6]
            if flags & 0x40:
                samples = imagecodecs.avif_decode(data)
                return Picture(samples, 4095 if flags & 0x20 else 1023, orientation_of(image))
        elif (bits := jpeg2000_bits(data)) != 8 and bits <= 16:
            # The decoder looks up a palette, which has a depth of its own.
            _, _, palette = data[: data.index(CODESTREAM)].partition(b"pclr")
            return Picture(imagecodecs.jpeg2k_decode(data), 2 ** (palette[3] + 1 if palette else bits) - 1)
    return None
