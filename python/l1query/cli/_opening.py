"""Opening a stored gallery, and the cluster that its shards need."""

import logging
import sys
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from .._errors import IndexFileError
from .._index import Index
from .._queries import Searchable
from .._recognizer import Recognizer
from .._storage import MANIFEST
from ._output import say

if TYPE_CHECKING:
    from distributed import Client


@contextmanager
def dask_client(scheduler: str | None, workers: int | None) -> Iterator["Client"]:
    """A client of `scheduler`, or of a local cluster. A failure of the cluster becomes an `OSError`."""
    from ..distributed import local_client

    # isort: split
    import asyncio

    from distributed import Client, KilledWorker
    from distributed.comm.core import CommClosedError

    # Dask logs, with a traceback, each failure that it also raises.
    logging.disable(logging.CRITICAL)
    name = f"the Dask scheduler{f' at {scheduler}' if scheduler else ''}"
    try:
        client = local_client(workers) if scheduler is None else Client(scheduler, timeout=10)
    except (OSError, ValueError, RuntimeError) as error:
        raise OSError(f"cannot reach {name}: {error}") from None
    try:
        if not client.nthreads():
            say(f"Waiting for a worker to join {scheduler}")
        yield client
    except (KeyboardInterrupt, SystemExit):
        # A signal can leave Dask's books half written, of which its futures complain as they go.
        sys.unraisablehook = lambda _: None
        raise
    except KilledWorker:
        raise OSError("the Dask workers keep dying: see their logs, and whether a shard fits in memory") from None
    except (Exception, asyncio.CancelledError) as error:
        # What a call raises depends on where the loss finds it.
        cut_off = isinstance(error, CancelledError | asyncio.CancelledError | CommClosedError)
        if client.status == "running" and not cut_off:
            raise
        # So does what Dask's abandoned coroutines complain of.
        warnings.simplefilter("ignore")
        sys.unraisablehook = lambda _: None
        raise OSError(f"lost the connection to {name}: check that it is running, and try again") from None
    finally:
        # The command has succeeded or failed by now, whatever becomes of the cluster.
        with suppress(Exception):
            client.close()


@contextmanager
def open_gallery(path: Path, scheduler: str | None, threads: int | None) -> Iterator[Searchable | Recognizer]:
    """A recogniser or a plain index: a file, mapped, or a folder of shards."""
    single = None if path.is_dir() else Recognizer.load(path, mmap=True)
    if single is not None and (scheduler is None or not single.is_plain):
        yield single.index if single.is_plain else single
        return
    from ..distributed import ShardedIndex, ShardedRecognizer, holds_recognizer

    is_recognizer = single is None and holds_recognizer(path)
    if is_recognizer and scheduler is None:
        # This process maps the shards, which is quicker than a local cluster.
        yield ShardedRecognizer.load(path)
        return
    with dask_client(scheduler, threads) as client:
        if is_recognizer:
            yield ShardedRecognizer.load(path, client=client)
            return
        with ShardedIndex(path, client) as index:
            if single is not None and single.index.calibrated:
                index.threshold = single.threshold
            yield index


@contextmanager
def edit(path: Path, *, calibrates: bool = False) -> Iterator[Recognizer]:
    """A transaction on a file of either kind, or on a recogniser's folder."""
    whole_only = "call calibrate and save_threshold on its ShardedIndex, or build it again"
    if path.is_dir():
        from ..distributed import ShardedRecognizer, holds_recognizer

        if not holds_recognizer(path):
            remedy = whole_only if calibrates else "name one index file, or one shard"
            raise ValueError(f"{path} is a folder, and not a recogniser's: {remedy}")
        with ShardedRecognizer.edit(path) as sharded:
            yield sharded
        return
    with Recognizer.edit(path) as people:
        others, before = _other_shards(path), set(people.labels.tolist())
        if calibrates and others is not None:
            raise ValueError(f"{path} is a shard, and only the whole gallery has a threshold: {whole_only}")
        yield people
        new = set(people.labels.tolist()) - before
        for other in others if new and others else ():
            if taken := new.intersection(Index.load(other, mmap=True).labels.tolist()):
                raise ValueError(f"{other} already has label {min(taken)!r}, and a label can only be in one shard")


def _other_shards(path: Path) -> list[Path] | None:
    # Importing Dask takes longer than most changes. Without it, or beside a stranger's such file, it is no shard.
    with suppress(ImportError, IndexFileError):
        if path.with_name(MANIFEST).exists():
            from ..distributed import other_shards

            return other_shards(path)
    return None
