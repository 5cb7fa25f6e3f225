"""Replays `beijing` as twelve stations that send a file each month, or each night, under one plan."""

import lzma
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

import reduce_cli
from benchmarks import faults
from benchmarks.cases import Case, load_case, read_public_table
from benchmarks.processes import build_python_command, measure_command
from benchmarks.results import ResultStore, create_parser, format_table
from benchmarks.scoring import estimate_loss, score_baseline, score_rows
from reduce_cli.plans.apply import find_drift
from reduce_cli.plans.reader import read_plan

type Files = Mapping[str, pd.DataFrame]  # by name
type Figures = dict[str, Any]

TABLE, ALPHA = "beijing", 0.02
FIRST_YEAR, FIRST_MONTH, REVISION_MONTH_INDEX = 2013, 3, 24
# Each station's pilot is this fraction of its first year. The revision adds one of the second year.
PILOT_FRACTIONS = (1 / 4, 1 / 8)
TIMED_ROW_COUNT, TIMED_FILE_COUNT = 650, 40
FIT_COUNT = 6  # on each side; one fit's error scatters by half of the margin
PARQUET_READERS = frozendict(
    files="pa.concat_tables(map(pq.read_table, Path(sys.argv[1]).iterdir()))",
    directory="pq.read_table(sys.argv[1], use_threads=False)",
)


read_cached_plan = cache(read_plan)


def compute_month_indices(rows: pd.DataFrame) -> pd.Series:
    return (rows["year"] - FIRST_YEAR) * 12 + rows["month"] - FIRST_MONTH


def split_files(rows: pd.DataFrame, *period_columns: str) -> Files:
    """Split `rows` by station and by `period_columns`, under names that sort by time."""
    groups = rows.groupby([*period_columns, "station"])
    return {"-".join(f"{part:0>2}" for part in key): file.reset_index(drop=True) for key, file in groups}


def count_xz_bytes(files: Files) -> int:
    texts = (rows.to_csv(index=False, float_format="%.10g") for rows in files.values())
    return sum(len(lzma.compress(text.encode())) for text in texts)


def count_rdz_bytes(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.glob("*.rdz"))


