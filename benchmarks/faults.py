"""Sensor faults to inject into one file of `beijing`. Each returns the altered rows and columns."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

type Alteration = tuple[pd.DataFrame, tuple[str, ...]]

POLLUTANTS = ("PM2.5", "PM10", "SO2", "NO2", "CO", "O3")
SENSORS = (*POLLUTANTS, "TEMP", "PRES", "DEWP", "WSPM")  # without RAIN, which is 0 for whole months
# The column, and the factor and offset of its other usual unit
UNITS = (
    *((name, 1e-3, 0) for name in ("PM2.5", "PM10", "CO")),  # mg/m³
    *(("SO2", 0.382, 0), ("NO2", 0.532, 0), ("O3", 0.510, 0)),  # ppb
    *(("TEMP", 1.8, 32), ("DEWP", 1.8, 32)),  # °F
    ("PRES", 0.1, 0),  # kPa
    ("WSPM", 3.6, 0),  # km/h
)
SENTINELS, SENTINEL_FRACTIONS = (-999, -9_999, 99_999), (0.05, 0.25, 1.0)
IDLE_COLUMN, IDLE_DEVIATION = "spare", 0.01  # a plan drops no column of `beijing`, so this noise is added
# A file has a real outage if a sensor lacks this fraction of its rows, or repeats one value through it.
OUTAGE_FRACTION = 0.2


def change_unit(rows: pd.DataFrame, rng: np.random.Generator) -> Alteration:
    name, factor, offset = _choose_item(UNITS, rng)
    return rows.assign(**{name: (rows[name] * factor + offset).round(3)}), (name,)


def blank_column(rows: pd.DataFrame, rng: np.random.Generator) -> Alteration:
    name = _choose_item(SENSORS, rng)
    return rows.assign(**{name: np.nan}), (name,)


def freeze_column(rows: pd.DataFrame, rng: np.random.Generator) -> Alteration:
    """Repeat a sensor's last value from a row in the first half of the file on."""
    name, is_live = _choose_item(SENSORS, rng), np.arange(len(rows)) <= rng.integers(len(rows) // 2)
    return rows.assign(**{name: rows[name].bfill().where(is_live).ffill()}), (name,)


def insert_sentinel(rows: pd.DataFrame, rng: np.random.Generator) -> Alteration:
    name, is_altered = (
        _choose_item(SENSORS, rng),
        rng.random(len(rows)) < _choose_item(SENTINEL_FRACTIONS, rng),
    )
    return rows.assign(**{name: rows[name].mask(is_altered, _choose_item(SENTINELS, rng))}), (name,)


def swap_columns(rows: pd.DataFrame, rng: np.random.Generator) -> Alteration:
    first, second = _choose_item(list(combinations(SENSORS, 2)), rng)
    return rows.assign(**{first: rows[second], second: rows[first]}), (first, second)


def add_idle_column(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    return rows.assign(**{IDLE_COLUMN: rng.normal(0, IDLE_DEVIATION, len(rows)).round(3)})


def vary_idle_column(rows: pd.DataFrame, rng: np.random.Generator) -> Alteration:
    deviation = IDLE_DEVIATION * _choose_item((10, 100), rng)
    return rows.assign(**{IDLE_COLUMN: rng.normal(0, deviation, len(rows)).round(3)}), (IDLE_COLUMN,)


FAULTS = frozendict(
    {
        "Change of unit": change_unit,
        "Blank column": blank_column,
        "Stuck column": freeze_column,
        "Sentinel": insert_sentinel,
        "Swapped columns": swap_columns,
        "Dropped column varies": vary_idle_column,
    }
)


def has_outage(values: pd.Series) -> bool:
    """Test whether the sensor's `values` are really missing or stuck."""
    present = values.dropna()
    run_length = present.ne(present.shift()).cumsum().value_counts().max() if len(present) else 0
    is_stuck = values.name in SENSORS and run_length >= OUTAGE_FRACTION * len(values)
    return bool(is_stuck or values.isna().mean() >= OUTAGE_FRACTION)


def _choose_item[T](items: Sequence[T], rng: np.random.Generator) -> T:
    return items[rng.integers(len(items))]
