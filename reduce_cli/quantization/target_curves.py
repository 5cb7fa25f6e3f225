"""Estimates the rate-distortion curve of a regression target."""

import numpy as np

from reduce_cli.data.dataset import Dataset
from reduce_cli.data.statistics import ColumnStatistics
from reduce_cli.learners.split_half import SplitHalfModels
from reduce_cli.quantization.curves import RateDistortionCurve
from reduce_cli.quantization.lattice import LatticeFamily
from reduce_cli.quantization.trivial import ExactFamily
from reduce_cli.quantization.uniform import SPREAD_VARIANCE_FRACTION, UniformFamily

SAMPLE_ROW_COUNT = 10_000
# The fraction of the quantization noise that a model does not average away. A smooth model is fitted on far
# fewer rows than trees are.
DIFFERENTIABLE_NOISE_FRACTION, TREE_NOISE_FRACTION = 0.25, 0.12


def describe_target(dataset: Dataset, target_index: int) -> ColumnStatistics:
    """Describe the regression target at `target_index`. Its zeros get a bin of their own."""
    data_type = dataset.table.schema.field(dataset.targets[target_index].name).type
    return ColumnStatistics.from_numbers(dataset.rows.y[:, target_index], data_type, keeps_zero=True)


def estimate_target_curve(
    dataset: Dataset, model_set: SplitHalfModels, is_differentiable: bool, prefers_lattices: bool
) -> RateDistortionCurve:
    """Estimate the curve of the target that `model_set` predicts, for learners that may be differentiable.

    Quantization errors are mostly noise. But where the bins are wider than the residuals, rows with similar
    predictions share their error, and the model learns it. `prefers_lattices` is as in `CurveOptions`.
    """
    metric, column = model_set.metric, describe_target(dataset, model_set.target_index)
    parts = (model_set.halves.parts[index][: SAMPLE_ROW_COUNT // 2] for index in model_set.halves.pairs[0])
    row_indices = np.concatenate(list(parts))
    predictions = model_set.predict_out_of_sample(0, row_indices)[:, 0]
    order = np.argsort(predictions, kind="stable")
    row_indices, predictions = row_indices[order], predictions[order]
    row_scales = np.full(len(order), model_set.output_scales[0])
    has_warp = not np.array_equal(metric.stabilize_variance(column.values), column.values)
    if has_warp:
        step = 1e-3 * np.maximum(predictions, 1e-3 * column.standard_deviation)
        row_scales *= (
            metric.stabilize_variance(predictions + step) - metric.stabilize_variance(predictions)
        ) / step
    if dataset.rows.weights is not None:
        row_scales *= np.sqrt(dataset.rows.weights[row_indices] / dataset.rows.weights.mean())
    noise_fraction = max(
        DIFFERENTIABLE_NOISE_FRACTION if is_differentiable else TREE_NOISE_FRACTION,
        metric.min_target_noise_fraction,
    )

    def compute_distortion(errors: np.ndarray) -> float:
        scaled = errors * row_scales
        products = scaled[1:] * scaled[:-1]
        bias = max(products.mean() - products.std() / np.sqrt(len(products)), 0)
        return float(noise_fraction * np.mean(scaled**2) + (1 - noise_fraction) * bias)

    curve = ExactFamily(column).build_rd_curve()
    if len(column.values) >= 3:
        sample, warp = (
            dataset.rows.y[row_indices, model_set.target_index],
            metric.stabilize_variance if has_warp else None,
        )
        if prefers_lattices and not has_warp:
            lattice_curve = LatticeFamily(
                column,
                lambda bins: compute_distortion(bins.quantize_numbers(sample) - sample),
                is_target=True,
            ).build_rd_curve()
            if lattice_curve:
                return curve + lattice_curve
        curve += UniformFamily(
            column, sample, compute_distortion, SPREAD_VARIANCE_FRACTION, warp
        ).build_rd_curve()
    return curve
