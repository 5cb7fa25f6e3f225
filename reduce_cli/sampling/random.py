"""Samplers that need no model: rows at random, or stratified by the target."""

from dataclasses import dataclass, replace

import numpy as np

from reduce_cli.data.dataset import Dataset
from reduce_cli.learners.base import Model
from reduce_cli.sampling.base import DecodedRows, Sample
from reduce_cli.sampling.strata import build_proportional_strata, complete_sample, find_rows_for_spread
from reduce_cli.seeds import create_rng


@dataclass(frozen=True, eq=False)
class RandomSampler:
    """Draws rows at random within each class.

    Attributes:
        dataset: The working rows.
        stratifies_values: Whether a regression target's ranges keep their fractions of the rows too.
        keeps_spread: Whether no feature may become constant.
        row_indices: The rows to sample, once it is fitted.
    """

    dataset: Dataset
    stratifies_values: bool = False
    keeps_spread: bool = True
    row_indices: np.ndarray | None = None

    def fit_rows(
        self, row_indices: np.ndarray, fold_index: int, baseline_model: Model | None
    ) -> RandomSampler:
        return replace(self, row_indices=row_indices)

    def select_rows(self, keep_rate: float, seed: int, decoded: DecodedRows) -> Sample:
        assert self.row_indices is not None
        rng, y = create_rng(seed, "sample"), self.dataset.rows.y[self.row_indices]
        order = rng.permutation(len(y))
        if self.stratifies_values:
            order = order[np.argsort(y[order, 0], kind="stable")]
        # Rows that lack a target form a class of their own.
        codes = [
            np.nan_to_num(values + 1 if target.classes is not None else values * 0 + 1).astype(np.intp)
            for values, target in zip(y.T, self.dataset.targets, strict=True)
        ]
        strata = build_proportional_strata(order, max(codes, key=np.max), keep_rate)
        drawn = strata.draw_candidates(1, rng)[:, 0]
        extra = [np.zeros(0, np.intp)]
        for target_codes in codes if len(codes) > 1 else ():
            present_codes, first_indices = np.unique(target_codes, return_index=True)
            extra.append(self.row_indices[first_indices[~np.isin(present_codes, target_codes[drawn])]])
        if self.keeps_spread:
            extra.append(find_rows_for_spread(decoded, self.row_indices[drawn], self.row_indices))
        return complete_sample(self.row_indices[drawn], None, np.concatenate(extra))
