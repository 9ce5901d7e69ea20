"""The searches for the constants that decide which label an image is given."""

from collections import defaultdict
from dataclasses import asdict
from itertools import product
from typing import Any

import numpy as np
from l1query import Index
from l1query._synthetic import misaligned
from scipy.ndimage import gaussian_filter  # type: ignore[import-untyped]

from ..measure import row, table
from ..workloads import Array, Images
from .description import BATCH, CURRENT, Description, Outline, as_queries, crop, flat
from .even_half import Split, cropped, modelled_index, positions, sets, splits
from .search import Values, search

START = Description(curve_floor=0.02, slope_weight=6, curve_power=1, line_weight=0.7)
CHOICES: dict[str, list[Any]] = {
    "curve_power": [0.5, 1],
    "smoothing": [0, 0.5, 0.6, 0.7],
    "line_weight": [0.5, 0.7, 1],
    "slope_weight": [4, 6, 8],
    "window": [0.7, 1, 1.5],
    "curve_floor": [0.01, 0.02, 0.04],
    "slope_floor": [0.02, 0.04],
    "fine_pool": [0.8, 1],
    "coarse_pool": [2, 2.5, 3],
    "sharpening": [0.5, 0.7, 0.85],
    "offset": [0.03, 0.1, 0.3],
    "motions": [0, 2, 4],
    "rank": [9, 12],
}
TIE_LIMITS = {"near_tie": 0.93, "outline_misfit": 0.24, "outline_ratio": 0.95}
"""As src/recognize/recognizer/constants.rs has them."""


def search_description() -> dict[str, float]:
    """One pass of a coordinate search, on a smooth count of errors."""
    trials = [(weight, cropped(gallery), cropped(queries)) for weight, (gallery, queries) in _description_trials()]

    def loss(values: Values) -> float:
        return sum(weight * _errors(Description(**values), gallery, queries) for weight, gallery, queries in trials)

    return search("The description", asdict(START), CHOICES, loss, 0.3)


def _description_trials() -> list[tuple[float, Split]]:
    """Each with its weight. The large ones are thinned."""
    weights = {"AR sittings": 2, "AR sunglasses": 1, "AR scarves": 1, "AR, one image": 0.7, "ORL": 3}
    weights |= {"Yale extreme": 1, "Yale, one image": 0.4, "Yale subset 3, block 60%": 0.4, "COIL-20, six views": 0.2}
    steps = {"Yale extreme": 2, "Yale, one image": 5, "COIL-20, six views": 5}
    trials = [(weights[name], (splits()[name][0], splits()[name][1][:: steps.get(name, 1)])) for name in weights]
    gallery, queries = splits()["AR sittings"]
    return trials + [(0.5, (gallery, Images(change(queries.X), queries.y))) for change in (_other_camera, _misaligned)]


def _other_camera(images: Array) -> Array:
    """Softer, with another gamma, and noise."""
    soft = 255 * gaussian_filter(images / 255, (0, 0.7, 0.7)) ** 1.3
    return np.asarray(np.clip(soft + np.random.default_rng(0).normal(0, 4, images.shape), 0, 255))


def _misaligned(images: Array) -> Array:
    return misaligned(images, 0.04, np.random.default_rng(0))


def _errors(description: Description, gallery: Images, queries: Images) -> float:
    """The percentage named wrongly, where a narrow lead counts in part.

    The ℓ¹ norm of the least-squares residual stands in for the distance. It ranks labels almost alike.
    """
    labels = np.unique(gallery.y)
    bases = [description.subspace(description.parts(gallery.X[gallery.y == label])) for label in labels]
    batches = []
    for at in range(0, len(queries.X), BATCH):
        vectors = flat(*description.parts(queries.X[at : at + BATCH]))
        batches.append([np.abs(vectors @ basis.T @ basis - vectors).sum(1) for basis in bases])
    distances, is_own = np.hstack(batches).T, labels == queries.y[:, None]
    others = distances[~is_own].reshape(len(distances), -1)
    lead = (others.min(1) - distances[is_own]) / others.std(1)
    return float(50 * np.mean(1 - np.tanh(lead)))


def search_tie_break() -> dict[str, float]:
    """The point of a grid that names the most images rightly."""
    near_ties, limits, ratios = [0.93, 0.95, 0.97], [at / 100 for at in range(10, 32, 2)], [0.8, 0.85, 0.9, 0.95, 1]
    merits: dict[tuple[float, ...], float] = defaultdict(float)
    for weight, (gallery, queries) in _tie_trials():
        crops, known = crop(queries.X), cropped(gallery)
        hits = modelled_index(gallery).search(CURRENT.queries(crops), k=2, threads=1)
        closeness = hits.distances[:, 0] / hits.distances[:, 1]
        tied = closeness > min(near_ties)
        if not tied.any():
            continue
        for pool, grey in product([5, 6, 8], [1, 2, 4]):
            outline = Outline(outline_pool=pool, grey_weight=grey)
            index = Index([outline.subspace(known.X[known.y == label]) for label in np.unique(known.y)], threads=1)
            second = index.search(as_queries(outline.channels(crops[tied])), k=2, threads=1)
            gains = (second.labels[:, 0] == queries.y[tied]).astype(int) - (hits.labels[:, 0] == queries.y)[tied]
            misfit, runner_up = second.distances.T
            for near, limit, ratio in product(near_ties, limits, ratios):
                decides = (closeness[tied] > near) & (misfit < np.minimum(limit, ratio * runner_up))
                merits[pool, grey, near, limit, ratio] += weight * 100 * gains[decides].sum() / len(crops)

    names = ["outline_pool", "grey_weight", "near_tie", "outline_misfit", "outline_ratio"]
    ranked = sorted(merits, key=lambda point: -merits[point])
    table("The best ways to break a near tie", *map(str.upper, names), "weighted gain, points")
    for point in ranked[:5]:
        row(*point, f"{merits[point]:.1f}")
    return dict(zip(names, ranked[0], strict=True))


def _tie_trials() -> list[tuple[float, Split]]:
    """Each with its weight. ORL is split four ways, since one split has too few errors."""
    weights = {"AR sittings": 2, "AR sunglasses": 2, "AR scarves": 2, "AR, one image": 0.5}
    weights |= {"Yale extreme": 2, "Yale, one image": 0.3, "Yale subset 3, block 60%": 0.6, "COIL-20, six views": 0.1}
    orl, (first, second) = sets()["ORL"], splits()["AR sittings"]
    shot = positions(orl)
    return [
        *((weight, splits()[name]) for name, weight in weights.items()),
        *((1, (orl[chosen], orl[~chosen])) for chosen in (shot % 2 == 0, shot % 2 == 1, shot < 5, shot >= 5)),
        (2, (second, first)),
    ]
