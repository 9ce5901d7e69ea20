"""The index: labelled subspaces, and the calls that users make on them."""

import copy
import operator
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _core, _storage
from ._arrays import Floats, Label, Labels, as_labels, as_stacks, check_paired, epsilon, group_by_label
from ._progress import Progress
from ._recognition import Recognizer
from ._request import Request
from ._results import Explanation, Hits, SketchSettings, Tuning

Method: TypeAlias = Literal["exact", "cauchy"]
StrPath: TypeAlias = _storage.StrPath
_T = TypeVar("_T")


class Index(Recognizer):
    """Labelled linear subspaces, searchable by ℓ¹ distance.

    `bases` is (n, r, *shape), or a list of (r, *shape) arrays whose r may differ. Any spanning set
    will do. `labels` are all ints or all strings, 0..n-1 by default. `dtype=np.float32` halves the memory.

    The query calls share these arguments. A query is flat or has the index's `shape`, and a leading
    axis makes a batch. `mask` is true where a coordinate counts: one for the batch, or one per query.
    `among` lists the labels to search. `threads` defaults to every core. `progress` is True for a bar,
    or a callable that gets (done, total).

    >>> index = Index([[[1, 1, 1, 1]], [[1, 2, 3, 4]]], labels=["flat", "ramp"])
    >>> index.nearest([0, 4, 6, 8])
    'ramp'
    """

    __module__ = "l1query"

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
        self._core = _core.Index(np.dtype(dtype) == np.float32)
        self.add(bases, labels, threads=threads, progress=progress)

    @classmethod
    def from_samples(
        cls,
        X: ArrayLike,
        y: Labels,
        rank: int = 9,
        *,
        dtype: DTypeLike = np.float64,
        threads: int | None = None,
        progress: Progress = None,
    ) -> Self:
        """One subspace per label, in sorted order: the top `rank` singular vectors of its samples, not centred."""
        index = cls([], dtype=dtype)
        index.add_samples(X, y, rank, threads=threads, progress=progress)
        return index

    # What it holds

    def __len__(self) -> int:
        return len(self._core)

    def __contains__(self, label: object) -> bool:
        return label in self._core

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
    def labels(self) -> NDArray[Any]:
        """The labels, in the order they were added."""
        return self._core.labels

    @property
    def ranks(self) -> NDArray[np.int64]:
        """The rank of each subspace."""
        return self._core.ranks

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type that the bases are stored in."""
        return np.dtype(np.float32 if self._core.float32 else np.float64)

    @property
    def nbytes(self) -> int:
        """The size of the bases, the bounds and the sketch."""
        return self._core.nbytes

    @property
    def sketch(self) -> SketchSettings | None:
        """The settings of the Cauchy sketch, if there is one."""
        sketch = self._core.sketch
        return None if sketch is None else SketchSettings(*sketch)

    def basis(self, label: Label) -> NDArray[np.floating[Any]]:
        """A copy of the subspace's orthonormal basis, (rank, *shape)."""
        return self._core.basis(label)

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
        self._core.add_bases(as_stacks(bases), None if labels is None else as_labels(labels), threads, progress)

    def add_samples(
        self, X: ArrayLike, y: Labels, rank: int = 9, *, threads: int | None = None, progress: Progress = None
    ) -> None:
        """Add one subspace for each label in `y`, as `from_samples` makes them."""
        check_paired(X, y, ("X", "y"))
        samples = self._as_batch(X, "X")
        if samples.ndim < 2 and samples.shape != (0,):
            raise ValueError(f"X must be (N, *shape), with one sample per row, but it has shape {samples.shape}")
        if groups := group_by_label(len(samples), y):
            members = list(groups.values())
            self._core.add_samples(samples, epsilon(samples), list(groups), members, rank, threads, progress)

    def remove(self, labels: Labels) -> None:
        """Remove one subspace or several."""
        self._core.remove(as_labels(labels))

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
        if not 0 <= operator.index(seed) < 2**64:
            raise ValueError(f"seed must be from 0 to 2**64 - 1, not {seed}")
        self._core.build_sketch(dim, trials, seed, candidates, threads, progress)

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
        from ._tuning import tune

        return tune(self, queries, recall, seed, threads, progress)

    # Queries

    def search(
        self,
        queries: ArrayLike,
        k: int = 1,
        *,
        method: Method = "exact",
        candidates: int | None = None,
        mask: ArrayLike | None = None,
        among: Labels | None = None,
        threads: int | None = None,
        progress: Progress = None,
    ) -> Hits:
        """The `k` nearest subspaces and their true distances.

        "exact" gives the exhaustive scan's answer. With "cauchy", each trial of the sketch nominates its
        `max(candidates, k)` best, and only those are ranked.
        """
        request = self._request(queries, mask, among, threads, progress)
        return Hits.from_core(_core.find(request, k, True, is_cauchy(method, candidates), candidates))

    def nearest(
        self,
        queries: ArrayLike,
        *,
        method: Method = "exact",
        candidates: int | None = None,
        mask: ArrayLike | None = None,
        among: Labels | None = None,
        threads: int | None = None,
        progress: Progress = None,
    ) -> Any:
        """The label that `search` would put first, or an array of them. It skips the distance where it can."""
        request = self._request(queries, mask, among, threads, progress)
        labels = _core.find(request, 1, False, is_cauchy(method, candidates), candidates)[0]
        return labels.item() if labels.ndim == 1 else labels[:, 0]

    def distances(
        self,
        queries: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        among: Labels | None = None,
        threads: int | None = None,
        progress: Progress = None,
    ) -> Floats:
        """The exhaustive scan: (n,) or (Q, n) distances, in the order of `labels`, or of `among` if given."""
        return _core.distances(self._request(queries, mask, among, threads, progress))

    def within(
        self,
        query: ArrayLike,
        radius: float,
        *,
        mask: ArrayLike | None = None,
        among: Labels | None = None,
        threads: int | None = None,
        progress: Progress = None,
    ) -> Hits:
        """Every subspace at most `radius` from one query, nearest first."""
        return Hits.from_core(_core.within(self._request(query, mask, among, threads, progress), radius))

    def explain(self, query: ArrayLike, label: Label, *, mask: ArrayLike | None = None) -> Explanation:
        """Split one query into its nearest point in the subspace `label`, and the error."""
        check_paired(query, mask, ("query", "mask"), broadcast=True)
        values = self._as_batch(query, "query")
        distance, coef, flat = _core.explain(self._request(values, mask, [label], 1, None))
        reconstruction = flat.reshape(values.shape)
        residual = values.astype(np.float64) - reconstruction
        return Explanation(as_labels(label)[0], distance, coef, reconstruction, residual)

    def sketch_distances(
        self, queries: ArrayLike, *, among: Labels | None = None, threads: int | None = None, progress: Progress = None
    ) -> Floats:
        """The distances from each projected query to each projected subspace: (trials, n) or (Q, trials, n)."""
        return _core.sketch_distances(self._request(queries, None, among, threads, progress))

    # What `Recognizer` builds on

    def _attempt(self, work: Callable[[Self], _T]) -> _T:
        return work(self.copy())

    def _find_masks(self, request: Request) -> NDArray[np.bool_]:
        return _core.find_masks(request)

    def _find(self, request: Request, k: int) -> Hits:
        return Hits.from_core(_core.find(request, k, True, False, None))

    # Files and copies

    def save(self, path: StrPath, *, progress: Progress = None) -> None:
        """Write the index to one file, after any other writer of it. An error leaves the old file, whole.

        To change a stored index without undoing what others do to it meanwhile, use `edit`.
        """
        with _storage.transaction(path) as replacement:
            self._core.write(replacement, progress)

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
            index._core.write(replacement, progress)

    @classmethod
    def load(cls, path: StrPath, mmap: bool = False, *, progress: Progress = None) -> Self:
        """Open a saved index. With `mmap`, a basis is read and checked only when a search needs it."""
        return cls._around(_core.Index.load(os.fsdecode(path), bool(mmap), progress))

    def copy(self) -> Self:
        """An independent index. It shares memory with this one, so it is quick to make."""
        index = self._around(self._core.copy())
        index._set_attributes(self._attributes())
        return index

    @classmethod
    def _around(cls, core: _core.Index) -> Self:
        index = cls.__new__(cls)
        index._core = core
        return index

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        index = memo[id(self)] = self._around(self._core.copy())
        index._set_attributes(copy.deepcopy(self._attributes(), memo))
        return index

    def __getstate__(self) -> bytes | tuple[bytes, dict[str, Any]]:
        contents, attributes = self._core.to_bytes(), self._attributes()
        return (contents, attributes) if attributes else contents

    def __setstate__(self, state: bytes | tuple[bytes, dict[str, Any]]) -> None:
        contents, attributes = (state, {}) if isinstance(state, bytes) else state
        self._core = _core.Index.from_bytes(contents)
        self._set_attributes(attributes)

    def _attributes(self) -> dict[str, Any]:
        """What a subclass or a caller has added, in slots or not."""
        state: Any = object.__getstate__(self)
        parts = state if isinstance(state, tuple) else [state]
        return {name: value for part in parts for name, value in part.items() if name != "_core"}

    def _set_attributes(self, attributes: dict[str, Any]) -> None:
        for name, value in attributes.items():
            object.__setattr__(self, name, value)


def is_cauchy(method: str, candidates: int | None) -> bool:
    """Which of the two methods is asked for."""
    if method not in ("exact", "cauchy"):
        raise ValueError(f'method must be "exact" or "cauchy", not {method!r}')
    if method == "exact" and candidates is not None:
        raise ValueError('candidates only applies to method="cauchy"')
    return method == "cauchy"
