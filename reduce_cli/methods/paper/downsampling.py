"""The paper's first phase: a random sample of n_min rows."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from reduce_cli.data.dataset import Dataset, EncodedRows
from reduce_cli.io import Source
from reduce_cli.learners.context import TargetLearner
from reduce_cli.learners.design import count_design_columns
from reduce_cli.metadata import CurveFit, CurvePoint, LearningCurveRecord
from reduce_cli.methods.base import ReductionRequest, ReductionResult
from reduce_cli.methods.paper.learning_curve import CurveSearchResult, Schedule, run_ds1, run_ds2
from reduce_cli.methods.paper.loss import compute_remaining_margin, compute_test_error, describe_losses
from reduce_cli.methods.paper.ranges import compute_column_ranges, mask_outliers
from reduce_cli.methods.paper.settings import validate_settings
from reduce_cli.methods.rows import describe_selection, get_piped_test_rows, get_test_rows, read_labelled_rows
from reduce_cli.parallel import TaskKind
from reduce_cli.progress import track_step
from reduce_cli.seeds import create_rng

DEFAULT_FIRST_ROW_COUNT = 100  # n0
MIN_ROWS_PER_SLOPE = 3  # least squares has a pole where rows equal slopes, and equation 2 has none
NETWORK_ROW_FACTOR = 1.5  # the paper's allowance for a network's early-stopping rows
MAX_TEST_ROW_COUNT = 200_000
# Under DS1, working rows that are not the whole input can be the baseline only at this multiple of n_min.
MIN_BASELINE_RATIO = 10


@dataclass(frozen=True)
class _CurveSearcher:
    """Trains on random `pool_indices` of `rows`, and scores on `test_rows`. Both have masked outliers."""

    request: ReductionRequest
    rows: EncodedRows
    pool_indices: np.ndarray
    test_rows: EncodedRows

    def search_curve(self, pair: TargetLearner, margin: float) -> CurveSearchResult:
        """Find the n_min of the learner and target `pair` for `margin`."""
        settings, context, pool = self.request.settings, self.request.context, self.pool_indices
        schedule = Schedule(self._choose_first_row_count(pair), settings.growth, len(pool))
        rng, is_ds1 = create_rng(settings.seed, "learning curve"), self._choose_procedure(pair) == "ds1"
        with track_step(f"Learning curve of {pair.learner.name}") as advance:

            def measure_error(row_count: int) -> float:
                # DS1 keeps the very sample that passed; the t-tests of DS2 require independent ones.
                row_indices = pool[:row_count] if is_ds1 else rng.choice(pool, row_count, replace=False)
                task = partial(self._fit_and_score, pair, np.sort(row_indices))
                [error] = context.executor.run_tasks([task], f"Fitting {row_count:,} rows", TaskKind.BRIEF)
                context.fit_counter.row_count += row_count
                advance(1)
                return error

            if not is_ds1:
                return run_ds2(measure_error, schedule, margin, settings.curve_confidence, rng)
            max_row_count = len(pool) // (1 if self.request.dataset.is_complete else MIN_BASELINE_RATIO)
            return run_ds1(measure_error, schedule, margin, max_row_count)

    def _choose_procedure(self, pair: TargetLearner) -> str:
        """DS1 relies on single fits, one of them on every row, so it suits only a cheap, stable learner."""
        if (procedure := self.request.settings.procedure) != "auto":
            return procedure
        return "ds1" if pair.learner.capabilities.is_linear and self.request.dataset.is_complete else "ds2"

    def _choose_first_row_count(self, pair: TargetLearner) -> int:
        is_linear = pair.learner.capabilities.is_linear
        slope_count = count_design_columns(self.rows.get_matrix(pair.target_index)) if is_linear else 0
        default_count = max(DEFAULT_FIRST_ROW_COUNT, MIN_ROWS_PER_SLOPE * slope_count)
        class_count = sum(len(target.classes or ()) for target in self.rows.targets)
        return max(self.request.settings.n0 or default_count, class_count)

    def _fit_and_score(self, pair: TargetLearner, row_indices: np.ndarray) -> float:
        train_set = self.rows.take_rows(row_indices).get_training_matrix(pair.target_index)
        model = pair.learner.fit_model(train_set, self.request.settings.seed)
        test_set = self.test_rows.get_training_matrix(pair.target_index)
        return compute_test_error(model, test_set, pair.learner.metric)


def downsample_rows(request: ReductionRequest) -> ReductionResult:
    """Keep the minimum representative sample of `request`, with unseen rows as its reference rows."""
    dataset, settings, pairs = request.dataset, request.settings, request.context.pairs
    validate_settings(settings)
    margin = settings.share * compute_remaining_margin(request)
    pool_indices, test_table = _split_pool(dataset)
    if not margin or test_table.num_rows < 2:
        reason = "too few rows can be held out" if margin else "earlier stages have spent the margin"
        return _keep_all_rows(request, reason)
    ranges = compute_column_ranges(dataset.rows)
    test_rows = mask_outliers(dataset.encode_table(test_table), ranges)
    searcher = _CurveSearcher(request, mask_outliers(dataset.rows, ranges), pool_indices, test_rows)
    searches = [searcher.search_curve(pair, margin) for pair in pairs]
    pair, search = max(zip(pairs, searches, strict=True), key=lambda item: _compute_sample_size(*item))
    curve, row_count = _describe_curve(pair, search, margin), _compute_sample_size(pair, search)
    if row_count >= dataset.labelled_row_count:
        reason = f"the learning curve of {pair.learner.name} is not seen to flatten"
        if not dataset.is_complete:
            reason += f" in the {dataset.row_count:,} rows that fit in memory (see --memory)"
        return _keep_all_rows(request, reason, curve)
    if row_count > len(pool_indices) or settings.time or settings.group:
        # The pool is too small, or lacks the latest rows or whole groups.
        sample = dataset.sample_source(row_count / dataset.labelled_row_count, request.context.executor)
        sample = replace(sample, reference_rows=get_test_rows(request))
    else:
        table = dataset.table.take(np.sort(pool_indices[: int(row_count)]))
        sample = Source.from_table(table, reference_rows=Source.from_table(test_table))
    basis = f"{search.procedure.upper()} on {dataset.folds.description}"
    metadata = describe_losses(request, [result.loss for result in searches], margin, basis).replace(
        n_min=search.n_min, selection=describe_selection(request, "random", sample), learning_curve=curve
    )
    return ReductionResult(sample, metadata)


def _compute_sample_size(pair: TargetLearner, search: CurveSearchResult) -> float:
    if search.n_min is None:
        return math.inf
    capabilities = pair.learner.capabilities
    is_network = capabilities.is_differentiable and not capabilities.is_linear
    return math.ceil(NETWORK_ROW_FACTOR * search.n_min) if is_network else search.n_min


def _split_pool(dataset: Dataset) -> tuple[np.ndarray, pa.Table]:
    """Return the indices of the rows to sample, shuffled but led by one of each class, and the test rows."""
    rng = create_rng(dataset.settings.seed, "pool")
    pool_indices, test_indices = (rng.permutation(indices) for indices in dataset.folds.split_rows(0))
    order, is_leading = np.concatenate([pool_indices, test_indices]), np.zeros(dataset.row_count, bool)
    for y, target in zip(dataset.rows.y.T, dataset.targets, strict=True):
        if target.classes is not None:
            labelled_order = order[~np.isnan(y[order])]
            is_leading[labelled_order[np.unique(y[labelled_order], return_index=True)[1]]] = True
    pool_indices = np.concatenate([np.flatnonzero(is_leading), pool_indices[~is_leading[pool_indices]]])
    if dataset.test_table is not None:
        return pool_indices, dataset.test_table
    test_indices = test_indices[~is_leading[test_indices]][:MAX_TEST_ROW_COUNT]
    return pool_indices, dataset.table.take(np.sort(test_indices))


def _keep_all_rows(
    request: ReductionRequest, reason: str, curve: LearningCurveRecord | None = None
) -> ReductionResult:
    reference_rows = get_test_rows(request) or get_piped_test_rows(request)
    rows = replace(read_labelled_rows(request), reference_rows=reference_rows)
    metadata = describe_losses(request, [0.0] * len(request.context.pairs), 0.0, "every row is kept").replace(
        n_min=rows.row_count,
        selection=describe_selection(request, "all", rows),
        learning_curve=curve,
        notes=(f"Every row is kept, as {reason}.",),
    )
    return ReductionResult(rows, metadata)


def _describe_curve(pair: TargetLearner, search: CurveSearchResult, margin: float) -> LearningCurveRecord:
    fit = search.fit
    return LearningCurveRecord(
        points=tuple(CurvePoint(rows=row_count, mse=error) for row_count, error in search.points),
        margin=margin,
        fit=CurveFit(gamma=tuple(fit.gamma.tolist()), t=tuple(fit.t_statistics.tolist())) if fit else None,
        learner=pair.learner.name,
        procedure=search.procedure,
        flattens=search.n_min is not None,
    )
