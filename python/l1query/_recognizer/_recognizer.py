"""The recogniser: the layer whose answers people act on."""

import copy
import os
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from .. import _core, _storage
from .._arrays import Floats, Label, Labels, as_labels, sample_labels
from .._errors import SetAsideWarning
from .._executor import Call, Local, load_whole
from .._folders import Globs, ImageFolder
from .._images import Size, in_parallel
from .._index import Index, index_on
from .._progress import Progress, part_of, reporter
from .._results import Recognition
from .._storage import StrPath
from .._text import counted
from ._described import Described
from ._plain import Plain
from ._report import Report, SetAside
from ._sources import Source, as_sources

# The images that a warning or an error names. The report has all.
_NAMED = 10
_R = TypeVar("_R", bound="Recognizer")


class Recognizer:
    """Names cropped, roughly aligned photographs of people or objects, and tells strangers.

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
        size: Size | None = None,
        false_accept: float = 0.05,
        exclude: Globs = None,
        threads: int | None = None,
        progress: Progress = None,
    ) -> Self:
        """Enrol `images`, each under its one of `labels`, or all under one. A folder's subfolders are its labels.

        Images must have about the same proportions, unless `size` gives a (height, width) whose proportions all are
        stretched to. `false_accept` is the share of strangers that may count as known. `exclude` is as for
        `load_images`. It warns of the images that it sets aside.
        """
        people = enrolled(cls, *_labelled(images, labels, exclude), size, false_accept, Call(threads, progress))
        _warn(people.report.set_aside)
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
    def threshold(self) -> float:
        """The least gap that now counts as known. The misfit has a limit too."""
        return self._gallery.threshold

    @property
    def report(self) -> Report:
        """The images that were left out and why, and the shares of strangers and members expected to be known."""
        return self._gallery.report()

    def crops(self, label: Label) -> NDArray[np.float32]:
        """The crops that it keeps for `label`, (N, *shape). The mean level of each is 1."""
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

        Act on `known`: `labels` has the best guess even for a stranger. `among` lists the labels to consider.
        """
        gallery = self._gallery
        if isinstance(gallery, Plain) and len(gallery.shape) != 2:
            # Its samples are not pictures.
            return gallery.index.recognize(images, k, among=among, threads=threads, progress=progress)
        sources, single = as_sources(images, "images")
        read, rest = self._read(sources, Call(threads, progress))
        who = gallery.recognize(read, k, None if among is None else as_labels(among), rest)
        return who[0] if single else who

    def describe(self, image: Any) -> Floats:
        """The description of one image: the query that `index` is searched for. Its ℓ¹ norm is 1."""
        gallery = self._described()
        return gallery.core.describe(gallery.read(_single(image)))

    def compare(self, image: Any, label: Label) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """One image's crop, and at each of its pixels about the share of the description that `label` misses."""
        gallery = self._described()
        compared = gallery.core.compare(gallery.read(_single(image)), label)
        return compared["levels"], compared["errors"]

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
        notes = self._add(*_labelled(images, labels, exclude), Call(threads, progress))
        _warn(notes)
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
    def load(cls, path: StrPath, mmap: bool = False, *, progress: Progress = None) -> Self:
        """Open a saved recogniser, or a plain index. With `mmap`, each part is read and checked when it is needed."""
        if os.path.isdir(path):
            raise IsADirectoryError(f"{os.fsdecode(path)} is a folder: call l1query.distributed.ShardedRecognizer.load")
        stored = load_whole(os.fsdecode(path), bool(mmap), progress)
        if isinstance(stored["contents"], _core.Recognizer):
            return cls._holding(Described(stored["contents"], stored["notes"]["scaled"]))
        return cls._holding(Plain(index_on(Local(stored["contents"], stored["notes"]))))

    @classmethod
    @contextmanager
    def edit(cls, path: StrPath, *, progress: Progress = None) -> Iterator[Self]:
        """Read, change and save as one step, while other writers wait: `with Recognizer.edit(path) as people:`."""
        with _storage.transaction(path) as replacement:
            people = cls.load(replacement.target, mmap=_storage.can_replace_while_mapped())
            yield people
            people._gallery.write(replacement, progress)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_changing"}
        return state | {"_gallery": copy.copy(self._gallery)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._changing = threading.Lock()

    def _add(self, sources: list[Source], labels: list[Any], call: Call) -> list[SetAside]:
        read, rest = self._read(sources, call)
        with self._changing:
            return self._gallery.add(read, labels, rest)

    def _read(self, sources: Sequence[Source], call: Call) -> tuple[list[Any], Call]:
        """The images, and the call for the work on them, which is the second half of the progress."""
        report, read = reporter(call.progress), []
        # Threads gain nothing on arrays, which need no decoding.
        threads = call.threads if any(isinstance(source.value, os.PathLike) for source in sources) else 1
        for image in in_parallel(self._gallery.read, sources, threads):
            read.append(image)
            if report and len(read) % 64 == 0:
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
    size: Size | None,
    false_accept: float,
    call: Call,
    read: Callable[[Described, list[Source]], list[Source]] = lambda _, sources: sources,
) -> _R:
    """`from_images` on images that are already listed, with no warning. `read` may do their reading elsewhere."""
    if not sources:
        raise ValueError("images is empty: a recogniser starts from one image at least")
    people = kind._holding(gallery := Described.empty_for(sources, size, false_accept))
    notes = people._add(read(gallery, sources), labels, call)
    if not len(people):
        raise ValueError(f"no image can be used. {_listed(notes)}")
    return people


def read_source(people: Recognizer, source: Source) -> Source:
    """`source`, read and made small, for a caller who wants each photograph's errors apart."""
    return Source(source.name, people._gallery.read(source))


def write_recognizer(people: Recognizer, replacement: _core.Replacement) -> None:
    """Write `people` inside a transaction that is already open."""
    people._gallery.write(replacement, None)


def _labelled(images: Any, labels: Labels | None, exclude: Globs) -> tuple[list[Source], list[Any]]:
    if isinstance(images, str | os.PathLike) and os.path.isdir(images) and labels is None:
        folder = ImageFolder(images, None, exclude, own_label=True)
        folder.listing.warn()
        images = [path for group in folder.groups.values() for path in group]
        labels = [label for label, group in folder.groups.items() for _ in group]
        exclude = None
    sources, _ = as_sources(images, "images", exclude)
    if labels is None:
        raise ValueError("labels is needed, unless images is a folder with a subfolder for each label")
    names = sample_labels(images, labels, ("images", "labels"))
    names *= len(sources) if isinstance(labels, str | int | np.integer) else 1
    if len(names) != len(sources):
        raise ValueError(
            f"there are {counted(len(sources), 'image')} and {counted(len(names), 'label')}: give one each"
        )
    return sources, names


def _single(image: Any) -> Source:
    sources, single = as_sources(image, "image")
    if not single:
        raise ValueError(f"image must be one picture, but it is a batch of {len(sources)}")
    return sources[0]


def _listed(notes: Sequence[SetAside]) -> str:
    more = f"; and {len(notes) - _NAMED:,} more" if notes[_NAMED:] else ""
    return "; ".join(map(str, notes[:_NAMED])) + more


def _warn(notes: Sequence[SetAside]) -> None:
    if notes:
        warnings.warn(f"set aside {counted(len(notes), 'image')}. {_listed(notes)}", SetAsideWarning, stacklevel=3)
