"""The hidden folder in which new shards wait, and the clearing up after a build, however it ended."""

import json
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_NAME = ".l1query-build"
# It lists the files of the gallery's folder that are left over, unless the manifest has them.
_JOURNAL = "unsettled.json"


def create(folder: Path) -> Path:
    """Make the hidden folder, for the same users as `folder`: the workers may be any of them."""
    staging, status = folder / _NAME, folder.stat()
    staging.mkdir(exist_ok=True)
    if hasattr(os, "chown"):
        for owner, group in [(-1, status.st_gid), (status.st_uid, -1)]:
            with suppress(OSError):
                os.chown(staging, owner, group)
    # Some shares refuse, and have one mode for everything.
    with suppress(OSError):
        staging.chmod(stat.S_IMODE(status.st_mode) | stat.S_IRWXU)
    return staging


def unsettled(folder: Path) -> list[str]:
    """The shards that a build was putting into `folder`, or taking out."""
    try:
        return [name for name in json.loads((folder / _NAME / _JOURNAL).read_bytes()) if Path(name).name == name]
    # One that is not whole was being written when its build was killed, before anything was moved.
    except (FileNotFoundError, ValueError):
        return []


def unsettle(folder: Path, names: Iterable[str]) -> None:
    """Record that each of `names` is to be deleted, unless the manifest ends up with it."""
    names = [*unsettled(folder), *names]
    (folder / _NAME / _JOURNAL).write_text(json.dumps(names), encoding="utf-8")


def sweep(folder: Path, keep: Iterable[str]) -> None:
    """Delete what builds have left, but for the shards in `keep`. What cannot go now goes the next time."""
    staging = folder / _NAME
    if staging.is_symlink():
        raise ValueError(f"{staging} is a link, and this name is needed for building: remove it")
    with suppress(OSError):
        # Windows keeps a shard that a reader has mapped.
        settled = _delete(folder / name for name in set(unsettled(folder)).difference(keep))
        # A worker that is still building may add a file, until the folder has gone.
        for _ in range(3):
            _delete(path for path in staging.iterdir() if settled or path.name != _JOURNAL)
            with suppress(OSError):
                staging.rmdir()


def _delete(paths: Iterable[Path]) -> bool:
    """Whether all have gone."""
    gone = True
    for path in paths:
        try:
            path.unlink(missing_ok=True)
        except OSError:
            gone = False
    return gone
