"""TopN statistics for Polars. Importing this package registers the `.topn` namespace."""

from polars_topn._core import __version__, simd_level
from polars_topn._live.engine import Engine
from polars_topn._live.replaying import replay
from polars_topn._live.streaming import stream
from polars_topn._methods import TopN, topn
from polars_topn._top_rows import top_rows

__all__ = ["Engine", "TopN", "__version__", "replay", "simd_level", "stream", "top_rows", "topn"]
