import gc
import threading

import dask.config
import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import napari_spacetime as st
from napari_spacetime import scenes
from napari_spacetime.core import scratch
from napari_spacetime.discovery.events import timing
from napari_spacetime.discovery.sampling import samples
from napari_spacetime.grouping import plan
from napari_spacetime.io.source import Source
from napari_spacetime.signals.energy import channels, volume
from tests.large.tools import TOOLS, assert_same


@pytest.mark.parametrize("threads", [1, 5])
@pytest.mark.parametrize("tool", TOOLS)
def test_results_do_not_depend_on_the_threads(videos, local, tool, threads):
    with dask.config.set(num_workers=threads):
        assert_same(TOOLS[tool](st.open_clip(videos[tool])), local[tool])


@pytest.mark.parametrize(("tool", "passes"), [("energy", 1), ("group", 2), ("discover", 2)])
def test_out_of_core_runs_match_read_in_blocks_and_leave_no_files(videos, local, tmp_path, monkeypatch, tool, passes):
    monkeypatch.setattr(scratch, "MEMORY_LIMIT", 10_000)
    monkeypatch.setenv(scratch.SCRATCH_VARIABLE, str(tmp_path / "scratch"))
    monkeypatch.setattr(samples, "_BLOCK_BYTES", 100_000)
    monkeypatch.setattr(timing, "_BLOCK_FRAMES", 3)
    reads, read, lock = [], Source.read, threading.Lock()

    def counted(source, channel, plane, start, stop):
        with lock:
            reads.append(stop - start)
        return read(source, channel, plane, start, stop)

    monkeypatch.setattr(Source, "read", counted)
    clip = st.open_clip(videos[tool])
    path = TOOLS[tool](clip).save(tmp_path / "result")
    assert max(reads) < clip.shape[0]
    assert sum(reads) <= 3 * passes * clip.shape[0]  # with halos, which the decoder's cache serves
    assert_same(st.load(path), local[tool])
    gc.collect()
    assert not list(tmp_path.glob("scratch/*"))


@pytest.mark.parametrize("settings", [{}, {"smoothing": 1.5, "scale": 2}], ids=str)
def test_energy_has_no_seams(monkeypatch, settings):
    stack = np.random.default_rng(0).integers(0, 255, (23, 30, 41), np.uint8)
    with monkeypatch.context() as patch:
        patch.setattr(scratch, "MEMORY_LIMIT", 0)
        patch.setattr(volume, "block_frames", lambda shape: len(stack))
        whole = np.asarray(st.oriented_energy(stack, **settings).channels)
    monkeypatch.setattr(channels, "_BLOCK_VOXELS", 1)
    np.testing.assert_array_equal(st.oriented_energy(stack, **settings).channels, whole)


@pytest.mark.parametrize("name", ["garden", "currents", "cilia"])
def test_grouping_in_blocks_agrees_with_a_single_block(monkeypatch, name):
    stack = scenes.make(name, size=0.75, frames=48).stack
    blocked = np.asarray(st.group(stack).labels)
    assert len(stack) >= 3 * plan._WINDOW_FRAMES
    monkeypatch.setattr(plan, "_WINDOW_FRAMES", len(stack))
    whole = np.asarray(st.group(stack).labels)
    assert len(np.unique(whole)) > 1
    assert adjusted_rand_score(whole.ravel()[::7], blocked.ravel()[::7]) >= 0.97
