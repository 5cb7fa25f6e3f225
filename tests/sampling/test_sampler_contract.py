"""What the search assumes of every sampler, and what each kind adds."""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest

from reduce_cli.evaluation.recipe import Recipe, RecipeDecoder
from reduce_cli.learners.design import OneHotDesign
from reduce_cli.learners.split_half import SplitHalfFitter
from reduce_cli.sampling.registry import BALANCED_KINDS, SAMPLER_KINDS, SamplerFactory, choose_sampler_kind
from reduce_cli.sampling.strata import build_weighted_strata
from tests.data.tables import generate_classification, generate_regression, load_context

ROW_COUNT = 3_000
TRAINING_INDICES = np.flatnonzero(np.arange(ROW_COUNT) % 6 < 5)
LEARNERS = ("linear", "mlp", "lightgbm")  # each has a balancer of its own
TASKS = ("regression", "classification")
each_sampler = pytest.mark.parametrize(
    ("kind", "learner", "task"),
    [
        (kind, learner, task)
        for kind, learner, task in product(SAMPLER_KINDS, LEARNERS, TASKS)
        if learner == "linear" or kind in BALANCED_KINDS
        if learner != "mlp" or (kind == "balanced") == (task == "regression")  # its samples are slow
    ],
)


@cache
def create_factory(learner, task):
    table = (generate_regression if task == "regression" else generate_classification)(ROW_COUNT)
    table = table.assign(
        c=table["c"].mask(table.index % 20 == 0),
        rare_flag=table.index == 9,
        store=pd.Categorical(np.random.default_rng(0).integers(4, size=ROW_COUNT)),
    )
    if task == "classification":
        table.loc[3, "y"] = "single"
    dataset, context = load_context(table, learner)
    return dataset, context, SamplerFactory(SplitHalfFitter(dataset, context, 1))


@cache
def fit_sampler(kind, learner, task):
    return create_factory(learner, task)[2].create_sampler(kind).fit_rows(TRAINING_INDICES, 0, None)


def select_rows(kind, learner, task, keep_rate, seed=0, recipe=Recipe()):  # noqa: B008
    decoder = RecipeDecoder(create_factory(learner, task)[0], recipe)
    return fit_sampler(kind, learner, task).select_rows(keep_rate, seed, decoder)


@each_sampler
@pytest.mark.parametrize("keep_rate", [0.0001, 0.1, 0.9])
def test_sample_has_the_requested_size_valid_weights_and_every_class(kind, learner, task, keep_rate):
    sample = select_rows(kind, learner, task, keep_rate, recipe=Recipe(dropped_columns=("unrelated",)))
    indices, rows = sample.row_indices, create_factory(learner, task)[0].rows.get_matrix()
    assert (np.diff(indices) > 0).all() and np.isin(indices, TRAINING_INDICES).all()
    assert len(indices) == pytest.approx(keep_rate * len(TRAINING_INDICES), rel=0.03, abs=15)
    assert (sample.weights is not None) == (kind == "weighted")
    if sample.weights is not None:
        assert sample.weights.shape == indices.shape and sample.weights.min() > 0
        assert sample.weights.mean() == pytest.approx(1)
    if task == "classification":
        assert set(rows.y[indices]) == {0, 1, 2}
    if learner != "lightgbm":  # a scaler would divide a constant feature by zero
        assert all(len(np.unique(column)) > 1 for column in rows.x[indices][:, [0, 1, 4, 5]].T)


@each_sampler
def test_sample_depends_only_on_the_seed_and_represents_the_target(kind, learner, task):
    first, other, repeated = (select_rows(kind, learner, task, 0.2, seed) for seed in (0, 1, 0))
    np.testing.assert_array_equal(first.row_indices, repeated.row_indices)
    assert not np.array_equal(first.row_indices, other.row_indices)
    y_true = create_factory(learner, task)[0].rows.get_matrix().y_true
    sample_means = np.average(y_true[first.row_indices], axis=0, weights=first.weights)
    tolerance = 0.01 if task == "classification" else 0.4
    assert sample_means == pytest.approx(y_true[TRAINING_INDICES].mean(axis=0), abs=tolerance)


