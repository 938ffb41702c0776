import pytest

import napari_spacetime as st
from napari_spacetime import scenes
from tests.io.footage import write_video
from tests.large.tools import TOOLS, essence


@pytest.fixture(scope="session")
def videos(tmp_path_factory):
    """For each tool, a video of several blocks."""
    folder = tmp_path_factory.mktemp("videos")
    paths = {}
    for name, frames in [("garden", 64), ("room", None)]:
        scene = scenes.make(name, size=0.4, frames=frames)
        options = {"g": "20", "crf": "15", "preset": "veryfast"}
        paths[name] = write_video(folder / f"{name}.mp4", scene.stack, rate=round(scene.clip.fps), options=options)
    return {"energy": paths["garden"], "group": paths["garden"], "discover": paths["room"]}


@pytest.fixture(scope="session")
def local(videos):
    """What each tool makes of its video as an array in memory, on the default threads."""
    results = {}
    for tool, path in videos.items():
        clip = st.open_clip(path)
        results[tool] = essence(TOOLS[tool](clip.data[:], fps=clip.fps))
    assert len(results["group"]["table"]) > 2
    assert len(results["discover"]["table"]) > 2
    return results
