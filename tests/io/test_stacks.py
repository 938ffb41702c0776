import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from npe2 import PluginManifest
from PIL import Image

import napari_spacetime as st
from napari_spacetime import io
from napari_spacetime.io.suffixes import CLIP_FORMATS

RANDOM = np.random.default_rng(0)
FRAMES = RANDOM.integers(0, 4000, (12, 10, 14)).astype(np.uint16)
COLOUR = RANDOM.integers(0, 256, (6, 10, 14, 3)).astype(np.uint8)
HYPERSTACK = RANDOM.integers(0, 4000, (6, 3, 2, 10, 14)).astype(np.uint16)  # t, z, c, y, x


@pytest.mark.parametrize(
    "options",
    [{}, {"compression": "lzw"}, {"byteorder": ">"}, {"bigtiff": True, "tile": (16, 16)}, {"metadata": None}],
    ids=str,
)
@pytest.mark.parametrize("frames", [FRAMES, COLOUR], ids=["grey", "colour"])
def test_a_plain_tiff_is_a_clip_without_calibration(tmp_path, frames, options):
    tifffile.imwrite(tmp_path / "a.tif", frames, resolution=(72, 72), **options)
    clip = st.open_clip(tmp_path / "a.tif")
    assert (clip.fps, clip.pixel_size, clip.name, clip.data.dtype) == (None, None, "a", frames.dtype)
    np.testing.assert_array_equal(clip.data[2:5], frames[2:5])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(clip.data)), frames)


def test_colour_stored_in_planes_comes_last(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(COLOUR, 3, 1), photometric="rgb", planarconfig="separate")
    np.testing.assert_array_equal(st.open_clip(tmp_path / "a.tif").data, COLOUR)


@pytest.mark.parametrize(("batch", "imagej"), [(1, False), (5, False), (6, False), (1, True)])
def test_a_tiff_written_in_pieces_has_all_its_frames(tmp_path, batch, imagej):
    for start in range(0, 12, batch):
        tifffile.imwrite(tmp_path / "a.tif", FRAMES[start : start + batch].squeeze(), append="force", imagej=imagej)
    np.testing.assert_array_equal(st.open_clip(tmp_path / "a.tif").data, FRAMES)


@pytest.mark.parametrize("axes", ["TYX", "ZYX", "CYX"])
def test_imagej_calibration_is_read_whatever_the_frames_are_called(tmp_path, axes):
    metadata = {"axes": axes, "finterval": 2, "tunit": "min", "unit": "\\u00B5m", "fps": 7}
    tifffile.imwrite(tmp_path / "a.tif", FRAMES, imagej=True, resolution=(2, 4), metadata=metadata)
    clip = st.open_clip(tmp_path / "a.tif")
    assert (clip.fps, clip.pixel_size, clip.geometry.unit) == (1 / 120, (0.25, 0.5), "micrometer")
    np.testing.assert_array_equal(clip.data, FRAMES)


@pytest.mark.parametrize("given", [0, 2])
def test_an_ome_set_with_a_file_per_frame_opens_from_any_of_them(tmp_path, given):
    planes = "".join(
        f'<TiffData FirstT="{t}" IFD="0" PlaneCount="1"><UUID FileName="{t}.ome.tif">urn:uuid:{t}</UUID></TiffData>'
        for t in range(5)
    )
    sizes = 'SizeX="14" SizeY="10" SizeZ="1" SizeC="1" SizeT="5" DimensionOrder="XYZCT" Type="uint16"'
    image = f'<Image ID="Image:0"><Pixels ID="Pixels:0" {sizes}><Channel ID="Channel:0"/>{planes}</Pixels></Image>'
    for t in range(5):
        xml = f'<?xml version="1.0"?><OME xmlns="urn:ome" UUID="urn:uuid:{t}">{image}</OME>'
        tifffile.imwrite(tmp_path / f"{t}.ome.tif", FRAMES[t], description=xml, metadata=None)
    np.testing.assert_array_equal(st.open_clip(tmp_path / f"{given}.ome.tif").data, FRAMES[:5])
    np.testing.assert_array_equal(st.open_clip(tmp_path).data, FRAMES[:5])
    (tmp_path / "4.ome.tif").unlink()
    with pytest.warns(UserWarning, match="has 4 of its 5 pictures"):
        np.testing.assert_array_equal(st.open_clip(tmp_path / f"{given}.ome.tif").data, FRAMES[:4])


