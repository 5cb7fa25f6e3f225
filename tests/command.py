"""Runs the `reduce` command in a process of its own."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from reduce_cli.cli import main

# Importing these takes longer than most tests, so commands that need them fork from a server that has.
PRELOADED_MODULES = (
    "__main__",
    "lightgbm",
    "numba",
    "pandas",
    "pyarrow.compute",
    "pyarrow.parquet",
    "sklearn.ensemble",
    "sklearn.linear_model",
)
FORKED_COMMANDS = {"all", "downsample", "quantize", "stratpca", "plan", "verify", "merge", "project"}


class CommandRunner:
    """Runs `reduce` with `directory` as its working directory, and the environment `env`."""

    def __init__(self, directory):
        self.directory = directory
        self.env = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def __call__(self, *args, stdin=b"", status=0, env=None):
        """Run `reduce ARGS` and check its exit status. In the result, stdout is bytes and stderr is text."""
        command = ["reduce", *map(str, args)]
        if args and args[0] in FORKED_COMMANDS and not stdin and env is None:
            return _check_status(self._run_forked(command), status)
        return _check_status(self._run_executable(command, stdin, env), status)

    def shell(self, script, stdin=b"", status=0, env=None):
        """Run a bash script, such as a pipeline of stages, under pipefail."""
        return _check_status(
            self._run_executable(["bash", "-o", "pipefail", "-ec", script], stdin, env), status
        )

    def fails(self, *args, status, stdin=b""):
        """Return the one line that a failing command prints."""
        lines = self(*args, stdin=stdin, status=status).stderr.splitlines()
        assert len(lines) == 1, lines
        return lines[0]

    def start(self, *args, **streams):
        """Start `reduce ARGS`, with a pipe for each standard stream that `streams` does not set."""
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
        return subprocess.Popen(["reduce", *args], cwd=self.directory, env=self.env, **streams)

    def _run_executable(self, command, stdin, env):
        environment = self.env | (env or {})
        return subprocess.run(command, input=stdin, capture_output=True, cwd=self.directory, env=environment)

    def _run_forked(self, command):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(list(PRELOADED_MODULES))
        with tempfile.NamedTemporaryFile() as stdout, tempfile.NamedTemporaryFile() as stderr:
            arguments = (command, self.directory, self.env, stdout.name, stderr.name)
            process = context.Process(target=_run_main, args=arguments)
            process.start()
            process.join()
            return subprocess.CompletedProcess(command, process.exitcode, stdout.read(), stderr.read())


def _run_main(command, directory, environment, stdout_path, stderr_path):
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate((stdout_path, stderr_path), start=1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), descriptor)
    sys.argv = command
    main()


def _check_status(result, expected_status):
    result.stderr = result.stderr.decode()
    assert result.returncode == expected_status, result.stderr
    return result
