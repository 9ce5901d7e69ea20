"""The queries that a command line names."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import typer
from numpy.typing import NDArray

from .. import _core
from .._errors import ImageError
from .._folders import NOT_AN_IMAGE, Listing
from .._images import in_parallel, read_fitted
from .._queries import Searchable
from .._recognizer import Recognizer, Source, as_sources, read_source, source_of
from ._inputs import check_finite, image_size, is_array_file, read_arrays
from ._output import describe, report_passed_over, say

# Queries held at a time, in number and in values.
_BATCH = 64
_BATCH_VALUES = 1 << 24


class Query(NamedTuple):
    name: str
    values: Any
    """An array, or for a recogniser a photograph that it has read."""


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
            arrays = [file for file in listing.passed_over.get(NOT_AN_IMAGE, ()) if is_array_file(file)]
            self.files += sorted(listing.paths + arrays)
            skipped = {
                reason: [file for file in files if file not in arrays] for reason, files in listing.passed_over.items()
            }
            report_passed_over({reason: files for reason, files in skipped.items() if files})
            if not listing.paths and not arrays:
                self._fail(ValueError(f"{path}: no images found"))

    @staticmethod
    def of(
        gallery: Searchable | Recognizer, paths: Sequence[Path], exclude: list[str] | None, every: bool = False
    ) -> "QueryFiles":
        """The queries as `gallery` takes them, with `every` face or the largest."""
        if isinstance(gallery, Recognizer):
            return _Photographs(paths, gallery, exclude, every)
        return QueryFiles(paths, gallery.shape or (), gallery.scaled, exclude)

    def all(self, threads: int | None) -> list[Any]:
        """Every query's values. The command ends if any cannot be read."""
        values = [query.values for _, batch in self.batches(threads) for query in batch]
        if self.failures:
            raise typer.Exit(1)
        return values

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

    def _image(self, path: Path) -> Any:
        """Its values, its error, or None for an array file."""
        try:
            return None if is_array_file(path) else self._read(path)
        except ImageError as error:
            return error

    def _queries(self, path: Path, image: Any) -> Iterator[Query]:
        if isinstance(image, ImageError):
            self._fail(image)
        elif image is not None:
            yield Query(str(path), image)
        else:
            try:
                queries = self._split(read_arrays(path)[0], str(path))
            except (ValueError, TypeError, OSError) as error:
                self._fail(error)
                return
            for query in queries:
                try:
                    yield self._checked(query)
                except ValueError as error:
                    self._fail(error)

    def _read(self, path: Path) -> Any:
        return read_fitted(path, image_size(self._shape, path), stretch=self._scaled)

    def _split(self, array: NDArray[Any], name: str) -> Iterable[Query]:
        if (count := _core.batch_length(array.shape, self._shape, name)) is None:
            return [Query(name, array.reshape(self._shape))]
        return (Query(f"{name}[{at}]", array[at].reshape(self._shape)) for at in range(count))

    def _checked(self, query: Query) -> Query:
        check_finite(query.values, query.name)
        return query

    def _fail(self, error: Exception) -> None:
        say(f"error: {describe(error)}")
        self.failures += 1


class _Photographs(QueryFiles):
    """A recogniser takes pictures of any size."""

    def __init__(self, paths: Sequence[Path], people: Recognizer, exclude: list[str] | None, every: bool) -> None:
        super().__init__(paths, people.shape, people.scaled, exclude)
        self._people, self._every = people, every

    def _read(self, path: Path) -> Source:
        return read_source(self._people, source_of(path), self._every)

    def _split(self, array: NDArray[Any], name: str) -> Iterable[Query]:
        return [Query(source.name, source) for source in as_sources(array, name)[0]]

    def _checked(self, query: Query) -> Query:
        return Query(query.name, read_source(self._people, query.values, self._every))
