"""The people and objects at even positions, which the recogniser's constants are set on, and their misfits."""

import warnings
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from l1query import Index, Recognizer
from l1query._synthetic import render_objects

from .. import workloads
from ..workloads import Array, Images
from .description import CURRENT, Parts, as_queries, crop

Split = tuple[Images, Images]
"""A gallery and its queries. The labels count from 0."""


def even(images: Images) -> Images:
    half = images.half(0)
    return Images(half.X, np.unique(half.y, return_inverse=True)[1])


def positions(images: Images) -> Array:
    """Each image's place among those of its label."""
    return np.asarray(np.tril(images.y == images.y[:, None], -1).sum(1))


@cache
def sets() -> dict[str, Images]:
    """The faces are at about the size of a crop."""
    kinds = [workloads.ar(kind) for kind in ("plain", "sunglasses", "scarves")]
    ar = Images(np.concatenate([kind.X for kind in kinds]), np.concatenate([kind.y for kind in kinds]))
    whole = {"AR": ar, "Yale": workloads.yale((48, 42)), "ORL": workloads.orl((56, 46)), "COIL-20": workloads.coil()}
    return {name: even(images) for name, images in whole.items()}


@cache
def splits() -> dict[str, Split]:
    whole = {name: load() for name, load in workloads.PHOTOGRAPHS.items()}
    halves = {name: (even(gallery), even(queries)) for name, (gallery, queries) in whole.items()}
    coil = sets()["COIL-20"]
    is_enrolled = positions(coil) % 12 == 0
    return halves | {"COIL-20, six views": (coil[is_enrolled], coil[~is_enrolled])}


def pebbles(enrolled: int) -> Split:
    """Rendered objects that differ less than their shadows, with up to 14 images of each in the gallery."""
    views = render_objects(24, 20, 40, np.random.default_rng(5))
    images = Images(views.reshape(-1, 40, 40), np.repeat(np.arange(24), 20))
    return images[positions(images) < enrolled], images[positions(images) >= 14]


def cropped(images: Images) -> Images:
    return Images(crop(images.X), images.y)


def _subspace(parts: Parts, chosen: Array) -> Array:
    return CURRENT.subspace((parts[0][chosen], parts[1][chosen]))


class Gallery:
    """The subspaces of labels that count from 0. Each depends on no other label."""

    def __init__(self, images: Images) -> None:
        self.labels, self._parts = images.y, CURRENT.parts(crop(images.X))
        self.index = Index([_subspace(self._parts, images.y == label) for label in np.unique(images.y)], threads=1)
        self._images = images

    @cached_property
    def _people(self) -> Recognizer:
        with warnings.catch_warnings(action="ignore"):
            return Recognizer.from_images(self._images.X, self.labels, size=crop(self._images.X[:1]).shape[1:])

    def misfits(self, images: Array) -> Array:
        """(images, labels), from the core, which aligns each image to each label."""
        who, misfits = self._people.recognize(list(images), len(self.index)), np.ones((len(images), len(self.index)))
        labels = np.column_stack([who.labels, who.runners_up.labels])
        np.put_along_axis(misfits, labels, np.column_stack([who.distances, who.runners_up.distances]), 1)
        return misfits

    def own(self) -> Array:
        """Each image's misfit to the other images of its label, or NaN if there are none."""
        own = np.full(len(self.labels), np.nan)
        for at, query in enumerate(as_queries(*self._parts)):
            mates = (self.labels == self.labels[at]) & (np.arange(len(own)) != at)
            if mates.any():
                own[at] = Index([_subspace(self._parts, mates)], threads=1).distances(query, threads=1)[0]
        return own

    def probes(self, aligned: bool = True) -> "Probes":
        """Unless they are `aligned`, they come from the model, which sets no image aside."""
        others = self.misfits(self._images.X) if aligned else self.index.distances(as_queries(*self._parts), threads=1)
        others[np.arange(len(others)), self.labels] = np.inf
        return Probes(self.labels, self.own(), others)


@dataclass(frozen=True)
class Probes:
    """A gallery's images as members, with themselves left out, and as strangers, with their labels left out."""

    labels: Array
    own: Array
    others: Array
    """(images, labels), with infinity for an image's own label."""


@cache
def measured(name: str) -> tuple[Gallery, Probes]:
    gallery = Gallery(splits()[name][0])
    return gallery, gallery.probes()


def two_least(misfits: Array) -> tuple[Array, Array]:
    """Of each row. The second is infinite if there is one column."""
    least = np.sort(np.column_stack([misfits, np.full(len(misfits), np.inf)]))
    return least[:, 0], least[:, 1]
