"""Inputs of every kind, bad input, progress, and independence of blocks and threads."""

import dask
import dask.array
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from hypothesis.extra.numpy import arrays

import napari_spacetime as st
from napari_spacetime.core import scratch
from napari_spacetime.core.clip import as_clip
from napari_spacetime.core.lazy import LazyVolume
from napari_spacetime.discovery import estimate
from napari_spacetime.discovery.events import timing
from napari_spacetime.discovery.sampling import samples
from tests.discovery.studio import FPS, disc, iou, shoot

MASK = disc(45, 60, 18)
STACK = shoot([(MASK, 21, 51)], frames=72, walks=(21,)).stack
GREY = STACK[..., 0]


@pytest.mark.parametrize(
    "stack",
    [
        GREY,
        GREY.astype(np.int16) - 300,
        GREY.astype(">u2") * 200,
        GREY.astype(np.float16),
        GREY * 1e-9,
        GREY + 1e9,
        GREY.astype(np.uint64) << 40,
        GREY > 170,
        np.asfortranarray(STACK),
        np.concatenate([STACK, np.full_like(STACK[..., :1], 255)], -1),
    ],
    ids=lambda stack: f"{stack.dtype}{stack.shape[3:]}",
)
def test_any_type_offset_and_gain(stack):
    found = st.discover(stack, fps=FPS)
    assert np.abs(found.stays.to_numpy() - [[1, 21, 51]]).max() <= 1
    assert iou(found.masks[0], MASK) > 0.9
    assert found.background.dtype == stack.dtype
    assert st.Discovery.from_record(found.to_record()).background.tolist() == found.background.tolist()


def test_the_source_is_left_as_it_was():
    stack = GREY.astype(np.float32)
    stack.flags.writeable = False
    assert st.discover(stack, fps=FPS).foreground[21].any()


def test_blocks_threads_and_scratch_change_nothing(monkeypatch):
    whole = st.discover(STACK, fps=FPS)
    monkeypatch.setattr(scratch, "MEMORY_LIMIT", 1000)
    monkeypatch.setattr(samples, "_BLOCK_BYTES", 3 * STACK[0].nbytes)
    monkeypatch.setattr(timing, "_BLOCK_FRAMES", 2)
    with dask.config.set(num_workers=3):
        parts = st.discover(dask.array.from_array(STACK, chunks=(7, 50, 50, 3)), fps=FPS)
    assert parts.events.equals(whole.events)
    for name in ("masks", "appearances", "background", "clusters"):
        assert np.array_equal(getattr(parts, name), getattr(whole, name))
    assert np.array_equal(parts.foreground[19:24], whole.foreground[19:24])


def test_a_clip_is_read_in_order_once_and_again_only_around_events():
    reads = []

    def read(start, stop):
        reads.extend(range(start, stop))
        return STACK[start:stop]

    with dask.config.set(num_workers=1):
        st.discover(LazyVolume(read, STACK.shape, STACK.dtype), fps=FPS)
    start = reads.index(2) - 1  # after the few frames that identify the footage and show its colour fringes
    first, second = reads[start : start + 36], reads[start + 36 :]
    assert (start <= 8, first) == (True, list(range(0, 72, 2)))
    assert second == sorted(set(second))
    assert all(min(abs(t - event) for event in (0, 21, 51, 72)) <= 6 for t in second)


def test_progress_rises_to_one_and_any_call_can_cancel():
    shares = []
    st.discover(STACK, fps=FPS, progress=lambda stage, done: shares.append(done))
    assert shares == sorted(shares)
    assert (shares[0], shares[-1]) == (0, 1)

    def cancel(stage, done):
        if stage == "Finding objects":
            raise st.Cancelled

    with pytest.raises(st.Cancelled):
        st.discover(STACK, fps=FPS, progress=cancel)


@pytest.mark.parametrize(
    ("stack", "options", "message"),
    [
        (STACK, {"fps": None}, "needs the frame rate"),
        (STACK[:1], {}, "at least 2 frames"),
        (GREY[:, :3], {}, "too small"),
        (GREY * np.nan, {}, "NaN"),
        (STACK, {"stable_seconds": 24}, "rest for 24 s in a clip of 24 s"),
        (STACK, {"stable_seconds": 0}, "stable_seconds cannot be 0"),
        (STACK, {"threshold": 3}, "no setting 'threshold'"),
    ],
)
def test_bad_input_gets_a_sentence(stack, options, message):
    with pytest.raises(st.SpacetimeError, match=message):
        st.discover(stack, **{"fps": FPS} | options)


def test_a_constant_clip_has_a_background_and_a_note():
    found = st.discover(np.full((30, 17, 23), 7, np.uint16), fps=1)
    assert (found.background == 7).all()
    assert not np.asarray(found.foreground).any()
    assert found.notes[-1].startswith("Nothing of")


@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(
    arrays(np.uint8, some.tuples(some.integers(2, 14), some.integers(1, 4), some.integers(1, 4))),
    some.integers(5, 13),
    some.sampled_from([0.01, 1, 30]),
)
def test_any_small_clip_gets_a_consistent_answer(coarse, zoom, fps):
    stack = coarse.repeat(zoom, 1).repeat(zoom, 2)
    found = st.discover(stack, fps=fps)
    assert found.foreground[-1].shape == found.reconstruct(0).shape == stack.shape[1:]
    assert found.present.any(1).all()
    for t in (0, -1):
        assert set(np.unique(found.visible[t])) <= {0, *found.explain(t).present}
    assert len(found.trace(0, 0).frames) >= 2


def test_the_settings_decide_what_counts():
    faint = np.full(GREY.shape, 128, np.uint8)
    faint[:, :8], faint[:, -8:], faint[30:, MASK] = 5, 250, 136
    assert [len(st.discover(faint, fps=FPS, sensitivity=s).masks) for s in (1, 3)] == [0, 1]
    assert [len(st.discover(STACK, fps=FPS, min_area=side**2).masks) for side in (28, 36)] == [1, 0]


def test_steadying_can_be_turned_off():
    dimmed = (STACK * np.where(np.arange(72) < 60, 1, 0.4)[:, None, None, None]).astype(np.uint8)
    moved = np.concatenate([STACK[:68], np.roll(STACK[68:], 4, 2)])
    for stack, setting in ((dimmed, "steady_light"), (moved, "steady_camera")):
        runs = (st.discover(stack, fps=FPS, **{setting: on}) for on in (True, False))
        on, off = (np.mean(found.foreground[70] | (found.visible[70] > 0)) for found in runs)
        assert on < 0.01 < off


def test_estimate_counts_the_samples_that_go_to_disk():
    hour = LazyVolume(None, (108_000, 480, 640, 3), np.uint8)
    seconds, disk = estimate(as_clip(hour, fps=30))
    assert disk == 5400 * 480 * 640 * 3
    assert 0 < seconds < 3600
    assert estimate(as_clip(STACK, fps=FPS))[1] == 0
