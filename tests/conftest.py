import os
from pathlib import Path

import pytest

from tests.command import CommandRunner

# Tests run in parallel, so each uses one thread.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

# No test may contact AWS, not even by mistake: the default endpoint is the discard port on loopback.
os.environ.pop("AWS_ENDPOINT_URL_S3", None)
os.environ.update(AWS_ENDPOINT_URL="http://127.0.0.1:9", AWS_EC2_METADATA_DISABLED="true")


@pytest.fixture
def reduce(tmp_path):
    return CommandRunner(tmp_path)


@pytest.fixture(scope="session")
def sample_data():
    return Path(__file__).resolve().parents[1] / "sample_data"
