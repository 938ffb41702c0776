"""`python -m napari_spacetime` is the `napari-spacetime` command."""

import sys

from napari_spacetime.cli import main

if __name__ == "__main__":
    sys.exit(main())
