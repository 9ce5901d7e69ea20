"""What the commands read: galleries and queries."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._arrays import as_array, sample_labels
from .._errors import ImageError
from .._folders import NOT_AN_IMAGE, ImageFolder, Listing
from .._images import Size, in_parallel, read_fitted
from .._text import counted
from ._output import describe, report_passed_over, say, show_samples

# Queries held at a time, in number and in values.
_BATCH = 64
_BATCH_VALUES = 1 << 24


def _is_array_file(path: Path) -> bool:
    return path.suffix.lower() in (".npy", ".npz") and not path.is_dir()


def _read_arrays(path: Path) -> tuple[NDArray[Any], NDArray[Any] | None]:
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
        samples, labels = _read_arrays(path)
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
        if labels.dtype.kind == "f" and np.all(np.abs(labels) < 2**53) and np.all(labels == np.round(labels)):
            labels = labels.astype(np.int64)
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

    def read(self, items: Sequence[int], threads: int | None = None) -> NDArray[Any]:
        samples: NDArray[Any] = self._samples[list(items)]
        for item, sample in zip(items, samples, strict=True):
            _check_finite(sample, f"{self._path}[{item}]")
        return samples


def open_samples(
    path: Path, size: Size | None, exclude: list[str] | None, label: str | None, **settings: bool
) -> ImageFolder | ArraySamples:
    """List a gallery."""
    if not _is_array_file(path):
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
    size = None if shape is None or _is_array_file(path) else _image_size(shape, path)
    return open_samples(path, size, exclude, label, stretch=scaled, own_label=own_label)


def report_skipped(source: ImageFolder | ArraySamples) -> None:
    """Say what was passed over. This waits until the reading has worked, so that an error stands alone."""
    if isinstance(source, ImageFolder):
        report_passed_over(source.listing.passed_over)


def summary(groups: Mapping[Any, Sequence[Any]], shape: Sequence[int]) -> str:
    return f"{show_samples(sum(map(len, groups.values())), shape)} with {counted(len(groups), 'label')}"


def _image_size(shape: tuple[int, ...], path: Path) -> Size:
    if len(shape) != 2:
        raise ImageError(
            f"{path}: the index holds arrays of shape {shape}, not grey images; give it .npy or .npz files"
        )
    return shape[0], shape[1]


def _check_finite(sample: NDArray[Any], name: str) -> None:
    if sample.dtype.kind == "f" and not np.isfinite(sample).all():
        place = np.argwhere(~np.isfinite(sample))[0].tolist()
        raise ValueError(f"{name}: the value at {place} is {sample[tuple(place)]}; every value must be finite")


class Query(NamedTuple):
    name: str
    values: NDArray[Any]


class QueryFiles:
    """The queries that some paths name, read a batch at a time. One that cannot be read is reported and counted."""

    def __init__(self, paths: Sequence[Path], shape: tuple[int, ...], scaled: bool, exclude: list[str] | None) -> None:
        self._shape, self._scaled = shape, scaled
        self.failures = 0
        self.files: list[Path] = []
        for path in paths:
            if not path.is_dir():
                self.files.append(path)
                continue
            listing = Listing(path, exclude)
            arrays = [file for file in listing.passed_over.get(NOT_AN_IMAGE, ()) if _is_array_file(file)]
            self.files += sorted(listing.paths + arrays)
            skipped = {
                reason: [file for file in files if file not in arrays] for reason, files in listing.passed_over.items()
            }
            report_passed_over({reason: files for reason, files in skipped.items() if files})
            if not listing.paths and not arrays:
                self._fail(ValueError(f"{path}: no images found"))

    def batches(self, threads: int | None) -> Iterator[tuple[int, list[Query]]]:
        """Each batch, after the number of files begun."""
        size, batch = max(1, min(_BATCH, _BATCH_VALUES // math.prod(self._shape))), []
        for start in range(0, len(self.files), size):
            files = self.files[start : start + size]
            images = list(in_parallel(self._image, files, threads))
            for number, (path, image) in enumerate(zip(files, images, strict=True), start + 1):
                for query in self._queries(path, image):
                    batch.append(query)
                    if len(batch) == size:
                        yield number, batch
                        batch = []
        if batch:
            yield len(self.files), batch

    def _image(self, path: Path) -> NDArray[Any] | ImageError | None:
        try:
            return (
                None
                if _is_array_file(path)
                else read_fitted(path, _image_size(self._shape, path), stretch=self._scaled)
            )
        except ImageError as error:
            return error

    def _queries(self, path: Path, image: NDArray[Any] | ImageError | None) -> Iterator[Query]:
        if isinstance(image, ImageError):
            self._fail(image)
        elif image is not None:
            yield Query(str(path), image)
        else:
            for query in self._array_queries(path):
                try:
                    _check_finite(query.values, query.name)
                except ValueError as error:
                    self._fail(error)
                else:
                    yield query

    def _array_queries(self, path: Path) -> Iterator[Query]:
        try:
            array, _ = _read_arrays(path)
            count = _core.batch_length(array.shape, self._shape, str(path))
        except (ValueError, TypeError, OSError) as error:
            self._fail(error)
            return
        if count is None:
            yield Query(str(path), array.reshape(self._shape))
        for at in range(count or 0):
            yield Query(f"{path}[{at}]", array[at].reshape(self._shape))

    def _fail(self, error: Exception) -> None:
        say(f"error: {describe(error)}")
        self.failures += 1
