"""`reduce all` up to the encoding: a search, or the application of a plan."""

from reduce_cli.io import Source
from reduce_cli.pipeline.context import Request, RunContext, Stage
lazy from reduce_cli.pipeline.plans import prepare_planned_run
lazy from reduce_cli.pipeline.stages import reduce_table


def prepare_reduction(request: Request) -> tuple[Stage, Source, RunContext]:
    """Choose the stage that `request` asks for, and open its input."""
    if "plan" in request.explicit:
        return prepare_planned_run(request.explicit, request.open_table)
    source = request.read_input()
    return reduce_table, source, request.create_context(source)
