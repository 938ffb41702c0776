import numpy as np
import pytest

import napari_spacetime as st
from napari_spacetime import actions, io
from napari_spacetime.core.clip import Geometry
from napari_spacetime.io.showing.reports import Report
from napari_spacetime.registry import EXPORT_FORMATS, KINDS, TOOLS, export_ending, load_code


@pytest.mark.parametrize("name", KINDS)
def test_a_kind_names_its_class_and_what_it_exports(name):
    kind = KINDS[name]
    assert load_code(kind.result).kind == name
    assert set(kind.exports) <= set(EXPORT_FORMATS)
    assert bool(kind.table) == ("csv" in kind.exports)


def test_no_two_formats_share_an_ending():
    assert [export_ending(name) for name in ("csv", "beats", "png")] == [".csv", "-beats.csv", "-png"]
    assert len(set(map(export_ending, EXPORT_FORMATS))) == len(EXPORT_FORMATS)


@pytest.mark.parametrize("name", TOOLS)
def test_a_tool_is_in_every_interface(name):
    tool = TOOLS[name]
    assert load_code(tool.function) is getattr(st, tool.function.partition(":")[2])
    assert callable(getattr(actions, tool.action))
    assert issubclass(load_code(KINDS[name].report), Report)
    assert io.plan(name, st.Clip(np.zeros((40, 32, 32), np.uint8), Geometry(10.0))).seconds > 0
