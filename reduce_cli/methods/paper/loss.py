"""The paper's accounting of α: point estimates, with no confidence claimed."""

import math
from collections.abc import Sequence

from reduce_cli.data.features import FeatureMatrix
from reduce_cli.learners.base import Model
from reduce_cli.learners.metrics.base import Metric
from reduce_cli.metadata import PairLoss, RunMetadata
from reduce_cli.methods.base import ReductionRequest
from reduce_cli.search.budget import ConsumedBudget, compound_losses


def compute_test_error(model: Model, test_set: FeatureMatrix, metric: Metric) -> float:
    """Compute the error of `model` on `test_set` in `metric`; 0 if `test_set` is empty."""
    if not len(test_set):
        return 0.0
    return metric.compute_error(test_set.y_true, model.predict(test_set.x), test_set.weights)


def compute_relative_increase(error: float, baseline_error: float) -> float:
    """Compute the loss that `error` means against `baseline_error`."""
    if baseline_error > 0:
        return error / baseline_error - 1
    return math.inf if error > 0 else 0.0


def compute_remaining_margin(request: ReductionRequest) -> float:
    """Compute what the stages before `request` have left of α."""
    consumed = ConsumedBudget.from_metadata(request.metadata)
    return max(consumed.compute_remaining_margin(request.settings.alpha), 0.0)


def describe_losses(
    request: ReductionRequest, estimates: Sequence[float], margin: float, basis: str
) -> RunMetadata:
    """Record the losses after a stage.

    Args:
        request: The stage's input.
        estimates: The stage's own loss for each learner and target.
        margin: What the stage was allotted. It stands in `upper`, from which later stages compute theirs.
        basis: How `estimates` were measured.
    """
    consumed = ConsumedBudget.from_metadata(request.metadata)
    loss = consumed.add_stage(max(estimates), margin, basis, confidence=None)
    earlier_estimates = {(pair.target, pair.learner): pair.estimate for pair in request.metadata.losses or ()}
    losses = []
    for pair, estimate in zip(request.context.pairs, estimates, strict=True):
        target, learner = request.dataset.targets[pair.target_index].name, pair.learner.name
        earlier = earlier_estimates.get((target, learner))
        estimate = compound_losses(consumed.estimate if earlier is None else earlier, estimate)
        losses.append(PairLoss(target=target, learner=learner, estimate=estimate, upper=loss.upper))
    worst_estimate = max(pair.estimate or 0.0 for pair in losses)
    return RunMetadata(loss=loss.replace(estimate=worst_estimate), losses=tuple(losses))
