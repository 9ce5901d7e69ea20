"""Finding labelled images in a folder."""

import copy
import os
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._errors import ImageError
from ._images import (
    Levels,
    Size,
    checked_size,
    in_parallel,
    may_be_picture,
    meant_as_picture,
    read_fitted,
    read_image,
    show_size,
)
from ._progress import Progress, reporter

Globs: TypeAlias = str | Iterable[str] | None

_SYSTEM_NAMES = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"})
_SET_ASIDE = (".bad", ".bak", "~")
_HIDDEN, _EXCLUDED, _LOOP = "hidden or made by the system", "excluded", "a link to a folder above it"
NOT_AN_IMAGE = "not an image"


class OddSizeError(ImageError):
    """A part of a gallery has an image whose size is not the gallery's."""


class Listing:
    """The images under a folder, in sorted order, and what was passed over on the way."""

    def __init__(self, folder: Path, exclude: Globs = None) -> None:
        self.folder = folder
        self.passed_over: dict[str, list[Path]] = {}
        self.broken_links: list[Path] = []
        self._globs = [composed(glob) for glob in ([exclude] if isinstance(exclude, str) else exclude or ())]
        self.paths = list(self._walk(folder, frozenset()))

    def pass_over(self, path: Path, reason: str) -> None:
        self.passed_over.setdefault(reason, []).append(path)

    def pass_over_barren_folders(self) -> None:
        """Note each subfolder that gave no image, unless that was asked for. It would have been a label."""
        barren = self._tops(path for reason, paths in self.passed_over.items() if reason != _EXCLUDED for path in paths)
        for name in sorted(barren - self._tops(self.paths) - self._tops(self.passed_over.get(_EXCLUDED, ()))):
            self.pass_over(self.folder / name, "a folder with no image to read")

    def _tops(self, paths: Iterable[Path]) -> set[str]:
        depth = len(self.folder.parts)
        return {path.parts[depth] for path in paths if len(path.parts) > depth + 1}

    def warn(self) -> None:
        """Tell the caller of a public function about what may have been a picture, or a label."""
        for reason, paths in self.passed_over.items():
            if missed := [str(path) for path in paths if may_be_missed(path, reason)]:
                message = f"passed over {len(missed):,}, {reason}: {', '.join(missed)}. Use exclude= if that is meant"
                warnings.warn(message, stacklevel=3)

    def _walk(self, folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
        if (real := folder.resolve()) in ancestors:
            self.pass_over(folder, _LOOP)
            return
        names = sorted(os.listdir(folder))
        if not names:
            self.pass_over(folder, "an empty folder")
        for name in names:
            path = folder / name
            if reason := self._reason_to_skip(path):
                self.pass_over(path, reason)
            elif path.is_dir():
                yield from self._walk(path, ancestors | {real})
            elif not path.exists():
                self.broken_links.append(path)
                yield path  # Among queries, it fails by name.
            # Opening a pipe or a device could wait for ever.
            elif path.is_file() and meant_as_picture(path):
                yield path
            else:
                self.pass_over(path, NOT_AN_IMAGE)

    def _reason_to_skip(self, path: Path) -> str | None:
        if self._globs:
            spellings = map(composed, (path.name, path.relative_to(self.folder).as_posix(), path.as_posix()))
            if any(fnmatchcase(spelling, glob.rstrip("/")) for spelling in spellings for glob in self._globs):
                return _EXCLUDED
        name = path.name.lower()
        if name.startswith(".") or name in _SYSTEM_NAMES:
            return _HIDDEN
        if name.endswith(_SET_ASIDE):
            return "marked as bad or as a backup"
        return None


def may_be_missed(path: Path, reason: str) -> bool:
    """Whether what was passed over may be a picture or a label that was meant to be read."""
    if reason == _HIDDEN and os.path.isdir(path):
        # Tools keep their pictures deeper down, or in folders of known names.
        return path.name.lower() not in _SYSTEM_NAMES and any(map(_is_picture, path.glob("*")))
    if reason in (_HIDDEN, NOT_AN_IMAGE):
        return _is_picture(path, unknown=reason == NOT_AN_IMAGE)
    return reason not in (_EXCLUDED, _LOOP)


def _is_picture(path: Path, *, unknown: bool = False) -> bool:
    return os.path.isfile(path) and may_be_picture(path, unknown=unknown)


class ImageFolder:
    """A gallery on disk. It is listed at once, and decoded only as asked.

    Without `stretch`, only images with the proportions of `size` are scaled. With `own_label`, a folder that has
    no subfolders is one label.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        size: Size | None = None,
        exclude: Globs = None,
        label: str | None = None,
        *,
        stretch: bool = True,
        own_label: bool = False,
    ) -> None:
        self._size = None if size is None else checked_size(size)
        self._stretch, self._partial = stretch, False
        self.scaled = size is not None
        self.listing = Listing(Path(folder), exclude)
        if self.listing.broken_links:
            # It may be a whole label, on a disk that is not mounted.
            link = self.listing.broken_links[0]
            raise ImageError(f"{link}: the link's target, {os.path.realpath(link)}, is missing. Mend it, or exclude it")
        self.groups: dict[str, list[Path]] = {}
        """Each label's files, with the labels sorted."""
        pattern = None if label is None else compiled_label(label)
        flat = all(path.parent == self.listing.folder for path in self.listing.paths)
        for path in self.listing.paths:
            parts = path.relative_to(self.listing.folder).parts
            if own_label and flat:
                parts = (os.path.basename(os.path.abspath(folder)), *parts)
            if pattern is None and len(parts) == 1:
                self.listing.pass_over(path, "not in a label's subfolder")
            else:
                name = composed(parts[0]) if pattern is None else label_in(path, pattern)
                self.groups.setdefault(name, []).append(path)
        if pattern is None:
            self.listing.pass_over_barren_folders()
        self.groups = dict(sorted(self.groups.items()))
        if not self.groups and self.listing.paths:
            raise ValueError(
                f"{folder}: its images are not in subfolders. Make one subfolder per label, or say where the "
                "label is in a file's name (label=REGEX, or --label REGEX)"
            )
        if not self.groups:
            raise ValueError(f"{folder}: no images found" + (" that are not excluded" if exclude else ""))
        # The smaller of two, so that one huge odd image gets its error before memory is set aside for its like.
        groups = list(self.groups.values())
        self.shape: Size = self._size or min(_size_of(groups[0][0]), _size_of(groups[-1][-1]))

    def read(self, paths: Sequence[Path], threads: int | None = None, progress: Progress = None) -> Levels:
        """The images at `paths`, (N, H, W). One deep image makes them all floats."""
        report = reporter(progress)
        images: Levels = np.empty((len(paths), *self.shape), np.uint8)
        decoded = in_parallel(lambda path: read_fitted(path, self._size, stretch=self._stretch), paths, threads)
        for at, image in enumerate(decoded):
            if image.shape != self.shape:
                raise OddSizeError if self._partial else self.mixed_sizes(threads)
            if not np.can_cast(image.dtype, images.dtype):
                images = images.astype(image.dtype)
            images[at] = image
            if report and (at % 64 == 63 or at + 1 == len(paths)):
                report(at + 1, len(paths))
        return images

    def subset(self, labels: Iterable[str]) -> Self:
        """The part with these labels, small enough to send to a worker."""
        part = copy.copy(self)
        del part.listing
        part.groups, part._partial = {label: self.groups[label] for label in labels}, True
        return part

    def mixed_sizes(self, threads: int | None = None) -> ImageError:
        """The error for images that differ in size."""
        paths = [path for group in self.groups.values() for path in group]
        return mixed_sizes(dict(zip(map(str, paths), in_parallel(_size_of, paths, threads), strict=True)), "shape")


def mixed_sizes(sizes: Mapping[str, Size], argument: str) -> ImageError:
    """The error for files that differ in size, from a call whose `argument` would scale them."""
    counts = Counter(sizes.values()).most_common()
    odd = next(name for name, size in sizes.items() if size != counts[0][0])
    census = ", ".join(f"{count} of {show_size(size)}" for size, count in counts[:5])
    if len(counts) > 5:
        census += f", and {len(counts) - 5} more sizes"
    return ImageError(
        f"the images differ in size: {census}. For example, {odd} is {show_size(sizes[odd])}. "
        f"Exclude the odd ones (--exclude GLOB, or exclude=), or scale all to one size (--size WxH, or {argument}=). "
        'If they are whole photographs, have a recogniser find the faces (--find faces, or find="faces")'
    )


def load_images(
    folder: str | os.PathLike[str],
    shape: Size | None = None,
    exclude: Globs = None,
    *,
    label: str | None = None,
    threads: int | None = None,
    progress: Progress = None,
) -> tuple[Levels, NDArray[Any], list[Path]]:
    """Read a folder that has one subfolder per label. Returns images, labels and paths, sorted by label and name.

    The images are an (N, H, W) array of grey levels, as from `read_image`. `shape` is an (H, W) to scale them to.
    `exclude` is a glob, or several, for names or paths within the folder. `label` is a regular expression that
    finds the label in each file's name instead: its group 1 if it has one, else the whole match.

    Warns if it passes over what may be a picture, unless that is excluded.
    """
    gallery = ImageFolder(folder, shape, exclude, label)
    paths = [path for group in gallery.groups.values() for path in group]
    labels = np.repeat(list(gallery.groups), [len(group) for group in gallery.groups.values()])
    images = gallery.read(paths, threads, progress)
    gallery.listing.warn()
    return images, labels, paths


def _size_of(path: Path) -> Size:
    height, width = read_image(path).shape
    return height, width


def composed(name: str) -> str:
    """A name as it is typed. macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", name)


def compiled_label(label: str) -> re.Pattern[str]:
    try:
        return re.compile(composed(label))
    except re.error as error:
        raise ValueError(f"the label pattern {label!r} is not a regular expression: {error}") from None


def label_in(path: Path, pattern: re.Pattern[str]) -> str:
    """The label that `pattern` finds in a file's name."""
    match = pattern.search(composed(path.name))
    if not (match and (name := match[1 if pattern.groups else 0])):
        raise ValueError(
            f"{path}: the pattern '{pattern.pattern}' finds no label in its name. Change it, or exclude the file"
        )
    return name
