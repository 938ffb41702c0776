"""Calibrated 16-bit scenes with shot noise and a camera offset."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage as ndi

from napari_spacetime.core.clip import Clip, Geometry
from napari_spacetime.scenes.canvas import HEIGHT, WIDTH, Canvas
from napari_spacetime.scenes.scene import Prop, Scene, Stage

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


def _grid_places(canvas: Canvas, spacing: float, scatter: float) -> np.ndarray:
    """(n, 2) places on a grid with a margin, each moved by up to `scatter`."""
    rows, columns = (np.arange(spacing * 0.75, side - spacing * 0.5, spacing) for side in (HEIGHT, WIDTH))
    places = np.stack(np.meshgrid(rows, columns, indexing="ij"), -1).reshape(-1, 2)
    return places + canvas.rng.uniform(-scatter, scatter, places.shape)


def nuclei(canvas: Canvas, frames: int) -> Scene:
    """Fifteen fluorescent nuclei, some dim and some bright, crawl at 0.04 to 0.1 µm/min, with a frame every 10 min."""
    rng, chromatin = canvas.rng, canvas.grain(5)
    places = _grid_places(canvas, 58, 8)
    count = len(places)
    sizes, lights = rng.uniform(7, 11, (count, 2)), np.geomspace(120, 900, count)[rng.permutation(count)]
    speeds, headings = rng.uniform(0.6, 1.5, count), rng.uniform(0, 2 * np.pi, count)
    turns = rng.choice([-1, 1], count) * speeds / rng.uniform(6, 10, count)  # circles that keep them apart
    ground, truth = 60 + 25 * canvas.x / WIDTH, np.ones((frames, *canvas.shape), np.uint8)

    def pictures() -> Iterator[np.ndarray]:
        for t in range(frames):
            angle, picture = headings + turns * t, ground.copy()
            now = places + (speeds / turns * [np.sin(angle), np.cos(angle)]).T
            for n, (place, size, light) in enumerate(zip(now, sizes, lights, strict=True)):
                body = canvas.oval(*place, *size)
                picture += (
                    body * light * (1 + 0.12 * np.roll(chromatin, np.rint(place * canvas.size).astype(int), (0, 1)))
                )
                truth[t][body > 0.5] = n + 2
            yield picture

    clip = Clip(canvas.count_photons(pictures(), frames), Geometry(1 / 600, (0.65, 0.65), "micrometer"))
    return Scene(clip, truth, ("medium", *(f"nucleus {n + 1}" for n in range(count))))


def heartbeat(canvas: Canvas, frames: int) -> Scene:
    """A strip of heart muscle twitches by under two pixels, about 1.25 times a second and a little irregularly."""
    rng, fibres = canvas.rng, canvas.grain(7, 2.5)
    dish = 3000 * (1 + 0.01 * canvas.pink())
    peaks = np.cumsum(rng.normal(24, 1.2, frames // 20 + 2)) - 12
    squeeze = np.exp(-(((np.arange(frames)[:, None] - peaks) / 3.5) ** 2)).sum(1)
    strip = canvas.oval(120, 160, 52, 125, ragged=0.05)
    muscle = strip * 1700 * (1 + 0.14 * fibres)
    places = np.indices(canvas.shape, np.float32)
    strain = np.array([-(canvas.y - 120) / 60, (canvas.x - 160) / 70])  # shorter and thicker

    def pictures() -> Iterator[np.ndarray]:
        for amount in squeeze:
            tissue, cover = (ndi.map_coordinates(p, places + amount * strain, order=1) for p in (muscle, strip))
            yield tissue + (1 - cover) * dish

    clip = Clip(canvas.count_photons(pictures(), frames), Geometry(30.0, (2.0, 2.0), "micrometer"))
    return Scene(clip, (1 + (strip > 0.5)).astype(np.uint8)[None].repeat(frames, 0), ("dish", "beating muscle"))


def calcium(canvas: Canvas, frames: int) -> Scene:
    """Twelve neurons in shot noise flash a few times each, by 80 to 200% of their light. Three more are silent."""
    rng, active = canvas.rng, 12
    places = rng.permutation(_grid_places(canvas, 58, 16))
    bodies = np.array([canvas.oval(y, x, rng.uniform(6, 9), rng.uniform(6, 9), ragged=0.1) for y, x in places])
    resting = 40 * (1 + 0.12 * canvas.pink()) + 25 * bodies.sum(0)
    since = np.arange(frames)[:, None, None] - rng.uniform(0.03, 0.95, (active, max(frames // 50, 1))) * frames
    glow = (np.exp(-since.clip(0) / 7) * (since >= 0)).sum(2) * rng.uniform(0.8, 2, active)
    pictures = (resting * (1 + np.tensordot(now, bodies[:active], 1)) for now in glow.astype(np.float32))
    clip = Clip(canvas.count_photons(pictures, frames), Geometry(10.0, (1.0, 1.0), "micrometer"))
    truth = 1 + np.tensordot(np.arange(1, active + 1), bodies[:active] > 0.5, 1).astype(np.uint8)
    return Scene(clip, truth[None].repeat(frames, 0), ("silent tissue", *(f"neuron {n + 1}" for n in range(active))))
