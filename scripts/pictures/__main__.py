"""Draw the manual's pictures again: `python -m scripts.pictures [NAME...]`."""

import argparse
import os
import pkgutil
import subprocess
import sys
import tempfile
from pathlib import Path

names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]) if module.name != "__main__"]
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(names)}; all by default")
chosen = parser.parse_args().names or names
if unknown := set(chosen) - set(names):
    parser.error(f"there is no picture script {unknown.pop()!r}")

# A process each, so that no viewer inherits another's layout, and none reads or writes the user's preferences
# or is offered work to recover.
for name in chosen:
    print(f"Drawing: {name}", flush=True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        environment = os.environ | {"NAPARI_CONFIG": "", "NAPARI_SPACETIME_RECOVERY": folder}
        program = f"from {__package__}.{name} import main; main()"
        subprocess.run([sys.executable, "-c", program], check=True, env=environment)
