from reduce_cli.cli import options
from reduce_cli.cli.declaration import Flags, declare_command
lazy from reduce_cli.cli.runner import start_job
lazy from reduce_cli.pipeline.context import create_read_options
lazy from reduce_cli.pipeline.decode import decode_files


@declare_command("decode", options.INPUT_TABLE, options.RESOURCES, options.TABLE_OUTPUT)
def run_command(flags: Flags) -> None:
    """Convert .rdz back to Parquet or CSV.

    The format follows the output's extension. On stdout it is CSV. Several lossless files, or a
    directory of them, give one table; reduced files need `reduce merge`.

    \b
    Example:
      reduce decode flights.rdz -o train.parquet
    """
    with start_job(flags, "csv") as job:
        job.write_table(decode_files(flags.get("input", ()), create_read_options(flags)))
