"""--weight, repeated --target, --exact and --all-rows, in `all` and in chains of stages."""

import json

import numpy as np
import pandas as pd
import pytest

import reduce_cli
from reduce_cli.parallel import LIBRARY_BYTES
from tests.data.tables import generate_regression, get_keywords, measure_loss, reduce_frame

ROW_COUNT = 3_000
SLACK = 1.3  # for the noise in one file's loss, and in its measurement


def run_chain(table, exact=None, **keywords):
    """Run `downsample | quantize | encode`; later stages inherit the settings."""
    sample = reduce_cli.downsample(table, **get_keywords(**keywords))
    result = reduce_cli.encode(reduce_cli.quantize(sample, exact=exact, jobs=1), jobs=1)
    return result.table.to_pandas(), result.report


def run_reversed_chain(table, exact=None, weighted=None, **keywords):
    quantized = reduce_cli.quantize(table, exact=exact, **get_keywords(**keywords))
    result = reduce_cli.encode(reduce_cli.downsample(quantized, weighted=weighted, jobs=1), jobs=1)
    return result.table.to_pandas(), result.report


each_route = pytest.mark.parametrize("run", [reduce_frame, run_chain, run_reversed_chain])


def generate_policies(row_count, seed=0):
    """Only rows with a high exposure depend on `unrelated`, and rows without exposure are corrupt."""
    table, rng = generate_regression(row_count, seed), np.random.default_rng([seed, 1])
    exposure = rng.choice([0, 0.1, 0.123456789, 30], row_count, p=[0.1, 0.3, 0.3, 0.3])
    y = table["y"] + np.select([exposure == 0, exposure == 30], [50, 1], -0.5) * table["unrelated"]
    return table.assign(exposure=exposure, y=y, row=np.arange(row_count))


@pytest.mark.parametrize("learner", ["linear", "lightgbm"])
@pytest.mark.parametrize("run", [run_chain, run_reversed_chain])
def test_chain_keeps_one_promise(run, learner):
    table = generate_regression(ROW_COUNT)
    reduced, report = run(table, learner=learner)
    assert report["rows_in"] == ROW_COUNT and report["bytes_out"] < 4 * ROW_COUNT
    assert report["loss"]["upper"] <= 0.05 and report["loss"]["confidence"] >= 0.95
    assert measure_loss(reduced, table, generate_regression(30_000, seed=1), learner) <= SLACK * 0.05


def test_chain_claims_no_confidence_once_a_stage_has_extrapolated():
    report = run_chain(generate_regression(20_000), memory=LIBRARY_BYTES + 5_000_000)[1]
    assert report["loss"]["confidence"] is None and report["loss"]["upper"] <= 0.05


@each_route
@pytest.mark.parametrize("weighted", [False, True])
def test_weights_are_stored_exactly_and_the_weighted_margin_holds(run, weighted):
    table, fresh = generate_policies(ROW_COUNT), generate_policies(50_000, seed=1).drop(columns="row")
    reduced, report = run(table, weight="exposure", weighted=weighted, keep=["row"])
    np.testing.assert_array_equal(reduced["exposure"], table["exposure"][reduced["row"]])
    assert "exposure" not in report["xi_i"] and reduced["a"].nunique() < 500
    assert measure_loss(reduced, table, fresh, weight="exposure") <= SLACK * 0.05
    assert ("sample_weight" in reduced) == weighted
    if weighted:
        assert ((reduced["sample_weight"] > 0) == (reduced["exposure"] > 0)).all()


def test_sample_weight_is_the_input_weight_times_a_sampling_weight_of_mean_one():
    table = generate_regression(ROW_COUNT).assign(exposure=5.0 + np.arange(ROW_COUNT) % 3)
    sample = reduce_cli.downsample(table, **get_keywords("lightgbm", weight="exposure", weighted=True)).table
    sampling_weights = sample["sample_weight"].to_numpy() / sample["exposure"].to_numpy()
    assert sampling_weights.mean() == pytest.approx(1) and np.ptp(sampling_weights) > 0.1


def test_column_named_sample_weight_acts_as_the_weight():
    table = generate_policies(ROW_COUNT).drop(columns="row")
    named, _ = reduce_frame(table, weight="exposure", keep_order=True)
    implicit, _ = reduce_frame(table.rename(columns={"exposure": "sample_weight"}), keep_order=True)
    pd.testing.assert_frame_equal(implicit.rename(columns={"sample_weight": "exposure"}), named)


def generate_two_targets(row_count, seed=0):
    table, rng = generate_regression(row_count, seed), np.random.default_rng([seed, 1])
    return table.assign(
        label=np.where(2 * table["unrelated"] + rng.logistic(size=row_count) > 0, "yes", "no")
    )


@pytest.mark.parametrize(
    ("run", "learner"), [(reduce_frame, "linear"), (reduce_frame, "lightgbm"), (run_chain, "linear")]
)
def test_margin_holds_for_each_target_despite_missing_labels(run, learner):
    table, fresh = generate_two_targets(ROW_COUNT), generate_two_targets(30_000, seed=1)
    table = table.assign(
        y=table["y"].mask(table.index % 3 == 0), label=table["label"].mask(table.index % 4 == 0)
    )
    reduced, report = run(table, learner=learner, target=["y", "label"], alpha=0.1)
    assert [loss["target"] for loss in report["losses"]] == ["y", "label"]
    assert report["rows_left_out"] == {"no target": ROW_COUNT // 12} and report["bytes_out"] < 4 * ROW_COUNT
    for target, other in (("y", "label"), ("label", "y")):
        trains = (rows.dropna(subset=target) for rows in (reduced, table))
        assert measure_loss(*trains, fresh.drop(columns=other), learner, target=target) <= SLACK * 0.1


@each_route
def test_exact_columns_are_neither_quantized_nor_dropped(run):
    table = generate_regression(ROW_COUNT).assign(row=np.arange(ROW_COUNT))
    reduced, _ = run(table, exact=["a", "unrelated", "y"], keep=["row"])
    for name in ("a", "unrelated", "y"):
        np.testing.assert_array_equal(reduced[name], table[name][reduced["row"]])
    assert not reduced["b"].isin(table["b"]).all()


@pytest.mark.parametrize("learner", ["linear", "lightgbm"])
def test_all_rows_keeps_the_order_and_the_rows_without_a_target(learner):
    table = generate_regression(ROW_COUNT)
    table.loc[::10, "y"] = np.nan
    reduced, report = reduce_frame(table, learner, all_rows=True, keep_order=True, exact=["b"])
    assert reduced["b"].equals(table["b"]) and reduced["y"].isna().equals(table["y"].isna())
    assert reduced["a"].nunique() < 500
    assert report["selection"]["rate"] == 1 and not report["rows_left_out"]


def test_shell_pipe_gives_the_bytes_of_the_python_chain(reduce, tmp_path):
    table = generate_policies(1_000).drop(columns="row").assign(z=lambda rows: rows["y"] + rows["c"] ** 2)
    table.to_parquet(tmp_path / "in.parquet")
    flags = "--target y --target z --learner linear --alpha 0.1 --weight exposure --weighted --jobs 1"
    reduce.shell(
        f"reduce downsample in.parquet {flags} | reduce quantize --exact b | reduce encode -o out.rdz"
    )
    keywords = {"target": ["y", "z"], "alpha": 0.1, "weight": "exposure", "weighted": True}
    report = run_chain(tmp_path / "in.parquet", exact=["b"], **keywords)[1]
    assert json.loads((tmp_path / "out.rdz.json").read_text())["artifact"] == report["artifact"]
