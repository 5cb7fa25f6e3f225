from functools import partial

import click

from reduce_cli.cli import options
from reduce_cli.cli.declaration import Flags, Section, declare_command, declare_option, declare_setting
lazy from reduce_cli.cli.runner import start_job
lazy from reduce_cli.io import ReadOptions, open_source
lazy from reduce_cli.io.opening import list_input_files
lazy from reduce_cli.plans.merge import merge_files

COMMAND_OPTIONS = [
    click.argument("inputs", metavar="FILES...", type=options.PATH, nargs=-1, required=True),
    declare_setting(
        Section.COMMAND, "--weighted", "Add sample_weight, which corrects for different keep rates."
    ),
    declare_option(Section.COMMAND, "--source-column", metavar="NAME", help="Add a column of file names."),
    declare_option(
        Section.COMMAND,
        "--allow-unverified",
        is_flag=True,
        help="Merge although no margin holds for the result.",
    ),
]


@declare_command("merge", COMMAND_OPTIONS, options.TABLE_OUTPUT)
def run_command(flags: Flags) -> None:
    """Concatenate the files of several sites or nights into one training table.

    FILES may be directories. Columns are matched by name. The format follows the output's extension.
    On stdout it is CSV.

    \b
    Example:
      reduce merge inbox -o train.parquet
    """
    with start_job(flags, "csv") as job:
        merged = merge_files(
            list_input_files(flags["inputs"]),
            partial(open_source, options=ReadOptions()),
            "weighted" in flags,
            flags.get("source_column"),
            "allow_unverified" in flags,
        )
        job.write_table(merged)
