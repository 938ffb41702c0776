import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some

import napari_spacetime as st
from napari_spacetime.core.clip import as_clip
from napari_spacetime.core.geometry import Geometry
from napari_spacetime.settings import quantities


@given(step=some.floats(1e-3, 1e4), at=some.integers(0, 18), lost=some.integers(1, 500), start=some.floats(0, 1e3))
def test_a_gap_changes_no_rate_or_speed(step, at, lost, start):
    ticks = np.arange(20) + lost * (np.arange(20) > at)
    geometry = Geometry(fps=1.0).with_times(start + ticks * step)
    assert geometry.fps == pytest.approx(1 / step)
    assert geometry.gaps(0, 20).tolist() == [at]
    np.testing.assert_allclose(geometry.seconds(range(20)), ticks * step, rtol=1e-5)
    speeds = geometry.units.motion(0, np.diff(ticks), range(19)).speed
    np.testing.assert_allclose(speeds, geometry.units.motion(0, 1).speed, rtol=1e-5)


@pytest.mark.parametrize(
    ("stamps", "fps"),
    [
        (np.round(np.arange(301) / 30, 3), 30),
        ([0, 1, 2, 0, 1, 2], 1),
        ([np.nan, 2, np.nan, 6, 8, np.nan], 0.5),
        ([0, 0, 0, 0], 7),
        ([3], 7),
    ],
)
def test_rounded_joined_missing_and_empty_stamps_leave_an_even_clock(stamps, fps):
    geometry = Geometry(fps=7).with_times(stamps)
    assert (geometry.fps, geometry.times) == (pytest.approx(fps), None)


def test_a_part_keeps_its_times_and_tells_only_of_its_own_gaps():
    clip = st.Clip(np.zeros((6, 8, 8)), Geometry().with_times([0, 1, 2, 602, 603, 604]))
    assert "a gap of 10 min after frame 2" in clip.notes[0]
    assert (clip.select((3, 6)).seconds.tolist(), clip.select((3, 6)).notes) == ([602, 603, 604], ())
    assert as_clip(clip, fps=2).seconds[3] == 301


@pytest.mark.parametrize(
    ("geometry", "speed", "unit", "direction"),
    [
        (Geometry(), 2**0.5, "px/frame", 315),
        (Geometry(10, (4, 3), "micrometer", downscale=2), 100, "µm/s", 306.87),
        (Geometry(1 / 600, (4e-6, 3e-6), "meter"), 0.5, "µm/min", 306.87),
        (Geometry(1 / 7200, (4, 3), "millimeter"), 2.5, "mm/h", 306.87),
    ],
)
def test_speed_and_direction_are_the_samples(geometry, speed, unit, direction):
    motion = geometry.units.motion(1, 1)
    assert (motion.speed, motion.direction) == pytest.approx((speed, direction), rel=1e-4)
    assert geometry.units.speed == unit


@pytest.mark.parametrize(
    ("typed", "fps"),
    [("10 min", 1 / 600), ("200fps", 200), (" 2,5 Hz", 2.5), ("1/600", 1 / 600), ("6 frames per hour", 1 / 600),
     ("30 s/frame", 1 / 30), ("5 ms", 200), ("1e3", 1000), ("0,125", 0.125), (np.float32(2), 2)],
)  # fmt: skip
def test_rates_as_typed(typed, fps):
    assert quantities.frame_rate(typed) == pytest.approx(fps)


@pytest.mark.parametrize("typed", ["", "fast", "10 m", "1,000", "-2", "1/0", "nan", True, (1, 2)])
def test_unclear_rates_are_refused(typed):
    with pytest.raises(st.SpacetimeError, match="frame rate"):
        quantities.frame_rate(typed)


@pytest.mark.parametrize("typed", ["2 x 0.5", "2000×500 nm", "2 µm x 500 nm/px", (2, "500nm"), np.array([2, 0.5])])
def test_pixel_sizes_as_typed(typed):
    assert quantities.pixel_size(typed) == pytest.approx((2, 0.5))
