"""The search for the rules on who is known. The core measures each image once, and judges it again for each try."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from statistics import NormalDist
from typing import Any

import numpy as np
from l1query import _core
from scipy.ndimage import gaussian_filter  # type: ignore[import-untyped]

from ..measure import row, table
from ..workloads import Array, Images
from .description import resized
from .even_half import Split, detected_faces, pebbles, sets, splits
from .parts import SHAPES, THIN, Part, photographed
from .search import ALL_CORES, Values, crops, defaults, enrolled, search, tuned

PRIOR_SHARE = 0.05
FACES = ("Yale", "AR sittings", "ORL")
STRANGER_COST = 3
"""Letting in one stranger in a hundred is as bad as refusing this many members in a hundred."""
EXCESS_COST = 10
"""The further cost of a broken promise: a stranger beyond `PRIOR_SHARE` in any one case, or a member short of these."""
PROMISED = {"Yale": (90, 98), "AR sittings": (75, 90), "ORL": (60, 80), "Caltech": (93, 93)}
"""The percentage of members known, with one or two labels and with more."""
CHOICES: dict[str, list[Any]] = {
    # Below these, most faces would have a far runner-up, and would take half as long again.
    "far_runner_up": [0.5, 0.55, 0.6, 1],
    "few_labels": [1, 2, 3, 4, 5, 6],
    "stand_in_growth": [0, 0.03, 0.06, 0.1, 0.15],
    "lone_per_mirrored": [0.96, 1.02, 1.08, 1.14, 1.2],
    "lone_per_own": [0, 1.2, 1.4, 1.6],
    "symmetric_per_own": [0.9, 1, 1.15, 1.3, 1.5],
    "symmetric_misfit": [0.1, 0.16, 0.22, 0.28, 0.34, 0.4],
    "lone_per_symmetric": [1.2, 1.3, 1.4, 1.5, 1.6, 1.8],
    "lone_if_symmetric": [0, 0.25, 0.3, 0.35, 0.4],
    "lone_per_misplaced": [0.5, 0.65, 0.8, 0.9, 1],
    "prior_misfit": [0.43, 0.45, 0.46, 0.47, 0.48, 0.49],
    "misfit_trust": [12, 50, 200],
    "ratio_trust": [4, 8, 16, 32, 64],
}
_GALLERIES = {1: 12, 2: 10, 3: 8, 4: 8, 5: 8, 6: 6, 15: 3}
"""How many there are of each number of labels."""
_MEMBERS, _STRANGERS = 16, 40


@cache
def _misfits(name: str) -> Array:
    """(queries, labels), with each query aligned to each label."""
    gallery, queries = splits()[name]
    people, count = enrolled(gallery), len(np.unique(gallery.y))
    hits, misfits = (
        people.recognize(crops(people, queries.X), count, None, ALL_CORES)["hits"],
        np.ones((len(queries.y), count)),
    )
    np.put_along_axis(misfits, hits["labels"], hits["distances"], 1)
    return misfits


def _strictest(measure: Callable[[Array], Array], size: int, share: float) -> float:
    """The limit on a measure of the sorted misfits to `size` labels that lets in `share` of a face set's strangers."""
    limits = []
    for name in FACES:
        misfits, truth, rng = _misfits(name), splits()[name][1].y, np.random.default_rng(size)
        galleries = (rng.permutation(misfits.shape[1])[:size] for _ in range(200))
        values = [measure(np.sort(misfits[~np.isin(truth, labels)][:, labels])) for labels in galleries]
        limits.append(float(np.quantile(np.concatenate(values), share)))
    return min(limits)


def quantiles() -> Values:
    """The rules that follow from where the misfits of strangers and of objects begin."""
    usual, rare = (_strictest(lambda two: two[:, 0] / two[:, 1], 2, share) for share in (PRIOR_SHARE, 0.01))
    deviate, objects = NormalDist().inv_cdf, []
    for name in FACES:
        people = enrolled(splits()[name][0])
        views = crops(people, resized(sets()["COIL-20"].X[::9], *people.size))
        objects.append(people.recognize(views, 1, None, ALL_CORES)["misfits"].min())
    return {
        "prior_ratio": round(usual, 2),
        "prior_spread": round(float(np.log(usual / rare)) / (deviate(PRIOR_SHARE) - deviate(0.01)), 2),
        "lone_misfit": round(_strictest(lambda one: one[:, 0], 1, PRIOR_SHARE) / usual, 2),
        "most_misfit": int(100 * min(objects)) / 100,
    }


