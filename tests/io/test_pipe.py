"""The stream between stages, and the metadata that it carries."""

import io
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from reduce_cli.errors import InputError
from reduce_cli.io import Source, open_source
from reduce_cli.io.formats import PIPE_MAGIC
from reduce_cli.io.metadata import parse_metadata
from reduce_cli.io.pipe import read_stream
from reduce_cli.metadata import Loss, RunMetadata
from reduce_cli.rdz import TwoPointCodebook
from tests.io.support import serialize

TABLE = pa.table({"x": [1.0, 2.0], "y": [3, 4]})
METADATA = RunMetadata(rows_in=5, loss=Loss(upper=math.inf), timings={"quantize": 1.0})
SOURCE = replace(
    Source.from_table(TABLE, METADATA, Source.from_table(pa.table({"x": [1.2345]}))),
    codebooks={
        "x": TwoPointCodebook(pa.array([1.0]), pa.array([2.0]), np.array([5], np.uint8)),
        "y": TwoPointCodebook(pa.array([3]), pa.array([4])),
    },
)


def test_pipe_carries_metadata_reference_rows_and_codebooks():
    received = read_stream(io.BytesIO(serialize(SOURCE, "pipe")))
    assert received.metadata == METADATA
    assert received.read_table().equals(TABLE)
    assert received.reference_rows.read_table().equals(SOURCE.reference_rows.read_table())
    codebook = received.codebooks["x"]
    assert (codebook.low.to_pylist(), codebook.high.to_pylist(), list(codebook.high_sixteenths)) == (
        [1],
        [2],
        [5],
    )
    assert received.codebooks["y"].high_sixteenths is None
    assert list(received.select_columns(["y"]).codebooks) == ["y"]


def test_parquet_carries_only_the_metadata(open_content):
    source = open_content(serialize(SOURCE, "parquet"))
    assert (source.metadata, source.reference_rows, source.codebooks) == (
        METADATA.replace(timings=None),
        None,
        {},
    )


def test_every_truncation_and_flipped_bit_is_refused():
    stream = serialize(replace(SOURCE, codebooks={"y": SOURCE.codebooks["y"]}), "pipe")
    truncated = [stream[:size] for size in range(len(stream))]
    flipped = [
        stream[:index] + bytes([stream[index] ^ 1 << index % 8]) + stream[index + 1 :]
        for index in range(len(PIPE_MAGIC), len(stream))
    ]
    for corrupt in (*truncated, *flipped, stream + stream):
        with pytest.raises(InputError):
            read_stream(io.BytesIO(corrupt))


def test_stream_of_an_earlier_release_opens():
    directory = Path(__file__).parents[1] / "golden" / "0.3.1"
    source = open_source(directory / "downsampled.pipe")
    assert source.read_table().equals(open_source(directory / "downsampled.parquet").read_table())
    assert source.metadata.settings.task == "regression"


def test_metadata_may_hold_non_finite_literals():
    loss = parse_metadata(b'{"loss": {"estimate": NaN, "upper": Infinity}, "unknown": 1}').loss
    assert math.isnan(loss.estimate) and loss.upper == math.inf


@pytest.mark.parametrize(
    "data", [b"{", b"[]", b'{"settings": "all"}', b'{"rows_in": -1}', b"[" * 100_000], ids=len
)
def test_corrupt_metadata_is_refused(data):
    with pytest.raises(InputError, match="metadata .* is corrupt"):
        parse_metadata(data)
