"""Parquet input."""

import os
import pickle
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from reduce_cli.errors import InputError, UsageError
from reduce_cli.io import ReadOptions, checks, open_source, parquet, spool
from tests.io.support import serialize, serialize_with_arrow, write_files

TABLE = pa.table({"x": np.arange(1000.0), "word": [f"w{index % 7}" for index in range(1000)]})


@pytest.fixture(params=["file", "stdin"])
def open_parquet(request, tmp_path, monkeypatch):
    def open_parquet(content, **options):
        path = write_files(tmp_path, {"table": content}) / "table"
        with path.open() as file:
            monkeypatch.setattr(sys, "stdin", file)
            return open_source(path if request.param == "file" else "-", ReadOptions(**options))

    return open_parquet


@pytest.mark.parametrize("row_group_size", [7, 100, 1000])
def test_partitions_are_bounded_for_any_row_group_size(open_parquet, tiny_chunks, row_group_size):
    source = open_parquet(serialize_with_arrow(TABLE, row_group_size=row_group_size))
    assert max(partition.row_count for partition in source.partitions) <= 150
    assert pa.concat_tables(source.iter_tables()).equals(TABLE)
    for partition in pickle.loads(pickle.dumps(source.select_columns(["x"]).partitions)):
        assert partition.read_table().equals(
            TABLE.select(["x"]).slice(partition.start_index, partition.row_count)
        )


@pytest.mark.parametrize("encoding", [{}, {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}])
def test_partitions_are_bounded_where_the_encoding_hides_long_text(open_parquet, monkeypatch, encoding):
    for module in (spool, parquet):
        monkeypatch.setattr(module, "CHUNK_BYTES", 100_000)
    table = pa.table({"note": ["short"] * 1000 + ["long " * 400] * 1000})
    source = open_parquet(serialize_with_arrow(table, **encoding), memory=12_000_000)
    assert max(part.nbytes for part in source.iter_tables()) <= 200_000
    assert pickle.loads(pickle.dumps(source.partitions[-1])).read_table().schema == table.schema
    assert source.read_table().equals(table)


def test_types_are_preserved(open_parquet):
    table = pa.table(
        {
            "dictionary": pa.array(["a", "b", None]).dictionary_encode(),
            "integer_categories": pa.array([10, 30, None]).dictionary_encode(),
            "decimal": pa.array([Decimal("1.10"), None, Decimal("-2.25")], pa.decimal128(7, 2)),
            "unsigned": pa.array([2**64 - 1, 0, None], pa.uint64()),
            "single": pa.array([0.1, None, 3], pa.float32()),
            "date": [date(2024, 1, 31), None, date(1960, 1, 1)],
            "zoned": pa.array([datetime(2024, 7, 1, tzinfo=UTC)] * 3, pa.timestamp("ms", "Europe/Paris")),
            "uuid": [UUID(int=1), None, UUID(int=2)],
            "json": pa.array(["{}", "[1]", None], pa.json_()),
        }
    )
    assert (
        open_parquet(serialize(open_parquet(serialize_with_arrow(table)), "parquet"))
        .read_table()
        .equals(table)
    )


def test_row_groups_with_more_categories_than_their_index_type(open_parquet):
    chunks = [pa.array(pd.Categorical([f"{group}-{index}" for index in range(100)])) for group in range(3)]
    content = serialize_with_arrow({"city": pa.chunked_array(chunks)}, row_group_size=100)
    assert len(open_parquet(content).read_table()["city"].combine_chunks().dictionary) == 300


@pytest.mark.parametrize("year", [1, 1500, 9999])
def test_int96_outside_the_nanosecond_range(open_parquet, year):
    values = [datetime(2020, 1, 2, 3, 4, 5, 678901), None, datetime(year, 12, 31)]
    content = serialize_with_arrow({"at": values}, use_deprecated_int96_timestamps=True, store_schema=False)
    assert open_parquet(content).read_table()["at"].to_pylist() == values


def test_int96_unit_is_shared_by_the_files_of_a_directory(tmp_path):
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    write_files(
        tmp_path, {"1.parquet": serialize_with_arrow({"at": pa.array([1], pa.timestamp("ns"))}, **options)}
    )
    assert open_source(tmp_path).read_table()["at"][0].value == 1
    write_files(tmp_path, {"2.parquet": serialize_with_arrow({"at": [datetime(9999, 1, 1)]}, **options)})
    assert [value.year for value in open_source(tmp_path).read_table()["at"].to_pylist()] == [1970, 9999]


def test_pandas_periods_and_intervals(open_parquet):
    frame = pd.DataFrame(
        {
            "month": pd.PeriodIndex(["2024-02", None], freq="M"),
            "band": pd.IntervalIndex.from_breaks([0, 5, 10]),
        }
    )
    assert open_parquet(frame.to_parquet()).read_table().to_pydict() == {
        "month": [datetime(2024, 2, 1), None],
        "band": ["(0, 5]", "(5, 10]"],
    }


def test_text_and_missing_options(open_parquet):
    content = serialize_with_arrow({"store": [7, None], "id": [UUID(int=1)] * 2, "ppm": [-200.0, 1.5]})
    assert open_parquet(content, text=("store", "id"), missing=("-200", "ERR")).read_table().to_pydict() == {
        "store": ["7", None],
        "id": [str(UUID(int=1))] * 2,
        "ppm": [None, 1.5],
    }
    with pytest.raises(UsageError, match="did you mean 'store'"):
        open_parquet(content, text=("stor",))


@pytest.mark.parametrize("file_format", ["rdz", "pipe"])
def test_text_option_on_other_typed_formats(open_content, file_format):
    source = open_content(serialize({"store": [7], "n": [1]}, file_format), text=("store",))
    assert source.read_table().to_pydict() == {"store": ["7"], "n": [1]}


def test_named_pandas_index_is_read_only_on_request(open_parquet):
    content = pd.DataFrame({"id": [7, 3, 9], "x": [1, 2, 3]}).set_index("id").to_parquet()
    assert "--keep 'id'" in open_parquet(content).reading["notes"][0]
    assert open_parquet(content, keep=("id",)).read_table().to_pydict() == {"x": [1, 2, 3], "id": [7, 3, 9]}


def test_nested_column_is_refused_unless_dropped(open_parquet):
    content = serialize_with_arrow({"x": [1], "tags": [["a"]]})
    with pytest.raises(InputError, match="'tags'.*--drop"):
        open_parquet(content)
    assert open_parquet(content, drop=("tags",)).read_table().to_pydict() == {"x": [1]}


def test_truncated_file_is_refused(open_parquet):
    with pytest.raises(InputError, match="corrupt or truncated"):
        open_parquet(serialize_with_arrow(TABLE)[:-20])


@pytest.mark.parametrize("change", [lambda path: pq.write_table(TABLE[1:], path), os.remove])
def test_file_that_changes_after_opening_is_refused(tmp_path, change):
    pq.write_table(TABLE, tmp_path / "table")
    source = open_source(tmp_path / "table")
    change(tmp_path / "table")
    with pytest.raises(InputError, match="changed while"):
        source.read_table()


@pytest.mark.parametrize("file_format", ["parquet", "csv", "pipe"])
def test_too_many_columns_are_refused(open_content, monkeypatch, file_format):
    content = serialize({f"c{index}": [1] for index in range(11)}, file_format)
    monkeypatch.setattr(checks, "MAX_COLUMN_COUNT", 10)
    with pytest.raises(InputError, match="11 columns, and the limit is 10"):
        open_content(content)
