"""Quantizers. Each acts on Arrow columns and, identically, on the numbers that learners see."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reduce_cli.data.columns import convert_from_numbers, convert_to_numbers
from reduce_cli.data.features import MERGED_CATEGORY
from reduce_cli.io import Source
from reduce_cli.io.schema import get_value_type
from reduce_cli.metadata import Record
from reduce_cli.rdz.two_point import PROBABILITY_SCALE, TwoPointCodebook, expand_table

# A value that fewer input rows share never appears in a quantizer, which reports and plans store.
MIN_DISCLOSED_COUNT = 5


class BinQuantizer(Record, frozen=True, kw_only=True, dict=True, omit_defaults=True, tag="bins"):
    """Replaces each number in a bin by a reconstruction value. Missing values and other numbers stay exact.

    Attributes:
        lower: The first number of each bin, in ascending order.
        upper: The last number of each bin.
        values: The reconstruction value of each bin; under two-point reconstruction, the low point.
        high_values: The high point of each bin, which may equal the low one; empty for one point per bin.
        high_sixteenths: The probability of each high point; empty for one half.
    """

    lower: tuple[float, ...]
    upper: tuple[float, ...]
    values: tuple[float, ...]
    high_values: tuple[float, ...] = ()
    high_sixteenths: tuple[int, ...] = ()

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        sixteenths = self.high_sixteenths or [PROBABILITY_SCALE // 2] * len(self.values)
        return tuple(
            map(np.array, (self.lower, self.upper, self.values, self.high_values or self.values, sixteenths))
        )

    def find_bins(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the index of each of `numbers`' bin, and whether it really lies in that bin."""
        lower, upper, *_ = self._arrays
        indices = np.maximum(np.searchsorted(lower, numbers, side="right") - 1, 0)
        return indices, (numbers >= lower[indices]) & (numbers <= upper[indices])

    def quantize_numbers(self, numbers: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """Return what `numbers` decode to. `rng` picks between two points; without it, their mean is used."""
        _, _, low, high, sixteenths = self._arrays
        indices, is_inside = self.find_bins(np.ascontiguousarray(numbers))
        if not self.high_values:
            values = low[indices]
        elif rng is None:
            values = (low + (high - low) * (sixteenths / PROBABILITY_SCALE))[indices]
        else:
            is_high = rng.integers(PROBABILITY_SCALE, size=len(numbers), dtype=np.uint8) < sixteenths[indices]
            values = np.where(is_high, high[indices], low[indices])
        return np.where(is_inside, values, numbers)

    def quantize_column(self, column: pa.ChunkedArray) -> pa.Array:
        """Replace each value of `column` by its bin's reconstruction value, or its low point."""
        numbers, values = convert_to_numbers(column), self._arrays[2]
        indices, is_inside = self.find_bins(numbers)
        # A value that is its own reconstruction is copied, since floats cannot tell large integers apart.
        is_changed = is_inside & (values[indices] != numbers)
        if self.high_values:
            is_changed |= is_inside & (self._arrays[3] > values)[indices]
        choices = pa.concat_arrays([convert_from_numbers(values, column.type), *column.chunks])
        return choices.take(np.where(is_changed, indices, len(values) + np.arange(len(numbers))))

    def create_codebook(self, data_type: pa.DataType) -> TwoPointCodebook | None:
        """Create the codebook of the bins with two points, for a column of `data_type`, if there are any."""
        _, _, low, high, sixteenths = self._arrays
        if not (has_two_points := high > low).any():
            return None
        low, high = (convert_from_numbers(values[has_two_points], data_type) for values in (low, high))
        return TwoPointCodebook(
            low, high, sixteenths[has_two_points].astype(np.uint8) if self.high_sixteenths else None
        )


class CategoryQuantizer(Record, frozen=True, kw_only=True, tag="categories"):
    """Replaces all text but the `kept` categories by `MERGED_CATEGORY`."""

    kept: tuple[str, ...]

    def quantize_codes(self, codes: np.ndarray, categories: pa.Array) -> np.ndarray:
        """Return what the `codes` of `categories` decode to. The merged category gets the next free code."""
        is_kept = pc.is_in(categories, pa.array(self.kept, categories.type)).to_numpy(zero_copy_only=False)
        replacements = np.append(np.where(is_kept, np.arange(len(categories)), len(categories)), np.nan)
        return replacements[np.fmin(codes, len(categories)).astype(np.intp)]

    def quantize_column(self, column: pa.ChunkedArray) -> pa.ChunkedArray:
        """Merge the rare categories of `column`."""
        text = column.cast(get_value_type(column.type))
        is_kept = pc.or_(pc.is_in(text, pa.array(self.kept, text.type)), pc.is_null(text))
        return pc.if_else(is_kept, text, pa.scalar(MERGED_CATEGORY, text.type)).cast(column.type)


type Quantizer = BinQuantizer | CategoryQuantizer


def create_codebooks(
    quantizers: Mapping[str, Quantizer], schema: pa.Schema
) -> frozendict[str, TwoPointCodebook]:
    """Create the two-point codebooks of `quantizers`, which are by column name, for a table of `schema`."""
    codebooks = {
        name: quantizer.create_codebook(schema.field(name).type)
        for name, quantizer in quantizers.items()
        if isinstance(quantizer, BinQuantizer) and name in schema.names
    }
    return frozendict({name: codebook for name, codebook in codebooks.items() if codebook})


def quantize_table(
    table: pa.Table, quantizers: Mapping[str, Quantizer], dropped_columns: Collection[str] = (), seed: int = 0
) -> pa.Table:
    """Return `table` as it will decode: without `dropped_columns`, and through `quantizers` by column name.

    `seed` is that of the file, which picks between the two points of a bin.
    """
    table = table.select([name for name in table.column_names if name not in dropped_columns])
    columns = [
        quantizers[name].quantize_column(column) if name in quantizers else column
        for name, column in zip(table.column_names, table.columns, strict=True)
    ]
    quantized = pa.Table.from_arrays(columns, schema=table.schema)
    return expand_table(quantized, create_codebooks(quantizers, table.schema), seed)


def quantize_source(
    source: Source, quantizers: Mapping[str, Quantizer], dropped_columns: Collection[str] = (), seed: int = 0
) -> Source:
    """Apply `quantize_table`, with the same parameters, to each partition of `source` when it is read."""
    function = partial(
        quantize_table, quantizers=quantizers, dropped_columns=frozenset(dropped_columns), seed=seed
    )
    quantized = source.map_tables(function)
    codebooks = {name: codebook for name, codebook in quantized.codebooks.items() if name not in quantizers}
    codebooks |= create_codebooks(quantizers, quantized.schema)
    return replace(quantized, reference_rows=None, codebooks=frozendict(codebooks))
