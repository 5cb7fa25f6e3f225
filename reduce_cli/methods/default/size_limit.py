"""`--max-bytes`: the least loss that fits a size."""

import math
from bisect import bisect_left
from dataclasses import replace
from functools import cache

from reduce_cli.errors import MarginError
from reduce_cli.evaluation.criteria import find_binding_bound
from reduce_cli.evaluation.evaluator import Evaluator
from reduce_cli.methods.base import ReductionRequest, ReductionResult
from reduce_cli.methods.default.application import apply_search_result
from reduce_cli.methods.default.stages import create_constraints, describe_reduction
from reduce_cli.search.constraints import MIN_ROW_COUNT
from reduce_cli.search.extrapolation import PowerLawExtrapolation
from reduce_cli.search.line_search import LineSearchResult, evaluate_point
from reduce_cli.search.optimizer import SearchResult, prepare_search

MAX_LOSS = 0.99
LOSS_BYTES = 24  # the file states its loss, which is measured only once its size is known


def fit_size_limit(request: ReductionRequest, max_bytes: int) -> ReductionResult:
    """Bisect the search path by real file sizes for `max_bytes`, and then measure the loss."""
    dataset, settings, constraints = request.dataset, request.settings, create_constraints(request)

    def apply_result(result: SearchResult) -> tuple[ReductionResult, int]:
        reduction = describe_reduction(request, constraints, result, apply_search_result(request, result))
        return reduction, request.compute_encoded_size(reduction) + LOSS_BYTES

    if dataset.is_complete:
        lossless, lossless_bytes = apply_result(SearchResult(reason="the whole table fits"))
        if lossless_bytes <= max_bytes:
            return lossless
        if dataset.row_count < MIN_ROW_COUNT:
            raise MarginError(
                f"--max-bytes={max_bytes} requires at least {MIN_ROW_COUNT} rows to measure a loss on, got "
                f"{dataset.row_count}; set it to {lossless_bytes} or more."
            )
    evaluator = Evaluator(dataset, request.context)
    path, result = prepare_search(evaluator, constraints, MAX_LOSS)
    # With --all-rows beyond memory, the rows come from the whole input.
    result = replace(result, is_streamed=not (dataset.is_complete or constraints.may_drop_rows))

    @cache
    def apply_point(index: int) -> tuple[ReductionResult, int]:
        return apply_result(replace(result, recipe=path[index].build_recipe()))

    index = bisect_left(range(len(path)), True, key=lambda index: apply_point(index)[1] <= max_bytes)
    if index == len(path):
        raise MarginError(
            f"No useful file fits {max_bytes:,} bytes; raise --max-bytes to {apply_point(index - 1)[1]}."
        )
    point, unseen_gain = evaluate_point(evaluator, path, index, constraints.confidence), 0.0
    if constraints.total_row_count and constraints.may_drop_rows:
        unseen_gain = PowerLawExtrapolation.from_evaluator(evaluator).predict_unseen_gain(
            constraints.total_row_count
        )
    result = result.accept(LineSearchResult(point, [point]), unseen_gain)
    reduction = describe_reduction(request, constraints, result, apply_point(index)[0].rows)
    assert reduction.metadata.loss and request.metadata.settings
    upper = reduction.metadata.loss.upper or 0.0
    if "alpha" not in settings.explicit_fields:  # the file then promises what was measured
        alpha = min(max(math.ceil(min(upper, 1) * 1000) / 1000, 0.001), MAX_LOSS)
        notes = tuple(note for note in reduction.metadata.notes or () if "decided the size" not in note)
        metadata = reduction.metadata.replace(
            settings=request.metadata.settings.replace(alpha=alpha), notes=notes
        )
        return replace(reduction, metadata=metadata)
    if upper > settings.alpha:
        raise MarginError(
            f"In {max_bytes:,} bytes the loss can only be shown to be at most {upper:.2%}; "
            "raise --max-bytes or --alpha."
        )
    if find_binding_bound(point.bounds).scaled_upper > settings.alpha:
        raise MarginError(
            f"In {max_bytes:,} bytes the margin holds, but not the guard on skill, on rare classes or on new "
            "entities and later rows; raise --max-bytes or --alpha."
        )
    return reduction
