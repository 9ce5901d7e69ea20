"""A recogniser whose subspaces are in a folder of shards."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
from distributed import Client

from .. import _core, _storage
from .._executor import Call
from .._progress import Progress, reporter
from .._recognizer import Described, Find, Recognizer, Settings, Source, enrolled
from .._storage import StrPath
from ._cache import ShardReplacedError, Stamp, open_recognizer, stamp_of
from ._manifest import ROSTER, Manifest
from ._replacing import Draft, check_count, replacing

# The images that one task reads, and the crops that one names.
_READ_TOGETHER = 64
_NAMED_TOGETHER = 512


class _OnCluster(Described):
    """The workers name the crops for as long as the folder holds its files. The answers are the same either way.

    Each takes some of the crops and maps all the shards: an image reads little of the labels that it does not show.
    """

    def __init__(self, core: _core.Recognizer, scaled: bool, find: Find, files: list[str], client: Client) -> None:
        super().__init__(core, scaled, find)
        self._stored, self._files, self._client = core, {path: stamp_of(path) for path in files}, client

    def named(self, crops: list[_core.Crop], k: int, among: list[Any] | None, call: Call) -> dict[str, Any]:
        if self.core is self._stored and crops:
            # This checks the arguments here, where the error is clearer.
            super().named([], k, among, Call(call.threads, None))
            # Another writer may have replaced the folder's files. This process still has the old ones mapped.
            with suppress(FileNotFoundError, ShardReplacedError):
                return self._asked(crops, k, among, call)
        return super().named(crops, k, among, call)

    def _asked(self, crops: list[_core.Crop], k: int, among: list[Any] | None, call: Call) -> dict[str, Any]:
        groups = [crops[start : start + _NAMED_TOGETHER] for start in range(0, len(crops), _NAMED_TOGETHER)]
        parts, report = [], reporter(call.progress)
        for task in [self._client.submit(_named, self._files, group, k, among, pure=False) for group in groups]:
            parts.append(task.result())
            if report:
                report(len(parts), len(groups))
        return cast(dict[str, Any], _joined(parts))


def _named(files: dict[str, Stamp], crops: list[_core.Crop], k: int, among: list[Any] | None) -> dict[str, Any]:
    return open_recognizer(files).recognize(crops, k, among, Call(1, None))


def _joined(parts: list[Any]) -> Any:
    """One record of arrays and counts from several."""
    if isinstance(parts[0], dict):
        return {name: _joined([part[name] for part in parts]) for name in parts[0]}
    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else sum(parts)


class ShardedRecognizer(Recognizer):
    """A `Recognizer` that is stored as a folder of shards. It gives the same answers, and has the same calls.

    With a `client`, the workers share out the images to be named. Changes are worked out in this process.
    """

    __module__ = "l1query.distributed"
    shards = 1
    """The number of shards that `save` and `edit` write."""

    @classmethod
    def load(
        cls,
        path: StrPath,
        mmap: bool = True,
        *,
        find: Find = None,
        client: Client | None = None,
        progress: Progress = None,
    ) -> Self:
        """Open the folder `path`. With `mmap`, each part is read and checked when it is needed."""
        folder = Path(os.path.abspath(path))
        while True:
            manifest = Manifest.read(folder)
            if not manifest.has_roster:
                raise ValueError(f"{os.fsdecode(path)} holds no recogniser. For a plain index, use ShardedIndex")
            roster, *shards = (str(folder / name) for name in manifest.shards)
            try:
                joined = _core.Recognizer.join(roster, shards, bool(mmap))
                parts = joined["recognizer"], joined["scaled"], find
                people = cls._holding(
                    Described(*parts) if client is None else _OnCluster(*parts, [roster, *shards], client)
                )
                break
            except (FileNotFoundError, ShardReplacedError):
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
    def edit(cls, path: StrPath, *, find: Find = None, progress: Progress = None) -> Iterator[Self]:
        """Read, change and save the folder `path` as one step, while other writers wait."""
        with replacing(Path(path), overwrite=True) as draft:
            people = cls.load(path, _storage.can_replace_while_mapped(), find=find)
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
    settings: Settings,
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
        people = enrolled(ShardedRecognizer, sources, labels, settings, call, one_size=True, read=read)
        people.shards = count
        people._write(draft, None)
    return people


def _read(empty: Described, sources: list[Source], folder: str) -> list[Source]:
    return [Source(name, empty.read(Source(name, Path(folder, path)), every=True)) for name, path in sources]
