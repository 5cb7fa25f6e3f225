import pytest

from tests.plans.support import create_plan, edit_plan, generate_pilots


@pytest.fixture(scope="session")
def plan():
    return create_plan(generate_pilots(), 100_000)


@pytest.fixture(scope="session")
def all_rows_plan(plan):
    return edit_plan(plan, keep_rate=1)
