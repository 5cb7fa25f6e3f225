"""The default method keeps its margin on fresh rows, for each learner and metric."""

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

import reduce_cli
from reduce_cli.search.line_search import LineSearchResult
from tests.data.tables import (
    generate_classification,
    generate_regression,
    get_keywords,
    join_notes,
    load_table,
    measure_error,
    measure_loss,
    reduce_frame,
)

# One file's loss exceeds its bound in one run of twenty, and a finite test set measures it with noise.
SLACK = 1.3


@pytest.mark.parametrize(
    ("generate_table", "learner", "keywords"),
    [
        (generate_regression, "linear", {"alpha": 0.02}),
        (generate_regression, "linear", {"alpha": 0.02, "weighted": True}),
        (generate_classification, "linear", {"alpha": 0.05}),
        (generate_regression, "lightgbm", {"alpha": 0.05}),
        (generate_classification, "lightgbm", {"alpha": 0.08, "weighted": True}),
        (generate_regression, "xgboost", {"alpha": 0.05}),
        (generate_regression, "boosting", {"alpha": 0.05}),
        (generate_regression, "forest", {"alpha": 0.1}),
        (generate_regression, "mlp", {"alpha": 0.05, "all_rows": True}),
    ],
)
def test_margin_holds_on_fresh_rows(generate_table, learner, keywords):
    alpha, fresh, losses = keywords["alpha"], generate_table(30_000, seed=1), []
    for seed in (0, 2):
        table = generate_table(2_500, seed).sort_values("y")
        reduced, report = reduce_frame(table, learner, **keywords)
        assert report["bytes_out"] < 4 * len(table)  # of 40 bytes in each row
        assert report["loss"]["estimate"] <= report["loss"]["upper"] <= alpha
        assert report["loss"]["confidence"] == 0.95 and report["fit_count"] > 1
        losses.append(measure_loss(reduced, table, fresh, learner))
    assert np.mean(losses) <= SLACK * alpha
    assert ("sample_weight" in reduced) == ("weighted" in keywords)
    if "weighted" in keywords:
        assert reduced["sample_weight"].mean() == pytest.approx(1)


def test_margin_holds_for_each_of_several_learners():
    table, fresh = generate_regression(3_000), generate_regression(30_000, seed=1)
    params = {f"lightgbm.{key}": value for key, value in get_keywords("lightgbm")["params"].items()}
    reduced, report = reduce_frame(table, ["linear", "lightgbm"], params=params)
    assert [loss["learner"] for loss in report["losses"]] == ["linear", "lightgbm"]
    assert report["loss"]["upper"] == max(loss["upper"] for loss in report["losses"])
    assert report["bytes_out"] < 5 * len(table)
    for learner in ("linear", "lightgbm"):
        assert measure_loss(reduced, table, fresh, learner) <= SLACK * 0.05


def generate_outcomes(metric, row_count, seed=0):
    table, rng = generate_regression(row_count, seed), np.random.default_rng([seed, 1])
    means = np.exp((2 * table["a"] + table["b"]) / 3 - 0.5)
    if metric == "poisson":
        return table.assign(y=rng.poisson(means))
    if metric == "tweedie:1.5":
        return table.assign(y=rng.gamma(rng.poisson(means)))
    if metric in ("gamma", "quantile:0.9", "mae"):
        return table.assign(y=rng.gamma(3, means))
    return table.assign(y=np.where(table["y"] > 3.5, "fraud", "ok"))


@pytest.mark.parametrize(
    "metric",
    [
        "mae",
        "logloss",
        "error",
        "auc",
        "average-precision",
        "poisson",
        "gamma",
        "tweedie:1.5",
        "quantile:0.9",
    ],
)
def test_margin_holds_in_each_metric(metric):
    learner = "lightgbm" if metric.startswith("quantile") else "linear"
    table, fresh = generate_outcomes(metric, 3_000), generate_outcomes(metric, 30_000, seed=1)
    table["row"] = table.index
    reduced, report = reduce_frame(table, learner, metric=metric, alpha=0.1, keep=["row"])
    assert report["metric"] == metric and report["bytes_out"] < 8 * len(table)
    assert report["baseline_error"] == pytest.approx(measure_error(table, fresh, learner, metric), rel=0.2)
    assert report["baseline_error"] < report["constant_error"]
    assert measure_loss(reduced, table, fresh, learner, metric) <= SLACK * 0.1
    assert ((reduced["y"] == 0) == (table["y"].to_numpy()[reduced["row"]] == 0)).all()


def test_positive_class_is_the_rarer_one_unless_it_is_named():
    table = generate_outcomes("auc", 400).assign(y=lambda rows: 1.0 * (rows["y"] == "fraud"))
    errors = [
        reduce_frame(table, metric="average-precision", positive=label, alpha=0.3)[1]["constant_error"]
        for label in (None, 0)
    ]
    assert errors == pytest.approx([1 - table["y"].mean(), table["y"].mean()], abs=0.01)


def test_sensitivities_match_the_closed_form_of_a_linear_model():
    report = reduce_frame(generate_regression(20_000), alpha=0.01)[1]
    assert report["xi_i"] == pytest.approx({"a": 1, "b": 0.5, "c": 0.25, "unrelated": 0}, abs=0.04)
    assert report["j"] == "a" and report["M_j"] == report["M_i"]["a"] > report["M_i"]["c"]
    assert report["dropped_columns"] == ["unrelated"]


def test_estimate_under_a_fixed_holdout_is_that_of_the_very_file():
    table = generate_regression(20_000).assign(row=np.arange(20_000))
    reduced, report = reduce_frame(table, keep=["row"])
    assert report["selection"]["pinned"] and load_table(table).folds.fold_indices[reduced["row"]].all()
    loss = measure_loss(reduced, table, generate_regression(100_000, seed=1))
    assert loss == pytest.approx(report["loss"]["estimate"], abs=0.02)


def test_test_rows_define_the_loss():
    table, test = generate_regression(3_000), generate_regression(3_000, seed=1, noise=0.7)
    reduced, report = reduce_frame(table, test=test)
    assert "--test" in report["loss"]["basis"] and len(reduced) < len(table)
    assert report["baseline_error"] == pytest.approx(measure_error(table, test))


def test_uniform_bins_are_tried_when_the_line_search_accepts_nothing(monkeypatch):
    monkeypatch.setattr("reduce_cli.search.optimizer.run_line_search", lambda *_: LineSearchResult(None, []))
    table = generate_regression(3_000)
    reduced, report = reduce_frame(table, alpha=0.01)
    assert reduced.shape == table.shape and (reduced.nunique() < 1_000).all()
    assert 0 < report["loss"]["upper"] <= 0.01


def test_too_few_rows_are_kept_exactly_with_a_note():
    table = generate_regression(50)
    reduced, report = reduce_frame(table, keep_order=True)
    pd.testing.assert_frame_equal(reduced, table)
    assert "too few" in join_notes(report) and report["loss"]["upper"] == 0


@pytest.mark.parametrize(
    "learner",
    ["linear", "lightgbm", DecisionTreeRegressor(max_depth=3)],
    ids=["brief", "threads", "processes"],
)
def test_bytes_do_not_depend_on_the_job_count(learner):
    serial, parallel = (
        reduce_cli.reduce(generate_regression(600), **get_keywords(learner, alpha=0.3, jobs=job_count))
        for job_count in (1, 3)
    )
    assert serial.bytes == parallel.bytes and serial.report["loss"] == parallel.report["loss"]
    assert serial.report["bytes_out"] < 4_000
