"""What the query calls return."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ._arrays import Floats


class _Summarised:
    """A repr that shows short arrays, the ends of long ones, and only the shape of pictures."""

    def __repr__(self) -> str:
        parts = []
        for item in fields(self):  # type: ignore[arg-type]
            value = getattr(self, item.name)
            if not isinstance(value, np.ndarray):
                text = repr(value)
            elif item.metadata.get("picture"):
                text = f"<{value.dtype} array of shape {value.shape}>"
            else:
                value = np.ma.filled(value.astype(object), "--") if hasattr(value, "filled") else value
                text = " ".join(np.array2string(value, separator=", ", precision=5, threshold=12, edgeitems=2).split())
            parts.append(f"{item.name}={text}")
        return f"{type(self).__name__}({', '.join(parts)})"


@dataclass(frozen=True, slots=True)
class Stats:
    """The work that a search did, summed over its queries."""

    bounds: int
    """Lower bounds computed."""
    regressions: int
    """Full regressions solved. The exhaustive scan solves one per subspace."""


@dataclass(frozen=True, eq=False, repr=False)
class Hits(_Summarised):
    """Subspaces, nearest first: (k,) for one query, and under a batch's axes for more."""

    labels: NDArray[Any]
    distances: Floats
    """True ℓ¹ distances, whatever the method."""
    stats: Stats

    @classmethod
    def from_core(cls, labels: NDArray[Any], distances: Floats, bounds: int, regressions: int) -> Self:
        return cls(labels, distances, Stats(bounds, regressions))


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(_Summarised):
    """A query, split into its nearest point in one subspace and the error. A batch's axes lead each field."""

    label: Any
    distance: Any
    coef: Floats
    """On `index.basis(label)`. Where labels differ in rank, the shorter end in zeros."""
    reconstruction: Floats = field(metadata={"picture": True})
    """Shaped like the query. It also fills in what a mask hides."""
    residual: Floats = field(metadata={"picture": True})
    """The query minus the reconstruction."""


@dataclass(frozen=True, eq=False, repr=False)
class Recognition(_Summarised):
    """Who is in each image. For one image, the first four fields and `misfits` are scalars."""

    labels: Any
    """The closest label, even for a stranger."""
    distances: Any
    """Over the kept coordinates."""
    gaps: Any
    """The second distance over the first. With one label, a stand-in takes the place of the second."""
    known: Any
    """Whether the closest label fits well enough, and stands apart by the threshold."""
    masks: NDArray[np.bool_] = field(metadata={"picture": True})
    """Shaped like the images, and true where kept."""
    runners_up: Hits
    """The next closest, under the same mask."""
    misfits: Any
    """The share of the image that the closest label leaves unexplained, from 0 to 1."""
    boxes: NDArray[np.int64] | None = None
    """From a recogniser: the left, top, width and height of what was named. All are 0 where nothing was found."""

    def __len__(self) -> int:
        """The number of results in a batch."""
        if not isinstance(self.labels, np.ndarray):
            raise TypeError("this is the result for one image, and not for a batch")
        return len(self.labels)

    def __iter__(self) -> Iterator["Recognition"]:
        return (self[at] for at in range(len(self)))

    def __bool__(self) -> bool:
        """Whether one image is known, so that `if people.recognize(image):` lets no stranger in."""
        if isinstance(self.known, np.ndarray):
            raise ValueError("a batch is neither true nor false: use its .known")
        return bool(self.known)

    def __getitem__(self, at: int) -> "Recognition":
        """The result for one image of a batch, or for one row of a map."""
        at = range(len(self))[at]
        parts = {name: getattr(self, name)[at, ...] for name in ("labels", "distances", "gaps", "known", "misfits")}
        scalars = {name: part if part.ndim else part.tolist() for name, part in parts.items()}
        others = Hits(self.runners_up.labels[at], self.runners_up.distances[at], self.runners_up.stats)
        box = None if self.boxes is None else self.boxes[at]
        return Recognition(masks=self.masks[at], runners_up=others, boxes=box, **scalars)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(_Summarised):
    """An image beside one label of a recogniser. Each field has the shape of a crop."""

    aligned: NDArray[np.float32] = field(metadata={"picture": True})
    """The crop, aligned to the label."""
    fit: NDArray[np.float32] = field(metadata={"picture": True})
    """The mix of the label's crops that is nearest to it in ℓ¹."""
    errors: NDArray[np.float32] = field(metadata={"picture": True})
    """About the share of the description that the label misses around each pixel."""
    inside: NDArray[np.bool_] = field(metadata={"picture": True})
    """False where the aligned crop reaches past the image."""


@dataclass(frozen=True, slots=True)
class SketchSettings:
    """How an index's Cauchy sketch was built, and how many nominees each trial gives by default."""

    dim: int
    trials: int
    seed: int
    candidates: int


@dataclass(frozen=True, slots=True)
class Tuning:
    """What `Index.tune` chose."""

    dim: int
    trials: int
    candidates: int
    recall: float
    """On the queries that were held back from the choice, so it may fall short. NaN if there was only one."""
