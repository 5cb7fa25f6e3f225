"""Least squares, and the features that it can rebuild from the others."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from reduce_cli.learners import linear
from reduce_cli.learners.linear import LeastSquaresModel
from reduce_cli.learners.redundancy import find_redundant_columns
from tests.data.tables import load_table


def load_matrix(columns, y, weights=None):
    table = pd.DataFrame(dict(enumerate(columns))).add_prefix("x").assign(y=y)
    table = table if weights is None else table.assign(sample_weight=weights)
    return load_table(table, independent_rows=True).rows.get_matrix()


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("category_count", "is_sparse"), [(4, False), (60, True)])
def test_least_squares_predicts_as_scikit_learn_does(category_count, is_sparse, is_weighted, monkeypatch):
    rng = np.random.default_rng(category_count)
    codes, numbers = rng.integers(category_count, size=(2, 1_000)), rng.normal(1e6, 1, 1_000)
    y = np.sin(codes[0]) + numbers + rng.normal(size=1_000)
    columns = [*map(pd.Categorical, codes), numbers, numbers, np.full(1_000, np.nan)]
    rows = load_matrix(columns, y, rng.uniform(0.1, 5, 1_000) if is_weighted else None)
    rows.x[rng.random(1_000) < 0.05, :4] = np.nan
    model = LeastSquaresModel.from_matrix(rows)
    assert model.design.is_sparse == is_sparse
    reference = LinearRegression().fit(model.design.transform(rows.x), y, rows.weights)
    x = rows.x.copy()
    x[:50, 0] = category_count  # an unknown category
    expected = reference.predict(model.design.transform(x))[:, None]
    np.testing.assert_allclose(model.predict(x), expected, rtol=0, atol=1e-5)
    terms = sum(model.select_column(index).predict(x[:, [index]]) for index in range(5))
    np.testing.assert_allclose(terms + model.intercept, expected, rtol=0, atol=1e-5)
    monkeypatch.setattr(linear, "MIN_RIDGE_SOLVER_WIDTH", 1)
    np.testing.assert_allclose(LeastSquaresModel.from_matrix(rows).predict(x), expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize("seed", range(10))
def test_redundant_columns_cost_no_more_than_the_limit(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(4_000, 3)) @ rng.normal(size=(3, 9))
    x += rng.normal(size=x.shape) * rng.choice([0, 1e-3, 0.1, 0.3], 9)
    x[:, 0] = x[:, 1] - x[:, 2]
    weights = rng.uniform(0.5, 2, len(x)) if seed % 2 else None
    rows = load_matrix(x.T, x @ rng.normal(size=9) + rng.normal(size=len(x)), weights)

    def compute_error(train_set):
        residuals = LeastSquaresModel.from_matrix(train_set).predict(x)[:, 0] - rows.y
        return np.average(residuals**2, weights=weights)

    indices = find_redundant_columns(rows, 0.005)
    assert indices and compute_error(rows.mask_columns(indices)) <= 1.005 * compute_error(rows)


def test_most_detailed_of_collinear_columns_is_the_redundant_one():
    rng = np.random.default_rng(0)
    month, day = rng.integers(12, size=5_000), rng.integers(30, size=5_000)
    timestamp = 30 * month + day + rng.random(5_000) / 50
    rows = load_matrix([month, timestamp, day], month + rng.normal(size=5_000))
    assert find_redundant_columns(rows, 0.005) == [1]


def test_small_difference_that_predicts_the_target_is_not_redundant():
    due, delay, noise = np.random.default_rng(0).normal(size=(3, 5_000))
    assert find_redundant_columns(load_matrix([due, due + delay / 1_000], delay + noise), 0.005) == []


def test_flags_and_constants_are_not_redundant():
    rng = np.random.default_rng(0)
    flags = np.eye(4)[rng.integers(4, size=1_000)]
    assert find_redundant_columns(load_matrix([*flags.T, np.ones(1_000)], rng.normal(size=1_000)), 0.1) == []


def test_only_an_exact_copy_is_redundant_on_few_rows():
    first, second, noise, y = np.random.default_rng(0).normal(size=(4, 300))
    rows = load_matrix([first, second, 2 * first, second + noise / 100], y)
    assert find_redundant_columns(rows, 0.005) == [0]


def test_number_that_a_category_determines_is_redundant_for_classes():
    rng = np.random.default_rng(0)
    airport = rng.integers(20, size=2_000)
    delay_rate = rng.random(20)[airport]
    rows = load_matrix([pd.Categorical(airport), delay_rate], rng.random(2_000) < delay_rate)
    assert find_redundant_columns(rows, 0.005) == [1]
