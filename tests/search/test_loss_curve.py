"""The pooled bound, by the coverage of whole searches on simulated loss curves."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from reduce_cli.evaluation.bounds import LossEstimate
from reduce_cli.evaluation.criteria import Criterion, CriterionKind, EvaluationResult
from reduce_cli.evaluation.recipe import Recipe
from reduce_cli.search.line_search import run_direct_search
from reduce_cli.search.loss_curve import LossCurve
from reduce_cli.search.path import PathPoint
from reduce_cli.search.pooled_search import run_pooled_search

MARGIN, CONFIDENCE = 0.01, 0.95
EXPECTED_LOSSES = np.geomspace(0.02, 30, 50)  # in margins, as are all simulated losses
PATH = [
    PathPoint(MARGIN * loss, 1e5 * loss**-0.4, partial(Recipe, keep_rate=1 / (index + 2)))
    for index, loss in enumerate(EXPECTED_LOSSES)
]
SIMULATION_COUNT = 100
MIN_COVERAGE = 0.9  # the target of the calibration benchmark, and two standard errors below the confidence
SHARED_VARIANCE_FRACTION = 0.4


def draw_true_losses(shape, rng):
    scaled = EXPECTED_LOSSES * rng.lognormal(0, 0.5)
    if shape == "stepped":  # one column that the estimates undervalue is dropped at some point
        return 0.6 * scaled + rng.uniform(0.3, 1.5) * (scaled > rng.lognormal(-0.5, 0.7))
    return scaled ** {"linear": 1, "convex": 1.5, "concave": 0.7}[shape]


class SimulatedEvaluator:
    """Measures `true_losses` with a `standard_error`, part of which all evaluations share."""

    is_expensive = False
    dataset = SimpleNamespace(row_count=1_000)

    def __init__(self, true_losses, standard_error, rng):
        noise = np.sqrt(1 - SHARED_VARIANCE_FRACTION) * rng.normal(size=len(true_losses))
        noise += np.sqrt(SHARED_VARIANCE_FRACTION) * rng.normal()
        self.estimates = MARGIN * (true_losses + standard_error * noise)
        self.variance = (MARGIN * standard_error) ** 2

    def fix_rows(self, recipe):
        return recipe

    def evaluate_recipe(self, recipe):
        loss = LossEstimate(
            self.estimates[round(1 / recipe.keep_rate) - 2], self.variance, test_degrees=1_000
        )
        return EvaluationResult(frozendict({Criterion(CriterionKind.MARGIN, 0): loss}), None, 1)


def simulate_accepted_losses(run_search, shape, standard_error, simulation_count=SIMULATION_COUNT):
    """Return the true loss of each search's accepted point, which is 0 where it accepts none."""
    rng, losses = np.random.default_rng(0), []
    for _ in range(simulation_count):
        true_losses = draw_true_losses(shape, rng)
        evaluator = SimulatedEvaluator(true_losses, standard_error, rng)
        accepted = run_search(evaluator, PATH, MARGIN, CONFIDENCE).accepted
        assert accepted is None or accepted.scaled_upper <= MARGIN
        losses.append(true_losses[accepted.index] if accepted else 0)
    return np.array(losses)


# Where evaluations are noisier than this, the model's assumption of proportional losses prevails.
@pytest.mark.parametrize(
    ("shape", "standard_error"),
    [
        ("linear", 0.1),
        ("linear", 1.2),
        ("convex", 0.3),
        ("concave", 0.4),
        ("stepped", 0.1),
        ("stepped", 0.25),
    ],
)
def test_pooled_search_keeps_the_margin_and_uses_it(shape, standard_error):
    losses = simulate_accepted_losses(run_pooled_search, shape, standard_error)
    assert np.mean(losses <= 1) >= MIN_COVERAGE
    assert np.median(losses) >= 0.1


@pytest.mark.parametrize("shape", ["linear", "convex", "concave", "stepped"])
def test_direct_search_keeps_the_margin_and_uses_it(shape):
    losses = simulate_accepted_losses(run_direct_search, shape, 0.15)
    assert np.mean(losses <= 1) >= MIN_COVERAGE and np.median(losses) >= 0.3


@pytest.mark.parametrize("run_search", [run_direct_search, run_pooled_search])
def test_nothing_is_accepted_where_every_point_misses_the_margin(run_search):
    evaluator = SimulatedEvaluator(3 + EXPECTED_LOSSES, 0.2, np.random.default_rng(0))
    result = run_search(evaluator, PATH, MARGIN, CONFIDENCE)
    assert result.accepted is None and 0 < len(result.points) < len(PATH) / 3
    assert run_search(evaluator, [], MARGIN, CONFIDENCE).accepted is None


def test_one_unlucky_evaluation_of_the_finest_recipe_does_not_end_the_search():
    evaluator = SimulatedEvaluator(EXPECTED_LOSSES, 0.5, np.random.default_rng(0))
    evaluator.estimates = MARGIN * np.append(1.2, 9 * EXPECTED_LOSSES[1:] - 0.3)
    result = run_pooled_search(evaluator, PATH, MARGIN, CONFIDENCE)
    indices = [point.index for point in result.points]
    assert 0 in indices[:-1] and result.accepted is not None


def fit_curve(indices, estimates, standard_errors):
    arrays = map(np.array, (indices, estimates, standard_errors, [0.0] * len(indices)))
    return LossCurve.from_evaluations(EXPECTED_LOSSES, *arrays, margin=1.0)


def test_precise_evaluations_override_the_expected_losses():
    curve = fit_curve([20, 30], [2.0, 2.1], [0.01, 0.01])
    assert curve.estimates[[20, 30]] == pytest.approx([2.0, 2.1], abs=0.05)
    assert (curve.compute_upper_bounds(CONFIDENCE) > curve.estimates).all()


def test_coarse_evaluation_narrows_the_bound_of_a_noisy_one():
    alone, pooled = (
        fit_curve(indices, EXPECTED_LOSSES[indices], [0.8] * len(indices)).compute_upper_bounds(CONFIDENCE)[
            20
        ]
        for indices in ([20], [20, 40])
    )
    assert EXPECTED_LOSSES[20] < pooled < 0.8 * alone
