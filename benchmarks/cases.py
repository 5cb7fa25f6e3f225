"""The benchmark tables, each split into rows to reduce and test rows that `reduce` never sees."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
lazy from sklearn.datasets import fetch_covtype

import reduce_cli
from benchmarks import generators


@dataclass(frozen=True)
class Problem:
    """What is predicted from a table, and the columns with a special role."""

    target: str = "y"
    is_classification: bool = False
    excluded_columns: tuple[str, ...] = ()  # they leak the target or identify the row
    group_column: str | None = None
    weight_column: str | None = None

    @property
    def task(self) -> str:
        return "classification" if self.is_classification else "regression"

    def build_flags(self) -> list[str]:
        """Build the flags that state the problem to `reduce`."""
        values = {
            "target": self.target,
            "task": self.task,
            "group": self.group_column,
            "weight": self.weight_column,
        }
        return [f"--{name}={value}" for name, value in values.items() if value]


@dataclass(frozen=True)
class Case:
    problem: Problem
    train: pd.DataFrame
    test: pd.DataFrame

    def map_frames(self, function: Callable[[pd.DataFrame], pd.DataFrame]) -> Case:
        """Apply `function` to the training rows and to the test rows."""
        return replace(self, train=function(self.train), test=function(self.test))


PUBLIC_TABLES = frozendict(
    adult=Problem("income", True),
    bank_marketing=Problem("y", True, ("duration",)),
    beijing=Problem("PM2.5", False, ("time",)),
    california_housing=Problem("median_house_value"),
    covertype=Problem("Cover_Type", True),
    diamonds=Problem("price"),
    flights=Problem("arr_delay", False, ("arr_time", "air_time", "tailnum", "time_hour")),
    magic=Problem("class", True),
    taxi_green_1m=Problem("fare_amount", False, ("total_amount", "tip_amount", "ehail_fee")),
)
PAPER_TABLES = frozendict(normal=Problem(), waveform=Problem(is_classification=True))
GENERATED_TABLES = frozendict(
    additive=(generators.generate_additive, Problem()),
    churn=(generators.generate_churn, Problem(is_classification=True)),
    failures=(generators.generate_failures, Problem(weight_column="exposure")),
    grouped=(generators.generate_grouped, Problem(group_column="site")),
    heavy_tails=(generators.generate_heavy_tails, Problem()),
    loans=(generators.generate_loans, Problem(is_classification=True)),
    nonlinear=(generators.generate_nonlinear, Problem()),
    rents=(generators.generate_rents, Problem()),
    wide=(generators.generate_wide, Problem()),
)


def load_case(
    name: str,
    seed: int = 0,
    data_path: Path | None = None,
    row_count: int = 100_000,
    test_row_count: int = 100_000,
) -> Case:
    """Load a public table, with a random fifth as test rows, or generate a table.

    Args:
        name: The table. "covertype21" is Covertype with class frequencies in place of its soil columns.
        seed: Decides the split, or the generated rows.
        data_path: The directory of public tables as NAME.parquet, or the one file that is needed.
        row_count: The training rows of a generated table.
        test_row_count: Its test rows.
    """
    if name == "covertype21":
        return _encode_soil(load_case("covertype", seed, data_path))
    if name in PUBLIC_TABLES:
        problem = PUBLIC_TABLES[name]
        frame = read_public_table(name, data_path).drop(columns=list(problem.excluded_columns))
        frame = frame[frame[problem.target].notna()]
        is_test = np.random.default_rng(seed).permutation(len(frame)) < len(frame) // 5
        return Case(problem, frame[~is_test], frame[is_test])
    if name in PAPER_TABLES:
        problem = PAPER_TABLES[name]
        frame = reduce_cli.generate(name, rows=row_count + test_row_count, seed=seed).to_pandas()
    else:
        generate_frame, problem = GENERATED_TABLES[name]
        frame = generate_frame(np.random.default_rng(seed), row_count + test_row_count)
    return Case(problem, frame[:row_count], frame[row_count:])


def read_public_table(name: str, data_path: Path | None) -> pd.DataFrame:
    """Read every row and column of the table `name`. `data_path` is as for `load_case`."""
    if data_path is None:
        if name != "covertype":
            raise FileNotFoundError(f"{name} is a public table; give --data, or DATA= to make.")
        return fetch_covtype(as_frame=True).frame.astype("int64")
    if data_path.is_dir():
        return pd.read_parquet(data_path / f"{name}.parquet")
    return reduce_cli.read(data_path).to_pandas()


def _encode_soil(case: Case) -> Case:
    """Give the 21 features of Vucetic and Obradovic: each soil type becomes its seven class frequencies."""
    names = [name for name in case.train if name.startswith("Soil_Type")]
    frequencies = pd.crosstab(
        case.train[names].idxmax(axis=1), case.train[case.problem.target], normalize="index"
    )
    frequencies.columns = [f"soil_class{index}" for index in range(frequencies.shape[1])]

    def encode_rows(rows: pd.DataFrame) -> pd.DataFrame:
        encoded = frequencies.reindex(rows[names].idxmax(axis=1), fill_value=0.0).set_axis(rows.index)
        return pd.concat([rows.drop(columns=names), encoded], axis=1)

    return case.map_frames(encode_rows)
