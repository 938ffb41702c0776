"""Asking where to save, and asking before anything is replaced."""

import re
from pathlib import Path
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDialog, QFileDialog, QMessageBox

RESULT_FILTER = "OME-Zarr (*.ome.zarr *.zarr)"
_MARKERS = ("zarr.json", "napari-spacetime.json")
"""A folder with one of these is a saved result or an export: one thing to choose, not a place to look in."""


def ask(parent: Any, title: str, text: str, *answers: str) -> str | None:
    """The answer that the user picks, or None for Cancel, which is the default. `text` is never taken for markup."""
    box = QMessageBox(QMessageBox.Icon.Warning, title, text, QMessageBox.StandardButton.Cancel, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    buttons = {box.addButton(answer, QMessageBox.ButtonRole.AcceptRole): answer for answer in answers}
    box.setDefaultButton(QMessageBox.StandardButton.Cancel)
    box.exec()
    answer = buttons.get(box.clickedButton())
    box.deleteLater()
    return answer


def ask_save_path(parent: Any, title: str, suggestion: str, filters: str) -> str:
    """A path to write to, with a suffix of `filters` whether or not it was typed. "" if the user thinks better of it.

    Without a suffix in `filters`, or with that of a result, the path is a folder's.
    """
    suffixes = tuple(re.findall(r"\*(\.[\w.]+)", filters))
    is_folder = not suffixes or suffixes[0].endswith(".zarr")
    if is_folder:
        dialog = _FolderSaveDialog(parent, title, Path(suggestion).absolute(), filters)
        typed = dialog.selectedFiles()[0] if dialog.exec() else ""
        dialog.deleteLater()
    else:
        typed = QFileDialog.getSaveFileName(parent, title, suggestion, filters)[0]
    accepted = (*suffixes, ".tiff") if ".tif" in suffixes else suffixes
    if not typed or not suffixes or typed.lower().endswith(accepted):
        return typed
    path = typed + suffixes[0]
    # The dialog asked only about the name as it was typed. A result is asked about by what it holds.
    if not is_folder and Path(path).exists() and not ask(parent, title, f"{Path(path).name} exists.", "Replace"):
        return ""
    return path


def _is_one_thing(folder: Path) -> bool:
    return any((folder / marker).is_file() for marker in _MARKERS)


class _FolderSaveDialog(QFileDialog):
    """Qt's own dialog, since the systems' can only enter an existing folder, and never save as it."""

    def __init__(self, parent: Any, title: str, suggestion: Path, filters: str) -> None:
        super().__init__(parent, title)
        self.setOptions(QFileDialog.Option.DontUseNativeDialog | QFileDialog.Option.DontConfirmOverwrite)
        self.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        self.setNameFilter(filters)
        self._offer(suggestion)
        self.directoryEntered.connect(self._step_out)

    def _offer(self, path: Path) -> None:
        self.setDirectory(str(path.parent))
        self.selectFile(path.name)
        self.setLabelText(QFileDialog.DialogLabel.Accept, "Save")

    def _step_out(self, folder: str) -> None:
        if _is_one_thing(Path(folder)):
            self._offer(Path(folder))

    def accept(self) -> None:
        if self.selectedFiles() and _is_one_thing(Path(self.selectedFiles()[0])):
            QDialog.accept(self)
        else:
            super().accept()
