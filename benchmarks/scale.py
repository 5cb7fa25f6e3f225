"""Measures tables larger than memory, and how the cost grows with rows and columns."""

import argparse
import json
import tempfile
from dataclasses import asdict
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import reduce_cli
from benchmarks.cases import Case, Problem
from benchmarks.commands import COMMANDS, CommandTimer
from benchmarks.processes import Usage, build_python_command, measure_command
from benchmarks.reductions import Job, JobResult, create_job_parser, format_loss, run_jobs
from benchmarks.results import ResultStore, format_table
from benchmarks.scoring import estimate_loss, score_rows

COST_ROW_COUNTS = (1_000_000, 10_000_000)
STREAMED_ROW_COUNT, ROW_GROUP_SIZE = 50_000_000, 1_000_000
GROWTH_ROW_COUNT = 100_000  # and ten times as many
SLOPES = np.random.default_rng(0).standard_normal(10)
READ_CODE = """
import pyarrow.parquet
file = pyarrow.parquet.ParquetFile("in.parquet")
for index in range(file.num_row_groups):
    file.read_row_group(index)
"""

type Rows = list[dict[str, str]]


def measure_cost(options: argparse.Namespace) -> Rows:
    """Measure the default learner at each of `COST_ROW_COUNTS`, against one fit on all rows."""
    jobs = [
        Job("additive", 0.01, row_count=count, test_row_count=500_000, fit_count=1)
        for count in COST_ROW_COUNTS
    ]
    return [_describe_job(result, "lightgbm") for result in run_jobs(jobs, options)]


def measure_wide(options: argparse.Namespace) -> Rows:
    """Measure `linear` on 5,000 rows of 2,000 features."""
    job = Job(
        "wide",
        0.01,
        flags="--learner linear",
        row_count=5_000,
        test_row_count=20_000,
        model_names=("linear",),
    )
    return [_describe_job(result, "linear") for result in run_jobs([job], options)]


def measure_memory(options: argparse.Namespace) -> Rows:
    """Measure `linear` under `--memory 1GB` on a table several times that size, against reading it."""
    row_count = options.max_rows or STREAMED_ROW_COUNT
    result = options.results.load_or_measure(
        f"memory-{row_count}", partial(_reduce_streamed_table, row_count)
    )
    return [
        _describe_run(result["report"], Usage(**result["usage"]))
        | {
            "Loss": "{:.2%} ± {:.2%}".format(*result["loss"]),
            "Reading alone": _format_usage(Usage(**result["reading"])),
        }
    ]


def measure_growth(options: argparse.Namespace) -> Rows:
    """Time every command with `linear`, on a table and on one with ten times its rows."""
    small_count, timings = options.max_rows or GROWTH_ROW_COUNT, []
    for row_count in (small_count, 10 * small_count):
        store = ResultStore(options.results.get_path(f"growth-{row_count}"))
        frame = reduce_cli.generate("normal", rows=row_count).to_pandas()
        timings.append(
            list(
                map(
                    CommandTimer.from_frame(frame, store, "table.parquet", "linear").time_command_line,
                    COMMANDS,
                )
            )
        )
    return [
        {"Command": f"`{name}`"}
        | (
            {
                f"{small_count:,} rows": f"{small:.1f} s",
                f"{10 * small_count:,} rows": f"{large:.1f} s",
                "Ratio": f"{large / small:.1f}",
            }
            if small and large
            else {"Ratio": "failed"}
        )
        for name, small, large in zip(COMMANDS, *timings, strict=True)
    ]


PARTS = frozendict(cost=measure_cost, memory=measure_memory, growth=measure_growth, wide=measure_wide)


def _describe_job(result: JobResult, model_name: str) -> dict[str, str]:
    return _describe_run(result.report, result.usage) | {
        "Loss": format_loss([result], model_name),
        "One fit on all rows": f"{result.models[model_name].fit_cpu_seconds:.1f} s of CPU",
        "Cost, in fits": f"{result.compute_cost(model_name):.2f}",
    }


def _describe_run(report: dict[str, Any], usage: Usage) -> dict[str, str]:
    return {
        "Input": f"{report['rows_in']:,} × {report['columns_in']:,}, {report['bytes_in'] / 1e9:.2f} GB",
        "Output": f"{report['rows_out']:,} × {len(report['columns']):,}, {report['bytes_out']:,} bytes",
        "`reduce all`": _format_usage(usage),
        "Peak memory": f"{usage.peak_bytes / 1e9:.2f} GB",
    }


def _format_usage(usage: Usage) -> str:
    return f"{usage.seconds:.1f} s ({usage.cpu_seconds:.1f} s of CPU)"


def _generate_row_group(index: int, row_count: int) -> pd.DataFrame:
    """Normal features and a linear target, half of whose variance is noise."""
    rng = np.random.default_rng([1, index])
    x = rng.standard_normal((len(SLOPES), row_count))
    return (
        pd.DataFrame(x.T)
        .add_prefix("x")
        .assign(y=SLOPES @ x + np.linalg.norm(SLOPES) * rng.standard_normal(row_count))
    )


def _write_streamed_table(path: Path, row_count: int) -> np.ndarray:
    """Return the intercept and the slopes of least squares on all rows, from the normal equations."""
    products, schema = 0.0, pa.Schema.from_pandas(_generate_row_group(0, 1)).remove_metadata()
    with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for index, start in enumerate(range(0, row_count, ROW_GROUP_SIZE), 1):
            frame = _generate_row_group(index, min(ROW_GROUP_SIZE, row_count - start))
            writer.write_table(pa.Table.from_pandas(frame, schema))
            numbers = np.column_stack([np.ones(len(frame)), frame])
            products += numbers.T @ numbers
    return np.linalg.solve(products[:-1, :-1], products[:-1, -1])


def _reduce_streamed_table(row_count: int) -> dict[str, Any]:
    commands = {
        "usage": "reduce all in.parquet --target y --learner linear --memory 1GB -o out.rdz --overwrite",
        "reading": build_python_command(READ_CODE),
    }
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        coefficients = _write_streamed_table(directory / "in.parquet", row_count)
        result: dict[str, Any] = {
            key: asdict(
                sorted((measure_command(command, directory) for _ in range(3)), key=attrgetter("seconds"))[1]
            )
            for key, command in commands.items()
        }
        result["report"] = json.loads((directory / "out.rdz.json").read_text())
        rows = reduce_cli.decode(directory / "out.rdz").to_pandas()
    test = _generate_row_group(0, min(ROW_GROUP_SIZE, row_count))
    baseline_terms = (coefficients[0] + test.drop(columns="y") @ coefficients[1:] - test["y"]).to_numpy() ** 2
    scores = score_rows(rows, Case(Problem(), rows, test), "linear")
    return result | {"loss": estimate_loss(scores.terms, baseline_terms[None])}


def main() -> None:
    parser = create_job_parser(__doc__, "scale")
    parser.set_defaults(jobs=1)  # wall times are reported too
    parser.add_argument("parts", nargs="*", choices=PARTS, help="by default all")
    options = parser.parse_args()
    for name in options.parts or PARTS:
        print(f"## {name}\n\n{format_table(PARTS[name](options))}", flush=True)


if __name__ == "__main__":
    main()
