"""A recogniser's own kind of gallery: crops, and the subspaces of their descriptions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._batches import among_gaps, no_label
from .._errors import ImageError
from .._executor import Call, Local, Notes
from .._images import Size, checked_size, show_size
from .._index import Index, index_on
from .._progress import Progress
from .._results import Comparison, Hits, Recognition
from ._finding import Box, Find, Found, check_ready, checked_boxes, kind_of, locate, window_in
from ._report import Report, SetAside
from ._sources import Source

# Images whose proportions differ by more than this factor were cropped in another way.
_STRETCH = 1.15
# The images whose median proportions a new gallery takes.
_MEASURED = 5
# The directions of a label's crops that a picture of its fit is made from.
_PICTURED_RANK = 9


@dataclass(frozen=True)
class Settings:
    """What a new recogniser is asked to be."""

    find: Find = None
    size: Size | None = None
    color: bool = False
    false_accept: float = 0.05


class Sighting(NamedTuple):
    """A photograph that has been read."""

    source: Source
    size: Size
    boxes: list[Box]
    """Largest first."""
    crops: list[_core.Crop]


class Described:
    """The core's recogniser never changes, so a call that is under way is not disturbed by a change."""

    def __init__(self, core: _core.Recognizer, scaled: bool, find: Find = None) -> None:
        """`find` is needed only for a core that was built with a function, which no file can keep."""
        if find is not None and not (kind_of(find) == core.detector or (callable(find) and core.detector)):
            raise ValueError(f"this recogniser was built with {_shown(core.detector)}, and find cannot change that")
        self.core, self.scaled = core, scaled
        self.find: Find = "faces" if find is None and core.detector == "faces" else find

    @classmethod
    def empty_for(cls, sources: Sequence[Source], settings: Settings) -> Self:
        """One with the proportions of `settings.size`, or else of the subjects in `sources`."""
        find, kind = settings.find, kind_of(settings.find)
        if settings.color not in (True, False):
            raise TypeError(f"color must be True or False, not {settings.color!r}")
        check_ready(find)
        size = _usual_size(sources, find) if settings.size is None else checked_size(settings.size, "size")
        core = _core.Recognizer(size, kind, bool(settings.color), settings.false_accept)
        return cls(core, settings.size is not None or kind is not None or not _alike(size, core.size), find)

    @property
    def index(self) -> Index:
        return index_on(Local(self.core.gallery, Notes(threshold=None, scaled=False)))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.core.size)

    @property
    def threshold(self) -> float:
        return self.core.limits["gap"]

    def read(self, source: Source, every: bool = False) -> Sighting:
        """With `every` box that is found, or else the largest."""
        if isinstance(source.value, Sighting):
            return source.value
        if self.find is None and self.core.detector:
            raise ValueError("this recogniser was built with a function for find: call Recognizer.load(path, find=…)")
        found = locate(source, self.find, self.core.color, every)
        if not (self.scaled or _alike(found.size, self.shape)):
            raise ImageError(
                f"{source.name}: the image is {show_size(found.size)}, but the gallery's have the proportions of "
                f"{show_size(self.shape)}. Crop or exclude it. For whole photographs, build with "
                'find="faces" or --find faces. Or have crops stretched by building with size= or --size'
            )
        return self._cut(source, found, found.boxes if every else found.boxes[:1])

    def crop_of(self, source: Source, box: Any = None) -> _core.Crop:
        """That of the largest subject, or of the one in `box`."""
        if box is None or not self.core.detector:
            crops = self.read(source).crops
        elif isinstance(seen := source.value, Sighting):
            crops = [crop for own, crop in zip(seen.boxes, seen.crops, strict=True) if own == tuple(box)]
        else:
            levels, size = source.read(self.core.color, None)
            crops = self._cut(source, Found(levels, size, []), checked_boxes(box, size, source.name)).crops
        if not crops:
            raise ImageError(f"{source.name}: no face was found in it")
        return crops[0]

    def _cut(self, source: Source, found: Found, boxes: list[Box]) -> Sighting:
        down, across = (reduced / full for reduced, full in zip(found.levels.shape, found.size, strict=False))
        windows = [window_in(box, "faces" if self.core.detector == "faces" else None) for box in boxes]
        regions = [(across * left, down * top, across * width, down * height) for left, top, width, height in windows]
        crops = [
            self.core.crop(found.levels, region if self.core.detector else None, source.name) for region in regions
        ]
        return Sighting(source, found.size, boxes, crops)

    def recognize(self, seen: list[Sighting], k: int, among: list[Any] | None, call: Call) -> Recognition:
        """The largest subject of each."""
        who = self.named([each.crops[0] for each in seen if each.crops], k, among, call)
        boxes = np.array([each.boxes[0] if each.boxes else (0, 0, 0, 0) for each in seen], np.int64).reshape(-1, 4)
        if len(who["known"]) < len(seen):
            who = _with_gaps(who, np.flatnonzero(boxes[:, 2]), len(seen), self.core.gallery.catalog)
        return _presented(who, boxes)

    def recognize_all(self, seen: Sighting, k: int, among: list[Any] | None, call: Call) -> Recognition:
        return _presented(self.named(seen.crops, k, among, call), np.array(seen.boxes, np.int64).reshape(-1, 4))

    def named(self, crops: list[_core.Crop], k: int, among: list[Any] | None, call: Call) -> dict[str, Any]:
        return self.core.recognize(crops, k, among, call)

    def compare(self, crop: _core.Crop, label: Any) -> Comparison:
        parts, kept = self.core.compare(crop, label), self.core.crops(label)
        aligned, inside = parts["aligned"][0], parts["inside"]
        directions = np.linalg.svd(kept.reshape(len(kept), -1), full_matrices=False)[2][:_PICTURED_RANK]
        columns = np.moveaxis(np.concatenate([directions.reshape(-1, *aligned.shape), [np.ones_like(aligned)]]), 0, -1)
        fit = columns @ _core.lad(columns[inside].reshape(-1, columns.shape[-1]), aligned[inside].ravel()).coef
        return Comparison(aligned, fit.astype(np.float32), parts["errors"], inside)

    def add(self, seen: list[Sighting], labels: list[Any], call: Call) -> list[SetAside]:
        usable = [len(each.crops) == 1 for each in seen]
        changed = self.core.add(
            [each.crops[0] for each in compress(seen, usable)], list(compress(labels, usable)), call
        )
        if others := [
            (each.source.name, label, len(each.crops))
            for each, label in zip(seen, labels, strict=True)
            if len(each.crops) != 1
        ]:
            noted = changed["recognizer"].note(*zip(*others, strict=True))
            changed = noted | {"set_aside": noted["set_aside"] + changed["set_aside"]}
        return self._become(changed)

    def _become(self, changed: dict[str, Any]) -> list[SetAside]:
        self.core = changed["recognizer"]
        return [SetAside(**note) for note in changed["set_aside"]]

    def remove(self, labels: list[Any], call: Call) -> None:
        self.core = self.core.remove(labels, call)

    def rename(self, old: Any, new: Any) -> None:
        self.core = self.core.rename(old, new)

    def calibrate(self, false_accept: float, strangers: list[Sighting] | None, call: Call) -> list[SetAside]:
        crops = None if strangers is None else [each.crops[0] for each in strangers if each.crops]
        if strangers and not crops:
            raise ValueError("no face was found in any image of strangers")
        return self._become(self.core.calibrate(false_accept, crops, call))

    def report(self) -> Report:
        facts = self.core.report()
        set_aside = tuple(SetAside(**note) for note in facts.pop("set_aside"))
        facts |= {"finds": self.core.detector is not None, "misfit_limit": self.core.limits["misfit"]}
        return Report(set_aside=set_aside, confused=tuple(facts.pop("confused")), color=self.core.color, **facts)

    @property
    def notes(self) -> Notes:
        return Notes(threshold=None, scaled=self.scaled)

    def write(self, replacement: _core.Replacement, progress: Progress) -> None:
        self.core.write(replacement, self.notes, progress)

    def __copy__(self) -> "Described":
        return Described(self.core, self.scaled, self.find)

    def __getstate__(self) -> tuple[bytes, Find]:
        return self.core.to_bytes(self.notes), self.find

    def __setstate__(self, state: tuple[bytes, Find]) -> None:
        stored, self.find = _core.from_bytes(state[0]), state[1]
        self.core, self.scaled = stored["contents"], stored["notes"]["scaled"]


