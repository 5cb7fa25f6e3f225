import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from reduce_cli import make_learner
from reduce_cli.data.synthetic import generate_table
from reduce_cli.errors import UsageError
from reduce_cli.io import Source
from reduce_cli.io.spool import MemoryChunk
from reduce_cli.methods import stratpca
from reduce_cli.methods.stratpca.strata import allocate_rows
from reduce_cli.transforms import apply_transforms, parse_transforms
from tests.methods.paper_support import create_request, create_source


def run_stratpca(frame, **flags):
    """The table arrives in unequal partitions, so that their moments must add up."""
    table = create_source(frame).read_table()
    partitions = [table[:3], table[3 : len(table) // 2], table[len(table) // 2 :]]
    source = Source.from_chunks(table.schema, map(MemoryChunk, partitions))
    result = stratpca.downsample_rows(create_request(source, **flags))
    return result.rows.read_table().to_pandas(), result.metadata


def generate_factors(row_count=900, column_count=6):
    """The features mix two latent factors, and the target follows one of them."""
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(row_count, 2))
    x = factors @ rng.normal(size=(2, column_count)) + 0.2 * rng.normal(size=(row_count, column_count))
    y = factors[:, 0] + rng.normal(size=row_count)
    return pd.DataFrame(x).add_prefix("x").assign(y=y, id=np.arange(row_count))


def generate_extreme_values():
    frame = generate_factors()
    frame["x0"] = (frame.x0 + 3e6).astype(np.float32)
    frame["x1"] = frame.x1.mask(frame.id % 7 == 0).mask(frame.id == 1, np.inf)
    frame["x2"] = frame.x2.where(frame.y > frame.y.median(), 0.1)
    frame["x3"] *= 1e300
    return frame.assign(x_constant=0.1, x_empty=np.nan)


def compute_svd(frame):
    """Compute eigenvalues and scores without a correlation matrix."""
    x = frame.filter(like="x").astype(float).replace([np.inf, -np.inf], np.nan)
    x = x.loc[:, x.nunique() > 1]
    x = (x / x.abs().max() if x.abs().max().max() > 1e100 else x).pipe(lambda x: x.fillna(x.mean()))
    left, singular_values, right = np.linalg.svd((x - x.mean()) / x.std(ddof=0), full_matrices=False)
    signs = np.sign(right[np.arange(len(right)), np.abs(right).argmax(axis=1)])
    return singular_values**2 / len(x), left * singular_values * signs


def assert_spectrum(actual, frame):
    expected = compute_svd(frame)[0][: len(actual)]
    assert actual == pytest.approx(np.pad(expected, (0, len(actual) - len(expected))), abs=1e-7)


def select_stratum(frame, stratum):
    low, high = stratum["above"], stratum["up_to"]
    return frame[frame.y.between(-np.inf if low is None else low, np.inf if high is None else high, "right")]


@pytest.mark.parametrize(
    ("frame", "row_count"),
    [(generate_factors(), 150), (generate_extreme_values(), 150), (generate_factors(40, 60), 21)],
    ids=["plain", "extreme", "wide"],
)
def test_eigenvalues_and_scores_match_svd(frame, row_count):
    scores, metadata = run_stratpca(frame, rows=row_count, keep=("id",))
    report, sample = metadata.stratpca, frame.iloc[scores.id]
    assert len(scores) == row_count
    assert scores.y.tolist() == sample.y.tolist()
    assert_spectrum(report["table_eigenvalues"], frame)
    assert_spectrum(report["eigenvalues"], sample)
    for stratum in report["strata"]:
        assert abs(stratum["sampled"] - row_count / 3) < 1
        assert_spectrum(stratum["eigenvalues"], select_stratum(frame, stratum))
        assert_spectrum(stratum["sample_eigenvalues"], select_stratum(sample, stratum))
        assert stratum["k1"] == sum(value > 1 for value in stratum["sample_eigenvalues"])
        assert stratum["sample_explained_variance"] >= stratum["explained_variance"] - 1e-9
    assert report["k1"] == max(stratum["k1"] for stratum in report["strata"])
    expected_scores = compute_svd(sample)[1]
    for name in report["basis"]["names"]:
        expected = expected_scores[:, int(name.removeprefix("pc")) - 1]
        assert scores[name].to_numpy() == pytest.approx(expected, abs=1e-5)
        assert report["correlations"][name] == pytest.approx(np.corrcoef(expected, sample.y)[0, 1], abs=1e-5)
    loadings = np.array(report["basis"]["loadings"])
    assert loadings @ loadings.T == pytest.approx(np.eye(report["k"]), abs=1e-6)


def test_strata_describe_rows_beyond_memory():
    frame = generate_factors(3_000)
    scores, metadata = run_stratpca(frame, max_row_count=600, rows=90, keep=("id",))
    assert len(scores) == 90
    assert metadata.loss.confidence is None
    for stratum in metadata.stratpca["strata"]:
        assert stratum["rows"] == len(select_stratum(frame, stratum))
        assert_spectrum(stratum["eigenvalues"], select_stratum(frame, stratum))


@pytest.mark.parametrize("decimal_count", [0, 2, 15])
def test_stratum_boundaries_are_not_target_values(decimal_count):
    frame = generate_factors().assign(y=lambda frame: (100 * frame.y).round(decimal_count))
    strata = run_stratpca(frame, rows=300, strata=10, keep=("id",))[1].stratpca["strata"]
    assert not {stratum["up_to"] for stratum in strata} & set(frame.y)
    assert [stratum["rows"] for stratum in strata] == pytest.approx([90] * 10, abs=6)


def test_minor_component_that_separates_one_class_is_kept_and_text_passes_through():
    rng = np.random.default_rng(0)
    y = np.array(["low", "middle", "high"], dtype=object)[rng.integers(3, size=600)]
    y[0] = "singleton"
    frame = pd.DataFrame(rng.normal(size=(600, 1)) + 0.05 * rng.normal(size=(600, 4))).add_prefix("x")
    frame["x0"] += 0.3 * (y == "middle")
    scores, metadata = run_stratpca(frame.assign(site=rng.choice(["a", "b"], 600), y=y), rows=400)
    assert list(scores) == ["pc1", "pc2", "site", "y"]
    assert (metadata.stratpca["k1"], metadata.stratpca["k2"]) == (1, 1)
    assert set(scores.y) == set(y)


def test_exact_and_weight_columns_pass_through():
    frame = generate_factors().assign(weight=lambda frame: 1.0 + frame.id % 3)
    scores, metadata = run_stratpca(frame, rows=90, exact=("x2",), weight="weight", keep=("id",))
    assert scores[["x2", "weight"]].equals(frame.loc[scores.id, ["x2", "weight"]].reset_index(drop=True))
    assert metadata.stratpca["basis"]["columns"] == ["x0", "x1", "x3", "x4", "x5"]


def test_report_has_scores_in_requested_metric():
    frame = generate_factors().assign(y=lambda frame: frame.y > 0)
    metadata = run_stratpca(frame, rows=300, metric="auc", keep=("id",))[1]
    assert metadata.constant_error == pytest.approx(0.5)
    assert metadata.baseline_error == pytest.approx(1 / 6, abs=0.04)
    assert metadata.losses[0].estimate == metadata.loss.estimate


@pytest.mark.parametrize("seed", range(20))
def test_allocation_is_proportional_and_loses_no_stratum(seed):
    rng = np.random.default_rng(seed)
    sizes = np.ceil(rng.lognormal(3, 2, rng.integers(1, 12))).astype(int)
    row_count = rng.integers(len(sizes), sizes.sum() + 1)
    counts, quotas = allocate_rows(sizes, row_count), sizes * row_count / sizes.sum()
    assert counts.sum() == row_count
    assert ((counts >= 1) & (counts <= sizes)).all()
    assert np.abs(counts - quotas).max() < 1 + (quotas < 1).sum()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"rows": 2}, "give 3 or more"),
        ({"weighted": True}, "--weighted"),
        ({"targets": ("y", "id")}, "--target"),
    ],
)
def test_unsupported_setting_is_refused_by_name(flags, message):
    with pytest.raises(UsageError, match=message):
        run_stratpca(generate_factors(), **flags)


