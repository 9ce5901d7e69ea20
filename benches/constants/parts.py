"""Drawn parts, for the constants that no set of photographs has a bearing on. No figure is reported on them."""

import colorsys
from dataclasses import dataclass

import numpy as np
from l1query._synthetic import misaligned
from PIL import Image, ImageDraw

from ..workloads import Array, Images

Colour = tuple[float, float, float]
STEEL: Colour = (0.8, 0.8, 0.8)
_SIDE, _DRAWN = 64, 256


def paint(degrees: float, saturation: float = 0.8) -> Colour:
    return colorsys.hsv_to_rgb(degrees / 360 % 1, saturation, 0.85)


@dataclass(frozen=True)
class Part:
    """A regular plate on a plain table. It is its own mirror image, unless it has a `pin` hole off its axis."""

    sides: int
    bore: float = 0.3
    """The radius of the hole in its middle, as a share of its own."""
    pin: float | None = None
    """In degrees around the middle."""
    arms: tuple[float, ...] = ()
    """With these, in degrees, it is thin bars from the middle and no plate."""
    colour: Colour = STEEL
    table: Colour = (0.25, 0.25, 0.25)

    def picture(self) -> Array:
        """(H, W, 3), from 0 to 1."""
        mask, middle, radius = Image.new("L", (_DRAWN, _DRAWN)), _DRAWN / 2, 0.38 * _DRAWN
        draw = ImageDraw.Draw(mask)
        draw.regular_polygon((middle, middle, radius / 5 if self.arms else radius), self.sides, fill=255)
        for end in radius * np.exp(1j * np.radians(self.arms)):
            draw.line((middle, middle, middle + end.real, middle + end.imag), fill=255, width=_DRAWN // 8)
        holes = [(0j, self.bore)] + ([] if self.pin is None else [(0.6 * np.exp(1j * np.radians(self.pin)), 0.1)])
        for place, size in (hole for hole in holes if hole[1]):
            x, y = middle + radius * place.real, middle + radius * place.imag
            draw.ellipse((x - radius * size, y - radius * size, x + radius * size, y + radius * size), fill=0)
        share = np.asarray(mask.reduce(_DRAWN // _SIDE))[..., np.newaxis] / 255
        return np.asarray(share * self.colour + (1 - share) * self.table)


def photographed(
    parts: list[Part],
    count: int,
    rng: np.random.Generator,
    *,
    noise: float = 2,
    play: float = 0.03,
    color: bool = False,
) -> Images:
    """So many views of each, labelled by its place. They move by up to `play`, and the light drifts with that."""
    views = misaligned(np.repeat([part.picture() for part in parts], count, axis=0), play, rng)
    slope, tint = rng.normal(0, 3 * play, (len(views), 1, 1, 1)), rng.normal(1, play, (len(views), 1, 1, 3))
    light = rng.uniform(0.7, 1.1, slope.shape) * (1 + slope * np.linspace(-1, 1, _SIDE)[:, np.newaxis])
    views = 255 * views * light * tint
    views = views if color else views @ [0.299, 0.587, 0.114]
    noisy = np.clip(views + rng.normal(0, noise, views.shape), 0, 255).round().astype(np.uint8)
    return Images(noisy, np.repeat(np.arange(len(parts)), count))


SHAPES = [
    Part(3, 0.2),
    Part(4),
    Part(5, 0.15),
    Part(6, 0.5),
    Part(40, 0.3),
    Part(40, 0.7),
    Part(4, 0.55),
    Part(5, 0.45),
]
"""Symmetric parts that anyone would tell apart at a glance."""
THIN = [Part(40, 0, arms=arms) for arms in ((0, 270), (0, 90, 180, 270), (30, 210), (90, 210, 330), (0, 160, 250))]
"""Brackets, a cross and a bar, which cover a tenth to a fifth of the picture."""
