"""Chooses the model of one stream, by encoding a sample of its groups under candidate models."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from reduce_cli.rdz.common.bits import BitWriter
from reduce_cli.rdz.v2.context.effort import Effort
from reduce_cli.rdz.v2.context.groups import Groups
from reduce_cli.rdz.v2.context.kernel import TRACE_WIDTH
from reduce_cli.rdz.v2.context.model import (
    FORGETTING_SHIFTS,
    GROUP_VARIANCE_COUNT,
    MAX_CONTEXTS,
    SCALE_COUNT,
    VARIANCE_COUNT,
    Context,
    Model,
    Part,
    Sources,
    write_model,
)
from reduce_cli.rdz.v2.context.regression import fit_predictor
from reduce_cli.rdz.v2.context.runner import Kernel, RangeEncoder
from reduce_cli.rdz.v2.context.screening import ContextScreen

_SAMPLE_RUN_COUNT = 24  # runs of consecutive groups keep the repetition that sparse contexts need
_MAX_SOURCE_STREAMS = 48  # the latest ones, in a wide table
_MAX_REJECTIONS = 3
_CONTEXT_BITS, _PART_BITS = 8, 6  # their usual cost in the file
_INITIAL_VARIANCE, _INITIAL_GROUP_VARIANCE = 8, 3
_MIN_MEAN_GROUP_SIZE = 1.02  # below it, the group variance is irrelevant
_SHIFT_STEP = 3  # a part keeps all bits of its code, or a multiple of this many
_PASS_OVERHEAD_DECISIONS = 200  # the fixed cost of a pass


def fit_model(
    kernel: Kernel, codes: np.ndarray, sources: Sources, groups: Groups, keep_order: bool, effort: Effort
) -> Model:
    """Choose a model for the stream of `sources` in `codes`, which has `groups`, using `kernel`."""
    index, size = sources.index, sources.target_size
    search = _Search(kernel, codes, sources, groups, keep_order, effort)
    same_row = list(range(max(index - _MAX_SOURCE_STREAMS, 0), index))
    previous_row = [index + stream for stream in [*same_row, index]]
    # In a set, the previous row is a near neighbor only once most groups are single rows.
    is_sparse = 2 * len(groups.starts) > sources.row_count
    if size > 2:
        candidates = same_row + (previous_row if keep_order else previous_row[-1:] if is_sparse else [])
        search.try_model(
            replace(search.model, predictor=fit_predictor(codes, sources, candidates, groups.starts))
        )
    search.tune_group_variance()
    search.tune_context(0)
    _add_contexts(
        search,
        _list_part_values(codes, sources, same_row + previous_row[-1:] * is_sparse, search.sample),
        effort,
    )
    search.tune_scale()
    search.tune_group_variance()
    for context_index in range(1, len(search.model.contexts)):
        search.tune_context(context_index)
    search.try_dropping_node_context()
    return search.model


def _list_part_values(
    codes: np.ndarray, sources: Sources, candidates: list[int], sample: Groups
) -> dict[Part, tuple[np.ndarray, int]]:
    part_values = {}
    for source in candidates:
        values = codes.take(sources.get_offset(source) + sample.starts.astype(np.intp)).astype(np.int64)
        max_code = sources.get_size(source) - 1
        for shift in (0, *range(max_code.bit_length() - _SHIFT_STEP, 0, -_SHIFT_STEP)):
            part_values[source, shift] = values >> shift, (max_code >> shift) + 1
    return part_values


def _add_contexts(search: _Search, part_values: dict[Part, tuple[np.ndarray, int]], effort: Effort) -> None:
    screen = ContextScreen(part_values, search.sources.target_size, effort.candidate_count)
    screen.set_trace(search.trace)
    time_cost = effort.min_gain_per_decision * len(search.trace) / TRACE_WIDTH
    rejection_count = 0
    while (
        rejection_count < _MAX_REJECTIONS
        and len(search.model.contexts) < MAX_CONTEXTS
        and (best := screen.pop_best())
    ):
        parts, variance, gain = best
        if gain < (_CONTEXT_BITS + _PART_BITS * len(parts)) * search.sample_fraction + time_cost / 2:
            break
        model = replace(
            search.model,
            contexts=(*search.model.contexts, Context(parts, variance, int(search.sample_fraction < 1))),
        )
        if not search.has_budget:
            search.model = model
            screen.absorb_context(parts, variance)
        elif search.try_model(model, time_cost):
            screen.set_trace(search.trace)
        else:
            rejection_count += 1


class _Search:
    """The best model so far, with its cost and its trace on a sample of `groups`."""

    def __init__(
        self,
        kernel: Kernel,
        codes: np.ndarray,
        sources: Sources,
        groups: Groups,
        keep_order: bool,
        effort: Effort,
    ) -> None:
        self._kernel, self._codes, self.sources, self._keep_order = kernel, codes, sources, keep_order
        self.sample, group_count = groups, len(groups.starts)
        if group_count > effort.sample_group_count:
            run_starts = np.arange(_SAMPLE_RUN_COUNT) * (group_count // _SAMPLE_RUN_COUNT)
            indices = (
                run_starts[:, None] + np.arange(effort.sample_group_count // _SAMPLE_RUN_COUNT)
            ).ravel()
            self.sample = Groups(groups.starts[indices], groups.counts[indices])
        self.sample_fraction = len(self.sample.starts) / group_count
        self._sample_row_count = int(self.sample.counts.sum())
        self._remaining_decision_count = effort.tuning_decision_count
        self._max_trace_length = 16 * effort.sample_group_count * TRACE_WIDTH
        self._has_groups = self._sample_row_count > _MIN_MEAN_GROUP_SIZE * len(self.sample.starts)
        self.model = Model(
            None, (Context((), _INITIAL_VARIANCE),), _INITIAL_GROUP_VARIANCE * self._has_groups
        )
        self._bit_count, self.trace = self._measure_model(self.model)

    @property
    def has_budget(self) -> bool:
        return self._remaining_decision_count > 0

    def try_model(self, model: Model, min_gain: float = 0) -> bool:
        """Adopt `model` if it saves more than `min_gain` bits on the sample."""
        bit_count, trace = self._measure_model(model)
        if bit_count >= self._bit_count - min_gain:
            return False
        self.model, self._bit_count, self.trace = model, bit_count, trace
        return True

    def try_dropping_node_context(self) -> None:
        if self.has_budget:
            self.try_model(replace(self.model, contexts=self.model.contexts[1:]))

    def tune_group_variance(self) -> None:
        if self._has_groups:
            self._minimize_parameter(
                lambda value: replace(self.model, group_variance=value),
                self.model.group_variance,
                1,
                GROUP_VARIANCE_COUNT,
            )

    def tune_scale(self) -> None:
        if predictor := self.model.predictor:
            self._minimize_parameter(
                lambda value: replace(self.model, predictor=replace(predictor, scale=value)),
                predictor.scale,
                1,
                SCALE_COUNT,
            )

    def tune_context(self, index: int) -> None:
        def change_context(**changes: Any) -> Model:
            contexts = list(self.model.contexts)
            contexts[index] = replace(contexts[index], **changes)
            return replace(self.model, contexts=tuple(contexts))

        context = self.model.contexts[index]
        self._minimize_parameter(
            lambda value: change_context(variance=value), context.variance, 2, VARIANCE_COUNT
        )
        if not index or self.sample_fraction == 1:
            self._minimize_parameter(
                lambda value: change_context(forgetting=value), context.forgetting, 1, len(FORGETTING_SHIFTS)
            )

    def _minimize_parameter(
        self, build_model: Callable[[int], Model], start: int, step: int, value_count: int
    ) -> None:
        """Move a parameter from `start`, `step` at a time, to a local minimum in `range(value_count)`."""
        value = start
        for direction in (step, -step):
            while (
                0 <= value + direction < value_count
                and self.has_budget
                and self.try_model(build_model(value + direction))
            ):
                value += direction
            if value != start:
                return

    def _measure_model(self, model: Model) -> tuple[float, np.ndarray]:
        encoder, writer = RangeEncoder(self._kernel, self._codes), BitWriter()
        decision_count = self._sample_row_count * self.sources.target_size.bit_length()
        trace = np.empty(min(decision_count * TRACE_WIDTH, self._max_trace_length), np.int32)
        trace_length = encoder.encode_stream(model, self.sources, self.sample, trace)
        write_model(writer, model, self.sources, not self._keep_order)
        self._remaining_decision_count -= (
            trace_length / TRACE_WIDTH + decision_count / 8 + _PASS_OVERHEAD_DECISIONS
        )
        return round(encoder.position + writer.position * self.sample_fraction, 2), trace[:trace_length]
