"""The steps of a verification: align the tables, match their rows, retrain, and judge."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from reduce_cli.data.dataset import Dataset, EncodedRows, find_weight_column
from reduce_cli.data.loading import compute_row_capacity
from reduce_cli.errors import UsageError
from reduce_cli.evaluation.criteria import CriterionKind
from reduce_cli.evaluation.evaluator import SINGLE_SPLIT_REPEAT_COUNT, Evaluator
from reduce_cli.evaluation.splits import build_splits, choose_fold_count, estimate_fixed_holdout_cost
from reduce_cli.io import Source
from reduce_cli.learners.context import FitContext, create_load_options
from reduce_cli.metadata import RunMetadata
from reduce_cli.parallel import Executor
from reduce_cli.pipeline.context import RunContext
from reduce_cli.pipeline.verify.inputs import AlignedInputs, align_inputs
from reduce_cli.pipeline.verify.matching import UNMATCHED
from reduce_cli.pipeline.verify.measurement import FileEvaluator
from reduce_cli.pipeline.verify.provenance import find_row_origins
from reduce_cli.pipeline.verify.result import Verification, build_verification
from reduce_cli.search.extrapolation import PowerLawExtrapolation

# The fits of either table that may narrow an inconclusive interval, and their rows in total
MAX_FIT_COUNT, MAX_FITTED_ROW_COUNT = 20, 500_000


def verify_table(reduced: Source, original: Source, context: RunContext) -> Verification:
    """Measure the loss of training on `reduced` in place of `original`.

    Raises InputError if `reduced` did not come from `original`.

    Args:
        reduced: The file, with whatever run metadata it has.
        original: The table that was reduced.
        context: The margin, the learners and the unseen rows.
    """
    metadata = reduced.metadata or RunMetadata()
    executor = Executor.from_settings(context.settings)
    inputs = align_inputs(reduced, original, context, executor)
    dataset, settings = inputs.baseline, inputs.baseline.settings
    fit_context = _create_fit_context(inputs, executor)
    origins = find_row_origins(inputs.reduced, inputs.transformed, metadata)
    rows, working_indices = _load_file(inputs, origins.working_indices)

    uses_fixed_holdout = origins.avoids_first_fold and fit_context.capabilities.is_differentiable
    splits = build_splits(dataset.folds, 1 if uses_fixed_holdout else choose_fold_count(dataset, fit_context))
    unseen_gain = 0.0  # what the baseline would gain from the rows that it is not fitted on
    if dataset.test_table is not None:
        basis = f"the file against the original, on {dataset.test_table.num_rows:,} rows of --test"
    elif uses_fixed_holdout:
        test_row_count = dataset.row_count - len(splits[0].train_indices)
        basis = (
            f"the file against the original, on {test_row_count:,} of its rows that were kept out of the file"
        )
        unseen_gain = estimate_fixed_holdout_cost(dataset, fit_context)
    else:
        basis = f"the file's own rows, cross-fitted on the original: {dataset.folds.description}"
    if not dataset.is_complete:
        basis += (
            f"; {dataset.row_count:,} of the original's {dataset.labelled_row_count:,} rows fit in memory"
        )
        if len(rows) == inputs.reduced.row_count:
            extrapolation = PowerLawExtrapolation.from_evaluator(Evaluator(dataset, fit_context))
            unseen_gain = extrapolation.predict_unseen_gain(dataset.labelled_row_count)

    is_sampled_blind = uses_fixed_holdout or dataset.test_table is not None
    for repeat_count in _list_repeat_counts(dataset, fit_context, len(splits)):
        evaluator = FileEvaluator(
            dataset,
            inputs.transformed,
            fit_context,
            splits,
            rows,
            working_indices,
            repeat_count,
            is_sampled_blind,
        )
        intervals = {
            criterion: interval
            if criterion.kind is CriterionKind.RARE_CLASS
            else interval.add_bias(unseen_gain)
            for criterion, interval in evaluator.measure_intervals().items()
        }
        result = build_verification(intervals, settings, fit_context, basis)
        if result.verdict != "inconclusive":
            break
    return result


def _create_fit_context(inputs: AlignedInputs, executor: Executor) -> FitContext:
    dataset, settings = inputs.baseline, inputs.baseline.settings
    # A learner that takes no weights is refused for a weighted file, as it is for --weighted.
    is_weighted = find_weight_column(inputs.reduced.schema.names, settings) is not None
    context = FitContext.from_dataset(
        replace(dataset, settings=replace(settings, weighted=is_weighted)), executor
    )
    capacity = compute_row_capacity(dataset.source, settings, create_load_options(settings))
    return context.limit_concurrency(max(2, 2 * capacity // dataset.row_count))


def _list_repeat_counts(dataset: Dataset, context: FitContext, split_count: int) -> list[int]:
    """List the fits on each split: for the first measurement, and for a second if that is inconclusive."""
    if context.capabilities.is_differentiable and not context.capabilities.is_stochastic:
        return [1]
    first_count = SINGLE_SPLIT_REPEAT_COUNT if split_count == 1 else 1
    second_count = min(MAX_FIT_COUNT, MAX_FITTED_ROW_COUNT // dataset.row_count) // split_count
    return [first_count, second_count] if second_count > first_count else [first_count]


def _load_file(inputs: AlignedInputs, working_indices: np.ndarray) -> tuple[EncodedRows, np.ndarray]:
    """Encode the file's rows, and return them with their `working_indices`."""
    dataset, is_used = inputs.transformed, np.ones(len(working_indices), bool)
    # Thin a file as the original was if it would not fit in memory, or has rows of unknown groups or times.
    if len(working_indices) > dataset.row_count or dataset.folds.cluster_indices is not None:
        is_used = working_indices != UNMATCHED
    if not is_used.any():
        raise UsageError("Too few rows of the original fit in memory to measure this file; raise --memory.")
    # In the original's order, so that an unchanged table trains the very same models.
    order = np.argsort(working_indices[is_used], kind="stable")
    table = _read_rows(inputs.reduced, is_used).take(order)
    return _encode_file(table, dataset), working_indices[is_used][order]


def _read_rows(source: Source, is_used: np.ndarray) -> pa.Table:
    return pa.concat_tables(
        table.filter(is_used[partition.start_index : partition.start_index + partition.row_count])
        for partition, table in zip(source.partitions, source.iter_tables(), strict=True)
    )


def _encode_file(table: pa.Table, dataset: Dataset) -> EncodedRows:
    """Encode the rows of `table` in those features of `dataset` that it holds."""
    encoder = dataset.encoder.select_columns(np.isin(dataset.encoder.names, table.column_names))
    weight_name = find_weight_column(table.column_names, dataset.settings)
    rows = EncodedRows.from_table(table, encoder, dataset.targets, weight_name)
    for index, (name, categories) in enumerate(zip(encoder.names, encoder.categories, strict=True)):
        # Matching has shown that the only category that the original lacks is the merged one.
        if categories is not None:
            rows.x[np.isnan(rows.x[:, index]) & table[name].is_valid().to_numpy(), index] = len(categories)
    return rows