def _usual_size(sources: Sequence[Source], find: Find) -> Size:
    """That of the subject with the median proportions, among a few."""
    if find == "faces":
        *_, width, height = window_in((0, 0, 1000, 1000), find)
        return round(height), round(width)
    count = min(len(sources), _MEASURED)
    picks = [sources[(2 * pick + 1) * len(sources) // (2 * count)] for pick in range(count)]
    sizes = [(box[3], box[2]) for source in picks for box in locate(source, find, False, False).boxes[:1]]
    return sorted(sizes, key=lambda size: (size[0] / size[1], size))[len(sizes) // 2] if sizes else (48, 48)


def _presented(who: dict[str, Any], boxes: NDArray[np.int64]) -> Recognition:
    hits = Hits.from_core(**who.pop("hits"))
    runners_up = Hits(hits.labels[:, 1:], hits.distances[:, 1:], hits.stats)
    return Recognition(hits.labels[:, 0], hits.distances[:, 0], runners_up=runners_up, boxes=boxes, **who)


def _with_gaps(who: dict[str, Any], found: NDArray[np.intp], count: int, taken: _core.Catalog) -> dict[str, Any]:
    """The core's answers for the rows `found`, among others that name nobody."""
    nothing = {"labels": no_label(who["hits"]["labels"], taken), "known": False, "masks": False}

    def spread(record: dict[str, Any], *names: str) -> dict[str, Any]:
        return record | {name: among_gaps(record[name], found, count, nothing.get(name, 1)) for name in names}

    return spread(who, "gaps", "misfits", "known", "masks") | {"hits": spread(who["hits"], "labels", "distances")}


def _shown(detector: str | None) -> str:
    return {None: "no detector", "faces": 'find="faces"', "custom": "a function for find"}[detector]


def _alike(size: Sequence[int], other: Sequence[int]) -> bool:
    return abs(math.log(size[0] * other[1] / (size[1] * other[0]))) <= math.log(_STRETCH)
