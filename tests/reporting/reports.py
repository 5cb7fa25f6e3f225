"""Reports for the tests: those that 0.3.1 stored, and variations of them."""

from pathlib import Path

from reduce_cli.reporting.report import parse_report

RELEASED_DIRECTORY = Path(__file__).parents[1] / "golden" / "0.3.1"
RELEASED_REPORT_PATHS = sorted(RELEASED_DIRECTORY.glob("*.*.json"))


def load_released_report(artifact_name):
    return parse_report((RELEASED_DIRECTORY / f"{artifact_name}.json").read_bytes(), artifact_name)
