import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from imblearn.pipeline import make_pipeline
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler

import reduce_cli
from reduce_cli.cli.group import COMMANDS
from reduce_cli.errors import InputError, MarginError, UsageError

LINEAR = {"target": "y", "learner": "linear", "alpha": 0.05}
LINEAR_FLAGS = ("--target", "y", "--learner", "linear", "--alpha", "0.05")


def generate_frame(row_count=1000, seed=0):
    a, b, unused, noise = np.random.default_rng(seed).normal(size=(4, row_count))
    return pd.DataFrame({"a": a, "b": a + b, "unused": unused, "y": 3 * a + b + noise})


@pytest.fixture(scope="module")
def frame():
    return generate_frame()


@pytest.fixture(scope="module")
def reduction(frame):
    return reduce_cli.reduce(frame, **LINEAR)


@pytest.fixture
def input_path(tmp_path, frame):
    frame.to_parquet(tmp_path / "in.parquet")
    return tmp_path / "in.parquet"


def test_every_command_has_a_function():
    assert {"reduce" if name == "all" else name for name in COMMANDS} <= set(reduce_cli.__all__)
    assert all(callable(getattr(reduce_cli, name)) for name in reduce_cli.__all__)


def test_every_kind_of_table_gives_the_bytes_of_the_command(reduce, tmp_path, frame, input_path):
    reduce("all", input_path, *LINEAR_FLAGS, "--drop", "unused", "--seed", 3, "-o", "out.rdz")
    for table in (frame, pl.from_pandas(frame), pq.read_table(input_path).to_reader(), [input_path]):
        result = reduce_cli.reduce(table, **LINEAR, drop="unused", seed=np.int64(3))
        assert result.bytes == (tmp_path / "out.rdz").read_bytes()
    variable_keys = dict.fromkeys(("timings", "versions"))
    assert (
        json.loads((tmp_path / "out.rdz.json").read_text()) | variable_keys == result.report | variable_keys
    )


def test_validation_rows_are_those_of_the_command(reduce, tmp_path, frame, input_path):
    encoded = reduce("all", input_path, *LINEAR_FLAGS, "--validation", "validation.parquet").stdout
    result = reduce_cli.reduce(frame, **LINEAR, validation=True)
    assert result.bytes == encoded and result.report["rows_in"] == len(frame)
    assert result.report["rows_left_out"]["validation"] == result.validation.num_rows
    assert result.validation.equals(pq.read_table(tmp_path / "validation.parquet"))


def test_chained_calls_give_the_bytes_of_a_pipeline(reduce, frame, input_path):
    script = f"reduce downsample in.parquet {' '.join(LINEAR_FLAGS)} | reduce quantize | reduce encode"
    result = reduce_cli.encode(reduce_cli.quantize(reduce_cli.downsample(frame, **LINEAR)))
    assert result.bytes == reduce.shell(script).stdout
    assert result.report["stages"] == ["downsample", "quantize", "encode"]


def test_reduced_table_trains_the_promised_learner(frame, reduction):
    def compute_test_error(rows):
        model = reduce_cli.make_learner("linear", task="regression").fit(rows.drop(columns="y"), rows["y"])
        test = generate_frame(20_000, seed=1)
        return np.mean((model.predict(test) - test["y"]) ** 2)

    assert reduction.table.num_rows == reduction.report["rows_out"] < len(frame) / 2
    assert compute_test_error(reduction.table.to_pandas()) < 1.05 * compute_test_error(frame)


def test_several_targets_each_get_a_loss(frame):
    report = reduce_cli.reduce(frame, **LINEAR | {"target": ["y", "b"]}).report
    assert [pair["target"] for pair in report["losses"]] == ["y", "b"]


def test_estimator_is_cloned_and_named(frame):
    ridge = Ridge(alpha=0.1)
    result = reduce_cli.reduce(frame, target="y", learner=ridge, alpha=0.2, jobs=1)
    assert result.report["learner"][0].endswith(":Ridge") and result.report["loss"]["upper"] <= 0.2
    assert not hasattr(ridge, "coef_")


def test_encode_is_lossless_and_omits_an_unrequested_index(frame):
    indexed = frame[:20].set_index("a").rename(columns={"b": 7}).assign(junk=object())
    assert reduce_cli.encode(indexed, drop="junk").table.column_names == ["7", "unused", "y"]
    decoded = reduce_cli.decode(reduce_cli.encode(indexed, drop="junk", keep="a"))
    assert decoded["a"].to_pylist() == frame["a"][:20].tolist()


