"""Write the golden files of the current format: `python -m tests.golden.make`.

`vN/NAME.rdz` must decode to `vN/NAME.arrow`, and each file in `refused/` must be refused. Existing files are
never rewritten, since they stand for the files that users hold.
"""

import json
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa

from reduce_cli import rdz
from reduce_cli.rdz.common import packed
from reduce_cli.rdz.common.bits import BitWriter
from reduce_cli.rdz.common.framing import CHECKSUM_BYTES, SIGNATURE, encode_varint
from reduce_cli.rdz.v2 import VERSION, metadata, splitting
from reduce_cli.rdz.v2.context import codec
from tests.rdz.support import (
    METADATA,
    append_checksum,
    decode_table,
    encode_table,
    generate_binned,
    generate_every_type,
    generate_quantized,
)

DIRECTORY = Path(__file__).parent
FULL_METADATA = {
    "settings": {
        "target": "y", "task": "classification", "other_targets": {"x1": "regression"}, "alpha": 0.03,
        "learners": ["lightgbm", "models:build"], "params": {"hidden": 5, "depth": -1, "tags": [None, False]},
        "metric": "auc", "keep": ["region"], "seed": 2**70, "keep_order": True,
    },
    "loss": {"upper": 0.0187, "confidence": 0.95},
    "rows_in": 120_000,
    "selection": {"kind": "balanced", "rate": 1.0, "leaves": True, "input": "00e8424819e78941"},
    "dropped_columns": ["noise", "é"],
    "transforms": [{"kind": "pca", "columns": ["noise"], "mean": [-1346.708], "loadings": [[0.25, 1e-30]]}],
    "plan_id": "27ed9e65def2",
    "family_id": "abcdef0",
    "revision": 2,
}  # fmt: skip


def generate_interacting(row_count):
    """Generate columns that need contexts of several parts, hashed slots and the previous row."""
    rng = np.random.default_rng(0)
    site, machine = rng.integers(30, size=(2, row_count)) ** 2 // 30
    part = rng.integers(200, size=(30, 30))[site, machine] + (rng.random(row_count) < 0.1)
    level = np.cumsum(rng.integers(-1, 2, size=row_count))
    return pa.table(
        {"site": site, "machine": machine, "part": part, "level": level, "load": level // 2 + site}
    )


def iter_valid_files():
    table = generate_quantized(600)
    binned, codebooks = generate_binned(200)
    yield "types", encode_table(generate_every_type())
    yield "empty", encode_table(generate_every_type().slice(0, 0))
    yield "metadata", encode_table(table.slice(0, 3), metadata=FULL_METADATA)
    yield "huffman", encode_table(table, codec="huffman", metadata=METADATA)
    yield "context_set", encode_table(generate_quantized(2000), keep_order=False, seed=7, metadata=METADATA)
    yield "context_in_order", encode_table(table, codec="context")
    yield "interactions_set", encode_table(generate_interacting(2500), keep_order=False)
    yield "interactions_in_order", encode_table(generate_interacting(2500))
    yield (
        "two_point",
        encode_table(rdz.expand_table(binned, codebooks, 0), codebooks=codebooks, keep_order=False, seed=3),
    )
    yield "long_text", encode_table(pa.table({"id": [f"order-{i * i:09}" for i in range(600)]}))
    yield "packed_set", encode_table(table, codec="packed", keep_order=False)
    with mock.patch.object(packed, "_MIN_PREDICTED_ROWS", 600):
        yield "packed_in_order", encode_table(table, codec="packed")
    with mock.patch.object(codec, "_MIN_PARALLEL_CELLS", 0):
        yield "context_separate", encode_table(table, keep_order=False)
    with mock.patch.object(splitting, "MAX_BLOCK_ROWS", 25):
        yield "three_blocks", encode_table(generate_every_type())


def iter_refused_files():
    body = encode_table(generate_quantized(40), codec="context")[:-CHECKSUM_BYTES]
    yield "v2_newer_version", append_checksum(SIGNATURE + b"\3" + body[4:])
    yield "v2_trailing_bytes", append_checksum(body + b"\0")
    yield "v2_truncated_with_checksum", append_checksum(body[:-9])
    writer = BitWriter()
    writer.write_golomb(2**30, 3)
    schema_data = writer.to_bytes()
    yield (
        "v2_too_many_columns",
        append_checksum(SIGNATURE + b"\2" + encode_varint(len(schema_data)) + schema_data),
    )
    with mock.patch.object(metadata, "MAX_DEPTH", 100):
        yield (
            "v2_metadata_too_deep",
            encode_table(pa.table({"a": [1]}), metadata={"a": json.loads("[" * 90 + "]" * 90)}),
        )
    with mock.patch.object(packed.PackedCodec, "id", 2):
        yield "v2_codec_of_format_1", encode_table(generate_quantized(40), codec="packed")


def main():
    valid_directory = DIRECTORY / f"v{VERSION}"
    for directory, files in (
        (valid_directory, iter_valid_files()),
        (DIRECTORY / "refused", iter_refused_files()),
    ):
        directory.mkdir(exist_ok=True)
        for name, data in files:
            path = directory / f"{name}.rdz"
            if path.exists():
                continue
            path.write_bytes(data)
            if directory is valid_directory:
                table, options = decode_table(data), pa.ipc.IpcWriteOptions(compression="zstd")
                with pa.ipc.new_stream(path.with_suffix(".arrow"), table.schema, options=options) as writer:
                    writer.write_table(table)
            if name == "metadata":
                path.with_suffix(".json").write_text(json.dumps(FULL_METADATA) + "\n")


if __name__ == "__main__":
    main()
