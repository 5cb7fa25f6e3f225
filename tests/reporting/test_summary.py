import pytest

from reduce_cli.metadata import Holdout, Loss, PairLoss
from reduce_cli.reporting.summary import describe_run, format_verdict
from tests.reporting.reports import load_released_report

REPORT = load_released_report("linear.rdz")  # its margin is 5%


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (
            Loss(upper=0.04, confidence=0.95),
            "4.00% more error (mse), with 95% confidence: the margin of 5% holds",
        ),
        (Loss(upper=0.06, confidence=0.95), "is not shown to hold"),
        (Loss(estimate=-0.02, upper=0.01), "2.00% less error (mse); no confidence"),
        (None, "measured no loss"),
    ],
)
def test_verdict_claims_only_what_was_measured(loss, expected):
    assert expected in format_verdict(REPORT.replace(loss=loss))


def test_verdict_of_a_planned_file_refers_to_the_merge():
    assert "for the merge" in format_verdict(load_released_report("monday.rdz"))
    assert "for the merge" not in format_verdict(load_released_report("merged.parquet"))


def test_summary_shows_the_score_of_the_baseline():
    settings = REPORT.settings.replace(metric="auc")
    report = REPORT.replace(settings=settings, baseline_error=0.1, loss=Loss(estimate=0.02), skill_lost=0.005)
    lines = dict(describe_run(report))
    assert lines["Metric"].startswith("AUC 0.9") and " to 0.898" in lines["Metric"]
    assert lines["Skill lost"].startswith("0.50%")


def test_summary_lists_each_pair_and_the_inferred_columns():
    report = REPORT.replace(
        settings=REPORT.settings.replace(other_targets={"state": "classification"}),
        losses=(
            PairLoss(target="power", learner="linear", estimate=0.01, upper=0.02),
            PairLoss(target="state", learner="linear", estimate=0.03, upper=None),
        ),
        holdout=Holdout(description="5 folds", inferred_entities=("pump",), inferred_times=("day",)),
    )
    text = "\n".join(value for _, value in describe_run(report))
    assert "power (regression), state (classification), for linear" in text
    assert "linear on power: about 1.00%, at most 2.00%\nlinear on state: about 3.00%\n" in text
    assert "pump (entity id), day (time column); --independent-rows" in text
