"""Golden files, and corrupt or forged files."""

import io
import json
import re
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pyarrow as pa
import pytest

from reduce_cli import rdz
from reduce_cli.errors import InputError
from reduce_cli.rdz.v1 import FORMAT_1
from reduce_cli.rdz.v2 import FORMAT_2, vocabulary
from tests.rdz.support import (
    METADATA,
    decode_table,
    encode_table,
    generate_quantized,
    list_exact_rows,
)

ROOT = Path(__file__).parents[2]
GOLDEN_PATHS = sorted(ROOT.glob("tests/golden/v*/*.rdz"))
MESSAGE_BY_REFUSED_FILE = {
    "not_rdz": "not an .rdz",
    "cut_short": "truncated",
    "cut_short_and_sealed": "do not fill",
    "flipped_bit": "checksum",
    "trailing_bytes": "do not fill",
    "newer_version": "corrupt",  # a file of format 1 that claims format 2
    "too_many_rows": "claims 1,099,511,627,776 rows",
    "too_many_cells": "decodes to over",
    "too_many_columns": "past its limit",
    "head_past_limit": "past its limit",
    "repeated_long_text": "decodes to over",
    "text_past_limit": "out of range",
    "text_shorter_than_claimed": "zstd",
    "text_not_utf8": "not valid",
    "v2_newer_version": "version 3, newer.*upgrade",
    "v2_trailing_bytes": "wrong length",
    "v2_truncated_with_checksum": "do not decode|wrong length",
    "v2_too_many_columns": "out of range",
    "v2_metadata_too_deep": "metadata is past the limit",
    "v2_codec_of_format_1": "no codec 2",
}


@pytest.mark.parametrize("path", GOLDEN_PATHS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_golden_file_decodes(path):
    expected = pa.ipc.open_stream(path.with_suffix(".arrow").read_bytes()).read_all()
    table = decode_table(path.read_bytes())
    assert table.schema == expected.schema
    assert list_exact_rows(table) == list_exact_rows(expected)


def test_golden_metadata_decodes():
    reader = rdz.Reader(io.BytesIO((ROOT / "tests/golden/v2/metadata.rdz").read_bytes()))
    assert reader.embedded_metadata == json.loads((ROOT / "tests/golden/v2/metadata.json").read_text())


@pytest.mark.parametrize("directory", ["v1", "v2"])
def test_golden_files_cover_every_coding(directory):
    readers = [
        rdz.Reader(io.BytesIO(path.read_bytes())) for path in GOLDEN_PATHS if path.parent.name == directory
    ]
    codings = " ".join(column.coding for reader in readers for column in reader.compute_layout().columns)
    for coding in ("constant", "huffman", "packed", "sorted", "modelled", "one-hot", "derived", "one key"):
        assert coding in codings


@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/golden/refused/*.rdz")), ids=lambda path: path.stem)
def test_invalid_file_is_refused_in_little_memory(path):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=MESSAGE_BY_REFUSED_FILE[path.stem]):
            next(rdz.Reader(io.BytesIO(path.read_bytes())).iter_tables())
        assert tracemalloc.get_traced_memory()[1] < 2**25
    finally:
        tracemalloc.stop()


def test_every_truncation_and_bit_flip_is_refused_on_opening():
    data = encode_table(generate_quantized(80), keep_order=False, metadata=METADATA)
    truncations = [data[:end] for end in range(len(data))]
    flips = [(int.from_bytes(data) ^ 1 << bit).to_bytes(len(data)) for bit in range(8 * len(data))]
    for corrupt_data in (*truncations, *flips):
        with pytest.raises(InputError):
            rdz.Reader(io.BytesIO(corrupt_data))


def test_forged_files_give_a_valid_table_or_one_line_within_resource_limits():
    result = subprocess.run(
        [sys.executable, "-W", "error", "-m", "tests.rdz.fuzz", "25"],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert re.fullmatch(rf"{25 * len(GOLDEN_PATHS)} files, [1-9]\d* refused\n", result.stdout)


@pytest.mark.parametrize(
    ("page", "version"), [("format-1.md", FORMAT_1), ("format.md", FORMAT_2)], ids=["1", "2"]
)
def test_the_specification_prints_the_preset_dictionary(page, version):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    printed = text.split("## The preset dictionary")[1].split("```")[1]
    assert printed.encode().split() == version.text_model.preset_dictionary.replace(b"\xff", b" ").split()


def test_the_specification_lists_the_known_strings_in_order():
    text = (ROOT / "docs/format.md").read_text(encoding="utf-8")
    assert tuple(text.split("### Known strings")[1].split("```")[1].split()) == vocabulary.KNOWN_STRINGS
