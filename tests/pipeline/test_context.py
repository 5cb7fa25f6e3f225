import pyarrow as pa
import pytest

from reduce_cli.config import Settings
from reduce_cli.errors import UsageError
from reduce_cli.io import Source
from reduce_cli.io.frames import open_table
from reduce_cli.metadata import RunMetadata, StoredSettings
from reduce_cli.pipeline.context import Request, RunContext, create_read_options

TABLE = pa.table({"site": ["a", "b"], "y": [1.0, 2.0]})


def test_test_rows_replace_an_inherited_holdout():
    source = Source.from_table(TABLE, RunMetadata(settings=StoredSettings(target="y", group="site")))
    assert Request({}, open_table).create_context(source).settings.group == "site"
    context = Request({"test": TABLE}, open_table).create_context(source)
    assert (context.settings.group, context.settings.targets, context.test.row_count) == (None, ("y",), 2)


def test_test_rows_exclude_an_explicit_holdout():
    with pytest.raises(UsageError, match="give only one"):
        RunContext(Settings(time="day"), Source.from_table(TABLE))


def test_every_named_column_is_read_from_an_index():
    explicit = {"targets": ("y", "z"), "weight": "w", "time": "t", "exact": ("e",), "keep": ("k",)}
    assert set(create_read_options(explicit).keep) == set("yzwtek")
