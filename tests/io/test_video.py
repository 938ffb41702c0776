import contextlib
import pickle
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some

import napari_spacetime as st
from napari_spacetime.core.clip import brightness, to_grey
from napari_spacetime.io.formats import video_decoder, video_index
from tests.io.footage import moving_picture, play, write_video

OPEN_GOP = {"x264-params": "keyint=8:min-keyint=8:scenecut=0:bframes=3:b-adapt=0:open-gop=1"}
ENCODINGS = {
    "b_frames.mp4": {"options": {"g": "8", "bf": "3"}},
    "open_gop.mov": {"options": OPEN_GOP},
    "open_gop.mkv": {"options": OPEN_GOP},
    "no_timestamps.avi": {"options": OPEN_GOP},
    "broadcast.ts": {"options": OPEN_GOP},
    "refresh.mp4": {"options": {"x264-params": "keyint=8:intra-refresh=1:bframes=0"}},
    "fragments.mp4": {"options": {"g": "8"}, "container": {"movflags": "frag_keyframe+empty_moov"}},
    "hevc.mp4": {"codec": "libx265", "options": {"x265-params": "keyint=8:log-level=none:pools=none"}},
    "mpeg4.avi": {"codec": "mpeg4", "options": {"g": "8", "bf": "2"}},
    "mpeg2.mpg": {"codec": "mpeg2video", "options": {"g": "8", "bf": "2"}},
    "jpeg.avi": {"codec": "mjpeg", "pixels": "yuvj420p"},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"g": "8", "cpu-used": "8"}},
    "animation.gif": {"codec": "gif", "pixels": "rgb8"},
}


@pytest.fixture
def small_cache(monkeypatch):
    monkeypatch.setattr(video_decoder, "_CACHE_FRAMES", 4)


@pytest.fixture
def decoded(monkeypatch):
    """Grows by one item for each frame that the readers decode."""
    seen, decode = [], video_decoder.decode_numbered

    def counting(*arguments):
        for frame in decode(*arguments):
            seen.append(frame.pts)
            yield frame

    monkeypatch.setattr(video_decoder, "decode_numbered", counting)
    return seen


@pytest.fixture(scope="module")
def long_video(tmp_path_factory):
    path = write_video(tmp_path_factory.mktemp("video") / "long.mp4", moving_picture(400), options={"g": "50"})
    return path, play(path)


@pytest.mark.parametrize("name", ENCODINGS)
def test_a_frame_is_the_same_however_it_is_reached(tmp_path, small_cache, name):
    path = write_video(tmp_path / name, moving_picture(), **ENCODINGS[name])
    clip, played = st.open_clip(path), play(path)
    assert (clip.data.shape, clip.fps) == ((40, 48, 64, 3), 25)
    for t in [*np.random.default_rng(0).permutation(40), *range(39, -1, -1)]:
        np.testing.assert_array_equal(clip.data[t], played[t], f"frame {t}")
    np.testing.assert_array_equal(clip.data, played)


@given(some.integers(-400, 399), some.integers(0, 30), some.sampled_from([1, 2, 7, -1, -5]))
def test_slices_match_the_played_video(long_video, start, count, step):
    path, played = long_video
    key = slice(start, start + count * step, step)
    np.testing.assert_array_equal(st.open_clip(path).data[key], played[key])


def test_a_seek_decodes_from_the_nearest_key_frame_only(long_video, decoded):
    data = st.open_clip(long_video[0]).data
    data[360]
    assert len(decoded) <= 52


@pytest.mark.parametrize("cropped", [False, True])
def test_overlapping_blocks_from_two_threads_are_decoded_about_once(long_video, decoded, cropped):
    path, played = long_video
    data = st.open_clip(path).select(crop=(0, 40 if cropped else 48, 0, 64)).data
    blocks = [slice(max(start - 4, 0), start + 36) for start in range(0, 400, 32)]
    with ThreadPoolExecutor(2) as pool:
        for block, frames in zip(blocks, pool.map(data.__getitem__, blocks), strict=True):
            np.testing.assert_array_equal(frames, played[block, : data.shape[1]])
    assert len(decoded) <= 1.25 * 400


def test_a_thread_that_is_overtaken_while_it_waits_makes_the_decoder_keep_frames(long_video, decoded):
    decoder = video_decoder.Decoder(long_video[0], video_index.build_index(long_video[0]))
    decoder.get(0)
    cursor = decoder._cursors[-1]

    class Overtaken(contextlib.nullcontext):
        def __enter__(self):
            decoder._decode(cursor, 0, 30)

    lock, cursor.lock = cursor.lock, Overtaken()
    decoder.get(1)
    cursor.lock = lock
    decoder.get(31)
    decoded.clear()
    decoder.get(2)
    assert not decoded


def test_many_threads_seeking_at_random_get_their_own_frames(long_video, small_cache):
    path, played = long_video
    order = np.random.default_rng(0).integers(400, size=80)
    with ThreadPoolExecutor(6) as pool:
        np.testing.assert_array_equal(list(pool.map(st.open_clip(path).data.__getitem__, order)), played[order])


