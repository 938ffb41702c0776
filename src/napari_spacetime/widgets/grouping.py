"""The Grouping widget."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from magicgui.widgets import ComboBox, FloatSlider
from napari.components import ViewerModel

from napari_spacetime.actions.appearance import label_colour
from napari_spacetime.actions.colours import DIRECTIONS, OTHER_KINDS, colour_of
from napari_spacetime.actions.job import Job
from napari_spacetime.actions.layers import is_edited, tag_of
from napari_spacetime.actions.painted import as_features, as_painted, painted
from napari_spacetime.actions.results import replace_result, show_extra
from napari_spacetime.core.kinds import GROUND_KINDS
from napari_spacetime.core.lazy import fetch
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.widgets.common import Runner, Table, TextLabel, legend, row
from napari_spacetime.widgets.common.table import format_cell
from napari_spacetime.widgets.teaching import Teacher
from napari_spacetime.widgets.tool import ToolPanel
from napari_spacetime.widgets.trace_view import TraceView

if TYPE_CHECKING:
    import pandas as pd

_BLINK_MS = 700
_PAUSE_MS = 120
_NUMBER_WIDTH, _SWATCH_WIDTH, _PADDING = 50, 22, 14
_METHODS = [("Automatic", "auto"), ("Published (2009)", "paper")]
_QUANTITIES = {"speed": "speed", "frequency": "freq.", "area": "area"}


def _overview_table(regions: "pd.DataFrame") -> "pd.DataFrame":
    """The columns that fit a dock, with the ground last; the layer's features and the CSV have them all."""
    regions = regions.sort_values("kind", key=lambda kinds: kinds.isin(GROUND_KINDS), kind="stable")
    table = regions[["label", "description"]].set_axis(["#", "behaviour"], axis=1)
    table["behaviour"] = table["behaviour"].str.removesuffix(" in many directions")
    if "class" in regions:
        table.insert(1, "class", regions["class"].fillna(""))
    for name, title in _QUANTITIES.items():
        if regions[name].notna().any():
            table[f"{title}\n{regions[f'{name}_unit'].iloc[0]}"] = regions[name]
    table["first\nframe"], table["last\nframe"] = regions["first_frame"], regions["last_frame"]
    return table.set_index(regions["label"].to_numpy())


def _sentence(label: int, region: "pd.Series") -> str:
    known = [
        f"{format_cell(region[name])} {region[f'{name}_unit']}" for name in _QUANTITIES if np.isfinite(region[name])
    ]
    known.append(f"frames {region['first_frame']} to {region['last_frame']}")
    return f"Region {label}, {region['description']}: {', '.join(known)}."


