"""Reduces benchmark tables through the command line, and scores the files. Every step is resumable."""

import argparse
import json
import math
import re
import shlex
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import Any

import joblib
from threadpoolctl import threadpool_limits

import reduce_cli
from benchmarks.cases import Case, load_case
from benchmarks.processes import CommandError, Usage, build_python_command, measure_command
from benchmarks.results import create_parser
from benchmarks.scoring import FIT_COUNT, estimate_loss, score_baseline, score_rows

# What a script that fits LightGBM on a Parquet file pays before it reads a row
STARTUP_CODE = "import lightgbm, pyarrow.parquet"


@dataclass(frozen=True)
class Job:
    """One run of `reduce`.

    Attributes:
        table: The table, as `load_case` names it.
        alpha: The margin.
        seed: Of the table or its split, and of `reduce`.
        flags: Further flags, separated by spaces.
        metric: What the file is made for, and scored by.
        row_count: The training rows of a generated table.
        test_row_count: Its test rows.
        is_piped: Whether to run `downsample | quantize | encode` instead of `all`.
        model_names: The models that score the file.
        fit_count: The fits of each, on the file and on all rows.
    """

    table: str
    alpha: float
    seed: int = 0
    flags: str = ""
    metric: str = "mse"
    row_count: int = 100_000
    test_row_count: int = 100_000
    is_piped: bool = False
    model_names: Sequence[str] = ("lightgbm",)
    fit_count: int = FIT_COUNT

    def build_name(self, max_row_count: int | None) -> str:
        """Name the job's files, for tables that are truncated to `max_row_count`."""
        parts = (self.table, self.row_count, self.metric, self.alpha, self.flags, "piped" * self.is_piped)
        text = f"{' '.join(map(str, parts))} {f'max{max_row_count}' if max_row_count else ''} seed{self.seed}"
        return re.sub(r"[^\w.]+", "-", text)

    def load_case(self, options: argparse.Namespace) -> Case:
        """Load the job's table, under the --data and --max-rows of `options`."""
        limit = options.max_rows or sys.maxsize
        row_counts = (min(count, limit) for count in (self.row_count, self.test_row_count))
        return load_case(self.table, self.seed, options.data, *row_counts).map_frames(
            lambda frame: frame.sample(limit, random_state=0) if len(frame) > limit else frame
        )


@dataclass(frozen=True)
class ModelResult:
    """A model's `loss` on a file, with its `standard_error`. The rest is of its fits on all rows."""

    loss: float
    standard_error: float
    baseline_error: float
    fit_cpu_seconds: float
    model_bytes: int | None
    accuracy: float | None


@dataclass(frozen=True)
class JobResult:
    """The `report` of a `job`, what it used, the CPU time of start-up alone, and the result of each model."""

    job: Job
    report: dict[str, Any]
    usage: Usage
    startup_cpu_seconds: float
    models: dict[str, ModelResult]

    @property
    def byte_count(self) -> int:
        return self.report["bytes_out"]

    def compute_cost(self, model_name: str = "lightgbm") -> float:
        """Compute the CPU time beyond start-up, in fits of `model_name` on all rows."""
        return (self.usage.cpu_seconds - self.startup_cpu_seconds) / self.models[model_name].fit_cpu_seconds


def create_job_parser(description: str | None, name: str) -> argparse.ArgumentParser:
    """Extend `create_parser`, with the same parameters, by the options of `run_jobs`."""
    parser = create_parser(description, name)
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, each on one thread")
    return parser


def run_jobs(jobs: Sequence[Job], options: argparse.Namespace) -> list[JobResult]:
    """Run `jobs` under the `options` of `create_job_parser`. If any fails, exit after the others."""
    results = joblib.Parallel(options.jobs, batch_size=1)(
        joblib.delayed(_try_job)(job, options) for job in jobs
    )
    if failure_count := results.count(None):
        sys.exit(
            f"{failure_count} of {len(jobs)} runs failed; the others are in {options.results.directory}."
        )
    return results


def average_losses(results: Sequence[JobResult], model_name: str) -> tuple[float, float]:
    """Compute the mean loss of `model_name` over the seeds in `results`, and its standard error."""
    models = [result.models[model_name] for result in results]
    return fmean(model.loss for model in models), math.hypot(
        *(model.standard_error for model in models)
    ) / len(models)


def format_loss(results: Sequence[JobResult], model_name: str, max_alpha_multiple: float = 1.0) -> str:
    """Format `average_losses`; in bold if two standard errors above `max_alpha_multiple` times α."""
    loss, error = average_losses(results, model_name)
    text = f"{loss:.2%} ± {error:.2%}"
    return f"**{text}**" if loss - 2 * error > max_alpha_multiple * results[0].job.alpha else text


def _try_job(job: Job, options: argparse.Namespace) -> JobResult | None:
    try:
        with threadpool_limits(1):
            result = _run_job(job, options)
    except CommandError as error:
        print(f"{job.build_name(options.max_rows)}: {error}", file=sys.stderr, flush=True)
        return None
    losses = ", ".join(f"{name} {model.loss:.2%}" for name, model in result.models.items())
    summary = f"{result.byte_count:,} bytes in {result.usage.cpu_seconds:.1f} CPU seconds; {losses}"
    print(f"{job.build_name(options.max_rows)}: {summary}", file=sys.stderr, flush=True)
    return result


def _run_job(job: Job, options: argparse.Namespace) -> JobResult:
    store, name = options.results, job.build_name(options.max_rows)
    path, get_case = store.get_path(f"{name}.rdz"), cache(partial(job.load_case, options))
    usage, startup_seconds = store.load_or_measure(
        f"{name}.usage", lambda: _reduce_case(job, get_case(), path)
    )
    report = json.loads(store.get_path(f"{name}.rdz.json").read_text())

    def score_file(model_name: str) -> dict[str, Any]:
        case = get_case()
        if report["transforms"]:
            case = case.map_frames(
                lambda frame: reduce_cli.project(frame.reset_index(drop=True), path).to_pandas()
            )
        baseline = score_baseline(case, model_name, job.metric, job.fit_count)
        scores = score_rows(reduce_cli.decode(path).to_pandas(), case, model_name, job.metric, job.fit_count)
        facts = (
            float(baseline.terms.mean()),
            baseline.fit_cpu_seconds,
            baseline.model_bytes,
            baseline.accuracy,
        )
        return asdict(ModelResult(*estimate_loss(scores.terms, baseline.terms), *facts))

    models = {
        model_name: ModelResult(
            **store.load_or_measure(f"{name}.{model_name}", partial(score_file, model_name))
        )
        for model_name in job.model_names
    }
    return JobResult(job, report, Usage(**usage), startup_seconds, models)


def _reduce_case(job: Job, case: Case, output_path: Path) -> tuple[dict[str, Any], float]:
    """Return the usage of the run, and the CPU time of start-up alone."""
    flags = f"--metric {job.metric} --alpha {job.alpha} --seed {job.seed} --jobs 1 {job.flags}"
    arguments = f"in.parquet {shlex.join(case.problem.build_flags())} {flags}"
    stages = (
        f"downsample {arguments} | reduce quantize --jobs 1 | reduce encode"
        if job.is_piped
        else f"all {arguments}"
    )
    with tempfile.TemporaryDirectory() as directory:
        case.train.to_parquet(Path(directory, "in.parquet"), index=False)
        usage = measure_command(
            f"reduce {stages} --overwrite -o {shlex.quote(str(output_path))}", Path(directory)
        )
    return asdict(usage), measure_command(build_python_command(STARTUP_CODE)).cpu_seconds
