"""Reads a plan of any version, from its own file or from a report."""

import json

import msgspec
import pyarrow as pa

from reduce_cli.errors import InputError, ReduceError, UsageError
from reduce_cli.io.inputs import PathLike, open_input
from reduce_cli.metadata import Document
from reduce_cli.plans.plan import PLAN_VERSION, Plan
from reduce_cli.plans.version_1 import convert_version_1


def read_plan(path: PathLike) -> Plan:
    """Read the file at `path`, which `reduce plan` wrote or which is the report of an earlier run."""
    with open_input(path) as file:
        try:
            document = json.loads(file.read()) if file.prefix.lstrip().startswith(b"{") else {}
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not JSON, or is truncated; copy it again.") from error
    if "report_version" in document:
        document = _extract_plan(document, path)
    version = document.get("plan_version")
    if not isinstance(version, int):
        raise InputError(f"{path} is not a plan; give the JSON file of `reduce plan`, or a run's report.")
    if version not in (1, PLAN_VERSION):
        raise InputError(
            f"{path} has plan_version {version}, and this program reads 1 to {PLAN_VERSION}; "
            "upgrade reduce-tables."
        )
    try:
        plan = (
            convert_version_1(document)
            if version == 1
            else msgspec.convert(document | {"version_1_id": None}, Plan)
        )
        plan.validate_content()
    except (TypeError, ValueError, ArithmeticError, RecursionError, pa.ArrowException, ReduceError) as error:
        cause = str(error).partition(";")[0]
        raise InputError(f"The plan {path} is corrupt ({cause}); copy it or create it again.") from error
    return plan


def _extract_plan(report: Document, path: PathLike) -> Document:
    if isinstance(plan := report.get("plan"), dict):
        return plan
    if plan_id := report.get("plan_id"):
        raise UsageError(f"The report {path} only names its plan, {plan_id}; give that plan's own file.")
    raise UsageError(
        f"The report {path} holds no plan; give that of a plain `reduce all`, or use `reduce plan`."
    )