@pytest.mark.parametrize(
    ("kind", "learner", "task"),
    [*product(BALANCED_KINDS, ["linear"], TASKS), ("balanced", "mlp", "regression")],
)
def test_balanced_rows_reproduce_the_model_better_than_random_rows(kind, learner, task):
    dataset, context, _ = create_factory(learner, task)
    rows = dataset.rows.get_matrix()

    def predict_from(row_indices, weights=None):
        train_set = replace(rows.take_rows(row_indices), weights=weights)
        return context.learners[0].fit_model(train_set, 0).predict(rows.x)

    def measure_distance(sampler_kind):
        samples = (select_rows(sampler_kind, learner, task, 0.2, seed) for seed in range(3))
        return np.mean(
            [(predict_from(sample.row_indices, sample.weights) - expected) ** 2 for sample in samples]
        )

    expected = predict_from(TRAINING_INDICES)
    assert measure_distance(kind) < 0.7 * measure_distance("random")


@pytest.mark.parametrize("kind", BALANCED_KINDS)
def test_rows_for_trees_keep_the_mean_target_of_each_region(kind):
    rows = create_factory("lightgbm", "regression")[0].rows
    regions, y = np.digitize(rows.x[:, :2], [-0.5, 0.5]) @ [3, 1], rows.y[:, 0]

    def compute_means(row_indices, weights=None):
        weighted_y = y[row_indices] * (1 if weights is None else weights)
        return np.bincount(regions[row_indices], weighted_y) / np.bincount(regions[row_indices], weights)

    def measure_distance(sampler_kind):
        samples = (select_rows(sampler_kind, "lightgbm", "regression", 0.2, seed) for seed in range(6))
        return np.mean(
            [(compute_means(sample.row_indices, sample.weights) - expected) ** 2 for sample in samples]
        )

    expected = compute_means(TRAINING_INDICES)
    assert measure_distance(kind) < 0.7 * measure_distance("random")


def test_sparse_design_balances_the_same_rows_as_a_dense_one(monkeypatch):
    samples = []
    for is_sparse in (False, True):
        monkeypatch.setattr(OneHotDesign, "is_sparse", is_sparse)
        samples.append(select_rows("balanced", "linear", "regression", 0.1).row_indices)
    np.testing.assert_array_equal(*samples)


@pytest.mark.parametrize("keep_rate", [0.02, 0.3, 0.8])
def test_weights_undo_the_preference_for_important_rows(keep_rate):
    rng = np.random.default_rng(0)
    importances = 0.1 + rng.exponential(size=20_000)
    strata = build_weighted_strata(rng.permutation(20_000), np.zeros(20_000, int), keep_rate, importances)
    is_important = importances > 1.5
    is_drawn_important = is_important[strata.draw_candidates(1, rng)[:, 0]]
    assert is_drawn_important.mean() > 1.1 * is_important.mean()
    assert np.average(is_drawn_important, weights=strata.weights) == pytest.approx(
        is_important.mean(), abs=0.04
    )


def test_several_targets_are_sampled_at_random_and_keep_the_classes_of_each():
    table = generate_classification(1_000).assign(z=np.where(np.arange(1_000) == 77, "single", "usual"))
    dataset, context = load_context(table, targets=("y", "z"))
    kind = choose_sampler_kind(dataset, context)
    sampler = SamplerFactory(SplitHalfFitter(dataset, context, 1)).create_sampler(kind)
    sample = sampler.fit_rows(np.arange(1_000), 0, None).select_rows(
        0.01, 0, RecipeDecoder(dataset, Recipe())
    )
    assert kind not in BALANCED_KINDS and 77 in sample.row_indices
