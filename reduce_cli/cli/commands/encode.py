from reduce_cli.cli import options
from reduce_cli.cli.declaration import Flags, Section, declare_command, declare_setting
lazy from reduce_cli.cli.runner import start_job
lazy from reduce_cli.pipeline.encode import prepare_encoding

COMMAND_OPTIONS = [
    declare_setting(
        Section.CONTENT, "--keep", "Store a pandas index. Repeatable.", metavar="COL", multiple=True
    )
]


@declare_command(
    "encode",
    options.INPUT_TABLE,
    options.DROP,
    COMMAND_OPTIONS,
    options.METHOD,
    options.SEED,
    options.RESOURCES,
    options.READING,
    options.RDZ_OUTPUT,
)
def run_command(flags: Flags) -> None:
    """Encode any table as .rdz, without loss.

    Rows that an earlier stage has reduced are stored as a set, unless --keep-order is given.

    \b
    Example:
      reduce encode flights.csv -o flights.rdz
    """
    with start_job(flags, "rdz") as job:
        job.write_rdz(*prepare_encoding(job.request))
