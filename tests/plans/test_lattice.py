"""The evenly spaced bins of plans for tree ensembles, and how a plan stores them."""

from decimal import Decimal

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from reduce_cli.data.columns import convert_to_numbers
from reduce_cli.data.statistics import ColumnStatistics
from reduce_cli.plans.plan import PlanColumn
from reduce_cli.quantization.lattice import LatticeFamily, estimate_cell_distortion
from reduce_cli.quantization.quantizers import BinQuantizer
from tests.plans.support import create_plan, parse_plan

NORMAL = np.random.default_rng(0).standard_normal(2_000)
COLUMNS = {
    "continuous": pa.array(NORMAL),
    "tenths": pa.array((1_000 + 10 * NORMAL).round(1)),
    "float32": pa.array((100 * NORMAL).round(2), pa.float32()),
    "float16": pa.array((NORMAL + 100).astype(np.float16)),
    "mostly_zero": pa.array(np.maximum(NORMAL, 0) ** 3),
    "tiny": pa.array(NORMAL * 1e-200),
    "huge": pa.array(NORMAL * 1e200),
    "uint8": pa.array(np.clip(128 + 60 * NORMAL, 0, 255).astype(np.uint8)),
    "offset_integers": pa.array((1e9 + 20 * NORMAL).astype(np.int64)),
    "decimal": pa.array([Decimal(f"{value:.2f}") for value in NORMAL]),
    "date": pa.array((19_000 + 300 * NORMAL).astype(np.int32), pa.date32()),
}


def describe_column(column):
    return ColumnStatistics.from_numbers(convert_to_numbers(column), column.type)


@pytest.mark.parametrize("is_target", [False, True])
@pytest.mark.parametrize("name", COLUMNS)
def test_every_lattice_is_valid_in_a_plan(name, is_target):
    column = pa.chunked_array([COLUMNS[name]])
    numbers, curve = (
        convert_to_numbers(column),
        LatticeFamily(describe_column(column), lambda _: 0, is_target).build_rd_curve(),
    )
    assert len(curve) > 5
    for quantizer in (point.quantizer for point in curve[::3]):
        stored = PlanColumn(name=name, type=str(column.type)).replace_quantizer(quantizer)
        restored = msgspec.json.decode(msgspec.json.encode(stored), type=PlanColumn)
        restored.validate_bins()
        assert restored.quantizer == quantizer
        decoded = convert_to_numbers(quantizer.quantize_column(column))
        assert (quantizer.find_bins(decoded)[0] == quantizer.find_bins(numbers)[0]).all()
        assert len(np.unique(decoded)) <= len(quantizer.values)
        if is_target or name == "mostly_zero":
            assert (np.sign(decoded) == np.sign(numbers)).all()


def test_lattice_takes_one_entry_in_a_plan():
    curve = LatticeFamily(describe_column(COLUMNS["tenths"]), lambda _: 0).build_rd_curve()
    assert {len(PlanColumn(name="x").replace_quantizer(point.quantizer).bins) for point in curve} == {1}


@pytest.mark.parametrize(("edge", "expected"), [(500, 0), (498, 2 / 3), (450, 1)])
def test_distortion_counts_the_rows_that_cross_a_threshold(edge, expected):
    """Joining any cells across 500 costs 1. The cells beside it have 4 rows each."""
    column = describe_column(pa.array(np.arange(1_000.0)))
    column.__dict__["cell_edges"] = np.arange(0, 1_001, 4.0)
    is_above = column.cell_edges[:-1] >= 500
    quantizer = BinQuantizer(lower=(0, edge), upper=(edge - 1, 999), values=(0, edge))
    distortion = estimate_cell_distortion(column, np.outer(~is_above, is_above).astype(float), quantizer)
    assert distortion == pytest.approx(expected, abs=0.35) and (distortion > 0) == (edge != 500)


def test_tree_plan_has_a_lattice_for_a_slope_and_an_edge_at_a_threshold():
    rng = np.random.default_rng(0)
    slope, step = rng.uniform(0, 100, (2, 3_000)).round(1)
    y = slope / 20 + 10 * (step >= 37) + rng.standard_normal(3_000)
    plan = create_plan(
        pd.DataFrame({"slope": slope, "step": step, "y": y}), 100_000, learner="lightgbm", alpha=0.05
    )
    columns = {column["name"]: msgspec.convert(column, PlanColumn) for column in parse_plan(plan)["columns"]}
    assert len(columns["slope"].bins) == 1 and len(columns["slope"].quantizer.values) > 10
    assert len(set(columns["step"].quantizer.find_bins(np.array([36.5, 37.5]))[0])) == 2
