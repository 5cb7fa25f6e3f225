"""The single fits of an evaluation. Each is a task that any worker can run."""

from dataclasses import dataclass, replace

import numpy as np

from reduce_cli.data.dataset import Dataset, EncodedRows
from reduce_cli.evaluation.recipe import Recipe, RecipeDecoder
from reduce_cli.learners.base import Model
from reduce_cli.learners.context import FitContext
from reduce_cli.sampling.base import FittedSampler, Sample
from reduce_cli.seeds import create_rng, derive_seed

# A boosted model may ignore its seed, yet change after the least change to its rows. So each repeat after the
# first leaves out one row in this many, which exposes that noise.
ROWS_PER_OMITTED_ROW = 100


@dataclass(frozen=True)
class FitResult:
    """The test `predictions` of each learner and target, from a fit on `row_count` rows.

    Their `models` are kept only for the baseline, where the search will need them.
    """

    predictions: tuple[np.ndarray, ...]
    row_count: int
    models: tuple[Model, ...] = ()


def fit_and_predict(
    context: FitContext,
    train_rows: EncodedRows,
    test_x: np.ndarray,
    fold_index: int,
    repeat_index: int,
    keeps_models: bool = False,
) -> FitResult:
    """Fit each learner of `context` on `train_rows`, and predict the raw features `test_x`.

    `fold_index` and `repeat_index` give the seed. With `keeps_models`, the result has the models too.
    """
    seed, models = derive_seed(context.seed, "fit", fold_index, repeat_index), []
    for pair in context.pairs:
        train_set, capabilities = train_rows.get_training_matrix(pair.target_index), pair.learner.capabilities
        if repeat_index and not (capabilities.is_differentiable or capabilities.is_stochastic):
            order = create_rng(seed, "omitted rows").permutation(len(train_set))
            train_set = train_set.take_rows(order[len(order) // ROWS_PER_OMITTED_ROW :])
        models.append(pair.learner.fit_model(train_set, seed))
    predictions = tuple(model.predict(test_x) for model in models)
    return FitResult(predictions, len(train_rows), tuple(models) if keeps_models else ())


def select_sample(
    dataset: Dataset, recipe: Recipe, sampler: FittedSampler | None, row_indices: np.ndarray, seed: int
) -> Sample:
    """Select the sample of `recipe` from the `row_indices` of the untransformed `dataset`.

    `sampler` is fitted on those rows, and may be None where the recipe keeps all of them or has fixed rows.
    """
    if sample := recipe.get_fixed_sample():
        return sample
    if recipe.keep_rate >= 1 or sampler is None:
        return Sample(row_indices)
    known_recipe = Recipe() if recipe.samples_first or recipe.transforms else recipe
    return sampler.select_rows(recipe.keep_rate, seed, RecipeDecoder(dataset, known_recipe))


def decode_sample(decoder: RecipeDecoder, sample: Sample, seed: int) -> EncodedRows:
    """Return the rows of `sample` as `decode` will give them, with their training weights."""
    rows = decoder.decode_rows(sample.row_indices, create_rng(seed, "reconstruction"))
    if sample.weights is None:
        return rows
    return replace(rows, weights=sample.weights * (1 if rows.weights is None else rows.weights))