def test_a_clip_pickles_as_its_path_and_copies_share_a_decoder(long_video, decoded):
    path, played = long_video
    packed = pickle.dumps(st.open_clip(path).data)
    assert len(packed) < 1000
    for start in range(0, 100, 10):
        np.testing.assert_array_equal(pickle.loads(packed)[start : start + 10], played[start : start + 10])
    assert len(decoded) <= 102


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("turn", [0, 90, 180, -90])
def test_phone_video_is_shown_upright(tmp_path, turn, mirror):
    path = write_video(tmp_path / "phone.mp4", moving_picture(3), turn=turn, mirror=mirror)
    upright = np.rot90(play(path), turn // 90, (1, 2))
    np.testing.assert_array_equal(st.open_clip(path).data, upright[:, :, ::-1] if mirror else upright)


@pytest.mark.parametrize(
    ("pixels", "top"), [("gray", 255), ("gray10le", 1023), ("gray12le", 4095), ("gray16le", 65535)]
)
def test_grey_keeps_its_values(tmp_path, pixels, top):
    frames = np.random.default_rng(0).integers(0, top + 1, (6, 33, 47)).astype(np.min_scalar_type(top))
    data = st.open_clip(write_video(tmp_path / "grey.mkv", frames, "ffv1", pixels, pixels)).data
    assert data.dtype == frames.dtype
    np.testing.assert_array_equal(data, frames)


@pytest.mark.parametrize(("codec", "pixels"), [("libx264", "yuv420p"), ("mjpeg", "yuvj422p"), ("png", "rgb24")])
def test_brightness_is_that_of_the_colours_in_any_part(tmp_path, codec, pixels):
    clip = st.open_clip(write_video(tmp_path / "a.mov", moving_picture(8, 36, 50), codec, pixels, turn=90))
    for part in (clip, clip.select(frames=(2, 6)), clip.select(frames=(1, 4), crop=(2, 30, 4, 20), downscale=2)):
        grey = pickle.loads(pickle.dumps(brightness(part.data)))
        assert grey.dtype == (np.float32 if codec == "png" else np.uint8)
        np.testing.assert_allclose(grey[:], to_grey(part.data[:]), atol=3)


def test_deep_colour_keeps_its_depth(tmp_path):
    frames = np.random.default_rng(0).integers(0, 65536, (3, 16, 16, 3)).astype(np.uint16)
    data = st.open_clip(write_video(tmp_path / "deep.mkv", frames, "ffv1", "gbrp16le", "rgb48le")).data
    np.testing.assert_array_equal(data, frames)


def test_grey_stored_through_a_palette_is_grey_after_a_seek(tmp_path, small_cache):
    frames, palette = moving_picture()[..., 0].copy(), np.repeat(np.arange(255, -1, -1, dtype=np.uint8)[:, None], 4, 1)
    palette[:, 0] = 255
    path = write_video(tmp_path / "camera.avi", [(frame, palette) for frame in frames], "rawvideo", "pal8", "pal8")
    data = st.open_clip(path).data
    for t in (30, 10, 20, 0):
        np.testing.assert_array_equal(data[t], 255 - frames[t])


def test_a_variable_rate_keeps_every_frame_and_its_time(tmp_path, small_cache):
    times = np.cumsum([0] + [20, 20, 110] * 8).tolist()
    path = write_video(tmp_path / "screen.mkv", moving_picture(25), times=times, options={"g": "6"})
    with pytest.warns(UserWarning, match="8 gaps"):
        clip = st.open_clip(path)
    np.testing.assert_allclose(clip.seconds * 1000, times)
    np.testing.assert_array_equal([clip.data[t] for t in range(24, -1, -1)], play(path)[::-1])


@pytest.mark.parametrize("suffix", ["mkv", "mp4"])
def test_a_pause_changes_no_frame_rate(tmp_path, suffix):
    times = [40 * t + 10_000 * (t >= 12) for t in range(25)]
    with pytest.warns(UserWarning, match="a gap of 10.04 s after frame 11"):
        clip = st.open_clip(write_video(tmp_path / f"paused.{suffix}", moving_picture(25), times=times))
    assert (clip.fps, clip.seconds[12]) == pytest.approx((25, 10.48))


@pytest.mark.parametrize("rate", [400, 600, 750, 900, 1000, 2500])
def test_a_fast_rate_survives_stamps_in_whole_milliseconds(tmp_path, rate):
    clip = st.open_clip(write_video(tmp_path / "fast.mkv", moving_picture(120, 16, 16), "ffv1", rate=rate))
    assert (clip.fps, clip.geometry.times) == (pytest.approx(rate, rel=1e-4), None)


def test_a_pause_in_a_fast_recording_is_its_only_gap():
    milliseconds = np.rint(np.r_[0:200, 500:700] / 0.75).astype(int)
    geometry = video_index._timing(milliseconds, 1e-3, (1000, 750))
    assert (geometry.fps, geometry.gaps(0, 400).tolist()) == (750, [199])


def test_a_short_video_is_decoded_once_for_any_number_of_passes(tmp_path, decoded):
    data = st.open_clip(write_video(tmp_path / "short.mp4", moving_picture(25))).data
    first, count = data[:], len(decoded)
    np.testing.assert_array_equal(data[:], first)
    assert len(decoded) == count


def copy_packets(source, target, change):
    with av.open(str(source)) as file, av.open(str(target), "w") as copy:
        stream = copy.add_stream_from_template(file.streams.video[0])
        for packet in change([packet for packet in file.demux(video=0) if packet.size]):
            packet.stream = stream
            copy.mux(packet)
    return target


def test_frames_that_an_edit_list_hides_are_not_counted(tmp_path, small_cache):
    def trim(packets):
        shift = 5 * packets[0].duration
        for packet in packets:
            packet.pts, packet.dts = packet.pts - shift, packet.dts - shift
        return packets

    whole = write_video(tmp_path / "whole.mp4", moving_picture(), options={"g": "12"})
    data = st.open_clip(copy_packets(whole, tmp_path / "trimmed.mp4", trim)).data
    np.testing.assert_array_equal([data[t] for t in range(len(data) - 1, -1, -1)], play(whole)[:4:-1])


def test_a_recording_that_starts_between_key_frames_starts_at_the_first(tmp_path):
    options = {"x264-params": "keyint=10:min-keyint=10:scenecut=0:bframes=0"}
    whole = write_video(tmp_path / "whole.mkv", moving_picture(), options=options)
    late = copy_packets(whole, tmp_path / "late.mkv", lambda packets: packets[3:])
    np.testing.assert_array_equal(st.open_clip(late).data, play(whole)[10:])


@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("index_last.mp4", {}),
        ("index_first.mp4", {"container": {"movflags": "faststart"}}),
        ("clip.mkv", {}),
        ("clip.gif", {"codec": "gif", "pixels": "rgb8"}),
        ("clip.avi", {"codec": "mjpeg", "pixels": "yuvj420p"}),
    ],
)
def test_a_truncated_video_is_refused(tmp_path, name, more):
    path = write_video(tmp_path / name, moving_picture(100), options={} if "codec" in more else {"crf": "5"}, **more)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(st.SpacetimeError, match=f"{name} is (cut short|damaged)"):
        st.open_clip(path)


