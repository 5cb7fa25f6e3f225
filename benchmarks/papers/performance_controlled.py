"""Reproduces Tables 1 to 3 and Figure 2 of Vucetic and Obradovic with `--method paper`."""

import math
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks.papers.published import ALPHAS, CASES
from benchmarks.reductions import Job, JobResult, create_job_parser, format_loss, run_jobs
from benchmarks.results import format_table
from reduce_cli.data.synthetic import generate_normal_slopes

CATEGORICAL_ATTRIBUTES = ("Soil_Type", "Wilderness_Area")  # of Covertype, each stored as several columns
FIGURE_CASES = ("normal-linear", "waveform-mlp", "covertype-mlp")


def create_job(name: str, alpha: float, seed: int) -> Job:
    """Create the run of the case `name` at `alpha` and `seed`. Covertype's soil is replaced by `reduce`."""
    if name == "covertype-mlp":
        return CASES[name].create_job(
            alpha, seed, "--method paper --class-frequencies Soil_Type", "covertype"
        )
    return CASES[name].create_job(alpha, seed, "--method paper" + " --n0 10" * (name == "normal-linear"))


def combine_attributes(xi_by_column: Mapping[str, float]) -> dict[str, float]:
    """Rank the attributes by ξ. The losses of an attribute's columns add up, so their ξ add in squares."""
    combined: dict[str, float] = {}
    for column, xi in xi_by_column.items():
        name = next(filter(column.startswith, CATEGORICAL_ATTRIBUTES), column)
        combined[name] = math.hypot(combined.get(name, 0), xi)
    return dict(sorted(combined.items(), key=lambda item: -item[1]))


def format_case(name: str, results: Mapping[float, JobResult]) -> str:
    """Format the `results` of the case `name`, which are by α, beside the published figures."""
    case, rows = CASES[name], []
    for alpha, result in results.items():
        index, report = ALPHAS.index(alpha), result.report
        target_bytes = next(
            column["bytes"] for column in report["columns"] if column["name"] == report["target"]
        )
        published_loss = case.losses[index]
        rows.append(
            {
                "α": alpha,
                "Source": "published",
                "Rows": f"{case.row_counts[index]:,}",
                "M_j": case.densities[index],
                "KB": case.kilobytes[index],
                "Bytes per row": f"{1_000 * case.kilobytes[index] / case.row_counts[index]:.1f}",
                "Rate": f"{case.rates[index]:,}",
                "Loss": f"{published_loss:.2%}" if published_loss else "",
            }
        )
        rows.append(
            {
                "Source": "`--method paper`",
                "Rows": f"{report['rows_out']:,}",
                "M_j": f"{report['M_j'] or 0:.0f}",
                "KB": f"{result.byte_count / 1_000:.3g}",
                "Bytes per row": f"{result.byte_count / report['rows_out']:.1f} "
                f"({target_bytes / report['rows_out']:.1f} of target)",
                "Rate": f"{case.bytes_per_row * report['rows_in'] / result.byte_count:,.0f}",
                "Loss": format_loss([result], case.model_name),
            }
        )
    model = result.models[case.model_name]
    accuracy = f", accuracy {model.accuracy:.1%}" if model.accuracy else ""
    return f"### {case.title}\n\nAll rows: MSE {model.baseline_error:.4g}{accuracy}.\n\n{format_table(rows)}"


def plot_correction_factors(reports: Mapping[str, Any], path: Path) -> None:
    """Draw Figure 2 from the `reports` of those `FIGURE_CASES` that were run, and save it at `path`."""
    figure = Figure((11, 3 * len(reports)), layout="constrained")
    for axes, (name, report) in zip(
        figure.subplots(len(reports), squeeze=False).flat, reports.items(), strict=True
    ):
        xi = report["xi_i"]
        axes.bar(list(xi), list(xi.values()), 0.5, label="estimated")
        axes.set(title=name, ylabel="ξ")
        if name == "normal-linear":
            slopes = np.abs(generate_normal_slopes(report["seed"]))
            axes.plot(list(xi), slopes / slopes.max(), "k_", markersize=40, label="true")
            axes.legend()
        elif name == "covertype-mlp":
            combined = combine_attributes(xi)
            labels = [f"{attribute}, combined" for attribute in CATEGORICAL_ATTRIBUTES]
            axes.bar(
                labels, [combined[attribute] for attribute in CATEGORICAL_ATTRIBUTES], 0.5, color="silver"
            )
            for label in axes.get_xticklabels():
                label.set(rotation=35, horizontalalignment="right", fontsize=8)
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = create_job_parser(__doc__, "performance-controlled")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--alphas", nargs="+", type=float, choices=ALPHAS, default=ALPHAS)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    keys = list(product(options.alphas, options.cases))
    jobs = [create_job(name, alpha, options.seed) for alpha, name in keys]
    results = dict(zip(keys, run_jobs(jobs, options), strict=True))
    for name in options.cases:
        print(format_case(name, {alpha: results[alpha, name] for alpha in options.alphas}))
    rankings = []
    for name, alpha in product([name for name in FIGURE_CASES[1:] if name in options.cases], options.alphas):
        largest = list(combine_attributes(results[alpha, name].report["xi_i"]).items())[:4]
        rankings.append(
            {"Case": name, "α": alpha, "Attributes": ", ".join(f"{key} {xi:.2f}" for key, xi in largest)}
        )
    print(f"### The largest ξ\n\n{format_table(rankings)}", end="")
    if reports := {
        name: results[options.alphas[0], name].report for name in FIGURE_CASES if name in options.cases
    }:
        plot_correction_factors(reports, options.results.get_path("figure2.png"))


if __name__ == "__main__":
    main()
