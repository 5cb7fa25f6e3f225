"""Declares flags and commands, and groups the flags of `--help` by task."""

import functools
from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import Any

import click
from click.core import ParameterSource

from reduce_cli.cli.group import COMMANDS
from reduce_cli.config import CHOICES, Settings

type Flags = dict[str, Any]  # only the flags that the user gave, by parameter name
type Decorator = Callable[[Any], Any]


class Section(StrEnum):
    """The headings of a command's `--help`, in order."""

    COMMAND = "Options"
    MODEL = "Target and learner"
    MARGIN = "Loss margin"
    HOLDOUT = "Unseen rows"
    CONTENT = "Rows and columns to keep"
    OUTPUT = "Output"
    READING = "Reading CSV"
    RESOURCES = "Resources"
    PAPERS = "The papers' methods"
    GENERAL = "General"


class _SectionOption(click.Option):
    def __init__(self, *declarations: Any, section: Section, **attributes: Any) -> None:
        super().__init__(*declarations, **attributes)
        self.section = section


class _SectionCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [parameter for parameter in self.get_params(ctx) if isinstance(parameter, click.Option)]
        for section in Section:
            members = [option for option in options if getattr(option, "section", Section.GENERAL) is section]
            if records := [record for option in members if (record := option.get_help_record(ctx))]:
                with formatter.section(section):
                    formatter.write_dl(records)


def declare_option(section: Section, *declarations: str, **attributes: Any) -> Decorator:
    """Like `click.option`, for a flag that `--help` lists under `section`."""
    return click.option(*declarations, cls=_SectionOption, section=section, **attributes)


def declare_setting(
    section: Section, flag: str, help_text: str, field_name: str | None = None, **attributes: Any
) -> Decorator:
    """Declare the `flag` of a field of `Settings`, which supplies its default and its choices.

    `field_name` defaults to the flag's name with underscores, and `attributes` go to `click.option`.
    """
    field_name = field_name or flag.removeprefix("--").replace("-", "_")
    default = getattr(Settings, field_name)
    if field_name in CHOICES:
        attributes["type"] = click.Choice(CHOICES[field_name])
    if isinstance(default, bool):
        attributes["is_flag"] = True
    elif default or default == 0:
        help_text += f"  [default: {', '.join(default) if isinstance(default, tuple) else default}]"
    return declare_option(section, flag, field_name, help=help_text, **attributes)


_VERBOSITY = (
    declare_option(Section.GENERAL, "-q", "--quiet", is_flag=True, help="Print no progress and no summary."),
    declare_option(
        Section.GENERAL,
        "-v",
        "--verbose",
        is_flag=True,
        help="Print the summary even off a terminal, the learner's output, and tracebacks.",
    ),
)


def declare_command(
    name: str, *groups: Sequence[Decorator]
) -> Callable[[Callable[[Flags], None]], click.Command]:
    """Turn a function into the command `name`, with the flags of `groups`.

    The function receives only the flags that were given, so that the others can be inherited.
    """

    def create_command(function: Callable[[Flags], None]) -> click.Command:
        @functools.wraps(function)
        def pass_explicit_flags(**flags: Any) -> None:
            context = click.get_current_context()
            context.ensure_object(dict)["verbose"] = flags["verbose"]
            get_source = context.get_parameter_source
            function({key: flags[key] for key in flags if get_source(key) != ParameterSource.DEFAULT})

        for decorator in reversed([decorator for group in (*groups, _VERBOSITY) for decorator in group]):
            decorator(pass_explicit_flags)
        return click.command(name, _SectionCommand, short_help=COMMANDS[name])(pass_explicit_flags)

    return create_command
