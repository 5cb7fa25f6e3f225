"""The confidence bound, by its coverage on simulated losses whose true increase is known."""

from functools import partial

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from reduce_cli.evaluation.bounds import LossEstimate, PairedTerms, estimate_loss, remove_windfalls
from reduce_cli.learners.metrics import create_metric

CONFIDENCE = 0.95
SIMULATION_COUNT = 600
MIN_COVERAGE = 0.925  # three standard errors below the confidence
# A known shortfall: a sample that lacks its distribution's tail cannot show that tail's variance.
MIN_EXTREME_COVERAGE = 0.87
MAX_COVERAGE = 0.995  # a bound that always holds is wider than it need be
TRUE_LOSS = 0.04


def simulate_coverage(draw_splits, true_loss=TRUE_LOSS, simulation_count=SIMULATION_COUNT):
    rng = np.random.default_rng(0)
    uppers = [
        estimate_loss(draw_splits(rng)).compute_upper_bound(CONFIDENCE) for _ in range(simulation_count)
    ]
    return np.mean(np.array(uppers) >= true_loss)


def pair_errors(errors, shifts, cluster_indices=None):
    """Square the baseline's `errors`, and the reduced model's, whose predictions differ by `shifts`."""
    return PairedTerms(np.atleast_2d((errors + shifts) ** 2), np.atleast_2d(errors**2), cluster_indices)


def draw_normal(rng, size):
    return rng.normal(size=size)


def draw_student(rng, size):
    return rng.standard_t(5, size) * np.sqrt(3 / 5)


def draw_lognormal(rng, size):
    return (rng.lognormal(size=size) - np.exp(0.5)) / np.sqrt(np.e * (np.e - 1))


