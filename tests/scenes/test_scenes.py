import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

import napari_spacetime as st
from napari_spacetime import scenes


@pytest.mark.parametrize("name", scenes.SAMPLES)
def test_a_scene_depends_on_its_seed_alone_and_shows_all_that_it_names(name):
    scene, again, other = (scenes.make(name, seed=seed, size=0.25) for seed in (1, 1, 2))
    assert np.array_equal(scene.stack, again.stack)
    assert not np.array_equal(scene.stack, other.stack)
    assert scene.truth.shape == scene.clip.shape == (scenes.SAMPLES[name].frames, 60, 80)
    first = 0 if scenes.SAMPLES[name].tool == "discovery" else 1
    assert np.unique(scene.truth).tolist() == list(range(first, len(scene.names) + 1))


@settings(max_examples=15)
@given(some.sampled_from(list(scenes.SAMPLES)), some.floats(0.1, 0.3), some.integers(1, 12), some.integers(0, 99))
def test_any_size_and_length_can_be_drawn(name, size, frames, seed):
    scene = scenes.make(name, seed=seed, size=size, frames=frames)
    assert scene.truth.shape == scene.clip.shape == (frames, round(240 * size), round(320 * size))


def test_the_garden_behaves_as_its_truth_says():
    scene = scenes.make("garden", frames=9)
    channels = np.asarray(st.oriented_energy(scene.clip).channels)
    sky, house, tree, van, walker, window = (
        dict(zip(st.CHANNELS, np.median(channels[:, scene.truth == label], axis=1), strict=True))
        for label in range(1, 7)
    )
    assert [max(kind, key=kind.get) for kind in (house, walker, window)] == ["static", "left", "flicker"]
    assert set(sorted(van, key=van.get)[-2:]) == {"right", "static"}
    assert sum(sky.values()) < 0.7 < sum(tree.values())
    assert np.ptp(list(tree.values())) < 0.1


def test_the_cilia_beat_at_twelve_hertz():
    scene = scenes.make("cilia", size=0.25)
    traces = scene.stack[:, scene.truth[0] == 2].astype(float)
    power = np.abs(np.fft.rfft(traces - traces.mean(0), axis=0)).sum(1)
    assert np.fft.rfftfreq(len(traces), 1 / scene.clip.fps)[power.argmax()] == 12


def test_no_frame_shows_the_whole_beanbag():
    scene = scenes.make("room", size=0.25)
    seen = scene.truth == 1
    assert not (seen == scene.masks[0]).all((1, 2)).any()
    assert np.array_equal(seen.any((1, 2)), scene.present[0])


@pytest.mark.parametrize("name", ["room", "desk"])
def test_only_the_foreground_changes_between_events(name):
    scene = scenes.make(name, size=0.25)
    changed = np.abs(np.diff(scene.stack.astype(int), axis=0)).max(3) > 110
    explained = scene.foreground[1:] | scene.foreground[:-1] | (scene.truth[1:] != scene.truth[:-1])
    assert changed.any()
    assert not (changed & ~explained).any()


@pytest.mark.parametrize(
    ("call", "words"), [({"name": "moon"}, "garden"), ({"size": 0}, "size"), ({"frames": 10**9}, "frames")]
)
def test_bad_requests_are_named(call, words):
    with pytest.raises(st.SpacetimeError, match=words):
        scenes.make(**{"name": "garden", **call})
