from collections.abc import Iterator
from operator import attrgetter

from reduce_cli.cli import options
from reduce_cli.cli.declaration import Flags, Section, declare_command, declare_option
from reduce_cli.errors import MarginError
from reduce_cli.reporting.formatting import escape_unprintable
lazy from reduce_cli.cli.runner import start_job
lazy from reduce_cli.pipeline.verify import Verification, attach_report, verify_table
lazy from reduce_cli.reporting.serialization import serialize_json

COMMAND_OPTIONS = [
    declare_option(
        Section.COMMAND,
        "--against",
        type=options.PATH,
        required=True,
        multiple=True,
        metavar="ORIGINAL",
        help="The table that was reduced. Repeatable, for a table in several files.",
    ),
    declare_option(Section.COMMAND, "--json", is_flag=True, help="Print the result as JSON."),
]


@declare_command("verify", options.INPUT_FILE, COMMAND_OPTIONS, options.EVALUATION)
def run_command(flags: Flags) -> None:
    """Retrain on a reduced file and on its original, and measure the loss on unseen rows.

    The verdict is held, inconclusive or missed (exit status 4). A file that did not come from the
    original has exit status 3.

    \b
    Example:
      reduce verify flights.rdz --against flights.parquet --test later.parquet
    """
    with start_job(flags, "text") as job:
        reduced = attach_report(job.request.read_input(), flags.get("input"))
        original = job.request.read_source(flags["against"])
        result = verify_table(reduced, original, job.request.create_context(reduced))
        if "json" in flags:
            job.write_bytes(serialize_json(result))
        elif "quiet" not in flags:
            job.write_text("".join(f"{escape_unprintable(line)}\n" for line in _iter_lines(result)))
    if result.verdict == "missed":
        is_margin_missed = any(not entry.lower <= result.alpha for entry in result.learners)
        subject = f"The margin of {result.alpha:.2%}" if is_margin_missed else "The limit of a guard"
        raise MarginError(f"{subject} is missed; reduce the original again for this use.")


def _iter_lines(result: Verification) -> Iterator[str]:
    has_several_targets = len({entry.target for entry in result.learners}) > 1
    for entry in result.learners:
        subject = f"{result.metric} on {entry.target}" if has_several_targets else result.metric
        yield (
            f"{entry.verdict}: {entry.learner} loses {entry.estimate:.2%} in {subject} "
            f"({entry.lower:.2%} to {entry.upper:.2%}); the margin is {result.alpha:.2%}"
        )
        # The JSON has every class; here the worst one stands for all.
        worst_guards = {guard.guard: guard for guard in sorted(entry.guards, key=attrgetter("estimate"))}
        for guard in worst_guards.values():
            subject = "its skill" if guard.label is None else f"its average precision on class {guard.label}"
            yield (
                f"  and {guard.estimate:.1%} of {subject} ({guard.lower:.1%} to {guard.upper:.1%}); "
                f"the guard is {guard.limit:.1%}"
            )
    yield f"Measured as {result.basis}."
