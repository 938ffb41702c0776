"""The `napari-spacetime` command. Nothing heavy is imported until a command runs."""

import logging
import sys
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper

from napari_spacetime.cli.parser import build_parser
from napari_spacetime.cli.startup import starting_up
from napari_spacetime.cli.terminal import complain, explain
from napari_spacetime.registry import TOOLS, load_code

_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0 if everything succeeded, 1 if not, 2 for a wrong command and 130 if stopped."""
    for stream in (sys.stdout, sys.stderr):  # a code page may lack the µ of a help text, or a letter of a name
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(errors="replace")
    words = list(sys.argv[1:] if argv is None else argv)
    arguments = build_parser(words[0] if words else "").parse_args(words)
    if not arguments.debug:  # what it logs about a damaged file is also in our own message
        logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    try:
        module, function = arguments.run
        if argv is None and module == "batch":  # the process is ours
            with starting_up():
                import_module("napari_spacetime.cli.batch")
                load_code(TOOLS[arguments.kind].function)
        return getattr(import_module(f"napari_spacetime.cli.{module}"), function)(arguments)
    except KeyboardInterrupt:
        complain("Stopped. What was finished is kept, and the same command goes on from there.")
        return _INTERRUPTED
    except Exception as error:
        if arguments.debug:
            raise
        complain(f"Error: {explain(error)}")
        return 1
