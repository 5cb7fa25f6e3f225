"""`reduce plan`, `plan --revise`, and the plan inside a report."""

import pandas as pd
import pytest

import reduce_cli
from reduce_cli.errors import InputError, UsageError
from tests.plans.support import (
    ALPHA,
    LINEAR,
    SITES,
    create_plan,
    generate_pilots,
    generate_site_rows,
    measure_loss,
    parse_plan,
    reduce_rows,
)
from tests.test_released_files import GOLDEN


def get_columns(plan):
    return {column["name"]: column for column in parse_plan(plan)["columns"]}


def test_margin_holds_for_merge_of_two_revisions(plan):
    revision = reduce_cli.plan(generate_pilots(seed=1), revise=plan, jobs=1)
    document = parse_plan(revision)
    assert (document["revision"], document["family_id"], document["expected_rows"]) == (1, plan.id, 100_000)
    earlier, later = generate_pilots(12_500, seed=2), generate_pilots(12_500, seed=3)
    files = [reduce_rows(rows, plan) for rows in earlier] + [reduce_rows(rows, revision) for rows in later]
    merged = reduce_cli.merge(files, weighted=True)
    assert not merged.report["drifted_columns"] and merged.report["plan_id"] == revision.id
    assert 0 < merged.report["loss"]["upper"] <= ALPHA and merged.report["loss"]["confidence"] is None
    rows = merged.table.to_pandas()
    assert len(rows) < 10_000 and rows["flow"].nunique() < 400
    assert "noise" not in rows and {"altitude", "firmware"} <= set(rows)
    assert measure_loss(rows, pd.concat(earlier + later)) < ALPHA


def test_flat_learning_curve_keeps_a_fixed_row_count(plan):
    larger = parse_plan(create_plan(generate_pilots(), 10_000_000))
    assert larger["keep_rate"] * 100 == pytest.approx(parse_plan(plan)["keep_rate"], rel=0.5)


def test_falling_learning_curve_keeps_more_rows_than_the_pilots_have():
    document = parse_plan(create_plan(generate_pilots(100), 200_000))
    assert document["keep_rate"] * 200_000 > 1_000 and "still falls" in document["notes"][0]


def test_pilots_too_small_to_evaluate_give_a_lossless_plan():
    document = parse_plan(create_plan(generate_pilots(25), 200_000))
    assert document["keep_rate"] == 1 and not document["dropped_columns"]
    assert not any("bins" in column for column in document["columns"])


def test_reduced_pilots_give_a_plan_that_quantizes_raw_rows():
    settings = LINEAR | {"alpha": ALPHA / 4, "all_rows": True, "all_columns": True}
    pilots = [reduce_cli.reduce(rows, **settings) for rows in generate_pilots(1_000)]
    plan, nights = create_plan(pilots, 40_000), generate_pilots(10_000, seed=1)
    merged = reduce_cli.merge([reduce_rows(rows, plan) for rows in nights])
    rows = merged.table.to_pandas()
    assert not merged.report["drifted_columns"] and rows["flow"].nunique() < len(rows) / 4
    assert measure_loss(rows, pd.concat(nights)) < ALPHA
    with pytest.raises(InputError, match="with a loss of up to"):
        create_plan(pilots, 40_000, alpha=ALPHA / 100)
    with pytest.raises(InputError, match="for another target"):
        create_plan(pilots, 40_000, target="load")


def test_pilot_types_are_unified():
    rows = generate_site_rows(0, 60)
    columns = get_columns(create_plan([rows, rows.assign(count=0.5), rows.assign(shift=None)], 1_000))
    assert columns["count"]["type"] == "double" and "string" in columns["shift"]["type"]


def test_inconsistent_pilots_are_refused():
    rows = generate_site_rows(0, 60)
    pilots = [rows, rows.drop(columns="load")]
    with pytest.raises(InputError, match="--drop 'load'"):
        create_plan(pilots, 1_000)
    assert parse_plan(create_plan(pilots, 1_000, drop=["load"]))["unused_columns"] == ["load"]
    with pytest.raises(InputError, match="'shift'"):
        create_plan([rows, rows.assign(shift=7)], 1_000)
    with pytest.raises(UsageError, match="--expect-rows"):
        create_plan([rows], 59)


@pytest.mark.parametrize("setting", [{"target": "load"}, {"learner": "mlp"}, {"metric": "mae"}])
def test_revision_cannot_change_the_problem(plan, setting):
    with pytest.raises(UsageError, match="A revision inherits"):
        reduce_cli.plan(generate_pilots(30), revise=plan, **setting)


def test_revision_requires_the_columns_of_its_parent(plan):
    with pytest.raises(InputError, match="lack 'load'"):
        reduce_cli.plan(generate_site_rows(0, 60).drop(columns="load"), revise=plan)


def test_every_revision_names_the_first_plan(plan):
    first = reduce_cli.plan(generate_pilots(30), revise=plan)
    second = parse_plan(reduce_cli.plan(generate_pilots(30), revise=first, expect_rows=300_000))
    assert (second["revision"], second["family_id"], second["expected_rows"]) == (2, plan.id, 300_000)


def test_revision_of_a_released_plan_merges_with_released_files():
    revision = reduce_cli.plan(GOLDEN / "input.parquet", revise=GOLDEN / "plan.json", jobs=1)
    merged = reduce_cli.merge(
        [GOLDEN / "monday.rdz", reduce_rows(GOLDEN / "tuesday.parquet", revision)], weighted=True
    )
    assert (
        merged.report["plan_id"] == revision.id and merged.report["loss"]["upper"] <= merged.report["alpha"]
    )


def test_report_of_a_plain_run_serves_as_a_plan():
    run = reduce_cli.reduce(pd.concat(generate_pilots()), **LINEAR)
    nights = [generate_site_rows(site, 4_000, seed=1) for site in SITES]
    rows = reduce_cli.merge([reduce_rows(night, run) for night in nights]).table.to_pandas()
    assert len(rows) < 8_000 and measure_loss(rows, pd.concat(nights)) < ALPHA


def test_plan_applies_its_class_frequencies():
    pilots = [rows.assign(y=rows["y"] > 2) for rows in generate_pilots(40)]
    result = reduce_rows(pilots[0], create_plan(pilots, 1_000, class_frequencies=["shift"]))
    assert "shift_class_True" in result.table.column_names and "shift" not in result.table.column_names
