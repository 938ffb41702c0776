"""`energy`, `group` and `discover`: one tool on many clips."""

import argparse
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_spacetime import io
from napari_spacetime.cli.flags import read_flags
from napari_spacetime.cli.inputs import find_clips
from napari_spacetime.cli.output import SUFFIX, OutputFolder, digest_files, fingerprint, is_current, is_finished
from napari_spacetime.cli.reports import report_of
from napari_spacetime.cli.sheet import write_sheet
from napari_spacetime.cli.terminal import complain, explain, progress_bar, say, stopping_on_terminate
from napari_spacetime.cli.workers import workers
from napari_spacetime.core.clip import Clip, as_clip
from napari_spacetime.core.progress import Progress, span
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.atomic import resolve
from napari_spacetime.io.settings_file import SECTIONS
from napari_spacetime.io.store.write import check_replaceable
from napari_spacetime.registry import EXPORT_FORMATS, KINDS, TOOLS, load_code
from napari_spacetime.settings.clip import ClipSettings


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
                batch.output.write_summary(batch.outdated)
    if not arguments.dry_run:
        say(f"{batch.succeeded} done, {batch.failed} failed. Summary: {batch.output.summary}")
    return 1 if batch.failed else 0


def run_tool(
    kind: str, clip: Clip, place: Path, settings: dict[str, Any], notes: dict[str, Any], progress: Progress
) -> Any:
    """Compute a result and save it with its row of the summary."""
    share = TOOLS[kind].finding_share
    result = load_code(TOOLS[kind].function)(clip, progress=span(progress, 0, share), **settings)
    row: dict[str, Any] = {"input": clip.path or clip.name, "tool": kind, "status": "done"}
    found = report_of(result)
    row |= dict(zip(("frames", "height", "width"), clip.shape, strict=True)) | {"fps": clip.fps}
    row |= {"message": " ".join(found.warnings())} | found.columns()
    io.save(result, place, notes=notes | {"summary": row}, progress=span(progress, share, 1))
    return result


def write_companions(result: Any, clip: Clip, place: Path, formats: list[str], progress: Progress) -> Path:
    """Write the contact sheet, the table and the exports that the result at `place` lacks, and return the first."""
    stem = place.name.removesuffix(SUFFIX)
    sheet = place.with_name(f"{stem}.png")
    if not is_current(sheet, place):
        write_sheet(result, clip, sheet)
    for name in dict.fromkeys(["csv", *formats]):
        file = place.with_name(stem + (EXPORT_FORMATS[name] or f"-{name}"))
        if name in KINDS[result.kind].exports and not is_current(file, place):
            # Lazy volumes are quicker to read back than to compute again.
            io.export(result if name == "csv" else io.load(place), file, name, progress)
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
        self.part = ClipSettings.parse(**read_flags(arguments, "clip"))
        self.clips = find_clips(arguments.inputs, arguments.output)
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
        """Each series of a file is a clip of its own."""
        with self._carrying_on(path):
            first, files = io.open_source(path, self.part.series or 0), digest_files(path)
            for series in range(first.series_count) if self.part.series is None else [self.part.series]:
                with self._carrying_on(path):
                    self._run_source(first if series == first.series else io.open_source(path, series), files)
                    self.succeeded += 1

    def _run_source(self, source: io.Source, files: str) -> None:
        place = self.output.place(source.path, source.series if source.series_count > 1 else None)
        self.outdated.add(place)  # until it is known to be what this command asks for
        clip, chosen = self._select(source)
        model = SECTIONS[self.kind].parse(**self.settings)
        wanted = fingerprint(files, model.model_dump(), self.part.model_dump() | chosen)
        result, remark, started = None, "finished earlier", time.perf_counter()
        if not self.arguments.force and is_finished(place, wanted):
            with suppress(SpacetimeError):  # one that was damaged since is made again
                result = io.load(place)
        if result is None:
            check_replaceable(resolve(place), [self.kind])
            plan = io.plan(self.kind, clip, output=place, **self.settings)
            if plan.is_long or self.arguments.dry_run:
                say(f"  {plan}.")
        if not self.arguments.dry_run:
            with progress_bar(self.arguments.quiet) as progress:
                if result is None:
                    notes = {"source": {"path": str(source.path), **chosen}, "fingerprint": wanted}
                    result = run_tool(self.kind, clip, place, self.settings, notes, progress)
                    remark = f"in {time.perf_counter() - started:.1f} s"
                write_companions(result, clip, place, self.arguments.export, progress)
        self.outdated.discard(place)
        if result is not None:
            report(result, f"{remark}: {place}")

    def _select(self, source: io.Source) -> tuple[Clip, dict[str, Any]]:
        """The part to work on, and the arguments of `open_clip` that give its source."""
        part = self.part
        channel, plane = source.channel_index(part.channel), source.plane_index(part.plane)
        choices = [f"series {source.series}"] * (source.series_count > 1)
        choices += [f"{source.channels[channel]} of {len(source.channels)} channels"] * (len(source.channels) > 1)
        choices += [f"plane {plane} of {source.planes}"] * (source.planes > 1)
        if choices:
            say(f"  Using {', '.join(choices)}.")
        clip = source.clip(channel, plane).select(part.frames, part.crop, part.downscale)
        if part.pixel_size:  # the flag is in micrometres, whatever the file's own unit
            clip = replace(clip, geometry=replace(clip.geometry, unit=None))
        clip = as_clip(clip, fps=part.fps, pixel_size=part.pixel_size)
        if TOOLS[self.kind].needs_fps and not clip.fps:
            raise SpacetimeError(f"{source.path.name} does not state its frame rate; give it with --fps.")
        return clip, {"channel": channel, "plane": plane, "series": source.series}