def test_imagejs_animation_speed_is_not_a_frame_rate(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", FRAMES, imagej=True, truncate=True, metadata={"axes": "TYX", "fps": 7})
    clip = st.open_clip(tmp_path / "a.tif")
    assert (clip.fps, clip.shape) == (None, FRAMES.shape)


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_ome_tiff_channels_planes_and_series(tmp_path, compression):
    metadata = {"axes": "TZCYX", "Channel": {"Name": ["DAPI", "GFP"]}, "TimeIncrement": 50, "TimeIncrementUnit": "ms"}
    metadata |= {"PhysicalSizeX": 0.1, "PhysicalSizeY": 0.2}
    with tifffile.TiffWriter(path := tmp_path / "wells.ome.tif") as file:
        file.write(HYPERSTACK, metadata=metadata, compression=compression)
        file.write(FRAMES, metadata={"axes": "TYX", "Plane": {"DeltaT": (np.arange(12) * 4.0).tolist()}})
    with pytest.warns(UserWarning, match="has 3 planes, and only the middle one, 1, is used"):
        clip, source = st.open_clip(path), io.open_source(path)
    assert (clip.name, clip.fps, clip.pixel_size, clip.geometry.unit) == ("wells", 20, (0.2, 0.1), "micrometer")
    assert (source.channels, source.planes, source.series_count) == (("DAPI", "GFP"), 3, 2)
    np.testing.assert_array_equal(clip.data, HYPERSTACK[:, 1, 0])
    np.testing.assert_array_equal(st.open_clip(path, channel="GFP", plane=2).data, HYPERSTACK[:, 2, 1])
    np.testing.assert_array_equal(source.volume(1), HYPERSTACK[:, :, 1])
    second = st.open_clip(path, series=1)
    assert second.fps == 0.25
    np.testing.assert_array_equal(second.data, FRAMES)
    for choice, message in [
        ({"channel": 2}, r"has 0 \(DAPI\), 1 \(GFP\)"),
        ({"plane": 3}, "has 3"),
        ({"series": 2}, "has 2"),
    ]:
        with pytest.raises(st.SpacetimeError, match=message):
            st.open_clip(path, **choice)


def test_an_ome_tiff_that_lost_its_description_is_not_read_as_interleaved_channels(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.ome.tif", HYPERSTACK, metadata={"axes": "TZCYX"})
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(st.SpacetimeError, match="its description is missing"):
        st.open_clip(path)


@pytest.mark.parametrize("version", [2, 3])
def test_ome_zarr_calibration_and_channels(tmp_path, version):
    root = zarr.create_group(path := tmp_path / "plate.zarr", zarr_format=version)
    axes = [{"name": "t", "type": "time", "unit": "millisecond"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "nanometer"} for name in "zyx"]
    pyramid = {"axes": axes, "coordinateTransformations": [{"type": "scale", "scale": [10, 1, 1, 1, 1]}]}
    pyramid["datasets"] = [{"path": "full", "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 9, 2, 3]}]}]

    def describe(group, metadata):
        group.attrs.update({"ome": metadata} if version == 3 else metadata)

    describe(root, {"plate": {"wells": [{"path": "A/1"}, {"path": "A/2"}]}})
    for well in (1, 2):
        describe(root.create_group(f"A/{well}"), {"well": {"images": [{"path": "0"}]}})
        image = root.create_group(f"A/{well}/0")
        describe(image, {"multiscales": [pyramid], "omero": {"channels": [{"label": "red"}, {"label": "green"}]}})
        image.create_array("full", data=HYPERSTACK.swapaxes(1, 2) + well)
    clip = st.open_clip(path, channel="green", plane=0, series=1)
    assert (clip.fps, clip.pixel_size, clip.geometry.unit) == (100, (2, 3), "nanometer")
    np.testing.assert_array_equal(clip.data, HYPERSTACK[:, 0, 1] + 2)
    np.testing.assert_array_equal(st.open_clip(path / "A/1/0", plane=1).data, HYPERSTACK[:, 1, 0] + 1)
    np.testing.assert_array_equal(st.open_clip(path / "A/1/0/full", plane=1).data, HYPERSTACK[:, 1, 0] + 1)
    shutil.rmtree(path / "A/1")
    with pytest.warns(UserWarning, match="Listed in plate.zarr, but missing: A/1"):
        np.testing.assert_array_equal(st.open_clip(path, plane=0).data, HYPERSTACK[:, 0, 0] + 2)


def test_a_zarr_arrays_own_names_of_axes_are_used(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=FRAMES.T, dimension_names=["x", "y", "time"])
    np.testing.assert_array_equal(st.open_clip(tmp_path / "a.zarr").data, FRAMES)


@pytest.mark.parametrize(("c0", "c1", "dtype"), [(-32768.0, 1.0, np.int16), (-100.0, 0.5, np.float32)])
def test_values_that_imagej_calibrated_are_read_as_it_shows_them(tmp_path, c0, c1, dtype):
    notes, stored = {"cf": 0, "c0": c0, "c1": c1, "vunit": "Gray Value"}, FRAMES + 31000
    tifffile.imwrite(tmp_path / "a.tif", stored, imagej=True, metadata=notes | {"axes": "TYX"})
    (tmp_path / "frames").mkdir()
    for t, frame in enumerate(stored):
        tifffile.imwrite(tmp_path / f"frames/{t}.tif", frame, imagej=True, metadata=notes)
    for name in ("a.tif", "frames"):
        np.testing.assert_array_equal(
            st.open_clip(tmp_path / name).data[:], (c0 + c1 * stored).astype(dtype), strict=True
        )


def test_a_tiffs_wavelengths_are_not_frames(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", FRAMES, metadata={"axes": "EYX"})
    np.testing.assert_array_equal(io.open_source(tmp_path / "a.tif").clip("wavelength 7").data, FRAMES[7:8])


@pytest.mark.parametrize(
    ("shape", "doubt"), [((40, 40, 90), "the first is taken for time"), ((6, 9, 8, 8), "of 9, is")]
)
def test_an_arrays_doubtful_shape_is_told(tmp_path, shape, doubt):
    np.save(path := tmp_path / "a.npy", np.zeros(shape, np.uint8))
    with pytest.warns(UserWarning, match=doubt):
        assert st.open_clip(path).shape == st.open_clip(path, time_axis="first").shape == (shape[0], *shape[-2:])
    assert st.open_clip(path, time_axis="last").shape == (shape[-1], *shape[:2])


@pytest.mark.parametrize(
    ("saved", "expected"),
    [
        (FRAMES, FRAMES),
        (np.asfortranarray(FRAMES.astype(">f4")), FRAMES),
        (FRAMES[..., None], FRAMES),
        (FRAMES[0], FRAMES[:1]),
        (np.concatenate([COLOUR, 0 * COLOUR[..., :1] + 255], 3), COLOUR),
        (np.concatenate([COLOUR, COLOUR[..., :1]], 3), COLOUR[..., 0]),
        (COLOUR[..., :2], COLOUR[..., 0]),
        (HYPERSTACK[:, 0], HYPERSTACK[:, 0, 0]),
    ],
)
def test_npy(tmp_path, saved, expected):
    np.save(tmp_path / "a.npy", saved)
    data = st.open_clip(tmp_path / "a.npy").data
    assert data.dtype.isnative
    np.testing.assert_array_equal(data, expected)


def test_pickled_objects_in_npy_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.empty((5, 5, 5), object))
    with pytest.raises(st.SpacetimeError, match="holds object values"):
        st.open_clip(tmp_path / "a.npy")


def test_a_file_that_changes_while_it_is_open_is_not_misread(tmp_path):
    np.save(tmp_path / "a.npy", FRAMES)
    data = st.open_clip(tmp_path / "a.npy").data
    np.save(tmp_path / "a.npy", FRAMES.astype(float))
    for copy in (data, pickle.loads(pickle.dumps(data))):
        with pytest.raises(st.SpacetimeError, match="has changed since it was opened"):
            copy[0]


@pytest.mark.parametrize("suffix", ["png", "TIF"])
def test_a_folder_is_read_in_natural_order_without_its_litter(tmp_path, suffix):
    for t, frame in enumerate(FRAMES):
        Image.fromarray(frame).save(tmp_path / f"frame{t}.{suffix}")
    for litter in ("notes.txt", f"._frame3.{suffix}", "Thumbs.db"):
        (tmp_path / litter).write_text("no picture")
    clip = st.open_clip(tmp_path)
    assert len(pickle.dumps(clip)) < 1500
    np.testing.assert_array_equal(clip.data, FRAMES)


def test_channels_in_file_names_are_not_taken_for_frames(tmp_path):
    for t, z, c in np.ndindex(HYPERSTACK.shape[:3]):
        tifffile.imwrite(tmp_path / f"well_t{t}z{z}_ch{c + 1}.tif", HYPERSTACK[t, z, c])
    assert io.open_source(tmp_path).channels == ("ch1", "ch2")
    np.testing.assert_array_equal(st.open_clip(tmp_path, channel="ch2", plane=2).data, HYPERSTACK[:, 2, 1])


def test_photographs_are_turned_as_their_exif_says(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    for t, frame in enumerate(COLOUR):
        Image.fromarray(frame).save(tmp_path / f"{t}.png", exif=exif)
    np.testing.assert_array_equal(st.open_clip(tmp_path).data, np.rot90(COLOUR, -1, (1, 2)))


def test_a_folders_odd_picture_is_named(tmp_path):
    for t, frame in enumerate(COLOUR):
        Image.fromarray(frame[: 5 if t == 2 else None]).save(tmp_path / f"{t}.png")
    (tmp_path / "3.png").write_bytes((tmp_path / "3.png").read_bytes()[:100])
    data = st.open_clip(tmp_path).data
    with pytest.raises(st.SpacetimeError, match=r"2\.png is \(5, 14, 3\) uint8, unlike 0\.png"):
        data[2]
    with pytest.raises(st.SpacetimeError, match=r"3\.png is damaged"):
        data[3]


@pytest.mark.parametrize("name", ["a.mp4", "a.avi", "a.gif", "a.tif", "a.npy", "a.png", "a.docx"])
@pytest.mark.parametrize("content", [None, b"", b"not a clip\n" * 50])
def test_missing_empty_and_foreign_files_get_one_sentence(tmp_path, name, content):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(st.SpacetimeError, match=name) as caught:
        st.open_clip(tmp_path / name)
    assert "\n" not in str(caught.value)
    assert str(caught.value).endswith(".")


def test_a_folder_without_pictures_says_so(tmp_path):
    assert not io.can_open(tmp_path)
    with pytest.raises(st.SpacetimeError, match="holds no pictures"):
        st.open_clip(tmp_path)


def test_napari_offers_every_suffix_that_opens():
    (reader,) = PluginManifest.from_file(Path(st.__file__).with_name("napari.yaml")).contributions.readers
    assert set(reader.filename_patterns) == {f"*{suffix}" for suffix in (*CLIP_FORMATS, ".zarr")}
