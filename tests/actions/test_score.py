import numpy as np
import pytest

import napari_spacetime as st
from napari_spacetime import actions, scenes
from napari_spacetime.actions.score import Comparison


@pytest.fixture(scope="module")
def scene():
    return scenes.make("currents", size=0.4, frames=10)


def scores_of(model, layer, truth, **options):
    return actions.result_of(actions.score_layer(model, layer, truth, **options)[0])


def test_boundaries_lie_on_the_source_and_a_second_score_replaces_them(model, scene):
    place = {"scale": (1, 0.5, 0.5), "translate": (0, 7, 9)}
    found, truth = (model.add_labels(labels, **place) for labels in (np.roll(scene.truth, 3, 1), scene.truth))
    first = actions.score_layer(model, found, truth, radius=1)[0]
    assert np.unique(first.data[0]).tolist() == [0, 2, 3]
    assert (tuple(first.scale), tuple(first.translate)) == tuple(place.values())
    assert actions.score_layer(model, found, truth) == [first]
    assert actions.result_of(first).summary["recall"] == 1


def test_painting_counts(model, scene):
    regions = actions.group_regions(model, model.add_image(scene.stack))[0]
    truth = model.add_labels(scene.truth)
    assert scores_of(model, regions, truth).summary == st.score(actions.result_of(regions), scene).summary
    regions.data[:] = scene.truth
    assert scores_of(model, regions, truth).summary["ari"] == 1


def test_a_preview_of_the_corner_is_scored_against_the_whole_truth(model, scene):
    regions = actions.group_regions(model, model.add_image(scene.stack), frames=(2, 9), crop=(0, 70, 0, 64))[0]
    scores = scores_of(model, regions, model.add_labels(scene.truth))
    assert scores.summary == st.score(np.asarray(regions.data), scene.truth[2:9, :70, :64]).summary


def test_a_discovery_is_scored_as_objects_with_the_names_of_the_truth(model):
    from napari_spacetime.plugin.samples import scene_layers

    clip, truth = (model._add_layer_from_data(*data)[0] for data in scene_layers("room", size=0.4))
    scores = scores_of(model, actions.discover_objects(model, clip)[0], truth)
    assert scores.tables["objects"].name.tolist() == ["beanbag", "chair", "bin"]
    assert scores.summary["objects_found"] == 3


def test_layers_that_do_not_belong_together_are_refused(model, scene):
    image, truth = model.add_image(scene.stack), model.add_labels(scene.truth)
    smaller = model.add_labels(scene.truth[:, 5:], name="smaller")
    for layer, words in ((truth, "same layer"), (image, "Labels layer"), (smaller, "“smaller” has the shape")):
        with pytest.raises(st.SpacetimeError, match=words):
            actions.score_layer(model, layer, truth)


def test_a_point_of_the_papers_curves_is_adopted_on_the_same_part(model, scene):
    regions = actions.group_regions(model, model.add_image(scene.stack), frames=(1, 9), crop=(8, 88, 20, 100))[0]
    comparison = Comparison.of_layers(model, regions, model.add_labels(scene.truth))
    adopted = comparison.adopt({"preset": "paper", "range_bandwidth": 0.1, "merge_threshold": 0.05}).grouping
    assert (adopted.geometry.origin, adopted.shape) == ((1, 8, 20), (8, 80, 80))
    assert (adopted.settings.preset, adopted.settings.range_bandwidth) == ("paper", 0.1)
