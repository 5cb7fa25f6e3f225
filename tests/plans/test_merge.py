"""`reduce merge`, on files whose metadata each test states."""

import shutil
from pathlib import Path

import pyarrow as pa
import pytest

import reduce_cli
from reduce_cli import rdz
from reduce_cli.errors import InputError, MarginError, UsageError

FIRST, SECOND = {"x": [1, 2], "y": [0.5, 1.5]}, {"y": [2.5], "x": [3]}


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_file(name, columns, target="y", selection=(), **changes):
    """Write 100 input rows' worth of a plan that expects 200, and loses 0.006 to rows and 0.002 to bits."""
    metadata = {
        "settings": {"target": target, "alpha": 0.01},
        "selection": {"kind": "random", "rate": 0.5, "expected_rows": 200, **dict(selection)},
        "loss": {"upper": 0.008},
        "rows_in": 100,
        "plan_id": "p1",
        "row_loss": 0.006,
        "decay": 0.5,
    }
    table = pa.table(columns)
    with Path(name).open("wb") as file:
        rdz.write_tables([table], table.schema, file, metadata=metadata | changes)
    return name


def merge_files(*names, **options):
    result = reduce_cli.merge(list(names), **options)
    return result.table.to_pydict(), result.report


def test_columns_are_matched_by_name():
    rows, report = merge_files(write_file("a", FIRST), write_file("b", SECOND), source_column="file")
    assert list(rows.items()) == [("x", [1, 2, 3]), ("y", [0.5, 1.5, 2.5]), ("file", ["a", "a", "b"])]
    assert report["rows_in"] == 200 and report["loss"]["upper"] == pytest.approx(0.008)
    with pytest.raises(UsageError, match="another name"):
        merge_files("a", "b", source_column="x")


def test_early_merge_is_valid_within_alpha():
    assert merge_files(write_file("a", FIRST, rows_in=160))[1]["loss"]["upper"] == pytest.approx(0.0095)


@pytest.mark.parametrize(("row_count", "hint"), [(100, "about 155 input rows"), (200_000, "--revise")])
def test_estimate_above_alpha_is_refused(row_count, hint):
    with pytest.raises(MarginError, match=f"above alpha=0.01.*{hint}.*--allow-unverified"):
        merge_files(write_file("a", FIRST, rows_in=row_count))
    rows, report = merge_files("a", allow_unverified=True)
    assert rows == FIRST and report["loss"] is None and "no margin holds" in report["warnings"][0]


def test_refused_merge_exits_4_and_writes_nothing(reduce, tmp_path):
    write_file("a", FIRST, plan_id=None), write_file("b", SECOND, plan_id=None)
    assert "not reduced under a plan" in reduce.fails("merge", "a", "b", "-o", "train.parquet", status=4)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]


def test_lossless_files_merge_without_a_plan():
    report = merge_files(*(reduce_cli.encode(pa.table(columns)) for columns in (FIRST, SECOND)))[1]
    assert (report["loss"]["upper"], report["loss"]["confidence"]) == (0, 1)


def test_merged_file_merges_like_its_inputs():
    names = [write_file(name, FIRST | {"x": [index, 9]}) for index, name in enumerate("abc")]
    reduce_cli.merge(names[:1], allow_unverified=True).save("early.parquet")
    rows, report = merge_files("early.parquet", *names[1:])
    expected_rows, expected_report = merge_files(*names)
    assert rows == expected_rows and report["loss"] == expected_report["loss"]


def test_revisions_average_their_losses_by_input_rows():
    revised = write_file("b", SECOND, plan_id="p2", family_id="p1", revision=1, loss={"upper": 0.01})
    report = merge_files(write_file("a", FIRST), revised)[1]
    assert report["plan_id"] == "p2" and report["loss"]["upper"] == pytest.approx(0.009)


def test_drift_keeps_the_margin_and_fills_a_dropped_column():
    drifted = write_file(
        "b", SECOND | {"z": [7.5]}, selection={"fill_values": {"z": 1.0}}, drifted_columns=["z"]
    )
    rows, report = merge_files(write_file("a", FIRST, dropped_columns=["z"]), drifted)
    assert rows["z"] == [1, 1, 7.5] and report["drifted_columns"] == ["z"]
    assert report["loss"]["upper"] == pytest.approx(0.008) and not report["dropped_columns"]


def test_absent_column_without_fill_value_is_null():
    names = write_file("a", FIRST, plan_id=None), write_file("b", {"y": [2.5], "z": ["new"]}, plan_id=None)
    rows, report = merge_files(*names, allow_unverified=True)
    assert rows["x"] == [1, 2, None] and rows["z"] == [None, None, "new"]
    assert "'x', 'z'" in report["warnings"][0]


def test_different_keep_rates_require_weights():
    write_file("a", FIRST | {"sample_weight": [0.5, 1.5]}), write_file("b", SECOND, selection={"rate": 0.125})
    with pytest.raises(UsageError, match="--weighted"):
        merge_files("a", "b")
    assert merge_files("a", "b", weighted=True)[0]["sample_weight"] == pytest.approx([0.25, 0.75, 2])
    assert merge_files("a", "b", allow_unverified=True)[1]["loss"] is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"target": "x"}, "one --target"),
        ({"plan_id": "p2"}, "plan p1 and b under plan p2"),
        ({"plan_id": None}, "b under no plan"),
        ({"columns": SECOND | {"x": ["text"]}}, "'x'"),
        ({"transforms": [{"kind": "pca"}]}, "different meaning"),
        ({"selection": {"rate": -1}}, "keep rate"),
    ],
)
def test_incompatible_files_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        merge_files(write_file("a", FIRST), write_file("b", **{"columns": SECOND, **changes}))


def test_duplicate_rows_are_refused_under_any_name():
    shutil.copy(write_file("a", FIRST), "copy")
    write_file("seed0", FIRST, selection={"input": "f00d"})
    write_file("seed1", SECOND, selection={"input": "f00d"})
    reduce_cli.merge(["a", "seed0"]).save("earlier.parquet")
    for names in [("a", "./a"), ("a", "copy"), ("seed0", "seed1"), ("earlier.parquet", "copy")]:
        with pytest.raises(InputError, match="same rows"):
            merge_files(*names)


def test_empty_files_count_their_input_rows():
    empty = pa.table(FIRST).slice(0, 0)
    rows, report = merge_files(write_file("a", FIRST), write_file("b", empty), write_file("c", empty))
    assert rows == FIRST and report["rows_in"] == 300
