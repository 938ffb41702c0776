"""The part of the Grouping widget that mends a frame, teaches a model from it, and keeps that model."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari.layers import Layer

from napari_spacetime.actions import teaching
from napari_spacetime.actions.layers import LayerData, layers_of, put_layer
from napari_spacetime.actions.navigation import nearest_frame
from napari_spacetime.actions.source import LayerSource, source_layer
from napari_spacetime.core.lazy import fetch
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.registry import load_code
from napari_spacetime.widgets.common import Column, Menu, TextLabel, row

if TYPE_CHECKING:
    from napari_spacetime.grouping import Model
    from napari_spacetime.widgets.tool import ToolPanel

_MODELS = "Models (*.json)"


class Teacher:
    """`widget` holds its buttons. Every run of the panel uses `model`, on any clip, until it is set aside."""

    def __init__(self, panel: "ToolPanel") -> None:
        self._panel = panel
        self.model: Model | None = None
        self.path: Path | None = None
        """The file that holds the model, if one does."""
        self._sources: list[LayerSource] = []
        """The clips that were taught."""
        self._frames: list[int] = []
        """The frames of the last of them that were."""
        self._preview: Layer | None = None
        self._shown_during_run: Layer | None = None
        self._offered = 0
        self.add_button = panel.button("Add", self.add, "Paint one more thing or area. Press it again for the next.")
        self.drop_button = panel.button("Drop", self.drop, "Click on what does not belong, such as debris.")
        self.teach_button = panel.button("Teach", self.teach, "Learn from the frames that you mended, and run again.")
        tip = "The model would learn most from this frame."
        self.next_button = panel.button("", lambda: panel.go_to(self._offered), tip)
        entries = {"Save model…": self.save, "Load model…": self.load, "Use no model": self.forget}
        self.menu_button = Menu(panel, "Model", "Keep what was taught, or use a model from a file.", entries)
        self.note = TextLabel()
        buttons = row(self.add_button, self.drop_button, self.teach_button, self.menu_button)
        self.widget = Column(buttons, self.note, self.next_button)
        panel.runner.busy_changed.connect(self._on_busy)
        self.use(None)

    def use(self, model: "Model | None", path: Path | None = None) -> None:
        """Have the next runs use this `model`."""
        self.model, self.path = model, path
        self._describe()
        self.next_button.native.hide()

    def _describe(self) -> None:
        name = self.path.name if self.path else "a model that has no file yet"
        self.note.setText(f"Runs use {name} ({repr(self.model).strip('<>').removeprefix('Model of ')}).")
        self.note.setVisible(self.model is not None)

    def follow(self, result: Any) -> None:
        """Take up the model of a result that has come into view, and offer the frame to teach next."""
        if result.model is not None and self.model is None:
            self.use(result.model)
        own = self._sources and source_layer(self._panel.viewer, self._sources[-1]) is self._panel.clip.layer
        frame = result.frame_to_teach(self._frames if own else ())
        self.next_button.native.setVisible(frame is not None)
        if frame is not None:
            self._offered, self.next_button.text = frame, f"Check frame {frame} next"

    def _regions(self) -> Any:
        if (layer := self._panel.layer("regions")) is None:
            raise SpacetimeError("There is nothing to mend yet; press Run.")
        return layer

    def _take_tool(self, mode: str, label: int, hint: str) -> None:
        layer = self._panel.viewer.layers.selection.active = self._regions()
        layer.visible, layer.show_selected_label, layer.n_edit_dimensions = True, False, 2
        layer.selected_label, layer.mode = label, mode
        self._panel.message.say(f"{hint} When the whole frame is right, press Teach.")

    def add(self) -> None:
        """Give the brush a label that neither the result nor this frame has."""
        panel, layer = self._panel, self._regions()
        assert panel.tag is not None
        t = nearest_frame(panel.viewer, layer)
        label = max(int(fetch(panel.tag.volume, t).max()), int(panel.result.regions["label"].max())) + 1
        mode = layer.mode if layer.mode == "polygon" else "paint"
        self._take_tool(mode, label, "Paint what was missed, or one of two things that were joined.")

    def drop(self) -> None:
        """Have each click erase the patch under it."""
        self._take_tool("fill", 0, "Click on each thing that does not belong.")

    def teach(self) -> None:
        """Learn from this clip and from those taught before, show the frame in view, and then run on all."""
        panel = self._panel
        panel.clip.apply()
        source, viewer = panel.clip.source(), panel.viewer
        earlier = [one for one in self._sources if source_layer(viewer, one) not in (None, panel.clip.layer)]
        lessons = teaching.lessons_on(viewer, [*earlier, source])
        t = nearest_frame(viewer, panel.clip.layer, source.placement.axes)

        def show(learned: tuple["Model", LayerData | None]) -> None:
            self.use(learned[0])
            self._sources = [*earlier, source]
            self._frames = [shown.t for shown in lessons[-1].frames] if learned[1] else []
            if learned[1] and source_layer(viewer, source) is not None:
                for layer in layers_of(viewer, panel.result).values():
                    layer.visible = False
                self._preview = put_layer(viewer, learned[1])
            panel.soon(panel.start)

        panel.runner.start(partial(teaching.learn, lessons, source, t), show, "Learning")

    def _on_busy(self, busy: bool) -> None:
        """The frame that was shown at once stays until the run after it has ended, in whatever way."""
        self.teach_button.enabled = not busy
        if busy:
            self._shown_during_run = self._preview
        elif (layer := self._shown_during_run) is not None:
            self._preview = self._shown_during_run = None
            if layer in self._panel.viewer.layers:
                self._panel.viewer.layers.remove(layer)
            if (regions := self._panel.layer("regions")) is not None:
                regions.visible = True

    def save(self) -> None:
        """Ask where the model's file is to go."""
        if self.model is None:
            raise SpacetimeError("There is no model yet; mend a frame and press Teach.")
        if chosen := self._panel.ask_path("Save model", "model.json", _MODELS):
            self.path = self.model.save(chosen)
            self._describe()
            self._panel.message.say(f"Saved {self.path.name}, which the command line takes with --model.")

    def load(self) -> None:
        """Ask for a model's file."""
        if chosen := self._panel.ask_path("Load model", "", _MODELS, "file"):
            self.use(load_code("grouping.run:as_model")(chosen), Path(chosen))
            self._sources = []
            self._panel.message.say(f"Loaded {Path(chosen).name}; press Run.")

    def forget(self) -> None:
        """Go back to the shipped network. The next model starts from the clip that is then chosen."""
        self.use(None)
        self._sources = []
