"""Renders a report as one HTML page, which has no script and loads no resource."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

lazy import jinja2

from reduce_cli.errors import InputError, create_missing_extra_error
from reduce_cli.reporting.formatting import escape_unprintable
from reduce_cli.reporting.report import Report
from reduce_cli.reporting.summary import describe_run, format_verdict, get_distinct_counts
lazy from reduce_cli.reporting.charts import draw_charts

_TEMPLATE_PATH = Path(__file__).with_name("page.html.jinja")


def render_page(report: Report) -> str:
    """Render `report` as HTML. The same report gives the same text."""
    if not (find_spec("jinja2") and find_spec("matplotlib")):
        raise create_missing_extra_error("The HTML page", "plot")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters |= {"printable": escape_unprintable, "number": _format_number}
    template = environment.from_string(_TEMPLATE_PATH.read_text())
    statistics = _collect_column_statistics(report)
    try:
        return template.render(
            report=report,
            verdict=format_verdict(report),
            summary=describe_run(report),
            charts=list(draw_charts(report)),
            statistics=statistics,
            column_names=dict.fromkeys(name for values in statistics.values() for name in values),
            provenance=_collect_provenance(report).items(),
        )
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        # The schema leaves `stratpca` and `reading` open, and does not bound the numbers.
        raise InputError(f"The report is corrupt ({error!r}); give it as the run wrote it.") from error


def _collect_column_statistics(report: Report) -> dict[str, Mapping[str, float | None]]:
    """Return each statistic by column name, under its table heading."""
    statistics: dict[str, Mapping[str, float | None] | None] = {
        "ξ": report.xi_i,
        "Bins per σ": {name: density for name, density in (report.M_i or {}).items() if density},
        "Distinct values": get_distinct_counts(report),
        "Bytes": {column.name: column.bytes for column in report.columns or ()},
    }
    return {heading: values for heading, values in statistics.items() if values}


def _format_number(value: float | None) -> str:
    return "" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.3g}"


def _collect_provenance(report: Report) -> dict[str, str]:
    values: dict[str, Any] = {
        "Method": report.settings and report.settings.method,
        "Loss basis": report.loss and report.loss.basis,
        "Sampling": report.selection and report.selection.kind,
        "Seed": report.seed,
        "Plan": report.plan_id,
        "Model fits": report.fit_count,
        "Seconds": ", ".join(f"{stage} {seconds:.2f}" for stage, seconds in (report.timings or {}).items()),
        "Versions": ", ".join(f"{name} {version}" for name, version in report.versions.items()),
        "SHA-256": report.artifact.sha256,
    }
    return {label: str(value) for label, value in values.items() if value not in (None, "")}
