"""--max-bytes, and tables beyond --memory in miniature."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import reduce_cli
from reduce_cli.errors import MarginError
from reduce_cli.parallel import LIBRARY_BYTES
from reduce_cli.pipeline import stages
from tests.data.tables import (
    generate_classification,
    generate_regression,
    get_keywords,
    join_notes,
    measure_loss,
    reduce_frame,
)

TABLE = generate_regression(1_500)
SMALL_MEMORY = LIBRARY_BYTES + 5_000_000


@pytest.mark.parametrize(("learner", "limits"), [("linear", (90, 3_000)), ("lightgbm", (400, 5_000))])
def test_file_fits_max_bytes_and_promises_the_loss_that_was_measured(learner, limits):
    reports = [reduce_frame(TABLE, learner, alpha=None, max_bytes=limit)[1] for limit in limits]
    for limit, report in zip(limits, reports, strict=True):
        assert limit / 3 < report["bytes_out"] <= limit
        assert report["loss"]["upper"] <= report["alpha"] <= max(report["loss"]["upper"], 0) + 0.001
    assert reports[0]["loss"]["upper"] > reports[1]["loss"]["upper"]


def test_table_that_fits_max_bytes_is_kept_exactly():
    pd.testing.assert_frame_equal(reduce_frame(TABLE, max_bytes=10**6, keep_order=True)[0], TABLE)


def test_max_bytes_that_misses_a_stated_alpha_is_refused():
    with pytest.raises(MarginError, match="raise --max-bytes or --alpha"):
        reduce_frame(TABLE, max_bytes=250, alpha=1e-6)


@pytest.mark.parametrize(("row_count", "keywords"), [(500, {}), (500, {"all_rows": True}), (50, {})])
def test_impossible_max_bytes_is_refused_with_a_size_that_works(row_count, keywords):
    with pytest.raises(MarginError, match="--max-bytes") as raised:
        reduce_frame(TABLE[:row_count], alpha=None, max_bytes=20, **keywords)
    limit = int(re.search(r"to (\d+)", str(raised.value))[1])
    assert reduce_frame(TABLE[:row_count], alpha=None, max_bytes=limit, **keywords)[1]["bytes_out"] <= limit


def test_flat_learning_curve_needs_only_the_rows_that_fit():
    table = generate_regression(50_000)
    reduced, report = reduce_frame(table, alpha=0.03, memory=SMALL_MEMORY)
    assert report["loss"]["confidence"] is None and "extrapolated" in report["loss"]["basis"]
    assert len(reduced) < 3_000 and measure_loss(reduced, table, generate_regression(50_000, seed=1)) <= 0.04


def generate_wide(row_count, seed=0):
    x = np.random.default_rng(seed).normal(size=(row_count, 21))
    return pd.DataFrame(x[:, 1:]).add_prefix("x").assign(y=x[:, 0] + 0.3 * x[:, 1:].sum(axis=1))


def test_falling_learning_curve_keeps_more_rows_than_fit():
    table = generate_wide(25_000)
    reduced, report = reduce_frame(table, alpha=0.01, memory=SMALL_MEMORY)
    working_row_count = int(re.search(r"on ([\d,]+) of", report["loss"]["basis"])[1].replace(",", ""))
    assert len(reduced) > working_row_count and "still falls" in join_notes(report)
    assert measure_loss(reduced, table, generate_wide(50_000, seed=1)) <= 0.013


@pytest.mark.parametrize("alpha", [0.05, 0.001], ids=["flat", "falling"])
def test_files_and_row_groups_do_not_change_the_bytes(tmp_path, alpha):
    table = pa.table(generate_regression(15_000).assign(kind=lambda rows: np.where(rows["a"] > 1, "p", "q")))
    pq.write_table(table, tmp_path / "whole.parquet")
    (tmp_path / "parts").mkdir()
    for index, (start, stop) in enumerate([(0, 7), (7, 4_321), (4_321, 15_000)]):
        pq.write_table(table[start:stop], tmp_path / "parts" / f"{index}.parquet", row_group_size=999)
    whole, parts = (
        reduce_cli.reduce(tmp_path / name, **get_keywords(alpha=alpha, memory=SMALL_MEMORY))
        for name in ("whole.parquet", "parts")
    )
    assert whole.bytes == parts.bytes and whole.report["loss"]["confidence"] is None


def test_class_too_rare_for_the_working_rows_is_kept():
    table = generate_classification(20_000)
    table.loc[19_999, "y"] = "single"
    reduced, _ = reduce_frame(table, alpha=0.1, memory=LIBRARY_BYTES + 2_000_000)
    assert set(reduced["y"]) == {"high", "low", "single"} and len(reduced) < 10_000


def test_all_rows_and_weights_survive_beyond_memory():
    table = generate_regression(20_000).assign(exposure=np.arange(20_000) % 3 / 2)
    reduced, _ = reduce_frame(table, memory=SMALL_MEMORY, weight="exposure", all_rows=True, keep_order=True)
    assert reduced["exposure"].equals(table["exposure"]) and reduced["a"].nunique() < 1_000
    weighted, _ = reduce_frame(table, memory=SMALL_MEMORY, weight="exposure", weighted=True)
    assert ((weighted["sample_weight"] == 0) == (weighted["exposure"] == 0)).all() and len(weighted) < 10_000


def test_first_sample_of_a_large_table_suffices_only_where_the_curve_is_flat(monkeypatch):
    monkeypatch.setattr(stages, "LARGE_TABLE_ROW_COUNT", 5_000)
    monkeypatch.setattr(stages, "DIFFERENTIABLE_FIRST_ROW_COUNT", 1_500)
    table = generate_regression(6_000)
    assert [reduce_frame(table, alpha=alpha)[1]["loss"]["confidence"] for alpha in (0.1, 0.001)] == [
        None,
        0.95,
    ]
