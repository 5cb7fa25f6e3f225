"""Builds the requests that the tests of both papers' methods take."""

from dataclasses import replace

import pandas as pd
import pyarrow as pa

from reduce_cli.config import Settings
from reduce_cli.io import Source
from reduce_cli.pipeline.context import RunContext
from reduce_cli.pipeline.preparation import prepare_request


def create_source(rows):
    if isinstance(rows, Source):
        return rows
    is_frame = isinstance(rows, pd.DataFrame)
    return Source.from_table(pa.Table.from_pandas(rows, preserve_index=False) if is_frame else pa.table(rows))


def create_request(rows, /, max_row_count=None, metadata=None, test=None, **flags):
    """By default the target is y, and the learner is linear."""
    flags = {"targets": ("y",), "learners": ("linear",), "jobs": 1, **flags}
    context = RunContext(Settings.from_stored(None, flags), None if test is None else create_source(test))
    source = create_source(rows)
    return prepare_request(replace(source, metadata=metadata or source.metadata), context, max_row_count)
