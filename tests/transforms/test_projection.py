import json

import pyarrow as pa
import pytest

from reduce_cli.errors import InputError
from reduce_cli.transforms import apply_transforms, parse_transforms

BASIS = frozendict(
    kind="pca", columns=["a", "b"], names=["pc1"], mean=[10, 0], scale=[2, 1], loadings=[[0.6, 0.8]]
)


def test_scores_replace_their_columns_and_missing_value_counts_as_mean():
    table = pa.table({"first": ["u", "v"], "b": [1.0, None], "last": [1, 2], "a": [12, 14]})
    result = apply_transforms(table, parse_transforms([dict(BASIS)]))
    assert result.column_names == ["first", "pc1", "last"]
    assert result["pc1"].to_pylist() == pytest.approx([1.4, 1.2])


@pytest.mark.parametrize("key", BASIS)
def test_corrupt_transform_is_refused(key):
    for value in [None, 3, "ab", [], [[]], [None, 1], ["a", "a"], [1e999, 1], [10**400, 1], {}]:
        with pytest.raises(InputError, match="corrupt"):
            parse_transforms([{**BASIS, key: value}])


def test_project_explains_incompatible_rows_and_files(reduce, tmp_path):
    (tmp_path / "report.json").write_text(json.dumps({"transforms": [dict(BASIS)]}))
    (tmp_path / "rows.csv").write_text("a,c\n1,2\n")
    assert "lack 'b'" in reduce.fails("project", "rows.csv", "--using", "report.json", status=3)
    assert "not written by a run" in reduce.fails("project", "rows.csv", "--using", "rows.csv", status=3)
