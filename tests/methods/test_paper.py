import json
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from reduce_cli.data.columns import convert_to_numbers
from reduce_cli.data.synthetic import generate_normal_slopes, generate_table
from reduce_cli.errors import UsageError
from reduce_cli.metadata import Loss, RunMetadata, StoredSettings
from reduce_cli.methods import paper
from reduce_cli.methods.paper.ranges import ColumnRange
from reduce_cli.methods.paper.sensitivity import estimate_squared_slopes
from tests.methods.paper_support import create_request


def downsample_rows(rows, **flags):
    return paper.downsample_rows(create_request(rows, method="paper", **flags))


def quantize_columns(rows, **flags):
    return paper.quantize_columns(create_request(rows, method="paper", **flags))


def generate_two_signals(row_count=4_000):
    """The target y follows the feature a, and the target z follows b."""
    a, b, y_noise, z_noise = np.random.default_rng(0).normal(size=(4, row_count))
    return {"a": a, "b": b, "y": a + y_noise, "z": b + z_noise}


def test_xi_matches_closed_form_for_linear_model():
    rng = np.random.default_rng(0)
    slopes, deviations = np.array([3, -0.02, 40, 1]), np.array([1, 100, 0.01, 0.5])
    x = rng.normal(size=(5_000, 4)) * deviations
    columns = {**dict(zip("abcd", x.T, strict=True)), "y": x @ slopes + rng.normal(scale=1e-3, size=len(x))}
    metadata, expected = quantize_columns(columns).metadata, np.abs(slopes) * x.std(axis=0)
    assert list(metadata.xi_i.values()) == pytest.approx(expected / expected.max(), rel=1e-3)
    assert metadata.j == "a"


def test_density_and_loss_follow_equations_4_and_6():
    metadata = quantize_columns(generate_table("normal", 50_000), alpha=0.02).metadata
    slopes, density = generate_normal_slopes(0), metadata.M_j
    assert metadata.M_i == pytest.approx({name: xi * density for name, xi in metadata.xi_i.items()})
    expected = len(slopes) * (slopes**2).max() / (12 * density**2 * (slopes**2).sum())
    assert metadata.loss.estimate == pytest.approx(expected, rel=0.35)
    assert metadata.loss.estimate < 0.02
    assert metadata.loss.confidence is None


def test_sensitivity_ranks_features_for_trees():
    rng = np.random.default_rng(0)
    strong, weak, unused = rng.normal(size=(3, 2_000))
    binary = rng.random(2_000) < 0.5
    y = 4 * strong + weak + 3 * binary + rng.normal(size=2_000)
    columns = {"strong": strong, "weak": weak, "unused": unused, "binary": binary, "y": y}
    metadata = quantize_columns(columns, learners=("boosting",), params={"max_iter": 25}, alpha=0.1).metadata
    xi, value_counts = metadata.xi_i, metadata.levels
    assert xi["strong"] == 1 > xi["weak"] > 2 * xi["unused"]
    assert xi["binary"] > 2 * xi["unused"]
    assert value_counts["strong"] > value_counts["weak"] > value_counts["unused"] >= 2


def test_binary_feature_is_scored_by_flip_not_by_slope():
    class PeriodicModel:
        """Steep at both values of the second feature, yet equal at both."""

        def predict(self, x):
            return (x[:, 0] + np.sin(2 * np.pi * x[:, 1]) + 2 * x[:, 2])[:, None]

    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=4_000), rng.integers(2, size=(4_000, 2))])
    ranges = dict(enumerate(map(ColumnRange.from_numbers, x.T)))
    assert estimate_squared_slopes(PeriodicModel(), x, ranges, True, 0) == pytest.approx([1, 0, 1], abs=0.08)


def test_curve_that_does_not_flatten_keeps_rows_beyond_memory():
    sampled = downsample_rows(generate_table("normal", 20_000), max_row_count=1_000, alpha=0.002)
    assert sampled.rows.row_count == sampled.metadata.n_min == 20_000
    assert "not seen to flatten" in sampled.metadata.notes[0]
    quantized = quantize_columns(sampled.rows, max_row_count=5_000, metadata=sampled.metadata).rows
    assert quantized.row_count == 20_000
    assert len(np.unique(quantized.read_table()["x1"])) < 200


