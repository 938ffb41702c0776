"""The Track cells widget."""

from functools import partial
from typing import Any

from napari.components import ViewerModel
from napari.layers import Labels, Layer

from napari_spacetime.actions.job import Job
from napari_spacetime.actions.layers import put_layer, spec_tag, tag_of
from napari_spacetime.actions.measure_layers import link_marks, own_places
from napari_spacetime.actions.mending import Cell, Mender
from napari_spacetime.actions.navigation import centre_on, current_frame, voxel_at
from napari_spacetime.actions.regions import with_masks
from napari_spacetime.actions.results import replace_result, results_changed
from napari_spacetime.core.lazy import fetch
from napari_spacetime.io.showing.tracks import TracksReport, Tree
from napari_spacetime.widgets.common import LayerChooser, Plot, TextLabel, row, tipped
from napari_spacetime.widgets.tool import ToolPanel

_BUTTONS = {
    "N": ("Next doubt", "Go to the most doubtful link that is left."),
    "Y": ("Right", "The selected cell's link is right; go to the next doubt."),
    "S": ("Swap", "Click the cell whose track the selected one was mixed up with, in the frame where it happened."),
    "J": ("Join", "Go to an earlier or a later frame, and click the same cell there."),
    "D": ("Divide", "Click the selected cell's sister, or its mother in an earlier frame."),
    "C": ("Cut", "Start a new track at the selected cell."),
    "Control-Z": ("Undo", "Take back the last change."),
    "Control-Shift-Z": ("Redo", "Make it again."),
}
_CLICK_TOOLS = {"S": Mender.swap, "J": Mender.join, "D": Mender.divide}
_MASK_ROLES = ("regions", "movers", "tracked", "measured")


def _has_masks(layer: Layer) -> bool:
    tag = tag_of(layer)
    return isinstance(layer, Labels) and layer.ndim > 2 and (not tag or tag.role in _MASK_ROLES or not tag.replaceable)


