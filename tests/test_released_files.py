"""Files that 0.3.1 wrote must open, whole, and stay usable in every later release."""

import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import reduce_cli

GOLDEN = Path(__file__).parent / "golden" / "0.3.1"
ARTIFACT_NAMES = sorted(path.stem for path in GOLDEN.glob("*.rdz"))


def read_json(path):
    return json.loads(path.read_text())


@pytest.mark.parametrize("name", ARTIFACT_NAMES)
def test_artifact_decodes_to_the_released_rows(name):
    expected = pq.read_table(GOLDEN / f"{name}.decoded.parquet")
    assert reduce_cli.read(GOLDEN / f"{name}.rdz").equals(expected)


def test_artifact_keeps_its_run_metadata(reduce, tmp_path):
    reduce("decode", GOLDEN / "linear.rdz", "-o", "rows.parquet")
    report, released = read_json(tmp_path / "rows.parquet.json"), read_json(GOLDEN / "linear.rdz.json")
    for key in ("target", "task", "alpha", "rows_in", "rows_out", "dropped_columns"):
        assert report[key] == released[key]


def test_artifact_without_a_named_learner_is_verified_with_boosting(reduce):
    result = reduce("verify", GOLDEN / "default.rdz", "--against", GOLDEN / "input.parquet", "--json")
    assert [entry["learner"] for entry in json.loads(result.stdout)["learners"]] == ["boosting"]


@pytest.mark.parametrize("name, input_name", [("stratpca", "input"), ("frequencies", "classes")])
def test_stored_transforms_project_new_rows(name, input_name, reduce, tmp_path):
    reduce(
        "project", GOLDEN / f"{input_name}.parquet", "--using", GOLDEN / f"{name}.rdz", "-o", "new.parquet"
    )
    stored_names = pq.read_schema(GOLDEN / f"{name}.decoded.parquet").names
    assert set(stored_names) <= set(pq.read_schema(tmp_path / "new.parquet").names)


@pytest.mark.parametrize("plan_name", ["plan.json", "monday.rdz.json"])
def test_plan_makes_files_that_merge_with_released_ones(plan_name, reduce, tmp_path):
    reduce("all", GOLDEN / "tuesday.parquet", "--plan", GOLDEN / plan_name, "-o", "tuesday.rdz")
    report = read_json(tmp_path / "tuesday.rdz.json")
    assert report["plan_id"] == read_json(GOLDEN / "plan.json")["id"]
    reduce("merge", GOLDEN / "monday.rdz", "tuesday.rdz", "-o", "train.parquet")
    expected_row_count = report["rows_out"] + read_json(GOLDEN / "monday.rdz.json")["rows_out"]
    assert pq.read_metadata(tmp_path / "train.parquet").num_rows == expected_row_count


def test_report_serves_as_a_plan(reduce, tmp_path):
    reduce("all", GOLDEN / "monday.parquet", "--plan", GOLDEN / "default.rdz.json", "-o", "monday.rdz")
    report = read_json(tmp_path / "monday.rdz.json")
    assert report["plan_id"] == read_json(GOLDEN / "default.rdz.json")["plan"]["id"]
    assert report["learner"] == ["boosting"]


@pytest.mark.parametrize("name", ["default.rdz", "paper.rdz", "stratpca.rdz", "merged.parquet"])
def test_report_renders_as_a_page(name, reduce):
    assert "power" in reduce("report", GOLDEN / f"{name}.json").stdout.decode()


def test_merged_file_still_identifies_its_inputs(reduce):
    message = reduce.fails("merge", GOLDEN / "merged.parquet", GOLDEN / "monday.rdz", status=3)
    assert "same rows" in message


@pytest.mark.parametrize("name", ["downsampled.parquet", "downsampled.pipe"])
def test_intermediate_table_continues_its_chain(name, reduce, tmp_path):
    reduce.shell(f"reduce quantize < '{GOLDEN / name}' | reduce encode -o chain.rdz")
    report = read_json(tmp_path / "chain.rdz.json")
    assert report["stages"] == ["downsample", "quantize", "encode"]
    assert (report["target"], report["learner"], report["rows_in"]) == ("power", ["linear"], 2000)
    assert report["rows_out"] == read_json(GOLDEN / "downsampled.parquet.json")["rows_out"]
