"""Joins the pilots of all sites, raw or lightly reduced, into one table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from reduce_cli.config import SAMPLE_WEIGHT_COLUMN, Settings
from reduce_cli.errors import InputError
from reduce_cli.io import Source
from reduce_cli.io.checks import require_columns
from reduce_cli.io.schema import cast_source, unify_sources
from reduce_cli.metadata import Document, Loss, RunMetadata
from reduce_cli.plans.drift.sample import MIN_SAMPLE_ROW_COUNT, compute_sample_row_count
from reduce_cli.plans.loss_model import LossModel
from reduce_cli.plans.scan import sample_table
from reduce_cli.transforms import project_source

MAX_PILOT_MARGIN_FRACTION = 0.5  # of the plan's margin, that a reduced pilot may have lost already


@dataclass(frozen=True)
class Pilots:
    """All pilots together.

    Attributes:
        sources: Each pilot, in one schema.
        prior_loss: The most that one has lost to quantization, which no evaluation on it can see; None if all
            are raw.
        incomplete_columns: The columns that a reduced pilot has dropped. `sources` lack those that all have.
        has_sampling_weights: Whether `sample_weight` comes from a reduction, and not from the sites' input.
    """

    sources: tuple[Source, ...]
    prior_loss: float | None
    incomplete_columns: tuple[str, ...]
    has_sampling_weights: bool

    @property
    def joined(self) -> Source:
        return Source.from_sources(self.sources[0].schema, self.sources)

    def read_samples(self, transforms: tuple[Document, ...]) -> list[pa.Table]:
        """Read enough rows of each pilot for the drift baselines, in order and after `transforms`."""
        joined, samples = self.joined, []
        rate = compute_sample_row_count(len(joined.schema)) / max(joined.row_count, 1)
        for source in self.sources:
            source = project_source(source, transforms)
            pilot_rate = max(rate, MIN_SAMPLE_ROW_COUNT / max(source.row_count, 1))
            tables = (
                sample_table(part.read_table(), pilot_rate, part.start_index) for part in source.partitions
            )
            samples.append(pa.concat_tables([source.schema.empty_table(), *tables]))
        return samples


def join_pilots(
    pilots: Mapping[str, Source],
    settings: Settings,
    transforms: tuple[Document, ...],
    required_names: Sequence[str],
) -> Pilots:
    """Cast `pilots`, which are by file name, to one schema without the columns of --drop.

    `transforms` are those of the plan that is being revised, and are applied first. `required_names` are
    the columns of --drop that some pilot must have.
    """
    losses, sources, incomplete_names, has_sampling_weights = [], [], dict[str, None](), False
    for name, source in pilots.items():
        metadata = source.metadata or RunMetadata()
        if (metadata.transforms or transforms) != transforms:
            raise InputError(f"The pilot {name} has transformed columns; give its original rows.")
        if metadata.loss or metadata.selection:
            losses.append(_get_prior_loss(metadata, name, settings))
        has_sampling_weights |= bool(metadata.selection and metadata.selection.kind == "weighted")
        incomplete_names |= dict.fromkeys(metadata.dropped_columns or ())
        source = project_source(source, None if metadata.transforms else transforms)
        sources.append(
            source.select_columns(name for name in source.schema.names if name not in settings.drop)
        )
    if required_names:
        all_names = [name for source in pilots.values() for name in source.schema.names]
        unread_names = [
            name for source in pilots.values() for name in source.reading.get("columns_left_out", ())
        ]
        require_columns(
            required_names, list(dict.fromkeys([*all_names, *unread_names, *incomplete_names])), "--drop"
        )
    optional_names = {*incomplete_names, *[SAMPLE_WEIGHT_COLUMN] * has_sampling_weights}
    sources = _complete_columns(dict(zip(pilots, sources, strict=True)), optional_names)
    schema = unify_sources(sources, list(pilots))
    return Pilots(
        tuple(cast_source(source, schema, name) for name, source in zip(pilots, sources, strict=True)),
        max(losses, default=None),
        tuple(name for name in incomplete_names if name not in settings.drop),
        has_sampling_weights,
    )


def _get_prior_loss(metadata: RunMetadata, name: str, settings: Settings) -> float:
    stored, model = metadata.settings, LossModel.from_metadata(metadata)
    loss = model.quantization_loss if model else (metadata.loss or Loss()).upper
    limit = MAX_PILOT_MARGIN_FRACTION * settings.alpha
    if stored is None or not set(settings.targets) <= {stored.target, *stored.other_targets}:
        cause = "for another target"
    elif loss is None or loss > limit:
        cause = "with no bound on its loss" if loss is None else f"with a loss of up to {loss:.3g}"
    else:
        return max(loss, 0)
    raise InputError(
        f"The pilot {name} was reduced {cause}; give raw rows, or reduce them for the plan's --target with "
        f"--all-columns and --alpha {limit:g} or less."
    )


def _complete_columns(sources: Mapping[str, Source], optional_names: set[str]) -> list[Source]:
    """Give each of `sources` every column. Only those in `optional_names` may be absent."""
    owners = {name: owner for owner, source in sources.items() for name in source.schema.names}
    completed = []
    for pilot_name, source in sources.items():
        present_names = set(source.schema.names)
        absent_names = [name for name in owners if name not in present_names]
        if required_names := [name for name in absent_names if name not in optional_names]:
            name = required_names[0]
            raise InputError(
                f"{owners[name]} has the column {name!r} and {pilot_name} lacks it; "
                f"add it there, or give --drop {name!r}."
            )
        if absent_names:
            source = source.map_tables(partial(_append_columns, absent_names))
        completed.append(replace(source, metadata=None, reference_rows=None))
    return completed


def _append_columns(names: list[str], table: pa.Table) -> pa.Table:
    for name in names:
        column = pa.repeat(1.0, table.num_rows) if name == SAMPLE_WEIGHT_COLUMN else pa.nulls(table.num_rows)
        table = table.append_column(name, column)
    return table
