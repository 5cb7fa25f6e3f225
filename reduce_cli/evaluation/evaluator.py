"""Evaluates recipes against the baseline, and caches every fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from reduce_cli.data.dataset import Dataset
from reduce_cli.evaluation.bounds import LossEstimate
from reduce_cli.evaluation.criteria import Criterion, CriterionKind, EvaluationResult
from reduce_cli.evaluation.fits import FitResult, decode_sample, fit_and_predict, select_sample
from reduce_cli.evaluation.recipe import Recipe, RecipeDecoder
from reduce_cli.evaluation.scoring import PairScorer, Predictions
from reduce_cli.evaluation.splits import (
    LARGE_TABLE_ROW_COUNT,
    Split,
    build_inferred_splits,
    build_splits,
    choose_fold_count,
    estimate_fixed_holdout_cost,
)
from reduce_cli.learners.base import Model
from reduce_cli.learners.context import FitContext
from reduce_cli.learners.split_half import SplitHalfFitter
from reduce_cli.parallel import TaskKind
from reduce_cli.sampling.base import FittedSampler, Sample, Sampler
from reduce_cli.sampling.registry import SamplerFactory
from reduce_cli.seeds import derive_seed
from reduce_cli.transforms import Transform, transform_dataset

BASELINE = Recipe()
FAST_FIT_COUNT = 20  # least squares has no noise of its own, and a new sample costs it little
INFERRED_FAST_FIT_COUNT = 5  # on each inferred hold-out, whose few test rows are the main noise
SINGLE_SPLIT_REPEAT_COUNT = 4  # halved on a large table
ROUGH_SPLIT_COUNT = 3  # for an estimate that only steers
MAX_FIXED_KEEP_RATE = 0.5
FIXED_SAMPLE_CANDIDATE_COUNT = 2
RANKING_ROW_COUNT = 40_000  # training rows by which those candidates are compared
MAX_FIXED_REPEAT_COUNT, MAX_FIXED_FITTED_ROW_COUNT = 16, 120_000


@dataclass(frozen=True)
class FitKey:
    recipe: Recipe
    split: Split
    repeat_index: int


class Evaluator:
    """Measures recipes. Fits are cached by recipe, split and repeat, and seeded by the last two.

    Args:
        dataset: The working rows.
        context: The learners.
        use_fixed_holdout: Whether to hold out the first fold only, and keep it out of the file too.
        create_sampler: Creates the sampler of each kind; by default the built-in ones.
        hides_redundant_columns: See `SplitHalfFitter`.
    """

    def __init__(
        self,
        dataset: Dataset,
        context: FitContext,
        use_fixed_holdout: bool = False,
        create_sampler: Callable[[str], Sampler] | None = None,
        hides_redundant_columns: bool = True,
    ) -> None:
        self.dataset, self.context, self.use_fixed_holdout = dataset, context, use_fixed_holdout
        fold_count = 1 if use_fixed_holdout else choose_fold_count(dataset, context)
        self.splits = build_splits(dataset.folds, fold_count)
        self.inferred_splits = build_inferred_splits(dataset, context)
        self.fitter = SplitHalfFitter(dataset, context, fold_count, hides_redundant_columns)
        self._create_sampler = create_sampler or SamplerFactory(self.fitter).create_sampler
        self._fits: dict[FitKey, FitResult] = {}
        self._samplers: dict[tuple[str, Split], FittedSampler] = {}
        self._datasets: dict[tuple[Transform, ...], Dataset] = {(): dataset}

    @property
    def is_expensive(self) -> bool:
        """Whether fits cost so much that a search should make few."""
        is_large = self.dataset.row_count > LARGE_TABLE_ROW_COUNT
        return is_large and not (self.use_fixed_holdout or self.context.capabilities.has_fast_fit)

    @cached_property
    def scorers(self) -> list[PairScorer]:
        """The scorer of each learner and target on the main splits. The baseline is fitted on first use."""
        return self._create_scorers(self.splits)

    @cached_property
    def distortion_scale(self) -> float:
        """How many times tighter than the margin the skill guard is; 1 if it is not."""
        return max(scorer.skill_criterion.scale if scorer.skill_criterion else 1.0 for scorer in self.scorers)

    def evaluate_recipe(self, recipe: Recipe) -> EvaluationResult:
        """Measure every criterion for `recipe`, on all splits and with all repeats."""
        holdouts = [self.splits, *self.inferred_splits]
        keys = [
            self._list_keys(recipe, splits, self._choose_repeat_count(recipe, splits)) for splits in holdouts
        ]
        baseline_keys = [key for splits in holdouts for key in self._list_baseline_keys(splits)]
        self._run_fits(
            [*baseline_keys, *(key for key_group in keys for key in key_group)], "Checking by retraining"
        )
        losses: dict[Criterion, LossEstimate] = {}
        for scorer in self.scorers:
            losses |= scorer.measure_criteria(self._collect_predictions(keys[0], scorer.pair_index))
        for scorers, key_group in zip(self._inferred_scorers, keys[1:], strict=True):
            for scorer in scorers:
                criterion = Criterion(
                    CriterionKind.INFERRED_HOLDOUT,
                    scorer.pair_index,
                    subject=scorer.splits[0].folds.description,
                )
                losses[criterion] = scorer.estimate_loss(
                    self._collect_predictions(key_group, scorer.pair_index)
                )
        row_count = len(recipe.fixed_row_indices) or round(recipe.keep_rate * self.dataset.row_count)
        if recipe.fixed_row_indices:
            cost = estimate_fixed_holdout_cost(self.dataset, self.context)
            # Each fixed sample has its own chance fit to the test rows, and no later sample is drawn.
            losses = {
                criterion: replace(
                    loss,
                    estimate=loss.estimate + cost,
                    repeat_variance=loss.repeat_variance + loss.test_variance,
                    sample_variance=0.0,
                )
                for criterion, loss in losses.items()
            }
        by_class = self.scorers[0].compute_loss_by_class(self._collect_predictions(keys[0], 0))
        return EvaluationResult(frozendict(losses), by_class, row_count)

    def estimate_losses(self, recipes: Sequence[Recipe]) -> list[EvaluationResult]:
        """Measure `recipes` roughly, to steer by: one fit on each of a few splits."""
        if self.use_fixed_holdout and not self.context.capabilities.has_fast_fit:
            # Selecting the rows costs more than all repeats.
            return [self.evaluate_recipe(self.fix_rows(recipe)) for recipe in recipes]
        splits = self.splits[
            : 2 if self.is_expensive else ROUGH_SPLIT_COUNT + self.context.capabilities.is_differentiable
        ]
        keys = [self._list_keys(recipe, splits, 1) for recipe in recipes]
        self._run_fits(
            [*self._list_baseline_keys(self.splits), *(key for key_group in keys for key in key_group)],
            "Trying samples",
        )
        results = []
        for recipe, key_group in zip(recipes, keys, strict=True):
            losses: dict[Criterion, LossEstimate] = {}
            for scorer in self.scorers:
                losses |= scorer.measure_criteria(self._collect_predictions(key_group, scorer.pair_index))
            results.append(
                EvaluationResult(frozendict(losses), None, round(recipe.keep_rate * self.dataset.row_count))
            )
        return results

    def fix_rows(self, recipe: Recipe) -> Recipe:
        """Under a fixed hold-out, fix the rows of `recipe`, so that the bound need not cover a new sample."""
        if not self.use_fixed_holdout or recipe.keep_rate > MAX_FIXED_KEEP_RATE:
            return recipe
        split = self.splits[0]
        self._fit_samplers([FitKey(recipe, split, 0)])
        draw = partial(
            _draw_and_rank_sample,
            self.dataset,
            self.context,
            recipe,
            self._samplers[recipe.sampler, split],
            split,
        )
        draws = self.context.run_fits(
            [partial(draw, index) for index in range(FIXED_SAMPLE_CANDIDATE_COUNT)], "Choosing rows"
        )
        return recipe.fix_sample(min(draws, key=lambda draw: draw[0])[1])

    def select_final_sample(self, recipe: Recipe) -> Sample:
        """Select the sample of `recipe` from all working rows."""
        row_indices = np.arange(self.dataset.row_count)
        if recipe.keep_rate >= 1 or recipe.fixed_row_indices:
            return select_sample(self.dataset, recipe, None, row_indices, 0)
        # Gradients must cancel at the optimum of the very rows that they are sampled from.
        needs_final_model = self.context.capabilities.is_linear or recipe.sampler == "weighted"
        model = None if needs_final_model else self._get_baseline_model(self.splits[0])
        sampler, seed = self._create_sampler(recipe.sampler), derive_seed(self.context.seed, "final sample")

        def select_rows() -> Sample:
            return select_sample(
                self.dataset, recipe, sampler.fit_rows(row_indices, 0, model), row_indices, seed
            )

        return self.context.executor.run_tasks([select_rows], "Choosing rows", TaskKind.BRIEF)[0]

    def get_baseline_models(self, split: Split) -> tuple[Model, ...]:
        """Return each pair's model of all training rows of a main `split`; empty where those are not kept."""
        _ = self.scorers
        return self._fits[FitKey(BASELINE, split, 0)].models

    def get_transformed_dataset(self, transforms: tuple[Transform, ...]) -> Dataset:
        """Return the dataset after `transforms`."""
        if transforms not in self._datasets:
            self._datasets[transforms] = transform_dataset(self.dataset, transforms)
        return self._datasets[transforms]

    @cached_property
    def _inferred_scorers(self) -> list[list[PairScorer]]:
        return [self._create_scorers(splits) for splits in self.inferred_splits]

    def _create_scorers(self, splits: Sequence[Split]) -> list[PairScorer]:
        keys = self._list_baseline_keys(splits)
        self._run_fits(keys, "Fitting on all rows")
        return [
            PairScorer(self.dataset, pair, index, splits, self._collect_predictions(keys, index))
            for index, pair in enumerate(self.context.pairs)
        ]

    def _choose_repeat_count(self, recipe: Recipe, splits: Sequence[Split]) -> int:
        capabilities = self.context.capabilities
        has_fixed_rows = recipe.keep_rate >= 1 or recipe.fixed_row_indices
        if capabilities.is_differentiable and not capabilities.is_stochastic and has_fixed_rows:
            return 1
        if recipe.fixed_row_indices:
            affordable_count = MAX_FIXED_FITTED_ROW_COUNT // len(recipe.fixed_row_indices)
            return min(max(affordable_count, SINGLE_SPLIT_REPEAT_COUNT), MAX_FIXED_REPEAT_COUNT)
        if capabilities.has_fast_fit:
            return (FAST_FIT_COUNT if splits is self.splits else INFERRED_FAST_FIT_COUNT) // len(splits)
        if splits is not self.splits:
            return 1
        if len(splits) == 1:
            return SINGLE_SPLIT_REPEAT_COUNT // (1 + self.is_expensive)
        # A smooth learner keeps so few rows that its samples scatter widely, which only repeats can show.
        return 1 + capabilities.is_differentiable

    def _list_keys(self, recipe: Recipe, splits: Sequence[Split], repeat_count: int) -> list[FitKey]:
        return [
            FitKey(recipe.select_fold(self._get_main_fold_index(split)), split, repeat_index)
            for split in splits
            for repeat_index in range(repeat_count)
        ]

    def _list_baseline_keys(self, splits: Sequence[Split]) -> list[FitKey]:
        return self._list_keys(BASELINE, splits, self._choose_repeat_count(BASELINE, splits))

    def _get_main_fold_index(self, split: Split) -> int:
        return split.fold_index if split.folds is self.dataset.folds else 0

    def _get_baseline_model(self, split: Split) -> Model | None:
        result = self._fits.get(FitKey(BASELINE, split, 0))
        return result.models[0] if result and result.models else None

    def _collect_predictions(self, keys: Sequence[FitKey], pair_index: int) -> Predictions:
        by_split: dict[Split, list[np.ndarray]] = {}
        for key in keys:
            by_split.setdefault(key.split, []).append(self._fits[key].predictions[pair_index])
        return [np.array(repeats) for repeats in by_split.values()]

    def _fit_samplers(self, keys: Sequence[FitKey]) -> None:
        needed = (
            (key.recipe.sampler, key.split)
            for key in keys
            if key.recipe.keep_rate < 1 and not key.recipe.fixed_row_indices
        )
        if not (missing := [pair for pair in dict.fromkeys(needed) if pair not in self._samplers]):
            return
        if self.context.capabilities.is_differentiable:  # their samplers use the baseline's models
            _ = self.scorers, self._inferred_scorers
        tasks = [
            partial(
                self._create_sampler(kind).fit_rows,
                split.train_indices,
                self._get_main_fold_index(split),
                self._get_baseline_model(split),
            )
            for kind, split in missing
        ]
        self._samplers.update(
            zip(
                missing,
                self.context.executor.run_tasks(tasks, "Scoring the rows", TaskKind.BRIEF),
                strict=True,
            )
        )

    def _run_fits(self, keys: Sequence[FitKey], label: str) -> None:
        self._fit_samplers([key for key in keys if key not in self._fits])
        if not (missing := [key for key in dict.fromkeys(keys) if key not in self._fits]):
            return
        tasks = [
            partial(
                _fit_recipe,
                self.dataset,
                self.get_transformed_dataset(key.recipe.transforms),
                self.context,
                key,
                self._samplers.get((key.recipe.sampler, key.split)),
            )
            for key in missing
        ]
        results = self.context.run_fits(tasks, label)
        self._fits.update(zip(missing, results, strict=True))
        self.context.fit_counter.row_count += len(self.context.pairs) * sum(
            result.row_count for result in results
        )


