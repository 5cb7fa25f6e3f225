"""Turn a training table into the smallest file that still trains a model within a loss margin."""

# Lazy, so that `reduce --help` does not wait for pyarrow and scikit-learn.
from reduce_cli.version import VERSION
lazy from reduce_cli.api.functions import (
    decode,
    downsample,
    encode,
    generate,
    inspect,
    merge,
    plan,
    project,
    quantize,
    read,
    reduce,
    report,
    stratpca,
    verify,
)
lazy from reduce_cli.api.reducer import Reducer
lazy from reduce_cli.api.results import PlanResult, Reduction, TableResult
lazy from reduce_cli.learners.estimators import make_learner

__version__ = VERSION
__all__ = [
    "PlanResult",
    "Reducer",
    "Reduction",
    "TableResult",
    "decode",
    "downsample",
    "encode",
    "generate",
    "inspect",
    "make_learner",
    "merge",
    "plan",
    "project",
    "quantize",
    "read",
    "reduce",
    "report",
    "stratpca",
    "verify",
]
