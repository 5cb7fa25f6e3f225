from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.linear_model import Ridge

import reduce_cli
from reduce_cli.data import loading
from reduce_cli.errors import InputError, UsageError
from reduce_cli.pipeline.verify import inputs

GOLDEN = Path(__file__).resolve().parents[1] / "golden" / "0.3.1"
LINEAR = {"target": "y", "learner": "linear", "alpha": 0.05, "jobs": 1}
SMALL_TREES = LINEAR | {"learner": "lightgbm", "params": {"n_estimators": 20}}


def generate_frame(row_count=3_000, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(row_count, 3)), columns=["a", "b", "c"])
    return frame.assign(y=2 * frame.a - frame.b + frame.c / 2 + rng.normal(size=row_count))


def verify_frames(reduced, original, **settings):
    return reduce_cli.verify(reduced.reset_index(drop=True), original, **LINEAR | settings)


def get_entry(result):
    (entry,) = result["learners"]
    return entry


@pytest.fixture(scope="module")
def frame():
    return generate_frame()


@pytest.fixture(scope="module")
def reduction(frame):
    return reduce_cli.reduce(frame, **LINEAR)


def test_balanced_sample_has_its_true_loss_without_metadata(frame, reduction, tmp_path):
    decoded = reduction.table.to_pandas().sample(frac=1, random_state=0)
    decoded[decoded.columns[::-1]].to_csv(tmp_path / "decoded.csv", index=False)
    result = reduce_cli.verify(tmp_path / "decoded.csv", frame, **LINEAR)
    expected = get_entry(reduce_cli.verify(reduction, frame, test=generate_frame(50_000, 1)))
    assert len(decoded) < 200 and result["verdict"] == "held" and "cross-fitted" in result["basis"]
    assert get_entry(result)["estimate"] == pytest.approx(expected["estimate"], abs=0.01)


def test_small_random_sample_is_missed(frame):
    assert verify_frames(frame.head(12), frame)["verdict"] == "missed"


def test_verdict_follows_the_interval(frame):
    sample, test = frame.head(60), generate_frame(5_000, 1)
    entry = get_entry(verify_frames(sample, frame, test=test))
    margins = {
        "held": 1.01 * entry["upper"],
        "inconclusive": entry["estimate"],
        "missed": 0.99 * entry["lower"],
    }
    for expected, alpha in margins.items():
        assert verify_frames(sample, frame, test=test, alpha=alpha)["verdict"] == expected


def test_unchanged_rows_lose_nothing_in_any_order(frame):
    entry = get_entry(verify_frames(frame.sample(frac=1, random_state=0), frame, **SMALL_TREES))
    assert (entry["lower"], entry["upper"]) == (0, 0)


def test_trees_are_not_scored_on_the_rows_of_the_file(frame):
    noise = frame.assign(y=np.random.default_rng(1).normal(size=len(frame)))
    settings = {"learner": "forest", "params": {"n_estimators": 5, "min_samples_leaf": 1}, "alpha": 0.5}
    # A forest that had seen half of its test rows would have about 40% less error.
    assert get_entry(verify_frames(noise.head(500).round(3), noise.head(1_000), **settings))["lower"] > -0.2


@pytest.mark.parametrize(
    "edit, message",
    [
        (lambda rows: rows.assign(y=rows.y.to_numpy()[::-1]), "'y'"),
        (lambda rows: rows.assign(a=-rows.a), "'a'"),
        (lambda rows: rows.assign(y=rows.y + 5), "did not come from"),
        (lambda rows: pd.concat([rows, rows]), "duplicated"),
        (lambda rows: pd.concat([rows.head(2_000), rows.head(500)]), "duplicated"),
        (lambda rows: generate_frame(seed=1).round(1), "another table"),
        (lambda rows: rows.assign(extra=1.5), "lacks its column 'extra'"),
        (lambda rows: rows.drop(columns="y"), "lacks the target 'y'"),
    ],
)
def test_edited_file_is_refused(frame, edit, message):
    with pytest.raises(InputError, match=message):
        verify_frames(edit(frame.round(1)), frame)


def test_metadata_shows_another_original_of_a_coarse_file(reduction):
    with pytest.raises(InputError, match="other values of 'y'"):
        reduce_cli.verify(reduction, generate_frame(seed=1))
    with pytest.raises(InputError, match="a table of 3,000 rows"):
        reduce_cli.verify(reduction.bytes, generate_frame(3_100, seed=1))


