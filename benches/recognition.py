"""The accuracy and speed of `recognize`."""

from itertools import product

import numpy as np
from l1query import Index
from l1query._synthetic import texture

from . import strangers, workloads
from .measure import at_least, at_most, duration, median, row, table
from .peers import peer_scan
from .workloads import Array, Images, blocked, noisy


def covered(images: Array, shape: str, cloth: str, seed: int = 0) -> Array:
    """Each image under its own cloth, which for a scarf or sunglasses also varies in outline."""
    rng, (height, width) = np.random.default_rng(seed), images.shape[1:]
    y, x = (np.mgrid[:height, :width] + 0.5) / np.reshape([height, width], (2, 1, 1))
    result = images.copy()
    for image in result:
        sag, tilt, top = rng.uniform([-0.3, -0.1, 0.52], [0.3, 0.1, 0.64])
        region = {
            "lower 40%": y > 0.6,
            "band": (y > 0.17) & (y < 0.42),
            "scarf": y > top + sag * (x - 0.5) ** 2 + tilt * (x - 0.5),
            "sunglasses": (np.abs(x - 0.5) / 0.24 - 1) ** 2 + ((y - 0.28 - tilt / 3) / 0.14) ** 2 < 1,
        }[shape]
        angle, folds = rng.uniform(0, np.pi), 40 * (texture((height, width), rng, 2) - 0.5)
        stripes = np.sign(np.sin(rng.uniform(20, 90) * (x * np.cos(angle) + y * np.sin(angle))))
        shade = {
            "dark": rng.uniform(5, 35),
            "bright": rng.uniform(190, 250),
            "patterned": rng.uniform(70, 150) + rng.uniform(30, 90) * stripes,
        }[cloth]
        image[region] = np.clip(shade + folds, 0, 255)[region]
    return result


def accuracy(name: str, index: Index, queries: Array, truth: Array, target: float | None, slack: bool = False) -> None:
    plain, named = (
        100 * np.mean(labels == truth) for labels in (index.nearest(queries), index.recognize(queries).labels)
    )
    row(name, f"{plain:.1f}%", *at_least(named, round(plain - 0.5, 1) if slack else target, "%"))


def few_images(shape: tuple[int, int], count: int) -> tuple[Images, Images]:
    """`count` gallery images a person, at random from light within 75°, and others within 65°."""
    faces, angle, rng = workloads.yale(shape), workloads.yale_lights()[1], np.random.default_rng(0)
    people = (np.flatnonzero((faces.y == name) & (angle < 75)) for name in np.unique(faces.y))
    chosen = np.concatenate([rng.choice(images, count, replace=False) for images in people])
    return faces[chosen], faces[np.setdiff1d(np.flatnonzero(angle < 65), chosen)[::3]]


def known(index: Index, trial: strangers.Trial) -> list[float]:
    """The percentages of strangers, walls and objects that are known, and of members that are named and known."""
    who = index.recognize(trial.members.X)
    others = (index.recognize(images).known for images in (trial.strangers, trial.walls, trial.objects))
    return [100 * float(np.mean(flags)) for flags in (*others, who.known & (who.labels == trial.members.y))]


def small_galleries() -> None:
    """On the people and objects at odd positions, which set no constant."""
    headings = "set", "labels", "strangers", "target", "members, named rightly", "walls", "objects", "target"
    table("Known, with no calibration: mean of 20 galleries", *headings)
    for name, size in product(strangers.FACE_SETS, (1, 2, 3, 5, 10, 20, 30)):
        shares = [known(trial.index, trial) for trial in strangers.trials(name, strangers.ODD, size)]
        others, walls, objects, members = np.mean(shares, axis=0)
        things = at_most(walls, 1, "%")[0], *at_most(objects, 1, "%")
        row(name, size, *at_most(others, 10, "%"), f"{members:.1f}%", *things)
    table("Known, calibrated for 5%: mean of 10 galleries", *headings)
    for name, size in product(strangers.FACE_SETS, (2, 3, 5, 10, 20)):
        shares = []
        for trial in strangers.trials(name, strangers.ODD, size, 10):
            samples = trial.enrolled[:: 1 + len(trial.enrolled.y) // 150]
            trial.index.calibrate(samples.X, samples.y, 0.05)
            shares.append(known(trial.index, trial))
        others, walls, objects, members = np.mean(shares, axis=0)
        things = at_most(walls, 1, "%")[0], *at_most(objects, 1, "%")
        row(name, size, *at_most(others, 7, "%"), f"{members:.1f}%", *things)


def main() -> None:
    gallery, asked = workloads.yale_subsets()
    index = gallery.index()
    table("Accuracy under occlusion", "queries", "`search`", "`recognize`", "target")
    for share, target in [(0.4, 99), (0.5, 98), (0.6, 95)]:
        accuracy(f"subset 3, block {share:.0%}", index, blocked(asked.X, share), asked.y, target)
    for shape, cloth in [("lower 40%", "dark"), ("lower 40%", "bright"), ("lower 40%", "patterned"), ("band", "dark")]:
        accuracy(f"subset 3, {shape}, {cloth}", index, covered(asked.X, shape, cloth), asked.y, 97)
    accuracy("subset 3, noise 50%", index, noisy(asked.X, 0.5), asked.y, 99)
    for count in (7, 14):
        gallery, asked = few_images((55, 40), count)
        for shape, cloth in [("scarf", "dark"), ("scarf", "patterned"), ("sunglasses", "dark")]:
            name = f"40×55, {count} gallery images, drawn {shape}, {cloth}"
            accuracy(name, gallery.index(), covered(asked.X, shape, cloth), asked.y, None)
    for name, images in [("Yale", workloads.yale()), ("ORL", workloads.orl()), ("COIL-20", workloads.coil())]:
        gallery, asked = images.alternate()
        accuracy(f"{name}, no occlusion", gallery.index(), asked.X, asked.y, None, slack=True)

    small_galleries()
    gallery, asked = workloads.yale().alternate()
    members_known, strangers_known, thresholds = [], [], []
    for seed in range(3):
        members = np.random.default_rng(seed).permutation(np.unique(gallery.y))[:19]
        enrolled, member = gallery[np.isin(gallery.y, members)], np.isin(asked.y, members)
        index = enrolled.index()
        thresholds.append(index.calibrate(enrolled.X, enrolled.y, 0.05))
        who = index.recognize(asked.X)
        members_known.append(np.mean((who.known & (who.labels == asked.y))[member]))
        strangers_known.append(np.mean(who.known[~member]))
    table("Strangers and speed on Yale", "work", "measured", "target")
    row(
        f"members named and known, at thresholds of {min(thresholds):.2f} to {max(thresholds):.2f}",
        *at_least(100 * np.mean(members_known), 92, "%"),
    )
    row("strangers known", *at_most(100 * np.mean(strangers_known), 7, "%"))
    index, clean = gallery.index(), asked.X[::13]
    for name, queries in [
        ("clean", clean),
        ("block 20%", blocked(clean, 0.2)),
        ("dark scarf", covered(clean, "scarf", "dark")),
    ]:
        seconds = median(index.recognize, queries, threads=1)
        row(
            f"`recognize` against the peer scan, {name} ({duration(seconds)})",
            *at_least(peer_scan(index, queries) / seconds, 50),
        )
