import gc
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from hypothesis.extra import numpy as arrays

from napari_spacetime import SpacetimeError
from napari_spacetime.core import scratch

HOLDER = """
import sys
from napari_spacetime.core.scratch import TemporaryFolder, scratch_folder
folder = TemporaryFolder(scratch_folder())
print(folder.path, flush=True)
sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def on_disk(tmp_path, monkeypatch):
    monkeypatch.setenv(scratch.SCRATCH_VARIABLE, str(tmp_path))
    monkeypatch.setattr(scratch, "MEMORY_LIMIT", 100)


def test_a_large_volume_is_on_disk_and_its_files_go_with_it(tmp_path):
    assert isinstance(scratch.allocate((2, 5, 5), np.uint8), np.ndarray)
    volume, other = (scratch.allocate((5, 5, 5), np.uint8) for _ in range(2))
    volume[2, 1:3] = 7
    del other
    gc.collect()
    assert (len(list(tmp_path.iterdir())), volume[:].sum()) == (1, 70)
    del volume
    gc.collect()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("killed", [False, True])
def test_files_stay_while_their_process_lives_and_no_longer(tmp_path, killed):
    (tmp_path / "unrelated").mkdir()
    with subprocess.Popen([sys.executable, "-c", HOLDER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        held = tmp_path / process.stdout.readline().decode().strip()
        scratch.TemporaryFolder(tmp_path).remove()
        assert held.is_dir()
        if killed:
            process.kill()
    assert held.exists() == killed
    scratch.TemporaryFolder(tmp_path).remove()
    assert [entry.name for entry in tmp_path.iterdir()] == ["unrelated"]


def test_a_link_that_is_named_like_an_abandoned_folder_is_not_followed(tmp_path):
    (kept := tmp_path / "project/files/data").mkdir(parents=True)
    folder = scratch.TemporaryFolder(tmp_path)
    folder.remove()
    folder.path.parent.symlink_to(tmp_path / "project")
    scratch.TemporaryFolder(tmp_path).remove()
    assert kept.exists()


def test_an_unusable_scratch_folder_is_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv(scratch.SCRATCH_VARIABLE, str(tmp_path / "file"))
    with pytest.raises(SpacetimeError, match="set NAPARI_SPACETIME_SCRATCH to another folder"):
        scratch.allocate((5, 5, 5), np.uint8)


@given(
    writes=some.lists(arrays.basic_indices((6, 4, 5), allow_ellipsis=False).filter(lambda key: key != ()), max_size=4)
)
def test_a_volume_on_disk_is_written_and_read_as_an_array_is(writes):
    volume, expected = scratch.allocate((6, 4, 5), np.int32), np.zeros((6, 4, 5), np.int32)
    for n, key in enumerate(writes):
        volume[key] = expected[key] = n + np.arange(expected[key].size).reshape(expected[key].shape)
        np.testing.assert_array_equal(volume[key], expected[key])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(volume)), expected)


def test_a_volume_whose_files_were_removed_does_not_read_as_zeros(tmp_path):
    volume = scratch.allocate((5, 5, 5), np.uint8)
    shutil.rmtree(next(tmp_path.iterdir()))
    with pytest.raises(FileNotFoundError):
        volume[0]
