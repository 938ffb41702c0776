import os
import tempfile

import pytest
from hypothesis import settings

pytest_plugins = ["tests.viewers"]

# The one threading layer under which a parallel kernel of ours, beside napari's, would abort the process.
os.environ.setdefault("NUMBA_THREADING_LAYER", "workqueue")

settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")

# Tests must not leave annotations among the user's own unsaved ones.
_recovery = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
os.environ["NAPARI_SPACETIME_RECOVERY"] = _recovery.name


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """With `-n 2`, a folder's tests stay in one process, which compiles their kernels once.

    So do all tests with a window, since two windows on one display would take the keyboard from each other.
    """
    for item in items:
        folder = item.nodeid.split("/")[:2][-1]
        item.add_marker(pytest.mark.xdist_group("window" if "qapp" in item.fixturenames else folder))
