"""Fitting the network's weights."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from napari_spacetime.grouping.pixels.inputs import COARSE, COARSE_PLANES, FINE, FINE_PLANES
from napari_spacetime.grouping.pixels.network import AREA, BEATS, CLEARANCE, FLASHES, RADIUS, SINGLE
from scripts.fit_grouping.examples import CLEARANCE_STEPS, INPUT_STEPS, RADIUS_STEPS, UNKNOWN
from scripts.fit_grouping.generated.chance import SIDE
from scripts.fit_grouping.labelled import ANY, BEATING, DEAD, FIELD, FLASHING, THING
from scripts.fit_grouping.network import Network

Sources = Sequence[tuple[np.ndarray, float]]
"""Files of examples, each with its share."""

_BATCH_PIXELS = 12 * 128**2
_SIDES = (128, 128, 128, 128, 96, 96, SIDE, 64)
"""Batches are cut to one of these, so that small clips and the tiles of large ones work too."""
_BINNING = {"fine": 2, "coarse": 4, "wanted": 1}
_RATE, _WARM_UP, _DECAY = 0.008, 100, 0.02
_SAVE_EVERY = 500
_THINGS, _AREAS = THING | FLASHING, FIELD | BEATING


def _symmetry(flip_y: bool, flip_x: bool, transposed: bool, inverted: bool, reverse: bool) -> list[np.ndarray]:
    """For the fine and the coarse planes, a matrix that reorders and negates them as these changes to a clip would."""
    fine, coarse = np.eye(FINE_PLANES, dtype=np.float32), np.eye(COARSE_PLANES, dtype=np.float32)

    def reorder(matrix: np.ndarray, part: slice, order: list[int]) -> None:
        matrix[:, part] = matrix[:, part][:, order]

    for wanted, pixels in ((flip_y, [2, 3, 0, 1]), (flip_x, [1, 0, 3, 2]), (transposed, [0, 2, 1, 3])):
        for name in ("edges", "from_background") if wanted else ():
            reorder(fine, FINE[name], pixels)
    for axis, flipped, energies in ((0, flip_y, [0, 1, 3, 2, 4, 5]), (1, flip_x, [1, 0, 2, 3, 4, 5])):
        if flipped != reverse:
            coarse[:, COARSE["velocities"]][:, axis::2] *= -1
            reorder(coarse, COARSE["energies"], energies)
    if transposed:
        reorder(coarse, COARSE["velocities"], [1, 0, 3, 2])
        reorder(coarse, COARSE["energies"], [2, 3, 0, 1, 4, 5])
    if inverted:
        fine[:, : FINE["chroma"].start] *= -1
        for name in ("from_extremes", "peaks"):
            reorder(fine, FINE[name], [1, 0])
    return [fine, coarse]


def _batch(sources: Sources, rng: np.random.Generator) -> list[torch.Tensor]:
    """Squares of some examples, each mirrored, turned, inverted, played backwards and tinted at random.

    They are (n, c, y, x). What is wanted has a plane for each pixel of a 2 × 2, as the outputs do.
    """
    side, shares = rng.choice(_SIDES), np.array([share for _, share in sources])
    count = _BATCH_PIXELS // side**2
    parts = {name: [] for name in _BINNING}
    matrices = []
    for k in rng.choice(len(sources), count, p=shares / shares.sum()):
        example = sources[k][0][rng.integers(len(sources[k][0]))]
        filled = [np.count_nonzero(edge) * 4 for edge in (example["coarse"][:, 0].any(1), example["coarse"][0].any(1))]
        top, left = 4 * rng.integers(np.maximum(np.subtract(filled, side), 0) // 4 + 1)
        flip_y, flip_x, transposed, inverted, reverse = rng.random(5) < (0.5, 0.5, 0.5, 0.3, 0.5)
        for name, pixel in _BINNING.items():
            part = example[name][top // pixel : (top + side) // pixel, left // pixel : (left + side) // pixel]
            part = part[:: -1 if flip_y else 1, :: -1 if flip_x else 1]
            parts[name].append(part.swapaxes(0, 1) if transposed else part)
        fine, coarse = _symmetry(flip_y, flip_x, transposed, inverted, reverse)
        cos, sin = rng.normal(size=2) * 0.75
        fine[FINE["chroma"], FINE["chroma"]] = [[cos, sin], [-sin, cos]]
        gain = np.exp(0.08 * rng.normal()) / INPUT_STEPS
        matrices.append([m * gain * np.exp(0.04 * rng.normal(size=len(m))) for m in (fine, coarse)])
    fine, coarse, wanted = (torch.from_numpy(np.array(part)) for part in parts.values())
    given = []
    for planes, mixes in zip((fine, coarse), zip(*matrices, strict=True), strict=True):
        mixed = planes.bfloat16().flatten(1, 2) @ torch.from_numpy(np.array(mixes)).bfloat16()
        given.append(mixed.view(planes.shape).permute(0, 3, 1, 2))
    return [*given, *(functional.pixel_unshuffle(wanted[:, None, ..., k], 2) for k in range(3))]


def _missed_share(chances: torch.Tensor, sure: torch.Tensor, surely_not: torch.Tensor) -> torch.Tensor:
    """One less the Dice score of each example, so that a few small things count as much as many large ones."""
    hits = (chances * sure).sum((1, 2, 3))
    wrong = (chances * surely_not).sum((1, 2, 3)) + sure.sum((1, 2, 3)) - hits
    return (wrong / (wrong + 2 * hits + 30)).mean()


def _weighted(losses: torch.Tensor, weights: torch.Tensor, few: float) -> torch.Tensor:
    """The mean over examples of their weighted means. One whose weights add up to `few` counts half."""
    return ((losses * weights).sum((1, 2, 3)) / (weights.sum((1, 2, 3)) + few)).mean()


def losses(outputs: torch.Tensor, allowed: torch.Tensor, clearance: torch.Tensor, radius: torch.Tensor) -> torch.Tensor:
    """Those of the sorts, of their Dice scores, of clearance, of beats and flashes, and of the radius."""
    outputs, entropy = outputs.contiguous().float(), functional.binary_cross_entropy_with_logits
    may_thing, may_area, may_dead = ((allowed & bits > 0).float() for bits in (_THINGS, _AREAS, DEAD))
    thing, area = outputs[:, SINGLE].sigmoid(), outputs[:, AREA].sigmoid()
    right = thing * may_thing + (1 - thing) * (may_dead + area * (may_area - may_dead))
    sorts = -(right + 1e-5).log().sum() / (allowed != ANY).sum().clamp(min=1)
    dice = _missed_share(thing, (1 - may_area) * (1 - may_dead), 1 - may_thing)
    dice = dice + 0.3 * _missed_share((1 - thing.detach()) * area, (1 - may_thing) * (1 - may_dead), 1 - may_area)
    clear = (clearance / CLEARANCE_STEPS).clamp(max=1)
    weights = (clearance != UNKNOWN) * (4 - 3 * clear)
    parting = _weighted(entropy(outputs[:, CLEARANCE], clear, reduction="none"), weights, 600)
    allowed, radius, in_place = allowed[:, :1], radius[:, :1], 0
    for plane, yes, no in ((BEATS, BEATING, FIELD), (FLASHES, FLASHING, THING)):
        misses = entropy(outputs[:, plane, None], (allowed == yes).float(), reduction="none")
        in_place = in_place + _weighted(misses, (allowed == yes) | (allowed == no), 50)
    misses = functional.smooth_l1_loss(outputs[:, RADIUS, None], radius / RADIUS_STEPS, reduction="none", beta=0.3)
    return torch.stack([sorts, 0.7 * dice, parting, 0.2 * in_place, 0.1 * _weighted(misses, radius != UNKNOWN, 20)])


@torch.no_grad()
def _muon_step(kernels: list[torch.Tensor], momenta: list[torch.Tensor], rate: float) -> None:
    """Muon (Jordan and others 2024): step along the momentum with its singular values evened out."""
    for kernel, momentum in zip(kernels, momenta, strict=True):
        momentum.lerp_(kernel.grad, 0.07)
        step = kernel.grad.lerp(momentum, 0.93).permute(0, 2, 3, 1)
        matrix = (step.flatten(1) / (step.norm() + 1e-9)).bfloat16()
        for _ in range(4):
            gram = matrix @ matrix.T
            matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
        kernel.mul_(1 - _DECAY * rate).sub_(matrix.view(step.shape).permute(0, 3, 1, 2), alpha=rate)


def train(path: Path, start: Path | None, sources: Sources, steps: int, report: Callable[[str], None]) -> Network:
    """Fit a network, keeping its state in `path`, from which an interrupted fit goes on.

    With no `start`, the rate stays high. From the state in `start`, it falls to zero.
    """
    torch.manual_seed(0)
    model = Network().to(memory_format=torch.channels_last)
    kernels = [p for p in model.parameters() if p.ndim == 4 and p is not model.head.weight]
    others = [p for p in model.parameters() if not any(p is kernel for kernel in kernels)]
    adam, momenta, done = torch.optim.AdamW(others, weight_decay=0.01), [torch.zeros_like(k) for k in kernels], 0
    if earlier := path if path.exists() else start:
        state = torch.load(earlier, weights_only=True)
        model.load_state_dict(state["model"])
        adam.load_state_dict(state["adam"])
        momenta, done = state["momenta"], state["done"] * (earlier == path)
    sums = 0
    for step in range(done, steps):
        rate = _RATE * (1 - step / steps if start else min((step + 1) / _WARM_UP, 1))
        fine, coarse, *wanted = _batch(sources, np.random.default_rng([step, bool(start)]))
        with torch.autocast("cpu", torch.bfloat16):
            outputs = model(fine, coarse)[0]
        parts = losses(outputs, *wanted)
        model.zero_grad()
        parts.sum().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        adam.param_groups[0]["lr"] = 0.4 * rate
        adam.step()
        _muon_step(kernels, momenta, rate)
        sums += parts.detach().numpy()
        if (step + 1) % _SAVE_EVERY == 0 or step + 1 == steps:
            report(f"{path.stem}, step {step + 1} of {steps}: losses {(sums / (step + 1 - done)).round(3)}")
            sums, done = 0, step + 1
            state = {"model": model.state_dict(), "adam": adam.state_dict(), "momenta": momenta, "done": done}
            torch.save(state, path.with_suffix(".part"))
            path.with_suffix(".part").replace(path)
    return model
