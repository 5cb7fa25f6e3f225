"""Corrects the surrogate's distortions where the baseline's own models prove more sensitive.

A learner of all rows finds detail that a surrogate of half of them does not, such as the fine structure of a
map. Shuffling a feature within its bins, on held-out rows, shows that without a further fit.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
lazy from scipy.stats import rankdata

from reduce_cli.data.dataset import EncodedRows
from reduce_cli.evaluation.evaluator import Evaluator
from reduce_cli.learners.base import Model
from reduce_cli.learners.context import FitContext
from reduce_cli.learners.metrics.base import normalize_weights
from reduce_cli.quantization.curves import ColumnCurves, RateDistortionCurve, RateDistortionPoint
from reduce_cli.quantization.quantizers import BinQuantizer
from reduce_cli.search.line_search import BoundedPoint
from reduce_cli.seeds import create_rng

# The total distortion at which to measure: coarse enough to stand out from the noise, and near the margin.
MIN_REFERENCE_DISTORTION, MAX_REFERENCE_DISTORTION = 0.015, 0.03
MAX_FEATURE_COUNT = 16  # the most important ones; each costs a prediction of the test rows
MAX_TEST_ROW_COUNT, MAX_TEST_FRACTION = 20_000, 0.6
STANDARD_ERROR_DISCOUNT = 1.0  # only an excess beyond this many standard errors is believed
# What the surrogate misses lies mostly at fine scales, so it grows more slowly than what it sees.
CORRECTION_EXPONENT = 0.7

MAX_CORRELATION, CORRELATION_ROW_COUNT = 0.4, 5_000  # of ranks, within the bins
MIN_SURPRISE_RATIO, SURPRISE_CONFIDENCE = 1.6, 0.9  # of a measured loss to the expected one

type SplitModels = tuple[EncodedRows, tuple[Model, ...]]  # test rows, and the baseline's model of each pair


def is_underestimated(evaluator: Evaluator, point: BoundedPoint) -> bool:
    """Whether `point` lost so much more than expected, under `evaluator`, that a correction should pay."""
    lower = max(loss.compute_interval(SURPRISE_CONFIDENCE)[0] for loss in point.result.margin_losses)
    return lower * evaluator.distortion_scale > MIN_SURPRISE_RATIO * point.point.expected_loss


def correct_curves(evaluator: Evaluator, curves: ColumnCurves, margin: float) -> ColumnCurves:
    """Raise the distortions in `curves` that the baseline of `evaluator` exceeds near `margin`."""
    dataset, context = evaluator.dataset, evaluator.context
    if not evaluator.get_baseline_models(evaluator.splits[0]):
        return curves
    distortion = min(max(margin / 2, MIN_REFERENCE_DISTORTION), MAX_REFERENCE_DISTORTION)
    points = curves.allocate_bits(
        curves.find_lagrange_multiplier(distortion, dataset.row_count), dataset.row_count
    ).points
    ranked_names = sorted(
        curves.feature_importances, key=curves.feature_importances.__getitem__, reverse=True
    )
    sample = dataset.rows.take_rows(
        np.arange(0, dataset.row_count, 1 + dataset.row_count // CORRELATION_ROW_COUNT)
    )
    ranks = rankdata(np.nan_to_num(sample.x, nan=-np.inf), axis=0)
    suspects = (name for name in ranked_names if _can_shuffle(sample, ranks, name, points[name]))
    if not (names := list(islice(suspects, MAX_FEATURE_COUNT))):
        return curves
    row_budget, splits = min(MAX_TEST_ROW_COUNT, int(MAX_TEST_FRACTION * dataset.row_count)), []
    for split in evaluator.splits:
        if row_budget > 0:
            rows = split.get_test_rows(dataset)
            rows = rows.take_rows(
                create_rng(context.seed, "correction rows").permutation(len(rows))[:row_budget]
            )
            splits.append((rows, evaluator.get_baseline_models(split)))
            row_budget -= len(rows)
    tasks = [partial(_compute_terms, context, splits, None, None)]
    tasks += [partial(_compute_terms, context, splits, name, points[name]) for name in names]
    baseline, *shuffled = context.run_fits(tasks, "Checking the columns")
    errors = np.maximum(baseline.mean(axis=1, keepdims=True), 1e-300)
    references = {}
    for name, terms in zip(names, shuffled, strict=True):
        # A shuffle errs twice as much as the bin's average, which a refitted model predicts.
        increases = (terms - baseline) / errors / 2
        standard_errors = increases.std(axis=1) / np.sqrt(increases.shape[1])
        measured = float((increases.mean(axis=1) - STANDARD_ERROR_DISCOUNT * standard_errors).max())
        if measured > points[name].distortion:
            references[name] = points[name].distortion, measured
    return _apply_references(curves, references) if references else curves


def _find_bins(column: np.ndarray, point: RateDistortionPoint) -> np.ndarray:
    """Number the bins of `point` from 0. Each value of `column` that stays exact gets a number of its own."""
    if not isinstance(point.quantizer, BinQuantizer):
        return np.zeros(len(column), np.intp)
    bins, is_inside = point.quantizer.find_bins(column)
    return np.where(is_inside, bins, bins.max() + 1 + np.arange(len(column)))


def _can_shuffle(sample: EncodedRows, ranks: np.ndarray, name: str, point: RateDistortionPoint) -> bool:
    """Whether `point` loses detail of the feature `name` that no other feature of `sample` follows.

    A shuffle overrates a feature that a refit would replace by a correlated one.
    """
    if not point.distortion or not (point.is_dropped or isinstance(point.quantizer, BinQuantizer)):
        return False
    index = sample.encoder.names.index(name)
    order = np.argsort(bins := _find_bins(sample.x[:, index], point), kind="stable")
    differences = np.diff(ranks[order], axis=0)[np.diff(bins[order]) == 0]
    norms = np.linalg.norm(differences, axis=0)
    correlations = differences[:, index] @ differences / np.maximum(norms[index] * norms, 1)
    return bool(np.abs(np.delete(correlations, index)).max(initial=0) <= MAX_CORRELATION)


def _compute_terms(
    context: FitContext, splits: list[SplitModels], name: str | None, point: RateDistortionPoint | None
) -> np.ndarray:
    """Compute each pair's test terms, with the feature `name` shuffled within the bins of `point`."""
    terms = []
    for rows, models in splits:
        x = rows.x
        if name is not None and point is not None:
            index, x = rows.encoder.names.index(name), x.copy(order="F")
            bins = _find_bins(x[:, index], point)
            rng = create_rng(context.seed, "correction shuffle", index)
            x[np.argsort(bins, kind="stable"), index] = rows.x[np.lexsort((rng.random(len(x)), bins)), index]
        pair_terms = []
        for pair, model in zip(context.pairs, models, strict=True):
            test_set = rows.get_matrix(pair.target_index)
            weights = normalize_weights(test_set.weights, len(x))
            pair_terms.append(pair.learner.metric.compute_terms(test_set.y_true, model.predict(x), weights))
        terms.append(pair_terms)
    return np.hstack(terms)


def _apply_references(curves: ColumnCurves, references: Mapping[str, tuple[float, float]]) -> ColumnCurves:
    """`references` maps a feature to an estimated distortion, and to the one that was measured there."""

    def correct_curve(curve: RateDistortionCurve, estimated: float, measured: float) -> RateDistortionCurve:
        return [
            replace(
                point,
                distortion=max(
                    point.distortion, measured * (point.distortion / estimated) ** CORRECTION_EXPONENT
                ),
            )
            for point in curve
        ]

    corrected = {
        name: correct_curve(curves.curves[name], *reference) for name, reference in references.items()
    }
    fold_curves = tuple(_apply_references(fold, references) for fold in curves.fold_curves)
    return replace(curves, curves={**curves.curves, **corrected}, fold_curves=fold_curves)
