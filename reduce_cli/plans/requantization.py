"""Adapts quantizers that were fitted on quantized pilots to raw rows, whose values lie between theirs."""

from collections.abc import Collection, Mapping

import numpy as np

from reduce_cli.data.columns import convert_to_numbers
from reduce_cli.data.dataset import Dataset
from reduce_cli.data.decimals import find_shortest_decimals
from reduce_cli.evaluation.recipe import Recipe
from reduce_cli.plans.drift.baseline import DriftBaseline
from reduce_cli.plans.drift.checks import POINT_MASS_FRACTION
from reduce_cli.quantization.quantizers import MIN_DISCLOSED_COUNT, BinQuantizer

MAX_VALUE_COUNT = 512  # a pilot's column with more values was not quantized
MAX_SPACE_WIDTH = 1.0  # in standard deviations; a wider space sets outliers apart


def extend_quantizers(
    dataset: Dataset, recipe: Recipe, baselines: Mapping[str, DriftBaseline], exact_names: Collection[str]
) -> Recipe:
    """Close the spaces between the bins of `recipe`, and give a measurement with few values a bin for each.

    The search takes such a column of `dataset` for cheap as it is, but raw values would all stay exact.
    Neither change moves a value of the pilots. The columns `exact_names`, and those that are no measurement
    in `baselines`, are left alone.
    """
    quantizers, settings = dict(recipe.quantizers), dataset.settings
    names = [*dataset.encoder.names, *(target.name for target in dataset.targets if target.classes is None)]
    for name in names:
        baseline = baselines.get(name)
        if not (baseline and baseline.scale and baseline.kind == "measurement"):
            continue
        if name in exact_names or name in settings.exact or name in recipe.dropped_columns:
            continue
        quantizer = quantizers.get(name) or _create_identity_bins(convert_to_numbers(dataset.table[name]))
        if isinstance(quantizer, BinQuantizer):
            quantizers[name] = _close_spaces(quantizer, convert_to_numbers(dataset.table[name]), baseline)
    return recipe.replace(quantizers=frozendict(quantizers))


def _create_identity_bins(numbers: np.ndarray) -> BinQuantizer | None:
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    common = tuple(values[counts >= MIN_DISCLOSED_COUNT].tolist())
    return (
        BinQuantizer(lower=common, upper=common, values=common)
        if common and len(values) <= MAX_VALUE_COUNT
        else None
    )


def _close_spaces(quantizer: BinQuantizer, numbers: np.ndarray, baseline: DriftBaseline) -> BinQuantizer:
    """Close each space that holds none of the pilots' `numbers`, except beside a point mass or an outlier."""
    assert baseline.scale
    lower, upper, values = np.array(quantizer.lower), np.array(quantizer.upper), np.unique(numbers)
    starts, stops = upper[:-1], lower[1:]
    is_empty = np.searchsorted(values, starts, side="right") == np.searchsorted(values, stops)
    is_narrow = (
        np.diff(baseline.scale.compute_scores(np.stack([starts, stops])), axis=0)[0] <= MAX_SPACE_WIDTH
    )
    is_mass = np.isin(
        quantizer.values,
        [value for value, fraction in baseline.common_values if fraction >= POINT_MASS_FRACTION],
    )
    is_closed = is_empty & is_narrow & (np.nextafter(starts, np.inf) < stops) & ~is_mass[:-1] & ~is_mass[1:]
    starts, stops = starts[is_closed], stops[is_closed]
    edges = find_shortest_decimals(0.6 * starts + 0.4 * stops, 0.4 * starts + 0.6 * stops)
    edges = np.where((edges > starts) & (edges <= stops), edges, stops)
    upper[:-1][is_closed], lower[1:][is_closed] = np.nextafter(edges, -np.inf), edges
    return quantizer.replace(lower=tuple(lower.tolist()), upper=tuple(upper.tolist()))
