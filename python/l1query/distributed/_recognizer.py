"""A recogniser whose subspaces are in a folder of shards."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from distributed import Client

from .. import _core, _storage
from .._executor import Call
from .._images import Size
from .._progress import Progress, part_of, reporter
from .._recognizer import Described, Recognizer, Source, enrolled
from .._results import Recognition, Stats
from .._storage import StrPath
from ._manifest import ROSTER, Manifest
from ._replacing import Draft, check_count, replacing
from ._sharded import ShardedIndex

# The images that one task reads, and the descriptions that the client holds at a time.
_READ_TOGETHER = 64
_ASKED_TOGETHER = 2048


class _OnCluster(Described):
    """It has the shards search for as long as they hold its subspaces. The answers are the same either way."""

    def __init__(self, core: _core.Recognizer, scaled: bool, shards: ShardedIndex) -> None:
        super().__init__(core, scaled)
        self._stored, self._shards = core, shards

    def recognize(self, crops: list[_core.Crop], k: int, among: list[Any] | None, call: Call) -> Recognition:
        core = self.core
        # This also checks the arguments.
        nobody = super().recognize([], k, among, Call(call.threads, None))
        if core is self._stored and crops:
            # Another writer may have replaced the folder's shards. This process still has the old ones mapped.
            with suppress(FileNotFoundError):
                return self._asked(core, crops, k, among, call)
        return super().recognize(crops, k, among, call) if crops else nobody

    def _asked(
        self, core: _core.Recognizer, crops: list[_core.Crop], k: int, among: list[Any] | None, call: Call
    ) -> Recognition:
        parts, report = [], reporter(call.progress)
        for start in range(0, len(crops), _ASKED_TOGETHER):
            descriptions = np.array([core.describe(crop) for crop in crops[start : start + _ASKED_TOGETHER]])
            progress = part_of(report, start, len(descriptions), len(crops))
            parts.append(self._shards.search(descriptions, max(k, 2), among=among, progress=progress))
        labels, distances = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("labels", "distances")
        )
        found = replace(parts[0], labels=labels, distances=distances)
        who = self.presented(core.recognize(crops, k, among, found, Call(call.threads, None)))
        stats = Stats(sum(part.stats.bounds for part in parts), sum(part.stats.regressions for part in parts))
        return replace(who, runners_up=replace(who.runners_up, stats=stats))


class ShardedRecognizer(Recognizer):
    """A `Recognizer` that is stored as a folder of shards. It gives the same answers, and has the same calls.

    With a `client`, the workers search the shards. Changes and calibration are worked out in this process.
    """

    __module__ = "l1query.distributed"
    shards = 1
    """The number of shards that `save` and `edit` write."""

    @classmethod
    def load(cls, path: StrPath, mmap: bool = True, *, client: Client | None = None, progress: Progress = None) -> Self:
        """Open the folder `path`. With `mmap`, each part is read and checked when it is needed."""
        folder = Path(os.path.abspath(path))
        while True:
            manifest = Manifest.read(folder)
            if not manifest.has_roster:
                raise ValueError(f"{os.fsdecode(path)} holds no recogniser. For a plain index, use ShardedIndex")
            roster, *shards = (str(folder / name) for name in manifest.shards)
            try:
                joined = _core.Recognizer.join(roster, shards, bool(mmap))
                parts = joined["recognizer"], joined["scaled"]
                people = cls._holding(
                    Described(*parts) if client is None else _OnCluster(*parts, ShardedIndex(shards, client))
                )
                break
            except FileNotFoundError:
                # A change deletes the old shards as soon as the folder lists the new ones.
                if Manifest.read(folder) == manifest:
                    raise
        people.shards = len(shards)
        if report := reporter(progress):
            report(1, 1)
        return people

    def save(self, path: StrPath, *, overwrite: bool = False, progress: Progress = None) -> None:
        """Write it to the folder `path`. One that has files in it is an error, unless `overwrite` is set."""
        check_count(self.shards, max(len(self), 1))
        with replacing(Path(path), overwrite) as draft:
            self._write(draft, progress)

    @classmethod
    @contextmanager
    def edit(cls, path: StrPath, *, progress: Progress = None) -> Iterator[Self]:
        """Read, change and save the folder `path` as one step, while other writers wait."""
        with replacing(Path(path), overwrite=True) as draft:
            people = cls.load(path, _storage.can_replace_while_mapped())
            yield people
            people._write(draft, progress)

    def _write(self, draft: Draft, progress: Progress) -> None:
        gallery, report = self._described(), reporter(progress)
        core, notes = gallery.core, gallery.notes
        with _storage.transaction(draft.file(ROSTER), like=draft.old, staged=True) as replacement:
            core.write_roster(replacement, notes)
        for done, (path, shard) in enumerate(zip(draft.shards(self.shards), core.shards(self.shards), strict=True), 1):
            with _storage.transaction(path, like=draft.old, staged=True) as replacement:
                shard.write_part(replacement)
            if report:
                report(done, self.shards)


def write_recognizer_shards(
    sources: list[Source],
    labels: list[Any],
    size: Size | None,
    false_accept: float,
    call: Call,
    output: Path,
    count: int,
    client: Client | None,
    overwrite: bool,
) -> Recognizer:
    """Enrol `sources` and save them, under the folder's lock throughout. The workers of `client` decode them."""

    def read(empty: Described, sources: list[Source]) -> list[Source]:
        if client is None:
            return sources
        parts = [sources[start : start + _READ_TOGETHER] for start in range(0, len(sources), _READ_TOGETHER)]
        tasks = [client.submit(_read, empty, part, os.getcwd(), pure=False) for part in parts]
        return [source for part in client.gather(tasks) for source in part]

    check_count(count, len(set(labels)))
    with replacing(output, overwrite) as draft:
        people = enrolled(ShardedRecognizer, sources, labels, size, false_accept, call, read)
        people.shards = count
        people._write(draft, None)
    return people


def _read(empty: Described, sources: list[Source], folder: str) -> list[Source]:
    return [Source(name, empty.read(Source(name, Path(folder, path)))) for name, path in sources]
