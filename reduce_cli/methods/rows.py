"""What the papers' methods share: the rows that a stage passes on, and how it records them."""

from reduce_cli.io import Source
from reduce_cli.metadata import Selection
from reduce_cli.methods.base import ReductionRequest


def read_labelled_rows(request: ReductionRequest) -> Source:
    """Return every row of the input of `request` that has a target, even beyond the working rows."""
    dataset = request.dataset
    if dataset.is_complete:
        return Source.from_table(dataset.table)
    return dataset.sample_source(1.0, request.context.executor)


def get_test_rows(request: ReductionRequest) -> Source | None:
    """Return the rows of --test in `request`, for a later stage to evaluate on; None without that flag."""
    test_table = request.dataset.test_table
    return None if test_table is None else Source.from_table(test_table)


def describe_selection(request: ReductionRequest, kind: str, rows: Source) -> Selection:
    """Record that a sampler of `kind` kept `rows` of the input of `request`."""
    return Selection(kind=kind, rate=float(f"{rows.row_count / request.dataset.labelled_row_count:.4g}"))


def get_piped_test_rows(request: ReductionRequest) -> Source | None:
    """Return the rows that an earlier stage held out from the input of `request`, if it passed any on.

    Under the default method the reference rows are that stage's whole input, which includes its sample.
    """
    source = request.dataset.source
    stored = source.metadata and source.metadata.settings
    return source.reference_rows if stored and stored.method == "paper" else None
