"""The result: its pictures, tables, explanations, corrections and record."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as some

import napari_spacetime as st
from napari_spacetime.core import scratch
from napari_spacetime.core.clip import Clip, Geometry
from tests.discovery.studio import COLOURS, FPS, block, disc, iou, shoot, surface

BACK, FRONT = block(30, 20, 40, 60), disc(50, 80, 18)
TAKE = shoot([(BACK, 15, 60), (FRONT, 35, 100)], walks=(25,))


@pytest.fixture(scope="module")
def found():
    return st.discover(TAKE.stack, fps=FPS)


def test_background_appearances_and_reconstruction(found):
    assert found.background.dtype == found.appearances.dtype == np.uint8
    assert np.abs(found.background - TAKE.room).mean() < 1.5
    assert np.abs(found.appearances[0] - surface(1, COLOURS[0]))[found.masks[0]].mean() < 2
    assert not found.appearances[0][~found.masks[0]].any()
    for t in (5, 25, 45, -1):
        assert np.abs(found.reconstruct(t) - TAKE.stack[t].astype(float))[~TAKE.foreground[t]].mean() < 2.5


def test_reconstruction_is_in_each_frames_own_light():
    take = shoot([(BACK, 15, 60)], alter=lambda frame, t: frame * (1 - t / 200))
    assert np.abs(st.discover(take.stack, fps=FPS).reconstruct(90) - take.stack[90].astype(float)).mean() < 2.5


def test_tables(found):
    assert found.stays.to_numpy().tolist() == [[1, 15, 60], [2, 35, 100]]
    assert found.events[["label", "event", "frame"]].to_numpy().tolist() == [
        [1, "arrival", 15],
        [2, "arrival", 35],
        [1, "departure", 60],
    ]
    first, second = found.objects.itertuples()
    assert (first.top, first.left, first.bottom, first.right, first.seconds) == (30, 20, 70, 80, 15)
    assert (second.y, second.x, second.area) == pytest.approx((50, 80, FRONT.sum()), rel=0.02)
    assert (first.to_end, second.to_end, second.from_start) == (False, True, False)


def test_an_events_window_covers_the_frames_in_which_a_body_hides_it():
    coat = surface(5, (40, 45, 70))
    take = shoot(
        [(BACK, 33, 100)],
        alter=lambda f, t: np.where(block(20, 10, 60, 80)[..., None] & (30 <= t < 35), np.roll(coat, 9 * t, 1), f),
    )
    (event,) = st.discover(take.stack, fps=FPS).events.itertuples()
    assert (event.earliest, event.latest) == (30, 35)
    assert 30 <= event.frame <= 35


def test_tables_count_the_sources_frames_and_pixels():
    clip = Clip(TAKE.stack, Geometry(fps=FPS, pixel_size=(0.5, 0.5), unit="micrometer"))
    found = st.discover(clip.select(frames=(6, 100), crop=(10, 96, 4, 128), downscale=2))
    assert found.shape == (94, 43, 62)
    assert found.events.frame.tolist() == [15, 35, 60]
    assert found.trace(15, 12).frames[0] == 6
    first = found.objects.iloc[0]
    assert (first.top, first.left, first.bottom, first.right) == (30, 20, 70, 80)
    assert (first.y, first.x, first.area) == pytest.approx((49.5, 49.5, 600), rel=0.03)
    assert found.move_event(0, 10).present[0].argmax() == 4


def test_explanation(found):
    assert str(found.explain(5)) == "No object is present."
    assert str(found.explain(45)) == "Present: 1, 2; 2 hides 1."
    assert found.explain(45).hides[0][2] == pytest.approx((BACK & FRONT).sum(), rel=0.1)
    assert (found.explain(70).present, found.explain(70).hides) == ((2,), ())


def test_trace_tells_interruptions_from_transitions(found):
    trace = found.trace(50, 70)
    assert trace.intervals[["state", "label"]].to_numpy().tolist() == [[0, 0], [1, 1], [1, 1], [2, 2]]
    assert trace.gaps.kind.tolist() == ["transition", "interruption", "transition"]
    assert all(
        gap.first_frame <= t <= gap.last_frame for gap, t in zip(trace.gaps.itertuples(), (15, 26, 35), strict=True)
    )
    assert trace.values.shape == (len(trace.frames), 3)
    assert np.abs(trace.values[-1] - TAKE.stack[-1, 49:52, 69:72].mean((0, 1))).max() < trace.tolerance


def test_cutout(found):
    cutout = found.cutout(2)
    top, left, bottom, right = found.objects.loc[1, ["top", "left", "bottom", "right"]]
    assert np.array_equal(cutout[..., 3], 255 * found.masks[1][top:bottom, left:right])
    assert np.array_equal(cutout[..., :3], found.appearances[1][top:bottom, left:right])


def test_cutout_of_a_deep_grey_clip_uses_its_range():
    found = st.discover(3000 + 4 * TAKE.stack[..., 0].astype(np.uint16), fps=FPS)
    bright, dark = (found.cutout(label) for label in (1, 2))
    assert bright.dtype == np.uint8
    assert bright[..., 0].max() == 255
    assert dark[..., 0][dark[..., 3] > 0].min() == 0


def test_a_deleted_object_becomes_foreground(found):
    fewer = found.delete(1)
    assert fewer.stays.to_numpy().tolist() == [[1, 35, 100]]
    assert iou(fewer.foreground[20], BACK | TAKE.foreground[20]) > 0.95
    assert len(found.masks) == 2


def test_merge(found):
    one = found.merge([2, 1])
    assert one.stays.to_numpy().tolist() == [[1, 15, 100]]
    assert np.array_equal(one.masks[0], found.masks.any(0))
    assert np.array_equal(one.visible[20] == 1, one.masks[0])


def test_a_moved_event_changes_the_frames_between(found):
    later = found.move_event(0, 19)
    assert later.events.loc[0, ["frame", "earliest", "latest"]].tolist() == [19] * 3
    assert later.explain(17).present == ()
    assert iou(later.foreground[17], BACK) > 0.95


def test_a_mask_can_lose_pixels_and_regain_their_look(found):
    half = found.with_mask(1, BACK & block(0, 0, 50, 128))
    assert iou(half.foreground[17], BACK & block(50, 0, 46, 128)) > 0.9
    whole = half.with_mask(1, BACK)
    assert np.array_equal(whole.masks[0], BACK)
    assert not whole.foreground[17].any()
    assert (whole.visible[45][found.masks[1]] == 2).all()


@given(some.lists(some.tuples(some.integers(0, 99), some.integers(1, 40)), min_size=1, max_size=4))
def test_any_stays_give_those_frames_and_alternating_events(found, spans):
    stays = [(start, min(start + length, 100)) for start, length in spans]
    changed = found.with_stays(1, stays)
    assert changed.present[0].tolist() == [any(a <= t < b for a, b in stays) for t in range(100)]
    frames = changed.events.query("label == 1").frame
    assert frames.tolist() == (np.flatnonzero(np.diff(changed.present[0])) + 1).tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: f.delete(3), "no object 3; the labels are 1 to 2"),
        (lambda f: f.cutout(0), "no object 0"),
        (lambda f: f.merge([1, 1]), "two objects or more"),
        (lambda f: f.with_mask(1, BACK[1:]), "mask's shape"),
        (lambda f: f.with_mask(1, BACK & False), "mask is empty"),
        (lambda f: f.with_stays(1, []), "one stay or more"),
        (lambda f: f.with_stays(1, [(5, 101)]), "not a range"),
        (lambda f: f.move_event(0, 60), "can move to frames 0 to 59"),
        (lambda f: f.move_event(3, 5), "no event in row 3"),
        (lambda f: f.explain(100), "not within"),
        (lambda f: f.trace(96, 0), "not within"),
        (lambda f: f.with_source(TAKE.stack[1:]), "clip's shape"),
    ],
)
def test_bad_requests_get_a_sentence(found, call, message):
    with pytest.raises(st.SpacetimeError, match=message):
        call(found)


def test_a_saved_result_opens_whole_without_its_source(found, tmp_path):
    loaded = st.load(found.save(tmp_path / "found.ome.zarr"))
    for name in ("masks", "appearances", "present", "background", "clusters"):
        assert np.array_equal(getattr(loaded, name), getattr(found, name))
    for name in ("visible", "foreground", "reconstruction"):
        assert np.array_equal(getattr(loaded, name)[22:48:5], getattr(found, name)[22:48:5])
    for name in ("objects", "events", "stays", "violations"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(found, name))
    assert (loaded.settings, loaded.geometry, loaded.notes) == (found.settings, found.geometry, found.notes)
    assert loaded.trace(50, 70).gaps.kind.tolist() == found.trace(50, 70).gaps.kind.tolist()
    assert iou(loaded.delete(1).foreground[17], BACK) > 0.95
    assert np.array_equal(loaded.with_source(TAKE.stack).delete(1).foreground[45], found.delete(1).foreground[45])


def test_a_result_without_objects_has_the_same_form(found):
    empty = found.delete([1, 2])
    empty = st.Discovery.from_record(empty.to_record())
    assert (empty.masks.shape, empty.present.shape) == ((0, 96, 128), (0, 100))
    assert empty.events.dtypes.equals(found.events.dtypes)


def test_volumes_pickle_for_workers(found):
    for volume in (found.foreground, found.visible, found.reconstruction):
        frame = volume[25]
        assert np.array_equal(pickle.loads(pickle.dumps(volume))[25], frame)


def test_many_large_masks_are_lazy(found, monkeypatch):
    expected = found.masks
    monkeypatch.setattr(scratch, "MEMORY_LIMIT", 100)
    lazy = found.delete([]).masks
    assert not isinstance(lazy, np.ndarray)
    assert np.array_equal(lazy[1], expected[1])


def test_a_missed_object_is_added_from_one_frame(found):
    fewer = found.delete(1)
    again = fewer.add(BACK & ~FRONT, 20)
    assert np.abs(again.stays.to_numpy() - [[1, 35, 100], [2, 15, 60]]).max() <= 1
    assert again.visible[45][50, 30] == 2
    assert not again.foreground[20][BACK & ~FRONT & ~TAKE.foreground[20]].any()
    with pytest.raises(st.SpacetimeError, match="appearance from the clip"):
        st.Discovery.from_record(fewer.to_record()).add(BACK, [(15, 60)])


def test_times_follow_the_clips_time_stamps():
    stamps = np.arange(100) / FPS + 60 * (np.arange(100) >= 30)
    found = st.discover(Clip(TAKE.stack, Geometry().with_times(stamps)))
    assert found.events.seconds.tolist() == pytest.approx(stamps[[15, 35, 60]])
    assert found.objects.seconds[0] == pytest.approx(75)


def test_the_side_in_a_stored_result_becomes_an_area(found):
    record = found.to_record()
    record.values["settings"] = {"stable_seconds": 4.0, "min_size": 9.0}
    assert st.Discovery.from_record(record).settings.min_area == 81


def test_a_mask_in_its_box(found):
    box, mask = found.mask_in_box(2)
    assert np.array_equal(mask, found.masks[1][box])
    assert mask.sum() == found.masks[1].sum()
