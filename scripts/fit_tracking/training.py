"""Fitting the networks through belief propagation, so that what they give are the odds that it needs."""

import numpy as np
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from napari_spacetime.tracking import candidates
from napari_spacetime.tracking.events import DIVIDES, ROUNDS, Rounds, claims
from napari_spacetime.tracking.odds import ITERATIONS, LARGEST_LOG_ODDS

_SHAPES = {"step": (24, 16, 1), "link": (48, 24, 1), "fork": (48, 24, 3)}
_BATCH = 6000
"""Candidates in one step of the fit."""
_DIVISION_WEIGHT = 2.0
_KINDS = ("link", "fork", "join")


def fit(examples, epochs, rng):
    """The weights of all three networks. Those of the later rounds learn from what the earlier ones leave open."""
    torch.manual_seed(0)
    networks = {}
    _train(networks, ["step"], [_steps(example) for example in examples], max(epochs // 2, 1), rng)
    rounds = [Rounds(example.spots, _weights(networks)) for example in examples]
    problems = []
    for done in range(ROUNDS):
        kinds = [list(state.candidates()) for state in rounds]
        problems += map(_open, examples, kinds)
        _train(networks, ["link", "fork"], problems, epochs if done else max(epochs // 3, 1), rng)
        for state, open_kinds in zip(rounds, kinds if done < ROUNDS - 1 else (), strict=False):
            state.weights = _weights(networks)
            state.weigh(open_kinds)
    return _weights(networks)


def _steps(example):
    found = zip(*candidates.steps(example.spots, candidates.guess_habits(example.spots)), strict=True)
    a, b, cues = (np.concatenate(values, axis=-1) for values in found)
    return [_part(example, "link", np.array([a, b]), cues)], len(example.spots.frame)


def _open(example, kinds):
    parts = [_part(example, name, kind.spots, kind.cues(slice(None))) for name, kind in zip(_KINDS, kinds, strict=True)]
    return parts, len(example.spots.frame)


def _part(example, kind, rows, cues):
    return rows, cues.T.astype(np.float16), *example.truth(rows, kind)


def _batches(problems, rng):
    """Whole scenes together, as tensors: the cues of each kind, the claims, and the truth."""
    group, size = [], 0
    for index in rng.permutation(len(problems)):
        group.append(problems[index])
        size += sum(part[0].shape[1] for part in problems[index][0])
        if size < _BATCH:
            continue
        firsts = np.cumsum([0, *(spots for _, spots in group)])
        kinds = list(zip(*(parts for parts, _ in group), strict=True))
        rows = [np.hstack([part[0] + first for part, first in zip(kind, firsts, strict=False)]) for kind in kinds]
        cues = [torch.from_numpy(np.vstack([part[1] for part in kind])).float() for kind in kinds]
        truth = (np.concatenate([part[column] for kind in kinds for part in kind]) for column in (2, 3, 4))
        taken = claims(rows + [np.zeros((3, 0), int)] * (3 - len(rows)))
        yield cues, *map(torch.from_numpy, (*taken, *truth))
        group, size = [], 0


def _train(networks, names, problems, epochs, rng):
    for column, name in enumerate(names):
        if name not in networks:
            networks[name] = _Network(np.vstack([parts[column][1][::7] for parts, _ in problems]), _SHAPES[name])
    optimiser = torch.optim.AdamW([p for name in names for p in networks[name].parameters()], weight_decay=0.03)
    total, seen = epochs * sum(part[0].shape[1] for parts, _ in problems for part in parts), 0
    for _ in range(epochs):
        losses = []
        for cues, *rest in _batches(problems, rng):
            seen += sum(map(len, cues))
            optimiser.param_groups[0]["lr"] = 0.012 * min(30 * seen / total, 1.01 - seen / total)
            loss = _loss([networks[name](values) for name, values in zip([*names, "fork"], cues, strict=False)], *rest)
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(optimiser.param_groups[0]["params"], 0.2)
            optimiser.step()
            losses.append(loss.item())
    print(f"{' and '.join(names)}: {total // epochs:,} candidates, loss {np.mean(losses):.4f}", flush=True)


def _loss(outputs, candidate, places, true, clear, reason):
    links, reasons = len(outputs[0]), torch.zeros(0, 3)
    if len(outputs) > 1:
        reasons = torch.cat([outputs[1], outputs[2].index_fill(1, torch.tensor(DIVIDES), -50.0)])
    log_odds = torch.cat([outputs[0][:, 0], reasons.logsumexp(1)]).clamp(-50, LARGEST_LOG_ODDS).double()
    taken, free = torch.zeros(len(places), dtype=torch.double), torch.zeros(int(places.max()) + 1, dtype=torch.double)
    for _ in range(ITERATIONS):  # as in `odds.probabilities`
        claimed = (log_odds.index_add(0, candidate, taken, alpha=-1).index_select(0, candidate) + taken).exp()
        taken = (free.index_add(0, places, claimed).index_select(0, places) - claimed).abs().log1p()
    weight = clear * torch.where(true & (reason == DIVIDES), _DIVISION_WEIGHT, 1.0)
    belief = log_odds.index_add(0, candidate, taken, alpha=-1).float()
    loss = binary_cross_entropy_with_logits(belief, true.float(), weight, reduction="sum")
    loss = loss + cross_entropy(reasons[true[links:]], reason[links:][true[links:]], reduction="sum")
    # Odds at the limit have no gradient, so they are pulled back from it.
    return (loss + 1e-2 * (outputs[0] - LARGEST_LOG_ODDS + 2).relu().square().sum()) / _BATCH


class _Network(nn.Module):
    def __init__(self, cues, shape):
        super().__init__()
        cues = torch.from_numpy(cues).float()
        self.mean, self.deviation = cues.mean(0), cues.std(0).clamp(min=0.5)
        self.layers = nn.ModuleList(map(nn.Linear, (cues.shape[1], *shape), shape))
        self.layers[-1].bias.data -= 1 if shape[-1] == 1 else 3

    def first_layer(self):
        """Its weight and bias for cues as they come."""
        weight = self.layers[0].weight / self.deviation
        return weight, self.layers[0].bias - weight @ self.mean

    def forward(self, cues):
        values = nn.functional.linear(cues, *self.first_layer())
        for layer in self.layers[1:]:
            values = layer(values.relu())
        return values


def _weights(networks):
    weights = {}
    for name, network in networks.items():
        for index, layer in enumerate([network.first_layer(), *((one.weight, one.bias) for one in network.layers[1:])]):
            weights[f"{name}/weight{index}"], weights[f"{name}/bias{index}"] = (
                v.detach().numpy().copy() for v in layer
            )
    return weights
