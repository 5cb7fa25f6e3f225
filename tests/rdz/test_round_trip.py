"""Whole files: types, blocks, determinism and sizes."""

import io
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from reduce_cli import rdz
from reduce_cli.errors import InputError, UsageError
from reduce_cli.rdz.v2 import CODECS, splitting
from reduce_cli.rdz.v2.context import codec, groups
from tests.rdz.support import (
    METADATA,
    assert_round_trip,
    decode_table,
    encode_table,
    generate_every_type,
    generate_quantized,
)

GOLDEN_DIRECTORY = Path(__file__).parents[1] / "golden"


@pytest.fixture(
    params=[(block_codec.name, order) for block_codec in CODECS for order in (True, False)], ids=str
)
def options(request):
    return dict(zip(("codec", "keep_order"), request.param, strict=True))


def build_categorical(indices, values, ordered=False):
    return pa.DictionaryArray.from_arrays(pa.array(indices, pa.int8()), values, ordered=ordered)


@pytest.mark.parametrize("row_count", [0, 1, 2, 59])
def test_every_flat_type_round_trips(options, row_count):
    assert_round_trip(generate_every_type().slice(1, row_count), **options)


def test_names_metadata_and_nullability_round_trip():
    names = ["x9", "x10", "x12", "x012", "x013", "", "é\n\0", "7", "8", "8"]
    schema = pa.schema([pa.field(name, pa.int8(), nullable=len(name) != 3) for name in names])
    table = pa.table([[1]] * len(names), schema=schema.with_metadata({"pandas": "/home/secret"}))
    reader = rdz.Reader(io.BytesIO(encode_table(table, metadata=METADATA)))
    assert reader.schema.equals(schema, check_metadata=True)
    assert (reader.row_count, reader.version, reader.embedded_metadata) == (1, 2, METADATA)


@pytest.mark.parametrize(
    ("limit", "value", "block_count"),
    [("MAX_BLOCK_ROWS", 2**21, 1), ("MAX_BLOCK_ROWS", 25, 3), ("MAX_BLOCK_BYTES", 9000, 3)],
)
def test_bytes_do_not_depend_on_chunks(monkeypatch, limit, value, block_count):
    monkeypatch.setattr(splitting, limit, value)
    table = generate_every_type()
    assert assert_round_trip(table).blocks == block_count
    sink = io.BytesIO()
    parts = [table.slice(start, length) for start in range(0, 60, 7) for length in (0, 7)]
    rdz.write_tables(parts, table.schema, sink)
    assert sink.getvalue() == encode_table(table)


def test_bytes_of_a_set_depend_on_neither_job_count_nor_row_order():
    table = generate_quantized(6000)
    reversed_table = table.take(np.arange(6000)[::-1])
    assert encode_table(table, keep_order=False) == encode_table(
        reversed_table, keep_order=False, job_count=3
    )


@pytest.mark.parametrize("keep_order", [True, False])
def test_a_large_block_round_trips_through_the_pipeline_of_threads(monkeypatch, keep_order):
    monkeypatch.setattr(codec, "_MIN_PARALLEL_CELLS", 0)
    monkeypatch.setattr(groups, "_CHUNK_GROUP_COUNT", 7)
    assert_round_trip(generate_quantized(1500), codec="context", keep_order=keep_order, job_count=2)


def test_blocks_are_written_as_they_arrive(monkeypatch):
    monkeypatch.setattr(splitting, "MAX_BLOCK_ROWS", 100)
    table, sink, offsets = generate_quantized(100), io.BytesIO(), []

    def iter_tables():
        for _ in range(5):
            offsets.append(sink.tell())
            yield table

    rdz.write_tables(iter_tables(), table.schema, sink)
    assert offsets[1] < offsets[2] < offsets[3] < offsets[4]


def test_memory_limit_counts_long_text():
    table = pa.table({"note": [f"{index:01000}" for index in range(600)]})
    assert assert_round_trip(table, memory_limit=10**6).blocks == 5
    assert assert_round_trip(table.slice(0, 3), memory_limit=1).blocks == 3


@pytest.mark.parametrize(("ordered", "expected"), [(False, ["high", "low"]), (True, ["low", "high"])])
def test_unused_categories_are_left_out(ordered, expected):
    table = pa.table({"a": build_categorical([2, 0], ["low", "secret", "high"], ordered)})
    assert decode_table(encode_table(table))["a"].chunk(0).dictionary.to_pylist() == expected


def test_all_blocks_list_the_used_categories_in_order(monkeypatch):
    monkeypatch.setattr(splitting, "MAX_BLOCK_ROWS", 2)
    column = build_categorical([None, None, 3, 0, 1, None], ["low", "mid", "secret", "high"], ordered=True)
    decoded = decode_table(encode_table(pa.table({"a": column})))["a"]
    assert decoded.to_pylist() == column.to_pylist()
    assert [chunk.dictionary.to_pylist() for chunk in decoded.chunks] == [["low", "mid", "high"]] * 3


def test_chunks_may_hold_more_categories_than_their_index_type():
    chunks = [
        build_categorical([None, *range(100)], [f"{prefix}{i}" for i in range(100)]) for prefix in "abc"
    ]
    assert_round_trip(pa.table({"a": pa.chunked_array(chunks)}))


def test_many_distinct_texts_round_trip():
    texts = [None, *(f"{value:x}" for value in np.random.default_rng(0).integers(10**5, size=20_000))]
    assert_round_trip(pa.table({"id": texts}), codec="packed")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pa.table({"tags": [[1]]}), "'tags'.*flatten"),
        (pa.table({"a": pa.array([b"\xff"]).view(pa.string())}), "'a'.*UTF-8"),
        (pa.table([[None]], schema=pa.schema([pa.field("a", pa.int8(), False)])), "'a'.*nullable"),
    ],
)
def test_unreadable_tables_are_not_written(table, message):
    with pytest.raises(InputError, match=message):
        encode_table(table)


