"""Tables and round trips that the tests and the golden files share."""

import datetime
import io
import zlib
from decimal import Decimal

import numpy as np
import pyarrow as pa

from reduce_cli import rdz

METADATA = {"settings": {"target": "y", "task": "regression"}, "rows_in": 12345}


def encode_table(table, **options):
    sink = io.BytesIO()
    rdz.write_tables([table], table.schema, sink, **options)
    return sink.getvalue()


def decode_table(data):
    reader = rdz.Reader(io.BytesIO(data))
    return pa.concat_tables([pa.Table.from_batches([], reader.schema), *reader.iter_tables()])


def append_checksum(body):
    return body + zlib.crc32(body).to_bytes(4, "little")


def list_exact_rows(table):
    """List the rows as text that tells NaN payloads and the two zeros apart."""
    columns = []
    for column in table.columns:
        arrow_type = column.type
        if pa.types.is_floating(arrow_type) or (
            pa.types.is_temporal(arrow_type) and arrow_type.bit_width <= 64
        ):
            column = column.combine_chunks().view(pa.type_for_alias(f"int{arrow_type.bit_width}"))
        columns.append(map(repr, column.to_pylist()))
    return list(zip(*columns, strict=True))


def assert_round_trip(table, expected=None, **options):
    """Check that `table` decodes to `expected`, by default itself. Return the file's layout."""
    sink = io.BytesIO()
    layout = rdz.write_tables([table], table.schema, sink, **options)
    decoded = decode_table(sink.getvalue())
    assert decoded.schema == table.schema
    arrange = list if options.get("keep_order", True) else sorted
    assert arrange(list_exact_rows(decoded)) == arrange(
        list_exact_rows(table if expected is None else expected)
    )
    assert rdz.Reader(sink).compute_layout() == layout
    assert layout.header_bytes + sum(column.bytes for column in layout.columns) == len(sink.getvalue())
    return layout


def generate_every_type(row_count=60):
    floats = [0.0, -0.0, float("nan"), float("inf"), -float("inf"), 12.5, -0.037, None]
    texts = ["", "é", "a\0b", "NA", None]
    binaries = [b"", b"\xff\0", None]
    integers = [np.dtype(f"{sign}{width}") for sign in "iu" for width in (1, 2, 4, 8)]
    pools = [
        pa.array([*floats, 1e300, 5e-324, 1e9 + 1e-3]),
        pa.array([3.0, 25.0, 140.0, 1200.0, 99000.0, 4e6, 7e9]),
        pa.array(floats, pa.float32()),
        pa.array(np.array(floats[:-1], np.float16)),
        pa.array(np.array([0x7FF8000000000001, 0xFFF8000000000000], np.uint64).view(np.float64)),
        *(pa.array([np.iinfo(t).min, np.iinfo(t).max, 1, None], pa.from_numpy_dtype(t)) for t in integers),
        pa.array([True, False, None]),
        pa.nulls(1),
        pa.array([None], pa.float64()),
        pa.array([None], pa.string()),
        *(pa.array(texts, t) for t in (pa.string(), pa.large_string(), pa.string_view())),
        *(pa.array(binaries, t) for t in (pa.binary(), pa.large_binary(), pa.binary_view())),
        pa.array([b"abcd", b"\0\0\0\0", None], pa.binary(4)),
        pa.array([Decimal("1.25"), Decimal("-3.50"), None], pa.decimal128(9, 2)),
        pa.array([Decimal(10**30), Decimal(-1), None], pa.decimal128(38, 0)),
        pa.array([Decimal("-0.001"), Decimal(7)], pa.decimal256(50, 3)),
        *(pa.array([datetime.date(2020, 2, 29), None], t) for t in (pa.date32(), pa.date64())),
        pa.array([0, -1, 2**62, None], pa.timestamp("ns", "Europe/Oslo")),
        *(pa.array([0, 5, None], t) for t in (pa.timestamp("s"), pa.time32("ms"), pa.time64("us"))),
        pa.array([-5, 7], pa.duration("ms")),
        pa.array([(1, 2, 3), None], pa.month_day_nano_interval()),
        pa.array([b"0123456789abcdef", None], pa.uuid()),
        pa.array(texts).dictionary_encode(),
        pa.array([3, 1, None]).dictionary_encode(),
        pa.DictionaryArray.from_arrays(pa.array([2, 0, 1, None], "i1"), ["low", "mid", "high"], ordered=True),
    ]
    rng = np.random.default_rng(0)
    columns = [pa.concat_arrays([p.slice(i, 1) for i in rng.integers(len(p), size=row_count)]) for p in pools]
    return pa.table(columns, names=[f"c{i}" for i in range(len(columns))])


