"""`--method paper`: the performance-controlled reduction of Vucetic and Obradovic, step for step."""

from reduce_cli.methods.paper.downsampling import downsample_rows
from reduce_cli.methods.paper.quantization import quantize_columns

__all__ = ["downsample_rows", "quantize_columns"]
