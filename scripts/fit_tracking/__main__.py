"""Fit the weights of tracking: `python -m scripts.fit_tracking --clips FOLDER`.

With `--leave-out FAMILY...` it fits without those families, and only prints its scores.
"""

import argparse
from pathlib import Path

import numpy as np

from napari_spacetime.tracking import odds
from napari_spacetime.tracking.events import DIVIDES, find_events

from . import lives, real
from .flaws import random_flaws, spoil
from .training import fit


def generated(family, count, rng):
    scenes = (lives.generate(family, rng) for _ in range(count))
    examples = (spoil(scene, rng, **random_flaws(rng)) for scene in scenes if len(scene.things) > 10)
    return [example for example in examples if len(example.earlier) > 3]


def report(name, examples, weights):
    """Print the share of spots whose origin is wrong, and the F1 of divisions."""
    wrong, counts = [], np.zeros(3, int)
    for example in examples:
        events, count = find_events(example.spots, weights), len(example.spots.frame)
        linked, (one, *two), (joined, *parts) = np.flatnonzero(events.behind >= 0), events.forks, events.joins
        keys = np.r_[events.behind[linked], one, one, *parts] * count + np.r_[linked, *two, joined, joined]
        wrong.append(len(np.unique(np.setxor1d(keys, example.earlier * count + example.later) % count)) / count)
        true, _, reason = example.truth(events.forks, "fork")
        claimed = events.fork_reasons[DIVIDES] > 0.5
        real_ones = np.count_nonzero(np.bincount(example.earlier[example.divides]) == 2)
        counts += np.count_nonzero(claimed & true & (reason == DIVIDES)), real_ones, claimed.sum()
    score = 2 * counts[0] / max(counts[1:].sum(), 1)
    print(f"{name:24} {np.mean(wrong):.2%} wrong; division F1 {score:.2f} (right, true, claimed: {counts})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=Path, help="the folder of real recordings")
    parser.add_argument("--leave-out", nargs="+", default=[], choices=[*lives.FAMILIES, *real.FAMILIES])
    parser.add_argument("--scenes", type=int, default=170, help="generated scenes of each family")
    parser.add_argument("--output", type=Path, help="where the weights go, if not into the package")
    parser.add_argument("--epochs", type=int, default=8)
    args, rng = parser.parse_args(), np.random.default_rng(0)
    recordings = {
        family: [real.load(args.clips, name) for name in names] for family, names in real.FAMILIES.items() if args.clips
    }
    examples = [
        one for family in lives.FAMILIES if family not in args.leave_out for one in generated(family, args.scenes, rng)
    ]
    for family in [family for family in recordings if family not in args.leave_out]:
        for recording in recordings[family] * (args.scenes // 20):
            examples.append(spoil(real.excerpt(recording, rng), rng, **random_flaws(rng)))
    weights = fit(examples, args.epochs, rng)
    if args.output or not args.leave_out:
        np.savez(args.output or Path(odds.__file__).with_name("weights.npz"), **weights)
    rng = np.random.default_rng(1)
    scored = args.leave_out or [*lives.FAMILIES, *recordings]
    for family in filter(scored.__contains__, lives.FAMILIES):
        report(family, generated(family, 40, rng), weights)
    for family in filter(scored.__contains__, recordings):
        clips = recordings[family]
        trials = [
            (real.thinned(clip, every), missed) for clip in clips for every, missed in ((1, 0), (1, 0.05), (3, 0))
        ]
        report(family, [spoil(clip, rng, missed=missed) for clip, missed in trials], weights)


if __name__ == "__main__":
    main()
