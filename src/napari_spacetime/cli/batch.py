"""`group`, `measure` and the other commands that run one tool on many clips."""

import argparse
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from napari_spacetime import io
from napari_spacetime.cli.conditions import table_conditions
from napari_spacetime.cli.flags import read_flags
from napari_spacetime.cli.inputs import find_clips
from napari_spacetime.cli.output import (
    SUFFIX,
    OutputFolder,
    digest_files,
    fingerprint,
    is_finished,
    own_revision,
    renew,
)
from napari_spacetime.cli.regions import Regions, without_masks
from napari_spacetime.cli.sheet import write_sheet
from napari_spacetime.cli.terminal import complain, explain, progress_bar, say, stopping_on_terminate
from napari_spacetime.cli.workers import workers
from napari_spacetime.core.clip import Clip, as_clip
from napari_spacetime.core.progress import Progress, span
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.atomic import exclusive, resolve
from napari_spacetime.io.settings_file import SECTIONS
from napari_spacetime.io.showing.reports import report_of
from napari_spacetime.registry import EXPORT_FORMATS, KINDS, TOOLS, export_ending, load_code
from napari_spacetime.settings.clip import EACH, ClipSettings


def run_batch(arguments: argparse.Namespace) -> int:
    """Run every clip that is not finished, going on past those that fail."""
    batch = _Batch(arguments)
    scheduler = None if arguments.dry_run else arguments.scheduler
    with stopping_on_terminate(), workers(arguments.threads, scheduler, batch.output.folder):
        try:
            for number, path in enumerate(batch.clips, 1):
                say(f"[{number}/{len(batch.clips)}] {path}")
                batch.run_file(path)
        finally:
            if not arguments.dry_run:
                rows = batch.output.write_summary(batch.outdated, batch.conditions)
    if not arguments.dry_run:
        if TOOLS[batch.kind].function.startswith("measuring:"):
            from napari_spacetime.cli.pooling import write_pooled

            with exclusive(resolve(batch.output.summary)):
                if pooled := write_pooled(batch.output.folder, batch.kind, rows):
                    say(f"Tables and plots by condition: {pooled}")
        say(f"{batch.succeeded} done, {batch.failed} failed. Summary: {batch.output.summary}")
    return 1 if batch.failed else 0


def run_tool(
    kind: str, clip: Clip, place: Path, settings: dict[str, Any], notes: dict[str, Any], progress: Progress
) -> Any:
    """Compute a result and save it with its row of the summary, in place of what a batch wrote there before."""
    found, earlier = TOOLS[kind].finding_share, own_revision(place)
    prepared = (1 + found) / 2
    result = load_code(TOOLS[kind].function)(clip, progress=span(progress, 0, found), **settings)
    result.prepare(span(progress, found, prepared))
    result.history.revisions.update([earlier] if earlier else [])
    report = report_of(result)
    row: dict[str, Any] = {"input": clip.path or clip.name, "tool": kind, "status": "done"}
    row |= {"series": clip.series, "channel": clip.channel, "plane": clip.plane}
    row |= dict(zip(("frames", "height", "width"), clip.shape, strict=True)) | {"fps": clip.fps}
    groupings = [report_of(one) for one in settings.values() if getattr(one, "kind", None) == "grouping"]
    warnings = [text for one in (*groupings, report) for text in one.warnings()]
    row |= {"message": " ".join([*clip.notes, *warnings])} | report.columns()
    io.save(result, place, notes=notes | {"summary": row}, progress=span(progress, prepared, 1))
    return result


def write_companions(result: Any, clip: Clip, place: Path, formats: list[str], progress: Progress) -> Path:
    """Bring the contact sheet, the tables and the exports beside `place` up to date, and return the first.

    The exports are `formats` and any that an earlier command made, so that none describes a result that is gone.
    """
    stem, revision = place.name.removesuffix(SUFFIX), own_revision(place)
    usual = KINDS[result.kind].usual_exports
    sheet = place.with_name(f"{stem}.png")
    renew(sheet, partial(write_sheet, result, clip, sheet), revision)

    def export(name: str, file: Path) -> None:
        # Lazy volumes are quicker to read back than to compute again.
        at_hand = EXPORT_FORMATS[name] == ".csv" or name in usual
        io.export(result if at_hand else io.load(place, result.kind), file, name, progress, clip=clip)

    for name in sorted(KINDS[result.kind].exports, key=lambda name: name != "csv"):
        file = place.with_name(stem + export_ending(name))
        if name in (*usual, *formats) or file.exists():
            renew(file, partial(export, name, file), revision)
    return sheet


def report(result: Any, remark: str) -> None:
    """Print what was found, and what to be wary of."""
    say(f"  {report_of(result).headline()}, {remark}")
    for warning in report_of(result).warnings():
        say(f"  Note: {warning}")


