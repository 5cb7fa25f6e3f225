import numpy as np
import pytest

from reduce_cli.pipeline.verify import candidates
from reduce_cli.pipeline.verify.bins import ColumnBins
from reduce_cli.pipeline.verify.matching import ForeignFileError, match_rows


def quantize_numbers(numbers, bin_count, has_two_points, rng):
    """Quantize with bins of random sizes, to their centroids or to one of two points."""
    quantiles = np.quantile(numbers, np.sort(rng.random(bin_count - 1)))
    edges = np.unique(np.round([-6, *quantiles, 6], 1))
    bins = np.searchsorted(edges, numbers, "right") - 1
    if has_two_points:
        return np.where(rng.random(len(numbers)) < 0.5, edges[bins], edges[bins + 1] - 0.01)
    return (np.bincount(bins, numbers) / np.maximum(np.bincount(bins), 1))[bins]


def generate_tables(column_count, keep_rate, has_two_points, row_count=3_000):
    """Return the columns of an original and of its file, and the original index of each row of the file."""
    rng = np.random.default_rng(0)
    original = rng.normal(size=(column_count, row_count))
    row_indices = rng.permutation(row_count)[: round(keep_rate * row_count)]
    reduced = np.array([quantize_numbers(column, 12, has_two_points, rng) for column in original])
    return original, reduced[:, row_indices], row_indices


def infer_bins(original, reduced):
    pairs = zip(original, reduced, strict=True)
    return {f"x{index}": ColumnBins.from_numbers(*pair, 2) for index, pair in enumerate(pairs)}


def match_tables(original, reduced):
    return match_rows(infer_bins(original, reduced), np.arange(original.shape[1]), 0)


@pytest.mark.parametrize("has_two_points", [False, True])
@pytest.mark.parametrize("keep_rate", [0.05, 0.6, 1])
def test_wide_rows_are_identified(keep_rate, has_two_points):
    original, reduced, row_indices = generate_tables(12, keep_rate, has_two_points)
    assert np.mean(match_tables(original, reduced) == row_indices) > 0.97


@pytest.mark.parametrize("has_two_points", [False, True])
@pytest.mark.parametrize("keep_rate", [0.5, 0.97, 1])
def test_ambiguous_rows_get_distinct_originals(keep_rate, has_two_points):
    original, reduced, row_indices = generate_tables(2, keep_rate, has_two_points)
    assert len(np.unique(match_tables(original, reduced))) == len(row_indices)


def test_two_point_bins_are_recovered():
    original, reduced, row_indices = generate_tables(3, 0.5, True)
    for column in infer_bins(original, reduced).values():
        assert np.mean(column.get_file_bins() == column.get_original_bins()[row_indices]) > 0.99


def test_bins_of_two_integers_are_joined():
    rng = np.random.default_rng(0)
    integers = rng.integers(6, size=600).astype(float)
    decoded = integers // 2 * 2 + rng.integers(2, size=600)
    column = ColumnBins.from_numbers(integers, decoded[:500], 2).join_crossed_bins(np.arange(500))
    assert column.bin_indices[:6].tolist() == [0, 0, 1, 1, 2, 2]


def test_missing_and_infinite_values_match_only_themselves():
    original = np.array([[np.nan, np.inf, -np.inf, 1.0, 2.0, 3.0]])
    assert match_tables(original, np.array([[np.inf, np.nan, -np.inf, 2.0]])).tolist() == [1, 0, 2, 4]
    assert match_tables(original, np.array([[np.nan]])).tolist() == [0]
    with pytest.raises(ForeignFileError):
        match_tables(original[:, 1:], np.array([[np.nan]]))


def test_a_row_gives_up_its_match_to_one_with_no_other():
    # The first row of the file is nearest to the original 0, which is the only one that the second allows.
    column = ColumnBins(
        original_ranks=np.array([0, 1]),
        value_indices=np.array([0, 1]),
        allowed_starts=np.array([0, 0]),
        allowed_stops=np.array([2, 1]),
        bin_indices=np.array([0, 0]),
        bin_edges=np.array([0, 1, 2]),
    )
    assert match_rows({"x": column}, np.arange(2), 0).tolist() == [1, 0]


def test_partitioning_finds_the_same_candidates_as_brute_force(monkeypatch):
    original, reduced, _ = generate_tables(5, 0.1, False, 1_000)
    columns, matched_pairs = list(infer_bins(original, reduced).values()), []
    monkeypatch.setattr(candidates, "MAX_CANDIDATE_COUNT", 1_000)
    for pair_count in (500, 10**6):
        monkeypatch.setattr(candidates, "MAX_LEAF_PAIR_COUNT", pair_count)
        pairs = candidates.find_candidates(
            columns, np.arange(100), np.arange(1_000), np.random.default_rng(0)
        )
        matched_pairs.append(sorted(zip(pairs.file_indices, pairs.original_indices, strict=True)))
    assert matched_pairs[0] == matched_pairs[1] != []


def test_shuffled_column_is_named():
    original, reduced, _ = generate_tables(12, 0.5, True)
    reduced[3] = np.random.default_rng(1).permutation(reduced[3])
    with pytest.raises(ForeignFileError, match="unless 'x3' is ignored"):
        match_tables(original, reduced)


def test_one_duplicated_row_is_refused():
    original, reduced, _ = generate_tables(20, 0.5, False)
    reduced[:, 0] = reduced[:, 1]
    with pytest.raises(ForeignFileError, match="1 of its 1,500 rows .* duplicated"):
        match_tables(original, reduced)


def test_copies_of_a_coarse_file_are_refused():
    original, reduced, _ = generate_tables(3, 0.01, False)
    with pytest.raises(ForeignFileError, match="occurs 2 times"):
        match_tables(original, np.tile(reduced, 2))
