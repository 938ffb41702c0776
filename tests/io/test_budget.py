import shutil
from types import SimpleNamespace

import numpy as np
import pytest

import napari_spacetime as st
from napari_spacetime import io
from napari_spacetime.core.clip import Geometry
from napari_spacetime.core.lazy import LazyVolume
from napari_spacetime.core.scratch import SCRATCH_VARIABLE
from napari_spacetime.signals import energy


def unread(*shape):
    return LazyVolume(lambda start, stop: pytest.fail("an estimate reads no frames"), shape, np.uint8)


def with_free(monkeypatch, size):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=size))


@pytest.mark.parametrize("kind", ["energy", "grouping", "discovery"])
def test_an_hour_of_video_is_announced_and_a_sample_is_not(tmp_path, monkeypatch, kind):
    with_free(monkeypatch, 10**15)
    short, long = (
        io.plan(kind, st.Clip(unread(*shape), Geometry(30.0)), output=tmp_path / "new/result")
        for shape in [(30, 240, 320), (108000, 1080, 1920)]
    )
    assert (short.is_long, long.is_long) == (False, True)


def test_the_plan_reads_as_a_phrase():
    assert str(io.Plan(0.2, 0, 0)) == "About 1 s"
    assert str(io.Plan(200, 10**8, 2 * 10**9)) == "About 3 min and 2.1 GB of disk space"


def test_what_cannot_fit_is_refused_and_needs_on_one_disk_add_up(tmp_path, monkeypatch):
    monkeypatch.setenv(SCRATCH_VARIABLE, str(tmp_path))
    monkeypatch.setattr(energy, "estimate", lambda clip: (1.0, 2 * 10**9))
    with_free(monkeypatch, 3 * 10**9)
    assert io.plan("energy", unread(100, 1000, 1000)).scratch_bytes == 2 * 10**9
    with pytest.raises(st.SpacetimeError, match=r"needs 4\.4 GB and the disk of .* has 3\.0 GB free"):
        io.plan("energy", unread(100, 1000, 1000), output=tmp_path / "result")
