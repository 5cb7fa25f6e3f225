"""Directories, Delta tables and several paths as one table."""

import gzip
import os
from datetime import date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from reduce_cli.errors import InputError, UsageError
from reduce_cli.io import ReadOptions, open_source
from reduce_cli.io.inputs import open_input
from reduce_cli.io.opening import list_input_files
from tests.io.support import serialize, write_files

FORMATS = ["parquet", "csv", "rdz"]
PART = serialize({"a": [1], "b": ["z"]}, "parquet")


@pytest.mark.parametrize("suffix", FORMATS)
def test_parts_are_read_in_natural_order_in_one_schema(tmp_path, suffix):
    contents = {
        f"part-10.{suffix}": serialize({"a": [2.5], "b": ["z"], "c": [datetime(2024, 1, 2, 3)]}, suffix),
        f"part-2.{suffix}": serialize({"b": [np.nan], "a": [1], "c": [date(2024, 1, 1)]}, suffix),
        f"part-2.{suffix}.json": "{}",
        "_SUCCESS": "",
    }
    source = open_source(write_files(tmp_path, contents))
    assert source.read_table().to_pydict() == {
        "b": [None, "z"],
        "a": [1.0, 2.5],
        "c": [datetime(2024, 1, 1), datetime(2024, 1, 2, 3)],
    }
    assert (source.reading["format"], source.reading["files"]) == (suffix, 2)


@pytest.mark.parametrize("suffix", FORMATS)
def test_hive_partitions_become_columns(tmp_path, suffix):
    contents = {
        f"month=7/site=New%20York/part.{suffix}": serialize({"x": [1.5]}, suffix),
        f"month=10/site=__HIVE_DEFAULT_PARTITION__/part.{suffix}": serialize({"x": [2.5]}, suffix),
    }
    source = open_source(write_files(tmp_path, contents))
    assert source.read_table().to_pydict() == {"x": [1.5, 2.5], "month": [7, 10], "site": ["New York", None]}
    assert source.read_table(["month"]).to_pydict() == {"month": [7, 10]}


