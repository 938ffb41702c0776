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
_FIRST_SHARES, _FINISH_SHARES = (0.58, 0.29, 0.13), (0.46, 0.41, 0.13)
"""Of the examples: generated scenes, laboratory clips and ordinary video."""
_NEWCOMER = 1.5
"""How much more often a clip or a scene that the first fit lacked is drawn afterwards."""


def report(text: str) -> None:
    """Print a line with the time."""
    print(time.strftime("%H:%M:%S"), text, flush=True)


def _arguments(words: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python scripts/run.py fit", description=__doc__)
    parser.add_argument("clips", type=Path, help="the folder of the labelled clips")
    parser.add_argument("--sources", type=Path, default=SOURCES, help="the list of those clips")
    parser.add_argument("--work", type=Path, default=Path("build/fit"), help="keeps the examples and the fit's state")
    parser.add_argument("--output", type=Path, default=FOLDER, help="gets the network and its card")
    parser.add_argument("--scenes", type=int, nargs=3, default=(7500, 1500, 1500), help="of each mixture; 1 MB each")
    parser.add_argument("--variations", type=int, default=50, help="of the real clips of a source of weight 1")
    parser.add_argument(
        "--steps", type=int, nargs=2, default=(20000, 24000), help="of the first fit and of each finish"
    )
    parser.add_argument("--left-out", default=_LEFT_OUT, help="families of clips")
    return parser.parse_args(words)


def _sources(
    scenes: Files, real: Sequence[tuple[Recording, Path]], shares: tuple[float, ...], newcomers: Sequence[str] = ()
) -> Files:
    """All files of one fit. Both the `scenes` and the `real` clips have weights among themselves."""
    weights = [clip.source["weight"] * (_NEWCOMER if clip.source["family"] in newcomers else 1) for clip, _ in real]
    weighted = [(file, weight, clip.laboratory) for (clip, file), weight in zip(real, weights, strict=True)]
    files = [(file, shares[0] * count / sum(n for _, n in scenes)) for file, count in scenes]
    for laboratory, share in ((True, shares[1]), (False, shares[2])):
        total = sum(weight for _, weight, kind in weighted if kind == laboratory)
        files += [(file, share * weight / total) for file, weight, kind in weighted if kind == laboratory]
    return files


def _fit(path: Path, start: Path | None, files: Files, steps: int) -> None:
    torch.set_num_threads(1)  # a network this small gains little from a second
    model = training.train(path, start, [(examples.load(file), share) for file, share in files], steps, report)
    model.export(path.with_suffix(".onnx"))


def _varied(
    chosen: argparse.Namespace, clips: Sequence[Recording], batch: int, pool: Executor
) -> list[tuple[Recording, Path]]:
    """Each clip with a file of its variations. Each `batch` has others."""
    report("Varying the real clips")
    counts = [max(round(chosen.variations * clip.source["weight"]), 2) for clip in clips]
    seeds = [range(batch * count, (batch + 1) * count) for count in counts]
    return list(zip(clips, pool.map(partial(examples.real_examples, chosen.work), clips, seeds), strict=True))


def _generated(chosen: argparse.Namespace, mixture: str, pool: Executor) -> Files:
    """The files of one mixture of scenes, each weighted by their number."""
    at = list(generated.MIXTURES).index(mixture)
    every = range(sum(chosen.scenes[:at]), sum(chosen.scenes[: at + 1]))
    report(f"Generating {len(every)} {mixture} scenes")
    seeds = [every[start : start + _SCENES_IN_FILE] for start in range(0, len(every), _SCENES_IN_FILE)]
    return list(
        zip(pool.map(partial(examples.generated_examples, chosen.work, mixture), seeds), map(len, seeds), strict=True)
    )


def main(words: Sequence[str] | None = None) -> None:
    """Run the whole fit, in two processes."""
    chosen = _arguments(words)
    clips, work, left_out = recordings(chosen.clips, chosen.sources), chosen.work, chosen.left_out.split(",")
    work.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(2, get_context("spawn"), cv2.setNumThreads, (1,)) as pool:
        real = _varied(chosen, clips, 0, pool)
        scenes = _generated(chosen, "realistic", pool) + _generated(chosen, "plain", pool)
        first, finishes = work / "first.pt", [work / "left_out.pt", work / "all.pt"]

        def kept() -> list[tuple[Recording, Path]]:
            return [(clip, file) for clip, file in real if clip.source["family"] not in left_out]

        pool.submit(_fit, first, None, _sources(scenes, kept(), _FIRST_SHARES), chosen.steps[0]).result()
        real += _varied(chosen, clips, 1, pool)
        scenes += [(file, _NEWCOMER * count) for file, count in _generated(chosen, "confusing", pool)]
        sources = _sources(scenes, kept(), _FINISH_SHARES), _sources(scenes, real, _FINISH_SHARES, left_out)
        list(pool.map(_fit, finishes, [first] * 2, sources, [chosen.steps[1]] * 2))
    report("Scoring the clips that were left out")
    networks = {"Left out": finishes[0].with_suffix(".onnx"), "Fitted": finishes[1].with_suffix(".onnx")}
    text = card(chosen, clips, networks)
    shutil.copyfile(networks["Fitted"], chosen.output / "network.onnx")
    (chosen.output / "card.md").write_text(text, "utf-8")
    report(f"Wrote the network and its card to {chosen.output}")