def test_too_few_rows_to_score_give_no_loss():
    scores, metadata = run_stratpca(generate_factors(9), rows=6, keep=("id",), allow_leak=True)
    assert len(scores) == 6
    assert (metadata.loss.estimate, metadata.loss.upper) == (None, None)


def test_redraws_are_bounded_and_failures_are_reported(monkeypatch):
    monkeypatch.setattr(stratpca.sampler, "MAX_REDRAW_COUNT", 1)
    metadata = run_stratpca(generate_factors(), rows=800, strata=20, keep=("id",))[1]
    strata = metadata.stratpca["strata"]
    assert {stratum["redraws"] for stratum in strata} == {0, 1}
    assert f"In {sum(not stratum['passed'] for stratum in strata)} of 20 strata" in metadata.notes[-1]


@pytest.mark.parametrize(("threshold", "expected"), [(1.0, 5), (0.7, 7)])
def test_nine_terms_usually_give_published_component_count(threshold, expected):
    source = generate_table("nine-terms")
    results = [run_stratpca(source, rows=4_500, eigenvalue=threshold, seed=seed) for seed in range(7)]
    assert [metadata.stratpca["k"] for _, metadata in results].count(expected) >= 4


@pytest.mark.parametrize(("sampling", "stratum_count"), [("stratified", 3), ("random", 1)])
def test_plain_sample_keeps_its_columns(sampling, stratum_count):
    frame = generate_factors()
    sample, metadata = run_stratpca(frame, rows=90, sampling=sampling, keep=("id",))
    assert sample.equals(frame.iloc[sample.id].reset_index(drop=True))
    assert [stratum["sampled"] for stratum in metadata.stratpca["strata"]] == [
        90 // stratum_count
    ] * stratum_count
    assert (metadata.transforms, metadata.selection.kind) == ((), sampling)


