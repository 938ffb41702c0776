import json

import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as some
from hypothesis.extra import numpy as some_numpy

from napari_spacetime.core.result import Array
from napari_spacetime.io.store.chunks import ArrayWriter


@pytest.mark.parametrize(("dtype", "labels"), [("u1", True), ("u2", True), ("i8", False), ("f4", False), ("c8", False)])
def test_the_metadata_is_what_zarr_would_write(tmp_path, dtype, labels):
    ArrayWriter(tmp_path / "ours", Array(np.zeros((40, 6, 7), dtype), "tyx", labels))
    ours = json.loads((tmp_path / "ours/zarr.json").read_text())
    codec = zarr.codecs.BloscCodec(**ours["codecs"][1]["configuration"])
    theirs = zarr.create_array(
        tmp_path / "zarr", shape=(40, 6, 7), chunks=(32, 6, 7), dtype=dtype, compressors=codec, dimension_names=[*"tyx"]
    )
    assert zarr.open_array(tmp_path / "ours").metadata == theirs.metadata


@settings(max_examples=15)
@given(
    some_numpy.arrays(
        some.sampled_from(["u1", "u2", "i4"]), (3, 2, 3), elements=some.integers(0, 100), fill=some.just(0)
    ),
    some.lists(some.tuples(some.integers(0, 2), some.sampled_from([1, 31, 32, 64])), min_size=1, max_size=5),
)
def test_chunks_that_repeat_or_nearly_do_read_back(tmp_path_factory, pictures, stays):
    frames = np.concatenate([pictures[[which] * length] for which, length in stays])
    folder = tmp_path_factory.mktemp("chunks") / "0"
    held = ArrayWriter(folder, Array(frames, "tyx", labels=True)).write(0, len(frames))
    np.testing.assert_array_equal(zarr.open_array(folder)[:], frames)
    assert held == set(frames.ravel().tolist())


def test_a_chunk_that_differs_only_in_its_middle_is_not_taken_for_the_last(tmp_path):
    frames = np.ones((96, 4, 4), np.uint16)
    frames[48, 1, 1] = 7
    ArrayWriter(tmp_path / "0", Array(frames, "tyx", labels=True)).write(0, len(frames))
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "0")[:], frames)
