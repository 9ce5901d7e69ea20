"""The recogniser: the layer whose answers people act on."""

import copy
import os
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _core, _storage
from .._arrays import Floats, Label, Labels, as_labels, sample_labels
from .._errors import ConfusionWarning, SetAsideWarning
from .._executor import Call, Local, load_whole
from .._folders import Globs, ImageFolder, mixed_sizes
from .._images import Size, in_parallel
from .._index import Index, index_on
from .._progress import Progress, part_of, reporter
from .._results import Comparison, Recognition
from .._storage import StrPath
from .._text import counted
from ._described import Described, Settings
from ._finding import Find
from ._plain import Plain
from ._report import Report, SetAside
from ._sources import Source, as_sources

# The images that a warning or an error names. The report has all.
_NAMED = 10
_R = TypeVar("_R", bound="Recognizer")


class Recognizer:
    """Finds, aligns and names people or objects in photographs, and tells strangers.

    Make one with `from_images` or `load`. It keeps a small crop of each image, so it needs the originals no more, and
    calibrates itself after every change. Each change happens whole or not at all.

    An image is a path, a Pillow image, or an array of shape (H, W) or (H, W, 3), of any size and any scale of levels.
    Several are a sequence of those, an array with a leading axis, or a folder. `threads` defaults to every core.
    `progress` is True for a bar, or a callable that gets (done, total).
    """

    __module__ = "l1query"
    _gallery: Described | Plain

    def __init__(self) -> None:
        raise TypeError("make a Recognizer with Recognizer.from_images or Recognizer.load")

    @classmethod
    def from_images(
        cls,
        images: Any,
        labels: Labels | None = None,
        *,
        find: Find = None,
        size: Size | None = None,
        color: bool = False,
        false_accept: float = 0.05,
        exclude: Globs = None,
        threads: int | None = None,
        progress: Progress = None,
    ) -> Self:
        """Enrol `images`, each under its one of `labels`, or all under one. A folder's subfolders are its labels.

        `find` is None for images that are roughly cropped, "faces" for whole photographs, or a function from an image's
        array to its (left, top, width, height) boxes. Crops must have about the same proportions, and those of a folder
        one size, unless `size` gives a (height, width) whose proportions all are stretched to. `color` also compares
        colours. `false_accept` is the share of strangers that may count as known. `exclude` is as for `load_images`.

        It warns of the images that it sets aside, and of labels that it cannot tell apart.
        """
        settings, is_folder = Settings(find, size, color, false_accept), _is_folder(images)
        people = enrolled(
            cls, *_labelled(images, labels, exclude), settings, Call(threads, progress), one_size=is_folder
        )
        _warn(people.report.set_aside, people.report.doubts())
        return people

    @classmethod
    def _holding(cls, gallery: Described | Plain) -> Self:
        people = cls.__new__(cls)
        people.__setstate__({"_gallery": gallery})
        return people

    # What it holds

    def __len__(self) -> int:
        return len(self.index)

    def __contains__(self, label: object) -> bool:
        return label in self.index

    def __repr__(self) -> str:
        images = counted(count, "image") if (count := self.report.images) is not None else "a plain index"
        return f"<l1query.Recognizer: {counted(len(self), 'label')}, {images}>"

    @property
    def labels(self) -> NDArray[Any]:
        """The labels, sorted. Those of a plain index are in its own order."""
        return self.index.labels

    @property
    def index(self) -> Index:
        """The subspaces that are searched, as they now are. Changes to it reach the recogniser only if `is_plain`."""
        return self._gallery.index

    @property
    def is_plain(self) -> bool:
        """Whether it was loaded from a plain index, which compares grey levels and keeps no images."""
        return isinstance(self._gallery, Plain)

    @property
    def shape(self) -> tuple[int, ...]:
        """The height and width of its crops."""
        return self._gallery.shape

    @property
    def scaled(self) -> bool:
        """Whether it stretches images of any proportions."""
        return self._gallery.scaled

    @property
    def find(self) -> Find | Literal["custom"]:
        """What finds the subjects. It is "custom" for a function that `load` was not given."""
        gallery = self._gallery
        return None if isinstance(gallery, Plain) or not gallery.core.detector else gallery.find or "custom"

    @property
    def color(self) -> bool:
        """Whether it compares colours."""
        return isinstance(self._gallery, Described) and self._gallery.core.color

    @property
    def threshold(self) -> float:
        """The least gap that now counts as known. `report.misfit_limit` is the other limit."""
        return self._gallery.threshold

    @property
    def report(self) -> Report:
        """The images that were left out and why, and the shares of strangers and members expected to be known."""
        return self._gallery.report()

    def crops(self, label: Label) -> NDArray[np.float32]:
        """The aligned crops of `label`: (N, *shape), or (N, *shape, 3) in colour. Their mean level is about 1."""
        return self._described().core.crops(label)

    # Questions

    def recognize(
        self,
        images: Any,
        k: int = 2,
        *,
        among: Labels | None = None,
        threads: int | None = None,
        progress: Progress = None,
    ) -> Recognition:
        """Name each image, and say whether it is known or a stranger. The result has `k - 1` runners-up.

        Act on `known`: `labels` has the best guess even for a stranger. `among` lists the labels to consider. With
        `find`, it takes the largest face. An image with none is not known, its box is empty, and its label is "", or
        among ints the highest negative one that is not a label.
        """
        gallery = self._gallery
        if isinstance(gallery, Plain) and len(gallery.shape) != 2:
            # Its samples are not pictures.
            return gallery.index.recognize(images, k, among=among, threads=threads, progress=progress)
        sources, single = as_sources(images, "images")
        read, rest = self._read(sources, Call(threads, progress))
        who = gallery.recognize(read, k, None if among is None else as_labels(among), rest)
        return who[0] if single else who

    def recognize_all(
        self, photograph: Any, k: int = 2, *, among: Labels | None = None, threads: int | None = None
    ) -> Recognition:
        """Name every face in one photograph, largest first. The result is a batch, which may be empty."""
        gallery = self._gallery
        if isinstance(gallery, Plain) or not gallery.core.detector:
            raise ValueError(
                'this gallery has no detector to find faces by: build it with find="faces" or --find faces'
            )
        seen = gallery.read(_single(photograph, "photograph"), every=True)
        return gallery.recognize_all(seen, k, None if among is None else as_labels(among), Call(threads, None))

    def describe(self, image: Any, label: Label | None = None) -> Floats:
        """One image's description, as it came or once it is aligned to `label`: a query for `index`."""
        gallery = self._described()
        return gallery.core.describe(gallery.crop_of(_single(image, "image")), label)

    def compare(self, image: Any, label: Label, box: ArrayLike | None = None) -> Comparison:
        """One image aligned to `label`, and where that fits it. With `find`, a `box` chooses the face."""
        gallery = self._described()
        return gallery.compare(gallery.crop_of(_single(image, "image"), box), label)

    # Changes

    def add(
        self,
        images: Any,
        labels: Labels | None = None,
        *,
        exclude: Globs = None,
        threads: int | None = None,
        progress: Progress = None,
    ) -> list[SetAside]:
        """Enrol more images, given as for `from_images`, under new labels or old ones.

        It returns, and warns of, those that it sets aside. They may include older images that the new ones show to be
        misfiled.
        """
        before = self.report.doubts()
        notes = self._add(*_labelled(images, labels, exclude), Call(threads, progress))
        # The advice at the end goes with any new doubt.
        doubts = [doubt for doubt in self.report.doubts() if doubt not in before or doubt.startswith("If ")]
        _warn(notes, doubts if set(doubts) - set(before) else ())
        return notes

    def remove(self, labels: Labels, *, threads: int | None = None, progress: Progress = None) -> None:
        """Remove one label or several, with their crops and every note of them."""
        with self._changing:
            self._gallery.remove(as_labels(labels), Call(threads, progress))

    def rename(self, old: Label, new: Label) -> None:
        """Give a label another name, which must not be taken."""
        with self._changing:
            self._gallery.rename(old, new)

    def calibrate(
        self,
        false_accept: float = 0.05,
        strangers: Any = None,
        *,
        threads: int | None = None,
        progress: Progress = None,
    ) -> None:
        """From now on, let at most a share `false_accept` of strangers count as known.

        Images of `strangers` make it stricter if too many of them would be let in. It keeps their crops for later
        changes, until others replace them; `strangers=[]` drops them. It leaves out, and warns of, any that show a
        member.
        """
        sources = [] if strangers is None else as_sources(strangers, "strangers")[0]
        read, rest = self._read(sources, Call(threads, progress))
        with self._changing:
            notes = self._gallery.calibrate(false_accept, None if strangers is None else read, rest)
        _warn(notes)

    # Files and copies

    def save(self, path: StrPath, *, progress: Progress = None) -> None:
        """Write it to one file, after any other writer of that. An error leaves the old file, whole."""
        with _storage.transaction(path) as replacement:
            self._gallery.write(replacement, progress)

    @classmethod
    def load(cls, path: StrPath, mmap: bool = False, *, find: Find = None, progress: Progress = None) -> Self:
        """Open a saved recogniser, or a plain index. With `mmap`, each part is read and checked when it is needed.

        No file can keep a function, so one that was built with a function for `find` needs it again to read images.
        """
        if os.path.isdir(path):
            raise IsADirectoryError(f"{os.fsdecode(path)} is a folder: call l1query.distributed.ShardedRecognizer.load")
        stored = load_whole(os.fsdecode(path), bool(mmap), progress)
        if isinstance(stored["contents"], _core.Recognizer):
            return cls._holding(Described(stored["contents"], stored["notes"]["scaled"], find))
        if find is not None:
            raise ValueError(f"{os.fsdecode(path)} is a plain index, which has no use for find")
        return cls._holding(Plain(index_on(Local(stored["contents"], stored["notes"]))))

    @classmethod
    @contextmanager
    def edit(cls, path: StrPath, *, find: Find = None, progress: Progress = None) -> Iterator[Self]:
        """Read, change and save as one step, while other writers wait: `with Recognizer.edit(path) as people:`."""
        with _storage.transaction(path) as replacement:
            people = cls.load(replacement.target, mmap=_storage.can_replace_while_mapped(), find=find)
            yield people
            people._gallery.write(replacement, progress)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_changing"}
        return state | {"_gallery": copy.copy(self._gallery)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._changing = threading.Lock()

    def _add(self, sources: list[Source], labels: list[Any], call: Call, one_size: bool = False) -> list[SetAside]:
        read, rest = self._read(sources, call, every=True)
        if one_size and len({seen.size for seen in read}) > 1:
            raise mixed_sizes({seen.source.name: seen.size for seen in read}, "size")
        with self._changing:
            return self._gallery.add(read, labels, rest)

    def _read(self, sources: Sequence[Source], call: Call, every: bool = False) -> tuple[list[Any], Call]:
        """The images, and the call for the work on them, which is the second half of the progress."""
        report, read = reporter(call.progress), []
        # Threads gain nothing on crops in memory, which need no decoding and no search.
        is_slow = self.find == "faces" or any(isinstance(source.value, os.PathLike) for source in sources)
        for image in in_parallel(partial(self._gallery.read, every=every), sources, call.threads if is_slow else 1):
            read.append(image)
            if report and len(read) % (4 if self.find else 64) == 0:
                report(len(read), 2 * len(sources))
        half = max(len(sources), 1)
        return read, Call(call.threads, part_of(report, half, half, 2 * half))

    def _described(self) -> Described:
        if not isinstance(self._gallery, Described):
            raise ValueError("this is a plain index, which has no crops or descriptions: use its .index")
        return self._gallery


def enrolled(
    kind: type[_R],
    sources: list[Source],
    labels: list[Any],
    settings: Settings,
    call: Call,
    *,
    one_size: bool = False,
    read: Callable[[Described, list[Source]], list[Source]] = lambda _, sources: sources,
) -> _R:
    """`from_images` on images that are already listed, with no warning. `read` may do their reading elsewhere.

    With `one_size`, images that differ in size are taken for whole photographs, unless the settings say what they are.
    """
    if not sources:
        raise ValueError("images is empty: a recogniser starts from one image at least")
    people = kind._holding(gallery := Described.empty_for(sources, settings))
    notes = people._add(read(gallery, sources), labels, call, one_size and not (settings.find or settings.size))
    if not len(people):
        raise ValueError(f"no image can be used. {_listed(notes)}")
    return people


def read_source(people: Recognizer, source: Source, every: bool = False) -> Source:
    """`source`, read and made small, for a caller who wants each photograph's errors apart."""
    return Source(source.name, people._gallery.read(source, every))


def window_of(people: Recognizer, source: Source) -> NDArray[Any]:
    """The crop of `source` as it came. If there is not just one subject, it is the whole image."""
    gallery = people._described()
    seen = gallery.read(source, every=True)
    return gallery.core.unmoved(seen.crops)[0] if len(seen.crops) == 1 else source.read(people.color, (64, 64))[0]


def write_recognizer(people: Recognizer, replacement: _core.Replacement) -> None:
    """Write `people` inside a transaction that is already open."""
    people._gallery.write(replacement, None)


def _is_folder(images: Any) -> bool:
    return isinstance(images, str | os.PathLike) and os.path.isdir(images)


def _labelled(images: Any, labels: Labels | None, exclude: Globs) -> tuple[list[Source], list[Any]]:
    if _is_folder(images) and labels is None:
        folder = ImageFolder(images, None, exclude, own_label=True)
        folder.listing.warn()
        images = [path for group in folder.groups.values() for path in group]
        labels = [label for label, group in folder.groups.items() for _ in group]
        exclude = None
    sources, _ = as_sources(images, "images", exclude)
    if labels is None:
        raise ValueError("labels is needed, unless images is a folder with a subfolder for each label")
    names = sample_labels(images, labels, ("images", "labels"))
    names *= len(sources) if isinstance(labels, str | int | float | np.number) else 1
    if len(names) != len(sources):
        raise ValueError(
            f"there are {counted(len(sources), 'image')} and {counted(len(names), 'label')}: give one each"
        )
    return sources, names


def _single(image: Any, name: str) -> Source:
    sources, single = as_sources(image, name)
    if not single:
        raise ValueError(f"{name} must be one picture, but it is a batch of {len(sources)}")
    return sources[0]


def _listed(notes: Sequence[SetAside]) -> str:
    more = f"; and {len(notes) - _NAMED:,} more" if notes[_NAMED:] else ""
    return "; ".join(map(str, notes[:_NAMED])) + more


def _warn(notes: Sequence[SetAside], doubts: Sequence[str] = ()) -> None:
    if doubts:
        warnings.warn(" ".join([*doubts[:_NAMED], *doubts[_NAMED:][-1:]]), ConfusionWarning, stacklevel=3)
    if notes:
        warnings.warn(f"set aside {counted(len(notes), 'image')}. {_listed(notes)}", SetAsideWarning, stacklevel=3)
