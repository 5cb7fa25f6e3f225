"""The surrogate walks LightGBM's trees with a kernel of its own."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from reduce_cli.learners import surrogate
from reduce_cli.learners.lightgbm import train_booster
from reduce_cli.learners.metrics import create_metric
from tests.data.tables import generate_regression, load_table

CATEGORY_COUNT = 70  # more than two words of a bitset


def load_cells(class_count):
    rng, table = np.random.default_rng(0), generate_regression(2_000, noise=0.5)
    codes = rng.integers(CATEGORY_COUNT, size=2_000)
    is_missing = rng.random(2_000) < 0.1
    y = table["y"] + 3 * np.sin(codes) + 2 * is_missing
    table = table.assign(
        b=table["b"].mask(is_missing),
        store=pd.Categorical(pd.Series(codes).mask(rng.random(2_000) < 0.05)),
        y=pd.qcut(y, class_count).cat.codes.astype(str) if class_count else np.exp(y / 4),
    )
    dataset = load_table(table)
    return replace(dataset.rows.get_matrix(), x=dataset.cells)


@pytest.mark.parametrize(
    ("class_count", "metric_name"),
    [
        (0, "mse"),
        (0, "poisson"),
        (0, "gamma"),
        (0, "tweedie:1.5"),
        (0, "quantile:0.2"),
        (2, "mse"),
        (4, "mse"),
    ],
)
def test_tree_walk_equals_the_predictions_of_lightgbm(class_count, metric_name, monkeypatch):
    boosters = []

    def record_booster(*args, **keywords):
        boosters.append(train_booster(*args, **keywords))
        return boosters[-1]

    monkeypatch.setattr(surrogate, "train_booster", record_booster)
    rows, params = load_cells(class_count), {"num_iterations": 12, "min_data_per_group": 10}
    model = surrogate.fit_surrogate(rows, create_metric(metric_name).objective, params, 0)
    assert all(map(model.uses_column, (0, 1, 4)))

    def predict_with_lightgbm(cells):
        outputs = boosters[0].predict(np.where(cells < 0, np.nan, cells)).reshape(len(cells), -1)
        return np.hstack([1 - outputs, outputs]) if class_count == 2 else outputs

    cells = rows.x[:200].copy()
    cells[:20, 0], cells[20:40, 4] = -1, CATEGORY_COUNT + 30  # neither occurs in training
    np.testing.assert_allclose(model.predict(cells), predict_with_lightgbm(cells), atol=1e-9)
    for column_index in (0, 1):
        cell_count = rows.x[:, column_index].max() + 2
        varied = np.repeat(cells[::20], cell_count, axis=0)
        varied[:, column_index] = np.tile(np.arange(cell_count), 10)
        responses = model.predict_responses(cells[::20], column_index, cell_count)
        np.testing.assert_allclose(np.vstack(responses), predict_with_lightgbm(varied), atol=1e-9)


def test_rows_too_few_for_a_split_give_a_constant():
    rows = load_cells(0).take_rows(slice(12))
    predictions = surrogate.fit_surrogate(rows, None, {}, 0).predict(rows.x)
    assert np.ptp(predictions) == 0 and rows.y.min() < predictions[0, 0] < rows.y.max()