def test_network_sample_exceeds_n_min_by_half():
    flags = {"learners": ("mlp",), "params": {"hidden": 1, "steps": 30}, "alpha": 0.1}
    result = downsample_rows(generate_table("normal", 15_000), **flags)
    assert result.metadata.learning_curve.procedure == "ds2"
    assert result.rows.row_count == np.ceil(1.5 * result.metadata.n_min) < 5_000


def test_sample_has_every_class_and_no_reference_row():
    table = generate_table("waveform", 6_000).read_table()
    y = table["y"].to_numpy().copy()
    y[:5] = np.arange(10, 15)
    rows = downsample_rows(table.set_column(21, "y", pa.array(y)), alpha=0.4, task="classification").rows
    sample, reference = rows.read_table(), rows.reference_rows.read_table()
    assert sample.num_rows < 2_000
    assert set(sample["y"].to_pylist()) == set(y)
    assert not set(sample["x1"].to_pylist()) & set(reference["x1"].to_pylist())


@pytest.mark.parametrize("fold_index", range(5))
def test_one_outlier_barely_changes_result(fold_index):
    table = generate_table("normal", 10_000).read_table()
    x = table["x7"].to_numpy().copy()
    x[create_request(table).dataset.folds.split_rows(fold_index)[1][0]] = 1e300
    altered = table.set_column(6, "x7", pa.array(x))
    expected, actual = quantize_columns(table), quantize_columns(altered)
    assert len({downsample_rows(rows, alpha=0.05).metadata.n_min for rows in (table, altered)}) == 1
    assert actual.metadata.M_j == pytest.approx(expected.metadata.M_j, abs=1)
    assert actual.metadata.levels["x7"] == pytest.approx(expected.metadata.levels["x7"], rel=0.2)
    assert actual.rows.read_table()["x7"].to_numpy().max() == 1e300


def test_quantization_preserves_types_missing_values_ranges_and_exact_columns():
    rng, row_count = np.random.default_rng(0), 1_500
    incomplete = rng.normal(size=row_count)
    incomplete[:3] = np.nan, np.inf, -np.inf
    cents = rng.integers(99_999, size=row_count).tolist()
    quantized = {
        "incomplete": pa.array(incomplete, mask=np.arange(row_count) % 50 == 49),
        "float32": pa.array(rng.normal(1e4, 5, row_count).astype(np.float32)),
        "int8": pa.array(rng.integers(-128, 128, row_count, np.int8)),
        "uint64": pa.array(rng.integers(2**63, 2**64 - 1, row_count, np.uint64)),
        "large": pa.array(rng.uniform(-1, 1, row_count) * 1.7e308),
        "small": pa.array(rng.normal(size=row_count) * 1e-300),
        "decimal": pa.array([Decimal(value) / 100 for value in cents], pa.decimal128(5, 2)),
        "timestamp": pa.array(rng.integers(10**18, 2 * 10**18, row_count), pa.timestamp("ns", "UTC")),
        "date": pa.array(rng.integers(20_000, size=row_count, dtype=np.int32), pa.date32()),
    }
    exact = {
        "text": pa.array(rng.choice(["a", "b", None], row_count)),
        "boolean": pa.array(rng.random(row_count) < 0.5),
        "discrete": pa.array(rng.integers(10, size=row_count) / 3),
        "constant": pa.array(np.ones(row_count)),
        "empty": pa.nulls(row_count, pa.float64()),
        "id": pa.array(rng.normal(size=row_count)),
        "exact": pa.array(rng.normal(size=row_count)),
        "weight": pa.array(rng.uniform(1, 2, row_count)),
        "y": pa.array(convert_to_numbers(quantized["int8"]) / 70 + rng.normal(size=row_count)),
    }
    table = pa.table(quantized | exact)
    result = quantize_columns(
        table, keep=("id",), exact=("exact",), weight="weight", alpha=0.05
    ).rows.read_table()
    assert result.schema == table.schema
    assert result.select(list(exact)) == table.select(list(exact))
    assert result["incomplete"].is_null() == table["incomplete"].is_null()
    np.testing.assert_array_equal(result["incomplete"].to_numpy()[:3], incomplete[:3])
    for name in quantized:
        before, after = (convert_to_numbers(rows[name])[3:] for rows in (table, result))
        assert 2 <= len(np.unique(after)) < 60, name
        assert np.nanmin(before) <= np.nanmin(after) < np.nanmax(after) <= np.nanmax(before), name


