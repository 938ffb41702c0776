import shutil

import numpy as np
import pytest
import zarr
from ome_zarr.io import parse_url
from ome_zarr.reader import Reader
from ome_zarr_models.v05.image import Image
from ome_zarr_models.v05.image_label import ImageLabel

import napari_spacetime as st
from napari_spacetime import io
from tests.io.specimen import GEOMETRY, STORED, digest, make_results


@pytest.fixture(scope="module")
def results():
    return {result.kind: result for result in make_results()}


@pytest.mark.parametrize("archive", sorted(STORED.glob("version*.zip")), ids=lambda archive: archive.stem)
def test_results_that_were_stored_by_any_release_open_and_can_be_worked_on(tmp_path, archive):
    shutil.unpack_archive(archive, path := tmp_path / "old.ome.zarr")
    loaded, expected = st.load_all(path), io.read_notes(path)["digests"]
    assert list(map(digest, loaded)) == expected
    assert {result.geometry for result in loaded} == {GEOMETRY}
    _, grouping, discovery, annotation, *_ = loaded
    assert grouping.regroup(0.9).regions["voxels"].sum() == grouping.regions["voxels"].sum()
    assert discovery.events["frame"].tolist() == [30, 55]
    np.testing.assert_allclose(discovery.reconstruct(30)[20, 30], (250, 200, 10), atol=2)
    assert not discovery.delete([1]).present.any()
    assert (annotation.classes, annotation.checked.nonzero()[0].tolist()) == ({1: "=swan"}, [2, 7])
    assert list(map(digest, st.load_all(st.save(loaded, path)))) == expected


def test_tracks_that_were_stored_in_version_2_open_and_can_be_mended(tmp_path):
    shutil.unpack_archive(STORED / "tracks_version2.zip", path := tmp_path / "old.ome.zarr")
    tracks, (expected,) = st.load(path), io.read_notes(path)["digests"]
    assert (digest(tracks), tracks.geometry, tracks.history.edited) == (expected, GEOMETRY, True)
    lineage = tracks.lineage[["label", "parent", "first_frame", "last_frame", "frames"]].to_numpy().tolist()
    assert lineage == [[1, 0, 10, 13, 4], [2, 1, 14, 17, 4], [3, 1, 14, 17, 4], [7, 0, 10, 15, 5], [8, 0, 16, 17, 2]]
    assert tracks.join(7, 8).lineage["frames"].tolist() == [4, 4, 4, 7]
    assert digest(st.load(tracks.save(path))) == expected


@pytest.mark.parametrize(
    "kinds", ["energy", "grouping", "discovery", "annotation", "tracks", "grouping annotation layer"]
)
def test_a_folder_is_valid_ome_zarr_and_comes_back(tmp_path, results, kinds):
    chosen = [results[kind] for kind in kinds.split()]
    path = st.save(chosen, tmp_path / "a.ome.zarr")
    assert list(map(digest, st.load_all(path))) == list(map(digest, chosen))
    root = zarr.open_group(path, mode="r")
    Image.from_zarr(root)
    for folder, model in [("labels", ImageLabel), ("images", Image)]:
        for _, group in root[folder].groups() if folder in root else ():
            model.from_zarr(group)
    pictures = [np.asarray(node.data[0]) for node in Reader(parse_url(path))() if node.data]
    first = chosen[0]
    main = (
        first.channels.swapaxes(0, 1) if kinds == "energy" else first.visible if kinds == "discovery" else first.labels
    )
    assert any(np.array_equal(picture, main) for picture in pictures)
