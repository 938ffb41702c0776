"""Fitting the network's weights. This mirrors `grouping.things.network`, which runs them without PyTorch."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from napari_spacetime.grouping.things import inputs, network
from scripts.fit_grouping.generated.chance import SIDE
from scripts.fit_grouping.labelled import ANY, THING, UNKNOWN

_BATCH = 8
_BINNING = {"fine": 2, "coarse": 4, "allowed": 1, "contact": 1}
_SIDES = (SIDE, SIDE, SIDE, 112, 72)
"""Some batches are cut smaller, so that small clips work too."""


class Layer(nn.Module):
    """A mix of channels, after a 3 × 3 filter on each if it has a `rim`."""

    def __init__(self, before: int, after: int, rim: str = "") -> None:
        super().__init__()
        self.taps = nn.Conv2d(before, before, 3, 1, 1, 1, before, False, rim) if rim else nn.Identity()
        self.mix, self.norm = nn.Conv2d(before, after, 1, bias=False), nn.BatchNorm2d(after, momentum=0.03)

    def forward(self, planes: torch.Tensor) -> torch.Tensor:
        return self.norm(self.mix(self.taps(planes))).relu_()

    def arrays(self) -> dict[str, torch.Tensor]:
        """The weights, with the normalisation folded in."""
        gain = self.norm.weight / (self.norm.running_var + self.norm.eps).sqrt()
        found = {"mix": self.mix.weight[..., 0, 0].T * gain, "bias": self.norm.bias - gain * self.norm.running_mean}
        return found | ({"taps": self.taps.weight.flatten(1).T} if isinstance(self.taps, nn.Conv2d) else {})


class Network(nn.Module):
    """See `grouping.things.network`."""

    def __init__(self) -> None:
        super().__init__()
        widths = network.WIDTHS
        layers = {"fine": Layer(inputs.FINE_PLANES, widths[0]), "coarse": Layer(inputs.COARSE_PLANES, widths[1])}
        for level, (width, down, up) in enumerate(zip(widths, network.DOWN, network.UP, strict=True)):
            rim = "replicate" if level >= network.FIRST_REPEATING else "zeros"
            layers |= {f"down{level}_{k}": Layer(width, width, rim) for k in range(down)}
            layers |= {f"up{level}_{k}": Layer(width, width, rim) for k in range(up)}
            if level:
                layers[f"enter{level}"] = Layer(widths[level - 1], width)
                layers[f"leave{level}"] = Layer(width, widths[level - 1])
        self.layers, self.head = nn.ModuleDict(layers), nn.Conv2d(widths[0], network.OUTPUTS, 1)

    def _level(self, level: int, planes: torch.Tensor, coarse: torch.Tensor) -> torch.Tensor:
        for k in range(network.DOWN[level]):
            planes = planes + self.layers[f"down{level}_{k}"](planes)
        if level + 1 < len(network.WIDTHS):
            below = self.layers[f"enter{level + 1}"](functional.max_pool2d(planes, 2, ceil_mode=True))
            below = self._level(level + 1, below if level else below + self.layers["coarse"](coarse), coarse)
            below = functional.interpolate(self.layers[f"leave{level + 1}"](below), scale_factor=2)
            planes = planes + below[..., : planes.shape[2], : planes.shape[3]]
        for k in range(network.UP[level]):
            planes = planes + self.layers[f"up{level}_{k}"](planes)
        return planes

    def forward(self, fine: torch.Tensor, coarse: torch.Tensor) -> torch.Tensor:
        return self.head(self._level(0, self.layers["fine"](fine), coarse))

    def save(self, path: Path) -> None:
        """Write the weights as the package reads them."""
        arrays = {f"{name}.{part}": w for name, layer in self.layers.items() for part, w in layer.arrays().items()}
        arrays |= {"head.mix": self.head.weight[..., 0, 0].T, "head.bias": self.head.bias}
        with path.open("wb") as file:
            np.savez_compressed(file, **{name: w.detach().numpy().astype(np.float16) for name, w in arrays.items()})


def _turned(batch: list[np.void], side: int, rng: np.random.Generator) -> list[torch.Tensor]:
    """Squares of the examples under one of the eight symmetries, as (n, c, y, x) with 2 × 2 pixels to a place."""
    top, left = 4 * rng.integers((SIDE - side) // 4 + 1, size=2)
    boxes = {name: np.s_[top // k : (top + side) // k, left // k : (left + side) // k] for name, k in _BINNING.items()}
    planes = [torch.from_numpy(np.array([example[name][box] for example in batch])) for name, box in boxes.items()]
    fine, coarse = planes[:2]
    edges, energies = fine[..., inputs.EDGES], coarse[..., inputs.ENERGIES]
    vectors = coarse[..., inputs.VELOCITY], coarse[..., inputs.MEAN_VELOCITY]
    axes = [axis for axis in (1, 2) if rng.random() < 0.5]
    for axis in axes:
        edges[:] = edges[..., [2, 3, 0, 1] if axis == 1 else [1, 0, 3, 2]]
        energies[:] = energies[..., [0, 1, 3, 2, 4, 5] if axis == 1 else [1, 0, 2, 3, 4, 5]]
        for vector in vectors:
            vector[..., axis - 1] *= -1
    if transposed := rng.random() < 0.5:
        edges[:], energies[:] = edges[..., [0, 2, 1, 3]], energies[..., [2, 3, 0, 1, 4, 5]]
        for vector in vectors:
            vector[:] = vector.flip(-1)
    fine, coarse, *truths = (p.flip(axes).transpose(1, 2 if transposed else 1).contiguous() for p in planes)
    truths = [functional.pixel_unshuffle(truth[:, None], 2) for truth in truths]
    return [fine.bfloat16().permute(0, 3, 1, 2), coarse.bfloat16().permute(0, 3, 1, 2), *truths]


def _loss(outputs: torch.Tensor, allowed: torch.Tensor, contact: torch.Tensor) -> torch.Tensor:
    """Cross-entropy over the allowed classes; a Dice loss, so that a few small things count; and the contacts'."""
    scores = outputs.contiguous().float().unflatten(1, (5, 4))
    chances = scores[:, :4].softmax(1)
    thing, right = chances[:, 2], (chances * torch.stack([allowed >> bit & 1 for bit in range(4)], 1)).sum(1)
    entropy = -(right + 1e-4).log().sum() / (allowed != ANY).sum().clamp(min=1)
    sure = (allowed == THING).float()
    wrong = (thing * (allowed & THING == 0) + (1 - thing) * sure).sum((1, 2, 3))
    dice = (wrong / (wrong + 2 * (thing * sure).sum((1, 2, 3)) + 60)).mean()
    weights = (contact != UNKNOWN) * (1.0 + (contact == 1))
    touching = functional.binary_cross_entropy_with_logits(
        scores[:, 4], (contact == 1).float(), weights, reduction="sum"
    )
    return entropy + 0.6 * dice + 0.6 * touching / (weights.sum() + 2000)


