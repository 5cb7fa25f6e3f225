"""Everything that a fit needs besides its rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from reduce_cli.config import Settings
from reduce_cli.data.dataset import Dataset
from reduce_cli.data.loading import LoadOptions
from reduce_cli.data.target import spell_label
from reduce_cli.errors import UsageError
from reduce_cli.learners.base import Capabilities, Learner
from reduce_cli.learners.custom import CustomLearner
from reduce_cli.learners.metrics import create_metric
from reduce_cli.learners.metrics.base import Metric
from reduce_cli.learners.registry import create_learners
from reduce_cli.parallel import Executor, TaskKind


@dataclass(frozen=True)
class TargetLearner:
    """One `learner` for the target at `target_index`. The margin holds for each such pair."""

    target_index: int
    learner: Learner


@dataclass
class FitCounter:
    """The rows that the run's learners have been fitted on so far, summed over all fits."""

    row_count: float = 0.0


@dataclass(frozen=True, eq=False)
class FitContext:
    """The learners of a run, and where they are fitted.

    Attributes:
        pairs: Each learner for each target.
        seed: The user's seed.
        executor: Runs the fits.
        fit_counter: Counts them for the report.
    """

    pairs: tuple[TargetLearner, ...]
    seed: int
    executor: Executor
    fit_counter: FitCounter = field(default_factory=FitCounter)

    @classmethod
    def from_dataset(cls, dataset: Dataset, executor: Executor) -> FitContext:
        """Create and validate the learners that the settings of `dataset` name, before any long work."""
        settings, pairs = dataset.settings, []
        for target_index, target in enumerate(dataset.targets):
            train_set = dataset.rows.get_training_matrix(target_index)
            metric = _create_target_metric(dataset, target_index)
            for learner in create_learners(settings, target.task, metric):
                learner.validate_params()
                if (
                    settings.weighted or train_set.weights is not None
                ) and not learner.capabilities.supports_sample_weight:
                    raise UsageError(
                        f"{learner.name} takes no sample weights; leave out --weighted and --weight, "
                        "and drop a column named sample_weight."
                    )
                pairs.append(TargetLearner(target_index, learner.adapt_to_data(train_set)))
        return cls(tuple(pairs), settings.seed, executor)

    @property
    def learners(self) -> tuple[Learner, ...]:
        """The learner of each pair."""
        return tuple(pair.learner for pair in self.pairs)

    @cached_property
    def capabilities(self) -> Capabilities:
        """What holds for the learners together: a benefit if all have it, and a burden if any has."""
        each = [learner.capabilities for learner in self.learners]
        has_same_surrogate = all(other.surrogate_params == each[0].surrogate_params for other in each)
        return Capabilities(
            is_linear=all(other.is_linear for other in each),
            is_differentiable=all(other.is_differentiable for other in each),
            is_tree_ensemble=all(other.is_tree_ensemble for other in each),
            is_stochastic=any(other.is_stochastic for other in each),
            has_fast_fit=all(other.has_fast_fit for other in each),
            releases_gil=all(other.releases_gil for other in each),
            supports_sample_weight=all(other.supports_sample_weight for other in each),
            min_curve_decay=max(other.min_curve_decay for other in each),
            surrogate_params=each[0].surrogate_params if has_same_surrogate else frozendict(),
        )

    def run_fits[Result](self, tasks: Sequence[Callable[[], Result]], label: str) -> list[Result]:
        """Run `tasks` that fit the learners, in the fastest way for those, under a progress `label`."""
        kind = TaskKind.RELEASES_GIL if self.capabilities.releases_gil else TaskKind.HOLDS_GIL
        return self.executor.run_tasks(
            tasks, label, TaskKind.BRIEF if self.capabilities.has_fast_fit else kind
        )

    def limit_concurrency(self, job_count: int) -> FitContext:
        """Run at most `job_count` fits at a time."""
        return replace(
            self, executor=replace(self.executor, job_count=min(self.executor.job_count, job_count))
        )


def create_load_options(settings: Settings, max_row_count: int | None = None) -> LoadOptions:
    """Describe the learners and metric of `settings` to the loader, which reads up to `max_row_count`."""
    metric = create_metric(settings.metric)
    learners = create_learners(settings, settings.task or "regression", metric)
    tasks = [learner.get_supported_task() for learner in learners if isinstance(learner, CustomLearner)]
    implied_task = next(filter(None, [metric.required_task, *tasks]), None)
    return LoadOptions(max(learner.max_one_hot_width for learner in learners), implied_task, max_row_count)


def _create_target_metric(dataset: Dataset, target_index: int) -> Metric:
    settings, target = dataset.settings, dataset.targets[target_index]
    y = dataset.rows.get_training_matrix(target_index).y
    metric = create_metric(settings.metric)
    if metric.required_task not in (None, target.task):
        raise UsageError(
            f"--metric {metric.name} is for {metric.required_task}, and the task of {target.name!r} is "
            f"{target.task}; choose another --metric, or give --task {metric.required_task}."
        )
    if settings.positive is not None and not metric.is_ranking:
        raise UsageError(
            f"--positive is for --metric auc and average-precision, not {metric.name}; leave it out."
        )
    if target.classes is None:
        metric.validate_target(y, target.name)
        return metric
    if settings.positive is None:
        return replace(metric, positive_index=int(np.bincount(y).argmin()))
    labels = target.classes.to_pylist()
    for index, label in enumerate(labels):
        if settings.positive in spell_label(label):
            return replace(metric, positive_index=index)
    raise UsageError(
        f"--positive is {settings.positive!r}, which is not a class of {target.name!r}; "
        f"use one of {', '.join(map(repr, labels[:12]))}."
    )
