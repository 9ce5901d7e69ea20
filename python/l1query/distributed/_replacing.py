"""Replacing all the files of a folder's gallery in one step."""

import errno
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .. import _core
from . import _staging
from ._manifest import NAME, Manifest, changing, is_taken


class Draft:
    """The files that are to be the gallery."""

    def __init__(self, staging: Path, old: list[Path]) -> None:
        self.old = old
        self.threshold: float | None = None
        self.paths: list[Path] = []
        """Where they ended up, once they are the gallery."""
        self.staged: dict[str, Path] = {}
        # No name is used twice, so that neither a reader nor a worker of a killed build can mistake a shard.
        self._staging, self._build = staging, uuid.uuid4().hex[:8]

    def file(self, stem: str) -> Path:
        """Where to write the next file."""
        return self.staged.setdefault(stem, self._staging / f"{stem}-{self._build}.l1q")

    def shards(self, count: int) -> list[Path]:
        return [self.file(f"shard-{number:04}") for number in range(count)]


def check_count(shards: int, labels: int) -> None:
    if not 1 <= shards <= labels:
        raise ValueError(f"shards must be from 1 to the number of labels, {labels}, not {shards}")


@contextmanager
def replacing(output: Path, overwrite: bool) -> Iterator[Draft]:
    """Wait for the folder's other writers. What the block writes replaces its gallery, unless the block raises."""
    output = output.absolute()
    with _changing_or_making(output) as replacement:
        if not overwrite and is_taken(output):
            raise FileExistsError(
                errno.EEXIST, "the folder is not empty; pass overwrite=True to replace its shards", output
            )
        old, listed = Manifest.read(output).shards, (output / NAME).exists()
        # Without a manifest, only a name tells a shard that was built from any other file of the user's.
        replaced = [name for name in old if listed or re.fullmatch(r"shard-\d{4}(-[0-9a-f]{8})?\.l1q", name)]
        _check_writable([output / name for name in replaced])
        draft = Draft(_staging.create(output), [output / name for name in old])
        yield draft

        is_first = not (old or _staging.unsettled(output))
        names = [f"{stem}.l1q" if is_first else path.name for stem, path in draft.staged.items()]
        Manifest(names, draft.threshold).write(replacement)
        # Shards that no manifest lists cannot be recorded as left over: until the end, they are the gallery.
        _staging.unsettle(output, names + (replaced if listed else []))
        draft.paths = [path.replace(output / name) for path, name in zip(draft.staged.values(), names, strict=True)]
    for name in [] if listed else replaced:
        with suppress(OSError):
            (output / name).unlink()


@contextmanager
def _changing_or_making(folder: Path) -> Iterator[_core.Replacement]:
    """`changing`, on a folder that is made if need be, and that a failure then takes away again."""
    real, made = Path(os.path.realpath(folder)), False
    try:
        with ExitStack() as stack:
            while True:
                with suppress(FileExistsError):
                    real.mkdir()
                    made = True
                try:
                    replacement = stack.enter_context(changing(folder))
                    break
                except FileNotFoundError:
                    # Unless the build that this one waited for has failed, and taken its folder away.
                    if real.exists():
                        raise
            yield replacement
    except BaseException:
        if made:
            with suppress(OSError):
                real.rmdir()
        raise


def _check_writable(shards: list[Path]) -> None:
    for path in shards:
        if path.is_symlink():
            # The folder that it leads to may be all that keeps others out, and a new shard would not be in it.
            raise OSError(errno.EINVAL, "it is a link: rebuild the folder that it leads to, or build elsewhere", path)
        if path.exists() and not path.stat().st_mode & 0o222:
            raise PermissionError(errno.EACCES, "it is read-only: make it writable, or build elsewhere", path)
