import os

from hypothesis import settings

pytest_plugins = ["tests.viewers"]

# The one threading layer under which a parallel kernel of ours, beside napari's, would abort the process.
os.environ.setdefault("NUMBA_THREADING_LAYER", "workqueue")

settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")
