"""Telling a damaged JPEG from an untidy one.

libjpeg makes up what it cannot decode, and only warns. Pillow drops the warnings, and simplejpeg raises the first.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from ._picture import RefusedError, Size

END = b"\xff\xd9"
_JFIF, _EXIF, _ADOBE, _SCAN, _TABLES = 0xE0, 0xE1, 0xEE, 0xDA, 0xC4
_SEQUENTIAL, _PROGRESSIVE = {0xC0, 0xC1}, {0xC2, 0xCA}
# What starts a segment. Restart markers are part of a scan.
_MARKER = re.compile(rb"\xff[^\0\1\xd0-\xd7\xff]")
_BLANK = bytes(256)
# Webcams leave up to this many bytes unused. Damage seldom leaves so few.
_SLACK = 8


class Stream(NamedTuple):
    data: bytes
    """With an end marker, and with nothing harmless that would stop Pillow or take up the one warning."""
    ended: bool
    """Whether the file had that marker."""


def tidied(data: bytes) -> Stream:
    parts: list[bytes | memoryview] = [data[:2]]
    codes, scans, zeros_are_flat = set(), [], False
    for code, segment, rest in _segments(data):
        codes.add(code)
        if code == _TABLES:
            zeros_are_flat |= _zeros_end_a_block(segment[4:])
        if code == _SCAN:
            # Zeros always decode, and may happen to fit. Sound data have so many only where the picture is flat.
            suspect = codes & _SEQUENTIAL and not zeros_are_flat and data.find(_BLANK, rest.start, rest.stop) >= 0
            if suspect and _BLANK in data[rest].rstrip(b"\0"):
                raise ValueError("part of it is zeroed")
            # These three bytes mean nothing in a sequential file, and some phones leave them 0.
            segment = segment[:-3] + b"\0\x3f\0" if codes & _SEQUENTIAL else segment
            scans.append(segment)
            parts += [segment, memoryview(data)[rest]]
        elif code == _JFIF and segment[4:9] == b"JFIF\0" and len(segment) >= 18:
            parts.append(segment[:9] + b"\1" + segment[10:])  # Any other version gets a warning.
        elif code < _JFIF or code == _EXIF or (code == _ADOBE and len(segment) >= 16):
            parts.append(segment)
    if codes & _PROGRESSIVE and not _is_complete(scans):
        raise ValueError("some of its scans are missing")
    ended = END[1] in codes
    return Stream(b"".join(parts if ended else [*parts, END]), ended)


def _segments(data: bytes) -> Iterator[tuple[int, bytes, slice]]:
    """Of the first picture: each marker's code, its segment, and what lies between that and the next."""

    def next_marker(at: int) -> int:
        return found.start() if (found := _MARKER.search(data, at)) else len(data)

    start = next_marker(2)
    while start < len(data):
        if (code := data[start + 1]) == END[1]:
            yield code, END, slice(0)
            return
        end = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        if end > len(data):
            return
        following = next_marker(end)
        yield code, data[start:end], slice(end, following)
        start = following


def _zeros_end_a_block(tables: bytes) -> bool:
    """Whether the first code, which is all zeros, of the first table for AC coefficients means the end of a block."""
    while tables and tables[0] != 0x10:
        tables = tables[17 + sum(tables[1:17]) :]
    return tables[17:18] == b"\0"


def _is_complete(scans: list[bytes]) -> bool:
    """Whether the scans give the last bit of every coefficient. libjpeg is content with a blur."""
    wanted = {(channel, at) for scan in scans for channel in scan[5:-3:2] for at in range(64)}
    last = [scan for scan in scans if not scan[-1] & 15]
    return wanted <= {
        (channel, at) for scan in last for channel in scan[5:-3:2] for at in range(scan[-3], scan[-2] + 1)
    }


def decode_strictly(data: bytes, color: bool = False, least: Size = (1, 1)) -> NDArray[Any] | None:
    """(H, W, C), reduced to no less than `least`. Raises for damage, and gives None for what is left to Pillow."""
    try:
        space = "RGB" if color else "GRAY"
        return np.asarray(simplejpeg.decode_jpeg(data, space, min_height=least[0], min_width=least[1]))
    except ValueError as error:
        if not (unused := re.search(r"(\d+) extraneous bytes", str(error))):
            if re.search("Corrupt JPEG|Premature end|Inconsistent progression", str(error)):
                raise
            return None  # Such as a rare subsampling.
    # Zeros at the end are padding if the picture is whole without them. Its own last bytes may be zeros too.
    if len(bare := data[:-2].rstrip(b"\0") + b"\0\0" + END) < len(data):
        return decode_strictly(bare, color, least)
    if int(unused[1]) > _SLACK:
        raise RefusedError(
            f"has {unused[1]} bytes that belong to no pixel, which is a sign of damage. "
            "If a viewer shows it whole, save it as PNG. If not, replace it, or exclude it"
        )
    return None
