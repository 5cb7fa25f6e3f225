"""pandas' nullable dtypes survive every way through the product."""

import pandas as pd
import pytest

import reduce_cli
from tests.data.tables import generate_regression, get_keywords

DTYPES = ["Int32", "UInt8", "Float64", "boolean", "string", "int64[pyarrow]", "str", "float32"]


@pytest.fixture
def frame():
    columns = {dtype: pd.array([1, None, 0], "Int64").astype(dtype) for dtype in DTYPES}
    return pd.DataFrame(columns | {"large": pd.array([2**62 + 1, None, 3], "Int64")})


def test_commands_restore_the_dtypes(frame, reduce, tmp_path):
    frame.to_parquet(tmp_path / "in.parquet")
    reduce.shell("reduce encode in.parquet | reduce decode -o out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), frame)


def test_functions_restore_the_dtypes(frame):
    pd.testing.assert_frame_equal(reduce_cli.decode(reduce_cli.encode(frame).bytes).to_pandas(), frame)


def test_reduction_restores_the_dtypes_of_the_columns_that_it_keeps():
    table = generate_regression(1_000).astype({"b": "Float64", "unrelated": "Float32"})
    table["a"] = (100 * table["a"]).round().astype("Int32")
    sample = reduce_cli.downsample(table, **get_keywords())
    for result in (
        reduce_cli.reduce(table, **get_keywords()),
        reduce_cli.encode(reduce_cli.quantize(sample)),
    ):
        dtypes = result.table.to_pandas().dtypes
        assert "a" in dtypes and dtypes.equals(table.dtypes[dtypes.index])
