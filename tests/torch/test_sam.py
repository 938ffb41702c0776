"""Select and Follow with the real SAM 2, which the first run downloads."""

import shutil
from functools import partial

import huggingface_hub
import numpy as np
import pytest
import torch

import napari_spacetime as st
from napari_spacetime.annotation.sam import MODEL, crops, loading, network
from tests.annotation.pictures import disc, iou, texture

SHAPE = (64, 128)


@pytest.fixture(autouse=True)
def small_pictures(monkeypatch):
    """They are four times as quick, and enough for discs."""
    monkeypatch.setattr(crops, "_FEW", 0)


def clip_of(labels):
    noise = np.random.default_rng(0).normal(0, 0.03, labels.shape)
    return (1000 + 300 * ((labels > 0) + 0.1 * texture(0, SHAPE) + noise)).astype(np.uint16)


@pytest.mark.parametrize("points", [[(32, 40)], [(19, 27), (45, 53)]])
def test_a_click_or_a_box_selects_one_thing(points):
    labels = np.array([disc(32, 40, 12, SHAPE) + 2 * disc(30, 75, 12, SHAPE)] * 2)
    truth = st.Annotation.empty(labels)
    assert truth.select(clip_of(labels), 0, points, 1, method="sam2") == 1
    assert iou(truth.labels[0] == 1, labels[0] == 1) > 0.9


def test_things_are_followed_both_ways_with_a_look_every_few_frames(monkeypatch):
    labels = np.array([disc(18, 20 + 5 * t, 10, SHAPE) + 2 * disc(46, 100 - 4 * t, 9, SHAPE) for t in range(12)])
    truth, looks, find = st.Annotation.empty(labels), [], network.Memory.find
    monkeypatch.setattr(network.Memory, "find", lambda *given: looks.append(1) or find(*given))
    truth.labels[3] = labels[3]
    assert truth.follow(clip_of(labels), method="sam2") == 11
    assert min(iou(truth.labels[t] == one, labels[t] == one) for t in range(12) for one in (1, 2)) > 0.85
    assert 8 <= len(looks) <= 12 or network.best_device()[0].type != "cpu"
    assert np.nanmin(truth.confidence()) > 0.8 and truth.frames_with(1, drawn=True) == [3]
    assert (truth.undo(), truth.frames_with(1)) == ("Follow", [3])


def test_sam_finds_a_thing_that_changes_its_look_at_once():
    masks = np.array([disc(32, 40 + 2 * t, 14, SHAPE) for t in range(7)])
    stack = clip_of(masks) + 500 * masks * (np.arange(7) > 1)[:, None, None]
    truth = st.Annotation.empty(stack)
    truth.labels[0] = masks[0]
    truth.follow(stack, method="sam2")
    assert min(map(iou, np.asarray(truth.labels) == 1, masks)) > 0.85


def tensors_in(value):
    if isinstance(value, dict):
        return sum(map(tensors_in, value.values()))
    return value.numel() if isinstance(value, torch.Tensor) else 0


def test_what_sam_remembers_does_not_grow():
    mask, sizes = disc(32, 40, 12, SHAPE), []
    sam = loading.load_method("sam2", None, lambda *_: None)
    memory = network.Memory(sam.network(crops.Box(0, 0, *SHAPE)), mask[..., None], mask)
    for _ in range(4):
        assert (memory.find(mask[..., None]) > 0).any()
        sizes.append(tensors_in(vars(memory._session) | vars(memory._session.cache)))
    assert sizes[1] == sizes[3] > 0


def test_a_folder_serves_as_the_model_and_a_damaged_one_is_named(tmp_path):
    stack = clip_of(disc(32, 40, 12, SHAPE)[None])
    truth, stored = st.Annotation.empty(stack), loading._folder(MODEL, lambda *_: None)
    select = partial(truth.select, stack, 0, [(32, 40)], 1, method="sam2", model=tmp_path)
    shutil.copy(stored / "config.json", tmp_path)
    with pytest.raises(st.SpacetimeError, match=r"lacks model\.safetensors"):
        select()
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(st.SpacetimeError, match="not a readable SAM 2 model"):
        select()
    assert truth.used_labels() == []
    shutil.copy(stored / "model.safetensors", tmp_path)
    assert select() == 1


def test_offline_the_message_says_what_to_fetch(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    truth = st.Annotation.from_labels(np.ones((2, 8, 8), int))
    with pytest.raises(st.SpacetimeError, match=r"offline, fetch config\.json and model\.safetensors"):
        truth.follow(np.zeros((2, 8, 8)), method="sam2")
