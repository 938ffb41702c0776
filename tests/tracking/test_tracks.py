"""`st.track`: which numbers it keeps, mending, saving, exports and the score of divisions."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as some

import napari_spacetime as st
from napari_spacetime.core.clip import Geometry
from tests.tracking.drawing import agreement, blobs, discs, dividing, picture

TRUTH = dividing()


@pytest.fixture(scope="module")
def tracks():
    """Mother 2, daughters 3 and 4 from frame 12, and bystander 1."""
    return st.track(picture(TRUTH), blobs(TRUTH))


def families(tracks):
    return tracks.lineage[["label", "parent", "first_frame", "last_frame"]].to_numpy().tolist()


def passing():
    """Two things far apart, which change places in the order from the top."""
    return discs([lambda t: (15 + 2 * t, 30, 6), lambda t: (65 - 2 * t, 130, 6)], 25)


@pytest.mark.parametrize(
    "renumber",
    [
        blobs,
        lambda labels: labels > 0,
        lambda labels: (labels > 0) * 255.0,
        lambda labels: (labels + 2 * np.arange(25)[:, None, None]) * (labels > 0),
        lambda labels: np.array(
            [np.r_[0, np.random.default_rng(t).permutation(2) + 5][f] for t, f in enumerate(labels)]
        ),
    ],
    ids=["from the top", "bool", "one value", "never again", "shuffled"],
)
def test_numbers_that_were_drawn_anew_are_linked(renumber):
    found = st.track(picture(passing()), renumber(passing()))
    assert found.relabelled
    assert np.array_equal(found.labels, passing())


def test_true_tracks_keep_their_numbers_and_gain_their_parents():
    labels = np.array([0, 70_000, 2**32 - 1, 3, 9])[TRUTH]
    found = st.track(picture(TRUTH), labels)
    assert not found.relabelled
    assert np.array_equal(found.labels, labels)
    assert found.lineage["parent"].tolist() == [70_000, 70_000, 0, 0]


def test_true_tracks_in_single_file_are_not_run_backwards():
    labels = discs([lambda t, i=i: (10, 16 * i + 13 * t, 4) for i in range(-12, 10)], 12, (20, 160))
    assert np.array_equal(st.track(picture(labels), labels).labels, labels)


def test_a_swap_in_a_results_labels_is_kept_and_is_the_first_doubt():
    labels = passing()
    labels[9:] = np.array([0, 2, 1])[labels[9:]]
    found = st.track(picture(labels), st.Annotation.from_labels(labels))
    assert np.array_equal(found.labels, labels)
    assert found.doubts["frame"].tolist() == [9, 9]
    assert np.array_equal(found.swap(1, 2, 9).labels, passing())
    assert found.swap(1, 2, 9).doubts.empty


def test_a_count_drops_surplus_masks_and_says_so():
    labels = passing()
    labels[4, :3, 70:73] = 3
    found = st.track(picture(labels), labels, count=2)
    assert np.array_equal(found.labels, passing())
    assert found.notes == ["Masks that were dropped as surplus to the count of 2: 1."]
    assert st.track(picture(labels), passing(), count=3).notes == ["The masks make only 2 of the 3 tracks."]


@pytest.mark.parametrize(
    ("masks", "options", "cause"),
    [
        (None, {}, "needs masks"),
        (TRUTH[0], {}, "one picture"),
        (TRUTH[:5], {}, "fit neither"),
        (TRUTH / 3, {}, "whole numbers"),
        (-TRUTH.astype(int), {}, "whole numbers"),
        (TRUTH, {"count": 0}, "count cannot be 0"),
    ],
)
def test_bad_input_is_named(masks, options, cause):
    with pytest.raises(st.SpacetimeError, match=cause):
        st.track(TRUTH, masks, **options)


def test_cutting_a_daughter_off_and_marking_the_division_again(tracks):
    assert families(tracks) == [[1, 0, 0, 29], [2, 0, 0, 11], [3, 2, 12, 29], [4, 2, 12, 29]]
    cut = tracks.cut(4, 12)
    assert families(cut) == [[1, 0, 0, 29], [2, 0, 0, 29], [4, 0, 12, 29]]
    assert families(cut.divide(2, 2, 4, 12)) == [[1, 0, 0, 29], [2, 0, 0, 11], [4, 2, 12, 29], [5, 2, 12, 29]]
    assert cut.unsaved and not tracks.unsaved


def test_a_swap_takes_the_descendants_along(tracks):
    assert families(tracks.swap(1, 2, 5)) == [[1, 0, 0, 11], [2, 0, 0, 29], [3, 1, 12, 29], [4, 1, 12, 29]]


def test_what_a_join_cuts_off_is_the_next_doubt(tracks):
    assert tracks.join(1, 3, 20).doubts[["label", "frame", "confidence"]].to_numpy().tolist()[0] == [5, 20, 0]


label, frame = some.integers(1, 6), some.integers(0, 31)
edits = some.one_of(
    some.tuples(some.sampled_from(["cut", "confirm"]), label, frame),
    some.tuples(some.sampled_from(["join", "swap"]), label, label, frame),
    some.tuples(some.just("divide"), label, label, label, frame),
)


@given(some.lists(edits, max_size=6))
def test_any_edits_keep_every_mask_and_a_sound_lineage(tracks, steps):
    mended = tracks
    for name, *arguments in steps:
        with suppress(st.SpacetimeError):
            mended = getattr(mended, name)(*arguments)
    assert sorted(mended.spots["area"]) == sorted(tracks.spots["area"])
    lineage = mended.lineage.set_index("label")
    daughters = lineage[lineage["parent"] > 0]
    assert lineage.index.is_unique and (daughters["parent"].value_counts() == 2).all()
    assert (lineage["last_frame"][daughters["parent"]].to_numpy() < daughters["first_frame"]).all()


@pytest.mark.parametrize("masks", [blobs(TRUTH), 0 * TRUTH], ids=["cells", "none"])
def test_tracks_of_a_part_count_as_the_source_and_are_saved_whole(masks, tmp_path):
    found = st.track(st.Clip(picture(TRUTH), Geometry(origin=(100, 10, 20), downscale=2)), masks)
    if masks.any():
        found = found.cut(1, 120)
        assert found.spots.iloc[0, :5].tolist() == [1, 100, 4 * 197, 70.5, 260.5]
    loaded = st.load(found.save(tmp_path / "tracks.ome.zarr"))
    assert np.array_equal(loaded.labels, found.labels)
    pd.testing.assert_frame_equal(loaded.spots, found.spots)
    pd.testing.assert_frame_equal(loaded.lineage, found.lineage)


def test_stored_runs_outside_the_frame_are_refused(tracks):
    record = tracks.to_record()
    record.values["shape"] = (30, 8, 8)
    with pytest.raises(st.SpacetimeError, match="damaged"):
        st.Tracks.from_record(record)


def test_measure_follows_mended_tracks(tracks):
    mended = tracks.swap(1, 2, 5)
    assert np.array_equal(st.measure(picture(TRUTH), mended).labels, mended.labels)


@pytest.mark.filterwarnings("ignore::DeprecationWarning:traccuracy")
def test_traccuracy_reads_the_division_from_both_exports(tracks, tmp_path):
    import geff
    from traccuracy import TrackingGraph
    from traccuracy.loaders import load_ctc_data

    st.export(tracks, tmp_path / "ctc", "ctc", clip=TRUTH)
    challenge = load_ctc_data(str(tmp_path / "ctc/01_GT/TRA"), run_checks=True)
    for _ in range(2):  # the second replaces the first
        path = st.export(tracks, tmp_path / "cells.geff")
    graph, about = geff.read(path, data_validation=geff.validate.data.ValidationConfig(graph=True, tracklet=True))
    assert [axis.name for axis in about.axes] == ["t", "y", "x"]
    for read in (challenge, TrackingGraph(graph, location_keys=("y", "x"))):
        (mother,) = read.get_divisions()
        assert (len(read.graph), len(read.graph.edges), read.graph.nodes[mother]["t"]) == (78, 76, 11)
        assert read.graph.nodes[mother]["x"] == pytest.approx(50)


def test_division_f1_needs_the_time_the_mother_and_both_daughters(tracks):
    truth = st.track(TRUTH, TRUTH)
    assert agreement(truth.labels, TRUTH) == ([1, 2, 3, 4], 1)
    missed = tracks.cut(4, 12)
    late, later = (missed.divide(2, 2, 4, frame) for frame in (14, 15))
    results = [tracks, late, later, missed, tracks.swap(1, 3, 12), tracks.divide(1, 1, 3, 25)]
    assert [st.score(one, truth).summary["division_f1"] for one in results] == pytest.approx([1, 1, 0, 0, 0, 2 / 3])
    assert "division_f1" not in st.score(tracks, TRUTH).summary
