"""Figs. 3, 6, 7 and 8 of the grouping paper: its method on the whole samples, beside the default."""

from matplotlib import colormaps
from matplotlib.figure import Figure
from skimage.color import label2rgb

import napari_spacetime as st
from napari_spacetime import scenes
from scripts.pages import DOCS, IMAGES, fill, table

FIGURES = {"three_structures": 3, "turntable": 6, "flounder": 7, "currents": 8}
METHODS = {
    "Published, threshold 0.05": {"preset": "paper"},
    "Published, threshold 0.1": {"preset": "paper", "merge_threshold": 0.1},
    "Default": {},
}
SHOWN = {"flounder": (0.1, 0.7)}
"""How far into a clip its frames are shown, if not halfway. The fish is at rest, and then swims."""


def main() -> None:
    """Write docs/images/paper.png and the first table of docs/methods/paper.md."""
    pictures, cells = [], []
    for name, number in FIGURES.items():
        scene = scenes.make(name)
        found = [st.group(scene.clip, **settings) for settings in METHODS.values()]
        scores = (f"{st.score(one, scene.truth).summary['ari']:.2f} ({len(one.regions)})" for one in found)
        cells.append((number, f"`{name}`", len(scene.stack), *scores))
        for share in SHOWN.get(name, (0.5,)):
            t = int(share * len(scene.stack))
            labels = [scene.truth[t], *(one.labels[t] for one in found)]
            coloured = [label2rgb(frame, colors=colormaps["tab20"].colors) for frame in labels]
            pictures.append((f"Fig. {number}, frame {t}", [scene.stack[t], *coloured]))

    figure = Figure((12, 1.85 * len(pictures)), layout="constrained")
    places = figure.subplots(len(pictures), 2 + len(METHODS), subplot_kw={"xticks": [], "yticks": []})
    for row, (title, frames) in zip(places, pictures, strict=True):
        row[0].set_ylabel(title)
        for place, frame in zip(row, frames, strict=True):
            place.imshow(frame, cmap="gray", interpolation="nearest")
    for place, title in zip(places[0], ["Input", "Truth", *METHODS], strict=True):
        place.set_title(title)
    figure.savefig(IMAGES / "paper.png", dpi=75)
    fill(DOCS / "methods/paper.md", "figures", table(["Fig.", "Sample", "Frames", *METHODS], cells))
