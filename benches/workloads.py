"""The galleries and queries that the figures are measured on. Real data is found through L1QUERY_DATA."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import scipy.io
from l1query import Index, load_images
from l1query._synthetic import add_block, add_noise, misaligned
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

Array = NDArray[Any]


def data() -> Path:
    if not os.environ.get("L1QUERY_DATA"):
        sys.exit("Set L1QUERY_DATA to the folder that holds CroppedYale, orl and coil20: see docs/benchmarks.md")
    return Path(os.environ["L1QUERY_DATA"]).resolve()


@dataclass(frozen=True)
class Images:
    X: Array
    y: Array

    def __getitem__(self, chosen: Any) -> Self:
        return type(self)(self.X[chosen], self.y[chosen])

    def alternate(self) -> tuple[Self, Self]:
        """Each label's even positions, and its odd ones."""
        odd = np.zeros(len(self.y), bool)
        for label in np.unique(self.y):
            odd[np.flatnonzero(self.y == label)[1::2]] = True
        return self[~odd], self[odd]

    def half(self, parity: int) -> Self:
        """The labels at even (0) or odd (1) positions. Constants are set on the even ones."""
        return self[np.isin(self.y, np.unique(self.y)[parity::2])]

    def index(self, rank: int = 9, *, flat: bool = False) -> Index:
        return Index.from_samples(self.X.reshape(len(self.X), -1) if flat else self.X, self.y, rank)


@cache
def yale(shape: tuple[int, int] | None = None) -> Images:
    return Images(*load_images(data() / "CroppedYale", shape, ["*Ambient*", "*.bad"])[:2])


@cache
def yale_lights() -> tuple[Array, Array, Array]:
    """For each image: whether its light is moderate, the degrees between light and camera, and the light's number."""
    paths = load_images(data() / "CroppedYale", (8, 8), ["*Ambient*", "*.bad"])[2]
    azimuth, elevation = np.array([re.findall(r"[AE]([+-]\d+)", path.name) for path in paths], float).T
    angle = np.degrees(np.arccos(np.cos(np.radians(azimuth)) * np.cos(np.radians(elevation))))
    return (
        (np.abs(azimuth) <= 90) & (np.abs(elevation) <= 60),
        angle,
        np.unique(azimuth + 1j * elevation, return_inverse=True)[1],
    )


def yale_subsets(shape: tuple[int, int] | None = None) -> tuple[Images, Images]:
    """Lighting subsets 1 and 2, and subset 3."""
    angle = yale_lights()[1]
    return yale(shape)[angle <= 25.5], yale(shape)[(angle > 25.5) & (angle <= 51.5)]


@cache
def orl(shape: tuple[int, int] | None = None) -> Images:
    return Images(*load_images(data() / "orl", shape)[:2])


@cache
def coil() -> Images:
    contents = scipy.io.loadmat(data() / "coil20" / "COIL20.mat")
    return Images(contents["X"].reshape(-1, 32, 32).transpose(0, 2, 1), contents["Y"].ravel().astype(int))


def ar(kind: str, which: Any = slice(None)) -> Images:
    """The "plain" images of the AR database, or those with "sunglasses" or "scarves": these of each person's."""
    images = np.load(data() / "ar.npz")[kind][:, which]
    return Images(images.reshape(-1, 55, 40), np.repeat(np.arange(len(images)), images.shape[1]))


@cache
def salinas() -> tuple[Images, Images]:
    """Every tenth labelled pixel's spectrum, and the others."""
    scene = np.load(data() / "salinas_a.npz")
    pixels = Images(scene["cube"][scene["labels"] > 0], scene["labels"][scene["labels"] > 0].astype(int))
    is_tenth = np.arange(len(pixels.y)) % 10 == 0
    return pixels[is_tenth], pixels[~is_tenth]


@cache
def caltech() -> tuple[Images, Array]:
    """The paths of whole photographs, and each one's place among those of its person."""
    albums = [sorted(folder.glob("*.jpg")) for folder in sorted((data() / "caltech").iterdir()) if folder.is_dir()]
    people = np.repeat(np.arange(len(albums)), list(map(len, albums)))
    return Images(np.concatenate(albums), people), np.concatenate([np.arange(len(album)) for album in albums])


def _yale_by_light(gallery_within: float, above: float, below: float = 180) -> tuple[Images, Images]:
    faces, angle = yale((48, 42)), yale_lights()[1]
    return faces[angle <= gallery_within], faces[(angle > above) & (angle <= below)]


def _yale_blocked() -> tuple[Images, Images]:
    gallery, asked = _yale_by_light(25.5, 25.5, 51.5)
    return gallery, Images(blocked(asked.X, 0.6), asked.y)


