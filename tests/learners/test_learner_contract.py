"""What the search assumes of every learner."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from reduce_cli.errors import UsageError
from reduce_cli.learners.metrics import create_metric
from reduce_cli.learners.registry import LEARNER_CLASSES, create_learner
from tests.data.tables import FAST_PARAMS, generate_regression, load_table

MSE = create_metric("mse")
USER_ESTIMATORS = frozendict(
    regression=DecisionTreeRegressor(min_samples_leaf=10, max_features=0.9),
    classification=DecisionTreeClassifier(min_samples_leaf=20, max_features=0.9),
)


def load_matrix(class_count):
    table = generate_regression(1_200, noise=0.5).assign(region=np.array(list("nesw"))[np.arange(1_200) % 4])
    table["y"] += 3 * (table["region"] == "s")
    if class_count:
        table["y"] = np.array(list("pqr"))[np.digitize(table["y"], [1, 3][: class_count - 1])]
    table.loc[::17, "c"] = np.nan
    return load_table(table).rows.get_matrix()


MATRICES = frozendict({class_count: load_matrix(class_count) for class_count in (0, 2, 3)})
pytestmark = pytest.mark.parametrize("name", [*LEARNER_CLASSES, "user"])
each_task = pytest.mark.parametrize("rows", MATRICES.values(), ids=["regression", "binary", "multiclass"])


def create_adapted_learner(name, rows, metric=MSE, **params):
    task = "classification" if rows.class_count else "regression"
    definition = USER_ESTIMATORS[task] if name == "user" else name
    learner = create_learner(definition, task, metric, {**FAST_PARAMS.get(name, {}), **params})
    learner.validate_params()
    return learner.adapt_to_data(rows)


def assert_valid_predictions(predictions, rows):
    assert predictions.shape == rows.y_true.shape and np.isfinite(predictions).all()
    if rows.class_count:
        assert predictions.min() >= 0 and predictions.sum(axis=1) == pytest.approx(1, abs=1e-5)


@each_task
def test_model_is_accurate_reproducible_and_leaves_its_input_unchanged(name, rows, capfd):
    learner, original_x = create_adapted_learner(name, rows), rows.x.copy()
    train_set, test_set = rows.take_rows(slice(900)), rows.take_rows(slice(900, None))
    predictions = learner.fit_model(train_set, 3).predict(test_set.x)
    assert_valid_predictions(predictions, test_set)
    assert MSE.compute_error(test_set.y_true, predictions, None) < 0.6 * test_set.y_true.var(axis=0).sum()
    # Workers receive learners, and return models, through pickle.
    model = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(learner)).fit_model(train_set, 3)))
    np.testing.assert_array_equal(model.predict(test_set.x), predictions)
    np.testing.assert_array_equal(rows.x, original_x)
    if learner.capabilities.is_stochastic:
        assert not np.array_equal(learner.fit_model(train_set, 4).predict(test_set.x), predictions)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("rows", [MATRICES[0], MATRICES[2]], ids=["regression", "binary"])
def test_rows_of_weight_zero_teach_nothing(name, rows):
    is_corrupt = np.arange(len(rows)) % 3 > 0
    corrupt = replace(rows, y=np.where(is_corrupt, 1 - rows.y, rows.y), weights=1.5 * ~is_corrupt)
    predictions = create_adapted_learner(name, rows).fit_model(corrupt, 0).predict(rows.x)
    assert MSE.compute_error(rows.y_true, predictions, None) < 0.6 * rows.y_true.var(axis=0).sum()


def test_class_without_training_rows_gets_no_probability(name):
    rows = MATRICES[3]
    model = create_adapted_learner(name, rows).fit_model(rows.take_rows(np.flatnonzero(rows.y != 1)), 0)
    predictions = model.predict(rows.x)
    assert predictions[:, 1].mean() < 0.02
    assert (predictions.argmax(axis=1) == rows.y)[rows.y != 1].mean() > 0.85


@each_task
def test_degenerate_rows_give_valid_predictions(name, rows):
    learner, rows = create_adapted_learner(name, rows), rows.take_rows(slice(100))
    extreme_x = rows.x.copy()
    extreme_x[:4, 0], extreme_x[:, 1], extreme_x[:, 2] = [1e300, -1e300, np.inf, np.nan], np.nan, 7
    extreme_x[:4, 4] = [4, 4, np.nan, 4]  # the code of the merged category
    train_sets = [
        *(rows.take_rows(slice(row_count)) for row_count in (0, 1, 2, 5)),
        rows.take_rows(np.flatnonzero(rows.y == rows.y[0])),
        rows.mask_columns(range(5)),
        replace(rows, x=extreme_x),
        replace(rows, weights=np.zeros(100)),
        replace(rows, weights=1.0 * (np.arange(100) < 3)),
    ]
    for train_set in train_sets:
        model = learner.fit_model(train_set, 0)
        for x in (rows.x, extreme_x):
            assert_valid_predictions(model.predict(x), rows)


@pytest.mark.parametrize("metric_name", ["poisson", "gamma", "tweedie:1.4", "quantile:0.9"])
def test_objective_matches_the_metric_or_is_refused_by_name(name, metric_name):
    metric, rng = create_metric(metric_name), np.random.default_rng(0)
    rows = replace(MATRICES[0], y=rng.gamma(2, np.exp(MATRICES[0].x[:, 0] / 2)))
    if name != "user" and metric.objective.kind not in LEARNER_CLASSES[name].objective_kinds:
        with pytest.raises(UsageError, match=f"{name} cannot train for --metric {metric_name}"):
            create_adapted_learner(name, rows, metric)
        return
    predictions, squared_error_predictions = (
        create_adapted_learner(name, rows, objective_metric).fit_model(rows, 0).predict(rows.x)
        for objective_metric in (metric, MSE)
    )
    assert np.array_equal(predictions, squared_error_predictions) == (name == "user")
    if name != "user" and metric_name.startswith("quantile"):
        assert (rows.y_true <= predictions).mean() == pytest.approx(0.9, abs=0.04)
    else:
        assert predictions.min() > 0 and predictions.mean() == pytest.approx(rows.y.mean(), rel=0.15)


def test_one_nonzero_count_can_be_fitted_wherever_it_falls(name):
    rows = MATRICES[0].take_rows(slice(10))
    supports_poisson = name == "user" or "poisson" in LEARNER_CLASSES[name].objective_kinds
    learner = create_adapted_learner(name, MATRICES[0], create_metric("poisson") if supports_poisson else MSE)
    for y in np.eye(10):
        assert_valid_predictions(learner.fit_model(replace(rows, y=y), 0).predict(rows.x), rows)


def test_misspelled_parameter_is_refused_by_name(name):
    with pytest.raises(UsageError, match="max_dept"):
        create_adapted_learner(name, MATRICES[0], max_dept=3)
