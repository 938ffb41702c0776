"""Timing a job, and showing the figure."""

import statistics
import time
from collections.abc import Callable
from typing import Any

_MOST_RUNS = 5


def timed(job: Callable[[], Any], enough: float = 1.0) -> tuple[float, Any]:
    """The median wall time of up to five runs, fewer once they have taken `enough` seconds, and the last output."""
    times: list[float] = []
    while len(times) < _MOST_RUNS and sum(times) < enough:
        value = None  # the last run's arrays go before the next one allocates its own
        start = time.perf_counter()
        value = job()
        times.append(time.perf_counter() - start)
    return statistics.median_low(times), value


def seconds(value: float) -> str:
    """A duration to two or three figures."""
    if value < 0.001:
        return "under 1 ms"
    return f"{value * 1000:.0f} ms" if value < 0.9995 else f"{value:.1f} s"
