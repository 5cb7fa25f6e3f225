"""The manual: its examples run, its links resolve, and it omits no flag, function or report key."""

import re
import shlex
import sys
from pathlib import Path

import pytest

import reduce_cli
from reduce_cli.cli.group import COMMANDS, command_group
from reduce_cli.reporting.report import Report

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE_BLOCK = re.compile(r"^(<!-- not run -->\n)?```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
INVOCATION = re.compile(r"(?<![\w-])reduce ([a-z]+)\b([^|;&#`\n]*)")
for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def get_flags(command_name):
    parameters = command_group.get_command(None, command_name).params
    names = (name for parameter in parameters for name in (*parameter.opts, *parameter.secondary_opts))
    return {name for name in names if name.startswith("-")}


def find_unknown_names(example):
    """Yield the commands and flags in `example` that `reduce` does not have."""
    for command_name, arguments in INVOCATION.findall(example.replace("\\\n", " ")):
        flags = set(re.findall(r"(?<= )--?[a-z][\w-]*", arguments)) - {"--help"}
        yield from flags - get_flags(command_name) if command_name in COMMANDS else [command_name]


def join_runnable_blocks(page, language):
    blocks = CODE_BLOCK.findall(page.read_text())
    return "".join(code for skip_marker, name, code in blocks if name == language and not skip_marker)


@for_each_page
def test_examples_run(page, reduce, tmp_path, sample_data):
    (tmp_path / "sample_data").symlink_to(sample_data)
    # A page's Python blocks build on one another, and on the files of its shell blocks.
    shell, python = join_runnable_blocks(page, "sh"), join_runnable_blocks(page, "python")
    reduce.shell(shell + (shlex.join([sys.executable, "-c", python]) if python else ""))


@for_each_page
def test_examples_use_existing_flags(page):
    blocks = CODE_BLOCK.findall(page.read_text())
    assert not {language for _, language, _ in blocks} & {"bash", "shell", "console"}, "write ```sh"
    examples = [code for _, language, code in blocks if language in ("sh", "make", "crontab")]
    assert not [name for example in examples for name in find_unknown_names(example)]


@pytest.mark.parametrize("command_name", COMMANDS)
def test_help_has_an_example_with_existing_flags(command_name):
    example = command_group.get_command(None, command_name).help.partition("Example")[2]
    assert f"reduce {command_name}" in example
    assert not list(find_unknown_names(example))


def test_unknown_names_are_detected():
    assert list(find_unknown_names("reduce all t --tagret y -o x | reduce shrink")) == ["--tagret", "shrink"]


def test_exactly_the_existing_commands_and_flags_are_documented():
    text = (ROOT / "docs/commands.md").read_text()
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", text, re.MULTILINE))
    assert set(re.findall(r"`(--?[a-z][\w-]*)", first_cells)) == set().union(*map(get_flags, COMMANDS))
    assert not [name for name in COMMANDS if f"`{name}`" not in first_cells]


def test_every_public_python_name_is_documented():
    text = (ROOT / "docs/python.md").read_text()
    assert not [name for name in reduce_cli.__all__ if not re.search(f"`{name}[`(]", text)]


def test_every_report_key_is_documented():
    text = (ROOT / "docs/report.md").read_text()
    assert not [key for key in Report.__struct_fields__ if f"`{key}`" not in text]


@for_each_page
def test_links_resolve(page):
    for path, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", CODE_BLOCK.sub("", page.read_text())
    ):
        linked_path = page.parent / path if path else page
        assert linked_path.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked_path.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
