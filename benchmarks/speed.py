"""Times each command beside a baseline of the same run."""

import argparse
import shlex
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
import pyarrow as pa
lazy from dahuffman import HuffmanCodec

import reduce_cli
from benchmarks import generators
from benchmarks.commands import COMMANDS, COPY_CODE, FIT_CODE, CommandTimer
from benchmarks.processes import ROOT, build_python_command, measure_command
from benchmarks.results import ResultStore, create_parser, format_table

FLIGHTS_PATH, FLIGHTS_TARGET = ROOT / "sample_data/flights.parquet", "arr_delay"

type Comparison = tuple[
    str, float, str, float
]  # what was timed and its seconds, and the same of its baseline
type Timing = Callable[[Path, argparse.Namespace], Iterator[Comparison]]


def compute_medians(commands: Sequence[str], directory: Path, repeat_count: int) -> list[float]:
    """Compute the median wall time of `repeat_count` runs of each of `commands` in `directory`.

    The commands alternate, so that a change in the machine's load affects all alike.
    """
    rounds = [
        [measure_command(command, directory).seconds for command in commands] for _ in range(repeat_count)
    ]
    return list(map(median, zip(*rounds, strict=True)))


def time_help(directory: Path, options: argparse.Namespace) -> Iterator[Comparison]:
    commands = ["reduce --help", build_python_command("import click")]
    seconds, baseline = compute_medians(commands, directory, 4 * options.repeats + 1)
    yield "`reduce --help`", seconds, "`import click`", baseline


def time_linear(directory: Path, options: argparse.Namespace) -> Iterator[Comparison]:
    _generate_normal(options.max_rows or 100_000).to_parquet(directory / "in.parquet", compression="zstd")
    commands = [
        "reduce all in.parquet --target y --learner linear -o out.rdz --overwrite",
        build_python_command(FIT_CODE, "in.parquet", "linear", "y"),
    ]
    seconds, baseline = compute_medians(commands, directory, options.repeats)
    yield "`all --learner linear` on normal", seconds, "Reading and one fit", baseline


def time_demo(directory: Path, options: argparse.Namespace) -> Iterator[Comparison]:
    commands = [
        shlex.join(
            ["make", "-C", str(ROOT), "demo", f"VENV={sys.prefix}", f"--assume-old={sys.prefix}/.runnable"]
        ),
        build_python_command(FIT_CODE, str(FLIGHTS_PATH), "lightgbm", FLIGHTS_TARGET),
    ]
    seconds, baseline = compute_medians(commands, directory, options.repeats)
    yield "`make demo`, once installed", seconds, "Reading and one LightGBM fit", baseline


def time_cores(directory: Path, options: argparse.Namespace) -> Iterator[Comparison]:
    pd.read_parquet(FLIGHTS_PATH)[: options.max_rows].to_parquet(directory / "in.parquet")
    command = f"reduce all in.parquet --target {FLIGHTS_TARGET} --alpha 0.05 -o out.rdz --overwrite --jobs"
    seconds, baseline = compute_medians([f"{command} 2", f"{command} 1"], directory, options.repeats)
    yield "`all --jobs 2` on the sample of flights", seconds, "`--jobs 1`", baseline


def time_coding(directory: Path, options: argparse.Namespace) -> Iterator[Comparison]:
    frame = pd.DataFrame(_draw_codes(options.max_rows or 2_000_000, 10) * 0.25 - 5).add_prefix("x")
    frame.to_parquet(directory / "in.parquet", compression="zstd")
    commands = [
        "reduce encode in.parquet -o out.rdz --overwrite",
        "reduce decode out.rdz -o decoded.parquet --overwrite",
        build_python_command(COPY_CODE, "in.parquet"),
    ]
    encode_seconds, decode_seconds, baseline = compute_medians(commands, directory, options.repeats)
    pd.testing.assert_frame_equal(pd.read_parquet(directory / "decoded.parquet"), frame)
    yield f"`encode`, {frame.size:,} cells", encode_seconds, "A Parquet copy", baseline
    yield f"`decode`, {frame.size:,} cells", decode_seconds, "A Parquet copy", baseline


def time_huffman(directory: Path, options: argparse.Namespace) -> Iterator[Comparison]:
    codes = _draw_codes(options.max_rows or 1_000_000)
    table, codec = pa.table({"x": codes}), HuffmanCodec.from_data(codes.tobytes())
    decode_rdz = partial(reduce_cli.decode, reduce_cli.encode(table, codec="huffman").bytes)
    assert decode_rdz().equals(table)
    decoders = (decode_rdz, partial(codec.decode, codec.encode(codes.tobytes())))
    seconds, baseline = (
        median(timeit.repeat(decode, number=1, repeat=options.repeats)) for decode in decoders
    )
    yield f"Huffman decoding, {len(codes):,} cells", seconds, "dahuffman", baseline


