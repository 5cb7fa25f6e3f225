"""The `reduce` command group, which imports a command's module only when it is invoked."""

import signal
from importlib import import_module
from typing import Any

import click

from reduce_cli.version import VERSION

# Each command is the `run_command` of the module cli/commands/NAME.py.
COMMAND_SECTIONS = frozendict(
    {
        "Reduce a table": {
            "all": "Write the smallest .rdz file that meets a loss margin.",
            "decode": "Convert .rdz back to Parquet or CSV.",
        },
        "Check the result": {
            "inspect": "Show what an .rdz file holds, and check its integrity.",
            "verify": "Retrain on a reduced file and its original, and measure the loss.",
            "report": "Render a JSON report as one HTML page.",
        },
        "Collect from many sites": {
            "plan": "Fix the schema, quantizers and keep rate that all sites share.",
            "merge": "Concatenate the files of several sites or nights.",
        },
        "Run one stage": {
            "downsample": "Keep the fewest rows that the margin allows.",
            "quantize": "Quantize each column as coarsely as the margin allows.",
            "encode": "Encode any table as .rdz, without loss.",
        },
        "The papers' methods and tables": {
            "stratpca": "Keep fewer rows and fewer columns, by Stratified/PCA.",
            "project": "Apply a run's column transforms to new rows.",
            "generate": "Write one of the papers' synthetic tables, at any size.",
        },
    }
)
COMMANDS = frozendict({name: text for section in COMMAND_SECTIONS.values() for name, text in section.items()})


class SignalExit(BaseException):
    """Ends the run as the signal `signal_number` would, after unwinding has removed partial outputs."""

    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return import_module(f"{__package__}.commands.{cmd_name}").run_command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        name_width = max(map(len, COMMANDS))
        for title, commands in COMMAND_SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(name_width), text) for name, text in commands.items()])

    # click turns a closed pipe into exit status 1, in a command and in `reduce --help` alike.
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except BrokenPipeError:
            raise SignalExit(signal.SIGPIPE) from None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise SignalExit(signal.SIGPIPE) from None


@click.group(
    cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(VERSION, prog_name="reduce")
def command_group() -> None:
    """Turn a training table into the smallest file that still trains a model within a loss margin.

    \b
    Example:
      reduce all flights.parquet --target arr_delay --alpha 0.01 -o flights.rdz
      reduce decode flights.rdz -o train.parquet

    \b
    Exit status: 0 success, 1 I/O or internal error, 2 usage, 3 invalid input, 4 margin not met.
    Completion:  eval "$(_REDUCE_COMPLETE=bash_source reduce)"   (or zsh_source, fish_source)
    """
