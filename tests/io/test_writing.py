"""Table output, and atomic files."""

import fcntl
import io
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import time, timedelta
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from reduce_cli.errors import InputError, UsageError
from reduce_cli.io import Source, open_source
from reduce_cli.io.formats import PARQUET_MAGIC
from reduce_cli.io.outputs import Outputs
from reduce_cli.io.spool import MemoryChunk
from reduce_cli.io.writing import infer_format, write_table
from tests.io.support import serialize, write_files


def commit_bytes(path, data, **options):
    with Outputs(**options) as outputs:
        for name in (str(path), f"{path}.json"):
            with outputs.open_output(name).open_writer() as file:
                file.write(data)


def test_csv_output_reads_back_as_the_same_table(open_content, sample_data):
    source = open_source(sample_data / "pumps.csv")
    assert open_content(serialize(source, "tsv", "gzip")).read_table().equals(source.read_table())


@settings(
    derandomize=True, max_examples=25, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
@given(
    st.lists(
        st.tuples(st.timedeltas(timedelta(-99_999), timedelta(99_999)), st.times()), min_size=1, max_size=4
    )
)
def test_durations_and_times_survive_csv(open_content, rows):
    durations, times = zip(*rows, strict=True)
    table = pa.table({"duration": [*durations, None], "time": [*times, time(1)]})
    content = serialize(table, "csv")
    assert open_content(content).read_table().equals(table)
    assert pd.to_timedelta(pd.read_csv(io.BytesIO(content)).duration).tolist()[:-1] == list(durations)


def test_csv_spells_uuids_and_lone_missing_values():
    assert serialize({"id": [UUID(int=1), None]}, "csv").decode().split() == [
        '"id"',
        f'"{UUID(int=1)}"',
        '""',
    ]


@pytest.mark.parametrize("index_type", [pa.int8(), pa.int32()])
@pytest.mark.parametrize("file_format", ["parquet", "pipe", "rdz"])
def test_output_holds_no_dictionary_entry_of_a_dropped_row(open_content, file_format, index_type):
    column = pa.array(["Ann", "Bo", "Cy", None]).cast(pa.dictionary(index_type, pa.string()))
    written = open_content(serialize({"name": column.take([2, 3, 0])}, file_format)).read_table()["name"]
    assert written.to_pylist() == ["Cy", None, "Ann"]
    assert sorted(written.combine_chunks().dictionary.to_pylist()) == ["Ann", "Cy"]


@pytest.mark.parametrize("file_format", ["parquet", "pipe"])
def test_table_without_rows_keeps_its_schema(open_content, file_format):
    table = pa.table({"name": pa.array(["Ann"]).cast(pa.dictionary(pa.int8(), pa.string()))})[:0]
    assert open_content(serialize(table, file_format)).read_table().equals(table)


def test_ordered_categories_keep_their_order_across_partitions():
    table = pa.table({"size": pd.Categorical(["L", "S", "M"], ["S", "M", "L", "XL"], ordered=True)})
    source = Source.from_chunks(table.schema, [MemoryChunk(table[:2]), MemoryChunk(table[2:])])
    assert list(pd.read_parquet(io.BytesIO(serialize(source, "parquet")))["size"].cat.categories) == [
        "S",
        "M",
        "L",
    ]


def test_partitions_with_more_categories_than_their_index_type():
    tables = [
        pa.table({"city": pd.Categorical([f"{part}-{index}" for index in range(100)])}) for part in range(3)
    ]
    content = serialize(Source.from_chunks(tables[0].schema, map(MemoryChunk, tables)), "parquet")
    assert pd.read_parquet(io.BytesIO(content)).city.nunique() == 300


def test_compression_suffix_of_parquet_selects_its_page_codec():
    footer = pq.read_metadata(io.BytesIO(serialize({"a": [1]}, *infer_format("out.parquet.gz"))))
    assert footer.row_group(0).column(0).compression == "GZIP"
    with pytest.raises(UsageError, match="use .gz or .zst"):
        infer_format("out.csv.xz")


def test_failed_write_does_not_finish_a_short_parquet_file(tiny_chunks):
    def fail_late(table):
        if table["x"][0].as_py() > 500:
            raise InputError("late")
        return table

    table, file = pa.table({"x": np.arange(1000.0)}), io.BytesIO()
    with pytest.raises(InputError):
        write_table(Source.from_table(table).map_tables(fail_late, table.schema), file, "parquet")
    assert file.tell() > 100 and not file.getvalue().endswith(PARQUET_MAGIC)


def test_failed_run_leaves_no_file(tmp_path):
    with pytest.raises(KeyboardInterrupt), Outputs() as outputs:
        outputs.open_output(str(tmp_path / "out")).file.write(b"part")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_commit_ignores_a_lock_on_the_directory(tmp_path):
    descriptor = os.open(tmp_path, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    with ThreadPoolExecutor(1) as executor:
        try:
            executor.submit(commit_bytes, tmp_path / "out", b"new").result(timeout=30)
        finally:
            os.close(descriptor)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "out.json"]


def test_exactly_one_of_several_concurrent_runs_commits(tmp_path):
    with ThreadPoolExecutor(8) as executor:
        futures = [executor.submit(commit_bytes, tmp_path / "out", bytes([index])) for index in range(8)]
    (winner,) = [index for index, future in enumerate(futures) if not future.exception()]
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [bytes([winner])] * 2


@pytest.mark.parametrize("name", ["table/1.csv", "archive/2.csv"])
def test_part_of_an_input_directory_is_never_replaced(tmp_path, name):
    write_files(tmp_path, {"table/1.csv": "a\n1\n", "archive/2.csv": "a\n2\n"})
    (tmp_path / "table/old").symlink_to(tmp_path / "archive")
    with pytest.raises(UsageError, match="is an input"):
        commit_bytes(tmp_path / name, b"new", input_paths=[str(tmp_path / "table")], overwrite=True)