def test_edits_under_intact_metadata_are_measured(frame, reduction, reduce, tmp_path):
    frame.to_parquet(tmp_path / "in.parquet")
    reduction.save(tmp_path / "out.rdz")
    reduce("decode", "out.rdz", "-o", "out.parquet")
    table = pq.read_table(tmp_path / "out.parquet")
    pq.write_table(table.drop_columns("a"), tmp_path / "out.parquet")
    result = reduce("verify", "out.parquet", "--against", "in.parquet", status=4)
    assert result.stdout.startswith(b"missed: linear loses") and "margin of 5.00% is missed" in result.stderr
    pq.write_table(pa.concat_tables([table, table[:5]]), tmp_path / "out.parquet")
    assert "duplicated or added" in reduce.fails("verify", "out.parquet", "--against", "in.parquet", status=3)


def test_report_counts_only_for_its_own_file(frame, tmp_path):
    path = tmp_path / "out.csv"
    reduce_cli.quantize(frame, **LINEAR).save(path)
    assert get_entry(reduce_cli.verify(path, frame))["learner"] == "linear"
    pd.read_csv(path).head(100).to_csv(path, index=False)
    with pytest.raises(UsageError, match="give --target"):
        reduce_cli.verify(path, frame)


def test_absent_column_is_lost_unless_it_was_dropped(frame):
    assert verify_frames(frame.drop(columns="a"), frame)["verdict"] == "missed"
    assert verify_frames(frame.drop(columns="a"), frame, drop="a")["verdict"] == "held"
    result = reduce_cli.reduce(frame, drop="a", **LINEAR)
    assert reduce_cli.verify(result.bytes, frame)["verdict"] == "held"


def test_validation_rows_are_left_out_of_the_original(tmp_path):
    frame = generate_frame(190)  # so few rows are kept exactly
    result = reduce_cli.reduce(frame, validation=True, **LINEAR)
    result.validation.to_pandas().to_csv(tmp_path / "aside.csv", index=False)
    assert get_entry(reduce_cli.verify(result.bytes, frame, test=tmp_path / "aside.csv"))["upper"] == 0
    assert get_entry(reduce_cli.verify(result, frame))["upper"] == 0
    assert get_entry(reduce_cli.verify(result, frame, test=generate_frame(100, 1)))["upper"] == 0


def test_fixed_rows_are_scored_on_the_fold_that_was_kept_out():
    frame = generate_frame(20_000)
    reduction = reduce_cli.reduce(frame, **LINEAR)
    result = reduce_cli.verify(reduction, frame)
    assert result["verdict"] == "held" and "4,000 of its rows that were kept out" in result["basis"]
    assert get_entry(result)["estimate"] == pytest.approx(reduction.report["loss"]["estimate"], abs=0.002)
    assert "cross-fitted" in reduce_cli.verify(reduction, frame, seed=1)["basis"]


def test_each_learner_and_target_has_an_entry(frame):
    original = frame.assign(z=frame.c + frame.y / 10)
    result = verify_frames(
        original.round(2).drop(columns="c"),
        original,
        target=["y", "z"],
        learner=["linear", Ridge()],
        alpha=0.5,
    )
    verdicts = [(entry["target"], entry["verdict"]) for entry in result["learners"]]
    assert verdicts == [("y", "held"), ("y", "held"), ("z", "missed"), ("z", "missed")]
    assert result["verdict"] == "missed"


def test_weights_of_the_file_are_used(frame):
    weighted = frame.assign(sample_weight=np.where(frame.y > 2 * frame.a, 50.0, 1.0))
    assert verify_frames(weighted, frame)["verdict"] == "missed"
    assert verify_frames(weighted, weighted)["verdict"] == "held"


