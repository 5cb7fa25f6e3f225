"""Properties of the quantizers that the search can choose, for columns of every numeric type."""

import io
from dataclasses import dataclass
from decimal import Decimal
from itertools import combinations, pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, Phase, assume, given, settings
from hypothesis import strategies as st

import reduce_cli
from reduce_cli.config import Settings
from reduce_cli.data.columns import convert_to_numbers, count_categories, encode_categories
from reduce_cli.data.features import MERGED_CATEGORY
from reduce_cli.data.statistics import ColumnStatistics
from reduce_cli.io import Source
from reduce_cli.learners.metrics import create_metric
from reduce_cli.pipeline.encode import encode_source
from reduce_cli.quantization.categorical import CategoricalFamily, list_merges
from reduce_cli.quantization.non_uniform import TAIL_SLOPE_FRACTION, estimate_tail_distortions
from reduce_cli.quantization.partition_kernel import find_optimal_partitions
from reduce_cli.quantization.quantizers import BinQuantizer, quantize_source, quantize_table
from reduce_cli.quantization.reconstruction import Reconstruction, build_bin_quantizer
from reduce_cli.quantization.uniform import build_uniform_quantizer

PROPERTY_SETTINGS = settings(
    max_examples=10,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
INTEGER_TYPES = [pa.type_for_alias(f"{sign}int{width}") for sign in ("", "u") for width in (8, 16, 32, 64)]
# The range of the stored integers of each other type that holds them
TICK_RANGES = frozendict(
    {
        pa.decimal128(9, 2): (1 - 10**9, 10**9 - 1),
        pa.decimal128(38, 18): (1 - 10**38, 10**38 - 1),
        pa.date32(): (-700_000, 2_900_000),
        pa.timestamp("s"): (0, 2**32),
        pa.timestamp("ns", "UTC"): (1_600 * 10**15, 1_800 * 10**15),
        pa.duration("us"): (-(10**12), 10**12),
        pa.time32("s"): (0, 86_399),
    }
)
FLOAT_EXPONENTS = frozendict({pa.float16(): (-4, 3), pa.float32(): (-36, 36), pa.float64(): (-280, 305)})
each_type = pytest.mark.parametrize("data_type", [*INTEGER_TYPES, *TICK_RANGES, *FLOAT_EXPONENTS], ids=str)
SEEDS = st.integers(0, 2**32)


def draw_fractions(rng):
    """Draw numbers from 0 to 1, with both ends, that may be skewed, repeat, or mostly be one value."""
    fractions = np.append(rng.random(rng.choice([30, 600])) ** rng.choice([1, 5]), [0, 1])
    fractions = fractions.round(rng.choice([1, 2, 15, 15]))
    return np.where(rng.random(len(fractions)) < rng.choice([0, 0, 0.6]), rng.choice(fractions), fractions)


def draw_column(data_type, rng):
    fractions = draw_fractions(rng)
    if data_type in FLOAT_EXPONENTS:
        exponent = rng.choice([0, *FLOAT_EXPONENTS[data_type], rng.uniform(*FLOAT_EXPONENTS[data_type])])
        numbers = np.append(
            (fractions + rng.choice([0, -0.5, 30])) * 10.0**exponent, [np.inf, -np.inf, np.nan]
        )
        values = pa.array(numbers.astype(data_type.to_pandas_dtype()))
    else:
        limits = np.iinfo(data_type.to_pandas_dtype()) if data_type in INTEGER_TYPES else None
        low, high = (limits.min, limits.max) if limits else TICK_RANGES[data_type]
        width = min(high - low, [40, 5_000, high - low][rng.integers(3)])
        start = [low, high - width, max(low, min(0, high - width))][rng.integers(3)]
        ticks = [start + min(int(width * fraction), width) for fraction in fractions.tolist()]
        if pa.types.is_decimal(data_type):
            ticks = [Decimal(f"{tick}e-{data_type.scale}") for tick in ticks]
        values = pa.array(ticks, data_type)
    return pa.chunked_array([values[:9], pa.nulls(2, data_type), values[9:]])


@dataclass(frozen=True)
class QuantizedColumn:
    column: pa.ChunkedArray
    quantizer: BinQuantizer

    @classmethod
    def from_seed(cls, data_type, seed):
        """Quantize a random column, with uniform bins or with any reconstruction of a random partition."""
        rng = np.random.default_rng(seed)
        column = draw_column(data_type, rng)
        statistics = ColumnStatistics.from_numbers(convert_to_numbers(column), data_type)
        assume(len(statistics.values) >= 3)
        if (reconstruction := rng.choice([None, *Reconstruction])) is None:
            quantizer = build_uniform_quantizer(
                statistics, statistics.standard_deviation * 4 ** -rng.random()
            )
        else:
            is_edge = rng.random(len(statistics.cell_edges)) < rng.choice([0.05, 0.5])
            is_edge[[0, -1]] = True
            edges = statistics.cell_edges[is_edge]
            quantizer = build_bin_quantizer(statistics, edges[:-1], edges[1:], reconstruction)
        assume(quantizer)
        return cls(column, quantizer)

    @property
    def table(self):
        return pa.table({"x": self.column, "row": np.arange(len(self.column))})

    def decode_table(self, seed=0):
        return quantize_table(self.table, {"x": self.quantizer}, seed=seed)


@each_type
@PROPERTY_SETTINGS
@given(seed=SEEDS)
def test_decoded_values_keep_their_type_and_bin_and_are_what_evaluations_see(data_type, seed):
    case = QuantizedColumn.from_seed(data_type, seed)
    column, quantizer = case.decode_table()["x"], case.quantizer
    column.validate(full=True)
    assert column.type == data_type and column.is_null().equals(case.column.is_null())
    raw, decoded = convert_to_numbers(case.column), convert_to_numbers(column)
    bin_indices, is_inside = quantizer.find_bins(raw)
    np.testing.assert_array_equal(decoded[~is_inside], raw[~is_inside])
    np.testing.assert_array_equal(quantizer.find_bins(decoded), (bin_indices, is_inside))
    points = np.array([quantizer.values, quantizer.high_values or quantizer.values])[:, bin_indices]
    for numbers in (decoded, quantizer.quantize_numbers(raw, np.random.default_rng(0))):
        assert np.isclose(numbers, points, rtol=1e-15, atol=0).any(axis=0)[is_inside].all()


@each_type
@settings(PROPERTY_SETTINGS, max_examples=4)
@given(seed=SEEDS)
def test_file_decodes_to_the_quantized_table(data_type, seed):
    case, file = QuantizedColumn.from_seed(data_type, seed), io.BytesIO()
    source = quantize_source(Source.from_table(case.table), {"x": case.quantizer})
    encode_source(source, Settings(jobs=1, keep_order=True, codec="huffman"), file)
    decoded, expected = reduce_cli.read(file.getvalue()), case.decode_table()
    assert decoded.schema == expected.schema
    np.testing.assert_array_equal(convert_to_numbers(decoded["x"]), convert_to_numbers(expected["x"]))


@settings(PROPERTY_SETTINGS, max_examples=100)
@given(seed=SEEDS, data_type=st.sampled_from([pa.float64(), pa.int64(), pa.timestamp("s")]))
def test_quantizer_discloses_no_rare_value_of_a_column_with_many(seed, data_type):
    case = QuantizedColumn.from_seed(data_type, seed)
    values, counts = np.unique(convert_to_numbers(case.column), return_counts=True)
    # A short decimal, or an integer among its neighbours, can equal a row's value by chance.
    is_long = np.array([len(f"{value:.12g}".partition("e")[0].strip("-0.")) > 8 for value in values])
    assume(len(values) > 100 and np.median(np.diff(values)[:-3]) > 1e-9 * abs(np.nanmedian(values)))
    assume(data_type == pa.float64() or np.nanmax(values) - np.nanmin(values) > 10**6)
    quantizer = case.quantizer
    stored = np.concatenate([quantizer.lower, quantizer.upper, quantizer.values, quantizer.high_values])
    is_type_limit = np.abs(values) == 2.0**63  # an outer edge is clipped to it
    assert not np.intersect1d(stored, values[is_long & (counts < 5) & ~is_type_limit]).size


@pytest.mark.parametrize("metric_name", ["mse", "poisson", "gamma", "tweedie:1.5"])
@settings(PROPERTY_SETTINGS, max_examples=30)
@given(seed=SEEDS, data_type=st.sampled_from([pa.float64(), pa.float32(), pa.int32()]))
def test_target_keeps_its_zeros_and_stays_in_the_domain_of_its_metric(metric_name, seed, data_type):
    rng, metric = np.random.default_rng(seed), create_metric(metric_name)
    y = np.ceil(rng.lognormal(rng.uniform(0, 6), 1.5, 500)) * (1 if data_type == pa.int32() else rng.random())
    y *= metric_name == "gamma" or rng.random(500) > rng.choice([0.002, 0.1, 0.9])
    y *= metric_name != "mse" or rng.choice([-1, 1], 500)
    column = pa.chunked_array([pa.array(y).cast(data_type, safe=False)])
    statistics = ColumnStatistics.from_numbers(convert_to_numbers(column), data_type, keeps_zero=True)
    warp = None if metric_name == "mse" else metric.stabilize_variance
    step = metric.stabilize_variance(statistics.values).std() * 4 ** rng.uniform(-2, 1)
    assume(quantizer := build_uniform_quantizer(statistics, step, warp))
    decoded = convert_to_numbers(quantizer.quantize_column(column))
    assert y.all() or np.array_equal(decoded == 0, y == 0)
    metric.validate_target(decoded, "y")


def test_mean_preserving_points_keep_the_mean_of_a_skewed_bin():
    numbers = np.random.default_rng(0).exponential(size=20_000).clip(max=3.99)
    statistics, edges = ColumnStatistics.from_numbers(numbers, pa.float64()), np.array([0.0, 2, 4])

    def compute_bias(reconstruction):
        quantizer = build_bin_quantizer(statistics, edges[:-1], edges[1:], reconstruction)
        return abs(quantize_table(pa.table({"x": numbers}), {"x": quantizer})["x"].to_numpy().mean() - 0.98)

    assert (
        compute_bias(Reconstruction.MEAN_PRESERVING_TWO_POINTS)
        < 0.06
        < compute_bias(Reconstruction.TWO_POINTS)
    )


@settings(PROPERTY_SETTINGS, max_examples=30)
@given(
    seed=SEEDS, data_type=st.sampled_from([pa.string(), pa.large_string(), pa.dictionary(pa.int16(), "utf8")])
)
def test_merges_take_at_most_one_percent_of_the_rows_and_name_no_rare_category(seed, data_type):
    rng = np.random.default_rng(seed)
    words = pa.array(rng.zipf(rng.uniform(2.5, 4), 5_000).astype(str), mask=rng.random(5_000) < 0.1)
    column, categories = pa.chunked_array([words]).cast(data_type), words.unique().drop_null().sort()
    codes = encode_categories(column, categories)
    counts = count_categories(codes)
    assume(masks := list_merges(categories, counts, 5_000))
    for point in CategoricalFamily(categories, counts, 5_000, [(mask, 0) for mask in masks]).build_rd_curve()[
        1:
    ]:
        merged = point.quantizer.quantize_column(column)
        assert merged.type == data_type and 0 < merged.to_pylist().count(MERGED_CATEGORY) <= 50
        assert min(map(words.to_pylist().count, point.quantizer.kept)) >= 5
        expected_codes = encode_categories(merged, pa.array([*categories.to_pylist(), MERGED_CATEGORY]))
        np.testing.assert_array_equal(point.quantizer.quantize_codes(codes, categories), expected_codes)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_joining_a_tail_loses_its_fraction_of_the_variance_and_joining_the_centre_nothing(unit):
    numbers = np.sort(np.random.default_rng(0).lognormal(size=20_000))
    distortions = estimate_tail_distortions(ColumnStatistics.from_numbers(unit * numbers, pa.float64()))
    expected = TAIL_SLOPE_FRACTION * np.maximum(numbers - numbers[-120], 0).var() / numbers.var()
    assert distortions[0, -1] == pytest.approx(expected, rel=0.5)
    assert distortions[20, 150] == pytest.approx(0, abs=1e-12) and not distortions.diagonal().any()


@pytest.mark.parametrize("cell_count", [1, 2, 5, 8])
def test_partition_is_the_cheapest_of_all(cell_count):
    rng, multipliers = np.random.default_rng(cell_count), np.array([0.0, 0.3, 10.0])
    distortions, bits = rng.random((2, cell_count, cell_count))
    is_forced_start = np.arange(cell_count) == 3
    candidates = [
        (0, *starts)
        for count in range(cell_count)
        for starts in combinations(range(1, cell_count), count)
        if cell_count <= 3 or 3 in starts
    ]
    partitions = find_optimal_partitions(distortions, bits, is_forced_start, multipliers)
    for costs, is_start in zip(distortions + multipliers[:, None, None] * bits, partitions, strict=True):
        totals = [sum(costs[a, b - 1] for a, b in pairwise([*starts, cell_count])) for starts in candidates]
        assert tuple(np.flatnonzero(is_start)) == candidates[np.argmin(totals)]
