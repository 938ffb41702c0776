"""Fixtures for tests that need a viewer: `model` has no window, `viewer` is the real one."""

import os
import subprocess
import sys

import numpy as np
import pytest

os.environ["NAPARI_CONFIG"] = ""  # neither read nor write the user's preferences


@pytest.fixture(scope="session")
def qapp_args():
    """pytest-qt asks for this before it starts Qt, which is the moment to provide a display."""
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1400x900x24", "-nolisten", "tcp", "-terminate"]
        server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        os.environ["DISPLAY"] = ":" + server.stdout.readline().strip()
    return ["napari"]


@pytest.fixture(scope="session")
def plugins():
    import npe2

    npe2.PluginManager.instance().discover()


@pytest.fixture
def model(plugins):
    from napari.components import ViewerModel

    return ViewerModel()


@pytest.fixture(scope="session")
def _window(qapp, plugins):
    import napari

    viewer = napari.Viewer()
    viewer.window.resize(1400, 900)
    yield viewer
    viewer.close()


@pytest.fixture
def viewer(_window, qtbot, tmp_path_factory, monkeypatch):
    """One shown viewer serves all tests, since opening one takes seconds. Each gets it empty and unused."""
    from napari_spacetime.actions.recovery import when_written

    monkeypatch.setenv("NAPARI_SPACETIME_RECOVERY", str(tmp_path_factory.mktemp("recovery")))
    yield _window
    for widget in list(_window.window.dock_widgets.values()):
        _window.window.remove_dock_widget(getattr(widget, "native", widget))
    _window.layers.clear()
    when_written().result()
    _window.dims.ndisplay = 2
    _window.theme = "dark"


@pytest.fixture
def user(viewer, qtbot):
    return User(viewer, qtbot)


class User:
    """Works the real viewer with Qt's mouse and key events."""

    def __init__(self, viewer, qtbot):
        self.viewer, self.qtbot = viewer, qtbot
        self.canvas = viewer.window._qt_viewer.canvas.native

    def open(self, widget):
        """Dock a widget: one of the manifest's by its name, or an instance."""
        if isinstance(widget, str):
            widget = self.viewer.window.add_plugin_dock_widget("napari-spacetime", widget)[1]
        else:
            self.viewer.window.add_dock_widget(widget, tabify=True)
        self.qtbot.wait(1)
        return widget

    def close(self, panel):
        self.viewer.window.remove_dock_widget(panel.native)

    def press(self, button):
        from qtpy.QtCore import Qt

        self.qtbot.mouseClick(getattr(button, "native", button), Qt.MouseButton.LeftButton)

    def wait(self, panel):
        """Until the panel's work is done and shown."""
        self.qtbot.waitUntil(lambda: not panel.runner.busy, timeout=180_000)

    def run(self, panel, button):
        """Press, wait, and expect no complaint."""
        self.press(button)
        self.wait(panel)
        assert not panel.message.is_warning, panel.message.text()

    def point(self, layer, y, x):
        """The canvas pixel that shows a pixel of `layer`."""
        from qtpy.QtCore import QPoint

        self.qtbot.wait(1)
        camera = self.viewer.scene.camera
        y, x = (np.array(layer.data_to_world((y, x))[-2:]) - camera.center[-2:]) * camera.zoom
        return QPoint(round(x + self.canvas.width() / 2), round(y + self.canvas.height() / 2))

    def click(self, layer, y, x, modifier=None):
        self.drag(layer, [(y, x)], modifier)

    def drag(self, layer, pixels, modifier=None):
        """Press at the first (y, x), move through the others, and release."""
        from qtpy.QtCore import QEvent, QPointF, Qt
        from qtpy.QtGui import QMouseEvent
        from qtpy.QtWidgets import QApplication

        left, none = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton
        points = [QPointF(self.point(layer, y, x)) for y, x in pixels]
        events = [(QEvent.Type.MouseButtonPress, points[0], left, left)]
        events += [(QEvent.Type.MouseMove, point, none, left) for point in points[1:]]
        events += [(QEvent.Type.MouseButtonRelease, points[-1], left, none)]
        for kind, at, button, held in events:
            keys = modifier or Qt.KeyboardModifier.NoModifier
            QApplication.sendEvent(self.canvas, QMouseEvent(kind, at, self.canvas.mapToGlobal(at), button, held, keys))
            self.qtbot.wait(25)  # napari drops moves that follow each other more closely

    def key(self, key, modifier=None):
        """Press a `Qt.Key` with the canvas in focus."""
        from qtpy.QtCore import Qt

        self.canvas.setFocus()
        self.qtbot.keyClick(self.canvas, key, modifier or Qt.KeyboardModifier.NoModifier)


@pytest.fixture(scope="session")
def currents():
    """A small clip with regions that flow in different directions."""
    from napari_spacetime import scenes

    return scenes.make("currents", size=0.3, frames=12)


@pytest.fixture(scope="session")
def room():
    """A small clip in which three objects come, overlap and go."""
    from napari_spacetime import scenes

    return scenes.make("room", size=0.4)
