"""What the bounds and the search assume of every metric."""

from functools import partial

import numpy as np
import pytest
from sklearn import metrics

from reduce_cli.errors import InputError, UsageError
from reduce_cli.learners.metrics import METRIC_CLASSES, create_metric, format_score_change
from reduce_cli.learners.metrics.base import normalize_weights

ROW_COUNT = 400
POSITIVE_INDEX = 2


def compute_ranking_error(score_function, y_true, predictions, sample_weight):
    columns = (y_true[:, POSITIVE_INDEX], predictions[:, POSITIVE_INDEX])
    return 1 - score_function(*columns, sample_weight=sample_weight)


REFERENCE_ERRORS = frozendict(
    {
        "mse": metrics.mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "logloss": metrics.log_loss,
        "error": lambda y_true, predictions, sample_weight: metrics.zero_one_loss(
            y_true.argmax(axis=1), predictions.argmax(axis=1), sample_weight=sample_weight
        ),
        "auc": partial(compute_ranking_error, metrics.roc_auc_score),
        "average-precision": partial(compute_ranking_error, metrics.average_precision_score),
        "poisson": metrics.mean_poisson_deviance,
        "gamma": metrics.mean_gamma_deviance,
        "tweedie:1.3": partial(metrics.mean_tweedie_deviance, power=1.3),
        "quantile:0.8": partial(metrics.mean_pinball_loss, alpha=0.8),
    }
)
each_metric = pytest.mark.parametrize(
    "metric", [create_metric(name, POSITIVE_INDEX) for name in REFERENCE_ERRORS], ids=list(REFERENCE_ERRORS)
)


def generate_outcomes(metric, has_ties=False):
    """Return targets in the domain of `metric`, informative predictions, and weights with zeros."""
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(ROW_COUNT, 3))
    scores, weights = scores.round() if has_ties else scores, rng.choice([0, 0.5, 7], ROW_COUNT)
    if metric.required_task == "classification":
        y_true = np.eye(3)[(scores + rng.gumbel(size=scores.shape)).argmax(axis=1)]
        return y_true, np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True), weights
    means = np.exp(scores[:, :1])
    return (rng.gamma(3, means / 3) if metric.name == "gamma" else 1.0 * rng.poisson(means)), means, weights


def test_every_registered_metric_has_a_reference():
    assert {name.partition(":")[0] for name in REFERENCE_ERRORS} == set(METRIC_CLASSES)


@each_metric
@pytest.mark.parametrize("has_ties", [False, True])
def test_error_equals_that_of_scikit_learn(metric, has_ties):
    y_true, predictions, weights = generate_outcomes(metric, has_ties)
    for sample_weight in (None, weights):
        expected = REFERENCE_ERRORS[metric.name](y_true, predictions, sample_weight=sample_weight)
        assert metric.compute_error(y_true, predictions, sample_weight) == pytest.approx(expected, rel=1e-9)


@each_metric
def test_term_of_a_row_is_its_influence_on_the_error(metric):
    y_true, predictions, _ = generate_outcomes(metric, has_ties=True)
    terms, step = metric.compute_terms(y_true, predictions, normalize_weights(None, ROW_COUNT)), 1e-4
    errors = [metric.compute_error(y_true, predictions, 1 + step * row) for row in np.eye(ROW_COUNT)[:40]]
    influences = (np.array(errors) - terms.mean()) * ROW_COUNT / step
    np.testing.assert_allclose(terms[:40] - terms.mean(), influences, atol=1e-3)


@each_metric
def test_informative_predictions_beat_the_constant_and_steer_the_search(metric):
    y_true, predictions, weights = generate_outcomes(metric)
    constant = np.broadcast_to(metric.compute_constant(y_true, weights), y_true.shape)
    error = metric.compute_error(y_true, predictions, weights)
    assert 0 < metric.compute_error_floor(y_true) < 1e-6 * error
    assert error < metric.compute_error(y_true, constant, weights)
    assert 0 < metric.compute_distortion_scale(y_true, predictions, weights) < np.inf
    assert (np.diff(metric.stabilize_variance(np.sort(predictions[:, 0]))) > 0).all()
    assert (np.sign(metric.compute_residuals(y_true, predictions)) == np.sign(y_true - predictions)).all()


@each_metric
def test_predictions_of_zero_and_rows_of_one_value_give_finite_terms(metric):
    y_true, predictions, _ = generate_outcomes(metric)
    assert np.isfinite(metric.compute_error(y_true, 0 * predictions, None))
    assert np.isfinite(metric.compute_error(y_true[[0] * ROW_COUNT], predictions, None))


@pytest.mark.parametrize("name", ["mse", "poisson", "gamma", "tweedie:1.3", "quantile:0.8"])
def test_constant_minimizes_the_error(name):
    metric = create_metric(name)
    y_true, _, weights = generate_outcomes(create_metric("gamma"))
    constant = np.broadcast_to(metric.compute_constant(y_true, weights), y_true.shape)
    errors = [metric.compute_error(y_true, factor * constant, weights) for factor in (0.95, 1, 1.05)]
    assert np.argmin(errors) == 1


@pytest.mark.parametrize(("name", "invalid_value"), [("poisson", -1), ("tweedie:1.5", -0.1), ("gamma", 0)])
def test_target_outside_the_domain_is_refused(name, invalid_value):
    with pytest.raises(InputError, match=f"--metric {name} requires.*'claims'"):
        create_metric(name).validate_target(np.array([1, invalid_value]), "claims")


@pytest.mark.parametrize("name", ["rmse", "auc:2", "tweedie", "tweedie:2", "quantile:95", "quantile:nan"])
def test_invalid_name_is_refused(name):
    with pytest.raises(UsageError, match="--metric"):
        create_metric(name)


def test_ranking_errors_are_shown_as_scores():
    assert format_score_change("auc", 0.088, 0.089) == "AUC 0.912 to 0.911"
