"""What `verify` returns. The attribute names are the keys of its JSON."""

from collections.abc import Mapping
from typing import Literal

from reduce_cli.config import Settings
from reduce_cli.evaluation.criteria import Criterion, CriterionKind
from reduce_cli.learners.context import FitContext
from reduce_cli.metadata import Record
from reduce_cli.pipeline.verify.measurement import LossInterval

type Verdict = Literal["held", "inconclusive", "missed"]

_VERDICTS_BY_SEVERITY: tuple[Verdict, ...] = ("held", "inconclusive", "missed")


class GuardResult(Record, frozen=True, kw_only=True):
    """The fraction of the skill, or of the average precision of the class `label`, that the file loses."""

    guard: Literal["max_skill_loss", "max_class_loss"]  # the setting that holds its `limit`
    label: str | None
    limit: float
    estimate: float
    lower: float
    upper: float
    verdict: Verdict


class LearnerResult(Record, frozen=True, kw_only=True):
    """The loss of one learner on one target, and the guards that apply to them."""

    learner: str
    target: str
    estimate: float
    lower: float
    upper: float
    verdict: Verdict
    guards: tuple[GuardResult, ...]


class Verification(Record, frozen=True, kw_only=True):
    """The worst `verdict` of `learners`, and how it was measured, in words, in `basis`."""

    verdict: Verdict
    alpha: float
    metric: str
    confidence: float
    basis: str
    learners: tuple[LearnerResult, ...]


def build_verification(
    intervals: Mapping[Criterion, LossInterval], settings: Settings, context: FitContext, basis: str
) -> Verification:
    """Judge the `intervals` of the learners of `context` by the limits of `settings`."""
    entries = []
    for index, pair in enumerate(context.pairs):
        interval = intervals[Criterion(CriterionKind.MARGIN, index)]
        guards = tuple(
            _build_guard_result(criterion, guard_interval, settings)
            for criterion, guard_interval in intervals.items()
            if criterion.pair_index == index and criterion.kind is not CriterionKind.MARGIN
        )
        # The run promises no bound on a guard, so only one that the user asks for decides the verdict.
        requested = [guard.verdict for guard in guards if guard.guard in settings.explicit_fields]
        entries.append(
            LearnerResult(
                learner=pair.learner.name,
                target=settings.targets[pair.target_index],
                **vars(interval),
                verdict=_find_worst([_compute_verdict(interval, settings.alpha), *requested]),
                guards=guards,
            )
        )
    return Verification(
        verdict=_find_worst([entry.verdict for entry in entries]),
        alpha=settings.alpha,
        metric=settings.metric,
        confidence=settings.confidence,
        basis=basis,
        learners=tuple(entries),
    )


def _build_guard_result(criterion: Criterion, interval: LossInterval, settings: Settings) -> GuardResult:
    is_skill = criterion.kind is CriterionKind.SKILL
    limit = settings.skill_loss_limit if is_skill else settings.max_class_loss
    scaled = interval.scale_loss(criterion.scale * limit / settings.alpha)
    return GuardResult(
        guard="max_skill_loss" if is_skill else "max_class_loss",
        label=None if is_skill else criterion.subject,
        limit=limit,
        **vars(scaled),
        verdict=_compute_verdict(scaled, limit),
    )


def _compute_verdict(interval: LossInterval, limit: float) -> Verdict:
    if interval.upper <= limit:
        return "held"
    return "inconclusive" if interval.lower <= limit else "missed"  # an overflow gives NaN, which is missed


def _find_worst(verdicts: list[Verdict]) -> Verdict:
    return max(verdicts, key=_VERDICTS_BY_SEVERITY.index)
