"""What a plan records of each column's distribution in the pilots."""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from reduce_cli.metadata import Record

# "sequence": times, counters and ids, which take new values in each file. "constant": one value in each
# pilot. "calendar" and "code": small integers and site attributes, which may have one value in a whole file.
type ColumnKind = Literal["sequence", "constant", "calendar", "code", "category", "measurement"]
type CheckName = Literal["missing", "varies", "sentinel", "stuck", "spike", "spread", "decimals", "shift"]
type Fraction = Annotated[float, Meta(ge=0, le=1)]
type Positive = Annotated[float, Meta(gt=0)]
type Coefficient = Annotated[float, Meta(ge=-1e100, le=1e100)]  # keeps its product with a score finite

MAX_SCORE = 1e100  # keeps squares finite


class Scale(Record, frozen=True, kw_only=True, omit_defaults=True):
    """Converts values to standard scores.

    Attributes:
        log_unit: If set, values are first mapped to asinh(value / `log_unit`), which removes their skew.
        center: The median.
        deviation: The standard deviation, without outliers.
        low: The score of about the lowest value.
        high: The score of about the highest value.
        resolution: The exponent of ten that most values are multiples of; None if none is known.
        irregular_values: The most frequent values that are no such multiples, as those of another instrument.
    """

    log_unit: Positive | None = None
    center: float
    deviation: Positive
    low: float
    high: float
    resolution: Annotated[int, Meta(ge=-400, le=400)] | None = None
    irregular_values: tuple[float, ...] = ()

    def compute_scores(self, numbers: np.ndarray) -> np.ndarray:
        """Compute the standard scores of `numbers`."""
        with np.errstate(over="ignore"):
            warped = np.arcsinh(numbers / self.log_unit) if self.log_unit else numbers
            return np.clip((warped - self.center) / self.deviation, -MAX_SCORE, MAX_SCORE)

    def invert_score(self, score: float) -> float:
        """Compute the value whose standard score is `score`."""
        with np.errstate(over="ignore"):
            warped = self.center + score * self.deviation
            return float(self.log_unit * np.sinh(warped) if self.log_unit else warped)


class Relation(Record, frozen=True, kw_only=True):
    """A regression of one column's standard scores on those of others, by name in `coefficients`."""

    coefficients: dict[str, Coefficient]
    intercept: Coefficient
    deviation: Positive  # of the residuals


class DriftBaseline(Record, frozen=True, kw_only=True, omit_defaults=True):
    """One column in the pilots.

    Attributes:
        kind: Decides which checks apply.
        missing_fraction: Of all rows.
        common_values: The most frequent values, each with its fraction of the values.
        other_fraction: The fraction of the most frequent other value.
        scale: Of the numbers, without their point masses; None if they are too few.
        relation: None if no other column predicts this one.
        months: The months of the year that a time or calendar column covers, unless that is all twelve.
        ignored: The checks that the pilots themselves fail.
    """

    kind: ColumnKind
    missing_fraction: Fraction = 0.0
    common_values: tuple[tuple[float | str, Fraction], ...] = ()
    other_fraction: Fraction = 0.0
    scale: Scale | None = None
    relation: Relation | None = None
    months: tuple[Annotated[int, Meta(ge=1, le=12)], ...] = ()
    ignored: tuple[CheckName, ...] = ()

    @property
    def mode_fraction(self) -> float:
        """The fraction of the most frequent value."""
        return max((fraction for _, fraction in self.common_values), default=self.other_fraction)
