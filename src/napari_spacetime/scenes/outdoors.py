"""Colour scenes for Grouping, after Figs. 1, 7 and 8 of Derpanis and Wildes 2009."""

from collections.abc import Iterator

import numpy as np

from napari_spacetime.core.clip import Clip, Geometry
from napari_spacetime.scenes.canvas import Canvas, Layer
from napari_spacetime.scenes.props import courses, gravel, person
from napari_spacetime.scenes.scene import Scene

_VIDEO = Geometry(fps=25.0)


def garden(canvas: Canvas, frames: int) -> Scene:
    """Sky, a house, a tree in the wind, a van behind a fence, a walker and a flickering window (after Fig. 1)."""
    sky = canvas.layer().paint(canvas.everywhere, (150, 192, 235), canvas.y / 1500)
    still = _buildings(canvas)
    fence = canvas.layer().paint(_railings(canvas), (236, 236, 226))
    van, walker = _van(canvas), person(canvas, 234, 278, 122, (200, 60, 50))
    crown = canvas.oval(112, 42, 62, 44, ragged=0.16)
    trunk = canvas.layer().paint(canvas.box(150, 212, 36, 48, 2), (96, 70, 46), 0.25 * canvas.grain(7, 0.4))
    lamp, glass = canvas.box(62, 98, 196, 246, 4), canvas.grain(9)
    leaves = np.array([canvas.grain(6) for _ in range(12)])
    backdrop = still.over(sky.colour)
    truth = np.where(still.mask | trunk.mask, np.uint8(2), np.uint8(1))[None].repeat(frames, 0)

    def pictures() -> Iterator[np.ndarray]:
        for t in range(frames):
            driving, walking = van.moved(0, t), walker.moved(0, -t)
            lively = canvas.layer().paint(crown, (70, 132, 56), 0.3 * canvas.shimmer(leaves, t))
            lively.paint(lamp, (200, 172, 90), 0.02 * glass + 0.24 * np.sin(2 * np.pi * t / 5))
            truth[t, driving.mask & ~trunk.mask] = 4
            truth[t, crown > 0.5], truth[t, lamp > 0.5], truth[t, walking.mask] = 3, 6, 5
            yield walking.over(lively.over(trunk.over(fence.over(driving.over(backdrop)))))

    names = ("sky", "house and lawn", "tree in the wind", "van behind the fence", "walker", "flickering window")
    return Scene(Clip(canvas.film(pictures(), frames), _VIDEO), truth, names)


def _buildings(canvas: Canvas) -> Layer:
    rough = 0.09 * canvas.grain(5)
    still = canvas.layer().paint(canvas.box(96, 190, -5, 325), (150, 142, 128), gravel(canvas, 9) * 0.7 + rough)
    still.paint(canvas.box(50, 190, 128, 325), (172, 104, 80), courses(canvas, 6, 14) + rough)
    roof = canvas.polygon((16, 150), (16, 325), (52, 325), (52, 116))
    still.paint(roof, (92, 88, 104), courses(canvas, 5, 8) + 1.5 * rough)
    still.paint(canvas.box(59, 101, 193, 249, 4), (60, 48, 44), rough)
    return still.paint(canvas.box(184, 245, -5, 325), (104, 148, 68), 0.18 * canvas.grain(5, 0.7))


def _railings(canvas: Canvas) -> np.ndarray:
    """Wire mesh between two rails, with wires seven real pixels apart."""
    rows, columns = np.indices(canvas.shape)
    mesh = 0.8 * canvas.box(110, 186, -5, 325) * ((rows % 7 == 0) | (columns % 7 == 0))
    return np.max([mesh, canvas.box(108, 111, -5, 325), canvas.box(185, 188, -5, 325)], axis=0).astype(np.float32)


def _van(canvas: Canvas) -> Layer:
    paintwork = canvas.grain(7)
    van = canvas.layer().paint(canvas.box(118, 172, 92, 168, 6), (50, 112, 186), 0.3 * paintwork)
    van.paint(canvas.box(130, 172, 160, 196, 9), (50, 112, 186), 0.3 * paintwork)
    van.paint(canvas.box(135, 150, 172, 191, 4), (170, 200, 215), 0.15 * paintwork)
    for x in (112, 174):
        van.paint(canvas.oval(172, x, 11, 11), (52, 52, 56), 0.5 * paintwork)
        van.paint(canvas.oval(172, x, 4, 4), (190, 190, 190))
    return van


def flounder(canvas: Canvas, frames: int) -> Scene:
    """A fish that no single frame shows, at rest for the first third of the clip (Fig. 7)."""
    sand = (158, 140, 104)
    bed = canvas.layer().paint(canvas.everywhere, sand, gravel(canvas) + 0.05 * canvas.pink())
    outline = np.maximum(canvas.oval(130, 140, 38, 58), canvas.polygon((102, 52), (130, 104), (158, 52)))
    fish = canvas.layer().paint(outline, sand, gravel(canvas) + 0.05 * canvas.pink())
    for y in (121, 132):
        fish.paint(canvas.oval(y, 180, 4, 4), (206, 190, 140)).paint(canvas.oval(y, 181, 2, 2), (30, 28, 24))
    onset, truth = frames // 3, np.ones((frames, *canvas.shape), np.uint8)

    def pictures() -> Iterator[np.ndarray]:
        for t in range(frames):
            swimming = fish.moved(0, max(t - onset, 0))
            truth[t, swimming.mask] = 2 if t >= onset else 1
            yield swimming.over(bed.colour)

    return Scene(Clip(canvas.film(pictures(), frames), _VIDEO), truth, ("sea bed", "fish"))


def currents(canvas: Canvas, frames: int) -> Scene:
    """Two streams that look alike and flow opposite ways, between banks (Fig. 8)."""
    bend = 12 * np.sin(canvas.x / 320 * 2 * np.pi + canvas.rng.uniform(0, 7))
    land = canvas.inside(np.abs(canvas.y - 120 - bend / 2) - 82)
    banks = canvas.layer().paint(land, (138, 130, 112), gravel(canvas, 10) + 0.06 * canvas.grain(5))
    upper = canvas.y < 120 + bend
    waves, ripples = canvas.grain(7, 1.5), np.array([canvas.grain(6, 1.3) for _ in range(8)])

    def pictures() -> Iterator[np.ndarray]:
        for t in range(frames):
            water = waves + 0.5 * canvas.shimmer(ripples, t)
            surface = np.where(upper, np.roll(water, t, 1), np.roll(water, -t, 1))
            foam = 45 * (surface - 1.2).clip(0)[..., None]
            yield banks.over(canvas.layer().paint(canvas.everywhere, (58, 116, 150), 0.16 * surface).colour + foam)

    regions = np.where(upper, 2, 3) + np.where(banks.mask, np.where(upper, -1, 1), 0)
    truth = regions.astype(np.uint8)[None].repeat(frames, 0)
    names = ("far bank", "stream to the right", "stream to the left", "near bank")
    return Scene(Clip(canvas.film(pictures(), frames), _VIDEO), truth, names)
