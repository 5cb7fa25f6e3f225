from reduce_cli.cli import options
from reduce_cli.cli.declaration import Flags, declare_command
lazy from reduce_cli.cli.runner import run_stage_command
lazy from reduce_cli.pipeline.stages import downsample_rows


@declare_command(
    "downsample",
    options.INPUT_TABLE,
    options.REDUCTION,
    options.SHARE,
    options.WEIGHTED,
    options.PAPER_SAMPLING,
    options.TABLE_OUTPUT,
)
def run_command(flags: Flags) -> None:
    """Keep the fewest rows that the margin allows.

    It spends half of the margin, or --share, and leaves the rest to quantize.

    \b
    Example:
      reduce downsample flights.csv --target arr_delay | reduce quantize | reduce encode -o flights.rdz
    """
    run_stage_command(flags, downsample_rows)
