"""Compares the default method with the twelve sizes that Vucetic and Obradovic published."""

from itertools import product
from statistics import fmean

from benchmarks.papers.published import ALPHAS, CASES
from benchmarks.reductions import create_job_parser, format_loss, run_jobs
from benchmarks.results import format_table

GUARDS_OFF = "--max-skill-loss 1 --max-class-loss 1"  # the paper has none


def main() -> None:
    parser = create_job_parser(__doc__, "published")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--alphas", nargs="+", type=float, choices=ALPHAS, default=ALPHAS)
    parser.add_argument("--seeds", type=int, default=1)
    options, rows = parser.parse_args(), []
    jobs = {
        (name, alpha, seed): CASES[name].create_job(alpha, seed, GUARDS_OFF)
        for seed, alpha, name in product(range(options.seeds), options.alphas, options.cases)
    }
    results_by_key = dict(zip(jobs, run_jobs(list(jobs.values()), options), strict=True))
    for name, alpha in product(options.cases, options.alphas):
        case, results = CASES[name], [results_by_key[name, alpha, seed] for seed in range(options.seeds)]
        published_bytes = 1_000 * case.kilobytes[ALPHAS.index(alpha)]
        byte_count, accuracy = (
            fmean(result.byte_count for result in results),
            results[0].models[case.model_name].accuracy,
        )
        rows.append(
            {
                "Table": case.table,
                "Learner": f"`{case.model_name}`",
                "Accuracy on all rows": f"{accuracy:.1%}" if accuracy else "",
                "α": alpha,
                "Published": f"{published_bytes:,}",
                "`reduce`": f"{byte_count:,.0f}",
                "Gain": f"{published_bytes / byte_count:.1f}×",
                "Loss": format_loss(results, case.model_name),
            }
        )
    print(format_table(rows))


if __name__ == "__main__":
    main()
