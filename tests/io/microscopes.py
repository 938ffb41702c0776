"""The smallest files that microscopes' readers accept."""

import json
import struct

import imagecodecs
import numpy as np


def _directory(picture, data_at, extra, big=False):
    height, width = picture.shape
    tags = {256: width, 257: height, 258: 16, 259: 1, 262: 1, 273: data_at, 277: 1, 278: height, 279: picture.nbytes}
    entries = sorted([(code, 4, 1, value) for code, value in tags.items()] + extra)
    count, entry = ("<Q", "<HHQQ") if big else ("<H", "<HHII")
    return struct.pack(count, len(entries)) + b"".join(struct.pack(entry, *one) for one in entries)


def _append_pages(out, pictures, tags, big=False):
    """Pixels, then a text for each tag, then the directory. Returns where each directory is."""
    link, pointer, places = (8, "<Q", []) if big else (4, "<I", [])
    for picture, texts in zip(pictures, tags, strict=True):
        data_at, extra = len(out), []
        out += picture.astype("<u2").tobytes()
        for code, text in texts.items():
            extra.append((code, 2, len(text) + 1, len(out)))
            out += text.encode() + bytes(2 - len(text) % 2)
        struct.pack_into(pointer, out, link, len(out))
        places.append(len(out))
        out += _directory(picture, data_at, extra, big)
        link = len(out)
        out += struct.pack(pointer, 0)
    return places


def write_micromanager(path, pictures, milliseconds, **summary):
    """`pictures` are keyed by (channel, plane, frame, position)."""
    text = json.dumps({"MicroManagerVersion": "2.0", **summary}).ljust(400).encode()
    out = bytearray(b"II*\0".ljust(40, b"\0") + text)
    notes = [{51123: json.dumps({"ElapsedTime-ms": milliseconds[key[2]], "PixelSizeUm": 0.65})} for key in pictures]
    places = _append_pages(out, pictures.values(), notes)
    struct.pack_into("<8I", out, 8, 54773648, len(out), 483765892, 0, 99384722, 0, 2355492, len(text))
    out += struct.pack("<2I", 3453623, len(places)) + np.column_stack([list(pictures), places]).astype("<u4").tobytes()
    path.write_bytes(out)


def write_scanimage(path, pages, settings, first_frame=1):
    text = "".join(f"SI.{name} = {value}\n" for name, value in settings.items())
    out = bytearray(struct.pack("<2s3HQ4I", b"II", 43, 8, 0, 0, 117637889, 4, len(text) + 1, 0))
    out += text.encode() + bytes(2 - len(text) % 2)
    _append_pages(out, pages, [{270: f"frameNumberAcquisition = {first_frame}", 305: text}] * len(pages), big=True)
    path.write_bytes(out)


def write_ndtiff(folder, pictures, per_file):
    """`pictures` are (axes, milliseconds, pixels)."""
    folder.mkdir(parents=True)
    summary, index = json.dumps({"PixelSize_um": 0.5}).ljust(40).encode(), b""
    for part, start in enumerate(range(0, len(pictures), per_file)):
        name = f"run_NDTiffStack{f'_{part}' * bool(part)}.tif"
        out = bytearray(struct.pack("<2sH6I", b"II", 42, 0, 483729, 3, 3, 2355492, len(summary)) + summary)
        axes, stamps, frames = zip(*pictures[start : start + per_file], strict=True)
        notes = [json.dumps({"ElapsedTime-ms": stamp}).ljust(59) for stamp in stamps]
        for own, frame, page in zip(axes, frames, _append_pages(out, frames, [{51123: n} for n in notes]), strict=True):
            index += b"".join(struct.pack("<I", len(text)) + text.encode() for text in (json.dumps(own), name))
            index += struct.pack("<8I", page - 60 - frame.nbytes, *frame.shape[::-1], 1, 0, page - 60, 59, 0)
        (folder / name).write_bytes(out)
    (folder / "NDTiff.index").write_bytes(index)


def write_czi(path, pictures, xml, compressed):
    """`pictures` are keyed by (scene, frame, channel)."""

    def segment(name, body):
        return struct.pack("<16s2q", name, len(body), len(body)) + body

    out, entries = bytearray(544), []
    for (scene, t, c), picture in pictures.items():
        axes = {"X": (0, picture.shape[1]), "Y": (0, picture.shape[0]), "C": (c, 1), "T": (t, 1), "S": (scene, 1)}
        entry = struct.pack("<2siqii6xi", b"DV", 1, len(out), 0, 6 * compressed, len(axes))
        entry += b"".join(struct.pack("<4s2ifi", a.encode(), at, n, 0, n) for a, (at, n) in axes.items())
        data = picture.astype("<u2").tobytes()
        data = b"\3\1\1" + imagecodecs.zstd_encode(data[::2] + data[1::2]) if compressed else data
        out += segment(b"ZISRAWSUBBLOCK", struct.pack("<2iq", 0, 0, len(data)) + entry.ljust(240, b"\0") + data)
        entries.append(entry)
    directory = len(out)
    out += segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(entries)) + b"".join(entries))
    header = struct.pack("<2i40xi2qiq", 1, 0, 0, directory, len(out), 0, 0)
    out += segment(b"ZISRAWMETADATA", struct.pack("<2i248x", len(xml), 0) + xml.encode())
    out[:544] = segment(b"ZISRAWFILE", header.ljust(512, b"\0"))
    path.write_bytes(out)


def write_lif(path, data, step, planned, dimension=4, unit="s"):
    """`data` is 8-bit (frame, tile, y, x), with pixels of 0.5 µm. Dimension 5 has wavelengths in place of frames."""
    _, tiles, height, width = data.shape
    axes = [(1, width, 5e-7, "m"), (2, height, 5e-7, "m"), (10, tiles, 0, ""), (dimension, planned, step, unit)]
    dimensions = "".join(
        f'<DimensionDescription DimID="{name}" NumberOfElements="{n}" Origin="0" Length="{step * (n - 1)}" '
        f'Unit="{unit}" BitInc="0" BytesInc="{stride}"/>'
        for (name, n, step, unit), stride in zip(axes, data.strides[::-1], strict=True)
    )
    channel = (
        '<ChannelDescription DataType="0" ChannelTag="0" Resolution="8" NameOfMeasuredQuantity="" Min="0" Max="255" '
        'Unit="" LUTName="Green" IsLUTInverted="0" BytesInc="0" BitInc="0"/>'
    )
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="project"><Children><Element Name="scan"><Data><Image>'
        f"<ImageDescription><Channels>{channel}</Channels><Dimensions>{dimensions}</Dimensions></ImageDescription>"
        f'</Image></Data><Memory Size="{data.nbytes}" MemoryBlockID="M1"/></Element></Children></Element>'
        "</LMSDataContainerHeader>"
    )
    head = struct.pack("<2IBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le")
    block = struct.pack("<2IBQBI", 0x70, 18, 0x2A, data.nbytes, 0x2A, 2) + "M1".encode("utf-16-le")
    path.write_bytes(head + block + data.tobytes())
