"""pandas' extension types as plain Arrow types: a period is its start, an interval an ordered category."""

import json

import pyarrow as pa
lazy import pandas as pd

from reduce_cli.errors import InputError

_PLAIN_TYPES = frozendict({
    "pandas.period": pa.timestamp("us"),
    "pandas.interval": pa.dictionary(pa.int32(), pa.large_string(), ordered=True),
})  # fmt: skip


def convert_series(series: pd.Series, name: str) -> pa.Array | pa.ChunkedArray:
    """Convert `series`, the column called `name`. Raise InputError if no Arrow type holds its values."""
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if isinstance(series.dtype, pd.CategoricalDtype) and isinstance(series.cat.categories, pd.PeriodIndex):
        series = series.astype(series.cat.categories.dtype)
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.start_time
    if isinstance(series.dtype, pd.IntervalDtype):
        series = series.astype("category").cat.as_ordered()
    if isinstance(series.dtype, pd.CategoricalDtype) and isinstance(series.cat.categories, pd.IntervalIndex):
        # With a missing value, pandas turns integer bounds into floats; the label must not depend on that.
        series = series.cat.rename_categories(list(map(_format_interval, series.cat.categories)))
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError) as error:
        raise InputError(
            f"The column {name!r} mixes types, or has an unsupported one ({error}); "
            "give it one type, or drop it."
        ) from error


def find_plain_type(field: pa.Field) -> pa.DataType | None:
    """Return the type that replaces a stored period or interval `field`, or None for any other field."""
    return _PLAIN_TYPES.get(_get_extension(field)[0])


def convert_stored_column(column: pa.ChunkedArray, field: pa.Field) -> pa.Array | pa.ChunkedArray:
    """Convert `column`, for whose `field` `find_plain_type` gives a type, to about that type."""
    extension_name, serialized = _get_extension(field)
    storage = column.cast(getattr(column.type, "storage_type", column.type)).combine_chunks()
    try:
        parameters = json.loads(serialized)
        if extension_name == "pandas.period":
            ordinals = storage.fill_null(pd.NaT.value).to_numpy()
            values = pd.PeriodIndex.from_ordinals(ordinals, freq=parameters["freq"])
        else:
            left, right = (bounds.to_pandas() for bounds in storage.flatten())
            values = pd.IntervalIndex.from_arrays(left, right, parameters["closed"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"The column {field.name!r} is a corrupt {extension_name}; write it again."
        ) from error
    return convert_series(pd.Series(values), field.name)


def _get_extension(field: pa.Field) -> tuple[str, bytes]:
    """Arrow resolves the extension only once pandas has registered it; until then it is field metadata."""
    if isinstance(field.type, pa.ExtensionType):
        return field.type.extension_name, field.type.__arrow_ext_serialize__()
    metadata = field.metadata or {}
    name = metadata.get(b"ARROW:extension:name", b"").decode(errors="replace")
    return name, metadata.get(b"ARROW:extension:metadata", b"")


def _format_interval(interval: pd.Interval) -> str:
    left, right = (str(bound).removesuffix(".0") for bound in (interval.left, interval.right))
    return f"{'[' if interval.closed_left else '('}{left}, {right}{']' if interval.closed_right else ')'}"
