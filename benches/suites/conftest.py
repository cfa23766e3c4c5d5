from functools import cache, partial
from pathlib import Path

import pytest

from benches.common import maps


def pytest_addoption(parser):
    parser.addoption("--data", type=Path, help="a directory of real maps, to use in place of synthetic ones")


@pytest.fixture(scope="session")
def load_cases(request):
    """A function from a kind of map to a list of cases."""
    return cache(partial(maps.load, data_directory=request.config.getoption("--data")))