def train(
    model: Network, sources: Sequence[tuple[np.ndarray, float]], steps: int, rate: float, report: Callable
) -> None:
    """Go on fitting `model` to examples drawn from `sources`, each with its share."""
    rng, shares = np.random.default_rng(steps), np.array([share for _, share in sources])
    model.to(memory_format=torch.channels_last).train()
    matrices = [layer.mix.weight for layer in model.layers.values()]
    others = [p for p in model.parameters() if not any(p is matrix for matrix in matrices)]
    adam, momenta = torch.optim.AdamW(others, weight_decay=0.02, fused=True), [torch.zeros_like(m) for m in matrices]
    mean = 0.0
    for step in range(steps):
        pace = rate * min((step + 1) / 60, 1.0, (1 - step / steps) / 0.7)
        side = rng.choice(_SIDES)
        drawn = (sources[k][0] for k in rng.choice(len(sources), round(_BATCH * SIDE / side), p=shares / shares.sum()))
        fine, coarse, *truths = _turned([source[rng.integers(len(source))] for source in drawn], side, rng)
        with torch.autocast("cpu", torch.bfloat16):
            outputs = model(fine, coarse)
        loss = _loss(outputs, *truths)
        model.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        adam.param_groups[0]["lr"] = 0.5 * pace
        adam.step()
        _muon_step(matrices, momenta, pace)
        mean += (loss.item() - mean) / min(step + 1, 300)
        if (step + 1) % 500 == 0:
            report(f"step {step + 1} of {steps}: loss {mean:.3f}")
    model.eval()


@torch.no_grad()
def _muon_step(matrices: list[torch.Tensor], momenta: list[torch.Tensor], rate: float) -> None:
    """Muon (Jordan and others 2024): step along the momentum with its singular values evened out."""
    side = max(network.WIDTHS)
    steps = torch.zeros(len(matrices), side, side)
    for step, matrix, momentum in zip(steps, matrices, momenta, strict=True):
        momentum.lerp_(matrix.grad, 0.07)
        step[: matrix.shape[0], : matrix.shape[1]] = matrix.grad.lerp(momentum, 0.93)[..., 0, 0]
    steps = (steps / (steps.norm(dim=(1, 2), keepdim=True) + 1e-9)).bfloat16()
    for _ in range(5):
        gram = steps @ steps.mT
        steps = 3.4445 * steps + (2.0315 * gram @ gram - 4.775 * gram) @ steps
    for step, matrix in zip(steps, matrices, strict=True):
        matrix.mul_(1 - 0.03 * rate).sub_(step[: matrix.shape[0], : matrix.shape[1], None, None], alpha=rate)
