"""Principal component scores."""

import numpy as np
import pyarrow as pa

from reduce_cli.transforms.base import ColumnTransform, read_numeric_columns, require_shape

MAX_STANDARD_SCORE = 1e100  # keeps a score finite


class PcaBasis(ColumnTransform, frozen=True, kw_only=True, tag="pca"):
    """A missing or infinite value counts as its column's mean.

    Attributes:
        mean: The mean of each input column.
        scale: Its standard deviation; 0 for a constant column.
        loadings: One row of weights for each score.
    """

    mean: tuple[float, ...]
    scale: tuple[float, ...]
    loadings: tuple[tuple[float, ...], ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        require_shape((self.mean, self.scale), 2, len(self.columns))
        require_shape(self.loadings, len(self.names), len(self.columns))

    def compute_columns(self, table: pa.Table) -> np.ndarray:
        return self.compute_scores(read_numeric_columns(table, self.columns))

    def compute_scores(self, x: np.ndarray) -> np.ndarray:
        """Project the rows `x`, of shape (row_count, len(columns)), onto the basis."""
        mean, scale = np.array(self.mean), np.array(self.scale)
        with np.errstate(all="ignore"):
            standardized = np.clip((x / 2 - mean / 2) / scale * 2, -MAX_STANDARD_SCORE, MAX_STANDARD_SCORE)
        standardized[~np.isfinite(x) | (scale == 0)] = 0
        # Not BLAS, whose last digit depends on a row's index in its batch.
        return np.einsum("ij,kj->ik", np.ascontiguousarray(standardized), np.array(self.loadings))
