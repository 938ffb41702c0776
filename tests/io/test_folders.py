"""Each picture's value says where it belongs: 100 for each channel or position, and 1 for each frame."""

import pickle
import random
import re

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as some
from PIL import Image

import napari_spacetime as st
from napari_spacetime import io
from napari_spacetime.cli.inputs import find_clips
from napari_spacetime.core.clip import as_clip
from napari_spacetime.io.formats.names import arrange

SIX = list(range(6))


def write(folder, values):
    for name, value in values.items():
        tifffile.imwrite(folder / name, np.full((6, 7), value, np.uint16))


def values(clip):
    return np.asarray(clip.data)[:, 0, 0].tolist()


def two_runs(folder, name):
    write(folder, {name(k, t) + ".tif": 100 * k + t for k in range(2) for t in SIX})


@pytest.mark.parametrize(
    ("name", "axis"),
    [
        (lambda k, t: f"img_{t:09}_{['Cy5', 'GFP'][k]}_000", "channel"),
        (lambda k, t: f"img_channel{k:03}_position000_time{t:09}_z000", "channel"),
        (lambda k, t: f"C3_t{t:03}_ch{k + 1}", "channel"),
        (lambda k, t: f"r01c01f01p01-ch{k + 1}sk{t + 1}fk1fl1", "channel"),
        (lambda k, t: f"exp_w{k + 1}{['Trans 20', 'Cy5'][k]}_s1_t{t + 8}", "channel"),
        (lambda k, t: f"shot{2 * t + k:04}_c{k}", "channel"),
        (lambda k, t: f"r01c0{k + 1}f01p01-ch1sk{t + 1}", "series"),
        (lambda k, t: f"expt{t + 1:02}xy{k + 1}c1", "series"),
        (lambda k, t: f"exp_w1GFP_s{k + 1}_t{t + 1}", "series"),
        (lambda k, t: f"VID1_{'BC'[k]}2_1_00d{4 * t:02}h00m", "series"),
        (lambda k, t: f"Pos{k}_frame{t}", "series"),
        (lambda k, t: f"a_{t:03}_Z{k}", "plane"),
    ],
)
def test_what_else_varies_is_never_time(tmp_path, name, axis):
    two_runs(tmp_path, name)
    source = io.open_source(tmp_path)
    counts = {"channel": len(source.channels), "series": source.series_count, "plane": source.planes}
    assert counts == dict.fromkeys(counts, 1) | {axis: 2}
    assert values(st.open_clip(tmp_path, **{axis: 1})) == [100 + t for t in SIX]


@pytest.mark.parametrize(
    "name",
    [
        lambda k, t: f"movie{k}_{t:03}",
        lambda k, t: f"cell{k + 1}.{t:03}",
        lambda k, t: f"{['actin', 'tubulin'][k]}_t{t}",
        lambda k, t: f"img{t}{['', '_mask'][k]}",
        lambda k, t: f"C0{k + 3}_t{t}",
    ],
)
def test_unclear_names_are_refused_with_a_pattern_that_opens_one_sequence(tmp_path, name):
    two_runs(tmp_path, name)
    with pytest.raises(st.SpacetimeError, match="not clear") as refusal:
        st.open_clip(tmp_path)
    pattern = tmp_path.parent / re.search("such as “(.*?)”", str(refusal.value))[1]
    clip = st.open_clip(pattern)
    assert values(clip) == values(pickle.loads(pickle.dumps(clip))) == SIX
    assert find_clips([pattern], tmp_path / "out") == [pattern]
    assert st.open_clip(tmp_path, time_axis="files").shape[0] == 12


@pytest.mark.parametrize(
    "names",
    [
        [f"Img{n:06}" for n in range(-4, 4)],
        [f"t_{n / 4:g}" for n in range(9)],
        [f"frame-{n}" for n in range(12)],
        [f"v1.{n}" for n in range(1, 13)],
        [f"f{n}_{n * 40}ms" for n in range(12)],
        [f"c{n:03}" for n in range(12)],
        [f"20240131_{n:04}" for n in range(1, 65)],
        [f"day20240131_{n:06}" for n in range(6)],
        [f"on{n}" for n in (20240129, 20240130, 20240131, 20240201, 20240202)],
        [f"at{n:04}" for n in (957, 958, 959, 1000, 1001, 1002)],
        [f"cam_20240131_23595{n // 3}_{n:03}" for n in range(12)],
        ["2024-01-31_23-50-00", "2024-02-01_00-00-00", "2024-02-01_00-10-00"],
    ],
    ids=lambda names: names[0],
)
def test_frames_are_in_the_order_of_their_number(tmp_path, names):
    write(tmp_path, {f"{name}.tif": t for t, name in enumerate(names)})
    clip = st.open_clip(tmp_path)
    assert (values(clip), clip.notes) == (list(range(len(names))), ())
    assert clip.fps == (pytest.approx(1 / 600) if names[0].startswith("2024-") else None)


