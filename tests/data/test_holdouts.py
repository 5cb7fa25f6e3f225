"""Folds, inferred entity ids and times, and validation rows."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from reduce_cli.config import Settings
from reduce_cli.data import validation
from reduce_cli.data.dependence import InferredColumns
from reduce_cli.errors import InputError
from reduce_cli.io import Source
from reduce_cli.io.spool import MemoryChunk
from tests.data.tables import generate_classification, generate_regression, load_table

INDICES = np.arange(1_000)
TABLE = generate_regression(1_000)
STORE = INDICES % 100
FLOOR_AREA = np.random.default_rng(1).lognormal(size=100)[STORE]
DAYS = pd.Timestamp("2024-01-01") + pd.to_timedelta(INDICES[::-1] // 10, unit="D")


def get_fold_indices(table, **fields):
    return pd.Series(load_table(table, **fields).folds.fold_indices)


def test_random_folds_are_stratified_by_class_and_follow_the_seed():
    table = generate_classification(1_000)
    counts = pd.crosstab(table["y"], get_fold_indices(table))
    assert counts.shape == (2, 5) and (counts.max(axis=1) - counts.min(axis=1) <= 1).all()
    assert not get_fold_indices(table).equals(get_fold_indices(table, seed=1))


def test_groups_and_duplicate_rows_stay_in_one_fold():
    table = TABLE.assign(store=STORE)
    assert get_fold_indices(table).groupby(STORE).nunique().min() > 1
    assert get_fold_indices(table, group="store").groupby(STORE).nunique().max() == 1
    assert get_fold_indices(pd.concat([TABLE] * 3)).groupby(np.tile(INDICES, 3)).nunique().max() == 1


def test_rows_that_are_equal_by_chance_are_independent():
    assert load_table(TABLE.round(0).clip(-1, 1), task="regression").folds.cluster_indices is None


@pytest.mark.parametrize(
    "times", [DAYS, DAYS.date, DAYS.strftime("%Y-%m-%dT%H:%M:%S+02:00")], ids=["timestamp", "date", "text"]
)
def test_latest_fifth_is_held_out_by_a_named_or_an_inferred_time(times):
    table = TABLE.assign(day=times)
    named, inferred = load_table(table, time="day"), load_table(table)
    assert inferred.inferred_columns.times == ("day",) and not named.inferred_folds
    for folds in (named.folds, *inferred.inferred_folds):
        assert folds.split_rows(0)[1].tolist() == list(range(200))


@pytest.mark.parametrize(
    "ids",
    [
        STORE,
        np.char.add("store ", STORE.astype(str)),
        pd.Categorical(STORE),
        np.where(INDICES == 7, np.nan, STORE),
    ],
    ids=["integer", "text", "categorical", "floats with a missing value"],
)
def test_entity_id_is_inferred_and_held_out_whole(ids):
    table = TABLE.assign(store=ids, floor_area=FLOOR_AREA)
    dataset = load_table(table)
    assert dataset.inferred_columns == InferredColumns(entities=("store",))
    assert pd.Series(dataset.inferred_folds[0].fold_indices).groupby(ids, observed=True).nunique().max() == 1
    assert not load_table(table, independent_rows=True).inferred_folds


@pytest.mark.parametrize(
    "columns",
    [
        {"store": STORE},
        {"store": STORE, "constant": 1, "empty": np.nan},
        {"store": STORE % 20, "floor_area": FLOOR_AREA[STORE % 20]},
        {"row": INDICES},
        {"minute": STORE, "hour": STORE // 10},
    ],
    ids=["no attribute", "constant attribute", "few values", "unique", "quantity"],
)
def test_other_integers_are_not_entity_ids(columns):
    assert load_table(TABLE.assign(**columns)).inferred_columns == InferredColumns()


@pytest.mark.parametrize(
    ("values", "field", "message"),
    [(STORE % 3, "group", "3 groups"), ("noon", "time", "not ISO"), (5, "time", "fewer than two")],
)
def test_unusable_holdout_column_is_refused(values, field, message):
    with pytest.raises(InputError, match=message):
        load_table(TABLE.assign(key=values), **{field: "key"})


def test_validation_rows_do_not_depend_on_partitions(monkeypatch):
    monkeypatch.setattr(validation, "CHUNK_ROW_COUNT", 300)
    table, settings = pa.table(TABLE.assign(y=TABLE["y"].mask(INDICES < 200))), Settings(targets=("y",))
    partitioned = Source.from_chunks(table.schema, [MemoryChunk(table[:77]), MemoryChunk(table[77:])])
    remaining, held_out = validation.split_validation_rows(partitioned, settings)
    expected = validation.split_validation_rows(Source.from_table(table), settings)[1]
    assert held_out.read_table() == expected.read_table()
    assert held_out.row_count == pytest.approx(0.15 * 800, abs=4)
    assert remaining.row_count + held_out.row_count == 1_000


def test_validation_rows_are_whole_groups_or_the_latest():
    source = Source.from_table(pa.table(TABLE.assign(store=STORE)))

    def split_stores(**fields):
        parts = validation.split_validation_rows(source, Settings(targets=("y",), **fields))
        return [set(part.read_table()["store"].to_pylist()) for part in parts]

    remaining, held_out = split_stores(group="store")
    assert len(held_out) == 15 and not remaining & held_out
    assert split_stores(time="store")[1] == set(range(85, 100))
