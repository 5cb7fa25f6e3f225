"""Reproduces Table 1 and Figures 12 to 14 of Colmenares."""

from collections import Counter
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

import reduce_cli
from benchmarks.papers.published import SAMPLE_SIZES, SAMPLINGS
from benchmarks.results import create_parser, format_table

DRAW_COUNT = 3  # of each sample size
HIDDEN_UNIT_COUNT = 12
PLOTTED_SIZES, PLOTTED_SAMPLINGS = (500, 800), ("kaiser", "jolliffe")

type Draw = dict[str, Any]


def measure_draw(sampling: str, row_count: int, seed: int) -> Draw:
    """Draw `row_count` rows by `sampling` and `seed`, and predict them and the validation rows."""
    # With `rows` the sample does not depend on the learner, so the fastest one is named.
    keywords = {
        "target": "y",
        "learner": "linear",
        "rows": row_count,
        "seed": seed,
        **SAMPLINGS[sampling].keywords,
    }
    result = reduce_cli.stratpca(reduce_cli.generate("nine-terms"), validation=True, **keywords)
    model = reduce_cli.make_learner("mlp", task="regression", hidden=HIDDEN_UNIT_COUNT)
    with threadpool_limits(1):
        model.fit(result.table.drop_columns("y"), result.table["y"])
    draw: Draw = {"variable_count": result.table.num_columns - 1}
    for part, table in (("training", result.table), ("validation", result.validation)):
        draw[part] = {"y": table["y"].to_pylist(), "predictions": model.predict(table).tolist()}
    return draw


def compute_rmse(part: dict[str, list[float]]) -> float:
    """Compute the RMSE on one `part` of a draw."""
    return float(np.sqrt(np.mean(np.subtract(part["predictions"], part["y"]) ** 2)))


def plot_predictions(draws: dict[tuple[int, str], Draw], path: Path) -> None:
    """Plot `draws`, which are by sample size and sampling, and save that at `path`."""
    figure = Figure((11, 9), layout="constrained")
    for panels, (row_count, sampling) in zip(figure.subplots(len(draws), 2, sharey=True), draws, strict=True):
        for axes, name in zip(panels, ("training", "validation"), strict=True):
            part = draws[row_count, sampling][name]
            axes.plot(part["y"], color="silver", linewidth=4, label="target")
            axes.plot(part["predictions"], linewidth=1, label="predicted")
            title = f"{SAMPLINGS[sampling].title}, {row_count} rows: {name}, RMSE {compute_rmse(part):.3f}"
            axes.set_title(title, fontsize=10)
    figure.axes[0].legend()
    figure.supxlabel("rows, in order of x")
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = create_parser(__doc__, "stratified-pca")
    parser.add_argument("--seed", type=int, default=0)
    options, rows = parser.parse_args(), []
    sizes = [size for size in SAMPLE_SIZES if size <= (options.max_rows or size)]
    seeds = range(DRAW_COUNT * options.seed, DRAW_COUNT * (options.seed + 1))

    def get_draw(sampling: str, row_count: int, seed: int) -> Draw:
        name = f"{sampling}-{row_count}-seed{seed}"
        return options.results.load_or_measure(name, partial(measure_draw, sampling, row_count, seed))

    for sampling, published in SAMPLINGS.items():
        draws = [get_draw(sampling, row_count, seed) for row_count, seed in product(sizes, seeds)]
        errors = [compute_rmse(draw["validation"]) for draw in draws]
        frequencies = Counter(draw["variable_count"] for draw in draws).most_common()
        rows.append(
            {
                "Sample": published.title,
                "Variables, published": published.variable_count,
                "Variables here": ", ".join(
                    f"{count} in {frequency} draws" for count, frequency in frequencies
                ),
                "RMSE, published": f"{published.mean_rmse} ± {published.rmse_deviation}",
                "RMSE here": f"{fmean(errors):.3f} ± {stdev(errors):.3f}",
            }
        )
    print(format_table(rows), end="")
    keys = product(PLOTTED_SIZES, PLOTTED_SAMPLINGS)
    plotted = {(row_count, sampling): get_draw(sampling, row_count, seeds[0]) for row_count, sampling in keys}
    plot_predictions(plotted, options.results.get_path("predictions.png"))


if __name__ == "__main__":
    main()
