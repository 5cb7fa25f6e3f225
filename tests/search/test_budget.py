import pytest

from reduce_cli.metadata import RunMetadata
from reduce_cli.search.budget import ConsumedBudget
from reduce_cli.search.constraints import SearchConstraints
from tests.data.tables import generate_regression, load_table


def test_two_stages_together_spend_exactly_the_margin_and_the_significance_level():
    dataset, consumed = load_table(generate_regression(300), alpha=0.2), ConsumedBudget()
    for margin_fraction in (0.5, 1):
        constraints = SearchConstraints.from_budget(dataset, consumed, margin_fraction)
        loss = consumed.add_stage(0.0, constraints.margin, "a basis", constraints.confidence)
        consumed = ConsumedBudget.from_metadata(RunMetadata(loss=loss))
    assert (loss.upper, loss.confidence) == pytest.approx((0.2, 0.95))
    assert SearchConstraints.from_budget(dataset, consumed).margin == 0


def test_stage_that_seemed_to_gain_earns_no_margin():
    assert ConsumedBudget(estimate=-0.03, upper=-0.01).compute_remaining_margin(0.05) == 0.05


def test_chain_has_no_confidence_once_a_stage_has_none():
    assert ConsumedBudget(confidence=None, basis="a curve").add_stage(0, 0, "a fit", 0.95).confidence is None