@pytest.mark.parametrize("split_count", [1, 5])
@pytest.mark.parametrize(
    ("draw_unit_noise", "min_coverage"),
    [(draw_normal, MIN_COVERAGE), (draw_student, MIN_COVERAGE), (draw_lognormal, MIN_EXTREME_COVERAGE)],
)
def test_coverage_on_independent_rows(draw_unit_noise, min_coverage, split_count):
    def draw_splits(rng):
        noise = draw_unit_noise(rng, (split_count, 2, 1_000 // split_count))
        return [pair_errors(errors, np.sqrt(TRUE_LOSS) * shifts) for errors, shifts in noise]

    assert min_coverage <= simulate_coverage(draw_splits) <= MAX_COVERAGE


@pytest.mark.parametrize(
    ("group_count", "min_coverage"), [(5, MIN_EXTREME_COVERAGE), (12, MIN_COVERAGE), (50, MIN_COVERAGE)]
)
def test_coverage_on_grouped_rows(group_count, min_coverage):
    groups = np.repeat(np.arange(group_count), 20)

    def draw_splits(rng, cluster_indices):
        errors, shifts = (
            rng.normal(size=(2, group_count))[:, groups] + rng.normal(size=(2, len(groups)))
        ) / 2
        return [pair_errors(errors, np.sqrt(TRUE_LOSS) * shifts, cluster_indices)]

    assert min_coverage <= simulate_coverage(partial(draw_splits, cluster_indices=groups)) <= MAX_COVERAGE
    assert simulate_coverage(partial(draw_splits, cluster_indices=None), simulation_count=200) < 0.88


@pytest.mark.parametrize("row_count", [2, 3, 6])
def test_coverage_at_few_degrees_of_freedom(row_count):
    def draw_splits(rng):
        baseline = np.ones((1, row_count))
        return [PairedTerms(baseline + rng.normal(TRUE_LOSS, 0.1, row_count), baseline)]

    assert MIN_COVERAGE <= simulate_coverage(draw_splits) <= 0.98


@pytest.mark.parametrize(("split_count", "repeat_count"), [(1, 4), (5, 2), (5, 4)])
def test_bound_covers_the_next_sample_when_samples_scatter(split_count, repeat_count):
    rng, covered_count = np.random.default_rng(0), 0
    for _ in range(SIMULATION_COUNT):
        next_loss, *sample_losses = TRUE_LOSS * rng.chisquare(20, 1 + split_count * repeat_count) / 20
        baseline = rng.chisquare(1, (split_count, 1, 200))
        increases = np.reshape(sample_losses, (split_count, repeat_count, 1))
        reduced = baseline * (1 + increases) + rng.normal(0, 0.02, (split_count, repeat_count, 200))
        loss = estimate_loss(list(map(PairedTerms, reduced, baseline, strict=True)))
        covered_count += loss.compute_upper_bound(CONFIDENCE) >= next_loss
    assert covered_count / SIMULATION_COUNT >= 0.9  # the scatter is skewed, which the bound does not model


def draw_outcomes(metric, rng, row_count):
    """Draw targets for `metric`, with the predictions of a reduced model and of the baseline."""
    scores, shifts = rng.normal(size=(2, row_count))
    both_scores = (scores + 0.25 * shifts, scores)
    if metric.is_ranking:
        is_positive = rng.random(row_count) < expit(2 * scores - 3)
        return is_positive[:, None], *(expit(values)[:, None] for values in both_scores)
    means = np.exp(scores - 1)
    y, factor = rng.gamma(2, means / 2), 1
    if metric.name == "poisson":
        y = rng.poisson(means)
    elif metric.name.startswith("tweedie"):
        y = rng.gamma(rng.poisson(means))
    elif metric.name.startswith("quantile"):
        factor = stats.gamma.ppf(metric.parameter, 2, scale=0.5)
    return y[:, None], *(factor * np.exp(values - 1)[:, None] for values in both_scores)


@pytest.mark.parametrize(
    "name", ["auc", "average-precision", "poisson", "gamma", "tweedie:1.5", "quantile:0.9"]
)
def test_coverage_for_each_metric(name):
    metric = create_metric(name)
    y_true, *predictions = draw_outcomes(metric, np.random.default_rng(1), 200_000)
    reduced_error, baseline_error = (metric.compute_error(y_true, values, None) for values in predictions)

    def draw_splits(rng):
        y_true, *predictions = draw_outcomes(metric, rng, 1_000)
        terms = (metric.compute_terms(y_true, values, np.ones(1_000))[None] for values in predictions)
        return [PairedTerms(*terms)]

    assert MIN_COVERAGE <= simulate_coverage(draw_splits, reduced_error / baseline_error - 1) <= MAX_COVERAGE


@pytest.mark.parametrize("degrees", [1, 2, 30])
def test_width_is_the_exact_t_quantile(degrees):
    width = LossEstimate(0.0, test_variance=4.0, test_degrees=degrees).compute_width(CONFIDENCE)
    assert width == pytest.approx(2 * stats.t.ppf(CONFIDENCE, degrees))


def test_bound_grows_with_the_confidence_and_the_evaluation_count():
    loss = LossEstimate(0.01, test_variance=1e-5, test_degrees=100, repeat_variance=1e-5)
    uppers = [loss.compute_upper_bound(*args) for args in ((0.5, 1), (0.9, 1), (0.95, 1), (0.95, 6))]
    assert uppers[0] == pytest.approx(0.01) and (np.diff(uppers) > 0).all()


def test_equal_terms_give_no_loss_and_overflow_gives_an_infinite_one():
    terms = np.random.default_rng(0).exponential(size=(1, 50))
    assert estimate_loss([PairedTerms(terms, terms)]).compute_upper_bound(CONFIDENCE) == 0
    assert estimate_loss([PairedTerms(terms * np.inf, terms)]).compute_upper_bound(CONFIDENCE) == np.inf


def test_gain_on_one_extreme_row_hides_no_loss():
    baseline = np.append(np.ones(999), 1e9)[None]
    reduced = np.append(np.full(999, 1.2), 1e8)[None]
    assert estimate_loss(remove_windfalls([PairedTerms(reduced, baseline)])).estimate == pytest.approx(0.2)
    assert estimate_loss(remove_windfalls([PairedTerms(2 * baseline, baseline)])).estimate == pytest.approx(1)
