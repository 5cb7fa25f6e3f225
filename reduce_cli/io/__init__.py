"""Table input and output: Parquet, CSV, the pipe stream, and atomic output files."""

from reduce_cli.io.opening import open_source
from reduce_cli.io.options import ReadOptions
from reduce_cli.io.source import Partition, Source

__all__ = ["Partition", "ReadOptions", "Source", "open_source"]
