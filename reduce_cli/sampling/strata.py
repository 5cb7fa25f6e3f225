"""Cuts an order of the rows into strata. One row of each stands for all of them."""

from dataclasses import dataclass

import numpy as np

from reduce_cli.sampling.base import DecodedRows, Sample

# Relative to the highest. There are few, so that the weights cost few bits.
INCLUSION_ODDS = np.array([1, 1 / 3, 1 / 9])
MIN_TOP_FRACTION = 0.05  # at least this fraction of the rows has the highest inclusion probability
WEIGHT_TOLERANCE = 0.1  # weights that differ by less, from rounding the strata's sizes, are made equal


@dataclass(frozen=True)
class Strata:
    """Consecutive ranges of `order` that begin at `starts`, with sampling `weights` or None."""

    order: np.ndarray
    starts: np.ndarray
    weights: np.ndarray | None = None

    def draw_candidates(self, max_count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw up to `max_count` entries of `order` from each stratum. The first column is a uniform draw."""
        sizes = np.diff(self.starts, append=len(self.order))[:, None]
        strides = np.arange(min(max_count, sizes.max())) * np.maximum(sizes / max_count, 1)
        return self.order[self.starts[:, None] + (rng.integers(sizes) + strides.astype(np.intp)) % sizes]


def build_proportional_strata(order: np.ndarray, class_codes: np.ndarray, keep_rate: float) -> Strata:
    """Cut `order` so that each class of `class_codes` keeps `keep_rate` of its rows, and at least one."""
    sizes = np.bincount(class_codes)
    return Strata(_sort_by_code(order, class_codes), _space_starts(sizes, np.rint(sizes * keep_rate))[0])


def build_weighted_strata(
    order: np.ndarray, class_codes: np.ndarray, keep_rate: float, importances: np.ndarray
) -> Strata:
    """Cut `order` into small strata where `importances` are high, and large, heavy ones elsewhere."""
    sample = importances[:: 1 + len(importances) // 20_000]
    top_importance = min(1 / _scale_odds(keep_rate, sample), np.quantile(sample, 1 - MIN_TOP_FRACTION))
    tiers = np.searchsorted(-np.sqrt(INCLUSION_ODDS[1:] * INCLUSION_ODDS[:-1]), -importances / top_importance)
    tier_count = len(INCLUSION_ODDS)
    probabilities = INCLUSION_ODDS * _scale_odds(
        keep_rate, INCLUSION_ODDS, np.bincount(tiers, minlength=tier_count)
    )
    codes = tiers + tier_count * class_codes
    sizes = np.bincount(codes)
    nominal_weights = np.maximum(1 / probabilities, 1)[np.arange(len(sizes)) % tier_count]
    starts, kept_counts = _space_starts(sizes, np.rint(sizes / nominal_weights))
    weights = sizes / np.maximum(kept_counts, 1)
    weights = np.where(np.abs(weights / nominal_weights - 1) < WEIGHT_TOLERANCE, nominal_weights, weights)
    weights = np.repeat(weights, kept_counts)
    return Strata(_sort_by_code(order, codes), starts, weights / weights.mean())


def complete_sample(row_indices: np.ndarray, weights: np.ndarray | None, extra_indices: np.ndarray) -> Sample:
    """Sort the drawn `row_indices` and their `weights`, with `extra_indices` added at the lowest weight."""
    extra_indices = np.setdiff1d(extra_indices, row_indices).astype(np.intp)
    row_indices = np.append(row_indices, extra_indices)
    order = np.argsort(row_indices, kind="stable")
    if weights is not None:
        weights = np.append(weights, np.full(len(extra_indices), weights.min()))[order]
        weights /= weights.mean()
    return Sample(row_indices[order], weights)


def find_rows_for_spread(
    decoded: DecodedRows, drawn_indices: np.ndarray, all_indices: np.ndarray
) -> np.ndarray:
    """Find a further row of `all_indices` for each feature that is constant in `drawn_indices`.

    A scaler would otherwise divide that feature by zero.
    """
    for indices in (
        drawn_indices[:: max(1, len(drawn_indices) // 1_000)],
        drawn_indices,
    ):  # a few mostly suffice
        x = decoded.take_rows(indices).x
        constant_columns = np.flatnonzero(~(np.fmax.reduce(x) > np.fmin.reduce(x)))
        if not len(constant_columns):
            return constant_columns
    all_x, extra_indices = decoded.take_rows(all_indices).x, []
    for index in constant_columns:
        column, constant = all_x[:, index], np.fmax.reduce(x[:, index])
        others = np.flatnonzero((column != constant) & ~np.isnan(column))
        extra_indices += others[
            np.unique(column[others], return_index=True)[1][: 1 + np.isnan(constant)]
        ].tolist()
    return all_indices[np.array(extra_indices, dtype=np.intp)]


def _sort_by_code(order: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return order[np.argsort(codes[order].astype(np.int16), kind="stable")] if codes.any() else order


def _scale_odds(keep_rate: float, odds: np.ndarray, counts: np.ndarray | None = None) -> float:
    """Find the factor at which `odds`, capped at 1, keep `keep_rate` of their `counts` rows."""
    scale = 1 / odds.max()
    for _ in range(40):
        scale *= keep_rate / np.average(np.minimum(scale * odds, 1), weights=counts)
    return float(scale)


def _space_starts(sizes: np.ndarray, requested_counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut consecutive groups of `sizes` into equal strata. Return their starts and each group's count."""
    counts = np.clip(requested_counts, np.minimum(sizes, 1), sizes).astype(np.intp)
    groups = zip(np.cumsum(sizes) - sizes, sizes, counts, strict=True)
    return np.concatenate(
        [first + np.arange(count) * size // max(count, 1) for first, size, count in groups]
    ), counts