def test_components_are_added_until_margin_holds():
    frame = generate_factors(30_000, 8).drop(columns="id")
    # The paper's rule misses a weak effect along a minor component.
    minor_scores = compute_svd(frame)[1][:, 5]
    frame["y"] += 0.19 * minor_scores / minor_scores.std()
    train, test = frame[:10_000], frame[10_000:]
    assert run_stratpca(train, rows=10_000)[1].stratpca["k"] == 2
    scores, metadata = run_stratpca(train, alpha=0.03)
    assert 2 < metadata.stratpca["k"] < 8
    assert len(scores) < 5_000
    assert metadata.loss.estimate < metadata.loss.upper <= 0.03

    def compute_error(train_rows, test_rows):
        model = make_learner("linear", task="regression").fit(train_rows.drop(columns="y"), train_rows.y)
        return np.mean((model.predict(test_rows) - test.y) ** 2)

    projected = apply_transforms(pa.Table.from_pandas(test), parse_transforms(metadata.transforms))
    assert compute_error(scores, projected) / compute_error(train, test) - 1 <= 0.03


def test_table_is_unchanged_if_every_rotation_misses_margin():
    frame = generate_factors(300, 4).drop(columns="id").assign(y=lambda frame: np.floor(frame.x1))
    params = {"n_estimators": 1, "max_features": 1.0}
    rows, metadata = run_stratpca(
        frame, learners=("forest",), params=params, task="regression", allow_leak=True
    )
    assert rows.equals(frame)
    assert "kept as it is" in metadata.notes[0]


def test_basis_travels_through_pipe(reduce, tmp_path):
    frame = generate_factors(3_000)
    frame.to_parquet(tmp_path / "in.parquet")
    frame.drop(columns="y").to_parquet(tmp_path / "new.parquet")
    reduce.shell(
        "reduce stratpca in.parquet --target y --keep id --learner linear --alpha 0.1"
        " --validation validation.parquet | reduce quantize | reduce encode -o small.rdz"
    )
    reduce("project", "new.parquet", "--using", "small.rdz", "-o", "by_artifact.parquet")
    reduce("project", "new.parquet", "--using", "small.rdz.json", "-o", "by_report.parquet")
    reduce("decode", "small.rdz", "-o", "train.parquet")
    names = ("validation", "by_artifact", "by_report", "train")
    validation, projected, by_report, train = (
        pd.read_parquet(tmp_path / f"{name}.parquet") for name in names
    )
    assert projected.equals(by_report)
    assert len(validation) == 450
    assert not set(validation.id) & set(train.id)
    assert validation.drop(columns="y").equals(projected.iloc[validation.id].reset_index(drop=True))
    assert np.corrcoef(train.pc1, projected.pc1[train.id])[0, 1] > 0.7
    report = json.loads((tmp_path / "small.rdz.json").read_text())
    assert report["stratpca"]["k"] == 2
    assert report["loss"]["upper"] <= 0.1
