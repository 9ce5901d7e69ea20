"""Building shards on the workers."""

import errno
import os
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client, as_completed
from numpy.typing import DTypeLike

from .. import _core, _storage
from .._enrolment import enrol
from .._folders import Globs, ImageFolder, OddSizeError
from .._images import Size
from .._index import Index, write_draft
from .._progress import Progress, reporter
from .._storage import StrPath
from . import _staging
from ._cluster import local_client
from ._manifest import NAME, Manifest, changing, is_taken


def build_shards(
    folder: StrPath,
    output: StrPath,
    shards: int,
    client: Client | None = None,
    *,
    rank: int = 9,
    shape: Size | None = None,
    exclude: Globs = None,
    label: str | None = None,
    dtype: DTypeLike = np.float64,
    overwrite: bool = False,
    progress: Progress = None,
) -> list[Path]:
    """Build the images in `folder`, read as by `load_images`, into `shards` files in the folder `output`.

    Each worker reads one label at a time and holds one shard. Returns the shards' paths. `ShardedIndex(output)`
    opens them. An `output` that has files in it is an error, unless `overwrite` is set. Its gallery is then
    replaced in one step, by shards with new names, and an error leaves it as it was.
    """
    images = ImageFolder(os.path.abspath(folder), shape, exclude, label)
    images.listing.warn()
    with ExitStack() as cleanup:
        client = client or cleanup.enter_context(local_client())
        return write_shards(images, Path(output), shards, client, rank, dtype, overwrite, progress)


def write_shards(
    images: ImageFolder,
    output: Path,
    count: int,
    client: Client,
    rank: int,
    dtype: DTypeLike,
    overwrite: bool,
    progress: Progress,
    calibrate: Callable[[list[Path]], float | None] = lambda _: None,
) -> list[Path]:
    """`build_shards` on a folder that is already listed, by its absolute path.

    `calibrate` gets the new shards before anyone else sees them, and returns the threshold to save with them.
    """
    output = output.absolute()
    if not 1 <= count <= len(images.groups):
        raise ValueError(f"shards must be from 1 to the number of labels, {len(images.groups)}, not {count}")
    with _changing_or_making(output) as replacement:
        if not overwrite and is_taken(output):
            raise FileExistsError(
                errno.EEXIST, "the folder is not empty; pass overwrite=True to replace its shards", output
            )
        old, listed = Manifest.read(output).shards, (output / NAME).exists()
        # Without a manifest, only a name tells a shard that was built from any other file of the user's.
        replaced = [name for name in old if listed or re.fullmatch(r"shard-\d{4}(-[0-9a-f]{8})?\.l1q", name)]
        _check_writable([output / name for name in replaced])
        # No name is used twice, so that neither a reader nor a worker of a killed build can mistake a shard.
        build = uuid.uuid4().hex[:8]
        staging = _staging.create(output)
        staged = [staging / f"shard-{number:04}-{build}.l1q" for number in range(count)]
        _build_all(images, staged, [output / name for name in old], client, rank, dtype, progress)
        threshold = calibrate(staged)

        plain = [f"shard-{number:04}.l1q" for number in range(count)]
        names = [path.name for path in staged] if old or _staging.unsettled(output) else plain
        Manifest(names, threshold).write(replacement)
        # Shards that no manifest lists cannot be recorded as left over: until the end, they are the gallery.
        _staging.unsettle(output, names + (replaced if listed else []))
        for path, name in zip(staged, names, strict=True):
            path.replace(output / name)
    for name in [] if listed else replaced:
        with suppress(OSError):
            (output / name).unlink()
    return [output / name for name in names]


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


def _build_all(
    images: ImageFolder,
    paths: list[Path],
    old: list[Path],
    client: Client,
    rank: int,
    dtype: DTypeLike,
    progress: Progress,
) -> None:
    labels, report, count = list(images.groups), reporter(progress), len(paths)
    futures: list[Any] = []
    try:
        model = client.submit(_write_model, paths[0].with_suffix(".access"), old, pure=False) if old else None
        for number, path in enumerate(paths):
            part = images.subset(labels[number * len(labels) // count : (number + 1) * len(labels) // count])
            futures.append(client.submit(_build, part, path, model, rank, dtype, pure=False))
        for done, future in enumerate(as_completed(futures, loop=client.loop), 1):
            if not future.result():
                raise images.mixed_sizes()
            if report:
                report(done, count)
    finally:
        if client.status == "running":
            client.cancel(futures)


def _write_model(path: Path, old: list[Path]) -> Path:
    """An empty file with only the access that all the old shards give, since any label may land in any new one."""
    with _storage.transaction(path, like=old) as replacement:
        replacement.write(b"")
    return path


def _build(images: ImageFolder, path: Path, model: Path | None, rank: int, dtype: DTypeLike) -> bool:
    """Returns False if an image has another size, which only the client can report for the whole gallery."""
    index = Index([], dtype=dtype)
    index.scaled = images.scaled
    try:
        enrol(index, images, images.groups, rank, 1, None)
    except OddSizeError:
        return False
    with _storage.transaction(path, like=[model] if model else []) as replacement:
        # If it has gone, the build was abandoned, and this shard would be open to everyone.
        if model:
            model.stat()
        write_draft(index, replacement)
    return True
