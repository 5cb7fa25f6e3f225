from reduce_cli.cli import options
from reduce_cli.cli.declaration import Flags, Section, declare_command, declare_setting
lazy from reduce_cli.cli.runner import run_stage_command
lazy from reduce_cli.pipeline.stages import apply_stratpca

COMMAND_OPTIONS = [
    declare_setting(Section.PAPERS, "--sampling", "'stratified' and 'random' keep the original columns.")
]


@declare_command(
    "stratpca",
    options.INPUT_TABLE,
    options.REDUCTION,
    options.SHARE,
    options.STRATPCA,
    COMMAND_OPTIONS,
    options.TABLE_OUTPUT,
)
def run_command(flags: Flags) -> None:
    """Keep a stratified sample, and replace its numeric columns by principal components.

    With --rows it follows the paper's rules and reports the loss. Otherwise it chooses rows and
    components so that the margin holds. `reduce project` maps later rows to the same basis.

    \b
    Example:
      reduce stratpca wide.parquet --target y --validation check.parquet -o scores.parquet
    """
    run_stage_command(flags, apply_stratpca)
