"""Galleries beyond one machine, on Dask. This needs the `dask` extra."""

from .._errors import needs_extra

with needs_extra("dask", "dask[array,distributed]"):
    import distributed as _distributed  # noqa: F401

from ._building import build_shards, write_shards
from ._cluster import local_client
from ._manifest import holds_recognizer, is_taken, other_shards
from ._recognizer import ShardedRecognizer, write_recognizer_shards
from ._sharded import ShardedIndex

__all__ = [
    "ShardedIndex",
    "ShardedRecognizer",
    "build_shards",
    "holds_recognizer",
    "is_taken",
    "local_client",
    "other_shards",
    "write_recognizer_shards",
    "write_shards",
]
