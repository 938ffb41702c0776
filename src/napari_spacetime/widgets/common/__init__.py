"""The parts that all widgets are built from."""

from napari_spacetime.widgets.common.choosers import LayerChooser
from napari_spacetime.widgets.common.clip_chooser import ClipChooser
from napari_spacetime.widgets.common.form import NumberEdit, SettingsForm
from napari_spacetime.widgets.common.layout import fold, row, tooltip
from napari_spacetime.widgets.common.message import MessageLine, TextLabel
from napari_spacetime.widgets.common.panel import Panel
from napari_spacetime.widgets.common.plot import Plot
from napari_spacetime.widgets.common.runner import Runner
from napari_spacetime.widgets.common.table import Table

__all__ = [
    "ClipChooser",
    "LayerChooser",
    "MessageLine",
    "NumberEdit",
    "Panel",
    "Plot",
    "Runner",
    "SettingsForm",
    "Table",
    "TextLabel",
    "fold",
    "row",
    "tooltip",
]
