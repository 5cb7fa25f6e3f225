"""Measures the size, loss and cost of `reduce` and `reduce --weighted`, against Parquet and the recipe."""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean, geometric_mean

import joblib
lazy from matplotlib.figure import Figure

from benchmarks.cases import GENERATED_TABLES, PUBLIC_TABLES
from benchmarks.models import MODELS
from benchmarks.recipe import compute_parquet_size, find_best_recipe
from benchmarks.reductions import Job, JobResult, average_losses, create_job_parser, format_loss, run_jobs
from benchmarks.results import format_table

HELD_OUT_TABLES = ("beijing", "loans", "rents")
TUNING_TABLES = ("adult", "bank_marketing", "california_housing", "diamonds", "flights", "magic")
SINGLE_SEED_TABLES = ("beijing", "flights", "taxi_green_1m")  # above 200,000 rows, one seed is precise enough
GENERATED_ROW_COUNT = 50_000
MODES = frozendict(default="", weighted="--weighted")
OTHER_MODEL_ALPHA_MULTIPLE = 1.5  # what a model that the file was not made for may lose


@dataclass(frozen=True)
class Comparison:
    """One `table` at one `alpha`: each mode's `results` by seed, and the sizes of the `baselines`, if any."""

    table: str
    alpha: float
    results: Mapping[str, Sequence[JobResult]]
    baselines: Mapping[str, float]

    def compute_size(self, mode: str) -> float:
        """Compute the mean bytes of `mode` over the seeds."""
        return fmean(result.byte_count for result in self.results[mode])

    def compute_gains(self) -> dict[str, float]:
        """Compute those ratios of sizes that were measured, by column heading."""
        gains = {}
        if self.baselines and "default" in self.results:
            gains["Gain on the recipe"] = self.baselines["recipe"] / self.compute_size("default")
        if self.results.keys() == MODES.keys():
            gains["Further gain"] = self.compute_size("default") / self.compute_size("weighted")
        return gains


def format_sizes(comparisons: Sequence[Comparison]) -> str:
    """Format the bytes and the gains of `comparisons`, which have the same α."""
    rows, gains = [], [comparison.compute_gains() for comparison in comparisons]
    for comparison, table_gains in zip(comparisons, gains, strict=True):
        row = {"Table": f"`{comparison.table}`"}
        if comparison.baselines:
            row["Parquet, zstd"], row["Recipe"] = (
                f"{comparison.baselines[key]:,}" for key in ("parquet", "recipe")
            )
        if first_results := next(iter(comparison.results.values()), None):
            row["Model, xz"] = (
                f"{fmean(result.models['lightgbm'].model_bytes or 0 for result in first_results):,.0f}"
            )
        row |= {
            f"`{MODES[mode] or 'reduce'}`": f"{comparison.compute_size(mode):,.0f}"
            for mode in comparison.results
        }
        rows.append(row | {heading: f"{gain:.2f}×" for heading, gain in table_gains.items()})
    means = {heading: f"**{geometric_mean(entry[heading] for entry in gains):.2f}×**" for heading in gains[0]}
    return format_table([*rows, {"Table": "Geometric mean"} | means])


def format_losses(comparisons: Sequence[Comparison], mode: str) -> str:
    """Format the loss of each model, and the cost, for `mode` in `comparisons`."""
    groups, rows = [comparison.results[mode] for comparison in comparisons], []
    model_names = groups[0][0].job.model_names
    for results in groups:
        row = {"Table": f"`{results[0].job.table}`", "Seeds": len(results)}
        for name in model_names:
            row[f"`{name}`"] = format_loss(
                results, name, 1 if name == "lightgbm" else OTHER_MODEL_ALPHA_MULTIPLE
            )
        rows.append(row | {"Cost, in fits": f"{fmean(result.compute_cost() for result in results):.1f}"})
    means = {
        f"`{name}`": f"{fmean(average_losses(entry, name)[0] for entry in groups):.2%}"
        for name in model_names
    }
    return format_table([*rows, {"Table": "Mean"} | means])


