"""A clip as Grouping reads it: at a working scale that is either chosen for it, or that of a taught model."""

import math
from dataclasses import dataclass, replace

import numpy as np

from napari_spacetime.core.box import Box
from napari_spacetime.core.clip import Clip
from napari_spacetime.core.progress import Progress, span
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.grouping.pixels.footage import Footage, prepare
from napari_spacetime.grouping.pixels.scale import Scale, choose_scale, read_once
from napari_spacetime.settings.grouping import GroupingSettings
from napari_spacetime.signals.energy.filters import MIN_FRAMES

_SAME_SIZE = 0.12
"""The share by which a clip's pixels may differ from a model's before its frames are zoomed. Teaching varies more."""
_MOST_ZOOM, _MOST_BINNING, _FEWEST_BINS = 3, 16, 16


def micrometres(clip: Clip) -> float | None:
    """The mean side of the pixels of a clip's source, if it is known."""
    sides = clip.geometry.micrometers
    return math.sqrt(math.prod(sides)) if sides else None


def usual_noise(footage: Footage) -> float:
    """Its variance at half size, at the clip's mean level."""
    return float(footage.noise(np.zeros(())) ** 2)


@dataclass(frozen=True)
class TaughtScale:
    """The scale at which a model was taught, from which that of another clip follows."""

    pixel: float
    """The side of the pixels that the network saw, in those of the source. Under 1, frames were enlarged."""
    colour: bool
    pixel_size: float | None
    """That of the source, in micrometres."""
    frame_interval: float | None = None
    """In seconds."""
    stride: int = 1
    """The frames between the nearest two that were compared."""
    on_screen: bool = False
    """Whether frames count as they are on the screen: with any plain border, and without following the camera."""
    noise: float = 0.0
    """The variance of the noise at half size, in standardised grey levels."""

    def bins(self, clip: Clip, binning: int | None = None) -> tuple[int, float]:
        """The binning, unless it is given, and then the zoom that bring a `clip` to this scale."""
        size = micrometres(clip)
        pixel = self.pixel * (self.pixel_size / size if self.pixel_size and size else 1) / clip.geometry.downscale
        most = min(_MOST_BINNING, min(clip.shape[1:]) // _FEWEST_BINS)
        binning = binning or max(int(min(pixel * (1 + _SAME_SIZE), most)), 1)
        zoom = float(np.clip(binning / pixel, 1 / _MOST_ZOOM, _MOST_ZOOM))
        return binning, 1.0 if abs(math.log(zoom)) < _SAME_SIZE else zoom

    def matched(self, footage: Footage, clip: Clip) -> Footage:
        """The `footage` of a clip, with the stride that spans as many seconds, if both intervals are known.

        The network's inputs are ratios to the noise, so a cleaner clip is taken to have the noise that was taught.
        """
        footage = replace(footage, coarse_noise=footage.coarse_noise + max(self.noise - usual_noise(footage), 0))
        if not (self.frame_interval and clip.fps):
            return footage
        longest = (footage.plan.shape[0] - 1) // (MIN_FRAMES - 1)
        return replace(footage, stride=max(round(min(self.stride * self.frame_interval * clip.fps, longest)), 1))


@dataclass(frozen=True, eq=False)
class Reading:
    """A clip that is ready for the network."""

    scale: Scale
    footage: Footage
    shown: np.ndarray
    """For each frame of the source, the one that is analysed. Repeated frames share one."""
    zoom: float
    """By how much a model enlarges the binned frames."""


def read_clip(source: Clip, settings: GroupingSettings, taught: TaughtScale | None, progress: Progress) -> Reading:
    """Go through a clip once. The `settings` are resolved, and in the source's pixels."""
    progress("Measuring the scale", 0.0)
    binning, zoom = taught.bins(source, settings.binning) if taught else (settings.binning, 1.0)
    if taught and taught.colour and source.data.ndim == 3:
        raise SpacetimeError(f"The model was taught in colour, and {source.name} is grey; teach it on a grey clip.")
    scale = choose_scale(source, binning, span(progress, 0, 0.15))
    scale = replace(scale, colour=taught.colour) if taught else scale
    if taught and taught.on_screen:
        scale = replace(scale, box=Box(0, 0, *source.shape[1:]))
    small = read_once(scale.view(source), span(progress, 0.15, 0.5))
    footage, distinct = prepare(small, settings.for_bins(scale.binning), span(progress, 0.5, 1))
    if taught and taught.on_screen and footage.variation is None:
        footage = replace(footage, camera=0 * footage.camera)
    shown = np.arange(len(distinct)).repeat(np.diff(distinct, append=source.shape[0]))
    return Reading(scale, taught.matched(footage, source) if taught else footage, shown, zoom)
