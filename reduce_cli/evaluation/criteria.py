"""What a reduction must satisfy: the margin for each learner and target, and the guards."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from reduce_cli.evaluation.bounds import LossEstimate

# The final fit also gets the held-out rows, which adds this fraction to whatever is lost.
HELD_OUT_ALLOWANCE = 0.1
# New entities and later rows are few and noisy. Their loss plus about one standard error must be within α.
INFERRED_CONFIDENCE = 0.8


class CriterionKind(Enum):
    MARGIN = auto()  # the promise itself
    INFERRED_HOLDOUT = auto()  # the margin on new entities or later rows
    SKILL = auto()  # --max-skill-loss
    RARE_CLASS = auto()  # --max-class-loss


@dataclass(frozen=True)
class Criterion:
    """One quantity that must stay within the margin.

    Attributes:
        kind: Which requirement it comes from.
        pair_index: Its learner and target, as an index into `FitContext.pairs`.
        scale: α divided by the quantity's own limit, so that all criteria compare with one margin.
        subject: The class, or the held-out rows, in words.
    """

    kind: CriterionKind
    pair_index: int
    scale: float = 1.0
    subject: str = ""

    def get_confidence(self, promised_confidence: float) -> float:
        """Return the confidence that it is held to. The guards hold on their estimates."""
        if self.kind is CriterionKind.MARGIN:
            return promised_confidence
        return (
            min(INFERRED_CONFIDENCE, promised_confidence)
            if self.kind is CriterionKind.INFERRED_HOLDOUT
            else 0.5
        )

    def add_allowance(self, estimate: float) -> float:
        """Return what to add to a bound, given the `estimate`, for the rows that no evaluation trains on."""
        return HELD_OUT_ALLOWANCE * abs(estimate) * (self.kind is CriterionKind.MARGIN)


@dataclass(frozen=True)
class CriterionBound:
    """The `estimate` of a `criterion`, and its `upper` bound, in its own units."""

    criterion: Criterion
    estimate: float
    upper: float

    @property
    def scaled_upper(self) -> float:
        return self.criterion.scale * self.upper if math.isfinite(self.upper) else math.inf


@dataclass(frozen=True)
class EvaluationResult:
    """What retraining under one recipe showed.

    Attributes:
        losses: The measurement of each criterion.
        loss_by_class: The loss on the rows of each class of the first target; None for regression.
        row_count: The working rows that the recipe keeps.
    """

    losses: frozendict[Criterion, LossEstimate]
    loss_by_class: tuple[float, ...] | None
    row_count: int

    @property
    def margin_losses(self) -> list[LossEstimate]:
        """The loss of each learner on each target."""
        return [loss for criterion, loss in self.losses.items() if criterion.kind is CriterionKind.MARGIN]

    @property
    def estimate(self) -> float:
        """The worst of `margin_losses`."""
        return max(loss.estimate for loss in self.margin_losses)

    @property
    def scaled_estimate(self) -> float:
        """The worst estimate of any criterion, on the scale of the margin."""
        return max(criterion.scale * loss.estimate for criterion, loss in self.losses.items())

    def compute_bounds(self, confidence: float, evaluation_count: int = 1) -> list[CriterionBound]:
        """Bound each criterion for the best of `evaluation_count` recipes, at the promised `confidence`.

        That all are within the margin is an intersection-union test, which needs no Bonferroni correction.
        """
        bounds = []
        for criterion, loss in self.losses.items():
            selection_count = evaluation_count if criterion.kind is CriterionKind.MARGIN else 1
            upper = loss.compute_upper_bound(criterion.get_confidence(confidence), selection_count)
            bounds.append(
                CriterionBound(criterion, loss.estimate, upper + criterion.add_allowance(loss.estimate))
            )
        return bounds


def find_binding_bound(bounds: Sequence[CriterionBound]) -> CriterionBound:
    """Return the one of `bounds` that is nearest to, or furthest beyond, the margin."""
    return max(bounds, key=lambda bound: bound.scaled_upper)


def summarize_margin(bounds: Sequence[CriterionBound]) -> tuple[float, float]:
    """Return the worst estimate and the worst upper bound of the promise itself among `bounds`."""
    margin_bounds = [bound for bound in bounds if bound.criterion.kind is CriterionKind.MARGIN]
    return max(bound.estimate for bound in margin_bounds), max(bound.upper for bound in margin_bounds)
