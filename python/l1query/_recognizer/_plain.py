"""A plain index of grey levels behind a recogniser. It keeps no images, which limits what it can change."""

from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._arrays import as_array
from .._errors import ImageError
from .._executor import Call
from .._images import read_fitted, read_pictures
from .._index import Index, write_draft
from .._progress import Progress
from .._results import Recognition
from ._report import Report, SetAside
from ._sources import Source

_REBUILD = "build a recogniser from the images, by Recognizer.from_images or l1query build"


class Plain:
    """It has the calls of `Described`."""

    def __init__(self, index: Index) -> None:
        self.index = index

    @property
    def shape(self) -> tuple[int, ...]:
        return self.index.shape or ()

    @property
    def scaled(self) -> bool:
        return self.index.scaled

    @property
    def threshold(self) -> float:
        return self.index.threshold

    def read(self, source: Source, every: bool = False) -> NDArray[Any]:
        if not isinstance(source.value, Path):
            levels = as_array(read_pictures(source.value, self.shape), source.name)
            if self.shape not in ((), levels.shape):
                raise ImageError(f"{source.name} has shape {levels.shape}, but this plain index takes {self.shape}")
            return levels
        if len(self.shape) not in (0, 2):
            raise ImageError(f"{source.name}: the index holds arrays of shape {self.shape}, not grey images")
        return read_fitted(source.value, (self.shape[0], self.shape[1]) if self.shape else None, stretch=self.scaled)

    def recognize(self, images: list[NDArray[Any]], k: int, among: list[Any] | None, call: Call) -> Recognition:
        return self.index.recognize(np.reshape(images, (-1, *self.shape)), k, among=among, **call._asdict())

    def add(self, images: list[NDArray[Any]], labels: list[Any], call: Call) -> list[SetAside]:
        if old := [label for label in labels if label in self.index]:
            raise ValueError(
                f"a plain index keeps no images, so label {old[0]!r} cannot gain any: remove it first, or {_REBUILD}"
            )
        self.index.add_samples(images, labels, int(self.index.ranks.max(initial=0)) or 9, **call._asdict())
        return []

    def remove(self, labels: list[Any], _: Call) -> None:
        self.index.remove(labels)

    def rename(self, old: Any, new: Any) -> None:
        self.index.rename(old, new)

    def calibrate(self, false_accept: float, strangers: list[NDArray[Any]] | None, call: Call) -> list[SetAside]:
        if strangers is None:
            raise ValueError(f"a plain index keeps no images to calibrate on: give images of strangers, or {_REBUILD}")
        needed = _core.calibrate(false_accept, lambda: self.recognize(strangers, 1, None, call).gaps)
        # A few strangers may all be easy ones, so they never lower the default.
        self.index.threshold = max(needed, _core.threshold(None, self.index.shape))
        return []

    def report(self) -> Report:
        return Report(images=None)

    def write(self, replacement: _core.Replacement, progress: Progress) -> None:
        write_draft(self.index, replacement, progress)

    def __copy__(self) -> Self:
        return type(self)(self.index.copy())
