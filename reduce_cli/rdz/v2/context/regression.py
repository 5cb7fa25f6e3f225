"""Linear regression between streams. Only the encoder runs this, so floating point is safe."""

import math

import numpy as np

from reduce_cli.rdz.common.streams import Stream, sort_by_size
from reduce_cli.rdz.v2.context.model import (
    MAX_COEFFICIENT,
    MAX_TERMS,
    PRECISION_COUNT,
    SCALE_COUNT,
    LinearPredictor,
    Sources,
)

_SAMPLE_ROW_COUNT = 4096
_TERM_BITS = 9  # the usual cost of a term in the file
_MAX_CREDITED_ROWS = 16384  # so that a term must also repay its time
_MIN_VARIANCE = 0.02  # in codes squared: a prediction well inside one code gains nothing by being finer
_RIDGE = 1e-4


def _compute_covariance(columns: np.ndarray) -> np.ndarray:
    """Compute the covariance of integer `columns`. Sums below 2**53 are exact, whatever the BLAS."""
    floats, row_count = columns.astype(np.float64), columns.shape[1]
    means = floats.sum(axis=1) / row_count
    return floats @ floats.T / row_count - np.outer(means, means)


def _sample_rows(row_count: int) -> np.ndarray:
    """Choose evenly spread rows, by the golden ratio so as not to resonate with a period of the table."""
    if row_count <= _SAMPLE_ROW_COUNT:
        return np.arange(row_count)
    return np.sort((np.arange(_SAMPLE_ROW_COUNT) * 0x9E3779B1 & 2**32 - 1) * row_count >> 32)


def _sweep_matrix(matrix: np.ndarray, pivot: int) -> None:
    """Apply the sweep operator, which adds variable `pivot` to the regressors of a covariance `matrix`."""
    column, reciprocal = matrix[:, pivot].copy(), 1 / matrix[pivot, pivot]
    matrix -= np.outer(column, column * reciprocal)
    matrix[pivot] = matrix[:, pivot] = column * reciprocal
    matrix[pivot, pivot] = -reciprocal


def order_by_predictability(streams: list[Stream]) -> list[Stream]:
    """Order `streams` so that each is the one best predicted, linearly, by those before it.

    Keys such as categories and calendar fields then come first, where they serve as contexts.
    """
    remaining = sort_by_size(streams)[::-1]
    covariance = _compute_covariance(np.array([stream.codes for stream in remaining]))
    deviations = np.sqrt(covariance.diagonal() + _RIDGE)
    matrix = covariance / np.outer(deviations, deviations)
    np.fill_diagonal(matrix, 1 + _RIDGE)
    for pivot in range(len(matrix)):
        _sweep_matrix(matrix, pivot)
    order = []
    for _ in streams:  # the diagonal holds minus the variance inflation factors
        pivot = int(matrix.diagonal().argmin())
        order.append(remaining[pivot])
        _sweep_matrix(matrix, pivot)
        matrix[pivot, pivot] = math.inf
    return order[::-1]


def fit_predictor(
    codes: np.ndarray, sources: Sources, candidates: list[int], starts: np.ndarray
) -> LinearPredictor:
    """Regress the stream of `sources` in `codes` on those `candidates` that repay their coefficients.

    `starts` has the first row of each group, which is where sources are read.
    """
    row_count, size = sources.row_count, sources.target_size
    rows = _sample_rows(row_count)
    source_rows = starts[np.searchsorted(starts, rows, "right") - 1]
    offsets = np.array([sources.get_offset(source) for source in candidates], np.intp)
    columns = np.vstack(
        [codes.take(offsets[:, None] + source_rows), codes.take(sources.target_offset + rows)]
    )
    matrix = _compute_covariance(columns)
    ridges = matrix.diagonal()[:-1] * 1e-6 + _RIDGE
    matrix[:-1, :-1] += np.diag(ridges)
    is_chosen = np.zeros(len(candidates), bool)
    for _ in range(min(len(candidates), MAX_TERMS)):
        explained = np.where(is_chosen, 0, matrix[-1, :-1] ** 2 / np.maximum(matrix.diagonal()[:-1], ridges))
        best, variance = int(explained.argmax()), max(matrix[-1, -1], 0) + _MIN_VARIANCE
        gain = math.log2(variance / max(variance - explained[best], _MIN_VARIANCE)) / 2
        if gain * min(row_count, _MAX_CREDITED_ROWS) < _TERM_BITS:
            break
        _sweep_matrix(matrix, best)
        is_chosen[best] = True

    # A coefficient needs no more digits than its standard error leaves significant.
    variance = max(matrix[-1, -1], 0) + _MIN_VARIANCE
    precision = round(math.log2(variance * 100 / row_count) / 2) + 16
    precision = min(max(precision, size.bit_length() + 4), PRECISION_COUNT - 1)
    unit = 2.0 ** (precision - 16)
    residuals, terms = columns[-1] + (1 - size) / 2, []
    for index in np.flatnonzero(is_chosen).tolist():
        max_code = sources.get_size(candidates[index]) - 1
        slope_unit = 2 * unit / 2 ** max_code.bit_length()
        if coefficient := _round_coefficient(matrix[index, -1] / slope_unit):
            residuals -= coefficient * slope_unit * (columns[index] - max_code / 2)
            terms.append((candidates[index], coefficient))
    intercept = _round_coefficient(residuals.mean() / unit)
    deviation = np.abs(residuals - intercept * unit).mean()
    scale = min(int(4 * math.log2(deviation + 0.05) + 20.5), SCALE_COUNT - 1)
    return LinearPredictor(precision, scale, intercept, tuple(terms))


def _round_coefficient(value: float) -> int:
    return min(max(round(value), -MAX_COEFFICIENT), MAX_COEFFICIENT)
