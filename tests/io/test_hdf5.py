"""HDF5 as SIMA, BigDataViewer, MATLAB, NWB and Imaris write it."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.io import savemat

import napari_spacetime as st
from napari_spacetime import io

DATA = np.random.default_rng(0).integers(0, 60000, (6, 3, 8, 10, 2), np.uint16)  # t, z, y, x, c
FRAMES = DATA[:, 0, ..., 0]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.h5"


def test_axes_and_calibration(path):
    with h5py.File(path, "w") as file:
        file["table"] = np.zeros((900, 3))
        dataset = file.create_dataset("imaging", data=DATA)
        dataset.attrs.update(element_size_um=[5, 0.5, 0.25], fps=30)
        for axis, label in zip(dataset.dims, "tzyxc", strict=True):
            axis.label = label
        file["unnamed"] = DATA
    for name in ("imaging", "unnamed"):
        assert_array_equal(st.open_clip(path, series=name, channel=1, plane=2).data, DATA[:, 2, ..., 1])
    assert (io.open_source(path).geometry.fps, io.open_source(path).geometry.pixel_size) == (30, (0.5, 0.25))


@pytest.mark.parametrize("naming", ["labels", "only time", "attribute", "scales"])
def test_time_last_by_name(path, naming):
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("imaging", data=np.moveaxis(FRAMES, 0, 2))
        for axis, name, size in zip(dataset.dims, ("y", "x", "time"), dataset.shape, strict=True):
            if naming == "labels" or (naming, name) == ("only time", "time"):
                axis.label = name
            elif naming == "scales":
                file.create_dataset(name, data=np.arange(size)).make_scale()
                axis.attach_scale(file[name])
        dataset.attrs.update({"dim_order": "yxt"} if naming == "attribute" else {})
    assert_array_equal(st.open_clip(path).data, FRAMES)


@pytest.mark.parametrize(
    ("shape", "end"),
    [((20, 128, 256), "last"), ((90, 48, 48), "last"), ((48, 48, 90), "first"), ((60, 40, 200), "first")],
)
def test_where_the_shape_leaves_doubt_the_values_decide_and_the_user_is_told(path, shape, end):
    random = np.random.default_rng(0)
    frames = random.poisson(random.uniform(5, 20, shape[1:]), shape).astype(np.uint16)
    with h5py.File(path, "w") as file:
        file["imaging"] = np.moveaxis(frames, 0, 2) if end == "last" else frames
    with pytest.warns(UserWarning, match=f"the {end} is taken for time"):
        assert_array_equal(st.open_clip(path).data, frames)
    assert_array_equal(st.open_clip(path, time_axis=end).data, frames)


@pytest.mark.parametrize("still", [(64, 64), (64, 64, 3), (1, 64, 64)])
@pytest.mark.parametrize("apart", [False, True])
def test_larger_stills_do_not_hide_the_movie(path, still, apart):
    with h5py.File(path, "w") as file:
        file["mean"] = file["maximum"] = file["overview"] = np.zeros(still)
        file.update({f"frames/{t + 8}": frame for t, frame in enumerate(FRAMES)} if apart else {"movie": FRAMES})
    assert_array_equal(st.open_clip(path).data, FRAMES)


def test_bigdataviewer_is_unsigned_and_has_a_series_for_each_setup(path):
    with h5py.File(path, "w") as file:
        for t, setup in np.ndindex(6, 2):
            file[f"t{t:05}/s{setup:02}/0/cells"] = DATA[t, ..., setup].view(np.int16)
            file[f"t{t:05}/s{setup:02}/1/cells"] = DATA[t, :, :5, :5, setup].view(np.int16)
    assert io.open_source(path).series_names == ("s00", "s01")
    assert_array_equal(st.open_clip(path, series=1, plane=2).data[:], DATA[:, 2, ..., 1], strict=True)


def test_parts_that_are_missing_are_not_silently_black(path):
    layout = h5py.VirtualLayout(FRAMES.shape, FRAMES.dtype)
    for n in range(2):
        with h5py.File(path.with_name(f"part{n}.h5"), "w") as file:
            file.create_dataset("data", (3, 8, 10), FRAMES.dtype, chunks=(1, 8, 10))[: 3 - n] = FRAMES[3 * n :][: 3 - n]
        layout[3 * n : 3 * n + 3] = h5py.VirtualSource(f"part{n}.h5", "data", (3, 8, 10))
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("data", layout)
    assert_array_equal(st.open_clip(path).data[:5], FRAMES[:5])
    assert "Only 2 of the 3 chunks" in io.open_source(path.with_name("part1.h5")).notes[0]
    path.with_name("part0.h5").rename(path.with_name("elsewhere.h5"))
    with pytest.raises(st.SpacetimeError, match=r"lacks a part of its frames, data in part0\.h5"):
        st.open_clip(path)


@pytest.mark.parametrize("frames", [FRAMES, np.moveaxis(DATA[..., 0], 1, 3)], ids=["grey", "colour"])
def test_matlab_is_upright(tmp_path, frames):
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        file.create_dataset("Y", data=np.moveaxis(frames, 0, -1).T).attrs["MATLAB_class"] = np.bytes_("uint16")
    assert_array_equal(st.open_clip(tmp_path / "a.mat").data, frames)
    savemat(tmp_path / "old.mat", {"Y": frames})
    with pytest.raises(st.SpacetimeError, match=r"save it with the option '-v7\.3'"):
        st.open_clip(tmp_path / "old.mat")


def test_nwb_is_upright_and_calibrated(tmp_path):
    with h5py.File(path := tmp_path / "a.nwb", "w") as file:
        file.attrs["nwb_version"] = "2.7.0"
        file["processing/ophys/cells/image_mask"] = np.zeros((40, 10, 8))
        file.create_dataset("general/plane/grid_spacing", data=[1e-6, 2e-6]).attrs["unit"] = "meters"
        scan, camera = (file.create_group(f"acquisition/{name}") for name in ("scan", "camera"))
        scan.attrs["neurodata_type"], camera.attrs["neurodata_type"] = "TwoPhotonSeries", "ImageSeries"
        scan["data"], scan["imaging_plane"] = DATA[..., 0].transpose(0, 3, 2, 1), h5py.SoftLink("/general/plane")
        scan.create_dataset("starting_time", data=0.0).attrs["rate"] = np.float32(30)
        camera["data"], camera["timestamps"] = FRAMES.swapaxes(1, 2), 5 + np.arange(6) / 4
        camera["data"].attrs.update(conversion=0.5, offset=-10.0)
    clip, other = st.open_clip(path, plane=1), st.open_clip(path, series=1)
    assert_array_equal(clip.data, DATA[:, 1, ..., 0])
    assert_array_equal(other.data, FRAMES / 2 - 10)
    assert (clip.fps, clip.pixel_size, other.fps, io.open_source(path).series_count) == (30, (2, 1), 4, 2)


def test_imaris_without_its_padding(tmp_path):
    def state(group, **values):
        letters = {name: np.frombuffer(str(value).encode(), "S1") for name, value in values.items()}
        file.require_group(f"DataSetInfo/{group}").attrs.update(letters)

    with h5py.File(path := tmp_path / "a.ims", "w") as file:
        for t, c in np.ndindex(6, 2):
            file[f"DataSet/ResolutionLevel 0/TimePoint {t}/Channel {c}/Data"] = np.pad(DATA[t, ..., c], (0, 5))
            state("TimeInfo", **{f"TimePoint{t + 1}": f"2024-05-01 10:00:0{t * 1.5:.3f}"})
        state("Image", X=10, Y=8, Z=3, ExtMin0=100, ExtMax0=105, ExtMin1=0, ExtMax1=2, Unit="um")
        state("Channel 1", Name="GFP")
    clip = st.open_clip(path, channel="GFP", plane="max")
    assert_array_equal(clip.data, DATA[..., 1].max(1))
    assert (clip.fps, clip.pixel_size) == (pytest.approx(1 / 1.5), (0.25, 0.5))
