"""The small file that makes a folder of shards one gallery. Replacing it is what changes that gallery."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .. import _core, _storage
from .._errors import IndexFileError
from . import _staging

NAME = _storage.MANIFEST
# How the name of a recogniser's first file starts. It has all but the subspaces.
ROSTER = "roster"


@dataclass
class Manifest:
    shards: list[str]
    """File names, in order."""
    threshold: float | None = None
    """It belongs to the whole gallery, so no shard can hold it."""

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        """The folder's manifest. Without one, every file in it is a shard, ordered by the numbers in its name."""
        _storage.refresh(folder)
        if (stored := cls.stored(folder)) is not None:
            return stored
        names = {name for name in os.listdir(folder) if not name.startswith(".") and (folder / name).is_file()}
        names -= {NAME, *_staging.unsettled(folder)}
        in_order = sorted(names, key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name))
        # A first build may have finished meanwhile.
        return cls.stored(folder) or cls(in_order)

    @classmethod
    def stored(cls, folder: Path) -> "Manifest | None":
        """What the folder's file says, if it has one."""
        path = folder / NAME
        try:
            entries = json.loads(path.read_bytes())
            names, threshold = entries["shards"], entries.get("threshold")
            if not isinstance(names, list) or any(Path(name).name != name for name in names):
                raise ValueError("shards must list the names of files beside it")
            if threshold is not None and not float(threshold) >= 1:
                raise ValueError("threshold must be at least 1")
            return cls(names, None if threshold is None else float(threshold))
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError) as error:
            raise IndexFileError(f"{path}: the list of shards is damaged ({error!r})") from None

    @property
    def has_roster(self) -> bool:
        """Whether the gallery is a recogniser's."""
        return bool(self.shards and re.fullmatch(rf"{ROSTER}(-[0-9a-f]{{8}})?\.l1q", self.shards[0]))

    def write(self, replacement: _core.Replacement) -> None:
        replacement.write(json.dumps(vars(self), indent=2).encode())


def holds_recognizer(folder: Path) -> bool:
    """Whether the shards in `folder` are those of a recogniser, and not of a plain index."""
    return Manifest.read(folder).has_roster


def other_shards(path: Path) -> list[Path] | None:
    """The rest of the built gallery that the file `path` is a shard of, if it is one."""
    stored = Manifest.stored(path.parent)
    if stored is None or path.name not in stored.shards:
        return None
    return [path.with_name(name) for name in stored.shards if name != path.name]


def is_taken(folder: Path) -> bool:
    """Whether `folder` holds anything but the work of a build that has not finished."""
    names = {name for name in os.listdir(folder) if not name.startswith(".l1query-")}
    return bool(names.difference(_staging.unsettled(folder))) or (folder / NAME).exists()


@contextmanager
def changing(folder: Path) -> Iterator[_core.Replacement]:
    """A transaction on the folder's manifest. Before and after it, whatever a build has left over is deleted."""

    def sweep() -> None:
        stored = Manifest.stored(folder)
        _staging.sweep(folder, stored.shards if stored else [])

    # A folder's first manifest is as private as the shards that are there.
    like = [] if (folder / NAME).exists() else [folder / name for name in Manifest.read(folder).shards]
    with _storage.transaction(folder / NAME, like, tidy=sweep) as replacement:
        yield replacement
