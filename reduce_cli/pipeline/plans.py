"""`reduce plan`, and the preparation of `reduce all --plan`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from reduce_cli.config import Settings
from reduce_cli.errors import UsageError
from reduce_cli.io import ReadOptions, Source
from reduce_cli.io.inputs import PathLike
from reduce_cli.io.schema import is_text_type
from reduce_cli.metadata import RunMetadata, StoredSettings
from reduce_cli.pipeline.context import RunContext, Stage, TableOpener, create_read_options, select_fields
from reduce_cli.plans.apply import apply_plan
from reduce_cli.plans.pilots import join_pilots
from reduce_cli.plans.plan import Plan
from reduce_cli.plans.reader import read_plan
from reduce_cli.plans.revision import link_revision, require_same_objective
lazy from reduce_cli.pipeline.preparation import prepare_request
lazy from reduce_cli.plans.search import search_plan

# What a site may choose for itself. The plan has fixed every other setting.
_SITE_SETTINGS = frozenset({"seed", "keep_order", "codec", "memory", "jobs", "scheduler", "drop"})
_FLAG_NAMES = frozendict(targets="target", learners="learner", params="param")


def create_plan(
    pilots: Mapping[str, Source],
    explicit: Mapping[str, Any],
    test: Source | None,
    expected_row_count: int | None,
    parent_path: PathLike | None,
) -> Plan:
    """Search for a plan.

    Args:
        pilots: One sample from each site, by name.
        explicit: The settings that the user gave.
        test: The rows of --test.
        expected_row_count: The input rows of all sites and nights; by default those of the plan to revise.
        parent_path: The plan to revise, if any.
    """
    parent = None if parent_path is None else read_plan(parent_path)
    settings = (
        Settings.from_stored(None, select_fields(explicit, Settings))
        if parent is None
        else _inherit_settings(parent, explicit)
    )
    if settings.method == "paper":
        raise UsageError(
            "A plan requires --method best, since the paper's states no bound; leave --method out."
        )
    transforms = parent.transforms if parent else ()
    joined_pilots = join_pilots(
        pilots, settings, transforms, select_fields(explicit, Settings).get("drop", ())
    )
    source = replace(joined_pilots.joined, metadata=RunMetadata(transforms=transforms or None))
    expected_row_count = expected_row_count or max(parent.expected_rows if parent else 1, source.row_count)
    if expected_row_count < source.row_count:
        raise UsageError(
            f"--expect-rows is {expected_row_count:,} and the pilots alone have {source.row_count:,} rows; "
            "give the rows of all sites and nights together."
        )
    request = prepare_request(source, RunContext(replace(settings, drop=()), test))
    plan = search_plan(request, joined_pilots, expected_row_count, parent).replace(
        unused_columns=settings.drop
    )
    return link_revision(plan, parent) if parent else plan


def prepare_planned_run(
    explicit: Mapping[str, Any], open_table: TableOpener
) -> tuple[Stage, Source, RunContext]:
    """Read the plan and open the input that the `explicit` values name, with `open_table`."""
    plan = read_plan(explicit["plan"])
    settings = _resolve_site_settings(plan, explicit)
    source = open_table(explicit.get("input"), adapt_read_options(create_read_options(explicit), plan))

    def run_plan(source: Source, context: RunContext) -> Source:
        return apply_plan(plan, source, context.settings)

    return run_plan, source, RunContext(settings)


def adapt_read_options(options: ReadOptions, plan: Plan) -> ReadOptions:
    """Adapt `options` to an input of `plan`. A CSV file cannot tell that codes of only digits are text."""
    columns = (*plan.columns, *plan.monitored_columns)
    return replace(
        options,
        keep=(*options.keep, *plan.column_names),
        drop=(*options.drop, *plan.dropped_columns, *plan.unused_columns),
        known_text=tuple(
            column.name for column in columns if column.data_type and is_text_type(column.data_type)
        ),
    )


def _inherit_settings(parent: Plan, explicit: Mapping[str, Any]) -> Settings:
    values = select_fields(explicit, Settings)
    stored = parent.settings.replace(group=None, time=None) if "test" in explicit else parent.settings
    inherited = {"all_rows": parent.all_rows, "all_columns": parent.all_columns}
    drop = tuple(dict.fromkeys([*parent.unused_columns, *values.get("drop", ())]))
    settings = Settings.from_stored(stored, inherited | values | {"drop": drop})
    require_same_objective(parent, settings)
    return settings


def _resolve_site_settings(plan: Plan, explicit: Mapping[str, Any]) -> Settings:
    values = select_fields(explicit, Settings)
    planned = Settings.from_stored(
        plan.settings, {"all_rows": plan.keep_rate == 1, "all_columns": not plan.dropped_columns}
    )
    for name in [*(name for name in values if name not in _SITE_SETTINGS), *explicit.keys() & {"test"}]:
        if name == "test" or not _is_same_setting(planned, name, values[name]):
            flag = _FLAG_NAMES.get(name, name).replace("_", "-")
            raise UsageError(f"The plan has fixed --{flag}; leave the flag out, or create a new plan.")
    if kept_names := [name for name in values.get("drop", ()) if name in plan.column_names]:
        raise UsageError(f"The plan keeps {kept_names[0]!r} at every site; create a new plan to --drop it.")
    return Settings.from_stored(
        plan.settings, {name: values[name] for name in values.keys() & _SITE_SETTINGS}
    )


def _is_same_setting(planned: Settings, name: str, value: Any) -> bool:
    if name in ("targets", "keep", "exact"):
        return set(value) == set(getattr(planned, name))
    if name in StoredSettings.__struct_fields__:
        return replace(planned, **{name: value}).to_stored() == planned.to_stored()
    return value == getattr(planned, name) or (name in ("all_rows", "all_columns") and not value)
