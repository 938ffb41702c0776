"""Fit the weights of Follow: `python -m scripts.fit_follow CLIP.npz...`.

Each round follows things with the weights so far, notes the cues and the truth of some pixels, and fits again on the
latest rounds. So the weights learn to mend the mistakes that they themselves lead to (Ross, Gordon and Bagnell 2011).
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from sklearn.neural_network import MLPClassifier, MLPRegressor

from napari_spacetime.annotation.following.model import WEIGHTS, Model, Perceptron, load_model, save_model
from scripts.fit_follow import cells, clips, rehearsals

PARTS = {
    "follow": (rehearsals.following, ("first", "second", "confidence")),
    "prompt": (rehearsals.prompting, ("prompt", "prompt again", "prompt confidence")),
}
"""How each part is rehearsed, and its stages: two predictions on a pixel, and the confidence in a mask."""
HIDDEN = {
    stage: sizes
    for _, stages in PARTS.values()
    for stage, sizes in zip(stages, [(32, 16), (48, 24), (16,)], strict=True)
}
ROUNDS_KEPT = 6


def first_guess(stages: tuple[str, ...]) -> Model:
    """Weights that keep the expected mask as it is, and are always sure."""
    carry = Perceptron(["mask"], [np.float32([[6]])], [np.float32([0])])
    return dict(
        zip(stages, (carry, carry, Perceptron(["sureness"], [np.float32([[0]])], [np.float32([1])])), strict=True)
    )


def fit(name: str, rows: list, old: Perceptron, epochs: int, random: np.random.Generator) -> Perceptron:
    """Fit one stage, starting from the `old` weights where their layers match."""
    names = rows[-1][0]
    table, truth, weight = (np.concatenate([row[i] for row in rows]) for i in (1, 2, 3))
    options = {"hidden_layer_sizes": HIDDEN[name], "random_state": 0}
    if name.endswith("confidence"):
        learner, epochs, extra = MLPRegressor(alpha=0.03, batch_size=128, **options), 10 * epochs, {}
        truth = truth.astype(np.float32)
    else:
        learner, extra = (
            MLPClassifier(alpha=0.02, batch_size=1024, shuffle=False, **options),
            {"classes": [False, True]},
        )
    order = random.permutation(len(table))
    table, truth, weight = table[order], truth[order], weight[order].astype(np.float32)
    learner.partial_fit(table[:1024], truth[:1024], **extra)
    if tuple(len(offsets) for offsets in old.offsets[:-1]) == HIDDEN[name]:
        known = dict(zip(old.cues, old.weights[0], strict=True))
        first = np.array([known.get(cue, 0 * old.weights[0][0]) for cue in names])
        for target, source in zip(
            [*learner.coefs_, *learner.intercepts_], [first, *old.weights[1:], *old.offsets], strict=True
        ):
            target[...] = source
    for rate in np.geomspace(4e-3, 3e-4, epochs):
        learner._optimizer.learning_rate_init = rate  # scikit-learn has no schedule for Adam
        learner.partial_fit(table, truth, sample_weight=weight)
    print(f"  {name}: {len(table)} rows, loss {learner.loss_:.4f}")
    return Perceptron(
        names, *([layer.astype(np.float32) for layer in part] for part in (learner.coefs_, learner.intercepts_))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", nargs="+", type=Path, help=clips.read_footage.__doc__)
    parser.add_argument("--part", choices=PARTS, default="follow", help="following, or selecting by a click or a box")
    parser.add_argument("--start", type=Path, help="weights to carry on from")
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--examples", type=int, default=100, help="in each round")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    random, library = np.random.default_rng(args.seed), [clips.read_footage(path) for path in args.clips]
    (rehearse, stages), model, rounds = PARTS[args.part], load_model(args.start) if args.start else {}, []
    fresh = stages[0] not in model
    model = first_guess(stages) | model
    odds = np.array(
        [(2 if one.single else 1) * (1.5 if np.ptp(one.stack[0], axis=-1).mean() > 3 else 1) for one in library]
    )
    makers = {
        "cut": lambda: clips.cut(random, library[random.choice(len(library), p=odds / odds.sum())]),
        "pasted": lambda: clips.pasted(random, library),
        "drawn": lambda: cells.drawn(random),
    }
    for done in range(args.rounds):
        notes: rehearsals.Notes = defaultdict(list)
        overlaps, began = defaultdict(list), time.process_time()
        for kind in np.resize(["cut", "pasted", "drawn", "cut", "pasted", "drawn", "pasted"], args.examples):
            overlaps[kind] += rehearse(makers[kind](), model, notes, random)
        print(
            f"Round {done + 1}:",
            ", ".join(f"{kind} {np.mean(values):.3f} of {len(values)}" for kind, values in overlaps.items()),
            f"in {time.process_time() - began:.0f} s",
        )
        # The first round's context comes from the first guess, and would mislead.
        rounds = [*rounds[-ROUNDS_KEPT + 1 :], notes] if done > 1 or not fresh else [notes]
        fitted = {
            name: fit(name, [row for kept in rounds for row in kept[name]], model[name], 6, random) for name in stages
        }
        model |= fitted if done or not fresh else fitted | {stages[1]: fitted[stages[0]]}
        save_model(model, args.out)
        print(f"  {time.process_time() - began:.0f} s in all", flush=True)


if __name__ == "__main__":
    main()
