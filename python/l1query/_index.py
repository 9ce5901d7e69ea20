"""The index: labelled subspaces, and the calls that users make on them."""

import copy
import operator
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _core, _storage
from ._arrays import Floats, Label, Labels, as_labels, as_stacks, check_paired, sample_labels
from ._batches import split_masked
from ._executor import Call, Local, Notes
from ._progress import Progress
from ._queries import Searchable
from ._results import SketchSettings, Tuning
from ._storage import StrPath

_MISSING = "To treat such values as missing, pass robust=True"


class Index(Searchable):
    """Labelled linear subspaces, searchable by ℓ¹ distance.

    `bases` is (n, r, *shape), or a list of (r, *shape) arrays whose r may differ. Any spanning set
    will do. `labels` are all ints or all strings, 0..n-1 by default. `dtype=np.float32` halves the memory.

    >>> index = Index([[[1, 1, 1, 1]], [[1, 2, 3, 4]]], labels=["flat", "ramp"])
    >>> index.nearest([0, 4, 6, 8])
    'ramp'
    """

    __module__ = "l1query"
    _executor: Local

    def __init__(
        self,
        bases: ArrayLike | Iterable[ArrayLike],
        labels: Labels | None = None,
        *,
        dtype: DTypeLike = np.float64,
        threads: int | None = None,
        progress: Progress = None,
    ) -> None:
        if np.dtype(dtype) not in (np.float32, np.float64):
            raise ValueError(f"dtype must be float64 or float32, not {np.dtype(dtype)}")
        super().__init__(Local(_core.Gallery(np.dtype(dtype) == np.float32), Notes(threshold=None, scaled=False)))
        self.add(bases, labels, threads=threads, progress=progress)

    @classmethod
    def from_samples(
        cls,
        X: ArrayLike,
        y: Labels,
        rank: int = 9,
        *,
        robust: bool = False,
        dtype: DTypeLike = np.float64,
        threads: int | None = None,
        progress: Progress = None,
    ) -> Self:
        """One subspace per label, in sorted order: the top `rank` singular vectors of its samples, not centred.

        With `robust`, NaN or a masked entry is missing, and gaps and gross errors are first repaired.
        """
        index = cls([], dtype=dtype)
        index.add_samples(X, y, rank, robust=robust, threads=threads, progress=progress)
        return index

    # What it holds

    def __repr__(self) -> str:
        ranks = self.ranks
        parts = [f"{len(ranks)} subspace{'' if len(ranks) == 1 else 's'}"]
        if len(ranks):
            parts.append(f"rank {ranks.min()}" + (f" to {ranks.max()}" if ranks.max() > ranks.min() else ""))
        if self.shape:
            parts.append(f"shape {self.shape}")
        parts.append(str(self.dtype))
        if sketch := self.sketch:
            parts.append(f"sketch dim={sketch.dim} trials={sketch.trials}")
        if self.calibrated:
            parts.append(f"threshold {self.threshold:.4g}")
        return f"<l1query.Index: {', '.join(parts)}>"

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type that the bases are stored in."""
        return np.dtype(np.float32 if self._executor.gallery.float32 else np.float64)

    @property
    def nbytes(self) -> int:
        """The size of the bases, the bounds and the sketch."""
        return self._executor.gallery.nbytes

    @property
    def sketch(self) -> SketchSettings | None:
        """The settings of the Cauchy sketch, if there is one."""
        sketch = self._executor.gallery.sketch
        return None if sketch is None else SketchSettings(**sketch)

    # Changes. Each happens whole or not at all.

    def add(
        self,
        bases: ArrayLike | Iterable[ArrayLike],
        labels: Labels | None = None,
        *,
        threads: int | None = None,
        progress: Progress = None,
    ) -> None:
        """Add subspaces, given as for the constructor. Default labels go on from the highest so far."""
        check_paired(bases, labels, ("bases", "labels"))
        self._executor.gallery.add_bases(
            as_stacks(bases), None if labels is None else as_labels(labels), Call(threads, progress)
        )

    def add_samples(
        self,
        X: ArrayLike,
        y: Labels,
        rank: int = 9,
        *,
        robust: bool = False,
        threads: int | None = None,
        progress: Progress = None,
    ) -> None:
        """Add one subspace for each label in `y`, as `from_samples` makes them."""
        if robust not in (True, False):
            raise TypeError(f"robust must be True or False, not {robust!r}")
        values, kept = split_masked(X)
        samples = self._executor.as_batch(values, "X")
        if kept is not None:
            if not robust:
                raise TypeError(f"X is a masked array, whose mask would be lost. {_MISSING}")
            samples = np.where(kept, samples, np.float32(np.nan))
        try:
            self._executor.gallery.add_samples(
                samples, sample_labels(X, y), rank, bool(robust), None, Call(threads, progress)
            )
        except ValueError as error:
            raise (ValueError(f"{error}. {_MISSING}") if re.match(r"X\[.*is NaN", str(error)) else error) from None

    def remove(self, labels: Labels) -> None:
        """Remove one subspace or several."""
        self._executor.gallery.remove(as_labels(labels))

    def rename(self, old: Label, new: Label) -> None:
        """Give a subspace another label, which must not be taken. It keeps its place."""
        self._executor.gallery.rename(old, new)

    def build_sketch(
        self,
        dim: int = 100,
        trials: int = 1,
        seed: int = 0,
        *,
        candidates: int | None = None,
        threads: int | None = None,
        progress: Progress = None,
    ) -> None:
        """Project every subspace by `trials` independent Cauchy matrices of `dim` rows, for `method="cauchy"`.

        `candidates` is what searches use when they name no number: 5 unless given.
        """
        self._executor.gallery.build_sketch(dim, trials, _checked_seed(seed), candidates, Call(threads, progress))

    def tune(
        self,
        queries: ArrayLike,
        recall: float = 0.99,
        *,
        seed: int = 0,
        threads: int | None = None,
        progress: Progress = None,
    ) -> Tuning:
        """Build the cheapest sketch that finds the true nearest subspace for a share `recall` of such queries.

        Warns, and still builds it, if the queries are too few to tell or the exact method is faster anyway.
        """
        request = self._batch("queries", queries, None, None, threads, progress).request
        tuned = self._executor.gallery.tune(request, recall, _checked_seed(seed))
        if needed := tuned.pop("queries_needed"):
            count = _core.batch_length(request.queries.shape, self.shape or (), "queries") or 1
            warnings.warn(
                f"{count} queries are too few to tell a recall of {recall}: give at least {needed}", stacklevel=2
            )
        if (slowdown := tuned.pop("slowdown")) > 1:
            message = (
                f"the exact method is faster on these queries: the tuned Cauchy search takes {slowdown:.1f}× as long"
            )
            warnings.warn(message, stacklevel=2)
        return Tuning(**tuned)

    def sketch_distances(
        self, queries: ArrayLike, *, among: Labels | None = None, threads: int | None = None, progress: Progress = None
    ) -> Floats:
        """The distances from each projected query to each projected subspace: (trials, n) or (Q, trials, n)."""
        batch = self._batch("queries", queries, None, among, threads, progress)
        return batch.spread(self._ask(_core.Question.SKETCH_SCAN, batch))

    # Files and copies

    def save(self, path: StrPath, *, progress: Progress = None) -> None:
        """Write the index to one file, after any other writer of it. An error leaves the old file, whole.

        To change a stored index without undoing what others do to it meanwhile, use `edit`.
        """
        with _storage.transaction(path) as replacement:
            write_draft(self, replacement, progress)

    @classmethod
    @contextmanager
    def edit(cls, path: StrPath, *, progress: Progress = None) -> Iterator[Self]:
        """Read, change and save a stored index as one step: `with Index.edit(path) as index:`.

        It waits for other writers, and they wait for the block. Readers see the old index until the block ends.
        If the block raises, nothing is saved. `progress` follows the saving.
        """
        with _storage.transaction(path) as replacement:
            index = cls.load(replacement.target, mmap=_storage.can_replace_while_mapped())
            yield index
            write_draft(index, replacement, progress)

    @classmethod
    def load(cls, path: StrPath, mmap: bool = False, *, progress: Progress = None) -> Self:
        """Open a saved index. With `mmap`, a basis is read and checked only when a search needs it."""
        return cls._around(Local.load(os.fsdecode(path), bool(mmap), progress))

    def copy(self) -> Self:
        """An independent index. It shares memory with this one, so it is quick to make."""
        index = self._around(self._executor.copy())
        index._set_attributes(self._attributes())
        return index

    @classmethod
    def _around(cls, executor: Local) -> Self:
        index = cls.__new__(cls)
        index._executor = executor
        return index

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        index = memo[id(self)] = self._around(self._executor.copy())
        index._set_attributes(copy.deepcopy(self._attributes(), memo))
        return index

    def __getstate__(self) -> bytes | tuple[bytes, dict[str, Any]]:
        contents, attributes = self._executor.gallery.to_bytes(self._executor.notes), self._attributes()
        return (contents, attributes) if attributes else contents

    def __setstate__(self, state: bytes | tuple[bytes, dict[str, Any]]) -> None:
        contents, attributes = (state, {}) if isinstance(state, bytes) else state
        stored = _core.from_bytes(contents)
        self._executor = Local(stored["contents"], stored["notes"])
        self._set_attributes(attributes)

    def _attributes(self) -> dict[str, Any]:
        """What a subclass or a caller has added, in slots or not."""
        state: Any = object.__getstate__(self)
        parts = state if isinstance(state, tuple) else [state]
        return {name: value for part in parts for name, value in part.items() if name != "_executor"}

    def _set_attributes(self, attributes: dict[str, Any]) -> None:
        for name, value in attributes.items():
            object.__setattr__(self, name, value)


def index_on(executor: Local) -> Index:
    """The index whose subspaces are those of `executor`."""
    return Index._around(executor)


def weighted_index(X: Any, y: Labels, weights: Floats | None, rank: int, robust: bool, threads: int) -> Index:
    """`Index.from_samples`, where each sample counts as so many copies."""
    index, listed = Index([]), None if weights is None else weights.tolist()
    index._executor.gallery.add_samples(X, as_labels(y), rank, robust, listed, Call(threads, None))
    return index


def write_draft(index: Index, replacement: _core.Replacement, progress: Progress = None) -> None:
    """Write `index` inside a transaction that is already open."""
    index._executor.gallery.write(replacement, index._executor.notes, progress)


def _checked_seed(seed: int) -> int:
    if not 0 <= operator.index(seed) < 2**64:
        raise ValueError(f"seed must be from 0 to 2**64 - 1, not {seed}")
    return seed
