"""The parts that all widgets are built from."""

# ruff: noqa: F401
from .base_panel import Menu
from .choosers import LayerChooser
from .clip_chooser import ClipChooser
from .form import NumberEdit, SettingsForm
from .keeping import Panel
from .layout import Column, Fold, Form, row, tipped
from .message import MessageLine, TextLabel, legend
from .plot import Plot
from .runner import Runner
from .table import Table
