"""The search for the defaults of src/recognize/align/tuning.rs. It runs the core itself, with other numbers."""

import json
from functools import cache
from typing import Any

import numpy as np
from l1query import _core

from .. import workloads
from ..workloads import Images, moved
from .even_half import even, pebbles, splits
from .search import ALL_CORES, Values, compare, crops, defaults, enrolled, search, tuned

CHOICES: dict[str, list[Any]] = {
    "hidden_cost": [0.05, 0.1, 0.2],
    "gain_per_pixel": [0.003, 0.005, 0.008],
    "sure_gain": [0.05, 0.08, 0.12],
    "most_misfit": [0.6, 0.63, 0.66, 1],
    "start": [0.07, 0.1, 0.13],
    "shared_rank": [5, 8, 12],
    "sieved": [16, 32],
    "listed": [3, 5, 8],
    "listed_in_doubt": [6, 12, 20],
    "listed_again": [0, 3, 5, 8],
    "fits": [2, 3, 4],
    "clear_gap": [1.08, 1.15, 1.3],
    "far_listed": [8, 16],
    "far_kept": [2, 3],
    "image_gains": [[0.03, 0.08], [0.05, 0.12], [0.07, 0.16]],
    "label_gains": [[0.04, 0.12], [0.04, 0.2], [0.06, 0.2]],
}
LEAST_GAIN = 1.0
"""A smaller fall in the loss is noise, or is not worth the time that more work takes."""


@cache
def _trials() -> list[tuple[Images, list[tuple[float, Images]]]]:
    """Galleries, each with sets of queries and their weights. The other people only fill some galleries up."""
    (sittings, later), (lit, lights), (one, others), (orl, turned) = map(
        splits().get, ("AR sittings", "Yale", "AR, one image", "ORL")
    )
    (objects, views), (stones, shadows) = splits()["COIL-20"], pebbles(12)
    crowd = workloads.with_made_up_people(sittings, even(workloads.ar("plain", [0, 1, 4])), 200)

    def filled(*names: str) -> list[Images]:
        splits = [workloads.PHOTOGRAPHS[name]() for name in names]
        return [splits[0][0], *(queries.half(0) for _, queries in splits)]

    all_sittings, even_later = filled("AR sittings")
    plain, scarves, sunglasses = filled("AR scarves", "AR sunglasses")
    frontal, extreme, blocked = filled("Yale extreme", "Yale subset 3, block 60%")
    return [
        (all_sittings, [(2, even_later), (1, moved(even_later, 0.1, times=2)), (0.5, moved(even_later, 0.15))]),
        (plain, [(2, scarves), (1.5, sunglasses), (0.7, moved(scarves, 0.05, times=2))]),
        (lit, [(1, moved(lights[::2], 0.1)), (0.5, moved(lights[::2], 0.15))]),
        # A block has the least room above its target, and it is where a wrong label gains most by hiding.
        (frontal, [(1, extreme), (2, blocked), (0.3, moved(extreme, 0.05))]),
        (one, [(0.5, others)]),
        (orl, [(1.5, turned)]),
        (turned, [(1.5, orl)]),
        (objects, [(0.5, views[::2]), (0.5, moved(views[::2], 0.1))]),
        (stones, [(0.3, moved(shadows, 0.1))]),
        (moved(sittings, 0.1, 1), [(0.5, later)]),
        (moved(sittings, 0.05, 1), [(0.5, moved(later, 0.05))]),
        (moved(one, 0.1, 1), [(0.3, others)]),
        (crowd, [(0.3, moved(splits()["AR scarves"][1], 0.05))]),
    ]


@cache
def _enrolled(trial: int, tuning: str) -> _core.Recognizer:
    return enrolled(_trials()[trial][0], alignment=json.loads(tuning))


def _loss(tuning: Values) -> float:
    """The weighted percentages named wrongly, where a narrow lead counts in part."""
    total, for_enrolling = 0.0, {name: value for name, value in tuning.items() if name.endswith("gains")}
    for trial, (_, asked) in enumerate(_trials()):
        people = tuned(_enrolled(trial, json.dumps(for_enrolling)), alignment=tuning)
        for weight, queries in asked:
            who = people.recognize(crops(people, queries.X), 2, None, ALL_CORES)
            lead = np.abs(np.log(who["gaps"].clip(1e-3, 1e3))) * np.where(
                who["hits"]["labels"][:, 0] == queries.y, 1, -1
            )
            total += weight * 50 * np.mean(1 - np.tanh(lead / 0.04))
    return total


def main() -> None:
    compare("alignment", search("Alignment", defaults("alignment"), CHOICES, _loss, LEAST_GAIN), defaults("alignment"))


if __name__ == "__main__":
    main()
