"""A categorical column: exact, or with its rarest categories merged."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from reduce_cli.data.features import MERGED_CATEGORY
from reduce_cli.quantization.curves import (
    BITS_PER_DICTIONARY_ENTRY,
    RateDistortionCurve,
    RateDistortionPoint,
    compute_entropy,
)
from reduce_cli.quantization.quantizers import MIN_DISCLOSED_COUNT, CategoryQuantizer

# The merged category exists only at training time, so it may take at most 1% of the rows. The limit leaves
# room for a sample in which rare categories are a little more frequent.
MERGED_ROW_FRACTIONS = (0.002, 0.008)
BITS_PER_TEXT_BYTE = 4


def list_merges(categories: pa.Array, counts: np.ndarray, row_count: int) -> list[np.ndarray]:
    """List masks of the `categories` to keep, given their `counts` among `row_count` rows."""
    is_text = pa.types.is_string(categories.type) or pa.types.is_large_string(categories.type)
    if not is_text or categories.index(MERGED_CATEGORY).as_py() >= 0:
        return []
    rarest_first = np.argsort(counts, kind="stable")
    merged_counts = np.unique(
        np.searchsorted(np.cumsum(counts[rarest_first]) / row_count, MERGED_ROW_FRACTIONS)
    )
    ranks = np.argsort(rarest_first, kind="stable")
    masks = [ranks >= merged_count for merged_count in merged_counts if 2 <= merged_count < len(categories)]
    return [is_kept for is_kept in masks if counts[is_kept].min() >= MIN_DISCLOSED_COUNT]


@dataclass(frozen=True)
class CategoricalFamily:
    """The column with `categories`, which occur `counts` times in `row_count` rows.

    `merges` pairs each mask of `list_merges` with its distortion.
    """

    categories: pa.Array
    counts: np.ndarray
    row_count: int
    merges: list[tuple[np.ndarray, float]]

    def build_rd_curve(self) -> RateDistortionCurve:
        counts, missing_count = self.counts, self.row_count - self.counts.sum()
        is_large = pa.types.is_large_string(self.categories.type)
        byte_count = self.categories.nbytes - 4 * len(counts) * is_large  # the same for either offset width
        entry_bits = BITS_PER_DICTIONARY_ENTRY + BITS_PER_TEXT_BYTE * byte_count / max(len(counts), 1)
        curve = [
            RateDistortionPoint(
                0, compute_entropy(np.append(counts, missing_count)), entry_bits * len(counts)
            )
        ]
        for is_kept, distortion in self.merges:
            entropy = compute_entropy(np.append(counts[is_kept], [counts[~is_kept].sum(), missing_count]))
            build = partial(_build_quantizer, self.categories, is_kept)
            curve.append(RateDistortionPoint(distortion, entropy, entry_bits * (is_kept.sum() + 1), build))
        return curve


def _build_quantizer(categories: pa.Array, is_kept: np.ndarray) -> CategoryQuantizer:
    return CategoryQuantizer(kept=tuple(categories.filter(is_kept).to_pylist()))
