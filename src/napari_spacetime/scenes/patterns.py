"""The synthetic tests of Derpanis and Wildes 2009, Figs. 3 and 6."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage as ndi

from napari_spacetime.core.clip import Clip, Geometry
from napari_spacetime.scenes.canvas import Canvas
from napari_spacetime.scenes.props import courses
from napari_spacetime.scenes.scene import Scene


def _spacetime_pink(canvas: Canvas, frames: int) -> np.ndarray:
    """Noise of unit variance whose amplitude falls as 1/f along time just as it does along space."""
    shape, axes = (frames, *canvas.shape), (0, 1, 2)
    t, y, x = np.ix_(*map(np.fft.fftfreq, shape[:2]), np.fft.rfftfreq(shape[2]))
    spectrum = np.fft.rfftn(canvas.rng.standard_normal(shape, np.float32))
    spectrum /= np.sqrt(t * t + y * y + x * x) + 0.02
    noise = np.fft.irfftn(spectrum, shape, axes)
    return (noise - noise.mean()) / noise.std()


def three_structures(canvas: Canvas, frames: int) -> Scene:
    """Upward motion in three appearances, above scintillation and transparency (Fig. 3), all at one pixel a frame."""
    straight, slanted = canvas.weave(0), canvas.weave(45)
    rising = np.select([canvas.x < 107, canvas.x < 213], [straight, 1.25 * straight], slanted)
    leftward, rightward = canvas.pink(), canvas.pink()
    sparkle = _spacetime_pink(canvas, min(max(frames, 16), 128))
    regions = np.select([canvas.y < 120, canvas.x < 160], [1, 2], 3).astype(np.uint8)

    def pictures() -> Iterator[np.ndarray]:
        for t in range(frames):
            crossing = (np.roll(leftward, -t, 1) + np.roll(rightward, t, 1)) * 0.5**0.5
            yield 128 + 30 * np.choose(regions - 1, [np.roll(rising, -t, 0), sparkle[t % len(sparkle)], crossing])

    clip = Clip(canvas.film(pictures(), frames), Geometry(fps=25.0))
    return Scene(clip, regions[None].repeat(frames, 0), ("upward motion", "scintillation", "transparency"))


def turntable(canvas: Canvas, frames: int) -> Scene:
    """A marbled disc that turns anticlockwise on a table: motion that varies smoothly is one region (Fig. 6)."""
    radius = 84
    table = canvas.layer()
    table.paint(canvas.everywhere, (160, 114, 72), courses(canvas, 30, 400) + 0.12 * canvas.grain(5, 2.5))
    disc, label = canvas.oval(120, 160, radius, radius), canvas.oval(120, 160, 22, 22)
    marble = ndi.spline_filter(0.2 * canvas.pink() + 0.15 * canvas.grain(6), output=np.float32)
    offsets, centre = np.array([canvas.y - 120, canvas.x - 160])[:, disc > 0], np.array([[120], [160]])

    def pictures() -> Iterator[np.ndarray]:
        texture = np.zeros(canvas.shape, np.float32)
        for t in range(frames):
            angle = 1.5 * t / (radius * canvas.size)  # the rim moves by 1.5 real pixels a frame
            turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
            texture[disc > 0] = ndi.map_coordinates(marble, (turn @ offsets + centre) * canvas.size, prefilter=False)
            record = canvas.layer().paint(disc, (84, 118, 150), texture).paint(label, (196, 84, 66), texture)
            yield record.over(table.colour)

    truth = (1 + (disc > 0.5)).astype(np.uint8)[None].repeat(frames, 0)
    return Scene(Clip(canvas.film(pictures(), frames), Geometry(fps=25.0)), truth, ("table", "disc"))
