import io as text_io
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

import napari_spacetime as st
from napari_spacetime import io
from napari_spacetime.cli import batch
from napari_spacetime.cli.inputs import find_clips
from napari_spacetime.cli.output import OutputFolder
from napari_spacetime.core.clip import Geometry
from tests.io.footage import moving_picture, write_video


def clip_file(name, seed=0):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    np.save(name, frames := np.random.default_rng(seed).integers(0, 255, (12, 24, 32), np.uint8))
    return frames


def names(folder="."):
    return sorted(entry.name for entry in Path(folder).iterdir() if entry.name != ".napari-spacetime")


def summary(folder="out"):
    return pd.read_csv(Path(folder, "summary.csv"), keep_default_na=False)


def assert_energy_of(frames, path, **settings):
    np.testing.assert_allclose(st.load(path).channels, st.oriented_energy(frames, **settings).channels, atol=1e-6)


def test_a_batch_goes_on_past_bad_files_and_its_status_says_so(run):
    frames = clip_file("=good.npy")
    np.save("short.npy", frames[:2])
    np.save("nan.npy", frames * np.nan)
    Path("broken.mp4").write_text("no video")
    status, output = run("energy", "broken.mp4", "missing.tif", "short.npy", "nan.npy", "=good.npy", "-o", "out")
    assert (status, output.count("Failed: ")) == (1, 4)
    assert "Unexpected" not in output
    assert names("out") == ["=good.energy.ome.zarr", "=good.energy.png", "summary.csv"]
    assert_energy_of(frames, "out/=good.energy.ome.zarr")
    rows = summary().set_index(summary()["input"].map(os.path.basename))
    assert rows.loc["=good.npy", ["status", "result", "frames"]].tolist() == ["done", "'=good.energy.ome.zarr", "12"]
    assert rows.loc["short.npy", "message"] == "This needs at least 5 frames, and the clip has 2."
    assert run("energy", "=good.npy", "-o", "out")[0] == 0


def test_only_a_whole_result_of_the_same_input_and_settings_counts_as_finished(run):
    def computes(*flags):
        status, output = run("energy", "a.npy", "-o", "out", *flags)
        assert status == 0
        return "finished earlier" not in output

    clip_file("a.npy")
    assert [computes(), computes(), computes("--scale", 1), computes("--force")] == [True, False, False, True]
    assert [computes("--scale", 2), computes("--fps", 3), computes("--frames", 0, 8), computes()] == [True] * 4
    frames = clip_file("a.npy", seed=1)
    os.utime("a.npy", (0, 0))
    assert computes()
    Path("out/a.energy.ome.zarr/0/c/0/0/0/0").unlink()
    assert computes()
    assert_energy_of(frames, "out/a.energy.ome.zarr")
    Path("out/a.energy.png").unlink()
    assert not computes("--export", "tiff")
    assert {"a.energy.png", "a.energy.tif"} < set(names("out"))
    assert summary()["status"].tolist() == ["done"]


