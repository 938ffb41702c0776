"""The page that corrects a discovery."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Layer
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor

from napari_spacetime.actions import annotate_objects as objects
from napari_spacetime.actions.layers import result_of, tag_of
from napari_spacetime.actions.navigation import current_frame, nearest_frame
from napari_spacetime.actions.results import results_changed, show_extra
from napari_spacetime.annotation.strokes import outline_mask
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.widgets.annotate.strip import FrameStrip
from napari_spacetime.widgets.annotate.toolbox import Gesture, Toolbox
from napari_spacetime.widgets.common import Column, Form, LayerChooser, Menu, Panel, Table, TextLabel, row
from napari_spacetime.widgets.common.saving import add_exports, export_dialog


def _has_objects(layer: Layer | None) -> bool:
    tag = tag_of(layer)
    return tag is not None and tag.role == "objects"


class ObjectsPage(Column):
    """Fix an object's mask or times, add, merge or delete objects, or mend the background."""

    def __init__(self, panel: Panel) -> None:
        super().__init__()
        self.panel, viewer = panel, panel.viewer
        self.chooser = LayerChooser(viewer, _has_objects, "run Discovery first", follow=True)
        self.toolbox = tools = Toolbox(panel, self.chooser, "There are no objects to correct; run Discovery first.")
        self.table = Table(height=150)
        self.table.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.table.picked.connect(tools.pick)
        self.strip = FrameStrip("The frames in which the current object is present.")
        self.strip.picked.connect(tools.go_to)
        self.explanation = TextLabel()
        self.save = panel.button("Save", tools.save, "Save the corrected objects, with the clip's other results.")
        save_as = panel.button("Save as…", partial(tools.save, ask=True), "Save them in another folder.")
        self.export = Menu(panel, "Export", "Write the objects for other programs.", {})
        add_exports(self.export, "discovery", self._export)
        # A key of the other page has the same meaning here, or none.
        select, outline = tools.tool("Select", "G", self._select), tools.tool("Outline", "O", self._outline, "path")
        new = tools.tool("New", "Shift-N", self._new, "path")
        background = tools.tool("Background", "Shift-B", self._background, "path")
        merge, delete = tools.tool("Merge", "J", self._merge), tools.tool("Delete", "D", self._delete)
        starts = tools.command("Starts here", "Shift-H", partial(self._move, True), "Make this its first frame.")
        ends = tools.command("Ends here", "H", partial(self._move, False), "Make this its last frame.")
        undo = tools.command("Undo", "Control-Z", partial(self._step, -1), "Take back the last correction.")
        redo = tools.command("Redo", "Control-Shift-Z", partial(self._step, 1), "Repeat the last correction undone.")
        rows = row(select, outline, new), row(merge, delete), background, row(starts, ends), row(undo, redo)
        self._body = Column(self.table, self.strip, self.explanation, *rows, row(self.save, save_as, self.export))
        self.add(Form({"Objects": self.chooser}), self._body)
        self.chooser.changed.connect(self._choose)
        panel.listen(self._show, results_changed)
        panel.listen(self._show_frame, viewer.dims.events.point)
        self._choose()

    @property
    def _label(self) -> int:
        if not 1 <= self.toolbox.label <= len(self.toolbox.result.masks):
            raise SpacetimeError(f"There is no object {self.toolbox.label}; select one first.")
        return self.toolbox.label

    def _export(self, format: str) -> None:
        frame = self.toolbox.result.geometry.origin[0] + nearest_frame(self.panel.viewer, self.toolbox.layer)
        export_dialog(self.panel, self.toolbox.layer, format, frame)

    def _label_at(self, gesture: Gesture) -> int:
        if label := int(self.toolbox.result.visible[gesture.voxel]):
            return label
        raise SpacetimeError("There is no object at that place in this frame.")

    def _correct(self, edit: Callable[[Any], Any], select: int | None = None) -> None:
        label, tool = self.toolbox.label, self.toolbox.chosen
        self.chooser.layer = objects.correct(self.panel.viewer, self.toolbox.layer, edit)
        self.toolbox.pick(select or label)
        self.toolbox.choose(tool)
        self.panel.message.say("Corrected; save to keep it.")

    def _select(self, gesture: Gesture) -> None:
        """Click an object to make it the current one."""
        self.toolbox.pick(self._label_at(gesture))

    def _outline(self, gesture: Gesture) -> None:
        """Drag round an area to add it to the current object's whole mask; with Shift, to cut it out."""
        if len(gesture.points) > 3:
            self._correct(lambda found: objects.outlined(found, self._label, gesture.points, gesture.shift))
            show_extra(self.panel.viewer, self.toolbox.result, "whole masks")

    def _new(self, gesture: Gesture) -> None:
        """Drag round an object that was missed."""
        if len(gesture.points) > 3:
            label = len(self.toolbox.result.present) + 1
            self._correct(lambda found: found.add(outline_mask(gesture.points, found.shape[1:]), gesture.frame), label)

    def _background(self, gesture: Gesture) -> None:
        """Drag round a place where the background is wrong, in a frame in which nothing covers it."""
        if len(gesture.points) > 3:
            inside = outline_mask(gesture.points, self.toolbox.result.shape[1:])
            self._correct(lambda found: found.with_background(inside, gesture.frame))

    def _merge(self, gesture: Gesture) -> None:
        """Click an object to merge it with the current one."""
        labels = sorted({self._label, self._label_at(gesture)})
        if len(labels) < 2:
            raise SpacetimeError("That is the current object; click the one to merge it with.")
        self._correct(lambda found: found.merge(labels), select=labels[0])

    def _delete(self, gesture: Gesture) -> None:
        """Click an object to delete it."""
        label, current = self._label_at(gesture), self.toolbox.label
        self._correct(lambda found: found.delete([label]), select=current - (label < current))

    def _move(self, arrival: bool) -> None:
        self._correct(lambda found: objects.with_event(found, self._label, self.toolbox.frame + (not arrival), arrival))

    def _step(self, steps: int) -> None:
        if objects.step_corrections(self.panel.viewer, self.toolbox.layer, steps) is None:
            self.panel.message.say(f"There is nothing to {'undo' if steps < 0 else 'redo'}.")
        else:
            self.panel.message.say(f"{'Undid' if steps < 0 else 'Redid'} a correction.")

    def _choose(self) -> None:
        if self.chooser.layer is not None:
            self.panel.listen(self._show, self.chooser.layer.events.selected_label)
        self._show()

    def _show(self) -> None:
        layer = self.chooser.layer
        found = result_of(layer)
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
        found = result_of(layer)
        if found is not None and layer in self.panel.viewer.layers and not self.isHidden():
            self.strip.show_cursor(frame := current_frame(self.panel.viewer, layer))
            self.explanation.setText(str(found.explain(frame)) if 0 <= frame < found.shape[0] else "")

    def showEvent(self, event: Any) -> None:
        """The explanation is not kept up while the page is hidden."""
        self._show_frame()
