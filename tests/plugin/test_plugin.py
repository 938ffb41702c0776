import shutil

import npe2
import numpy as np
import pytest
import tifffile
from napari._app_model.constants import MenuId
from napari.components import ViewerModel

import napari_spacetime as st
from napari_spacetime import actions, scenes
from napari_spacetime.actions.annotate import annotation_of, start_annotation
from napari_spacetime.actions.layers import tag_of
from napari_spacetime.actions.restoring import saved_layers
from napari_spacetime.actions.saving import clip_layers
from napari_spacetime.actions.source import find_source
from napari_spacetime.plugin.reader import get_reader

PLUGIN = "napari-spacetime"


@pytest.fixture
def tiff(tmp_path, currents):
    """Two channels, of which the second has the scene."""
    grey = currents.stack.reshape(*currents.truth.shape, -1)[..., 0]
    metadata = {"axes": "TCYX", "finterval": 0.02, "unit": "um"}
    path = tmp_path / "cells.tif"
    tifffile.imwrite(path, np.stack([grey * 0, grey], 1), imagej=True, resolution=(4, 4), metadata=metadata)
    return path


def reopen(path):
    viewer = ViewerModel()
    viewer.open(path, plugin=PLUGIN)
    return viewer


def test_the_manifest_is_sound(plugins):
    manifest = npe2.PluginManager.instance().get_manifest(PLUGIN)
    manifest.validate_imports()
    offered = manifest.contributions
    assert set(offered.menus) <= MenuId.contributables()  # npe2 passes a wrong menu in silence
    assert {item.command for menu in offered.menus.values() for item in menu} == {w.command for w in offered.widgets}
    assert {s.key: s.display_name for s in offered.sample_data} == {k: s.title for k, s in scenes.SAMPLES.items()}
    assert {f"*{suffix}" for suffix in st.io.VIDEO_SUFFIXES} <= set(offered.readers[0].filename_patterns)


def test_a_sample_has_its_calibration_and_its_truth(model):
    image, truth = model.open_sample(PLUGIN, "cilia", size=0.2, frames=6)
    scene = scenes.make("cilia", size=0.2, frames=6)
    assert actions.read_source(image).clip.geometry == scene.clip.geometry
    assert np.array_equal(truth.data, scene.truth)
    assert np.array_equal(truth.extent.world, image.extent.world)


def test_the_reader_gives_lazy_calibrated_channels(model, tiff):
    layers = model.open(tiff, plugin=PLUGIN)
    clip = actions.read_source(layers[1]).clip
    assert (len(layers), clip.fps, clip.pixel_size, clip.geometry.unit) == (2, 50, (0.25, 0.25), "micrometer")
    assert not isinstance(layers[1].data, np.ndarray)
    assert np.array_equal(clip.data, tifffile.imread(tiff)[:, 1])


def test_the_frame_rate_is_found_when_napari_read_the_file(model, tiff):
    (layer,) = model.open(tiff, plugin="napari")
    assert actions.read_source(layer).clip.fps == 50


def test_the_reader_leaves_other_things_to_other_readers(tmp_path, tiff):
    (tmp_path / "empty").mkdir()
    assert [get_reader(path) for path in (str(tmp_path / "empty"), "notes.txt", [str(tiff)] * 2)] == [None] * 3


def test_a_saved_folder_restores_the_layers_and_annotation_goes_on(model, tiff, tmp_path):
    image = model.open(tiff, plugin=PLUGIN)[1]
    image.translate = (0, 40, -7)
    regions = actions.group_regions(model, image, crop=(8, 72, 0, 80))[0]
    regions.name = "=mine"
    truth = start_annotation(model, image)[0]
    truth.paint((2, 30, 30), 4)
    annotation_of(truth).name_label(4, "swan")
    annotation_of(truth).check(2)
    model.layers.selection = {image, regions, truth}
    (path,) = model.layers.save(tmp_path / "work.ome.zarr", selected=True, plugin=PLUGIN)
    assert not annotation_of(truth).unsaved

    again = reopen(path)
    for old in (image, regions, truth):
        new = again.layers[old.name]
        assert np.array_equal(new.data, old.data)
        assert np.allclose(new.extent.world, old.extent.world)
        assert new.units == old.units
    assert again.layers["=mine"].features.equals(regions.features)
    restored = again.layers[truth.name]
    assert (annotation_of(restored).classes, annotation_of(restored).checked.nonzero()[0].tolist()) == (
        {4: "swan"},
        [2],
    )
    clip = find_source(again, tag_of(restored).source).clip
    assert (clip.fps, clip.path, np.array_equal(clip.data, image.data)) == (50, str(tiff), True)
    restored.paint((5, 10, 10), 4)
    assert st.load(path, "annotation").labels[5, 10, 10] == 0
    finer = actions.set_granularity(again, again.layers["=mine"], 1)[0]
    assert np.array_equal(finer.data, actions.result_of(regions).regroup(1).labels)
    actions.save_layers(clip_layers(again, restored), path)
    assert st.load(path, "annotation").labels[5, 10, 10] == 4


def test_painted_regions_and_a_clip_from_no_file_are_saved_too(model, currents, tmp_path):
    grey = currents.stack.reshape(*currents.truth.shape, -1)[..., 0]
    image = model.add_image(
        np.stack([grey * 0, grey], 1), name="made up", scale=(0.5, 1, 2, 2), units=("s", "um", "um", "um")
    )
    regions = actions.group_regions(model, image, indices={1: 1})[0]
    regions.paint((3, 0, 20, 20), 999)
    again = reopen(actions.save_layers(clip_layers(model, regions), tmp_path / "work.zarr"))
    painted = again.layers[f"{regions.name} (painted)"]
    assert np.array_equal(painted.data, regions.data)
    assert np.array_equal(painted.extent.world, regions.extent.world)
    clip = find_source(again, tag_of(again.layers[regions.name]).source).clip
    assert (clip.fps, np.array_equal(clip.data, grey)) == (2, True)


def test_a_saved_result_does_not_take_another_clip_of_the_same_name(model, currents, tmp_path):
    image = model.add_image(currents.stack, name="clip")
    path = actions.save_layers(clip_layers(model, actions.group_regions(model, image)[0]), tmp_path / "work.zarr")
    assert len(saved_layers(path, model.layers)) == 2
    image.data = currents.stack[::-1]
    for layer in saved_layers(path, model.layers):
        model.add_layer(layer)
    assert np.array_equal(find_source(model, tag_of(model.layers[-1]).source).clip.data, currents.stack)


def test_a_scripts_result_finds_its_clip_after_both_have_moved(plugins, tiff, tmp_path):
    energy = st.oriented_energy(st.open_clip(tiff, channel=1).select(frames=(3, 12)))
    st.save(energy, tmp_path / "e.zarr", notes={"source": {"path": str(tiff), "channel": 1}})
    (moved := tmp_path / "elsewhere").mkdir()
    for name in ("e.zarr", tiff.name):
        shutil.move(tmp_path / name, moved)
    viewer = reopen(moved / "e.zarr")
    image, left = viewer.layers[0], viewer.layers[-1]
    assert np.array_equal(image.data, tifffile.imread(moved / tiff.name)[:, 1])
    assert left.data_to_world((0, 4, 4)) == image.data_to_world((3, 4, 4))
    assert len(saved_layers(moved / "e.zarr", viewer.layers)) == 7
    (moved / tiff.name).unlink()
    assert len(reopen(moved / "e.zarr").layers) == 7  # six channels and their overview
