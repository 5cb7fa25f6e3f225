"""The plan's JSON file."""

import json

import pyarrow as pa
import pytest

from reduce_cli.errors import InputError, ReduceError
from reduce_cli.plans.reader import read_plan
from reduce_cli.plans.type_names import parse_type_name
from tests.plans.support import edit_plan, generate_site_rows, parse_plan, reduce_rows


def iter_entries(value):
    """Yield each container in the JSON `value` with each key, or with the first index of a list."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value[:1]):
        yield value, key
        if isinstance(item, dict | list):
            yield from iter_entries(item)


def test_plan_round_trips_and_its_id_follows_its_content(plan, tmp_path):
    plan.save(tmp_path / "plan.json")
    edit_plan(plan, keep_rate=0.5).save(tmp_path / "edited.json")
    assert read_plan(tmp_path / "plan.json").to_bytes() == plan.bytes
    assert read_plan(tmp_path / "edited.json").id != plan.id


@pytest.mark.parametrize(
    "data_type",
    [
        *(pa.null(), pa.bool_(), pa.uint8(), pa.float16(), pa.large_string(), pa.string_view(), pa.uuid()),
        *(pa.binary(3), pa.date32(), pa.time64("ns"), pa.duration("s"), pa.decimal128(5, 2)),
        *(pa.timestamp("ms"), pa.timestamp("us", "Europe/Paris"), pa.timestamp("s", "+01:00")),
        pa.dictionary(pa.int8(), pa.string(), ordered=True),
    ],
    ids=str,
)
def test_type_name_round_trips(data_type):
    assert parse_type_name(str(data_type)) == data_type


def test_corrupt_plan_is_refused_or_still_applies(plan, tmp_path):
    document, rows, refused_count = parse_plan(plan), generate_site_rows(0, 20), 0
    for container, key in list(iter_entries(document)):
        original = container[key]
        for container[key] in (None, "x", -1e308, [[]]):
            (tmp_path / "plan.json").write_text(json.dumps(document))
            try:
                reduce_rows(rows, tmp_path / "plan.json")
            except ReduceError:
                refused_count += 1
        container[key] = original
    assert refused_count > 150


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"plan_version": 99}', "upgrade"),
        ('{"plan_version": 1}', "corrupt"),
        ('{"plan_version": 2}', "corrupt"),
        ('{"plan_version": 2', "truncated"),
        ("a,b\n1,2\n", "not a plan"),
    ],
)
def test_invalid_file_is_refused(tmp_path, content, message):
    (tmp_path / "plan.json").write_text(content)
    with pytest.raises(InputError, match=message):
        read_plan(tmp_path / "plan.json")
