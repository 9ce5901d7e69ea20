"""Random galleries of a few faces, and who comes to them: members, strangers, walls and objects."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from l1query import Index
from l1query._synthetic import texture
from PIL import Image

from . import workloads
from .workloads import Array, Images

FACE_SETS = ("Yale", "AR", "ORL")
EVEN, ODD = 0, 1

# So many people stay out of a gallery, however large it is.
_FEWEST_STRANGERS = 4


def faces(name: str) -> tuple[Images, Images]:
    """The gallery images of a face set, and its queries."""
    return workloads.PHOTOGRAPHS["AR sittings" if name == "AR" else name]()


def walls(shape: tuple[int, int], rng: np.random.Generator) -> Array:
    """A plain one, a shaded one and a texture."""
    y, x = np.mgrid[: shape[0], : shape[1]] / max(shape)
    shaded = 150 + rng.normal(0, 25) * y + rng.normal(0, 25) * x + rng.normal(0, 1, shape)
    return np.array([150 + rng.normal(0, 2, shape), shaded, 255 * texture(shape, rng, rng.uniform(1, 3))])


def objects(shape: tuple[int, int], half: int, count: int, rng: np.random.Generator) -> Array:
    """Views of the COIL-20 objects at even or odd positions."""
    coil = workloads.coil()
    views = rng.choice(coil.X[np.isin(coil.y, np.unique(coil.y)[half::2])], count)
    return np.array([Image.fromarray((255 * view).astype(np.float32)).resize(shape[::-1]) for view in views])


@dataclass(frozen=True)
class Trial:
    enrolled: Images
    index: Index
    members: Images
    strangers: Array
    walls: Array
    objects: Array


def trials(name: str, half: int, size: int, count: int = 20, *, times: int = 1) -> Iterator[Trial]:
    """Galleries of `size` people. Only those at the positions of `half` are asked, and others only fill a large one.

    `times` multiplies the number of members and strangers who come.
    """
    (gallery, asked), rng = faces(name), np.random.default_rng([half, size])
    people, shape = np.unique(gallery.y), gallery.X.shape[1:]
    asked, order = asked[np.isin(asked.y, people[half::2])], rng.permutation(people[half::2])
    for number in range(count):
        # Everyone takes a turn, which steadies the figures of small galleries.
        own = np.roll(order, -number * size)[: min(size, len(order) - _FEWEST_STRANGERS)]
        enrolled = gallery[np.isin(gallery.y, [*own, *rng.permutation(people[1 - half :: 2])[: size - len(own)]])]
        members, strangers = (rng.permutation(np.flatnonzero(np.isin(asked.y, own) == is_in)) for is_in in (1, 0))
        things = walls(shape, rng), objects(shape, half, 3, rng)
        yield Trial(enrolled, enrolled.index(), asked[members[: 12 * times]], asked.X[strangers[: 30 * times]], *things)
        if (number + 1) % max(1, len(order) // size) == 0:
            order = rng.permutation(order)
