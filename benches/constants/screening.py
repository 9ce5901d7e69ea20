"""The searches for the rules that set an image aside, or that doubt a label. Each runs the core with other numbers."""

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import product
from typing import Any, TypeVar

import numpy as np
from l1query import _core, read_image
from PIL import Image

from ..measure import row, table
from ..workloads import Array, Images, caltech
from .description import blur, crop, detail_and_contrast, resized
from .even_half import even, pebbles, positions, sets, splits
from .parts import SHAPES, Part, paint, photographed
from .search import ALL_CORES, Values, crops, defaults, enrolled, search, tuned

_T = TypeVar("_T")

LEAST_GAIN = 2
LEAST_MISFILING_GAIN = 8
"""One sound image that is set aside moves that loss by up to 3, and takes others with it."""
GRAVER_COST = 5
"""One in a hundred of the graver kind of `Errors` is as bad as this many of the lesser."""


def _limits(*pairs: tuple[float, float]) -> list[Values]:
    return [{"misfit": misfit, "gap": gap} for misfit, gap in pairs]


MISFILING: dict[str, list[Any]] = {
    "misfiled": [1.1, 1.2, 1.3],
    "claim": _limits((0.4, 1.15), (0.45, 1.15), (0.5, 1.15), (0.45, 1.08), (0.45, 1.25)),
    "doubtful": [0.35, 0.4, 0.5],
    "unlike": [0.5, 0.55, 0.6],
    "unlike_per_own": [1.15, 1.3, 1.5],
}
COPIES: dict[str, list[Any]] = {
    "copy_peak": [0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 1],
    "same_photograph": [0.005, 0.01, 0.02, 0.04],
    "copied_photograph": [0.01, 0.02, 0.04, 0.08],
}
ALIKE: dict[str, list[Any]] = {"alike": [0.16, 0.22, 0.26, 0.3, 0.34, 0.38, 0.42]}
IMPOSTORS: dict[str, list[Any]] = {
    "member_per_own": [0.9, 1, 1.1, 1.2, 1.4],
    "member_of_one": [0.1, 0.22, 0.3, 0.38],
    "surely_member": _limits((0.4, 1.3), (0.45, 1.3), (0.5, 1.3), (0.45, 1.2), (0.45, 1.45)),
}
REMOVAL: dict[str, list[Any]] = {
    "perhaps_member": _limits((0.5, 1.05), (0.55, 1.05), (0.6, 1.05), (0.55, 1), (0.55, 1.15)),
}


Errors = tuple[float, float]
"""The shares of a lesser and of a graver error: mostly of what was missed, and of what was wrongly accused."""
Spoiled = tuple[Images, Array]
"""Images as they are filed, and which of them should be set aside."""


def _misfiling_errors(spoiled: Spoiled, rules: Values) -> list[Errors]:
    (images, is_harmful), notes = spoiled, enrolled(spoiled[0], rules=rules).report()["set_aside"]
    is_named = np.isin(range(len(images.y)), [int(note["name"]) for note in notes])
    # Where one image in twenty is harmful, a sound one that is lost then counts as much as one that is missed.
    return [(1 - is_named[is_harmful].mean(), is_named[~is_harmful].mean() * 20 / GRAVER_COST)]


def _copy_errors(trial: tuple[Images, Array], rules: Values) -> list[Errors]:
    """Either of two copies may go. So may one of two near frames of a label, at little harm."""
    (images, originals), notes = trial, enrolled(trial[0], rules=rules).report()["set_aside"]
    pairs = [[int(note["name"]), int(note["twin"])] for note in notes if note["reason"] == "duplicate"]
    right, same = (sum(each[one] == each[other] for one, other in pairs) for each in (originals, images.y[originals]))
    distinct = len(np.unique(originals))
    return [(1 - right / (len(images.y) - distinct) + (same - right) / distinct, (len(pairs) - same) / distinct)]


