import click

from reduce_cli.cli import options
from reduce_cli.cli.declaration import Flags, Section, declare_command, declare_option
lazy from reduce_cli.cli.runner import should_print_summary, start_job
lazy from reduce_cli.cli.summary import print_labelled_lines
lazy from reduce_cli.pipeline.plans import create_plan

COMMAND_OPTIONS = [
    click.argument("inputs", metavar="[PILOTS]...", type=options.PATH, nargs=-1),
    declare_option(
        Section.COMMAND,
        "--expect-rows",
        type=click.IntRange(1, 10**15),
        metavar="N",
        help="Input rows of all the sites and nights that will be merged. Required without --revise.",
    ),
    declare_option(
        Section.COMMAND,
        "--revise",
        type=options.PATH,
        metavar="PLAN",
        help="Create the next revision of this plan, whose files merge with those of earlier revisions.",
    ),
]


@declare_command(
    "plan",
    COMMAND_OPTIONS,
    options.EVALUATION,
    options.QUANTIZATION,
    options.ALL_ROWS,
    options.FREQUENCIES,
    options.CLUSTER,
    options.OUTPUT,
)
def run_command(flags: Flags) -> None:
    """Fix the schema, quantizers and keep rate that all sites will share.

    PILOTS are samples, one from each site, in proportion to the sites' sizes. Each site then runs
    `reduce all --plan`.

    \b
    Example:
      reduce plan pilots/*.parquet --target y --expect-rows 40000000 -o plan.json
    """
    if not flags.keys() & {"expect_rows", "revise"}:
        raise click.UsageError("Missing option '--expect-rows'.")
    with start_job(flags, "text") as job:
        pilots = {path: job.request.read_source(path) for path in dict.fromkeys(flags.get("inputs") or ["-"])}
        test = job.request.read_test()
        plan = create_plan(pilots, flags, test, flags.get("expect_rows"), flags.get("revise"))
        job.write_bytes(plan.to_bytes())
    if should_print_summary(flags):
        print_labelled_lines([("Plan", plan.id)])
