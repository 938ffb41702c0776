"""The network's card: what it is, what it was fitted to, and how it does on clips that were left out."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from napari_spacetime.grouping.pixels import network
from scripts.fit_grouping import generated, scores
from scripts.fit_grouping.network import Network
from scripts.fit_grouping.real import Recording
from scripts.pages import table

_TEXT = """\
# Grouping's network

`network.onnx` is a U-Net of {weights:,} weights. For each pixel it gives the odds of belonging to a single thing or to
a living area, and the clearance from other things. `python scripts/run.py fit` wrote it and this card, with
`--scenes {scenes[0]} {scenes[1]} {scenes[2]} --variations {variations} --steps {steps[0]} {steps[1]}`.

## Scores

At the default settings, on the families that were left out of one fit. *Left out* is that fit's network, and tells how
the one that ships will do on new footage. *Fitted* is the one that ships, which saw these clips. *Threshold* is the
best of three by Otsu's method, chosen for each score with the truth in hand.

{means}

{clips}

## What it was fitted to

Generated scenes of these kinds: {kinds}.

Real clips, each at other sizes and paces and with other faults. None of them is a part of this package.

{sources}
"""


def _scores(clips: Sequence[Recording], networks: dict[str, Path]) -> pd.DataFrame:
    found, shipped = {"Threshold": [scores.threshold_scores(clip) for clip in clips]}, network.PATH
    for column, network.PATH in networks.items():
        found[column] = [scores.grouping_scores(clip) for clip in clips]
    network.PATH = shipped
    rows = [
        (score, clip.name, *(found[column][k][score] for column in (*networks, "Threshold")))
        for k, clip in enumerate(clips)
        for score in found["Threshold"][k]
    ]
    return pd.DataFrame(rows, columns=["Score", "Clip", *networks, "Threshold"]).sort_values(["Score", "Clip"])


def _markdown(frame: pd.DataFrame) -> str:
    return table(list(frame), frame.map(lambda cell: f"{cell:.2f}" if isinstance(cell, float) else cell).to_numpy())


def card(chosen: argparse.Namespace, clips: Sequence[Recording], networks: dict[str, Path]) -> str:
    """Its text. `networks` has the file of each column of scores."""
    left_out = chosen.left_out.split(",")
    by_clip = _scores([clip for clip in clips if clip.source["family"] in left_out], networks)
    means = by_clip.groupby("Score").agg({"Clip": "size", **dict.fromkeys(by_clip.columns[2:], "mean")})
    sources = pd.DataFrame([clip.source for clip in clips]).groupby(["family", "source", "terms", "labels"], sort=False)
    return _TEXT.format(
        scenes=chosen.scenes,
        variations=chosen.variations,
        steps=chosen.steps,
        clips=_markdown(by_clip),
        sources=_markdown(sources.size().reset_index(name="clips").rename(columns=str.capitalize)),
        weights=sum(weights.numel() for weights in Network().parameters()),
        means=_markdown(means.rename(columns={"Clip": "Clips"}).reset_index()),
        kinds=", ".join(dict.fromkeys(kind.__name__ for mixture in generated.MIXTURES.values() for kind in mixture)),
    )
