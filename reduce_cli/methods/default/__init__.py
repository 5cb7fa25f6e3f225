"""The default method: searches for a small table, and bounds its loss by retraining."""

from reduce_cli.methods.default.size_limit import fit_size_limit
from reduce_cli.methods.default.stages import downsample_rows, quantize_columns, quantize_sample, reduce_table

__all__ = ["downsample_rows", "fit_size_limit", "quantize_columns", "quantize_sample", "reduce_table"]
