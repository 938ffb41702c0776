import copy
import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
from napari.layers import Layer
from napari.utils._proxies import PublicOnlyProxy

import napari_spacetime as st
from napari_spacetime import actions
from napari_spacetime.actions import volume_view
from napari_spacetime.actions.appearance import overview_colours, pack_masks
from napari_spacetime.actions.colours import direction_colour
from napari_spacetime.actions.job import Job
from napari_spacetime.actions.layers import layers_of, tag_of
from napari_spacetime.actions.navigation import current_frame, go_to_frame, voxel_at
from napari_spacetime.core import scratch
from napari_spacetime.core.clip import Geometry
from napari_spacetime.signals.energy.channels import Recipe

NOISE = np.random.default_rng(0).integers(0, 255, (8, 24, 32), np.uint8)
PLACE = {
    "scale": (0.04, 0.5, 0.25),
    "translate": (2, -30, 11),
    "units": ("s", "um", "um"),
    "rotate": 20,
    "shear": (0, 0, 0.3),
    "affine": np.array([[1, 0, 0, 0], [0, 0, 2, 5], [0, 1, 0, -3], [0, 0, 0, 1]]),
    "axis_labels": ("time", "row", "column"),
}


def test_actions_need_no_qt():
    script = "import sys; from napari_spacetime.actions import group_regions, save_layers; print('qtpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_energy_layers_are_the_named_channels(model):
    image = model.add_image(NOISE, name="clip")
    layers = actions.compute_energy(PublicOnlyProxy(model), PublicOnlyProxy(image), smoothing=1)
    assert [layer.name for layer in layers] == [f"{name} · clip" for name in st.CHANNELS]
    assert len({layer.colormap.name for layer in layers}) == 6
    assert np.array_equal([layer.data for layer in layers], st.oriented_energy(NOISE, smoothing=1).channels)


@pytest.mark.parametrize(
    ("part", "corner"),
    [({}, (1, 2, 3)), ({"frames": (2, 8), "crop": (4, 24, 6, 30), "downscale": 2}, (3, 8.5, 12.5))],
)
def test_results_lie_on_their_source(model, part, corner):
    image = model.add_image(np.stack([NOISE] * 3, -1), rgb=True, **PLACE)
    layer = actions.compute_energy(model, image, **part)[0]
    assert layer.data_to_world((1, 2, 3)) == pytest.approx(image.data_to_world(corner))
    assert (layer.units, layer.axis_labels) == (image.units, image.axis_labels)
    assert actions.result_of(layer).geometry.fps == 25


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (1, 0, 2, 3), (0, 2, 3, 1)])
def test_results_lie_on_the_chosen_channel(model, order):
    data = da.from_array(np.stack([NOISE * 0, NOISE], 1).transpose(order))
    image = model.add_image(data, scale=(2, 3, 4, 5), translate=(1, 1, 1, 1))
    layer = actions.compute_energy(model, image, indices={order.index(1): 1})[1]
    assert np.array_equal(layer.data, st.oriented_energy(NOISE).channel("right")[:, None].transpose(order))
    voxel = np.array([5, 0, 7, 9])
    assert layer.data_to_world(voxel[list(order)]) == image.data_to_world((voxel + np.array([0, 1, 0, 0]))[list(order)])


def test_navigation_allows_for_a_layer_in_other_units(model):
    model.add_image(NOISE, scale=(10, 1, 1), units=("ms", "nm", "nm"))
    layer = model.add_image(NOISE, scale=(0.02, 1, 1), units=("s", "um", "um"))
    go_to_frame(model, layer, 3)
    assert (model.dims.point[0], current_frame(model, layer)) == (pytest.approx(60), 3)
    assert voxel_at(model, layer, (60, 2000, 5000)) == (3, 2, 5)
    assert voxel_at(model, layer, (60, -2000, 5000)) is None


def test_six_lazy_layers_cost_one_computation_a_frame(model, monkeypatch):
    monkeypatch.setattr(scratch, "MEMORY_LIMIT", 1000)
    calls, fill = [], Recipe.fill
    monkeypatch.setattr(Recipe, "fill", lambda self, out, *rest: (calls.append(out.shape[1]), fill(self, out, *rest)))
    for layer in actions.compute_energy(model, model.add_image(NOISE)):
        layer.visible = True
    calls.clear()
    model.dims.set_point(0, 6)
    assert calls == [1]


