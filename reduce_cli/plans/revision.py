"""Makes a plan the next revision of another, so that the files of both merge."""

from reduce_cli.config import Settings
from reduce_cli.errors import InputError, UsageError
from reduce_cli.io.schema import find_common_type
from reduce_cli.plans.plan import Plan

# The settings that define what the loss is of, with their flags. A merge states one margin for all revisions.
_FIXED_SETTINGS = frozendict(
    target="--target",
    other_targets="--target",
    task="--task",
    learners="--learner",
    params="--param",
    metric="--metric",
    positive="--positive",
    weight="--weight",
)


def require_same_objective(parent: Plan, settings: Settings) -> None:
    """Raise UsageError if `settings` would make the margin of a revision of `parent` about another model."""
    stored, parent_stored = settings.to_stored(), Settings.from_stored(parent.settings).to_stored()
    flags = [
        flag
        for name, flag in _FIXED_SETTINGS.items()
        if getattr(stored, name) != getattr(parent_stored, name)
    ]
    if flags := flags + ["--class-frequencies"] * bool(settings.class_frequencies):
        raise UsageError(
            f"A revision inherits {flags[0]} from its plan; leave the flag out, or leave out --revise."
        )


def link_revision(plan: Plan, parent: Plan) -> Plan:
    """Make `plan` the successor of `parent`, whose columns it keeps unless --drop names them."""
    parent_columns = {column.name: column for column in parent.columns}
    columns = list(plan.columns)
    for column in plan.monitored_columns:
        if earlier := parent_columns.get(column.name):
            columns.append(column.replace(bins=earlier.bins if earlier.type == column.type else ()))
    for column in columns:
        earlier_type = parent_columns[column.name].data_type if column.name in parent_columns else None
        if earlier_type and column.data_type and find_common_type(earlier_type, column.data_type) is None:
            raise InputError(
                f"{column.name!r} is {column.type} in the pilots and {earlier_type} in the plan to revise; "
                "convert it, or leave out --revise."
            )
    kept_names = {column.name for column in columns}
    if absent_names := [name for name in parent_columns if name not in (*kept_names, *plan.unused_columns)]:
        raise InputError(
            f"The pilots lack {absent_names[0]!r}, which the plan to revise keeps; "
            "add it, or leave out --revise."
        )
    # What the pilots lack because `parent` dropped it stays dropped.
    dropped_names = [
        name
        for name in dict.fromkeys([*plan.dropped_columns, *parent.dropped_columns])
        if name not in (*kept_names, *plan.unused_columns)
    ]
    monitored = {column.name: column for column in (*parent.monitored_columns, *plan.monitored_columns)}
    return plan.replace(
        revision=parent.revision + 1,
        family_id=parent.root_id,
        dropped_columns=tuple(dropped_names),
        fill_values={name: value for name, value in plan.fill_values.items() if name in dropped_names}
        | parent.fill_values,
        columns=tuple(columns),
        monitored_columns=tuple(monitored[name] for name in dropped_names if name in monitored),
    )
