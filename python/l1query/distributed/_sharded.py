"""One gallery in many files, searched on a Dask cluster."""

import os
from collections.abc import Iterable
from typing import Self

from distributed import Client

from .._queries import Searchable
from .._storage import StrPath
from .._text import counted
from ._cache import forget
from ._cluster import local_client
from ._executor import DaskExecutor
from ._manifest import Manifest, changing


class ShardedIndex(Searchable):
    """Index files on storage that the workers share, searched as if one index held them in order.

    `paths` lists the files, or is a folder of them. With no `client` it starts a local cluster, which `close`
    or a `with` block stops. The query calls are those of `Index`, with the exact method only. Queries may also be a
    Dask array, and `threads` has no effect. Each call looks at the files afresh. The thresholds saved in the shards
    are not used.
    """

    __module__ = "l1query.distributed"
    _executor: DaskExecutor

    def __init__(self, paths: StrPath | Iterable[StrPath], client: Client | None = None) -> None:
        if client is not None and not isinstance(client, Client):
            raise TypeError(f"client must be a Dask Client or None, not {client!r}")
        listed = [paths] if isinstance(paths, str | os.PathLike) else paths
        super().__init__(DaskExecutor([os.path.abspath(path) for path in listed]))
        self._owns_client = client is None
        self.client = self._executor.client = local_client() if client is None else client
        try:
            self._executor.catalog()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Stop the cluster if this object started it, and else release the workers' hold on the files."""
        if self._owns_client:
            self.client.close()
        elif self.client.status == "running":
            self.client.run(forget, self.paths, on_error="ignore")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        count = len(self._executor.catalog(fresh=False))
        contents = f"{counted(count, 'subspace')} in {counted(len(self.paths), 'shard')}"
        return f"<l1query.distributed.ShardedIndex: {contents}, shape {self.shape}>"

    @property
    def paths(self) -> list[str]:
        """The shards, in order."""
        return list(self._executor.paths)

    def save_threshold(self) -> None:
        """Record `threshold` in the folder that this was opened from, for whoever opens that next."""
        if (folder := self._executor.folder) is None:
            raise ValueError("only a ShardedIndex that was opened from a folder has a place to save its threshold")
        with changing(folder) as replacement:
            names = Manifest.read(folder).shards
            if names != [os.path.basename(path) for path in self.paths]:
                raise ValueError(f"{folder} has other shards than this threshold was chosen for: calibrate again")
            Manifest(names, self.threshold).write(replacement)
