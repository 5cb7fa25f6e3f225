"""Pairs of models fitted on disjoint halves of the rows. Only what both have learned is signal."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from reduce_cli.data.dataset import Dataset
from reduce_cli.learners.base import ConstantModel, Model
from reduce_cli.learners.context import FitContext, TargetLearner
from reduce_cli.learners.metrics.base import Metric
from reduce_cli.learners.redundancy import find_redundant_columns
from reduce_cli.learners.surrogate import fit_surrogate
from reduce_cli.parallel import TaskKind
from reduce_cli.seeds import create_rng, derive_seed

MAX_HALF_ROW_COUNT = 100_000
SCORED_ROW_COUNT = 10_000
MIN_SHARED_ROW_COUNT = 80_000  # with this many rows that are never held out, one pair serves every fold
REDUNDANCY_LOSS_FRACTION = 0.1  # of the margin
MIN_GUARDED_CLASS_SIZE = 30  # a smaller class has no measurable average precision
EXTREME_VALUE_RATIO = 1e4  # a value this many central ranges from the median would swamp a smooth model
SURROGATE_COST = 0.4  # per row, relative to a fit of the default learner; for the report's `fit_count`


@dataclass(frozen=True)
class Halves:
    """Which rows each model is fitted on.

    Attributes:
        parts: The row indices of each model.
        pairs: The two models that never saw each held-out fold, or one pair that serves all folds.
    """

    parts: tuple[np.ndarray, ...]
    pairs: tuple[tuple[int, int], ...]


@dataclass(frozen=True, eq=False)
class SplitHalfModels:
    """One model for each part of `halves`.

    Attributes:
        halves: The rows of each model.
        models: The fitted models.
        x: Every working row in the form that the models take: features, or cells for surrogates.
        target_index: The target that they predict.
        metric: Its metric.
        output_scales: Multiplies a change in stabilized predictions so that its square is a relative loss.
        has_signal: Whether the models beat a constant.
    """

    halves: Halves
    models: tuple[Model, ...]
    x: np.ndarray
    target_index: int
    metric: Metric
    output_scales: np.ndarray
    has_signal: bool

    def predict_out_of_sample(self, pair_index: int, row_indices: np.ndarray) -> np.ndarray:
        """Predict each of `row_indices` with a model of the pair at `pair_index` that has not seen it."""
        first, second = self.halves.pairs[pair_index]
        is_in_first = np.isin(row_indices, self.halves.parts[first], kind="table")
        predictions = np.empty((len(row_indices), len(self.output_scales)))
        for model_index, is_selected in ((second, is_in_first), (first, ~is_in_first)):
            if is_selected.any():
                predictions[is_selected] = self.models[model_index].predict(self.x[row_indices[is_selected]])
        return predictions


@dataclass(frozen=True, eq=False)
class SplitHalfFitter:
    """Fits a run's split-half models once, when the samplers or the quantizers first need them.

    Attributes:
        dataset: The working rows.
        context: The learners. Unless all are differentiable, a surrogate stands in for them.
        held_out_fold_count: How many of the first folds will score what these models steer.
        hides_redundant_columns: Whether a linear learner is denied the features that the others explain.
    """

    dataset: Dataset
    context: FitContext
    held_out_fold_count: int
    hides_redundant_columns: bool = True

    @cached_property
    def redundant_indices(self) -> list[int]:
        """The features that the models do not see, because a linear learner does as well without them."""
        settings = self.dataset.settings
        is_applicable = self.context.capabilities.is_linear and len(self.dataset.targets) == 1
        if not (is_applicable and self.hides_redundant_columns) or settings.all_columns:
            return []
        indices = find_redundant_columns(
            self.dataset.rows.get_matrix(), REDUNDANCY_LOSS_FRACTION * settings.alpha
        )
        return [index for index in indices if self.dataset.encoder.names[index] not in settings.exact]

    @cached_property
    def model_sets(self) -> list[SplitHalfModels]:
        """The models of each target and, if they are differentiable, of each learner."""
        return self._fit_model_sets(self.redundant_indices)

    @cached_property
    def id_free_model_sets(self) -> list[SplitHalfModels]:
        """The same without entity ids and times, which show the features that new rows will depend on."""
        settings, inferred = self.dataset.settings, self.dataset.inferred_columns
        hidden_names = {*inferred.entities, *inferred.times, settings.group, settings.time}
        indices = [index for index, name in enumerate(self.dataset.encoder.names) if name in hidden_names]
        if set(indices) <= set(self.redundant_indices) or len(indices) == len(self.dataset.encoder.names):
            return []
        return self._fit_model_sets(indices)

    @cached_property
    def halves(self) -> Halves:
        dataset, folds = self.dataset, self.dataset.folds
        row_indices = create_rng(self.context.seed, "halves").permutation(dataset.row_count)
        if self.context.capabilities.is_differentiable:
            row_indices = _remove_extreme_rows(dataset.rows.x, row_indices)
        fold_indices = folds.fold_indices[row_indices]
        never_held_out = row_indices[~np.isin(fold_indices, np.arange(self.held_out_fold_count))]
        # A uniform quantizer learns one number per column, so many rows leave it nothing to overfit.
        optimism = 2 * len(dataset.encoder.names) / dataset.row_count
        if self.context.capabilities.is_differentiable and optimism < dataset.settings.alpha / 20:
            never_held_out = row_indices
        elif self.held_out_fold_count > 1 and len(never_held_out) < MIN_SHARED_ROW_COUNT:
            # Each model is fitted on two neighbouring folds of the five, and serves two of the others.
            parts = (row_indices[(fold_indices - first) % folds.count < 2] for first in range(folds.count))
            pairs = (
                ((fold + 1) % folds.count, (fold + 3) % folds.count)
                for fold in range(self.held_out_fold_count)
            )
            return Halves(tuple(part[:MAX_HALF_ROW_COUNT] for part in parts), tuple(pairs))
        return Halves(
            tuple(part[:MAX_HALF_ROW_COUNT] for part in np.array_split(never_held_out, 2)), ((0, 1),)
        )

    def _fit_model_sets(self, hidden_indices: Sequence[int]) -> list[SplitHalfModels]:
        context, part_count = self.context, len(self.halves.parts)
        is_differentiable = context.capabilities.is_differentiable
        pairs = (
            context.pairs
            if is_differentiable
            else tuple({pair.target_index: pair for pair in context.pairs}.values())
        )
        x = self.dataset.rows.x if is_differentiable else self.dataset.cells
        tasks = [
            partial(_fit_half, self.dataset, context, pair, x, part, hidden_indices, part_index)
            for pair in pairs
            for part_index, part in enumerate(self.halves.parts)
        ]
        label = "Learning the columns"
        models = (
            context.run_fits(tasks, label)
            if is_differentiable
            else context.executor.run_tasks(tasks, label, TaskKind.RELEASES_GIL)
        )
        row_count = len(pairs) * sum(map(len, self.halves.parts))
        context.fit_counter.row_count += row_count * (1 if is_differentiable else SURROGATE_COST)
        return [
            self._calibrate_models(pair, tuple(models[index * part_count : (index + 1) * part_count]), x)
            for index, pair in enumerate(pairs)
        ]

    def _calibrate_models(
        self, pair: TargetLearner, models: tuple[Model, ...], x: np.ndarray
    ) -> SplitHalfModels:
        """Measure the error of the first pair of `models` on each other's rows."""
        metric, settings = pair.learner.metric, self.dataset.settings
        first, second = self.halves.pairs[0]
        row_indices = np.concatenate(
            [self.halves.parts[index][:SCORED_ROW_COUNT] for index in (first, second)]
        )
        test_set = self.dataset.rows.take_rows(row_indices).get_matrix(pair.target_index)
        y_true, weights = (
            test_set.y_true,
            test_set.weights if test_set.weights is None or test_set.weights.any() else None,
        )
        # One extreme prediction would make every other loss appear small.
        both = [
            models[index].predict(x[row_indices]).clip(y_true.min(), y_true.max())
            for index in (first, second)
        ]
        is_in_first = np.arange(len(row_indices)) < min(len(self.halves.parts[first]), SCORED_ROW_COUNT)
        predictions = np.where(is_in_first[:, None], both[1], both[0])
        constant = np.broadcast_to(metric.compute_constant(y_true, weights), y_true.shape)
        scale, constant_scale = (
            metric.compute_distortion_scale(y_true, values, weights) for values in (predictions, constant)
        )
        scale = max(scale, 1e-20 * constant_scale, 1e-300)
        output_weights = np.full(y_true.shape[1], 1 / scale)
        if test_set.class_count and settings.max_class_loss < 1:
            # A class's average precision falls roughly in proportion to its explained variance.
            stabilized = [metric.stabilize_variance(values) for values in both]
            explained = np.mean((stabilized[0] - stabilized[0].mean(axis=0)) * stabilized[1], axis=0)
            class_sizes = np.bincount(
                self.dataset.rows.get_training_matrix(pair.target_index).y, minlength=test_set.class_count
            )
            floor = 0.02 * np.maximum(y_true.mean(axis=0), 1 / len(y_true))
            guard_weights = settings.alpha / settings.max_class_loss / np.maximum(explained, floor)
            output_weights = np.maximum(
                output_weights, guard_weights * (class_sizes >= MIN_GUARDED_CLASS_SIZE)
            )
        has_signal = metric.compute_error(y_true, predictions, weights) < 0.998 * metric.compute_error(
            y_true, constant, weights
        )
        return SplitHalfModels(
            self.halves, models, x, pair.target_index, metric, np.sqrt(output_weights), has_signal
        )


