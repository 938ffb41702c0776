"""COCO files as other programs write them."""

import json

import pytest

import napari_spacetime as st


def labels_of(folder, things):
    """`things` are (image, class, track). Gives the label that each one got."""
    images = [{"id": t + 1, "file_name": f"clip/frame_{t}.png", "height": 4, "width": 20} for t in range(2)]
    boxes = [
        {"image_id": image, "category_id": kind, "track_id": track, "bbox": [2 * n, 0, 2, 2]}
        for n, (image, kind, track) in enumerate(things)
    ]
    (folder / "a.json").write_text(json.dumps({"images": images, "annotations": boxes}))
    return st.read_truth(folder / "a.json").labels[:].max(0)[0, : 2 * len(things) : 2].tolist()


@pytest.mark.parametrize(
    ("things", "labels"),
    [
        pytest.param([(1, 1, -1), (1, 1, "-1"), (1, 1, 7), (2, 1, 7)], [1, 2, 3, 3], id="untracked"),
        pytest.param([(1, 1, 0), (1, 1, 0)], [1, 2], id="all 0"),
        pytest.param([(1, 1, 0), (1, 1, 1), (2, 1, 1), (2, 1, 0)], [1, 2, 2, 1], id="from 0"),
        pytest.param([(1, 1, 5), (1, 2, 5), (2, 2, 5)], [1, 2, 2], id="within classes"),
        pytest.param([(1, 1, 1), (1, 1, 2), (2, 2, 1)], [1, 2, 3], id="within classes, never together"),
        pytest.param([(1, 1, 1), (1, 1, 2), (2, 2, 2)], [1, 2, 2], id="changes class"),
        pytest.param([("1", "1", "4"), ("frame_1", 1, 4), ("clip/frame_1.png", 1, 9)], [4, 4, 9], id="text"),
    ],
)
def test_each_thing_has_one_label_of_its_own(tmp_path, things, labels):
    assert labels_of(tmp_path, things) == labels


def test_annotations_of_unlisted_images_are_not_dropped_silently(tmp_path):
    with pytest.warns(UserWarning, match="1 annotations in a.json are of images that it does not list, such as 9"):
        assert labels_of(tmp_path, [(1, 1, 3), (9, 1, 4)]) == [3, 0]
    with pytest.raises(st.SpacetimeError, match="All 1 annotations"):
        labels_of(tmp_path, [(9, 1, 4)])
