from reduce_cli.cli import options
from reduce_cli.cli.declaration import Flags, Section, declare_command, declare_option
lazy from reduce_cli.cli.runner import start_job
lazy from reduce_cli.cli.summary import format_description
lazy from reduce_cli.io.inputs import open_input
lazy from reduce_cli.pipeline.inspect import describe_artifact
lazy from reduce_cli.reporting.serialization import serialize_json

COMMAND_OPTIONS = [
    declare_option(Section.COMMAND, "--json", is_flag=True, help="Print JSON, with all embedded metadata.")
]


@declare_command("inspect", options.INPUT_FILE, COMMAND_OPTIONS)
def run_command(flags: Flags) -> None:
    """Show what an .rdz file holds and the size of each column, and check its integrity.

    \b
    Example:
      reduce inspect flights.rdz
    """
    with start_job(flags, "text") as job, open_input(flags.get("input")) as data:
        description = describe_artifact(data)
        if "json" in flags:
            job.write_bytes(serialize_json(description))
        elif "quiet" not in flags:
            job.write_text(format_description(description, job.output.file.isatty()))
