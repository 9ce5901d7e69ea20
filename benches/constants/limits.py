"""The searches and tables for the constants that decide who is known."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache
from itertools import product
from statistics import NormalDist

import numpy as np
from scipy.ndimage import gaussian_filter  # type: ignore[import-untyped]

from ..measure import row, table
from ..workloads import Array, Images
from .description import resized
from .even_half import Gallery, Split, measured, pebbles, sets, splits, two_least

PRIOR_SHARE = 0.05
FACES = ("Yale", "AR sittings", "ORL")


@dataclass(frozen=True)
class Trial:
    """A gallery of a few labels, and all the queries of its set."""

    size: int
    probes: tuple[Array, Array]
    """The two least misfits of the gallery's images that may play strangers."""
    queries: tuple[Array, Array]
    is_member: Array
    is_right: Array


@dataclass(frozen=True)
class Rule:
    """The calibration of src/recognize/recognizer/calibration.rs at `PRIOR_SHARE`, with the Rust constants' names.

    A missing runner-up is taken at its ceiling, `lone_misfit`, which lets in the most strangers. `MOST_MISFIT` and
    `DOUBTFUL` are left out.
    """

    prior_misfit: float = 0.47
    prior_ratio: float = 0.83
    prior_spread: float = 0.09
    lone_misfit: float = 0.51
    misfit_trust: float = 200
    ratio_trust: float = 8

    def ratios(self, first: Array, second: Array) -> Array:
        return np.asarray(first / np.where(np.isinf(second), self.lone_misfit, second))

    def known(self, trial: Trial) -> Array:
        misfit, ratio, others, first = self.prior_misfit, self.prior_ratio, trial.size - 1, trial.probes[0]
        if others and len(first):
            admitted = int(PRIOR_SHARE * len(first))
            misfit += others / (others + self.misfit_trust) * max(np.sort(first)[admitted] - misfit, 0)
            seen = np.sort(np.where(first < misfit, np.minimum(self.ratios(*trial.probes), 1), 1))[admitted]
            ratio = min(seen, ratio + (others - 1) / (others - 1 + self.ratio_trust) * (seen - ratio))
        return (trial.queries[0] < misfit) & (self.ratios(*trial.queries) < ratio)

    def rates(self, trials: list[Trial]) -> Array:
        """The percentages of strangers known, and of members named and known."""
        known = [(self.known(trial), trial) for trial in trials]
        shares = [(yes[~each.is_member].mean(), (yes & each.is_right)[each.is_member].mean()) for yes, each in known]
        return np.asarray(100 * np.mean(shares, 0))


@cache
def _query_misfits(name: str) -> Array:
    return measured(name)[0].misfits(splits()[name][1].X)


def _trials(name: str, size: int, count: int) -> Iterator[Trial]:
    """Random galleries of `size` labels. They are cut from one table, since a subspace depends on no other label."""
    probes, truth, rng = measured(name)[1], splits()[name][1].y, np.random.default_rng(size)
    for _ in range(count):
        labels = rng.permutation(probes.others.shape[1])[:size]
        enrolled, misfits = np.isin(probes.labels, labels), _query_misfits(name)[:, labels]
        others = probes.others[enrolled][:, labels]
        # Nobody is a stranger between two labels of which one fits an image of the other better than that does.
        pairs = 2 ** probes.labels[enrolled] + 2 ** labels[others.argmin(1)]
        is_fair = ~np.isin(pairs, pairs[probes.own[enrolled] > others.min(1)])
        is_member, is_right = np.isin(truth, labels), labels[misfits.argmin(1)] == truth
        yield Trial(size, two_least(others[is_fair]), two_least(misfits), is_member, is_right)


def _strictest(measure: Callable[[Array, Array], Array], size: int, share: float) -> float:
    """The limit on a measure of the two least misfits that lets in at most `share` of each face set's strangers."""
    values = ([measure(*trial.queries)[~trial.is_member] for trial in _trials(name, size, 200)] for name in FACES)
    return min(float(np.quantile(np.concatenate(each), share)) for each in values)


