"""Help, completion, and the parsing of flags."""

import subprocess
import sys
from dataclasses import fields

import click
import pytest
from click.testing import CliRunner

from reduce_cli.api.keywords import COMMAND_KEYWORDS, FIELD_NAMES
from reduce_cli.cli import values
from reduce_cli.cli.group import COMMANDS, command_group
from reduce_cli.config import Settings
from reduce_cli.io import ReadOptions

SETTING_NAMES = {field.name for field in fields(Settings)}


def get_parameter_names(command_name):
    return {parameter.name for parameter in command_group.get_command(None, command_name).params}


def parse_flags(command_name, *args):
    return command_group.get_command(None, command_name).make_context(command_name, list(args)).params


def test_every_setting_has_a_flag():
    flags = set().union(*map(get_parameter_names, COMMANDS))
    assert SETTING_NAMES - flags == {"explicit_fields", "target_tasks"}


@pytest.mark.parametrize("command_name", COMMAND_KEYWORDS)
def test_python_keywords_are_the_flags_of_the_command(command_name):
    known_names = SETTING_NAMES | {field.name for field in fields(ReadOptions)} | {"test"}
    keywords = {FIELD_NAMES.get(keyword, keyword) for keyword in COMMAND_KEYWORDS[command_name]}
    assert keywords == get_parameter_names(command_name) & known_names


def test_help_lists_every_flag_once_with_the_papers_apart():
    text = CliRunner().invoke(command_group, ["all", "--help"]).output
    for parameter in command_group.get_command(None, "all").params[1:]:
        assert text.count(f"\n  {parameter.opts[0]} ") + text.count(f"\n  {parameter.opts[0]}, ") >= 1
    main_sections, paper_section = text.split("The papers' methods:")
    assert "\n  --alpha" in main_sections and "\n  --n0" in paper_section and "--n0" not in main_sections


def test_python_module_is_the_same_command(reduce):
    assert subprocess.check_output([sys.executable, "-m", "reduce_cli", "--help"]) == reduce("--help").stdout


@pytest.mark.parametrize(
    ("words", "expected"), [("--metric m", [b"plain,mse", b"plain,mae"]), ("--learner x", [b"plain,xgboost"])]
)
def test_shell_completion(reduce, words, expected):
    request = {"_REDUCE_COMPLETE": "bash_complete", "COMP_WORDS": f"reduce all {words}", "COMP_CWORD": "3"}
    assert reduce(env=request).stdout.split() == expected


def test_targets_and_inputs_accumulate():
    flags = parse_flags("all", "a.csv", "s3://bucket/b.csv", "--target", "y", "--target", "z")
    assert (flags["input"], flags["targets"]) == (("a.csv", "s3://bucket/b.csv"), ("y", "z"))


@pytest.mark.parametrize("flag", ["--weight", "--group", "--time", "--metric"])
def test_second_value_of_a_single_valued_flag_is_refused(flag):
    assert parse_flags("all", flag, "a", flag, "a")[flag[2:]] == "a"
    with pytest.raises(click.BadParameter, match="one value"):
        parse_flags("all", flag, "a", flag, "b")


def test_fractions_and_sizes():
    assert [values.parse_fraction(text) for text in ("0.07", "7%", "0.5 %")] == [0.07, 0.07, 0.005]
    assert [values.parse_size(text) for text in ("500", "1.5KB", "2m", "1GiB")] == [
        500,
        1500,
        2_000_000,
        2**30,
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("5", 5),
        ("1e-3", 0.001),
        ("huber", "huber"),
        ("false", False),
        ("None", None),
        ('"5"', "5"),
        ("[1, null, true]", [1, None, True]),
        ('{"fraud": 4, "a=b": [0]}', {"fraud": 4, "a=b": [0]}),
        ("(4, 2)", (4, 2)),
        ("{0: 1, 1: 5}", {0: 1, 1: 5}),
    ],
)
def test_parameter_values(text, expected):
    assert parse_flags("all", "--param", f"key={text}")["params"] == {"key": expected}


@pytest.mark.parametrize("args", [("--param", "hidden"), ("--param", "key={a:1}"), ("--escape", "ab")])
def test_malformed_values_are_refused(args):
    with pytest.raises(click.BadParameter):
        parse_flags("all", *args)
