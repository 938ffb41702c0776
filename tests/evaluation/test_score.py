from collections import Counter
from dataclasses import replace
from itertools import combinations

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from hypothesis.extra.numpy import arrays
from sklearn.metrics import adjusted_rand_score

import napari_spacetime as st
from napari_spacetime import scenes
from napari_spacetime.core.clip import Geometry
from napari_spacetime.evaluation import Labelling
from napari_spacetime.evaluation.overlap import adjusted_rand_index

tiny_labels = arrays(np.int16, (2, 3, 5), elements=some.integers(1, 4))


@pytest.fixture(scope="module")
def garden():
    return scenes.make("garden", size=0.25, frames=12)


@given(tiny_labels, tiny_labels)
def test_the_rand_index_is_scikit_learns(labels, truth):
    expected = adjusted_rand_score(truth.ravel(), labels.ravel())
    assert st.score(labels, truth).summary["ari"] == pytest.approx(expected)


def test_the_rand_index_holds_for_an_hour_of_video():
    quarter = 10**11
    assert adjusted_rand_index(Counter({(1, 1): 2 * quarter, (2, 2): quarter, (2, 3): quarter})) == pytest.approx(0.75)


@given(tiny_labels, tiny_labels)
def test_ious_are_the_best_of_one_region_and_of_any_set(labels, truth):
    for row in st.score(labels, truth).tables["labels"].itertuples():
        true, sets = truth == row.label, [chosen for n in range(1, 5) for chosen in combinations(range(1, 5), n)]
        ious = [(np.isin(labels, chosen) & true).sum() / (np.isin(labels, chosen) | true).sum() for chosen in sets]
        assert (row.iou, row.merged_iou, row.voxels) == pytest.approx((max(ious[:4]), max(ious), true.sum()))
        assert ious[row.match - 1] == pytest.approx(row.iou)


def test_a_scene_names_its_labels(garden):
    scores = st.score(da.from_array(garden.truth.astype(float) + 10), garden)
    assert scores.summary == {"frames": 12} | dict.fromkeys(
        ["precision", "recall", "f", "ari", "mean_iou", "davis_j", "davis_f", "idf1"], 1
    )
    assert scores.tables["labels"].name.tolist() == list(garden.names)
    assert scores.tables["labels"].match.tolist() == list(range(11, 17))
    assert "Boundary F             1.000" in str(scores)
    assert "van behind the fence" in str(scores)


def test_a_checked_empty_frame_counts_and_an_unchecked_one_does_not(garden):
    truth = garden.truth.copy()
    truth[5], truth[7] = 0, truth[7, ::-1]
    annotation = st.Annotation.from_labels(truth, classes={5: "walker"}, checked=[2, 5])
    tables = st.score(garden.truth, annotation).tables
    assert tables["frames"][["frame", "precision"]].values.tolist() == [[2, 1], [5, 0]]
    assert tables["labels"].set_index("label").name[5] == "walker"


def test_a_part_is_scored_where_it_lies(garden):
    part = Labelling(garden.truth[3:9, 10:50, 20:70], Geometry(origin=(3, 10, 20)))
    for scores in (st.score(part, garden.truth, radius=0), st.score(garden.truth, part, radius=0)):
        assert (scores.summary["f"], scores.summary["ari"]) == (1, 1)
        assert scores.tables["frames"].frame.tolist() == list(range(3, 9))
        assert (scores.geometry.origin, scores.boundaries.shape) == ((3, 10, 20), (6, 40, 50))
    assert st.score(part, np.array(part.labels)).summary["ari"] == 1


def test_a_downscaled_result_is_scored_on_the_truths_pixels(garden):
    truth = np.pad(garden.truth.repeat(3, 1).repeat(3, 2), [(0, 0), (0, 2), (0, 1)])
    scores = st.score(Labelling(garden.truth, Geometry(downscale=3)), truth, radius=0)
    assert (scores.summary["f"], scores.summary["ari"], scores.boundaries.shape) == (1, 1, (12, 180, 240))


def test_a_corner_is_scored_only_when_vouched_for(garden):
    corner = Labelling(garden.truth[:, :30, :40], Geometry())
    with pytest.raises(st.SpacetimeError, match="do not fit"):
        st.score(corner, garden)
    assert st.score(corner, garden, same_source=True).summary["ari"] == 1


ONES = np.ones((3, 8, 8), int)