_EXPRESSIONS = [0, 1, 2, 3, 7, 8, 9, 10]
PHOTOGRAPHS: dict[str, Callable[[], tuple[Images, Images]]] = {
    "AR sittings": lambda: (ar("plain", slice(7)), ar("plain", slice(7, None))),
    "AR sunglasses": lambda: (ar("plain", _EXPRESSIONS), ar("sunglasses")),
    "AR scarves": lambda: (ar("plain", _EXPRESSIONS), ar("scarves")),
    "AR, one image": lambda: (ar("plain", slice(1)), ar("plain", slice(1, None))),
    "Yale": lambda: yale((48, 42)).alternate(),
    "Yale extreme": lambda: _yale_by_light(25.5, 77.5),
    "Yale, one image": lambda: _yale_by_light(0, 0),
    "Yale subset 3, block 60%": _yale_blocked,
    "ORL": lambda: orl((56, 46)).alternate(),
    "COIL-20": lambda: coil().alternate(),
}
"""The gallery and the queries of each workload for a recogniser."""


def unrelated_picture(shape: tuple[int, int], rng: np.random.Generator) -> Array:
    """An ORL portrait or a COIL-20 object, from 0 to 1."""
    pictures = (orl() if rng.random() < 0.5 else coil()).X
    picture = pictures[rng.integers(len(pictures))].astype(np.float32)
    return np.clip(Image.fromarray(picture / picture.max()).resize(shape[::-1]), 0, 1)


def blocked(images: Array, share: float, seed: int = 0) -> Array:
    return add_block(images, share, np.random.default_rng(seed), unrelated_picture)


def noisy(images: Array, share: float, seed: int = 0) -> Array:
    return add_noise(images, share, np.random.default_rng(seed))


def moved(images: Images, share: float, seed: int = 0, times: int = 1) -> Images:
    """Each image misaligned by up to `share`, in as many ways as `times`."""
    repeated = images[np.tile(np.arange(len(images.y)), times)]
    return Images(misaligned(repeated.X, share, np.random.default_rng(seed)), repeated.y)


def with_made_up_people(gallery: Images, sources: Images, labels: int) -> Images:
    """`gallery` filled up to so many `labels`. Each new one has the brow, middle and chin of three `sources`."""
    rng, faces = np.random.default_rng(0), np.array([sources.X[sources.y == label] for label in np.unique(sources.y)])
    faces, count = np.concatenate([faces, faces[..., ::-1]]), labels - len(np.unique(gallery.y))
    bands = np.array(
        [
            np.interp(np.linspace(0, 1, faces.shape[2]), [0.3, 0.45, 0.55, 0.7], np.eye(3)[at, [0, 1, 1, 2]])
            for at in range(3)
        ]
    )
    made = np.array([np.einsum("bh,bnhw->nhw", bands, faces[rng.choice(len(faces), 3, False)]) for _ in range(count)])
    names = np.repeat(gallery.y.max() + 1 + np.arange(count), faces.shape[1])
    return Images(
        np.concatenate([gallery.X, made.reshape(-1, *faces.shape[2:]).astype(np.uint8)]), np.append(gallery.y, names)
    )


def gaussian(
    count: int = 100, dimension: int = 10_000, rank: int = 5, queries: int = 60, seed: int = 0
) -> tuple[Index, Array]:
    """Points of Gaussian subspaces, with 5 to 30% of their entries corrupted at the size of the largest."""
    rng = np.random.default_rng(seed)
    bases = rng.normal(size=(count, rank, dimension))
    points = np.array([rng.normal(size=rank) @ bases[rng.integers(count)] for _ in range(queries)])
    corrupted = rng.random(points.shape) < rng.uniform(0.05, 0.3, (queries, 1))
    errors = rng.uniform(-1, 1, points.shape) * np.abs(points).max(axis=1, keepdims=True)
    return Index(bases), points + corrupted * errors


def windows(images: Array, side: int = 64, step: int = 8) -> Array:
    """(N, windows, side, side)."""
    return sliding_window_view(images, (side, side), (1, 2))[:, ::step, ::step].reshape(len(images), -1, side, side)


def patch_samples(side: int = 64, step: int = 8) -> Iterator[Images]:
    """For each person, every window of their gallery images, with one label per window."""
    gallery = yale().alternate()[0]
    for person, name in enumerate(np.unique(gallery.y)):
        X = windows(gallery.X[gallery.y == name], side, step)
        yield Images(X.reshape(-1, side, side), np.tile(np.arange(X.shape[1]) + person * X.shape[1], len(X)))


@cache
def patch_index() -> Index:
    index = Index([])
    for samples in patch_samples():
        index.add_samples(samples.X, samples.y)
    return index


def patch_queries(count: int, side: int = 64) -> Array:
    rng, images = np.random.default_rng(0), yale().alternate()[1].X
    corners = 8 * rng.integers((np.array(images.shape[1:]) - side) // 8 + 1, size=(count, 2))
    return np.array([images[rng.integers(len(images)), top : top + side, left : left + side] for top, left in corners])
