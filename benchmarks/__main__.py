"""Time every feature beside its peers, and write the tables of docs/benchmarks.md. Run it on an idle machine."""

import argparse
import os
import platform
import time
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks import features, interfaces, measuring, race, startup, tracking
from scripts.pages import DOCS, fill

SECTIONS = {
    "startup": startup.measure,
    "energy": race.energy,
    "grouping": race.grouping,
    "tracking": tracking.measure,
    "discovery": race.discovery,
    "command": race.command,
    "measuring": measuring.measure,
    "follow": race.follow,
    "interfaces": interfaces.measure,
    "features": features.measure,
}


def hardware(seed: int) -> str:
    """The machine and the versions that the figures belong to."""
    about = Path("/proc/cpuinfo")
    models = [line for line in about.read_text().splitlines() if "model name" in line] if about.exists() else []
    processor = models[0].partition(":")[2].strip() if models else platform.processor() or platform.machine()
    packages = ("napari", "numba", "numpy", "scipy", "scikit-image", "opencv-python-headless")
    return (
        f"Measured with seed {seed} on {os.cpu_count()} cores of {processor} with "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}, Python {platform.python_version()}, "
        f"{', '.join(f'{name} {version(name)}' for name in packages)}."
    )


def main() -> None:
    """Measure the chosen sections. Only a run of all of them is written to the manual, so that it has one machine."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", action="append", choices=SECTIONS, help="print this section, and write nothing")
    parser.add_argument("--seed", type=int, default=7919, help="of the scenes; the tests and samples use others")
    chosen, start = parser.parse_args(), time.perf_counter()
    texts = {"hardware": hardware(chosen.seed)}
    print(texts["hardware"])
    for name in chosen.only or SECTIONS:
        texts[name] = SECTIONS[name](chosen.seed)
        print(f"\n{name}, done after {time.perf_counter() - start:.0f} s\n\n{texts[name]}", flush=True)
    for name, text in () if chosen.only else texts.items():
        fill(DOCS / "benchmarks.md", name, text)


if __name__ == "__main__":
    main()
