import msgspec
import numpy as np
import pytest

from reduce_cli.evaluation.criteria import CriterionKind
from reduce_cli.evaluation.evaluator import Evaluator
from reduce_cli.evaluation.recipe import Recipe, RecipeDecoder
from reduce_cli.evaluation.splits import can_fix_holdout
from reduce_cli.quantization.quantizers import BinQuantizer, CategoryQuantizer, quantize_table
from tests.data.tables import generate_classification, generate_regression, load_context, load_table

TABLE = generate_regression(4_000)
SIGN_QUANTIZER = BinQuantizer(lower=(-9.0, 0.0), upper=(-1e-9, 9.0), values=(-0.8, 0.8))


def test_unchanged_table_loses_nothing_and_the_baseline_errors_are_right():
    evaluator = Evaluator(*load_context(TABLE))
    assert [bound.upper for bound in evaluator.evaluate_recipe(Recipe()).compute_bounds(0.95)] == [0]
    assert evaluator.scorers[0].baseline_error == pytest.approx(4, rel=0.06)
    assert evaluator.scorers[0].constant_error == pytest.approx(TABLE["y"].var(), rel=0.01)


@pytest.mark.parametrize(
    ("recipe", "expected_loss"),
    [(Recipe(dropped_columns=("b",)), 1 / 4), (Recipe(keep_rate=50 / 3_200), 5 / 45)],
    ids=["dropped column", "50 random rows"],
)
def test_loss_matches_the_theory_of_least_squares(recipe, expected_loss):
    result = Evaluator(*load_context(TABLE)).evaluate_recipe(recipe)
    assert result.estimate == pytest.approx(expected_loss, rel=0.3)


def test_models_are_scored_on_raw_rows():
    """On quantized test rows, reconstruction values at twice the centroids would cost as little as those."""
    evaluator = Evaluator(*load_context(TABLE))
    centered, stretched = (
        evaluator.evaluate_recipe(Recipe(quantizers=frozendict(a=quantizer))).estimate
        for quantizer in (SIGN_QUANTIZER, SIGN_QUANTIZER.replace(values=(-1.6, 1.6)))
    )
    assert centered < 0.02 and stretched == pytest.approx(1 / 4, rel=0.3)


def test_fits_are_cached_and_do_not_depend_on_earlier_evaluations():
    evaluator, recipe = Evaluator(*load_context(TABLE)), Recipe(keep_rate=0.1, sampler="balanced")
    evaluator.evaluate_recipe(Recipe(keep_rate=0.3))
    result, fitted_row_count = evaluator.evaluate_recipe(recipe), evaluator.context.fit_counter.row_count
    assert evaluator.evaluate_recipe(recipe) == result
    assert evaluator.context.fit_counter.row_count == fitted_row_count
    assert Evaluator(*load_context(TABLE)).evaluate_recipe(recipe) == result


def test_weights_count_in_the_score():
    is_weighted = TABLE["c"] > 0
    table = TABLE.assign(y=TABLE["y"] + 50 * ~is_weighted, sample_weight=3.0 * is_weighted)
    assert Evaluator(*load_context(table)).scorers[0].baseline_error == pytest.approx(4, rel=0.1)


def test_skill_guard_applies_only_to_a_small_measurable_gain():
    def list_kinds(table, **fields):
        losses = Evaluator(*load_context(table, **fields)).evaluate_recipe(Recipe()).losses
        return {criterion.kind for criterion in losses}

    weak = generate_regression(4_000, noise=9)
    assert CriterionKind.SKILL in list_kinds(weak)
    assert CriterionKind.SKILL not in list_kinds(weak, max_skill_loss=1) | list_kinds(TABLE)
    assert CriterionKind.SKILL not in list_kinds(TABLE[["unrelated", "y"]])


def test_evaluations_train_on_what_the_file_decodes_to():
    table = TABLE.assign(city=np.array(["Oslo", "Rome", "Bern", None])[np.arange(4_000) % 4])
    quantizers = frozendict(a=SIGN_QUANTIZER, y=SIGN_QUANTIZER, city=CategoryQuantizer(kept=("Rome",)))
    dataset, recipe = load_table(table), Recipe(quantizers=quantizers, dropped_columns=("b",))
    rows = RecipeDecoder(dataset, recipe).decode_rows(np.arange(4_000))
    expected = quantize_table(dataset.table, quantizers, recipe.dropped_columns).to_pandas()
    np.testing.assert_array_equal(rows.x[:, :3], expected[["a", "c", "unrelated"]])
    np.testing.assert_array_equal(rows.y[:, 0], expected["y"])
    np.testing.assert_array_equal(rows.x[:, 3], expected["city"].map({"Rome": 2, "(merged)": 3}))
    assert msgspec.json.decode(msgspec.json.encode(recipe), type=Recipe) == recipe


def test_fixed_holdout_needs_a_smooth_learner_enough_rows_and_every_class():
    table = generate_classification(20_000)
    assert can_fix_holdout(*load_context(table), 0.1)
    assert not can_fix_holdout(*load_context(table), 0.001)
    assert not can_fix_holdout(*load_context(table, "boosting"), 0.1)
    table.loc[0, "y"] = "a class of one row, which sorts into the first fold"
    assert not can_fix_holdout(*load_context(table), 0.1)
