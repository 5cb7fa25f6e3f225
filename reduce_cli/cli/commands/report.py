from reduce_cli.cli import options
from reduce_cli.cli.declaration import Flags, declare_command
from reduce_cli.errors import UsageError
lazy from reduce_cli.cli.runner import start_job
lazy from reduce_cli.pipeline.outputs import read_report
lazy from reduce_cli.reporting.page import render_page


@declare_command("report", options.INPUT_FILE, options.OUTPUT)
def run_command(flags: Flags) -> None:
    """Render a JSON report as one self-contained HTML page.

    INPUT is the report that a run wrote beside its output. This command needs the plot extra.

    \b
    Example:
      reduce report flights.rdz.json -o flights.html
    """
    with start_job(flags, "text") as job:
        if job.output.file.isatty():
            raise UsageError("HTML is not written to a terminal; give -o FILE.html.")
        job.write_bytes(render_page(read_report(flags.get("input"))).encode())
