"""The standard streams. Stdout carries only a command's data, and messages go to stderr."""

import os

import click

from reduce_cli.reporting.formatting import escape_unprintable

STDIN, STDOUT, STDERR = range(3)


def reserve_standard_descriptors() -> None:
    """Occupy each closed standard descriptor, so that no output file is opened under its number."""
    # Read-only, so that a write to a closed stdout still fails.
    while (descriptor := os.open(os.devnull, os.O_RDONLY)) <= STDERR:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def redirect_stdout_descriptor(verbose: bool) -> None:
    """Send whatever is printed from now on to stderr if `verbose`, and otherwise to the null device.

    Outputs that are already open keep their own descriptor. This covers C libraries, threads and child
    processes, and is never undone, because buffers and exit handlers print as late as the process's exit.
    """
    with open(os.devnull, "wb") as null_device:  # noqa: PTH123
        os.dup2(STDERR if verbose else null_device.fileno(), STDOUT)


def print_message(text: str) -> None:
    """Print one line of `text` on stderr."""
    click.echo(f"reduce: {escape_unprintable(text)}", err=True)
