"""The nine steps in order: by the paper's rules for a given number of rows, or within the margin."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from reduce_cli.config import Settings
from reduce_cli.data.dataset import Dataset
from reduce_cli.errors import UsageError
from reduce_cli.evaluation.criteria import find_binding_bound
from reduce_cli.evaluation.recipe import Recipe
from reduce_cli.io import Source
from reduce_cli.metadata import Document, RunMetadata
from reduce_cli.methods.base import ReductionRequest, ReductionResult
from reduce_cli.methods.rows import describe_selection, get_test_rows, read_labelled_rows
from reduce_cli.methods.stratpca.components import Components
from reduce_cli.methods.stratpca.description import describe_components, describe_strata
from reduce_cli.methods.stratpca.sampler import MAX_REDRAW_COUNT, StratifiedPcaSampler, StratifiedSample
from reduce_cli.methods.stratpca.search import RecipeSearcher, create_recipe, describe_loss
from reduce_cli.methods.stratpca.strata import Population, Strata
from reduce_cli.parallel import TaskKind, get_memory_limit
from reduce_cli.search.budget import ConsumedBudget
from reduce_cli.search.constraints import MIN_ROW_COUNT, SearchConstraints
from reduce_cli.search.description import describe_scores, describe_search
from reduce_cli.search.optimizer import SearchResult
from reduce_cli.transforms import PcaBasis, project_source, serialize_transforms

# For each stratum and pair of columns: three sums each of a partition, of those before it, and of both
BYTES_PER_COLUMN_PAIR = 72
MAX_TEST_ROW_COUNT = 200_000  # that are passed on to the paper's quantizer
MIN_SCORED_ROW_COUNT = 10  # two for each fold


@dataclass(frozen=True)
class _Draw:
    """A `sample`, its `components` (None for a plain sample), and the largest `k1` of its strata."""

    sample: StratifiedSample
    components: Components | None
    k1: int


@dataclass(frozen=True)
class _Procedure:
    """Steps 1 and 2 for `request`. Components replace the features `numeric_names`."""

    request: ReductionRequest
    numeric_names: tuple[str, ...]
    strata: Strata
    sampler: StratifiedPcaSampler

    @classmethod
    def from_request(cls, request: ReductionRequest) -> _Procedure:
        dataset, settings, strata = request.dataset, request.settings, Strata.from_dataset(request.dataset)
        exact_names = {*settings.exact, settings.group, settings.time}
        is_exact = np.array([name in exact_names for name in dataset.encoder.names])
        numeric = dataset.rows.select_columns(~dataset.encoder.is_categorical & ~is_exact)
        population = None
        if settings.sampling == "pca" and (np.fmax.reduce(numeric.x) > np.fmin.reduce(numeric.x)).any():
            _require_memory(settings, len(strata), len(numeric.encoder.names))
            population = Population.from_dataset(dataset, strata, numeric.encoder, request.context.executor)
        groups = strata.group_rows(dataset.table)
        sampler = StratifiedPcaSampler(groups, numeric.x, population, settings.eigenvalue)
        return cls(request, numeric.encoder.names, strata, sampler)

    def draw_sample(self, keep_rate: float) -> _Draw:
        """Run steps 3 to 8 on one thread, so that the basis does not depend on the number of cores."""
        tasks = [partial(self._draw_sample, keep_rate)]
        return self.request.context.executor.run_tasks(tasks, "Drawing a sample", TaskKind.BRIEF)[0]

    def _draw_sample(self, keep_rate: float) -> _Draw:
        dataset, sample = (
            self.request.dataset,
            self.sampler.draw_sample(keep_rate, self.request.settings.seed),
        )
        if not sample.tests:
            return _Draw(sample, None, 0)
        rows = replace(dataset.rows, x=self.sampler.x).take_rows(sample.row_indices)
        components = Components.from_sample(
            rows.x, rows.get_matrix().y_true, self.numeric_names, set(dataset.table.column_names)
        )
        return _Draw(sample, components, max(test.k1 for test in sample.tests))


def downsample_rows(request: ReductionRequest) -> ReductionResult:
    """Keep a stratified sample of `request`, with principal components in place of its numeric features."""
    _validate_settings(request.settings)
    procedure = _Procedure.from_request(request)
    draw, result, update = (_apply_rules if request.settings.rows else _search_margin)(procedure)
    recipe = result.recipe or Recipe()
    transforms = serialize_transforms(recipe.transforms)
    rows = project_source(_select_rows(request, draw.sample, recipe.keep_rate), transforms)
    metadata = RunMetadata(
        stratpca=_describe_draw(procedure, draw, recipe),
        transforms=(*(request.metadata.transforms or ()), *transforms),
        selection=describe_selection(request, "all" if recipe.keep_rate >= 1 else recipe.sampler, rows),
        n_min=rows.row_count,
        notes=_list_notes(procedure, draw, recipe),
    )
    return ReductionResult(rows, update.merge_update(metadata), result)


def _validate_settings(settings: Settings) -> None:
    if settings.weighted:
        raise UsageError("Stratified/PCA draws rows in proportion; leave out --weighted.")
    if len(settings.targets) > 1:
        raise UsageError(
            f"Stratified/PCA stratifies by one target, and got {list(settings.targets)}; "
            "give --target once, and --keep for the other columns."
        )


def _require_memory(settings: Settings, stratum_count: int, column_count: int) -> None:
    if (byte_count := BYTES_PER_COLUMN_PAIR * (stratum_count + 1) * column_count**2) > get_memory_limit(
        settings
    ):
        raise UsageError(
            f"{column_count:,} numeric columns in {stratum_count:,} strata need more memory; "
            f"give --memory {byte_count // 10**6 + 1}MB, or --drop columns."
        )


def _apply_rules(procedure: _Procedure) -> tuple[_Draw, SearchResult, RunMetadata]:
    """Draw --rows rows, keep the components of step 9, and measure the loss."""
    request, stratum_count = procedure.request, len(procedure.strata)
    dataset, settings, row_count = request.dataset, request.settings, request.settings.rows or 0
    if row_count < stratum_count:
        raise UsageError(f"--rows {row_count} would lose a stratum; give {stratum_count} or more.")
    if dataset.row_count <= row_count < dataset.labelled_row_count:
        raise UsageError(
            f"Only {dataset.row_count:,} rows fit in memory at once; give fewer --rows, or more --memory."
        )
    keep_rate, basis = min(row_count / dataset.row_count, 1.0), None
    draw = procedure.draw_sample(keep_rate)
    if components := draw.components:
        basis = components.build_basis(components.select_indices(draw.k1, settings.min_correlation))
    result = SearchResult(create_recipe(request, basis, keep_rate))
    if dataset.row_count < MIN_SCORED_ROW_COUNT:
        return draw, result, RunMetadata(loss=describe_loss(request, result, settings.confidence))
    result = RecipeSearcher(request, procedure.sampler).measure_recipe(
        create_recipe(request, basis, keep_rate)
    )
    loss, notes = describe_loss(request, result, settings.confidence), []
    if (loss.upper or 0) > settings.alpha:
        notes.append(
            f"With --rows the margin of {settings.alpha:.2%} is not enforced, and it is not shown to hold."
        )
    elif find_binding_bound(result.bounds).scaled_upper > settings.alpha:
        notes.append(
            "With --rows the guards on skill, on rare classes and on new entities or later rows are not "
            "enforced, and one of them does not hold."
        )
    assert result.evaluator
    return (
        draw,
        result,
        describe_scores(result.evaluator, result.bounds).replace(loss=loss, notes=tuple(notes)),
    )


def _search_margin(procedure: _Procedure) -> tuple[_Draw, SearchResult, RunMetadata]:
    """The basis is that of all working rows, since a sample's own basis would not be the one evaluated."""
    request, draw = procedure.request, procedure.draw_sample(1.0)
    dataset, settings = request.dataset, request.settings
    consumed = ConsumedBudget.from_metadata(request.metadata)
    constraints = SearchConstraints.from_budget(dataset, consumed, settings.share)
    if dataset.row_count < MIN_ROW_COUNT:
        result = SearchResult(reason=f"{dataset.row_count} rows are too few to measure a loss on")
    elif constraints.margin <= 0:
        result = SearchResult(reason="earlier stages spent the margin or the confidence")
    else:
        bases = (
            draw.components.build_nested_bases(draw.k1, settings.min_correlation)
            if draw.components
            else [None]
        )
        result = RecipeSearcher(request, procedure.sampler).find_recipe(bases, constraints)
    metadata = describe_search(dataset, result, constraints.margin).replace(
        loss=describe_loss(request, result, constraints.confidence)
    )
    if result.recipe is None:
        note = f"The table is kept as it is: {result.reason}. --rows applies the paper's rules anyway."
        return draw, result, metadata.replace(notes=(note,))
    return replace(draw, sample=procedure.draw_sample(result.recipe.keep_rate).sample), result, metadata


