"""One table from one or more CSV files. Types are inferred over all files, as if they were one."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from reduce_cli import progress
from reduce_cli.errors import InputError
from reduce_cli.io.arrays import build_integer_array, build_string_scalar, convert_to_numpy
from reduce_cli.io.checks import require_columns
from reduce_cli.io.combining import merge_readings
from reduce_cli.io.csv.conversion import Conversion
from reduce_cli.io.csv.inference import TypeInferrer
from reduce_cli.io.csv.profile import ColumnProfile
from reduce_cli.io.csv.splitting import SplitFile, split_file
from reduce_cli.io.inputs import Input
from reduce_cli.io.options import ReadOptions
from reduce_cli.io.schema import require_same_columns
from reduce_cli.io.source import Source
from reduce_cli.io.spool import MEMORY_BYTES, Spool, rechunk_tables

type PartitionValues = Mapping[str, str | None]

_MAX_LINE_COUNT = 2**40  # a location is a file's index times this, plus a line number


def read_csv_inputs(
    inputs: Sequence[tuple[AbstractContextManager[Input], PartitionValues]],
    options: ReadOptions,
    spool: Spool,
) -> Source:
    """Read `inputs` under `options` into `spool`. Each has a file to open, and its partition values."""
    cell_spool = Spool(min(MEMORY_BYTES, options.buffer_bytes) // 2)
    files = [_split_input(context, options, cell_spool, len(inputs) > 1) for context, _ in inputs]
    cells = _CellTable.from_files(files, [values for _, values in inputs], options)
    require_columns(options.text, [*cells.names, *cells.unused_names], "--text")
    if not cells.row_count:
        raise InputError(f"{files[0].name} has a header but no rows; give a table with data.")
    profiles = _profile_columns(cells, options)
    delimiters = {file.reading["delimiter"] for file in files}
    delimiter = ";" if ";" in delimiters else min(delimiters)  # semicolons make the most numbers ambiguous
    inferrer = TypeInferrer(profiles.values(), options, delimiter, cells.format_location)
    conversions = {name: inferrer.infer_conversion(name, profile) for name, profile in profiles.items()}
    schema = pa.schema((name, conversion.type) for name, conversion in conversions.items())
    source = Source.from_tables(schema, _convert_tables(cells, conversions, schema), spool)
    reading = files[0].reading if len(files) == 1 else merge_readings([file.reading for file in files])
    reading = reading | {
        "columns_left_out": list(cells.unused_names),
        "columns": {name: _describe_column(conversions[name], profiles[name]) for name in cells.names},
        "notes": [*reading["notes"], *filter(None, (conversion.note for conversion in conversions.values()))],
    }
    return replace(source, bytes_in=sum(file.size for file in files), reading=reading)


@dataclass(frozen=True)
class _CellTable:
    """The cells of all files, in the columns `names`."""

    files: Sequence[SplitFile]
    partition_values: Sequence[PartitionValues]
    names: Sequence[str]
    unused_names: Sequence[str]

    @classmethod
    def from_files(
        cls, files: Sequence[SplitFile], partition_values: Sequence[PartitionValues], options: ReadOptions
    ) -> _CellTable:
        used_names = [set(file.column_names) - file.unused_names for file in files]
        kept_names = set.union(*used_names) - {
            name for name in options.drop if not all(name in names for names in used_names)
        }
        for file in files[1:]:
            require_same_columns(
                kept_names.intersection(file.column_names),
                kept_names.intersection(files[0].column_names),
                file.name,
                files[0].name,
            )
        all_names = dict.fromkeys(name for file in files for name in file.column_names)
        keys = dict.fromkeys(name for values in partition_values for name in values if name not in all_names)
        names = [*(name for name in all_names if name in kept_names), *keys]
        return cls(files, partition_values, names, [name for name in all_names if name not in kept_names])

    @property
    def row_count(self) -> int:
        return sum(chunk.row_count for file in self.files for chunk in file.chunks)

    def iter_columns(self, names: Sequence[str]) -> Iterator[list[pa.Array]]:
        """Yield, chunk by chunk, the cells of the columns `names` and then each row's location."""
        for table in rechunk_tables(self._iter_tables(names)):
            yield [
                column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
                for column in table.columns
            ]

    def iter_cells(self, name: str) -> Iterator[pa.Array]:
        return (cells for cells, _ in self.iter_columns([name]))

    def format_location(self, location: int) -> str:
        file_index, line_number = divmod(location, _MAX_LINE_COUNT)
        return f"Line {line_number}" + (f" of {self.files[file_index].name}" if len(self.files) > 1 else "")

    def _iter_tables(self, names: Sequence[str]) -> Iterator[pa.Table]:
        for file_index, (file, values) in enumerate(zip(self.files, self.partition_values, strict=True)):
            indices = {name: index for index, name in enumerate(file.column_names)}
            for chunk in filter(lambda chunk: chunk.row_count, file.chunks):
                table = chunk.read_table(None)
                columns = [
                    table[indices[name]]
                    if name in indices
                    else pa.repeat(build_string_scalar(values.get(name) or ""), table.num_rows)
                    for name in names
                ]
                locations = convert_to_numpy(table[-1].combine_chunks()) + file_index * _MAX_LINE_COUNT
                yield pa.Table.from_arrays([*columns, build_integer_array(locations)], [*names, ""])


def _split_input(
    context: AbstractContextManager[Input], options: ReadOptions, spool: Spool, is_part: bool
) -> SplitFile:
    with context as data:
        try:
            return split_file(data, options, spool)
        except InputError as error:
            if is_part and data.name not in str(error):
                raise InputError(f"{data.name}: {error}") from error
            raise


def _profile_columns(cells: _CellTable, options: ReadOptions) -> dict[str, ColumnProfile]:
    text_names, row_count = {*options.text, *options.known_text, *options.drop}, cells.row_count
    profiles = {name: ColumnProfile(row_count, options.missing, name in text_names) for name in cells.names}
    with progress.track_step("Inferring types", row_count) as advance:
        for *columns, locations in cells.iter_columns(cells.names):
            for profile, column in zip(profiles.values(), columns, strict=True):
                profile.add_cells(column, locations)
            advance(len(locations))
    for name, profile in profiles.items():
        profile.resolve_padded_decimals(partial(cells.iter_cells, name))
    return profiles


def _convert_tables(
    cells: _CellTable, conversions: Mapping[str, Conversion], schema: pa.Schema
) -> Iterator[pa.Table]:
    with progress.track_step("Converting", cells.row_count) as advance:
        for *columns, locations in cells.iter_columns(cells.names):
            pairs = zip(conversions.values(), columns, strict=True)
            yield pa.Table.from_arrays(
                [conversion.convert_cells(column) for conversion, column in pairs], schema=schema
            )
            advance(len(locations))


def _describe_column(conversion: Conversion, profile: ColumnProfile) -> dict[str, Any]:
    details = {
        "decimal": conversion.decimal_mark if pa.types.is_floating(conversion.type) else None,
        "date_order": conversion.date_order,
        "gaps": sorted(profile.missing_tokens & conversion.missing_tokens),  # the report's key
    }
    return {"type": str(conversion.type), **{key: value for key, value in details.items() if value}}
