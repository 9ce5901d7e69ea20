"""A recogniser's own kind of gallery: crops, and the subspaces of their descriptions."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from .. import _core
from .._errors import ImageError
from .._executor import Call, Local, Notes
from .._images import Size, checked_size, show_size
from .._index import Index, index_on
from .._progress import Progress
from .._results import Hits, Recognition
from ._report import Report, SetAside
from ._sources import Source

# Images whose proportions differ by more than this factor were cropped in another way.
_STRETCH = 1.15
# The images whose median proportions a new gallery takes.
_MEASURED = 5


class Described:
    """The core's recogniser never changes, so a call that is under way is not disturbed by a change."""

    def __init__(self, core: _core.Recognizer, scaled: bool) -> None:
        self.core, self.scaled = core, scaled

    @classmethod
    def empty_for(cls, sources: Sequence[Source], size: Size | None, false_accept: float) -> Self:
        """One with the proportions of `size`, or else of `sources`."""
        if size is not None:
            return cls(_core.Recognizer(checked_size(size, "size"), false_accept), True)
        count = min(len(sources), _MEASURED)
        sizes = [sources[(2 * pick + 1) * len(sources) // (2 * count)].read()[1] for pick in range(count)]
        usual = sorted(sizes, key=lambda size: (size[0] / size[1], size))[count // 2]
        core = _core.Recognizer(usual, false_accept)
        return cls(core, not _alike(usual, core.size))

    @property
    def index(self) -> Index:
        return index_on(Local(self.core.gallery, Notes(threshold=None, scaled=False)))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.core.size)

    @property
    def threshold(self) -> float:
        return self.core.limits["gap"]

    def read(self, source: Source) -> _core.Crop:
        if isinstance(source.value, _core.Crop):
            return source.value
        levels, size = source.read()
        if not (self.scaled or _alike(size, self.shape)):
            raise ImageError(
                f"{source.name}: the image is {show_size(size)}, but the gallery's have the proportions of "
                f"{show_size(self.shape)}. Crop or exclude it, or have all stretched by building with size= or --size"
            )
        return self.core.crop(levels, source.name)

    def recognize(self, crops: list[_core.Crop], k: int, among: list[Any] | None, call: Call) -> Recognition:
        return self.presented(self.core.recognize(crops, k, among, None, call))

    def presented(self, who: dict[str, Any]) -> Recognition:
        hits = Hits.from_core(**who.pop("hits"))
        runners_up = Hits(hits.labels[:, 1:], hits.distances[:, 1:], hits.stats)
        masks = np.broadcast_to(True, (len(hits.labels), *self.shape))
        return Recognition(hits.labels[:, 0], hits.distances[:, 0], masks=masks, runners_up=runners_up, **who)

    def add(self, crops: list[_core.Crop], labels: list[Any], call: Call) -> list[SetAside]:
        return self._become(self.core.add(crops, labels, call))

    def _become(self, changed: dict[str, Any]) -> list[SetAside]:
        self.core = changed["recognizer"]
        return [SetAside(**note) for note in changed["set_aside"]]

    def remove(self, labels: list[Any], call: Call) -> None:
        self.core = self.core.remove(labels, call)

    def rename(self, old: Any, new: Any) -> None:
        self.core = self.core.rename(old, new)

    def calibrate(self, false_accept: float, strangers: list[_core.Crop] | None, call: Call) -> list[SetAside]:
        return self._become(self.core.calibrate(false_accept, strangers, call))

    def report(self) -> Report:
        facts = self.core.report()
        set_aside = tuple(SetAside(**note) for note in facts.pop("set_aside"))
        return Report(set_aside=set_aside, confused=tuple(facts.pop("confused")), **facts)

    @property
    def notes(self) -> Notes:
        return Notes(threshold=None, scaled=self.scaled)

    def write(self, replacement: _core.Replacement, progress: Progress) -> None:
        self.core.write(replacement, self.notes, progress)

    def __copy__(self) -> "Described":
        return Described(self.core, self.scaled)

    def __getstate__(self) -> bytes:
        return self.core.to_bytes(self.notes)

    def __setstate__(self, state: bytes) -> None:
        stored = _core.from_bytes(state)
        self.core, self.scaled = stored["contents"], stored["notes"]["scaled"]


def _alike(size: Sequence[int], other: Sequence[int]) -> bool:
    return abs(math.log(size[0] * other[1] / (size[1] * other[0]))) <= math.log(_STRETCH)
