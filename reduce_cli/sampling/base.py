"""The interfaces of a sampler."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from reduce_cli.data.features import FeatureMatrix
from reduce_cli.learners.base import Model


@dataclass(frozen=True)
class Sample:
    """Ascending `row_indices` of the working rows, with sampling `weights` of mean 1, or None."""

    row_indices: np.ndarray
    weights: np.ndarray | None = None


class DecodedRows(Protocol):
    """The working rows as a learner will see them after decoding."""

    @property
    def is_kept(self) -> np.ndarray:
        """The mask of the features that are not dropped."""

    def take_rows(self, row_indices: np.ndarray) -> FeatureMatrix:
        """Return the kept features and the first target of the rows at `row_indices`."""

    def take_targets(self, row_indices: np.ndarray) -> FeatureMatrix:
        """Return the same without any feature, which is far cheaper."""


class FittedSampler(Protocol):
    def select_rows(self, keep_rate: float, seed: int, decoded: DecodedRows) -> Sample:
        """Select about `keep_rate`, which is below 1, of the rows that it was fitted on. No class is lost.

        The same `seed` and `decoded` rows give the same sample.
        """


class Sampler(Protocol):
    def fit_rows(
        self, row_indices: np.ndarray, fold_index: int, baseline_model: Model | None
    ) -> FittedSampler:
        """Prepare to sample the working rows at the ascending `row_indices`.

        Args:
            row_indices: The training rows of a split, or all rows.
            fold_index: The fold that the split holds out, whose labels are not used; 0 for other rows.
            baseline_model: The first learner's model of about those rows, if it is differentiable.
        """
