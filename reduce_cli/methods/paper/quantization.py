"""The paper's second phase: the least density M_j at which the sample's model still predicts well."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reduce_cli.data.dataset import EncodedRows
from reduce_cli.data.features import FeatureMatrix
from reduce_cli.data.loading import load_test_table
from reduce_cli.io.schema import get_value_type
from reduce_cli.learners.base import Model
from reduce_cli.learners.context import TargetLearner, create_load_options
from reduce_cli.learners.metrics.base import Metric
from reduce_cli.methods.base import ReductionRequest, ReductionResult
from reduce_cli.methods.paper.loss import (
    compute_relative_increase,
    compute_remaining_margin,
    compute_test_error,
    describe_losses,
)
from reduce_cli.methods.paper.ranges import ColumnRanges, compute_column_ranges, mask_outliers
from reduce_cli.methods.paper.sensitivity import compute_correction_factors, estimate_squared_slopes
from reduce_cli.methods.paper.settings import validate_settings
from reduce_cli.methods.rows import get_piped_test_rows, read_labelled_rows
from reduce_cli.parallel import TaskKind
from reduce_cli.quantization.quantizers import BinQuantizer, quantize_source, quantize_table
from reduce_cli.seeds import create_rng
from reduce_cli.transforms import get_frequency_columns

# Further rows change neither the loss nor the sensitivities enough to move M_j.
MAX_TEST_ROW_COUNT, MAX_PERTURBED_ROW_COUNT = 50_000, 10_000
NETWORK_REPEAT_COUNT = 5  # among redundant features, each seed relies on different ones
MAX_DENSITY = 100_000

type Split = tuple[np.ndarray, EncodedRows]  # the indices of the training rows, and shuffled test rows


@dataclass(frozen=True)
class _ScoredModel:
    """A `model` of unquantized rows, its `baseline_error` on `test_set`, and its `squared_slopes` there."""

    model: Model
    metric: Metric
    test_set: FeatureMatrix
    baseline_error: float
    squared_slopes: np.ndarray

    def compute_quantized_error(self, quantizers: Mapping[str, BinQuantizer]) -> float:
        """Compute the error on the test rows after `quantizers`, which are by feature name."""
        x = self.test_set.x.copy(order="K")
        for index, name in enumerate(self.test_set.encoder.names):
            if name in quantizers:
                x[:, index] = quantizers[name].quantize_numbers(x[:, index])
        return compute_test_error(self.model, replace(self.test_set, x=x), self.metric)


def quantize_columns(request: ReductionRequest) -> ReductionResult:
    """Quantize the continuous features of `request` uniformly, each in proportion to its sensitivity."""
    validate_settings(request.settings)
    names, margin = request.dataset.encoder.names, compute_remaining_margin(request)
    ranges = compute_column_ranges(request.dataset.rows)
    splits, test_description = _build_splits(request, ranges)
    models_by_pair = [_fit_models(request, pair, splits, ranges) for pair in request.context.pairs]
    xi = np.max([_combine_sensitivities(models, len(names)) for models in models_by_pair], axis=0)
    continuous_ranges, notes = _select_continuous_features(request, ranges), []
    for density in _iter_densities() if margin > 0 else ():
        quantizers = _build_quantizers(request.dataset.encoder.schema, continuous_ranges, xi * density)
        losses = [_estimate_loss(request, models, quantizers, density) for models in models_by_pair]
        if max(losses) < margin:
            break
    else:
        density, quantizers, losses, margin = 0, {}, [0.0] * len(models_by_pair), 0.0
        notes.append("No column is quantized, as too little of the margin is left.")
    basis = f"the unquantized model on quantized {test_description}"
    sensitivities = dict(zip(names, xi.tolist(), strict=True))
    table = quantize_table(request.dataset.table.select(list(names)), quantizers)
    metadata = describe_losses(request, losses, margin, basis).replace(
        M_j=density or None,
        j=names[int(xi.argmax())],
        xi_i=sensitivities,
        M_i={name: sensitivities[name] * density for name in quantizers},
        levels={name: len(pc.unique(table[name].cast(get_value_type(table[name].type)))) for name in names},
        notes=tuple(notes),
    )
    return ReductionResult(quantize_source(read_labelled_rows(request), quantizers), metadata)


def _iter_densities() -> Iterator[int]:
    """Yield every integer at first, and then steps of a tenth."""
    density = 1
    while density <= MAX_DENSITY:
        yield density
        density += max(1, density // 10)


def _select_continuous_features(request: ReductionRequest, ranges: ColumnRanges) -> ColumnRanges:
    settings, names = request.settings, request.dataset.encoder.names
    frequency_names = get_frequency_columns(request.metadata.transforms)
    exact_names = {*frequency_names, *settings.exact, settings.group, settings.time}
    return {
        index: column
        for index, column in ranges.items()
        if not column.is_discrete and names[index] not in exact_names
    }


def _build_quantizers(
    schema: pa.Schema, ranges: ColumnRanges, densities: np.ndarray
) -> dict[str, BinQuantizer]:
    return {
        schema.field(index).name: quantizer
        for index, column in ranges.items()
        if (quantizer := column.build_quantizer(densities[index], schema.field(index).type))
    }


def _build_splits(request: ReductionRequest, ranges: ColumnRanges) -> tuple[list[Split], str]:
    """Return the splits, and their test rows in words."""
    dataset, rng = request.dataset, create_rng(request.settings.seed, "test rows")

    def draw_test_rows(rows: EncodedRows, row_indices: np.ndarray) -> EncodedRows:
        return mask_outliers(rows.take_rows(rng.permutation(row_indices)[:MAX_TEST_ROW_COUNT]), ranges)

    test_table = dataset.test_table
    if test_table is None and (test_set := get_piped_test_rows(request)):
        options = create_load_options(request.settings)
        test_table = load_test_table(test_set, dataset, request.context.executor, options)
    if test_table is not None:
        test_rows = draw_test_rows(dataset.encode_table(test_table), np.arange(test_table.num_rows))
        return [(np.arange(dataset.row_count), test_rows)], "unseen rows"
    splits: list[Split] = []
    for train_indices, test_indices in map(dataset.folds.split_rows, range(dataset.folds.count)):
        test_row_count = sum(len(rows) for _, rows in splits)
        if len(train_indices) and len(test_indices) and test_row_count < MAX_TEST_ROW_COUNT:
            splits.append((train_indices, draw_test_rows(dataset.rows, test_indices)))
    return splits, f"rows, cross-fitted within the sample ({dataset.folds.description})"


def _fit_models(
    request: ReductionRequest, pair: TargetLearner, splits: Sequence[Split], ranges: ColumnRanges
) -> list[_ScoredModel]:
    """Fit and score `pair` on each of `splits` whose test rows have its target."""
    context, capabilities, tasks = request.context, pair.learner.capabilities, []
    repeat_count = (
        NETWORK_REPEAT_COUNT if capabilities.is_differentiable and capabilities.is_stochastic else 1
    )
    seeds = range(context.seed, context.seed + repeat_count)
    for train_indices, test_rows in splits:
        if len(test_set := test_rows.get_training_matrix(pair.target_index)):
            fit = partial(_fit_model, request.dataset.rows, train_indices, pair, test_set, ranges)
            tasks.append(partial(fit, seeds, MAX_PERTURBED_ROW_COUNT // len(splits)))
            context.fit_counter.row_count += repeat_count * len(train_indices)
    return context.run_fits(tasks, f"Sensitivity of {pair.learner.name}")


def _fit_model(
    rows: EncodedRows,
    train_indices: np.ndarray,
    pair: TargetLearner,
    test_set: FeatureMatrix,
    ranges: ColumnRanges,
    seeds: range,
    perturbed_row_count: int,
) -> _ScoredModel:
    """Keep the model of the first of `seeds`, with the mean squared slopes of all."""
    learner = pair.learner
    train_set = mask_outliers(rows.take_rows(train_indices), ranges).get_training_matrix(pair.target_index)
    models, x = [learner.fit_model(train_set, seed) for seed in seeds], test_set.x[:perturbed_row_count]
    is_differentiable = learner.capabilities.is_differentiable
    slopes = [estimate_squared_slopes(model, x, ranges, is_differentiable, seeds[0]) for model in models]
    error = compute_test_error(models[0], test_set, learner.metric)
    return _ScoredModel(models[0], learner.metric, test_set, error, np.mean(slopes, axis=0))


def _combine_sensitivities(models: Sequence[_ScoredModel], feature_count: int) -> np.ndarray:
    return compute_correction_factors(
        sum((model.squared_slopes for model in models), np.zeros(feature_count))
    )


def _estimate_loss(
    request: ReductionRequest,
    models: Sequence[_ScoredModel],
    quantizers: Mapping[str, BinQuantizer],
    density: int,
) -> float:
    tasks = [partial(model.compute_quantized_error, quantizers) for model in models]
    errors = request.context.executor.run_tasks(tasks, f"Trying M_j = {density}", TaskKind.BRIEF)
    row_counts = np.array([len(model.test_set) for model in models])
    baseline_errors = [model.baseline_error for model in models]
    return compute_relative_increase(float(row_counts @ errors), float(row_counts @ baseline_errors))
