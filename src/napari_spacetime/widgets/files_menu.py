"""A tool's menu for results, exports, settings files and scripts."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from napari.layers import Layer
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QApplication, QMenu, QPushButton

from napari_spacetime import io
from napari_spacetime.actions.layers import Tag, layers_of
from napari_spacetime.actions.saving import clip_layers
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.settings.clip import ClipSettings
from napari_spacetime.widgets.common import ClipChooser, Panel, SettingsForm
from napari_spacetime.widgets.common.saving import save_dialog, saved_folder
from napari_spacetime.widgets.exporting import export_entries

_SETTINGS_FILTER = "Settings (*.toml)"


class ResultPanel(Panel):
    """A widget that shows one tool's result: all that its `FilesMenu` needs of it."""

    kind: ClassVar[str]
    """The tool's key in the registry."""
    clip: ClipChooser
    form: SettingsForm
    result: Any
    tag: Tag | None

    def as_python(self) -> str:
        """The current run as a script."""
        raise NotImplementedError

    def figure_frame(self) -> int | None:
        """The frame of the source that a figure is to show. None stands for the whole clip."""
        raise NotImplementedError


class FilesMenu(QPushButton):
    """`entries` holds the menu's actions by name."""

    def __init__(self, panel: ResultPanel) -> None:
        super().__init__("Save and export")
        self._panel = panel
        self.entries: dict[str, Any] = {}
        self._menu = QMenu(self)
        self.setMenu(self._menu)
        self._add("save", "Save", partial(self._save, ask=False))
        self._add("save as", "Save as…", partial(self._save, ask=True))
        self._menu.addSeparator()
        for format, entry in export_entries(panel, panel.kind, self._layer, panel.figure_frame).items():
            self._add(format, *entry)
        self._need_result = list(self.entries.values())
        self._menu.addSeparator()
        self._add("save settings", "Save settings…", self._save_settings)
        self._add("load settings", "Load settings…", self._load_settings)
        self._add("defaults", "Reset settings", panel.form.reset)
        self._add("python", "Copy as Python", self._copy_python)
        self._menu.aboutToShow.connect(self._enable)

    def _add(self, name: str, text: str, action: Callable[[], Any]) -> None:
        self.entries[name] = self._menu.addAction(text)
        self.entries[name].triggered.connect(lambda: self._panel.guarded(action))

    def _enable(self) -> None:
        panel = self._panel
        for entry in self._need_result:
            entry.setEnabled(panel.result is not None)
        if "steadied" in self.entries:
            self.entries["steadied"].setEnabled(getattr(panel.result, "steadied", None) is not None)
        folder = panel.result is not None and saved_folder(clip_layers(panel.viewer, self._layer()))
        text = f"Save to {Path(folder).name}".replace("&", "&&") if folder else "Save…"
        keys = QKeySequence(QKeySequence.StandardKey.Save).toString(QKeySequence.SequenceFormat.NativeText)
        self.entries["save"].setText(f"{text}\t{keys}")

    def _layer(self) -> Layer:
        for layer in layers_of(self._panel.viewer, self._panel.result).values() if self._panel.result else ():
            return layer
        raise SpacetimeError("There is no result yet; press Run.")

    def _save(self, ask: bool) -> None:
        save_dialog(self._panel, self._layer(), ask)

    def _save_settings(self) -> None:
        panel = self._panel
        models = [panel.form.model.parse(**panel.form.values())]
        if panel.clip.typed:
            models.append(ClipSettings.parse(**panel.clip.typed))
        if path := panel.ask_path("Save settings", "settings.toml", _SETTINGS_FILTER):
            written = io.write_settings(path, *models)
            panel.message.say(f"Saved {written.name}, which the command line takes with --settings.")

    def _load_settings(self) -> None:
        panel = self._panel
        if path := panel.ask_path("Load settings", "", _SETTINGS_FILTER, mode="file"):
            values, clip = io.read_settings(path, panel.kind), io.read_settings(path, "clip")
            calibration: dict[str, Any] = {name: clip.pop(name) for name in ("fps", "pixel_size") if name in clip}
            if not values and not calibration:
                raise SpacetimeError(f"{Path(path).name} has no settings under [{panel.kind}].")
            panel.form.reset()
            panel.form.set_values(values)
            panel.clip.set_typed(calibration)
            unused = [name for name, value in clip.items() if value != ClipSettings.model_fields[name].default]
            rest = f" Its {', '.join(unused)} under [clip] only the command line uses." if unused else ""
            panel.message.say(f"Loaded {Path(path).name}.{rest}")

    def _copy_python(self) -> None:
        QApplication.clipboard().setText(self._panel.as_python())
        self._panel.message.say("Copied this run as Python.")
