"""The search for `Colouring` in src/recognize/describe/channels.rs, on drawn parts and a few faces."""

from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from ..workloads import Images
from .even_half import detected_faces
from .limits import STRANGER_COST
from .parts import SHAPES, STEEL, THIN, paint, photographed
from .search import ALL_CORES, Values, compare, crops, defaults, enrolled, search

CHOICES: dict[str, list[Any]] = {
    "judged_share": [0.025, 0.05, 0.1, 1],
    "least_strength": [0.25, 0.5, 0.8],
    "tint": [0, 0.4, 0.7, 1],
    "floor": [0.5, 1, 2],
    "weight": [30, 45, 70],
}
_TABLES = [(0.25, 0.25, 0.25), (0.5, 0.5, 0.5), (0.1, 0.3, 0.65)]


@cache
def _trials() -> list[tuple[Images, Images]]:
    """Galleries with queries. The strangers, whose labels are past the gallery's, differ in hue, pallor or shape."""
    rng, trials = np.random.default_rng(41), []
    for size, table, saturation, is_thin in product((1, 5), _TABLES, (0.8, 0.5, 0), (False, True)):
        hue, noise, shapes = rng.uniform(0, 360), rng.uniform(1, 4), THIN if is_thin else SHAPES
        shape, other, third = (replace(shapes[at], table=table) for at in rng.permutation(len(shapes))[:3])
        own = paint(hue, saturation)
        members = [(shape, own), (shape, paint(hue + 120)), (other, own), (shape, paint(hue + 240))]
        members += [(shape, STEEL if saturation else paint(hue + 60))]
        near = [paint(hue - 30, saturation), paint(hue, saturation / 2.5)] if saturation else [paint(hue, 0.35)]
        strangers = [(third, own), *((shape, colour) for colour in near)]
        parts = [replace(part, colour=colour) for part, colour in members[:size] + strangers]
        gallery, queries = (photographed(each, 5, rng, noise=noise, color=True) for each in (parts[:size], parts))
        trials.append((gallery, queries))
    gallery, queries = detected_faces(color=True)
    return trials + [(gallery[gallery.y < size], queries[::2]) for size in (1, 5)]


def _loss(colour: Values) -> float:
    """The percentage of members that are refused or misnamed, and the cost of that of strangers who are let in."""
    losses = []
    for gallery, queries in _trials():
        people, is_member = enrolled(gallery, colour=colour), np.isin(queries.y, gallery.y)
        if not len(people.gallery.catalog):
            losses.append(1.0)
            continue
        who = people.recognize(crops(people, queries.X), 1, None, ALL_CORES)
        is_right = who["known"] & (who["hits"]["labels"][:, 0] == queries.y)
        losses.append(1 - is_right[is_member].mean() + STRANGER_COST * who["known"][~is_member].mean())
    return 100 * float(np.mean(losses))


def main() -> None:
    compare("colour", search("Colour", defaults("colour"), CHOICES, _loss, 3), defaults("colour"))