@dataclass(frozen=True)
class Trial:
    """A gallery, and what was measured of those who came to it.

    Its own images play strangers with the stand-ins of the core's defaults, which is exact once those are the best.
    """

    people: _core.Recognizer
    measurements: str
    is_member: Array
    is_right: Array

    def rates(self, rules: Values) -> tuple[float, float]:
        """The percentages of strangers known, and of members named and known."""
        known = np.array(tuned(self.people, rules=rules).admits(self.measurements))
        return 100 * known[~self.is_member].mean(), 100 * (known & self.is_right)[self.is_member].mean()


def _trials(split: Split, size: int, count: int) -> Iterator[Trial]:
    (gallery, queries), rng = split, np.random.default_rng(size)
    everyone = np.intersect1d(gallery.y, queries.y)
    for number in range(count):
        # Everyone takes a turn.
        if (turn := number % (len(everyone) // size)) == 0:
            everyone = rng.permutation(everyone)
        labels = everyone[turn * size :][:size]
        members, strangers = (rng.permutation(np.flatnonzero(np.isin(queries.y, labels) == each)) for each in (1, 0))
        people, asked = (
            enrolled(gallery[np.isin(gallery.y, labels)]),
            queries[[*members[:_MEMBERS], *strangers[:_STRANGERS]]],
        )
        mirroring = tuned(people, rules={"few_labels": size})
        found = mirroring.measurements(crops(people, asked.X), ALL_CORES)
        yield Trial(people, found["measurements"], np.isin(asked.y, labels), found["labels"] == asked.y)


def _populations() -> Iterator[tuple[str, float, Split, dict[int, int]]]:
    """Each one's name, weight and images, and how many galleries of each size it gives."""
    weights = dict.fromkeys(FACES, 1.0) | {"AR, one image": 0.3, "COIL-20": 0.3}
    for name, weight in weights.items():
        yield name, weight, splits()[name], _GALLERIES
    yield "Caltech", 1, detected_faces(), _GALLERIES
    for name in ("AR scarves", "Yale extreme"):
        yield name, 0.2, splits()[name], {2: 6, 15: 2}

    # These lower everyone's misfit.
    rng, few = np.random.default_rng(0), {1: 8, 3: 4}
    cameras: dict[str, Callable[[Array], Array]] = {
        "noisy": lambda images: images + rng.normal(0, 5, images.shape),
        "blurred": lambda images: gaussian_filter(images.astype(np.float32), (0, 1.2, 1.2)),
        "framed": lambda images: np.pad(images, ((0, 0), (14, 14), (10, 10)), constant_values=220),
    }
    for name, (camera, change) in product(FACES, cameras.items()):
        gallery, queries = (Images(change(each.X), each.y) for each in splits()[name])
        yield f"{name}, {camera}", 0.3, (gallery, queries), few
    yield "pebbles", 0.3, pebbles(14), few
    for count, noise in product((1, 3, 10), (1, 4)):
        parts = photographed(SHAPES, count, rng, noise=noise), photographed(SHAPES, 8, rng, noise=noise)
        yield f"symmetric parts, {count} each, noise {noise}", 0.3, parts, few
    # The first two are like the strangers at the end, and nothing like the other labels.
    kept, near = [Part(40, 0.45), Part(4, 0), *THIN], [Part(6, 0.45), Part(40, 0), Part(40, 0.75), Part(4, 0.45)]
    for noise in (1, 3):
        parts = photographed(kept, 5, rng, noise=noise), photographed(kept + near, 8, rng, noise=noise)
        yield f"unlike parts, noise {noise}", 0.3, parts, {1: 7, 3: 4, 5: 4, 6: 4}


@cache
def _cases() -> dict[tuple[str, int], tuple[float, list[Trial]]]:
    """By population and number of labels: the weight, and the galleries."""
    return {
        (name, size): (weight, list(_trials(split, size, count)))
        for name, weight, split, sizes in _populations()
        for size, count in sizes.items()
        if size < len(np.intersect1d(split[0].y, split[1].y))
    }


def _rates(rules: Values) -> dict[tuple[str, int], Array]:
    return {case: np.mean([trial.rates(rules) for trial in trials], 0) for case, (_, trials) in _cases().items()}


def _loss(rules: Values) -> float:
    total = 0.0
    for (name, size), (strangers, members) in _rates(rules).items():
        excess = max(strangers - 100 * PRIOR_SHARE, 0) + max(PROMISED.get(name, (0, 0))[size > 2] - members, 0)
        total += _cases()[name, size][0] * (100 - members + STRANGER_COST * strangers) + EXCESS_COST * excess
    return total


def search_limits() -> Values:
    found = quantiles()
    found |= search("Who is known", defaults("rules") | found, CHOICES, _loss, 10)
    table("Known by those rules", "set", "labels: % of strangers / of members")
    rates = _rates(found)
    for name in dict.fromkeys(name for name, _ in rates):
        row(
            name,
            ", ".join(f"{case[1]}: {each[0]:.1f} / {each[1]:.0f}" for case, each in rates.items() if case[0] == name),
        )
    return found
