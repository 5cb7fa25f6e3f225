"""The page's charts. Each function draws one and returns its caption, or None if the report has no data."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reduce_cli.metadata import CurveFit, CurvePoint
from reduce_cli.reporting.axes import (
    BLUE,
    FIGURE_SIZE_INCHES,
    GREY,
    MAX_BAR_COUNT,
    TEXT_COLOR,
    configure_log_axis,
    configure_loss_axis,
    draw_bars,
    format_percent_tick,
    label_rows,
)
from reduce_cli.reporting.formatting import escape_unprintable, format_percent, format_size
from reduce_cli.reporting.report import Report
from reduce_cli.reporting.summary import get_distinct_counts

# As many as stay legible at the figure's width
MAX_COMPONENT_COUNT = 10
MAX_EIGENVALUE_COUNT = 40
_STYLE: frozendict[Any, Any] = frozendict(
    {
        "text.parse_math": False,  # "$" in a column name is literal
        "svg.fonttype": "none",  # the browser has fonts for every script
        "font.size": 10.5,
        "legend.frameon": False,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": GREY,
        "text.color": TEXT_COLOR,
    }
)


@dataclass(frozen=True)
class Chart:
    title: str
    svg: str
    caption: str


def draw_charts(report: Report) -> Iterator[Chart]:
    """Yield each chart that `report` has data for."""
    for title, draw_chart in _CHART_FUNCTIONS.items():
        with matplotlib.rc_context(), warnings.catch_warnings():
            matplotlib.rcdefaults()  # the user's style could require TeX
            matplotlib.rcParams.update({**_STYLE, "svg.hashsalt": title})
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure = Figure(FIGURE_SIZE_INCHES, layout="constrained")
            caption = draw_chart(figure.add_subplot(), report)
            chart = Chart(title, _render_svg(figure), caption) if caption else None
        if chart:
            yield chart


def _render_svg(figure: Figure) -> str:
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    svg = buffer.getvalue()
    # Every figure numbers its groups from one, but the ids of a page must be unique.
    return re.sub(r'<g id="[\w.]+_\d+"', "<g", svg[svg.index("<svg") :])


def _draw_learning_curve(axes: Axes, report: Report) -> str | None:
    if (curve := report.learning_curve) is None:
        return None
    row_counts, errors = _convert_curve_points(curve.points)
    if len(row_counts) < 2:
        return None
    fit = curve.fit or CurveFit()
    gamma = np.array(fit.gamma, float)
    has_asymptote = bool(fit.gamma and curve.flattens)
    reference = gamma[0] if has_asymptote else curve.reference_mse or errors[row_counts.argmax()]
    if not reference > 0:
        return None
    axes.plot(row_counts, errors / reference - 1, "o", color=BLUE, markersize=4.5, label="measured", zorder=3)
    fit_row_counts, fit_errors = _convert_curve_points(fit.points)
    if fit.gamma:
        fit_row_counts = np.geomspace(row_counts.min(), row_counts.max(), 200)
        fit_errors = np.polyval(gamma[::-1], 1 / fit_row_counts)
    if len(fit_errors):
        axes.plot(fit_row_counts, fit_errors / reference - 1, color=BLUE, label="fit")
    if report.n_min:
        axes.axvline(report.n_min, color=TEXT_COLOR, linestyle=":", label=f"n_min = {report.n_min:,}")
    configure_log_axis(axes, "Training rows")
    configure_loss_axis(axes, curve.margin)
    reference_name = "the fit's asymptote γ0" if has_asymptote else "the model of the most rows"
    return f"Error on unseen rows, as an increase over {reference_name} ({reference:.4g})."


def _convert_curve_points(points: Sequence[CurvePoint]) -> np.ndarray:
    """Return the row counts and the errors of `points`, with shape (2, point count)."""
    pairs = [(point.rows, point.mse) for point in points if point.mse is not None]
    return np.array(pairs, float).reshape(-1, 2).T


def _draw_candidates(axes: Axes, report: Report) -> str | None:
    candidates = [record for record in report.candidates or () if None not in (record.loss, record.upper)]
    if not candidates or report.alpha is None:
        return None
    has_sizes = all(record.bytes for record in candidates)
    for is_chosen, color, label in ((False, GREY, "evaluated"), (True, BLUE, "chosen")):
        points = [
            (record.bytes if has_sizes else record.rows, record.loss, record.upper)
            for record in candidates
            if record.chosen == is_chosen
        ]
        if points:
            sizes, losses, bounds = np.array(points).T
            axes.vlines(sizes, losses, bounds, color=color)
            axes.plot(sizes, bounds, "_", color=color, markersize=9)
            axes.plot(sizes, losses, "o", color=color, label=label)
    configure_log_axis(axes, "Bytes, as the search estimated them" if has_sizes else "Rows")
    configure_loss_axis(axes, report.alpha)
    caption = "A dot is the measured loss, and its line ends at the upper bound."
    if has_sizes:
        caption += (
            f" Sizes are estimates made before encoding; the output has {format_size(report.bytes_out)}."
        )
    return caption


def _draw_sensitivities(axes: Axes, report: Report) -> str | None:
    if not report.xi_i:
        return None
    dropped = set(report.dropped_columns or ())
    omission = draw_bars(axes, report.xi_i, lambda name, xi: f"{xi:.2g}" + ", dropped" * (name in dropped))
    axes.set_xlabel("ξ")
    return f"ξ is a column's effect on the predictions, relative to the most important column's.{omission}"


def _draw_column_sizes(axes: Axes, report: Report) -> str | None:
    if not report.columns:
        return None
    sizes = {column.name: column.bytes for column in report.columns}
    counts = get_distinct_counts(report)
    omission = draw_bars(axes, sizes, lambda name, _: f"{counts[name]:,} value" + "s" * (counts[name] != 1))
    axes.set_xlabel("Bytes")
    axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    return f"The header takes a further {format_size(report.bytes_out - sum(sizes.values()))}.{omission}"


def _draw_class_losses(axes: Axes, report: Report) -> str | None:
    if not report.loss_by_class:
        return None
    omission = draw_bars(axes, report.loss_by_class, lambda _, loss: format_percent(loss))
    axes.set_xlabel("Loss")
    axes.xaxis.set_major_formatter(format_percent_tick)
    return f"The margin applies to all rows together, so the loss on one class can exceed it.{omission}"


def _draw_scree_plot(axes: Axes, report: Report) -> str | None:
    if not (pca := report.stratpca or {}).get("basis"):
        return None
    eigenvalues = np.array(pca["eigenvalues"][:MAX_EIGENVALUE_COUNT])
    ranks = np.arange(1, len(eigenvalues) + 1)
    is_kept = np.isin(list(pca["correlations"])[: len(ranks)], pca["basis"]["names"])
    axes.plot(ranks, eigenvalues, color=GREY, linewidth=1)
    for mask, color, label in ((is_kept, BLUE, "kept"), (~is_kept, GREY, "dropped")):
        if mask.any():
            axes.plot(ranks[mask], eigenvalues[mask], "o", color=color, label=label)
    axes.set(xlabel="Component", ylabel="Eigenvalue")
    axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    axes.legend()
    counts = f"{pca['k1']} leading and {pca['k2']} further components of {len(pca['eigenvalues']):,}"
    return f"{counts} are kept. They explain {pca['explained_variance']:.1%} of the variance."


def _draw_loadings(axes: Axes, report: Report) -> str | None:
    if not (basis := (report.stratpca or {}).get("basis")):
        return None
    all_loadings = np.array(basis["loadings"]).T
    magnitudes = np.abs(all_loadings[:, :MAX_COMPONENT_COUNT]).max(axis=1)
    column_indices = np.sort(np.argsort(-magnitudes, kind="stable")[:MAX_BAR_COUNT])
    loadings = all_loadings[column_indices, :MAX_COMPONENT_COUNT]
    edges = (np.arange(count + 1) - 0.5 for count in loadings.shape[::-1])
    mesh = axes.pcolormesh(*edges, loadings, cmap="RdBu", vmin=-1, vmax=1, edgecolors="white")
    axes.figure.colorbar(mesh, ticks=(-1, 0, 1))
    component_names = [escape_unprintable(name) for name in basis["names"][:MAX_COMPONENT_COUNT]]
    axes.set_xticks(range(loadings.shape[1]), component_names, rotation=90)
    label_rows(axes, [basis["columns"][index] for index in column_indices])
    caption = "The weight of each standardized column in each component."
    if loadings.size < all_loadings.size:
        caption += f" The first {loadings.shape[1]} components and {len(column_indices)} columns are shown."
    return caption


_CHART_FUNCTIONS = frozendict(
    {
        "Learning curve": _draw_learning_curve,
        "Size against loss": _draw_candidates,
        "Sensitivity by column": _draw_sensitivities,
        "Bytes and distinct values by column": _draw_column_sizes,
        "Loss by class": _draw_class_losses,
        "Scree plot": _draw_scree_plot,
        "Loadings": _draw_loadings,
    }
)
