"""Two-point reconstruction, in memory and through a file."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reduce_cli.rdz import TwoPointCodebook, collapse_table, expand_table
from tests.rdz.support import assert_round_trip, decode_table, encode_table, generate_binned, list_exact_rows

CODEBOOK = TwoPointCodebook(pa.array([0.0, 1.0]), pa.array([0.9, 1.9]))


def test_collapse_inverts_expand():
    table, codebooks = generate_binned(300)
    expanded = expand_table(table, codebooks, 1)
    assert all(len(expanded[name].unique()) > len(table[name].unique()) for name in codebooks)
    assert list_exact_rows(collapse_table(expanded, codebooks)) == list_exact_rows(table)


def test_expansion_depends_on_the_seed_but_not_on_row_or_column_order():
    table, codebooks = generate_binned(300)
    table = pa.concat_tables([table, table])
    permuted = table.take(np.random.default_rng(0).permutation(600)).select(table.column_names[::-1])
    first, second, other_seed = (
        sorted(list_exact_rows(expand_table(rows, codebooks, seed).select(table.column_names)))
        for rows, seed in ((table, 1), (permuted, 1), (table, 2))
    )
    assert first == second != other_seed


def test_equal_rows_draw_independently_with_the_given_probability():
    table = pa.table({name: np.zeros(8000) for name in "abc"})
    skewed = TwoPointCodebook(CODEBOOK.low, CODEBOOK.high, np.array([3, 8]))
    expanded = expand_table(table, {"a": CODEBOOK, "b": CODEBOOK, "c": skewed}, 0)
    is_high = np.array([column.to_numpy() > 0 for column in expanded.columns])
    assert is_high.mean(axis=1) == pytest.approx([0.5, 0.5, 3 / 16], abs=0.02)
    assert np.abs(np.corrcoef(is_high) - np.eye(3)).max() < 0.04


@pytest.mark.parametrize("keep_order", [True, False])
@pytest.mark.parametrize("row_count", [1, 5, 300])
def test_a_file_decodes_as_expand_table_does(row_count, keep_order):
    table, codebooks = generate_binned(row_count)
    written, expected = expand_table(table, codebooks, 99), expand_table(table, codebooks, 7)
    assert_round_trip(written, expected, codebooks=codebooks, seed=7, keep_order=keep_order)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.sets(st.integers(-60, 60) | st.integers(-(2**63), 2**63 - 1), min_size=2, max_size=24),
    st.sampled_from([None, 1, 1000, 3]),
    st.randoms(),
)
def test_any_bins_round_trip(integers, divisor, random):
    points = np.array(sorted(integers))
    points = points if divisor is None else np.unique(points / divisor)
    starts = np.array([index for index in range(0, len(points) - 1, 2) if random.random() < 0.8], int)
    codebooks = {"x": TwoPointCodebook(pa.array(points[starts]), pa.array(points[starts + 1]))}
    table = pa.table({"x": random.choices(points, k=12)})
    expected = expand_table(collapse_table(table, codebooks), codebooks, 0)
    assert_round_trip(table, expected, codebooks=codebooks, codec="packed")


def test_high_points_cost_under_a_bit_each():
    edges = np.cumsum(np.random.default_rng(0).integers(1, 30, size=101)) / 10
    codebooks = {"x": TwoPointCodebook(pa.array(edges[:-1]), pa.array(np.round(edges[1:] - 0.01, 2)))}
    table = pa.table({"x": np.repeat(edges[:-1], 20)})
    expanded_bytes = len(
        encode_table(expand_table(table, codebooks, 0), codebooks=codebooks, keep_order=False)
    )
    assert expanded_bytes <= len(encode_table(table, keep_order=False)) + 8


def test_bins_that_no_row_has_are_left_out():
    longer = TwoPointCodebook(pa.array([0.0, 1.0, 123.456]), pa.array([0.9, 1.9, 987.654]))
    table = pa.table({"x": [0.0, 1.9]})
    assert encode_table(table, codebooks={"x": longer}) == encode_table(table, codebooks={"x": CODEBOOK})


def test_every_block_keeps_its_rows_in_their_bins():
    table, codebooks = generate_binned(200)
    decoded = decode_table(encode_table(table, codebooks=codebooks, memory_limit=40_000))
    assert decoded["tight"].num_chunks > 1
    assert (
        list_exact_rows(collapse_table(decoded, codebooks))
        == list_exact_rows(table)
        != list_exact_rows(decoded)
    )


@pytest.mark.parametrize("values", [[0, 1], ["a", "b"]])
def test_a_codebook_of_another_type_is_refused(values):
    with pytest.raises(ValueError, match="codebook"):
        encode_table(pa.table({"x": values}), codebooks={"x": CODEBOOK})
