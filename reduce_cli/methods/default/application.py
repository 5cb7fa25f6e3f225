"""Applies an accepted recipe to the whole input."""

from functools import partial

import numpy as np
import pyarrow as pa

from reduce_cli.config import SAMPLE_WEIGHT_COLUMN
from reduce_cli.data.columns import convert_to_numbers
from reduce_cli.data.dataset import find_weight_column
from reduce_cli.evaluation.recipe import Recipe
from reduce_cli.io import Source
from reduce_cli.methods.base import ReductionRequest
from reduce_cli.quantization.quantizers import quantize_source
from reduce_cli.search.optimizer import SearchResult


def apply_search_result(request: ReductionRequest, result: SearchResult) -> Source:
    """Sample and quantize the input of `request` by the recipe of `result`, or keep it whole without one."""
    dataset, recipe = request.dataset, result.recipe or Recipe()
    sampling_weights = None
    if dataset.settings.all_rows:  # also those without a target, as lags need every row
        rows = dataset.source
    elif result.is_streamed or (result.recipe is None and not dataset.is_complete):
        rows = dataset.sample_source(recipe.keep_rate, request.context.executor)
    elif result.evaluator is None or (recipe.keep_rate >= 1 and not recipe.fixed_row_indices):
        rows = Source.from_table(dataset.table)
    else:
        sample = result.evaluator.select_final_sample(recipe)
        rows, sampling_weights = Source.from_table(dataset.table.take(sample.row_indices)), sample.weights
    # A script written for --weighted finds its column even if all rows weigh the same.
    if dataset.settings.weighted:
        weight_name = find_weight_column(rows.schema.names, dataset.settings)
        if sampling_weights is None:
            rows = rows.map_tables(partial(_set_weights, weight_name, None))
        else:
            rows = Source.from_table(_set_weights(weight_name, sampling_weights, rows.read_table()))
    return quantize_source(rows, recipe.quantizers, recipe.dropped_columns, dataset.settings.seed)


def _set_weights(weight_name: str | None, sampling_weights: np.ndarray | None, table: pa.Table) -> pa.Table:
    """Write the input's weights times the sampling weights to `sample_weight`."""
    weights = np.ones(table.num_rows) if sampling_weights is None else sampling_weights
    if weight_name:
        weights = weights * convert_to_numbers(table[weight_name])
    if SAMPLE_WEIGHT_COLUMN in table.column_names:
        return table.set_column(
            table.column_names.index(SAMPLE_WEIGHT_COLUMN), SAMPLE_WEIGHT_COLUMN, pa.array(weights)
        )
    return table.append_column(SAMPLE_WEIGHT_COLUMN, pa.array(weights))