@given(
    sizes=some.tuples(*[some.integers(1, 4)] * 4), seed=some.integers(0, 99), joint=some.sampled_from(["", "_", "-"])
)
def test_labelled_numbers_are_understood_in_any_order(sizes, seed, joint):
    order = random.Random(seed).sample(range(4), 4)
    words = ("pos", "t", "ch", "z")
    truth = {joint.join(f"{words[i]}{at[i]}" for i in order) + ".png": at for at in np.ndindex(sizes)}
    for place, name in arrange(list(truth), "here").names.items():
        assert (int(place.series[3:] or 0), *place[1:]) == truth[name]


@pytest.mark.parametrize("name", ["B0{t}_ch{k}", "cell{t}_z{k}"])
def test_a_number_that_may_count_samples_is_not_silently_time(tmp_path, name):
    two_runs(tmp_path, lambda k, t: name.format(k=k, t=t))
    with pytest.warns(UserWarning, match="are taken for frames"):
        st.open_clip(tmp_path, plane=0)


def test_strays_and_missing_frames_are_told(tmp_path):
    write(tmp_path, {f"b{t}.tif": t for t in (0, 1, 2, 5, 6, 7)} | {"mask_3.tif": 999})
    with pytest.warns(UserWarning, match="left out: mask_3.tif|lacks 2 of its frames") as told:
        clip = st.open_clip(tmp_path)
    assert len(told) == 2
    assert as_clip(clip, fps=0.5).seconds.tolist() == [2 * t for t in values(clip)] == [0, 2, 4, 10, 12, 14]


def test_a_run_that_stopped_between_channels_gives_its_whole_frames(tmp_path):
    two_runs(tmp_path, lambda k, t: f"t{t}_ch{k}")
    (tmp_path / "t5_ch1.tif").unlink()
    with pytest.warns(UserWarning, match="left out: 5"):
        assert values(st.open_clip(tmp_path)) == SIX[:5]


def test_a_channel_that_was_taken_less_often_loses_no_frame_of_the_other(tmp_path):
    write(tmp_path, {f"t{t}_ch0.tif": t for t in range(9)} | {f"t{t}_ch1.tif": 100 + t for t in (0, 4, 8)})
    assert values(st.open_clip(tmp_path)) == list(range(9))
    assert values(st.open_clip(tmp_path, series="ch1")) == [100, 104, 108]


def test_planes_are_frames_only_on_request(tmp_path):
    write(tmp_path, {f"stack_z{z}.tif": z for z in SIX})
    with pytest.raises(st.SpacetimeError, match="6 planes and no time axis"):
        st.group(io.open_source(tmp_path).clip())
    assert values(st.open_clip(tmp_path, time_axis="z")) == SIX


@pytest.mark.parametrize(
    ("name", "axes", "one_clip"), [("t{}", "ZYX", True), ("cell{}", "ZYX", False), ("t{}", "TYX", False)]
)
def test_a_folder_of_stacks_is_one_clip_only_if_each_is_a_time_point(tmp_path, name, axes, one_clip):
    data = np.random.default_rng(0).integers(0, 999, (4, 5, 6, 7), np.uint16)
    for t, stack in enumerate(data):
        tifffile.imwrite(tmp_path / f"{name.format(t)}.tif", stack, imagej=True, truncate=True, metadata={"axes": axes})
    assert len(find_clips([tmp_path], tmp_path / "out")) == (1 if one_clip else 4)
    if one_clip:
        np.testing.assert_array_equal(st.open_clip(tmp_path, plane="max").data, data.max(1))
    else:
        with pytest.raises(st.SpacetimeError, match="not one clip"):
            st.open_clip(tmp_path)


def test_a_batch_runs_a_clip_that_lies_among_pictures(tmp_path):
    write(tmp_path, {f"snapshot{t}.tif": t for t in SIX})
    np.save(tmp_path / "run.npy", np.zeros((5, 6, 7)))
    assert find_clips([tmp_path], tmp_path / "out") == [tmp_path, tmp_path / "run.npy"]


def test_a_palette_gives_its_levels_unless_it_only_shows_measurements(tmp_path):
    shuffled = np.random.default_rng(0).permutation(256).astype(np.uint8)
    pictures = [Image.new("P", (7, 6), t) for t in SIX]
    for picture in pictures:
        picture.putpalette(np.repeat(shuffled, 3).tobytes())
    pictures[0].save(path := tmp_path / "a.tif", save_all=True, append_images=pictures[1:])
    assert values(st.open_clip(path)) == shuffled[:6].tolist()
    assert values(io.open_source(path, labels=True).clip()) == SIX
    lut = np.tile(shuffled.astype(np.uint16) << 8, (3, 1))
    tifffile.imwrite(path, np.stack(pictures), imagej=True, colormap=lut, metadata={"axes": "TYX"})
    assert values(st.open_clip(path)) == SIX
