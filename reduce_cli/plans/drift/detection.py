"""Runs every check on a table."""

from collections.abc import Mapping

import pyarrow as pa

from reduce_cli.plans.drift.baseline import DriftBaseline
from reduce_cli.plans.drift.checks import CHECKS
from reduce_cli.plans.drift.sample import convert_to_samples
from reduce_cli.plans.drift.seasons import count_new_months
from reduce_cli.plans.drift.shifts import detect_shifts


def detect_drift(baselines: Mapping[str, DriftBaseline], table: pa.Table) -> dict[str, str]:
    """Describe each column of `table` that has drifted from its entry in `baselines`, by name."""
    samples = convert_to_samples(table.select([name for name in table.column_names if name in baselines]))
    symptoms = {}
    for name, sample in samples.items():
        baseline = baselines[name]
        results = (check(baseline, sample) for key, check in CHECKS.items() if key not in baseline.ignored)
        if symptom := next(filter(None, results), None):
            symptoms[name] = symptom
    others = {name: sample for name, sample in samples.items() if name not in symptoms}
    return symptoms | detect_shifts(baselines, others, count_new_months(baselines, table))