class TrackingWidget(ToolPanel):
    """Links masks into tracks, and mends those from a queue of doubtful links, beside the lineage."""

    kind = "tracks"
    purpose = (
        "Follows cells or animals through masks from Cellpose, StarDist, a threshold or Grouping, finds divisions, "
        "and leads you to the links that may be wrong. Masks that are tracks already keep their numbers."
    )
    asks_fps = False

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.mender: Mender | None = None
        self.tool: str | None = None
        """The key of the tool that waits for a click."""
        self._tree: Tree | None = None
        self._keyed: list[Layer] = []
        tip = "The Labels layer whose masks are tracked."
        self.masks = LayerChooser(self.viewer, _has_masks, "no Labels layer", tip)
        self.form.basic.insert(0, {"Masks": self.masks})
        self.buttons = {
            key: self.button(text + f" ({key})" * (len(key) == 1), partial(self.press, key), tip)
            for key, (text, tip) in _BUTTONS.items()
        }
        for key in _CLICK_TOOLS:
            self.buttons[key].native.setCheckable(True)
        self.summary, self.status, self.tree = TextLabel(), TextLabel(), Plot(self.viewer, 330)
        tipped(self.tree, "The lineage, with a line for each track. Click one to go to that cell.")
        buttons = list(self.buttons.values())
        self.details.add(self.summary, row(*buttons[:2]), row(*buttons[2:6]), row(*buttons[6:]), self.status, self.tree)
        self.tree.clicked.connect(lambda x, y: self.guarded(self._click_tree, x, y))
        self.listen(self._follow_slider, self.viewer.dims.events.point)
        self.listen(self._bind_keys, results_changed)
        self.on_canvas_click(self._click_canvas)

    def job(self, part: dict[str, Any] | None = None) -> Job:
        return with_masks(super().job(part), self.masks.layer)

    def outcome(self, result: Any) -> str:
        return "Linked the masks." if result.relabelled else "The masks were tracks already, and keep their numbers."

    def after_run(self) -> None:
        """Hide the masks that it was given, whose colours would mix with the tracks'."""
        if self.masks.layer is not None and self.masks.layer is not self.layer("tracked"):
            self.masks.layer.visible = False

    def show_result(self) -> None:
        if self.mender is None or self.mender.tracks is not self.result:
            self.mender = Mender(self.result)
        self.summary.setText(" ".join([f"{TracksReport(self.result).headline()}.", *self.result.notes]))
        self._bind_keys()
        self._show_selection()

    def press(self, key: str) -> None:
        """Do what a key or its button does."""
        mender, waiting = self.mender, self.tool
        self._wait_for_click(None)
        if mender is None or self.result is None:
            return
        if key in _CLICK_TOOLS and key != waiting:
            mender.rows()  # refuses if no cell is selected
            self._wait_for_click(key)
            return
        if key == "Y":
            mender.confirm()
        elif key == "C":
            mender.cut()
        elif key.endswith("Z"):
            mender.step(back="Shift" not in key)
        if key in "NY":
            mender.next_doubt()
        self._show(go=key not in (*_CLICK_TOOLS, "Escape"))

    def click(self, cell: Cell) -> None:
        """Select a cell or, if a tool waits for one, use it."""
        if self.mender is not None:
            _CLICK_TOOLS.get(self.tool or "", Mender.select)(self.mender, cell)
            self._wait_for_click(None)
            self._show(go=False)

    def _wait_for_click(self, key: str | None) -> None:
        self.tool = key
        for name in _CLICK_TOOLS:
            self.buttons[name].native.setChecked(name == key)
        self.message.say(_BUTTONS[key][1] if key else "")

    def _show(self, go: bool) -> None:
        """Bring the layers up to date and, to `go` there, the view."""
        if self.mender is None:
            return
        if self.mender.tracks is self.result:
            self._show_selection()
        else:
            replace_result(self.viewer, self.result, self.mender.tracks)
            self.adopt(self.mender.tracks)
        if go and self.mender.cell and (layer := self.layer("tracked")) is not None:
            centre_on(self.viewer, layer, own_places(self.result, self.result.spots.iloc[self.mender.rows()[:1]])[0])

    def _show_selection(self) -> None:
        if self.mender is None or self.tag is None:
            return
        cell, marks, active = self.mender.cell, self.layer("selection"), self.viewer.layers.selection.active
        if cell is not None:
            spec = link_marks(self.tag, rows := self.mender.rows())
            spec_tag(spec).corrected = self.tag.corrected
            put_layer(self.viewer, spec, marks)
            self.viewer.layers.selection.active = self.layer("tracked") or active
            own, *earlier = self.result.spots.iloc[rows].itertuples()
            origin = "starts here" if not earlier else f"follows {earlier[0].label} of frame {earlier[0].frame} (amber)"
            self.status.setText(f"Track {own.label}, frame {own.frame}: {origin}. Confidence {own.confidence:.0%}.")
        else:
            if marks is not None:
                self.viewer.layers.remove(marks)
            self.status.setText("Press N, or click a cell." if len(self.result.doubts) else "No link is in doubt.")
        self.buttons["Control-Z"].enabled = bool(self.mender.done)
        self.buttons["Control-Shift-Z"].enabled = bool(self.mender.undone)
        self.soon(self._draw_tree)

    def _draw_tree(self) -> None:
        if self.mender is not None and len(lineage := self.mender.tracks.lineage):
            tree = self._tree = Tree(lineage, self.mender.cell.label if self.mender.cell else None)
            self.tree.draw(lambda axes: tree.draw(axes, self.tree.colour()))
            self._follow_slider()
        else:
            self.tree.draw(None)

    def _follow_slider(self) -> None:
        if not self.is_closed and (layer := self.layer("tracked")) is not None:
            self.tree.set_cursor(current_frame(self.viewer, layer) + self.result.geometry.origin[0])

    def _click_tree(self, frame: float, height: float) -> None:
        if self._tree is not None:
            self.click(Cell(*self._tree.track_at(frame, height)))
            self._show(go=True)

    def _click_canvas(self, event: Any) -> None:
        layer = self.layer("tracked")
        voxel = voxel_at(self.viewer, layer, event.position) if layer is not None and layer.visible else None
        if voxel and (label := int(fetch(self.result.labels, voxel))):
            self.click(Cell(label, voxel[0] + self.result.geometry.origin[0]))

    def _bind_keys(self) -> None:
        """The keys are those of the tracked layer, so they work while it is selected, and hide no other layer's."""
        layer = None if self.is_closed else self.layer("tracked")
        for key in (*_BUTTONS, "Escape"):
            for old in self._keyed:
                old.bind_key(key, None)
            if layer is not None:
                layer.bind_key(key, lambda _, key=key: self.guarded(self.press, key), overwrite=True)
        self._keyed = [] if layer is None else [layer]

    def on_close(self) -> None:
        """Give the keys back, and take the rings away."""
        if (marks := self.layer("selection")) is not None:
            self.viewer.layers.remove(marks)
        super().on_close()
        self._bind_keys()
        self.mender = None