def _fit_half(
    dataset: Dataset,
    context: FitContext,
    pair: TargetLearner,
    x: np.ndarray,
    row_indices: np.ndarray,
    hidden_indices: Sequence[int],
    part_index: int,
) -> Model:
    rows = replace(dataset.rows, x=x).take_rows(row_indices)
    train_set = (
        replace(rows, x=rows.x.astype(float, copy=False))
        .get_training_matrix(pair.target_index)
        .mask_columns(hidden_indices)
    )
    seed = derive_seed(context.seed, "split-half fit", part_index)
    if context.capabilities.is_differentiable:
        return pair.learner.fit_model(train_set, seed)
    if len(train_set) < 2:
        return ConstantModel(np.zeros(max(train_set.class_count, 1)))
    return fit_surrogate(
        train_set, pair.learner.metric.objective, context.capabilities.surrogate_params, seed
    )


def _remove_extreme_rows(x: np.ndarray, row_indices: np.ndarray) -> np.ndarray:
    """Remove the few of the shuffled `row_indices` that hold a value such as 1e300."""
    is_extreme = np.zeros(len(x), dtype=bool)
    for column in x.T:
        sample = np.sort(column[row_indices[:2_000]])
        sample = sample[np.isfinite(sample)]
        if len(sample) >= 100 and (
            spread := sample[-len(sample) // 100 - 1] / 2 - sample[len(sample) // 100] / 2
        ):
            with np.errstate(over="ignore"):
                distances = np.abs(column / 2 - sample[len(sample) // 2] / 2) / spread
            is_extreme |= (distances > EXTREME_VALUE_RATIO) & np.isfinite(column)
    return row_indices if is_extreme.mean() > 0.1 else row_indices[~is_extreme[row_indices]]
