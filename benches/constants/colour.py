"""The search for `Colouring` in src/recognize/describe/channels.rs, on drawn parts."""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

from ..workloads import Images
from .limits import STRANGER_COST
from .parts import SHAPES, STEEL, paint, photographed
from .search import ALL_CORES, Values, compare, crops, defaults, enrolled, search

CHOICES = {"floor": [0.25, 0.5, 0.7, 1], "weight": [20, 30, 45, 70], "least_share": [0.15, 0.25, 0.35, 0.5]}


@cache
def _trials() -> list[tuple[Images, Images]]:
    """Galleries with queries. The strangers, whose labels are past the gallery's, differ in hue, pallor or shape."""
    rng, trials = np.random.default_rng(41), []
    for size, noise, saturation in product((1, 3, 6), (1, 2, 5), (0.8, 0.5, 0)):
        hue, (shape, other, third) = rng.uniform(0, 360), (SHAPES[at] for at in rng.permutation(len(SHAPES))[:3])
        own = paint(hue, saturation)
        members = [(shape, own), (shape, paint(hue + 120)), (other, own), (shape, paint(hue + 240))]
        members += [(other, paint(hue + 180)), (shape, STEEL if saturation else paint(hue + 60))]
        near = [paint(hue - 30, saturation), paint(hue, saturation / 2.5)] if saturation else [paint(hue, 0.35)]
        strangers = [(third, own), *((shape, colour) for colour in near)]
        parts = [replace(part, colour=colour) for part, colour in members[:size] + strangers]
        gallery, queries = (photographed(each, 6, rng, noise=noise, color=True) for each in (parts[:size], parts))
        trials.append((gallery, queries))
    return trials


def _loss(colour: Values) -> float:
    """The percentage of members that are refused or misnamed, and the cost of that of strangers who are let in."""
    losses = []
    for gallery, queries in _trials():
        people, is_member = enrolled(gallery, colour=colour), np.isin(queries.y, gallery.y)
        who = people.recognize(crops(people, queries.X), 1, None, ALL_CORES)
        is_right = who["known"] & (who["hits"]["labels"][:, 0] == queries.y)
        losses.append(1 - is_right[is_member].mean() + STRANGER_COST * who["known"][~is_member].mean())
    return 100 * float(np.mean(losses))


def main() -> None:
    compare("colour", search("Colour", defaults("colour"), CHOICES, _loss, 3), defaults("colour"))
