"""The same queries on a Dask cluster. Needs the extra `polars-topn[dask]`."""

from importlib.util import find_spec

if find_spec("distributed") is None:
    raise ImportError(
        "`polars_topn.distributed` needs Dask; install it with `pip install 'polars-topn[dask]'`"
    )

from polars_topn.distributed._run import run
from polars_topn.distributed._sharded import ShardedEngine

__all__ = ["ShardedEngine", "run"]
