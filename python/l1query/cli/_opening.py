"""Opening a stored gallery, and the cluster that its shards need."""

import logging
import sys
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from .._index import Index
from .._queries import Searchable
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
def open_index(path: Path, scheduler: str | None, threads: int | None) -> Iterator[Searchable]:
    """An index file, mapped, or a folder of shards on a cluster."""
    if not path.is_dir() and scheduler is None:
        yield Index.load(path, mmap=True)
        return
    from ..distributed import ShardedIndex

    with ExitStack() as cleanup:
        client = cleanup.enter_context(dask_client(scheduler, threads))
        index = cleanup.enter_context(ShardedIndex(path, client))
        if not path.is_dir() and (single := Index.load(path, mmap=True)).calibrated:
            index.threshold = single.threshold
        yield index
