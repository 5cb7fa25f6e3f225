import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from reduce_cli.config import Settings
from reduce_cli.data.loading import LoadOptions, load_dataset
from reduce_cli.errors import InputError, UsageError
from reduce_cli.io import Source
from reduce_cli.parallel import Executor
from reduce_cli.transforms import (
    apply_transforms,
    fit_class_frequencies,
    parse_transforms,
    serialize_transforms,
)


def generate_soils(row_count=2_000):
    rng = np.random.default_rng(0)
    codes = rng.integers(4, size=row_count)
    y = np.where(rng.random(row_count) < codes / 4, "fir", "pine")
    return pd.DataFrame({"height": rng.normal(size=row_count), "soil": np.array(list("abcd"))[codes], "y": y})


def fit_frequencies(frame, name="soil", **flags):
    """Return the transforms after a round trip through JSON, and the rows that they were fitted on."""
    settings = Settings(**{"targets": ("y",), "class_frequencies": (name,), **flags})
    source = Source.from_table(pa.Table.from_pandas(frame))
    dataset = load_dataset(source, settings, Executor(1), None, LoadOptions())
    documents = serialize_transforms(fit_class_frequencies(dataset))
    return parse_transforms(documents), frame.iloc[dataset.folds.split_rows(0)[0]]


@pytest.mark.parametrize("is_one_hot", [False, True])
def test_frequencies_come_from_training_rows_only(is_one_hot):
    frame = generate_soils()
    encoded = pd.get_dummies(frame, columns=["soil"], dtype=int) if is_one_hot else frame
    transforms, train = fit_frequencies(encoded)
    result = apply_transforms(pa.Table.from_pandas(encoded.drop(columns="y")), transforms).to_pandas()
    expected = pd.crosstab(frame.soil[train.index], train.y, normalize="index").loc[frame.soil]
    assert list(result) == ["height", "soil_class_fir", "soil_class_pine"]
    assert result.iloc[:, 1:].to_numpy() == pytest.approx(expected.to_numpy(), abs=5.1e-4)


def test_rare_or_unknown_category_gets_overall_frequencies_and_is_not_stored():
    frame = generate_soils()
    frame.loc[:2, "soil"] = "rare"
    transforms, train = fit_frequencies(frame)
    result = apply_transforms(pa.table({"soil": ["rare", "new", None]}), transforms)
    assert result["soil_class_fir"].to_pylist() == pytest.approx([(train.y == "fir").mean()] * 3, abs=5.1e-4)
    assert transforms[0].levels == tuple("abcd")


def test_frequencies_are_weighted():
    frame = generate_soils().assign(weight=lambda frame: np.where(frame.y == "fir", 3.0, 1.0))
    transforms, train = fit_frequencies(frame, weight="weight")
    rows = train[train.soil == "c"]
    actual = apply_transforms(pa.table({"soil": ["c"]}), transforms)["soil_class_fir"][0].as_py()
    assert actual == pytest.approx(np.average(rows.y == "fir", weights=rows.weight), abs=5.1e-4)


def test_invalid_requests_are_refused():
    with pytest.raises(UsageError, match="did you mean 'soil'"):
        fit_frequencies(generate_soils(), "sol")
    with pytest.raises(UsageError, match="one target with classes"):
        fit_frequencies(generate_soils(), targets=("height",))
    with pytest.raises(InputError, match="not one-hot"):
        fit_frequencies(generate_soils().assign(tag1=1, tag2=1), "tag")
