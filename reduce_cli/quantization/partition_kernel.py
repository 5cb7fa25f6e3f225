"""Dynamic programming for entropy-constrained scalar quantization."""

import numpy as np

from reduce_cli.jit import compile_kernel


@compile_kernel
def find_optimal_partitions(
    distortions: np.ndarray, bits: np.ndarray, is_forced_start: np.ndarray, multipliers: np.ndarray
) -> np.ndarray:
    """Partition the cells into runs that minimize distortion + multiplier × bits, for each of `multipliers`.

    `distortions` and `bits` hold the cost of the run of cells a to b at [a, b]. No run continues into a cell
    that `is_forced_start` marks. Each row of the result marks the cells at which runs start.
    """
    cell_count = len(is_forced_start)
    is_start = np.zeros((len(multipliers), cell_count), np.bool_)
    costs, best_starts = np.zeros(cell_count + 1), np.zeros(cell_count + 1, np.int64)
    for index in range(len(multipliers)):
        first_start = 0
        for last in range(cell_count):
            if is_forced_start[last]:
                first_start = last
            costs[last + 1], best_starts[last + 1] = np.inf, last
            for start in range(first_start, last + 1):
                cost = costs[start] + distortions[start, last] + multipliers[index] * bits[start, last]
                if cost < costs[last + 1]:
                    costs[last + 1], best_starts[last + 1] = cost, start
        stop = cell_count
        while stop > 0:
            stop = best_starts[stop]
            is_start[index, stop] = True
    return is_start
