"""A local Dask cluster that only its owner can reach, and that leaves the caller's process as it was."""

import logging
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import dask.config
from dask.system import CPU_COUNT
from distributed import Client, Nanny, Scheduler, Security, SpecCluster, Worker

from .._errors import needs_extra


def local_client(workers: int | None = None) -> Client:
    """A client of its own new cluster: one-thread worker processes, one per core by default.

    The cluster listens on loopback, serves no HTTP, and talks only to holders of a key that is made for it.
    """
    # Dask cannot stop a cluster that Ctrl-C has left half started, so it starts where no signal is heard.
    with ThreadPoolExecutor(1) as pool:
        starting = pool.submit(_start, workers or CPU_COUNT)
        try:
            return starting.result()
        except BaseException:
            if starting.exception() is None:
                starting.result().close()
            raise


def _start(workers: int) -> "_Client":
    with needs_extra("dask", "cryptography"):
        security = Security.temporary()
    with ExitStack() as cleanup:
        # Dask's own scratch folder is shared by all users, and it imports modules from there.
        scratch = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="l1query-", ignore_cleanup_errors=True))
        private = {"host": "127.0.0.1", "port": 0, "protocol": "tls://", "security": security, "dashboard": False}
        options = private | {
            "worker_class": _Worker,
            "nthreads": 1,
            "local_directory": scratch,
            # Dask would count the pages of mapped shards against a worker, and kill it for reading them.
            "memory_limit": 0,
            # A task's error is raised in the caller. It need not be logged as well.
            "silence_logs": logging.CRITICAL,
        }
        worker = {"cls": _Nanny, "options": options}
        with dask.config.set({"temporary-directory": scratch}):
            cluster = SpecCluster(
                workers=dict.fromkeys(range(workers), worker),
                scheduler={"cls": _Scheduler, "options": private},
                worker=worker,
                security=security,
                silence_logs=logging.CRITICAL,
            )
        client = _Client(cleanup.enter_context(cluster), set_as_default=False)  # type: ignore[no-untyped-call]
        client.cleanup = cleanup.pop_all()
        return client


class _Client(Client):
    """A client that stops its cluster as it closes."""

    cleanup = ExitStack()

    def close(self, *arguments: Any, **options: Any) -> Any:
        # Dask also closes a client from its event loop, which cannot wait for the cluster.
        with ExitStack() if self.asynchronous else self.cleanup:
            return Client.close(self, *arguments, **options)


class _Scheduler(Scheduler):
    def start_http_server(self, *arguments: Any, **options: Any) -> None:
        """Dask would serve tasks, logs and a proxy to anyone, with or without a dashboard."""


class _Worker(Worker):
    def start_http_server(self, *arguments: Any, **options: Any) -> None:
        """As for the scheduler."""

    async def start_unsafe(self) -> Any:
        # Ctrl-C reaches every process of a terminal. It is the caller's to act on.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        return await Worker.start_unsafe(self)


class _Nanny(Nanny):
    async def instantiate(self) -> Any:
        if sys.platform != "win32":
            from multiprocessing import resource_tracker

            # Starting the tracker clears the mask. A worker inherits it, so Ctrl-C cannot break into its imports.
            resource_tracker.ensure_running()
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        # Dask hands a worker its variables by setting them in this process, also when it restarts one.
        with _ENVIRONMENT.lent(self.pre_spawn_env):
            return await super().instantiate()


class _Environment:
    """Puts variables back as they were, once the last of several workers that start together has started."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._borrowers = 0
        self._before: dict[str, str | None] = {}

    @contextmanager
    def lent(self, names: Iterable[str]) -> Iterator[None]:
        with self._lock:
            self._borrowers += 1
            self._before = {name: os.environ.get(name) for name in names} | self._before
        try:
            yield
        finally:
            with self._lock:
                self._borrowers -= 1
                while self._before and not self._borrowers:
                    name, value = self._before.popitem()
                    if value is None:
                        os.environ.pop(name, None)
                    else:
                        os.environ[name] = value


_ENVIRONMENT = _Environment()
