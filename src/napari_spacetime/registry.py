"""Each kind of result and each tool, listed once for the widgets, the command, the store and the exports.

Code is named as "module:attribute" within the package and is imported on first use, so reading this list costs nothing.
A saved file only picks among these entries, and never names code to run.
"""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from napari_spacetime.errors import SpacetimeError


def load_code(name: str) -> Any:
    """Import what an entry names.

    Parameters
    ----------
    name : str
        "module:attribute", with the module counted from the package.

    Returns
    -------
    object
        The function or class.

    Examples
    --------
    >>> load_code(KINDS["grouping"].result).__name__
    'Grouping'
    """
    return resolve_name(f"napari_spacetime.{name}")


@dataclass(frozen=True)
class Tool:
    """What makes a kind of result from a clip."""

    function: str
    """Called as `function(clip, progress=..., **settings)`. The package exports it under the same name."""
    settings: str
    """Its settings model, from which forms, flags and its section of the settings file are made."""
    estimate: str
    """Called as `estimate(clip, **settings)` for rough seconds, and bytes of temporary disk space."""
    action: str
    """The name of the function in `actions` that runs it on a layer."""
    command: str
    """Its word on the command line."""
    purpose: str
    """One sentence for the command's help."""
    report: str
    """Its subclass of `cli.reports.Report`: what a batch prints, draws and lists in the summary."""
    stored_bytes: float
    """Bytes that a saved result takes for each voxel of the clip, on the high side."""
    saving_seconds: float
    """Processor seconds for each voxel to save a result, with all that it leaves to be computed then."""
    finding_share: float
    """The share of a command's time that passes before saving starts, for the progress bar."""
    needs_fps: bool = False
    """Whether it cannot run without a frame rate."""


@dataclass(frozen=True)
class Kind:
    """A kind of result."""

    result: str
    """Its subclass of `Result`."""
    contents: str | None = None
    """Called as `contents(result)` for the `io.exports.contents.Exportable` that exports are made from."""
    exports: tuple[str, ...] = ()
    """The keys of `EXPORT_FORMATS` that it can be written in."""
    nouns: tuple[str, str] = ("labels", "table")
    """What menus call the frames and the table that it exports."""
    bulky: bool = False
    """Whether it is many times larger than its clip and quick to redo, so that it is saved only when asked for."""
    tool: Tool | None = None


EXPORT_FORMATS = {"tiff": ".tif", "png": "", "coco": ".json", "csv": ".csv"} | dict.fromkeys(
    ("cutouts", "movers", "dataset", "mot", "ctc"), ""
)
"""Each format's suffix. Those without one are folders."""

KINDS = {
    "energy": Kind(
        result="signals.energy:Energy",
        contents="io.exports.contents:of_energy",
        exports=("tiff",),
        nouns=("channels", ""),
        bulky=True,
        tool=Tool(
            function="signals.energy:oriented_energy",
            settings="settings.energy:EnergySettings",
            estimate="signals.energy:estimate",
            action="compute_energy",
            command="energy",
            purpose="Measure six channels of motion, stillness and flicker at every pixel.",
            report="cli.reports:EnergyReport",
            stored_bytes=24.0,  # six float32 channels that hardly compress
            saving_seconds=5e-8,
            finding_share=0.05,
        ),
    ),
    "grouping": Kind(
        result="grouping:Grouping",
        contents="io.exports.contents:of_grouping",
        exports=("tiff", "png", "coco", "csv", "dataset", "mot", "ctc"),
        nouns=("labels", "regions table"),
        tool=Tool(
            function="grouping:group",
            settings="settings.grouping:GroupingSettings",
            estimate="grouping:estimate",
            action="group_regions",
            command="group",
            purpose="Split clips into regions that behave alike.",
            report="cli.reports:GroupingReport",
            stored_bytes=0.1,
            saving_seconds=1.5e-8,
            finding_share=0.9,
        ),
    ),
    "discovery": Kind(
        result="discovery:Discovery",
        contents="io.exports.contents:of_discovery",
        exports=("tiff", "png", "coco", "csv", "cutouts", "movers", "dataset", "mot", "ctc"),
        nouns=("labels", "events"),
        tool=Tool(
            function="discovery:discover",
            settings="settings.discovery:DiscoverySettings",
            estimate="discovery:estimate",
            action="discover_objects",
            command="discover",
            purpose="Find the objects that arrive, stay and leave.",
            report="cli.reports:DiscoveryReport",
            stored_bytes=0.05,
            saving_seconds=7e-8,
            finding_share=0.25,
            needs_fps=True,
        ),
    ),
    "annotation": Kind(
        result="annotation:Annotation",
        contents="io.exports.contents:of_annotation",
        exports=("tiff", "png", "coco", "csv", "dataset", "mot", "ctc"),
    ),
    "layer": Kind(result="io.store.layer:SavedLayer"),
}
"""Every kind of result, by the `kind` of its class."""

TOOLS = {name: kind.tool for name, kind in KINDS.items() if kind.tool}
"""Every tool, by the kind of result that it makes."""


def find_tool(kind: str) -> Tool:
    """Look a tool up by a name that a user gave.

    Parameters
    ----------
    kind : str
        The kind of result that it makes.

    Returns
    -------
    Tool
        Its entry.

    Examples
    --------
    >>> find_tool("grouping").command
    'group'
    """
    if kind not in TOOLS:
        raise SpacetimeError(f"There is no tool {kind!r}; the tools are {', '.join(TOOLS)}.")
    return TOOLS[kind]
