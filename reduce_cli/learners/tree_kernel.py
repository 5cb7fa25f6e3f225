"""Walks the trees of a surrogate, for every value of one feature at once."""

import numpy as np

from reduce_cli.jit import compile_kernel

# The columns of a node table. A negative child is the complement of a leaf's index. For a categorical split,
# THRESHOLD is the offset of its bitset and WORD_COUNT that bitset's length; a numeric split has no words.
FEATURE, THRESHOLD, LEFT, RIGHT, MISSING_GOES_LEFT, WORD_COUNT = range(6)


@compile_kernel
def accumulate_scores(
    cells: np.ndarray,
    free_column: int,
    roots: np.ndarray,
    nodes: np.ndarray,
    bitsets: np.ndarray,
    leaf_values: np.ndarray,
    steps: np.ndarray,
) -> None:
    """Add each tree's output to `steps`, whose cumulative sum over its second axis is then the score.

    Args:
        cells: The rows, of shape (row_count, feature_count), with -1 for missing values.
        free_column: The numeric feature that takes each cell number in turn; -1 for none.
        roots: The first node of each tree. The trees cycle through the outputs.
        nodes: The node table.
        bitsets: The categories that go left.
        leaf_values: The output of each leaf.
        steps: Of shape (row_count, cell_count + 1, output_count).
    """
    pending = np.empty((steps.shape[1], 3), np.int32)  # node, first cell, one past the last cell
    for row in range(len(cells)):
        for tree in range(len(roots)):
            output = tree % steps.shape[2]
            node, start, stop, pending_count = roots[tree], 0, steps.shape[1] - 1, 0
            while True:
                while node >= 0:
                    feature, threshold = nodes[node, FEATURE], nodes[node, THRESHOLD]
                    cell = cells[row, feature]
                    if feature == free_column:
                        goes_left = threshold >= start
                        if goes_left and threshold + 1 < stop:
                            pending[pending_count, 0] = nodes[node, RIGHT]
                            pending[pending_count, 1] = threshold + 1
                            pending[pending_count, 2] = stop
                            pending_count, stop = pending_count + 1, threshold + 1
                    elif cell < 0:
                        goes_left = nodes[node, MISSING_GOES_LEFT] > 0
                    elif nodes[node, WORD_COUNT]:
                        word = cell >> 5
                        goes_left = (
                            word < nodes[node, WORD_COUNT]
                            and (bitsets[threshold + word] >> (cell & 31)) & 1 > 0
                        )
                    else:
                        goes_left = cell <= threshold
                    node = nodes[node, RIGHT - goes_left]
                steps[row, start, output] += leaf_values[~node]
                steps[row, stop, output] -= leaf_values[~node]
                if not pending_count:
                    break
                pending_count -= 1
                node, start, stop = (
                    pending[pending_count, 0],
                    pending[pending_count, 1],
                    pending[pending_count, 2],
                )
