import gc
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

import napari_spacetime as st

STACK = np.zeros((6, 20, 20), np.uint8)

_VICTIM = """
import numpy as np, napari_spacetime as st
truth = st.Annotation.empty(np.zeros((6, 20, 20))).protect()
truth.name_label(1, "swan")
truth.check(4)
truth.labels[2, :5, :5] = 1

def hang(stage, done):
    if done > 0.5:
        print("in mid-step", flush=True)
        input()

truth.accept(np.ones((6, 20, 20), int), (0, 0, 0), 2, progress=hang)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NAPARI_SPACETIME_RECOVERY", str(tmp_path / "recovery"))
    return tmp_path / "recovery"


def test_a_killed_process_loses_only_the_step_that_it_was_in(folder, tmp_path):
    with subprocess.Popen([sys.executable, "-c", _VICTIM], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as victim:
        try:
            assert victim.stdout.readline().strip() == b"in mid-step"
            assert st.unsaved_annotations() == []
            with pytest.raises(st.SpacetimeError, match="open in another"):
                st.Annotation.recover(next(folder.glob("*.annotation")))
        finally:
            victim.kill()
            victim.wait()
    (left,) = st.unsaved_annotations()
    truth = st.Annotation.recover(left.path)
    assert np.asarray(truth.labels).sum((1, 2)).tolist() == [0, 0, 25, 0, 0, 0]
    assert (truth.classes, np.flatnonzero(truth.checked).tolist(), truth.unsaved) == ({1: "swan"}, [4], True)
    truth.save(tmp_path / "truth.ome.zarr")
    del truth
    gc.collect()
    assert list(folder.iterdir()) == []


def test_only_unsaved_work_is_left_behind(folder):
    truth = st.Annotation.empty(STACK).protect()
    truth.release()
    assert list(folder.iterdir()) == []
    truth.protect().check(1)
    truth.release()
    assert truth.undo() == "Check"
    (left,) = st.unsaved_annotations()
    assert left.shape == STACK.shape
    left.discard()
    assert list(folder.iterdir()) == []


def test_an_edit_during_a_save_stays_unsaved(tmp_path):
    truth = st.Annotation.empty(STACK).protect()
    truth.labels[0] = 1
    record = truth.to_record()
    truth.labels[0] = 2
    truth.mark_saved()
    assert truth.unsaved
    assert record.arrays["labels"].data.max() == 1


def test_a_damaged_file_is_passed_over_and_kept(folder):
    folder.mkdir()
    (path := folder / "torn.annotation").write_bytes(b"no database" * 100)
    assert st.unsaved_annotations() == []
    with pytest.raises(st.SpacetimeError, match="not a readable recovery file"):
        st.Annotation.recover(path)
    assert path.exists()


def test_a_recovery_file_without_confidence_still_opens():
    truth = st.Annotation.empty(np.zeros((3, 8, 8))).protect()
    truth.labels[1, :4] = 7
    truth.release()
    (left,) = st.unsaved_annotations()
    with closing(sqlite3.connect(left.path)) as file:  # as format version 1 wrote it
        file.executescript("ALTER TABLE frames DROP COLUMN confidence; ALTER TABLE history DROP COLUMN confidence")
    truth = st.Annotation.recover(left.path)
    truth.copy(7, 1)
    assert truth.labels[:, 0, 0].tolist() == [7, 7, 7]
    assert truth.undo() == "Copy" and truth.frames_with(7, drawn=True) == [1]


def test_a_recovered_annotation_replaces_its_saved_self(tmp_path):
    truth = st.Annotation.empty(np.zeros((3, 8, 8))).protect()
    truth.labels[0] = 1
    folder = truth.save(tmp_path / "work.ome.zarr")
    truth.labels[1] = 2
    truth.release()
    st.Annotation.recover(st.unsaved_annotations()[0].path).save(folder)
    assert [one.used_labels() for one in st.load_all(folder)] == [[1, 2]]
