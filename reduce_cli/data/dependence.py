"""Finds entity ids and times. Under random folds they can replace features that new rows will need."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from reduce_cli.data.columns import are_whole_numbers
from reduce_cli.data.features import FeatureEncoder
from reduce_cli.data.folds import parse_iso_times

MIN_ENTITY_COUNT = 50
MIN_ROWS_PER_ENTITY = 2  # on average; an id of single rows cannot be learned from
MIN_TIME_COUNT = 5  # fewer distinct times cannot be split into earlier and later fifths
PREVIEW_ROW_COUNT = 20_000  # these rule out nearly every pair of columns
PREVIEW_PAIR_COUNT = 200
# An integer is a quantity, not an id, if the features that it determines change smoothly along it, as the
# hour does along a time of day. This is the lowest lag-one autocorrelation that counts as smooth.
MIN_SMOOTH_AUTOCORRELATION = 0.5


@dataclass(frozen=True)
class InferredColumns:
    """The names of the features that are entity ids, and of those that are dates or timestamps."""

    entities: tuple[str, ...] = ()
    times: tuple[str, ...] = ()


def infer_dependent_columns(x: np.ndarray, encoder: FeatureEncoder) -> InferredColumns:
    """Find the entity ids and the times among the features `x`, which `encoder` describes."""
    times = [index for index in range(x.shape[1]) if _is_time(x[:, index], encoder, index)]
    is_varying = np.fmax.reduce(x) > np.fmin.reduce(x)
    entities = [
        index
        for index, field in enumerate(encoder.schema)
        if index not in times
        and (encoder.is_categorical[index] or _holds_integers(x[:, index], field.type))
        and _is_entity_id(x, index, encoder.is_categorical, is_varying)
    ]
    return InferredColumns(*(tuple(encoder.names[index] for index in group) for group in (entities, times)))


def _is_time(column: np.ndarray, encoder: FeatureEncoder, index: int) -> bool:
    data_type, categories = encoder.schema.types[index], encoder.categories[index]
    if categories is not None:
        is_text = pa.types.is_string(categories.type) or pa.types.is_large_string(categories.type)
        return is_text and len(categories) >= MIN_TIME_COUNT and parse_iso_times(categories) is not None
    is_instant = pa.types.is_timestamp(data_type) or pa.types.is_date(data_type)
    return is_instant and len(np.unique(column[np.isfinite(column)])) >= MIN_TIME_COUNT


def _holds_integers(column: np.ndarray, data_type: pa.DataType) -> bool:
    """Ids arrive as floats from pandas where one is missing, and as decimals from databases."""
    is_fractional_type = pa.types.is_floating(data_type) or pa.types.is_decimal(data_type)
    return pa.types.is_integer(data_type) or (
        is_fractional_type and are_whole_numbers(column[:PREVIEW_PAIR_COUNT]) and are_whole_numbers(column)
    )


def _is_entity_id(x: np.ndarray, index: int, is_categorical: np.ndarray, is_varying: np.ndarray) -> bool:
    """Whether the feature at `index` has many values, within each of which another feature is constant."""
    preview = x[:: 1 + len(x) // PREVIEW_ROW_COUNT]
    first_rows, second_rows, _ = _pair_rows(preview[:, index])
    step = 1 + len(first_rows) // PREVIEW_PAIR_COUNT
    is_constant = is_varying & _is_constant(preview[first_rows[::step]], preview[second_rows[::step]])
    is_constant[index] = False
    if not is_constant.any():
        return False
    first_rows, second_rows, entity_rows = _pair_rows(x[:, index])
    entity_count = len(entity_rows)
    if entity_count < MIN_ENTITY_COUNT or entity_count + len(first_rows) < MIN_ROWS_PER_ENTITY * entity_count:
        return False
    return any(
        _is_constant(x[first_rows, other], x[second_rows, other])
        and (is_categorical[index] or not _is_smooth(x[entity_rows, other], is_categorical[other]))
        for other in np.flatnonzero(is_constant)
    )


def _pair_rows(column: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return both rows of pairs with equal values in `column`, and one row for each value in order."""
    order = np.argsort(column, kind="stable")[: np.count_nonzero(~np.isnan(column))]
    values = column[order]
    is_repeat = values == np.append(np.nan, values)[:-1]
    return order[np.flatnonzero(is_repeat) - 1], order[is_repeat], order[~is_repeat]


def _is_constant(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether paired values agree wherever both are present, which must be in most pairs."""
    equal_count = (first == second).sum(axis=0)
    missing_count = (np.isnan(first) | np.isnan(second)).sum(axis=0)
    return (equal_count + missing_count == len(first)) & (equal_count >= missing_count)


def _is_smooth(values: np.ndarray, is_categorical: bool) -> bool:
    codes = np.unique(values, return_inverse=True)[1]
    if is_categorical:
        change_probability = 1 - ((np.bincount(codes) / len(codes)) ** 2).sum()
        return bool(np.mean(np.diff(codes) != 0) <= (1 - MIN_SMOOTH_AUTOCORRELATION) * change_probability)
    return bool(np.mean(np.diff(codes) ** 2) <= 2 * (1 - MIN_SMOOTH_AUTOCORRELATION) * codes.var())
