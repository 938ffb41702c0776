import json
import pickle

import numpy as np
import pandas as pd
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as some
from hypothesis.extra import numpy as some_numpy

import napari_spacetime as st
from napari_spacetime import io
from napari_spacetime.core import scratch
from napari_spacetime.core.clip import Geometry
from napari_spacetime.core.lazy import LazyVolume
from napari_spacetime.core.result import Array, Record
from tests.io.results import Plain, labelled, noise

GEOMETRY = Geometry(20.0, (0.5, 0.25), "micrometer", (10, 4, 8), 2)


@pytest.fixture(params=[False, True], ids=["in memory", "lazy"])
def lazy(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(scratch, "MEMORY_LIMIT", 8)
    return request.param


def test_every_kind_of_array_comes_back(tmp_path, lazy):
    random = np.random.default_rng(0)
    arrays = {
        "channels": Array(random.random((6, 40, 5, 7), np.float32), "ctyx"),
        "film": Array(noise(0, (40, 5, 7, 3)), "tyxc"),
        "still": Array(noise(1, (5, 7, 3)).astype(">u2"), "yxc"),
        "mask": Array(random.random((40, 5, 7)) > 0.5, "tyx", labels=True),
        "zeros": Array(np.zeros((5, 7), np.int32), "yx", labels=True),
        "no_objects": Array(np.zeros((0, 5, 7), bool), "cyx"),
        "tree": Array(random.random((9, 2))),
        "number": Array(np.array(3.5)),
    }
    loaded = st.load(Plain(Record("plain", GEOMETRY, arrays)).save(tmp_path / "a.ome.zarr")).record
    assert loaded.geometry == GEOMETRY
    assert isinstance(loaded.arrays["channels"].data, LazyVolume) == lazy
    for name, array in arrays.items():
        back = loaded.arrays[name]
        assert (back.axes, back.labels, back.data.dtype.name) == (array.axes, array.labels, array.data.dtype.name)
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(back.data)), array.data)
    np.testing.assert_array_equal(loaded.arrays["channels"].data[2, 33:37], arrays["channels"].data[2, 33:37])


def test_tables_and_values_keep_their_types_in_strict_json(tmp_path):
    table = pd.DataFrame(
        {
            "label": np.array([1, 2, 3], np.uint16),
            "speed": np.array([0.1, np.nan, np.inf], np.float32),
            "exact": [1 / 3, 1e-300, -0.0],
            "name": ["=1+1", None, "007 µ\n"],
            "frame": pd.array([4, None, 2**60], "Int64"),
            "kind": pd.Categorical(["b", "b", None], ["b", "a"]),
            "seen": [True, False, True],
        },
        pd.Index([5, 7, 9], name="row"),
    )
    values = {"numbers": [np.float32(0.5), np.int64(3), -np.inf], "nested": {"none": None, "text": "nan"}}
    record = Record("plain", GEOMETRY, tables={"full": table, "empty": table[:0]}, values=values)
    path = io.save(Plain(record), tmp_path / "a", notes={"source": {"path": tmp_path}})
    loaded = st.load(path).record
    assert (loaded.values, io.read_notes(path)) == (values, {"source": {"path": str(tmp_path)}})
    for name, expected in record.tables.items():
        pd.testing.assert_frame_equal(loaded.tables[name], expected, check_exact=True)
    for file in path.rglob("zarr.json"):
        json.loads(file.read_bytes(), parse_constant=pytest.fail)


@settings(max_examples=12)
@given(
    some_numpy.arrays(some.sampled_from([bool, "u1", "i8", "f4"]), some_numpy.array_shapes(min_dims=4, max_dims=4)),
    some.permutations("tcyx"),
)
def test_any_order_of_axes_comes_back(tmp_path_factory, data, axes):
    result = Plain(Record("plain", Geometry(), {"labels": Array(data, "".join(axes))}))
    np.testing.assert_array_equal(st.load(result.save(tmp_path_factory.mktemp("store"))).labels, data, strict=True)


