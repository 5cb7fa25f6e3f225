"""Measures how files that were made in other ways, or for other learners, serve each model."""

from dataclasses import replace
from itertools import product
from statistics import fmean

from benchmarks.reductions import Job, create_job_parser, format_loss, run_jobs
from benchmarks.results import format_table
from benchmarks.sizes import GENERATED_ROW_COUNT, OTHER_MODEL_ALPHA_MULTIPLE

BASE_JOB = Job("", 0.05, row_count=GENERATED_ROW_COUNT, model_names=("lightgbm", "xgboost", "boosting"))
VARIANTS = frozendict(
    default=replace(BASE_JOB, model_names=(*BASE_JOB.model_names, "lightgbm-255")),
    weighted=replace(BASE_JOB, flags="--weighted"),
    pipe=replace(BASE_JOB, is_piped=True),
    both=replace(BASE_JOB, flags="--learner lightgbm --learner xgboost"),
    linear=replace(BASE_JOB, flags="--learner linear", model_names=("lightgbm", "linear")),
)


def main() -> None:
    parser = create_job_parser(__doc__, "sizes")  # whose runs it shares
    parser.add_argument("--tables", nargs="+", default=["adult", "diamonds", "magic"])
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--seeds", type=int, default=3)
    options, rows = parser.parse_args(), []
    for name, table in product(options.variants, options.tables):
        jobs = [replace(VARIANTS[name], table=table, seed=seed) for seed in range(options.seeds)]
        results = run_jobs(jobs, options)
        row = {
            "Variant": name,
            "Table": f"`{table}`",
            "Bytes": f"{fmean(result.byte_count for result in results):,.0f}",
        }
        for model_name in jobs[0].model_names:
            is_promised = model_name == "lightgbm" or model_name in jobs[0].flags
            limit = 1 if is_promised else OTHER_MODEL_ALPHA_MULTIPLE
            row[f"`{model_name}`"] = format_loss(results, model_name, limit)
        rows.append(row)
    print(format_table(rows))


if __name__ == "__main__":
    main()
