"""What the widgets of all tools share: choosing a clip, running, finding the result to show, and its files."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from napari.components import ViewerModel
from napari.layers import Layer
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QApplication

from napari_spacetime import io
from napari_spacetime.actions.job import Job
from napari_spacetime.actions.layers import (
    LayerData,
    Tag,
    is_edited,
    layers_of,
    result_of,
    spec_tag,
    tag_of,
    tags_in,
    tags_on,
)
from napari_spacetime.actions.navigation import current_frame, go_to_frame, nearest_frame, voxel_at
from napari_spacetime.actions.results import present, results_changed
from napari_spacetime.actions.saving import clip_layers
from napari_spacetime.actions.source import source_layer
from napari_spacetime.core.progress import Progress
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.registry import KINDS, TOOLS, load_code
from napari_spacetime.settings.clip import ClipSettings
from napari_spacetime.widgets.common import ClipChooser, Menu, MessageLine, Panel, Runner, SettingsForm, TextLabel
from napari_spacetime.widgets.common.layout import Column, align_labels, row
from napari_spacetime.widgets.common.saving import add_exports, export_dialog, save_dialog, saved_folder
from napari_spacetime.widgets.part import PartChooser

_SETTLE_MS = 300
_SETTINGS_FILTER = "Settings (*.toml)"


class ToolPanel(Panel):
    """Subclasses put their views of a result in `details`, and fill them in `show_result`."""

    kind: ClassVar[str]
    """The tool's key in the registry."""
    purpose: ClassVar[str]
    """What the tool is for, shown until there is a result."""
    asks_fps: ClassVar[bool] = True
    asks_pixel_size: ClassVar[bool] = False
    """Whether its box is in plain view, and not among the further settings."""
    details_grow: ClassVar[bool] = False
    """Whether the details take the dock's spare height."""

    def __init__(self, napari_viewer: ViewerModel, controls: Mapping[str, Any] | None = None) -> None:
        super().__init__(napari_viewer)
        self.result: Any = None
        self.tag: Tag | None = None
        self._part_of_run: dict[str, Any] = {}
        self._followed: Any = None
        self._arriving: Any = None
        self._outcome = ""
        self.clip = ClipChooser(self.viewer, ask_fps=self.asks_fps)
        self._chosen = id(self.clip.layer)  # the layer itself would be kept from being freed
        self.form = SettingsForm(load_code(TOOLS[self.kind].settings), controls)
        section, at = (self.form.basic, 0) if self.asks_pixel_size else (self.form.advanced, -1)
        section.insert(at, {"Pixel size (µm)": self.clip.pixel_size})
        self.run_button = self.button("Run", self.start, "Analyse the whole clip.")
        self.preview_button = self.button("Preview", self.preview, "Analyse only this part.")
        self.part = PartChooser(self, self.clip, self.preview_button)
        self.files = self._files_menu()
        self.cost, self.about = TextLabel(), TextLabel(self.purpose)
        self.below_run, self.details = Column(), Column()
        self.add(self.clip, self.form, self.part.section, row(self.run_button, self.files), self.cost)
        self.add(self.below_run, self.runner, self.message, self.about)
        self.add(self.details, grow=self.details_grow)
        self.details.hide()
        self.soon(partial(align_labels, self.clip, self.form.basic))  # the dock brings another font
        self.prober = Runner(self.message, quiet=True)
        """For look-ups at a clicked point, which may have to read frames."""
        self._estimator = Runner(MessageLine(), quiet=True)
        self.runner.busy_changed.connect(self._on_busy)
        for changed in (self.clip.changed, self.form.changed, self.clip.fps.changed):
            changed.connect(self._estimate_soon)
        self.clip.changed.connect(self._on_clip)
        layers = self.viewer.layers
        self.listen(self._find_result_soon, layers.events.inserted, layers.events.removed)
        self.listen(self._find_result_soon, layers.selection.events.active, results_changed)
        self._find_result_soon()
        self._estimate_soon()

    def job(self, part: dict[str, Any] | None = None) -> Job:
        """The run that the widget describes now."""
        return Job(self.kind, self.clip.source(), self.form.values(), part or {})

    def current_job(self) -> Job:
        """`job`, on the part of the clip that the result in view covers."""
        return self.job(self._part_of_run if self.tag and self.tag.is_part else None)

    def as_python(self) -> str:
        """The current run as a script."""
        return self.current_job().as_python()

    def preview(self) -> None:
        """Run on the chosen part."""
        self.start(self.part.values(self.clip.source()))

    def start(self, part: dict[str, Any] | None = None) -> None:
        """Run in the background, and show the result."""
        self.clip.apply()
        job = self.job(part)
        if job.lacks_fps:
            self.clip.fps.native.setFocus()
            raise SpacetimeError("Type the frame rate: this layer does not say it, and “at rest” is timed in seconds.")
        frame = current_frame(self.viewer, self.clip.layer, job.source.placement.axes)
        if self.runner.start(partial(job.run, extras=self.extras(), frame=frame), self._present, "Preparing"):
            self._part_of_run = part or self._part_of_run

    def extras(self) -> tuple[str, ...]:
        """The optional layers that a run should bring."""
        return ()

    def _present(self, specs: list[LayerData]) -> Iterator[Any]:
        tag = spec_tag(specs[0])
        if source_layer(self.viewer, tag.source) is None:
            self.message.say(f"“{tag.source.name}” was removed during the run, so its result was dropped.")
            return
        olds = tags_on(self.viewer, tag.source).items()
        kept = any(type(old.result) is type(tag.result) and (old.corrected or is_edited(layer)) for layer, old in olds)
        self._arriving = tag.result
        try:
            yield from present(self.viewer, specs)
            yield
        finally:
            self._arriving = None
        self._find_result()
        if self.result is tag.result:
            self.after_run()
            self.say_outcome(" Earlier layers with your changes are kept, hidden." * kept)
        else:  # the user has turned to another clip meanwhile
            self.message.say(f"The run on “{tag.source.name}” has ended.")
        yield

    def say_outcome(self, remark: str = "") -> None:
        """Report on the result in view, for as long as it is in view."""
        self._outcome = self.outcome(self.result) + remark
        self.message.say(self._outcome)

    def after_run(self) -> None:
        """Bring a fresh result into view."""

    def outcome(self, result: Any) -> str:
        """A sentence on a finished run."""
        raise NotImplementedError

    def show_result(self) -> None:
        """Fill in `details` from `result`."""
        raise NotImplementedError

    def layer(self, role: str | None = None) -> Layer | None:
        """The result's layer with a role or, with none, one that has all its frames."""
        layers = layers_of(self.viewer, self.result)
        return layers.get(role) if role else next((one for one in layers.values() if one.ndim > 2), None)

    def figure_frame(self) -> int | None:
        """The frame of the source that a figure is to show: the one in view. None stands for the whole clip."""
        layer = self.layer()
        return None if layer is None else self.result.geometry.origin[0] + nearest_frame(self.viewer, layer)

    def go_to(self, frame: float) -> None:
        """Move the time slider to the result's frame that is nearest to one of the source's."""
        if (layer := self.layer()) is not None:
            go_to_frame(self.viewer, layer, round(frame) - self.result.geometry.origin[0])

    def voxel_under(self, event: Any) -> tuple[int, int, int] | None:
        """The result's (t, y, x) at a mouse event, if it has one there."""
        layer = self.layer()
        return None if layer is None else voxel_at(self.viewer, layer, event.position)

    @property
    def is_drawing(self) -> bool:
        """Whether a click belongs to one of napari's own tools."""
        return getattr(self.viewer.layers.selection.active, "mode", "pan_zoom") not in ("pan_zoom", "pick")

    def _on_busy(self, busy: bool) -> None:
        self.run_button.enabled = self.preview_button.enabled = not busy

    def _on_clip(self) -> None:
        """What was said of one clip does not hold for the next."""
        if self._chosen != id(self.clip.layer):
            self._chosen = id(self.clip.layer)
            self.message.say("")
        self._find_result_soon()

    def _find_result_soon(self) -> None:
        self.soon(self._find_result)

    def _find_result(self) -> None:
        """The selected layer's result; failing that the one in view, or the topmost, among those of the chosen clip."""
        if self._arriving is not None:  # only some of its layers are there
            return
        tags = {layer: tag for layer, tag in tags_in(self.viewer).items() if tag.kind == self.kind}
        origins = {tag: source_layer(self.viewer, tag.source) for tag in tags.values()}
        active = self.viewer.layers.selection.active
        if active in tags and tags[active].source is not self._followed and origins[tags[active]] is not None:
            self.clip.layer = origins[tags[active]]
        self._followed = tags[active].source if active in tags else None
        own = [layer for layer, tag in reversed(tags.items()) if origins[tag] in (self.clip.layer, None)]
        best = max(own, key=lambda one: (one is active, one.visible, tags[one].result is self.result), default=None)
        self.adopt(result_of(best))

    def adopt(self, result: Any) -> None:
        """Show the details of a result that is in the viewer, or of none."""
        self.tag = next(map(tag_of, layers_of(self.viewer, result).values()), None)
        if result is not self.result:
            self.result = result
            if self.message.text() == self._outcome:
                self.message.say("")
            self.prober.cancel()
            self.details.setVisible(result is not None)
            self.about.setVisible(result is None)
            if result is not None:
                self.show_result()

    def _estimate_soon(self) -> None:
        self.soon(self._estimate, _SETTLE_MS)

    def _estimate(self) -> None:
        """Say beforehand what a long run will cost. It also imports the tool while the user is still reading."""
        self._estimator.cancel()
        try:
            job = self.job()
        except SpacetimeError:  # Run will say so
            self.cost.setText("")
            return

        def work(_: Progress) -> str:
            try:
                plan = None if job.lacks_fps else job.plan()
            except SpacetimeError as error:
                return str(error)
            return f"{plan} for the whole clip." if plan and plan.is_long else ""

        self._estimator.start(work, self.cost.setText)

    def _files_menu(self) -> Menu:
        files = Menu(self, "Save and export", "", {})
        files.add("save", "Save", lambda: save_dialog(self, self._any_layer()))
        files.add("save as", "Save as…", lambda: save_dialog(self, self._any_layer(), ask=True))
        files.menu().addSeparator()
        add_exports(files, self.kind, lambda name: export_dialog(self, self._any_layer(), name, self.figure_frame()))
        files.menu().addSeparator()
        files.add("save settings", "Save settings…", self._save_settings)
        files.add("load settings", "Load settings…", self._load_settings)
        files.add("defaults", "Reset settings", self.form.reset)
        files.add("python", "Copy as Python", self._copy_python)
        files.menu().aboutToShow.connect(self._update_menu)
        return files

    def _update_menu(self) -> None:
        for name in ("save", "save as", *KINDS[self.kind].exports):
            needed = getattr(self.result, name, None) if name == "steadied" else self.result
            self.files.entries[name].setEnabled(needed is not None)
        folder = self.result is not None and saved_folder(clip_layers(self.viewer, self._any_layer()))
        text = f"Save to {Path(folder).name}".replace("&", "&&") if folder else "Save…"
        keys = QKeySequence(QKeySequence.StandardKey.Save).toString(QKeySequence.SequenceFormat.NativeText)
        self.files.entries["save"].setText(f"{text}\t{keys}")

    def _any_layer(self) -> Layer:
        for layer in layers_of(self.viewer, self.result).values():
            return layer
        raise SpacetimeError("There is no result yet; press Run.")

    def _save_settings(self) -> None:
        models = [self.form.model.parse(**self.form.values())]
        if self.clip.typed:
            models.append(ClipSettings.parse(**self.clip.typed))
        if path := self.ask_path("Save settings", "settings.toml", _SETTINGS_FILTER):
            written = io.write_settings(path, *models)
            self.message.say(f"Saved {written.name}, which the command line takes with --settings.")

    def _load_settings(self) -> None:
        if path := self.ask_path("Load settings", "", _SETTINGS_FILTER, mode="file"):
            values, clip = io.read_settings(path, self.kind), io.read_settings(path, "clip")
            calibration: dict[str, Any] = {name: clip.pop(name) for name in ("fps", "pixel_size") if name in clip}
            if not values and not calibration:
                raise SpacetimeError(f"{Path(path).name} has no settings under [{self.kind}].")
            self.form.reset()
            self.form.set_values(values)
            self.clip.set_typed(calibration)
            unused = [name for name, value in clip.items() if value != ClipSettings.model_fields[name].default]
            rest = f" Its {', '.join(unused)} under [clip] only the command line uses." if unused else ""
            self.message.say(f"Loaded {Path(path).name}.{rest}")

    def _copy_python(self) -> None:
        QApplication.clipboard().setText(self.as_python())
        self.message.say("Copied this run as Python.")

    def on_close(self) -> None:
        """Stop the look-ups too, and let go of the result."""
        super().on_close()
        self.prober.cancel()
        self._estimator.cancel()
        self.result = self.tag = None