def _misfilings() -> Iterator[Spoiled]:
    """One image in twelve is under a wrong label, and one label in three has an empty corner of Caltech's."""
    corners = np.array([read_image(path)[:112, :92] for path in even(caltech()[0]).X[::3]])
    galleries = [splits()[name][0] for name in ("AR sittings", "ORL", "COIL-20, six views")]
    galleries += [splits()["Yale"][0][::4], pebbles(4)[0], pebbles(8)[0]]
    rng = np.random.default_rng(0)
    for gallery in 2 * galleries:
        labels, filed = np.unique(gallery.y), gallery.y.copy()
        for at in rng.permutation(len(filed))[: len(filed) // 12]:
            filed[at] = rng.choice(labels[labels != filed[at]])
        scenes = resized(rng.choice(corners, len(labels[::3]), False), *gallery.X.shape[1:])
        images = Images(np.concatenate([gallery.X, scenes]), np.append(filed, labels[::3]))
        yield images, np.append(filed != gallery.y, np.ones(len(scenes), bool))


def _copies() -> Iterator[tuple[Images, Array]]:
    """Some images come again as JPEG files, under their label or another. Parts in a jig are close, yet no copies.

    Each gallery comes with the place of every image's original.
    """
    rng = np.random.default_rng(1)
    galleries = [splits()[name][0][:60] for name in ("AR sittings", "ORL", "Yale", "COIL-20")] + [pebbles(5)[0][:60]]
    pinned = [Part(6, pin=degrees) for degrees in (None, 20, 140, 260)]
    galleries += [
        photographed(pinned, 6, rng, noise=noise, play=play) for noise, play in product((2, 5), (0.002, 0.01))
    ]
    for gallery in galleries:
        chosen = rng.permutation(len(gallery.y))[: len(gallery.y) // 4]
        labels = np.where(np.arange(len(chosen)) % 2, gallery.y[chosen], rng.choice(gallery.y, len(chosen)))
        X = gallery.X if gallery.X.dtype == np.uint8 else np.round(255 * gallery.X).astype(np.uint8)
        again = [_jpeg(X[at], rng.choice([75, 85, 95])) for at in chosen]
        yield Images(np.concatenate([X, again]), np.append(gallery.y, labels)), np.append(range(len(X)), chosen)


def _jpeg(image: Array, quality: int) -> Array:
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=int(quality))
    return np.asarray(Image.open(file))


def _twins() -> Iterator[tuple[_core.Recognizer, int]]:
    """Galleries with the number of their first labels that have two twins, which are 1000 and 2000 on."""
    rng = np.random.default_rng(2)
    for count, noise in product((1, 3), (1, 2, 4)):
        # In grey, which is how parts of several colours come to be twins.
        painted = [replace(part, colour=paint(hue, 0.4)) for hue in (60, 150) for part in SHAPES[:3]]
        parts, labels = photographed(SHAPES + painted, count, rng, noise=noise), [*range(len(SHAPES))]
        yield enrolled(Images(parts.X, np.array([*labels, 1000, 1001, 1002, 2000, 2001, 2002])[parts.y])), 3
    for name, count in product(("AR", "ORL", "COIL-20"), (1, 3)):
        images = sets()[name][positions(sets()[name]) < count]
        yield enrolled(images), 0
        # A soft lens lowers everyone's misfit.
        yield enrolled(Images(blur(images.X.astype(np.float32), 1), images.y)), 0
    for count in (1, 2, 3):
        yield enrolled(pebbles(count)[0]), 0


def _twin_errors(trial: tuple[_core.Recognizer, int], rules: Values) -> list[Errors]:
    (people, twins), pairs = trial, tuned(trial[0], rules=rules).report()["confused"]
    linked = {label for pair in pairs if (pair[1] - pair[0]) % 1000 == 0 for label in pair}
    wrong = sum((other - one) % 1000 != 0 for one, other in pairs)
    return [(1 - len(linked) / (3 * twins) if twins else 0, wrong / len(people.gallery.catalog))]


def _impostors() -> Iterator[tuple[_core.Recognizer, Array, Array]]:
    """Galleries, each with images of its label 0 and of strangers, who for the parts are much like that label."""
    rng = np.random.default_rng(3)
    for name, size, first in product(("AR sittings", "ORL", "Yale"), (1, 6), (0, 6)):
        gallery, queries = (Images(each.X, each.y - first) for each in splits()[name])
        people = enrolled(gallery[np.isin(gallery.y, range(size))][:: 3 if name == "Yale" else 1])
        own, others = (rng.permutation(queries.X[chosen]) for chosen in (queries.y == 0, queries.y >= size))
        yield people, own[:8], others[:32]
    for first in (0, 6):
        gallery, queries = (Images(each.X, each.y - first) for each in splits()["AR, one image"])
        yield (
            enrolled(gallery[np.isin(gallery.y, range(6))]),
            queries.X[queries.y == 0][:8],
            queries.X[queries.y >= 6][::7][:32],
        )
    for (part, near), (noise, count) in product(
        [(Part(40), Part(9)), (Part(6), Part(6, 0.4)), (Part(4), Part(4, pin=30))], ((1, 8), (3, 8), (2, 1))
    ):
        people = enrolled(photographed([part, SHAPES[0]], count, rng, noise=noise))
        yield people, photographed([part], 8, rng, noise=noise).X, photographed([near], 16, rng, noise=noise).X


def _calibrated(people: _core.Recognizer, strangers: list[Array]) -> _core.Recognizer:
    # It is an error to lose them all, so there is also a pattern that fits nobody.
    given = crops(people, [*strangers, np.indices(people.size).sum(0) // 8 % 2])
    calibrated: _core.Recognizer = people.calibrate(0.05, given, ALL_CORES)["recognizer"]
    return calibrated


def _impostor_errors(trial: tuple[_core.Recognizer, Array, Array], rules: Values) -> list[Errors]:
    """The shares of members refused and of strangers let in, once one image of the member was given as a stranger's."""
    people, own, others = tuned(trial[0], rules=rules), *trial[1:]
    calibrated = _calibrated(people, [own[0], *others[::2]])
    members, strangers = (
        calibrated.recognize(crops(people, each), 1, None, ALL_CORES)["known"] for each in (own[1:], others[1::2])
    )
    return [(1 - members.mean(), strangers.mean())]


def _removal_errors(trial: tuple[_core.Recognizer, Array, Array], rules: Values) -> list[Errors]:
    """The shares of strangers that go when a member is removed, and of that member's images among them that stay."""
    people, own, others = tuned(trial[0], rules=rules), *trial[1:]
    before = [_calibrated(people, list(images)) for images in (others[:12], own)]
    had, left = (
        [each.report()["strangers"] for each in both]
        for both in (before, [each.remove([0], ALL_CORES) for each in before])
    )
    return [((had[0] - left[0]) / had[0], max(left[1] - 1, 0) / len(own))]


def _searched(
    title: str,
    choices: dict[str, list[Any]],
    trials: Iterable[_T],
    errors: Callable[[_T, Values], list[Errors]],
    least_gain: float = LEAST_GAIN,
) -> Values:
    listed = list(trials)

    def loss(rules: Values) -> float:
        shares = [each for trial in listed for each in errors(trial, rules)]
        return float(100 * np.mean(shares, 0) @ [1, GRAVER_COST])

    return search(title, defaults("rules"), choices, loss, least_gain)


def search_screening() -> Values:
    return (
        _searched("Misfiled images and empty scenes", MISFILING, _misfilings(), _misfiling_errors, LEAST_MISFILING_GAIN)
        | _searched("Copies", COPIES, _copies(), _copy_errors)
        | _searched("Labels that are alike", ALIKE, _twins(), _twin_errors)
        | _searched("Members among the strangers", IMPOSTORS, _impostors(), _impostor_errors)
        | _searched("Strangers that go with a member", REMOVAL, _impostors(), _removal_errors)
    )


def show_blanks() -> None:
    table("LEAST_DETAIL and LEAST_CONTRAST lie below all photographs", "images", "detail", "contrast")
    for name, images in ({name: images.X for name, images in sets().items()} | _blanks()).items():
        row(name, *(f"{values.min():.3f} to {values.max():.3f}" for values in detail_and_contrast(crop(images))))


def _blanks() -> dict[str, Array]:
    rng, shape = np.random.default_rng(0), (20, 48, 42)
    level, slope, noise = (rng.uniform(*limits, (20, 1, 1)) for limits in ((40, 200), (-30, 30), (0, 3)))
    shaded = level + slope * np.linspace(-1, 1, 42) + noise * rng.normal(size=shape)
    return {"walls": rng.normal(150, 2, shape), "shaded walls": shaded.round(), "noise": rng.uniform(0, 255, shape)}
