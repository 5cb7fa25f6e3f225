"""Decides whether the files of a merge belong together, and whether a margin holds for them."""

from collections.abc import Sequence

from reduce_cli.errors import InputError
from reduce_cli.metadata import Loss, RunMetadata, Selection, StoredSettings
from reduce_cli.plans.loss_model import LossModel, combine_models
from reduce_cli.plans.merge_inputs import MergeInput

_SEARCHING_STAGES = frozenset({"downsample", "quantize", "stratpca"})


def require_same_meaning(inputs: Sequence[MergeInput], allow_unverified: bool) -> None:
    """Raise InputError if `inputs` differ in target, task, transforms or, unless `allow_unverified`, plan."""
    first = inputs[0]
    for file in inputs[1:]:
        if (first_targets := _describe_targets(first)) != (targets := _describe_targets(file)):
            raise InputError(
                f"The target is {first_targets} in {first.name} and {targets} in {file.name}; "
                "reduce both for one --target and --task, or merge them apart."
            )
        if (first.metadata.transforms or None) != (file.metadata.transforms or None):
            raise InputError(
                f"{first.name} and {file.name} have columns of different meaning, from their own transforms; "
                "reduce the originals again with one --plan."
            )
        if first.family_id != file.family_id and not allow_unverified:
            raise InputError(f"{_describe_plans(first, file)}, or give --allow-unverified.")


def assess_margin(inputs: Sequence[MergeInput]) -> tuple[RunMetadata, str | None]:
    """Estimate the loss of `inputs` together.

    Returns the settings, selection, plan and loss of the merge. With them comes None if the margin holds, and
    otherwise the cause and the fix.
    """
    first, latest = inputs[0], max(inputs, key=lambda file: file.metadata.revision or 0)
    settings, selection = latest.metadata.settings, Selection(kind=first.selection.kind, rate=first.keep_rate)
    metadata = RunMetadata(settings=settings, selection=selection)
    if other := next((file for file in inputs if file.family_id != first.family_id), None):
        return metadata, _describe_plans(first, other)
    if all(map(_is_lossless, inputs)):
        return metadata.replace(loss=Loss(estimate=0, upper=0, confidence=1, basis="nothing was lost")), None
    if not first.family_id or settings is None:
        if len(inputs) == 1 and first.metadata.loss and first.metadata.loss.confidence:
            return metadata.replace(loss=first.metadata.loss, selection=first.selection), None
        return metadata, "The files were not reduced under a plan; reduce the originals with one --plan"
    metadata, models = (
        metadata.replace(
            plan_id=latest.metadata.plan_id,
            family_id=latest.metadata.family_id,
            revision=latest.metadata.revision,
        ),
        [],
    )
    for file in inputs:
        model = LossModel.from_metadata(file.metadata)
        if model is None or not _SEARCHING_STAGES.isdisjoint(file.metadata.stages or ()):
            return (
                metadata,
                f"{file.name} has lost more than its plan accounts for; merge the files that the plan made",
            )
        models.append(model)
    row_counts = [file.input_row_count for file in inputs]
    model, row_count = combine_models(models, row_counts), sum(row_counts)
    alpha = max(file.metadata.settings.alpha for file in inputs if file.metadata.settings)
    estimate = model.estimate_loss(row_count)
    metadata = model.store_in(metadata).replace(
        settings=settings.replace(alpha=alpha, keep_order=False),
        loss=Loss(
            estimate=estimate, upper=estimate, basis=f"the plan's learning curve, at {row_count:,} input rows"
        ),
    )
    if estimate <= alpha:
        return metadata, None
    min_row_count = model.find_min_row_count(alpha)
    fix = "run `reduce plan --revise` with a higher --expect-rows for later files"
    if min_row_count and min_row_count > row_count:
        fix = f"merge the files of about {min_row_count:,} input rows or more"
    return metadata, (
        f"The estimated loss is {estimate:.3g}, above alpha={alpha:g}, on {row_count:,} input rows "
        f"where the plan expects {model.expected_rows:,}; {fix}"
    )


def _is_lossless(file: MergeInput) -> bool:
    """A table without metadata may be a reduced one that was decoded, unless it is an .rdz file."""
    if loss := file.metadata.loss:
        return loss.upper == 0 and loss.confidence == 1 and not file.family_id
    return file.source.reading.get("format") == "rdz" and file.metadata.selection is None


def _describe_targets(file: MergeInput) -> str:
    settings = file.metadata.settings or StoredSettings()
    tasks = {settings.target: settings.task, **settings.other_targets} if settings.target else {}
    return ", ".join(f"{name!r} ({task})" for name, task in sorted(tasks.items())) or "unknown"


def _describe_plans(first: MergeInput, second: MergeInput) -> str:
    plans = [f"plan {file.metadata.plan_id}" if file.family_id else "no plan" for file in (first, second)]
    return (
        f"{first.name} was reduced under {plans[0]} and {second.name} under {plans[1]}; "
        "reduce the originals again with one --plan or its revisions"
    )
