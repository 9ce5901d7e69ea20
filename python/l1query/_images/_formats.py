"""Telling what kind of picture a file is."""

import re
from pathlib import Path

HEAD = 256
"""The bytes that it takes to tell."""

RAW, VIDEO = "camera raw", "video"
CODESTREAM = b"\xff\x4f\xff\x51"
"""How the pixels of a JPEG 2000 file begin."""

# The first match wins. A brand may come anywhere in the first box of an MP4-like file.
_SIGNATURES = {
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "JPEG": rb"\xff\xd8\xff",
    RAW: rb"II\*\0....CR\x02|IIR[OS]|MMOR|IIU\0|FUJIFILMCCD-RAW|....ftypcrx ",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "PPM": rb"P(?:[14]|[2356f](?:\s|#[^\r\n]*+)++\d++)(?:(?:\s|#[^\r\n]*+)++-?\d++){2}|P[1-6]\s*#",
    "BMP": rb"BM.{12}[\x0c\x10\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "GIF": rb"GIF8[79]a",
    "WebP": rb"RIFF....WEBP",
    "JPEG 2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "AVIF": rb"....ftyp(?:....){0,8}?avi[fs]",
    "HEIC": rb"....ftyp(?:hei[cxms]|hev[cxms]|mif1|msf1)",
    "JPEG XL": rb"\0\0\0\x0cJXL ",
    "Photoshop": rb"8BPS\0",
    "DICOM": rb".{128}DICM",
    VIDEO: rb"....ftyp(?!M4[ABP])|RIFF....AVI |\x1a\x45\xdf\xa3",
}
# These go by name: they have no signature, or one that other files share. Most raw files start as a TIFF does.
_NAMED = {
    RAW: "3fr arw cr2 cr3 crw dcr dng erf iiq kdc mef mos mrw nef nrw orf pef raf raw rw2 rwl sr2 srf srw x3f",
    VIDEO: "3gp avi flv m2ts m4v mkv mov mp4 mpeg mpg mts webm wmv",
    "TGA": "tga",
    "JPEG XL": "jxl",
    "JPEG XR": "jxr wdp",
    "OpenEXR": "exr",
    "PAM": "pam",
    "PCX": "pcx",
    "QOI": "qoi",
    "SVG": "svg",
    "GIMP": "xcf",
}
_BY_SUFFIX = {f".{suffix}": name for name, suffixes in _NAMED.items() for suffix in suffixes.split()}
# A file with such a name is meant as a picture, so failing to read it is an error.
_SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".pgm", ".ppm", ".pbm", ".pnm", ".bmp", ".gif", ".tif", ".tiff"}
    | {".webp", ".jp2", ".heic", ".heif", ".avif", *_BY_SUFFIX}
)


def format_in(head: bytes, suffix: str = "") -> str | None:
    """The format of a file that starts with `head`."""
    signed = next((name for name, start in _SIGNATURES.items() if re.match(start, head, re.DOTALL)), None)
    named = _BY_SUFFIX.get(suffix.lower())
    return RAW if (signed, named) == ("TIFF", RAW) else signed or named


def jpeg2000_bits(data: bytes) -> int:
    """The depth of such a file, or over 128 if its samples are signed."""
    return data[data.index(CODESTREAM) + 42] + 1


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEAD)


def may_be_picture(path: Path, *, unknown: bool) -> bool:
    """Whether a file starts as a picture does. With `unknown`, any that is not text may be one."""
    try:
        head = _head(path)
    except PermissionError:
        return unknown
    return format_in(head) is not None or (unknown and re.search(rb"[\0-\x08\x0e-\x1a]", head) is not None)


def meant_as_picture(path: Path) -> bool:
    """Whether a file is a picture or a video, by its name or else by how it starts."""
    try:
        return path.suffix.lower() in _SUFFIXES or format_in(_head(path)) is not None
    except PermissionError:
        return True  # It will fail by name.
