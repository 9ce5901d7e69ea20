"""Where a question is answered: in this process, or on shards."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arrays import Label, as_array
from ._errors import IndexFileError
from ._images import read_pictures
from ._progress import Progress

Asked: TypeAlias = _core.Question | Callable[[], _core.Question]
"""A question, or what makes one from the notes as they are when it is asked: they change with the subspaces."""


class Notes(TypedDict):
    """What is stored beside a gallery."""

    threshold: float | None
    scaled: bool


class Call(NamedTuple):
    """How a change is run. The core reads the fields by name."""

    threads: int | None
    progress: Progress


class Request(NamedTuple):
    """What a question is asked about. The core reads the fields by name."""

    queries: Any
    mask: NDArray[Any] | None = None
    among: list[Any] | None = None
    threads: int | None = None
    progress: Progress = None
    own_labels: list[Any] | None = None
    """For each query, a label that it is not compared with."""
    first: int = 0
    """Where `queries` starts in the caller's batch."""


class Executor(Protocol):
    """The subspaces behind an index."""

    notes: Notes

    def catalog(self, fresh: bool = True) -> _core.Catalog:
        """What there is now, or without `fresh` what there was when it was last looked at."""

    def storage(self) -> dict[str, Any]: ...

    def basis(self, label: Label) -> NDArray[np.floating[Any]]: ...

    def as_batch(self, values: object, name: str) -> Any:
        """`values` as something that has a shape and that `ask` takes."""

    def ask(self, question: Asked, request: Request) -> Any:
        """The core's answer."""


def load_whole(path: str, mmap: bool, progress: Progress) -> dict[str, Any]:
    """The `contents` and `notes` of a file that stands alone."""
    stored = _core.load(path, mmap, progress)
    if stored["is_part"]:
        raise IndexFileError(f"{path}: this is one shard of a recogniser: name its folder")
    return stored


class Local:
    """A gallery in this process."""

    def __init__(self, gallery: _core.Gallery, notes: Notes) -> None:
        self.gallery, self.notes = gallery, notes

    @classmethod
    def load(cls, path: str, mmap: bool, progress: Progress, *, as_shard: bool = False) -> "Local":
        stored = _core.load(path, mmap, progress) if as_shard else load_whole(path, mmap, progress)
        if not isinstance(stored["contents"], _core.Gallery):
            raise IndexFileError(
                f"{path}: this is a recogniser, not a plain index: call Recognizer.load, or build with --pixels"
            )
        return cls(stored["contents"], stored["notes"])

    def copy(self) -> "Local":
        return Local(self.gallery.copy(), self.notes.copy())

    def catalog(self, fresh: bool = True) -> _core.Catalog:
        return self.gallery.catalog

    def storage(self) -> dict[str, Any]:
        gallery = self.gallery
        return {"dtype": "float32" if gallery.float32 else "float64", "bytes": gallery.nbytes, "sketch": gallery.sketch}

    def basis(self, label: Label) -> NDArray[np.floating[Any]]:
        return self.gallery.basis(label)

    def as_batch(self, values: object, name: str) -> NDArray[Any]:
        return as_array(read_pictures(values, self.gallery.catalog.shape), name)

    def ask(self, question: Asked, request: Request) -> Any:
        return self.gallery.ask(question() if callable(question) else question, request)
