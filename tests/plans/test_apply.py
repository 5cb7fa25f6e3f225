"""`reduce all --plan`."""

import json

import jsonschema
import numpy as np
import pytest

from reduce_cli.errors import InputError, MarginError, UsageError
from reduce_cli.reporting import schema
from tests.plans.support import (
    create_plan,
    decode_in_order,
    edit_plan,
    generate_pilots,
    generate_site_rows,
    reduce_rows,
)


def test_sites_with_one_seed_keep_different_row_indices():
    pilots = [rows.assign(index=range(1_000)) for rows in generate_pilots(1_000)]
    plan = edit_plan(create_plan([rows[:40] for rows in pilots], 20_000, keep=["index"]), keep_rate=0.1)

    def get_indices(rows, **settings):
        return set(reduce_rows(rows, plan, **settings).table["index"].to_pylist())

    first = get_indices(pilots[0])
    assert 60 < len(first) < 140 and len(first & get_indices(pilots[1])) < 30
    assert first == get_indices(pilots[0]) != get_indices(pilots[0], seed=1)


def test_new_categories_and_outliers_stay_exact(all_rows_plan):
    rows, names = generate_site_rows(1, seed=5), ["flow", "shift", "count", "y"]
    rows.loc[7, names] = outliers = [123.456, "holiday", -77, -99.5]
    rows.loc[8, "load"] = rows.loc[9, "y"] = np.nan
    decoded, report = decode_in_order(rows, all_rows_plan)
    assert decoded.loc[7, names].tolist() == outliers and np.isnan(decoded.loc[8, "load"])
    assert report["rows_left_out"] == {"no target": 1} and not report["drifted_columns"]


@pytest.mark.parametrize("name", ["load", "noise", "y"])
def test_drifted_column_is_stored_exactly(all_rows_plan, name):
    rows = generate_site_rows(2, seed=5)
    rows[name] *= 1_000
    decoded, report = decode_in_order(rows, all_rows_plan)
    assert report["drifted_columns"] == [name] and report["warnings"][0].startswith(f"Drift: {name!r}")
    assert decoded[name].equals(rows[name]) and decoded["flow"].nunique() < 200


def test_drift_is_judged_on_input_rows(plan):
    result = reduce_rows(generate_site_rows(0).eval("load = load / 1000"), edit_plan(plan, keep_rate=1e-9))
    assert result.table.num_rows == 0 and result.report["drifted_columns"] == ["load"]


def test_columns_are_cast_to_the_plan(all_rows_plan):
    rows = generate_site_rows(0, 50)
    retyped = rows.astype({"count": float, "altitude": int}).assign(load=None)[list(rows)[::-1]]
    assert reduce_rows(retyped, all_rows_plan).table.schema == reduce_rows(rows, all_rows_plan).table.schema


def test_incompatible_input_is_refused(plan):
    rows = generate_site_rows(0, 50)
    with pytest.raises(MarginError, match=r"'count'.*--revise"):
        reduce_rows(rows.assign(count=rows["count"] / 7), plan)
    with pytest.raises(InputError, match="'flow'"):
        reduce_rows(rows.assign(flow="high"), plan)
    with pytest.raises(InputError, match="lacks 'load'"):
        reduce_rows(rows.drop(columns="load"), plan)
    with pytest.raises(InputError, match="reduced already"):
        reduce_rows(reduce_rows(rows, plan), plan)


def test_unknown_column_is_omitted_with_a_warning(plan):
    rows = generate_site_rows(0, 50).assign(extra=1).drop(columns="noise")
    result = reduce_rows(rows, plan)
    assert "extra" not in result.table.column_names and "'extra'" in result.report["warnings"][0]
    assert not reduce_rows(rows, plan, drop=["extra"]).report["warnings"]


def test_new_class_keeps_a_row():
    pilots = [rows.assign(y=np.where(rows["y"] > 2.5, "high", "low")) for rows in generate_pilots(40)]
    plan, rows = edit_plan(create_plan(pilots, 1_000), keep_rate=1e-9), pilots[0]
    assert reduce_rows(rows, plan).table.num_rows == 0
    rows.loc[5, "y"] = "fault"
    decoded, report = decode_in_order(rows, plan)
    assert decoded["y"].tolist() == ["fault"] and report["drifted_columns"] == ["y"]


@pytest.mark.parametrize("setting", [{"alpha": 0.5}, {"learner": "mlp"}, {"drop": ["flow"]}])
def test_site_cannot_override_the_plan(plan, setting):
    with pytest.raises(UsageError, match="new plan"):
        reduce_rows(generate_site_rows(0, 50), plan, **setting)


def test_commands_run_from_csv_pilots_to_merged_table(reduce, tmp_path):
    for site in (0, 1):
        generate_site_rows(site, 1_500).to_csv(tmp_path / f"pilot{site}.csv", index=False)
    generate_site_rows(0, seed=1).assign(shift="007").to_csv(tmp_path / "digits.csv", index=False)
    generate_site_rows(1, seed=1).eval("load = load / 1000").to_csv(tmp_path / "drifted.csv", index=False)
    flags = ["--target", "y", "--learner", "linear", "--alpha", 0.05, "--jobs", 1]
    reduce("plan", "pilot0.csv", "pilot1.csv", *flags, "--expect-rows", 4_000, "-o", "plan.json")
    (tmp_path / "inbox").mkdir()
    arguments = ["all", "digits.csv", *flags, "--plan", "plan.json", "-o", "inbox/digits.rdz"]
    imports = reduce(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "numpy" in imports and "sklearn" not in imports and "lightgbm" not in imports
    result = reduce.shell("reduce all --plan plan.json -o inbox/drifted.rdz < drifted.csv")
    assert result.stderr.startswith("reduce: Drift: 'load'")
    assert "only names its plan" in reduce.fails(
        "all", "digits.csv", "--plan", "inbox/digits.rdz.json", "-o", "other.rdz", status=2
    )
    assert "drifted.rdz had drifted" in reduce("merge", "inbox", "-o", "train.csv").stderr
    assert ",007," in (tmp_path / "train.csv").read_text().replace('"', "")
    plan_id = json.loads((tmp_path / "plan.json").read_text())["id"]
    for name in ("inbox/digits.rdz.json", "train.csv.json"):
        report = json.loads((tmp_path / name).read_text())
        jsonschema.validate(report, schema.generate_schema())
        assert report["plan_id"] == plan_id and report["plan"] is None and report["loss"]["upper"] <= 0.05
