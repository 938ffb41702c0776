"""Listening to napari for as long as a widget lives."""

import weakref
from collections.abc import Callable
from typing import Any

from qtpy.compat import isalive
from qtpy.QtWidgets import QWidget


def listen(widget: QWidget, event: Any, method: Callable[[], Any]) -> None:
    """Call a bound `method`, without arguments, at each napari `event` until Qt or Python discards `widget`."""
    owner, target = weakref.ref(widget), weakref.WeakMethod(method)

    def relay(*_: Any) -> None:
        alive, call = owner(), target()
        if alive is None or call is None or not isalive(alive):
            event.disconnect(relay)
        else:
            call()

    event.connect(relay)
