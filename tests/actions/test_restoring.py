"""A saved result reopens over its own footage and no other, and its tables follow painting."""

import json

import numpy as np
import pytest
import tifffile
from napari.components import ViewerModel

import napari_spacetime as st
from napari_spacetime import actions, io
from napari_spacetime.actions.job import Job
from napari_spacetime.actions.layers import tag_of
from napari_spacetime.actions.opening import file_layers
from napari_spacetime.actions.painted import as_painted
from napari_spacetime.actions.restoring import saved_layers
from napari_spacetime.actions.source import find_source
from tests.io.results import noise

WELLS = noise(0, (2, 6, 3, 2, 12, 16))


def write_plate(path, wells=WELLS):
    with tifffile.TiffWriter(path, ome=True) as file:
        for well in wells:
            file.write(well, metadata={"axes": "TZCYX"}, photometric="minisblack")
    return path


def reopened_clip(path, viewer=None):
    viewer = viewer or ViewerModel()
    for layer in saved_layers(path, viewer.layers):
        viewer.add_layer(layer)
    return viewer, find_source(viewer, tag_of(viewer.layers[-1]).source).clip


@pytest.mark.parametrize(("plane", "frames"), [(2, WELLS[1, :, 2, 1]), ("max", WELLS[1, :, :, 1].max(1))])
def test_a_result_keeps_its_well_channel_and_plane_through_the_viewer(tmp_path, plane, frames):
    plate = write_plate(tmp_path / "plate.ome.tif")
    path = st.Annotation.empty(st.open_clip(plate, series=1, channel=1, plane=plane)).save(tmp_path / "a")
    other_well = ViewerModel()
    data, keywords, _ = file_layers(plate, 0)[1]
    other_well.add_image(data, **keywords)
    viewer, clip = reopened_clip(path, other_well)
    np.testing.assert_array_equal(clip.data, frames)
    again = actions.save_layers(list(viewer.layers)[1:], tmp_path / "b")
    np.testing.assert_array_equal(reopened_clip(again)[1].data, frames)


def test_other_footage_under_the_same_name_is_left_out(tmp_path):
    plate = write_plate(tmp_path / "plate.ome.tif")
    path = st.Annotation.empty(st.open_clip(plate, plane=1)).save(tmp_path / "out/a")
    write_plate(plate, WELLS[::-1])
    with pytest.warns(UserWarning, match="plate.ome.tif is not the footage that a was made from"):
        viewer, clip = reopened_clip(path)
    assert (len(viewer.layers), clip) == (1, None)


@pytest.mark.parametrize(
    ("shape", "scale", "units", "axes", "expected"),
    [
        ((12, 16), (2, 3), ("um", "um"), "yx", [2, 3]),
        ((6, 12, 16), (40, 2, 3), ("ms", "um", "um"), "tyx", [0.04, 2, 3]),
        ((6, 5, 12, 16), (40, 500, 2, 3), ("ms", "nm", "um", "um"), "tzyx", [0.04, 0.5, 2, 3]),
    ],
)
def test_a_saved_image_has_its_calibration_for_other_readers(model, tmp_path, shape, scale, units, axes, expected):
    layer = model.add_image(noise(0, shape), scale=scale, units=units)
    path = actions.save_layers([layer], tmp_path / "a")
    (image,) = json.loads((path / "zarr.json").read_text())["attributes"]["ome"]["multiscales"]
    assert "".join(axis["name"] for axis in image["axes"]) == axes
    assert image["datasets"][0]["coordinateTransformations"][0]["scale"] == pytest.approx(expected)
    np.testing.assert_array_equal(saved_layers(path)[0].data, layer.data)


def test_a_layer_updates_its_own_saved_version_and_keeps_its_table(model, tmp_path):
    layer = model.add_labels(np.ones((2, 8, 8), np.uint8), features={"cell": ["", "muscle"]})
    path = actions.save_layers([layer], tmp_path / "a")
    layer.data[0] = 0
    actions.save_layers([layer], path)
    (back,) = saved_layers(path)
    assert (back.data.sum(), back.features["cell"].tolist()) == (64, ["", "muscle"])
    assert io.kinds_in(actions.save_layers([model.add_labels(np.ones((2, 8, 8), np.uint8))], path)) == ["layer"] * 2


def test_events_follow_painted_objects(model):
    frames = np.full((60, 48, 64), 60, np.uint8)
    frames[20:45, 10:30, 20:44] = 220
    layer = actions.discover_objects(model, model.add_image(frames), fps=5, stable_seconds=2)[0]
    layer.data[40:45] = 0
    layer.data[5:9, 40:44, 2:6] = 7
    events = as_painted(model, actions.result_of(layer)).events
    expected = [[7, "arrival", 5], [7, "departure", 9], [1, "arrival", 20], [1, "departure", 40]]
    assert events[["label", "event", "frame"]].to_numpy().tolist() == expected
    assert events["seconds"].tolist() == [1, 1.8, 4, 8]


@pytest.mark.parametrize("plane", [0, "mean"])
def test_the_script_of_a_run_repeats_it_on_the_same_well_channel_and_plane(model, tmp_path, plane):
    data, keywords, _ = file_layers(write_plate(tmp_path / "plate.ome.tif"), 1)[1]
    source = actions.read_source(model.add_image(data, **keywords), indices={1: plane}, fps="2 s", pixel_size="650 nm")
    job, script = Job("energy", source, {"smoothing": 1.0}, {"frames": (1, 6)}), {}
    exec(job.as_python(), script)
    ran = job.run()[0][1]["metadata"]["spacetime"].result
    np.testing.assert_array_equal(script["result"].channels, ran.channels)
    assert (script["result"].geometry, script["result"].geometry.source) == (ran.geometry, ran.geometry.source)
    assert (ran.geometry.source.series, ran.geometry.source.channel, ran.geometry.fps) == (1, 1, 0.5)