def test_read_takes_the_csv_settings(tmp_path):
    (tmp_path / "t.csv").write_text("code\n1\n2\n")
    assert reduce_cli.read(tmp_path / "t.csv", text="code")["code"].to_pylist() == ["1", "2"]
    with pytest.raises(InputError, match="not an .rdz"):
        reduce_cli.decode(tmp_path / "t.csv")


def test_decode_joins_only_lossless_files(tmp_path, frame, reduction):
    for index in range(2):
        reduce_cli.encode(frame[10 * index : 10 * index + 10]).save(tmp_path / f"{index}.rdz")
    assert reduce_cli.decode(tmp_path).to_pandas().equals(frame[:20])
    reduction.save(tmp_path / "2.rdz")
    with pytest.raises(UsageError, match="reduce merge"):
        reduce_cli.decode(tmp_path)


def test_truncated_bytes_are_refused(frame):
    with pytest.raises(InputError):
        reduce_cli.read(reduce_cli.encode(frame[:20]).bytes[:-1])


def test_save_replaces_only_with_overwrite(tmp_path, frame):
    path, result = tmp_path / "out.rdz", reduce_cli.encode(frame[:20])
    result.save(path)
    assert reduce_cli.read(path).equals(result.table)
    assert json.loads(Path(f"{path}.json").read_text()) == result.report
    with pytest.raises(UsageError, match="exists"):
        result.save(path)
    with pytest.raises(UsageError, match="end the name in .rdz"):
        result.save(tmp_path / "out.parquet")
    result.save(path, overwrite=True, report=False)
    assert list(tmp_path.iterdir()) == [path]


def test_save_never_replaces_an_input_of_the_chain(tmp_path, frame):
    frame[:20].to_parquet(tmp_path / "rows")
    with pytest.raises(UsageError, match="is an input"):
        reduce_cli.encode(reduce_cli.encode(tmp_path / "rows")).save(tmp_path / "rows", overwrite=True)


def test_project_takes_a_result_a_report_or_an_artifact(reduce, tmp_path, frame, input_path):
    scores = reduce_cli.stratpca(frame, target="y", learner="linear", rows=200)
    scores.save(tmp_path / "scores.parquet")
    assert json.loads((tmp_path / "scores.parquet.json").read_text()) == scores.report
    reduce_cli.encode(scores).save(tmp_path / "scores.rdz")
    expected = reduce_cli.project(frame, scores)
    assert set(expected.column_names) == set(scores.table.column_names) and "pc1" in expected.column_names
    for name in ("scores.parquet", "scores.parquet.json", "scores.rdz"):
        assert reduce_cli.project(pl.from_pandas(frame), tmp_path / name).equals(expected)
    reduce("project", input_path, "--using", "scores.parquet", "-o", "projected.parquet")
    assert pq.read_table(tmp_path / "projected.parquet").equals(expected)
    with pytest.raises(InputError, match="not written by a run"):
        reduce_cli.project(frame, input_path)


def test_verify_returns_the_json_of_the_command(reduce, tmp_path, frame, input_path, reduction):
    reduction.save(tmp_path / "out.rdz")
    expected = json.loads(reduce("verify", "out.rdz", "--against", input_path, "--json").stdout)
    assert (
        reduce_cli.verify(reduction, frame) == reduce_cli.verify(tmp_path / "out.rdz", input_path) == expected
    )


def test_plan_and_merge_work_in_memory_as_on_files(reduce, tmp_path, frame):
    plan = reduce_cli.plan([frame], expect_rows=2000, **LINEAR)
    plan.save(tmp_path / "plan.json")
    nights = {f"night{seed}": reduce_cli.reduce(generate_frame(seed=seed), plan=plan) for seed in (1, 2)}
    (tmp_path / "inbox").mkdir()
    for name, night in nights.items():
        night.save(tmp_path / "inbox" / f"{name}.rdz")
    assert (
        reduce_cli.reduce(generate_frame(seed=1), plan=tmp_path / "plan.json").bytes == nights["night1"].bytes
    )
    reduce("merge", "inbox", "-o", "train.parquet")
    merged = reduce_cli.merge(nights, source_column="night")
    assert merged.report["plan_id"] == plan.id and set(merged.table["night"].to_pylist()) == nights.keys()
    assert merged.table.drop_columns("night").equals(pq.read_table(tmp_path / "train.parquet"))
    assert reduce_cli.merge(tmp_path / "inbox").table.equals(merged.table.drop_columns("night"))
    assert reduce_cli.plan(generate_frame(seed=3), revise=plan).id != plan.id


