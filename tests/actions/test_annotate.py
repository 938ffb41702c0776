import json

import numpy as np
import pytest

import napari_spacetime as st
from napari_spacetime import actions, scenes
from napari_spacetime.actions import annotate, annotate_objects
from tests.annotation.pictures import circle, streams, two_parcels


def test_no_rerun_touches_ground_truth(model):
    image = model.add_image(streams()[0], scale=(1, 2, 2), translate=(0, 5, 5))
    regions = actions.group_regions(model, image)[0]
    (layer,) = annotate.start_annotation(model, image, regions)
    before = np.array(regions.data)
    actions.group_regions(model, image, granularity=0)
    assert np.array_equal(layer.data, before)
    assert layer.visible
    assert np.array_equal(layer.extent.world, image.extent.world)


def test_the_layer_shows_a_scripts_edits_and_shares_their_history(model):
    (layer,) = annotate.start_annotation(model, model.add_image(streams()[0]))
    truth, model.dims.current_step = annotate.annotation_of(layer), (0, 0, 0)
    layer.paint((0, 10, 10), 2)
    truth.outline(0, circle(40, 40, 8), 1)
    truth.name_label(1, "swan")
    assert layer.get_value((0, 40, 40)) == 1
    assert layer.features["class"].tolist() == ["background", "swan"]
    for remaining in ([1, 2], [2], []):
        truth.undo()
        assert truth.used_labels() == remaining


def test_proposals_from_another_clip_are_refused(model):
    one, other = (model.add_image(streams(seed)[0]) for seed in (0, 1))
    with pytest.raises(st.SpacetimeError, match="belongs to another clip"):
        annotate.start_annotation(model, other, actions.group_regions(model, one)[0])


def test_annotating_goes_on_where_the_recovery_folder_cannot_be_made(model, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NAPARI_SPACETIME_RECOVERY", str(tmp_path / "file" / "recovery"))
    monkeypatch.setattr(annotate, "show_warning", (warnings := []).append)
    (layer,) = annotate.start_annotation(model, model.add_image(streams()[0]))
    layer.paint((0, 10, 10), 2)
    assert layer.data[0, 10, 10] == 2
    assert "will not survive a crash" in warnings[0]


def test_a_corrected_discovery_outlives_a_rerun(model):
    image = model.add_image(two_parcels())
    layer = actions.discover_objects(model, image, fps=2)[0]
    annotate_objects.correct(model, layer, lambda found: annotate_objects.with_event(found, 1, 30, arrival=False))
    annotate_objects.correct(model, layer, lambda found: annotate_objects.with_event(found, 1, 60, arrival=True))
    with pytest.raises(st.SpacetimeError, match="has not arrived"):
        annotate_objects.correct(model, layer, lambda found: annotate_objects.with_event(found, 2, 10, arrival=False))
    assert actions.discover_objects(model, image, fps=2)[0] is not layer
    assert actions.result_of(layer).stays.values.tolist() == [[1, 20, 30], [1, 60, 70], [2, 40, 70]]


def test_a_groupings_background_is_no_label_and_no_exported_class(model, tmp_path):
    clip = scenes.make("nuclei", size=0.3, frames=8).stack
    image = model.add_image(clip)
    regions = actions.group_regions(model, image)[0]
    grouping = actions.result_of(regions)
    alive = grouping.regions.query("alive")
    assert 0 < len(alive) < len(grouping.regions)
    in_viewer = annotate.annotation_of(annotate.start_annotation(model, image, regions)[0])
    assert in_viewer.used_labels() == st.Annotation.from_labels(grouping).used_labels() == alive.label.tolist()
    coco = json.loads(st.export(grouping, tmp_path / "a.json").read_text())
    assert {one["track_id"] for one in coco["annotations"]} == set(alive.label)
    assert {one["name"] for one in coco["categories"]} == set(alive.kind)
