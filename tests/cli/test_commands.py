import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import napari_spacetime as st
from napari_spacetime import io, scenes
from napari_spacetime.cli import main, viewing
from napari_spacetime.io.settings_file import SECTIONS


@pytest.fixture
def no_display(monkeypatch):
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")


@pytest.mark.parametrize("words", [["--help"], ["group", "--help"]])
def test_help_imports_nothing_heavy(words):
    command = [sys.executable, "-X", "importtime", "-m", "napari_spacetime", *words]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"numpy", "dask", "napari", "numba", "zarr"}


@pytest.mark.parametrize(("command", "section"), [("energy",) * 2, ("group", "grouping"), ("discover", "discovery")])
def test_every_setting_has_a_flag(capsys, command, section):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    shown = capsys.readouterr().out
    for name in [*SECTIONS[section].model_fields, *SECTIONS["clip"].model_fields]:
        assert f"--{name.replace('_', '-')}" in shown


def test_group_then_score(run):
    scene = scenes.make("currents", size=0.3, frames=16)
    io.export_tiff(scene.stack, "clip.tif", scene.clip.geometry)
    assert run("group", "clip.tif", "-o", "out", "--granularity", 0.4, "--export", "png", "--export", "coco")[0] == 0
    stored, expected = st.load("out/clip.grouping.ome.zarr"), st.group(scene.clip, granularity=0.4)
    np.testing.assert_array_equal(stored.labels, expected.labels)
    np.testing.assert_array_equal(st.read_truth("out/clip.grouping-png").labels, expected.labels)
    assert pd.read_csv("out/clip.grouping.csv")["kind"].tolist() == expected.regions["kind"].tolist()
    assert pd.read_csv("out/summary.csv")["regions"].tolist() == [len(expected.regions)]
    with Image.open("out/clip.grouping.png") as sheet:
        assert len(sheet.getcolors(2**24)) > 500

    io.export_png(scene.truth, "sparse", frames=[1, 2])
    (Path("sparse") / "napari-spacetime.json").unlink()
    st.save([stored, st.Annotation.from_labels(scene.truth, checked=[1, 2])], "both")
    wanted = st.score(expected, scene.truth, radius=3, frames=[1, 2]).summary
    for result, truth in [
        ("out/clip.grouping.ome.zarr", "sparse"),
        ("both", "both"),
        ("out/clip.grouping-png", "sparse"),
    ]:
        status, output = run("score", result, truth, "--radius", 3, "--json", "-q")
        assert (status, json.loads(output)) == (0, pytest.approx(wanted))
    assert "Boundary F" in run("score", "both", "both", "-o", "scores")[1]
    assert pd.read_csv("scores/scores-frames.csv")["frame"].tolist() == [1, 2]


def test_discover_asks_for_a_frame_rate_then_writes_events_and_cutouts(run):
    scene = scenes.make("desk", size=0.4)
    np.save("desk.npy", scene.stack)
    status, output = run("discover", "desk.npy", "-o", "out")
    assert (status, "give it with --fps" in output) == (1, True)
    assert run("discover", "desk.npy", "-o", "out", "--fps", scene.clip.fps, "--export", "cutouts")[0] == 0
    found = st.load("out/desk.discovery.ome.zarr")
    assert len(found.objects) > 1
    assert pd.read_csv("out/desk.discovery.csv")["frame"].tolist() == found.events["frame"].tolist()
    for label in found.objects["label"]:
        with Image.open(f"out/desk.discovery-cutouts/object_{label:03}.png") as picture:
            assert picture.mode == "RGBA"
            assert np.count_nonzero(np.asarray(picture)[..., 3]) == np.sum(found.masks[label - 1])


def test_violations_are_shown_also_when_the_clip_was_finished_earlier(run):
    before, after = (scenes.make(name, size=0.3).stack[0] for name in ("room", "garden"))
    np.save("cut.npy", np.repeat([before, after], 40, axis=0))
    for _ in range(2):
        output = run("discover", "cut.npy", "-o", "out", "--fps", 5)[1]
        message = st.load("out/cut.discovery.ome.zarr").violations["message"][0]
        assert message in output
        assert message in pd.read_csv("out/summary.csv")["message"][0]


def test_with_no_display_demo_writes_results_and_view_says_why_not(run, no_display):
    status, output = run("demo")
    assert (status, "There is no display, so the results go to files." in output) == (0, True)
    assert output.count(" µm/min, ") == 1 + 15  # the sample's description, and each nucleus
    assert {"nuclei.grouping.png", "nuclei.grouping.csv"} < {file.name for file in Path("spacetime-demo").iterdir()}
    result = Path("spacetime-demo/nuclei.grouping.ome.zarr")
    assert st.load(result).shape == st.open_clip(io.read_notes(result)["source"]["path"]).shape
    assert run("view", result) == (1, "Error: There is no display, so napari cannot open.\n")
    assert "There is no file or folder" in run("view", "missing.mp4")[1]
    assert "the samples are garden" in run("demo", "nothing")[1]


def test_view_shows_a_result_over_its_source(run, model, monkeypatch):
    import napari

    np.save("a.npy", np.random.default_rng(0).random((8, 24, 32)))
    run("energy", "a.npy", "-o", "out", "--crop", 4, 20, 8, 32)
    monkeypatch.setattr(viewing, "why_no_window", lambda: None)
    monkeypatch.setattr(viewing, "open_window", lambda: model)
    monkeypatch.setattr(napari, "run", lambda: None)
    assert run("view", "out/a.energy.ome.zarr")[0] == 0
    assert [layer.data.shape for layer in model.layers] == [(8, 24, 32)] + [(8, 16, 24)] * 6 + [(8, 16, 24, 4)]
    assert model.layers[-1].translate.tolist() == [0, 4, 8]
