"""The kernel under arbitrary models. The interpreter checks the bounds and overflows that numba does not."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reduce_cli.errors import InputError
from reduce_cli.rdz.common.bits import BitReader, BitWriter
from reduce_cli.rdz.v2.context import model as limits
from reduce_cli.rdz.v2.context.groups import Groups
from reduce_cli.rdz.v2.context.kernel import code_stream
from reduce_cli.rdz.v2.context.model import Context, LinearPredictor, Model, Sources, read_model, write_model
from reduce_cli.rdz.v2.context.runner import (
    RangeDecoder,
    RangeEncoder,
    interpret_kernel,
    load_compiled_kernel,
)


class CheckedBuffer:
    """A view that also refuses negative indices, which Python would wrap around."""

    def __init__(self, array):
        self._view = array.data

    def __len__(self):
        return len(self._view)

    def __getitem__(self, index):
        assert index >= 0
        return self._view[index]

    def __setitem__(self, index, value):
        assert index >= 0
        self._view[index] = value


def interpret_with_checks(*arguments):
    return code_stream(*(CheckedBuffer(item) if isinstance(item, np.ndarray) else item for item in arguments))


def draw_extreme(low, high):
    return st.sampled_from([low, high]) | st.integers(low, high)


@st.composite
def draw_case(draw):
    """Draw any model that a file may hold, and the codes and groups of a stream that follows two others."""
    sizes = draw(st.lists(st.sampled_from([2, 3, 40, 2**21 + 2**16]), min_size=3, max_size=3))
    counts = np.array(draw(st.lists(st.sampled_from([1, 1, 2, 30]), min_size=1, max_size=6)), np.int32)
    groups = Groups((np.cumsum(counts) - counts).astype(np.int32), counts)
    sources = Sources(2, sizes, int(counts.sum()))
    any_source, coefficient = (
        st.integers(0, sources.count - 1),
        draw_extreme(-limits.MAX_COEFFICIENT, limits.MAX_COEFFICIENT),
    )
    terms = st.dictionaries(any_source, coefficient.filter(bool)).map(
        lambda terms: tuple(sorted(terms.items()))
    )
    precision, scale = draw_extreme(0, limits.PRECISION_COUNT - 1), draw_extreme(0, limits.SCALE_COUNT - 1)
    parts = st.lists(st.tuples(any_source, draw_extreme(0, 20)), max_size=limits.MAX_PARTS).map(tuple)
    context = st.builds(Context, parts, draw_extreme(0, limits.VARIANCE_COUNT - 1), st.integers(0, 3))
    model = Model(
        draw(st.none() | st.builds(LinearPredictor, precision, scale, coefficient, terms)),
        tuple(draw(st.lists(context, max_size=limits.MAX_CONTEXTS))),
        draw(draw_extreme(0, limits.GROUP_VARIANCE_COUNT - 1)),
    )
    rng, matrix = (
        np.random.default_rng(draw(st.integers(0, 99))),
        np.zeros((3, sources.row_count + 1), np.int32),
    )
    for row, size in zip(matrix, sizes, strict=True):
        runs = [np.sort(rng.choice([0, size // 3, size - 1], count)) for count in counts]
        row[1:] = np.concatenate(runs)
    return model, sources, groups, matrix


def decode_matrix(kernel, data, model, sources, groups, matrix):
    decoded = matrix.copy()
    decoded[-1] = 0
    RangeDecoder(kernel, decoded.ravel(), BitReader(data)).decode_stream(model, sources, [groups])
    return decoded.tolist()


@settings(derandomize=True, deadline=None, max_examples=100)
@given(draw_case())
def test_compiled_and_interpreted_kernels_decode_each_other(case):
    model, sources, groups, matrix = case
    kernels = (interpret_kernel, load_compiled_kernel(), interpret_with_checks, load_compiled_kernel())
    for encoding_kernel, decoding_kernel in pairwise(kernels):
        writer, encoder = BitWriter(), RangeEncoder(encoding_kernel, matrix.ravel())
        encoder.encode_stream(model, sources, groups)
        encoder.write_data(writer)
        assert decode_matrix(decoding_kernel, writer.to_bytes(), *case) == matrix.tolist()
    writer = BitWriter()
    write_model(writer, model, sources, has_groups=True)
    assert read_model(BitReader(writer.to_bytes()), sources, has_groups=True) == model


@settings(derandomize=True, deadline=None, max_examples=100)
@given(draw_case(), st.binary(max_size=400) | st.sampled_from([bytes(400), b"\xff" * 400]))
def test_forged_data_stays_in_bounds_and_decodes_alike_in_both_kernels(case, data):
    try:
        expected = decode_matrix(interpret_with_checks, data, *case)
    except InputError:
        with pytest.raises(InputError):
            decode_matrix(load_compiled_kernel(), data, *case)
    else:
        assert decode_matrix(load_compiled_kernel(), data, *case) == expected
        assert 0 <= min(expected[-1]) <= max(expected[-1]) < case[1].target_size


@pytest.mark.parametrize("upper_count", [0, 1, 2**20, 2**21])
@pytest.mark.parametrize("group_variance", [0, limits.GROUP_VARIANCE_COUNT - 1])
def test_the_largest_group_round_trips(upper_count, group_variance):
    row_count, kernel = 2**21, load_compiled_kernel()
    matrix = (np.arange(row_count + 1) > row_count - upper_count).astype(np.int32)
    step = (
        Model(None, (), group_variance),
        Sources(0, [2], row_count),
        Groups(*np.array([[0], [row_count]], np.int32)),
    )
    writer, encoder, decoded = BitWriter(), RangeEncoder(kernel, matrix), np.zeros_like(matrix)
    encoder.encode_stream(*step)
    encoder.write_data(writer)
    RangeDecoder(kernel, decoded, BitReader(writer.to_bytes())).decode_stream(*step[:2], step[2:])
    assert np.array_equal(decoded, matrix)
