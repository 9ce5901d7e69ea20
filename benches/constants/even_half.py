"""The people and objects at even positions, which the recogniser's constants are set on."""

from functools import cache

import numpy as np
from l1query import Index, read_image
from l1query._recognizer._faces import find_faces
from l1query._recognizer._finding import window_in
from l1query._synthetic import render_objects
from PIL import Image

from .. import workloads
from ..workloads import Array, Images
from .description import CURRENT, crop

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


@cache
def detected_faces(color: bool = False) -> Split:
    """Caltech's, cut out as the detector finds them. The first four of each person are the gallery."""
    photographs, faces, labels = even(workloads.caltech()[0]), [], []
    for path, label in zip(photographs.X, photographs.y, strict=True):
        grey = read_image(path)
        for box in sorted(find_faces(grey, grey.shape, False).tolist(), key=lambda box: -box[2])[:1]:
            left, top, width, height = window_in(box, "faces")
            faces.append(
                Image.fromarray(read_image(path, color=color))
                .crop((left, top, left + width, top + height))
                .resize((44, 52))
            )
            labels.append(label)
    images = Images(np.array(faces), np.array(labels))
    return images[positions(images) < 4], images[positions(images) >= 4]


def pebbles(enrolled: int) -> Split:
    """Rendered objects that differ less than their shadows, with up to 14 images of each in the gallery."""
    views = render_objects(24, 20, 40, np.random.default_rng(5))
    images = Images(views.reshape(-1, 40, 40), np.repeat(np.arange(24), 20))
    return images[positions(images) < enrolled], images[positions(images) >= 14]


def cropped(images: Images) -> Images:
    return Images(crop(images.X), images.y)


def modelled_index(images: Images) -> Index:
    """The subspaces of labels that count from 0, by the model of the description."""
    fine, coarse = CURRENT.parts(crop(images.X))
    chosen = (images.y == label for label in np.unique(images.y))
    return Index([CURRENT.subspace((fine[each], coarse[each])) for each in chosen], threads=1)
