"""Building shards on the workers."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client, as_completed
from numpy.typing import DTypeLike

from .. import _storage
from .._enrolment import enrol
from .._folders import Globs, ImageFolder, OddSizeError
from .._images import Size
from .._index import Index, write_draft
from .._progress import Progress, reporter
from .._storage import StrPath
from ._cluster import local_client
from ._replacing import check_count, replacing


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
    check_count(count, len(images.groups))
    with replacing(output, overwrite) as draft:
        staged = draft.shards(count)
        _build_all(images, staged, draft.old, client, rank, dtype, progress)
        draft.threshold = calibrate(staged)
    return draft.paths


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
