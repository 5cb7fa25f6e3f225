"""Estimates the rate-distortion curves of all columns."""

from collections.abc import Collection
from dataclasses import replace

from reduce_cli.learners.context import FitContext
from reduce_cli.learners.split_half import SplitHalfFitter
from reduce_cli.parallel import TaskKind
from reduce_cli.quantization.curves import ColumnCurves, RateDistortionCurve
from reduce_cli.quantization.feature_curves import CurveOptions, FeatureCurveEstimator
from reduce_cli.quantization.reconstruction import Reconstruction
from reduce_cli.quantization.target_curves import describe_target, estimate_target_curve
from reduce_cli.quantization.trivial import ExactFamily

# See `FeaturePerturbation.disagreement_weight`. More counts where the rows at hand are only a sample.
DISAGREEMENT_WEIGHT, CONSERVATIVE_DISAGREEMENT_WEIGHT = 0.02, 0.15
MIN_PROCESS_COLUMN_COUNT = 40  # from here, threads would queue for the GIL over least squares' curves


def estimate_rd_curves(
    fitter: SplitHalfFitter,
    is_conservative: bool = False,
    exact_columns: Collection[str] = (),
    may_merge_categories: bool = True,
    prefers_lattices: bool = False,
) -> ColumnCurves:
    """Estimate how each column can be stored.

    Args:
        fitter: Gives the dataset, the learners and their split-half models.
        is_conservative: Whether the working rows cannot show all that quantization would cost.
        exact_columns: Columns to store exactly, besides those of --exact.
        may_merge_categories: Whether rare categories may be merged.
        prefers_lattices: Whether a tree ensemble's bins should be of one width, as a plan's are.
    """
    dataset, context = fitter.dataset, fitter.context
    settings, capabilities = dataset.settings, context.capabilities
    required_columns = (
        name
        for pair in context.pairs
        for name in pair.learner.find_required_columns(dataset.rows.get_training_matrix(pair.target_index))
    )
    options = CurveOptions(
        capabilities,
        _choose_reconstruction(context),
        CONSERVATIVE_DISAGREEMENT_WEIGHT if is_conservative else DISAGREEMENT_WEIGHT,
        frozenset(required_columns),
        frozenset((*settings.exact, *exact_columns)),
        may_merge_categories and not settings.all_columns,
        prefers_lattices and capabilities.is_tree_ensemble,
    )
    model_sets, names = [*fitter.model_sets, *fitter.id_free_model_sets], dataset.encoder.names
    _ = dataset.feature_statistics  # computed once, before the tasks fork
    tasks = [
        FeatureCurveEstimator(dataset, model_sets, options, index).estimate_curves
        for index in range(len(names))
    ]
    is_brief = capabilities.has_fast_fit and len(names) < MIN_PROCESS_COLUMN_COUNT
    kind = TaskKind.HOLDS_GIL if capabilities.is_differentiable and not is_brief else TaskKind.BRIEF
    by_feature = replace(context.executor, scheduler=None).run_tasks(tasks, "Estimating distortions", kind)

    target_curves: dict[str, RateDistortionCurve] = {}
    # The model with the least error has the most to lose.
    for model_set in sorted(fitter.model_sets, key=lambda model_set: model_set.output_scales[0]):
        target = dataset.targets[model_set.target_index]
        if target.classes is None and target.name in options.exact_columns:
            target_curves[target.name] = ExactFamily(
                describe_target(dataset, model_set.target_index)
            ).build_rd_curve()
        elif target.classes is None:
            target_curves[target.name] = estimate_target_curve(
                dataset, model_set, capabilities.is_differentiable, options.prefers_lattices
            )
    has_signal = any(model_set.has_signal for model_set in fitter.model_sets)
    overall, *by_fold = (
        ColumnCurves(
            {name: feature.curve for name, feature in zip(names, features, strict=True)} | target_curves,
            {name: feature.feature_importance for name, feature in zip(names, features, strict=True)},
            has_signal,
        )
        for features in zip(*by_feature, strict=True)
    )
    return replace(overall, fold_curves=tuple(by_fold))


def _choose_reconstruction(context: FitContext) -> Reconstruction:
    if context.capabilities.is_tree_ensemble:
        return Reconstruction.TWO_POINTS
    has_trees = any(learner.capabilities.is_tree_ensemble for learner in context.learners)
    return Reconstruction.MEAN_PRESERVING_TWO_POINTS if has_trees else Reconstruction.CENTROID
