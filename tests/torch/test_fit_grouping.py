"""The fit of Grouping's network, from end to end at a tiny size."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as some

import napari_spacetime as st
from napari_spacetime import scenes
from napari_spacetime.core.progress import silent
from napari_spacetime.grouping.pixels import network
from napari_spacetime.grouping.pixels.footage import prepare
from napari_spacetime.grouping.pixels.inputs import COARSE, network_inputs
from napari_spacetime.grouping.pixels.views import Viewer
from napari_spacetime.settings.grouping import GroupingSettings
from scripts.fit_grouping import fit, generated, training
from scripts.fit_grouping.generated.chance import Chance
from scripts.fit_grouping.network import Network
from tests import textures

SOURCE = """
[{0}]
files = "{0}.npz"
meaning = "things"
source = "The nuclei sample"
terms = "BSD-3-Clause"
labels = "Exact"
"""


def inputs_of(stack, t=5):
    footage = prepare(st.Clip(np.ascontiguousarray(stack)), GroupingSettings.parse(), silent)[0]
    return network_inputs(footage, Viewer(footage).view(t))


def test_a_tiny_fit_writes_a_network_and_its_card_and_is_not_done_twice(tmp_path, monkeypatch):
    for seed, name in enumerate(("kept", "unseen")):
        scene = scenes.make("nuclei", size=0.4, frames=8, seed=seed)
        np.savez(tmp_path / name, stack=scene.stack, truth=scene.truth - 1)
    (tmp_path / "sources.toml").write_text(SOURCE.format("kept") + SOURCE.format("unseen"))
    words = [tmp_path, "--sources", tmp_path / "sources.toml", "--work", tmp_path / "work", "--output", tmp_path]
    words += ["--scenes", 3, 1, 1, "--variations", 2, "--steps", 3, 2, "--left-out", "unseen"]
    fit.main(list(map(str, words)))

    text = (tmp_path / "card.md").read_text("utf-8")
    assert "| kept | The nuclei sample | BSD-3-Clause | Exact | 1 |" in text
    assert "| F1 of single things | unseen |" in text
    model = training.train(tmp_path / "work/all.pt", None, [], 2, pytest.fail).eval()  # it has no step left
    monkeypatch.setattr(network, "PATH", tmp_path / "network.onnx")
    fine, coarse = (planes[None] for planes in inputs_of(scene.stack))
    with torch.no_grad():
        expected = model(torch.from_numpy(fine), torch.from_numpy(coarse))[0]
    np.testing.assert_allclose(network.run_network(fine, coarse)[0], expected, atol=1e-3)


def test_the_shipped_network_has_the_scripts_inputs_and_outputs():
    fine, coarse = (planes[None] for planes in inputs_of(textures.filmed(textures.moving(0))))
    shipped = network.run_network(fine, coarse, ("outputs", *network.FEATURES))
    defined = Network()(torch.tensor(fine), torch.tensor(coarse))
    assert [layer.shape for layer in shipped] == [layer.shape for layer in defined]


@settings(max_examples=8)
@given(changes=some.tuples(*[some.booleans()] * 5))
def test_the_symmetries_of_the_inputs_are_those_of_the_clip(changes):
    shape = (12, 64, 64)
    scene = np.where(textures.disc(14, 0.5, 1, shape), textures.moving(1, 0.5, 1, shape), textures.texture(0, (64, 64)))
    stack = 100 + 30 * scene + np.random.default_rng(0).normal(size=shape)
    flip_y, flip_x, transposed, inverted, reverse = changes

    def turned(planes):
        planes = planes[:, :: -1 if flip_y else 1, :: -1 if flip_x else 1]
        return planes.swapaxes(1, 2) if transposed else planes

    fine, coarse = inputs_of(turned(stack)[:: -1 if reverse else 1] * (-1 if inverted else 1), 6 if reverse else 5)
    pairs = zip(inputs_of(stack), training._symmetry(*changes), strict=True)
    mixed = [np.einsum("pyx,pq->qyx", turned(planes), matrix) for planes, matrix in pairs]
    assert np.abs(mixed[0] - fine).mean((1, 2)).max() < 0.1  # backwards, the median is of other frames
    for name in ("velocities", "energies"):
        assert np.abs(mixed[1] - coarse)[COARSE[name]].mean((1, 2)).max() < 0.05


@pytest.mark.parametrize(
    "kind", list(generated.REALISTIC | generated.PLAIN | generated.CONFUSING), ids=lambda kind: kind.__name__
)
def test_each_kind_of_scene_has_a_truth_for_its_frames_and_is_seeded(kind):
    scene = kind(Chance(5))
    truth = scene.truth(scene.times[0])
    assert truth.allowed.shape == truth.things.shape == scene.stack.shape[1:3]
    assert truth.allowed.all()
    again = kind(Chance(5)).stack.astype(float)
    assert np.abs(again - scene.stack).mean() < 0.05 * again.std()  # x264 is not exact from run to run
