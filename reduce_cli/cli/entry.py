"""The process entry point: signals, one-line errors and exit statuses."""

import atexit
import gc
import os
import signal
import sys
from types import FrameType
from typing import NoReturn
lazy import traceback

import click

from reduce_cli.cli.group import SignalExit, command_group
from reduce_cli.cli.streams import print_message, reserve_standard_descriptors
from reduce_cli.errors import ReduceError, UsageError


def main() -> NoReturn:
    """Run the command in `sys.argv`, and exit with its status."""
    reserve_standard_descriptors()
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) != signal.SIG_IGN:  # as under nohup
            signal.signal(signal_number, _raise_signal_exit)
    atexit.register(gc.freeze)  # collecting the libraries' objects at exit takes a third of a second
    state = {"verbose": False}
    try:
        sys.exit(command_group.main(prog_name="reduce", standalone_mode=False, obj=state))
    except SignalExit as error:
        # Termination by the signal itself tells the shell, and make, what happened.
        signal.signal(error.signal_number, signal.SIG_DFL)
        os.kill(os.getpid(), error.signal_number)
        sys.exit(128 + error.signal_number)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except Exception as error:
        if state["verbose"]:
            traceback.print_exc()
        translated = _translate_error(error)
        print_message(" ".join(str(translated).splitlines()))
        sys.exit(translated.exit_status)


def _raise_signal_exit(signal_number: int, frame: FrameType | None) -> NoReturn:
    raise SignalExit(signal_number)


def _translate_error(error: Exception) -> ReduceError:
    match error:
        case ReduceError():
            return error
        case click.UsageError():
            command = error.ctx.command_path if error.ctx else "reduce"
            return UsageError(f"{' '.join(error.format_message().split())} See '{command} --help'.")
        case MemoryError():
            return ReduceError("Out of memory; give a lower --memory, or use a larger machine.")
        case OSError(strerror=str(cause)):
            return ReduceError(f"{error.filename}: {cause}." if error.filename else f"{cause}.")
    return ReduceError(f"Internal error ({type(error).__name__}: {error}); run with -v for the traceback.")
