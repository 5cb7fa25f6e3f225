import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from reduce_cli.errors import InputError, UsageError
from tests.data.tables import generate_regression, load_table

ROW_COUNT = 600
FEATURES = generate_regression(ROW_COUNT)
INDICES = np.arange(ROW_COUNT)


def infer_task(y, **fields):
    return load_table(FEATURES.assign(y=y), **fields).targets[0].task


@pytest.mark.parametrize(
    ("y", "expected_task"),
    [
        (INDICES % 2, "classification"),
        (INDICES % 2 * 2.0 - 1, "classification"),
        (INDICES % 3 == 0, "classification"),
        (np.array(["1", "2", "3"])[INDICES % 3], "classification"),
        (pd.Categorical(INDICES % 5), "classification"),
        (INDICES % 5 / 2, "regression"),
        (INDICES % 150, "regression"),
        (pd.to_timedelta(INDICES % 4, unit="s"), "regression"),
    ],
    ids=["binary", "signs", "boolean", "text", "categorical", "halves", "many integers", "durations"],
)
def test_unambiguous_task_is_inferred(y, expected_task):
    assert infer_task(y) == expected_task


@pytest.mark.parametrize(
    "y",
    [INDICES % 3, (INDICES % 5 + 1).astype(np.uint8), np.where(INDICES % 7, INDICES % 7, np.nan)],
    ids=["counts", "ratings", "floats with missing values"],
)
def test_few_integers_require_a_task_unless_the_metric_implies_one(y):
    with pytest.raises(UsageError, match="--task regression or --task classification"):
        infer_task(y)
    for task, metric in (("regression", "poisson"), ("classification", "logloss")):
        assert infer_task(y, task=task) == infer_task(y, metric=metric) == task


@pytest.mark.parametrize(
    ("other", "task", "other_task"),
    [
        (np.where(INDICES % 2, "on", "off"), "regression", "classification"),
        (INDICES / 7, "classification", "regression"),
    ],
)
def test_task_settles_an_ambiguous_target_beside_one_of_the_other_kind(other, task, other_task):
    dataset = load_table(FEATURES.assign(y=INDICES % 4, z=other), targets=("y", "z"), task=task)
    stored = dataset.settings.to_stored()
    assert (stored.task, stored.other_targets) == (task, {"z": other_task})
    assert not {"y", "z"} & set(dataset.encoder.names)


@pytest.mark.parametrize(
    ("y", "fields", "error_type", "message"),
    [
        ("only", {}, InputError, "one class"),
        (1.5, {}, InputError, "constant"),
        (np.nan, {}, InputError, "a value in 0 rows"),
        (INDICES.astype(str), {}, InputError, "600 classes"),
        (INDICES * 1e200, {}, InputError, "rescale"),
        ((INDICES % 2).astype(str), {"task": "regression"}, UsageError, "holds text"),
        (INDICES / 2, {"targets": ("Y ",)}, UsageError, "did you mean 'y'"),
        (INDICES / 2, {"targets": ()}, UsageError, "--target"),
        (INDICES / 2, {"drop": ("y",)}, UsageError, "both --target and --drop"),
        (INDICES / 2, {"weight": "y"}, UsageError, "both --target and --weight"),
        (INDICES / 2, {"drop": ("a", "b", "c", "unrelated")}, InputError, "No column is left"),
    ],
)
def test_unusable_target_is_refused(y, fields, error_type, message):
    with pytest.raises(error_type, match=message):
        infer_task(y, **fields)


def test_rows_without_a_finite_target_are_not_working_rows():
    y = pa.array([None, np.nan, np.inf, -np.inf, *FEATURES["y"][4:]])
    dataset = load_table(pa.table({"a": FEATURES["a"], "y": y}))
    assert dataset.labelled_row_count == dataset.row_count == ROW_COUNT - 4


def test_row_that_lacks_one_target_serves_only_the_other():
    table = FEATURES.assign(y=FEATURES["y"].mask(INDICES < 100), z=FEATURES["a"].mask(INDICES % 4 == 0))
    rows = load_table(table, targets=("y", "z")).rows
    assert len(rows) == ROW_COUNT - 25
    assert [len(rows.get_training_matrix(index)) for index in (0, 1)] == [500, 450]
    assert rows.get_matrix(1).weights.sum() == 450 and np.isfinite(rows.get_matrix(1).y).all()
