"""The choices that shrink a small file under a plan."""

import numpy as np
import pandas as pd
import pytest

import reduce_cli
from tests.plans.support import create_plan, edit_plan, parse_plan, reduce_rows

STEP = 10


def generate_series(row_count, seed=0):
    rng = np.random.default_rng(seed)
    first, second = (5_000 + 8 * rng.standard_normal((2, row_count)).cumsum(axis=1)).round()
    y = first - second + 100 * rng.standard_normal(row_count)
    return pd.DataFrame({"hour": range(row_count), "x": first, "z": second, "y": y})


@pytest.fixture(scope="module")
def lattice_plan():
    plan = create_plan(generate_series(20), 100_000)
    bins = [{"first": [3_999.5, 3_999.5 + STEP, 4_000, 4_000 + STEP - 1], "count": 200}]
    columns = [column | {"bins": bins * (column["name"] in "xz")} for column in parse_plan(plan)["columns"]]
    return edit_plan(plan, columns=columns)


def test_tiny_files_each_take_one_point_of_every_bin(lattice_plan):
    offsets = []
    for seed in range(12):
        rows = generate_series(24, seed)
        decoded = reduce_rows(rows, lattice_plan).table.to_pandas().sort_values("hour", ignore_index=True)
        assert (decoded["x"] // STEP).equals(rows["x"] // STEP)
        offsets.append(frozenset(decoded["x"] % STEP))
    assert set(offsets) == {frozenset([0]), frozenset([STEP - 1])}


def test_one_of_few_files_takes_both_points(lattice_plan):
    result = reduce_rows(generate_series(100), edit_plan(lattice_plan, expected_rows=1_000))
    assert set(result.table["x"].to_numpy() % STEP) == {0, STEP - 1}


def test_column_stays_exact_where_bins_would_cost_more(lattice_plan):
    rows = generate_series(200).assign(x=lambda rows: rows["x"].round(-2) + 3)
    assert set(reduce_rows(rows, lattice_plan).table["x"].to_pylist()) == set(rows["x"])


def test_rows_keep_their_order_only_where_it_is_smaller(lattice_plan):
    rows = generate_series(400)
    shuffled = rows.sample(frac=1, random_state=0)
    in_order, as_set = reduce_rows(rows, lattice_plan), reduce_rows(shuffled, lattice_plan)
    assert in_order.table["hour"].to_pylist() == list(rows["hour"])
    assert as_set.table["hour"].to_pylist() != list(shuffled["hour"])
    assert len(in_order.bytes) < len(as_set.bytes)


def test_merge_of_tiny_files_can_be_verified(lattice_plan):
    nights = [generate_series(24, seed).assign(hour=lambda rows: rows["hour"] % 12) for seed in range(30)]
    merged = reduce_cli.merge([reduce_rows(rows, lattice_plan) for rows in nights], allow_unverified=True)
    result = reduce_cli.verify(merged, pd.concat(nights), jobs=1)
    assert "the file's own rows" in result["basis"] and abs(result["learners"][0]["estimate"]) < 0.02
