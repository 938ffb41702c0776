"""Work off the main thread, with a progress bar and Cancel.

napari's workers can be cancelled only between the steps of a generator, lose a RuntimeError, and show their progress
in a closed panel, so this is a plain thread that the window polls.
"""

import gc
import sys
import threading
import time
import weakref
from collections.abc import Callable, Generator, Iterator
from typing import Any

from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QHBoxLayout, QProgressBar, QPushButton

from napari_spacetime.core.progress import Progress
from napari_spacetime.errors import Cancelled
from napari_spacetime.widgets.common.layout import Column
from napari_spacetime.widgets.common.message import MessageLine

BUSY = "Wait for the work in progress, or cancel it."
_POLL_MS = 10
_RARELY = 10_000
_STEP_SECONDS = 0.015
_BAR_SECONDS = 0.2
"""Each repaint of the bar takes the interpreter from the job."""
_SWITCH_SECONDS = 2e-4


class _Responsiveness:
    """Interpreter settings that keep the window moving, in force only while some job runs.

    A full garbage collection over napari's objects stops all threads for a fifth of a second, and Qt calls Python
    hundreds of times for one repaint, each of which may wait a whole switch interval for a busy thread.
    Afterwards each is put back, unless someone else has set it meanwhile.
    """

    def __init__(self) -> None:
        self._users: set[int] = set()
        self._interval, self._thresholds = sys.getswitchinterval(), gc.get_threshold()
        self._ours = self._interval, self._thresholds

    def acquire(self, user: object) -> None:
        if not self._users:
            self._interval, self._thresholds = sys.getswitchinterval(), gc.get_threshold()
            sys.setswitchinterval(min(self._interval, _SWITCH_SECONDS))
            gc.set_threshold(*self._thresholds[:2], _RARELY)
            self._ours = sys.getswitchinterval(), gc.get_threshold()
        self._users.add(id(user))

    def release(self, user: object) -> None:
        if self._users == {id(user)}:
            if sys.getswitchinterval() == self._ours[0]:
                sys.setswitchinterval(self._interval)
            if gc.get_threshold() == self._ours[1]:
                gc.set_threshold(*self._thresholds)
        self._users.discard(id(user))


_responsiveness = _Responsiveness()


class _Run:
    """One job. Its thread touches nothing of Qt's, so the widget may go at any time."""

    def __init__(self, job: Callable[[Progress], Any], stage: str, must_finish: bool) -> None:
        self.stage, self.share, self.must_finish = stage, 0.0, must_finish
        self.cancelled = False
        self.value: Any = None
        self.error: BaseException | None = None
        self.thread = threading.Thread(target=self._work, args=(job,), name="spacetime")

    def _work(self, job: Callable[[Progress], Any]) -> None:
        try:
            self.value = job(self._progress)
        except Exception as error:
            self.error = error

    def _progress(self, stage: str, share: float) -> None:
        if self.cancelled or not (self.must_finish or threading.main_thread().is_alive()):
            raise Cancelled
        self.stage, self.share = stage or self.stage, share


def _abandon(runs: list[_Run]) -> None:
    for run in runs:
        run.cancelled = run.cancelled or not run.must_finish
        _responsiveness.release(run)


class Runner(Column):
    """Runs one job at a time. It is hidden while idle."""

    busy_changed = Signal(bool)

    def __init__(self, message: MessageLine, quiet: bool = False) -> None:
        """A `quiet` runner is for small look-ups: unseen, it reports only failures, and drops a job for the next."""
        super().__init__(layout=QHBoxLayout)
        self.message, self.quiet = message, quiet
        self.bar = QProgressBar()
        self.cancel_button = QPushButton("Cancel")
        self.cancel_button.clicked.connect(self.cancel)
        self.add(self.bar, self.cancel_button)
        self.hide()
        self._runs: list[_Run] = []  # one or none; a list, so that a finalizer can reach it without `self`
        self._done: Callable[[Any], Any] | None = None
        self._steps: Iterator[Any] | None = None
        self._bar_due = 0.0
        self._timer = QTimer(self)
        self._timer.setInterval(_POLL_MS)
        self._timer.timeout.connect(self._poll)
        # Not a slot on `destroyed`: the garbage collector may clear one before Qt calls it, which crashes.
        weakref.finalize(self, _abandon, self._runs)

    @property
    def busy(self) -> bool:
        """Whether a job is running, or its outcome is still being shown."""
        return bool(self._runs)

    def start(
        self,
        job: Callable[[Progress], Any],
        done: Callable[[Any], Any] | None = None,
        stage: str = "Starting",
        must_finish: bool = False,
    ) -> bool:
        """Call `job(progress)` on a thread, then `done(value)` on this one. Returns False, doing nothing, when busy.

        If `done` is a generator, the window may draw at each `yield`. Exceptions of both go to the message line.
        A job that `must_finish`, such as a save, goes on when the widget or napari is closed.
        """
        if self.quiet:
            self.cancel()
        if self.busy:
            self.message.warn(BUSY)
            return False
        self._runs.append(_Run(job, stage, must_finish))
        self._done = done
        self._say("")
        _responsiveness.acquire(self._runs[0])
        self._runs[0].thread.start()
        self._show_progress(self._runs[0])
        self.cancel_button.setEnabled(True)
        self.setVisible(not self.quiet)
        self._timer.start()
        self.busy_changed.emit(True)
        return True

    def abandon(self) -> None:
        """The widget was closed."""
        if self.busy and not self._runs[0].must_finish:
            self.cancel()

    def cancel(self) -> None:
        """Drop the job at once. Its thread ends when it next reports progress."""
        if self.busy and self._steps is None:
            self._runs[0].cancelled = True
            if not self._runs[0].must_finish:  # whether a save came too far to stop is known only when it ends
                self._end()
                self._say("Cancelled.")

    def _say(self, text: str) -> None:
        if not self.quiet:
            self.message.say(text)

    def _show_progress(self, run: _Run) -> None:
        self._bar_due = time.perf_counter() + _BAR_SECONDS
        self.bar.setFormat(f"{run.stage}  %p%")
        self.bar.setValue(int(100 * run.share))

    def _poll(self) -> None:
        run = self._runs[0]
        if run.thread.is_alive():
            if time.perf_counter() > self._bar_due:
                self._show_progress(run)
            return
        self._timer.stop()  # a step that opens a dialog must not be entered again
        try:
            pause = time.perf_counter() + _STEP_SECONDS
            while self._step(run):
                if time.perf_counter() > pause:
                    self._timer.start()
                    return
        except Cancelled:
            self._say("Cancelled.")
        except Exception as error:
            self.message.fail(error)
        self._end()

    def _step(self, run: _Run) -> bool:
        """Do the next piece of showing the outcome, and tell whether more is to come."""
        if run.error is not None:
            raise run.error
        if self._steps is None:
            self.cancel_button.setEnabled(False)
            self.bar.setValue(100)
            self._steps = iter(())  # from here on it cannot be cancelled
            if isinstance(outcome := self._done and self._done(run.value), Generator):
                self._steps = outcome
        return next(self._steps, self) is not self

    def _end(self) -> None:
        self._timer.stop()
        _responsiveness.release(self._runs.pop())
        self._done = self._steps = None
        self.hide()
        self.busy_changed.emit(False)
