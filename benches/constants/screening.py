"""The tables that the limits for setting an image aside are read from."""

import io

import numpy as np
from l1query import read_image
from PIL import Image

from ..measure import row, table
from ..workloads import Array, Images, data
from .description import CURRENT, crop, detail_and_contrast, resized, thumbnails
from .even_half import Gallery, measured, pebbles, sets, splits, two_least

MISFILED = 1.2
CLAIMS = [(0.45, 1.15), (0.55, 1.15), (0.55, 1.1), (0.55, 1.05), (0.55, 1.0)]
"""Limits on the misfit and the gap. The first is `CLAIM`."""


def show_blanks() -> None:
    table("LEAST_DETAIL and LEAST_CONTRAST lie below all photographs", "images", "detail", "contrast")
    for name, images in ({name: images.X for name, images in sets().items()} | _blanks()).items():
        row(name, *(f"{values.min():.3f} to {values.max():.3f}" for values in detail_and_contrast(crop(images))))


def _blanks() -> dict[str, Array]:
    rng, shape = np.random.default_rng(0), (20, 48, 42)
    level, slope, noise = (rng.uniform(*limits, (20, 1, 1)) for limits in ((40, 200), (-30, 30), (0, 3)))
    shaded = level + slope * np.linspace(-1, 1, 42) + noise * rng.normal(size=shape)
    return {"walls": rng.normal(150, 2, shape), "shaded walls": shaded.round(), "noise": rng.uniform(0, 255, shape)}


def show_copies() -> None:
    title = "SAME_PHOTOGRAPH and COPIED_PHOTOGRAPH: distances between thumbnails"
    table(title, "set", "to a JPEG of quality 75, 99% point", "least within a label", "least between labels")
    for name, images in sets().items():
        small = thumbnails(crop(images.X))
        moved = np.linalg.norm(thumbnails(crop(_jpeg(images.X, 75))) - small, axis=1)
        apart, is_mate = np.sqrt(np.maximum(2 - 2 * small @ small.T, 0)), images.y == images.y[:, None]
        # The sets hold a few exact copies.
        cells = np.quantile(moved, 0.99), apart[is_mate & (apart > 1e-4)].min(), apart[~is_mate].min()
        row(name, *(f"{cell:.3f}" for cell in cells))

    qualities = 90, 75, 50
    title = "COPY_MISFIT: how far a JPEG's description moves, median / 90% point / most"
    table(title, "set", *(f"quality {quality}" for quality in qualities))
    for name, images in sets().items():
        sample = images.X[::9]
        original = CURRENT.queries(crop(sample))
        moves = (np.abs(CURRENT.queries(crop(_jpeg(sample, quality))) - original).sum(1) for quality in qualities)
        row(name, *(" / ".join(f"{point:.2f}" for point in np.quantile(each, [0.5, 0.9, 1])) for each in moves))


def _jpeg(images: Array, quality: int) -> Array:
    copies = []
    for image in np.round(images * (255 if images.max() <= 1 else 1)).astype(np.uint8):
        file = io.BytesIO()
        Image.fromarray(image).save(file, "JPEG", quality=quality)
        copies.append(np.asarray(Image.open(file)))
    return np.array(copies)


def show_rightly_filed() -> None:
    title = "MISFILED: the most that a rightly filed image's misfit is over another label's"
    table(title, "gallery", "where that is below 0.55", "where that would clearly know it, by CLAIM")
    for name in ("Yale", "AR sittings", "ORL", "COIL-20", "COIL-20, six views"):
        probes = measured(name)[1]
        first, second = two_least(probes.others)
        ratios = ((probes.own / first)[_admits(claim, first, second)] for claim in (CLAIMS[-1], CLAIMS[0]))
        row(name, *(f"{each.max():.3f}" if len(each) else "none" for each in ratios))


def show_claims() -> None:
    """One image in twelve is moved to a wrong label, with two seeds. Suspects get no second hearing."""
    title = "CLAIM, as misfit and gap: misfiled images caught / others accused. The last column is for DOUBTFUL"
    table(title, "gallery", "misfiled", *(f"{misfit} and {gap}" for misfit, gap in CLAIMS), "their least misfit")
    galleries = {name: splits()[name][0] for name in ("AR sittings", "ORL", "COIL-20, six views")}
    galleries["Yale, eight images"] = splits()["Yale"][0][::4]
    galleries |= {"pebbles, four images": pebbles(4)[0], "pebbles, eight images": pebbles(8)[0]}
    for name, images in galleries.items():
        counts, misfits = np.zeros((len(CLAIMS), 2), int), []
        for seed in range(2):
            filed = _misfiled(images.y, np.random.default_rng(seed))
            probes, is_wrong = Gallery(Images(images.X, filed)).probes(aligned=False), filed != images.y
            first, second = two_least(probes.others)
            # A rival that holds a misfiled image of the same person has cause, and a second hearing would undo that.
            has_cause = ((filed == probes.others.argmin(1)[:, None]) & (images.y == images.y[:, None])).any(1)
            for count, claim in zip(counts, CLAIMS, strict=True):
                is_accused = (probes.own > MISFILED * first) & _admits(claim, first, second)
                count += (is_accused & is_wrong).sum(), (is_accused & ~is_wrong & ~has_cause).sum()
            misfits += probes.own[is_wrong].tolist()
        row(name, len(misfits), *(f"{caught} / {others}" for caught, others in counts), f"{np.nanmin(misfits):.2f}")


def show_unlike() -> None:
    """An empty scene is the corner of a Caltech photograph."""
    limits, rng = [(0.55, 1.5), (0.6, 1.5), (0.6, 1.75), (0.65, 1.5)], np.random.default_rng(0)
    title = "UNLIKE and UNLIKE_PER_OWN: empty scenes caught / rightly filed images accused"
    table(title, "gallery", "images a label", *(f"{least} and {times}" for least, times in limits))
    corners = np.array([read_image(path)[:112, :92] for path in sorted((data() / "caltech").glob("*/*.jpg"))[::7]])
    for name, count in [("AR sittings", 4), ("AR sittings", 7), ("ORL", 5), ("Yale", 8), ("COIL-20", 12)]:
        images, owns = splits()[name][0], []
        for label in np.unique(images.y):
            scene = resized(rng.choice(corners, 1), *images.X.shape[1:])
            album = np.concatenate([rng.permutation(images.X[images.y == label])[:count], scene])
            owns.append(Gallery(Images(album, np.zeros(len(album), int))).own())
        accused = (np.array(owns) > np.maximum(least, times * np.median(owns, 1)[:, None]) for least, times in limits)
        row(name, count, *(f"{each[:, -1].mean():.0%} / {each[:, :-1].mean():.1%}" for each in accused))


def _admits(claim: tuple[float, float], first: Array, second: Array) -> Array:
    return (first < claim[0]) & (second >= claim[1] * first)


def _misfiled(truth: Array, rng: np.random.Generator) -> Array:
    labels, filed = np.unique(truth), truth.copy()
    for at in rng.permutation(len(truth))[: len(truth) // 12]:
        filed[at] = rng.choice(labels[labels != truth[at]])
    return filed
