"""What every command does around its own work: open the outputs, write them, and print the summary."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import pyarrow as pa

from reduce_cli.cli.declaration import Flags
from reduce_cli.cli.streams import print_message, redirect_stdout_descriptor
from reduce_cli.config import Settings
from reduce_cli.errors import UsageError
from reduce_cli.io import Source, open_source
from reduce_cli.io.outputs import Output, Outputs
from reduce_cli.io.writing import write_table
from reduce_cli.pipeline.context import Request, RunContext, Stage, run_stage
from reduce_cli.pipeline.outputs import OutputKind, choose_format, open_report_output, write_reported_table
from reduce_cli.reporting.report import Report
from reduce_cli.reporting.serialization import serialize_json
lazy from reduce_cli.cli.progress_bars import show_progress_bars
lazy from reduce_cli.cli.summary import print_summary
lazy from reduce_cli.pipeline.encode import encode_source

# The flags that name files which the run reads, and so must not replace
_INPUT_FLAGS = ("input", "inputs", "test", "against", "using", "plan", "revise")


class Job:
    """One run of a command, with its outputs open.

    Attributes:
        request: Opens the tables and resolves the settings that the flags describe.
        output: The main output.
        report: The report to summarize, once the main output is written.
    """

    def __init__(self, flags: Flags, kind: OutputKind, outputs: Outputs) -> None:
        if "report" in flags and "no_report" in flags:
            raise UsageError("--report and --no-report contradict each other; give only one.")
        self.request = Request(flags, open_source)
        self.report: Report | None = None
        self.output = outputs.open_output(flags.get("output"))
        self._format = choose_format(self.output, kind, flags.get("format"))
        self._validation_output: Output | None = None
        self._report_output: Output | None = None
        if "validation" in flags:
            self._validation_output = outputs.open_output(flags["validation"])
            self._validation_format = choose_format(self._validation_output, "csv")
        if kind != "text":
            enabled = "no_report" not in flags
            self._report_output = open_report_output(outputs, self.output, enabled, flags.get("report"))
        opened = filter(None, (self.output, self._validation_output, self._report_output))
        if sum(output.name == "stdout" for output in opened) > 1:
            raise UsageError("Two outputs would go to stdout; name a file for one of them.")

    def run_stage(self, stage: Stage, source: Source, context: RunContext) -> Source:
        """Run `stage` on `source`, and write the rows that --validation sets aside."""
        result, validation = run_stage(stage, source, context, self._validation_output is not None)
        if self._validation_output and validation:
            with self._validation_output.open_writer() as file:
                write_table(validation, file, *self._validation_format)
        return result

    def write_table(self, source: Source) -> None:
        """Write `source` as the main output, and its report."""
        with self.output.open_writer() as file:
            report = write_reported_table(source, file, self._format)
        self._write_report(report)

    def write_rdz(self, source: Source, settings: Settings) -> None:
        """Encode `source` under `settings` as the main output, and write its report."""
        with self.output.open_writer() as file:
            report = encode_source(source, settings, file)
        self._write_report(report)

    def write_bytes(self, data: bytes) -> None:
        """Write `data` as the main output."""
        with self.output.open_writer() as file:
            file.write(data)

    def write_text(self, text: str) -> None:
        """Write `text` for a person to read, with escapes for what the locale cannot encode."""
        self.write_bytes(text.encode(sys.stdout.encoding if sys.stdout else "utf-8", "backslashreplace"))

    def _write_report(self, report: Report) -> None:
        if self._report_output:
            with self._report_output.open_writer() as file:
                file.write(serialize_json(report.to_document()))
        if self._format[0] != "pipe":  # the last command of a pipeline summarizes all of it
            self.report = report


@contextmanager
def start_job(flags: Flags, kind: OutputKind) -> Iterator[Job]:
    """Open the outputs that `flags` name, and commit them if the block ends without an exception.

    `kind` is what the command writes to stdout. Inside the block, only the job can reach stdout.
    """
    if "jobs" in flags:
        pa.set_cpu_count(flags["jobs"])
    if "verbose" not in flags:
        warnings.simplefilter("ignore")  # a library's warning would make cron send mail
    with Outputs(_list_input_paths(flags), "overwrite" in flags) as outputs, ExitStack() as stack:
        job = Job(flags, kind, outputs)
        redirect_stdout_descriptor("verbose" in flags)
        # Bars would overwrite rows that go to the same terminal.
        if _is_interactive(flags) and (kind == "text" or not job.output.file.isatty()):
            stack.enter_context(show_progress_bars())
        yield job
    if job.report and should_print_summary(flags):
        print_summary(job.report)
    elif job.report and "quiet" not in flags:
        for warning in job.report.warnings or ():
            print_message(warning)


def run_stage_command(flags: Flags, stage: Stage) -> None:
    """Run a whole command whose `stage` turns one table into another."""
    with start_job(flags, "pipe") as job:
        source = job.request.read_input()
        job.write_table(job.run_stage(stage, source, job.request.create_context(source)))


def should_print_summary(flags: Flags) -> bool:
    """Return whether a successful run prints a summary: on a terminal or with -v, and never with -q."""
    return _is_interactive(flags) or ("verbose" in flags and "quiet" not in flags)


def _is_interactive(flags: Flags) -> bool:
    return "quiet" not in flags and sys.stderr is not None and sys.stderr.isatty()


def _list_input_paths(flags: Flags) -> list[str]:
    values = [flags[key] for key in _INPUT_FLAGS if key in flags]
    return ["-", *(path for value in values for path in ([value] if isinstance(value, str) else value))]
