"""Refit every fitted value of Grouping, and print its scores on families of clips that a fit left out.

The network is first fitted to generated scenes alone. Then, for each fold, it and the constants are fitted further to
the other folds' real clips, and scored on that fold's. Last they are fitted to all clips, and written to the package.
"""

import argparse
import copy
import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from napari_spacetime.grouping import fitted
from scripts.fit_grouping import constants, examples, training
from scripts.fit_grouping.real import Recording, recordings

PACKAGE = Path(fitted.__file__).parent
_SCENES_IN_FILE = 300
_FIRST_RATE, _LATER_RATE = 0.015, 0.007
_GENERATED, _LABORATORY, _VIDEO = 0.5, 0.25, 0.25
"""The shares of the examples."""

report = partial(print, flush=True)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python scripts/run.py fit", description=__doc__)
    parser.add_argument(
        "clips", type=Path, help="a folder of labelled clips, as scripts/fit_grouping/real.py describes"
    )
    parser.add_argument("--work", type=Path, default=Path("build/fit"), help="keeps examples and finished steps")
    parser.add_argument("--scenes", type=int, default=5400, help="generated scenes; each takes 1.4 MB")
    parser.add_argument("--steps", type=int, default=13000, help="on generated scenes alone")
    parser.add_argument("--later-steps", type=int, default=18000, help="with real clips")
    parser.add_argument("--trials", type=int, default=80, help="for each group of constants")
    parser.add_argument("--folds", nargs="*", help="the families of each, as a,b c,d; by default, two at random")
    return parser.parse_args()


def _network(path: Path, start: Path | None, sources: list[tuple[np.ndarray, float]], steps: int) -> None:
    """Fit the network unless `path` has it already, and make it the one that `group` uses."""
    model = training.Network()
    if not path.exists():
        torch.manual_seed(0)
        if start:
            model.load_state_dict(torch.load(start, weights_only=True))
        training.train(model, sources, steps, _LATER_RATE if start else _FIRST_RATE, report)
        torch.save(model.state_dict(), path)
    model.load_state_dict(torch.load(path, weights_only=True))
    model.save(path.with_suffix(".npz"))
    fitted.WEIGHTS.update(fitted.read_weights(path.with_suffix(".npz")))


def _real_sources(work: Path, clips: Sequence[Recording]) -> list[tuple[np.ndarray, float]]:
    """A family's share grows with the square root of its number of clips."""
    sources = []
    for laboratory, share in ((True, _LABORATORY), (False, _VIDEO)):
        chosen = [clip for clip in clips if clip.laboratory == laboratory]
        weights = np.array([sum(other.family == clip.family for other in chosen) ** -0.5 for clip in chosen])
        sources += zip((examples.real_examples(work, c) for c in chosen), share * weights / weights.sum(), strict=True)
    return sources


def _scores(clips: Sequence[Recording], column: str) -> list[tuple[str, str, str, float]]:
    return [
        (name, clip.name, column, score) for clip in clips for name, score in constants.grouped_scores(clip).items()
    ]


def main() -> None:
    """Run the whole fit."""
    chosen = _arguments()
    clips, work, first = recordings(chosen.clips), chosen.work, chosen.work / "generated.pt"
    work.mkdir(parents=True, exist_ok=True)
    seeds = [range(seed, seed + _SCENES_IN_FILE) for seed in range(0, chosen.scenes, _SCENES_IN_FILE)]
    generated = [(examples.generated_examples(work, some), _GENERATED / len(seeds)) for some in seeds]
    _network(first, None, generated, chosen.steps)
    rows, starting = _scores(clips, "generated scenes only"), copy.deepcopy(fitted.CONSTANTS)

    families = np.random.default_rng(0).permutation(sorted({clip.family for clip in clips})).tolist()
    folds = [families[::2], families[1::2]] if chosen.folds is None else [fold.split(",") for fold in chosen.folds]
    for number, left_out in enumerate([*folds, []], 1):
        report(f"Leaving out: {', '.join(left_out) or 'nothing'}")
        known = [clip for clip in clips if clip.family not in left_out]
        fitted.CONSTANTS.update(copy.deepcopy(starting))
        path = work / (f"fold{number}.pt" if left_out else "all.pt")
        _network(path, first, generated + _real_sources(work, known), chosen.later_steps)
        if chosen.trials:
            others = [stage for stage in fitted.CONSTANTS if stage not in constants.THING_STAGES]
            constants.search(constants.THING_STAGES, constants.things_objective(known), chosen.trials, report)
            constants.search(others, constants.fields_objective(known), chosen.trials, report)
        rows += _scores([c for c in clips if c.family in left_out] or clips, "left out" if left_out else "fitted")

    (PACKAGE / "network.npz").write_bytes((work / "all.npz").read_bytes())
    (PACKAGE / "constants.json").write_text(json.dumps(fitted.CONSTANTS, indent=1) + "\n")
    table = pd.DataFrame(rows, columns=["score", "clip", "fit", "value"])
    for index in (["score", "clip"], "score"):
        report(table.pivot_table("value", index, "fit").round(3).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