class _Batch:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments, self.kind = arguments, arguments.kind
        self.settings = read_flags(arguments, self.kind)
        if model := getattr(arguments, "model", None):
            if getattr(arguments, "labels", None) or getattr(arguments, "whole_frame", False):
                raise SpacetimeError("--model finds the labels itself; leave out --labels and --whole-frame.")
            load_code("grouping.run:as_model")(model)  # one error now, and not one for each clip
        self.part = ClipSettings.parse(**read_flags(arguments, "clip"))
        self.clips = without_masks(arguments, find_clips(arguments.inputs, arguments.output))
        self.conditions = table_conditions(arguments.conditions, self.clips) if arguments.conditions else {}
        self.output = OutputFolder(arguments.output, self.kind, self.clips)
        self.succeeded = self.failed = 0
        self.outdated: set[Path] = set()

    @contextmanager
    def _carrying_on(self, path: Path) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self.arguments.debug:
                raise
            self.failed += 1
            self.output.record_failure(path, explain(error))
            complain(f"  Failed: {explain(error)}")

    def run_file(self, path: Path) -> None:
        """Each series of a file is a clip of its own, and so is each channel or plane if "each" was asked for."""
        part = self.part
        with self._carrying_on(path):
            first, files = io.open_source(path, part.series or 0, part.time_axis), digest_files(path)
            for series in range(first.series_count) if part.series is None else [first.series]:
                with self._carrying_on(path):
                    source = first if series == first.series else io.open_source(path, series, part.time_axis)
                    channels: Any = range(len(source.channels)) if part.channel == EACH else [part.channel]
                    planes: Any = range(source.planes) if part.plane == EACH else [part.plane]
                    for channel, plane in product(channels, planes):
                        with self._carrying_on(path):
                            self._run_image(source, source.clip(channel, plane), files)
                            self.succeeded += 1

    def _run_image(self, source: io.Source, whole: Clip, files: str) -> None:
        chosen = {"channel": whole.channel, "plane": whole.plane, "series": whole.series}
        counts = {"channel": len(source.channels), "plane": source.planes, "series": source.series_count}
        tags = {name: f"-{name}{chosen[name]}" * (count > 1) for name, count in counts.items()}
        words = [f"series {whole.series}"] * (source.series_count > 1)
        words += [f"{source.channels[whole.channel]} of {len(source.channels)} channels"] * (len(source.channels) > 1)
        words += [f"plane {whole.plane} of {source.planes}"] * (source.planes > 1)
        if words:
            say(f"  Using {', '.join(words)}.")
        origin, several = {"path": str(source.path), **chosen}, EACH in (self.part.channel, self.part.plane)
        image, dry = tags["channel"] + tags["plane"], self.arguments.dry_run
        with self.output.claim(origin, tags["series"], image, several, dry) as place:
            self.outdated.add(place)  # until it is known to be what this command asks for
            model = SECTIONS[self.kind].parse(**self.settings)
            regions = Regions(self.arguments, place.name.removesuffix(f".{self.kind}{SUFFIX}"), whole)
            wanted = fingerprint(files, model.model_dump(), self.part.model_dump() | chosen, *regions.fingerprint())
            self._run_clip(self._select(whole), regions, place, {"source": origin, "fingerprint": wanted})
            self.outdated.discard(place)

    def _run_clip(self, clip: Clip, regions: Regions, place: Path, notes: dict[str, Any]) -> None:
        result, remark, started = None, "finished earlier", time.perf_counter()
        if not self.arguments.force and is_finished(place, notes["fingerprint"]):
            with suppress(SpacetimeError):  # one that was damaged since is made again
                result = io.load(place)
        if result is None:
            plan = io.plan(self.kind, clip, output=place, **self.settings)
            if plan.is_long or self.arguments.dry_run:
                say(f"  {plan}.")
        if not self.arguments.dry_run:
            with progress_bar(self.arguments.quiet) as progress:
                if result is None:
                    result = run_tool(
                        self.kind, clip, place, self.settings | regions.keywords(clip, progress), notes, progress
                    )
                    remark = f"in {time.perf_counter() - started:.1f} s"
                write_companions(result, clip, place, self.arguments.export, progress)
        if result is not None:
            report(result, f"{remark}: {place}")

    def _select(self, whole: Clip) -> Clip:
        """The part to work on, with its calibration."""
        part = self.part
        clip = as_clip(whole.select(part.frames, part.crop, part.downscale), fps=part.fps, pixel_size=part.pixel_size)
        for note in clip.notes:
            say(f"  Note: {note}")
        if TOOLS[self.kind].needs_fps and not clip.fps:
            raise SpacetimeError(f"{Path(clip.path or '').name} does not state its frame rate; give it with --fps.")
        return clip
