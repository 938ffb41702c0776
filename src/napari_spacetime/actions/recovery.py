"""Until they are saved, corrections and painting on a result outlive a crash, a closed window or a deleted layer.

The main thread notes what the viewer shows. One other thread compares that with the recovery folders, and writes.
"""

import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from napari.components import ViewerModel
from napari.layers import Layer
from napari.utils.notifications import show_warning

from napari_spacetime.actions.layers import Tag, painting_tag
from napari_spacetime.actions.recovery_folders import LeftCorrections, RecoveryFolder
from napari_spacetime.actions.source import unwrap
from napari_spacetime.core.result import History, Result

_writer = ThreadPoolExecutor(1, "spacetime recovery")
"""One thread, so that a folder's writes and its removal happen in order. Python waits for it at exit."""


class _Guard:
    """The recovery folders of one result and of the versions that corrections or regrouping have made of it."""

    def __init__(self) -> None:
        self.tags: list[Tag] = []
        """Those of their layers in the viewer."""
        self.corrected: Result | None = None
        """The version with the latest corrections."""
        self._folders: dict[int, RecoveryFolder] = {}
        self._waiting: Future[None] | None = None
        self._has_warned = False

    def update(self, then: Callable[[], None] | None = None) -> None:
        """Bring the folders up to date in the background and, if that works, `then` do something there."""
        outdated, job = self._waiting, _writer.submit(self._write, self.tags, self.corrected, then)
        self._waiting = None if then else job
        job.add_done_callback(self._report)
        if outdated is not None:
            outdated.cancel()

    def _write(self, tags: list[Tag], corrected: Result | None, then: Callable[[], None] | None) -> None:
        painted = [tag for tag in tags if tag.is_painted]
        unsaved = {id(tag.result): tag for tag in painted if tag.has_unsaved_painting}
        if corrected is not None and corrected.unsaved:
            if (shown := next((tag for tag in tags if tag.result is corrected), None)) is None:
                return  # its layers are on their way, and until then the last version's folder stays
            unsaved[id(corrected)] = shown
        for key, shown in unsaved.items():
            if key not in self._folders:
                self._folders[key] = RecoveryFolder(shown.result, shown.source)
            self._folders[key].write_painting([tag for tag in painted if tag.result is shown.result])
        for key in self._folders.keys() - unsaved.keys():  # only now, since the new ones take their place
            self._folders.pop(key).delete()
        if then is not None:
            then()

    def _report(self, job: Future[None]) -> None:
        if not job.cancelled():
            if job.exception() and not self._has_warned:
                show_warning(f"Unsaved corrections and painting will not survive a crash. {job.exception()}")
            self._has_warned = job.exception() is not None

    def offer(self, result: Result) -> None:
        """Write what is unsaved of one version, and leave it for the user to recover or discard."""

        def release() -> None:
            if folder := self._folders.pop(id(result), None):
                folder.release()

        self.update()
        self._waiting = None  # so that nothing cancels it
        _writer.submit(release)
        if result is self.corrected:
            self.corrected = None


class _Watcher:
    """Follows the results in one viewer, which keeps it alive."""

    def __init__(self, viewer: ViewerModel) -> None:
        self.viewer = viewer
        self.guards: dict[History, _Guard] = {}
        # napari holds a function, but only a weak reference to a method.
        viewer.layers.events.inserted.connect(lambda event: self._follow(event.value))
        viewer.layers.events.removed.connect(self._on_removal)
        for layer in viewer.layers:
            self._follow(layer)

    def _follow(self, layer: Layer) -> None:
        if (tag := _result_tag(layer)) and tag.checksum is not None:
            # `paint` may come before the pixels change, and undo has no event. Both are followed by a redrawing.
            for event in (layer.events.paint, layer.events.labels_update, layer.events.set_data):
                event.connect(self._on_change)

    def guard(self, result: Result) -> _Guard:
        """The guard of a result, with its layers as they are now."""
        guard = self.guards.setdefault(result.history, _Guard())
        tags = filter(None, map(_result_tag, self.viewer.layers))
        guard.tags = [tag for tag in tags if tag.result.history is result.history]
        return guard

    def _on_change(self, event: Any) -> None:
        if (tag := _result_tag(event.source)) and event.source in self.viewer.layers:
            self.guard(tag.result).update()
        self._forget_unshown()

    def _on_removal(self, event: Any) -> None:
        if tag := _result_tag(event.value):
            guard = self.guard(tag.result)
            was_last = not any(other.result is tag.result for other in guard.tags)
            if tag.has_unsaved_painting or (was_last and tag.result is guard.corrected):
                guard.tags = [*guard.tags, tag]
                guard.offer(tag.result)
                self.guard(tag.result)
        self._forget_unshown()

    def _forget_unshown(self) -> None:
        """A rerun shows its result in the old one's layers, which are never removed."""
        shown = {tag.result.history for tag in map(_result_tag, self.viewer.layers) if tag}
        for history in self.guards.keys() - shown:
            guard = self.guards.pop(history)
            guard.tags = []
            guard.update()


def _result_tag(layer: Layer) -> Tag | None:
    """None for an annotation too, which protects itself."""
    tag = painting_tag(layer)
    return tag if tag and tag.replaceable and tag.kind else None


_watchers: weakref.WeakValueDictionary[int, _Watcher] = weakref.WeakValueDictionary()


def protect_painting(viewer: ViewerModel) -> _Watcher:
    """From now on, write whatever is painted on a result in this viewer to a recovery folder."""
    viewer = unwrap(viewer)
    return _watchers.get(id(viewer)) or _watchers.setdefault(id(viewer), _Watcher(viewer))


def protect(viewer: ViewerModel, result: Result, *, corrected: bool, replaces: LeftCorrections | None = None) -> None:
    """Bring a result's recovery folder up to date, and then delete the one that it `replaces`.

    `corrected` makes it the version with the latest corrections. Otherwise only painting needs a folder.
    """
    guard = protect_painting(viewer).guard(result)
    if corrected:
        result.mark_edited()
        guard.corrected = result
    guard.update(replaces.discard if replaces else None)


def discard_saved() -> None:
    """Delete the recovery folders of corrections and painting that have been saved since."""
    for watcher in list(_watchers.values()):
        for guard in list(watcher.guards.values()):
            guard.update()


def when_written() -> Future[None]:
    """Done once the recovery folders hold every change so far, and those of deleted layers are on offer."""
    return _writer.submit(lambda: None)