def test_long_lazy_layers_stay_out_of_the_volume_view(model, monkeypatch):
    monkeypatch.setattr(scratch, "MEMORY_LIMIT", 1000)
    monkeypatch.setattr(volume_view, "MAX_VOXELS", 1000)
    calls, fill = [], Recipe.fill
    monkeypatch.setattr(Recipe, "fill", lambda self, out, *rest: (calls.append(out.shape[1]), fill(self, out, *rest)))
    image = model.add_image(NOISE)
    model.dims.ndisplay = 3
    layers = actions.compute_energy(model, image)
    assert model.dims.ndisplay == 2
    for layer in layers:
        layer.visible = True
    model.dims.ndisplay = 3
    assert not any(layer.visible for layer in layers)
    model.dims.ndisplay = 2
    assert all(layer.visible for layer in layers)
    assert set(calls) == {1}


def test_regions_come_with_a_row_for_each_label(model, currents):
    regions, overview = actions.group_regions(model, model.add_image(currents.stack))
    grouping = actions.result_of(regions)
    assert np.array_equal(regions.data, grouping.labels)
    assert regions.features["index"].tolist() == list(range(len(grouping.regions) + 1))
    assert regions.features["kind"].tolist()[1:] == grouping.regions["kind"].tolist()
    moving = grouping.regions.query("kind == 'motion'").iloc[0]
    (code,) = np.unique(np.asarray(overview.data)[np.asarray(regions.data) == moving.label])
    assert overview_colours()[code] == direction_colour(round(moving.direction, -1))


def brush(layer):
    layer.paint((3, 20, 20), 999)


def script(layer):
    layer.data[3, 20, 20] = 999


def new_data(layer):
    layer.data = np.asarray(layer.data) + 1


def new_column(layer):
    layer.features["note"] = "mine"


def rename(layer):
    layer.name = "mine"


@pytest.mark.parametrize("edit", [brush, script, new_data, new_column, rename])
@pytest.mark.parametrize("copied_voxels", [0, 2**22], ids=["lazy", "array"])
def test_a_rerun_keeps_what_the_user_changed(model, currents, edit, copied_voxels, monkeypatch):
    monkeypatch.setattr("napari_spacetime.actions.paintable._COPY_VOXELS", copied_voxels)
    image = model.add_image(currents.stack)
    first = actions.group_regions(model, image)[0]
    grouping = actions.result_of(first)
    edit(first)
    data, features = np.array(first.data), first.features.copy()
    second = actions.group_regions(model, image, granularity=1)[0]
    assert second is not first
    assert first in model.layers
    assert np.array_equal(first.data, data)
    assert first.features.equals(features)
    assert np.asarray(grouping.labels).max() == len(grouping.regions)


def test_a_rerun_reuses_untouched_layers_of_its_own_clip_only(model, currents):
    one, two = model.add_image(currents.stack, name="a"), model.add_image(currents.stack[::-1], name="b")
    first, other = actions.group_regions(model, one), actions.group_regions(model, two)
    untouched = actions.result_of(other[0])
    one.name, first[0].opacity = "renamed", 0.2
    assert actions.group_regions(model, one, granularity=0.9) == first
    assert (len(model.layers), first[0].opacity, actions.result_of(first[0]).settings.granularity) == (6, 0.2, 0.9)
    assert actions.result_of(other[0]) is untouched
    assert other[0].visible


def test_a_preview_never_replaces_a_whole_run_but_gives_way_to_one(model, currents):
    image = model.add_image(currents.stack)
    whole = actions.group_regions(model, image)
    preview = actions.group_regions(model, image, frames=(2, 12))
    assert (whole[0].data.shape[0], whole[0].visible, preview[0].data.shape[0]) == (12, False, 10)
    assert actions.group_regions(model, image) == whole
    assert (len(model.layers), whole[0].visible) == (3, True)


def test_relabelling_leaves_no_undo_step_from_the_old_labels(model, currents):
    layer = actions.group_regions(model, model.add_image(currents.stack))[0]
    brush(layer)
    layer.undo()
    assert actions.set_granularity(model, layer, 1)[0] is layer
    layer.redo()
    assert np.array_equal(layer.data, actions.result_of(layer).labels)


