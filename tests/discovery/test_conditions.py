"""What real cameras and microscopes add: none of it is an object."""

import io

import av
import numpy as np
import pytest
from scipy import ndimage

import napari_spacetime as st
from napari_spacetime import scenes
from tests.discovery.studio import COLUMNS, FPS, ROWS, SHAPE, assert_solved, block, disc, iou, shoot, surface

PROPS = [(disc(45, 45, 18), 20, 65), (block(35, 55, 36, 30), 42, 85)]
SHAKE = np.random.default_rng(0).normal(0, 0.9, (100, 2))


def lit(gain):
    return lambda frame, t: frame * np.asarray(gain(t), np.float32)[..., None]


def shifted(path):
    return lambda frame, t: ndimage.shift(frame, (*path(t), 0), order=1, mode="nearest")


def filled_by_a_body(frame, t):
    return surface(t, (50, 60, 110)) if 30 <= t < 36 else frame


CONDITIONS = {
    "daylight": lit(lambda t: 1.15 - t / 200),
    "lamp": lit(lambda t: 1 + (t > 52) * 0.4 * COLUMNS / 128),
    "spot lamp": lit(lambda t: 1 + (t > 52) * 0.4 * np.exp(-(np.hypot(ROWS - 20, COLUMNS - 105) ** 2) / 1800)),
    "lamp with a sharp edge": lit(lambda t: 1 + (t > 52) * 0.3 * (COLUMNS > 95)),
    "lights dimmed": lit(lambda t: 0.35 if t > 52 else 1),
    "auto-exposure": lit(lambda t: 1 + 0.25 * np.sin(t * 0.9)),
    "overexposure": lit(lambda t: 1.6 if 30 < t < 55 else 1),
    "white balance": lambda frame, t: frame * ((1.2, 1, 0.75) if t > 52 else 1),
    "soft shadow": lit(lambda t: 1 - (30 < t < 75) * 0.35 * ndimage.gaussian_filter(disc(25, 105, 18) * 1.0, 5)),
    "shake": shifted(lambda t: SHAKE[t]),
    "letterbox": lambda frame, t: shifted(lambda t: SHAKE[t] / 2)(frame, t) * block(14, 0, 68, 128)[..., None],
    "focus": lambda frame, t: ndimage.gaussian_filter(frame, (0.9, 0.9, 0)) if t > 52 else frame,
}


@pytest.mark.parametrize("name", CONDITIONS)
def test_condition(name):
    take = shoot(PROPS, walks=(20, 42, 65), alter=CONDITIONS[name])
    if name == "letterbox":
        take.foreground &= block(14, 0, 68, 128)
    found = st.discover(take.stack, fps=FPS)
    assert_solved(found, take, overlap=0.9, foreground=0.8)
    assert found.violations.empty


@pytest.mark.parametrize("noise", [12, 25])
def test_strong_noise(noise):
    take = shoot(PROPS, walks=(20, 42, 65), noise=noise)
    assert_solved(st.discover(take.stack, fps=FPS), take, overlap=0.88)


def test_codec_artefacts():
    take, file = shoot(PROPS, walks=(20, 42, 65)), io.BytesIO()
    with av.open(file, "w", format="avi") as container:
        stream = container.add_stream("mpeg4", FPS, options={"qmin": "8", "qmax": "8", "g": "25"})
        stream.codec_context.height, stream.codec_context.width = SHAPE
        for frame in (*map(av.VideoFrame.from_ndarray, take.stack), None):
            container.mux(stream.encode(frame))
    with av.open(io.BytesIO(file.getvalue())) as container:
        stack = np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])
    assert_solved(st.discover(stack, fps=FPS), take, overlap=0.75)


def test_colour_fringes_on_fine_detail_are_no_foreground():
    detail = block(5, 92, 86, 32)[..., None]
    room = np.where(detail, surface(7, contrast=45), surface(0))
    tint = np.array([30, -15, 0]) * np.sin(ROWS / 3)[..., None] * detail
    take = shoot(PROPS, room=room, alter=lambda frame, t: frame + tint * np.cos(np.pi * t / 2))
    assert_solved(st.discover(take.stack, fps=FPS), take)


def test_a_body_that_fills_the_frame_is_foreground():
    take = shoot(PROPS, alter=filled_by_a_body)
    take.foreground[30:36] = True
    found = st.discover(take.stack, fps=FPS)
    assert_solved(found, take)
    assert found.violations.empty