def _select_rows(request: ReductionRequest, sample: StratifiedSample, keep_rate: float) -> Source:
    """Take the rows of `sample`, with unseen rows as reference rows for the paper's quantizer."""
    dataset, test_rows = request.dataset, get_test_rows(request)
    if keep_rate >= 1:
        return replace(read_labelled_rows(request), reference_rows=test_rows)
    test_rows = test_rows or _select_test_rows(dataset, sample.row_indices)
    return Source.from_table(dataset.table.take(sample.row_indices), reference_rows=test_rows)


def _select_test_rows(dataset: Dataset, sample_indices: np.ndarray) -> Source | None:
    """Select rows outside the sample, if they are independent of it and at least as many."""
    indices, y = np.delete(np.arange(dataset.row_count), sample_indices), dataset.rows.y[:, 0]
    if dataset.targets[0].classes is not None:  # a plain random sample can lack a class
        indices = indices[np.isin(y[indices], y[sample_indices])]
    if dataset.folds.cluster_indices is not None or len(indices) < max(len(sample_indices), 2):
        return None
    return Source.from_table(dataset.table.take(indices[:: math.ceil(len(indices) / MAX_TEST_ROW_COUNT)]))


def _describe_draw(procedure: _Procedure, draw: _Draw, recipe: Recipe) -> Document:
    document = dict.fromkeys(("k1", "k2", "k")) | describe_strata(
        procedure.strata, procedure.sampler, draw.sample
    )
    match recipe.transforms:
        case (PcaBasis() as basis,) if draw.components:
            document |= describe_components(draw.components, basis, draw.k1)
    return document


def _list_notes(procedure: _Procedure, draw: _Draw, recipe: Recipe) -> tuple[str, ...]:
    notes = []
    if procedure.request.settings.sampling == "pca" and draw.components is None:
        notes.append("No numeric column varies, so there are no components.")
    if recipe.keep_rate < 1 and (failure_count := sum(not test.has_passed for test in draw.sample.tests)):
        notes.append(
            f"In {failure_count} of {len(procedure.strata)} strata no sample passed the test of explained "
            f"variance in {MAX_REDRAW_COUNT} redraws; the nearest is kept."
        )
    return tuple(notes)
