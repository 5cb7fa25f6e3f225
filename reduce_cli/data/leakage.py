"""Refuses a feature that reveals the target. Beside it, every other feature would appear worthless."""

import numpy as np

from reduce_cli.data.dataset import Dataset
from reduce_cli.errors import InputError
from reduce_cli.seeds import create_rng

SAMPLE_ROW_COUNT = 5_000
MIN_ROW_COUNT = 40  # fewer rows can agree by chance
MAX_UNEXPLAINED_FRACTION = 0.001  # of the target's variation, for a feature to count as a leak


def refuse_leaks(dataset: Dataset) -> None:
    """Raise `InputError` if one feature of `dataset` determines a target, unless --allow-leak is given."""
    if dataset.settings.allow_leak or len(dataset.encoder.names) < 2:
        return
    rng = create_rng(dataset.settings.seed, "leakage")
    rows = dataset.rows.take_rows(
        rng.choice(dataset.row_count, min(dataset.row_count, SAMPLE_ROW_COUNT), False)
    )
    for target_index, target in enumerate(dataset.targets):
        matrix = rows.get_training_matrix(target_index)
        if len(matrix) < MIN_ROW_COUNT:
            continue
        for name, column, is_categorical in zip(
            rows.encoder.names, matrix.x.T, rows.encoder.is_categorical, strict=True
        ):
            if matrix.class_count:
                is_leak = _determines_classes(column, matrix.y)
            else:
                is_leak = (_determines_values if is_categorical else _is_monotone_with)(column, matrix.y)
            if is_leak:
                raise InputError(
                    f"The column {name!r} gives {target.name!r} away almost exactly, so the others would be "
                    f"dropped; give --drop {name!r}, or --allow-leak if it is known when predicting."
                )


def _determines_classes(column: np.ndarray, y: np.ndarray) -> bool:
    """Whether rows with the same or the next value of `column` have the same class."""
    order = np.argsort(column, kind="stable")
    changes = np.diff(y[order]) != 0
    is_tie = column[order[1:]] == column[order[:-1]]
    boundary_count = len(np.unique(y)) - 1  # classes that are separated along the column still meet
    unexplained_count = (
        changes[is_tie].sum() if is_tie.sum() > 0.9 * len(y) else changes.sum() - boundary_count
    )
    expected_count = np.count_nonzero(np.diff(y))
    return bool(
        expected_count >= MIN_ROW_COUNT / 2
        and unexplained_count <= 5 * MAX_UNEXPLAINED_FRACTION * expected_count
    )


def _determines_values(codes: np.ndarray, y: np.ndarray) -> bool:
    """Whether rows of the same category have the same target."""
    order = np.argsort(codes, kind="stable")
    is_tie = np.diff(codes[order]) == 0
    unexplained = (np.diff(y[order])[is_tie] ** 2).sum()
    return bool(is_tie.mean() > 0.5 and unexplained < MAX_UNEXPLAINED_FRACTION * (np.diff(y) ** 2).sum())


def _is_monotone_with(column: np.ndarray, y: np.ndarray) -> bool:
    is_present = ~np.isnan(column)
    if is_present.mean() <= 0.95:
        return False
    first, second = _compute_centered_ranks(column[is_present]), _compute_centered_ranks(y[is_present])
    return bool((first @ second) ** 2 > (1 - MAX_UNEXPLAINED_FRACTION) * (first @ first) * (second @ second))


def _compute_centered_ranks(values: np.ndarray) -> np.ndarray:
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2 - len(values) / 2)[inverse]
