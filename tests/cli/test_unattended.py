"""Under cron and make, nothing is lost and nothing is partially written."""

import hashlib
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from reduce_cli.io import open_source

SMALL_CSV = b"a,b\n1,2\n3,4\n"
# Its report exceeds the capacity of a pipe.
WIDE_CSV = (",".join(f"{'name' * 50}{index}" for index in range(400)) + "\n" + "1," * 399 + "1\n").encode()
TRAINING_CSV = "flow,power\n" + "".join(f"{index},{index + index * 7 % 50}\n" for index in range(200))
MANUAL_PATH = Path(__file__).parents[2] / "docs" / "cron.md"


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


def has_matching_report(artifact_path):
    report = json.loads(Path(f"{artifact_path}.json").read_text())
    return report["artifact"]["sha256"] == hashlib.sha256(artifact_path.read_bytes()).hexdigest()


def read_manual_example(language):
    return re.search(f"```{language}\n(.*?)```", MANUAL_PATH.read_text(), re.DOTALL)[1]


@pytest.fixture
def existing_files(tmp_path):
    (tmp_path / "t.rdz").write_bytes(b"older")
    (tmp_path / "t.rdz.json").write_bytes(b'{"report_version": 1}')
    return read_files(tmp_path)


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_run_killed_after_writing_changes_no_file(reduce, tmp_path, existing_files, signal_number):
    if signal_number == signal.SIGKILL and not hasattr(os, "O_TMPFILE"):
        pytest.skip("only Linux has unnamed files")
    if signal.getsignal(signal_number) == signal.SIG_IGN:
        pytest.skip("the tests were started with this signal ignored")
    with reduce.start("encode", "-o", "t.rdz", "--overwrite", "--report", "-") as process:
        process.stdin.write(WIDE_CSV)
        process.stdin.close()
        assert process.stdout.read(1) == b"{"  # the artifact is written, and the run blocks on its report
        process.send_signal(signal_number)
        process.stdout.read()
        assert (process.wait(), process.stderr.read()) == (-signal_number, b"")
    assert read_files(tmp_path) == existing_files


def test_full_disk_is_one_line_and_changes_no_file(reduce, sample_data, tmp_path, existing_files):
    script = f"ulimit -f 8; reduce encode '{sample_data}/pumps.csv' --codec huffman -o t.rdz --overwrite"
    (line,) = reduce.shell(script, status=1).stderr.splitlines()
    assert line.startswith("reduce: Cannot write t.rdz")
    assert read_files(tmp_path) == existing_files


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_artifact_is_absent_if_its_report_cannot_be_written(reduce, tmp_path):
    message = reduce.fails("encode", "-o", "t.rdz", "--report", "/dev/full", stdin=SMALL_CSV, status=1)
    assert "No space" in message
    assert read_files(tmp_path) == {}


def test_stale_report_is_removed_with_its_artifact(reduce, tmp_path, existing_files):
    reduce("encode", "-o", "t.rdz", "--overwrite", "--no-report", stdin=SMALL_CSV)
    assert list(read_files(tmp_path)) == ["t.rdz"]


@pytest.mark.parametrize(("flags", "status", "row_count"), [((), 2, 2), (("--overwrite",), 0, 50_000)])
def test_concurrent_runs_on_one_output_do_not_mix(reduce, tmp_path, flags, status, row_count):
    with reduce.start("encode", "-o", "t.rdz", *flags) as slow_process:
        # This exceeds the pipe's capacity, so it returns only after the process has opened its output.
        slow_process.stdin.write(b"a,b\n" + b"5,6\n" * 50_000)
        reduce("encode", "-o", "t.rdz", stdin=SMALL_CSV)
        slow_process.communicate()
    assert slow_process.returncode == status
    assert open_source(tmp_path / "t.rdz").row_count == row_count and has_matching_report(tmp_path / "t.rdz")


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        (["all", "--alpha", "5"], 2, "--alpha"),
        (["all", "--metric", "tweedie"], 2, "takes a number"),
        (["all", "--memory", "lots"], 2, "not a size"),
        (["all", "--test", "later.csv", "--time", "day"], 2, "give only one"),
        (["encode", "-o", "t.rdz"], 2, "--overwrite"),
        (["encode", "-o", "absent/t.rdz"], 1, "Cannot write absent/t.rdz"),
        (["encode", "-o", "t.parquet"], 2, "writes .rdz"),
        (["decode", "-o", "u.rdz"], 2, "writes a table"),
        (["encode", "-", "t.rdz", "-o", "./t.rdz", "--overwrite"], 2, "is an input"),
    ],
)
def test_usage_errors_precede_reading(reduce, tmp_path, existing_files, args, status, message):
    with reduce.start(*args) as process:
        assert process.wait(timeout=120) == status
        (line,) = process.stderr.read().decode().splitlines()
    assert message in line and read_files(tmp_path) == existing_files


def test_devices_and_named_pipes_are_outputs(reduce, tmp_path):
    script = "reduce encode -o fifo <&0 & reduce decode fifo -o /dev/stdout >> log; wait $!"
    reduce.shell(f"mkfifo fifo; echo first > log; {script}", stdin=SMALL_CSV)
    assert read_files(tmp_path) == {"log": b'first\n"a","b"\n1,2\n3,4\n'}


def test_crontab_line_of_the_manual(reduce, tmp_path):
    (tmp_path / "today.csv").write_text(TRAINING_CSV)
    (tmp_path / "outbox").mkdir()
    command = read_manual_example("crontab").splitlines()[-1].split(maxsplit=5)[5]
    assert not re.search(r"(?<!\\)%", command)  # cron reads a bare % as a newline
    command = command.replace("\\%", "%").replace("/srv/pumps", str(tmp_path))
    environment = {name: reduce.env.get(name, "") for name in ("PATH", "PYTHONPATH", "OMP_NUM_THREADS")}
    result = subprocess.run(
        ["/bin/sh", "-c", command], env=environment, stdin=subprocess.DEVNULL, capture_output=True
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")
    (artifact_path,) = (tmp_path / "outbox").glob("*.rdz")
    assert has_matching_report(artifact_path)


def test_makefile_rule_of_the_manual(reduce, tmp_path):
    (tmp_path / "pumps.csv").write_text(TRAINING_CSV)
    (tmp_path / "Makefile").write_text(read_manual_example("make"))
    reduce.shell("make pumps.rdz && make --question pumps.rdz", env={"MAKEFLAGS": ""})
    assert has_matching_report(tmp_path / "pumps.rdz")
