"""A save updates its own results, keeps the rest, and refuses a folder of other footage."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as some

import napari_spacetime as st
from napari_spacetime import io
from napari_spacetime.core.lazy import LazyVolume
from tests.io.results import noise
from tests.io.specimen import STORED

SHAPE = (6, 12, 16)


def truth(frames, label):
    annotation = st.Annotation.empty(frames)
    annotation.labels[0] = label
    return annotation


def labels_in(path):
    return [result.used_labels()[0] for result in st.load_all(path) if result.kind == "annotation"]


@pytest.fixture
def plate(tmp_path):
    """Two wells, each of two channels."""
    with tifffile.TiffWriter(path := tmp_path / "plate.ome.tif") as file:
        for seed in range(2):
            file.write(noise(seed, (6, 2, 12, 16)), metadata={"axes": "TCYX"})
    return path


def test_a_rerun_replaces_its_own_result_and_keeps_the_rest(tmp_path):
    frames = noise(0, SHAPE)
    path = st.save([truth(frames, 7), st.oriented_energy(frames)], tmp_path / "a", notes={"mouse": 12})
    st.oriented_energy(frames, scale=2).save(path)
    assert (io.kinds_in(path), labels_in(path), io.read_notes(path)) == (["annotation", "energy"], [7], {"mouse": 12})
    assert st.load(path, "energy").settings.scale == 2
    st.oriented_energy(st.Clip(frames).select(crop=(0, 8, 0, 8))).save(path)
    assert [result.shape for result in st.load_all(path)] == [(6, 8, 8), SHAPE, SHAPE]


@pytest.mark.parametrize("wrap", [np.asarray, lambda a: LazyVolume(lambda i, j: a[i:j], a.shape, a.dtype)])
def test_other_frames_of_the_same_size_are_refused_unless_told_to_overwrite(tmp_path, wrap):
    path = st.save([truth(noise(0, SHAPE), 7), st.oriented_energy(wrap(noise(0, SHAPE)))], tmp_path / "a")
    for other in (truth(noise(1, SHAPE), 8), st.oriented_energy(wrap(noise(1, SHAPE)))):
        with pytest.raises(st.SpacetimeError, match="holds the results of other footage"):
            other.save(path)
    assert labels_in(path) == [7]
    assert io.kinds_in(other.save(path, overwrite=True)) == ["energy"]


def test_channels_share_a_folder_and_wells_do_not(plate, tmp_path):
    for channel in (0, 1, 0):
        path = st.oriented_energy(st.open_clip(plate, channel=channel)).save(tmp_path / "a")
    assert [result.geometry.source.channel for result in st.load_all(path)] == [1, 0]
    with pytest.raises(st.SpacetimeError, match=r"other footage \(plate.ome.tif\)"):
        truth(st.open_clip(plate, series=1), 1).save(path)
    assert labels_in(truth(st.open_clip(shutil.copy(plate, tmp_path / "copy.ome.tif")), 3).save(path)) == [3]


def test_work_by_hand_goes_only_for_a_version_that_descends_from_it(tmp_path):
    frames = noise(0, SHAPE)
    path = truth(frames, 1).save(tmp_path / "a")
    assert labels_in(truth(frames, 1).save(path)) == [1]  # the same script again
    mine, yours = st.load(path), st.load(path)
    mine.labels[0], yours.labels[0] = 2, 3
    assert labels_in(mine.save(path)) == [2]
    assert labels_in(yours.save(path)) == [3, 2]
    mine.labels[0] = 4
    assert labels_in(mine.save(path)) == [3, 4]


def test_a_new_run_keeps_a_result_that_was_corrected(tmp_path):
    corrected = st.oriented_energy(noise(0, SHAPE))
    corrected.mark_edited()
    path = st.load(corrected.save(tmp_path / "a")).save(tmp_path / "a")
    st.oriented_energy(noise(0, SHAPE), scale=2).save(path)
    assert [result.settings.scale for result in st.load_all(path)] == [2, 1]


def test_a_measurement_replaces_only_one_of_the_same_masks(tmp_path):
    atrium, ventricle = np.zeros((2, *SHAPE[1:]), int)
    atrium[1:5, 1:5], ventricle[6:11, 6:12] = 1, 1
    for masks, fps in ((atrium, 1), (ventricle, 1), (atrium, 2)):
        path = st.measure(noise(0, SHAPE), masks, fps=fps).save(tmp_path / "a")
    assert [(np.sum(one.labels), one.geometry.fps) for one in st.load_all(path)] == [(30, 1), (16, 2)]


def test_saves_at_the_same_time_lose_nothing(tmp_path):
    annotations = [truth(noise(0, SHAPE), label) for label in range(1, 5)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda annotation: annotation.save(tmp_path / "a"), annotations))
    assert sorted(labels_in(tmp_path / "a")) == [1, 2, 3, 4]


@settings(max_examples=6)
@given(some.lists(some.integers(0, 2), min_size=2, max_size=5))
def test_in_any_order_of_saves_the_folder_has_the_latest_of_each(tmp_path_factory, order):
    path, annotations, latest = tmp_path_factory.mktemp("store"), [truth(noise(0, SHAPE), 1) for _ in range(3)], {}
    for label, who in enumerate(order, 1):
        annotations[who].labels[0] = latest[who] = label
        annotations[who].save(path)
    assert sorted(labels_in(path)) == sorted(latest.values())


def test_updating_one_result_of_version_1_keeps_the_others(tmp_path):
    shutil.unpack_archive(STORED / "version1.zip", path := tmp_path / "old.ome.zarr")
    kinds, annotation, pieces = io.kinds_in(path), st.load(path, "annotation"), st.load(path, "grouping").pieces
    annotation.labels[:] = 9
    assert (io.kinds_in(annotation.save(path)), labels_in(path)) == (kinds, [9])
    np.testing.assert_array_equal(st.load(path, "grouping").pieces, pieces)


def test_an_export_replaces_an_earlier_export_and_never_footage(tmp_path):
    frames = noise(0, SHAPE)
    own, other = io.export_tiff(frames, tmp_path / "own.tif"), io.export_tiff(frames, tmp_path / "other.tif")
    tifffile.imwrite(plain := tmp_path / "plain.tif", frames)
    (link := tmp_path / "link.tif").symlink_to(own)
    result = st.load(truth(st.open_clip(own), 5).save(tmp_path / "a"))
    for path in (own, link, other, plain):
        with pytest.raises(st.SpacetimeError, match="export under another name"):
            st.export(result, path)
        np.testing.assert_array_equal(tifffile.imread(path), frames)
    with pytest.raises(st.SpacetimeError, match="is the clip that this was made from"):
        io.export_tiff(frames * 0, own, result.geometry)
    assert tifffile.imread(st.export(truth(frames, 6), st.export(result, tmp_path / "out.tif"))).max() == 6
