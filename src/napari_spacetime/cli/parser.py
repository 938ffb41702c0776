"""The commands and their arguments."""

import argparse
from pathlib import Path
from typing import Any

from napari_spacetime.registry import KINDS, TOOLS


class _Version(argparse.Action):
    """Looks the version up only when it is asked for, since that is slow."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:  # type: ignore[override]
        from importlib.metadata import version

        print(f"napari-spacetime {version('napari-spacetime')}")
        parser.exit()


def build_parser(chosen: str | None = None) -> argparse.ArgumentParser:
    """The parser. With `chosen`, only that command gets the flags of its settings, which take a while to import."""
    parser = argparse.ArgumentParser(
        prog="napari-spacetime",
        description="Segment video and time-lapses by how things behave.",
        epilog="Start with: napari-spacetime demo. Each command has its own --help.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)

    def command(name: str, text: str, module: str, function: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        added.set_defaults(run=(module, function))
        added.add_argument("-q", "--quiet", action="store_true", help="show no progress")
        added.add_argument("--debug", action="store_true", help="stop at the first error, and show its traceback")
        return added

    for kind, entry in TOOLS.items():
        tool = command(entry.command, entry.purpose, "batch", "run_batch")
        tool.set_defaults(kind=kind)
        if chosen in (None, entry.command):
            _add_batch_arguments(tool, kind)

    view = command("view", "Open clips and saved results in napari.", "viewing", "view")
    view.add_argument("inputs", nargs="+", type=Path, metavar="PATH", help="a clip, or a result's folder")

    text = "Run a tool on a generated sample in napari. With no display, write the results and a picture."
    demo = command("demo", text, "viewing", "demo")
    demo.add_argument("sample", nargs="?", default="nuclei", help="a scene of File > Open Sample (default: nuclei)")
    text = "write the results here and open no window (with no display: spacetime-demo)"
    demo.add_argument("-o", "--output", type=Path, metavar="FOLDER", help=text)

    score = command("score", "Score a result against ground truth.", "scoring", "score")
    text = "a saved result, a TIFF of labels or a folder of PNG labels"
    score.add_argument("result", type=Path, metavar="RESULT", help=text)
    score.add_argument("truth", type=Path, metavar="TRUTH", help=f"{text}; a saved annotation is taken first")
    score.add_argument("--radius", type=float, metavar="PX", help="how far apart boundaries may be and still match")
    text = "the number in a PNG's name that stands for the clip's first frame (default: 0)"
    score.add_argument("--numbered-from", type=int, default=0, metavar="N", help=text)
    score.add_argument("--json", action="store_true", help="print the summary as JSON")
    score.add_argument("-o", "--output", type=Path, metavar="FOLDER", help="write the score's tables here as CSV")
    return parser


def _add_batch_arguments(tool: argparse.ArgumentParser, kind: str) -> None:
    from napari_spacetime.cli.flags import add_flags

    tool.usage = "%(prog)s INPUT... -o FOLDER [options]"
    tool.epilog = "Running a command again skips the clips that it has finished. The status is 0 if all succeeded."
    text = "a video, TIFF, OME-Zarr, .npy file or folder of pictures, or a folder of such clips"
    tool.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help=text)
    text = "where results, contact sheets and summary.csv go"
    tool.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER", help=text)
    text = "a TOML settings file; flags override it, and the value auto unsets one of its settings"
    tool.add_argument("--settings", type=Path, metavar="FILE", help=text)
    formats = [name for name in KINDS[kind].exports if name not in KINDS[kind].usual_exports]
    text = "also write this format; may be repeated"
    tool.add_argument("--export", action="append", default=[], choices=formats, help=text)
    text = "a CSV with the columns clip and condition (default: each clip's folder is its condition)"
    tool.add_argument("--conditions", type=Path, metavar="FILE", help=text)
    if TOOLS[kind].takes_labels:
        what = tool.add_mutually_exclusive_group(required=kind == "tracks")
        text = "a saved result, or a picture, stack or folder of labels; {name} and {folder} are each clip's"
        what.add_argument("--labels", metavar="PATH", help=f"the labels or masks: {text}")
        what.add_argument("--group", action="store_true", help="take what Grouping finds alive, at its defaults")
    if kind == "measurement":
        text = "measure the whole frame, even if a batch has put a clip's grouping or tracks in the output folder"
        what.add_argument("--whole-frame", action="store_true", help=text)
        text = "a picture of labels, in each of which time is counted; it may have {name} and {folder} too"
        tool.add_argument("--zones", metavar="PATH", help=text)
    if kind == "grouping" or TOOLS[kind].takes_labels:
        text = "the file of a taught model, with which Grouping finds what is alive"
        tool.add_argument("--model", type=Path, metavar="FILE", help=text)
    tool.add_argument("--force", action="store_true", help="also run the clips that are finished")
    tool.add_argument("--dry-run", action="store_true", help="only show the time and disk space that each clip needs")
    where = tool.add_mutually_exclusive_group()
    where.add_argument("--threads", type=int, metavar="N", help="threads to use (default: one per core)")
    where.add_argument("--scheduler", metavar="ADDRESS", help="run on the dask cluster with this scheduler")
    add_flags(tool, kind, f"{kind} settings")
    add_flags(tool, "clip", "the part of each clip, and its calibration")
