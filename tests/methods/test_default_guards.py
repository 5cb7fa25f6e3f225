"""What holds without any flag: the guards on skill and on rare classes, and new entities and later rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from tests.data.tables import (
    generate_classification,
    generate_regression,
    join_notes,
    measure_error,
    measure_loss,
    reduce_frame,
)


def test_skill_guard_keeps_a_weak_signal_and_says_that_it_decided_the_size():
    table, fresh = generate_regression(6_000, noise=8), generate_regression(200_000, seed=1, noise=8)
    guarded, report = reduce_frame(table, alpha=0.1, max_skill_loss=0.1, all_rows=True)
    unguarded_report = reduce_frame(table, alpha=0.1, max_skill_loss=1, all_rows=True)[1]
    assert "(--max-skill-loss), which decided the size" in join_notes(report) and report["skill_lost"] <= 0.1
    assert "--max-skill-loss" not in join_notes(unguarded_report)
    assert unguarded_report["bytes_out"] < report["bytes_out"]
    baseline_error = measure_error(table, fresh)
    assert (measure_error(guarded, fresh) - baseline_error) / (fresh["y"].var() - baseline_error) <= 0.2


def generate_defects(row_count, seed=0):
    """Only the feature `unrelated` detects the rare class, so the overall error hardly depends on it."""
    table, rng = generate_classification(row_count, seed), np.random.default_rng([seed, 1])
    table.loc[rng.random(row_count) < expit(2.2 * table["unrelated"] - 6.5), "y"] = "defect"
    return table


def test_class_guard_keeps_a_rare_class_detectable_and_says_that_it_decided_the_size():
    table, fresh = generate_defects(5_000), generate_defects(60_000, seed=1)
    guarded, report = reduce_frame(table, alpha=0.6, all_rows=True)
    unguarded_report = reduce_frame(table, alpha=0.6, all_rows=True, max_class_loss=1)[1]
    assert "(--max-class-loss), which decided the size" in join_notes(report)
    assert "--max-class-loss" not in join_notes(unguarded_report)
    assert unguarded_report["bytes_out"] < report["bytes_out"]
    reduced_precision, baseline_precision = (
        1 - measure_error(train, fresh, metric="average-precision") for train in (guarded, table)
    )
    assert reduced_precision >= 0.6 * baseline_precision


def test_no_class_disappears_and_the_fractions_stay():
    table = generate_classification(3_000)
    table.loc[17, "y"] = "single"
    reduced, report = reduce_frame(table, alpha=0.1)
    assert len(reduced) < 1_500 and set(reduced["y"]) == set(report["loss_by_class"]) == set(table["y"])
    assert (reduced["y"] == "high").mean() == pytest.approx(
        (table["y"] == "high").mean(), abs=2 / len(reduced)
    )


def generate_stores(format_id, seed):
    """Each seed gives 80 new stores. Their id explains their floor area, which explains their sales."""
    rng, stores = np.random.default_rng(seed), np.repeat(np.arange(80), 40)
    area, store_effects = rng.normal(size=(2, 80))[:, stores]
    table = pd.DataFrame(
        {"store": format_id(stores + 80 * seed), "area": area, "price": rng.normal(size=3_200)}
    )
    return table.assign(y=2 * area + store_effects / 2 - table["price"] + rng.normal(size=3_200))


@pytest.mark.parametrize(
    ("learner", "format_id"),
    [("linear", lambda ids: np.char.add("s", ids.astype(str))), ("lightgbm", lambda ids: ids)],
    ids=["text", "integer"],
)
def test_file_serves_new_entities(learner, format_id):
    table = generate_stores(format_id, 0)
    fresh = pd.concat([generate_stores(format_id, seed) for seed in range(1, 9)])
    reduced, report = reduce_frame(table, learner, alpha=0.1)
    assert report["holdout"]["inferred_entities"] == ["store"] and report["bytes_out"] < 4 * len(table)
    assert "area" in reduced and measure_loss(reduced, table, fresh, learner) <= 0.2


def generate_seasons(start_day, day_count):
    """The date explains the temperature on the days that were seen, and on no later one."""
    rng, days = np.random.default_rng(start_day), np.repeat(np.arange(start_day, start_day + day_count), 40)
    temperature = np.sin(days / 3) + rng.normal(size=len(days)) / 20
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, unit="D")
    table = pd.DataFrame({"date": dates, "temperature": temperature, "price": rng.normal(size=len(days))})
    return table.assign(y=3 * temperature - table["price"] + rng.normal(size=len(days)))


def test_file_serves_later_rows():
    table = generate_seasons(0, 75)
    reduced, report = reduce_frame(table, "lightgbm", alpha=0.1)
    assert report["holdout"]["inferred_times"] == ["date"] and report["bytes_out"] < 4 * len(table)
    assert measure_loss(reduced, table, generate_seasons(75, 300), "lightgbm") <= 0.15


def test_independent_rows_turns_the_inference_off():
    table = generate_stores(lambda ids: ids, 0).assign(date=generate_seasons(0, 80)["date"].to_numpy())
    holdouts = [
        reduce_frame(table, all_rows=True, independent_rows=value)[1]["holdout"] for value in (False, True)
    ]
    assert [bool(holdout["inferred_entities"] or holdout["inferred_times"]) for holdout in holdouts] == [1, 0]


@pytest.mark.parametrize(
    ("keyword", "basis"), [("group", "unseen groups of date"), ("time", "latest rows by date")]
)
def test_named_holdout_defines_the_loss(keyword, basis):
    report = reduce_frame(generate_seasons(0, 75), alpha=0.1, **{keyword: "date"})[1]
    assert basis in report["loss"]["basis"] and 0 < report["loss"]["upper"] <= 0.1
