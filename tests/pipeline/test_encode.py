import pytest

from reduce_cli.config import Settings
from reduce_cli.io.metadata import parse_metadata
from reduce_cli.metadata import Loss, RunMetadata, StoredSettings
from reduce_cli.pipeline.encode import build_embedded_metadata


def test_embedded_metadata_omits_defaults_except_the_learner():
    metadata = RunMetadata(
        settings=Settings(targets=("y",), task="regression", alpha=0.05).to_stored(),
        rows_in=100,
        loss=Loss(estimate=0.02, upper=0.04121, confidence=0.95, basis="held-out rows"),
        dropped_columns=(),
        timings={"quantize": 1.5},
    )
    embedded = build_embedded_metadata(metadata)
    assert embedded == {
        "settings": {"target": "y", "task": "regression", "alpha": 0.05, "learners": ["lightgbm"]},
        "rows_in": 100,
        "loss": {"upper": 0.0413, "confidence": 0.95},
    }
    assert build_embedded_metadata(parse_metadata(embedded)) == embedded


def test_unrecorded_learner_is_embedded_as_boosting():
    embedded = build_embedded_metadata(RunMetadata(settings=StoredSettings(target="y")))
    assert embedded == {"settings": {"target": "y", "learners": ["boosting"]}}


@pytest.mark.parametrize(
    ("upper", "expected"), [(0.01, 0.01), (0.009991, 0.01), (-0.001239, -0.00123), (0.0, 0)]
)
def test_embedded_bound_is_rounded_up(upper, expected):
    assert build_embedded_metadata(RunMetadata(loss=Loss(upper=upper)))["loss"] == {"upper": expected}
