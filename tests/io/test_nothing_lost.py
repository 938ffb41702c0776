import errno
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import zarr

import napari_spacetime as st
from napari_spacetime import io
from napari_spacetime.core.lazy import LazyVolume
from napari_spacetime.io import atomic
from tests.io.results import labelled, noise

PRELUDE = """
import sys, time
from napari_spacetime.core.lazy import LazyVolume
from napari_spacetime.io import atomic
from tests.io.results import labelled, noise

def wait_to_be_killed():
    print("ready", flush=True)
    time.sleep(600)
"""
MID_WRITE = """
new = noise(1)
labelled(LazyVolume(lambda a, b: new[a:b] if b < 70 else wait_to_be_killed(), new.shape, new.dtype)).save(sys.argv[1])
"""
BETWEEN_RENAMES = """
atomic._exchange = lambda *folders: False
rename = atomic.Path.rename
atomic.Path.rename = lambda old, new: wait_to_be_killed() if str(new) == sys.argv[1] else rename(old, new)
labelled(noise(1)).save(sys.argv[1])
"""
NO_ROOM = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
try:
    labelled(noise(1)).save(sys.argv[1])
except ValueError as error:
    print(error)
"""


def start(script, path):
    command = [sys.executable, "-c", PRELUDE + script, str(path)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[2])


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def saved(tmp_path):
    return labelled(noise(0)).save(tmp_path.resolve() / "result.ome.zarr")


@pytest.mark.parametrize("script", [MID_WRITE, BETWEEN_RENAMES], ids=["while writing", "between renames"])
def test_a_killed_save_leaves_the_previous_version_and_the_next_one_tidies_up(saved, script):
    with start(script, saved) as process:
        assert process.stdout.readline() == "ready\n"
        process.kill()
    np.testing.assert_array_equal(st.load(saved).labels, noise(0))
    assert len(list(saved.parent.iterdir())) == 2
    np.testing.assert_array_equal(st.load(labelled(noise(2)).save(saved)).labels, noise(2))
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
def test_a_write_that_the_system_refuses_leaves_the_previous_version(saved):
    before = snapshot(saved.parent)
    with start(NO_ROOM, saved) as process:
        assert process.stdout.read() == f"Could not write {saved}: File too large.\n"
    assert snapshot(saved.parent) == before


@pytest.mark.parametrize("writer", ["save", "tiff", "png"])
def test_a_disk_that_turns_out_full_leaves_the_previous_version(tmp_path, monkeypatch, writer):
    def write(labels):
        functions = {
            "save": lambda volume, path: labelled(volume).save(path),
            "tiff": io.export_tiff,
            "png": io.export_png,
        }
        functions[writer](labels % 200, tmp_path / "out")

    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write(noise(0))
    before = snapshot(tmp_path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(st.SpacetimeError, match="the disk is full"):
        write(noise(1))
    assert snapshot(tmp_path) == before


def test_a_cancelled_save_leaves_the_previous_version(saved):
    def cancel(stage, done):
        if done > 0.5:
            raise st.Cancelled

    before, new = snapshot(saved), noise(1)
    with pytest.raises(st.Cancelled):
        labelled(LazyVolume(lambda a, b: new[a:b], new.shape, new.dtype)).save(saved, cancel)
    assert snapshot(saved) == before


def test_disks_that_cannot_exchange_folders_are_saved_to_as_well(saved, monkeypatch):
    monkeypatch.setattr(atomic, "_exchange", lambda *folders: False)
    np.testing.assert_array_equal(st.load(labelled(noise(1)).save(saved)).labels, noise(1))
    assert list(saved.parent.iterdir()) == [saved]


def test_a_link_to_a_result_stays_a_link(saved):
    (link := saved.with_name("latest")).symlink_to(saved)
    labelled(noise(1)).save(link)
    assert link.is_symlink()
    np.testing.assert_array_equal(st.load(saved).labels, noise(1))


def test_what_is_not_ours_is_never_replaced(tmp_path):
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis/.git").write_text("hidden, but there")
    (tmp_path / "file").write_text("text")
    zarr.create_group(tmp_path / "other.ome.zarr")
    before = snapshot(tmp_path)
    for name in ("thesis", "file", "other.ome.zarr", "."):
        with pytest.raises(st.SpacetimeError, match="exists and is not a napari-spacetime result"):
            labelled(noise(0)).save(tmp_path / name)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("overwrite", [False, True])
def test_what_was_added_to_a_result_stays(saved, overwrite):
    (saved / "notes.txt").write_text("mine")
    root = zarr.open_group(saved)
    root.attrs["lab"] = "B12"
    root.create_array("labels/nuclei/0", data=noise(5))
    root["labels"].attrs["ome"] = {"version": "0.5", "labels": ["plain_labels", "nuclei"]}
    root = zarr.open_group(labelled(noise(2)).save(saved, overwrite=overwrite))
    np.testing.assert_array_equal([st.load(saved).labels, root["labels/nuclei/0"]], [noise(2), noise(5)])
    assert ((saved / "notes.txt").read_text(), root.attrs["lab"]) == ("mine", "B12")
    assert root["labels"].attrs["ome"]["labels"] == ["plain_labels", "nuclei"]


def test_a_rename_that_windows_refuses_for_a_moment_is_tried_again(saved, monkeypatch):
    def once_busy(move):
        def attempt(old, new, **options):
            if (old, new) in refused or Path(new).suffix in ("", ".json"):  # those are zarr's own
                return move(old, new, **options)
            refused.add((old, new))
            error = PermissionError(errno.EACCES, "Access is denied")
            error.winerror = 5
            raise error

        return attempt

    refused = set()
    monkeypatch.setattr(atomic, "_exchange", lambda *folders: False)
    for name in ("rename", "replace"):
        monkeypatch.setattr(Path, name, once_busy(getattr(Path, name)))
    for path in (saved, saved.with_name("new.ome.zarr")):
        np.testing.assert_array_equal(st.load(labelled(noise(1)).save(path)).labels, noise(1))
    np.testing.assert_array_equal(st.open_clip(io.export_tiff(noise(1), saved.with_name("a.tif"))).data, noise(1))
    assert len(refused) >= 4
