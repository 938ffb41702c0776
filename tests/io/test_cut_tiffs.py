"""A TIFF whose end is missing gives the frames that it holds whole, and never a wrong one."""

import io as streams

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as some

import napari_spacetime as st
from napari_spacetime import io
from tests.io.microscopes import write_micromanager, write_scanimage

PICTURES = np.random.default_rng(0).integers(1, 4000, (10, 2, 40, 50)).astype(np.uint16)  # t, c, y, x
FRAMES = PICTURES[:, 1]


def page_by_page(path, pictures, first_description=None, **options):
    with tifffile.TiffWriter(path) as file:
        for number, picture in enumerate(pictures):
            file.write(picture, description=None if number else first_description, **options)


def ome_first(path):
    xml = tifffile.OmeXml()
    xml.addimage(PICTURES.dtype, PICTURES.shape, (20, 1, 1, 40, 50, 1), axes="TCYX")
    page_by_page(path, PICTURES.reshape(-1, 40, 50), xml.tostring(declaration=True), metadata=None)


WRITERS = {
    "tifffile": lambda path: tifffile.imwrite(path, FRAMES),
    "named axes": lambda path: tifffile.imwrite(path, PICTURES, metadata={"axes": "TCYX"}),
    "imagej": lambda path: tifffile.imwrite(path, PICTURES, imagej=True, metadata={"axes": "TCYX"}),
    "imagej, one page": lambda path: tifffile.imwrite(
        path, FRAMES, imagej=True, truncate=True, metadata={"axes": "TYX"}
    ),
    "compressed": lambda path: tifffile.imwrite(path, FRAMES, compression="zlib", metadata=None, rowsperstrip=8),
    "page by page": lambda path: page_by_page(path, FRAMES),
    "ome": ome_first,
    "scanimage": lambda path: write_scanimage(path, PICTURES.reshape(-1, 40, 50), {"hChannels.channelSave": "[1;2]"}),
}


@pytest.fixture(scope="module", params=WRITERS)
def whole(request, tmp_path_factory):
    WRITERS[request.param](path := tmp_path_factory.mktemp("cut") / "a.tif")
    return path


def last_channel(path):
    source = io.open_source(path)
    return source.clip(source.channels[-1])


def cut(whole, size):
    (path := whole.with_name(f"cut{size}.tif")).write_bytes(whole.read_bytes()[:size])
    return path


def test_the_whole_frames_are_read_and_the_cut_is_told(whole):
    assert not last_channel(whole).notes
    clip = last_channel(cut(whole, int(0.63 * whole.stat().st_size)))
    np.testing.assert_array_equal(clip.data, FRAMES[:6])
    assert "is cut short" in clip.notes[0]


@given(share=some.floats(0.25, 1, exclude_max=True))
def test_no_cut_gives_a_wrong_frame(whole, share):
    frames = np.asarray(last_channel(cut(whole, int(share * whole.stat().st_size))).data)
    assert len(frames) >= int(10 * share) - 1
    np.testing.assert_array_equal(frames, FRAMES[: len(frames)])


@pytest.mark.parametrize("into", [1, 2, 13, 100, 150])
def test_a_cut_through_a_late_pages_directory_loses_only_that_page(whole, into):
    with tifffile.TiffFile(whole) as file:
        places = [page.offset for page in file.pages][1:]
    for place in places[-3:]:
        frames = np.asarray(last_channel(cut(whole, place + into)).data)
        assert len(frames) >= 7
        np.testing.assert_array_equal(frames, FRAMES[: len(frames)])


@pytest.mark.parametrize("size", [5, 100, 3000])
def test_a_file_without_one_whole_frame_is_refused(whole, size):
    with pytest.raises(st.SpacetimeError, match=r"\.tif is (cut short|damaged)"):
        st.open_clip(cut(whole, size))


def test_a_writer_that_was_killed_before_it_counted_its_frames(tmp_path):
    stream = streams.BytesIO()
    with tifffile.TiffWriter(stream) as file:
        for frame in FRAMES:
            file.write(frame, contiguous=True)
        (path := tmp_path / "a.tif").write_bytes(stream.getvalue()[:-100])
    with pytest.warns(UserWarning, match="a.tif is cut short"):
        np.testing.assert_array_equal(st.open_clip(path).data, FRAMES[:9])


def test_micromanager_gives_what_its_index_reaches_and_is_refused_without_one(tmp_path):
    pictures = {(c, 0, t, 0): PICTURES[t, c] for t in range(10) for c in range(2)}
    write_micromanager(path := tmp_path / "a_MMStack.ome.tif", pictures, list(range(0, 1000, 100)))
    with pytest.raises(st.SpacetimeError, match=r"cut short|incomplete"):
        st.open_clip(cut(path, path.stat().st_size // 2))
    with tifffile.TiffFile(path, mode="r+", is_mmstack=False) as file:  # its last picture now runs past the end
        file.pages[-1].tags["StripOffsets"].overwrite(path.stat().st_size - 50)
    clip = last_channel(path)
    np.testing.assert_array_equal(clip.data, FRAMES[:9])
    assert "is cut short" in clip.notes[0]


def test_cut_labels_are_refused_since_a_score_would_hide_the_loss(tmp_path):
    tifffile.imwrite(path := tmp_path / "truth.tif", FRAMES % 3)
    with pytest.raises(st.SpacetimeError, match="cut short"):
        st.read_truth(cut(path, 20_000))
