"""One run of a tool on a layer: what it will cost, the run itself, and the same run as a script."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import napari_spacetime
from napari_spacetime.actions.appearance import describe
from napari_spacetime.actions.axes import choose_axes
from napari_spacetime.actions.layers import LayerData, spec_tag
from napari_spacetime.actions.source import Source, layer_geometry
from napari_spacetime.core.clip import Clip, as_clip
from napari_spacetime.core.lazy import LazyVolume, fetch
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.errors import SpacetimeError

if TYPE_CHECKING:
    from napari_spacetime.io.budget import Plan

_FUNCTIONS = {"energy": "oriented_energy", "grouping": "group", "discovery": "discover"}
_ACTIONS = {"energy": "compute_energy", "grouping": "group_regions", "discovery": "discover_objects"}


@dataclass(frozen=True)
class Job:
    """It holds no layer, so it may run on any thread."""

    kind: str
    source: Source
    settings: dict[str, Any] = field(default_factory=dict)
    part: dict[str, Any] = field(default_factory=dict)
    """Keywords of `Clip.select`."""

    @property
    def clip(self) -> Clip:
        """The frames to analyse."""
        return as_clip(self.source.clip).select(**self.part)

    def plan(self) -> "Plan":
        """The time and disk space that it needs. Raises `SpacetimeError` if it cannot fit."""
        from napari_spacetime.io import plan

        if self.kind == "discovery" and self.clip.fps is None:
            raise SpacetimeError("This layer does not say its frame rate; give it, so that “at rest” can be timed.")
        return plan(self.kind, self.clip, **self.settings)

    def run(self, progress: Progress = silent, extras: Iterable[str] = (), frame: int | None = None) -> list[LayerData]:
        """The result's layers. A `frame` of the source is read from each, so that the window need not wait for it."""
        self.plan()
        clip = self.clip
        result = getattr(napari_spacetime, _FUNCTIONS[self.kind])(clip, progress=progress, **self.settings)
        specs = describe(result, self.source, extras)
        if frame is not None:
            at = min(max(frame - clip.geometry.origin[0], 0), clip.shape[0] - 1)
            for tag in map(spec_tag, specs):
                fetch(tag.volume, at if isinstance(tag.volume, LazyVolume) else 0)
        return specs

    def as_python(self) -> str:
        """A script that repeats the run: from the file if the plugin opened one, otherwise for napari's console."""
        source, axes, layer = self.source, self.source.placement.axes, self.source.layer()
        known = layer_geometry(layer, axes) if layer else None
        fps = {} if known and known.fps == self.clip.fps else {"fps": self.clip.fps}
        plane = {"plane": axes.fixed[0][1]} if axes.fixed else {}
        from_file = layer and source.channel is not None and isinstance(layer.data, LazyVolume) and axes.time == 0
        if not from_file:
            chosen = (
                {} if layer and axes == choose_axes(layer) else {"time_axis": axes.time, "indices": dict(axes.fixed)}
            )
            name = layer.name if layer else source.name
            call = _call(
                _ACTIONS[self.kind], f"viewer, viewer.layers[{name!r}]", chosen | fps | self.part | self.settings
            )
            return f"from napari_spacetime import actions\n\nlayers = actions.{call}\n"
        opened = _call(
            "st.open_clip", repr(source.path), ({"channel": source.channel} if source.channel else {}) | plane
        )
        opened += _call(".select", "", self.part) if self.part else ""
        size = {"pixel_size": known.pixel_size} if known and known.unit == "micrometer" else {}
        call = _call(_FUNCTIONS[self.kind], "clip", fps | size | self.settings)
        return f"import napari_spacetime as st\n\nclip = {opened}\nresult = st.{call}\n"


def _call(function: str, first: str, keywords: dict[str, Any]) -> str:
    arguments = [first, *(f"{name}={value!r}" for name, value in keywords.items())]
    return f"{function}({', '.join(filter(None, arguments))})"