def test_several_results_share_a_folder(tmp_path):
    truth = st.Annotation.from_labels(noise(2) % 3, GEOMETRY, {1: "swan"}, [4])
    truth.labels[0] = 2
    path = st.save([labelled(noise(0)), truth, labelled(noise(1))], tmp_path / "a")
    assert not truth.unsaved
    first, annotation, second = st.load_all(path)
    np.testing.assert_array_equal([first.labels, second.labels], [noise(0), noise(1)])
    np.testing.assert_array_equal(st.load(path, "annotation").labels, truth.labels)
    assert (type(annotation), annotation.classes, annotation.checked.nonzero()[0]) == (st.Annotation, {1: "swan"}, [4])
    with pytest.raises(st.SpacetimeError, match="holds no energy, only plain, annotation, plain"):
        st.load(path, "energy")


def test_a_lazy_array_is_read_once_in_small_blocks(tmp_path):
    frames, reads = noise(0, (200, 8, 8)), []
    volume = LazyVolume(lambda a, b: reads.append(range(a, b)) or frames[a:b], frames.shape, frames.dtype)
    np.testing.assert_array_equal(st.load(labelled(volume).save(tmp_path / "a")).labels, frames)
    assert sorted(t for block in reads for t in block) == list(range(200))
    assert max(map(len, reads)) <= 32


def test_other_programs_find_the_arrays_in_their_place(tmp_path):
    from ome_zarr.io import parse_url
    from ome_zarr.reader import Reader

    channels = np.random.default_rng(0).random((6, 9, 5, 7), np.float32)
    arrays = {"labels": Array(noise(0, (9, 5, 7)), "tyx", labels=True), "channels": Array(channels, "ctyx")}
    path = Plain(Record("plain", GEOMETRY, arrays)).save(tmp_path / "a.ome.zarr")
    image, labels = (node for node in Reader(parse_url(path))() if node.data)
    np.testing.assert_array_equal(image.data[0], channels.swapaxes(0, 1))
    np.testing.assert_array_equal(labels.data[0], arrays["labels"].data)
    assert [axis.get("unit") for axis in labels.metadata["axes"]] == ["second", "micrometer", "micrometer"]
    assert set(labels.metadata["color"]) == set(np.unique(labels.data[0].compute()).tolist())
    scale, translation = labels.metadata["coordinateTransformations"][0]
    assert (scale["scale"], translation["translation"]) == ([0.05, 1.0, 0.5], [0.5, 2.25, 2.125])


def test_saving_over_the_folder_that_a_result_came_from(tmp_path, lazy):
    path = labelled(noise(0)).save(tmp_path / "a")
    first = st.load(path)
    labelled(first.labels + 1).save(path)
    second = st.load(path)
    second.save(path)
    np.testing.assert_array_equal(first.labels, noise(0))
    np.testing.assert_array_equal([second.labels, st.load(path).labels], [noise(0) + 1] * 2)
    del first, second
    assert [entry.name for entry in tmp_path.iterdir()] == ["a"]


def test_a_lazy_array_notices_that_another_program_replaced_its_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "MEMORY_LIMIT", 0)
    loaded = st.load(labelled(noise(0)).save(tmp_path / "a"))
    loaded.labels[0]
    (tmp_path / "a").rename(tmp_path / "moved")
    with pytest.raises(st.SpacetimeError, match="no file or folder"):
        loaded.labels[0]
    labelled(noise(1)).save(tmp_path / "b").rename(tmp_path / "a")
    with pytest.raises(st.SpacetimeError, match="has been replaced since it was loaded"):
        loaded.labels[0]


def test_an_incomplete_copy_is_not_read_as_zeros(tmp_path):
    path = labelled(noise(0)).save(tmp_path / "a")
    (path / "labels/plain_labels/0/c/1/0/0").unlink()
    with pytest.raises(st.SpacetimeError, match="has 2 of its 3 chunks"):
        st.load(path)


def test_a_newer_format_is_neither_misread_nor_replaced(tmp_path):
    path = labelled(noise(0)).save(tmp_path / "a")
    root = zarr.open_group(path)
    root.attrs["napari_spacetime"] = {"format_version": 99}
    for attempt in (st.load, labelled(noise(1)).save):
        with pytest.raises(st.SpacetimeError, match="saved by a newer napari-spacetime"):
            attempt(path)


def test_loading_what_is_no_result_says_so(tmp_path):
    with pytest.raises(st.SpacetimeError, match="is not a result saved by napari-spacetime"):
        st.load(tmp_path)
    with pytest.raises(st.SpacetimeError, match="There is no file or folder"):
        st.load(tmp_path / "missing")
    with pytest.raises(st.SpacetimeError, match="is a saved result, not a clip"):
        st.open_clip(labelled(noise(0)).save(tmp_path / "a"))
