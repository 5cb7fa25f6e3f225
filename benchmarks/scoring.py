"""Scores a table by training an ordinary model on it, and predicting raw test rows.

The learners are imported here, so that the time of a first fit includes no import.
"""

from dataclasses import dataclass
from pathlib import Path

import joblib
import lightgbm  # noqa: F401
import numpy as np
import pandas as pd
from scipy.special import xlogy
from sklearn import linear_model, metrics  # noqa: F401

from benchmarks.cases import Case
from benchmarks.models import fit_model

FIT_COUNT = 3  # on each side of a comparison
ROWS_PER_OMITTED_ROW = 1_000  # in each fit after the first, which exposes the noise of a model without a seed
AUC_BLOCK_COUNT = 20  # the AUC has no term per row, so it is averaged over blocks of rows

# Holds what does not depend on the search, so that it survives a change of the results directory.
cache = joblib.Memory(Path("build/benchmarks/cache").resolve(), verbose=0)


@dataclass(frozen=True)
class Scores:
    """The outcome of several fits on one table.

    Attributes:
        terms: Of shape (fit_count, term_count). Each row's mean is that fit's error.
        fit_cpu_seconds: The median CPU time of a fit, on one thread and without predictions.
        model_bytes: The first model under xz, for LightGBM.
        accuracy: Of the first model, for classes.
    """

    terms: np.ndarray
    fit_cpu_seconds: float
    model_bytes: int | None
    accuracy: float | None


def score_rows(
    rows: pd.DataFrame, case: Case, model_name: str, metric: str = "mse", fit_count: int = FIT_COUNT
) -> Scores:
    """Fit `model_name` on `rows` `fit_count` times, and score it by `metric` on the test rows of `case`."""
    models, labels = [], case.test[case.problem.target]
    for seed in range(1 if model_name == "linear" else fit_count):
        kept_count = len(rows) - len(rows) // ROWS_PER_OMITTED_ROW
        kept_rows = rows.sample(kept_count, random_state=seed) if seed else rows
        models.append(fit_model(model_name, kept_rows, case.problem, metric, seed))
    predictions = [model.predict_frame(case.test) for model in models]
    is_correct = predictions[0].idxmax(axis=1).to_numpy() == labels.to_numpy()
    return Scores(
        np.array([_compute_terms(case, frame, metric) for frame in predictions]),
        float(np.median([model.cpu_seconds for model in models])),
        models[0].compute_compressed_size(),
        float(is_correct.mean()) if case.problem.is_classification else None,
    )


@cache.cache
def score_baseline(case: Case, model_name: str, metric: str = "mse", fit_count: int = FIT_COUNT) -> Scores:
    """Apply `score_rows`, with the same parameters, to all training rows of `case`."""
    return score_rows(case.train, case, model_name, metric, fit_count)


def estimate_loss(reduced: np.ndarray, baseline: np.ndarray) -> tuple[float, float]:
    """Estimate the relative increase from the terms `baseline` to `reduced`, and its standard error.

    That covers both the choice of test rows and the variance between fits.
    """
    scale, increases = baseline.mean(), reduced.mean(axis=0) - baseline.mean(axis=0)
    loss = increases.mean() / scale
    variance = (increases - loss * baseline.mean(axis=0)).var(ddof=1) / len(increases)
    variance += sum(
        terms.mean(axis=1).var(ddof=1) / len(terms) for terms in (reduced, baseline) if len(terms) > 1
    )
    return float(loss), float(np.sqrt(variance) / scale)


def _compute_terms(case: Case, predictions: pd.DataFrame, metric: str) -> np.ndarray:
    problem, labels = case.problem, case.test[case.problem.target]
    if problem.is_classification:
        classes = predictions.columns.union(labels.unique())
        y_true = labels.to_numpy()[:, None] == classes.to_numpy()
        predictions = predictions.reindex(columns=classes, fill_value=0.0)
    else:
        y_true = labels.to_numpy(float)[:, None]
    y_pred = predictions.to_numpy(float)
    weights = case.test[problem.weight_column].to_numpy() if problem.weight_column else np.ones(len(labels))
    match metric:
        case "mse":
            return weights / weights.mean() * ((y_pred - y_true) ** 2).sum(axis=1)
        case "poisson":
            return weights / weights.mean() * 2 * (xlogy(y_true, y_true / y_pred) - y_true + y_pred)[:, 0]
        case "auc":
            blocks = (slice(start, None, AUC_BLOCK_COUNT) for start in range(AUC_BLOCK_COUNT))
            return 1 - np.array(
                [
                    metrics.roc_auc_score(y_true[block, 1], y_pred[block, 1], sample_weight=weights[block])
                    for block in blocks
                ]
            )
    raise ValueError(f"metric is {metric!r}; use mse, poisson or auc.")
