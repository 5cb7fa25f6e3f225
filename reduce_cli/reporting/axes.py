"""Axis and bar layouts that the page's charts share."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reduce_cli.reporting.formatting import escape_unprintable

BLUE, ORANGE, GREY, TEXT_COLOR = "#2166ac", "#c2570c", "#9aa3ad", "#1c2430"
FIGURE_SIZE_INCHES = (4.6, 3.3)  # narrow enough to stay legible on a phone
AXIS_WIDTH_CHARACTERS = 42  # of tick labels, at that width
MAX_BAR_COUNT = 20  # the page's table has every column
MAX_NAME_LENGTH = 20  # leaves half of the width to the bars
MAX_LINEAR_MARGINS = 8  # on a longer linear axis, the margin is hard to tell from zero


def configure_log_axis(axes: Axes, label: str) -> None:
    """Make the x axis logarithmic, with integer tick labels that do not overlap."""
    axes.set(xscale="log", xlabel=label)
    low, high = axes.get_xlim()
    locator = (
        ticker.MaxNLocator(4, integer=True)
        if high < 10 * low
        else ticker.LogLocator(subs=(1, 3) if high < 200 * low else (1,), numticks=6)
    )
    ticks: list[float] = []
    for tick in locator.tick_values(low, high):
        min_ratio = (high / low) ** ((len(f"{tick:,.0f}") + 1) / AXIS_WIDTH_CHARACTERS)
        if low <= tick <= high and (not ticks or tick >= min_ratio * ticks[-1]):
            ticks.append(tick)
    axes.set_xticks(ticks)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.minorticks_off()


def configure_loss_axis(axes: Axes, margin: float) -> None:
    """Mark `margin` on the y axis, which is linear near it and logarithmic far beyond it."""
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.axhline(margin, color=ORANGE, linestyle="--", label=f"margin, {margin * 100:.3g}%")
    if (max_loss := max(map(abs, axes.get_ylim()))) > MAX_LINEAR_MARGINS * margin > 0:
        axes.set_yscale("asinh", linear_width=margin)
        axes.autoscale()
        ticks = margin * np.outer(10.0 ** np.arange(9), (1, 3) if max_loss < 100 * margin else (1,)).ravel()
        axes.yaxis.set_major_locator(ticker.FixedLocator([*-ticks[::-1], 0, *ticks]))
        axes.minorticks_off()
    axes.yaxis.set_major_formatter(format_percent_tick)
    axes.set_ylabel("Loss")
    entry_count = len(axes.get_legend_handles_labels()[0])
    axes.figure.legend(loc="outside upper center", ncols=3 if entry_count == 3 else 2)


def format_percent_tick(value: float, position: float) -> str:
    """Format a tick's `value` as a percentage with three significant digits."""
    return f"{float(f'{value * 100:.3g}'):,g}%"


def draw_bars(
    axes: Axes, values: Mapping[str, float | None], format_annotation: Callable[[str, float], str]
) -> str:
    """Draw the largest `values` as bars, each with `format_annotation(name, value)` at its end.

    Returns a sentence for the caption if some values are omitted, and otherwise "".
    """
    items = [(name, value) for name, value in values.items() if value is not None]
    largest = sorted(items, key=lambda item: -item[1])[:MAX_BAR_COUNT]
    axes.barh(range(len(largest)), [value for _, value in largest], color=BLUE, height=0.7)
    for index, (name, value) in enumerate(largest):
        text, anchor = format_annotation(name, value), (max(value, 0), index)
        axes.annotate(text, anchor, (4, 0), textcoords="offset points", va="center", fontsize=9.5)
    label_rows(axes, [name for name, _ in largest])
    axes.xaxis.set_major_locator(ticker.MaxNLocator(4))
    axes.margins(x=0.15)
    return f" The largest {len(largest)} of {len(items):,} are shown." if len(largest) < len(items) else ""


def label_rows(axes: Axes, names: Sequence[str]) -> None:
    """Label the y axis with `names` from the top down, and fit the figure's height to them."""
    axes.set_yticks(range(len(names)), [_shorten_name(escape_unprintable(name)) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    if isinstance(axes.figure, Figure):
        axes.figure.set_figheight(0.9 + 0.24 * len(names))


def _shorten_name(name: str) -> str:
    """Elide the middle, since related columns tend to differ in their suffix."""
    half_length = MAX_NAME_LENGTH // 2
    return name if len(name) <= MAX_NAME_LENGTH else f"{name[: half_length - 1]}…{name[-half_length:]}"
