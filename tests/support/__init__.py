import pytest


def slow(*values):
    """A test's parameters that only `pytest -m slow` runs."""
    return pytest.param(*values, marks=pytest.mark.slow)
