"""Computes drift baselines from pilots, which may be in any order."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa

from reduce_cli.data.decimals import find_resolution, floor_log10, is_multiple, round_to_exponent
from reduce_cli.plans.drift.baseline import CheckName, ColumnKind, DriftBaseline, Scale
from reduce_cli.plans.drift.checks import CHECKS, POINT_MASS_FRACTION, check_stuck, remove_point_masses
from reduce_cli.plans.drift.relations import fit_relations
from reduce_cli.plans.drift.sample import ColumnSample, convert_to_samples
from reduce_cli.plans.drift.seasons import MONTH_COUNT, is_instant_type, list_months
from reduce_cli.plans.drift.shifts import detect_shifts
from reduce_cli.quantization.curves import compute_entropy
from reduce_cli.quantization.quantizers import MIN_DISCLOSED_COUNT

type RowRange = tuple[int, int]

MIN_VALUE_COUNT = 30  # fewer describe no distribution
MAX_COMMON_VALUE_COUNT, MIN_COMMON_FRACTION = 16, 0.01
TAIL_FRACTION = 0.001  # beyond the recorded range, on each side
OUTLIER_FRACTION = 0.01  # clipped on each side before moments are computed
MIN_LOG_SKEW = 0.7  # a non-negative column with more skew is compared on a log scale
# A check that fails on more than this fraction of the pilots, or of their windows, describes normal data.
MAX_FAILURE_FRACTION = 0.05
WINDOW_ROW_COUNT, MAX_WINDOW_COUNT = 24, 100  # consecutive rows that stand in for the shortest files
MAX_CODE_COUNT = 62  # covers minutes, hours, days and weeks
MAX_SPARSE_CODE_COUNT = 4  # so few integers are codes however unequal their frequencies
NAMED_CYCLE_LENGTHS = (7, 12)  # weekdays and months, as text
MAX_CATEGORY_COUNT = 24  # more may be dates or batch labels, of which a file has one
CYCLE_ENDS = (
    6,
    7,
    11,
    12,
    23,
    24,
    28,
    29,
    30,
    31,
    52,
    53,
    364,
    365,
    366,
)  # of weekdays, months, hours and so on
MIN_YEAR, MAX_PERIOD_COUNT = 1900, 30
MIN_UNIFORM_ENTROPY_FRACTION = (
    0.985  # of that of equal frequencies; the 31st of a month is rarer than the rest
)
MIN_COUNTER_RISE_FRACTION = 0.95  # of the steps between rows; a counter may restart at each site
MIN_ID_DISTINCT_FRACTION = 0.9
MAX_UNIFORM_DISTANCE = 0.05  # the Kolmogorov distance of ids or epoch times from a uniform distribution
MAX_KEY_COUNT, MIN_ROWS_PER_KEY = 8, 5  # for the columns that may determine others


def fit_baselines(pilots: Sequence[pa.Table], entity_names: Collection[str] = ()) -> dict[str, DriftBaseline]:
    """Describe each column of `pilots`, which share a schema. `entity_names` are known to be ids."""
    table = pa.concat_tables(pilots)
    samples = convert_to_samples(table)
    ranges = list(pairwise(accumulate((pilot.num_rows for pilot in pilots), initial=0)))
    attribute_names = _find_attributes(samples, table.schema)
    baselines = {}
    for field, sample in zip(table.schema, samples.values(), strict=True):
        if len(sample.numbers) < MIN_VALUE_COUNT or not len(sample.present):
            continue
        parts = [sample.slice_rows(*row_range) for row_range in ranges]
        kind = _classify_column(sample, parts, field.type)
        if field.name in entity_names:
            kind = "sequence"
        elif field.name in attribute_names and kind in ("measurement", "category"):
            kind = "code"
        baseline = _describe_column(sample, kind)
        if kind != "measurement" and len(months := list_months(table[field.name])) < MONTH_COUNT:
            baseline = baseline.replace(months=months)
        baselines[field.name] = baseline.replace(ignored=_find_failing_checks(baseline, sample, parts))
    scores = {
        name: baseline.scale.compute_scores(samples[name].numbers)
        for name, baseline in baselines.items()
        if baseline.scale and baseline.kind == "measurement" and baseline.mode_fraction < POINT_MASS_FRACTION
    }
    baselines |= {
        name: baselines[name].replace(relation=relation) for name, relation in fit_relations(scores).items()
    }
    failure_counts = Counter(
        name
        for row_range in ranges
        for name in detect_shifts(
            baselines, {name: samples[name].slice_rows(*row_range) for name in baselines}
        )
    )
    return baselines | {
        name: baselines[name].replace(ignored=(*baselines[name].ignored, "shift"))
        for name, count in failure_counts.items()
        if count > MAX_FAILURE_FRACTION * len(ranges)
    }


def _classify_column(
    sample: ColumnSample, parts: Sequence[ColumnSample], data_type: pa.DataType
) -> ColumnKind:
    values, counts = sample.value_counts
    if is_instant_type(data_type):
        return "sequence"
    if len(sample.present) >= MIN_VALUE_COUNT and all(len(part.value_counts[0]) <= 1 for part in parts):
        return "constant"
    is_uniform = compute_entropy(counts) >= MIN_UNIFORM_ENTROPY_FRACTION * math.log2(len(values))
    if sample.categories is not None:
        # A single pilot may pool the sites, each of which has one category.
        is_calendar = is_uniform and len(values) in NAMED_CYCLE_LENGTHS
        return "code" if is_calendar or len(parts) == 1 or len(values) > MAX_CATEGORY_COUNT else "category"
    if sample.is_integral:
        is_consecutive = values[-1] / 2 - values[0] / 2 < len(values)
        is_full_cycle = is_uniform and values[0] in (0, 1) and values[-1] in CYCLE_ENDS
        # Years, or the months of part of a year
        is_period = (
            values[0] > 1
            and len(values) <= MAX_PERIOD_COUNT
            and (values[0] > MIN_YEAR or values[-1] <= MONTH_COUNT)
        )
        if is_consecutive and (is_full_cycle or is_period):
            return "calendar"
        if len(values) <= MAX_SPARSE_CODE_COUNT or (
            is_uniform and is_consecutive and len(values) <= MAX_CODE_COUNT
        ):
            return "code"
    return "sequence" if _is_counter(sample) else "measurement"


def _is_counter(sample: ColumnSample) -> bool:
    numbers, values = sample.present, sample.value_counts[0]
    rise_count, fall_count = (numbers[1:] > numbers[:-1]).sum(), (numbers[1:] < numbers[:-1]).sum()
    if not sample.is_integral or len(values) < MIN_VALUE_COUNT:
        return False
    if len(values) < MIN_ID_DISTINCT_FRACTION * len(numbers) and sample.is_monotonic:
        return False  # a reduced file is sorted by some column
    if rise_count >= MIN_COUNTER_RISE_FRACTION * (rise_count + fall_count):
        return True
    positions = (values / 2 - values[0] / 2) / (values[-1] / 2 - values[0] / 2)
    is_uniform = (
        np.abs(positions - np.linspace(0, 1, len(values))).max() <= MAX_UNIFORM_DISTANCE + len(values) ** -0.5
    )
    return bool(is_uniform and len(values) >= MIN_ID_DISTINCT_FRACTION * len(numbers))


def _find_attributes(samples: Mapping[str, ColumnSample], schema: pa.Schema) -> set[str]:
    """Find the columns that a category or a date determines, as a site does its altitude."""
    key_names = [
        field.name
        for field, sample in zip(schema, samples.values(), strict=True)
        if (sample.categories is not None or pa.types.is_date(field.type))
        and 1 < len(sample.value_counts[0]) <= len(sample.present) / MIN_ROWS_PER_KEY
    ]
    names = set()
    for key_name in key_names[:MAX_KEY_COUNT]:
        order = np.argsort(samples[key_name].numbers, kind="stable")
        is_repeat = np.diff(samples[key_name].numbers[order]) == 0
        earlier, later = order[:-1][is_repeat], order[1:][is_repeat]
        for name, sample in samples.items():
            left, right = sample.numbers[earlier], sample.numbers[later]
            if (
                name != key_name
                and (left == right).sum() >= MIN_VALUE_COUNT
                and not ((left < right) | (left > right)).any()
            ):
                names.add(name)
    return names


def _describe_column(sample: ColumnSample, kind: ColumnKind) -> DriftBaseline:
    baseline = DriftBaseline(kind=kind, missing_fraction=round(sample.missing_fraction, 3))
    if kind in ("sequence", "constant"):
        return baseline
    values, counts = sample.value_counts
    order = np.argsort(-counts, kind="stable")
    fractions = np.append(counts[order] / counts.sum(), 0).round(4).tolist()
    min_count = max(
        MIN_DISCLOSED_COUNT,
        (POINT_MASS_FRACTION if kind in ("code", "calendar") else MIN_COMMON_FRACTION) * counts.sum(),
    )
    common_count = min(int((counts >= min_count).sum()), MAX_COMMON_VALUE_COUNT)
    baseline = baseline.replace(
        common_values=tuple(
            zip(map(sample.get_value, values[order[:common_count]]), fractions, strict=False)
        ),
        other_fraction=fractions[common_count],
    )
    if sample.categories is not None:
        return baseline
    return baseline.replace(
        scale=_fit_scale(remove_point_masses(baseline, sample.present), kind == "measurement")
    )


def _fit_scale(numbers: np.ndarray, may_warp: bool) -> Scale | None:
    if len(numbers) < MIN_VALUE_COUNT:
        return None
    numbers, log_unit, resolution = np.sort(numbers), None, find_resolution(numbers)
    irregular_values = (
        () if resolution is None else _list_frequent_values(numbers[~is_multiple(numbers, resolution)])
    )
    tail_count = max(int(TAIL_FRACTION * len(numbers)), MIN_DISCLOSED_COUNT)
    deviation, skew = _compute_moments(numbers)
    if may_warp and numbers[tail_count] >= 0 and skew > MIN_LOG_SKEW:
        log_unit = 10.0 ** float(floor_log10(np.quantile(numbers[numbers > 0], OUTLIER_FRACTION)))
        with np.errstate(over="ignore"):
            numbers = np.nan_to_num(np.arcsinh(numbers / log_unit))
        deviation, _ = _compute_moments(numbers)
    if not 0 < deviation < 1e300:
        return None
    # Short decimals disclose no row's value.
    center = float(round_to_exponent(numbers[len(numbers) // 2], floor_log10(np.array(deviation)) - 1))
    deviation = float(f"{deviation:.2g}")
    scale = Scale(center=center, deviation=deviation, low=0, high=0)
    low, high = scale.compute_scores(numbers[[tail_count, -1 - tail_count]]).round(1).tolist()
    return scale.replace(
        log_unit=log_unit, low=low, high=high, resolution=resolution, irregular_values=irregular_values
    )


def _list_frequent_values(numbers: np.ndarray) -> tuple[float, ...]:
    values, counts = np.unique(numbers, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:MAX_COMMON_VALUE_COUNT]
    return tuple(values[order][counts[order] >= MIN_DISCLOSED_COUNT].tolist())


def _compute_moments(numbers: np.ndarray) -> tuple[float, float]:
    """Compute the standard deviation and the skew of sorted `numbers`, with their outliers clipped."""
    count = math.ceil(OUTLIER_FRACTION * len(numbers))
    low, high = numbers[count], numbers[-1 - count]
    if (half_range := high / 2 - low / 2) == 0:
        return 0.0, 0.0
    positions = (np.clip(numbers, low, high) / 2 - low / 2) / half_range
    return float(positions.std()) * 2 * float(half_range), float(
        np.mean(((positions - positions.mean()) / positions.std()) ** 3)
    )


def _find_failing_checks(
    baseline: DriftBaseline, sample: ColumnSample, parts: Sequence[ColumnSample]
) -> tuple[CheckName, ...]:
    failing = [
        name
        for name, check in CHECKS.items()
        if sum(check(baseline, part) is not None for part in parts) > MAX_FAILURE_FRACTION * len(parts)
    ]
    # In a column that the pilots are sorted by, runs say nothing.
    if baseline.kind == "measurement" and not any(part.is_monotonic for part in parts):
        starts = range(0, len(sample.numbers), max(WINDOW_ROW_COUNT, len(sample.numbers) // MAX_WINDOW_COUNT))
        windows = (sample.slice_rows(start, start + WINDOW_ROW_COUNT) for start in starts)
        if sum(check_stuck(baseline, window) is not None for window in windows) > MAX_FAILURE_FRACTION * len(
            starts
        ):
            failing += ["stuck", "spike"]
    return tuple(dict.fromkeys(failing))
