"""Each kind of result and each tool, listed once for the widgets, the command, the store and the exports.

Code is named as "module:attribute" within the package and is imported on first use, so reading this list costs nothing.
A saved file only picks among these entries, and never names code to run.
"""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any


def load_code(name: str) -> Any:
    """Import what an entry names, as "module:attribute" with the module counted from the package."""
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
    stored_bytes: float
    """Bytes that a saved result takes for each voxel of the clip, on the high side."""
    saving_seconds: float
    """Processor seconds for each voxel to save a result, with all that it leaves to be computed then."""
    finding_share: float
    """The share of a command's time that passes before saving starts, for the progress bar."""
    needs_fps: bool = False
    """Whether it cannot run without a frame rate."""
    takes_labels: str = ""
    """The keyword by which its function is given labels, if it is."""


@dataclass(frozen=True)
class Kind:
    """A kind of result."""

    result: str
    """Its subclass of `Result`."""
    report: str | None = None
    """Its subclass of `io.showing.reports.Report`: how it is drawn, and what a batch prints and lists of it."""
    layers: str | None = None
    """Called as `layers(make, result, extras)` for its layers, bottom first. `make` is `layer_data` on its source."""
    table: str = ""
    """The attribute that its CSV holds. Its frames are picked by `io.exports.contents.exportable`."""
    exports: tuple[str, ...] = ()
    """The keys of `EXPORT_FORMATS` that it can be written in."""
    usual_exports: tuple[str, ...] = ("csv",)
    """Those of them that a batch writes unasked."""
    nouns: tuple[str, str] = ("labels", "table")
    """What menus call the frames and the table that it exports."""
    bulky: bool = False
    """Whether it is many times larger than its clip and quick to redo, so that it is saved only when asked for."""
    tool: Tool | None = None


EXPORT_FORMATS = {
    **dict.fromkeys(("png", "cutouts", "movers", "dataset", "mot", "ctc"), ""),
    "geff": ".geff",
    **dict.fromkeys(("tiff", "mean", "steadied", "activation"), ".tif"),
    **dict.fromkeys(("csv", "spots", "traces", "beats", "msd", "coverage"), ".csv"),
    **{"coco": ".json", "rois": ".zip", "mp4": ".mp4", "figure": ".png", "svg": ".svg"},
}
"""Each format's suffix. GEFF, and those without one, are folders. A suffix alone means the first that has it."""
_PLAINLY_NAMED = ("tiff", "csv", "coco", "mp4", "svg", "geff")
_SHOWS = ("figure", "svg", "mp4")

