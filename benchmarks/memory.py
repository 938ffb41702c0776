"""Time and peak memory of whole processes, on a longer clip and on larger frames. It needs Linux or macOS."""

import tempfile
from pathlib import Path

from benchmarks.inputs import Arena, encode, sized
from benchmarks.timing import python_with_peak
from scripts.pages import table

_CLIPS = sized((Arena(150, 480, 640), Arena(1200, 480, 640), Arena(150, 1080, 1920)), (Arena(40, 96, 128),))
_SCRIPT = "import sys, napari_spacetime as st; st.group(st.open_clip(sys.argv[1])).save(sys.argv[2] + '/x.ome.zarr')"
_PROGRAMS = {
    "`group`": lambda video, output: ("-m", "napari_spacetime", "group", video, "-q", "-o", output),
    "Grouping in a script": lambda video, output: ("-c", _SCRIPT, video, output),
    "`discover`": lambda video, output: ("-m", "napari_spacetime", "discover", video, "-q", "-o", output),
}


def measure(seed: int) -> str:
    """A row for each clip, start-up and saving included."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for clip in _CLIPS:
            video, cells = encode(clip.pictures(seed), Path(folder, f"{len(rows)}.mp4")), []
            for name, words in _PROGRAMS.items():
                if not rows and name.startswith("`"):  # compiling takes time and memory, once ever
                    python_with_peak(*words(video, tempfile.mkdtemp(dir=folder)))
                duration, peak = python_with_peak(*words(video, tempfile.mkdtemp(dir=folder)))
                cells.append(f"{duration:.0f} s, {peak:.1f} GiB")
            rows.append((clip, *cells))
    return table(["Animals in H.264", *_PROGRAMS], rows)
