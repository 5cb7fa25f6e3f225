"""Weights, --test rows, leaks, and the sample of a table beyond memory."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from reduce_cli.data.leakage import refuse_leaks
from reduce_cli.errors import InputError, UsageError
from reduce_cli.parallel import LIBRARY_BYTES
from tests.data.tables import generate_classification, generate_regression, load_table

INDICES = np.arange(500)
TABLE = generate_regression(500)


@pytest.mark.parametrize(("name", "fields"), [("exposure", {"weight": "exposure"}), ("sample_weight", {})])
def test_weights_are_neither_a_feature_nor_rescaled(name, fields):
    dataset = load_table(TABLE.assign(**{name: INDICES % 3}), **fields)
    assert name not in dataset.encoder.names
    np.testing.assert_array_equal(dataset.rows.weights, INDICES % 3)


@pytest.mark.parametrize("weights", [INDICES - 1, 0, np.where(INDICES, 1, np.nan), np.inf, "heavy"])
def test_invalid_weights_are_refused(weights):
    with pytest.raises(InputError, match="weights in 'exposure'"):
        load_table(TABLE.assign(exposure=weights), weight="exposure")


def test_two_weight_columns_are_refused():
    with pytest.raises(UsageError, match="--drop sample_weight"):
        load_table(TABLE.assign(exposure=2.0, sample_weight=1.0), weight="exposure")


@pytest.mark.parametrize(
    ("training_values", "test_values", "expected"),
    [
        (INDICES, INDICES + 0.5, INDICES + 0.5),
        (INDICES + 2**60, INDICES + 2**60, INDICES + 2.0**60),
        (INDICES.astype("datetime64[D]").tolist(), INDICES.astype("datetime64[D]").astype("M8[ms]"), INDICES),
        ((INDICES % 9).astype(str), INDICES % 9, INDICES % 9),
    ],
    ids=["fractions for integers", "large integers", "timestamps for dates", "integers for text"],
)
def test_test_rows_keep_their_meaning_in_another_type(training_values, test_values, expected):
    dataset = load_table(TABLE.assign(a=training_values), test=TABLE.assign(a=test_values).iloc[:, ::-1])
    np.testing.assert_array_equal(dataset.encode_table(dataset.test_table).x[:, 0], expected)


@pytest.mark.parametrize(
    ("training_columns", "test_columns", "message"),
    [
        ({}, {"a": "text"}, "'a'"),
        ({"extra": 1.0}, {}, "lack the column 'extra'"),
        ({"code": [f"{index:04d}" for index in INDICES]}, {"code": INDICES}, "'code'"),
        ({"y": INDICES % 2}, {"y": INDICES % 3}, "such as 2"),
        ({"y": INDICES % 2}, {"y": INDICES % 2 / 2}, "'y'"),
        ({}, {"y": np.nan}, "Fewer than two"),
    ],
)
def test_mismatched_test_rows_are_refused(training_columns, test_columns, message):
    with pytest.raises(InputError, match=message):
        load_table(TABLE.assign(**training_columns), test=TABLE.assign(**test_columns))


@pytest.mark.parametrize(
    ("generate_table", "derive_column"),
    [
        (generate_regression, lambda y: np.exp(-y / 3)),
        (lambda count: generate_regression(count).round(), lambda y: y.astype(str)),
        (generate_classification, lambda y: y.str.upper()),
        (generate_classification, lambda y: (y == "high") + np.linspace(0, 0.5, len(y))),
        (generate_classification, lambda y: np.where(y == "high", np.inf, 0)),
    ],
)
def test_feature_that_determines_the_target_is_refused(generate_table, derive_column):
    table = generate_table(1_000)
    task = "regression" if table["y"].dtype.kind == "f" else "classification"
    table["copy"] = derive_column(table["y"])
    with pytest.raises(InputError, match=r"'copy' gives 'y' away.*--drop.*--allow-leak"):
        refuse_leaks(load_table(table, task=task))
    refuse_leaks(load_table(table, task=task, drop=("copy",)))
    refuse_leaks(load_table(table, task=task, allow_leak=True))


def test_sample_beyond_memory_is_uniform_and_keeps_every_class():
    table = generate_classification(40_000).assign(row=np.arange(40_000))
    table.loc[39_999, "y"] = "rare"
    dataset = load_table(table, memory=LIBRARY_BYTES + 3_000_000)
    assert not dataset.is_complete and dataset.labelled_row_count == 40_000
    assert dataset.targets[0].classes == pa.array(["high", "low", "rare"], dataset.targets[0].classes.type)
    assert pd.Series(dataset.table["row"]).mean() == pytest.approx(20_000, rel=0.06)


def test_too_little_memory_is_refused_with_an_amount_that_suffices():
    with pytest.raises(UsageError, match=r"--memory \d+MB") as raised:
        load_table(TABLE, memory=10**7)
    megabytes = int(str(raised.value).split("--memory ")[1].split("MB")[0])
    assert load_table(TABLE, memory=megabytes * 10**6).is_complete
