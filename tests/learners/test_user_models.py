"""--learner module:name, `learner=`, and `make_learner`."""

import subprocess
import sys
from functools import partial

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost
from imblearn.pipeline import make_pipeline as make_resampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from reduce_cli import make_learner
from reduce_cli.config import Settings
from reduce_cli.errors import InputError, UsageError
from reduce_cli.learners.context import create_load_options
from reduce_cli.metadata import StoredSettings
from tests.data.tables import (
    FAST_PARAMS,
    generate_classification,
    generate_regression,
    measure_loss,
    reduce_frame,
)

FAST_BOOSTER_PARAMS = frozendict(n_estimators=15, learning_rate=0.3, max_depth=3)


def generate_regions(row_count, seed=0):
    table = generate_regression(row_count, seed, noise=1)
    region = np.random.default_rng([seed, 1]).choice(["north", "south", "west"], row_count)
    return table.assign(region=region, y=table["y"] + 3 * (region == "south"))


TABLE = generate_regions(1_000)
X, Y = TABLE.drop(columns="y"), TABLE["y"]


def create_named_pipeline(alpha=1.0):
    columns = make_column_transformer(
        (StandardScaler(), ["a", "b", "unrelated"]), (OneHotEncoder(), ["region"]), remainder="passthrough"
    )
    return make_pipeline(columns, Ridge(alpha))


def fit_regressor(learner, x=X, y=Y, **params):
    return make_learner(learner, task="regression", **params).fit(x, y)


@pytest.mark.parametrize(
    "definition",
    [create_named_pipeline(), create_named_pipeline, partial(create_named_pipeline, 1.0)],
    ids=["pipeline", "function", "partial"],
)
def test_pipeline_predicts_as_it_does_on_the_dataframe(definition):
    weights = np.arange(len(X)) % 3
    expected = create_named_pipeline().fit(X, Y, ridge__sample_weight=weights).predict(X)
    model = make_learner(definition, task="regression").fit(X, Y, weights)
    np.testing.assert_allclose(model.predict(X), expected)


def test_columns_that_a_pipeline_names_are_never_dropped():
    table, pipeline = generate_regions(1_500).assign(unnamed=np.arange(1_500) % 7), create_named_pipeline()
    reduced, _ = reduce_frame(table, pipeline, alpha=0.1)
    assert "unrelated" in reduced and "unnamed" not in reduced and reduced["a"].nunique() < 500
    assert measure_loss(reduced, table, generate_regions(10_000, seed=1), pipeline) <= 0.1


def test_pipeline_receives_names_categories_and_times():
    frames = []

    def record_frame(frame):
        frames.append(frame)
        return frame[["a"]]

    x = X.assign(**{"seen [UTC]": pd.date_range("2024-01-01", periods=len(X), freq="h", tz="UTC")})
    fit_regressor(make_pipeline(FunctionTransformer(record_frame), Ridge()), x)
    pd.testing.assert_frame_equal(frames[-1], x.astype({"region": "category"}))


def test_pipeline_may_resample_cache_and_nest(tmp_path):
    table = generate_classification(500)
    resampling = make_resampling_pipeline(RandomUnderSampler(), LogisticRegression())
    model = make_learner(resampling, task="classification").fit(table[["a", "b"]], table["y"])
    assert model.predict_proba(table)[:, 0].mean() > 1.3 * (table["y"] == "high").mean()
    booster = lightgbm.LGBMRegressor(early_stopping_rounds=3, **FAST_BOOSTER_PARAMS)
    nested = make_pipeline(create_named_pipeline()[0], make_pipeline(booster), memory=str(tmp_path))
    assert fit_regressor(nested).score(X, Y) > 0.7


def test_pipeline_that_refuses_unknown_categories_gets_the_remedy():
    with pytest.raises(UsageError, match="could not predict.*handle_unknown"):
        fit_regressor(create_named_pipeline()).predict(X.assign(region="east"))


@pytest.mark.parametrize(
    "learner", [LinearRegression(), LinearRegression, make_pipeline(StandardScaler(), LinearRegression())]
)
def test_numeric_only_estimator_gets_imputed_one_hot_features(learner):
    x = X.assign(b=X["b"].mask(X["c"] > 1), day=pd.date_range("2024-01-01", periods=len(X)))
    np.testing.assert_allclose(fit_regressor(learner, x).predict(x), fit_regressor("linear", x).predict(x))