def search_priors() -> dict[str, float]:
    """Three constants are quantiles. The others know the most members while each set's strangers stay near 5%."""
    ratio, deviate = _strictest(np.divide, 2, PRIOR_SHARE), NormalDist().inv_cdf
    spread = np.log(ratio / _strictest(np.divide, 2, 0.01)) / (deviate(PRIOR_SHARE) - deviate(0.01))
    lone = _strictest(np.minimum, 1, PRIOR_SHARE) / ratio
    start = Rule(prior_ratio=round(ratio, 2), prior_spread=round(float(spread), 2), lone_misfit=round(lone, 2))

    weights = dict.fromkeys(FACES, 1.0) | {"COIL-20": 0.2, "AR, one image": 0.3, "COIL-20, six views": 0.1}
    most_strangers = {
        (name, size): 6 if size <= 2 else 5 for name in weights for size in (1, 2, 5, 8 if "COIL-20" in name else 15)
    }
    unlike_gallery = {"AR scarves": 0.2, "Yale extreme": 0.2}
    weights |= unlike_gallery
    trials = {case: list(_trials(*case, 100)) for case in [*most_strangers, *product(unlike_gallery, (2, 15))]}

    @cache
    def merit(rule: Rule) -> float:
        rates = {case: rule.rates(each) for case, each in trials.items()}
        excess = sum(max(rates[case][0] - most, 0) for case, most in most_strangers.items())
        return float(sum(weights[name] * members for (name, _), (_, members) in rates.items()) - 10 * excess)

    grid = product([0.46, 0.47, 0.48, 0.49], [50, 200], [2, 4, 8])
    rules = [replace(start, prior_misfit=misfit, misfit_trust=one, ratio_trust=other) for misfit, one, other in grid]
    rules.sort(key=merit, reverse=True)
    table("The best priors", "PRIOR_MISFIT", "MISFIT_TRUST", "RATIO_TRUST", "merit")
    for rule in rules[:5]:
        row(rule.prior_misfit, rule.misfit_trust, rule.ratio_trust, f"{merit(rule):.1f}")
    return asdict(rules[0])


def show_objects() -> None:
    table("MOST_MISFIT lies below the misfits of objects in galleries of faces", "gallery", "least misfit")
    for name in FACES:
        height, width = splits()[name][0].X.shape[1:]
        objects = resized(sets()["COIL-20"].X[::9], height, width)
        row(name, f"{measured(name)[0].misfits(objects).min():.2f}")


def show_stand_ins() -> None:
    """Galleries of one label, from cameras and crops that lower everyone's misfit."""
    rule, multiples = Rule(), [(1.08, 1.2), (1.08, 1.4), (1.08, 0), (1.02, 1.2)]
    title = "LONE_PER_MIRRORED and LONE_PER_OWN: % of strangers / members known by one label"
    table(title, "set", "camera", "LONE_MISFIT alone", *(f"{one} and {other}" for one, other in multiples))
    for name, camera, (images, queries) in _lone_trials():
        gallery = Gallery(images)
        misfits, mirrored = gallery.misfits(queries.X), gallery.misfits(queries.X[:, :, ::-1])
        own, labels = np.nan_to_num(gallery.own()), np.unique(images.y)
        usual, is_member = (
            np.array([np.median(own[images.y == label]) for label in labels]),
            labels == queries.y[:, None],
        )
        stand_ins = [np.inf, *(np.maximum(one * mirrored, other * usual) for one, other in multiples)]
        known = (misfits < rule.prior_ratio * np.minimum(stand_in, rule.lone_misfit) for stand_in in stand_ins)
        row(name, camera, *(f"{100 * yes[~is_member].mean():.1f} / {100 * yes[is_member].mean():.0f}" for yes in known))


def _lone_trials() -> Iterator[tuple[str, str, Split]]:
    """Up to 12 labels of each set, and 130 queries or more."""
    rng = np.random.default_rng(0)
    cameras: dict[str, Callable[[Array], Array]] = {
        "same": lambda images: images,
        "noisy": lambda images: images + rng.normal(0, 5, images.shape),
        "blurred": lambda images: gaussian_filter(images.astype(np.float32), (0, 1.2, 1.2)),
        "framed": lambda images: np.pad(images, ((0, 0), (14, 14), (10, 10)), constant_values=220),
    }
    few, asked = (Images(images.X + 20.0, images.y) for images in pebbles(8))
    chosen = {name: splits()[name] for name in (*FACES, "AR, one image", "COIL-20")}
    chosen |= {"pebbles": pebbles(14), "pebbles on grey, eight images": (few, asked)}
    for name, (gallery, queries) in chosen.items():
        gallery, queries = gallery[gallery.y < 12], queries[:: max(1, len(queries.y) // 130)]
        for camera in {"COIL-20": ["same"], "pebbles": ["same", "noisy"]}.get(name, list(cameras)):
            change = cameras[camera]
            yield name, camera, (Images(change(gallery.X), gallery.y), Images(change(queries.X), queries.y))
