"""Measures a basis and a keep rate against the learner on the untouched table, or finds both for α."""

from collections.abc import Sequence
from dataclasses import replace

from reduce_cli.evaluation.evaluator import Evaluator
from reduce_cli.evaluation.recipe import Recipe
from reduce_cli.metadata import Loss
from reduce_cli.methods.base import ReductionRequest
from reduce_cli.methods.stratpca.sampler import StratifiedPcaSampler
from reduce_cli.sampling.random import RandomSampler
from reduce_cli.search.budget import ConsumedBudget
from reduce_cli.search.constraints import MIN_ROW_COUNT, SearchConstraints
from reduce_cli.search.extrapolation import PowerLawExtrapolation
from reduce_cli.search.learning_curve import measure_learning_curve
from reduce_cli.search.line_search import BoundedPoint, LineSearchResult, evaluate_point
from reduce_cli.search.optimizer import HORIZON, SearchResult, run_line_search
from reduce_cli.search.path import PathPoint, build_search_path
from reduce_cli.transforms import PcaBasis

# Dropped components may take this fraction of the margin. Rows and the bound's width take the rest.
MAX_COMPONENT_LOSS_FRACTION = 0.3


def get_sampler_kind(request: ReductionRequest) -> str:
    """Return what a recipe and the report call the sampler that `request` asks for."""
    return "random" if request.settings.sampling == "random" else "stratified"


def create_recipe(request: ReductionRequest, basis: PcaBasis | None, keep_rate: float = 1.0) -> Recipe:
    """Create the recipe that samples `keep_rate` of the rows of `request`, and projects them onto `basis`."""
    return Recipe(
        transforms=(basis,) if basis else (), sampler=get_sampler_kind(request), keep_rate=keep_rate
    )


class RecipeSearcher:
    """Evaluates recipes for `request`, with `sampler` on each split as for the final sample."""

    def __init__(self, request: ReductionRequest, sampler: StratifiedPcaSampler) -> None:
        dataset, stratified_kind = request.dataset, get_sampler_kind(request)
        self._request = request
        self._evaluator = Evaluator(
            dataset,
            request.context,
            create_sampler=lambda kind: sampler if kind == stratified_kind else RandomSampler(dataset),
        )
        self._unseen_gain = 0.0  # what the baseline would gain from the rows that do not fit in memory
        if not dataset.is_complete:
            extrapolation = PowerLawExtrapolation.from_evaluator(self._evaluator)
            self._unseen_gain = extrapolation.predict_unseen_gain(dataset.labelled_row_count)

    def measure_recipe(self, recipe: Recipe) -> SearchResult:
        """Bound the loss of `recipe`, and accept it whatever that is."""
        path = [PathPoint(0.0, 0.0, recipe.replace)]
        point = evaluate_point(self._evaluator, path, 0, self._request.settings.confidence)
        result = SearchResult(evaluator=self._evaluator)
        result = result.accept(LineSearchResult(point, [point]), self._unseen_gain)
        if self._request.dataset.row_count >= MIN_ROW_COUNT:
            return result
        return replace(
            result, bounds=[replace(bound, upper=max(bound.estimate, 0)) for bound in result.bounds]
        )

    def find_recipe(self, bases: Sequence[PcaBasis | None], constraints: SearchConstraints) -> SearchResult:
        """Find the fewest components, and then the fewest rows.

        Args:
            bases: Each adds components to the one before. A lone None keeps the original columns.
            constraints: Their margin is tried first, and then all that earlier stages have left of α.
        """
        evaluator, consumed = self._evaluator, ConsumedBudget.from_metadata(self._request.metadata)
        recipes = [create_recipe(self._request, basis) for basis in bases]
        points: list[BoundedPoint] = []
        scaled_gain = self._unseen_gain * evaluator.distortion_scale
        remaining_margin = consumed.compute_remaining_margin(self._request.settings.alpha)
        for total_margin in dict.fromkeys((constraints.margin, remaining_margin)):
            # While the learning curve still falls at the last working row, every row is kept.
            may_drop_rows = scaled_gain < total_margin / 2
            margin = (1 + total_margin) / (1 + scaled_gain * may_drop_rows) - 1
            path = self._build_path(recipes, margin, may_drop_rows)
            line_search = run_line_search(evaluator, path, margin, constraints.confidence)
            points += line_search.points
            if line_search.accepted:
                break
        return SearchResult(evaluator=evaluator).accept(
            replace(line_search, points=points), self._unseen_gain * may_drop_rows
        )

    def _build_path(self, recipes: Sequence[Recipe], margin: float, may_drop_rows: bool) -> list[PathPoint]:
        """List points from conservative to aggressive: every component, then fewer, then fewer rows."""
        evaluator = self._evaluator
        for base_index, base_recipe in enumerate(recipes):  # noqa: B007
            base_loss = 0.0
            if base_recipe.transforms:
                base_loss = max(evaluator.estimate_losses([base_recipe])[0].scaled_estimate, 0)
            if base_loss <= MAX_COMPONENT_LOSS_FRACTION * margin:
                break
        # Each further basis is assumed to halve the loss. Sizes are in cells.
        path = [
            PathPoint(
                base_loss / 2**offset, evaluator.dataset.row_count * _count_scores(recipe), recipe.replace
            )
            for offset, recipe in enumerate(recipes[base_index:])
            if recipe.transforms
        ][::-1]
        if may_drop_rows and base_loss < margin:
            curve, width = (
                measure_learning_curve(evaluator, base_recipe, HORIZON * margin),
                _count_scores(base_recipe),
            )
            path += [
                PathPoint(
                    max(point.expected_loss, base_loss), point.expected_bytes * width, point.build_recipe
                )
                for point in build_search_path(evaluator, base_recipe, curve, None)
            ]
        return path


def describe_loss(request: ReductionRequest, result: SearchResult, confidence: float) -> Loss:
    """Add the loss of `result`, which was bounded at `confidence`, to that of the stages before `request`."""
    dataset, consumed = request.dataset, ConsumedBudget.from_metadata(request.metadata)
    if result.recipe is None:
        return consumed.add_stage(0.0, 0.0, "nothing was lost", 1.0)
    if not result.bounds:
        return Loss(basis="too few rows to measure")
    if dataset.row_count < MIN_ROW_COUNT:
        return consumed.add_stage(
            result.estimate, result.upper, "retraining, on too few rows for a bound", None
        )
    basis = f"{request.settings.metric} after retraining, on {dataset.folds.description}"
    if not dataset.is_complete:
        basis += f", extrapolated from {dataset.row_count:,} of {dataset.labelled_row_count:,} rows"
    return consumed.add_stage(
        result.estimate, result.upper, basis, confidence if dataset.is_complete else None
    )


def _count_scores(recipe: Recipe) -> int:
    return len(recipe.transforms[0].names) if recipe.transforms else 1
