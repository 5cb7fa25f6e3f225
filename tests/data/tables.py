"""Tables with a known structure, and the shortest ways to load, reduce and score them."""

import numpy as np
import pandas as pd

import reduce_cli
from reduce_cli.config import Settings
from reduce_cli.data.loading import load_dataset
from reduce_cli.io.frames import open_table
from reduce_cli.learners.context import FitContext, create_load_options
from reduce_cli.learners.metrics import create_metric
from reduce_cli.parallel import Executor

EXECUTOR = Executor(1)
FAST_PARAMS = frozendict(
    lightgbm=frozendict(num_iterations=25, learning_rate=0.3, num_leaves=8),
    xgboost=frozendict(num_boost_round=25, eta=0.3, max_depth=3),
    boosting=frozendict(max_iter=12, learning_rate=0.4, max_leaf_nodes=8),
    forest=frozendict(n_estimators=6, max_depth=7, max_features=1.0),
    mlp=frozendict(hidden=3, steps=40, decay=1.0),
    linear=frozendict(),
)


def generate_regression(row_count, seed=0, noise=2.0):
    """The target is 2a + b + c / 2 plus normal noise; the feature `unrelated` says nothing."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, 4))
    table = pd.DataFrame(x, columns=["a", "b", "c", "unrelated"])
    return table.assign(y=x @ [2, 1, 0.5, 0] + noise * rng.normal(size=row_count))


def generate_classification(row_count, seed=0):
    table = generate_regression(row_count, seed)
    return table.assign(y=np.where(table["y"] > 2.5, "high", "low"))


def load_table(table, test=None, **fields):
    """Load `table` under the `Settings` fields `fields`; by default, for a linear model of `y`."""
    settings = Settings.from_stored(None, {"targets": ("y",), "learners": ("linear",), **fields})
    test_source = None if test is None else open_table(test)
    return load_dataset(open_table(table), settings, EXECUTOR, test_source, create_load_options(settings))


def load_context(table, learner="linear", **fields):
    """Return the dataset of `table`, and the context of a fast configuration of `learner`."""
    dataset = load_table(table, learners=(learner,), params=FAST_PARAMS[learner], **fields)
    return dataset, FitContext.from_dataset(dataset, EXECUTOR)


def get_keywords(learner="linear", **keywords):
    params = dict(FAST_PARAMS.get(learner, {})) if isinstance(learner, str) else {}
    return {"target": "y", "learner": learner, "params": params, "jobs": 1, "alpha": 0.05, **keywords}


def reduce_frame(table, learner="linear", **keywords):
    """Run `reduce all` on `table`, and return the decoded DataFrame and the report."""
    result = reduce_cli.reduce(table, **get_keywords(learner, **keywords))
    return result.table.to_pandas(), result.report


def measure_error(train, test, learner="linear", metric="mse", target="y", weight=None, task=None):
    """Fit `learner` on the columns of `train` that `test` has too, and score it on `test`."""
    task = task or ("regression" if train[target].dtype.kind in "iuf" else "classification")
    params = {**FAST_PARAMS[learner], "metric": metric} if isinstance(learner, str) else {}
    model = reduce_cli.make_learner(learner, task=task, **params)
    names = [name for name in train if name in test and name not in (target, weight)]
    weights = train.get("sample_weight", train.get(weight))
    model.fit(train[names], train[target], weights)
    y_true, positive_index = test[[target]].to_numpy(), 0
    if task == "classification":
        y_true, predictions = (y_true == model.classes_).astype(float), model.predict_proba(test)
        positive_index = int(y_true.sum(axis=0).argmin())
    else:
        predictions = model.predict(test)[:, None]
    test_weights = None if weight is None else test[weight].to_numpy()
    return create_metric(metric, positive_index).compute_error(y_true, predictions, test_weights)


def measure_loss(reduced, original, test, *args, **keywords):
    """Measure the relative increase in `measure_error` from training on `reduced` and not on `original`."""
    reduced_error, baseline_error = (
        measure_error(train, test, *args, **keywords) for train in (reduced, original)
    )
    return reduced_error / baseline_error - 1


def join_notes(report):
    return " ".join(report["notes"] or ())
