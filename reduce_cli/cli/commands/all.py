from reduce_cli.cli import options
from reduce_cli.cli.declaration import Flags, Section, declare_command, declare_option, declare_setting
from reduce_cli.cli.values import parse_fraction, parse_size
lazy from reduce_cli.cli.runner import start_job
lazy from reduce_cli.pipeline.reduce import prepare_reduction

COMMAND_OPTIONS = [
    declare_setting(
        Section.MARGIN, "--max-bytes", "Minimize the loss within this size.", type=parse_size, metavar="SIZE"
    ),
    declare_option(
        Section.MARGIN,
        "--plan",
        type=options.PATH,
        help="Apply this plan, or an earlier run's report, without a search.",
    ),
    declare_setting(
        Section.PAPERS,
        "--share",
        "With --method paper or --stratpca: the fraction of the margin to spend on rows.",
        type=parse_fraction,
        metavar="F",
    ),
    declare_setting(
        Section.PAPERS, "--stratpca", "Start with Stratified/PCA, which replaces numeric columns."
    ),
]


@declare_command(
    "all",
    options.INPUT_TABLE,
    options.REDUCTION,
    options.QUANTIZATION,
    options.ALL_ROWS,
    options.WEIGHTED,
    options.RDZ_OUTPUT,
    options.PAPER_SAMPLING,
    COMMAND_OPTIONS,
    options.STRATPCA,
)
def run_command(flags: Flags) -> None:
    """Write the smallest .rdz file that meets a loss margin.

    INPUT is Parquet or CSV: files, directories or s3:// URIs. The default is stdin.

    \b
    Example:
      reduce all flights.parquet --target arr_delay --alpha 0.01 -o flights.rdz
    """
    with start_job(flags, "rdz") as job:
        stage, source, context = prepare_reduction(job.request)
        job.write_rdz(job.run_stage(stage, source, context), context.settings)
