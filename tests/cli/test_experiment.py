"""An experiment is a folder."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from napari_spacetime import SpacetimeError
from napari_spacetime.cli import main
from napari_spacetime.cli.conditions import folder_conditions, table_conditions
from tests.measuring.samples import tissue, walkers


def test_hearts_are_pooled_by_folder_and_one_that_stopped_has_no_rate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hearts = {"control/1": range(6, 48, 12), "control/2": range(8, 48, 16), "drug/1": []}
    for name, peaks in hearts.items():
        Path("hearts", name).parent.mkdir(parents=True, exist_ok=True)
        np.save(f"hearts/{name}.npy", tissue(peaks, 48))
        np.save(f"hearts/{name}_mask.npy", np.ones((32, 64), int))
    assert main(["measure", "hearts", "-o", "out", "--fps", "8", "--labels", "{folder}/{name}_mask.npy", "-q"]) == 0
    assert pd.read_csv("out/summary.csv")["condition"].tolist() == ["control", "control", "drug"]
    means = pd.read_csv("out/pooled.measurement/conditions.csv").query("figure == 'beats_per_minute'")
    np.testing.assert_allclose(means[["clips", "mean", "sd"]], [[2, 35, 50**0.5], [1, 0, np.nan]], atol=0.2)
    assert pd.read_csv("out/pooled.measurement/beats.csv").groupby("clip").size().tolist() == [4, 3]
    assert "n = 2" in Path("out/pooled.measurement/beats_per_minute.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("clips", "conditions"),
    [
        (["a/1.tif", "a/2.tif"], ["a", "a"]),
        (["a/1.tif", "b/1.tif"], ["a", "b"]),
        (["a/pos0/1.tif", "a/pos1/1.tif", "b/pos0/1.tif"], ["a", "a", "b"]),
        (["a/x/1.tif", "a/x/2.tif", "b/x/1.tif"], ["a/x", "a/x", "b/x"]),
    ],
)
def test_folders_name_the_conditions(tmp_path, clips, conditions):
    assert list(folder_conditions([tmp_path / clip for clip in clips]).values()) == conditions


def test_a_table_names_them_as_a_spreadsheet_saves_it(tmp_path):
    clips, table = [tmp_path / name for name in ("a/1.tif", "b/1.tif", "b/2.ome.tif")], tmp_path / "conditions.csv"
    table.write_bytes(
        "Day 1;;\r\nCondition;Clip;\r\n0,5 µM;a\\1.tif;\r\n;;\r\nNA;b/1;\r\n NA ;2;\r\n".encode("utf-8-sig")
    )
    assert list(table_conditions(table, clips).values()) == ["0,5 µM", "NA", "NA"]
    for text, words in ("1,a\n1,b\n2,a", "several conditions"), ("1,a", "no condition for 2"), ("1,0,5", "too many"):
        table.write_text(f"clip,condition\n{text}")
        with pytest.raises(SpacetimeError, match=words):
            table_conditions(table, clips)


def test_measure_starts_from_the_tracks_that_a_batch_has_made(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stack, labels = walkers()
    np.save("cells.npy", stack), np.save("masks.npy", labels > 0)
    assert main(["track", "cells.npy", "-o", "out", "--labels", "masks.npy", "-q"]) == 0
    assert main(["measure", "cells.npy", "-o", "out", "-q"]) == 0
    assert sorted(pd.read_csv("out/cells.measurement.csv")["mean_speed"]) == [1, 3]


@pytest.mark.parametrize("name", ["mask_7.png", "mask_7.tif", "mask_7.npy"])
def test_one_picture_of_labels_holds_in_every_frame(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    np.save("clip.npy", np.random.default_rng(0).integers(0, 255, (6, 8, 12), np.uint8))
    mask = np.tile(np.arange(12) < 3, (8, 1)).astype(np.uint8)
    np.save(name, mask) if name.endswith("npy") else Image.fromarray(mask).save(name)
    assert main(["measure", "clip.npy", "-o", "out", "--labels", name, "-q"]) == 0
    assert pd.read_csv("out/clip.measurement-traces.csv")["area"].tolist() == [24] * 6
