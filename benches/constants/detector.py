"""The search for `Votes` in python/l1query/_recognizer/_faces.py, on Caltech's people at even positions."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from l1query import read_image
from l1query._recognizer._faces import Looks, Votes, cascade
from PIL import Image

from ..workloads import Array, caltech
from .even_half import even
from .search import Values, compare, search

CHOICES: dict[str, list[Any]] = {
    "fewest": [3, 4, 5, 6, 8, 12],
    "enough": [4, 6, 8, 12, 16, 24],
    "beside_best": [0.05, 0.1, 0.15, 0.25, 0.4],
    "sure": [6, 10, 15, 20, 30],
}
LEAST_GAIN = 0.5
MISS_COST = 3
"""A face that is missed is as bad as this many false boxes, which are only ever named as strangers."""
_PLAIN = 20
"""The votes at which a box in an unchanged photograph is taken for the truth."""


def _scenes(classifier: Any) -> Iterator[tuple[Array, list[complex | None]]]:
    """Photographs with the centres of their faces: as they are, harder, with the face cut out, and two side by side."""
    rng, last = np.random.default_rng(0), None
    for number, path in enumerate(rng.permutation(even(caltech()[0]).X)):
        grey = read_image(path)
        boxes = Looks(classifier, grey, grey.shape).faces(False, Votes(_PLAIN, _PLAIN, 1, 1000))
        if not len(boxes):
            # Each has one face, wherever that is.
            yield grey, [None]
            continue
        left, top, side, _ = boxes[0].round().astype(int)
        centre, middle, picture = (
            complex(left + side / 2, top + side / 2),
            complex(*grey.shape[::-1]) / 2,
            Image.fromarray(grey),
        )
        yield grey, [centre]
        if number % 4 == 0:
            yield (rng.uniform(0.05, 0.2) * grey + rng.uniform(0, 3, grey.shape)).astype(np.uint8), [centre]
        elif number % 4 == 1:
            turn = rng.choice([-1, 1]) * rng.uniform(12, 25)
            yield (
                np.asarray(picture.rotate(turn, Image.Resampling.BILINEAR)),
                [middle + (centre - middle) * np.exp(-1j * np.radians(turn))],
            )
        elif number % 4 == 2 and last is not None:
            scale, (other, its_centre) = rng.uniform(0.22, 0.6), last
            small = other.resize((round(scale * other.width), round(scale * other.height)))
            both = Image.new("L", (picture.width + small.width, picture.height), 128)
            both.paste(picture)
            both.paste(small, (picture.width, 0))
            yield np.asarray(both), [centre, picture.width + scale * its_centre]
        if number % 2:
            yield np.delete(grey, slice(max(left, 0), left + side), 1), []
        last = picture, centre


def _cost(boxes: Array, centres: list[complex | None]) -> float:
    middles, widths = (boxes[:, :2] + boxes[:, 2:] / 2) @ [1, 1j], boxes[:, 2]
    found = sum(len(boxes) > 0 if at is None else bool(np.any(np.abs(middles - at) < widths / 4)) for at in centres)
    return MISS_COST * (len(centres) - found) + len(boxes) - found


def main() -> None:
    with cascade() as classifier:
        scenes = [(Looks(classifier, grey, grey.shape), centres) for grey, centres in _scenes(classifier)]

        def loss(values: Values) -> float:
            return 100 * float(np.mean([_cost(looks.faces(True, Votes(**values)), faces) for looks, faces in scenes]))

        compare("the detector", search("The detector", Votes()._asdict(), CHOICES, loss, LEAST_GAIN), Votes()._asdict())
