import json

import jsonschema
import numpy as np
import pytest

import reduce_cli
from reduce_cli.errors import InputError
from reduce_cli.reporting.report import parse_report
from reduce_cli.reporting.schema import SCHEMA_PATH, generate_schema
from reduce_cli.reporting.serialization import serialize_json
from tests.reporting.reports import RELEASED_REPORT_PATHS, load_released_report


def test_shipped_schema_is_current():
    assert json.loads(SCHEMA_PATH.read_text()) == generate_schema(), (
        "run python -m reduce_cli.reporting.schema"
    )


@pytest.mark.parametrize("path", RELEASED_REPORT_PATHS, ids=lambda path: path.name)
def test_released_report_is_valid_and_keeps_its_keys(path):
    released = json.loads(path.read_text())
    jsonschema.Draft202012Validator(generate_schema()).validate(released)
    document = parse_report(path.read_bytes(), path.name).to_document()
    assert released.keys() <= document.keys()
    for key in ("target", "learner", "alpha", "loss", "columns", "xi_i", "plan", "artifact"):
        assert document[key] == released[key]


def test_compression_rates_follow_the_paper(sample_data):
    result = reduce_cli.encode(sample_data / "pumps.csv", codec="huffman")
    report, size = result.report, len(result.bytes)
    assert report["compression_rate"] == (sample_data / "pumps.csv").stat().st_size / size
    assert report["compression_rate_float64"] == report["C_D"] * report["C_Q"] == 4000 * 9 * 8 / size
    assert report["loss"] is report["learner"] is None and str(sample_data) not in json.dumps(report)


def test_report_of_a_run_has_every_key_and_is_valid(sample_data):
    table = reduce_cli.read(sample_data / "pumps.csv")[:600]
    report = reduce_cli.reduce(
        table, target="power", learner="linear", alpha=0.1, metric="mae", seed=3
    ).report
    jsonschema.validate(report, generate_schema())
    assert report.keys() == generate_schema()["properties"].keys()
    derived = [report[key] for key in ("target", "task", "learner", "metric", "alpha", "seed")]
    assert derived == ["power", "regression", ["linear"], "mae", 0.1, 3]
    assert report["baseline_error"] < report["constant_error"] and report["fit_count"] > 0
    assert [(pair["target"], pair["learner"]) for pair in report["losses"]] == [("power", "linear")]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bytes_out": "<b>"}, "corrupt"),
        ({"report_version": 2}, "upgrade"),
        ({"report_version": None}, "not a report"),
    ],
)
def test_invalid_report_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        parse_report(serialize_json(load_released_report("linear.rdz").to_document() | changes), "t.json")


def test_serialized_json_is_strict():
    value = frozendict(
        a=np.array([[1.5, np.nan]]), b=(np.int64(2), float("inf")), c={}, é={'"': {"x": [None]}}
    )
    expected = {"a": [[1.5, None]], "b": [2, None], "c": {}, "é": {'"': {"x": [None]}}}
    assert json.loads(serialize_json(value), parse_constant=pytest.fail) == expected