def generate_quantized(row_count, seed=0):
    """Imitate a reduced table: correlated columns, a one-hot group, derived columns and a constant."""
    rng = np.random.default_rng(seed)
    a, b, noise = rng.normal(size=(3, row_count))
    site, kind = rng.integers(20, size=row_count), rng.integers(4, size=row_count)
    return pa.table(
        {
            "x1": np.round(a * 2) / 2 + 0.0,
            "x2": np.round(a + b).astype(np.int32),
            "x5": np.round(a * b) * 100 + 0.0,
            **{f"kind{k}": (kind == k).astype(np.int8) for k in range(3)},
            "fraction1": site // 2 * 0.125,
            "fraction2": (site + 1) % 20 // 2 * 0.125,
            "fraction3": np.minimum(site, 17),
            "region": np.array(["north", "south", "east"])[kind % 3],
            "hot": a > 0.25,
            "unit": np.full(row_count, "kW"),
            "y": np.round(4 * a + 2 * b + 3 * (kind == 1) * a + noise / 4) + 0.0,
        }
    )


def generate_binned(row_count, seed=0):
    """Generate a collapsed table and its codebooks, with every way of storing a bin."""
    rng = np.random.default_rng(seed)
    edges = np.array([-20, -5, 0, 2.5, 10, 40, 100, 350])
    points = {
        "adjacent": (edges[:-1], np.round(edges[1:] - 0.01, 2), pa.float64()),
        "tight": ([0.37, 1.5, 2.0, 7.25], [1.2, 1.99, 5.5, 91.0], pa.float32()),
        "irrational": (np.sqrt([2, 5, 11]), [np.sqrt(3), 3.0, np.sqrt(12)], pa.float64()),
        "integer": ([-128, 0, 10, 50], [-1, 9, 49, 127], pa.int8()),
        "unsigned": ([1, 2**63 - 5, 2**63 + 9], [5, 2**63 + 1, 2**64 - 1], pa.uint64()),
        "time": ([0, 3600_000], [3599_000, 7199_000], pa.timestamp("ms", "UTC")),
        "decimal": (
            [Decimal("1.00"), Decimal("2.50")],
            [Decimal("2.49"), Decimal("9.99")],
            pa.decimal128(9, 2),
        ),
        "wide": ([Decimal(1), Decimal(10)], [Decimal(9), Decimal(10**30)], pa.decimal128(38, 0)),
    }
    exact_values = {"adjacent": [float("nan"), 1.0, 999.0, None], "tight": [6.0], "integer": [5, None]}
    columns, codebooks = {"label": rng.choice(["a", "b"], row_count)}, {}
    for name, (low, high, arrow_type) in points.items():
        sixteenths = np.array([0, 16, 3, 12]) if name == "tight" else None
        codebooks[name] = rdz.TwoPointCodebook(
            pa.array(low, arrow_type), pa.array(high, arrow_type), sixteenths
        )
        values = pa.array([*low, *exact_values.get(name, [])], arrow_type)
        columns[name] = values.take(rng.integers(len(values), size=row_count))
    return pa.table(columns), codebooks
