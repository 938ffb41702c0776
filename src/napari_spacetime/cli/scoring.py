"""`score`: a result against ground truth."""

import argparse
import json
import math
from typing import Any

from napari_spacetime import evaluation, io
from napari_spacetime.cli.regions import load_labelled
from napari_spacetime.cli.terminal import progress_bar, say
from napari_spacetime.evaluation.labelling import as_labelling


def score(arguments: argparse.Namespace) -> int:
    """Print the scores, and write their tables if asked."""
    result_path, truth_path = arguments.result, arguments.truth
    result: Any
    if io.is_result(result_path):
        result = load_labelled(result_path, ("grouping", "discovery", "annotation"))
    else:
        result = io.read_truth(result_path, None, arguments.numbered_from)
    if io.is_result(truth_path):
        truth = load_labelled(truth_path, ("annotation", "grouping", "discovery"))
    else:
        start = result.geometry.origin[0] if result.geometry else 0
        length = as_labelling(result, "result").shape[0]
        truth = io.read_truth(truth_path, None, arguments.numbered_from, at_least=start + length)
    options = {} if arguments.radius is None else {"radius": arguments.radius}
    ours, theirs = (one.geometry and one.geometry.source for one in (result, truth))
    same_source = bool(ours and ours.same_footage(theirs))
    with progress_bar(arguments.quiet) as progress:
        scores = evaluation.score(result, truth, same_source=same_source, progress=progress, **options)
    if arguments.json:
        print(json.dumps({name: value if math.isfinite(value) else None for name, value in scores.summary.items()}))
    else:
        for line in str(scores).splitlines():
            say(line)
    for name, table in scores.tables.items() if arguments.output else ():
        io.export_csv(table, arguments.output / f"scores-{name}.csv")
    return 0