def test_csv_types_are_inferred_over_all_files(tmp_path):
    contents = {
        "1.csv": "zip,day\n13848,01/02/2024\n",
        "2.csv.gz": gzip.compress(b"day;zip\n13/02/2024;00501\n"),
        "3.csv": "zip,day\n",
    }
    assert open_source(write_files(tmp_path, contents)).read_table().to_pydict() == {
        "zip": ["13848", "00501"],
        "day": [date(2024, 2, 1), date(2024, 2, 13)],
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [("a,b\n1,2\n3\n4,5\n", "2.csv: Line 3 "), ("a,b\n1,2\n1,ERR\n", "Line 3 of .*2.csv")],
)
def test_csv_error_names_its_file(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        open_source(write_files(tmp_path, {"1.csv": "a,b\n" + "1,2\n" * 50, "2.csv": content}))


def test_dictionaries_of_parts_may_exceed_their_index_type(tmp_path):
    for part in range(2):
        pd.DataFrame({"code": pd.Categorical(range(100 * part, 100 * part + 100))}).to_parquet(
            tmp_path / f"{part}.pq"
        )
    column = open_source(tmp_path).read_table()["code"].combine_chunks()
    assert column.dictionary.to_pylist() == list(range(200))


@pytest.mark.parametrize("suffix", FORMATS)
def test_parts_must_agree_on_columns_that_are_not_dropped(tmp_path, suffix):
    contents = {
        f"1.{suffix}": serialize({"a": [1]}, suffix),
        f"2.{suffix}": serialize({"a": [2], "c": [3]}, suffix),
    }
    with pytest.raises(InputError, match="differ in the column 'c'"):
        open_source(write_files(tmp_path, contents))
    assert open_source(tmp_path, ReadOptions(drop=("c",))).read_table().to_pydict() == {"a": [1, 2]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("2.parquet", serialize({"a": ["one"], "b": ["z"]}, "parquet"), "'a' is string in .*2.parquet"),
        ("2.parquet", "", "2.parquet is corrupt"),
        ("2.csv", "a,b\n2,y\n", "2.csv may be part of the table"),
        ("2.txt", "a,b\n2,y\n", "2.txt may be part of the table"),
        ("2.rdz", serialize({"a": [2], "b": ["y"]}, "rdz"), "2.rdz may be part of the table"),
        ("2.orc", "ORC", "format that is not read"),
        ("metadata/v1.metadata.json", "{}", "Iceberg"),
        (".hoodie/hoodie.properties", "", "Hudi"),
        ("_spark_metadata/0", "v1", "Spark"),
        ("inner/_delta_log/0.json", "{}", "Delta"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_directory_is_read_whole_or_not_at_all(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        open_source(write_files(tmp_path, {"1.parquet": PART, name: content}))


@pytest.mark.parametrize(
    ("subdirectory", "log", "message"),
    [("data", "metadata/v1.metadata.json", "Iceberg"), ("year=1/day=2", "_delta_log/0.json", "Delta")],
)
def test_subdirectory_of_a_table_format_is_refused(tmp_path, subdirectory, log, message):
    write_files(tmp_path, {f"{subdirectory}/1.parquet": PART, log: "{}"})
    with pytest.raises(InputError, match=message):
        open_source(tmp_path / subdirectory)


def test_output_beside_csv_parts_is_not_mistaken_for_the_table(tmp_path):
    write_files(tmp_path, {"1.csv": "a,b,c\n1,2,3\n", "out.rdz": serialize({"a": [1]}, "rdz")})
    with pytest.raises(InputError, match="1.csv may be part of the table"):
        open_source(tmp_path)


def test_unrelated_files_are_named_in_a_note(tmp_path):
    source = open_source(
        write_files(tmp_path, {"000000_0": PART, "README.txt": "Hi", "units.csv": "k,v\na,m\n"})
    )
    assert source.row_count == 1
    assert "README.txt, units.csv" in source.reading["notes"][-1]


@pytest.mark.parametrize(
    ("target", "message"), [("archive", None), ("absent", "Cannot read"), ("table", "are one directory")]
)
def test_symbolic_links_to_partitions(tmp_path, target, message):
    write_files(tmp_path, {"table/day=1/part.parquet": PART, "archive/part.parquet": PART})
    (tmp_path / "table/day=2").symlink_to(tmp_path / target)
    if message is None:
        assert open_source(tmp_path / "table").read_table()["day"].to_pylist() == [1, 2]
    else:
        with pytest.raises(InputError, match=message):
            open_source(tmp_path / "table")


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read any directory")
def test_unreadable_partition_is_refused(tmp_path):
    write_files(tmp_path, {"day=1/part.parquet": PART, "day=2/part.parquet": PART})
    (tmp_path / "day=2").chmod(0)
    try:
        with pytest.raises(InputError, match="day=2 .Permission denied"):
            open_source(tmp_path)
    finally:
        (tmp_path / "day=2").chmod(0o700)


def test_file_that_grows_while_it_is_read_is_refused(tmp_path):
    path = write_files(tmp_path, {"log.csv": "a\n1\n"}) / "log.csv"
    with pytest.raises(InputError, match="changed while"), open_input(path), path.open("a") as file:
        file.write("2\n")


def test_delta_table_is_read_through_its_log(tmp_path):
    deltalake = pytest.importorskip("deltalake")
    deltalake.write_deltalake(
        tmp_path, pa.table({"id": [1, 2, 3], "site": ["a", "a", "b c"]}), partition_by="site"
    )
    deltalake.DeltaTable(tmp_path).delete("id = 1")
    table = open_source(tmp_path).read_table()
    assert table.sort_by("id").to_pydict() == {"id": [2, 3], "site": ["a", "b c"]}
    assert all(open_source(tmp_path).read_table().equals(table) for _ in range(3))
    for path in tmp_path.glob("site=a/*.parquet"):
        path.unlink()
    with pytest.raises(InputError, match="Cannot read the Delta table"):
        open_source(tmp_path)


def test_several_paths_in_different_formats(tmp_path):
    write_files(
        tmp_path, {f"{index}.{name}": serialize({"a": [index]}, name) for index, name in enumerate(FORMATS)}
    )
    paths = list_input_files(tmp_path)
    assert open_source(paths[::-1]).read_table().to_pydict() == {"a": [2, 1, 0]}
    with pytest.raises(UsageError, match="rows would repeat"):
        open_source([paths[0], paths[0]])


def test_list_input_files_expands_directories_and_omits_reports(tmp_path):
    write_files(tmp_path, dict.fromkeys(["b/10.rdz", "b/9.rdz", "b/9.rdz.json", "b/.9.part", "a.rdz"], "x"))
    names = list_input_files([tmp_path / "b", tmp_path / "a.rdz"])
    assert names == [str(tmp_path / name) for name in ("b/9.rdz", "b/10.rdz", "a.rdz")]
