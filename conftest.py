"""Settings for `pytest --nbmake notebooks`."""

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """In a notebook's kernel, raise on a false claim, and draw every option of every explorer."""
    with pytest.MonkeyPatch.context() as patch:
        if item.path.suffix == ".ipynb":
            patch.setenv("FACEFUSE_CLAIMS", "strict")
            patch.setenv("FACEFUSE_EXPLORE", "test")
        return (yield)
