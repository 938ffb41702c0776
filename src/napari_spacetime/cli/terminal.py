"""Messages, the progress bar and signals. Findings go to standard output, and the rest to standard error."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from napari_spacetime.errors import SpacetimeError

_LOG_SECONDS = 10


def say(text: str, stream: TextIO | None = None) -> None:
    """Print a line. A name in it cannot steer the terminal."""
    shown = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
    print(shown, file=stream, flush=True)


def complain(text: str) -> None:
    """Print a line to standard error."""
    say(text, sys.stderr)


def explain(error: Exception) -> str:
    """One sentence for any failure."""
    if isinstance(error, SpacetimeError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory; crop, downscale, or use fewer --threads."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}{f': {error.filename}' if error.filename else ''}."
    if type(error).__name__ == "KilledWorker":
        return "Each worker that tried a block of this clip died, probably for lack of memory."
    if type(error).__name__ in ("FutureCancelledError", "CommClosedError", "ClosedClientError"):
        return "The connection to the cluster was lost."
    return f"Unexpected {type(error).__name__} ({str(error)[:200].rstrip('.')}); --debug shows where."


@contextmanager
def progress_bar(quiet: bool) -> Iterator[Callable[[str, float], None]]:
    """A progress callback: a bar on a terminal, and a line now and then in a log."""
    from tqdm import tqdm

    live = sys.stderr.isatty()
    layout = "  {desc:<24} {percentage:3.0f}% |{bar}| {elapsed}, {remaining} left"
    logged = time.monotonic()

    def show(stage: str, done: float) -> None:
        nonlocal logged
        if live:
            bar.set_description_str(stage, refresh=False)
            bar.update(max(min(done, 1.0) - bar.n, 0))
        elif not quiet and time.monotonic() - logged > _LOG_SECONDS:
            logged = time.monotonic()
            complain(f"  {stage}: {done:.0%}")

    with tqdm(total=1.0, bar_format=layout, leave=False, miniters=0, smoothing=0, disable=quiet or not live) as bar:
        yield show


@contextmanager
def stopping_on_terminate() -> Iterator[None]:
    """Treat the signal with which job queues end a job like Ctrl+C, so that temporary files go."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
