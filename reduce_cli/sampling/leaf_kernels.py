"""The loops of `LeafBalancer`."""

import numpy as np

from reduce_cli.jit import compile_kernel

SPLIT_SAMPLE_SIZE = 48  # rows by which a node compares its random splits
MIN_SPLIT_COUNT, MAX_SPLIT_COUNT = 3, 12  # random splits to compare: a third of the features, within these


@compile_kernel
def grow_random_tree(
    cells: np.ndarray,
    column_indices: np.ndarray,
    scores: np.ndarray,
    leaf_sizes: np.ndarray,
    order: np.ndarray,
    seed: int,
) -> np.ndarray:
    """Grow an extremely randomized tree of `scores` on the `column_indices` of `cells`.

    `order`, a permutation of the rows, is rearranged so that each node is a range of it. The result numbers
    each row's first node of at most each of the descending `leaf_sizes`.
    """
    np.random.seed(seed)  # numba keeps this state for each thread
    leaves = np.empty((len(order), len(leaf_sizes)), np.int32)
    split_count = min(max(len(column_indices) // 3, MIN_SPLIT_COUNT), MAX_SPLIT_COUNT)
    pending, leaf_count = [(0, len(order), np.int64(0))], 0
    while pending:
        start, stop, depth = pending.pop()
        best_gain, best_column, best_threshold = -1.0, -1, 0
        for attempt in range(3 * split_count if stop - start > leaf_sizes[-1] else 0):
            if attempt >= split_count and best_column >= 0:
                break
            column = column_indices[np.random.randint(0, len(column_indices))]
            first, second = order[np.random.randint(start, stop)], order[np.random.randint(start, stop)]
            threshold = (cells[first, column] + cells[second, column]) // 2
            left_sum, left_count, total, count = 0.0, 0, 0.0, 0
            for index in range(start, stop, 1 + (stop - start) // SPLIT_SAMPLE_SIZE):
                is_left = cells[order[index], column] <= threshold
                left_sum, left_count = left_sum + is_left * scores[order[index]], left_count + is_left
                total, count = total + scores[order[index]], count + 1
            if 0 < left_count < count:
                gain = (left_sum - total * left_count / count) ** 2 / (left_count * (count - left_count))
                if gain > best_gain:
                    best_gain, best_column, best_threshold = gain, column, threshold
        while depth < len(leaf_sizes) and (best_column < 0 or stop - start <= leaf_sizes[depth]):
            for index in range(start, stop):
                leaves[order[index], depth] = leaf_count
            depth, leaf_count = depth + 1, leaf_count + 1
        if best_column >= 0:
            middle = start
            for index in range(start, stop):
                row = order[index]
                order[index], order[middle] = order[middle], row
                middle += cells[row, best_column] <= best_threshold
            pending.append((middle, stop, depth))
            pending.append((start, middle, depth))
    return leaves


@compile_kernel
def match_leaf_sums(
    candidates: np.ndarray,
    weights: np.ndarray,
    leaves: np.ndarray,
    leaf_count: int,
    decoded_residuals: np.ndarray,
    residuals: np.ndarray,
    shrinkage: float,
    schedule: np.ndarray,
) -> np.ndarray:
    """Pick one of each stratum's `candidates`, by descent on a tree's gain from the mismatch.

    Args:
        candidates: Row indices, of shape (stratum_count, candidate_count).
        weights: The sampling weight of each stratum.
        leaves: The leaves of each row, numbered below `leaf_count`.
        leaf_count: The number of leaves in all trees.
        decoded_residuals: What each row adds to its leaves if it is picked.
        residuals: What each row adds to the whole table's sums, which are to be matched.
        shrinkage: Added to each leaf's row count.
        schedule: The strata to visit, in order.
    """
    keep_rate, direction_count = weights.sum() / len(leaves), residuals.shape[1]
    mismatches, sizes = np.zeros((leaf_count, direction_count)), np.full(leaf_count, shrinkage)
    for row in range(len(leaves)):
        for leaf in leaves[row]:
            sizes[leaf] += keep_rate
            for direction in range(direction_count):
                mismatches[leaf, direction] -= keep_rate * residuals[row, direction]

    def add_row(row: int, weight: float) -> None:
        for leaf in leaves[row]:
            for direction in range(direction_count):
                mismatches[leaf, direction] += weight * decoded_residuals[row, direction]

    picks = candidates[:, 0].copy()
    for stratum in range(len(picks)):
        add_row(picks[stratum], weights[stratum])
    for stratum in schedule:
        add_row(picks[stratum], -weights[stratum])
        min_cost = np.inf
        for row in candidates[stratum]:
            cost = 0.0
            for leaf in leaves[row]:
                for direction in range(direction_count):
                    step = weights[stratum] * decoded_residuals[row, direction]
                    cost += step * (2 * mismatches[leaf, direction] + step) / sizes[leaf]
            if cost < min_cost:
                min_cost, picks[stratum] = cost, row
        add_row(picks[stratum], weights[stratum])
    return picks
