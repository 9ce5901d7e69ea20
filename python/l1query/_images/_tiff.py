"""TIFF files. Pillow misreads deep and signed samples, so tifffile reads all but the kinds that need converting."""

from typing import Any, BinaryIO

import numpy as np
from PIL import Image, TiffImagePlugin, UnidentifiedImageError
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, SAMPLEFORMAT, TIFF, TiffFile

from ._jpeg_stream import decode_strictly, tidied
from ._picture import Picture, RefusedError, as_orientation, check_extent
from ._pillow import NO_RANGE, from_pillow

_CHANNELS = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
_AGAIN = "Save it as a plain TIFF or a PNG"


class _File(TiffImagePlugin.TiffImageFile):
    def getexif(self) -> Image.Exif:
        # Pillow would turn the picture by its XMP, and may look as soon as it opens a page. The key has to stay.
        self.info["xmp"] = b""
        return super().getexif()


def read_tiff(file: BinaryIO, color: bool) -> Picture:
    with TiffFile(file, name="picture") as tiff:
        page = _main_page(tiff)
        bits = page.bitspersample
        if page.sampleformat != SAMPLEFORMAT.UINT or np.max(bits) > 16:
            kind = {SAMPLEFORMAT.UINT: "", SAMPLEFORMAT.INT: " signed"}.get(page.sampleformat, " floating-point")
            raise RefusedError(f"has {bits}-bit{kind} {NO_RANGE}")
        if page.compression == COMPRESSION.JPEG:
            _check_jpegs(page)
        # Fax codes, YCbCr and Lab.
        converted = page.photometric in (PHOTOMETRIC.YCBCR, PHOTOMETRIC.CIELAB) or page.compression == COMPRESSION.OJPEG
        # tifffile hands each grey plane to libjpeg as if it were in colour.
        planes = page.compression == COMPRESSION.JPEG and page.planarconfig == PLANARCONFIG.SEPARATE
        converted |= planes and page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.SEPARATED)
        # Pillow takes uncompressed planes of YCbCr for RGB, or from 13 on fails.
        layout = page.photometric, page.planarconfig, page.compression
        converted &= layout != (PHOTOMETRIC.YCBCR, PLANARCONFIG.SEPARATE, COMPRESSION.NONE)
        if (bits == 1 or (bits == 8 and converted)) and not page.is_subifd:
            with _open(file) as image:
                image.seek(page.index)
                return from_pillow(image, color)
        return _from_page(page)


def _open(file: BinaryIO) -> _File:
    file.seek(0)
    try:
        return _File(file)
    except SyntaxError as error:
        raise UnidentifiedImageError from error


def _check_jpegs(page: Any) -> None:
    """Each strip or tile is a JPEG, perhaps but for tables that all of them share."""
    start = page.jpegtables[:-2] if page.jpegtables else b"\xff\xd8"
    for data, _ in page.parent.filehandle.read_segments(page.dataoffsets, page.databytecounts):
        if data:
            decode_strictly(tidied(start + data[2:]).data)


def _main_page(tiff: TiffFile) -> Any:
    """The one page that is not a thumbnail or a mask."""
    tops: list[Any] = [page.aspage() for page in tiff.pages]
    pages = [*tops, *(child.aspage() for page in tops for child in page.pages or ())]
    if any(page.is_dng or page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW) for page in pages):
        raise RefusedError("is camera raw. Export it as JPEG, PNG or a plain TIFF")
    if not pages:
        raise ValueError("it has no pages")
    full = [page for page in pages if not (page.is_reduced or page.is_mask)]
    main = max(full or pages, key=lambda page: page.imagewidth * page.imagelength)
    # ImageJ may describe a whole stack by its first page.
    count = max(len(full), main.imagedepth, (tiff.imagej_metadata or {}).get("images", 1))
    check_extent((main.imagewidth, main.imagelength), count, "pages")
    return main


def _from_page(page: Any) -> Picture:
    channels, space = _CHANNELS.get(page.photometric), getattr(page.photometric, "name", page.photometric)
    if channels is None or not isinstance(page.bitspersample, int):
        raise RefusedError(f"has {page.bitspersample}-bit {space} colour, which l1query does not read. {_AGAIN}")
    if not channels <= page.samplesperpixel <= channels + 1:
        raise RefusedError(f"has {page.samplesperpixel} bands, so it is not one picture. {_AGAIN}")
    if page.compression not in TIFF.DECOMPRESSORS:
        scheme = getattr(page.compression, "name", page.compression)
        raise RefusedError(f"has the compression {scheme}, which l1query does not read. {_AGAIN}")
    # tifffile would make up what is missing.
    ends = [start + length for start, length in zip(page.dataoffsets, page.databytecounts, strict=True)]
    if len(ends) < np.prod(page.chunked) or max(ends) > page.parent.filehandle.size:
        raise ValueError("it is cut short")

    # The axes are planes, depth, height, width and interleaved samples.
    stored = page.asarray(squeeze=False, maxworkers=1)
    samples = np.moveaxis(stored[:, 0], 0, -1).reshape(page.imagelength, page.imagewidth, -1)
    shades, alpha, white = samples[..., :channels], samples[..., channels:], 2**page.bitspersample - 1
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        shades = white - shades
    elif page.photometric == PHOTOMETRIC.SEPARATED:
        shades = (white - shades[..., :3]) * ((white - shades[..., 3:]) / np.float32(white))
    elif page.photometric == PHOTOMETRIC.PALETTE:
        # A palette has 16 bits, but some programs fill only the high byte, or only the low.
        palette = page.colormap.T
        if white <= 255 and palette.max() > 255:
            palette = palette >> 8
        top = 255 if palette.max() <= 255 else 65535
        shades, alpha, white = palette[shades[..., 0]], alpha * np.float32(top / white), top
    if alpha.size and EXTRASAMPLE.UNSPECIFIED not in page.extrasamples:
        shades = np.dstack([shades, alpha])
    orientation = as_orientation(page.tags.valueof("Orientation"))
    return Picture(shades, white, orientation, EXTRASAMPLE.ASSOCALPHA in page.extrasamples)
