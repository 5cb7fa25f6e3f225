from reduce_cli.cli import options
from reduce_cli.cli.declaration import Flags, Section, declare_command, declare_option
lazy from reduce_cli.cli.runner import start_job
lazy from reduce_cli.pipeline.project import project_table, read_transforms

COMMAND_OPTIONS = [
    declare_option(
        Section.COMMAND,
        "--using",
        type=options.PATH,
        required=True,
        help="The run's JSON report, or its .rdz or Parquet output.",
    )
]


@declare_command("project", options.INPUT_TABLE, COMMAND_OPTIONS, options.READING, options.TABLE_OUTPUT)
def run_command(flags: Flags) -> None:
    """Apply a run's column transforms to new rows: its PCA basis and its class frequencies.

    The rows need no target. Other columns pass through. On stdout it is CSV.

    \b
    Example:
      reduce project today.csv --using scores.rdz -o today.parquet
    """
    with start_job(flags, "csv") as job:
        transforms = read_transforms(flags["using"])
        job.write_table(project_table(job.request.read_input(), transforms))
