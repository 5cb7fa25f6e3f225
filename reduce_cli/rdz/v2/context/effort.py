"""How hard the encoder searches. This depends on a block's shape alone, so its output is reproducible."""

import math
from dataclasses import dataclass
from typing import Self

from reduce_cli.rdz.common.streams import Stream

# A block of up to this many binary decisions gets few passes, so that it is encoded sooner than numba loads.
# A set was reduced for size, so only one as small as a nightly file is spared the full search.
_MAX_SMALL_DECISIONS = 80_000
_MAX_SMALL_SET_DECISIONS = 2_500
_SMALL_SET_TUNING_DECISIONS = 6_000  # for each stream
_SMALL_SAMPLE_GROUPS = 240  # of a small block in order
_MAX_TWO_ORDER_CELLS = 2**19  # of a set that is encoded in both stream orders, to keep the smaller
_TOTAL_SAMPLE_GROUPS = 120_000  # of all streams
_MAX_SAMPLE_GROUPS = 12_000  # of one stream
_TOTAL_CANDIDATES = 2400  # contexts to score, for all streams
_MIN_CANDIDATES, _MAX_CANDIDATES = 24, 200  # for one stream
# Rows that keep their order were seldom reduced for size, so their search is shorter than their encoding.
_ROWS_PER_SAMPLE_IN_ORDER, _MIN_SAMPLE_GROUPS, _MAX_CANDIDATES_IN_ORDER = 16, 1500, 48
# A context slows the decoder too. It must save this many bits a decision, or less in a smaller block.
_MIN_GAIN_PER_DECISION, _REFERENCE_CELLS = 0.01, 4_000_000
_SEARCH_PASSES = 40  # the usual number in a full search


@dataclass(frozen=True)
class Effort:
    is_thorough: bool  # whether the block gets the full search, on several threads
    tries_size_order: bool
    sample_group_count: int
    candidate_count: int
    tuning_decision_count: float  # the budget of each stream for passes that tune or verify
    min_gain_per_decision: float  # in bits, of a context
    estimated_decision_count: int  # of all passes over the block

    @classmethod
    def from_streams(cls, streams: list[Stream], row_count: int, keep_order: bool) -> Self:
        """Choose the effort for `streams` of `row_count` rows, which form a set unless `keep_order`."""
        cell_count = row_count * len(streams)
        decision_count = row_count * sum(stream.width for stream in streams)
        is_thorough = decision_count > (_MAX_SMALL_DECISIONS if keep_order else _MAX_SMALL_SET_DECISIONS)
        candidate_count = min(max(_TOTAL_CANDIDATES // len(streams), _MIN_CANDIDATES), _MAX_CANDIDATES)
        sample_group_count = min(_TOTAL_SAMPLE_GROUPS // len(streams), _MAX_SAMPLE_GROUPS)
        if keep_order:
            sample_group_count = min(
                sample_group_count, max(row_count // _ROWS_PER_SAMPLE_IN_ORDER, _MIN_SAMPLE_GROUPS)
            )
            candidate_count = min(candidate_count, _MAX_CANDIDATES_IN_ORDER)
            sample_group_count = sample_group_count if is_thorough else _SMALL_SAMPLE_GROUPS
        small_budget = 0 if keep_order else _SMALL_SET_TUNING_DECISIONS
        return cls(
            is_thorough=is_thorough,
            tries_size_order=not is_thorough or (cell_count <= _MAX_TWO_ORDER_CELLS and not keep_order),
            sample_group_count=sample_group_count,
            candidate_count=candidate_count if is_thorough else _MIN_CANDIDATES,
            tuning_decision_count=math.inf if is_thorough else small_budget,
            min_gain_per_decision=_MIN_GAIN_PER_DECISION * min(cell_count / _REFERENCE_CELLS, 1),
            estimated_decision_count=decision_count * (_SEARCH_PASSES if is_thorough else 1),
        )
