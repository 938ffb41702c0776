"""The Discovery widget."""

from functools import partial
from typing import Any
from weakref import WeakSet

from napari.components import ViewerModel
from qtpy.QtWidgets import QGridLayout

from napari_spacetime.actions.appearance import label_colour
from napari_spacetime.actions.layers import layers_of
from napari_spacetime.actions.navigation import current_frame, source_position
from napari_spacetime.actions.results import show_extra
from napari_spacetime.core.lazy import fetch
from napari_spacetime.widgets import charts
from napari_spacetime.widgets.common import Column, MessageLine, Plot, TextLabel, row, tipped
from napari_spacetime.widgets.gallery import Gallery
from napari_spacetime.widgets.tool import ToolPanel

_VIEWS = {
    "foreground": "What the background and the objects at rest do not explain: things on the move.",
    "movers": "The foreground with a label for each thing while it moves.",
    "whole masks": "Outlines of the whole objects, hidden parts included, in every frame.",
    "reconstruction": "The frame as the background and the objects at rest explain it.",
    "background": "The scene without any object.",
    "appearances": "Each whole object as it looks.",
    "clusters": "Pixels that changed at the same times.",
}
_LOCAL = ("never still", "unexplained")


class DiscoveryWidget(ToolPanel):
    """Objects that come to rest, with their timeline, the explanation of each frame, and any pixel's history."""

    kind = "discovery"
    purpose = "Finds things that are put down, settle or are taken away before a fixed camera, and says when."

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.selected: int | None = None
        self.warnings, self.notes, self.explanation, self.hint = MessageLine(), TextLabel(), TextLabel(), TextLabel()
        self._faults: list[dict[str, Any]] = []
        self._fault = -1
        self._explained: tuple[bytes, str] | None = None
        self._watched: WeakSet[Any] = WeakSet()
        self.fault_button = self.button("Show", self._visit_fault, "Go to where an assumption breaks, and outline it.")
        self.fault_button.native.setFixedWidth(48)
        self.gallery = Gallery()
        self.timeline = tipped(Plot(self.viewer), "When each object is at rest, by frame. Click or drag to go there.")
        self.trace = Plot(self.viewer, 115)
        self.views, switches = {}, Column(layout=QGridLayout)
        switches.layout().setSpacing(0)
        for at, (role, tip) in enumerate(_VIEWS.items()):
            self.views[role] = self.check_box(role.capitalize(), partial(self._toggle, role), tip)
            switches.layout().addWidget(self.views[role].native, *divmod(at, 2))
        self.details.add(row(self.warnings, self.fault_button), self.notes, self.gallery, self.timeline)
        self.details.add(self.explanation, switches, self.trace, self.hint)
        self.gallery.picked.connect(lambda label: self.guarded(self._visit, label))
        self.timeline.clicked.connect(self._click_timeline)
        for signal in (self.timeline.dragged, self.trace.clicked, self.trace.dragged):
            signal.connect(lambda frame, _: self.go_to(frame))
        self.listen(self._follow_slider, self.viewer.dims.events.point)
        self.listen(self._tick_views, self.viewer.layers.events.removed)
        self.on_canvas_click(self._probe)

    def extras(self) -> tuple[str, ...]:
        return tuple(role for role, box in self.views.items() if box.value)

    def outcome(self, result: Any) -> str:
        count = len(result.objects)
        return f"Found {count or 'no'} object{'s' * (count != 1)}."

    def after_run(self) -> None:
        """If no object is in the frame in view, go to the first one, so that the result does not look empty."""
        layer, present = self.layer(), self.result.present
        if layer is not None and present.any():
            frame = current_frame(self.viewer, layer)
            if not (0 <= frame < present.shape[1] and present[:, frame].any()):
                self._visit(1)

    def show_result(self) -> None:
        found, self.selected = self.result, None
        # What spoils the whole frame comes first.
        self._faults = sorted(found.violations.to_dict("records"), key=lambda fault: fault["kind"] in _LOCAL)
        self._fault, self._explained = -1, None
        self._show_fault()
        self.notes.setText(" ".join(found.notes))
        self.gallery.show_objects(found, self._colour)
        self.timeline.setFixedHeight(min(46 + 14 * (len(found.objects) + bool(self._faults)), 150))
        self._draw_timeline()
        self.trace.draw(None)
        self.hint.setText("Click the clip to see a pixel's history.")
        self._tick_views()
        self._follow_slider()

    def _colour(self, label: int) -> Any:
        return label_colour(self.layer("objects"), label)

    def _draw_timeline(self) -> None:
        found, plot = self.result, self.timeline
        if found is None or not (len(found.objects) or len(found.violations)):
            plot.draw(None)
        else:
            plot.draw(lambda axes: charts.timeline(axes, found, self._colour, self.selected, plot.colour()))

    def _show_fault(self) -> None:
        count, at = len(self._faults), max(self._fault, 0)
        self.warnings.warn(f"{at + 1} of {count}: " * (count > 1) + self._faults[at]["message"] if count else "")
        self.fault_button.native.setVisible(count > 0)
        self.fault_button.text = "Next" if count > 1 and self._fault >= 0 else "Show"

    def _visit_fault(self) -> None:
        self._fault = (self._fault + 1) % len(self._faults)
        self._show_fault()
        fault = self._faults[self._fault]
        self.go_to((fault["first_frame"] + fault["last_frame"]) // 2)
        show_extra(self.viewer, self.result, "violations")

    def _tick_views(self) -> None:
        for layer in layers_of(self.viewer, self.result).values():
            if layer not in self._watched:
                self._watched.add(layer)
                self.listen(self._tick_views, layer.events.visible)
        for role, box in self.views.items():
            with box.changed.blocked():
                box.value = (layer := self.layer(role)) is not None and layer.visible

    def _toggle(self, role: str) -> None:
        if not self.views[role].value:
            for name, layer in layers_of(self.viewer, self.result).items():
                if name.startswith(role):
                    layer.visible = False
        elif role == "movers":  # a loaded result may not have followed them yet
            self.prober.start(self.result.track_movers, partial(self._show_movers, self.result))
        else:
            show_extra(self.viewer, self.result, role)
            self._tick_views()

    def _show_movers(self, found: Any, _: Any) -> None:
        if found is self.result and self.views["movers"].value:
            show_extra(self.viewer, found, "movers")
            self.views["foreground"].value = False  # it has the same pixels, and its yellow would tint their colours
        self._tick_views()

    def _follow_slider(self) -> None:
        if self.is_closed or (layer := self.layer()) is None:
            return
        found, frame = self.result, current_frame(self.viewer, layer)
        at = frame + found.geometry.origin[0]
        self.timeline.set_cursor(at)
        self.trace.set_cursor(at)
        if not 0 <= frame < found.shape[0]:
            self.explanation.setText("This frame was not analysed.")
            return
        present = found.present[:, frame].tobytes()
        if self._explained is None or self._explained[0] != present:
            self._explained = present, str(found.explain(frame))
        self.explanation.setText(self._explained[1])

    def _click_timeline(self, x: float, y: float) -> None:
        self.go_to(x)
        if 1 <= round(y) <= len(self.result.objects):
            self._select(round(y))

    def _select(self, label: int) -> None:
        if label != self.selected:
            self.selected = label
            self.gallery.select(label)
            self.soon(self._draw_timeline)
        if (layer := self.layer("objects")) is not None:
            layer.selected_label = label

    def _visit(self, label: int) -> None:
        self._select(label)
        self.go_to(float(self.result.objects["first_frame"].iloc[label - 1]))

    def _probe(self, event: Any) -> None:
        if not (voxel := self.voxel_under(event)):
            return
        found = self.result
        if label := int(fetch(found.visible, voxel)):
            self._select(label)
        title = "Row {}, column {}".format(*source_position(found.geometry, voxel)[1:])
        title += ", as the saved model explains it" * (self.tag is not None and self.tag.source.clip is None)
        self.prober.start(lambda _: found.trace(*voxel[1:]), partial(self._show_trace, title))

    def _show_trace(self, title: str, trace: Any) -> None:
        found = self.result
        colours = {label: self._colour(label) for label in set(trace.intervals.label) if label > 0}
        self.trace.draw(lambda axes: charts.pixel_trace(axes, found, trace, title, colours, self.trace.colour()))
        self.hint.setText("Below: stable intervals. Amber: transitions.")
