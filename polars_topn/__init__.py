"""TopN statistics for Polars. Importing this package registers the `.topn` namespace."""

from polars_topn._core import __version__, simd_level
from polars_topn._methods import TopN, topn

__all__ = ["TopN", "__version__", "simd_level", "topn"]