def test_bins_are_uniform_and_decode_to_midpoints():
    values = np.linspace(0, 8, 801)
    quantizer = ColumnRange.from_numbers(values).build_quantizer(4 * values.std() / 8, pa.float64())
    assert quantizer.quantize_numbers(np.array([0, 1.9, 2.1, 5, 8, 9])).tolist() == [1, 1, 3, 5, 7, 9]


def test_quantization_uses_only_remaining_margin():
    source = generate_table("normal", 5_000)
    unconsumed, partly_consumed, consumed = (
        quantize_columns(source, alpha=0.1, metadata=RunMetadata(loss=Loss(upper=upper)))
        for upper in (0, 0.09, 0.1)
    )
    assert unconsumed.metadata.M_j < partly_consumed.metadata.M_j
    assert partly_consumed.metadata.loss.upper == pytest.approx(0.1)
    assert consumed.rows.read_table() == source.read_table()


def test_every_target_keeps_its_feature_and_reports_its_loss():
    columns = generate_two_signals()
    columns["z"][::3] = np.nan
    single = quantize_columns(columns, drop=("z",), alpha=0.02).metadata
    both = quantize_columns(columns, targets=("y", "z"), alpha=0.02).metadata
    assert single.xi_i["b"] < 0.1
    assert both.xi_i == {"a": 1, "b": 1}
    assert [pair.target for pair in both.losses] == ["y", "z"]
    assert both.loss.estimate == max(pair.estimate for pair in both.losses) < 0.02


def test_sample_is_large_enough_for_every_target():
    columns = generate_two_signals(20_000)
    columns["z"][np.arange(20_000) % 20 > 0] = np.nan
    single = downsample_rows(columns, drop=("z",), alpha=0.02)
    assert downsample_rows(columns, targets=("y", "z"), alpha=0.02).metadata.n_min > single.metadata.n_min


def test_weights_decide_sensitivities():
    columns = generate_two_signals()
    is_weighted = np.arange(len(columns["y"])) % 4 == 0
    columns |= {"y": np.where(is_weighted, columns.pop("z"), columns["y"]), "weight": is_weighted * 1.0}
    assert quantize_columns(columns, drop=("weight",)).metadata.j == "a"
    assert quantize_columns(columns, weight="weight").metadata.j == "b"


def test_learning_curve_is_in_units_of_metric():
    columns = generate_two_signals()
    columns["y"] = columns["y"] > 0
    curve = downsample_rows(columns, metric="auc", drop=("z",), alpha=0.05).metadata.learning_curve
    assert curve.points[-1].mse == pytest.approx(1 / 6, abs=0.03)  # the AUC of a against this target is 5/6


@pytest.mark.parametrize("run_stage", [downsample_rows, quantize_columns])
@pytest.mark.parametrize(
    ("name", "value"), [("weighted", True), ("max_skill_loss", 0.1), ("max_class_loss", 0.25)]
)
def test_unsupported_setting_is_refused_by_name(run_stage, name, value):
    with pytest.raises(UsageError, match=f"--{name.replace('_', '-')}"):
        run_stage(generate_two_signals(300), **{name: value})


@pytest.mark.parametrize(("method", "expected"), [("paper", "unseen rows"), ("best", "cross-fitted")])
def test_reference_rows_are_scored_only_if_they_were_held_out(method, expected):
    source = generate_table("normal", 1_000)
    source = replace(source, reference_rows=generate_table("normal", 2_000))
    metadata = RunMetadata(settings=StoredSettings(target="y", method=method))
    result = quantize_columns(source, metadata=metadata, max_skill_loss=1, max_class_loss=1)
    assert expected in result.metadata.loss.basis


def test_pipe_and_all_write_identical_bytes(reduce, tmp_path):
    table = generate_table("normal", 10_000).read_table()
    site = pa.array(np.random.default_rng(0).choice(["north", "south", None], table.num_rows))
    pq.write_table(table.append_column("site", site), tmp_path / "in.parquet")
    flags = "in.parquet --target y --learner linear --alpha 0.05 --method paper"
    reduce.shell(f"reduce downsample {flags} | reduce quantize | reduce encode -o piped.rdz")
    reduce("all", *flags.split(), "-o", "all.rdz")
    assert (tmp_path / "piped.rdz").read_bytes() == (tmp_path / "all.rdz").read_bytes()
    report = json.loads((tmp_path / "all.rdz.json").read_text())
    assert report["rows_out"] == report["n_min"] < 3_000
    assert report["M_j"] < 10
