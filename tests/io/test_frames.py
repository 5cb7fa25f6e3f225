"""Tables in memory."""

from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from reduce_cli.errors import InputError, UsageError
from reduce_cli.io import ReadOptions
from reduce_cli.io.frames import convert_to_arrow, open_table
from tests.io.support import serialize


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pd.cut([7, 12, 99], [5, 10, 20]), ["(5, 10]", "(10, 20]", None]),
        (pd.arrays.IntervalArray.from_tuples([(0, 1.5), None], closed="left"), ["[0, 1.5)", None]),
        (pd.arrays.SparseArray([0.0, 2.5], fill_value=0.0), [0.0, 2.5]),
        (pd.PeriodIndex(["2024Q2", None], freq="Q"), [datetime(2024, 4, 1), None]),
        (pd.Categorical(pd.PeriodIndex(["2024-02"], freq="M")), [datetime(2024, 2, 1)]),
        (pd.array([2**62 + 1, None], dtype="Int64"), [2**62 + 1, None]),
        (pd.array([True, None], dtype="boolean"), [True, None]),
    ],
)
def test_pandas_extension_types(values, expected):
    assert convert_to_arrow(pd.DataFrame({"x": values}))["x"].to_pylist() == expected


def test_polars_types_can_be_sorted_and_stored(open_content):
    pl = pytest.importorskip("polars")
    columns = {"text": ["b", "a"], "category": ["b", "a"], "enum": ["low", None], "wide": [2**70, 1]}
    types = {"category": pl.Categorical, "enum": pl.Enum(["low", "high"]), "wide": pl.Int128}
    source = open_table(pl.DataFrame(columns, schema_overrides=types).lazy())
    assert source.read_table().take([0, 1]).to_pydict() == columns
    assert open_content(serialize(source, "rdz")).read_table().to_pydict() == columns
    with pytest.raises(InputError, match="'x' holds Python objects"):
        open_table(pl.DataFrame({"x": pl.Series([object()], dtype=pl.Object)}))


def test_arrow_encodings_become_plain_columns():
    table = pa.table(
        {
            "runs": pa.RunEndEncodedArray.from_arrays([2], ["a"]),
            "flag": pa.array([1, 0], pa.int8()).cast(pa.bool8()),
        }
    )
    assert convert_to_arrow(table.to_reader()).equals(pa.table({"runs": ["a", "a"], "flag": [True, False]}))


def test_index_and_dropped_objects_are_left_out():
    frame = pd.DataFrame({"id": [7, 3], 0: [1, 2], "mixed": [1, "a"]}).set_index("id")
    with pytest.raises(InputError, match="'mixed' mixes types"):
        open_table(frame)
    source = open_table(frame, ReadOptions(drop=("mixed",)))
    assert (source.schema.names, source.reading["columns_left_out"]) == (["0"], ["mixed", "id"])
    source = open_table(frame, ReadOptions(drop=("mixed",), keep=("id",), text=("0",)))
    assert source.read_table().to_pydict() == {"0": ["1", "2"], "id": [7, 3]}
    assert convert_to_arrow(frame, ["0", "absent"]).column_names == ["0"]


def test_array_columns_are_named_by_position():
    assert convert_to_arrow(np.eye(2), ["a", "b"]).to_pydict() == {"a": [1, 0], "b": [0, 1]}
    assert open_table(np.eye(2)).schema.names == ["0", "1"]
    with pytest.raises(InputError, match="2 columns, where 1"):
        convert_to_arrow(np.eye(2), ["a"])


@pytest.mark.parametrize("value", [np.zeros(3), 5, None])
def test_other_values_are_not_tables(value):
    with pytest.raises(UsageError, match="is not a table"):
        open_table(value)
