"""The page that corrects a discovery."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Layer
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_spacetime.actions import annotate_objects as objects
from napari_spacetime.actions.navigation import current_frame, go_to_frame
from napari_spacetime.actions.results import results_changed, show_extra
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.widgets.annotate.files import menu_button
from napari_spacetime.widgets.annotate.strip import FrameStrip
from napari_spacetime.widgets.annotate.toolbox import Gesture, Toolbox
from napari_spacetime.widgets.common import LayerChooser, Panel, Table, TextLabel, row
from napari_spacetime.widgets.common.layout import column, labelled
from napari_spacetime.widgets.exporting import export_entries


class ObjectsPage(QWidget):
    """Fix an object's mask or times, add, merge or delete objects, or mend the background."""

    def __init__(self, panel: Panel) -> None:
        super().__init__()
        self.panel, viewer = panel, panel.viewer
        self.chooser = LayerChooser(viewer, lambda one: bool(objects.discovery_of(one)), "run Discovery first", True)
        self.toolbox = tools = Toolbox(panel, self.chooser, "There are no objects to correct; run Discovery first.")
        self.table = Table(height=150)
        self.table.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.table.picked.connect(self._pick)
        self.strip = FrameStrip("The frames in which the current object is present.")
        self.strip.picked.connect(lambda frame: go_to_frame(viewer, tools.layer, frame))
        self.explanation = TextLabel()
        self.save = panel.button("Save", self._save, "Save the corrected objects, with the clip's other results.")
        save_as = panel.button("Save as…", partial(self._save, ask=True), "Save them in another folder.")
        entries = export_entries(panel, "discovery", lambda: tools.layer, self._source_frame)
        self.export = menu_button(panel, "Export", "Write the objects for other programs.", dict(entries.values()))
        # A key of the other page has the same meaning here, or none.
        select = tools.tool("Select", "G", self._select, "Click an object to make it the current one.")
        tip = "Drag round an area to add it to the current object's whole mask; with Shift, to cut it out."
        outline = tools.tool("Outline", "O", self._outline, tip, draws=True)
        new = tools.tool("New", "Shift-N", self._new, "Drag round an object that was missed.", draws=True)
        tip = "Drag round a place where the background is wrong, in a frame in which nothing covers it."
        background = tools.tool("Background", "Shift-B", self._background, tip, draws=True)
        merge = tools.tool("Merge", "J", self._merge, "Click an object to merge it with the current one.")
        delete = tools.tool("Delete", "D", self._delete, "Click an object to delete it.")
        starts = tools.command("Starts here", "Shift-H", partial(self._move, True), "Make this its first frame.")
        ends = tools.command("Ends here", "H", partial(self._move, False), "Make this its last frame.")
        undo = tools.command("Undo", "Control-Z", partial(self._step, -1), "Take back the last correction.")
        redo = tools.command("Redo", "Control-Shift-Z", partial(self._step, 1), "Repeat the last correction undone.")
        rows = row(select, outline, new), row(merge, delete), background, row(starts, ends), row(undo, redo)
        self._body = column(self.table, self.strip, self.explanation, *rows, row(self.save, save_as, self.export))
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(labelled({"Objects": self.chooser}))
        layout.addWidget(self._body)
        self.chooser.changed.connect(self._choose)
        panel.listen(results_changed, self._show)
        panel.listen(viewer.dims.events.point, self._show_frame)
        self._choose()

    @property
    def _label(self) -> int:
        return int(self.toolbox.layer.selected_label)

    def _source_frame(self) -> int | None:
        found, frame = objects.discovery_of(self.toolbox.layer), current_frame(self.panel.viewer, self.toolbox.layer)
        return None if found is None else found.geometry.origin[0] + min(max(frame, 0), found.shape[0] - 1)

    def _label_at(self, gesture: Gesture) -> int:
        found = objects.discovery_of(self.toolbox.layer)
        if found is not None and (label := int(found.visible[gesture.voxel])):
            return label
        raise SpacetimeError("There is no object at that place in this frame.")

    def _correct(self, action: Callable[..., Layer], *arguments: Any, select: int | None = None) -> None:
        layer, tool = self.toolbox.layer, self.toolbox.chosen
        label = layer.selected_label
        self.chooser.layer = layer = action(self.panel.viewer, layer, *arguments)
        layer.selected_label = select or label
        self.toolbox.choose(tool)
        self.panel.message.say("Corrected; save to keep it.")

    def _select(self, gesture: Gesture) -> None:
        self._pick(self._label_at(gesture))

    def _pick(self, label: int) -> None:
        self.toolbox.layer.selected_label = int(label)

    def _outline(self, gesture: Gesture) -> None:
        if len(gesture.points) > 3:
            self._correct(objects.outline_object, self._label, gesture.points, gesture.shift)
            show_extra(self.panel.viewer, objects.discovery_of(self.toolbox.layer), "whole masks")

    def _new(self, gesture: Gesture) -> None:
        found = objects.discovery_of(self.toolbox.layer)
        if found is not None and len(gesture.points) > 3:
            self._correct(objects.add_object, gesture.points, self.toolbox.frame, select=len(found.present) + 1)

    def _background(self, gesture: Gesture) -> None:
        if len(gesture.points) > 3:
            self._correct(objects.take_background, gesture.points, gesture.frame)

    def _merge(self, gesture: Gesture) -> None:
        labels = sorted({self._label, self._label_at(gesture)})
        if len(labels) < 2:
            raise SpacetimeError("That is the current object; click the one to merge it with.")
        self._correct(objects.merge_objects, labels, select=labels[0])

    def _delete(self, gesture: Gesture) -> None:
        label = self._label_at(gesture)
        self._correct(objects.delete_objects, [label], select=self._label - (label < self._label))

    def _move(self, arrival: bool) -> None:
        self._correct(objects.move_event, self._label, self.toolbox.frame + (not arrival), arrival)

    def _step(self, steps: int) -> None:
        if objects.step_corrections(self.panel.viewer, self.toolbox.layer, steps) is None:
            self.panel.message.say(f"There is nothing to {'undo' if steps < 0 else 'redo'}.")
        else:
            self.panel.message.say(f"{'Undid' if steps < 0 else 'Redid'} a correction.")

    def _save(self, ask: bool = False) -> None:
        from napari_spacetime.widgets.common.saving import save_dialog

        save_dialog(self.panel, self.toolbox.layer, ask=ask)

    def _choose(self) -> None:
        if self.chooser.layer is not None:
            self.panel.listen(self.chooser.layer.events.selected_label, self._show)
        self._show()

    def _show(self) -> None:
        layer = self.chooser.layer
        found = objects.discovery_of(layer)
        self._body.setVisible(found is not None)
        if layer is None or found is None:
            return
        table = found.objects.set_index("label", drop=False).rename_axis(None)
        columns = {"label": "object", "first_frame": "from", "last_frame": "to", "stays": "stays", "area": "area"}
        self.table.show_frame(table[list(columns)].rename(columns=columns), layer.get_color)
        self.table.select(label := int(layer.selected_label))
        if 1 <= label <= len(table):
            colour = QColor.fromRgbF(*map(float, layer.get_color(label)[:3]))
            self.strip.show_frames(np.asarray(found.present[label - 1]), colour)
        else:
            self.strip.show_frames(np.zeros(found.shape[0], bool), QColor())
        self._show_frame()

    def _show_frame(self) -> None:
        layer = self.chooser.layer
        found = objects.discovery_of(layer)
        if found is not None and layer in self.panel.viewer.layers and not self.isHidden():
            self.strip.show_cursor(frame := current_frame(self.panel.viewer, layer))
            self.explanation.setText(str(found.explain(frame)) if 0 <= frame < found.shape[0] else "")

    def showEvent(self, event: Any) -> None:
        """The explanation is not kept up while the page is hidden."""
        self._show_frame()
