"""What reaches stdout, stderr and a terminal."""

import json
import os
import pty
import signal
import subprocess
from contextlib import suppress

import pytest

import reduce_cli

SMALL_CSV = b"a,b\n1,2\n3,4\n"
MARKUP_NAME = "[bold red]x\x1b[2J"
PRINTING_LEARNER = """
import atexit, ctypes, os, threading
from sklearn.linear_model import Ridge

print("import noise")
atexit.register(print, "exit noise")

class PrintingRidge(Ridge):
    def fit(self, X, y, sample_weight=None):
        print("Python noise")
        ctypes.CDLL(None).puts(b"buffered C noise")
        thread = threading.Thread(target=os.write, args=(1, b"thread noise"))
        thread.start()
        thread.join()
        return super().fit(X, y, sample_weight)
"""


@pytest.fixture
def terminal():
    """The descriptors of a pseudo-terminal: the one to read the screen from, and the one to write to."""
    descriptors = pty.openpty()
    yield descriptors
    for descriptor in descriptors:
        os.close(descriptor)


def test_light_commands_load_no_heavy_library(reduce):
    script = (
        "reduce all --help; reduce encode -o t.rdz; reduce inspect t.rdz; reduce decode t.rdz -o t.parquet"
    )
    result = reduce.shell(
        script, stdin=b"a,b,c\n1.5,x,31/01/2024\n,y,\n", env={"PYTHONPROFILEIMPORTTIME": "1"}
    )
    modules = [line.rpartition("|")[2].strip() for line in result.stderr.splitlines()]
    assert modules.count("click") == 4 and modules.count("pyarrow") == 3
    assert not {"pandas", "sklearn", "lightgbm"} & {name.partition(".")[0] for name in modules}


def test_traceback_needs_verbose(reduce):
    assert "absent.csv" in reduce.fails("encode", "absent.csv", status=2)
    assert "Traceback" in reduce("encode", "absent.csv", "-v", status=2).stderr


@pytest.mark.parametrize("verbosity", [(), ("-v",)])
def test_learner_output_never_reaches_stdout(reduce, tmp_path, sample_data, verbosity):
    (tmp_path / "printing.py").write_text(PRINTING_LEARNER)
    reduce_cli.read(sample_data / "pumps.csv").to_pandas()[["flow", "power"]][:200].to_csv(
        tmp_path / "in.csv", index=False
    )
    flags = ("--target", "power", "--learner", "printing:PrintingRidge", "--alpha", "0.3", "--jobs", "2")
    result = reduce("all", "in.csv", *flags, *verbosity)
    assert reduce_cli.inspect(result.stdout)["total_bytes"] == len(result.stdout)
    assert ("thread noise" in result.stderr) if verbosity else result.stderr == ""


@pytest.mark.parametrize("args", [("inspect", "t.rdz"), ("decode", "t.rdz"), ("--help",), ("all", "--help")])
def test_closed_pipe_ends_the_command_silently(reduce, tmp_path, args):
    reduce_cli.encode(reduce_cli.generate("normal", rows=2)).save(tmp_path / "t.rdz")
    read_end, write_end = os.pipe()
    os.close(read_end)
    with reduce.start(*args, stdout=write_end) as process:
        os.close(write_end)
        assert (process.stderr.read(), process.wait()) == (b"", -signal.SIGPIPE)


def test_closed_stdout_does_not_affect_a_file_output(reduce, tmp_path):
    reduce.shell("reduce encode -o t.rdz >&-", stdin=SMALL_CSV)
    assert reduce_cli.read(tmp_path / "t.rdz").num_rows == 2
    assert "Cannot write stdout" in reduce.shell("reduce decode t.rdz >&-", status=1).stderr


def test_binary_is_not_written_to_a_terminal(reduce, terminal):
    with reduce.start("encode", stdout=terminal[1]) as process:
        assert process.wait(timeout=120) == 2 and b"terminal" in process.stderr.read()


def test_terminal_gets_progress_and_a_summary_with_escaped_names(reduce, tmp_path):
    (tmp_path / "t.csv").write_text(f"{MARKUP_NAME},b\n1 kg,2\n3 kg,4\n")
    screen, terminal = pty.openpty()
    script = "reduce encode t.csv -o t.rdz && reduce inspect t.rdz"
    environment = reduce.env | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen(
        script, shell=True, cwd=tmp_path, env=environment, stdout=terminal, stderr=terminal
    ):
        os.close(terminal)
        displayed = b""
        with suppress(OSError):
            while chunk := os.read(screen, 4096):
                displayed += chunk
    os.close(screen)
    assert b"Encoding" in displayed and b"Size" in displayed
    assert rb"[bold red]x\x1b[2J" in displayed and b"\x1b[2J" not in displayed


def test_success_is_silent_without_home_or_locale(reduce):
    command = (
        'env -i PATH="$PATH" PYTHONPATH="$PYTHONPATH" LC_ALL=C PYTHONUTF8=0 PYTHONCOERCECLOCALE=0 reduce'
    )
    script = f"{command} encode -o é.rdz && {command} decode é.rdz && {command} inspect é.rdz > /dev/null"
    result = reduce.shell(script, stdin="größe\nZoë\n".encode())
    assert (result.stdout.decode(), result.stderr) == ('"größe"\n"Zoë"\n', "")


def test_inspect_accounts_for_every_byte(reduce):
    encoded = reduce("encode", stdin=SMALL_CSV).stdout
    description = json.loads(reduce("inspect", "--json", stdin=encoded).stdout)
    assert description == reduce_cli.inspect(encoded)
    assert description["header_bytes"] + sum(column["bytes"] for column in description["columns"]) == len(
        encoded
    )
