"""What a command and a Python call both do around a stage.

`explicit` holds only the values that the user gave, by the field names of `Settings` and `ReadOptions`,
plus "input", "test" and "plan". Every other setting is inherited from the input, or has its default.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from reduce_cli.config import Settings
from reduce_cli.errors import UsageError
from reduce_cli.io import ReadOptions, Source
from reduce_cli.metadata import StoredSettings
from reduce_cli.reporting.report import get_initial_metadata
lazy from reduce_cli.data.validation import split_validation_rows
lazy from reduce_cli.learners.metrics import create_metric
lazy from reduce_cli.transforms import project_source


@dataclass(frozen=True)
class RunContext:
    """The inputs of a stage other than its table: the settings, and the rows of --test."""

    settings: Settings
    test: Source | None = None

    def __post_init__(self) -> None:
        if self.test is not None:
            _reject_other_holdouts(self.settings)


type Stage = Callable[[Source, RunContext], Source]
# Opens what the user gave as a table: paths for a command, and also DataFrames for a Python call.
type TableOpener = Callable[[Any, ReadOptions], Source]


@dataclass(frozen=True)
class Request:
    """The `explicit` values of one command or Python call, and the function that opens its tables.

    Invalid settings raise UsageError on construction, before any input is read.
    """

    explicit: Mapping[str, Any]
    open_table: TableOpener

    def __post_init__(self) -> None:
        settings = Settings(**select_fields(self.explicit, Settings))
        if "test" in self.explicit:
            _reject_other_holdouts(settings)
        if "metric" in self.explicit:
            create_metric(settings.metric)

    def read_source(self, table: Any) -> Source:
        """Open `table` under the request's reading flags."""
        return self.open_table(table, create_read_options(self.explicit))

    def read_input(self) -> Source:
        """Open the main input; for a command without one, stdin."""
        return self.read_source(self.explicit.get("input"))

    def read_test(self) -> Source | None:
        """Open the rows of --test, if it was given."""
        return self.read_source(self.explicit["test"]) if "test" in self.explicit else None

    def create_context(self, source: Source) -> RunContext:
        """Overlay the explicit settings on those that `source` carries, and open the rows of --test."""
        stored = source.metadata.settings if source.metadata else None
        return RunContext(resolve_settings(self.explicit, stored, source), self.read_test())


def select_fields(explicit: Mapping[str, Any], dataclass_type: type) -> dict[str, Any]:
    """Return the items of `explicit` that are fields of `dataclass_type`."""
    return {field.name: explicit[field.name] for field in fields(dataclass_type) if field.name in explicit}


def create_read_options(explicit: Mapping[str, Any]) -> ReadOptions:
    """Create the reading options. A column that any flag names is read even if it is a pandas index."""
    options = ReadOptions(**select_fields(explicit, ReadOptions))
    named_columns = [explicit[key] for key in ("group", "time", "weight") if key in explicit]
    named_columns += [name for key in ("targets", "exact") for name in explicit.get(key, ())]
    return replace(options, keep=(*options.keep, *named_columns))


def resolve_settings(explicit: Mapping[str, Any], stored: StoredSettings | None, source: Source) -> Settings:
    """Overlay the `explicit` settings on the `stored` ones, for a run on `source`."""
    values = select_fields(explicit, Settings)
    if "drop" in values:  # the reader has already dropped some of them
        unread_columns = source.reading.get("columns_left_out", ())
        values["drop"] = tuple(name for name in values["drop"] if name not in unread_columns)
    if stored and "test" in explicit:  # it replaces the inherited definition of unseen rows
        stored = stored.replace(group=None, time=None)
    return Settings.from_stored(stored, values)


def run_stage(
    stage: Stage, source: Source, context: RunContext, split_validation: bool = False
) -> tuple[Source, Source | None]:
    """Run `stage` on `source`, after setting the validation rows aside if `split_validation` is true.

    Returns the stage's result, and the validation rows under the result's column transforms, or None.
    """
    source = replace(source, metadata=get_initial_metadata(source))
    if not split_validation:
        return stage(source, context), None
    remaining, validation = split_validation_rows(source, context.settings)
    result = stage(remaining, context)
    if result.metadata and result.metadata.transforms:
        validation = project_source(validation, result.metadata.transforms)
    return result, replace(validation, metadata=None, reference_rows=None)


def _reject_other_holdouts(settings: Settings) -> None:
    if settings.group is not None or settings.time is not None:
        raise UsageError("--test, --group and --time each define the unseen rows; give only one.")
