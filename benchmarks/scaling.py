"""Time and peak memory of the command line, at 1 and 10 times a clip's length, and on large frames.

    python -m benchmarks.scaling [--tools group] [--cases short long] [--folder FOLDER]

It needs Linux or macOS, and about 30 GB of free disk space for the energies of the longest clips.
"""

import argparse
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.timing import seconds

_GIB = 2**30


@dataclass(frozen=True)
class Case:
    """A clip's size and format."""

    frames: int
    height: int
    width: int
    suffix: str

    def __str__(self) -> str:
        return f"{self.frames:,} × {self.height} × {self.width} {'H.264' if self.suffix == '.mp4' else 'uint16 TIFF'}"

    def scene(self, tool: str) -> str:
        """The sample that suits the tool and the type of footage."""
        colour, grey = ("room", "settling_cells") if tool == "discover" else ("garden", "cilia")
        return colour if self.suffix == ".mp4" else grey


CASES = {
    "short": Case(320, 480, 640, ".mp4"),
    "long": Case(3200, 480, 640, ".mp4"),
    "1080p": Case(600, 1080, 1920, ".mp4"),
    "2048": Case(100, 2048, 2048, ".tif"),
}
_WARM_UP = Case(24, 480, 640, ".mp4")
TOOLS = ("energy", "group", "discover")


def write_clip(case: Case, name: str, path: Path) -> None:
    """Fill the size with mirrored copies of a scene, played forwards and backwards so that there is no cut."""
    import av
    import numpy as np
    import tifffile

    from napari_spacetime import scenes
    from napari_spacetime.io.atomic import replacing_file

    length = min(case.frames, scenes.SAMPLES[name].frames) if case.frames >= 100 else None
    scene = scenes.make(name, size=2, frames=length)
    stack, fps = scene.stack, scene.clip.fps
    order = np.pad(np.arange(len(stack)), (0, case.frames), "reflect")[: case.frames]
    extra = [(0, case.height - stack.shape[1]), (0, case.width - stack.shape[2])] + [(0, 0)] * (stack.ndim - 3)
    frames = (np.pad(stack[t], extra, "symmetric") for t in order)
    with replacing_file(path) as draft:
        if case.suffix == ".tif":
            shape, metadata = (case.frames, case.height, case.width), {"axes": "TYX", "finterval": 1 / fps}
            tifffile.imwrite(draft, frames, shape=shape, dtype=stack.dtype, imagej=True, metadata=metadata)
            return
        with av.open(str(draft), "w") as file:
            stream = file.add_stream("libx264", round(fps), {"preset": "superfast", "crf": "23"})
            stream.codec_context.height, stream.codec_context.width = case.height, case.width
            for frame in frames:
                file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
            file.mux(stream.encode())


def measure(tool: str, case: Case, folder: Path) -> tuple[float, float, int]:
    """Wall seconds, processor seconds and peak resident bytes of one command, start-up and saving included."""
    name = case.scene(tool)
    clip = folder / f"{name}-{case.frames}-{case.height}{case.suffix}"
    if not clip.exists():
        # A child's peak starts from its parent's, so this process must stay small.
        writer = multiprocessing.get_context("spawn").Process(target=write_clip, args=(case, name, clip))
        writer.start()
        writer.join()
    output = tempfile.mkdtemp(dir=folder)
    command = [sys.executable, "-m", "napari_spacetime", tool, str(clip), "-o", output, "--quiet"]
    try:
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
    finally:
        shutil.rmtree(output)
    if status:
        raise SystemExit(f"This failed: {' '.join(command)}")
    return wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main() -> None:
    """Print a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--folder", type=Path, help="keep the generated clips here for the next run")
    arguments = parser.parse_args()
    print("| Command | Clip | Time | Processor time | Peak memory | Against a tenth of the frames |")
    print("|---|---|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.folder or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        for tool in arguments.tools:
            measure(tool, _WARM_UP, folder)  # compiling takes time and memory, once ever
            figures = {}
            for name in arguments.cases:
                case, growth = CASES[name], ""
                wall, processor, peak = figures[name] = measure(tool, case, folder)
                if name == "long" and "short" in figures:
                    slower, larger = wall / figures["short"][0], peak / figures["short"][2]
                    growth = f"{slower:.1f} × the time, {larger:.2f} × the memory"
                memory = f"{peak / _GIB:.2f} GiB"
                print(f"| {tool} | {case} | {seconds(wall)} | {seconds(processor)} | {memory} | {growth} |", flush=True)


if __name__ == "__main__":
    main()
