"""The baseline that other tools give: random rows, uniform quantization and pcodec, tuned with hindsight."""

import numpy as np
import pandas as pd
lazy import pcodec

from benchmarks.cases import Case
from benchmarks.scoring import cache, estimate_loss, score_baseline, score_rows

KEEP_RATES = (1, 0.9, 0.75, 0.5, 0.35, 0.25, 0.15, 0.1, 0.05)
BIN_COUNTS = (8, 16, 32, 64, 128, 256, 1_024, 4_096)
RECIPE_FIT_COUNT = 2  # for each choice


def compute_parquet_size(frame: pd.DataFrame) -> int:
    """Compute the bytes of `frame` as Parquet with zstd."""
    return len(frame.to_parquet(index=False, compression="zstd"))


def find_best_recipe(case: Case, alpha: float) -> tuple[int, float]:
    """Find the bytes and the loss of the smallest choice that LightGBM scores within `alpha` on `case`.

    Both parameters are chosen on the test rows, which favours the recipe. Lossless coding is a choice too.
    """
    choices, min_bin_index = (
        [(min(compute_parquet_size(case.train), _compute_pcodec_size(case.train)), 0.0)],
        0,
    )
    for keep_rate in KEEP_RATES:
        # Fewer rows never do with fewer bins, so a bin count that has failed is not tried again.
        for bin_count in BIN_COUNTS[min_bin_index:]:
            byte_count, loss = _evaluate_choice(case, keep_rate, bin_count)
            if loss <= alpha:
                choices.append((byte_count, loss))
                break
            min_bin_index += 1
    return min(choices)


@cache.cache
def _evaluate_choice(case: Case, keep_rate: float, bin_count: int) -> tuple[int, float]:
    def quantize_column(column: pd.Series) -> pd.Series:
        is_label = case.problem.is_classification and column.name == case.problem.target
        if column.dtype.kind not in "iuf" or is_label or column.nunique() <= bin_count:
            return column
        minimum, step = column.min(), np.ptp(column.dropna()) / bin_count
        return minimum + step * np.rint((column - minimum) / step)

    order = np.random.default_rng(1).permutation(len(case.train))
    rows = pd.DataFrame({name: quantize_column(column) for name, column in case.train.items()})
    rows = rows.iloc[np.sort(order[: int(keep_rate * len(order))])]
    scores = score_rows(rows, case, "lightgbm", fit_count=RECIPE_FIT_COUNT)
    loss, _ = estimate_loss(scores.terms, score_baseline(case, "lightgbm").terms)
    return _compute_pcodec_size(rows, has_free_dictionaries=True), loss


def _compute_pcodec_size(frame: pd.DataFrame, has_free_dictionaries: bool = False) -> int:
    """With `has_free_dictionaries`, numbers are stored as codes whose reconstruction values cost nothing."""
    byte_count = 0
    for _, column in frame.items():
        if pd.api.types.is_numeric_dtype(column) and not has_free_dictionaries:
            numbers = column.to_numpy(float, copy=True)
        else:
            codes, values = pd.factorize(column, sort=True)
            numbers = codes.astype(np.int32)
            byte_count += sum(len(value) for value in values if isinstance(value, str))
        byte_count += len(pcodec.standalone.simple_compress(numbers, pcodec.ChunkConfig()))
    return byte_count
