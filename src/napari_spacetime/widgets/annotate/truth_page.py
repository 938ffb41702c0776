"""The ground-truth page: its controls, and keeping them in step with the annotation."""

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from napari.layers import Layer
from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QLineEdit, QSizePolicy, QWidget

from napari_spacetime.actions import annotate
from napari_spacetime.actions.navigation import current_frame
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.widgets.annotate.choices import Choices
from napari_spacetime.widgets.annotate.editing import Gestures, warm_up
from napari_spacetime.widgets.annotate.files import Starter, export_button
from napari_spacetime.widgets.annotate.playhead import Playhead
from napari_spacetime.widgets.annotate.strip import FrameStrip
from napari_spacetime.widgets.annotate.toolbox import Toolbox
from napari_spacetime.widgets.common import Column, Fold, Form, LayerChooser, Menu, Panel, Table, TextLabel, row, tipped
from napari_spacetime.widgets.common.layout import show_row

if TYPE_CHECKING:
    from napari_spacetime.annotation import Annotation


def _tall(buttons: QWidget) -> QWidget:
    """Set the steps of the usual path apart."""
    buttons.setStyleSheet("QPushButton { font-weight: bold; padding: 8px 0 }")
    return buttons


class TruthPage(Column):
    """Everything that works on a ground-truth layer."""

    _changed = Signal()
    """The annotation changed, on whichever thread."""

    def __init__(self, panel: Panel) -> None:
        super().__init__()
        self.panel, viewer = panel, panel.viewer
        self._watched: tuple[Layer, Annotation] | None = None
        self._mode: Any = None
        self._named = 0
        tip = "The ground truth that the tools change. No run of another tool touches it."
        self.chooser = LayerChooser(viewer, lambda one: bool(annotate.annotation_of(one)), "none yet", tip, follow=True)
        self.choices = Choices(panel)
        self.toolbox = Toolbox(panel, self.chooser, "Start ground truth first.")
        self.toolbox.prepare = self._turn_to_clip_in_view
        self.starter = Starter(panel, self.choices)
        self.edit = Gestures(panel, self.toolbox, self.choices, Playhead(panel, self._show_arrivals))
        self._body = Column(*self._label_controls(), *self._tool_controls())
        self.review = Column(*self._frame_controls())
        choosers = Form({"Ground truth": self.chooser, "Proposals": self.choices.proposals})
        self.add(self.starter.section, choosers, self._body)
        self.choices.proposals.changed.connect(self._show_proposals)
        self._show_proposals()
        self._changed.connect(self._after_change, Qt.ConnectionType.QueuedConnection)
        self.chooser.changed.connect(self._choose)
        self.choices.proposals.activated.connect(lambda _: self.toolbox.take_keys())
        panel.runner.busy_changed.connect(self._hold_brush)
        panel.listen(self._show_frame, viewer.dims.events.point)
        self._choose()

    def _show_proposals(self) -> None:
        show_row(self.choices.proposals, self.choices.proposals.layer is not None)

    def _label_controls(self) -> list[QWidget]:
        self.table = Table(height=120)
        self.table.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # it would take the tools' keys for a search
        self.table.picked.connect(self.toolbox.pick)
        self.class_name = tipped(QLineEdit(), "The current label's class. Labels with one name are instances of it.")
        self.class_name.editingFinished.connect(lambda: self.panel.guarded(self._rename))
        self.class_name.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        return [self.table, row(self.class_name, self.toolbox.command("New label", "N", self.edit.new_label))]

    def _tool_controls(self) -> list[QWidget]:
        edit, choices, command, tool = self.edit, self.choices, self.toolbox.command, self.toolbox.tool
        select = tool("Select", "G", edit.select, "box")
        select.toggled.connect(lambda _: warm_up("selecting"))
        self.more = Fold(
            "More tools",
            row(command("Frames to change", "R", choices.next_scope), choices.scope),
            choices.range,
            choices.overwrite,
            row(tool("Accept", "A", edit.accept), tool("Daughter", "Q", edit.daughter, "box")),
            row(tool("Merge", "J", edit.merge), tool("Split", "T", edit.split), tool("Delete", "D", edit.delete)),
            row(command("Follow all", "Shift-W", edit.follow_all), command("Ends here", "H", edit.end)),
            row(command("Interpolate", "I", edit.interpolate), command("Copy", "C", edit.copy)),
            row(command("Check all", "Shift-K", edit.check_many), command("Redo", "Control-Shift-Z", edit.redo)),
            self.panel.button("Save as…", partial(self.toolbox.save, ask=True), "Save to another folder."),
        )
        entries = {"Save examples…": edit.save_examples, "Apply saved examples…": edit.apply_examples}
        self.examples = Menu(self.panel, "Examples", "Use these strokes' examples on other clips.", entries)
        strokes = Fold(
            "Learn from strokes",
            row(tool("Stroke", "S", edit.stroke, "path"), command("Label by example", "Y", edit.label_by_example)),
            row(
                command("Split by strokes", "Shift-T", edit.split_by_strokes),
                command("Clear strokes", "Shift-S", edit.clear_strokes),
            ),
            row(choices.appearance, self.examples),
        )
        return [
            _tall(row(select, tool("Outline", "O", edit.outline, "path"), command("Follow", "W", edit.follow))),
            row(Form({"Method": choices.method}), choices.divisions),
            self.more,
            strokes,
        ]

    def _frame_controls(self) -> list[QWidget]:
        edit, command = self.edit, self.toolbox.command
        self.strip = FrameStrip(
            "The current label's frames: tallest where it was drawn, and otherwise as tall as Follow is sure. "
            "Below, checked frames are green, and those in which any label is doubtful are amber or red."
        )
        self.strip.picked.connect(self.toolbox.go_to)
        self.status = TextLabel()
        undo = command("Undo", "Control-Z", edit.undo)
        undo.setSizePolicy(QSizePolicy.Policy.Minimum, QSizePolicy.Policy.Fixed)
        self.save = self.panel.button(
            "Save", self.toolbox.save, "Save the ground truth, with the clip's other results."
        )
        self.export = export_button(self.panel, self.toolbox)
        return [
            self.strip,
            self.status,
            _tall(row(command("Least certain", "U", edit.least_certain), command("Check", "K", edit.check))),
            row(undo, self.save, self.export),
        ]

    @property
    def annotation(self) -> "Annotation":
        """The annotation that is worked on."""
        return self.toolbox.result

    def show_review(self) -> None:
        """Show the review controls, which the widget keeps in view, while this page is shown and has ground truth."""
        self.review.setVisible(self._watched is not None and not self.isHidden())

    def _turn_to_clip_in_view(self) -> None:
        """With several clips open, work goes into the ground truth of the one that is shown."""
        viewer, tool = self.panel.viewer, self.toolbox.chosen
        if (clip := annotate.other_clip_in_view(viewer, self.toolbox.layer)) is None:
            return
        if (truth := annotate.truth_of(viewer, clip)) is None:
            self.starter.clip.layer = clip
            self.starter.section.expand()
            raise SpacetimeError(
                f"“{clip.name}” is in view, and “{self.toolbox.layer.name}” belongs to another clip. "
                "Start ground truth for it, or show the other."
            )
        self.chooser.layer, truth.visible = truth, True
        self.toolbox.choose(tool)

    def _rename(self) -> None:
        if self.class_name.isModified():
            self.class_name.setModified(False)
            self.annotation.name_label(self._named, self.class_name.text())
        if self.class_name.hasFocus():
            self.toolbox.take_keys()

    def _tell(self) -> None:
        with suppress(RuntimeError):  # Qt has deleted the page
            self._changed.emit()

    def watch(self, layer: Layer | None) -> None:
        """Follow the changes of a ground-truth layer, or of none."""
        if self._watched is not None:
            self._hold_brush(False)
            self._watched[0].events.selected_label.disconnect(self._show_label)
            self._watched[1].listeners.remove(self._tell)
        annotation = annotate.annotation_of(layer)
        self._watched = None if layer is None or annotation is None else (layer, annotation)
        if self._watched is not None:
            self._watched[0].events.selected_label.connect(self._show_label)
            self._watched[1].listeners.append(self._tell)

    def _choose(self) -> None:
        if self.panel.is_closed:
            return
        self.watch(self.chooser.layer)
        self._body.setVisible(self._watched is not None)
        if self.review.parent() is not None:
            self.show_review()
        if self._watched is None:
            self.starter.section.expand()
            return
        layer, annotation = self._watched
        annotate.attach(self.panel.viewer, layer)
        self.toolbox.take_keys()
        self.starter.section.expand(False)
        self.choices.offer_frames(annotation.geometry.origin[0], annotation.shape[0])
        self._show_label()

    def _hold_brush(self, busy: bool) -> None:
        """The brush cannot write while a tool does."""
        layer = self._watched and self._watched[0]
        if layer and busy and layer.mode != "pan_zoom":
            self._mode, layer.mode = layer.mode, "pan_zoom"
        elif layer and not busy and self._mode:
            layer.mode, self._mode = self._mode, None

    def _after_change(self) -> None:
        if self._watched is not None:
            annotate.refresh(self.panel.viewer, self._watched[1])
            self._show_label()

    def _show_arrivals(self) -> None:
        """Show what a job has written so far. The table waits, since it takes long to make."""
        if self._watched is not None:
            annotate.refresh(self.panel.viewer, self._watched[1])
            self._show_strip(*self._watched)

    def _show_label(self) -> None:
        if self._watched is None:
            return
        layer, annotation = self._watched
        label = self._named = int(layer.selected_label)
        table = annotation.table().set_index("label", drop=False).rename_axis(None)
        if label and label not in table.index:
            table = table.reindex(sorted([*table.index, label])).fillna({"label": label, "name": "", "frames": 0})
        rows = {"label": table["label"].astype(int), "frames": table["frames"].astype(int), "class": table["name"]}
        self.table.show_frame(pd.DataFrame(rows), layer.get_color)
        self.table.select(label)
        self.class_name.setEnabled(bool(label))
        self.class_name.setPlaceholderText(f"class of label {label}" if label else "background")
        if not self.class_name.isModified():
            self.class_name.setText(annotation.classes.get(label, ""))
        self._show_strip(layer, annotation)

    def _show_strip(self, layer: Layer, annotation: "Annotation") -> None:
        label, marks = int(layer.selected_label), partial(np.isin, np.arange(annotation.shape[0]))
        colour = QColor.fromRgbF(*map(float, layer.get_color(label)[:3])) if label else QColor()
        held, drawn = marks(annotation.frames_with(label)), marks(annotation.frames_with(label, drawn=True))
        sure, least = annotation.confidence(label), annotation.confidence()
        self.strip.show_frames(held, colour, drawn, annotation.checked, sure, least)
        self._show_frame()

    def _show_frame(self) -> None:
        if self._watched is None or self._watched[0] not in self.panel.viewer.layers:
            return
        layer, annotation = self._watched
        with suppress(SpacetimeError, IndexError, ValueError):  # napari is between two sets of axes
            frame, checked = current_frame(self.panel.viewer, layer), annotation.checked
            here = "checked" if 0 <= frame < len(checked) and checked[frame] else "not checked"
            saved = "Unsaved." if annotation.unsaved else ""
            self.status.setText(f"Frame {here} ({checked.sum()} of {len(checked)} are). {saved}".strip())
            self.strip.show_cursor(frame)
