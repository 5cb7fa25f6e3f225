import numpy as np
import pytest

from reduce_cli.methods.paper.learning_curve import PolynomialFit, Schedule, run_ds1, run_ds2


def compute_true_error(row_count):
    return 2 + 30 / row_count + 4_000 / row_count**2


def test_weighted_fit_matches_polyfit():
    row_counts = 100 * 1.5 ** np.arange(9)
    errors = compute_true_error(row_counts) + np.random.default_rng(0).normal(size=9) / np.sqrt(row_counts)
    gamma, covariance = np.polyfit(1 / row_counts, errors, 2, w=np.sqrt(row_counts), cov=True)
    fit = PolynomialFit.from_points(list(zip(row_counts, errors, strict=True)))
    assert fit.gamma == pytest.approx(gamma[::-1])
    assert fit.t_statistics == pytest.approx((gamma / np.sqrt(covariance.diagonal()))[::-1])


@pytest.mark.parametrize("seed", range(5))
def test_ds2_recovers_known_curve_without_fit_on_all_rows(seed):
    rng = np.random.default_rng(seed)

    def measure_error(row_count):
        return compute_true_error(row_count) + rng.normal(scale=0.02 / np.sqrt(row_count))

    result = run_ds2(measure_error, Schedule(100, 1.5, 10**6), 0.005, 0.9, rng)
    expected = next(count for count in range(100, 10**6) if compute_true_error(count) <= 2 * 1.005)
    assert result.n_min == pytest.approx(expected, rel=0.1)
    assert result.fit.gamma == pytest.approx([2, 30, 4_000], rel=0.1)
    row_counts = [row_count for row_count, _ in result.points]
    assert row_counts[:4] == [100, 150, 225, 338]
    assert all(0.8 * expected < row_count < 2.4 * expected for row_count in row_counts[-3:])


def test_ds1_stops_at_first_size_within_margin():
    result = run_ds1(compute_true_error, Schedule(10, 2, 10**6), 0.005, 10**6)
    assert [row_count for row_count, _ in result.points] == [10 * 2**step for step in range(10)] + [10**6]
    assert result.n_min == 5_120


def test_curve_without_asymptote_has_no_n_min():
    result = run_ds2(
        lambda count: count**-0.3, Schedule(100, 1.5, 50_000), 0.005, 0.9, np.random.default_rng(0)
    )
    assert result.n_min is None
