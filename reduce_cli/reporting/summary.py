"""Describes a run in sentences and labelled lines, for both the terminal and the page."""

from collections.abc import Iterator

from reduce_cli.metadata import Holdout, Loss, PairLoss, RunMetadata, StoredSettings
from reduce_cli.reporting.formatting import format_names, format_percent, format_setting_percent, format_size
from reduce_cli.reporting.report import Report, get_learner_names
lazy from reduce_cli.learners.metrics import format_score_change

type LabelledLine = tuple[str, str]

MIN_REPORTED_COMPRESSION_RATE = 1.05  # a lower rate would be printed as "1.0 times smaller"


def format_verdict(report: Report) -> str:
    """State in one sentence what the run kept, and what it claims about the margin."""
    output = f"{_format_row_counts(report)} rows in {format_size(report.bytes_out)}"
    loss, settings = report.loss, report.settings
    if report.plan_id and not report.merged:
        return f"{output}, under the plan {report.plan_id}. Its margin is for the merge of all its files."
    if loss is None or settings is None or settings.target is None:
        return f"{output}. This run measured no loss."
    learners = " or ".join(get_learner_names(settings))
    targets = " and ".join([settings.target, *settings.other_targets])
    subject = f"Trained on {output}, {learners} predicts {targets} with"
    error = f"error ({settings.metric})"
    margin = f"the margin of {format_setting_percent(settings.alpha)}"
    if loss.upper is not None and loss.confidence:
        bound = f"at most {format_percent(max(loss.upper, 0))} more {error}"
        outcome = "holds" if loss.upper <= settings.alpha else "is not shown to hold"
        return f"{subject} {bound}, {_format_confidence(loss.confidence)}: {margin} {outcome}."
    if loss.estimate is None:
        return f"{output}. No confidence is claimed for {margin}."
    change = f"{format_percent(abs(loss.estimate))} {'less' if loss.estimate < 0 else 'more'}"
    return f"{subject} about {change} {error}; no confidence is claimed for {margin}."


def describe_run(report: Report) -> Iterator[LabelledLine]:
    """Yield the lines of the summary of `report`."""
    yield "Rows", _format_row_counts(report)
    yield "Size", _format_sizes(report)
    yield from describe_promise(report)
    if (pca := report.stratpca or {}).get("k"):
        column_count, variance = len(pca["basis"]["columns"]), pca["explained_variance"]
        yield (
            "PCA",
            f"{pca['k']} components for {column_count} columns, with {variance:.0%} of their variance",
        )
    if unused := [f"{count:,} ({reason})" for reason, count in (report.rows_left_out or {}).items() if count]:
        yield "Unused rows", ", ".join(unused)
    for note in (*(report.reading or {}).get("notes", ()), *(report.notes or ())):
        yield "Note", note


def describe_promise(metadata: RunMetadata) -> Iterator[LabelledLine]:
    """Yield the lines about the targets, the loss and the dropped columns, as far as `metadata` has them."""
    settings = metadata.settings or StoredSettings()
    if settings.target:
        tasks = {settings.target: settings.task, **settings.other_targets}
        targets = ", ".join(f"{name} ({task})" if task else name for name, task in tasks.items())
        yield "Target", f"{targets}, for {', '.join(get_learner_names(settings))}"
        yield "Metric", _format_metric(metadata, settings)
    if metadata.loss:
        yield "Loss", _format_loss(metadata.loss, settings.alpha)
    if len(pairs := metadata.losses or ()) > 1:
        for pair in pairs:
            yield "", _format_pair_loss(pair)
    if metadata.skill_lost is not None:
        yield "Skill lost", f"{format_percent(metadata.skill_lost)} of the gain over a constant prediction"
    if metadata.holdout:
        yield from _describe_holdout(metadata.holdout)
    if metadata.dropped_columns:
        yield "Dropped", format_names(metadata.dropped_columns)


def get_distinct_counts(report: Report) -> dict[str, int]:
    """Return the number of distinct values in each column of the output, where `report` has it."""
    encoded = {column.name: column.levels for column in report.columns or ()}
    return encoded | {name: count for name, count in (report.levels or {}).items() if count is not None}


def _format_row_counts(report: Report) -> str:
    is_subset = report.rows_in not in (None, report.rows_out)
    return f"{report.rows_out:,}" + (f" of {report.rows_in:,}" if is_subset else "")


def _format_sizes(report: Report) -> str:
    text = format_size(report.bytes_out)
    if report.bytes_in:
        text += f" from {format_size(report.bytes_in)}"
    if (rate := report.compression_rate or 0) >= MIN_REPORTED_COMPRESSION_RATE:
        text += f", {rate:,.{1 if rate < 100 else 0}f} times smaller"
    return text


def _format_metric(metadata: RunMetadata, settings: StoredSettings) -> str:
    estimate = metadata.loss.estimate if metadata.loss else None
    if metadata.baseline_error is None or estimate is None:
        return settings.metric
    reduced_error = metadata.baseline_error * (1 + estimate)
    text = format_score_change(settings.metric, metadata.baseline_error, reduced_error)
    pairs = metadata.losses or ()
    worst_pair = next((pair for pair in pairs if pair.estimate == estimate), None)
    return (
        f"{text}, for {worst_pair.learner} on {worst_pair.target}" if worst_pair and len(pairs) > 1 else text
    )


def _format_confidence(confidence: float) -> str:
    return f"with {format_setting_percent(confidence)} confidence"


def _format_loss(loss: Loss, alpha: float) -> str:
    if loss.upper == 0 and loss.confidence == 1:
        return "none: the table is stored exactly"
    parts = [] if loss.estimate is None else [f"about {format_percent(loss.estimate)}"]
    if loss.upper is not None and loss.confidence:
        parts.append(f"at most {format_percent(loss.upper)} {_format_confidence(loss.confidence)}")
    else:
        parts.append("no confidence claimed")
    return f"{', '.join(parts)} (margin {format_setting_percent(alpha)})"


def _format_pair_loss(pair: PairLoss) -> str:
    figures = {"about": pair.estimate, "at most": pair.upper}
    parts = [f"{prefix} {format_percent(value)}" for prefix, value in figures.items() if value is not None]
    return f"{pair.learner} on {pair.target}: {', '.join(parts) or 'not measured'}"


def _describe_holdout(holdout: Holdout) -> Iterator[LabelledLine]:
    yield "Scored on", holdout.description
    inferred = [f"{name} (entity id)" for name in holdout.inferred_entities]
    inferred += [f"{name} (time column)" for name in holdout.inferred_times]
    if inferred:
        yield "Inferred", f"{format_names(inferred)}; --independent-rows turns this off"
