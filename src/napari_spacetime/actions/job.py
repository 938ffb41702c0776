"""One run of a tool on a layer: what it will cost, the run itself, and the same run as a script."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from napari_spacetime.actions.appearance import describe
from napari_spacetime.actions.axes import choose_axes
from napari_spacetime.actions.layers import LayerData, spec_tag
from napari_spacetime.actions.source import LayerSource, layer_geometry, opened_file
from napari_spacetime.core.clip import Clip, Geometry, as_clip
from napari_spacetime.core.lazy import LazyVolume, fetch
from napari_spacetime.core.progress import Progress, silent, span
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.registry import TOOLS, load_code

if TYPE_CHECKING:
    from napari_spacetime.io.budget import Plan


@dataclass(frozen=True)
class Job:
    """It holds no layer, so it may run on any thread."""

    kind: str
    source: LayerSource
    settings: dict[str, Any] = field(default_factory=dict)
    part: dict[str, Any] = field(default_factory=dict)
    """Keywords of `Clip.select`."""
    inputs: dict[str, Any] = field(default_factory=dict)
    """The tool's keywords that come from other layers. Each reads, by `repr`, as its layer in napari's console."""

    @property
    def clip(self) -> Clip:
        """The frames to analyse."""
        return as_clip(self.source.clip).select(**self.part)

    @property
    def lacks_fps(self) -> bool:
        """Whether it cannot run until it is given a frame rate."""
        return TOOLS[self.kind].needs_fps and self.clip.fps is None

    def plan(self) -> "Plan":
        """The time and disk space that it needs. Raises `SpacetimeError` if it cannot fit."""
        from napari_spacetime.io import plan

        if self.lacks_fps:
            raise SpacetimeError("This layer does not say its frame rate; give it, so that “at rest” can be timed.")
        return plan(self.kind, self.clip, **self.settings)

    def run(self, progress: Progress = silent, extras: Iterable[str] = (), frame: int | None = None) -> list[LayerData]:
        """The result's layers. A `frame` of the source is read from each, so that the window need not wait for it."""
        self.plan()
        clip, tool = self.clip, load_code(TOOLS[self.kind].function)
        result = tool(clip, progress=span(progress, 0, 0.8), **self.inputs, **self.settings)
        result.prepare(span(progress, 0.8, 1))
        specs = describe(result, self.source, extras)
        if frame is not None:
            at = min(max(frame - clip.geometry.origin[0], 0), clip.shape[0] - 1)
            for tag in map(spec_tag, specs):
                fetch(tag.volume, at if isinstance(tag.volume, LazyVolume) else 0)
        return specs

    def as_python(self, regroup: float | None = None) -> str:
        """A script that repeats the run: from the file if the plugin opened one, otherwise for napari's console.

        `regroup` is a granularity chosen after the run: a run at that one would give slightly different borders.
        """
        source, axes, layer, used = self.source, self.source.placement.axes, self.source.layer(), self.clip.geometry
        if layer is None:
            raise SpacetimeError(f"The layer “{source.name}” is gone.")
        file, origin, tool = opened_file(layer), used.source, TOOLS[self.kind]
        if file and origin and origin.path and axes.time == 0 and axes.ends_in_picture and not self.inputs:
            which = {name: value for name, value in origin.keywords().items() if (name, value) != ("series", 0)}
            opened = _call("st.open_clip", repr(origin.path), which) + _call(".select", "", self.part) * bool(self.part)
            call = _call(
                tool.function.partition(":")[2], "clip", _calibration(used, file.file.geometry) | self.settings
            )
            call += "" if regroup is None else f".regroup({regroup!r})"
            return f"import napari_spacetime as st\n\nclip = {opened}\nresult = st.{call}\n"
        options = {} if axes == choose_axes(layer) else {"time_axis": axes.time, "indices": axes.indices}
        options |= _calibration(used, layer_geometry(layer, axes)) | self.part | self.inputs | self.settings
        call = _call(tool.action, f"viewer, viewer.layers[{layer.name!r}]", options)
        call += "" if regroup is None else f"\nlayers = actions.set_granularity(viewer, layers[0], {regroup!r})"
        return f"from napari_spacetime import actions\n\nlayers = actions.{call}\n"


def _calibration(used: Geometry, known: Geometry) -> dict[str, Any]:
    """The keywords that turn the `known` calibration into the one `used`."""
    keywords: dict[str, Any] = {"fps": used.fps} if used.fps != known.fps else {}
    if used.micrometers and used.micrometers != known.micrometers:
        y, x = used.micrometers
        keywords["pixel_size"] = y if y == x else (y, x)
    return keywords


def _call(function: str, first: str, keywords: dict[str, Any]) -> str:
    arguments = [first, *(f"{name}={value!r}" for name, value in keywords.items())]
    return f"{function}({', '.join(filter(None, arguments))})"
