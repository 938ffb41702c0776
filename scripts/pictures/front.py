"""The README's picture: two generated clips on which a threshold fails, and what the defaults find in them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import ndimage as ndi
from skimage.filters import threshold_otsu
from skimage.segmentation import find_boundaries

import napari_spacetime as st
from napari_spacetime.io.showing.colours import label_colours
from napari_spacetime.io.showing.tracks import Tree
from napari_spacetime.scenes.canvas import Canvas
from scripts.pages import IMAGES

_CELL_FRAMES, _FOUNDERS, _CYCLE, _RADIUS = 80, 6, 44, 21
_MITOSIS = 3
"""Frames for which a cell is small and bright, before it divides and after."""
_BEAT_FRAMES, _BEAT_FPS, _PERIOD = 150, 30, 24


@dataclass
class Cell:
    """A disc that grows until it divides, and gives way to its neighbours."""

    place: np.ndarray
    age: int
    cycle: int
    light: float
    grain: np.ndarray

    @property
    def condensed(self) -> float:
        """1 at its birth and its division, and 0 for most of its life."""
        return max(1 - min(self.age, self.cycle - self.age) / _MITOSIS, 0)

    @property
    def radius(self) -> float:
        """Its area doubles in a cycle."""
        return _RADIUS * 2 ** (0.5 * (self.age / self.cycle - 1)) * (1 - 0.15 * self.condensed)


def _lives(canvas: Canvas) -> Iterator[list[Cell]]:
    rng, middle = canvas.rng, np.array([120, 160])

    def born(place: np.ndarray, age: int, light: float) -> Cell:
        return Cell(place, age, int(_CYCLE * rng.uniform(0.9, 1.4)), light * rng.uniform(0.9, 1.1), canvas.grain(5))

    ages = np.linspace(_MITOSIS, 0.7 * _CYCLE, _FOUNDERS).astype(int)
    cells = [born(middle + rng.normal(0, (20, 40)), age, rng.uniform(400, 600)) for age in ages]
    for _ in range(_CELL_FRAMES):
        for mother in [cell for cell in cells if cell.age == cell.cycle]:
            apart = 0.7 * mother.radius * np.sin(rng.uniform(0, 7) + np.array([0, np.pi / 2]))
            cells = [cell for cell in cells if cell is not mother]
            cells += [born(mother.place + side * apart, 0, mother.light) for side in (-1, 1)]
        places, radii = np.array([cell.place for cell in cells]), np.array([cell.radius for cell in cells])
        places += rng.normal(0, 0.8, places.shape) + (middle - places) * (0.03, 0.012)
        for _ in range(6):
            offsets = places[:, None] - places
            distances = np.linalg.norm(offsets, axis=2) + 1e-9
            overlaps = (0.9 * (radii[:, None] + radii) - distances).clip(0)
            places += 0.25 * (offsets * (overlaps / distances)[..., None]).sum(1)
        for cell, place in zip(cells, places, strict=True):
            cell.place, cell.age = place, cell.age + 1
        yield cells


def colony(seed: int = 0) -> np.ndarray:
    """Fluorescent cells that divide, and stay pressed together."""
    canvas = Canvas(seed, 1)

    def picture(cells: list[Cell]) -> np.ndarray:
        depths = np.array(
            [cell.radius - np.hypot(canvas.y - cell.place[0], canvas.x - cell.place[1]) for cell in cells]
        )
        grains = np.array([np.roll(cell.grain, np.rint(cell.place).astype(int), (0, 1)) for cell in cells])
        lights = np.array([cell.light * (1 + 0.5 * cell.condensed) for cell in cells])
        owner, depth = depths.argmax(0), depths.max(0)
        grain = np.take_along_axis(grains, owner[None], 0)[0]
        return 60 + canvas.inside(depth) * lights[owner] * (0.6 + 0.4 * (depth / 8).clip(0, 1)) * (1 + 0.1 * grain)

    return canvas.count_photons(map(picture, _lives(canvas)), _CELL_FRAMES)


def muscle(seed: int = 0) -> np.ndarray:
    """A sheet of muscle that looks the same everywhere, and of which one patch twitches."""
    canvas = Canvas(seed, 1)
    fibres = 2000 * (1 + 0.12 * canvas.grain(7, 2.5) + 0.04 * canvas.pink())
    patch = ndi.gaussian_filter(canvas.oval(120, 150, 62, 92, ragged=0.2), 3)
    strain, places = patch * [(canvas.y - 120) / 90, (canvas.x - 60) / 70], np.indices(canvas.shape, np.float32)
    squeeze = np.exp(-(((np.arange(_BEAT_FRAMES) % _PERIOD - _PERIOD / 2) / 3.5) ** 2))
    pictures = (ndi.map_coordinates(fibres, places + now * strain, order=1, mode="nearest") for now in squeeze)
    return canvas.count_photons(pictures, _BEAT_FRAMES)


def _show(axes: Axes, title: str, frame: np.ndarray, labels: np.ndarray | None = None) -> None:
    picture = colormaps["gray"]((frame - frame.min()) / np.ptp(frame))[..., :3]
    if labels is not None:
        cover = ((labels > 0) * np.where(find_boundaries(labels, mode="inner"), 1, 0.5))[..., None]
        picture += cover * (label_colours(labels)[..., :3] / 255 - picture)
    axes.imshow(picture)
    axes.set_title(title)
    axes.set_axis_off()


def _row(places: np.ndarray, title: str, stack: np.ndarray, t: int, fps: float | None = None) -> st.Grouping:
    """The frame `t`, its threshold, and what Grouping finds alive."""
    grouping, smooth = st.group(stack, fps=fps), ndi.gaussian_filter(stack[t].astype(float), 1)
    alive = grouping.regions.label[grouping.regions.alive]
    _show(places[0], title, stack[t])
    _show(places[1], "Otsu's threshold", stack[t], ndi.label(smooth > threshold_otsu(smooth))[0])
    _show(places[2], "Grouping", stack[t], grouping.labels[t] * np.isin(grouping.labels[t], alive))
    return grouping


def main() -> None:
    """Write docs/images/front.png."""
    figure = Figure((12.5, 5.6), layout="constrained")
    above, below = figure.subplots(2, 4)
    lineage = _row(above, "Cells that touch and divide", colony(), _CELL_FRAMES - 1).lineage
    Tree(lineage.assign(frames=lineage.last_frame - lineage.first_frame + 1)).draw(above[3])
    for axes in above[:3]:
        axes.set(xlim=(48, 252), ylim=(194, 41))  # the rest is empty
    above[3].set_title("Their lineage")

    grouping = _row(below, "Muscle, of which a patch beats", stack := muscle(), 0, _BEAT_FPS)
    measured = st.measure(stack, grouping, fps=_BEAT_FPS)
    largest = measured.summary.loc[measured.summary.area.idxmax()]
    trace = measured.trace(largest.label)
    below[3].plot(trace.seconds, trace.displacement, color="0.2")
    below[3].set(title=f"Its {largest.rate:.2f} beats a second", xlabel="seconds", ylabel="displacement (px)")
    for axes in above[3], below[3]:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(IMAGES / "front.png", dpi=90)
