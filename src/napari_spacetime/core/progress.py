"""Progress and cancelling, as one callback."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Called on the caller's thread with a stage and the share of the run that is done. Raise `Cancelled` to stop."""


def silent(stage: str, done: float) -> None:
    """Ignore progress."""


def span(progress: Progress, start: float, stop: float) -> Progress:
    """The callback for a step that covers the shares `start` to `stop` of a run."""
    return lambda stage, done: progress(stage, start + done * (stop - start))
