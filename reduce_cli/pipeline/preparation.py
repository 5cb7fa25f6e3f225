"""Turns a stage's input into the request that a method takes."""

import io
from dataclasses import replace
from functools import partial

from reduce_cli.config import Settings
from reduce_cli.data.dataset import Dataset
from reduce_cli.data.leakage import refuse_leaks
from reduce_cli.data.loading import compute_row_capacity, load_dataset
from reduce_cli.io import Source
from reduce_cli.learners.context import FitContext, create_load_options
from reduce_cli.metadata import Holdout, RunMetadata
from reduce_cli.methods.base import ReductionRequest, ReductionResult
from reduce_cli.parallel import Executor
from reduce_cli.pipeline.context import RunContext
from reduce_cli.pipeline.encode import encode_source
from reduce_cli.reporting.report import get_initial_metadata
from reduce_cli.transforms import (
    fit_class_frequencies,
    parse_transforms,
    project_source,
    serialize_transforms,
    transform_dataset,
)


def prepare_request(
    source: Source, context: RunContext, max_row_count: int | None = None
) -> ReductionRequest:
    """Load up to `max_row_count` working rows of `source`, and create the learners that `context` names."""
    settings, metadata = context.settings, get_initial_metadata(source)
    executor, options = Executor.from_settings(settings), create_load_options(settings, max_row_count)
    test = context.test and _project_test_rows(context.test, source, metadata)
    dataset = load_dataset(source, settings, executor, test, options)
    if frequencies := fit_class_frequencies(dataset):
        metadata = metadata.replace(
            transforms=(*(metadata.transforms or ()), *serialize_transforms(frequencies))
        )
        # Only the first fold took no part in the frequencies.
        folds = replace(dataset.folds, count=min(dataset.folds.count, 1))
        dataset = replace(transform_dataset(dataset, frequencies), folds=folds)
    if settings.method == "best":
        refuse_leaks(dataset)
    # The capacity allows for two fits at a time.
    max_job_count = max(2, 2 * compute_row_capacity(dataset.source, settings, options) // dataset.row_count)
    fit_context = FitContext.from_dataset(dataset, executor).limit_concurrency(max_job_count)
    metadata = metadata.merge_update(_describe_dataset(dataset, source, metadata))
    return ReductionRequest(
        dataset, fit_context, metadata, partial(_compute_encoded_size, metadata, dataset.settings)
    )


def _project_test_rows(test: Source, source: Source, metadata: RunMetadata) -> Source:
    """Apply those transforms of earlier stages whose columns the rows of --test still lack."""
    missing_names = set(source.schema.names) - set(test.schema.names)
    transforms = parse_transforms(metadata.transforms)
    count = max(
        (index + 1 for index, transform in enumerate(transforms) if missing_names & set(transform.names)),
        default=0,
    )
    return project_source(test, (metadata.transforms or ())[:count])


def _describe_dataset(dataset: Dataset, source: Source, metadata: RunMetadata) -> RunMetadata:
    rows_left_out = dict(metadata.rows_left_out or {})
    unlabelled_count = dataset.source.row_count - dataset.labelled_row_count
    if unlabelled_count and not dataset.settings.all_rows:
        rows_left_out["no target"] = unlabelled_count
    inferred = dataset.inferred_columns
    holdout = Holdout(
        description=dataset.folds.description,
        inferred_entities=inferred.entities,
        inferred_times=inferred.times,
    )
    is_first_stage = metadata.loss is None and metadata.target_fingerprint is None
    return RunMetadata(
        settings=dataset.settings.to_stored(),
        rows_left_out=rows_left_out,
        holdout=holdout,
        excluded_columns=(*dataset.settings.drop, *source.reading.get("columns_left_out", ())),
        target_fingerprint=dataset.target_fingerprint if is_first_stage and dataset.is_complete else None,
    )


def _compute_encoded_size(metadata: RunMetadata, settings: Settings, result: ReductionResult) -> int:
    rows = replace(result.rows, metadata=metadata.merge_update(result.metadata).append_stage("all", 0))
    return encode_source(rows, settings, io.BytesIO()).bytes_out
