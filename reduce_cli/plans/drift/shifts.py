"""Drift in the level of measurements. A season moves several columns together, and a fault one or two."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from reduce_cli.data.decimals import find_resolution
from reduce_cli.plans.drift.baseline import DriftBaseline, Relation, Scale
from reduce_cli.plans.drift.checks import MIN_ROW_COUNT, remove_point_masses
from reduce_cli.plans.drift.sample import ColumnSample

# Every distance below is in standard deviations of the pilots' rows.
MAX_CHECKED_ROW_COUNT = 1_000  # medians need no more
MAX_RANGE_SHIFT = 4  # of a file's median beyond the pilots' range
MAX_RESIDUAL_SHIFT = 2.5  # of a file's median residual; a season that the pilots cover moves it by under 1
MAX_RESCALED_SHIFT = 1.1  # the same, where the number of decimals has changed too
# The median of another column beyond the first of these shows a season that the pilots lack. Beyond the
# second, it shows a fault of that column.
MIN_SEASON_SHIFT, MAX_SEASON_SHIFT = 1.5, 25
SEASON_FACTOR = 3  # a season may move one column this many times further than any other
SHIFT_PER_MONTH, MAX_CALENDAR_SHIFT = 3, 6  # allowed to any column in months that the pilots lack
# A short file is one episode, whose rows are all alike. Limits grow by this over the root of its row count.
SHORT_FILE_ALLOWANCE = 4
# A misfit is a mean squared residual, which is 1 on the pilots. Exchanging two swapped columns removes
# at least this much of it, and this fraction.
MIN_SWAP_GAIN, MIN_SWAP_GAIN_FRACTION = 3, 0.4
MIN_SUSPECT_MISFIT = 2
MAX_SUSPECT_COUNT = 12  # trying pairs is quadratic
MAX_REPAIRED_SHIFT = 2.5  # of any median once the pair is exchanged; more shows a season instead
MAX_RESIDUAL = 5  # limits the influence of outliers


@dataclass(frozen=True)
class _Measurements:
    """The `numbers` of one file's measurement columns, with the `baselines` and `scales` of the pilots."""

    baselines: Mapping[str, DriftBaseline]
    scales: Mapping[str, Scale]
    numbers: Mapping[str, np.ndarray]
    calendar_shift: float  # what the time of year alone allows

    @cached_property
    def scores(self) -> dict[str, np.ndarray]:
        return {name: self.scales[name].compute_scores(numbers) for name, numbers in self.numbers.items()}

    @cached_property
    def medians(self) -> dict[str, float]:
        """The median score of each column that has enough values besides its point masses."""
        medians = {}
        for name, numbers in self.numbers.items():
            numbers = remove_point_masses(self.baselines[name], numbers[~np.isnan(numbers)])
            if len(numbers) >= MIN_ROW_COUNT and "shift" not in self.baselines[name].ignored:
                medians[name] = float(self.scales[name].compute_scores(np.sort(numbers)[len(numbers) // 2]))
        return medians

    @cached_property
    def relations(self) -> dict[str, Relation]:
        """The relations whose columns are all present."""
        return {
            name: relation
            for name in self.medians
            if (relation := self.baselines[name].relation)
            and relation.coefficients.keys() <= self.numbers.keys()
        }

    @cached_property
    def residuals(self) -> dict[str, np.ndarray]:
        return compute_residuals(self.relations, self.scores)

    def compute_season_shift(self, name: str) -> float:
        """Compute how far a season may have moved the column `name`, from how far it has moved the others."""
        shifts = (shift for other, shift in self._largest_shifts if other != name)
        return self.calendar_shift + SEASON_FACTOR * max(next(shifts, 0) - MIN_SEASON_SHIFT, 0)

    @cached_property
    def _largest_shifts(self) -> list[tuple[str, float]]:
        shifts = [
            (name, abs(median)) for name, median in self.medians.items() if abs(median) <= MAX_SEASON_SHIFT
        ]
        return sorted(shifts, key=lambda item: -item[1])


def detect_shifts(
    baselines: Mapping[str, DriftBaseline], samples: Mapping[str, ColumnSample], new_month_count: int = 0
) -> dict[str, str]:
    """Describe each column of `samples` whose level has drifted from its entry in `baselines`, by name.

    `new_month_count` is how far in the year the rows are from the nearest pilot rows.
    """
    scales, numbers, symptoms = {}, {}, dict[str, str]()
    for name, sample in samples.items():
        baseline = baselines.get(name)
        if baseline and baseline.scale and baseline.kind == "measurement" and not sample.is_counter:
            scales[name] = baseline.scale
            numbers[name] = sample.numbers[:: 1 + len(sample.numbers) // MAX_CHECKED_ROW_COUNT]
    measurements = _Measurements(
        baselines, scales, numbers, min(SHIFT_PER_MONTH * new_month_count, MAX_CALENDAR_SHIFT)
    )
    # A faulty column upsets the relations of others, so those are judged again without it.
    while new_findings := (
        _find_swap(measurements) or _find_level_changes(measurements) or _find_broken_relation(measurements)
    ):
        symptoms |= new_findings
        measurements = replace(
            measurements, numbers={name: numbers[name] for name in numbers if name not in symptoms}
        )
    return symptoms


def compute_residuals(
    relations: Mapping[str, Relation], scores: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Compute the standardized residuals of `relations` that have enough complete rows in `scores`."""
    residuals = {}
    for name, relation in relations.items():
        terms = (coefficient * scores[other] for other, coefficient in relation.coefficients.items())
        values = (scores[name] - relation.intercept - sum(terms)) / relation.deviation
        if len(values := values[~np.isnan(values)]) >= MIN_ROW_COUNT:
            residuals[name] = values
    return residuals


def _find_level_changes(measurements: _Measurements) -> dict[str, str]:
    symptoms = {}
    for name, median in measurements.medians.items():
        scale, season_shift = measurements.scales[name], measurements.compute_season_shift(name)
        if max(scale.low - median, median - scale.high) > MAX_RANGE_SHIFT + season_shift:
            symptoms[name] = "lies far outside its range in the pilots"
        elif _is_rescaled(measurements, name, season_shift):
            symptoms[name] = (
                "has another level and other decimals than in the pilots, as after a change of unit"
            )
    return symptoms


def _is_rescaled(measurements: _Measurements, name: str, season_shift: float) -> bool:
    expected, numbers, shift = (
        measurements.scales[name].resolution,
        measurements.numbers[name],
        measurements.medians[name],
    )
    if name in measurements.residuals:
        shift = float(np.median(measurements.residuals[name]))
    if expected is None or abs(shift) <= _widen_limit(MAX_RESCALED_SHIFT, len(numbers)) + season_shift:
        return False
    resolution = find_resolution(
        remove_point_masses(measurements.baselines[name], numbers[~np.isnan(numbers)])
    )
    # A factor of ten adds decimals where it lowers the level, and removes them where it raises it.
    return resolution is None or resolution < expected or (resolution > expected and shift > 0)


def _find_broken_relation(measurements: _Measurements) -> dict[str, str]:
    excesses = {}
    for name, residuals in measurements.residuals.items():
        season_shift = measurements.compute_season_shift(name) / measurements.relations[name].deviation
        excesses[name] = abs(float(np.median(residuals))) / (
            _widen_limit(MAX_RESIDUAL_SHIFT, len(residuals)) + season_shift
        )
    worst_name = max(excesses, key=excesses.__getitem__, default="")
    return (
        {worst_name: "has moved against the columns that it varies with"}
        if excesses.get(worst_name, 0) > 1
        else {}
    )


def _find_swap(measurements: _Measurements) -> dict[str, str]:
    """Find two columns whose exchange makes the relations fit far better."""
    relations, scales, numbers = measurements.relations, measurements.scales, measurements.numbers
    misfits = {name: _compute_misfit(residuals) for name, residuals in measurements.residuals.items()}
    worst_names = sorted(
        (name for name in misfits if misfits[name] > MIN_SUSPECT_MISFIT), key=lambda name: -misfits[name]
    )
    suspects = dict.fromkeys(other for name in worst_names for other in (name, *relations[name].coefficients))
    shifted_names = {
        name for name, median in measurements.medians.items() if abs(median) > MAX_REPAIRED_SHIFT
    }
    best_excess, symptoms = 1.0, {}
    for pair in combinations(
        [name for name in suspects if name in measurements.medians][:MAX_SUSPECT_COUNT], 2
    ):
        partners = dict(zip(pair, reversed(pair), strict=True))
        medians = (
            scales[name].compute_scores(np.array(scales[other].invert_score(measurements.medians[other])))
            for name, other in partners.items()
        )
        if max(abs(measurements.medians[name]) for name in pair) < measurements.calendar_shift:
            continue
        if shifted_names - partners.keys() or any(abs(median) > MAX_REPAIRED_SHIFT for median in medians):
            continue
        affected = {
            name: relations[name]
            for name in misfits
            if partners.keys() & {name, *relations[name].coefficients}
        }
        exchanged = {name: scales[name].compute_scores(numbers[other]) for name, other in partners.items()}
        residuals = compute_residuals(affected, measurements.scores | exchanged)
        misfit = sum(misfits[name] for name in residuals)
        gain = misfit - sum(map(_compute_misfit, residuals.values()))
        excess = gain / MIN_SWAP_GAIN / _widen_limit(1, min(map(len, residuals.values()), default=1)) ** 2
        if excess > best_excess and gain >= MIN_SWAP_GAIN_FRACTION * misfit:
            best_excess, symptoms = (
                excess,
                {name: f"seems swapped with {other!r}" for name, other in partners.items()},
            )
    return symptoms


def _compute_misfit(residuals: np.ndarray) -> float:
    return float(np.mean(np.minimum(np.abs(residuals), MAX_RESIDUAL) ** 2))


def _widen_limit(limit: float, row_count: int) -> float:
    return limit * (1 + SHORT_FILE_ALLOWANCE / row_count**0.5)
