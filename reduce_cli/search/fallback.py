"""What is tried before giving up on quantization: fine uniform bins that rely on no model."""

import math
from functools import partial

from reduce_cli.data.dataset import Dataset
from reduce_cli.evaluation.evaluator import Evaluator
from reduce_cli.evaluation.recipe import Recipe
from reduce_cli.quantization.target_curves import describe_target
from reduce_cli.quantization.uniform import build_uniform_quantizer
from reduce_cli.search.constraints import SearchConstraints
from reduce_cli.search.line_search import LineSearchResult, evaluate_point
from reduce_cli.search.path import PathPoint

BINS_PER_DEVIATION = (8, 64, 4_096)


def try_uniform_bins(
    evaluator: Evaluator, constraints: SearchConstraints, failed: LineSearchResult
) -> LineSearchResult:
    """Evaluate ever finer bins after the `failed` search, until one is within the margin of `constraints`."""
    base_recipe, points = constraints.base_recipe, list(failed.points)
    dataset = evaluator.get_transformed_dataset(base_recipe.transforms)
    cell_count = base_recipe.keep_rate * dataset.row_count * dataset.table.num_columns
    path = [
        PathPoint(
            0.0,
            cell_count * (math.log2(density) + 2) / 8,
            partial(_build_recipe, dataset, constraints, density),
        )
        for density in BINS_PER_DEVIATION
    ]
    for index in range(len(path)):
        points.append(evaluate_point(evaluator, path, index, constraints.confidence, len(points) + 1))
        if points[-1].scaled_upper <= constraints.margin:
            return LineSearchResult(points[-1], points)
    return LineSearchResult(None, points)


def _build_recipe(dataset: Dataset, constraints: SearchConstraints, density: int) -> Recipe:
    columns = dict(zip(dataset.encoder.names, dataset.feature_statistics, strict=True))
    columns |= {
        target.name: describe_target(dataset, index)
        for index, target in enumerate(dataset.targets)
        if target.classes is None
    }
    exact_names = {*dataset.settings.exact, *constraints.exact_columns}
    quantizers = {
        name: build_uniform_quantizer(column, column.standard_deviation / density)
        for name, column in columns.items()
        if column
        and name not in exact_names
        and len(column.values) > 2
        and column.standard_deviation / density
    }
    return constraints.base_recipe.replace(
        quantizers=frozendict({name: value for name, value in quantizers.items() if value})
    )
