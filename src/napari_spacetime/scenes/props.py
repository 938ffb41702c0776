"""Things that appear in several scenes."""

import numpy as np
from numpy.typing import ArrayLike

from napari_spacetime.scenes.canvas import Canvas, Layer


def person(canvas: Canvas, feet: float, x: float, height: float, coat: ArrayLike) -> Layer:
    """Someone in a patterned coat, standing at (`feet`, `x`)."""
    unit, top, cloth = height / 100, feet - height, canvas.grain(6)
    figure = canvas.layer()
    for side in (-1, 1):
        hip, heel = x + side * 6 * unit, x + side * 10 * unit
        knee, half = top + 60 * unit, 6 * unit
        leg = canvas.polygon((knee, hip - half), (knee, hip + half), (feet, heel + half), (feet, heel - half))
        figure.paint(leg, (52, 62, 104), 0.3 * cloth)
    figure.paint(
        canvas.box(top + 17 * unit, top + 72 * unit, x - 17 * unit, x + 17 * unit, 9 * unit), coat, 0.25 * cloth
    )
    figure.paint(canvas.oval(top + 9 * unit, x, 10 * unit, 9 * unit), (84, 52, 34), 0.35 * cloth)
    return figure.paint(canvas.oval(top + 12 * unit, x - 2 * unit, 7 * unit, 6.5 * unit), (226, 174, 142), 0.07 * cloth)


def courses(canvas: Canvas, height: float, length: float) -> np.ndarray:
    """Bricks or boards, as a texture: each has its own tone, and the joints are dark."""
    row, down = np.divmod(canvas.y, height)
    column, along = np.divmod(canvas.x + row % 2 * length / 2, length)
    tones = canvas.rng.uniform(-0.1, 0.1, (int(row.max()) + 1, int(column.max()) + 1))
    joints = canvas.inside(1 - np.minimum(down, along))
    return (tones[row.astype(int), column.astype(int)] - 0.3 * joints).astype(np.float32)


def gravel(canvas: Canvas, spacing: float = 7.0) -> np.ndarray:
    """Rounded stones, as a texture."""
    tone, joint = canvas.pebbles(spacing)
    return 0.14 * tone + 0.5 * np.tanh(joint / 1.2) - 0.3
