"""Tables of a few pumping stations, and shortcuts to plan and reduce them."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa

import reduce_cli
from reduce_cli.api.results import PlanResult

ALPHA = 0.02
LINEAR = frozendict(target="y", learner="linear", alpha=ALPHA, jobs=1)
SITES = range(4)


def generate_site_rows(site, row_count=2_000, seed=0):
    """`altitude` is constant at a site, so it predicts only across sites. `noise` predicts nothing."""
    rng = np.random.default_rng([site, seed])
    flow, load, noise, error = rng.standard_normal((4, row_count))
    count, shift = rng.integers(1_000, size=row_count), rng.choice(["007", "day", "late"], row_count)
    y = 2 * flow + load + site + count / 500 + (shift == "day") + error
    columns = {"flow": flow + 10, "load": load, "noise": noise, "count": count, "shift": shift}
    return pd.DataFrame({**columns, "altitude": 100.0 * site, "firmware": 3, "y": y})


def generate_pilots(row_count=2_000, seed=0):
    return [generate_site_rows(site, row_count, seed) for site in SITES]


def create_plan(pilots, expected_row_count, **settings):
    return reduce_cli.plan(pilots, expect_rows=expected_row_count, **LINEAR | settings)


def parse_plan(plan):
    return json.loads(plan.bytes)


def edit_plan(plan, **changes):
    return PlanResult("edited", json.dumps(parse_plan(plan) | changes).encode())


def reduce_rows(rows, plan, **settings):
    return reduce_cli.reduce(rows, plan=plan, jobs=1, **settings)


def decode_in_order(rows, plan, **settings):
    """Return the decoded DataFrame and the report."""
    result = reduce_rows(rows, plan, keep_order=True, **settings)
    return result.table.to_pandas(), result.report


def convert_to_table(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def measure_loss(merged, raw):
    """Measure the loss of a linear model of the DataFrame `merged` against one of `raw`, on new rows."""
    test = pd.concat(generate_pilots(25_000, seed=999))

    def measure_error(train):
        model = reduce_cli.make_learner("linear", task="regression")
        x = train.drop(columns=["y", "sample_weight"], errors="ignore")
        model.fit(x, train["y"], train.get("sample_weight"))
        return np.mean((model.predict(test) - test["y"]) ** 2)

    return measure_error(merged) / measure_error(raw) - 1
