"""The scenes by name."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from napari_spacetime.core.arguments import public
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.scenes import indoors, microscope, outdoors, patterns
from napari_spacetime.scenes.canvas import Canvas
from napari_spacetime.scenes.scene import Scene

_SIZES = (0.1, 8.0)
_MAX_VOXELS = 2**31


@dataclass(frozen=True)
class Sample:
    """What a scene is for, and how it is drawn.

    Examples
    --------
    >>> scenes.SAMPLES["cilia"].tool, scenes.SAMPLES["cilia"].frames
    ('grouping', 50)
    """

    title: str
    """Its entry in napari's menu of samples."""
    tool: Literal["grouping", "discovery"]
    """The tool that its truth is for."""
    frames: int
    """Its usual length."""
    draw: Callable[[Canvas, int], Scene]

    @property
    def description(self) -> str:
        """One sentence on what happens.

        Examples
        --------
        >>> scenes.SAMPLES["currents"].description
        'Two streams that look alike and flow opposite ways, between banks (Fig. 8).'
        """
        return self.draw.__doc__ or ""


SAMPLES = {
    sample.draw.__name__: sample
    for sample in (
        Sample("Garden: six kinds of region", "grouping", 30, outdoors.garden),
        Sample("Cilia: a beating fringe", "grouping", 50, microscope.cilia),
        Sample("Nuclei: crawling cells", "grouping", 48, microscope.nuclei),
        Sample("Heartbeat: a twitching tissue", "grouping", 150, microscope.heartbeat),
        Sample("Calcium: flashing neurons", "grouping", 150, microscope.calcium),
        Sample("Flounder: camouflage broken by motion", "grouping", 36, outdoors.flounder),
        Sample("Currents: alike but for their flow", "grouping", 24, outdoors.currents),
        Sample("Turntable: smoothly varying motion", "grouping", 24, patterns.turntable),
        Sample("Three structures: motion, scintillation, transparency", "grouping", 20, patterns.three_structures),
        Sample("Room: furniture that hides other furniture", "discovery", 320, indoors.room),
        Sample("Desk: things put down and taken away", "discovery", 320, indoors.desk),
        Sample("Settling cells: arrivals and departures", "discovery", 160, microscope.settling_cells),
    )
}
"""Every scene, by name."""


@public
def make(name: str, *, seed: int = 0, size: float = 1.0, frames: int | None = None) -> Scene:
    """Draw a sample scene.

    Parameters
    ----------
    name : str
        A key of `SAMPLES`.
    seed : int
        Each gives other textures, places and noise.
    size : float
        The frame is this many times 240 × 320 pixels. Textures and speeds stay the same in pixels.
    frames : int, optional
        A scene for Grouping goes on for longer, and things that leave the frame come back at its other side. A scene
        for Discovery has the same events, further apart.

    Returns
    -------
    Scene

    Examples
    --------
    >>> scene = make("nuclei", size=0.5, frames=6)
    >>> scene.stack.shape, scene.names[:2]
    ((6, 120, 160), ('medium', 'nucleus 1'))
    """
    if name not in SAMPLES:
        raise SpacetimeError(f"There is no scene {name!r}; the scenes are {', '.join(SAMPLES)}.")
    if not _SIZES[0] <= size <= _SIZES[1]:
        raise SpacetimeError(f"A scene's size is from {_SIZES[0]} to {_SIZES[1]:g}, not {size}.")
    if seed < 0:
        raise SpacetimeError(f"A scene's seed is a whole number from 0 up, not {seed}.")
    sample, canvas = SAMPLES[name], Canvas(seed, size)
    frames, most = sample.frames if frames is None else frames, _MAX_VOXELS // canvas.x.size
    if not 1 <= frames <= most:
        raise SpacetimeError(f"A scene of this size has from 1 to {most} frames, not {frames}.")
    scene = sample.draw(canvas, frames)
    return replace(scene, clip=replace(scene.clip, name=name))