def _fit_recipe(
    dataset: Dataset, transformed: Dataset, context: FitContext, key: FitKey, sampler: FittedSampler | None
) -> FitResult:
    split, decoder = key.split, RecipeDecoder(transformed, key.recipe)
    seed = derive_seed(context.seed, "sample", split.fold_index, key.repeat_index)
    train_rows = decode_sample(
        decoder, select_sample(dataset, key.recipe, sampler, split.train_indices, seed), seed
    )
    test_x = split.get_test_rows(transformed).select_columns(decoder.is_kept).x
    # Any other model would have to be pickled by a worker process, and may be large or hold a lambda.
    can_keep_models = context.capabilities.is_differentiable or context.capabilities.releases_gil
    keeps_models = can_keep_models and key.recipe == BASELINE and not key.repeat_index
    return fit_and_predict(context, train_rows, test_x, split.fold_index, key.repeat_index, keeps_models)


def _draw_and_rank_sample(
    dataset: Dataset,
    context: FitContext,
    recipe: Recipe,
    sampler: FittedSampler,
    split: Split,
    draw_index: int,
) -> tuple[float, Sample]:
    """Draw a sample of the training rows of `split`, and return it after its models' error on those rows."""
    seed = derive_seed(context.seed, "fixed sample", draw_index, round(recipe.keep_rate * dataset.row_count))
    sample, decoder = (
        select_sample(dataset, recipe, sampler, split.train_indices, seed),
        RecipeDecoder(dataset, recipe),
    )
    train_rows = decode_sample(decoder, sample, seed)
    ranking_indices = split.train_indices[:: 1 + len(split.train_indices) // RANKING_ROW_COUNT]
    ranking_rows = dataset.rows.take_rows(ranking_indices).select_columns(decoder.is_kept)
    log_errors = []
    # The fold index differs from that of any evaluation, so these fits share no seed with those.
    for repeat_index in range(3 if context.capabilities.is_stochastic else 1):
        result = fit_and_predict(context, train_rows, ranking_rows.x, dataset.folds.count, repeat_index)
        for pair, predictions in zip(context.pairs, result.predictions, strict=True):
            test_set = ranking_rows.get_matrix(pair.target_index)
            log_errors.append(
                np.log(
                    pair.learner.metric.compute_error(test_set.y_true, predictions, test_set.weights) + 1e-300
                )
            )
    return float(np.mean(log_errors)), sample
