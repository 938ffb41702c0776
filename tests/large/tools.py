"""Comparing two runs of a tool."""

import numpy as np
import pandas as pd

import napari_spacetime as st

TOOLS = {"energy": st.oriented_energy, "group": st.group, "discover": st.discover}
_ARRAYS = {"energy": ["channels"], "grouping": ["labels"], "discovery": ["masks", "present", "visible", "foreground"]}
_TABLES = {"grouping": "regions", "discovery": "events"}


def essence(result):
    parts = {name: np.asarray(getattr(result, name)) for name in _ARRAYS[result.kind]}
    return parts | ({"table": getattr(result, _TABLES[result.kind])} if result.kind in _TABLES else {})


def assert_same(result, expected):
    for name, part in essence(result).items():
        if name == "table":
            pd.testing.assert_frame_equal(part, expected[name])
        else:
            np.testing.assert_array_equal(part, expected[name], name)