KINDS = {
    "energy": Kind(
        result="signals.energy:Energy",
        report="io.showing.reports:EnergyReport",
        exports=("tiff", *_SHOWS),
        layers="actions.appearance:energy_layers",
        nouns=("channels", ""),
        bulky=True,
        tool=Tool(
            function="signals.energy:oriented_energy",
            settings="settings.energy:EnergySettings",
            estimate="signals.energy:estimate",
            action="compute_energy",
            command="energy",
            purpose="Measure six channels of motion, stillness and flicker at every pixel.",
            stored_bytes=24.0,  # six float32 channels that hardly compress
            saving_seconds=5e-8,
            finding_share=0.05,
        ),
    ),
    "grouping": Kind(
        result="grouping:Grouping",
        report="io.showing.reports:GroupingReport",
        table="regions",
        exports=("tiff", "png", "coco", "csv", "dataset", "mot", "ctc", "geff", "rois", *_SHOWS),
        layers="actions.appearance:grouping_layers",
        nouns=("labels", "regions table"),
        tool=Tool(
            function="grouping:group",
            settings="settings.grouping:GroupingSettings",
            estimate="grouping:estimate",
            action="group_regions",
            command="group",
            purpose="Split clips into regions that behave alike.",
            stored_bytes=0.1,
            saving_seconds=1.5e-8,
            finding_share=0.9,
        ),
    ),
    "discovery": Kind(
        result="discovery:Discovery",
        report="io.showing.reports:DiscoveryReport",
        table="events",
        exports=("tiff", "png", "coco", "csv", "cutouts", "movers", "dataset", "mot", "ctc", "rois", *_SHOWS),
        layers="actions.appearance:discovery_layers",
        nouns=("labels", "events"),
        tool=Tool(
            function="discovery:discover",
            settings="settings.discovery:DiscoverySettings",
            estimate="discovery:estimate",
            action="discover_objects",
            command="discover",
            purpose="Find the objects that arrive, stay and leave.",
            stored_bytes=0.05,
            saving_seconds=1e-8,
            finding_share=0.5,
            needs_fps=True,
        ),
    ),
    "rhythm": Kind(
        result="measuring:Rhythm",
        report="io.showing.measurements:RhythmReport",
        layers="actions.measure_layers:rhythm_layers",
        table="histogram",
        exports=("tiff", "csv", "rois", *_SHOWS),
        usual_exports=("csv", "tiff", "figure"),
        nouns=("maps", "histogram"),
        tool=Tool(
            function="measuring:rhythm",
            settings="settings.measuring:RhythmSettings",
            estimate="measuring.maps.run:estimate",
            action="map_rhythm",
            command="rhythm",
            purpose="Map the frequency of beats, such as those of cilia, and find the beating share of the field.",
            stored_bytes=0.2,  # four float32 maps, over a hundred frames
            saving_seconds=1e-9,
            finding_share=0.9,
        ),
    ),
    "velocity": Kind(
        result="measuring:Velocity",
        report="io.showing.measurements:VelocityReport",
        layers="actions.measure_layers:velocity_layers",
        table="table",
        exports=("tiff", "mean", "steadied", "csv", *_SHOWS),
        usual_exports=("csv", "mean", "figure"),
        nouns=("field", "speed of each frame"),
        tool=Tool(
            function="measuring:velocity",
            settings="settings.measuring:VelocitySettings",
            estimate="measuring.flow.run:estimate",
            action="compute_velocity",
            command="velocity",
            purpose="Measure the speed and direction of motion at every pixel.",
            stored_bytes=0.6,  # two float32 for 16 pixels
            saving_seconds=2e-9,
            finding_share=0.9,
        ),
    ),
    "measurement": Kind(
        result="measuring:Measurement",
        report="io.showing.analyses:MeasurementReport",
        layers="actions.measure_layers:measurement_layers",
        table="summary",
        exports=("csv", "traces", "beats", "msd", "coverage", "activation", "rois", "tiff", *_SHOWS),
        usual_exports=("csv", "traces", "beats", "figure"),
        nouns=("labels", "summary"),
        tool=Tool(
            function="measuring:measure",
            settings="settings.measuring:MeasureSettings",
            estimate="measuring.traces.run:estimate",
            action="measure_regions",
            command="measure",
            purpose="Measure the migration, area, beats or flashes of labels, or of the whole frame.",
            stored_bytes=0.1,
            saving_seconds=1e-8,
            finding_share=0.85,
            takes_labels="labels",
        ),
    ),
    "tracks": Kind(
        result="tracking:Tracks",
        report="io.showing.tracks:TracksReport",
        layers="actions.measure_layers:tracks_layers",
        table="lineage",
        exports=("tiff", "png", "coco", "csv", "spots", "dataset", "mot", "ctc", "geff", "rois", *_SHOWS),
        usual_exports=("csv", "spots"),
        nouns=("labels", "lineage"),
        tool=Tool(
            function="tracking:track",
            settings="settings.tracking:TrackingSettings",
            estimate="tracking.run:estimate",
            action="track_masks",
            command="track",
            purpose="Link masks into tracks, with their divisions.",
            stored_bytes=0.3,
            saving_seconds=5e-9,
            finding_share=0.7,
            takes_labels="masks",
        ),
    ),
    "annotation": Kind(
        result="annotation:Annotation",
        report="io.showing.reports:AnnotationReport",
        table="table",
        exports=("tiff", "png", "coco", "csv", "dataset", "mot", "ctc", "geff", "rois", *_SHOWS),
    ),
    "layer": Kind(result="io.store.layer:SavedLayer"),
}
"""Every kind of result, by the `kind` of its class."""

TOOLS = {name: kind.tool for name, kind in KINDS.items() if kind.tool}
"""Every tool, by the kind of result that it makes."""


def export_ending(format: str) -> str:
    """What follows a result's name in that of an export, such as "-beats.csv", so that no two formats share one."""
    return ("" if format in _PLAINLY_NAMED else f"-{format}") + EXPORT_FORMATS[format]
