from reduce_cli.cli import options
from reduce_cli.cli.declaration import Flags, declare_command
lazy from reduce_cli.cli.runner import run_stage_command
lazy from reduce_cli.pipeline.stages import quantize_columns


@declare_command(
    "quantize", options.INPUT_TABLE, options.REDUCTION, options.QUANTIZATION, options.TABLE_OUTPUT
)
def run_command(flags: Flags) -> None:
    """Quantize each column as coarsely as the margin allows.

    After another stage, it inherits the target and the learner, and spends the rest of the margin.

    \b
    Example:
      reduce quantize flights.parquet --target arr_delay -o quantized.parquet
    """
    run_stage_command(flags, quantize_columns)
