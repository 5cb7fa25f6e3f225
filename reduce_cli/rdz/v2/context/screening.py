"""Ranks candidate contexts by a Laplace approximation of what each would gain on a model's residuals."""

import heapq
import math
from collections.abc import Mapping

import numpy as np

from reduce_cli.rdz.v2.context.kernel import TRACE_WIDTH
from reduce_cli.rdz.v2.context.model import MAX_PARTS, Part

_VARIANCE_INDICES = (5, 8, 11)
_VARIANCES = np.array([2.0 ** (index - 10) for index in _VARIANCE_INDICES], np.float32)[:, None]
_MAX_SLOT_COUNT = 2**16
_MAX_EXTENSIONS = 14  # of one context, by the parts that scored best alone

type Parts = tuple[Part, ...]


class ContextScreen:
    """A lazy greedy search over combinations of parts, for a stream of `size`.

    `part_values` has each part's value in each group and the number of its values. At most
    `candidate_count` combinations are scored.
    """

    def __init__(
        self, part_values: Mapping[Part, tuple[np.ndarray, int]], size: int, candidate_count: int
    ) -> None:
        self._part_values, self._size, self._candidate_count = part_values, size, candidate_count
        self._heap: list[tuple[float, Parts, int, int]] = []  # minus the gain, parts, variance, generation
        self._ranked_parts: list[Part] = []
        self._seen: set[Parts] = set()
        self._extended: set[Parts] = set()
        self._generation = 0

    def set_trace(self, trace: np.ndarray) -> None:
        """Score from now on against the residuals in the kernel's `trace`."""
        groups, nodes, gradients, curvatures = trace.reshape(-1, TRACE_WIDTH).T
        self._groups, self._nodes = groups.astype(np.intp), nodes.astype(np.intp)
        self._gradients, self._curvatures = gradients / 65536, curvatures / 65536
        self._generation += 1
        if not self._seen:
            for part in self._part_values:
                self._push_candidate((part,))
            self._ranked_parts = [parts[0] for _, parts, _, _ in sorted(self._heap)]

    def absorb_context(self, parts: Parts, variance: int) -> None:
        """Subtract from the residuals what the context of `parts` and `variance` would predict."""
        slots, gradients, curvatures = self._sum_by_slot(parts)
        self._gradients -= self._curvatures * (gradients / (curvatures + 2.0 ** (10 - variance))).take(slots)
        self._generation += 1

    def pop_best(self) -> tuple[Parts, int, float] | None:
        """Remove the best candidate. Return its parts, its variance and its estimated gain in bits."""
        while self._heap:
            loss, parts, variance, generation = self._heap[0]
            if generation < self._generation:
                heapq.heappop(self._heap)
                self._push_candidate(parts)
            elif (
                parts not in self._extended
                and len(parts) < MAX_PARTS
                and len(self._seen) < self._candidate_count
            ):
                self._extended.add(parts)
                used_sources = {source for source, _ in parts}
                for part in [part for part in self._ranked_parts if part[0] not in used_sources][
                    :_MAX_EXTENSIONS
                ]:
                    if (extension := tuple(sorted((*parts, part)))) not in self._seen:
                        self._push_candidate(extension)
            else:
                heapq.heappop(self._heap)
                return parts, variance, -loss
        return None

    def _push_candidate(self, parts: Parts) -> None:
        _, gradients, curvatures = self._sum_by_slot(parts)
        occupied = (curvatures > 0).nonzero()[0]
        gradients, curvatures = (
            gradients.take(occupied).astype(np.float32),
            curvatures.take(occupied).astype(np.float32),
        )
        precisions = 1 + _VARIANCES * curvatures
        gains = (gradients * gradients * _VARIANCES / precisions - np.log(precisions)).sum(axis=1) / math.log(
            4
        )
        # Rounding keeps the last digits of the logarithm, which depend on the CPU, out of the ranking.
        best = int(gains.round(1).argmax())
        self._seen.add(parts)
        heapq.heappush(
            self._heap, (-round(float(gains[best]), 1), parts, _VARIANCE_INDICES[best], self._generation)
        )

    def _sum_by_slot(self, parts: Parts) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        keys, key_count = self._part_values[parts[0]]
        for part in parts[1:]:
            values, value_count = self._part_values[part]
            keys, key_count = keys * value_count + values, key_count * value_count
        if key_count * self._size <= _MAX_SLOT_COUNT:
            slots = (keys * self._size).take(self._groups) + self._nodes
        else:
            slots = ((keys * 0x4F1BBCDD >> 15).take(self._groups) + self._nodes) & (_MAX_SLOT_COUNT - 1)
        return slots, np.bincount(slots, self._gradients), np.bincount(slots, self._curvatures)
