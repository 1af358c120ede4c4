"""Rows split into shards: in memory, on disk or on a Dask cluster."""

from typing import TYPE_CHECKING

from .._lazy import lazy_exports
from .base import Batch, Shards, TreeSum, add, tree_reduce
from .dask_input import is_dask, refuse_dask
from .local import LocalShards, single_shard

if TYPE_CHECKING:
    from .cluster.batches import dask_batches
    from .cluster.mapping import map_rows
    from .cluster.session import Session
    from .cluster.shards import ClusterShards
    from .disk import Disk
else:
    # A prediction needs none of these, and most import Dask.
    __getattr__ = lazy_exports(
        __name__,
        dask_batches=".cluster.batches",
        map_rows=".cluster.mapping",
        Session=".cluster.session",
        ClusterShards=".cluster.shards",
        Disk=".disk",
    )
