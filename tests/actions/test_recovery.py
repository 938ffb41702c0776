"""Painting and corrections that were never saved."""

import shutil

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as some
from napari.components import ViewerModel

import napari_spacetime as st
from napari_spacetime import actions
from napari_spacetime.actions import annotate_objects, paintable, recovery
from napari_spacetime.actions.layers import layers_of
from napari_spacetime.actions.recovery_folders import left_corrections
from napari_spacetime.actions.restoring import read_corrections, recover_corrections, saved_layers
from napari_spacetime.actions.saving import is_unsaved
from napari_spacetime.core import scratch

VARIABLE = "NAPARI_SPACETIME_RECOVERY"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, str(tmp_path / "recovery"))
    yield tmp_path / "recovery"
    recovery.when_written().result()


@pytest.fixture(scope="module")
def grouping(currents):
    return st.group(currents.clip)


@pytest.fixture
def crash(folder, monkeypatch):
    """Go on with the files as a killed process would leave them: nothing closed, and no lock held."""

    def crash():
        assert left() == []
        monkeypatch.setenv(VARIABLE, str(shutil.copytree(folder, folder.with_name("after"), ignore=locks)))

    locks = shutil.ignore_patterns("*.lock")
    return crash


def left():
    recovery.when_written().result()
    return left_corrections()


def recover(one):
    viewer, result = ViewerModel(), read_corrections(one)
    list(recover_corrections(viewer, one, result))
    return viewer, layers_of(viewer, result)


@pytest.mark.parametrize("is_large", [False, True])
def test_painting_on_regions_survives_a_crash(model, grouping, crash, is_large, monkeypatch, tmp_path):
    if is_large:  # frames are then read from the recovery folder for as long as the result lives
        monkeypatch.setattr(paintable, "_COPY_VOXELS", 0)
        monkeypatch.setattr(scratch, "MEMORY_LIMIT", 2**15)
    layer = actions.show_result(model, grouping)[-1]
    layer.paint((2, 30, 30), 40)
    layer.fill((5, 30, 30), 0)
    layer.paint((7, 30, 30), 41)
    recovery.when_written().result()
    layer.undo()
    expected = np.array(layer.data)
    crash()

    (one,) = left()
    viewer, layers = recover(one)
    np.testing.assert_array_equal(layers["regions"].data, expected)
    np.testing.assert_array_equal(actions.result_of(layers["regions"]).labels, grouping.labels)
    assert (is_unsaved(layers["regions"]), left()) == (True, [])

    actions.save_layers(layers.values(), tmp_path / "work.ome.zarr")
    viewer.layers.clear()
    assert left() == []
    np.testing.assert_array_equal(layers["regions"].data, expected)


def test_a_discovery_comes_back_once_with_its_corrections_and_painting(model, room, crash):
    objects = actions.discover_objects(model, model.add_image(room.stack, metadata={"fps": room.clip.fps}))[0]
    objects = annotate_objects.correct(
        model, objects, lambda found: annotate_objects.with_event(found, 1, 3, arrival=True)
    )
    assert (left(), "whole masks 2" in layers_of(model, actions.result_of(objects))) == ([], True)
    objects = annotate_objects.correct(model, objects, lambda found: found.delete([1, 2]))  # which removes that layer
    found = actions.result_of(objects)
    actions.show_extra(model, found, "clusters")
    painted = {role: layers_of(model, found)[role] for role in ("objects", "foreground", "clusters")}
    for layer in painted.values():
        layer.paint((9, 20, 20)[-layer.ndim :], 7)
    crash()

    (one,) = left()
    layers = recover(one)[1]
    assert actions.result_of(layers["objects"]).events.equals(found.events)
    for role, layer in painted.items():
        np.testing.assert_array_equal(layers[role].data, layer.data)


def test_painting_outlives_a_regrouping_and_the_deletion_of_its_layer(model, grouping):
    layer = actions.show_result(model, grouping)[-1]
    layer.paint((2, 30, 30), 40)
    actions.set_granularity(model, layer, 0.9)
    assert left() == []
    model.layers.remove(layer)
    (one,) = left()
    np.testing.assert_array_equal(recover(one)[1]["regions"].data, layer.data)


@pytest.mark.parametrize("copied", [0, 2**22])
def test_painting_goes_on_safely_after_reopening_a_folder(model, grouping, crash, tmp_path, monkeypatch, copied):
    monkeypatch.setattr(paintable, "_COPY_VOXELS", copied)
    first = actions.show_result(model, grouping)[-1]
    first.paint((2, 30, 30), 40)
    path = actions.save_layers([first], tmp_path / "work.ome.zarr")
    model.layers.clear()
    layer = model.add_layer(saved_layers(path)[-1])
    assert ("(painted)" in layer.name, is_unsaved(layer)) == (True, False)
    layer.events.paint.connect(lambda _: left(), position="last")  # napari tells of a stroke before it paints
    layer.paint((3, 30, 30), 41)
    assert is_unsaved(layer)
    crash()

    (one,) = left()
    viewer = recover(one)[0]
    np.testing.assert_array_equal(viewer.layers[0].data, layer.data)
    assert is_unsaved(viewer.layers[0])
    actions.save_layers(viewer.layers, path)
    assert [result.kind for result in st.load_all(path)] == ["grouping", "layer"]
    np.testing.assert_array_equal(st.load(path, "layer").array.data, layer.data)
    viewer.layers.clear()
    assert left() == []


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(some.lists(some.sampled_from(["paint", "undo", "redo", "wait"]), max_size=5))
def test_exactly_what_differs_from_the_result_is_on_offer(grouping, folder, steps):
    viewer = ViewerModel()
    layer = actions.show_result(viewer, grouping)[-1]
    for t, step in enumerate(steps):
        if step == "paint":
            layer.paint((t, 30, 30), 40)
        else:
            left() if step == "wait" else getattr(layer, step)()
    viewer.layers.clear()
    offers = left()
    assert len(offers) == (not np.array_equal(layer.data, grouping.labels))
    for one in offers:
        assert [np.array_equal(ledger.read(1), layer.data[1]) for ledger in one.paintings()] == [True]
        one.discard()
    assert list(folder.glob("*")) == []


def test_a_folder_that_cannot_be_written_is_reported_once(model, grouping, folder, monkeypatch):
    folder.write_text("a file in the way")
    monkeypatch.setattr(recovery, "show_warning", (said := []).append)
    layer = actions.show_result(model, grouping)[-1]
    for t in range(3):
        layer.paint((t, 30, 30), 40)
        recovery.when_written().result()
    assert ["will not survive a crash" in text for text in said] == [True]