def test_large_labels_are_painted_on_disk_and_duplicate_apart(model, currents, monkeypatch):
    monkeypatch.setattr(scratch, "MEMORY_LIMIT", 1000)
    monkeypatch.setattr("napari_spacetime.actions.paintable._COPY_VOXELS", 0)
    layer = actions.group_regions(model, model.add_image(currents.stack))[0]
    assert not isinstance(layer.data, np.ndarray)
    before = np.array(layer.data)
    brush(layer)
    data, state, kind = layer.as_layer_data_tuple()
    twin = Layer.create(copy.deepcopy(data), state, kind)
    layer.undo()
    assert (twin.data[3, 20, 20], tag_of(twin)) == (999, None)
    assert np.array_equal(layer.data, before)
    layer.n_edit_dimensions = 3
    layer.fill((3, 20, 20), 500)
    assert (np.asarray(layer.data) == 500).any(axis=(1, 2)).all()


def test_overlapping_masks_each_stay_whole():
    masks = np.zeros((4, 3, 9), bool)
    for mask, span in zip(masks, (slice(0, 4), slice(2, 6), slice(3, 5), slice(7, 9)), strict=True):
        mask[:, span] = True
    sheets = np.array(pack_masks([(np.s_[:, :], mask) for mask in masks], (3, 9)))
    assert len(sheets) == 3
    assert np.array_equal([(sheets == label).any(0) for label in (1, 2, 3, 4)], masks)


def test_discovery_layers(model, room):
    image = model.add_image(room.stack, **PLACE | {"scale": (0.2, 0.5, 0.25)})
    objects = actions.discover_objects(model, image)[0]
    found = actions.result_of(objects)
    layers = layers_of(model, found)
    assert len(found.objects) == len(room.masks)
    assert {role.rstrip(" 23") for role in layers} == {"objects", "whole masks", "foreground", "background"}
    assert np.array_equal(objects.data[190], found.visible[190])
    assert np.array_equal(layers["foreground"].data[30], found.foreground[30])
    for role in ("whole masks", "background"):
        assert layers[role].data_to_world((5, 7)) == pytest.approx(image.data_to_world((0, 5, 7))[1:])
    (reconstruction,) = actions.show_extra(model, found, "reconstruction")
    assert np.array_equal(reconstruction.data[190], found.reconstruct(190))
    assert model.layers.index(image) < model.layers.index(reconstruction) < model.layers.index(objects)
    opaque = sum(int((layer.data[..., 3] > 0).sum()) for layer in actions.show_extra(model, found, "appearances"))
    assert opaque == np.sum(found.masks)

    count, fewer = len(model.layers), found.delete([1, 2])
    actions.replace_result(model, found, fewer)
    assert actions.result_of(objects) is actions.result_of(reconstruction) is fewer
    assert len(model.layers) < count
    assert actions.discover_objects(model, image)[0] is not objects
    assert actions.result_of(objects) is actions.result_of(reconstruction) is fewer


def test_discovery_never_assumes_a_frame_rate(model, room):
    with pytest.raises(st.SpacetimeError, match="frame rate"):
        actions.discover_objects(model, model.add_image(room.stack))
    assert len(model.layers) == 1


@pytest.mark.parametrize("from_file", [True, False])
def test_a_run_copied_as_python_gives_the_same_result(model, tmp_path, from_file):
    path = tmp_path / "it's a clip.npy"
    np.save(path, NOISE)
    image = model.open(path, plugin="napari-spacetime")[0] if from_file else model.add_image(NOISE, name="a'\nb")
    job = Job("energy", actions.read_source(image, fps=7, pixel_size=0.3), {"smoothing": 0.125}, {"frames": (1, 8)})
    names = {} if from_file else {"viewer": model}
    exec(job.as_python(), names)
    result = names["result"] if from_file else actions.result_of(names["layers"][0])
    assert result.geometry == Geometry(7, (0.3, 0.3), "micrometer", (1, 0, 0))
    assert np.array_equal(result.channels, st.oriented_energy(NOISE[1:], smoothing=0.125).channels)
