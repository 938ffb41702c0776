from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given
from hypothesis import strategies as some
from numpy.testing import assert_array_equal

import napari_spacetime as st
from napari_spacetime import io
from tests.io.microscopes import write_czi, write_lif, write_micromanager, write_ndtiff, write_scanimage

DATA = np.random.default_rng(0).integers(0, 4000, (3, 6, 2, 8, 10), np.uint16)  # position or plane, t, c, y, x
PAUSED = np.array([0, 2, 4, 64, 66, 68.0])


def opened(path, *arguments, **choices):
    """Without warnings for its notes."""
    return io.open_source(path, *arguments).clip(**choices)


def test_micromanager_positions_parts_stamps_and_an_early_stop(tmp_path):
    for p in range(3):
        for part, frames in (("", range(4)), ("_1", range(4, 6))):
            pictures = {(c, 0, t, p): DATA[p, t, c] for t in frames for c in range(2) if (t, c) != (5, 1)}
            path = tmp_path / f"a_MMStack_Pos{p}{part}.ome.tif"
            write_micromanager(path, pictures, PAUSED * 1000, Frames=50, Interval_ms=1, ChNames=["GFP", "RFP"])
    assert io.open_source(tmp_path).series_names == ("Pos0", "Pos1", "Pos2")
    for clip in (opened(tmp_path / "a_MMStack_Pos2.ome.tif", channel="RFP"), opened(tmp_path, "Pos2", channel=1)):
        assert_array_equal(clip.data, DATA[2, :5, 1])
        assert_array_equal(clip.channels["GFP"].data, DATA[2, :5, 0])
        assert (clip.fps, clip.pixel_size, clip.seconds[3]) == (0.5, (0.65, 0.65), 64)


