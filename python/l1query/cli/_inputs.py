"""What the commands read: labelled samples."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arrays import as_array, sample_labels
from .._errors import ImageError
from .._folders import ImageFolder, Listing, compiled_label, composed, label_in
from .._images import Size
from .._recognizer import Recognizer, Source, as_sources, source_of
from .._text import counted
from ._output import report_passed_over, show_samples


def is_array_file(path: Path) -> bool:
    return path.suffix.lower() in (".npy", ".npz") and not path.is_dir()


def read_arrays(path: Path) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """The samples in a .npy or .npz file, and the labels if it has them."""
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        arrays = {"X": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (FileNotFoundError, PermissionError):
        raise
    except Exception as error:  # NumPy and zipfile report damage by many types.
        cause = str(error).split(". ")[0]
        raise ValueError(f"{path}: this is not a whole NumPy file of numbers and text ({cause})") from None
    names = [name for name in ("X", "images", "arr_0") if name in arrays] or list(arrays)
    if len(names) != 1:
        raise ValueError(f"{path}: name the samples X and the labels y; it has {', '.join(arrays) or 'no arrays'}")
    labels = next((arrays[name] for name in ("y", "labels", "arr_1") if name in arrays and name != names[0]), None)
    return as_array(arrays[names[0]], str(path)), labels


class ArraySamples:
    """Labelled samples from a NumPy file."""

    scaled = False

    def __init__(self, path: Path) -> None:
        self._path = path
        samples, labels = read_arrays(path)
        if samples.ndim < (3 if labels is None else 2) or samples.size == 0:
            raise ValueError(
                f"{path}: a gallery is a .npz of samples X and labels y, or one array of shape "
                f"(labels, samples, *shape), but this has shape {samples.shape}"
            )
        if labels is None:
            labels = np.repeat(np.arange(len(samples)), samples.shape[1])
            samples = samples.reshape(-1, *samples.shape[2:])
        # MATLAB saves labels as a column of floats.
        labels = labels.reshape(-1) if labels.size == len(samples) else labels
        try:
            names = sample_labels(samples, np.char.decode(labels) if labels.dtype.kind == "S" else labels)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{path}: {error}") from None
        if len(names) != len(samples):
            raise ValueError(f"{path}: y must have one label per sample, but it has {len(names)} for {len(samples)}")
        self.groups: dict[Any, list[int]] = {name: [] for name in sorted(set(names))}
        for at, name in enumerate(names):
            self.groups[name].append(at)
        self._samples, self.shape = samples, samples.shape[1:]

    def source(self, item: int) -> Source:
        return Source(f"{self._path}[{item}]", self._samples[item])

    def read(self, items: Sequence[int], threads: int | None = None) -> NDArray[Any]:
        samples: NDArray[Any] = self._samples[list(items)]
        for item, sample in zip(items, samples, strict=True):
            check_finite(sample, f"{self._path}[{item}]")
        return samples


def open_samples(
    path: Path, size: Size | None, exclude: list[str] | None, label: str | None, **settings: bool
) -> ImageFolder | ArraySamples:
    """List a gallery."""
    if not is_array_file(path):
        return ImageFolder(path, size, exclude, label, **settings)
    if size or exclude or label:
        raise ValueError(f"--size, --exclude and --label are for folders of images, and {path} is an array")
    return ArraySamples(path)


def open_like(
    path: Path,
    shape: tuple[int, ...] | None,
    scaled: bool,
    exclude: list[str] | None,
    label: str | None,
    *,
    own_label: bool = False,
) -> ImageFolder | ArraySamples:
    """List more labelled samples for a gallery of `shape`. Images are sized as queries are."""
    size = None if shape is None or is_array_file(path) else image_size(shape, path)
    return open_samples(path, size, exclude, label, stretch=scaled, own_label=own_label)


def is_gallery(path: Path) -> bool:
    """Whether `path` holds samples with their labels, and is not one image."""
    return path.is_dir() or is_array_file(path)


def labelled_sources(samples: ImageFolder | ArraySamples) -> tuple[list[Source], list[Any]]:
    """Each sample as a photograph, and its label."""
    read: Callable[[Any], Source] = source_of if isinstance(samples, ImageFolder) else samples.source
    sources = [read(item) for items in samples.groups.values() for item in items]
    return sources, [label for label, items in samples.groups.items() for _ in items]


def gather_sources(
    paths: Sequence[Path], people: Recognizer, name: str | None, exclude: list[str] | None, label: str | None
) -> tuple[list[Source], list[Any]]:
    """The photographs that `paths` name, and the label of each."""
    sources: list[Source] = []
    labels: list[Any] = []
    for path in paths:
        if name is not None and is_gallery(path):
            sources += _all_in(path, exclude)
            labels += [name] * (len(sources) - len(labels))
        elif is_gallery(path):
            more, theirs = labelled_sources(samples := open_samples(path, None, exclude, label, own_label=True))
            report_skipped(samples)
            sources, labels = sources + more, labels + theirs
        else:
            path.stat()
            sources.append(source_of(path))
            labels.append(name or (label_in(path, compiled_label(label)) if label else _label_by_folder(path, people)))
    return sources, labels


def _all_in(path: Path, exclude: list[str] | None) -> list[Source]:
    if is_array_file(path):
        return as_sources(read_arrays(path)[0], str(path))[0]
    listing = Listing(path, exclude)
    if not listing.paths:
        raise ValueError(f"{path}: no images found")
    report_passed_over(listing.passed_over)
    return list(map(source_of, listing.paths))


def _label_by_folder(path: Path, people: Recognizer) -> str:
    # Only an old label, or a download would make a person called Downloads.
    folder = composed(Path(os.path.abspath(path)).parent.name)
    if folder not in people and not (folder.isdecimal() and int(folder) in people):
        raise ValueError(f"{path}: say who this is, with --name LABEL")
    return folder


def report_skipped(source: ImageFolder | ArraySamples) -> None:
    """Say what was passed over. This waits until the reading has worked, so that an error stands alone."""
    if isinstance(source, ImageFolder):
        report_passed_over(source.listing.passed_over)


def summary(groups: Mapping[Any, Sequence[Any]], shape: Sequence[int]) -> str:
    return f"{show_samples(sum(map(len, groups.values())), shape)} with {counted(len(groups), 'label')}"


def image_size(shape: tuple[int, ...], path: Path) -> Size:
    if len(shape) != 2:
        raise ImageError(
            f"{path}: the index holds arrays of shape {shape}, not grey images; give it .npy or .npz files"
        )
    return shape[0], shape[1]


def check_finite(sample: NDArray[Any], name: str) -> None:
    if sample.dtype.kind == "f" and not np.isfinite(sample).all():
        place = np.argwhere(~np.isfinite(sample))[0].tolist()
        raise ValueError(f"{name}: the value at {place} is {sample[tuple(place)]}; every value must be finite")
