"""One gallery in many files, searched on a Dask cluster."""

import copy
import errno
import math
import operator
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from distributed import Client
from numpy.typing import ArrayLike, NDArray

from .. import _core
from .._arrays import Label, Labels, as_array, as_mask, read_pictures
from .._index import Index, StrPath
from .._progress import Progress, reporter
from .._recognition import Recognizer
from .._request import Request
from .._results import Explanation, Hits, Stats
from .._text import counted
from . import _tasks
from ._cache import ShardReplacedError, forget
from ._cluster import local_client
from ._gallery import Gallery
from ._manifest import Manifest, changing

_T = TypeVar("_T")

# A part of a batch is kept small in bytes, which pass through the scheduler, and in pairs of a query and a
# subspace of one shard, whose bounds wait on a worker between the two halves of a search.
_PART_BYTES = 4 << 20
_PART_PAIRS = 800_000
_PART_QUERIES = 256
# How often a call starts again because a shard was replaced under it.
_ATTEMPTS = 4


class ShardedIndex(Recognizer):
    """Index files on storage that the workers share, searched as if one index held them in order.

    `paths` lists the files, or is a folder of them. With no `client` it starts a local cluster, which `close`
    or a `with` block stops. The calls are those of `Index`, and queries may also be a Dask array. Each call
    looks at the files afresh. The thresholds saved in the shards are not used.
    """

    __module__ = "l1query.distributed"

    def __init__(self, paths: StrPath | Iterable[StrPath], client: Client | None = None) -> None:
        listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
        self._paths = [os.path.abspath(path) for path in listed]
        self._folder = Path(self._paths[0]) if len(listed) == 1 and os.path.isdir(listed[0]) else None
        self._saved_threshold: float | None = None
        self._gallery = Gallery([])
        # An index with no subspaces. It has the gallery's shape and settings, and checks arguments against them.
        self._core = _core.Index(False)
        self._frozen = False
        self._list_shards()
        self._owns_client = client is None
        self.client = local_client() if client is None else client
        try:
            self._attempt(lambda _: None)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Stop the cluster if this object started it, and else release the workers' hold on the files."""
        if self._owns_client:
            self.client.close()
        elif self.client.status == "running":
            self.client.run(forget, self._paths, on_error="ignore")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __len__(self) -> int:
        return len(self._current().labels)

    def __contains__(self, label: object) -> bool:
        return isinstance(label, int | str | np.integer) and label in self._current().places

    def __repr__(self) -> str:
        contents = f"{counted(len(self._gallery.labels), 'subspace')} in {counted(len(self._paths), 'shard')}"
        return f"<l1query.distributed.ShardedIndex: {contents}, shape {self.shape}>"

    @property
    def paths(self) -> list[str]:
        """The shards, in order."""
        return list(self._paths)

    @property
    def labels(self) -> NDArray[Any]:
        """The labels of all the shards, in order."""
        return self._current().labels.copy()

    def save_threshold(self) -> None:
        """Record `threshold` in the folder that this was opened from, for whoever opens that next."""
        if self._folder is None:
            raise ValueError("only a ShardedIndex that was opened from a folder has a place to save its threshold")
        with changing(self._folder) as replacement:
            names = Manifest.read(self._folder).shards
            if names != [os.path.basename(path) for path in self._paths]:
                raise ValueError(f"{self._folder} has other shards than this threshold was chosen for: calibrate again")
            Manifest(names, self.threshold).write(replacement)

    def search(
        self,
        queries: ArrayLike,
        k: int = 1,
        *,
        mask: ArrayLike | None = None,
        among: Labels | None = None,
        progress: Progress = None,
    ) -> Hits:
        """The `k` nearest subspaces of the whole gallery, and their distances."""
        if operator.index(k) < 1:
            raise ValueError(f"k must be at least 1, not {k}")
        batch = self._as_batch(queries, "queries")
        return self._attempt(lambda index: index._find(index._request(batch, mask, among, None, progress), k))

    def nearest(
        self,
        queries: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        among: Labels | None = None,
        progress: Progress = None,
    ) -> Any:
        """The nearest label, or an array of them."""
        labels = self.search(queries, mask=mask, among=among, progress=progress).labels
        if labels.shape[-1] == 0 and labels.shape[:-1] != (0,):
            raise ValueError("no subspace is nearest: there is none to search")
        return labels.item() if labels.ndim == 1 else labels.reshape(-1)

    def within(
        self,
        query: ArrayLike,
        radius: float,
        *,
        mask: ArrayLike | None = None,
        among: Labels | None = None,
        progress: Progress = None,
    ) -> Hits:
        """Every subspace at most `radius` from one query, nearest first."""

        def run(index: Self) -> Hits:
            request = index._request(as_array(read_pictures(query, self.shape), "query"), mask, among, None, progress)
            # The empty index finds nothing, but refuses what any index would.
            _core.within(request._replace(among=None, progress=None), radius)
            return index._find(request, sys.maxsize, radius)

        return self._attempt(run)

    def explain(self, query: ArrayLike, label: Label, *, mask: ArrayLike | None = None) -> Explanation:
        """Split one query into its nearest point in the subspace `label`, and the error."""

        def run(index: Self) -> Explanation:
            (shard,), _, _ = index._gallery.scope([label])
            fit: Explanation = index._submit(
                _tasks.explain, shard, as_array(read_pictures(query, self.shape), "query"), label, as_mask(mask)
            ).result()
            return fit

        return self._attempt(run)

    # Keeping up with the files

    def _list_shards(self) -> None:
        if self._folder is not None:
            manifest = Manifest.read(self._folder)
            paths = [str(self._folder / name) for name in manifest.shards]
            rebuilt = self._paths != paths and self._saved_threshold is not None
            self._paths = paths
            if manifest.threshold is not None and (rebuilt or manifest.threshold != self._saved_threshold):
                self.threshold = manifest.threshold
            elif manifest.threshold is None and self.threshold == self._saved_threshold:
                self._core = self._empty_core(self.shape, None)
            self._saved_threshold = manifest.threshold
        if not self._paths:
            raise ValueError(f"{self._folder}: the folder has no shards" if self._folder else "paths lists no shards")

    def _current(self) -> Gallery:
        if self._frozen:
            return self._gallery
        known = {summary.shard.path: summary for summary in self._gallery.summaries}
        fresh = self._summarise(known)
        if any(fresh) or self._paths != list(known):
            self._gallery = Gallery([summary or known[path] for path, summary in zip(self._paths, fresh, strict=True)])
            if gone := list(known.keys() - self._paths):
                self.client.run(forget, gone, on_error="ignore")
            if self._gallery.shape not in (None, self.shape):
                self._core = self._empty_core(self._gallery.shape, self.threshold if self.calibrated else None)
            self.scaled = self._gallery.scaled
        return self._gallery

    def _summarise(self, known: dict[str, _tasks.Summary]) -> list[_tasks.Summary | None]:
        """List the shards, and summarise those that differ from the `known` ones."""
        self._list_shards()
        attempts = 0
        while True:
            paths, attempts = self._paths, attempts + 1
            stamps = [known[path].shard.stamp if path in known else None for path in paths]
            try:
                return list(self.client.gather(self.client.map(_tasks.summarise, paths, stamps, pure=False)))
            except (FileNotFoundError, ShardReplacedError) as error:
                # A build deletes the old shards as soon as the folder lists the new ones.
                self._list_shards()
                if self._paths == paths and (isinstance(error, FileNotFoundError) or attempts >= _ATTEMPTS):
                    raise

    def _empty_core(self, shape: tuple[int, ...] | None, threshold: float | None) -> _core.Index:
        empty = Index([np.zeros((1, *shape))] if shape else [])
        empty.remove(empty.labels)
        empty.scaled = self.scaled
        if threshold is not None:
            empty.threshold = threshold
        return empty._core

    def _attempt(self, work: Callable[[Self], _T]) -> _T:
        for attempts_left in reversed(range(_ATTEMPTS)):
            try:
                self._current()
                steady = copy.copy(self)
                steady._frozen, steady._core = True, self._core.copy()
                return work(steady)
            except OSError as error:
                # The second is how a worker learns it while reading from a share.
                if not attempts_left or not (isinstance(error, ShardReplacedError) or error.errno == errno.ESTALE):
                    raise
        raise AssertionError("the last attempt returns or raises")

    # The work

    def _as_batch(self, values: ArrayLike, name: str) -> Any:
        if not (hasattr(values, "__dask_graph__") and hasattr(values, "chunks")):
            return super()._as_batch(values, name)
        array: Any = values
        if any(math.isnan(length) for length in array.shape):
            raise ValueError(f"{name} is a Dask array of unknown length: call its compute_chunk_sizes() first")
        return array

    def _submit(self, task: Callable[..., object], *arguments: object) -> Any:
        return self.client.submit(task, *arguments, pure=False)

    def _by_parts(self, request: Request, plan: Callable[[Any], Any]) -> Iterator[Any]:
        """Gather the futures that `plan` makes for each part of the batch, with a few parts under way at a time."""
        count, _ = request.lengths("queries")
        batch: Any = request.queries
        largest = max(len(summary.labels) for summary in self._gallery.summaries)
        slots = max(1, sum(self.client.nthreads().values()))
        query_bytes = math.prod(self.shape or ()) * (batch.dtype.itemsize + 1)
        total, under_way = 1 if count is None else count, 2 + slots // len(self._paths)
        size = max(1, min(_PART_QUERIES, _PART_BYTES // query_bytes, _PART_PAIRS // largest, -(-total // under_way)))
        report, pending = reporter(request.progress), deque[Any]()
        starts = range(0, total, size)
        for step in range(len(starts) + under_way):
            if step < len(starts):
                part = request if count is None else request.part(starts[step], starts[step] + size)
                queries = part.queries if isinstance(part.queries, np.ndarray) else self.client.compute(part.queries)
                # As a task, not scattered data, so that it can be made again if its worker dies.
                pending.append(plan(self._submit(_tasks.make_part, queries, part.mask, part.leave_out, part.first)))
            if step >= under_way:
                yield self.client.gather(pending.popleft())
                if report:
                    report(min(total, (step - under_way + 1) * size), total)

    def _find(self, request: Request, k: int, radius: float = math.inf) -> Hits:
        shards, available, _ = self._gallery.scope(request.among)
        count, _ = request.lengths("queries")
        k = min(k, available - (request.leave_out is not None))

        def plan(part: Any) -> list[Any]:
            surveys = [self._submit(_tasks.survey, shard, part, k, radius) for shard in shards]
            # Only the upper bounds travel. The rest of a survey stays where its shard was searched.
            uppers = [self._submit(operator.getitem, survey, 1) for survey in surveys]
            radii = self._submit(_tasks.shared_radii, uppers, k, radius)
            return [
                self._submit(_tasks.resume, shard, part, k, survey, radii)
                for shard, survey in zip(shards, surveys, strict=True)
            ]

        labels: list[Any] = []
        distances: list[float] = []
        work = np.zeros(2, np.int64)
        for results in self._by_parts(request, plan) if shards else ():
            work += np.sum([done for _, done in results], axis=0)
            for found in zip(*(found for found, _ in results), strict=True):
                names = [label for of_shard in found for label in of_shard[0]]
                ranked = _core.rank_distances([distance for of_shard in found for distance in of_shard[1]], found[0][2])
                for at, distance in ranked[:k]:
                    if distance <= radius:
                        labels.append(names[at])
                        distances.append(distance)
        shape = (len(labels),) if count is None else (count, k)
        kind = self._gallery.labels.dtype.type
        return Hits(np.array(labels, kind).reshape(shape), np.reshape(distances, shape), Stats(*work.tolist()))

    def _find_masks(self, request: Request) -> NDArray[np.bool_]:
        shards, _, rank = self._gallery.scope(request.among)

        def plan(part: Any) -> Any:
            states = None
            for _ in range(_core.MASK_ROUNDS):
                advanced = [self._submit(_tasks.advance_masks, shard, part, rank, states) for shard in shards]
                states = self._submit(_tasks.merge_masks, advanced)
            return self._submit(_tasks.choose_masks, shards[0], part, rank, states)

        masks = list(self._by_parts(request, plan))
        return np.concatenate(masks) if masks else np.empty((0, math.prod(self.shape or ())), np.bool_)
