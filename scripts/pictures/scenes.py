"""The sample scenes beside what the tools make of them at default settings."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from skimage.color import label2rgb

import napari_spacetime as st
from napari_spacetime import scenes
from scripts.pages import IMAGES

SHOWN = ("garden", "cilia", "flounder", "room", "settling_cells")


def main() -> None:
    """Write docs/images/scenes.png."""
    figure = Figure((12, 4), layout="constrained")
    for name, (above, below) in zip(SHOWN, figure.subplots(2, len(SHOWN)).T, strict=True):
        scene, tool = scenes.make(name), scenes.SAMPLES[name].tool
        labels = st.group(scene.clip).labels if tool == "grouping" else st.discover(scene.clip).visible
        middle = len(scene.stack) // 2
        above.imshow(scene.stack[middle], cmap="gray")
        below.imshow(label2rgb(np.asarray(labels[middle]), colors=colormaps["tab10"].colors, bg_color=(0.9,) * 3))
        above.set_title(name)
        below.set_title(tool.capitalize())
        above.set_axis_off()
        below.set_axis_off()
    figure.savefig(IMAGES / "scenes.png", dpi=85)
