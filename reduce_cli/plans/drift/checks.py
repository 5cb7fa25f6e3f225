"""The checks of one column against its baseline. Each returns what it found, as a predicate, or None."""

from collections.abc import Callable, Mapping

import numpy as np

from reduce_cli.data.decimals import is_multiple
from reduce_cli.plans.drift.baseline import CheckName, DriftBaseline
from reduce_cli.plans.drift.sample import ColumnSample

type Check = Callable[[DriftBaseline, ColumnSample], str | None]

MIN_ROW_COUNT = 8  # fewer values show nothing about a distribution
# Outages come in runs, so a file may lack many times the pilots' fraction, and this fraction besides.
MISSING_FACTOR, MISSING_ALLOWANCE = 10, 0.2
MAX_BASELINE_MISSING_FRACTION = 0.5  # a column that lacks more is often blank for a whole file
# A nearly constant column may differ from its mode in this many times the pilots' fraction, and this besides.
VARYING_FACTOR, VARYING_ALLOWANCE = 50, 0.05
POINT_MASS_FRACTION = 0.2  # a value this common, such as the 0 of "no rain", can fill a whole file
# Measurements persist, so a natural run is far longer than chance gives: up to this many rows, plus this
# many times the value's fraction in the pilots.
NATURAL_RUN_LENGTH, RUN_LENGTH_PER_FRACTION = 12, 1_000
MIN_SENTINEL_COUNT, MIN_SENTINEL_FRACTION = 3, 0.01
# A sentinel is isolated by this many standard deviations, or for a code by this many times its range.
SENTINEL_DISTANCE, CODE_SENTINEL_DISTANCE = 2.0, 20
RANGE_PRECISION = 0.05  # to which a scale's `low` and `high` are rounded
FREQUENT_SENTINEL_DISTANCE = 0.5  # suffices for one that is as frequent as a spike
# A spike holds this fraction of the rows, and this multiple of both its usual rows and any other value's.
SPIKE_FRACTION, SPIKE_FACTOR = 0.1, 8
LIMIT_FRACTION = 0.05  # a value with fewer of the rows on one side is the sensor's limit
# A file's spread may be this many times the pilots'. It may be far smaller, as it covers one site and season.
MAX_SPREAD_RATIO, MAX_CODE_SPREAD_RATIO, MAX_SHRINK_RATIO = 4, 40, 25
STEADY_ROW_COUNT = 100  # fewer rows cover a shorter time, and so the limits widen
MAX_REGULAR_FRACTION = (
    0.25  # of the distinct values after a change of unit, that keep their decimals by chance
)
INTERDECILE_DEVIATIONS = 2.56  # of a normal distribution


def check_missing(baseline: DriftBaseline, sample: ColumnSample) -> str | None:
    """Find a column that is blank, or far more often missing than in the pilots."""
    expected = baseline.missing_fraction
    limit = min(MISSING_ALLOWANCE + MISSING_FACTOR * expected, (1 + expected) / 2)
    if (
        expected > MAX_BASELINE_MISSING_FRACTION
        or len(sample.numbers) < MIN_ROW_COUNT
        or sample.missing_fraction <= limit
    ):
        return None
    return f"is missing in {sample.missing_fraction:.0%} of the rows, against {expected:.0%} in the pilots"


def check_varies(baseline: DriftBaseline, sample: ColumnSample) -> str | None:
    """Find a column that was constant or nearly so, and now varies."""
    expected = 0 if baseline.kind == "constant" else 1 - baseline.mode_fraction
    if baseline.kind == "sequence" or len(sample.present) < MIN_ROW_COUNT:
        return None
    if (
        1 - sample.value_counts[1].max() / len(sample.present)
        <= VARYING_ALLOWANCE + VARYING_FACTOR * expected
    ):
        return None
    return "was constant in the pilots and now varies"


def check_sentinel(baseline: DriftBaseline, sample: ColumnSample) -> str | None:
    """Find a repeated extreme that is isolated from both the pilots' range and the file's other values."""
    (values, counts), scale = sample.value_counts, baseline.scale
    is_code = baseline.kind != "measurement"
    if scale is None or not len(values) or (len(values) == 1 and values[0] >= 0 and is_code):
        return None  # a code with one value may number a later batch
    scores, common_values = scale.compute_scores(values), dict(baseline.common_values)
    for index, sign in ((0, -1), (-1, 1)):
        value, count, fraction = values[index], counts[index], counts[index] / counts.sum()
        range_distance = sign * (scores[index] - (scale.low, scale.high)[index])
        if (
            count < MIN_SENTINEL_COUNT
            or fraction < MIN_SENTINEL_FRACTION
            or range_distance <= RANGE_PRECISION
            or value in common_values
        ):
            continue
        distance = abs(scores[index] - scores[index - sign]) if len(values) > 1 else 0
        if is_code:
            is_sentinel = range_distance > CODE_SENTINEL_DISTANCE * (scale.high - scale.low)
        else:
            is_frequent = count >= NATURAL_RUN_LENGTH and fraction >= SPIKE_FRACTION
            is_sentinel = (
                min(range_distance, distance) > SENTINEL_DISTANCE
                or (
                    is_frequent
                    and distance > FREQUENT_SENTINEL_DISTANCE
                    and not (scale.log_unit and sign < 0)
                )
                # A skewed column is a magnitude, which has no negative values, and no 0 unless the pilots do.
                or (scale.log_unit is not None and (value < 0 or (value == 0 and is_frequent)))
            )
        if is_sentinel:
            return f"holds one value outside its range in {fraction:.0%} of the rows"
    return None


