"""Each kind of field round-trips, and leaves the reader just after its bits."""

import io
import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from reduce_cli import rdz
from reduce_cli.errors import InputError
from reduce_cli.rdz.common.bits import BitReader, BitWriter
from reduce_cli.rdz.common.integers import read_integers, write_integers
from reduce_cli.rdz.common.text import TextCoder
from reduce_cli.rdz.v2.increasing import read_increasing, write_increasing
from reduce_cli.rdz.v2.preset import TEXT_MODEL
from reduce_cli.rdz.v2.words import pack_words, read_words, write_words
from tests.rdz.support import assert_round_trip, encode_table

PROPERTY_SETTINGS = settings(derandomize=True, deadline=None, max_examples=100)
INT64 = st.integers(-(2**63), 2**63 - 1)
ROUND_INTEGERS = st.builds(lambda digits, zeros: digits * 10**zeros, st.integers(-9, 92), st.integers(0, 17))
STRINGS = st.sampled_from(
    ["y", "settings", "kind", "learners", "lightgbm", "0123456789ab", "", "\ud800"]
) | st.text(max_size=5)
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | ROUND_INTEGERS | STRINGS,
    lambda values: st.lists(values, max_size=4) | st.dictionaries(STRINGS, values, max_size=4),
    max_leaves=12,
)


def assert_field_round_trip(write_field, read_field, values):
    writer = BitWriter()
    write_field(writer, values)
    reader = BitReader(writer.to_bytes())
    assert np.array_equal(read_field(reader, len(values)), values)
    assert reader.position == writer.position


@PROPERTY_SETTINGS
@given(st.lists(INT64 | st.integers(0, 9) | ROUND_INTEGERS, max_size=30), st.sampled_from([1, 1, 171]))
def test_integers_round_trip(values, repeat_count):
    assert_field_round_trip(write_integers, read_integers, np.array(values * repeat_count, np.int64))


@pytest.mark.parametrize("count", [512, 513])
def test_integers_of_every_width_round_trip(count):
    rng = np.random.default_rng(count)
    for width in range(1, 65):
        values = rng.integers(-(2 ** (width - 1)), 2 ** (width - 1), count)
        for variant in (values, np.sort(values), values * 10):
            assert_field_round_trip(write_integers, read_integers, variant)


@PROPERTY_SETTINGS
@given(st.sets(INT64) | st.sets(ROUND_INTEGERS) | st.sets(st.integers(-30, 30)))
@example({-(2**62) + 1, 2**62 - 1})
@example({-(10**18), 0, 10**18})
def test_increasing_sequences_round_trip(values):
    assert_field_round_trip(write_increasing, read_increasing, np.array(sorted(values), np.int64))


@PROPERTY_SETTINGS
@given(
    st.lists(st.floats() | st.integers(-999, 999).map(lambda digits: digits / 100), min_size=1),
    st.sampled_from("248"),
)
def test_floats_keep_their_bits(values, byte_width):
    with np.errstate(over="ignore"):
        table = pa.table({"x": np.array(values).astype(f"f{byte_width}")})
    assert_round_trip(table, codec="packed")


@PROPERTY_SETTINGS
@given(st.lists(st.lists(st.binary(max_size=20) | st.just(b"ab" * 1100), max_size=4), max_size=3))
def test_word_lists_round_trip_whatever_follows_them(word_lists):
    writer, text_coder = BitWriter(), TextCoder(TEXT_MODEL)
    for index, words in enumerate(word_lists):
        write_words(writer, pack_words(words), text_coder)
        writer.write_fixed(index % 2 * 255, 8)
    reader, text_coder = BitReader(writer.to_bytes()), TextCoder(TEXT_MODEL)
    for index, words in enumerate(word_lists):
        assert read_words(reader, len(words), 10**6, text_coder).to_pylist() == words
        assert reader.read_fixed(8) == index % 2 * 255


@PROPERTY_SETTINGS
@given(st.dictionaries(STRINGS, JSON_VALUES, max_size=5))
@example(
    {
        "a": [5e-324, 1.7976931348623157e308, -0.0, 1e22, 10**19, 2**64, 1, 1.0, True],
        "loss": {"confidence": 0.95},
    }
)
def test_any_json_object_round_trips_as_metadata(metadata):
    reader = rdz.Reader(io.BytesIO(encode_table(pa.table({"y": [1]}), metadata=metadata)))
    assert json.dumps(reader.embedded_metadata) == json.dumps(metadata)


def test_the_metadata_of_a_nightly_file_is_small():
    metadata = {
        "settings": {"target": "y", "task": "regression", "alpha": 0.02, "learners": ["lightgbm"]},
        "loss": {"upper": 0.0187},
        "rows_in": 24,
        "selection": {"kind": "all", "rate": 1.0, "expected_rows": 100_000, "input": "ee8424819e78941e"},
        "plan_id": "27ed9e65def2",
    }
    table = pa.table({"y": [1]})
    assert len(encode_table(table, metadata=metadata)) - len(encode_table(table)) <= 8 + 6 + 16


def test_metadata_that_the_reader_would_refuse_is_not_written():
    with pytest.raises(InputError, match="64 levels"):
        encode_table(pa.table({"y": [1]}), metadata={"params": json.loads("[" * 70 + "]" * 70)})