STALLING = """
import os, sys, time
from napari_spacetime.cli import main
from napari_spacetime.io.store import write

count = write.count_chunks
def stall(array):
    if os.path.exists("out/a.energy.png"):
        print("ready", file=sys.stderr, flush=True)
        time.sleep(600)
    return count(array)
write.count_chunks = stall
sys.exit(main(["energy", "a.npy", "b.npy", "-o", "out", "-q"]))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize(("stop", "status"), [("SIGKILL", -9), ("SIGTERM", 130)])
def test_an_interrupted_batch_resumes(run, stop, status):
    clip_file("a.npy")
    frames = clip_file("b.npy", seed=1)
    with subprocess.Popen([sys.executable, "-c", STALLING], stderr=subprocess.PIPE, text=True) as process:
        assert "ready\n" in process.stderr
        process.send_signal(getattr(signal, stop))
        assert ("Traceback" in process.stderr.read(), process.wait()) == (False, status)
    assert not Path("out/b.energy.ome.zarr").exists()
    status, output = run("energy", "a.npy", "b.npy", "-o", "out")
    assert (status, output.count("finished earlier"), len(names("out"))) == (0, 1, 5)
    assert_energy_of(frames, "out/b.energy.ome.zarr")


@pytest.mark.parametrize("together", [True, False])
def test_files_of_one_name_are_kept_apart_in_any_order(run, together):
    names = ["day1/cell.npy", "day2/cell.npy", "old/day2/cell.npy"]
    frames = {str(Path(name).absolute()): clip_file(name, seed) for seed, name in enumerate(names)}
    for inputs in [names] if together else [[name] for name in names]:
        assert run("energy", *inputs, "-o", "out")[0] == 0
    assert run("energy", *names[::-1], names[0], "-o", "out")[1].count("finished earlier") == 3
    assert len(summary()) == 3
    for row in summary().itertuples():
        assert_energy_of(frames[row.input], Path("out", row.result))


def test_what_users_saved_in_the_output_folder_is_kept(run):
    frames = clip_file("a.npy")
    truth = st.Annotation.from_labels(frames % 2)
    st.save(truth, "out/a.energy.ome.zarr", notes={"source": {"path": str(Path("a.npy").absolute())}})
    assert run("energy", "a.npy", "-o", "out")[0] == 0
    assert io.kinds_in("out/a.energy.ome.zarr") == ["annotation"]
    Path("out/summary.csv").write_text("my,own\n")
    status, output = run("energy", "a.npy", "-o", "out")
    assert (status, "is not a summary of ours" in output, Path("out/summary.csv").read_text()) == (1, True, "my,own\n")


def test_results_may_go_below_a_folder_of_pictures_but_not_among_them(run):
    Path("stills").mkdir()
    for t, frame in enumerate(moving_picture(6)):
        Image.fromarray(frame).save(f"stills/{t}.png")
    assert "would be taken for frames" in run("energy", "stills", "-o", "stills")[1]
    assert run("energy", "stills", "-o", "stills/out")[0] == 0
    assert "finished earlier" in run("energy", "stills", "-o", "stills/out")[1]


def test_flags_override_the_settings_file(run):
    frames = clip_file("a.npy")
    Path("s.toml").write_text("[energy]\nsmoothing = 2\nscale = 2\nnoise_floor = 9\n[clip]\nfps = 8\npixel_size = 3")
    assert run("energy", "a.npy", "-o", "out", "--settings", "s.toml", "--scale", 1, "--noise-floor", "auto")[0] == 0
    assert_energy_of(frames, "out/a.energy.ome.zarr", smoothing=2)
    assert st.load("out/a.energy.ome.zarr").geometry == Geometry(8, (3, 3), "micrometer")


def test_a_part_stays_aligned_with_its_source(run):
    path = write_video(Path("a.mp4"), moving_picture(20))
    assert run("energy", path, "-o", "out", "--frames", 5, 15, "--crop", 8, 40, 4, 60, "--downscale", 2)[0] == 0
    result = st.load("out/a.energy.ome.zarr")
    assert (result.shape, result.geometry.scale, result.geometry.translate) == ((10, 16, 28), (1, 2, 2), (5, 8.5, 4.5))
    small = np.rint(st.open_clip(path).data[5:15, 8:40, 4:60].reshape(10, 16, 2, 28, 2, 3).mean((2, 4)))
    assert_energy_of(small.astype(np.uint8), "out/a.energy.ome.zarr")


def test_each_series_is_a_clip_and_the_choice_of_channel_is_shown(run):
    wells = np.random.default_rng(0).integers(0, 999, (2, 6, 2, 24, 32), np.uint16)
    with tifffile.TiffWriter("plate.ome.tif") as file:
        for well in wells:
            file.write(well, metadata={"axes": "TCYX", "Channel": {"Name": ["DAPI", "GFP"]}})
    status, output = run("energy", "plate.ome.tif", "-o", "out", "--channel", "GFP")
    assert (status, "Using series 1, GFP of 2 channels." in output) == (0, True)
    for number, well in enumerate(wells):
        assert_energy_of(well[:, 1], f"out/plate-series{number}.energy.ome.zarr")
    assert io.read_notes("out/plate-series1.energy.ome.zarr")["source"]["channel"] == 1


def test_a_folder_stands_for_its_clips_unless_it_is_one(tmp_path):
    picture = Image.new("L", (8, 8))
    for name in ["stills/1.png", "stills/2.png", "stills/3.png", "frames/1.tif", "frames/2.tif", "a.png", "out/1.png"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        picture.save(tmp_path / name)
    for name in ["b10.tif", "b2.tif", "a.energy.tif"]:
        tifffile.imwrite(tmp_path / name, np.zeros((5, 8, 8), np.uint8))
    for name in ["a.mp4", "._a.mp4", "notes.txt", "out/x.mp4"]:
        (tmp_path / name).touch()
    (tmp_path / "loop").symlink_to(tmp_path)
    found = find_clips([tmp_path, tmp_path / "stills", tmp_path / "b*.tif"], tmp_path / "out")
    assert [path.name for path in found] == ["a.mp4", "b2.tif", "b10.tif", "frames", "stills"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--scale", "0"], "The setting scale cannot be '0'"),
        (["--fps", "fast"], "The setting fps cannot be 'fast'"),
        (["--threads", "0"], "--threads takes a number from 1"),
        (["--settings", "none.toml"], "none.toml."),
        (["-o", "a.npy"], "is a file; -o takes a folder."),
    ],
)
def test_a_wrong_option_is_one_line_before_any_work(run, flags, message):
    clip_file("a.npy")
    status, output = run("energy", "a.npy", "-o", "out", *flags)
    assert (status, output.count("\n"), message in output, names()) == (1, 1, True, ["a.npy"])


def test_a_dry_run_tells_the_cost_and_what_cannot_fit_is_not_started(run, monkeypatch):
    clip_file("a.npy")
    assert "About 1 s and 1 MB of disk space." in run("energy", "a.npy", "-o", "out", "--dry-run")[1]
    assert names() == ["a.npy"]
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=1000))
    monkeypatch.setattr(batch, "run_tool", pytest.fail)
    status, output = run("energy", "a.npy", "-o", "out")
    assert (status, "This needs 1 MB and the disk" in output) == (1, True)


def test_a_terminal_gets_a_progress_bar_and_names_cannot_steer_it(run, monkeypatch):
    terminal = text_io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    clip_file("a.npy")
    output = run("energy", "a.npy", "\x1b[2J.npy", "-o", "out")[1]
    assert "% |" in terminal.getvalue()
    assert "\x1b" not in output + terminal.getvalue()


def test_a_rerun_renews_every_export_and_keeps_what_was_edited(run):
    frames = clip_file("a.npy")
    assert run("energy", "a.npy", "-o", "out", "--export", "tiff")[0] == 0
    with Path("out/summary.csv").open("a") as summary_file:
        summary_file.write("my note\n")
    output = run("energy", "a.npy", "-o", "out", "--frames", 0, 8)[1]
    (kept,) = Path("out").glob("*.edited-*")
    assert (kept.read_bytes().endswith(b"my note\n"), f"is kept as {kept.name}" in output) == (True, True)
    assert len(tifffile.imread("out/a.energy.tif")) == 8
    tifffile.imwrite("out/a.energy.tif", frames)
    assert "edited" not in run("energy", "a.npy", "-o", "out", "--frames", 0, 8)[1]
    run("energy", "a.npy", "-o", "out")
    np.testing.assert_array_equal(tifffile.imread(next(Path("out").glob("a.energy.edited-*.tif"))), frames)
    assert tifffile.imread("out/a.energy.tif").shape == (12, 6, 24, 32)


def test_another_channel_or_plane_does_not_replace_the_first(run):
    stack = np.random.default_rng(0).integers(0, 999, (6, 2, 2, 24, 32), np.uint16)
    tifffile.imwrite("a.tif", stack, imagej=True, metadata={"axes": "TZCYX"})
    for flags in ([], ["--channel", 1], ["--plane", 0]):
        assert run("energy", "a.tif", "-o", "out", *flags)[0] == 0
    output = run("energy", "a.tif", "-o", "out", "--channel", "each", "--plane", "each")[1]
    assert (output.count("finished earlier"), len(summary())) == (3, 4)
    for row in summary().itertuples():
        assert_energy_of(stack[:, row.plane, row.channel], Path("out", row.result))
    assert "a-channel1-plane1.energy.ome.zarr" in names("out")


def test_a_name_that_another_command_is_working_on_is_not_taken(run):
    clip_file("day1/a.npy")
    frames = clip_file("day2/a.npy", seed=1)
    first = {"path": str(Path("day1/a.npy").absolute()), "series": 0, "channel": 0, "plane": None}
    with OutputFolder(Path("out"), "energy", []).claim(first, "", "", several=False, dry=False) as place:
        assert run("energy", "day2/a.npy", "-o", "out")[0] == 0
    assert not place.exists()
    assert_energy_of(frames, Path("out", summary()["result"].item()))