def test_module_is_imported_from_the_working_directory(tmp_path, monkeypatch):
    source = "from sklearn.linear_model import Ridge\ndef build(penalty=1): return Ridge(penalty)\nsize = 3\n"
    (tmp_path / "shop_models.py").write_text(source)
    (tmp_path / "broken_models.py").write_text("1 / 0\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert fit_regressor("shop_models:build").score(X, Y) > 0.8
    assert fit_regressor("shop_models:build", penalty=1e9).score(X, Y) < 0.01
    assert reduce_frame(TABLE, "shop_models:build", alpha=0.1)[1]["learner"] == ["shop_models:build"]
    for path in ("shop_models:absent", "shop_models:size", "broken_models:build", "absent_models:build"):
        with pytest.raises(UsageError, match=path):
            fit_regressor(path)


@pytest.mark.parametrize(
    ("learner", "keywords", "message"),
    [
        ("lightgmb", {}, "no learner 'lightgmb'"),
        (5, {}, "builtins:int"),
        (LogisticRegression(), {"task": "regression"}, "not a regressor"),
        (KNeighborsRegressor(), {"weighted": True}, "takes no sample weights"),
        (create_named_pipeline(), {"drop": ["region"]}, "could not be fitted"),
        ("linear", {"params": {"forest.max_depth": 3}}, "not in use"),
        ("linear", {"metric": "auc"}, "is for classification"),
        ("linear", {"positive": "yes"}, "--positive"),
    ],
)
def test_unusable_learner_is_refused_in_one_line(learner, keywords, message):
    with pytest.raises(UsageError, match=message) as raised:
        reduce_frame(TABLE, learner, **keywords)
    assert "\n" not in str(raised.value)


def test_learner_that_a_file_names_is_not_imported():
    settings = Settings.from_stored(StoredSettings(target="y", learners=("shop_models:build",)))
    with pytest.raises(UsageError, match="not imported"):
        create_load_options(settings)


CONSTRAINED_LEARNERS = [
    ("lightgbm", "monotone_constraints", FAST_PARAMS["lightgbm"]),
    ("xgboost", "monotone_constraints", FAST_PARAMS["xgboost"]),
    ("boosting", "monotonic_cst", FAST_PARAMS["boosting"]),
    ("lightgbm:LGBMRegressor", "monotone_constraints", FAST_BOOSTER_PARAMS),
    ("xgboost:XGBRegressor", "monotone_constraints", FAST_BOOSTER_PARAMS),
]


@pytest.mark.parametrize(("name", "key", "params"), CONSTRAINED_LEARNERS)
def test_monotone_constraint_applies_to_the_named_column(name, key, params):
    x = X.assign(a=np.nan, other=X["a"])  # a column without values shifts the others
    model = fit_regressor(name, x, **params, **{key: {"b": -1}})
    assert (model.predict(x.assign(b=2.0)) <= model.predict(x.assign(b=-2.0))).all()
    assert model.score(x, Y) > 0.5
    with pytest.raises(UsageError, match="(?i)constrain"):
        fit_regressor(name, x, **params, **{key: {"B": -1}})


@pytest.mark.parametrize("name", ["lightgbm", "lightgbm:LGBMRegressor"])
def test_columns_of_a_positional_constraint_are_never_dropped(name):
    params = {"monotone_constraints": [1, 1, 0, 0, 0], "n_estimators": 10, "num_leaves": 6}
    reduced, _ = reduce_frame(TABLE, name, params=params, alpha=0.2)
    assert list(reduced) == list(TABLE) and reduced["a"].nunique() < 300


@pytest.mark.parametrize("booster_class", [lightgbm.LGBMClassifier, xgboost.XGBClassifier])
def test_booster_stops_early_with_text_labels_and_weights(booster_class, capfd):
    labels = np.where(Y > 1, "high", "low")
    labels[0] = "single"
    model = make_learner(booster_class, task="classification", learning_rate=0.5, early_stopping_rounds=2)
    model.fit(X, labels, 1.0 + np.arange(len(X)) % 2)
    estimator = model.model_.model.estimator
    assert getattr(estimator, "best_iteration_", None) or estimator.best_iteration < 50
    assert model.score(X, labels) > 0.8 and capfd.readouterr().out == ""


@pytest.mark.parametrize("learner", ["lightgbm", lightgbm.LGBMRegressor, xgboost.XGBRegressor])
def test_booster_tells_800_categories_apart(learner):
    rng = np.random.default_rng(0)
    codes = np.repeat(np.arange(800), 12)
    x, y = pd.DataFrame({"product": np.char.add("p", codes.astype(str))}), rng.normal(size=800)[codes]
    params = {"max_cat_threshold": 400, "learning_rate": 0.5, "n_estimators": 10, "max_depth": 3}
    if learner is not xgboost.XGBRegressor:
        params |= {"min_data_per_group": 1, "cat_smooth": 1, "max_bin": 1_000}
    assert fit_regressor(learner, x, y, **params).score(x, y) > 0.8  # 255 of them would explain a third


@pytest.mark.parametrize("learner", [LogisticRegression, partial(lightgbm.LGBMClassifier, n_estimators=9)])
@pytest.mark.parametrize(
    ("labels", "key"),
    [(["ok", "fraud"], "fraud"), ([7, 3], "3"), ([7.0, 3.0], "3"), ([True, False], "false")],
)
def test_class_weight_refers_to_the_original_label(learner, labels, key):
    y = np.array(labels)[1 * (Y > 3)]
    plain, weighted = (
        make_learner(learner, task="classification", class_weight=weights).fit(X, y).predict_proba(X)[:, 0]
        for weights in (None, {key: 20})
    )
    assert weighted.mean() > plain.mean() + 0.1


def test_class_weight_may_name_a_class_that_a_fold_lacks():
    table = generate_classification(600)
    table.loc[5, "y"] = "single"
    learner = lightgbm.LGBMClassifier(n_estimators=5, num_leaves=4, class_weight={"single": 2, "high": 2})
    assert set(reduce_frame(table, learner, alpha=0.2)[0]["y"]) == {"high", "low", "single"}


def test_nested_random_state_follows_the_seed_unless_it_is_set():
    def predict_with_seeds(random_state):
        pipeline = make_pipeline(make_pipeline(BaggingRegressor(Ridge(), 2, random_state=random_state)))
        return {fit_regressor(pipeline, seed=seed).predict(X).tobytes() for seed in (0, 0, 1)}

    assert len(predict_with_seeds(None)) == 2 and len(predict_with_seeds(5)) == 1


@pytest.mark.parametrize("convert_table", [pl.from_pandas, pa.table, lambda frame: frame.iloc[:, ::-1]])
def test_make_learner_takes_any_kind_of_table(convert_table):
    expected, table = fit_regressor("linear").predict(X), convert_table(TABLE.astype({"region": "category"}))
    np.testing.assert_allclose(fit_regressor("linear").predict(table), expected)
    np.testing.assert_allclose(fit_regressor("linear", convert_table(X), table["y"]).predict(X), expected)


def test_predict_casts_columns_or_refuses_them_by_name():
    codes, days = np.arange(len(X)) % 9, pd.date_range("2024-01-01", periods=len(X))
    x = X.assign(code=codes.astype(str), day=days.date, id=2**60 + codes, count=codes % 4)
    model = fit_regressor("linear", x, Y + codes**2)
    converted = x.assign(code=codes, day=days, count=codes % 4 * 1.0)
    np.testing.assert_allclose(model.predict(converted), model.predict(x))
    for name, mismatched in (
        ("day", x.assign(day=codes)),
        ("a", x.assign(a="1")),
        ("b", x.drop(columns="b")),
    ):
        with pytest.raises(InputError, match=f"'{name}'"):
            model.predict(mismatched)


@pytest.mark.parametrize(("y", "message"), [(Y.mask(Y > 3), "missing values"), (Y[:10], "one per row")])
def test_fit_refuses_an_incomplete_target(y, message):
    with pytest.raises(InputError, match=message):
        fit_regressor("linear", X, y)


def test_missing_openmp_runtime_is_one_line_with_the_remedy(tmp_path):
    (tmp_path / "lightgbm.py").write_text("raise OSError('libgomp.so.1: cannot open shared object file')")
    script = """
from reduce_cli.errors import ReduceError
from reduce_cli.learners.metrics import create_metric
from reduce_cli.learners.registry import create_learner
for name in ("lightgbm", "lightgbm:LGBMRegressor"):
    try:
        create_learner(name, "regression", create_metric("mse")).validate_params()
    except ReduceError as error:
        print(error)
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert ["apt-get install libgomp1" in line for line in result.stdout.splitlines()] == [True, True]
