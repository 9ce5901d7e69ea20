"""Galleries beyond one machine, on Dask. This needs the `dask` extra."""

from .._errors import needs_extra

with needs_extra("dask", "dask[array,distributed]"):
    import distributed as _distributed  # noqa: F401

from ._building import build_shards, write_shards
from ._cluster import local_client
from ._manifest import is_taken
from ._sharded import ShardedIndex

__all__ = ["ShardedIndex", "build_shards", "is_taken", "local_client", "write_shards"]