TIMINGS: frozendict[str, Timing] = frozendict(
    help=time_help,
    linear=time_linear,
    demo=time_demo,
    cores=time_cores,
    coding=time_coding,
    huffman=time_huffman,
)
# By name: a function of the row count, the row count, and the file name
TABLES = frozendict(
    small=(lambda row_count: _read_pumps()[:row_count], 4_000, "table.csv"),
    large=(lambda row_count: _generate_normal(row_count), 1_000_000, "table.parquet"),
    wide=(
        lambda row_count: generators.generate_wide(np.random.default_rng(0), row_count, 200),
        5_000,
        "table.parquet",
    ),
    text=(
        lambda row_count: generators.generate_text(np.random.default_rng(0), row_count),
        20_000,
        "table.csv",
    ),
)


def format_comparisons(name: str, options: argparse.Namespace) -> list[dict[str, str]]:
    """Run the timing `name` under `options`, unless it is stored, and give its table rows."""

    def run_timing() -> list[Comparison]:
        with tempfile.TemporaryDirectory() as directory:
            return list(TIMINGS[name](Path(directory), options))

    comparisons = options.results.load_or_measure(f"{name}-{options.max_rows or 'full'}", run_timing)
    return [
        {
            "What": label,
            "Seconds": f"{seconds:.3g}",
            "Baseline": baseline_label,
            "Its seconds": f"{baseline:.3g}",
            "Ratio": f"{seconds / baseline:.3g}×" if seconds >= baseline else f"1/{baseline / seconds:.3g}",
        }
        for label, seconds, baseline_label, baseline in comparisons
    ]


def time_commands(table_name: str, options: argparse.Namespace) -> dict[tuple[str, str], str]:
    """Time the commands of `options` on `table_name`. Return a cell for each command and interface."""
    create_frame, row_count, file_name = TABLES[table_name]
    row_count = min(row_count, options.max_rows or row_count)
    store = ResultStore(options.results.get_path(f"{table_name}-{row_count}-{options.learner}"))
    timer = CommandTimer.from_frame(create_frame(row_count), store, file_name, options.learner)
    baselines = {name: timer.time_baseline(name) for name in ("fit", "copy", "plot")}
    cells = {(f"*{name}*", "baseline"): f"*{seconds:.2f}*" for name, seconds in baselines.items() if seconds}
    for name, command in COMMANDS.items():
        if name not in options.commands:
            continue
        timings = {"shell": timer.time_command_line(name)}
        if command.call and not options.no_python:
            timings["Python"] = timer.time_python_call(name)
        for interface, seconds in timings.items():
            baseline = baselines[command.baseline]
            cell = (
                f"{seconds:.2f} ({seconds / baseline:.1f}× {command.baseline})"
                if seconds and baseline
                else "failed"
            )
            cells[f"`{name}`", interface] = cell
    return cells


def _draw_codes(*shape: int) -> np.ndarray:
    """Draw 40 symbols with a bell-shaped distribution."""
    return np.clip(np.rint(np.random.default_rng(0).normal(20, 6, shape)), 0, 39).astype(np.uint8)


def _generate_normal(row_count: int) -> pd.DataFrame:
    return reduce_cli.generate("normal", rows=row_count).to_pandas()


def _read_pumps() -> pd.DataFrame:
    return pd.read_csv(ROOT / "sample_data/pumps.csv").rename(columns={"power": "y"})


def main() -> None:
    parser, names = create_parser(__doc__, "speed"), [*TIMINGS, *TABLES]
    parser.add_argument(
        "parts", nargs="*", choices=names, help="single timings, and tables to time every command on"
    )
    parser.add_argument("--repeats", type=int, default=3, help="of each single timing")
    parser.add_argument("--learner", default="lightgbm", help="for the commands on each table")
    parser.add_argument(
        "--commands", nargs="+", choices=COMMANDS, default=list(COMMANDS), help="some need earlier ones"
    )
    parser.add_argument("--no-python", action="store_true", help="time the commands from a shell only")
    options = parser.parse_args()
    parts = options.parts or names
    measure_command("python -m compileall -q reduce_cli benchmarks")
    print(
        format_table(row for name in parts if name in TIMINGS for row in format_comparisons(name, options)),
        flush=True,
    )
    columns = {name: time_commands(name, options) for name in parts if name in TABLES}
    keys = dict.fromkeys(key for cells in columns.values() for key in cells)
    rows = [
        {"Command": key[0], "Through": key[1]}
        | {f"`{name}`": cells.get(key, "") for name, cells in columns.items()}
        for key in keys
    ]
    print(format_table(rows))
    if any("failed" in row.values() for row in rows):
        sys.exit("Some commands failed; a second run repeats only those.")


if __name__ == "__main__":
    main()
