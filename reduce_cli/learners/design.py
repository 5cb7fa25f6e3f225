"""Preprocessing: the matrices that each family of learners takes."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.sparse import csr_array

from reduce_cli.data.columns import count_categories
from reduce_cli.data.features import FeatureMatrix

MAX_CATEGORY_COUNT = 255  # the limit of scikit-learn's boosting; rarer categories count as missing
MIN_SPARSE_WIDTH_RATIO = 12  # design columns per feature from which a sparse matrix is faster
MAX_TREE_VALUE = float(np.finfo(np.float32).max) / 2**32  # tree learners sum values in single precision
MAX_STANDARD_SCORE = 1e12  # keeps the products of an extreme unseen value finite


def find_common_codes(
    train_set: FeatureMatrix, max_count: int | None = MAX_CATEGORY_COUNT
) -> dict[int, np.ndarray]:
    """Map each categorical feature's index to the sorted codes of its `max_count` commonest categories."""
    codes_by_column = {}
    for index in np.flatnonzero(train_set.encoder.is_categorical).tolist():
        counts = count_categories(train_set.x[:, index])
        commonest = np.argsort(-counts, kind="stable")[:max_count]
        codes_by_column[index] = np.sort(commonest[counts[commonest] > 0])
    return codes_by_column


def renumber_codes(column: np.ndarray, known_codes: np.ndarray) -> np.ndarray:
    """Return the index of each code of `column` in `known_codes`; NaN for any other."""
    indices = np.full(int(known_codes.max(initial=0)) + 2, np.nan)
    indices[known_codes] = np.arange(len(known_codes))
    return indices[np.fmin(column, len(indices) - 1).astype(np.intp)]


def count_design_columns(train_set: FeatureMatrix) -> int:
    """Count the columns that `OneHotDesign` makes of `train_set`."""
    numeric_count = int((~train_set.encoder.is_categorical).sum())
    return numeric_count + sum(map(len, find_common_codes(train_set).values()))


@dataclass(frozen=True)
class OrdinalDesign:
    """The matrix that trees take: missing values stay, and the training categories are numbered from 0.

    A category that the training rows lack becomes a missing value, as it does for an ordinary model.
    """

    codes_by_column: dict[int, np.ndarray]
    is_used: np.ndarray  # a feature without values cannot be binned

    @classmethod
    def from_matrix(cls, train_set: FeatureMatrix, max_category_count: int | None) -> OrdinalDesign:
        """Learn the design from `train_set`, for up to `max_category_count` categories per feature."""
        return cls(find_common_codes(train_set, max_category_count), ~np.isnan(np.fmax.reduce(train_set.x)))

    def transform(self, x: np.ndarray) -> np.ndarray:
        used = x[:, self.is_used]
        for used_index, index in enumerate(np.flatnonzero(self.is_used).tolist()):
            if index in self.codes_by_column:
                used[:, used_index] = renumber_codes(used[:, used_index], self.codes_by_column[index])
        return used.clip(-MAX_TREE_VALUE, MAX_TREE_VALUE, used)

    @property
    def is_categorical(self) -> np.ndarray:
        """The mask of the categorical columns of the transformed matrix."""
        return np.isin(np.flatnonzero(self.is_used), list(self.codes_by_column))


@dataclass(frozen=True)
class OneHotDesign:
    """Standardized numbers, with missing values at the mean, followed by one-hot categories."""

    is_numeric: np.ndarray
    unit: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    codes_by_column: dict[int, np.ndarray]

    @classmethod
    def from_matrix(cls, train_set: FeatureMatrix) -> OneHotDesign:
        """Learn the means, scales and categories of `train_set`."""
        is_numeric = ~train_set.encoder.is_categorical
        numbers = train_set.x[:, is_numeric]
        is_present = np.isfinite(numbers)
        numbers[~is_present] = 0
        # A power of two divides exactly, and keeps the square of 1e300 finite.
        unit = np.ldexp(1.0, np.frexp(np.abs(numbers).max(axis=0, initial=0))[1] - 1)
        numbers /= unit
        mean = numbers.sum(axis=0) / np.maximum(is_present.sum(axis=0), 1)
        numbers -= mean
        numbers[~is_present] = 0
        scale = np.sqrt(np.einsum("ij,ij->j", numbers, numbers) / len(train_set))
        return cls(
            is_numeric, unit, mean, np.where(scale > 1e-14, scale, np.inf), find_common_codes(train_set)
        )

    @property
    def is_sparse(self) -> bool:
        """Whether so many cells are zero that a sparse matrix is faster."""
        width = len(self.mean) + sum(map(len, self.codes_by_column.values()))
        return width > MIN_SPARSE_WIDTH_RATIO * len(self.is_numeric)

    def select_column(self, column_index: int) -> tuple[OneHotDesign, slice]:
        """Return the design of the feature at `column_index` alone, and its slice of the design columns."""
        start = int(self.is_numeric[:column_index].sum())
        numeric_slice = design_slice = slice(start, start + int(self.is_numeric[column_index]))
        codes_by_column = {}
        if (codes := self.codes_by_column.get(column_index)) is not None:
            earlier_widths = (
                len(other) for index, other in self.codes_by_column.items() if index < column_index
            )
            start = len(self.mean) + sum(earlier_widths)
            codes_by_column, design_slice = {0: codes}, slice(start, start + len(codes))
        scaling = (self.unit[numeric_slice], self.mean[numeric_slice], self.scale[numeric_slice])
        return OneHotDesign(self.is_numeric[[column_index]], *scaling, codes_by_column), design_slice

    def transform(self, x: np.ndarray) -> np.ndarray:
        one_hot = [x[:, [index]] == codes for index, codes in self.codes_by_column.items()]
        return (
            np.hstack([self._standardize_numbers(x), *one_hot]) if one_hot else self._standardize_numbers(x)
        )

    def transform_fastest(self, x: np.ndarray) -> np.ndarray | csr_array:
        """Transform `x` to a dense or a sparse matrix, whichever is faster to multiply."""
        return self.transform_sparse(x) if self.is_sparse else self.transform(x)

    def transform_sparse(self, x: np.ndarray) -> csr_array:
        """Transform `x` to a matrix with one stored cell for each of its own."""
        width, cells, column_indices = len(self.mean), np.empty(x.shape), np.empty(x.shape, np.int32)
        cells[:, :width], column_indices[:, :width] = self._standardize_numbers(x), np.arange(width)
        for slot, (index, codes) in enumerate(self.codes_by_column.items(), width):
            offsets = renumber_codes(x[:, index], codes)
            cells[:, slot], column_indices[:, slot] = ~np.isnan(offsets), np.fmax(offsets + width, 0)
            width += len(codes)
        row_starts = np.arange(len(x) + 1) * x.shape[1]
        return csr_array((cells.ravel(), column_indices.ravel(), row_starts), shape=(len(x), width))

    def _standardize_numbers(self, x: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            numbers = x[:, self.is_numeric] / self.unit
            numbers -= self.mean
            numbers[~np.isfinite(numbers)] = 0
            numbers /= self.scale
        return np.clip(numbers, -MAX_STANDARD_SCORE, MAX_STANDARD_SCORE, out=numbers)