@pytest.mark.parametrize(("name", "container"), [("clip.mp4", {}), ("live.mkv", {"live": "1"}), ("clip.avi", {})])
def test_appended_data_and_open_ended_streams_are_not_taken_for_truncation(tmp_path, name, container):
    path = write_video(tmp_path / name, moving_picture(), container=container)
    played = play(path)
    path.write_bytes(path.read_bytes() + b"a phone's own notes" * 3)
    np.testing.assert_array_equal(st.open_clip(path).data, played)


def test_a_damaged_frame_is_named_and_the_others_are_read(tmp_path):
    path = write_video(tmp_path / "clip.avi", moving_picture(80), "mjpeg", "yuvj420p")
    played, content = play(path), bytearray(path.read_bytes())
    with av.open(str(path)) as file:
        packet = list(file.demux(video=0))[60]
    content[packet.pos : packet.pos + packet.size] = bytes(packet.size)
    path.write_bytes(content)
    data = st.open_clip(path).data
    with pytest.raises(st.SpacetimeError, match=r"damaged at or just before frame 60\."):
        data[50:70]
    np.testing.assert_array_equal(data[61:], played[61:])


@pytest.mark.parametrize("name", ["clip.avi", "clip.mkv", "clip.mp4"])
def test_a_title_that_is_not_utf8_does_not_keep_a_video_from_opening(tmp_path, name):
    """Cameras' programs on Windows write theirs in the system's code page."""
    path = write_video(tmp_path / name, moving_picture(6), "mpeg4", metadata={"title": "scale 5 um"})
    expected, data = play(path), path.read_bytes()
    assert b"scale 5 um" in data
    path.write_bytes(data.replace(b"scale 5 um", "scale 5 µm".encode("cp1252")))
    assert np.array_equal(np.asarray(st.open_clip(path).data), expected)


def test_a_decoder_that_a_jump_left_behind_is_closed_and_can_be_used_again(tmp_path, small_cache):
    path = write_video(tmp_path / "clip.mp4", moving_picture(60), options={"g": "8"})
    decoder, played = video_decoder.Decoder(path, video_index.build_index(path)), play(path)
    for times in ([50, 30], range(12), [51, 31, 12]):
        for t in times:
            np.testing.assert_array_equal(decoder.get(t)[0].to_ndarray(format="rgb24"), played[t])
        assert sum(cursor.stream is not None for cursor in decoder._cursors) == {2: 2, 12: 1, 3: 3}[len(times)]
