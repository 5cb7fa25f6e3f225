"""Converts the plans that release 0.3.1 wrote."""

from typing import Annotated

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Meta

from reduce_cli.io.metadata import parse_metadata
from reduce_cli.metadata import Document, Loss, Record
from reduce_cli.plans.drift.baseline import DriftBaseline, Scale
from reduce_cli.plans.drift.checks import INTERDECILE_DEVIATIONS
from reduce_cli.plans.loss_model import LossModel
from reduce_cli.plans.plan import Plan, PlanColumn, compute_plan_id
from reduce_cli.plans.type_names import parse_type_name
from reduce_cli.quantization.quantizers import BinQuantizer
from reduce_cli.reporting.serialization import convert_to_json_value


class _Column(Record, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    type: str
    spread: Annotated[float, Meta(ge=0)] | None = None  # the interdecile range
    error: float | None = None
    bins: tuple[tuple[float, float, float], ...] = ()  # the first number, the last, and their replacement
    constant: bool = False


class _Plan(Record, frozen=True, kw_only=True):
    settings: Document
    expected_rows: Annotated[int, Meta(ge=1, le=2**63 - 1)]
    keep_rate: Annotated[float, Meta(gt=0, le=1)]
    loss: Document
    notes: tuple[str, ...]
    classes: tuple[str, ...] | None
    dropped_columns: tuple[str, ...]
    unused_columns: tuple[str, ...]
    transforms: tuple[Document, ...]
    columns: tuple[_Column, ...]


def convert_version_1(document: Document) -> Plan:
    """Convert the JSON `document` of a version 1 plan. The result keeps its id."""
    stored = msgspec.convert(document, _Plan)
    settings, loss = (
        parse_metadata({"settings": stored.settings}).settings,
        msgspec.convert(stored.loss, Loss),
    )
    assert settings is not None
    converted: Document = {
        "settings": settings,
        "loss": loss,
        "loss_model": LossModel.from_version_1(
            stored.expected_rows, stored.keep_rate, settings.alpha, loss.upper
        ),
        "columns": tuple(map(_convert_column, stored.columns)),
        "version_1_id": compute_plan_id(convert_to_json_value(stored)),
    }
    return Plan(**msgspec.structs.asdict(stored) | converted)


def _convert_column(stored: _Column) -> PlanColumn:
    """Version 1 has no frequencies, so the checks for missing and stuck values are off."""
    column = PlanColumn(name=stored.name, type=stored.type)
    if stored.constant:
        return column.replace(baseline=DriftBaseline(kind="constant", ignored=("missing",)))
    if not stored.bins:
        return column
    lower, upper, values = zip(*stored.bins, strict=True)
    column = column.replace_quantizer(BinQuantizer(lower=lower, upper=upper, values=values))
    if not stored.spread or pa.types.is_temporal(parse_type_name(stored.type)):
        return column
    center, deviation = float(np.median(values)), stored.spread / INTERDECILE_DEVIATIONS
    scale = Scale(
        center=center,
        deviation=deviation,
        low=(lower[0] - center) / deviation,
        high=(upper[-1] - center) / deviation,
    )
    return column.replace(
        baseline=DriftBaseline(kind="measurement", scale=scale, ignored=("missing", "stuck", "spike"))
    )
