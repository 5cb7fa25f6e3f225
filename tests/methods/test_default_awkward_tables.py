"""Columns and tables that break naive quantizers and samplers."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import reduce_cli
from tests.data.tables import (
    generate_regression,
    get_keywords,
    join_notes,
    measure_error,
    measure_loss,
    reduce_frame,
)

ROW_COUNT = 2_000
FIRST_ID = 2**62


def generate_awkward_table():
    rng = np.random.default_rng(0)
    sparse = np.where(rng.random(ROW_COUNT) < 0.8, 0, rng.exponential(2, ROW_COUNT))
    incomplete, reading, extreme, noise = rng.normal(size=(4, ROW_COUNT))
    pair, flag = rng.integers(2, size=(2, ROW_COUNT))
    small, steps, hours = (rng.integers(limit, size=ROW_COUNT) for limit in (256, 4, 5_000))
    y = sparse + incomplete + reading + pair + flag + steps + small / 80 + hours / 1_500 + extreme + noise
    incomplete[:90], extreme[100] = np.repeat([np.nan, np.inf, -np.inf], 30), 1e300
    columns = {
        "id": np.arange(ROW_COUNT) + FIRST_ID,
        "sparse": sparse,
        "pair": np.where(pair, 0.1, 0.1000001),
        "flag": pa.array(flag > 0, mask=rng.random(ROW_COUNT) < 0.02),
        "incomplete": pa.array(incomplete, mask=np.arange(ROW_COUNT) // 30 == 3),
        "extreme": extreme,
        "reading": np.where(rng.random(ROW_COUNT) < 0.05, -999, reading),
        "offset": 1e9 + steps * 1e-3,
        "small": pa.array(small, pa.uint8()),
        "when": pa.array(1_700 * 10**15 + hours * 3_600 * 10**9, pa.timestamp("ns", "UTC")),
        "money": pa.array([Decimal(int(cents)) / 100 for cents in rng.integers(10**4, size=ROW_COUNT)]),
        "token": np.char.add("user ", rng.permutation(ROW_COUNT).astype(str)),
        "constant": np.ones(ROW_COUNT),
        "empty": pa.nulls(ROW_COUNT, pa.float64()),
        "empty_text": pa.nulls(ROW_COUNT, pa.string()),
    }
    return pa.table(columns | {"y": y})


TABLE = generate_awkward_table()


@pytest.fixture(scope="module", params=["linear", "lightgbm"])
def keywords(request):
    return get_keywords(request.param, alpha=0.1, keep=["id"], independent_rows=True)


@pytest.fixture(scope="module")
def quantized(keywords):
    return reduce_cli.quantize(TABLE, all_columns=True, **keywords).table


def test_columns_are_quantized_and_keep_their_types(quantized):
    assert quantized.schema == TABLE.schema
    assert all(len(quantized[name].unique()) < 300 for name in ("sparse", "incomplete", "when", "money"))


def test_zeros_and_few_close_values_stay_apart(quantized):
    assert pc.equal(quantized["sparse"], 0).equals(pc.equal(TABLE["sparse"], 0))
    assert all(quantized[name].equals(TABLE[name]) for name in ("pair", "flag"))
    assert len(quantized["offset"].unique()) >= 4


def test_missing_and_infinite_values_never_become_numbers(quantized):
    before, after = TABLE["incomplete"], quantized["incomplete"]
    assert after.is_null().equals(before.is_null()) and np.isfinite(after.to_numpy()[120:]).all()
    np.testing.assert_array_equal(after.to_numpy()[:120], before.to_numpy()[:120])


@pytest.mark.parametrize(("name", "outlier"), [("extreme", 1e300), ("reading", -999)])
def test_outlier_or_sentinel_stays_exact_and_does_not_coarsen_the_rest(quantized, name, outlier):
    before, after = TABLE[name].to_numpy(), quantized[name].to_numpy()
    assert ((after == outlier) == (before == outlier)).all()
    assert np.corrcoef(after[before != outlier], before[before != outlier])[0, 1] > 0.7


def test_useless_columns_are_dropped_and_a_kept_id_names_real_rows(keywords):
    result = reduce_cli.reduce(TABLE, **keywords)
    reduced, dropped_names = result.table, set(result.report["dropped_columns"])
    assert {"token", "constant", "empty", "empty_text"} <= dropped_names
    assert dropped_names == set(TABLE.column_names) - set(reduced.column_names)
    assert all(TABLE.schema.field(field.name) == field for field in reduced.schema)
    assert len(reduced["id"].unique()) == reduced.num_rows
    assert np.corrcoef(TABLE["y"].take(reduced["id"].to_numpy() - FIRST_ID), reduced["y"])[0, 1] > 0.9


def test_one_extreme_value_excuses_no_loss():
    table = generate_regression(3_000)
    table.loc[5, "unrelated"] = 1e300
    reduced, _ = reduce_frame(table, alpha=0.02)
    assert len(reduced) < 1_500
    assert measure_loss(reduced, table, generate_regression(30_000, seed=1)) <= 0.026


def test_target_without_noise_loses_nothing_that_matters():
    reduced, _ = reduce_frame(generate_regression(1_000, noise=0))
    assert measure_error(reduced, generate_regression(100, seed=1, noise=0)) < 1e-15


@pytest.mark.parametrize("learner", ["linear", "lightgbm"])
def test_target_without_signal_keeps_a_column_and_gets_a_note(learner):
    table = generate_regression(1_500).assign(y=np.random.default_rng(5).normal(size=1_500))
    reduced, report = reduce_frame(table, learner)
    assert 2 <= reduced.shape[1] < 5 and "next to nothing" in join_notes(report)


@pytest.mark.parametrize("learner", ["linear", "lightgbm"])
@pytest.mark.parametrize(
    "transform_table",
    [
        lambda table: table,
        lambda table: table[["y"]].assign(constant=1, empty=np.nan),
        lambda table: table.assign(y=table.index == 7),
        lambda table: table.assign(y=pd.Categorical(table["y"].round().astype(int))),
        lambda table: table.assign(y=table["y"] * 1e-200),
        lambda table: table.assign(sample_weight=1.0 * (table.index < 3)),
    ],
    ids=["plain", "no varying feature", "one positive", "categorical target", "tiny target", "three weights"],
)
def test_two_hundred_rows_give_a_file_within_the_margin(transform_table, learner):
    table = transform_table(generate_regression(200))
    task = "classification" if table["y"].dtype == bool else "regression"
    reduced, report = reduce_frame(table, learner, alpha=0.2, task=task)
    assert report["loss"]["upper"] <= 0.2 and reduced.shape[1] >= 2
    assert reduced["y"].dtype == table["y"].to_numpy().dtype


def test_every_one_of_many_classes_is_kept():
    table = generate_regression(1_200, noise=1)
    table["y"] = pd.qcut(table["y"], 30).cat.codes.astype(str)
    reduced, report = reduce_frame(table, alpha=0.1)
    assert reduced["y"].nunique() == 30 and report["bytes_out"] < 4 * len(table)


def test_two_thousand_columns_are_searched():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((200, 2_000)) < 0.5).add_prefix("x")
    table = table.assign(y=3 * table["x7"] + rng.normal(size=200))
    reduced, report = reduce_frame(table, "lightgbm", alpha=0.5, all_rows=True, params={"num_iterations": 5})
    assert "x7" in reduced and len(report["xi_i"]) == 2_000 and reduced.shape[1] < 1_000


def test_at_most_one_percent_of_the_rows_have_a_merged_category():
    rng, table = np.random.default_rng(0), generate_regression(4_000)
    codes = np.where(np.arange(4_000) % 160, rng.integers(3, size=4_000), np.arange(3, 4_003))
    table = table.assign(city=np.char.add("city ", codes.astype(str)), y=table["y"] + 3 * (codes == 1))
    reduced, report = reduce_frame(table, all_rows=True)
    assert 0 < (reduced["city"] == "(merged)").mean() <= 0.01 and "(merged)" in join_notes(report)


def test_redundant_column_is_dropped_unless_all_columns_are_requested():
    table = generate_regression(3_000)
    table["total"] = table["a"] + table["b"]
    assert len({"a", "b", "total"} & set(reduce_frame(table)[0])) == 2
    assert list(reduce_frame(table, all_columns=True)[0]) == list(table)
