"""Reads the files of a merge, and refuses rows that would occur twice."""

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from reduce_cli.errors import InputError
from reduce_cli.io import Source
from reduce_cli.io.spool import Spool
from reduce_cli.metadata import RunMetadata, Selection
from reduce_cli.progress import track_step

MAX_FINGERPRINT_LENGTH = 16


@dataclass(frozen=True)
class MergeInput:
    """The file called `name`, with its rows in `source`."""

    name: str
    source: Source

    @cached_property
    def metadata(self) -> RunMetadata:
        return self.source.metadata or RunMetadata()

    @cached_property
    def selection(self) -> Selection:
        return self.metadata.selection or Selection()

    @cached_property
    def column_names(self) -> tuple[str, ...]:
        return tuple(self.source.schema.names)

    @property
    def family_id(self) -> str | None:
        """The id of revision 0 of its plan."""
        return self.metadata.family_id or self.metadata.plan_id

    @property
    def input_row_count(self) -> int:
        """The rows that it was reduced from."""
        return self.source.row_count if self.metadata.rows_in is None else self.metadata.rows_in

    @property
    def keep_rate(self) -> float:
        rate = self.selection.rate
        if rate is not None and not 0 < rate <= 1:
            raise InputError(f"{self.name} states a keep rate of {rate}; create it again.")
        return rate or 1.0

    @cached_property
    def fingerprints(self) -> tuple[str, ...]:
        """Those of an earlier merge's inputs, else of the raw table under a plan, else of the file."""
        if not self.source.row_count:  # two nights without rows can be identical
            return ()
        fingerprint = self.selection.input or self.source.reading.get("checksum")
        if not (self.metadata.merged or fingerprint) and Path(self.name).is_file():
            with Path(self.name).open("rb") as file:
                fingerprint = hashlib.file_digest(file, "sha256").hexdigest()
        return tuple(
            value[:MAX_FINGERPRINT_LENGTH] for value in self.metadata.merged or [fingerprint] if value
        )


def read_inputs(names: Sequence[str], read_source: Callable[[str], Source]) -> list[MergeInput]:
    """Read the files `names` with `read_source`, into one spool so that memory is bounded."""
    spool, inputs = Spool(), []
    owners: dict[str, str] = {}
    with track_step("Reading", len(names)) as advance:
        for name in names:
            source = read_source(name)
            spooled = Source.from_tables(source.schema, source.iter_tables(), spool)
            file = MergeInput(name, replace(source, partitions=spooled.partitions, reference_rows=None))
            for identity in (os.path.realpath(name), *file.fingerprints):
                if identity in owners:
                    raise InputError(
                        f"{owners[identity]} and {name} hold the same rows; leave one of them out."
                    )
                owners[identity] = name
            inputs.append(file)
            advance(1)
    return inputs
