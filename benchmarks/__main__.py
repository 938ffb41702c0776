"""Time every feature beside its peers, and write the tables of the manual. Run it on an idle machine.

Each section has a process of its own and is written as soon as it ends, so one that fails loses no other.
"""

import argparse
import os
import platform
import subprocess
import sys
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name

import psutil

from scripts.pages import DOCS, fill

SECTIONS = {
    "grouping": "race:grouping",
    "arena": "race:arena",
    "tracking": "tracking:measure",
    "measuring": "measuring:measure",
    "discovery": "race:discovery",
    "command": "race:command",
    "follow": "race:follow",
    "energy": "race:energy",
    "features": "features:measure",
    "interfaces": "interfaces:measure",
    "startup": "startup:measure",
    "kernels": "kernels:measure",
    "memory": "memory:measure",
}
"""The function that gives each one's text."""
_PAGES = {"memory": "large-clips.md"}
"""Where a section goes, if not to benchmarks.md."""
_PATIENCE = 600
"""Seconds after which a section is taken to hang."""


def hardware(seed: int) -> str:
    """The machine and the versions that the figures belong to."""
    about = Path("/proc/cpuinfo")
    models = [line for line in about.read_text().splitlines() if "model name" in line] if about.exists() else []
    processor = models[0].partition(":")[2].strip() if models else platform.processor() or platform.machine()
    packages = ("napari-spacetime", "napari", "numba", "opencv-python-headless", "laptrack")
    return (
        f"Measured with seed {seed} on {os.cpu_count()} cores of {processor} with "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}, Python {platform.python_version()}, "
        f"{', '.join(f'{name} {version(name)}' for name in packages)}."
    )


def run_section(name: str, seed: int) -> None:
    """Measure one section in this process. The figures of toy clips are only printed."""
    text = resolve_name(f"benchmarks.{SECTIONS[name]}")(seed)
    print(text, flush=True)
    if not os.environ.get("BENCHMARK_TOY"):
        fill(DOCS / _PAGES.get(name, "benchmarks.md"), name, text)
        fill(DOCS / "benchmarks.md", "hardware", hardware(seed))


def _succeeds(name: str, seed: int) -> bool:
    code = f"from benchmarks.__main__ import run_section; run_section({name!r}, {seed})"
    with subprocess.Popen([sys.executable, "-c", code], cwd=DOCS.parent) as process:
        try:
            return process.wait(_PATIENCE) == 0
        except subprocess.TimeoutExpired:
            section = psutil.Process(process.pid)
            for one in (*section.children(recursive=True), section):
                with suppress(psutil.NoSuchProcess):
                    one.kill()
            return False


def main() -> None:
    """Measure the chosen sections."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", action="append", choices=SECTIONS, help="run this section; may be repeated")
    parser.add_argument("--seed", type=int, default=7919, help="of the scenes; the tests and samples use others")
    parser.add_argument("--toy", action="store_true", help="check on tiny clips that they run, and write nothing")
    chosen, start, failed = parser.parse_args(), time.perf_counter(), []
    os.environ["BENCHMARK_TOY"] = "1" * chosen.toy
    print(hardware(chosen.seed))
    for name in chosen.only or SECTIONS:
        print(f"\n{name}, after {time.perf_counter() - start:.0f} s\n", flush=True)
        if not _succeeds(name, chosen.seed):
            failed.append(name)
    print(f"\nDone after {time.perf_counter() - start:.0f} s.")
    if failed:
        sys.exit(
            f"Some sections failed and keep their old tables. Run them again with --only {' --only '.join(failed)}"
        )


if __name__ == "__main__":
    main()
