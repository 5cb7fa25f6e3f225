"""Runs shell commands as a user would, and measures what they use."""

import json
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# A child's peak memory includes its parent's at the fork, so a small process runs between the two.
_METER_SCRIPT = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print([time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime, peak_bytes])
sys.exit(status)
"""


class CommandError(Exception):
    """A measured command exited with an error."""


@dataclass(frozen=True)
class Usage:
    """The wall and CPU time of a command, and the peak resident memory of its largest process."""

    seconds: float
    cpu_seconds: float
    peak_bytes: int


def measure_command(command: str, directory: Path = ROOT) -> Usage:
    """Run the bash `command` in `directory`, with this environment's `reduce` and `python`."""
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT),
    }
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or else every run would compile its modules
    arguments = [sys.executable, "-c", _METER_SCRIPT, "bash", "-o", "pipefail", "-ec", command]
    result = subprocess.run(
        arguments, cwd=directory, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if result.returncode:
        raise CommandError(f"`{command}` exited with {result.returncode}: {result.stderr.strip()}")
    return Usage(*json.loads(result.stdout))


def build_python_command(code: str, *arguments: str) -> str:
    """Build the command that runs the Python `code` with `arguments`."""
    return shlex.join(["python", "-c", code, *arguments])
