import importlib.util

import pytest


@pytest.fixture
def require():
    """Like pytest.importorskip, but leaves the importing to the tracked process."""

    def skip_without(module):
        if importlib.util.find_spec(module) is None:
            pytest.skip(f"{module} is not installed")

    return skip_without
