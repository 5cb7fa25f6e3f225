"""Casts between the schemas of tables that meet."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest

from reduce_cli.errors import InputError
from reduce_cli.io import Source
from reduce_cli.io.schema import ValueRangeError, cast_source, cast_table, is_categorical_type, unify_schemas

NARROW_TEXT = pa.dictionary(pa.int8(), pa.string())
INTEGER_CATEGORIES = pa.dictionary(pa.int32(), pa.int64())


def cast_column(values, data_type, **options):
    return cast_table(pa.table({"x": values}), pa.schema({"x": data_type}), "the test rows", **options)["x"]


@pytest.mark.parametrize(
    ("values", "data_type", "expected"),
    [
        ([datetime(2024, 1, 2)], pa.date32(), [date(2024, 1, 2)]),
        ([date(2024, 1, 2)], pa.timestamp("s"), [datetime(2024, 1, 2)]),
        (
            [datetime(2024, 1, 2, tzinfo=UTC)],
            pa.timestamp("ms", "Asia/Tokyo"),
            [datetime(2024, 1, 2, tzinfo=UTC)],
        ),
        ([timedelta(seconds=5)], pa.duration("s"), [timedelta(seconds=5)]),
        ([2.0, float("nan")], pa.int8(), [2, None]),
        ([float("nan"), None], pa.string(), [None, None]),
        (pa.nulls(1), NARROW_TEXT, [None]),
        ([0.29, 5], pa.decimal128(5, 2), [Decimal("0.29"), Decimal(5)]),
        ([5], pa.decimal128(5, 2), [Decimal(5)]),
        ([Decimal("0.29")], pa.float64(), [0.29]),
        (["b", None], NARROW_TEXT, ["b", None]),
        (pa.array(["b"], pa.large_string()).dictionary_encode(), NARROW_TEXT, ["b"]),
        ([7.0], INTEGER_CATEGORIES, [7]),
        (["7"], INTEGER_CATEGORIES, [7]),
        ([str(UUID(int=5)), None], pa.uuid(), [UUID(int=5), None]),
        ([UUID(int=5)], pa.string(), [str(UUID(int=5))]),
    ],
)
def test_cast_preserves_meaning(values, data_type, expected):
    column = cast_column(values, data_type)
    assert (column.type, column.to_pylist()) == (data_type, expected)


@pytest.mark.parametrize(
    ("values", "data_type", "error_class"),
    [
        ([1.5], pa.int64(), ValueRangeError),
        ([300], pa.int8(), ValueRangeError),
        ([1e300], pa.float32(), ValueRangeError),
        ([0.125], pa.decimal128(5, 2), ValueRangeError),
        ([datetime(2024, 1, 2, 3)], pa.date32(), ValueRangeError),
        ([datetime(9999, 1, 1)], pa.timestamp("ns"), ValueRangeError),
        ([datetime(2024, 1, 2)], pa.timestamp("us", "UTC"), InputError),
        ([19_000], pa.date32(), InputError),
        ([timedelta(1)], pa.int64(), InputError),
        ([501], pa.string(), InputError),
        (["007"], INTEGER_CATEGORIES, InputError),
        (["1.5"], pa.float64(), InputError),
    ],
)
def test_cast_that_would_change_a_value_is_refused_by_name(values, data_type, error_class):
    with pytest.raises(InputError, match="'x' of the test rows") as caught:
        cast_column(values, data_type)
    assert caught.type is error_class


def test_integers_become_text_only_if_the_categories_spell_them_alike():
    assert cast_column([501], pa.string(), categories={"x": ["501", "7", "other"]}).to_pylist() == ["501"]
    with pytest.raises(InputError, match="--text 'x'"):
        cast_column([501], pa.string(), categories={"x": ["00501", "13848"]})


def test_columns_are_selected_by_name():
    table = pa.table({"extra": [0], "b": [2], "a": [1]})
    assert cast_table(table, pa.schema({"a": pa.int8(), "b": pa.int8()}), "it").to_pylist() == [
        {"a": 1, "b": 2}
    ]
    with pytest.raises(InputError, match="'c' is missing from the pilot"):
        cast_table(table, pa.schema({"c": pa.int8()}), "the pilot")


def test_index_type_is_widened_for_more_categories(tiny_chunks):
    labels = ["same"] * 1000 + [f"label {index}" for index in range(300)]
    assert cast_column(labels, NARROW_TEXT).to_pylist() == labels
    source = cast_source(Source.from_table(pa.table({"x": labels})), pa.schema({"x": NARROW_TEXT}), "it")
    assert source.read_table().schema == source.schema
    assert source.read_table()["x"].to_pylist() == labels


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        (pa.int32(), pa.float32(), pa.float64()),
        (pa.date32(), pa.timestamp("ms"), pa.timestamp("ms")),
        (pa.timestamp("s", "Asia/Tokyo"), pa.timestamp("ms", "Europe/Paris"), pa.timestamp("ms", "UTC")),
        (pa.null(), pa.string(), pa.string()),
        (NARROW_TEXT, NARROW_TEXT, pa.dictionary(pa.int32(), pa.string())),
        (NARROW_TEXT, pa.large_string(), pa.large_string()),
        (pa.int8(), INTEGER_CATEGORIES, INTEGER_CATEGORIES),
    ],
)
def test_common_type_is_symmetric(left, right, expected):
    for types in ((left, right), (right, left)):
        assert unify_schemas([pa.schema({"x": data_type}) for data_type in types], ["a", "b"]).types == [
            expected
        ]


def test_categorical_types():
    assert all(map(is_categorical_type, [pa.string(), pa.binary(), pa.uuid(), INTEGER_CATEGORIES]))
    assert not any(map(is_categorical_type, [pa.int8(), pa.bool_(), pa.null(), pa.duration("s")]))