def test_ome_stamps_win_and_each_axis_has_its_unit(tmp_path):
    notes = {"axes": "TYX", "TimeIncrement": 0.01, "Plane": {"DeltaT": list(PAUSED), "DeltaTUnit": ["min"] * 6}}
    notes |= {"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.5}
    tifffile.imwrite(tmp_path / "a.ome.tif", DATA[0, :, 0], metadata=notes)
    clip = opened(tmp_path / "a.ome.tif")
    assert (clip.fps, clip.geometry.micrometers) == (1 / 120, (0.5, 0.25))
    assert_array_equal(clip.seconds, PAUSED * 60)


@pytest.mark.parametrize("writer", ["ome", "companion", "imagej", "appended", "scanimage"])
def test_channels_of_a_tiff_that_misstates_its_length_are_not_frames(tmp_path, writer):
    path, pages = tmp_path / "a.tif", DATA[0].reshape(12, 8, 10)[:11]
    pixels = 'DimensionOrder="XYCZT" Type="uint16" SizeX="10" SizeY="8" SizeZ="1" SizeC="2" SizeT="20"'
    xml = f'<OME xmlns="urn:ome"><Image ID="Image:0"><Pixels ID="Pixels:0" {pixels}><TiffData/></Pixels></Image></OME>'
    (tmp_path / "a.companion.ome").write_text(xml)
    descriptions = {
        "ome": xml,
        "companion": '<OME xmlns="urn:ome"><BinaryOnly MetadataFile="a.companion.ome"/></OME>',
        "imagej": "ImageJ=1.53\nimages=40\nchannels=2\nframes=20\n",
    }
    if writer == "scanimage":
        write_scanimage(path, pages, {"hChannels.channelSave": "[1;2]", "hStackManager.framesPerSlice": 20})
    elif writer == "appended":
        for frame in DATA[0, :5]:
            tifffile.imwrite(path, frame, append=True, metadata={"axes": "CYX"})
    else:
        tifffile.imwrite(path, pages, description=descriptions[writer], metadata=None)
    assert_array_equal(opened(path, channel=1).data, DATA[0, :5, 1])


def test_scanimage_volumes_without_their_flyback(tmp_path):
    settings = {"hChannels.channelSave": "[1;2]", "hFastZ.enable": "true", "hStackManager.actualNumSlices": 2}
    settings |= {"hStackManager.numFramesPerVolumeWithFlyback": 3, "hRoiManager.scanVolumeRate": 7.5}
    write_scanimage(tmp_path / "a.tif", DATA.swapaxes(0, 1).reshape(-1, 8, 10), settings)
    clip = st.open_clip(tmp_path / "a.tif", channel=1, plane="mean")
    assert_array_equal(clip.data, DATA[:2, :, 1].mean(0))
    assert (clip.fps, clip.plane) == (7.5, "mean")


@given(some.integers(2, 4), some.integers(1, 3), some.integers(0, 2), some.integers(0, 40), some.sampled_from([1, 2]))
def test_scanimage_planes_wherever_a_file_starts(tmp_path_factory, planes, repeats, flyback, start, averaged):
    volume = [z for z in range(planes) for _ in range(repeats)] + [99] * flyback
    values = [100 * c + volume[n % len(volume)] for n in range(start, start + 4 * len(volume)) for c in range(2)]
    settings = {"hChannels.channelSave": "[1;2]", "hFastZ.enable": "true", "hStackManager.actualNumSlices": planes}
    settings |= {"hStackManager.framesPerSlice": repeats * averaged, "hScan2D.logAverageFactor": averaged}
    settings |= {"hStackManager.numFramesPerVolumeWithFlyback": len(volume) * averaged}
    path = tmp_path_factory.mktemp("scan") / "a.tif"
    write_scanimage(path, [np.full((8, 10), value) for value in values], settings, (start + 1) * averaged)
    frames = np.asarray(io.open_source(path).volume(1))[..., 0, 0]
    assert len(frames) >= 3 * repeats
    assert_array_equal(frames, np.broadcast_to(100 + np.arange(planes), frames.shape))


def test_a_slow_scanimage_stack_that_starts_in_its_second_plane(tmp_path):
    settings = {"hStackManager.numSlices": 3, "hStackManager.framesPerSlice": 6}
    write_scanimage(tmp_path / "a.tif", DATA[:, :, 0].reshape(-1, 8, 10)[8:], settings, first_frame=9)
    assert_array_equal(st.open_clip(tmp_path / "a.tif", series="plane 1").data, DATA[1, 2:, 0])
    assert_array_equal(st.open_clip(tmp_path / "a.tif", series="plane 2").data, DATA[2, :, 0])


@pytest.mark.parametrize(("channels", "inner"), [(["red"], ""), (["red", "green"], "Full resolution")])
def test_ndtiff_times_names_positions_and_a_missing_part(tmp_path, channels, inner):
    pictures = [
        ({"position": p, "time": t, "channel": name}, PAUSED[t] * 1000 + c, DATA[p, t, c])
        for t in range(6)
        for p in range(2)
        for c, name in enumerate(channels)
    ]
    write_ndtiff(folder := tmp_path / "run" / inner, pictures, per_file=8 * len(channels))
    assert io.can_open(tmp_path / "run")
    for path in (tmp_path / "run", folder / "run_NDTiffStack_1.tif"):
        clip = opened(path, "position 1", channel=channels[-1])
        assert_array_equal(clip.data, DATA[1, :, len(channels) - 1])
        assert (clip.fps, clip.pixel_size, clip.seconds[3]) == (0.5, (0.5, 0.5), 64)
    (folder / "run_NDTiffStack_1.tif").unlink()
    assert_array_equal(opened(folder).data, DATA[0, :4, 0])
    assert f"lacks {4 * len(channels)} of its pictures" in opened(folder).notes[0]


def test_a_lifs_wavelengths_are_channels(tmp_path):
    data = np.ascontiguousarray(DATA[:, :, 0].swapaxes(0, 1), np.uint8)
    write_lif(tmp_path / "a.lif", data, 1e-8, 6, dimension=5, unit="m")
    assert_array_equal(opened(tmp_path / "a.lif", 2, channel="40 nm").data, data[4:5, 2])


def test_a_tiffs_axis_of_positions_makes_series(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", DATA, metadata={"axes": "RTCYX"})
    assert_array_equal(st.open_clip(tmp_path / "a.tif", series=2, channel=1).data, DATA[2, :, 1])


@pytest.mark.parametrize(("options", "notes"), [({"ome": True}, {}), ({"imagej": True}, {"spacing": 0.5})])
def test_a_z_stack_is_time_only_on_request(tmp_path, options, notes):
    tifffile.imwrite(path := tmp_path / "a.tif", DATA[0, :, 0], metadata={"axes": "ZYX"} | notes, **options)
    with pytest.raises(st.SpacetimeError, match="6 planes and no time axis"):
        st.group(opened(path))
    assert_array_equal(st.open_clip(path, time_axis="z").data, DATA[0, :, 0])


def test_imagejs_plain_slices_are_frames_and_the_user_is_told(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", DATA[0, :, 0], imagej=True, metadata={"axes": "ZYX"})
    with pytest.warns(UserWarning, match="6 slices are taken for frames"):
        assert_array_equal(st.open_clip(tmp_path / "a.tif").data, DATA[0, :, 0])


@pytest.mark.parametrize("compressed", [False, True])
def test_czi(tmp_path, compressed):
    xml = (
        '<ImageDocument><Metadata><Information><Image><Dimensions><Channels><Channel Name="A"/><Channel Name="B"/>'
        "</Channels><T><Positions><List><Offsets>0 2 4 6 8 10</Offsets></List></Positions></T></Dimensions></Image>"
        '</Information><Scaling><Items><Distance Id="X"><Value>1e-7</Value></Distance><Distance Id="Y">'
        "<Value>2e-7</Value></Distance></Items></Scaling></Metadata></ImageDocument>"
    )
    write_czi(tmp_path / "a.czi", {at: DATA[at] for at in np.ndindex(3, 6, 2)}, xml, compressed)
    clip = st.open_clip(tmp_path / "a.czi", series="scene 1", channel="B")
    assert_array_equal(clip.data, DATA[1, :, 1])
    assert (clip.fps, clip.pixel_size, clip.geometry.unit) == (0.5, pytest.approx((0.2, 0.1)), "micrometer")


@pytest.mark.parametrize("planned", [6, 20])
def test_lif(tmp_path, planned):
    data = np.ascontiguousarray(DATA[:, :, 0].swapaxes(0, 1), np.uint8)
    write_lif(tmp_path / "a.lif", data, 4, planned)
    clip = opened(tmp_path / "a.lif", 2)
    assert_array_equal(clip.data, data[:, 2])
    assert (clip.fps, clip.pixel_size) == (0.25, pytest.approx((0.5, 0.5)))


def test_nd2_positions_of_a_run_that_was_stopped(tmp_path, monkeypatch):
    """No library writes ND2, so this stands in for the one that reads it."""
    loops = [{"T": t, "P": p} for t in range(6) for p in range(3)]
    volume = SimpleNamespace(axesCalibrated=(True, True, False))
    file = SimpleNamespace(
        sizes={"T": 6, "P": 3, "C": 2},
        loop_indices=loops,
        attributes=SimpleNamespace(sequenceCount=16),
        experiment=[SimpleNamespace(type="TimeLoop", parameters=SimpleNamespace(periodMs=1))],
        metadata=SimpleNamespace(
            channels=[SimpleNamespace(channel=SimpleNamespace(name=n), volume=volume) for n in "AB"]
        ),
        read_frame=lambda n: DATA[n % 3, n // 3],
        frame_metadata=lambda n: SimpleNamespace(
            channels=[SimpleNamespace(time=SimpleNamespace(relativeTimeMs=n * 100))]
        ),
        voxel_size=lambda: SimpleNamespace(y=2, x=3),
        close=lambda: None,
    )
    monkeypatch.setattr("nd2.ND2File", lambda path: file)
    (tmp_path / "a.nd2").write_text("stand-in")
    clip = st.open_clip(tmp_path / "a.nd2", series=1, channel="B")
    assert_array_equal(clip.data, DATA[1, :5, 1])
    assert (clip.fps, clip.pixel_size) == (pytest.approx(1 / 0.3), (2, 3))


@pytest.mark.parametrize("suffix", ["nd2", "czi", "lif", "h5"])
def test_a_foreign_file_gets_one_sentence(tmp_path, suffix):
    (tmp_path / f"a.{suffix}").write_text("not a clip\n" * 50)
    with pytest.raises(st.SpacetimeError, match=f"a.{suffix} is damaged"):
        st.open_clip(tmp_path / f"a.{suffix}")


@pytest.mark.parametrize("tool", ["group", "discover", "oriented_energy"])
def test_a_terabyte_is_refused_at_once(tmp_path, tool):
    zarr.create_array(tmp_path / "a.zarr", shape=(120_000, 2048, 2048), dtype="u2", chunks=(1, 2048, 2048))
    with pytest.raises(st.SpacetimeError, match="the limit is 1 TB"):
        getattr(st, tool)(st.open_clip(tmp_path / "a.zarr"), fps=1)


def test_a_file_of_an_ome_set_gives_its_own_position(tmp_path):
    pixels = 'DimensionOrder="XYCZT" Type="uint16" SizeX="10" SizeY="8" SizeZ="1" SizeC="1" SizeT="6"'
    images = "".join(
        f'<Image ID="Image:{p}"><Pixels ID="Pixels:{p}" {pixels}><TiffData><UUID FileName="{p}.ome.tif">urn:{p}</UUID>'
        "</TiffData></Pixels></Image>"
        for p in range(3)
    )
    for p in range(3):
        xml = f'<OME xmlns="urn:ome" UUID="urn:{p}">{images}</OME>'
        tifffile.imwrite(tmp_path / f"{p}.ome.tif", DATA[p, :, 0], description=xml, metadata=None)
    assert_array_equal(st.open_clip(tmp_path / "2.ome.tif").data, DATA[2, :, 0])
    assert_array_equal(st.open_clip(tmp_path / "2.ome.tif", series=0).data, DATA[0, :, 0])
    assert io.open_source(tmp_path).series_count == 3


def test_a_fourth_channel_that_only_changes_in_time_is_no_alpha(tmp_path):
    frames = np.zeros((6, 8, 10, 4), np.uint8)
    frames[..., 3] = np.arange(6)[:, None, None]
    np.save(tmp_path / "a.npy", frames)
    assert_array_equal(st.open_clip(tmp_path / "a.npy", channel=3).data, frames[..., 3])