@dataclass(frozen=True)
class Replay:
    """Every file that a step writes stays in `store`, so that an interrupted run resumes."""

    store: ResultStore
    data_path: Path
    seed: int
    max_row_count: int | None

    @cached_property
    def case(self) -> Case:
        return load_case(TABLE, self.seed, self.data_path).map_frames(lambda rows: rows[: self.max_row_count])

    @cached_property
    def monthly_files(self) -> Files:
        return split_files(self.case.train, "year", "month")

    @cached_property
    def nightly_files(self) -> Files:
        """The second year, with all its rows."""
        rows = read_public_table(TABLE, self.data_path)[: self.max_row_count][list(self.case.train)]
        return split_files(rows[compute_month_indices(rows) // 12 == 1], "year", "month", "day")

    def write_files(self, name: str, files: Files, reduce_rows: Callable[[pd.DataFrame], Any]) -> Path:
        """Save `reduce_rows` of each of `files` that the directory `name` still lacks."""
        directory = self.store.get_path(name)
        directory.mkdir(exist_ok=True)
        for file_name, rows in files.items():
            if not (path := directory / f"{file_name}.rdz").exists():
                reduce_rows(rows).save(path, report=False)
        return directory

    def write_pilots(self, year_index: int) -> list[Path]:
        rows = self.case.train[compute_month_indices(self.case.train) // 12 == year_index]
        sample = rows.sample(frac=PILOT_FRACTIONS[year_index], random_state=self.seed).sort_index()
        encode_rows = partial(reduce_cli.encode, jobs=1)
        return sorted(self.write_files(f"pilots{year_index}", split_files(sample), encode_rows).iterdir())

    def write_plan(self, name: str, pilots: Any, **settings: Any) -> Path:
        if not (path := self.store.get_path(f"{name}.plan.json")).exists():
            problem = {"target": self.case.problem.target, "alpha": ALPHA, "seed": self.seed, "jobs": 1}
            reduce_cli.plan(pilots, **problem, **settings).save(path)
        return path

    @cached_property
    def monthly_plans(self) -> tuple[Path, Path]:
        pilots = self.write_pilots(0)
        first = self.write_plan("first", pilots, expect_rows=len(self.case.train))
        return first, self.write_plan("revised", pilots + self.write_pilots(1), revise=first)

    def get_monthly_plan(self, rows: pd.DataFrame) -> Path:
        return self.monthly_plans[int(compute_month_indices(rows).iloc[0] >= REVISION_MONTH_INDEX)]

    def write_months(self, name: str, files: Files) -> Path:
        return self.write_files(
            name, files, lambda rows: reduce_cli.reduce(rows, plan=self.get_monthly_plan(rows), jobs=1)
        )

    def write_nights(self) -> Path:
        row_count = sum(map(len, self.nightly_files.values()))
        plan = self.write_plan("nightly", self.write_pilots(0), expect_rows=row_count)
        return self.write_files("nights", self.nightly_files, partial(reduce_cli.reduce, plan=plan, jobs=1))


def measure_monthly_bytes(replay: Replay) -> Figures:
    parts = {
        "files": count_rdz_bytes(replay.write_months("months", replay.monthly_files)),
        "pilots": sum(path.stat().st_size for index in (0, 1) for path in replay.write_pilots(index)),
        "plans": sum(path.stat().st_size for path in replay.monthly_plans),
    }
    xz_bytes = count_xz_bytes(replay.monthly_files)
    return {
        f"Bytes of {len(replay.monthly_files)} monthly files": ", ".join(
            f"{name} {count:,}" for name, count in (parts | {"xz": xz_bytes}).items()
        ),
        "xz over files, pilots and plans (at least 2.5)": f"{xz_bytes / sum(parts.values()):.2f}",
    }


def measure_margin(replay: Replay) -> Figures:
    merged = reduce_cli.merge(replay.write_months("months", replay.monthly_files))
    scores = score_rows(merged.table.to_pandas(), replay.case, "lightgbm", fit_count=FIT_COUNT)
    baseline = score_baseline(replay.case, "lightgbm", fit_count=FIT_COUNT)
    loss, standard_error = estimate_loss(scores.terms, baseline.terms)
    return {
        "Loss that the merge states": f"{merged.report['loss']['upper']:.2%}",
        f"Loss of LightGBM (at most {ALPHA:.0%})": f"{loss:.2%} ± {standard_error:.2%}",
    }


def list_drifted_columns(rows: pd.DataFrame, plan_path: Path) -> set[str]:
    """List what `reduce all --plan` would flag, without the time to encode `rows`."""
    return set(find_drift(read_cached_plan(plan_path), pa.Table.from_pandas(rows, preserve_index=False)))


def measure_false_flags(replay: Replay) -> Figures:
    counts = np.zeros(2, int)
    for rows in replay.monthly_files.values():
        if names := list_drifted_columns(rows, replay.get_monthly_plan(rows)):
            counts[int(all(faults.has_outage(rows[name]) for name in names))] += 1
    return {
        "Unaltered files flagged falsely (at most 1%)": f"{counts[0]} of {len(replay.monthly_files)}",
        "Unaltered files flagged for a real outage": int(counts[1]),
    }


def measure_faults(replay: Replay) -> Figures:
    """A fault counts as flagged only if one of its own columns is."""
    rng, figures = np.random.default_rng(replay.seed), {}
    pilots = [
        faults.add_idle_column(reduce_cli.read(path).to_pandas(), rng) for path in replay.write_pilots(0)
    ]
    # Drift does not depend on the learner, and this one plans in seconds.
    idle_plan = replay.write_plan("idle", pilots, expect_rows=len(replay.case.train), learner="linear")
    assert faults.IDLE_COLUMN in read_plan(idle_plan).dropped_columns
    files = list(replay.monthly_files.values())
    for label, inject_fault in faults.FAULTS.items():
        flagged_count = 0
        for rows in files:
            altered, names = inject_fault(rows, rng)
            plan = idle_plan if faults.IDLE_COLUMN in names else replay.get_monthly_plan(rows)
            flagged_count += not list_drifted_columns(altered, plan).isdisjoint(names)
        figures[f"{label} (at least 90%)"] = f"{flagged_count / len(files):.1%} of {len(files)}"
    return figures


def measure_decoding(replay: Replay) -> Figures:
    rows, starts = replay.case.train, TIMED_ROW_COUNT * np.arange(TIMED_FILE_COUNT)
    files = {str(start): rows[start : start + TIMED_ROW_COUNT] for start in starts[starts < len(rows)]}
    directory, seconds = replay.write_months("timed", files), []
    for _ in range(3):  # the first also loads the compiled decoder
        start_time = time.process_time()
        reduce_cli.merge(directory, allow_unverified=True)
        seconds.append((time.process_time() - start_time) / len(files))
    return {f"Merge, per file of {TIMED_ROW_COUNT} rows (at most 10 ms)": f"{1e3 * min(seconds):.1f} ms"}


def measure_nightly_bytes(replay: Replay) -> Figures:
    rdz_bytes, xz_bytes = count_rdz_bytes(replay.write_nights()), count_xz_bytes(replay.nightly_files)
    return {
        f"Bytes of {len(replay.nightly_files):,} nightly files": f"files {rdz_bytes:,}, xz {xz_bytes:,}",
        "xz over nightly files (at least 2)": f"{xz_bytes / rdz_bytes:.2f}",
    }


def measure_nightly_merge(replay: Replay) -> Figures:
    directory = replay.store.get_path("parquet")
    directory.mkdir(exist_ok=True)
    for name, rows in replay.nightly_files.items():
        rows.to_parquet(directory / f"{name}.parquet", index=False)
    command = f"reduce merge {replay.write_nights().name} --overwrite -o merged.parquet"
    merge_seconds = measure_command(command, replay.store.directory).cpu_seconds
    figures = {"CPU time of the nightly merge": f"{merge_seconds:.1f} s"}
    for name, statement in PARQUET_READERS.items():
        code = f"import sys, pyarrow as pa, pyarrow.parquet as pq; from pathlib import Path; {statement}"
        seconds = measure_command(build_python_command(code, str(directory))).cpu_seconds
        label = f"Merge over reading the Parquet {name} (at most 5)"
        figures[label] = f"{merge_seconds / seconds:.2f}, of {seconds:.1f} s"
    return figures


STEPS: Mapping[str, Callable[[Replay], Figures]] = frozendict(
    monthly_bytes=measure_monthly_bytes,
    margin=measure_margin,
    false_flags=measure_false_flags,
    faults=measure_faults,
    decoding=measure_decoding,
    nightly_bytes=measure_nightly_bytes,
    nightly_merge=measure_nightly_merge,
)


def main() -> None:
    parser = create_parser(__doc__, "sites")
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    store = ResultStore(options.results.get_path(f"seed{options.seed}"))
    replay, figures = Replay(store, options.data, options.seed, options.max_rows), {}
    for name in options.steps:
        figures |= store.load_or_measure(name, partial(STEPS[name], replay))
    print(format_table({"Figure": label, "Measured": value} for label, value in figures.items()))


if __name__ == "__main__":
    main()