def check_stuck(baseline: DriftBaseline, sample: ColumnSample) -> str | None:
    """Find a value that repeats through at least half of the file, for longer than it naturally could."""
    numbers = sample.present
    if baseline.kind in ("sequence", "constant") or len(numbers) < MIN_ROW_COUNT:
        return None
    starts = np.flatnonzero(np.append(True, numbers[1:] != numbers[:-1]))
    lengths = np.diff(starts, append=len(numbers))
    length, number = int(lengths.max()), numbers[starts[lengths.argmax()]]
    if 2 * length < len(numbers):
        return None
    fraction, other_count = _get_baseline_fraction(baseline, sample, number), len(numbers) - length
    if fraction >= POINT_MASS_FRACTION or length < NATURAL_RUN_LENGTH + RUN_LENGTH_PER_FRACTION * fraction:
        return None
    is_known_category = baseline.kind == "category" and sample.get_value(number) in dict(
        baseline.common_values
    )
    changes_elsewhere = other_count >= NATURAL_RUN_LENGTH and 2 * len(starts) > other_count
    if baseline.kind == "measurement" or is_known_category or changes_elsewhere:
        return f"is stuck at one value for {length / len(numbers):.0%} of the rows"
    return None


def check_spike(baseline: DriftBaseline, sample: ColumnSample) -> str | None:
    """Find one value that is scattered through the file far more often than in the pilots."""
    values, counts = sample.value_counts
    if baseline.kind != "measurement" or len(values) < 2:
        return None
    index, count = int(counts.argmax()), counts.max()
    baseline_count = _get_baseline_fraction(baseline, sample, values[index]) * counts.sum()
    min_count = SPIKE_FACTOR * max(baseline_count, np.partition(counts, -2)[-2])
    if count < max(min_count, SPIKE_FRACTION * counts.sum(), NATURAL_RUN_LENGTH):
        return None
    # A sensor rests at its detection limit or at saturation for a part of some seasons.
    if min(counts[:index].sum(), counts[index + 1 :].sum()) < LIMIT_FRACTION * counts.sum():
        return None
    return f"holds one value in {count / counts.sum():.0%} of the rows"


def check_spread(baseline: DriftBaseline, sample: ColumnSample) -> str | None:
    """Find values that spread far beyond the pilots' range, or have shrunk to a point of it."""
    scale = baseline.scale
    if scale is None or sample.is_counter:
        return None
    scores = np.sort(scale.compute_scores(remove_point_masses(baseline, sample.present)))
    if len(scores) < MIN_ROW_COUNT:
        return None
    width = scores[-1 - len(scores) // 10] - scores[len(scores) // 10]
    spread, is_code = width / INTERDECILE_DEVIATIONS, baseline.kind != "measurement"
    if spread > (MAX_CODE_SPREAD_RATIO if is_code else MAX_SPREAD_RATIO) and width > scale.high - scale.low:
        return f"varies {spread:.3g} times as widely as in the pilots"
    max_shrink_ratio = MAX_SHRINK_RATIO * max(STEADY_ROW_COUNT / len(scores), 1)
    if 0 < spread < 1 / max_shrink_ratio and len(sample.value_counts[0]) >= MIN_ROW_COUNT and not is_code:
        return f"varies {1 / spread:.3g} times less than in the pilots"
    return None


def check_decimals(baseline: DriftBaseline, sample: ColumnSample) -> str | None:
    """Find values with more decimals than the instrument gave, the only sign of a small change of unit."""
    if len(sample.present) < STEADY_ROW_COUNT:  # one interpolated outage can fill a shorter file
        return None
    scale, values = baseline.scale, sample.value_counts[0]
    if baseline.kind != "measurement" or not scale or scale.resolution is None or len(values) < MIN_ROW_COUNT:
        return None
    if (
        is_multiple(values, scale.resolution).mean() > MAX_REGULAR_FRACTION
        or np.isin(scale.irregular_values, values).any()
    ):
        return None
    return "has other decimals than in the pilots, as after a change of unit"


# In the order in which they are tried
CHECKS: Mapping[CheckName, Check] = frozendict(
    {
        "missing": check_missing,
        "varies": check_varies,
        "sentinel": check_sentinel,
        "stuck": check_stuck,
        "spike": check_spike,
        "spread": check_spread,
        "decimals": check_decimals,
    }
)


def remove_point_masses(baseline: DriftBaseline, numbers: np.ndarray) -> np.ndarray:
    """Remove from `numbers` the point masses of a measurement's `baseline`, which would hide the others."""
    if baseline.kind != "measurement":
        return numbers
    masses = [value for value, fraction in baseline.common_values if fraction >= POINT_MASS_FRACTION]
    return numbers[~np.isin(numbers, masses)] if masses else numbers


def _get_baseline_fraction(baseline: DriftBaseline, sample: ColumnSample, number: float) -> float:
    return dict(baseline.common_values).get(sample.get_value(number), baseline.other_fraction)
