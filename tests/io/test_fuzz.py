"""The parsers that are our own give a result or a `SpacetimeError`, whatever they are given."""

import json
import math
import warnings
from contextlib import suppress

import numpy as np
import pytest
import tifffile
from hypothesis import example, given, settings
from hypothesis import strategies as some

import napari_spacetime as st
from napari_spacetime import io
from napari_spacetime.io.formats.names import arrange
from napari_spacetime.settings import quantities
from tests.io.microscopes import write_scanimage

PAGES = np.arange(1, 13, dtype=np.uint16)[:, None, None] * np.ones((6, 8), np.uint16)
ODD_NUMBERS = ["0", "-1", "1", "2", "3", "12", "0.5", "1e308", "1e-320", "1e999", "inf", "nan", "9" * 12, "9" * 400]
NUMBERS = some.sampled_from(ODD_NUMBERS) | some.integers(0, 30).map(str)


def joined(*pieces, most=6):
    return some.lists(some.one_of(NUMBERS, some.sampled_from(pieces), some.text(max_size=2)), max_size=most).map(
        "".join
    )


NAME_WORDS = "t c z s w r _ - . B GFP ch pos 20240229 2024-13-01 _2359 01d04h30m h m ٣ ²"
NAME_PARTS = joined(*NAME_WORDS.split(), most=4)


@settings(max_examples=150)
@given(
    some.lists(NAME_PARTS, min_size=2, max_size=3), some.lists(some.tuples(NAME_PARTS, NUMBERS), min_size=1, max_size=8)
)
@example(["", ""], [("", "0.5"), ("", "9" * 400)])
def test_file_names(form, fields):
    names = sorted({f"{form[0]}{one}{form[1]}{other}{''.join(form[2:])}.tif" for one, other in fields})
    with suppress(st.SpacetimeError):
        found = arrange(names, "run")
        assert sorted([*found.names.values(), *found.strays]) == names


@settings(max_examples=150)
@given(
    joined(*" /x×,.e-", "fps", "per ", "min", "ns", "day", "km", "pm", "µm", "frame", "px")
    | some.floats()
    | some.integers()
    | some.lists(some.floats() | NUMBERS, max_size=3)
)
@example("1e-320 ns")
@example("1e308 km")
@example(10**400)
def test_typed_units(value):
    for parse in (quantities.frame_rate, quantities.pixel_size):
        with suppress(st.SpacetimeError):
            assert all(0 < number < math.inf for number in np.ravel(parse(value)))


def check_opens_or_is_refused(path):
    with suppress(st.SpacetimeError):
        source = io.open_source(path)
        clip = source.clip(plane=0)
        assert clip.data[:].shape[:3] == clip.shape
        assert clip.shape[0] * source.planes * len(source.channels) <= len(PAGES)
        assert all(0 < number < math.inf for number in (clip.fps or 1, *(clip.pixel_size or ())))
        assert all(isinstance(note, str) for note in clip.notes)


def stated(keys):
    values = NUMBERS | some.sampled_from(["true", "false", "um", "min", "zct", "[1;2]", "[]", ""])
    return some.dictionaries(some.sampled_from(keys.split()), values, max_size=5)


IMAGEJ = stated("images channels slices frames finterval tunit unit spacing order cf c0 c1 hyperstack")
OME = stated("SizeT SizeC SizeZ TimeIncrement TimeIncrementUnit PhysicalSizeX PhysicalSizeY")
SHAPED = some.fixed_dictionaries(
    {
        "shape": some.lists(some.sampled_from([0, -1, 1, 2, 3, 12, 10**12]), max_size=3).map(
            lambda outer: [*outer, 6, 8]
        )
    },
    optional={"axes": some.text("TCZRE", max_size=3).map(lambda outer: outer + "YX")},
)


def ome_xml(notes):
    notes = {"SizeT": 12, "SizeC": 1, "SizeZ": 1, "SizeY": 6, "SizeX": 8, "DimensionOrder": "XYCZT"} | notes
    pixels = " ".join(f'{key}="{value}"' for key, value in notes.items())
    return f'<OME xmlns="urn:ome"><Image ID="Image:0"><Pixels Type="uint16" {pixels}><TiffData/></Pixels></Image></OME>'


@settings(max_examples=60)
@given(
    description=IMAGEJ.map(lambda notes: "ImageJ=1.54\n" + "".join(f"{key}={value}\n" for key, value in notes.items()))
    | OME.map(ome_xml)
    | SHAPED.map(json.dumps)
    | NUMBERS.map("frameTimestamps_sec = {}".format)
)
@example(description=ome_xml({"SizeT": 10**12}))
@example(description='{"shape": [2, 12, 6, 8]}')
@example(description='{"shape": [-1, 1000000000000, -1, 6, 8], "axes": "CECYX"}')
def test_tiff_descriptions(tmp_path_factory, description):
    tifffile.imwrite(path := tmp_path_factory.mktemp("fuzz") / "a.tif", PAGES, description=description, metadata=None)
    check_opens_or_is_refused(path)


@given(
    stated(
        "hChannels.channelSave hFastZ.enable hScan2D.logAverageFactor hRoiManager.scanFrameRate "
        "hStackManager.numSlices hStackManager.framesPerSlice hStackManager.numFramesPerVolumeWithFlyback"
    ),
    NUMBERS,
)
def test_scanimage_settings(tmp_path_factory, notes, first_frame):
    write_scanimage(path := tmp_path_factory.mktemp("fuzz") / "a.tif", PAGES, {"VERSION": 1} | notes, first_frame)
    check_opens_or_is_refused(path)


ANYTHING = some.recursive(
    some.none() | some.floats() | some.integers() | some.integers(-2, 30) | NUMBERS | some.text(max_size=4),
    lambda inner: some.lists(inner, max_size=8) | some.fixed_dictionaries({"counts": inner}),
    max_leaves=10,
)


def altered(usual):
    return some.dictionaries(some.sampled_from(list(usual)), ANYTHING, max_size=2).map(lambda changes: usual | changes)


@settings(max_examples=60)
@given(
    some.lists(
        altered({"id": 1, "file_name": "0.png", "height": 4, "width": 6, "frame_id": 0}), min_size=1, max_size=2
    ),
    some.lists(altered({"image_id": 1, "category_id": 1, "track_id": 1, "segmentation": [], "bbox": [0, 0, 2, 2]})),
    some.sampled_from(["", "napari-spacetime"]),
)
def test_coco(tmp_path_factory, images, annotations, info):
    path = tmp_path_factory.mktemp("fuzz") / "a.json"
    path.write_text(json.dumps({"images": images, "annotations": annotations, "info": info}))
    with suppress(st.SpacetimeError), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* are of images that it does not list")
        labels = st.read_truth(path).labels
        assert len(np.unique(labels[-1])) <= len(annotations) + 1


@pytest.mark.parametrize("parse", [quantities.frame_rate, quantities.pixel_size])
def test_a_long_text_is_refused(parse):
    with pytest.raises(st.SpacetimeError):
        parse("1" * 100_000 + " " * 100_000 + "1")