def test_merge_without_a_plan_needs_allow_unverified(reduction):
    results = [reduction, reduce_cli.reduce(generate_frame(seed=1), **LINEAR)]
    with pytest.raises(MarginError, match="--allow-unverified"):
        reduce_cli.merge(results)
    merged = reduce_cli.merge(results, weighted=True, allow_unverified=True)
    assert merged.table.num_rows == sum(result.table.num_rows for result in results)


@pytest.mark.parametrize(
    ("table", "settings", "error", "message"),
    [
        (None, {"max_byte": 5}, UsageError, "did you mean 'max_bytes'"),
        (None, {"memory": "2GB"}, UsageError, "of type int"),
        (None, {"jobs": -1}, UsageError, "above 0"),
        (None, {"params": ["a"]}, UsageError, "Mapping"),
        (None, {"weight": ["a", "b"]}, UsageError, "one value"),
        (None, {"task": "ranking"}, UsageError, "--task"),
        (None, {"plan": 3}, UsageError, "Expected a path"),
        (None, {"target": "Y"}, UsageError, "did you mean 'y'"),
        ({1, 2}, {}, UsageError, "not a table"),
        (pd.DataFrame({"y": [1, 2], "x": [1, "a"]}), {}, InputError, "'x'"),
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), {}, InputError, "more than once"),
    ],
)
def test_invalid_arguments_name_the_cause(frame, table, settings, error, message):
    with pytest.raises(error, match=message):
        reduce_cli.reduce(frame if table is None else table, **LINEAR | settings)


def test_generate_refuses_an_unknown_table():
    with pytest.raises(UsageError, match="waveform"):
        reduce_cli.generate("wave")


def test_setting_of_another_command_is_refused(frame):
    with pytest.raises(UsageError, match="`reduce encode` has no setting 'alpha'"):
        reduce_cli.encode(frame, alpha=0.1)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pd.DataFrame.to_numpy])
def test_reducer_trains_a_pipeline_that_predicts_on_raw_rows(frame, convert):
    reducer = reduce_cli.Reducer(learner="linear", alpha=0.5)
    pipeline = clone(make_pipeline(reducer, StandardScaler(), LinearRegression())).set_params(
        reducer__alpha=0.05
    )
    test = generate_frame(20_000, seed=1)
    X, X_test = (convert(rows.drop(columns="y")) for rows in (frame, test))
    baseline = LinearRegression().fit(X, frame["y"])
    errors = [1 - model.score(X_test, test["y"]) for model in (pipeline.fit(X, frame["y"]), baseline)]
    assert errors[0] < 1.05 * errors[1]
    report = pipeline["reducer"].reduction_.report
    assert report["alpha"] == 0.05 and pipeline["standardscaler"].n_samples_seen_ == report["rows_out"] < len(
        frame
    )


def test_reducer_keeps_names_dtypes_and_labels(frame):
    rng = np.random.default_rng(0)
    X = frame[["a", "unused"]].astype("float32").rename(columns={"unused": 7}).set_axis(frame.index[::-1])
    X["y"] = pd.Categorical(rng.choice(["low", "high"], len(X)), ["low", "high", "absent"], ordered=True)
    X["count"] = pd.array([None, *rng.integers(5, size=len(X) - 1)], "Int16")
    X["constant"] = True
    X["bin"] = pd.cut(rng.random(len(X)), 3)
    X["interval"] = X["bin"].astype(X["bin"].cat.categories.dtype)
    X["text"] = [f"row {index}" for index in range(len(X))]
    y = pd.Series(np.where(frame["y"] > 0, "yes", "no"), name="y", dtype="category")
    X_reduced, y_reduced = reduce_cli.Reducer(learner="linear", alpha=0.2).fit_resample(X, y)
    assert X_reduced.dtypes.equals(X.dtypes) and (y_reduced.name, y_reduced.dtype) == ("y", y.dtype)
    assert set(X_reduced["bin"]) == set(X_reduced["interval"]) == set(X["bin"])
    assert LogisticRegression().fit(X_reduced[["a"]], y_reduced).score(X[["a"]], y) > 0.8


def test_reducer_returns_arrow_for_arrow(frame):
    table = pa.table(frame)
    X, y = reduce_cli.Reducer(learner="linear", alpha=0.2).fit_resample(table.drop_columns("y"), table["y"])
    assert X.column_names == ["a", "b", "unused"] and isinstance(y, pa.ChunkedArray) and len(y) == len(X)


def test_reducer_refuses_misaligned_arguments(frame):
    with pytest.raises(InputError, match="1,000 rows and y has 2"):
        reduce_cli.Reducer().fit_resample(frame, [1, 2])
