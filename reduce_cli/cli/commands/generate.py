import click

from reduce_cli.cli import options
from reduce_cli.cli.declaration import Flags, Section, declare_command, declare_option
lazy from reduce_cli.cli.runner import start_job
lazy from reduce_cli.data.synthetic import generate_table

COMMAND_OPTIONS = [
    click.argument("table", type=click.Choice(["normal", "waveform", "nine-terms"])),
    declare_option(
        Section.COMMAND,
        "--rows",
        type=click.IntRange(1),
        metavar="N",
        help="The number of rows.  [default: as in the paper]",
    ),
]


@declare_command("generate", COMMAND_OPTIONS, options.SEED, options.OUTPUT, options.FORMAT)
def run_command(flags: Flags) -> None:
    """Write one of the papers' synthetic tables, with columns x1, x2, ... and the target y.

    On stdout it is CSV.

    \b
    Example:
      reduce generate waveform --rows 1000000 -o waveform.parquet
    """
    with start_job({**flags, "no_report": True}, "csv") as job:
        job.write_table(generate_table(flags["table"], flags.get("rows"), flags.get("seed", 0)))