class GroupingWidget(ToolPanel):
    """Regions by behaviour, with their table, traces and spectra."""

    kind = "grouping"
    details_grow = True
    purpose = "Divides the clip into regions that move, flicker or stay still alike, and says what each one does."

    def __init__(self, napari_viewer: ViewerModel) -> None:
        slider = FloatSlider(min=0, max=1, step=0.01)
        super().__init__(napari_viewer, {"preset": ComboBox(choices=_METHODS), "granularity": slider})
        self.granularity = slider
        self.teacher = Teacher(self)
        self.below_run.add(self.teacher.widget)
        self.form.changed.connect(lambda *_: self.teacher.widget.setVisible(self._can_be_taught))
        self.selected: int | None = None
        self.regions: Any = None
        """The table in view: the result's, with any painting counted in."""
        self._counted: int | None = None
        self._counter = Runner(self.message, quiet=True)
        self._wanted = slider.value
        self._ran: tuple[Any, float] | None = None
        self._shown_settings: dict[str, Any] | None = None
        tip = "Colour by direction and kind, with the regions as outlines."
        self.overview = self.check_box("Colour by behaviour", self._switch_view, tip)
        self.alone = self.check_box("Selected only", self._apply_alone, "Hide all regions but the selected one.")
        self.key = legend({name: colour_of(name) for name in (*DIRECTIONS, *OTHER_KINDS) if name not in GROUND_KINDS})
        self.table, self.view = Table(150, grows=True), TraceView(self)
        self.caption = TextLabel()
        self.details.add(row(self.overview, self.alone), self.key, self.table, self.caption, self.view)
        self.details.layout().setStretchFactor(self.table, 1)
        self.key.hide()
        self.granularity.changed.connect(self._slide)
        self.table.picked.connect(lambda label: self.guarded(self._visit, int(label)))
        self.on_canvas_click(self._probe)

    @property
    def _can_be_taught(self) -> bool:
        return bool(self.form.controls["preset"].value == "auto")

    def job(self, part: dict[str, Any] | None = None) -> Job:
        model = self.teacher.model if self._can_be_taught else None
        return replace(super().job(part), inputs={"model": model} if model else {})

    def outcome(self, result: Any) -> str:
        count = len(result.regions)
        found = f"Found {count} regions." if count > 1 else "Found one region; raise the granularity to divide it."
        return found + " This clip is unlike those that were taught; mend a frame of it." * result.unlike_taught

    def after_run(self) -> None:
        """Keep the chosen view, and follow a slider that was moved during the run."""
        self._ran = (self.tag.source, self.result.settings.granularity) if self.tag else None
        self._switch_view()
        self.granularity.value = self._wanted

    def as_python(self) -> str:
        """The run, and then the move of the slider, so that the script gives exactly the labels in view."""
        job, now = self.current_job(), round(self.granularity.value, 4)
        if job.inputs:
            if self.teacher.path is None:
                raise SpacetimeError("A script needs the model's file; choose Model > Save model first.")
            job = replace(job, inputs={}, settings=job.settings | {"model": str(self.teacher.path)})
        if self._ran is None or self.tag is None or self._ran[0] is not self.tag.source or self._ran[1] == now:
            return job.as_python()
        return replace(job, settings=job.settings | {"granularity": self._ran[1]}).as_python(regroup=now)

    def show_result(self) -> None:
        self._follow_settings()
        self.teacher.follow(self.result)
        self._show_regions(self.result.regions)
        self._counted = None
        if (layer := self.layer("regions")) is not None:
            # Undo is known only by the redrawing.
            self.listen(self._recount_soon, layer.events.paint, layer.events.set_data)
            self._recount_soon()
        self.selected = None
        self.alone.value = False
        self.caption.setText("Click a row, or the clip, to see a region's trace and spectrum.")
        self.view.clear()
        self.view.hide()  # until there is something to plot, the table has its room

    def _show_regions(self, regions: "pd.DataFrame") -> None:
        self.regions = regions
        self.table.show_frame(_overview_table(regions), self._colour)
        for at, (name, cells) in enumerate(self.table.frame.items()):
            texts = {*name.splitlines(), *(map(str, cells) if name in ("#", "behaviour", "class") else ())}
            width = max(map(self.table.fontMetrics().horizontalAdvance, texts)) + _PADDING + _SWATCH_WIDTH * (at == 0)
            self.table.setColumnWidth(at, max(width, _NUMBER_WIDTH))

    def _recount_soon(self) -> None:
        self.soon(self._recount, _BLINK_MS)

    def _recount(self) -> None:
        """Have the table, and the layer's own, follow what the user has painted."""
        layer = self.layer("regions")
        if layer is None or (tag := tag_of(layer)) is None:
            return
        state = tag.painting_state if tag.is_painted else None
        if state == self._counted:
            return
        self._counted, now = state, painted(tag) or tag.result

        def show(regions: "pd.DataFrame") -> None:
            if tag.result is self.result:
                self._show_regions(regions)
                if layer.features.equals(tag.features):  # what the user typed there stays
                    layer.features = as_features(regions)
                    tag.features = layer.features.copy()

        self._counter.start(lambda _: now.regions, show)

    def _colour(self, label: int) -> Any:
        return label_colour(self.layer("regions"), label)

    def _slide(self, value: float) -> None:
        self._wanted = value
        self.soon(self._regroup)

    def start(self, part: dict[str, Any] | None = None) -> None:
        """Run at the slider's granularity."""
        self._wanted = self.granularity.value
        super().start(part)

    def _regroup(self) -> None:
        old, wanted = self.result, round(self.granularity.value, 4)
        if self.runner.busy:
            self.soon(self._regroup, _PAUSE_MS)
            return
        if old is None or abs(old.settings.granularity - wanted) < 0.005:
            return
        layer = self.layer("regions")
        edited = layer is not None and is_edited(layer)
        new = old.regroup(wanted)
        replace_result(self.viewer, old, new)
        self.adopt(new)
        if edited:
            self._switch_view()
        self.say_outcome(" The layer that you edited is kept, hidden." * edited)

    def _switch_view(self) -> None:
        wanted = self.overview.value
        self.key.setVisible(wanted)
        if self.result is not None and wanted:
            show_extra(self.viewer, self.result, "overview")
        elif (layer := self.layer("overview")) is not None:
            layer.visible = False
        if (layer := self.layer("regions")) is not None and bool(layer.contour) != wanted:
            layer.contour = int(wanted)

    def _follow_settings(self) -> None:
        """Show the settings of a result that came from elsewhere: a file, a script or a tuning curve."""
        settings = self.result.settings
        with self.granularity.changed.blocked():
            self.granularity.value = settings.granularity
        given = settings.model_dump(exclude={"granularity"})
        if given != self._shown_settings and not self.runner.busy:
            self.form.set_values(given)
        self._shown_settings = given

    def _apply_alone(self) -> None:
        if (layer := self.layer("regions")) is not None and layer.show_selected_label != self.alone.value:
            layer.show_selected_label = self.alone.value

    def _select(self, label: int) -> None:
        self.selected = label
        self.view.show()
        self.table.select(label)
        if (layer := self.layer("regions")) is not None:
            layer.selected_label = label
        self.caption.setText(_sentence(label, self._region()))

    def _region(self) -> "pd.Series":
        return self.regions.set_index("label").loc[self.selected]

    def _visit(self, label: int) -> None:
        """Select a region, go to a frame that has it, and show it alone for a moment so that the eye finds it."""
        self._select(label)
        self.go_to(peak := int(self._region()["peak_frame"]))
        self._trace(peak - self.result.geometry.origin[0], None)
        if (layer := self.layer("regions")) is not None:
            layer.show_selected_label = True
            self.soon(self._apply_alone, _BLINK_MS)

    def _probe(self, event: Any) -> None:
        if not self.is_drawing and (voxel := self.voxel_under(event)):
            label = int(fetch(as_painted(self.viewer, self.result).labels, voxel))
            if label in self.regions["label"].to_numpy():  # not erased, nor painted a moment ago
                self._select(label)
                self._trace(voxel[0], voxel[1:])

    def _trace(self, t: int, point: tuple[int, int] | None) -> None:
        if self.tag is not None:
            self.view.probe(self.tag.source, t, point, (as_painted(self.viewer, self.result), self.selected))

    def on_close(self) -> None:
        """Leave no region hidden."""
        self.alone.value = False
        self._apply_alone()
        super().on_close()
