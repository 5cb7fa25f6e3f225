"""Measures how often the margin holds, on generated tables that are scored on fresh rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from statistics import median

from benchmarks.reductions import Job, JobResult, create_job_parser, run_jobs
from benchmarks.results import format_table

SCENARIOS = frozendict(
    nonlinear=Job("nonlinear", 0.01),
    heavy_tails=Job("heavy_tails", 0.02),
    grouped=Job("grouped", 0.05),
    churn=Job("churn", 0.02),
    piped=Job("nonlinear", 0.05, is_piped=True),
    poisson=Job("failures", 0.02, metric="poisson"),
    auc=Job("churn", 0.05, metric="auc"),
)
# On a large table a differentiable learner gets a fixed hold-out, except with groups or in a pipe.
FIXED_HOLDOUT_SCENARIOS = ("nonlinear", "heavy_tails", "churn")
FIRST_SEED = 1_000  # apart from the seeds that sizes are measured with


@dataclass(frozen=True)
class Configuration:
    """`run_count` runs on tables of `row_count` rows, which cycle through `scenario_names`."""

    model_name: str
    flags: str
    row_count: int
    run_count: int
    scenario_names: Sequence[str] = tuple(SCENARIOS)

    def list_jobs(self) -> list[tuple[str, Job]]:
        """List the scenario and the job of each run."""
        common = {"flags": self.flags, "row_count": self.row_count, "model_names": (self.model_name,)}
        return [
            (name, replace(SCENARIOS[name], seed=seed, **common))
            for seed, name in enumerate(islice(cycle(self.scenario_names), self.run_count), FIRST_SEED)
        ]


CONFIGURATIONS = frozendict(
    {
        "default": Configuration("lightgbm", "", 20_000, 60),
        "weighted": Configuration("lightgbm", "--weighted", 20_000, 14),
        "boosting": Configuration("boosting", "--learner boosting", 20_000, 21),
        "linear": Configuration("linear", "--learner linear", 20_000, 70),
        "linear-large": Configuration("linear", "--learner linear", 100_000, 30, FIXED_HOLDOUT_SCENARIOS),
        # It has no Poisson objective.
        "mlp": Configuration(
            "mlp", "--learner mlp", 20_000, 18, [name for name in SCENARIOS if name != "poisson"]
        ),
        "mlp-large": Configuration("mlp", "--learner mlp", 100_000, 9, FIXED_HOLDOUT_SCENARIOS),
    }
)


def summarize_runs(results: Sequence[JobResult]) -> dict[str, str]:
    """Summarize `results`, which have one model each, as the cells of a table row."""
    ratios = [model.loss / result.job.alpha for result in results for model in result.models.values()]
    return {
        "Margin held": f"{sum(ratio <= 1 for ratio in ratios)} of {len(ratios)}",
        "Median loss / α": f"{median(ratios):.2f}",
        "Worst loss / α": f"{max(ratios):.2f}",
        "Median bytes": f"{median(result.byte_count for result in results):,.0f}",
    }


def main() -> None:
    parser = create_job_parser(__doc__, "calibration")
    parser.add_argument("--configurations", nargs="+", choices=CONFIGURATIONS, default=list(CONFIGURATIONS))
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--runs", type=int, help="at most this many for each configuration")
    options, rows = parser.parse_args(), []
    for name in options.configurations:
        configuration = CONFIGURATIONS[name]
        runs = [
            (scenario, job) for scenario, job in configuration.list_jobs() if scenario in options.scenarios
        ][: options.runs]
        results, by_scenario = run_jobs([job for _, job in runs], options), {}
        for (scenario, _), result in zip(runs, results, strict=True):
            by_scenario.setdefault(scenario, []).append(result)
        if results:
            table = format_table(
                {"Scenario": scenario} | summarize_runs(scenario_results)
                for scenario, scenario_results in by_scenario.items()
            )
            print(f"## {name}\n\n{table}", flush=True)
            rows.append(
                {"Configuration": name, "Rows": f"{results[0].report['rows_in']:,}"} | summarize_runs(results)
            )
    print(f"## Summary\n\n{format_table(rows)}")


if __name__ == "__main__":
    main()