@pytest.mark.parametrize(
    "settings, expected_basis",
    [
        ({"group": "day"}, "unseen groups of day"),
        ({"time": "day"}, "the latest rows by day"),
        ({"metric": "mae", "weight": "day"}, "held-out rows"),
    ],
)
def test_settings_of_the_run_are_inherited(frame, settings, expected_basis):
    original = frame.assign(day=1 + np.arange(len(frame)) // 30)
    result = reduce_cli.verify(reduce_cli.reduce(original, **LINEAR, **settings), original)
    assert result["verdict"] != "missed" and expected_basis in result["basis"]
    assert result["metric"] == settings.get("metric", "mse")


def test_types_survive_a_csv_file(frame, tmp_path):
    row_indices = np.arange(len(frame))
    original = frame.assign(
        a=frame.a.astype("float32"),
        count=pd.array(np.where(row_indices % 7, row_indices % 5, None), "Int64"),
        time=pd.Timestamp("2020-01-01") + pd.to_timedelta(row_indices, "h"),
        flag=row_indices % 2 == 0,
        code=pd.Categorical(row_indices % 3),
        label=np.where(row_indices < 10, row_indices.astype(str), "common"),
    )
    original.loc[:20, "y"] = np.nan
    merged = original.assign(label=original.label.where(original.label == "common", "(merged)"))
    merged.to_csv(tmp_path / "out.csv", index=False)
    assert reduce_cli.verify(tmp_path / "out.csv", original, **LINEAR)["verdict"] == "held"


def test_guard_decides_only_if_it_is_requested(frame):
    original = frame.assign(y=np.where(frame.c > 2, "rare", np.where(frame.a > 0, "high", "low")))
    settings = {"alpha": 0.99, "metric": "auc", "positive": "high"}
    noisy = original.assign(
        y=np.where(np.arange(len(frame)) % 5, original.y, np.where(frame.b > 0, "high", "low"))
    )
    reduced = noisy.drop(columns="c")
    entry = get_entry(verify_frames(reduced, noisy, **settings))
    missed = [guard["label"] for guard in entry["guards"] if guard["verdict"] == "missed"]
    assert entry["verdict"] == "held" and missed == ["rare"]
    assert verify_frames(reduced, noisy, max_class_loss=0.25, **settings)["verdict"] == "missed"


def test_skill_guard_is_a_fraction_of_the_gain_over_a_constant(frame):
    weak = frame.assign(y=frame.a / 4 + np.random.default_rng(1).normal(size=len(frame)))
    (guard,) = get_entry(verify_frames(weak.drop(columns="a"), weak))["guards"]
    assert guard["guard"] == "max_skill_loss" and guard["estimate"] == pytest.approx(1, abs=0.1)


def test_original_beyond_memory_is_matched_whole(frame, reduction, monkeypatch):
    for module in (inputs, loading):
        monkeypatch.setattr(module, "compute_row_capacity", lambda *_: 1_500)
    for reduced in (reduction, frame.round(1)):
        result = reduce_cli.verify(reduced, frame, **LINEAR)
        assert result["verdict"] == "held" and "of the original's 3,000 rows fit in memory" in result["basis"]
    with pytest.raises(InputError, match="did not come from"):
        verify_frames(generate_frame(seed=1).round(1), frame)


@pytest.mark.parametrize("has_plan", [False, True])
def test_merged_file_is_held(has_plan):
    frames = [generate_frame(seed=seed).assign(leak=lambda rows: rows.y) for seed in range(3)]
    settings = LINEAR | {"drop": "leak"}
    if has_plan:
        settings = {"plan": reduce_cli.plan(frames[0], expect_rows=9_000, **settings)}
    parts = [reduce_cli.reduce(part, **settings) for part in frames]
    merged = reduce_cli.merge(parts, weighted=True, source_column="site", allow_unverified=True)
    assert (
        reduce_cli.verify(merged, pd.concat(frames, ignore_index=True), drop="leak", **LINEAR)["verdict"]
        == "held"
    )


@pytest.mark.parametrize("settings", [{"method": "paper"}, {"stratpca": True}, {"weighted": True}])
def test_file_of_each_method_is_not_missed(frame, settings):
    result = reduce_cli.verify(reduce_cli.reduce(frame, **LINEAR, **settings).bytes, frame)
    assert result["verdict"] != "missed"


@pytest.mark.parametrize(
    "name, input_names",
    [
        ("linear.rdz", ["input"]),
        ("paper.rdz", ["input"]),
        ("stratpca.rdz", ["input"]),
        ("weighted.rdz", ["input"]),
        ("downsampled.parquet", ["input"]),
        ("frequencies.rdz", ["classes"]),
        ("merged.parquet", ["monday", "tuesday"]),
    ],
)
def test_released_file_is_held(name, input_names):
    originals = [GOLDEN / f"{input_name}.parquet" for input_name in input_names]
    assert reduce_cli.verify(GOLDEN / name, originals, jobs=1)["verdict"] == "held"
