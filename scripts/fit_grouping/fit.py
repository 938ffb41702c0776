"""Fit Grouping's network, and write it and its card. Run again with the same arguments, it goes on where it stopped.

The network is first fitted to generated scenes and to the real clips that are not left out. That fit is then finished
twice, in the same number of steps: with all clips, for the network that ships, and without those left out, for the
network whose scores on them tell how the first will do on new footage.
"""

import argparse
import shutil
import time
from collections.abc import Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import cv2
import torch

from napari_spacetime.grouping.pixels.network import FOLDER
from scripts.fit_grouping import examples, generated, training
from scripts.fit_grouping.card import card
from scripts.fit_grouping.real import SOURCES, Recording, recordings

Files = list[tuple[Path, float]]
"""Files of examples, each with its share."""

_LEFT_OUT = "glioma,nuclei_stem,cell_sheet,bacteria_colony,paramecia,worms,zebrafish,bms,segtrack"
"""A quarter of the families, with some of each sort: cells, areas, animals and video."""
_SCENES_IN_FILE = 250
_GENERATED, _LABORATORY, _VIDEO = 0.58, 0.29, 0.13
"""The shares of the examples."""
_NEWCOMER = 1.5
"""How much more often a clip that was left out at first is drawn afterwards."""


def report(text: str) -> None:
    """Print a line with the time."""
    print(time.strftime("%H:%M:%S"), text, flush=True)


def _arguments(words: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python scripts/run.py fit", description=__doc__)
    parser.add_argument("clips", type=Path, help="the folder of the labelled clips")
    parser.add_argument("--sources", type=Path, default=SOURCES, help="the list of those clips")
    parser.add_argument("--work", type=Path, default=Path("build/fit"), help="keeps the examples and the fit's state")
    parser.add_argument("--output", type=Path, default=FOLDER, help="gets the network and its card")
    parser.add_argument("--scenes", type=int, nargs=2, default=(7500, 1500), help="realistic and plain; 1 MB each")
    parser.add_argument("--variations", type=int, default=50, help="of the real clips of a source of weight 1")
    parser.add_argument(
        "--steps", type=int, nargs=2, default=(26000, 18000), help="of the first fit and of each finish"
    )
    parser.add_argument("--left-out", default=_LEFT_OUT, help="families of clips")
    return parser.parse_args(words)


def _shares(clips: Sequence[Recording], newcomers: Sequence[str] = ()) -> list[float]:
    """Each clip's share of the examples."""
    weights = [clip.source["weight"] * (_NEWCOMER if clip.source["family"] in newcomers else 1) for clip in clips]
    weighted = list(zip(clips, weights, strict=True))
    totals = {kind: sum(w for clip, w in weighted if clip.laboratory == kind) for kind in (True, False)}
    return [(_LABORATORY if clip.laboratory else _VIDEO) * w / totals[clip.laboratory] for clip, w in weighted]


def _fit(path: Path, start: Path | None, files: Files, steps: int) -> None:
    torch.set_num_threads(1)  # a network this small gains little from a second
    model = training.train(path, start, [(examples.load(file), share) for file, share in files], steps, report)
    model.export(path.with_suffix(".onnx"))


def _examples(chosen: argparse.Namespace, clips: Sequence[Recording], pool: Executor) -> tuple[list[Path], Files]:
    """The files of the real `clips`, and those of the generated scenes with their shares."""
    report("Varying the real clips")
    variations = [max(round(chosen.variations * clip.source["weight"]), 2) for clip in clips]
    real, scenes, first = list(pool.map(partial(examples.real_examples, chosen.work), clips, variations)), [], 0
    for mixture, count in zip(generated.MIXTURES, chosen.scenes, strict=True):
        report(f"Generating {count} {mixture} scenes")
        seeds = [range(first + at, first + min(at + _SCENES_IN_FILE, count)) for at in range(0, count, _SCENES_IN_FILE)]
        files = pool.map(partial(examples.generated_examples, chosen.work, mixture), seeds)
        scenes += [(file, _GENERATED * len(some) / sum(chosen.scenes)) for file, some in zip(files, seeds, strict=True)]
        first += count
    return real, scenes


def main(words: Sequence[str] | None = None) -> None:
    """Run the whole fit, in two processes."""
    chosen = _arguments(words)
    clips, work, left_out = recordings(chosen.clips, chosen.sources), chosen.work, chosen.left_out.split(",")
    work.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(2, get_context("spawn"), cv2.setNumThreads, (1,)) as pool:
        real, scenes = _examples(chosen, clips, pool)
        kept = [k for k, clip in enumerate(clips) if clip.source["family"] not in left_out]
        without = scenes + list(zip([real[k] for k in kept], _shares([clips[k] for k in kept]), strict=True))
        everything = scenes + list(zip(real, _shares(clips, left_out), strict=True))
        first, finishes = work / "first.pt", [work / "left_out.pt", work / "all.pt"]
        pool.submit(_fit, first, None, without, chosen.steps[0]).result()
        list(pool.map(_fit, finishes, [first] * 2, [without, everything], [chosen.steps[1]] * 2))
    report("Scoring the clips that were left out")
    networks = {"Left out": finishes[0].with_suffix(".onnx"), "Fitted": finishes[1].with_suffix(".onnx")}
    text = card(chosen, clips, networks)
    shutil.copyfile(networks["Fitted"], chosen.output / "network.onnx")
    (chosen.output / "card.md").write_text(text, "utf-8")
    report(f"Wrote the network and its card to {chosen.output}")
