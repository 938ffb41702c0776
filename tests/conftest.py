import os
import tempfile

from hypothesis import settings

pytest_plugins = ["tests.viewers"]

# The one threading layer under which a parallel kernel of ours, beside napari's, would abort the process.
os.environ.setdefault("NUMBA_THREADING_LAYER", "workqueue")

settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")

# Tests must not leave annotations among the user's own unsaved ones.
_recovery = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
os.environ["NAPARI_SPACETIME_RECOVERY"] = _recovery.name
