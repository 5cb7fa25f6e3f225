"""The command line. No heavy library is imported until a command runs."""

from reduce_cli.cli.entry import main

__all__ = ["main"]
