"""Calibrated 16-bit scenes with shot noise and a camera offset."""

from collections.abc import Iterator

import numpy as np

from napari_spacetime.core.clip import Clip, Geometry
from napari_spacetime.scenes.canvas import Canvas
from napari_spacetime.scenes.scene import Scene
from napari_spacetime.scenes.staging import Prop, Stage

BEAT_HERTZ = 12.0
_CILIA_FPS = 100.0
_CELLS = 7


def cilia(canvas: Canvas, frames: int) -> Scene:
    """A fringe that beats at 12 Hz on still tissue, and the fluid that it drives at 25 µm/s."""
    height = 150 + 14 * np.sin(canvas.x / 55 + canvas.rng.uniform(0, 7)) - canvas.y
    tissue, fringe = canvas.inside(-height), canvas.inside(38 - height)
    tone, joint = canvas.pebbles(34)
    cells = 0.06 * tone - 0.4 * np.exp(-joint / 1.5) - 0.3 / (1 + np.exp(11 - joint)) + 0.09 * canvas.grain(5)
    specks = 0.07 * canvas.grain(6) - 0.4 * (canvas.grain(10) - 1.6).clip(0)
    hairs, stroke = canvas.grain(12, 0.4), canvas.grain(12, 0.4)

    def pictures() -> Iterator[np.ndarray]:
        for t in range(frames):
            phase = 2 * np.pi * BEAT_HERTZ * t / _CILIA_FPS
            view = canvas.layer(1).paint(canvas.everywhere, [2600], np.roll(specks, t, 1))
            view.paint(fringe, [2150], 0.17 * (hairs * np.cos(phase) + stroke * np.sin(phase)))
            yield view.paint(tissue, [1800], cells).colour

    regions = (1 + (fringe > 0.5) + (tissue > 0.5)).astype(np.uint8)
    clip = Clip(canvas.count_photons(pictures(), frames), Geometry(_CILIA_FPS, (0.25, 0.25), "micrometer"))
    return Scene(clip, regions[None].repeat(frames, 0), ("flowing fluid", "beating cilia", "tissue"))


def settling_cells(canvas: Canvas, frames: int) -> Scene:
    """Fluorescent cells land on a slide, and some leave again, while the light fades by a fifth."""
    rng, grain = canvas.rng, canvas.grain(5)
    glow = 1 - ((canvas.y - 120) ** 2 + (canvas.x - 160) ** 2) / 150_000
    slide = canvas.layer(1).paint(canvas.everywhere, [300], glow - 1 + 0.05 * canvas.pink())
    places, arrivals = rng.permutation(12)[:_CELLS], np.linspace(0.1, 0.62, _CELLS)
    props = []
    for number, (place, arrives) in enumerate(zip(places, arrivals, strict=True)):
        y, x = np.multiply(divmod(place, 4), 76) + rng.uniform(30, 60, 2)
        body = canvas.oval(y, x, rng.uniform(9, 15), rng.uniform(9, 15), ragged=0.15)
        cell = canvas.layer(1).paint(body, [rng.uniform(750, 1050)], 0.1 * grain)
        cell.paint(canvas.oval(y, x, 4, 4.5), [1500], 0.08 * grain)
        props.append(Prop(f"cell {number + 1}", cell, arrives, 1.0 if number % 2 == 0 else arrives + 0.3))
    stage = Stage(slide.colour, props, frames)
    fading = (picture * (1 - 0.2 * t / frames) for t, picture in enumerate(stage.pictures(lambda t: [])))
    clip = Clip(canvas.count_photons(fading, frames), Geometry(2.0, (0.65, 0.65), "micrometer"))
    return Scene(clip, stage.visible, stage.names, stage.masks, stage.present, stage.foreground)
