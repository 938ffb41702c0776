"""Timing a job, and showing the figure."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from benchmarks.inputs import sized

_MOST_RUNS = sized(5, 1)
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2 ** (30 if sys.platform == "darwin" else 20))
"""
"""A child's peak of memory starts from its parent's, so this small program stands between."""


def timed(job: Callable[[], Any], enough: float = 0.5) -> tuple[float, Any]:
    """The median wall time of up to five runs, fewer once they have taken `enough` seconds, and the last output."""
    times: list[float] = []
    while len(times) < _MOST_RUNS and sum(times) < enough:
        value = None  # the last run's arrays go before the next one allocates its own
        start = time.perf_counter()
        value = job()
        times.append(time.perf_counter() - start)
    return statistics.median_low(times), value


def python(*words: object, **environment: str) -> float:
    """The wall time of a whole process."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, words)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | environment)
    return time.perf_counter() - start


def python_with_peak(*words: object) -> tuple[float, float]:
    """The wall time of a whole process, and its peak of memory in GiB. It needs Linux or macOS."""
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", _PEAK, sys.executable, *map(str, words)])
    return time.perf_counter() - start, float(peak)


def seconds(value: float) -> str:
    """A duration to two or three figures."""
    return f"{max(value * 1000, 1):.0f} ms" if value < 0.9995 else f"{value:.1f} s"


def beside(ours: Sequence[float], theirs: Sequence[float], formats: Iterable[str]) -> list[str]:
    """A cell for each of our figures, with the peer's in brackets."""
    return [f"{one:{how}} ({other:{how}})" for one, other, how in zip(ours, theirs, formats, strict=True)]