def plot_sizes(comparisons: Sequence[Comparison], path: Path) -> None:
    """Plot size against LightGBM's loss for each table of `comparisons`, and save that at `path`."""
    tables = list(dict.fromkeys(comparison.table for comparison in comparisons))
    panel_row_count = -(-len(tables) // 3)
    figure = Figure((10, 1 + 2.5 * panel_row_count), layout="constrained")
    for index, table in enumerate(tables, 1):
        axes, curves = figure.add_subplot(panel_row_count, 3, index, title=table, yscale="log"), {}
        for comparison in (comparison for comparison in comparisons if comparison.table == table):
            if baselines := comparison.baselines:
                curves.setdefault("recipe", []).append((baselines["recipe_loss"], baselines["recipe"]))
            for mode, results in comparison.results.items():
                point = average_losses(results, "lightgbm")[0], comparison.compute_size(mode)
                curves.setdefault(f"reduce {MODES[mode]}", []).append(point)
        for label, points in curves.items():
            axes.plot(
                [100 * loss for loss, _ in points], [size / 1_000 for _, size in points], "o-", label=label
            )
        axes.grid(alpha=0.3, which="both")
    figure.supxlabel("Loss of LightGBM on test rows (%)")
    figure.supylabel("Size (KB)")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.savefig(path, dpi=90)


def measure_baselines(job: Job, options: argparse.Namespace) -> dict[str, float]:
    """Measure Parquet and the recipe on the table of `job`, unless the results of `options` have them."""

    def measure_sizes() -> dict[str, float]:
        case = job.load_case(options)
        byte_count, loss = find_best_recipe(case, job.alpha)
        return {"parquet": compute_parquet_size(case.train), "recipe": byte_count, "recipe_loss": loss}

    return options.results.load_or_measure(f"{job.build_name(options.max_rows)}.baselines", measure_sizes)


def run_comparisons(options: argparse.Namespace) -> list[Comparison]:
    """Measure every table, α and mode that `options` select."""
    model_names = tuple(dict.fromkeys(["lightgbm", *options.models]))
    create_job = partial(Job, row_count=GENERATED_ROW_COUNT, model_names=model_names)
    # Neighbouring jobs differ in their table, so that no baseline is fitted twice at the same time.
    base_jobs = [create_job(table, alpha) for alpha, table in product(options.alphas, options.tables)]
    jobs = [
        replace(job, flags=MODES[mode], seed=seed)
        for mode, seed, job in product(options.modes, range(options.seeds), base_jobs)
        if not (seed and job.table in SINGLE_SEED_TABLES)
    ]
    results, baselines = {}, [{}] * len(base_jobs)
    for result in run_jobs(jobs, options):
        results.setdefault((result.job.table, result.job.alpha, result.job.flags), []).append(result)
    if not options.no_recipe:
        tasks = (joblib.delayed(measure_baselines)(job, options) for job in base_jobs)
        baselines = joblib.Parallel(options.jobs, batch_size=1)(tasks)
    return [
        Comparison(
            job.table,
            job.alpha,
            {mode: results[job.table, job.alpha, MODES[mode]] for mode in options.modes},
            sizes,
        )
        for job, sizes in zip(base_jobs, baselines, strict=True)
    ]


def main() -> None:
    parser, default_tables = create_job_parser(__doc__, "sizes"), [*HELD_OUT_TABLES, *TUNING_TABLES]
    parser.add_argument(
        "--tables", nargs="+", choices=[*PUBLIC_TABLES, *GENERATED_TABLES], default=default_tables
    )
    parser.add_argument("--alphas", nargs="+", type=float, default=[0.01, 0.05])
    parser.add_argument("--modes", nargs="*", choices=MODES, default=list(MODES))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["lightgbm", "xgboost", "boosting"])
    parser.add_argument("--seeds", type=int, default=3, help="for each table of up to 200,000 rows")
    parser.add_argument("--no-recipe", action="store_true", help="measure neither Parquet nor the recipe")
    options = parser.parse_args()
    comparisons = run_comparisons(options)
    for is_tuned, alpha in product((False, True), options.alphas):
        if group := [
            entry for entry in comparisons if (entry.table in TUNING_TABLES, entry.alpha) == (is_tuned, alpha)
        ]:
            print(
                f"## Tables {'used in' if is_tuned else 'kept out of'} tuning, α = {alpha}\n",
                format_sizes(group),
                sep="\n",
            )
            for mode in options.modes:
                print(f"Losses and cost of `{MODES[mode] or 'reduce'}`:\n\n{format_losses(group, mode)}")
    plot_sizes(comparisons, options.results.get_path("size-against-loss.png"))


if __name__ == "__main__":
    main()