def test_too_many_columns_are_refused_before_any_row_is_read():
    schema = pa.schema([pa.field("x", pa.int8())] * 70_000)
    with pytest.raises(InputError, match="70,000 columns"):
        rdz.write_tables(iter(lambda: pytest.fail("a table was read"), None), schema, io.BytesIO())


def test_an_unknown_codec_is_refused():
    with pytest.raises(UsageError, match="'zip'"):
        encode_table(pa.table({"a": [1]}), codec="zip")


def test_two_thousand_columns_round_trip():
    values = np.random.default_rng(0).integers(8, size=(2000, 20))
    assert_round_trip(pa.table(list(values), names=[f"x{i}" for i in range(2000)]), keep_order=False)


def test_the_seed_alone_determines_the_shuffle():
    table = pa.table({"a": np.arange(1000)})
    first, second, other_seed = (
        decode_table(encode_table(rows, keep_order=False, seed=seed))["a"].to_numpy()
        for rows, seed in ((table, 1), (table.take(np.arange(1000)[::-1]), 1), (table, 2))
    )
    assert np.array_equal(first, second)
    assert np.abs(np.corrcoef([first, other_seed, np.arange(1000)]) - np.eye(3)).max() < 0.1


def test_constants_one_hot_groups_and_derived_columns_are_stored_once(options):
    rng = np.random.default_rng(0)
    keys, maps = rng.integers(40, size=2000), rng.integers(200, size=(7, 40)) / 1000
    key_bytes = len(encode_table(pa.table({"key": keys}), **options))
    one_hot = {f"is{key}": keys == key for key in range(39)}
    assert (
        assert_round_trip(pa.table({**one_hot, "one": np.ones(2000)}), **options).total_bytes < key_bytes + 80
    )
    derived = {f"fraction{index}": values[keys] for index, values in enumerate(maps)}
    assert assert_round_trip(pa.table(derived), **options).total_bytes < 1.02 * key_bytes + 600


def test_a_set_costs_its_entropy_minus_the_bits_of_its_order():
    row_count = 5000
    values = np.random.default_rng(0).integers(16, size=(6, row_count))
    bound = (row_count * 24 - math.lgamma(row_count + 1) / math.log(2)) / 8
    byte_count = len(encode_table(pa.table(list(values), names=list("abcdef")), keep_order=False))
    assert bound < byte_count < 1.01 * bound


def test_a_function_of_several_columns_costs_under_a_bit():
    row_count = 8000
    a, b, c = np.random.default_rng(0).integers(12, size=(3, row_count))
    table = pa.table({"a": a, "b": b, "c": c, "sum": a + 2 * b - c, "product": a * b % 13})
    assert 8 * assert_round_trip(table).total_bytes / row_count < 3 * math.log2(12) + 0.7


def test_a_series_in_order_costs_its_increments():
    series = np.cumsum(np.random.default_rng(0).integers(-1, 2, size=4000))
    assert 8 * assert_round_trip(pa.table({"level": series})).total_bytes / 4000 < math.log2(3) + 0.4


def test_huffman_codes_are_optimal():
    values = np.random.default_rng(0).permutation(np.repeat(range(4), [4000, 2000, 1000, 1000]))
    assert (
        0
        <= assert_round_trip(pa.table({"a": values}), codec="huffman").columns[0].bytes - 8000 * 1.75 / 8
        < 12
    )


def test_the_packed_codec_gains_from_sorting_and_from_a_correlated_column():
    row_count, rng = 2**15, np.random.default_rng(0)
    a = rng.integers(128, size=row_count)
    table = pa.table({"a": a, "near": a + rng.integers(4, size=row_count)})
    assert assert_round_trip(table, codec="packed").total_bytes < row_count * 10 / 8
    assert assert_round_trip(table, codec="packed", keep_order=False).total_bytes < row_count / 8


@pytest.mark.parametrize("keep_order", [True, False])
def test_distinct_values_do_not_expand(keep_order):
    noise, ids = np.random.default_rng(0).normal(size=5000), np.arange(5000) + 10**15
    assert assert_round_trip(pa.table({"noise": noise}), keep_order=keep_order).total_bytes < 8.1 * 5000
    assert assert_round_trip(pa.table({"id": ids}), keep_order=keep_order).total_bytes < 60


def test_a_small_file_has_a_small_header_and_dictionary():
    table = pa.table({f"sensor{index}": [index] for index in range(1, 41)})
    assert assert_round_trip(table, metadata=METADATA).header_bytes < 60
    table = pa.table({"a": [-0.037, 0.02, 0.08, 0.15, 0.21, 0.3, 0.42, 0.6]})
    assert assert_round_trip(table, keep_order=False).columns[0].bytes < 14


def test_small_files_load_neither_pandas_nor_numba():
    script = (
        "import io, sys, pathlib; from reduce_cli import rdz\n"
        "for path in sys.argv[1:]:\n"
        "    reader = rdz.Reader(io.BytesIO(pathlib.Path(path).read_bytes()))\n"
        "    rdz.write_tables(reader.iter_tables(), reader.schema, io.BytesIO())\n"
        "assert not {'pandas', 'numba'} & sys.modules.keys()"
    )
    paths = [GOLDEN_DIRECTORY / "v1/types.rdz", GOLDEN_DIRECTORY / "v2/context_in_order.rdz"]
    subprocess.run([sys.executable, "-c", script, *paths], check=True)