def test_a_fade_from_black():
    take = shoot(PROPS, alter=lit(lambda t: min(t / 8, 1)))
    found = st.discover(take.stack, fps=FPS)
    assert found.stays.to_numpy().tolist() == [[1, 20, 65], [2, 42, 85]]


def test_a_things_own_soft_shadow_is_not_in_its_mask():
    shadow = 1 - 0.35 * ndimage.gaussian_filter(block(58, 45, 18, 50) * 1.0, 3) * ~block(25, 40, 36, 36)
    take = shoot([(block(25, 40, 36, 36), 25, 75)], alter=lit(lambda t: shadow if 25 <= t < 75 else 1))
    assert_solved(st.discover(take.stack, fps=FPS), take)


def test_a_faint_patch_beside_a_thing_is_not_in_its_mask():
    patch = np.where(block(65, 50, 7, 12)[..., None], (9, 0, -9), 0)
    take = shoot([(block(25, 40, 36, 36), 25, 75)], alter=lambda frame, t: frame + patch * (25 <= t < 75))
    assert st.discover(take.stack, fps=FPS).objects.bottom.tolist() == [61]


def test_visible_follows_a_drifting_stage():
    take = shoot([(disc(45, 45, 16), 20, 100)], alter=shifted(lambda t: (t * 0.03, t * 0.08)))
    found = st.discover(take.stack, fps=FPS)
    assert found.stays.to_numpy().tolist() == [[1, 20, 100]]
    assert iou(found.visible[96] > 0, disc(48, 53, 16)) > 0.88
    assert not found.foreground[96].any()


@pytest.mark.parametrize("blur", [0, 2.5])
@pytest.mark.parametrize(("texture", "brightness"), [(15, 120), (0, 600), (15, -100)])
def test_small_cells_in_sixteen_bits_with_bleaching(texture, brightness, blur):
    cells = [(disc(25 + 45 * (i % 2), 25 + 38 * (i // 2), 7.5), 8 + 7 * i, 55 + 6 * i) for i in range(6)]
    take = shoot(cells)
    light = surface(0, (150,) * 3, texture)[..., 0] + brightness * ndimage.gaussian_filter(
        1.0 * (take.visible > 0), (0, blur, blur)
    )
    photons = np.maximum(light, 0) * np.exp(-np.arange(100) / 250)[:, None, None]
    stack = (2000 + np.random.default_rng(0).poisson(photons)).astype(np.uint16)
    assert_solved(st.discover(stack, fps=FPS), take, overlap=0.65 if blur else 0.85)


def test_stills_in_which_one_frame_is_a_rest():
    props = [(disc(25, 25 + 26 * i, 10), i, i + 1) for i in range(4)] + [(disc(70, 60, 12), 0, 5)]
    take = shoot(props, frames=6, alter=lit(lambda t: 1 + 0.1 * (t % 3)))
    found = st.discover(take.stack, fps=1 / 60)
    assert_solved(found, take, frames_off=0, overlap=0.9)
    assert found.notes == ("Frames are 60 s apart, so one frame counts as being at rest.",)
    assert found.settings.stable_seconds == pytest.approx(60)


def test_a_before_and_an_after():
    take = shoot([(disc(30, 30, 14), 0, 1), (disc(60, 90, 14), 1, 2)], frames=2)
    assert st.discover(take.stack, fps=1).events.event.tolist() == ["departure", "arrival"]


def test_the_default_adapts_to_a_two_second_clip():
    take = shoot([(disc(45, 60, 16), 20, 45)], frames=60)
    found = st.discover(take.stack, fps=30)
    assert_solved(found, take, frames_off=0)
    assert found.notes == ("The clip lasts only 2 s, so 0.5 s counts as being at rest.",)


def test_events_fall_on_the_clips_own_frames_though_few_are_sampled():
    take = shoot([(disc(45, 60, 16), 37, 203)], frames=260)
    events = st.discover(take.stack, fps=15).events
    assert events[["frame", "earliest", "latest"]].to_numpy().tolist() == [[37] * 3, [203] * 3]


@pytest.mark.parametrize("name", [name for name, sample in scenes.SAMPLES.items() if sample.tool == "discovery"])
def test_sample_scene(name):
    scene = scenes.make(name, size=0.6)
    found = st.discover(scene.clip)
    assert len(found.masks) == len(scene.masks)
    for mask, present in zip(scene.masks, scene.present, strict=True):
        best = np.argmax([iou(mask, other) for other in found.masks])
        assert iou(mask, found.masks[best]) > 0.8
        assert (found.present[best] != present).sum() <= 2 * scene.clip.fps
