"""A recogniser's gallery on one sheet."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.patches import Rectangle
from numpy.typing import NDArray
from PIL import Image

from .._errors import ImageError
from .._recognizer import Recognizer, SetAside, source_of, window_of
from .._text import counted
from ._panels import GREY, RED, Figure, as_rgb, short

# Tiles: abreast, in all, and the most of one label's crops.
_ACROSS, _MOST, _MOST_EACH = 24, 2400, 72
# In pixels of a crop: between tiles, above them for a label, and below them for a note. And to the inch.
_GAP, _ABOVE, _BELOW, _PER_INCH = 3, 12, 17, 64
# About the width of a character, in those pixels.
_LETTER = 4.4


def sheet(people: Recognizer) -> Figure:
    """Each label's aligned crops, and after them in red frames the images that were set aside.

    A recogniser does not keep those, so they are read again from their files, and are grey where there is none. Of a
    large gallery it shows 2,400 images, starting with the labels that lost some.
    """
    if people.is_plain:
        raise ValueError("this is a plain index, which keeps no crops to show")
    (height, width), report = people.shape, people.report
    notes: dict[Any, list[SetAside]] = defaultdict(list)
    for each in report.set_aside:
        notes[each.label].append(each)
    placed, place, shown = [], 0, 0
    for label, tiles in _albums(people, notes):
        # A label starts a new row unless all of it fits on this one.
        place += -place % _ACROSS if place % _ACROSS + len(tiles) > _ACROSS else 0
        placed.append((label, place, tiles))
        place, shown = place + len(tiles) + ((place + len(tiles)) % _ACROSS > 0), shown + len(tiles)

    across, down = width + _GAP, _ABOVE + height + (_BELOW if notes else _GAP)
    mosaic = np.ones((down * max(-(-place // _ACROSS), 1), across * _ACROSS, 3), np.float32)
    figure = Figure(figsize=(mosaic.shape[1] / _PER_INCH + 0.2, len(mosaic) / _PER_INCH + 0.7), layout="constrained")
    panel = figure.add_subplot()
    for label, first, tiles in placed:
        for place, (tile, note) in enumerate(tiles, first):
            left, top = across * (place % _ACROSS), down * (place // _ACROSS) + _ABOVE
            mosaic[top : top + height, left : left + width] = tile
            if place == first:
                room = int(across * min(len(tiles) + 0.8, _ACROSS) / _LETTER / 1.3)
                panel.text(left, top - 2, short(label, room), fontsize=9, parse_math=False)
            if note:
                panel.add_patch(Rectangle((left, top), width, height, fill=False, edgecolor=RED, linewidth=2.5))
                caption = f"{note.reason}\n{short(Path(note.name).name, max(int(across / _LETTER), 2))}"
                panel.text(left, top + height + 2, caption, color=RED, fontsize=7, va="top", parse_math=False)
    panel.imshow(mosaic, extent=(0, mosaic.shape[1], len(mosaic), 0), interpolation="antialiased")
    panel.set_axis_off()
    heading = (
        f"{counted(len(people), 'label')}, {counted(report.images or 0, 'image')}, {len(report.set_aside):,} set aside"
    )
    figure.suptitle(heading + (f"; {shown:,} shown" if shown < (report.images or 0) + len(report.set_aside) else ""))
    return figure


def _albums(
    people: Recognizer, notes: dict[Any, list[SetAside]]
) -> Iterator[tuple[Any, list[tuple[NDArray[Any], SetAside | None]]]]:
    """Each label with its tiles, while there is room."""
    enrolled, room = set(people.labels.tolist()), _MOST
    is_large = (people.report.images or 0) + sum(map(len, notes.values())) > _MOST
    for label in sorted(enrolled | set(notes), key=lambda label: (is_large and label not in notes, str(label))):
        crops = list(people.crops(label)[: _MOST_EACH if is_large else None]) if label in enrolled else []
        tiles: list[tuple[NDArray[Any], SetAside | None]] = [(as_rgb(crop), None) for crop in crops]
        tiles += [(_tile_of(people, note), note) for note in notes.get(label, [])[:room]]
        yield label, tiles
        if (room := room - len(tiles)) <= 0:
            return


def _tile_of(people: Recognizer, note: SetAside) -> NDArray[Any]:
    picture = Image.new("RGB", (1, 1), GREY)
    if os.path.isfile(note.name):
        with suppress(ImageError):
            picture = Image.fromarray((255 * as_rgb(window_of(people, source_of(note.name)))).astype(np.uint8))
    return as_rgb(np.asarray(picture.resize((people.shape[1], people.shape[0]))), 255)