@pytest.mark.parametrize(
    ("labels", "truth", "options", "words"),
    [
        (ONES, 0 * ONES, {}, "no annotated frame"),
        (ONES, ONES, {"frames": []}, "no annotated frame"),
        (ONES, ONES, {"frames": [3]}, "Frame 3"),
        (ONES, ONES[:2], {}, "do not fit"),
        (ONES[0], ONES[0], {}, r"\(t, y, x\)"),
        (ONES / 2, ONES, {}, "whole numbers"),
        (ONES, ONES * np.nan, {}, "whole numbers"),
        (ONES, ONES, {"radius": -1}, "radius"),
        ("result.zarr", ONES, {}, "not str"),
        (Labelling(ONES, Geometry(origin=(5, 0, 0))), Labelling(ONES, Geometry()), {}, "different parts"),
    ],
)
def test_bad_input_is_named(labels, truth, options, words):
    with pytest.raises(st.SpacetimeError, match=words):
        st.score(labels, truth, **options)


def test_cancelling_stops_the_run(garden):
    def cancel(stage, done):
        raise st.Cancelled

    with pytest.raises(st.Cancelled):
        st.score(garden.truth, garden, progress=cancel)


def objects(*things):
    """A discovery of 40 frames with a (left, right, first frame, frame after the last) for each object."""
    masks, present = np.zeros((len(things), 6, 60), bool), np.zeros((len(things), 40), bool)
    visible = np.zeros((40, 6, 60), np.uint8)
    for i, (left, right, start, stop) in enumerate(things):
        masks[i, :, left:right], present[i, start:stop], visible[start:stop, :, left:right] = True, True, i + 1
    return Labelling(visible, annotated=np.ones(40, bool), masks=masks, present=present)


def test_objects_are_scored_by_whole_masks_and_times():
    truth = objects((0, 10, 5, 30), (5, 20, 0, 40), (50, 60, 10, 20))
    scores = st.score(objects((5, 20, 0, 40), (30, 40, 3, 9), (0, 8, 7, 26)), truth)
    columns = ["match", "mask_iou", "arrival_error", "departure_error", "frames_wrong"]
    expected = [[3, 0.8, 2, -4, 6], [1, 1, np.nan, np.nan, 0], [0, 0, np.nan, np.nan, 10]]
    np.testing.assert_allclose(scores.tables["objects"][columns], expected)
    counts = {"objects_found": 2, "objects_missed": 1, "objects_spurious": 1, "mask_iou": 0.6, "timing_error": 3}
    assert {name: scores.summary[name] for name in counts} == pytest.approx(counts)


def test_objects_in_one_place_are_paired_by_time():
    scores = st.score(objects((0, 10, 25, 35), (0, 9, 5, 15)), objects((0, 10, 5, 15), (0, 9, 25, 35)))
    assert scores.tables["objects"].match.tolist() == [2, 1]


def test_plain_truth_is_compared_with_what_is_visible():
    found = objects((0, 20, 5, 30), (10, 30, 0, 40))
    assert st.score(found, found.labels).tables["objects"].mask_iou.tolist() == [1, 1]


def test_an_event_between_annotated_frames_is_blamed_only_for_what_is_certain():
    truth = replace(objects((0, 10, 12, 25)), annotated=np.arange(40) % 10 == 0)
    row = st.score(objects((0, 10, 18, 31)), truth).tables["objects"].iloc[0]
    assert (row.arrival_error, row.departure_error) == (0, 1)


@pytest.mark.parametrize(("found", "true"), [(0, 0), (0, 1), (1, 0)])
def test_no_objects_on_either_side(found, true):
    scores = st.score(objects(*[(0, 9, 3, 9)] * found), objects(*[(0, 9, 3, 9)] * true))
    assert (scores.summary["objects_spurious"], scores.summary["objects_missed"]) == (found, true)
    assert "Objects found          0" in str(scores)


def test_an_object_is_found_only_from_half_its_mask():
    summary = st.score(objects((0, 4, 5, 30)), objects((0, 10, 5, 30))).summary
    assert [summary[f"objects_{name}"] for name in ("found", "missed", "spurious")] == [0, 1, 1]


def test_frames_that_an_export_left_out_are_not_scored(garden):
    covered = np.arange(len(garden.truth)) % 3 == 0
    scores = st.score(Labelling(garden.truth * covered[:, None, None], covered=covered), garden.truth)
    assert (scores.tables["frames"].frame.tolist(), scores.summary["ari"]) == ([0, 3, 6, 9], 1)
