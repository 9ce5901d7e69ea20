"""Answering questions on a Dask cluster, and keeping up with the shards' files."""

import errno
import math
import operator
import os
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from distributed import Client

from .. import _core
from .._arrays import Label, as_array
from .._executor import Asked, Notes, Request
from .._images import read_pictures
from .._progress import reporter
from . import _tasks
from ._cache import ShardReplacedError, forget
from ._manifest import Manifest

_T = TypeVar("_T")

# A part of a batch is kept small in bytes, which pass through the scheduler, and in pairs of a query and a
# subspace of one shard, whose bounds wait on a worker between the two halves of a search. Larger parts make fewer
# tasks. `make bench SECTIONS=cluster` shows both sides, as throughput and private memory.
_PART_BYTES = 4 << 20
_PART_PAIRS = 800_000
_PART_QUERIES = 256
# How often a call starts again because a shard was replaced under it.
_ATTEMPTS = 4


class _Snapshot(NamedTuple):
    """The shards at one moment."""

    summaries: list[_tasks.Summary]
    shards: _core.Shards


class DaskExecutor:
    """The shards at `paths`, or in the one folder that it names."""

    client: Client

    def __init__(self, paths: list[str]) -> None:
        self.paths = paths
        self.folder = Path(paths[0]) if len(paths) == 1 and os.path.isdir(paths[0]) else None
        self.notes = Notes(threshold=None, scaled=False)
        self._saved_threshold: float | None = None
        self._snapshot = _Snapshot([], _core.Shards([]))
        self._list_shards()

    def catalog(self, fresh: bool = True) -> _core.Catalog:
        return (self._refresh() if fresh else self._snapshot).shards.catalog

    def storage(self) -> dict[str, Any]:
        return {"shards": list(self.paths)}

    def basis(self, label: Label) -> Any:
        return self._attempt(
            lambda now: self._submit(_tasks.basis, now.summaries[now.shards.holding(label)].shard, label).result()
        )

    def as_batch(self, values: Any, name: str) -> Any:
        if not (hasattr(values, "__dask_graph__") and hasattr(values, "chunks")):
            return as_array(read_pictures(values, self.catalog(fresh=False).shape), name)
        if any(math.isnan(length) for length in values.shape):
            raise ValueError(f"{name} is a Dask array of unknown length: call its compute_chunk_sizes() first")
        return values

    def ask(self, question: Asked, request: Request) -> Any:
        def run(now: _Snapshot) -> Any:
            plan = now.shards.plan(question() if callable(question) else question, request)
            return plan.finish(list(self._by_parts(now, plan, request)))

        return self._attempt(run)

    def _by_parts(self, now: _Snapshot, plan: _core.Plan, request: Request) -> Iterator[bytes]:
        """The last reports on each part of the batch, with a few parts under way at a time."""
        work = [(summary.shard, own) for summary, own in zip(now.summaries, plan.assignments, strict=True) if own]
        total, largest = 1 if plan.length is None else plan.length, max(summary.size for summary in now.summaries)
        if not work:
            return
        under_way = 2 + max(1, sum(self.client.nthreads().values())) // len(now.summaries)
        query_bytes = math.prod(now.shards.catalog.shape or ()) * (request.queries.dtype.itemsize + 1)
        size = max(1, min(_PART_QUERIES, _PART_BYTES // query_bytes, _PART_PAIRS // largest, -(-total // under_way)))
        report, pending, starts = reporter(request.progress), deque[Any](), range(0, total, size)
        for step in range(len(starts) + under_way):
            if step < len(starts):
                rows: Any = ... if plan.length is None else slice(starts[step], starts[step] + size)
                queries, mask = request.queries[rows], request.mask
                queries = self.client.compute(queries) if hasattr(queries, "chunks") else queries
                mask = mask[rows] if plan.mask_each and mask is not None else mask
                # As a task, not scattered data, so that it can be made again if its worker dies.
                pending.append(
                    self._rounds(work, self._submit(_tasks.make_part, queries, mask, starts[step]), plan.rounds)
                )
            if step >= under_way:
                yield pending.popleft().result()
                if report:
                    report(min(total, (step - under_way + 1) * size), total)

    def _rounds(self, work: list[tuple[_tasks.Shard, bytes]], part: Any, rounds: int) -> Any:
        merged, steps = None, [None] * len(work)
        for round in range(rounds):
            steps = [
                self._submit(_tasks.advance, *own, part, round, merged, last)
                for own, last in zip(work, steps, strict=True)
            ]
            # Only the reports travel. The memos stay where their shard was searched.
            merged = self._submit(
                _core.merge, work[0][1], [self._submit(operator.getitem, step, "reports") for step in steps]
            )
        return merged

    def _submit(self, task: Callable[..., object], *arguments: object) -> Any:
        return self.client.submit(task, *arguments, pure=False)

    def _attempt(self, work: Callable[[_Snapshot], _T]) -> _T:
        for _ in range(_ATTEMPTS - 1):
            try:
                return work(self._refresh())
            except OSError as error:
                # The second is how a worker learns it while reading from a share.
                if not (isinstance(error, ShardReplacedError) or error.errno == errno.ESTALE):
                    raise
        return work(self._refresh())

    def _list_shards(self) -> None:
        if self.folder is not None:
            manifest, saved = Manifest.read(self.folder), self._saved_threshold
            if manifest.has_roster:
                raise ValueError(
                    f"{self.folder} holds a recogniser, not a plain index: call ShardedRecognizer.load, "
                    "or build with --pixels"
                )
            paths = [str(self.folder / name) for name in manifest.shards]
            # A threshold that the caller set stays until the folder has a new one, for new shards or the same.
            renewed = manifest.threshold is not None and (self.paths != paths or manifest.threshold != saved)
            if renewed or self.notes["threshold"] == saved:
                self.notes["threshold"] = manifest.threshold
            self.paths, self._saved_threshold = paths, manifest.threshold
        if not self.paths:
            raise ValueError(f"{self.folder}: the folder has no shards" if self.folder else "paths lists no shards")

    def _refresh(self) -> _Snapshot:
        known = {summary.shard.path: summary for summary in self._snapshot.summaries}
        summaries = self._summarise(known)
        if summaries != self._snapshot.summaries:
            self._snapshot = _Snapshot(summaries, _core.Shards([summary.message for summary in summaries]))
            self.notes["scaled"] = any(summary.scaled for summary in summaries)
            if gone := list(known.keys() - self.paths):
                self.client.run(forget, gone, on_error="ignore")
        return self._snapshot

    def _summarise(self, known: dict[str, _tasks.Summary]) -> list[_tasks.Summary]:
        """List the shards and summarise them, afresh only where they differ from the `known` ones."""
        self._list_shards()
        attempts = 0
        while True:
            paths, attempts = self.paths, attempts + 1
            stamps = [known[path].shard.stamp if path in known else None for path in paths]
            try:
                fresh = self.client.gather(self.client.map(_tasks.summarise, paths, stamps, pure=False))
                return [summary or known[path] for path, summary in zip(paths, fresh, strict=True)]
            except (FileNotFoundError, ShardReplacedError) as error:
                # A build deletes the old shards as soon as the folder lists the new ones.
                self._list_shards()
                if self.paths == paths and (isinstance(error, FileNotFoundError) or attempts >= _ATTEMPTS):
                    raise
