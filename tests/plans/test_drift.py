"""Drift detection on hourly weather, which has seasons, dry days and outages."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from reduce_cli.plans.drift.detection import detect_drift
from reduce_cli.plans.drift.fitting import fit_baselines
from tests.plans.support import convert_to_table


def generate_year(seed):
    rng, times = np.random.default_rng(seed), pd.date_range("2021-01-01", periods=365 * 24, freq="h")
    season = -np.cos(2 * np.pi * times.day_of_year.to_numpy() / 365)
    weather, smog, clouds = lfilter([0.3], [1, -0.95], rng.standard_normal((3, len(times))))
    noise = rng.standard_normal((4, len(times)))
    temperature = 12 + 14 * season + 3 * weather + noise[0]
    columns = {
        "time": times,
        "month": times.month,
        "hour": times.hour,
        "temperature": temperature.round(1),
        "pressure": (1_020 - 0.7 * temperature + 3 * noise[1]).round(1),
        "dust": np.exp(4 + 0.7 * smog + 0.2 * noise[2]).round(),
        "monoxide": np.exp(6.5 + 0.5 * smog + 0.2 * noise[3]).round(),
        "rain": np.maximum(clouds - 1.6, 0).round(1),
        "valve": 0.0,
    }
    rows = pd.DataFrame(columns)
    rows.loc[rng.random(len(rows)) < 0.02, "dust"] = np.nan
    return rows


@pytest.fixture(scope="module")
def baselines():
    return fit_baselines([convert_to_table(generate_year(seed)[seed::5]) for seed in range(4)])


@pytest.fixture(scope="module")
def year():
    return generate_year(10)


def list_findings(baselines, files):
    return [detect_drift(baselines, convert_to_table(rows)) for rows in files]


def split_rows(rows, frequency):
    return [part for _, part in rows.groupby(rows["time"].dt.to_period(frequency))]


@pytest.mark.parametrize("frequency", ["M", "D"])
def test_seasons_and_dry_days_are_not_drift(baselines, year, frequency):
    symptoms = list_findings(baselines, split_rows(year, frequency))
    assert sum(map(bool, symptoms)) <= 0.01 * len(symptoms)


def test_seasons_that_the_pilots_lack_are_not_drift(year):
    winter = fit_baselines([convert_to_table(generate_year(seed)[: 59 * 24]) for seed in range(4)])
    assert not any(list_findings(winter, split_rows(year, "M")))


FAULTS = {
    "unit": ("temperature", lambda rows: (rows["temperature"] * 1.8 + 32).round(2)),
    "similar_unit": ("dust", lambda rows: (rows["dust"] * 0.73).round(2)),
    "small_unit": ("monoxide", lambda rows: rows["monoxide"] / 1_000),
    "blank": ("pressure", lambda rows: np.nan),
    "stuck": ("dust", lambda rows: rows["dust"].dropna().iloc[0]),
    "sentinel": ("temperature", lambda rows: rows["temperature"].mask(rows["hour"] % 6 == 0, -999)),
    "constant_varies": ("valve", lambda rows: rows["hour"] / 24),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_fault_is_attributed_to_its_column(baselines, year, fault):
    name, compute_values = FAULTS[fault]
    files = [rows.assign(**{name: compute_values}) for rows in split_rows(year, "M")]
    assert [list(symptom) for symptom in list_findings(baselines, files)] == [[name]] * 12


@pytest.mark.parametrize("names", [("dust", "monoxide"), ("temperature", "pressure")])
def test_swapped_columns_are_both_flagged(baselines, year, names):
    swapped = year.rename(columns=dict(zip(names, reversed(names), strict=True)))
    assert all(set(names) == set(symptom) for symptom in list_findings(baselines, split_rows(swapped, "M")))


@pytest.mark.parametrize("row_count", [0, 1, 5])
def test_tiny_file_has_no_findings(baselines, year, row_count):
    assert list_findings(baselines, [year[:row_count]]) == [{}]
